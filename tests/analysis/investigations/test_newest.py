"""Whether a reported bug is in the newest release, and the search for its fix."""

import random
from collections import Counter

import pytest

from bench.simulate import SimulatedRunner, claim_on
from repro.analysis.results import analyse
from repro.execution.rounds import run_rounds
from repro.model.plan import Plan, PlannedScenario, Program, Release, Verification, Version
from repro.model.run import Failure, Run
from repro.model.verification import Understood

BUG = Failure(kind="exception", type="ValueError", message="size 3 is odd")
OTHER = Failure(kind="exception", type="AttributeError", message="no such thing")
LABELS = [f"1.{number}.0" for number in range(17)]


def followed(outcome):
    """`outcome` gets the release's number and how many trials it has had. Release 0 is the reporter's."""
    report = Understood(package="demo", bad=LABELS[0], symptom="failure", fails_with={"type": "ValueError"}, script="")
    plan = Verification(
        understood=report,
        good=None,
        bad=LABELS[0],
        rounds_alone=10,
        newest=Release(label=LABELS[-1], environment=LABELS[-1]),
        later=[Version(label=label, environment=label) for label in LABELS[1:]],
    )
    cell, tried = {"environment": LABELS[0]}, Counter()
    claims = [claim_on(cell, cell, name="failure", metric="failed", margin=0.1, fails_with={"type": "ValueError"})]
    scenario = PlannedScenario(
        name="simulated", program=Program(), claims=claims, verification=plan, family=1, rounds=30
    )
    run = Run(Plan(run="simulated", created="", tool="", command="", environments={}, scenarios=[scenario]))

    def trial(cell, _):
        tried[number := LABELS.index(cell["environment"])] += 1
        return outcome(number, tried[number])

    run_rounds(run, scenario, runner := SimulatedRunner(trial))
    run.trials = runner.trials
    return analyse(run).verification, tried


@pytest.mark.parametrize("fixed", [1, 6, 11, 16])
def test_a_sure_failure_is_followed_to_its_fix_in_few_trials(fixed):
    answer, tried = followed(lambda release, _: BUG if release < fixed else 0)
    assert (answer.newest.state, answer.fixed_in) == ("good", LABELS[fixed])
    assert tried[0] == tried[fixed] == tried[16] == 3
    assert tried.total() <= 12


def test_a_failure_that_is_still_there_takes_one_trial_of_each():
    answer, tried = followed(lambda *_: BUG)
    assert (answer.newest.state, tried) == ("bad", {0: 1, 16: 1})


def test_a_release_that_passes_only_its_first_trial_is_not_the_fix():
    answer, _ = followed(lambda release, count: BUG if release < 8 or (release == 8 and count > 1) else 0)
    assert answer.fixed_in == LABELS[9]


def test_releases_that_fail_in_another_way_may_hold_the_fix():
    answer, _ = followed(lambda release, _: BUG if release < 7 else OTHER if release < 9 else 0)
    assert (answer.fixed_in, answer.unjudged) == (LABELS[9], LABELS[7:9])


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.3, 0.5, 0.7])
def test_a_flaky_failure_is_seldom_called_fixed(rate):
    chance = random.Random(rate)
    answers = [followed(lambda *_: BUG if chance.random() < rate else 0)[0] for _ in range(200)]
    assert sum(one.verdict == "reproduced" and one.newest.state == "good" for one in answers) <= 10
