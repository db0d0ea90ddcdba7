"""Claims on one cell, and the search from a version that is judged alone."""

import random

import pytest

from bench.simulate import SimulatedRunner, claim_on, simulate
from repro.analysis.results import analyse
from repro.execution.rounds import run_rounds
from repro.model.plan import Plan, PlannedScenario, Program, Verification, Version
from repro.model.run import Failure, Obstacle, Run
from repro.model.verification import Understood

BUG = Failure(kind="exception", type="ValueError", message="size 3 is odd")
OTHER = Failure(kind="exception", type="AttributeError", message="no such thing")
HANG = Failure(kind="timeout", message="")
TERMS = {"metric": "failed", "margin": 0.1, "fails_with": {"type": "ValueError"}}


@pytest.mark.parametrize(
    ("trials", "terms", "verdict", "code", "rounds"),
    [
        ([BUG], {}, "reproduced", "seen_alone", 1),
        ([0, 0, BUG], {}, "reproduced", "seen_alone", 3),
        ([0] * 5, {}, "not_reproduced", "never_seen", 5),
        ([OTHER] * 3, {}, "not_run", "never_a_value", 3),
        ([0, OTHER, 0, 0, 0], {}, "inconclusive", "too_rare", 5),
        ([HANG, 0, 0, 0, 0], {"fails_with": None}, "inconclusive", "too_rare", 5),
        ([HANG, HANG], {"fails_with": None}, "reproduced", "seen_alone", 2),
    ],
)
def test_does_it_fail_here(trials, terms, verdict, code, rounds):
    results, run = simulate([claim_on({}, {}, **TERMS | terms)], lambda cell, number: trials[number - 1], rounds=5)
    [found] = results.claims
    assert (found.verdict, (found.because or found.remarks[0]).code, len(run.trials)) == (verdict, code, rounds)


def test_a_cell_that_cannot_be_built_is_not_run():
    gone = Obstacle(environment="host", reason="No such build.", remedy="None.")
    results, run = simulate([claim_on({}, {}, **TERMS)], lambda cell, number: BUG, obstacles=[gone])
    assert (results.claims[0].verdict, run.trials) == ("not_run", [])


def searched(outcomes, bad, symptom="failure", terms=TERMS):
    """A run of `verify --bisect` on a report that names no good version. Each series has three releases."""
    labels = [f"1.{number // 3}.{number % 3}" for number in range(len(outcomes))]
    report = Understood(package="demo", bad=labels[bad], symptom=symptom, script="")
    versions = [Version(label=label, environment=label) for label in labels]
    plan = Verification(understood=report, good=None, bad=labels[bad], rounds_alone=10, versions=versions)
    cell = {"environment": labels[bad]}
    claims = [claim_on(cell, cell, name=symptom, **terms)]
    scenario = PlannedScenario(
        name="simulated", program=Program(), claims=claims, verification=plan, family=1, rounds=30
    )
    run = Run(Plan(run="simulated", created="", tool="", command="", environments={}, scenarios=[scenario]))
    runner = SimulatedRunner(lambda cell, number: outcomes[labels.index(cell["environment"])])
    run_rounds(run, scenario, runner)
    run.trials = runner.trials
    return run, labels


@pytest.mark.parametrize("seed", range(12))
def test_the_steps_hold_the_truth_whatever_cannot_run(seed):
    rng = random.Random(seed)
    broke, bad, fixed = sorted(rng.sample(range(3, 29), 3))
    outcomes = [BUG if broke <= number < fixed else 0 for number in range(30)]
    if seed % 2:
        outcomes[rng.choice([broke - 1, fixed])] = OTHER
    run, labels = searched(outcomes, bad)
    found = analyse(run).bisection
    for step, truth in zip(found.transitions, (broke, fixed), strict=True):
        assert labels[truth] in (step.to, *step.between)
        assert all(outcomes[labels.index(label)] is OTHER for label in step.between)
    assert (found.newest.state, found.environments < 18) == ("good", True)


def test_with_no_good_release_there_is_no_step():
    results = analyse(searched([BUG] * 12, 9)[0])
    assert (results.verification.good, results.bisection.transitions, results.bisection.newest.state) == (
        None,
        [],
        "bad",
    )


def test_a_time_is_searched_by_comparing_each_release_with_the_reported_one():
    results = analyse(searched([1.0] * 4 + [2.0] * 5 + [1.0] * 3, 7, "time", {"metric": "value"})[0])
    steps = [(step.change, step.before, step.to) for step in results.bisection.transitions]
    assert steps == [("broke", "1.1.0", "1.1.1"), ("fixed", "1.2.2", "1.3.0")]
    assert (results.verification.verdict, results.verification.good) == ("reproduced", "1.0.2")
