import random

import pytest
import scipy

from bench.simulate import claim_on, simulate
from bench.worlds import noisy
from repro.analysis.statistics.intervals import Sampling, mean_interval, rate_above, rate_below, rate_difference
from repro.model.run import Failure, Obstacle

CRASH = Failure(kind="exception", type="RuntimeError", message="shapes differ")


def judged(baseline, candidate, rounds=None, **terms):
    """Each side is a constant, or a function of the round."""

    def world(cell, number):
        side = (baseline, candidate)[cell["side"]]
        return side(number) if callable(side) else side

    return simulate([claim_on({"side": 0}, {"side": 1}, **{"better_stated": True} | terms)], world, rounds=rounds)[
        0
    ].claims[0]


@pytest.mark.parametrize("count", [5, 8, 12, 20, 31])
def test_intervals_are_scipys(count):
    rng = random.Random(count)
    values = [noisy(rng, 1) for _ in range(count)]
    found = mean_interval(values, 0.01, 0.2)
    assert [found.low, found.high] == pytest.approx(scipy.stats.mstats.trimmed_mean_ci(values, alpha=0.02))
    plain = mean_interval(values, 0.01, 0)
    assert (plain.low, plain.high) == pytest.approx(scipy.stats.ttest_1samp(values, 0).confidence_interval(0.98))
    for events in (0, 2, count):
        exact = scipy.stats.binomtest(events, count).proportion_ci(0.98)
        assert (rate_below(events, count, 0.01), rate_above(events, count, 0.01)) == pytest.approx(exact)


def test_the_interval_of_a_difference_in_rates_covers_it():
    rng, sampling, missed = random.Random(1), Sampling(1, 50), 0
    for _ in range(500):
        pairs = [(rng.random() < 0.1, rng.random() < 0.4) for _ in range(20)]
        found = rate_difference(
            sum(c > b for b, c in pairs), sum(c < b for b, c in pairs), 20, sampling.alpha(20), sampling.share
        )
        missed += not found.low <= 0.3 <= found.high
    assert missed <= 500 * sampling.alpha(20) * 2


@pytest.mark.parametrize(
    ("baseline", "candidate", "terms", "verdict", "reading"),
    [
        (1.0, 1.0, {}, "not_reproduced", "the same"),
        (1.0, 2.0, {}, "reproduced", None),
        (2.0, 1.0, {}, "not_reproduced", "better"),
        (1.0, 1.05, {}, "not_reproduced", "worse, within the margin"),
        (10.0, 11.0, {}, "not_reproduced", "worse, within the margin"),
        (0.1, 0.4, {"margin": 0.3}, "not_reproduced", "worse, within the margin"),
        (0.0, 0.0, {}, "not_reproduced", "the same"),
        (0.0, 3.98, {}, "reproduced", None),
        (3.0, 0.0, {}, "not_reproduced", "better"),
        (0.0, 6e-8, {"margin": 0.001}, "not_reproduced", "worse, within the margin"),
        (-10.0, -5.0, {}, "reproduced", None),
        (-10.0, -9.5, {}, "not_reproduced", "worse, within the margin"),
        (-10.0, -20.0, {}, "not_reproduced", "better"),
        (-1.0, 1.0, {}, "reproduced", None),
        (90.0, 80.0, {"better": "higher"}, "reproduced", None),
        (100.0, 90.5, {"better": "higher"}, "not_reproduced", "worse, within the margin"),
        (80.0, 99.0, {"better": "higher"}, "not_reproduced", "better"),
        (-10.0, -20.0, {"better": "higher"}, "reproduced", None),
        (5.0, 0.0, {"better": "higher"}, "reproduced", None),
        (1e-300, 1e300, {}, "reproduced", None),
    ],
)
def test_constants_of_any_sign(baseline, candidate, terms, verdict, reading):
    found = judged(baseline, candidate, **terms)
    assert (found.verdict, found.reading) == (verdict, reading)
    assert (found.baseline, found.candidate) == (baseline, candidate)


def test_figures_are_candidate_over_baseline_whichever_way_is_better():
    found = judged(lambda n: 100 + n % 3, 50.0, better="higher")
    assert (found.scale, found.margin, found.threshold) == ("ratio", 0.1, 0.9)
    assert 0.45 < found.interval[0] < found.effect < found.interval[1] < 0.55
    found = judged(100.0, 97.0, better="higher", margin=2)
    assert (found.verdict, found.scale, found.interval) == ("reproduced", "difference", (-3, -3))


@pytest.mark.parametrize("trouble", [CRASH, '"fast"'])
def test_one_bad_seed_in_five_rules_out_not_reproduced(trouble):
    found = judged(1.0, lambda n: trouble if n % 5 == 0 else 1.0)
    assert found.verdict == "inconclusive"
    assert (found.because.data["count"], found.because.data["rounds"]) == (4, 20)


@pytest.mark.slow
def test_one_seed_in_five_that_diverges_is_not_trimmed_away():
    def diverging(number):
        return 50.0 if number % 5 == 0 else 1.0

    assert judged(1.0, diverging).verdict == "reproduced"
    found = judged(1.0, diverging, metric="seconds")
    assert (found.verdict, found.rounds) == ("inconclusive", 50)
    assert "average: mean" in found.remedy
    assert judged(1.0, diverging, average="mean", rounds=200).verdict == "reproduced"


def test_a_crash_seen_after_the_verdict_still_rules_it_out():
    claims = [
        claim_on({"side": 0}, {"side": 1}),
        claim_on({"side": 2}, {"side": 1}, name="slow", metric="failed", margin=0.1),
    ]
    results, _ = simulate(claims, lambda cell, n: CRASH if (cell["side"], n) == (1, 25) else 1.0)
    assert results.claims[0].verdict == "inconclusive"


