import random

import pytest

from repro.model.observed import SavedArray, SavedFile, Warned
from repro.model.run import Failure
from repro.report.page import render_page
from tests.support.symptoms import either, judged, judged_run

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
