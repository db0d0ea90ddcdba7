import random
import zlib

import pytest

from bench.outputs import HARMLESS, PROGRAMS, REWORDED, WORSE, compared
from bench.simulate import SimulatedRunner, bisection_of, line_of
from repro.analysis.results import analyse
from repro.execution.rounds import run_rounds
from repro.model.observed import Printed, SavedArray, SavedFile, Surroundings, Warned
from repro.model.plan import Plan, PlannedScenario, Program
from repro.model.run import Failure, Run
from repro.model.symptoms import OutputDetails
from repro.report.page import render_page
from repro.report.terminal import terminal_lines
from tests.support.symptoms import MIB, either, judged, judged_run

SAME, DIFFERS = "not_reproduced", "reproduced"
BAR = "Epoch 1: 100%|#####| 50/50 [{}<00:00, {}it/s, loss={}]"


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("1 tensor([3])\n2 tensor([3, 9])", "1 tensor([4])\n2 tensor([3, 9])", DIFFERS),
        ("True", "False", DIFFERS),
        ("mean 0.0 std 1.0", "mean 0.0 std 0.5", DIFFERS),
        ("mean 0.5 min 0.1", "mean 0.6 min 0.1", DIFFERS),
        ("score 0.5 ± 0.1", "score 0.5 ± 0.2", DIFFERS),
        ("accuracy 58.3%", "accuracy 58.4%", DIFFERS),
        ("count 1000000", "count 1000001", DIFFERS),
        ("tensor([0.5000, nan])", "tensor([0.5000, 0.])", DIFFERS),
        ("x = -0.25", "x = 0.25", DIFFERS),
        ("a\nb", "a", DIFFERS),
        ("a\nb", "b\na", DIFFERS),
        ("torch.float32", "torch.float64", DIFFERS),
        ("parsed 1.2.3", "parsed 1.2.4", DIFFERS),
        ("loss 0.5, took 3 ms", "loss 0.6, took 9 ms", DIFFERS),
        ("crc 0x1b44d0e7", "crc 0x9ae1f3c2", DIFFERS),
        ("tensor([1, 2])", "tensor([1., 2.])", DIFFERS),
        (BAR.format("00:01", 40.1, 0.231), BAR.format("00:01", 40.1, "nan"), DIFFERS),
        ("7 <A at 0x1b44d0e7> 0x7f0000001000", "7 <A at 0x9ae1f3c> 0x55d000002000", SAME),
        ("1", "1.00000001", SAME),
        ("[0.5, 1.5]", "[0.5, 2.5]", DIFFERS),
        ("sum 0.30000001192", "sum 0.3", SAME),
        ("tensor([0.1234, nan, -inf, -0.0000])", "tensor([ 0.1235,    nan, -inf, 0.0000])", SAME),
        ("error 1.2e-07", "error 2.4e-07", SAME),
        ("using torch 2.5.1\nok", "using torch 2.6.0+cpu\nok", SAME),
        ("2.5.1\n7", "2.6.0+cpu\n7", SAME),
        ("/opt/a/lib/torch/__init__.py <A at 0x7f0000001000>", "/opt/b/torch/__init__.py <A at 0x55d000002000>", SAME),
        ("side=0 gives 7", "side=1 gives 7", SAME),
    ],
)
def test_what_is_a_difference(before, after, verdict):
    assert judged("output", either(before, after)).verdict == verdict


@pytest.mark.parametrize(
    ("terms", "verdict"), [({}, DIFFERS), ({"rtol": 0.01}, SAME), ({"atol": 0.01}, SAME), ({"rtol": 1e-4}, DIFFERS)]
)
def test_tolerances(terms, verdict):
    assert judged("output", either("1.000", "1.005"), **terms).verdict == verdict


def test_a_stated_tolerance_is_exact():
    assert judged("output", either("0.1234", "0.1235"), rtol=0, atol=0).verdict == DIFFERS


def busy(result):
    def program(side, rng, seed):
        name = "".join(rng.choices("abcdefgh", k=8))
        ranks = rng.sample([f"rank {n}: {result[side] + n}" for n in range(3)], 3)
        return "\n".join([f"job {name} drew {rng.random()} and {rng.randrange(2)}", *ranks])

    return program


