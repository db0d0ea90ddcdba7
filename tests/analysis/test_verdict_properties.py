"""What holds of a verdict whichever statistical method gives it."""

import random

from hypothesis import given
from hypothesis import strategies as st

from bench.simulate import claim_on, simulate
from repro.model.run import Failure
from tests.support.properties import seeded

ROUNDS = 12
CRASH = Failure(kind="exception", type="RuntimeError", message="shapes differ")


def series(seed, spread):
    rng = random.Random(seed)
    return [rng.lognormvariate(0, spread) for _ in range(ROUNDS + 1)]


levels = st.builds(series, st.integers(0, 10**6), st.sampled_from([0, 0.01, 0.05, 0.3]))
effects = st.sampled_from([0.5, 0.95, 1, 1.05, 1.2, 3])


def times(factor, values):
    return [factor * value for value in values]


def judged(baseline, candidate, **terms):
    claim = claim_on({"side": 0}, {"side": 1}, **terms)
    results, _ = simulate([claim], lambda cell, number: (baseline, candidate)[cell["side"]][number], rounds=ROUNDS)
    return results.claims[0]


@seeded(25)
@given(levels, levels, effects, st.sampled_from([2**-20, 2**10, 2**30]))
def test_the_unit_does_not_change_a_verdict(baseline, noise, effect, unit):
    candidate = times(effect, noise)
    scaled = judged(times(unit, baseline), times(unit, candidate), metric="loss")
    assert judged(baseline, candidate, metric="loss").verdict == scaled.verdict


@seeded(25)
@given(levels, levels, effects)
def test_two_sides_are_never_each_worse_than_the_other(one, noise, effect):
    other = times(effect, noise)
    assert {judged(one, other).verdict, judged(other, one).verdict} != {"reproduced"}


@seeded(25)
@given(levels, levels, effects)
def test_higher_is_better_is_the_mirror_of_lower_is_better(baseline, noise, effect):
    candidate = times(effect, noise)
    mirrored = judged(times(-1, baseline), times(-1, candidate), margin=0.1, better="higher")
    assert judged(baseline, candidate, margin=0.1, better="lower", better_stated=True).verdict == mirrored.verdict


@seeded(25)
@given(levels, st.floats(0.1, 1.09), st.floats(1.11, 10))
def test_a_verdict_agrees_with_what_every_round_shows(baseline, within, beyond):
    assert judged(baseline, times(within, baseline)).verdict != "reproduced"
    assert judged(baseline, times(beyond, baseline)).verdict != "not_reproduced"


@seeded(25)
@given(levels, st.integers(1, 3), st.sampled_from([CRASH, "NaN", "Infinity"]))
def test_a_candidate_that_crashed_or_gave_no_number_is_never_cleared(baseline, number, gap):
    assert judged(baseline, [*baseline[:number], gap, *baseline[number + 1 :]]).verdict != "not_reproduced"
