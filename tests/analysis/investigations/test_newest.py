"""Whether a reported bug is in the newest release, and the search for its fix."""

import random
from collections import Counter

import pytest

from bench.simulate import SimulatedRunner, claim_on
from repro.analysis.results import analyse
from repro.execution.rounds import run_rounds
from repro.model.matrix import FailsWith
from repro.model.plan import Plan, PlannedScenario, Program, Release, Verification, Version
from repro.model.run import Failure, Run
from repro.model.verification import Understood

BUG = Failure(kind="exception", type="ValueError", message="size 3 is odd")
OTHER = Failure(kind="exception", type="AttributeError", message="no such thing")
LABELS = [f"1.{number}.0" for number in range(17)]


def followed(outcome, fails_with=FailsWith(type="ValueError"), stand_ins=(), script="", others=()):  # noqa: B008
    """`outcome` gets the release's number and how many trials it has had. Release 0 is the reporter's."""
    report = Understood(
        package="demo", bad=LABELS[0], symptom="failure", fails_with=fails_with, script=script, other_symptoms=others
    )
    plan = Verification(
        understood=report,
        good=None,
        bad=LABELS[0],
        rounds_alone=10,
        other_version=bool(stand_ins),
        stand_ins=stand_ins,
        newest=Release(label=LABELS[-1], environment=LABELS[-1]),
        later=[Version(label=label, environment=label) for label in LABELS[1:]],
    )
    cell, tried = {"environment": LABELS[0]}, Counter()
    claims = [claim_on(cell, cell, name="failure", metric="failed", margin=0.1, fails_with=fails_with)]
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


def test_a_search_through_releases_that_cannot_be_judged_ends():
    answer, tried = followed(lambda release, _: BUG if release == 0 else OTHER if release < 16 else 0)
    assert (answer.fixed_in, answer.unjudged, len(tried)) == (LABELS[16], LABELS[1:16], 5)


def test_a_release_that_fails_at_the_same_place_in_other_words_lacks_the_fix():
    reworded = BUG.model_copy(update={"message": "the size must be even"})
    quoted = FailsWith(type="ValueError", message="is odd")
    answer, _ = followed(lambda release, _: BUG if release < 3 else reworded if release < 11 else 0, quoted)
    assert (answer.fixed_in, answer.unjudged) == (LABELS[11], [])


@pytest.mark.parametrize(("there", "state"), [(BUG, "bad"), (OTHER, "unknown"), (0, "good")])
def test_where_no_exception_is_quoted_another_one_on_the_newest_release_is_not_the_bug(there, state):
    assert followed(lambda release, _: BUG if release < 16 else there, None)[0].newest.state == state


@pytest.mark.parametrize(("before", "bad"), [(OTHER, LABELS[6]), (0, LABELS[16])])
def test_releases_in_reserve_are_tried_only_between_two_that_end_differently(before, bad):
    others = [
        Release(label=label, environment=label, is_other=True, in_reserve=number % 4 > 0)
        for number, label in sorted(enumerate(LABELS[1:], 1), key=lambda one: one[0] % 4 > 0)
    ]
    answer, tried = followed(lambda release, _: before if release < 6 else BUG if release == 6 else 0, stand_ins=others)
    assert (answer.bad, answer.verdict == "reproduced") == (bad, bool(before))
    assert [number for number in tried if number % 4][:1] == [6] * bool(before)


def test_a_python_that_the_compiler_does_not_support_is_not_the_bug():
    refusal = Failure(kind="exception", type="RuntimeError", message="Python 3.11+ not yet supported for torch.compile")
    answer, _ = followed(lambda *_: refusal, None)
    assert (answer.verdict, answer.because.code) == ("not_run", "needs_compiler")


@pytest.mark.parametrize(("script", "verdict"), [("torch.compile(abs)(1)", "not_run"), ("abs(1)", "reproduced")])
def test_on_a_stand_in_an_unquoted_exception_that_eager_mode_shares_is_no_bug_of_the_compiler(script, verdict):
    other = Release(label=LABELS[1], environment=LABELS[1], is_other=True)
    assert followed(lambda *_: BUG, None, [other], script)[0].verdict == verdict


def test_once_the_bug_is_seen_to_be_a_failure_later_releases_are_not_compared_with_eager_mode():
    _, tried = followed(
        lambda release, _: BUG if release < 16 else 0, None, script="torch.compile(abs)", others=["output"]
    )
    assert tried[16] == 3
