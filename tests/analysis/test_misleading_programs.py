"""Small programs on which a simpler method is sure and wrong."""

import json
import random

import pytest

from bench.simulate import bisection_of, claim_on, line_of, simulate
from repro.model.metrics import DURATION, ERROR, LOSS, MEMORY, SCORE, SPEED, UNKNOWN, kind_of
from repro.model.run import Failure
from repro.planning.source import parse, traits_of
from repro.report.terminal import terminal_lines
from tests.support.project import Project
from tests.support.symptoms import either, judged

SIDES = {"side": 0}, {"side": 1}


def codes(result):
    return [remark["code"] for remark in result["remarks"]]


def run(tmp_path, script, rounds=50, timeout=600, **claim):
    return Project(tmp_path, script, claim=claim, rounds=rounds, timeout=timeout).run()


@pytest.mark.slow
def test_the_side_that_fills_a_shared_cache_is_not_the_slower(tmp_path):
    script = """
        cached = os.path.join(os.environ["TORCHINDUCTOR_CACHE_DIR"], str(SEED))
        print(P["side"])
        say(seconds=0.2 if os.path.exists(cached) else 0.3)
        os.makedirs(cached, exist_ok=True)
    """
    project = Project(tmp_path, script, claim={"metric": "seconds"}, rounds=50, cache="shared")
    assert project.run()["verdict"] == "not_reproduced"
    trials = project.trials()
    firsts = [next(trial for trial in trials if trial.round == number).cell["side"] for number in range(1, 7)]
    assert sum(firsts) == 3
    assert len({trial.log for trial in trials}) == len(trials) > 2 * trials[-1].round


@pytest.mark.slow
def test_two_modes_of_noise_are_no_effect():
    def world(cell, number):
        rng = random.Random(f"{1300 + number} {'ab'[cell['side']]} {cell['op']}")
        return rng.lognormvariate(0, 0.01) * (1.5 if rng.random() < 1 / 3 else 1)

    claims = [claim_on({"side": 0, "op": n}, {"side": 1, "op": n}, name=f"op{n}", metric="seconds") for n in range(10)]
    assert "reproduced" not in {claim.verdict for claim in simulate(claims, world)[0].claims}


@pytest.mark.parametrize(("good", "terms"), [(1.0, {"metric": "loss", "average": "mean"}), (0.0, {"margin": 0.05})])
@pytest.mark.slow
def test_bad_seeds_that_come_late_are_seen(good, terms):
    def world(cell, number):
        return 10.0 if cell["side"] and number > 12 and number % 4 == 0 else good

    assert simulate([claim_on(*SIDES, **terms)], world, rounds=80)[0].claims[0].verdict == "reproduced"


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", [100, 200, 300])
def test_a_cause_that_only_some_seeds_show_is_named_alone(first_seed):
    def world(cell, number):
        diverges = cell["amp"] and random.Random(first_seed + number).random() < 0.3
        return (10 if diverges else 1) * random.Random(f"{number} {sorted(cell.items())}").gauss(1, 0.01)

    sides = (dict.fromkeys(("amp", "workers", "pin"), value) for value in (0, 1))
    found = simulate([claim_on(*sides, metric="loss", average="mean")], world)[0].claims[0]
    assert (found.causes, found.cleared) == ([["amp"]], ["pin", "workers"])


@pytest.mark.parametrize(
    ("terms", "bug", "other"),
    [
        (
            {"metric": "failed", "margin": 0.1},
            Failure(kind="exception", type="RuntimeError", message="expected Float but found Half"),
            Failure(kind="exception", type="TypeError", message="unexpected keyword argument 'fused'"),
        ),
        ({"metric": "loss"}, 2.0, "NaN"),
    ],
)
def test_a_mixed_cell_that_fails_in_another_way_is_no_cause(terms, bug, other):
    claim = claim_on({"lib": 0, "fused": 0}, {"lib": 1, "fused": 1}, **terms)
    found = simulate([claim], lambda cell, n: bug if cell["lib"] else other if cell["fused"] else 1.0)[0].claims[0]
    assert (found.causes, found.cleared) == ([["lib"]], [])


@pytest.mark.slow
def test_a_fixed_seed_that_cannot_be_varied_is_one_draw(tmp_path):
    script = """
        import random
        random.seed("forty-two")
        P["side"] and random.random()
        say(loss=1.15 - 0.3 * random.random())
    """
    found = run(tmp_path, script, metric="loss")
    assert (found["verdict"], found["because"]["code"]) == ("inconclusive", "fixed_seed")
    results, _ = simulate([claim_on(*SIDES, metric="error")], lambda cell, n: 1.0 + cell["side"])
    assert results.claims[0].verdict == "reproduced"
    assert "(one draw;" in "".join(terminal_lines(results))


