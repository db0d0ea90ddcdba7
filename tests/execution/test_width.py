"""In containers, trials that nothing times run side by side without being asked to."""

from types import SimpleNamespace

import pytest

from repro.execution import width
from repro.execution.outcome import PEAK_GPU, TOTAL_RSS
from repro.matrix.load import load_matrix
from repro.model.machine import Gpu, Machine
from repro.planning.matrices import plan_matrix
from tests.support.containers import contained
from tests.support.project import Project, overlap, two_cores

GIB = 2**30
SLEEPS = """
began = time.time()
time.sleep(0.6)
say(loss=SEED * (1 + P["side"]), work_seconds=0.6 * (1 + P["side"]), began=began, ended=time.time())
"""


@pytest.mark.parametrize(
    ("metric", "took", "expected"),
    [
        ("loss", {}, 8),
        ("loss", {"cpu_seconds": 4.25}, 4),
        ("loss", {"probes": {"one": {"queued": 7.25}}}, 2),
        ("loss", {TOTAL_RSS: 10 * GIB}, 3),
        ("loss", {PEAK_GPU: 19 * GIB}, 2),
        ("loss", {"stopped_for": "memory"}, 1),
        ("seconds", {}, 1),
    ],
)
def test_the_first_trials_show_how_many_fit(tmp_path, monkeypatch, metric, took, expected):
    Project(tmp_path, claim={"metric": metric})
    appetite = width.Appetite(plan_matrix(load_matrix(tmp_path / "matrix.yaml")).plan.scenarios[0])
    monkeypatch.setattr(width, "free_memory", lambda: 64 * GIB)
    cards = [Gpu(uuid="GPU-1", name="H100", memory=80 * GIB, driver="535")]
    machine = Machine(os="Linux", cpu="any", cores=16, memory=64 * GIB, gpus=cards)
    assert appetite.room(["here"], machine, cards, measured=True) == 1
    reply = {"began": 0, "ended": 1, "cpu_seconds": 1, "probes": {}, "stopped_for": None} | took
    appetite.add("here", reply, SimpleNamespace(fields={"metrics": took, "suite": None}))
    assert appetite.room(["here"], machine, cards, measured=True) == expected
    assert appetite.room(["here", "unseen"], machine, cards, measured=True) == 1


@two_cores
@pytest.mark.docker
@pytest.mark.registry
def test_trials_of_a_loss_run_at_once_with_the_seeds_of_their_rounds(tmp_path):
    project = contained(tmp_path, SLEEPS, claim={"metric": "loss"}, rounds=8)
    claim = project.run("--backend", "docker")
    assert (claim["verdict"], claim["effect"]) == ("reproduced", pytest.approx(2))
    assert all(trial.metrics["loss"] == trial.seed * (1 + trial.cell["side"]) for trial in project.trials())
    assert overlap(project.trials())


@pytest.mark.docker
@pytest.mark.registry
def test_timed_trials_run_alone(tmp_path):
    project = contained(tmp_path, SLEEPS, claim={"metric": "work_seconds"})
    project.run("--backend", "docker")
    assert len(project.trials()) >= 6
    assert not overlap(project.trials())


@pytest.mark.slow
def test_trials_outside_a_container_run_alone(tmp_path):
    project = Project(tmp_path, SLEEPS, claim={"metric": "loss"})
    project.run()
    assert len(project.trials()) == 6
    assert not overlap(project.trials())
