import pytest

from repro.analysis.printed.timings import read_timings
from repro.model.observed import Imports
from repro.report import words
from tests.support.symptoms import either, judged

MEASUREMENT = "<torch.utils.benchmark.utils.common.Measurement object at 0x7f3a5c0d1e50>\nf(a, b)\n"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("3.1 ms ± 40 μs per loop (mean ± std. dev. of 7 runs, 1,000 loops each)", [3.1e-3]),
        ("200000 loops, best of 5: 1.2 usec per loop", [1.2e-6]),
        ("CPU times: user 3 s, sys: 20 ms, total: 3.02 s\nWall time: 1min 4s", [64]),
        (MEASUREMENT + "  Median: 12.5 ms\n  IQR:    0.3 ms (12.3 to 12.6)\n  80 measurements, 1 runs", [0.0125]),
        (MEASUREMENT + "  950.20 us\n  1 measurement, 100 runs , 1 thread", [950.2e-6]),
        ("  mul/sum  |  12.5  |  700.0\n\nTimes are in microseconds (us).", [12.5e-6, 700e-6]),
        ("took 1.2 s", [1.2]),
        ("--- 0.53 seconds ---", [0.53]),
        ("transformers 5.9.0: 196.02 ms", [0.19602]),
        ("forward: 12ms, backward: 1,250 ms", [0.012, 1.25]),
        ("12.5 ± 0.3 ms", [0.0125]),
        ("latency (ms): 14", [0.014]),
        ('{"step_ms": 2.5, "loss": 0.25}', [0.0025]),
        ('{"seconds": 0.25}', [0.25]),
        ("elapsed 0:01:02.500000", [62.5]),
        ("mean time per step: 0.0101", [0.0101]),
        ("time for 100 steps: 0.3", [0.3]),
        ("250.0 samples/sec", [0.004]),
        ("throughput: 50.0", [0.02]),
        ("epoch 1 took 2 s\nepoch 2 took 4 s", [3]),
        ("n=10: 1 ms\nn=1000: 80 ms", [0.001, 0.08]),
        ("timeout 5 s, loss 0.53, accuracy 97.5%, shape 3 x 224, h=32", []),
        ("100%|██████████| 50/50 [00:02<00:00, 21.3it/s]", []),
        ("2024-03-01 12:30:45,123 started", []),
    ],
)
def test_timings_are_read_with_their_units(text, seconds):
    found = [timing.value for timing in read_timings(text).values() if timing.evidence != "none"]
    assert found == pytest.approx(seconds)


def noisy(template, *levels, wall=(1.0, 1.0)):
    def program(side, rng, seed):
        values = [pair[side] * rng.lognormvariate(0, 0.02) for pair in levels]
        return {"printed": template.format(*values), "metrics": {"wall_seconds": wall[side] * rng.uniform(1, 1.02)}}

    return program


def test_two_sides_may_print_different_units_and_versions():
    claim = judged("time", either("torch 2.5.1: took 900 us", "torch 2.6.0+cpu: took 2.70 ms"))
    assert (claim.verdict, claim.effect) == ("reproduced", pytest.approx(3))
    assert "900 µs → 2.7 ms" in words.headline(claim)


@pytest.mark.parametrize(
    ("program", "verdict", "measured"),
    [
        (noisy("took {:.4f} s", (0.1, 0.1), wall=(1, 3)), "inconclusive", "took"),
        (noisy("took {:.4f} s", (0.1, 0.5)), "inconclusive", "took"),
        (noisy("load: {:.3f} s\nstep: {:.3f} ms", (5, 5), (2, 4)), "reproduced", "step"),
        (noisy("n=9: {:.3f} ms\nn=900: {:.3f} ms", (1, 3), (500, 500)), "reproduced", "n="),
        (noisy("{:.1f} images/s", (100, 50)), "reproduced", "#"),
        (noisy("{:.1f} images/s", (50, 100)), "not_reproduced", "#"),
        (noisy("done", wall=(1, 2)), "reproduced", "wall clock"),
        (noisy("done", wall=(1, 1)), "not_reproduced", "wall clock"),
        (noisy("done", wall=(0.01, 0.02)), "inconclusive", "wall clock"),
        (noisy("took {:.2f} s", (0.001, 0.003), wall=(1, 3)), "reproduced", "wall clock"),
        (noisy("took {:.2f} s", (0.001, 0.3), wall=(1, 1.3)), "reproduced", "took"),
    ],
)
def test_the_printed_timing_decides_unless_the_wall_clock_contradicts_it(program, verdict, measured):
    claim = judged("time", program)
    assert claim.verdict == verdict
    assert claim.measured.startswith(measured)


def test_a_bare_number_is_a_timing_only_if_the_script_reads_a_clock():
    program = noisy("{}", (0.01, 0.05), wall=(1, 1.04))
    assert judged("time", program, traits=["reads_clock"]).verdict == "reproduced"
    assert judged("time", program).measured == "wall clock"


