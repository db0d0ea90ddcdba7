"""The verdicts on made-up runs of pytest, through the real round loop."""

import itertools
import random
from collections import Counter

import pytest

from bench.simulate import SimulatedRunner
from repro.analysis.results import analyse
from repro.execution.rounds import run_rounds
from repro.model.observed import NamedPackage, Seen
from repro.model.plan import Bisection, Program, Version
from repro.model.run import Failure, Run
from repro.model.suite import Suite, TestFailure
from repro.report.junit import render_junit
from repro.report.page import render_page
from repro.report.summary import render_summary
from repro.report.terminal import terminal_lines
from tests.support import runs

WRONG = TestFailure(type="AssertionError", message="assert 1 == 2")
OLD, NEW = {"environment": "old"}, {"environment": "new"}


class Pytest(SimulatedRunner):
    """`outcome(test, environment)` gives passed, failed, skipped, crash, None if absent, or a benchmark's time."""

    def __init__(self, run, tests, outcome):
        self.run, self.tests, self.outcome, self.chosen, self.ran = run, tests, outcome, None, Counter()

    def choose_tests(self, tests):
        self.chosen = tests

    def run_trial(self, cell, number, seed):
        assert number < 120
        found = {"passed": [], "failed": {}, "skipped": {}, "unreached": [], "seconds": {}}
        crashed = False
        for test in self.tests if self.chosen is None else [test for test in self.tests if test in self.chosen]:
            outcome = "unreached" if crashed else self.outcome(test, cell["environment"])
            self.ran[test] += not crashed
            crashed |= outcome == "crash"
            if isinstance(outcome, float):
                found["seconds"][test], outcome = outcome, "passed"
            if outcome in ("failed", "crash", "skipped"):
                found["skipped" if outcome == "skipped" else "failed"][test] = (
                    "no GPU" if outcome == "skipped" else WRONG
                )
            elif outcome:
                found[outcome].append(test)
        failure = Failure(kind="exception", type="SystemExit") if found["failed"] or not self.tests else None
        trial = runs.trial(
            "pytest", cell, number, suite=Suite(chosen=self.chosen, collected=True, **found), failure=failure
        )
        self.run.trials.append(trial)
        return trial


def stated():
    tests = runs.claims("tests", OLD, NEW, metric="failed", margin=0.1)
    return tests + runs.claims("benchmarks", OLD, NEW, metric="time", only_benchmarks=True)


def play(tests, outcome, claims=None, runner=Pytest, rounds=50, **terms):
    program = Program(command=["pytest"], pytest=True)
    scenario = runs.scenario("pytest", stated() if claims is None else claims, program=program, rounds=rounds, **terms)
    run = Run(runs.plan(scenario))
    runner = runner(run, [f"t.py::{name}" for name in tests], lambda test, side: outcome(test[6:], side))
    run_rounds(run, scenario, runner)
    return run, analyse(run), {test[6:]: count for test, count in runner.ran.items()}


def verdicts(results):
    return {claim.across.get("test", "")[6:]: claim.verdict for claim in results.claims}


def failing(**where):
    return lambda test, side: "failed" if side in where.get(test, "") else "passed"


def test_an_unchanged_suite_runs_once_on_each_side():
    run, results, ran = play(range(500), failing())
    assert set(ran.values()) == {2}
    assert (results.claims, results.suite.verdict, results.suite.passed) == ([], "not_reproduced", 500)
    summary = render_summary(run, results)
    assert "● **No regression:**" in summary and len(summary) < 500
    assert "500 passed" in render_page(run, results) and render_junit(results)


def test_only_the_tests_that_differ_are_claims_and_run_again():
    run, results, ran = play(["same", "broke", "mended", "both"], failing(broke="new", mended="old", both="old new"))
    assert verdicts(results) == {"broke": "reproduced", "mended": "not_reproduced"}
    broke, mended = results.claims
    assert (broke.metric, broke.baseline, broke.candidate) == ("failed", 0, 1)
    assert (mended.reading, mended.baseline, mended.candidate, mended.effect) == ("better", 1, 0, -1)
    assert ran["same"] == ran["both"] == 2 < ran["broke"]
    assert results.suite.failing == ["t.py::both"]
    assert render_junit(results).count("<failure") == 1
    summary = render_summary(run, results)
    assert summary.index("▲ **Regression:**") < summary.index("t.py::broke") < summary.index("t.py::mended")
    assert "assert 1 == 2" in summary and "assert 1 == 2" in render_page(run, results)


