"""The search for a package from end to end, with registries in folders."""

import json
import shlex
from pathlib import Path

import pytest

import repro
from repro.cli.main import main
from tests.support.environments import wheel

pytestmark = pytest.mark.slow
JOB = "import kit, other, warnings\nif kit.VERSION >= '3':\n    warnings.warn('kit.load is deprecated')\n"


def test_compare_points_to_a_search_that_finds_the_release_and_resumes(pypi, channel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, release in ((name, release) for name in ("kit", "other") for release in "1234"):
        wheel(pypi, name, release)
    pins = {name: {"pip": [f"kit=={n}", f"other=={n}"]} for name, n in (("old", 1), ("new", 4))}
    environments = {name: {"python": "3.11", "channels": [str(channel)], **own} for name, own in pins.items()}
    scenarios = {"job": {"script": "job.py", "claims": {"c": {"metric": "failed"}}}}
    scenarios["job"]["claims"]["c"] |= {"baseline": {"environment": "old"}, "candidate": {"environment": "new"}}
    Path("matrix.yaml").write_text(json.dumps({"version": 2, "environments": environments, "scenarios": scenarios}))
    Path("job.py").write_text(JOB)
    terms = {"metric": "warnings", "backend": "local"}

    compared = repro.compare("job.py", baseline="old", candidate="new", **terms)
    assert "| other | 1 | 4 |" in (compared.folder / "summary.md").read_text()
    assert main([*shlex.split(compared.claims[0].advice.split("`")[1])[1:], "--out", "run"]) == 0

    trials = Path("run/trials.jsonl").read_text()
    found = repro.bisect("job.py", good="old", bad="new", out="run", resume=True, explain=True, **terms)
    assert Path("run/trials.jsonl").read_text() == trials
    assert (found.document()["pins"], found.upgrade.cleared) == (["kit<3"], ["other"])
    assert found.document()["places"][0]["line"] == 3
    assert "kit 3 brings a new warning" in found.report.read_text()
    assert "    pip install 'kit<3'\n" in str(found)
    page = found.explanation.report.read_text()
    assert "With kit 3 in place of kit 2, it warns at job.py:3" in page
    assert "@mix" not in page + found.explanation.comment.read_text() + str(found)
