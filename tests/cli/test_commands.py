import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support.project import ROOT, Project


@pytest.mark.slow
@pytest.mark.parametrize(("expect", "code"), [("reproduced", 0), ("not_reproduced", 1), (None, 0)])
def test_check(tmp_path, expect, code):
    project = Project(tmp_path, "say(value=1 + P['side'])", claim={"expect": expect})
    project.repro("run", "--out", project.out, "--check", code=code)
    assert len(ElementTree.parse(project.out / "junit.xml").findall(".//failure")) == code
    project.repro("report", project.out)


@pytest.mark.slow
def test_not_run_fails_a_check(tmp_path):
    assert "is not_run" in Project(tmp_path, "1 / 0").repro("run", "--check", code=1).stderr


@pytest.mark.slow
def test_a_bad_matrix_exits_2_before_any_work(tmp_path):
    project = Project(tmp_path, timout=5)
    done = project.repro("run", "--json", code=2)
    assert "Did you mean 'timeout'" in json.loads(done.stdout)["error"]
    assert not (tmp_path / "reports").exists()


@pytest.mark.slow
def test_a_host_run_needs_no_docker_boto3_or_resolver(tmp_path):
    project = Project(tmp_path, "say(value=1)", params={})
    absent = (
        "import sys; sys.modules.update(dict.fromkeys(['docker', 'boto3', 'botocore', 'rattler', 'uv', 'installer']))"
    )
    command = [sys.executable, "-c", f"{absent}; from repro.cli.main import entry; entry()", "run", "--check"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_help_imports_nothing_heavy():
    code = "import sys; from repro.cli.main import build_parser; build_parser(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"pydantic", "scipy", "numpy", "docker", "boto3", "rich", "rattler", "jinja2"}


@pytest.mark.slow
def test_init_writes_all_or_nothing(tmp_path):
    project = Project(tmp_path)
    assert "Nothing was written" in project.repro("init", code=2).stderr
    assert not (tmp_path / "scenarios").exists()
    project.repro("init", "new")
    assert "cpu-1.12.1: locked\n" in project.repro("plan", "-f", "new/matrix.yaml").stdout
    schema = (tmp_path / "new/matrix.yaml").read_text().splitlines()[0].partition("$schema=")[2]
    assert json.loads((tmp_path / "new" / schema).read_text()) == json.loads(project.repro("schema").stdout)


@pytest.mark.slow
def test_a_stored_run_of_each_format_opens(tmp_path):
    for stored in (ROOT / "tests/fixtures/formats").glob("run-*"):
        folder = shutil.copytree(stored, tmp_path / stored.name)
        claims = json.loads(Project(tmp_path / "p").repro("report", folder, "--json").stdout)["claims"]
        assert [(c["verdict"], c["causes"], c["cleared"]) for c in claims] == [
            ("reproduced", [["side"]], ["other"]),
            ("not_run", [], []),
        ]
        assert "here.json" in (folder / "index.html").read_text()
    plan = folder / "plan.json"
    plan.write_text(plan.read_text().replace('"format": 1', '"format": 99'))
    assert (
        "format 99 is not one that this release reads" in Project(tmp_path / "p").repro("report", folder, code=2).stderr
    )


@pytest.mark.slow
def test_the_committed_gpu_run_renders_anywhere(tmp_path):
    folder = shutil.copytree(ROOT / "reports/gpu", tmp_path / "gpu")
    claims = json.loads(Project(tmp_path / "p").repro("report", folder, "--json", "--check").stdout)["claims"]
    assert len({claim["scenario"] for claim in claims}) == 4
    assert all(claim["stand_in"] and claim["machine"].startswith("NVIDIA") for claim in claims)
    assert "own, mounted into the container" in (folder / "index.html").read_text()


@pytest.mark.actionlint
def test_the_github_actions_example():
    subprocess.run(["actionlint", ROOT / "docs/github-actions.yml"], check=True)


@pytest.mark.slow
def test_nox_has_a_session_for_each_scenario_and_environment():
    env = os.environ | {"NOX_SCRIPT_MODE": "none"}
    listed = subprocess.check_output([sys.executable, "-m", "nox", "--list"], cwd=ROOT, env=env, text=True)
    for name in ("repro", "images", "report", "tests", "lint", "scenario(amp-slowdown)", "environment(cpu-1.12.1)"):
        assert f" {name} " in listed


@pytest.mark.slow
def test_plan_loads_no_numerical_library():
    code = "import sys, repro.api.planning; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "repro.runs.preview" in loaded
    assert not {"scipy", "numpy"} & set(loaded)
