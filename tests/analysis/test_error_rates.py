"""The documented error rates, by seeded simulation through the real round loop. `nox -s bench` uses more repeats."""

import math
import random
from functools import partial

import pytest
from scipy import stats

from bench.simulate import bisection_of, bisection_rates, claim_on, line_of, simulate, verdict_rates, verdicts
from bench.worlds import CRASH, NOISES, bad_seeds, crashes, neighbours
from repro.analysis.statistics.effects import Scaled, typical_excess
from repro.analysis.statistics.intervals import Sampling
from repro.analysis.statistics.sequential import median_interval, rate_difference_above

pytestmark = pytest.mark.slow


def chance_of_stopping(stops, rate, budget):
    """Exactly, for a coin with this rate of heads and a rule `stops(heads, tosses)`."""
    running, stopped = [1.0], 0
    for tosses in range(1, budget + 1):
        running = [a * (1 - rate) + b * rate for a, b in zip([*running, 0], [0, *running], strict=True)]
        while running and stops(len(running) - 1, tosses):
            stopped += running.pop()
    return stopped


@pytest.mark.parametrize(("alpha", "budget"), [(0.04, 5), (0.04, 50), (0.002, 80), (1e-4, 120)])
def test_the_sign_test_spends_its_error_rate_and_no_more(alpha, budget):
    def stops(heads, tosses):
        return median_interval([1] * heads + [-1] * (tosses - heads), alpha, budget).low > 0

    assert 0.75 * alpha < chance_of_stopping(stops, 0.5, budget) <= alpha


@pytest.mark.parametrize(("claims", "budget"), [(1, 50), (25, 80)])
def test_two_modes_pass_for_an_effect_in_under_one_scenario_of_a_hundred(claims, budget):
    """With two modes and no effect, at most a quarter of the rounds lie past the margin. Simulation is too coarse."""
    sampling = Sampling(claims, budget)

    def stops(past, rounds):
        candidate = [1.0] * past + [0.0] * (rounds - past)
        return typical_excess(Scaled([0.0] * rounds, candidate, 0.1, 0.1), sampling).low > 0

    assert claims * chance_of_stopping(stops, 0.25, budget) <= 0.002


def test_a_single_look_is_the_binomial_test():
    found = median_interval(range(5), 0.04, 5)
    assert (found.low, found.centre, found.high) == (0, 2, 4)
    assert stats.binomtest(5, 5, alternative="greater").pvalue < 0.04


def test_a_crash_in_three_trials_of_ten_is_found_and_one_on_the_margin_is_not():
    def stops(failures, rounds):
        return rate_difference_above(failures, 0, rounds, 0.05) > 0.1

    assert chance_of_stopping(stops, 0.3, 50) >= 0.85
    assert chance_of_stopping(stops, 0.1, 120) <= 0.05
    assert verdicts(partial(crashes, rate=0.3), 60, metric="failed", margin=0.1)["reproduced"] >= 0.8


def test_with_no_effect_it_clears():
    rates = verdict_rates(1, 200)
    assert rates["reproduced"] <= 0.01
    assert rates["not_reproduced"] >= 0.95


def test_a_real_effect_is_found_early():
    rates = verdict_rates(1.3, 200)
    assert rates["reproduced"] >= 0.99
    assert rates["median rounds"] <= 8


@pytest.mark.parametrize("noise", ["two modes", "heavy tail", "drift", "shared cache"])
def test_noise_does_not_pass_for_an_effect(noise):
    assert verdict_rates(1, 60, noise=noise)["reproduced"] == 0


@pytest.mark.parametrize("noise", ["spikes", "two modes", "heavy tail", "30% noise"])
def test_an_effect_on_the_margin_is_rarely_reproduced(noise):
    """On the interval alone, which is cheap enough for the repeats that 5% needs."""
    factor, sampling, limit, wrong = NOISES[noise](random.Random(noise)), Sampling(1, 20), math.log(1.1), 0
    for _ in range(500):
        baseline, candidate = ([math.log(factor(n)) + shift for n in range(20)] for shift in (0, limit))
        looks = (Scaled(baseline[:n], candidate[:n], limit, 0.1) for n in range(5, 21))
        wrong += any(typical_excess(values, sampling).low > 0 for values in looks)
    assert wrong <= 25


