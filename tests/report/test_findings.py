from repro.report.answers import findings
from tests.support.runs import lock, result

SAME = {"verdict": "not_reproduced", "effect": 1.0, "reading": "the same"}


def test_combinations_fold_into_where_it_happens_and_where_not():
    [finding] = findings(
        [
            result(stand_in=True, across={"environment": "cpu", "batch": 1}, effect=14),
            result(stand_in=True, across={"environment": "cpu", "batch": 8}, effect=3),
            result(stand_in=True, across={"environment": "cpu", "batch": 64}, **SAME),
            result(stand_in=True, across={"environment": "cuda", "batch": 1}, verdict="not_run"),
        ],
        {},
    )
    assert finding.figure == "seconds 3.00× to 14×"
    assert finding.where == "with batch=1 or 8; not with batch=64 (the same)"


def test_a_stand_in_is_never_folded_with_the_real_thing():
    found = findings([result(across={"n": 1}, stand_in=True), result(across={"n": 2}, **SAME)], {})
    assert [(f.first.verdict, f.first.stand_in, f.where) for f in found] == [
        ("reproduced", True, "with n=1"),
        ("not_reproduced", False, "with n=2"),
    ]


def test_a_verdict_in_one_environment_does_not_speak_for_one_that_was_not_run():
    old, new = result(across={"environment": "old"}, verdict="not_run"), result(across={"environment": "new"}, **SAME)
    assert [(f.first.verdict, f.where) for f in findings([old, new], {})] == [
        ("not_reproduced", "with environment=new"),
        ("not_run", "with environment=old"),
    ]


def test_a_stand_in_that_was_tried_and_crashed_is_not_hidden():
    crashed = result(claim="crashed", stand_in=True, verdict="not_run", rounds=3)
    found = findings([result(claim="real", verdict="not_run"), result(stand_in=True), crashed], {})
    assert [finding.title for finding in found] == ["c", "crashed"]


def test_different_causes_stay_apart():
    found = findings([result(across={"n": 1}, causes=[["mode"]]), result(across={"n": 2}, cause_notes=["Cut."])], {})
    assert [(f.why, f.todo) for f in found] == [
        ("Caused by mode (a → b).", "To avoid it, keep mode=a."),
        ("No cause singled out among mode. Cut.", None),
    ]


def test_a_surprising_verdict_comes_first_and_a_missing_one_last():
    lost, odd = (
        result(claim="lost", verdict="not_run", expect="reproduced"),
        result(claim="odd", expect="reproduced", **SAME),
    )
    assert [finding.title for finding in findings([lost, result(), odd], {})] == ["odd", "c", "lost"]


def test_with_nothing_run_the_reasons_are_the_answer():
    [finding] = findings(
        [result(claim=name, verdict="not_run", reason="No GPU.", remedy="Get one.") for name in "ab"], {}
    )
    assert (finding.title, finding.why, finding.todo) == ("2 claims", "No GPU.", "Get one.")


def test_an_inconclusive_result_says_what_it_would_take():
    [finding] = findings([result(verdict="inconclusive", reason="Noise.", remedy="More rounds.")], {})
    assert (finding.why, finding.todo) == ("Noise.", "More rounds.")


def test_a_stand_in_that_shows_nothing_does_not_clear_the_reporter():
    [finding] = findings([result(stand_in=True, **SAME)], {})
    assert "cannot clear the reporter’s set-up" in finding.todo


def test_an_environment_as_the_cause_says_how_much_changed_with_it():
    claim = result(baseline_cell={"environment": "a"}, candidate_cell={"environment": "b"}, causes=[["environment"]])
    [finding] = findings(
        [claim], {"a": lock(pytorch="1", mkl="1", zlib="1"), "b": lock(pytorch="2", mkl="2", zlib="1")}
    )
    assert finding.why == "Caused by environment (a → b). Their locks differ in 2 packages."
    assert "repro bisect" in finding.todo