@pytest.mark.parametrize("outcome", [None, "skipped", "failed"])
def test_a_suite_in_which_no_test_passed_is_never_the_same(outcome):
    run, results, _ = play(["a"] if outcome else [], lambda test, side: outcome)
    assert results.suite.verdict == results.claims[0].verdict == ("inconclusive" if outcome == "failed" else "not_run")
    assert "No regression" not in render_summary(run, results)


def test_the_summary_of_a_failed_build_shows_the_compilers_error():
    run, results, _ = play([], failing())
    log = ["cx did not build:", *["gcc -Werror=format -c errors.c"] * 40, "a.c:6:1: error: expected ';'", "ERROR: pip"]
    claim = results.claims[0].model_copy(update={"reason": "\n".join(log)})
    assert "error: expected" in render_summary(run, results.model_copy(update={"claims": [claim]}))


def test_a_test_that_the_candidate_skips_is_left_undecided():
    _, results, _ = play(["a", "b"], lambda test, side: "skipped" if (test, side) == ("a", "new") else "passed")
    assert verdicts(results) == {"a": "inconclusive"}


def test_a_baseline_that_cannot_import_a_file_does_not_hide_a_failure_in_it():
    unable = Suite(collected=True, passed=["u.py::a"], broken={"t.py": TestFailure(type="ImportError")})
    able = Suite(collected=True, passed=["u.py::a"], failed={"t.py::a": WRONG})
    scenario = runs.scenario("pytest", stated(), program=Program(command=["pytest"], pytest=True))
    trials = [runs.trial("pytest", OLD, suite=unable), runs.trial("pytest", NEW, suite=able)]
    _, claim = analyse(Run(runs.plan(scenario), trials)).claims
    assert (claim.verdict, claim.because.code) == ("inconclusive", "fails_differently")


class Unimportable(Pytest):
    """t.py cannot be imported on the side `broken`, or pytest cannot start there."""

    broken, starts = "new", True

    def run_trial(self, cell, number, seed):
        if cell["environment"] != self.broken:
            return super().run_trial(cell, number, seed)
        broken = {"t.py": TestFailure(type="ImportError")} if self.starts else {}
        suite, failure = Suite(chosen=self.chosen, collected=self.starts, broken=broken), Failure(kind="exception")
        self.run.trials.append(runs.trial("pytest", cell, number, suite=suite, failure=failure))
        return self.run.trials[-1]


@pytest.mark.parametrize(("starts", "name"), [(True, "t.py"), (False, "collecting the tests")])
@pytest.mark.parametrize("broken", ["old", "new"])
def test_what_one_side_cannot_import_is_one_claim_and_its_tests_run_once(monkeypatch, starts, name, broken):
    monkeypatch.setattr(Unimportable, "broken", broken)
    monkeypatch.setattr(Unimportable, "starts", starts)
    run, results, ran = play(range(200), failing(**{"7": "old new"}), runner=Unimportable)
    found = {claim.across["test"]: claim.verdict for claim in results.claims}
    assert found == ({name: "reproduced"} if broken == "new" else {name: "not_reproduced", "t.py::7": "inconclusive"})
    assert set(ran.values()) == {1}
    assert "keeps from running: 200" in render_summary(run, results)


@pytest.mark.slow
def test_a_fix_that_imports_the_file_must_also_pass_its_tests():
    _, results, _ = play("ab", failing(b="fix"), runner=Unimportable, fix={"environment": "fix"})
    assert results.fix.state == "partly_fixed"


class CrashingAtExit(Pytest):
    cells = (NEW,)

    def run_trial(self, cell, number, seed):
        trial = super().run_trial(cell, number, seed)
        if cell in self.cells:
            self.run.trials[-1] = trial.model_copy(update={"failure": Failure(kind="signal", type="SIGSEGV")})
        return self.run.trials[-1]