def test_rounds_that_the_baseline_lost_count_against_the_claim():
    assert judged(lambda n: CRASH if n == 2 else 1.0, 5.0).verdict == "reproduced"
    found = judged(lambda n: CRASH if n % 2 else 1.0, 5.0)
    assert found.verdict == "inconclusive"
    assert "baseline failed" in found.reason


def test_a_cell_that_never_gives_a_number_is_not_run():
    found = judged(1.0, CRASH)
    assert (found.verdict, found.rounds) == ("not_run", 3)
    assert "RuntimeError: shapes differ" in found.reason
    assert "Did you mean 'value'" in judged(1.0, 1.0, metric="valeu").remedy
    assert judged("NaN", "NaN").verdict == "inconclusive"


def test_a_verdict_states_the_failure_rate_that_it_cannot_exclude():
    assert judged(1.0, 1.0).failure_rate_bound == pytest.approx(1 - 0.05 ** (1 / 20))


def test_failures_are_a_metric_with_an_exact_interval():
    failed = {"metric": "failed", "margin": 0.1}
    found = judged(1.0, CRASH, **failed)
    assert (found.verdict, found.scale, found.baseline, found.candidate) == ("reproduced", "difference", 0, 1)
    clean = judged(1.0, 1.0, **failed)
    assert clean.verdict == "not_reproduced"
    assert 0.9**clean.rounds < 0.05
    assert judged(1.0, lambda n: CRASH if n == 4 else 1.0, **failed).verdict == "inconclusive"
    assert judged(CRASH, CRASH, **failed).verdict == "inconclusive"


def test_failing_in_another_way_is_not_the_bug():
    failed = {"metric": "failed", "margin": 0.1}
    assert judged(1.0, CRASH, **failed, fails_with={"type": "RuntimeError", "message": "shape"}).verdict == "reproduced"
    for other in ({"kind": "out_of_memory"}, {"type": "TypeError"}, {"message": "pickle"}):
        found = judged(1.0, CRASH, **failed, fails_with=other)
        assert found.verdict == "not_run"
        assert "another way" in found.reason
    missing = Failure(kind="exception", type="ModuleNotFoundError", message="No module named 'apex'")
    assert judged(1.0, missing, **failed).verdict == "not_run"
    removed = missing.model_copy(update={"message": "No module named 'torch._six'"})
    assert judged(1.0, removed, **failed).verdict == "reproduced"


def test_a_spent_budget_says_what_it_would_take():
    found = judged(1.0, lambda n: [0.5, 2.0, 0.7, 1.4, 1.0][n % 5], rounds=10)
    assert (found.verdict, found.rounds) == ("inconclusive", 10)
    assert "rounds would decide it" in found.remedy


@pytest.mark.parametrize("seed", range(10))
def test_units_and_direction_do_not_change_a_verdict(seed):
    rng = random.Random(seed)
    effect, unit = rng.choice([0.7, 1, 1.15, 2]), 10 ** rng.uniform(-9, 9)
    pairs = [(noisy(rng, 1), noisy(rng, effect)) for _ in range(50)]

    def verdict(change, **terms):
        terms = {"metric": "seconds"} | terms
        found = judged(lambda n: change(pairs[n - 1][0]), lambda n: change(pairs[n - 1][1]), **terms)
        if found.verdict == "reproduced":
            assert (
                (found.interval[0] > found.threshold)
                if found.better == "lower"
                else (found.interval[1] < found.threshold)
            )
        return found.verdict, found.rounds

    assert verdict(lambda x: x) == verdict(lambda x: x * unit)
    assert verdict(lambda x: x, margin=0.1) == verdict(lambda x: 7 - x, margin=0.1, better="higher")


def test_an_obstacle_stops_its_claims_and_no_others():
    claims = [claim_on({"environment": name, "side": 0}, {"environment": name, "side": 1}, name=name) for name in "ab"]
    obstacle = Obstacle(environment="a", reason="No such release.", remedy="Pin another.")
    results, run = simulate(claims, lambda cell, n: 1.0 + cell["side"], obstacles=[obstacle])
    assert [(c.verdict, c.reason) for c in results.claims] == [("not_run", "No such release."), ("reproduced", None)]
    assert {trial.cell["environment"] for trial in run.trials} == {"b"}


def test_the_largest_value_that_fits_is_searched_for_in_each_round():
    def world(cell, number):
        return Failure(kind="out_of_memory") if cell["batch"] > (3072, 2950)[cell["side"]] else 1.0

    search = {"factor": "batch", "low": 128, "high": 8192, "step": 128}
    terms = {"metric": "largest_batch", "better": "higher", "margin": "2%"}
    results, run = simulate([claim_on({"side": 0}, {"side": 1}, largest=search, **terms)], world)
    found = results.claims[0]
    assert (found.verdict, found.baseline, found.candidate) == ("reproduced", 3072, 2944)
    assert sum(trial.round == 2 for trial in run.trials) == 4
    for high in (1024, 3072):
        terms |= {"margin": "10%", "largest": search | {"high": high}}
        low = simulate([claim_on({"side": 0}, {"side": 1}, **terms)], world)[0].claims[0]
        assert (low.verdict, low.reason[:28]) == ("inconclusive", "The baseline fits at the top")


def test_too_few_clean_rounds_say_how_many_would_do():
    failed = {"metric": "failed", "margin": 0.1}
    needed = judged(1.0, 1.0, rounds=7, **failed).because.data["needed"]
    verdicts = [judged(1.0, 1.0, rounds=rounds, **failed).verdict for rounds in (needed - 1, needed)]
    assert (needed, verdicts) == (29, ["inconclusive", "not_reproduced"])