def test_rounding_is_no_regression_and_no_cause():
    def world(cell, number):
        return 0.5 if cell.get("fused") else 2.4e-7 if cell.get("threads") else cell.get("floor", 1.2e-7)

    claims = [
        claim_on({"fused": 0, "threads": 0}, {"fused": 1, "threads": 1}, metric="error"),
        claim_on({"floor": 0.0}, {"floor": 2**-53}, metric="error", name="zero"),
        claim_on({"floor": 1e-16}, {"floor": 1e-7}, metric="error", name="single-precision"),
        claim_on({"floor": 1e-8}, {"floor": 9e-6}, metric="error", name="tiny"),
        claim_on({"floor": 1e-7}, {"floor": 3e-7}, metric="value", name="unknown"),
        claim_on({"floor": 1e-7}, {"floor": 2e-7}, metric="seconds", name="time"),
        claim_on({"floor": 1e-7}, {"floor": 3e-7}, metric="error", margin=1e-7, name="stated"),
    ]
    wrong, zero, *real = simulate(claims, world)[0].claims
    assert (wrong.causes, zero.verdict, zero.reading) == ([["fused"]], "not_reproduced", "the same but for rounding")
    assert [claim.verdict for claim in real] == ["reproduced"] * 5


@pytest.mark.parametrize(
    ("spread", "factor", "verdict"), [(0.3, 1.2, "not_reproduced"), (0.05, 2, "reproduced"), (0, 1.3, "inconclusive")]
)
def test_a_tiny_error_is_set_against_its_own_noise(spread, factor, verdict):
    def world(cell, number):
        return 1.37e-7 * factor ** cell["side"] * (1 + spread * (-1) ** number)

    assert simulate([claim_on(*SIDES, metric="error")], world)[0].claims[0].verdict == verdict


@pytest.mark.parametrize(
    ("steps", "level", "verdict"),
    [(5, 1, "inconclusive"), (100, 2, "inconclusive"), (25, 2, "reproduced"), (25, 0.5, "not_reproduced")],
)
def test_the_common_step_and_the_final_values_must_agree(steps, level, verdict):
    def program(side, rng, seed):
        curve = [(step, level**side * 10 / step) for step in range(1, 1 + (steps if side else 50))]
        return {"curves": {"loss": curve}, "metrics": {"loss": curve[-1][1]}}

    found = judged("loss", program)
    assert (found.verdict, found.remarks[0].code) == (verdict, "common_step")
    assert verdict != "inconclusive" or found.because.code == "curves_disagree"


def test_a_crash_in_some_trials_is_reproduced():
    def world(cell, number):
        crashed = cell["side"] and random.Random(number).random() < 0.3
        return Failure(kind="signal", type="SIGABRT") if crashed else 1.0

    assert simulate([claim_on(*SIDES, metric="failed", margin=0.1)], world)[0].claims[0].verdict == "reproduced"


@pytest.mark.parametrize(("value", "every"), [("NaN", 1), ("Infinity", 1), ("-Infinity", 1), ("NaN", 3)])
def test_a_candidate_that_alone_gives_no_finite_value_is_worse(value, every):
    claim = claim_on({"a": 0, "b": 0}, {"a": 1, "b": 1}, metric="loss")
    results, _ = simulate([claim], lambda cell, n: value if cell["a"] and n % every == 0 else 0.5)
    found = results.claims[0]
    assert (found.verdict, found.baseline, found.causes) == ("reproduced", 0.5, [["a"]])
    assert f"Only the candidate gave {value}" in "".join(terminal_lines(results))


@pytest.mark.slow
def test_a_candidate_that_alone_times_out_is_worse(tmp_path):
    script = "time.sleep(60 * P['side']); say(seconds=0.05)"
    found = run(tmp_path, script, rounds=3, timeout=2, metric="seconds")
    assert (found["verdict"], found["baseline"], codes(found)) == ("reproduced", 0.05, ["only_candidate_times_out"])
    assert found["remarks"][0]["data"]["limit"] >= 2


@pytest.mark.parametrize(
    ("metric", "terms", "fall", "rise"),
    [
        ("accuracy", {}, "reproduced", "not_reproduced"),
        ("tokens_per_second", {}, "reproduced", "not_reproduced"),
        ("top1_error", {}, "not_reproduced", "reproduced"),
        ("accuracy", {"better": "lower", "better_stated": True}, "not_reproduced", "reproduced"),
        ("accuracy_drop", {}, "inconclusive", "reproduced"),
        ("quality", {}, "inconclusive", "reproduced"),
        ("quality", {"better_stated": True}, "not_reproduced", "reproduced"),
    ],
)
def test_the_direction_is_stated_or_named_and_never_assumed(metric, terms, fall, rise):
    high, low = ({"metrics": {metric: value}} for value in (0.91, 0.66))
    found = [judged(metric, either(*sides), **terms) for sides in ((high, low), (low, high))]
    assert [claim.verdict for claim in found] == [fall, rise]
    assert fall != "inconclusive" or found[0].because.code == "direction_unknown"