@pytest.mark.parametrize("fails_on", ["", "old new", "old"])
def test_a_crash_at_exit_is_found_whatever_tests_fail(fails_on):
    run, results, _ = play("ab", failing(b=fails_on), runner=CrashingAtExit)
    assert verdicts(results)[""] == results.suite.verdict == "reproduced"
    assert "pytest fails outside any test: signal SIGSEGV" in render_summary(run, results)


def test_a_crash_at_exit_on_both_sides_is_told(monkeypatch):
    monkeypatch.setattr(CrashingAtExit, "cells", (OLD, NEW))
    run, results, _ = play("ab", failing(), runner=CrashingAtExit)
    assert results.suite.verdict == "not_reproduced"
    assert "On both sides, pytest fails outside any test: signal SIGSEGV" in render_summary(run, results)


def test_equal_outcomes_say_nothing_if_a_side_imported_other_code():
    seen = Seen(
        environment="a",
        read_params=False,
        packages={"calc": NamedPackage(version="1", imported=True, instead="/home/calc.py")},
    )
    scenario = runs.scenario("pytest", stated(), program=Program(command=["pytest"], pytest=True))
    suite = Suite(collected=True, passed=["t.py::a"])
    trials = [runs.trial("pytest", cell, suite=suite, seen=seen) for cell in (OLD, NEW)]
    assert analyse(Run(runs.plan(scenario), trials)).suite.verdict == "inconclusive"


def test_tests_behind_a_crash_are_still_compared():
    outcomes = {("a", "new"): "crash", ("c", "new"): "failed"}
    _, results, _ = play("abc", lambda test, side: outcomes.get((test, side), "passed"))
    assert verdicts(results) == {"a": "reproduced", "c": "reproduced"}
    assert results.suite.passed == 1


def test_a_failure_that_is_not_seen_again_is_not_cleared():
    first = iter(["failed"])
    _, results, _ = play(["a"], lambda test, side: next(first, "passed") if side == "new" else "passed")
    assert (results.claims[0].verdict, results.claims[0].because.code) == ("inconclusive", "not_alone")


@pytest.mark.slow
def test_a_test_that_now_fails_at_times_is_a_regression():
    runs_of_it = itertools.count()
    _, results, _ = play(
        "ab", lambda *where: "failed" if where == ("a", "new") and next(runs_of_it) % 4 == 0 else "passed"
    )
    assert verdicts(results) == {"a": "reproduced"}


@pytest.mark.parametrize("before", [None, "skipped"])
def test_a_test_that_the_baseline_does_not_run_may_not_fail(before):
    _, results, _ = play("ab", lambda test, side: "passed" if test == "b" else before if side == "old" else "failed")
    assert (verdicts(results), results.claims[0].remarks[0].code) == ({"a": "reproduced"}, "test_new")


class UnderXdist(Pytest):
    def run_trial(self, cell, number, seed):
        trial = super().run_trial(cell, number, seed)
        if self.chosen is None:
            suite = trial.suite.model_copy(update={"seconds": {}, "untimed": list(trial.suite.seconds)})
            self.run.trials[-1] = trial.model_copy(update={"suite": suite})
        return self.run.trials[-1]


def test_a_benchmark_that_the_whole_suite_does_not_time_is_timed_alone():
    chance = random.Random(0)
    _, results, _ = play("a", lambda _, side: chance.uniform(1, 1.02) * (50 if side == "new" else 1), runner=UnderXdist)
    assert verdicts(results) == {"a": "reproduced"}


def test_a_steady_failure_is_not_called_flaky_when_the_rounds_run_out():
    _, results, _ = play("ab", failing(a="new"), rounds=3)
    assert results.claims[0].verdict == "inconclusive"
    assert "flaky" not in results.claims[0].reason and "rounds" in results.claims[0].remedy


