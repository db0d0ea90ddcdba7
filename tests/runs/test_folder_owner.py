"""A folder from someone else runs nothing here, and no command overwrites a file of the user's."""

import shutil

import pytest

from repro.runs.seal import made_here
from tests.support.project import Project

pytestmark = pytest.mark.slow
SCRIPT = """
    open(os.environ["MARK"], "w").close()
    assert not P["side"]
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, SCRIPT, claim={"metric": "failed"}, rounds=6)
    project.env |= {"XDG_STATE_HOME": str(tmp_path / "state"), "MARK": str(tmp_path / "it-ran")}
    return project


def test_only_an_unchanged_folder_that_this_user_made_is_their_own(project, tmp_path, monkeypatch):
    project.run()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other"))
    assert not made_here(project.out) and not (tmp_path / "other").exists()
    monkeypatch.setenv("XDG_STATE_HOME", project.env["XDG_STATE_HOME"])
    moved = project.out.rename(tmp_path / "moved")
    assert made_here(moved)
    assert not made_here(shutil.copytree(moved, tmp_path / "copy"))
    (moved / "plan.json").write_text((moved / "plan.json").read_text() + " ")
    assert not made_here(moved)


def test_a_received_folder_is_reported_on_but_runs_nothing_of_its_own(project, tmp_path):
    project.run()
    received = shutil.copytree(project.out, tmp_path / "received")
    (tmp_path / "it-ran").unlink()
    project.repro("report", received)
    assert "--trust" in project.repro("explain", received, code=2).stderr
    assert not (tmp_path / "it-ran").exists()

    resume = ("run", "--resume", "--out", received)
    (planted := received / "scripts/case/json.py").touch()
    assert "json.py" in project.repro(*resume, code=2).stderr
    planted.unlink()
    (received / "obstacles.jsonl").symlink_to(project.script)
    for command in (resume, ("report", received)):
        assert "leads outside" in project.repro(*command, code=2).stderr
    (received / "obstacles.jsonl").unlink()
    project.repro(*resume)


def test_the_users_files_are_not_overwritten(project, tmp_path):
    project.run()
    mine = ["a/results.json", "a/index.html", "b/explain.json", "b/minimal.py", "out/explain/index.html"]
    for name in (mine := [*mine, "reports/latest"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("my own")
    (tmp_path / "a/trials.jsonl").touch()
    for command in (["run", "--out", "a"], ["explain", "out", "--out", "b"], ["explain", "out"], ["run"]):
        project.repro(*command, code=2)
    assert {(tmp_path / name).read_text() for name in mine} == {"my own"}
    assert [path.name for path in (tmp_path / "reports").iterdir()] == ["latest"]

    project.repro("explain", "out", "--out", "c", "--metric", "failed")
    (tmp_path / "c/minimal.py").write_text("my own")
    project.repro("explain", "out", "--out", "c", code=2)