@pytest.mark.parametrize("seed", range(6))
def test_what_varies_by_itself_is_no_difference_and_hides_none(seed):
    assert judged("output", busy([1.5, 1.5]), seed=seed).verdict == SAME
    assert judged("output", busy([1.5, 1.6]), seed=seed).verdict == DIFFERS


def test_a_number_beside_a_random_word_is_still_compared():
    assert judged("output", lambda side, rng, seed: f"run x{rng.randrange(10**9)}: {side}.5").verdict == DIFFERS


def test_a_shift_in_a_random_number_is_found():
    assert judged("output", lambda side, rng, seed: f"std {rng.gauss(1 + side, 0.05)}").verdict == DIFFERS


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_a_candidate_that_is_wrong_now_and_then_is_never_the_same(seed):
    claim = judged("output", lambda side, rng, _: "nan" if side and rng.random() < 0.3 else "6.0", seed=seed)
    assert claim.verdict in (DIFFERS, "inconclusive")


@pytest.mark.parametrize(("shift", "verdict"), [(0, SAME), (0.01, DIFFERS)])
@pytest.mark.slow
def test_a_program_that_follows_the_seed_is_compared_seed_by_seed(shift, verdict):
    def program(side, rng, seed):
        return f"loss {random.Random(seed).random() + side * shift} noise {rng.random()}"

    assert judged("output", program, seeded=True).verdict == verdict


def array(*values, dtype="float32", **more):
    found = SavedArray(dtype=dtype, shape=[len(values)], values=list(values), **more)
    return {"saved": {"out.npy": SavedFile(size=1, sha256=repr(found), arrays={"": found})}}


def blocks(last):
    return array(1.0, 1.0, block=100, sums=[100.0, last], absolute_sums=[100.0, last])


def file(text=None, sha256="0"):
    return {"printed": "ok", "saved": {"out": SavedFile(size=1, sha256=sha256, text=text)}}


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (array(1.0, 2.0), array(1.0, 2.000001), SAME),
        (array(1.0, 2.0), array(1.0, 2.1), DIFFERS),
        (array(1.0, 2.0), array(1.0, "NaN"), DIFFERS),
        (array(1.0, 2.0), array(1.0, 2.0, dtype="float64"), DIFFERS),
        (array(1.0, 2.0), array(1.0), DIFFERS),
        (blocks(100.0), blocks(100.5), DIFFERS),
        (blocks(100.0), blocks(100.00001), SAME),
        (file("a,1.5"), file("a,2.5"), DIFFERS),
        (file("a"), {"printed": "ok"}, DIFFERS),
        (file(sha256="1"), file(sha256="2"), "inconclusive"),
    ],
)
def test_saved_files(before, after, verdict):
    assert judged("output", either(before, after)).verdict == verdict


@pytest.mark.parametrize(
    ("program", "code"),
    [
        (either("", ""), "no_output"),
        (either({"errors": "OMP: Info #276"}, {"errors": "OMP: Info #276"}), "no_output"),
        (either({"printed": "7", "errors": "a cat"}, {"printed": "7", "errors": "a dog"}), "messages_differ"),
        (either("7", {"printed": "7", "errors": "Traceback:\nKeyError: 'w'"}), "messages_differ"),
        (lambda side, rng, seed: file(sha256=str(rng.random())) | {"printed": "7"}, "unreadable_file_varies"),
        (either("7\nlatency 4 ms", "7\nlatency 8 ms"), "duration_differs"),
        (lambda side, rng, seed: f"tensor([{rng.random():.4f}])", "output_always_varies"),
        (either(*({"printed": f"a\n[{n} bytes left out]\nb", "cut": True} for n in (10, 11))), "output_cut"),
        (either("7", {"printed": "7", "failure": Failure(kind="signal", type="SIGSEGV")}), "never_a_value"),
    ],
)
def test_what_was_not_compared_is_not_the_same(program, code):
    assert judged("output", program).because.code == code