@pytest.mark.slow
def test_the_error_rate_holds_across_many_flaky_tests():
    chance, blamed = random.Random(0), 0
    for _ in range(40):
        _, results, _ = play(range(12), lambda test, side: chance.choice(["passed", "failed"]))
        blamed += "reproduced" in verdicts(results).values()
    assert blamed <= 2


def test_each_benchmark_is_a_claim_on_its_own_timing():
    chance = random.Random(0)

    def outcome(test, side):
        return (
            "passed" if test == "plain" else chance.uniform(1, 1.02) * (1.5 if (test, side) == ("slow", "new") else 1)
        )

    run, results, ran = play(["plain", "slow", "steady"], outcome)
    assert verdicts(results) == {"slow": "reproduced", "steady": "not_reproduced"}
    assert results.claims[0].effect == pytest.approx(1.5, rel=0.03)
    assert (results.claims[0].metric, ran["plain"]) == ("time", 2)
    assert "t.py::slow" in render_page(run, results)


@pytest.mark.parametrize(
    ("where", "state"),
    [
        ({"a": "old", "b": "old"}, "fixed"),
        ({"a": "old", "b": "old new"}, "partly_fixed"),
        ({"a": "old new"}, "not_fixed"),
        ({}, "unknown"),
    ],
)
def test_a_candidate_that_is_the_fix(where, state):
    _, results, _ = play("abc", failing(**where), fix=NEW)
    assert results.fix.state == state
    assert results.fix.sentence.lower() in terminal_lines(results)[1].lower()


@pytest.mark.parametrize(("seconds", "state"), [(1.0, "fixed"), (1.5, "partly_fixed"), (2.0, "not_fixed")])
def test_a_third_side_that_is_the_fix(seconds, state):
    chance, level = random.Random(0), {"old": 1.0, "new": 2.0, "fix": seconds}
    _, results, _ = play(["a"], lambda test, side: level[side] * chance.uniform(1, 1.02), fix={"environment": "fix"})
    assert (results.claims[0].verdict, results.fix.state) == ("reproduced", state)


@pytest.mark.slow
def test_a_fix_that_breaks_another_test_says_so():
    _, results, _ = play("abc", failing(a="new", b="fix"), fix={"environment": "fix"})
    assert verdicts(results) == {"a": "reproduced", "b": "reproduced"}
    assert terminal_lines(results)[1].endswith("It brings 1 regression.")


@pytest.mark.parametrize(("bad_from", "kind"), [(5, "failed"), (3, "time"), (99, None)])
def test_a_bisection_follows_what_got_worse(bad_from, kind):
    chance = random.Random(0)

    def outcome(test, side):
        is_bad = int(side[1:]) >= bad_from
        if test == "bench":
            return chance.uniform(1, 1.02) * (2 if is_bad and kind == "time" else 1)
        return "failed" if is_bad and (test, kind) == ("a", "failed") else "passed"

    ends = {"baseline": {"environment": "v0"}, "candidate": {"environment": "v8"}}
    tests, benchmarks = (claim.model_copy(update=ends) for claim in stated())
    versions = [Version(label=str(number), environment=f"v{number}") for number in range(9)]
    bisection = Bisection(package="calc", versions=versions, good="0", bad="8", claim=tests, otherwise=[benchmarks])
    run, results, ran = play(["a", "b", "bench"], outcome, [], bisection=bisection, family=1)
    assert [step.to for step in results.bisection.transitions] == ([str(bad_from)] if kind else [])
    assert results.bisection.ends.verdict == ("reproduced" if kind else "not_reproduced")
    assert ran["b"] == 2
    assert render_page(run, results) and render_summary(run, results)


@pytest.mark.parametrize("tests", [["needs"], ["needs", "passes"]])
def test_a_test_that_lacks_a_library_on_both_sides_is_not_run(tests, monkeypatch):
    lacks = TestFailure(type="ImportError", message="libsndfile.so.1: cannot open shared object file")
    monkeypatch.setitem(globals(), "WRONG", lacks)
    run, results, _ = play(tests, failing(needs="old new"))
    assert results.suite.verdict == "not_run"
    assert results.claims[0].because.data["problem"] == "environment_fault"
    assert "No regression" not in render_summary(run, results)