@pytest.mark.parametrize("average", ["trimmed", "mean"])
def test_one_bad_seed_in_five_is_rarely_cleared(average):
    rates = verdicts(bad_seeds, 50, metric="loss", average=average)
    assert rates["not_reproduced"] <= 0.02
    assert rates["reproduced"] >= 0.5


@pytest.mark.parametrize("bad", [1, 7, 20])
def test_a_single_bad_seed_among_the_first_twenty_is_never_cleared(bad):
    """So one bad seed in five is cleared with a chance of 0.8 ** 20."""
    rng, claim = random.Random(bad), claim_on({"side": 0}, {"side": 1}, metric="loss")
    results, _ = simulate([claim], lambda cell, n: rng.gauss(1, 0.01) * (10 if cell["side"] and n == bad else 1))
    assert results.claims[0].verdict == "inconclusive"


@pytest.mark.parametrize(
    ("history", "most_trials"), [("sure failure", 24), ("steady output", 32), ("one step", 110), ("rounding", 110)]
)
def test_bisection_takes_few_trials(history, most_trials):
    rates = bisection_rates(20, history)
    assert rates["right"] == 1
    assert rates["mean trials"] <= most_trials
    assert rates["median environments"] <= 8


@pytest.mark.parametrize("history", ["two steps", "a step in a drift", "drift alone"])
def test_bisection_names_no_wrong_step(history):
    assert bisection_rates(4, history)["right"] == 1


@pytest.mark.parametrize("lucky", [(31,), (8,), (31, 15), (31, 8), (15, 7)])
def test_a_bad_version_that_passes_its_one_trial_is_not_taken_for_good(lucky):
    tried = set()

    def world(cell, number):
        version = int(cell["environment"])
        passes = version < 5 or (version in lucky and version not in tried)
        tried.add(version)
        return 1.0 if passes else CRASH

    results, _ = simulate(bisection_of(line_of(64), "0", "63", metric="failed", margin=0.25), world)
    assert [(step.before, step.to) for step in results.bisection.transitions] == [("4", "5")]


@pytest.mark.parametrize("margin", [0.1, 0.25, 0.5])
def test_a_sure_step_takes_rounds_enough_for_its_share_of_the_error_rate(margin):
    """At the margin, a round in which the candidate alone fails has a chance of (1 + margin) / 2 at most."""
    plan = bisection_of(line_of(8), "0", "7", metric="failed", margin=margin)
    results, run = simulate(plan, lambda cell, number: CRASH if int(cell["environment"]) >= 4 else 1.0)
    rounds = sum(trial.cell["environment"] == "3" for trial in run.trials) - 1
    assert results.bisection.ends.verdict == "reproduced"
    assert ((1 + margin) / 2) ** rounds <= 0.0375 < ((1 + margin) / 2) ** (rounds - 1)


def test_the_baseline_rests_while_the_candidate_never_fails():
    results, run = simulate([claim_on({"side": 0}, {"side": 1}, metric="failed", margin=0.1)], lambda cell, number: 1.0)
    (claim,) = results.claims
    assert (claim.verdict, claim.rounds, claim.baseline_rounds, len(run.trials)) == ("not_reproduced", 29, 5, 34)
    assert claim.interval[0] < -0.4  # Five trials say little of the baseline's own rate.


@pytest.mark.parametrize(("fails", "verdict"), [(range(20, 21), "inconclusive"), (range(20, 99), "reproduced")])
def test_a_failure_after_the_baseline_began_to_rest_wakes_it(fails, verdict):
    claim = claim_on({"side": 0}, {"side": 1}, metric="failed", margin=0.1)
    results, _ = simulate([claim], lambda cell, number: CRASH if cell["side"] and number in fails else 1.0)
    assert (results.claims[0].verdict, results.claims[0].baseline_rounds) == (verdict, None)


@pytest.mark.parametrize(("alone", "in_a_lane", "verdict"), [(1, 1.3, "not_reproduced"), (1.3, 1, "reproduced")])
def test_the_verdict_is_that_of_the_program_alone_whatever_a_neighbour_does(alone, in_a_lane, verdict):
    assert verdicts(partial(neighbours, alone=alone, in_a_lane=in_a_lane, noise=0.01), 20)[verdict] == 1