def test_the_page_marks_the_first_difference_and_keeps_it_as_text():
    page = render_page(*judged_run("output", either("one\n<b>two</b> 3\nend 1", "one\n<b>two</b> 4\nend 2")))
    assert page.count("<mark>") == 2
    assert "one\n<mark>&lt;b&gt;two&lt;/b&gt; 4</mark>\nend 2" in page


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("2024-03-01 12:30:45,123 INFO accuracy 0.91", "2024-03-01 12:31:02,456 INFO accuracy 0.52", DIFFERS),
        ("2024-03-01 12:30:45,123 INFO accuracy 0.91", "2024-03-01 12:30:45,123 INFO accuracy 0.910", SAME),
        ("[INFO|trainer.py:2134] 3 epochs", "[INFO|trainer.py:2290] 3 epochs", SAME),
        ("", "/a/b.py:3: UserWarning: f is old.\nUse g.\n  f(x)", SAME),
        ("", "100%|#####| 50/50 [00:01<00:00, 40.1it/s]", SAME),
    ],
)
def test_results_that_are_logged_on_standard_error_count_and_warnings_do_not(before, after, verdict):
    warned = [Warned(category="UserWarning", message="f is old.\nUse g.")]
    sides = [{"printed": "done", "errors": errors, "warned": warned} for errors in (before, after)]
    assert judged("output", either(*sides)).verdict == verdict


WORDING, ROUNDING = "only the wording differs", "the same but for rounding"


def outcome(program, **terms):
    claim = judged("output", program, **terms)
    return claim.reading or (claim.because.code if claim.because else claim.verdict)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ('{"a": 1, "b": [0.5, true]}', '{\n  "b": [\n    0.5,\n    true\n  ],\n  "a": 1\n}', WORDING),
        ('{"a": 1, "b": 2}', '{"b": 1, "a": 2}', DIFFERS),
        ("{'a': np.float64(0.5), 'b': None}", "{'b': None, 'a': 0.5}", WORDING),
        ('[{"id": 1}, {"id": 2}]', '[{"id": 2}, {"id": 1}]', DIFFERS),
        ("loss=0.5, acc=0.9", "acc: 0.9 | loss: 0.5", WORDING),
        ("loss=0.5 acc=0.9", "acc=0.5 loss=0.9", DIFFERS),
        ("lr: 3\nbatch: 1\nname: a", "name: a\nlr: 3\nbatch: 1", WORDING),
        ("acc: 0.9", "Val accuracy: 0.90", WORDING),
        ("cat: 0.9", "dog: 0.9", DIFFERS),
        ("converged: 7", "not converged: 7", DIFFERS),
        ("the cat sat (score=0.9)", "the cat sat down (score=0.9)", DIFFERS),
        ("Hello, world", "hello world", DIFFERS),
        ("[1, 2]", "[[1, 2]]", DIFFERS),
        ("rows 1,000 lr 1e-3 share 0.5", "rows 1000 lr 0.001 share 50%", WORDING),
        ("acc 0.9", "acc 0.93", DIFFERS),
        ("a.py:12 loss 3", "a.py:14 loss 3", WORDING),
        ("INFO:root:12 rows", "INFO:root:14 rows", DIFFERS),
        ("lr 5.00e-07", "lr 0.00e+00", DIFFERS),
        ("lr 0.0002", "lr 0.0001", DIFFERS),
        ("error 1e-08", "error 9e-06", DIFFERS),
        ("max 1.1921e-07", "max 0.0", ROUNDING),
        ("tensor([ 1.2000e+00,  3.1e-08])", "tensor([ 1.2000e+00, -4.7e-08])", ROUNDING),
        ("audio length: 4.00 s", "audio length: 8.00 s", DIFFERS),
        ("p50 latency 3.21 ms", "p50 latency 4.17 ms", DIFFERS),
        ("requires 2.5.1\n7", "requires 2.5.1\n7", "the same"),
        ("newest version 1.9.0", "newest version 1.10.0", DIFFERS),
        ("score 2.5", "score 2.6", DIFFERS),
        ("a: 1\nb: 2\nc: 3", "c: 3\nb: 2\na: 1", DIFFERS),
        ("id 9007199254740993", "id 9007199254740992", DIFFERS),
        ("pred: cat 0.9", "pred: catfish 0.9", DIFFERS),
        ("loss 0.5 acc 0.9", "loss 0.5\nacc 0.9", WORDING),
        ("loss 0.5 acc 0.9", "loss 0.9\nacc 0.5", DIFFERS),
        ("1\n2\n3", "1\n2", DIFFERS),
        ("cat\ndog\ncat", "cat\ncat\ndog", DIFFERS),
    ],
)
def test_values_are_compared_and_not_their_spelling(before, after, expected):
    assert outcome(either(before, after)) == expected


