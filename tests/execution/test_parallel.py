"""`parallel`: trials share the machine only where the scenario allows it."""

import signal

import pytest

from repro.errors import BadInput
from repro.execution.width import trials_at_once
from repro.matrix.load import load_matrix
from repro.model.machine import Gpu, Machine
from repro.planning.matrices import plan_matrix
from tests.support.project import Project, alive, as_in_a_terminal, overlap, two_cores, wait_until

GIB = 2**30
MEETS = """
    here = os.environ["MEETING"]
    def others_arrive(seconds):
        open(f"{here}/{SEED}-{P['side']}", "w").write(str(os.getpid()))
        other, until = f"{here}/{SEED}-{1 - P['side']}", time.time() + seconds
        while not os.path.exists(other) and time.time() < until:
            time.sleep(0.01)
        return os.path.exists(other)
"""


def meeting(tmp_path, script, **scenario):
    (tmp_path / "meeting").mkdir()
    env = {"MEETING": str(tmp_path / "meeting")}
    return Project(tmp_path, MEETS + script, env=env, **{"parallel": 2, "claim": {"metric": "loss"}} | scenario)


@two_cores
@pytest.mark.slow
def test_both_sides_run_at_once_with_the_seed_of_their_round(tmp_path):
    project = meeting(tmp_path, "    say(loss=SEED * (1 + P['side']), met=int(others_arrive(60)))", rounds=8)
    claim = project.run()
    assert (claim["verdict"], claim["effect"]) == ("reproduced", pytest.approx(2))
    for trial in project.trials():
        assert (trial.metrics["met"], trial.metrics["loss"]) == (1, trial.seed * (1 + trial.cell["side"]))
    assert "trials may have run at once" in next(tmp_path.rglob("summary.md")).read_text()


@two_cores
@pytest.mark.slow
def test_a_lack_of_memory_that_neighbours_caused_is_no_failure(tmp_path):
    script = """
    began = time.time()
    if SEED == 1 and not os.path.exists(here + "/raised") and others_arrive(60) and P["side"]:
        open(here + "/raised", "w")
        raise MemoryError
    say(loss=1, began=began, ended=time.time())
    """
    project = meeting(tmp_path, script)
    said = project.repro("run", "--out", project.out).stderr
    assert "one at a time from here on" in said
    assert [trial.failure for trial in project.trials()] == [None] * 6
    assert not overlap(trial for trial in project.trials() if trial.round > 1)


@two_cores
@pytest.mark.parametrize(
    "fault", ["raise MemoryError", "if SEED == 1: raise ValueError", "if SEED == 1: time.sleep(60)"]
)
@pytest.mark.slow
def test_a_trials_own_failure_is_kept(tmp_path, fault):
    project = meeting(tmp_path, f"    if P['side']:\n        {fault}\n    say(loss=1)", timeout=2)
    assert project.run()["verdict"] != "not_reproduced"
    assert project.trials(side=1)[0].failure


@pytest.mark.slow
@two_cores
def test_an_interrupt_ends_all_that_run_and_stores_none(tmp_path):
    project = meeting(tmp_path, "    others_arrive(60); time.sleep(600)")
    process = project.start("run", "--out", project.out, preexec_fn=as_in_a_terminal)
    wait_until(lambda: len([file for file in (tmp_path / "meeting").iterdir() if file.read_text()]) == 2)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert not any(alive(file.read_text()) for file in (tmp_path / "meeting").iterdir())
    assert project.trials() == []


@pytest.mark.parametrize("metric", ["seconds", "tokens_per_second", "time", "any", "failed"])
@pytest.mark.slow
def test_it_is_refused_beside_a_claim_that_it_would_disturb(tmp_path, metric):
    said = Project(tmp_path, parallel=2, claim={"metric": metric}).repro("plan", code=2).stderr
    assert "parallel" in said
    assert "would disturb the claim 'worse'" in said


@pytest.mark.parametrize(
    ("limits", "cores", "torch", "expected"),
    [
        ({}, 16, "2.5.1", 8),
        ({}, 2, "2.5.1", 2),
        ({"memory": "20GiB"}, 16, "2.5.1", 3),
        ({"gpu_memory": "8GiB"}, 16, "2.5.1", 2),
        ({"gpu_memory": "30GiB"}, 16, "2.5.1", 1),
        ({"gpu_memory": "1GiB"}, 16, "1.2.0", 1),
    ],
)
def test_no_more_run_at_once_than_fit(tmp_path, limits, cores, torch, expected):
    Project(tmp_path, parallel=8, limits=limits)
    scenario = plan_matrix(load_matrix(tmp_path / "matrix.yaml")).plan.scenarios[0]
    card = Gpu(uuid="GPU-1", name="A10", memory=24 * GIB, driver="535")
    machine = Machine(os="Linux", cpu="any", cores=cores, memory=64 * GIB, gpus=[card])
    assert trials_at_once(scenario, machine, [card], [torch]) == expected


@pytest.mark.parametrize("given", [1.5, "auto", True])
def test_it_is_a_whole_number(tmp_path, given):
    Project(tmp_path, "", parallel=given)
    with pytest.raises(BadInput, match="parallel: must be a whole number"):
        load_matrix(tmp_path / "matrix.yaml")
