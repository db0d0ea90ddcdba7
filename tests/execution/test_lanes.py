"""Two rounds of a timing run at once only where the rounds that ran alone leave no doubt."""

import os
from unittest.mock import Mock

import pytest

import repro
from bench.simulate import SimulatedRunner, claim_on, simulate
from bench.worlds import CRASH
from repro.backends.worker import WorkerLost
from repro.execution import lanes
from repro.execution.lanes import Lanes
from tests.support.project import Project, overlap, two_cores

CELL = {"environment": "here", "side": 0}
COMPUTES = """
    began = time.time()
    while time.process_time() < 0.2:
        pass
    say(seconds=1 + P["side"], began=began, ended=time.time(), worker=os.getppid(), seed=SEED)
    say(cores=len(os.sched_getaffinity(0)))
"""


def offered(monkeypatch, claims, world):
    """For each round, the sides that may run in lanes, and in how many."""
    rounds = []

    def run_in_lanes(self, given, seed):
        rounds.append((sorted(cell["side"] for cell in given[0]), len(given)))

    monkeypatch.setattr(SimulatedRunner, "run_in_lanes", run_in_lanes)
    simulate(claims, world)
    return rounds


def timing(baseline, candidate, **terms):
    return claim_on({"side": baseline}, {"side": candidate}, **{"name": f"c{candidate}", "metric": "seconds"} | terms)


def test_lanes_begin_after_two_rounds_and_grow_with_the_rounds(monkeypatch):
    rounds = offered(monkeypatch, [timing(0, 1)], lambda cell, number: 1 + number / 1000)
    assert rounds == [([], 1), ([], 1), ([0, 1], 2), ([0, 1], 3), *[([0, 1], 4)] * 4]


@pytest.mark.parametrize("third", [1.3, 1.06, CRASH])
def test_a_round_that_is_unlike_the_others_ends_them(monkeypatch, third):
    rounds = offered(monkeypatch, [timing(0, 1)], lambda cell, number: third if cell["side"] and number == 3 else 1.0)
    assert [number for number, (sides, _) in enumerate(rounds, 1) if sides] == [3]


def test_a_claim_that_shares_a_cell_with_an_open_one_runs_alone_too(monkeypatch):
    claims = [timing(0, 1), timing(0, 2), timing(2, 3), timing(4, 5)]
    rounds = offered(monkeypatch, claims, lambda cell, number: 1 + 0.2 * (number % 2) * (cell["side"] == 1))
    assert rounds[2][0] == [4, 5]


def test_what_is_no_timing_has_no_lanes(monkeypatch):
    claims = [timing(0, 1), timing(0, 1, name="loss", metric="loss")]
    assert not any(sides for sides, _ in offered(monkeypatch, claims, lambda cell, number: 1.0))


@pytest.mark.parametrize(
    ("seen", "is_apart", "room"),
    [
        ({}, False, 4),
        ({"cpu_seconds": 1.5}, True, 1),
        ({"cpu_seconds": 0.5}, True, 1),
        ({"probes": {"1": {"queued": 0.5}}}, True, 1),
        ({"may_have_written": True}, False, 1),
        ({"may_have_written": True}, True, 4),
        ({"others_seconds": 0.1}, True, 4),
        ({"others_seconds": 1.5}, True, 2),
        ({"separate_cores": [0]}, True, 1),
        ({"peak": 3 * 2**30}, True, 2),
    ],
)
def test_the_room_is_what_the_trials_alone_left(monkeypatch, seen, is_apart, room):
    monkeypatch.setattr(lanes, "free_memory", lambda: 16 * 2**30)
    reply = {"began": 0, "ended": 1, "cpu_seconds": 1, "others_seconds": 0, "probes": {}, "may_have_written": False}
    found = Lanes()
    found.watch(
        CELL, reply | {"separate_cores": [0, 1, 2, 3], "resident": 2**20, "peak": 2**20} | seen, is_apart=is_apart
    )
    assert found.room_for([CELL]) == room
    assert found.room_for([CELL, CELL | {"side": 1}]) == 1


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The other tests that run meanwhile are no reason to stay in one lane."""
    monkeypatch.setattr(lanes, "_IDLE_CORE", 64)
    monkeypatch.setattr(lanes._Use, "keeps_to_itself", property(lambda use: not use.may_meet))

    def run(script):
        project = Project(tmp_path / "project", script, claim={"metric": "seconds"}, rounds=6)
        return repro.run(file=project.folder / "matrix.yaml", out=project.out).claims[0], project.trials()

    return run


@two_cores
@pytest.mark.slow
def test_each_lane_has_its_own_seed_worker_and_order(run):
    claim, trials = run(COMPUTES)
    assert (claim.verdict, claim.effect) == ("reproduced", pytest.approx(2))
    rounds = [[trial for trial in trials if trial.round == number] for number in range(1, claim.rounds + 1)]
    assert overlap([*rounds[2], *rounds[3]])
    assert not overlap([*rounds[0], *rounds[1], *rounds[2]])
    assert all(trial.metrics["seed"] == trial.seed for trial in trials)
    assert {trial.metrics["cores"] for trial in rounds[1]} == {len(os.sched_getaffinity(0))}
    workers = [{trial.metrics["worker"] for trial in pair} for pair in rounds]
    assert list(map(len, workers)) == [1] * len(rounds)
    assert len(set.union(*workers)) == len(rounds)
    first = [min(pair, key=lambda trial: trial.metrics["began"]).cell["side"] for pair in rounds]
    assert first[2] != first[3]


@two_cores
@pytest.mark.slow
def test_outside_a_container_a_program_that_writes_a_file_runs_alone(run, tmp_path):
    _, trials = run(f"{COMPUTES}\n    with open({str(tmp_path / 'shared')!r}, 'w') as file: file.write('1')")
    assert not overlap(trials)


@two_cores
@pytest.mark.slow
def test_a_port_that_a_neighbour_holds_is_no_failure(run, tmp_path):
    script = f"    import socket; held = socket.socket(socket.AF_UNIX); held.bind('\\0{tmp_path}'){COMPUTES}"
    claim, trials = run(script)
    assert claim.verdict == "reproduced"
    assert not any(trial.failure for trial in trials)
    assert not overlap(trials)


@two_cores
@pytest.mark.slow
def test_a_failure_in_a_lane_is_kept(run):
    claim, trials = run(f"    assert not (P['side'] and SEED == 4){COMPUTES.replace('1 + P', '1 + 0 * P')}")
    assert claim.verdict == "inconclusive"
    assert [trial.round for trial in trials if trial.failure] == [4]


def test_a_worker_that_stopped_answering_gets_no_further_trial():
    worker, found = Mock(), Lanes()
    found.run([([CELL], {"here": worker})], 1, Mock(side_effect=WorkerLost))
    worker.channel.close_input.assert_called()
    assert (found.crowded, found.finished(CELL, 1)) == (True, None)
