import signal
import sys
from pathlib import Path

import pytest

from repro.model.run import Obstacle
from repro.runs.execute import Options, execute
from repro.runs.finish import finish
from repro.runs.folder import RunFolder
from tests.support.project import Project, as_in_a_terminal, wait_until
from tests.support.sharing import CLAIMS, SCRIPT, add_rounds, start_run, write_lock

# The first trial of the third round says that it has begun, and waits.
HELD = """
    if SEED >= 3 and os.path.exists(P["hold"]):
        open(P["hold"], "w").write("held")
        time.sleep(600)
    say(value=1 + P["side"])
"""


def verdicts(document):
    return {claim["scenario"]: claim["verdict"] for claim in document["claims"]}


@pytest.mark.parametrize(("sign", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
@pytest.mark.slow
def test_a_stopped_replay_keeps_its_trials_and_what_it_may_not_run(tmp_path, repro, sign, code):
    hold = tmp_path / "hold"
    project = Project(tmp_path, HELD, rounds=20, params={"environment": "here", "hold": str(hold)})
    project.matrix["scenarios"]["with-data"] = project.case | {"data": {"corpus": str(project.script)}, "rounds": 3}
    project.save()
    theirs = repro("run")["run"]
    hold.touch()

    command = ("replay", "reports/latest", "--trust")
    process = project.start(*command, preexec_fn=as_in_a_terminal)
    wait_until(hold.read_text)
    process.send_signal(sign)
    errors = process.communicate()[1]

    assert process.returncode == code
    folder = RunFolder(Path("reports/latest").resolve())
    before = folder.read().trials
    assert len(before) == 4
    if sign != signal.SIGKILL:
        assert f"--resume --out {folder.path}" in errors
        assert "not decided in both runs" in (folder.path / "side-by-side.html").read_text()
    stopped = repro("report", folder.path)
    assert verdicts(stopped) == {"case": "inconclusive", "with-data": "not_run"}
    assert "--data corpus=PATH" in stopped["claims"][1]["remedy"]

    hold.unlink()
    resumed = repro(*command, "--resume", "--out", folder.path)

    assert verdicts(resumed) == {"case": "reproduced", "with-data": "not_run"}
    assert (resumed["run"], resumed["original"]["run"]) == (stopped["run"], theirs)
    assert [pair["agrees"] for pair in resumed["side_by_side"]] == [True, None]
    assert folder.read().trials[:4] == before
    assert len(folder.read().obstacles) == 1


@pytest.fixture
def original(tmp_path):
    return start_run(tmp_path, environment={"interpreter": sys.executable}, rounds=3)


@pytest.mark.slow
def test_a_replay_that_was_killed_as_it_began_resumes(original, repro):
    run = repro("replay", original.path, "--trust")["run"]
    Path("reports/latest/original.json").unlink()
    Path("reports/latest/trials.jsonl").write_text("")

    resumed = repro("replay", original.path, "--trust", "--resume")

    assert (resumed["run"], resumed["original"]["run"], resumed["claims"][0]["rounds"]) == (run, "run-1", 3)


@pytest.mark.slow
def test_resuming_needs_trust_again(original, repro):
    repro("replay", original.path, "--trust")
    assert "--trust" in repro("replay", original.path, "--resume", code=2)["remedy"]


@pytest.mark.slow
def test_another_script_or_another_run_is_refused(tmp_path, original, repro):
    same = {"environment": {"interpreter": sys.executable}, "rounds": 3}
    changed = start_run(tmp_path / "later", script=SCRIPT + "pass\n", **same)
    twin = start_run(tmp_path, "run-2", **same)
    repro("replay", original.path, "--trust", "--out", "again")

    def refusal(source, out):
        before = {path: path.read_bytes() for path in Path(out).glob("*.json*")}
        error = repro("replay", source.path, "--trust", "--resume", "--out", out, code=2)["error"]
        assert {path: path.read_bytes() for path in Path(out).glob("*.json*")} == before
        return error

    assert "The script cost.py of 'cost' has changed" in refusal(changed, "again")
    assert "is not a replay of run-2" in refusal(twin, "again")
    assert "is not a replay of run-1" in refusal(original, original.path)
    Path("again/scripts/cost/cost.py").write_text("pass")
    assert "is not the file that the run was planned with" in refusal(original, "again")


def test_another_lock_is_refused(tmp_path, repro):
    original = add_rounds(start_run(tmp_path, requires={"gpus": 99}))
    command = ("replay", original.path, "--trust", "--backend", "local", "--out", "again")
    repro(*command)
    locks = original.read().locks
    write_lock(original, "2.2.0")

    assert "The lock of 'env' has changed" in repro(*command, "--resume", code=2)["error"]
    assert RunFolder(Path("again")).read().locks == locks


@pytest.mark.slow
def test_what_a_known_obstacle_holds_for_is_not_built_and_is_on_disk_from_the_first_trial(tmp_path):
    claims = {"dearer": CLAIMS["dearer"] | {"across": {"environment": ["env", "host"]}}}
    folder = start_run(tmp_path, claims=claims, rounds=3)
    known, seen = [Obstacle(environment="env", reason="It is barred.", remedy="Ask.")], []
    folder.add_obstacle(Obstacle(environment="host", reason="This is past.", remedy="None."))

    execute(folder, Options("local", offline=True, obstacles=known, on_trial=lambda _: seen.append(folder.read())))

    assert (seen[0].obstacles, seen[-1].obstacles) == (known, known)
    assert seen[0].plan == folder.read_plan()
    assert finish(folder).claims[0].reason == "It is barred."
    assert {trial.cell["environment"] for trial in seen[-1].trials} == {"host"}
