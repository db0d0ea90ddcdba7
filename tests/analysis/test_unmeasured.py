"""Sides are not called the same where the trials passed over the difference."""

import importlib
import json

import pytest

from bench.simulate import claim_on
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.analysis.statistics.intervals import Sampling
from repro.backends.base import PYTHON_PATH
from repro.model.observed import Printed
from repro.model.plan import PlannedScenario, Program
from repro.model.run import RanOn, Trial


@pytest.fixture
def judged(monkeypatch):
    """The comparison of a program that prints the objects `prints(side, round)`."""
    monkeypatch.syspath_prepend(PYTHON_PATH)

    def judged(prints, metric, gpus=(), **program):
        claim, trials = claim_on({"side": 0}, {"side": 1}, metric=metric), []
        for number in range(1, 21):
            for cell in (claim.baseline, claim.candidate):
                metrics = importlib.import_module("_repro.metrics").Metrics([])
                metrics.read("\n".join(map(json.dumps, prints(cell["side"], number))).encode(), True)
                place = {"scenario": "s", "round": number, "seed": number, "cell": cell, "started": "", "start": "fork"}
                ran_on = RanOn(backend="local", pinned=False, cpu="simulated", gpus=list(gpus))
                trials.append(Trial(**place, **metrics.close(), ran_on=ran_on))
        scenario = PlannedScenario(name="s", claims=[claim], program=Program(**program), rounds=20, family=1)
        judge = Judge(scenario, Evidence(trials), [])
        found = judge.compare(claim, claim.baseline, claim.candidate, Sampling(1, 20)).comparison
        return found.verdict, [reason.code for reason in (found.because, *found.remarks) if reason]

    return judged


def steady(side, number):
    return [{"seconds": 1 + number / 1000}]


@pytest.mark.parametrize(
    ("metric", "step", "first", "expected"),
    [
        ("seconds", {}, 3, ("inconclusive", ["earlier_value_worse"])),
        ("loss", {"step": 7}, 3, ("inconclusive", ["earlier_value_worse"])),
        ("seconds", {}, 1.05, ("not_reproduced", [])),
        ("loss", {}, 3, ("not_reproduced", ["earlier_value_worse"])),
    ],
)
def test_a_row_that_a_later_one_replaces_still_counts(judged, metric, step, first, expected):
    def prints(side, number):
        return [step | {metric: first if side else 1}, step | {metric: 8 + number / 1000}]

    assert judged(prints, metric) == expected


def test_steps_that_start_again_are_compared_in_the_last_epoch(judged):
    def prints(side, number):
        second = [{"step": step, "loss": 1 + side + number / 1000} for step in range(4 if side else 6)]
        return [{"step": step, "loss": 5} for step in range(10)] + second

    assert judged(prints, "loss") == ("reproduced", ["common_step", "parts_at"])


def test_a_timing_that_is_rounded_to_zero_shows_nothing(judged):
    assert judged(lambda side, number: [{"seconds": 0}], "seconds")[1][0] == "zero_timing"


@pytest.mark.parametrize(
    ("change", "jitter", "verdict"), [(0.5, 1e-8, "inconclusive"), (-0.3, 0, "inconclusive"), (0.5, 1e-3, "reproduced")]
)
def test_a_fixed_seed_is_one_draw_despite_rounding(judged, change, jitter, verdict):
    found = judged(lambda side, number: [{"loss": 1 + side * change + number * jitter}], "loss", traits=["fixes_seed"])
    assert found[0] == verdict


@pytest.mark.parametrize(
    ("program", "codes"),
    [
        ({"reads": ["variant"]}, ["other_factors_read"]),
        ({"reads": []}, ["factors_unread"]),
        ({"reads": ["side", "variant"]}, []),
        ({"traits": ["leaves_without_gpu"]}, ["left_without_gpu"]),
        ({"traits": ["leaves_without_gpu"], "gpus": ["A card"]}, []),
        ({"left_out": ["config.json"]}, ["files_left_out"]),
        ({"left_out": ["config.json"], "files": {"config.json": "0" * 64}}, []),
    ],
)
def test_what_an_older_plan_holds_of_the_source_withholds_the_verdict(judged, program, codes):
    assert judged(steady, "seconds", **program) == ("inconclusive" if codes else "not_reproduced", codes)


def test_an_output_that_differs_in_too_few_rounds_is_not_said_to_be_absent():
    claim, ran_on = claim_on({"side": 0}, {"side": 1}, metric="output"), RanOn(backend="local", pinned=False, cpu="any")
    place = {"scenario": "s", "seed": 0, "started": "", "start": "fork", "ran_on": ran_on}
    trials = [
        Trial(**place, round=number, cell=cell, printed=Printed(text=text, sha256=text))
        for number in (1, 2, 3)
        for cell, text in ((claim.baseline, "41\n"), (claim.candidate, "42\n"))
    ]
    judge = Judge(
        PlannedScenario(name="s", claims=[claim], program=Program(), rounds=3, family=1), Evidence(trials), []
    )
    found = judge.compare(claim, claim.baseline, claim.candidate, Sampling(1, 3)).comparison
    assert (found.verdict, found.because.code) == ("inconclusive", "output_sometimes_differs")


@pytest.mark.parametrize(
    ("metric", "worse", "jitter", "verdict"),
    [
        ("per_call", 3, 1e-3, "reproduced"),
        ("per_call", 1.01, 1e-4, "not_reproduced"),
        ("per_call", 3, 0, "reproduced"),
        ("error", 3, 1e-3, "reproduced"),
    ],
)
def test_a_tiny_value_counts_like_any_other(judged, metric, worse, jitter, verdict):
    assert judged(lambda side, number: [{metric: 2e-7 * worse**side * (1 + number * jitter)}], metric)[0] == verdict