@pytest.mark.parametrize(
    "line",
    [
        "took {:.2f} ms ± 300 us",
        "100%|#####| 50/50 [00:0{0:.0f}<00:00, {0:.2f}it/s]",
        "2024-03-01 12:30:{:06.3f} INFO",
        "elapsed: {:.3f}",
        "peak memory {:.1f} MB",
        "rows  time (ms)\n----\n 100  {:.3f}\n",
    ],
)
def test_a_time_or_a_size_that_varies_and_shifts_is_no_result(line):
    def program(result):
        return lambda side, rng, seed: f"{line.format(rng.uniform(1, 3) + 5 * side)} loss={result[side]}"

    assert [outcome(program(result)) for result in ([0.5, 0.5], [0.5, 0.6])] == ["the same", DIFFERS]


@pytest.mark.parametrize(("slower", "expected"), [(0.3, "only the timings differ"), (0, "duration_differs")])
def test_a_steady_duration_is_a_timing_if_the_wall_clock_agrees(slower, expected):
    sides = [{"printed": f"7 in 0.{2 + 3 * n} s", "metrics": {"wall_seconds": 1.0 + slower * n}} for n in (0, 1)]
    assert outcome(either(*sides)) == expected


@pytest.mark.parametrize(
    ("before", "after", "pair"),
    [
        (
            "starting\nWARNING: slow path\nWARNING: slow path\nstep 0: val loss 4.3573\niter 0: loss 4.3566",
            "starting\nstep 0: val loss 4.3573\niter 0: loss 4.3592",
            ("iter 0: loss 4.3566", "iter 0: loss 4.3592"),
        ),
        ("step 1 loss 9\nstep 2 loss 8\nstep 3 loss 7", "step 1 loss 9\nstep 3 loss 7", ("step 2 loss 8", None)),
        ("image 1: cat\nimage 2: dog", "image 1: dog\nimage 2: cat", ("image 1: cat", "image 1: dog")),
        ("acc: 1\nf1: 2", "-----\nval acc: 1\nval f1: 3", ("f1: 2", "val f1: 3")),
    ],
)
def test_lines_are_aligned_before_they_are_paired(before, after, pair):
    shown = OutputDetails(**judged("output", either(before, after)).details["output"])
    assert (shown.baseline.marked_line, shown.candidate.marked_line) == pair


def test_two_elements_of_a_large_array_that_change_places_differ():
    sides = (
        array(1.0, block=100, sums=[100.0], absolute_sums=[100.0], moments=[moment]) for moment in (5050.0, 5090.0)
    )
    assert outcome(either(*sides)) == DIFFERS