@pytest.mark.slow
def test_a_file_that_runs_nothing_is_not_the_same_on_both_sides(tmp_path):
    project = Project(tmp_path, "def test_fails():\n    assert False\n", prelude="", rounds=5)
    project.case["claims"]["worse"] |= {"metric": "failed", "margin": 0.5}
    project.case["claims"]["worse"] |= {"baseline": {"environment": "here"}, "candidate": {"environment": "host"}}
    project.save()
    found = project.run()
    assert (found["verdict"], found["because"]["code"]) == ("inconclusive", "nothing_ran")


@pytest.mark.slow
def test_the_wall_clock_of_a_fixed_time_benchmark_is_no_evidence(tmp_path):
    script = """
        began = time.monotonic()
        while time.monotonic() - began < 0.01:
            sum(range(1 + P["side"]))
        say(wall_seconds=0.01)
    """
    found = run(tmp_path, script, rounds=3, metric="wall_seconds")
    assert (found["verdict"], found["because"]["code"]) == ("inconclusive", "fixed_time")


@pytest.mark.parametrize(
    ("source", "traits"),
    [
        ("import torch", []),
        ("import torch\n@torch.jit.script\ndef f(x): return x", []),
        ("def main(): pass\nmain()", []),
        ("import pytest\nSIZES = [1, -2]\n@pytest.mark.slow\ndef test_it(): assert False", ["only_defines"]),
        (json.dumps({"nbformat": 4, "cells": [{"source": ["assert False"]}]}), ["only_defines"]),
        ("print(Timer('f()').blocked_autorange())", ["fixed_time"]),
        ("for _ in count():\n    if time.time() > end: break", ["fixed_time"]),
        ("for _ in range(9):\n    times.append(time.time())", []),
        ("torch.manual_seed(0)", ["fixes_seed"]),
    ],
)
def test_what_a_script_shows(source, traits):
    assert traits_of(parse(source.encode())) == traits


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (DURATION, "seconds wall_seconds latency_ms stepTime time_s ms_per_iter"),
        (SPEED, "tokens_per_second throughput it/s bytes_per_s samples/sec gb_s tok_s docs_per_hour time_speedup"),
        (MEMORY, "peak_rss_bytes memory_MiB"),
        (LOSS, "loss val/loss"),
        (SCORE, "accuracy top1"),
        (ERROR, "error max_abs_diff"),
        (UNKNOWN, "value items status diverged"),
    ],
)
def test_what_a_name_shows(kind, names):
    assert [name for name in names.split() if kind_of(name) != kind] == []


def test_a_word_that_may_reverse_a_name_leaves_its_direction_open():
    assert {kind_of(name).better for name in ("free_memory_mib", "loss_reduction", "seconds_saved")} == {None}


def bisected(levels, bad, **terms):
    plan = bisection_of(line_of(len(levels)), "0", str(bad), **terms)
    return simulate(plan, lambda cell, n: levels[int(cell["environment"])])[0].bisection


@pytest.mark.parametrize("every", [False, True])
@pytest.mark.parametrize(
    ("levels", "bad", "steps"),
    [
        ([100, 100, 60, 60, 109, 109, 111, 111, 112], 8, {"4": "broke"}),
        ([100, 100, 150, 111, 111, 109, 109], 2, {"2": "broke", "3": "fixed"}),
        ([1.2e-7, 2.4e-7, 2.4e-7, 0.5, 0.5, 2.4e-7], 4, {"3": "broke", "5": "fixed"}),
        ([1, 1, 1, "NaN", "NaN", "NaN", 1, 1], 4, {"3": "broke", "6": "fixed"}),
        ([100, 102, 104, 106, 108, 110, 112, 114], 7, {}),
    ],
)
@pytest.mark.slow
def test_bisection_finds_the_step_that_accounts_for_the_difference(levels, bad, steps, every):
    found = bisected(levels, bad, every=every)
    also = {"2": "fixed"} if every and 60 in levels else {}
    assert {step.to: step.change for step in found.transitions} == steps | also
    assert ("gradual" in found.conclusion) == (not steps)


def test_a_bad_end_that_is_lower_is_said_to_be_so():
    found = bisected([100, 50], 1)
    assert "0.5 times as much" in found.conclusion
    assert "--better higher" in found.conclusion