@pytest.mark.parametrize(
    ("levels", "wall", "verdict"),
    [((0.4, 0.8), 1, "not_reproduced"), ((40, 80), 1, "inconclusive")],
)
def test_a_bare_number_that_the_clock_does_not_confirm_is_no_slowdown(levels, wall, verdict):
    def program(side, rng, seed):
        return {"printed": f"F1 {rng.gauss(levels[side], 0.01):.4f}", "metrics": {"wall_seconds": float(wall)}}

    claim = judged("time", program, traits=["reads_clock"])
    assert claim.verdict == verdict


@pytest.mark.parametrize(("each", "verdict", "effect"), [(0.05, "reproduced", 4), (0.0125, "not_reproduced", 1)])
def test_a_candidate_that_takes_more_steps_is_judged_by_their_sum(each, verdict, effect):
    sides = [
        {
            "printed": "".join(f"epoch {n} took {took:.4f}s\n" for n in range(count)),
            "metrics": {"wall_seconds": count * took},
        }
        for count, took in ((3, 0.05), (12, each))
    ]
    claim = judged("time", either(*sides))
    assert (claim.verdict, claim.effect) == (verdict, pytest.approx(effect))


@pytest.mark.parametrize(
    ("imports", "own", "verdict", "effect"),
    [((2, 2), (0.1, 0.2), "reproduced", 2), ((1, 3), (1, 1), "not_reproduced", 1), ((1, 3), (0, 0), "reproduced", 3)],
)
def test_imports_count_only_where_the_program_does_nothing_else(imports, own, verdict, effect):
    sides = [
        {"imports": Imports(seconds=start, bytes=0), "metrics": {"wall_seconds": float(start + work)}}
        for start, work in zip(imports, own, strict=True)
    ]
    claim = judged("time", either(*sides))
    assert (claim.verdict, claim.effect) == (verdict, pytest.approx(effect))


def test_a_clock_that_could_not_show_the_rise_contradicts_nothing():
    def in_a_long_run(side, rng, seed):
        return {"printed": f"step took {0.1 + side / 10:.3f} s", "metrics": {"wall_seconds": rng.gauss(30, 1)}}

    def of_an_import(side, rng, seed):
        imports = Imports(seconds=1 + side, bytes=0)
        return {"printed": f"import took {1 + side} s", "imports": imports, "metrics": {"wall_seconds": 1.1 + side}}

    assert {judged("time", in_a_long_run, seed=seed).verdict for seed in range(8)} == {"reproduced"}
    assert judged("time", of_an_import).verdict == "reproduced"


def test_the_wall_clock_of_a_fixed_time_benchmark_decides_nothing():
    assert judged("time", noisy("done"), traits=["fixed_time"]).because.code == "fixed_time_unprinted"


@pytest.mark.parametrize("metric", ["time", "memory", "output", "warnings"])
def test_a_metric_that_the_script_prints_comes_first(metric):
    claim = judged(metric, either({"metrics": {metric: 2.0}}, {"metrics": {metric: 6.0}}))
    assert (claim.verdict, claim.baseline, claim.candidate, claim.unit) == ("reproduced", 2, 6, None)


@pytest.mark.parametrize("traits", [[], ["reads_clock"]])
def test_a_timing_that_is_logged_on_standard_error_counts(traits):
    sides = [{"errors": f"INFO:root:step took {ms} ms"} for ms in (3.25, 9.75)]
    claim = judged("time", either(*sides), traits=traits)
    assert (claim.verdict, claim.effect) == ("reproduced", pytest.approx(3))


def test_a_timing_that_a_library_logs_does_not_replace_the_wall_clock():
    sides = [{"errors": "loading took 3.25 ms", "metrics": {"wall_seconds": wall}} for wall in (1.0, 2.0)]
    assert judged("time", either(*sides)).verdict == "reproduced"


def test_a_duration_that_is_a_result_is_no_timing():
    claim = judged("time", either("audio length: 4.00 s", "audio length: 8.00 s"))
    assert (claim.verdict, claim.measured) == ("not_reproduced", "wall clock")


TREE = {"checkouts": {"host": {"label": ".", "tree": "0" * 64}}}


@pytest.mark.parametrize(
    ("fields", "imports", "verdict", "said"),
    [
        (TREE, 1.4, "inconclusive", True),
        (TREE, 1.1, "not_reproduced", False),
        ({}, 3, "not_reproduced", True),
        ({}, 1.4, "not_reproduced", False),
    ],
)
def test_a_change_that_slows_the_imports_is_not_the_same(fields, imports, verdict, said):
    sides = [{"imports": Imports(seconds=s, bytes=0), "metrics": {"wall_seconds": s + 1.0}} for s in (1, imports)]
    claim = judged("time", either(*sides), fields=fields)
    told = " ".join([claim.reason or "", *words.caveats(claim)])
    assert (claim.verdict, "The whole program is slower" in told) == (verdict, said)


def test_a_change_that_is_slower_outside_its_printed_timing_is_not_the_same():
    claim = judged("time", noisy("load took {:.4f} s", (0.1, 0.1), wall=(1, 1.3)), fields=TREE)
    assert (claim.verdict, claim.because.code) == ("inconclusive", "slower_as_a_whole")