@pytest.mark.parametrize(("digests", "expected"), [("aa", "the same"), ("ab", "output_cut"), (["", ""], "output_cut")])
def test_files_that_were_not_read_are_not_the_same(digests, expected):
    assert outcome(either(*({"printed": "7", "other_files": digest} for digest in digests))) == expected


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_bisection_screens_on_the_result_and_not_on_its_label(noise):
    rng = random.Random(0)

    class Runner(SimulatedRunner):
        def run_trial(self, cell, number, seed):
            version = int(cell["environment"])
            label, value = "val " * (version == 8), 0.89 - 0.25 * (version >= 2) + rng.gauss(0, noise)
            printed = Printed(text=f"run x{rng.randrange(10**9)} of 200\n{label}accuracy: {value:.4f}", sha256="")
            self.trials[-1] = super().run_trial(cell, number, seed).model_copy(update={"printed": printed})
            return self.trials[-1]

    plan = bisection_of(line_of(9), "0", "8", metric="output")
    scenario = PlannedScenario(name="simulated", program=Program(), claims=[], bisection=plan, family=1, rounds=50)
    run = Run(Plan(run="made-up", created="", tool="", command="", environments={}, scenarios=[scenario]))
    runner = Runner(lambda *anything: 0)
    run_rounds(run, scenario, runner)
    run.trials = runner.trials
    found = (results := analyse(run)).bisection
    assert [(step.before, step.to) for step in found.transitions] == [("1", "2")]
    said = terminal_lines(results, run)[2]
    assert "accuracy: 0." in said and "val " not in said and "–" not in said
    assert {one.state for one in found.versions[2:]} <= {"bad", "untried"}
    assert len(run.trials) < (130 if noise else 60)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "edits", "expected"),
    [
        (PROGRAMS["folder named by the time"], [WORSE], DIFFERS),
        (PROGRAMS["bar that is cleared"], [WORSE], DIFFERS),
        (PROGRAMS["choice of two messages"], [WORSE], DIFFERS),
        (PROGRAMS["surroundings"], [HARMLESS], SAME),
        (REWORDED["line number"][0], [REWORDED["line number"][1], ("accuracy %s", "Share right: %s")], SAME),
    ],
    ids=["folder", "bar", "messages", "surroundings", "log"],
)
def test_real_programs(program, edits, expected, tmp_path):
    assert compared(tmp_path, program, *edits).verdict == expected


def test_an_order_that_became_random_is_a_difference():
    assert outcome(lambda side, rng, seed: "\n".join(rng.sample("abcde", 5) if side else "abcde")) == DIFFERS


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("PASS", "FAIL", DIFFERS),
        ("rows {}\nPASS", "rows {}\nFAIL", "text_replaced"),
        ("OK: rows {}", "BROKEN: rows {}", "text_replaced"),
        ("{} tests passed", "{} tests failed", "text_replaced"),
        ("rows {} ✓", "rows {} ✗", "text_replaced"),
        ("converged at {}", "not converged at {}", "text_replaced"),
        ("Starting training\nrows {}", "Training started.\nrows {}", WORDING),
        ("Results:\nrows {}", "Summary:\nrows {}", WORDING),
        ("rows {}\ndone", "Number of lines: {}\nAll done!", WORDING),
    ],
)
def test_a_fixed_text_that_labels_no_value_is_not_mere_wording(before, after, expected):
    def printing(form):
        phrases = [part.strip() for part in form.replace("{}", "\n").split("\n") if part.strip()]
        keys = [zlib.crc32(ascii(one).encode()) & 0xFFFFF for one in phrases]
        return {"printed": form.format(7), "surroundings": Surroundings(phrases=phrases, phrase_keys=keys)}

    assert outcome(either(printing(before), printing(after))) == expected


@pytest.mark.parametrize(
    ("form", "values", "expected"),
    [
        ("RSS {} MiB", (96.5, 97.0), "only the memory differs"),
        ("ru_maxrss: {}", (98816, 99328), "only the memory differs"),
        ("using {} MB", (96.5, 97.0), "size_differs"),
        ("memory limit {} MB", (128, 64), "size_differs"),
        ("memory limit {} GB", (4, 8), DIFFERS),
        ("archive: {} kB", (146.5, 150.0), DIFFERS),
    ],
)
def test_a_steady_size_is_a_result_unless_it_may_be_the_trials_memory(form, values, expected):
    sides = ({"printed": f"rows 7\n{form.format(one)}", "metrics": {"total_rss_bytes": 100.0 * MIB}} for one in values)
    assert outcome(either(*sides)) == expected


def test_a_time_in_place_of_a_line_number_is_wording():
    assert outcome(either("a.py:12 loss 3", "a.py:2024-03-01 12:30:45 loss 3")) == WORDING
