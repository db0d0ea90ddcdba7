"""conda-forge lacks some releases of torch. No list of releases may pass over them in silence."""

import pytest

from repro.environments.registries import channels, indexes
from repro.model.environment import EnvironmentSpec
from repro.planning.axes import Releases
from repro.planning.bisecting import Range, plan_bisection
from repro.planning.question import Question
from repro.progress import SILENT
from tests.support.environments import fake_channel, wheel


@pytest.fixture(autouse=True)
def registries(tmp_path, monkeypatch):
    for version in ("1.12.1", "2.2.2", "2.4.0", "2.4.1", "2.10.0", "2.11.0"):
        wheel(tmp_path / "pypi", "torch", version, tag="cp39-cp39-manylinux1_x86_64")
    monkeypatch.setenv("REPRO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(indexes, "PYPI", str(tmp_path / "pypi"))
    monkeypatch.setattr(channels, "DEFAULT_CHANNEL", str(fake_channel(tmp_path / "channel")))


def test_an_axis_has_them():
    releases = Releases("torch", EnvironmentSpec(packages=["python"]), lambda name: None, offline=False)
    assert releases.values(["2.0..latest"]) == ["2.2.2", "2.4.1", "2.10.0", "2.11.0"]


def test_a_bisection_knows_where_they_lie(tmp_path):
    (script := tmp_path / "job.py").write_text("import torch\n")
    question = Question(script=script, command="repro bisect")
    planned = plan_bisection(question, Range(good="1.12.1", bad="2.4.1", package="torch"), SILENT, tmp_path)
    versions = planned.plan.scenarios[0].bisection.versions
    assert {one.label: one.passed_over for one in versions if one.passed_over} == {"2.4.0": ["2.2.2"]}
