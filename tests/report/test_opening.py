import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

from repro import terminal
from repro.analysis.wording import noted, stated
from repro.model.observed import Frame
from repro.model.reasons import reason
from repro.model.run import Failure
from repro.model.suite import Suite, SuiteResult, TestFailure
from repro.report import words
from repro.report.asked import Asked
from repro.report.page import render_page
from repro.report.summary import render_summary
from repro.report.terminal import terminal_lines
from repro.runs.finish import finish
from repro.runs.folder import RunFolder
from tests.support import runs

OLD, NEW = {"environment": "old"}, {"environment": "new"}
SIDES = {"baseline_cell": OLD, "candidate_cell": NEW}
ALWAYS = {"baseline": 0, "candidate": 1, "effect": 1, "interval": (0.176, 1), "rounds": 6, "scale": "difference"}
PINS = "repro compare job.py --baseline packaging=21.3,six=1.16 --candidate packaging=22.0,six=1.16 --timeout 5s"


def asked(command, *claims, trials=()):
    run, results = runs.stated(*claims, trials=trials)
    return replace(run, plan=run.plan.model_copy(update={"command": command})), results


def forms(run, results):
    return "\n".join(terminal_lines(results, run)), render_summary(run, results), render_page(run, results)


def test_a_failure_opens_with_its_exception_line_and_counts():
    frames = [Frame(file=file, line=n, function="f", own=n == 4) for file, n in (("job.py", 4), ("packaging/v.py", 9))]
    trial = runs.trial("s", NEW, failure=Failure(kind="exception", type="InvalidVersion", message="x", frames=frames))
    for form in forms(*asked(PINS, runs.result(metric="failed", **SIDES, **ALWAYS), trials=[trial])):
        assert "With packaging 22.0, " in form
        assert "at line 4 of job.py: InvalidVersion: x. With 21.3 it passes (6 of 6 runs each)." in form
        assert "repro bisect job.py --timeout 5s --package packaging --good 21.3 --bad 22.0 --with six=1.16" in form
        assert "17.6%" not in form


def test_an_output_opens_with_its_two_values():
    first = noted([reason("first_difference", place="the output", baseline="0.5", candidate="0.7")])
    run, results = asked(PINS, runs.result(metric="output", unit="rate", **SIDES, **ALWAYS, **first))
    assert "gives '0.7'. With 21.3 it gives '0.5' (6 of 6 runs differ)." in terminal_lines(results, run)[1]


def test_a_failure_that_is_survived_opens_with_its_exception():
    logged = noted([reason("swallowed", how="logs a traceback at job.py:7", failure="NameError: x")])
    run, results = asked(PINS, runs.result(metric="failed", **SIDES, **ALWAYS, **logged))
    lines = terminal_lines(results, run)
    assert "logs a traceback at job.py:7, and goes on: NameError: x. With 21.3 it passes" in lines[1]
    assert "NameError" not in "".join(lines[2:])


@pytest.mark.parametrize(
    ("code", "command"),
    [("test_new", "pytest t.py::a"), ("test_in_suite", "pytest -q tests"), ("test_deleted", "git diff main")],
)
def test_a_tests_next_command_shows_the_fault(code, command):
    claim = runs.result(metric="failed", across={"test": "t.py::a"}, **SIDES, **ALWAYS, **noted([reason(code)]))
    run, results = asked("repro compare --baseline git:main --candidate . -- pytest -q tests", claim)
    assert terminal_lines(results, run)[-1].strip() == command


def test_the_three_outcomes_differ_without_colour():
    verdicts = ("reproduced", "not_reproduced", "inconclusive")
    firsts = [terminal_lines(asked(PINS, runs.result(verdict=one))[1])[1].partition(":")[0] for one in verdicts]
    assert firsts == ["▲ Regression", "● No regression", "◇ No answer"]


def test_a_result_that_was_not_run_keeps_a_run_from_being_cleared():
    _, results = runs.stated(runs.result(verdict="not_reproduced"), runs.result(verdict="not_run", reason="No GPU."))
    assert terminal_lines(results)[1] == "× No answer: No GPU."


def test_too_few_rounds_give_the_command_with_more():
    claim = runs.result(verdict="inconclusive", **stated(reason("too_few_rounds", rounds=3, needed=9)))
    run, results = asked("repro compare --baseline a --candidate b --rounds 3 -- python x.py --rounds 3", claim)
    again = "repro compare --baseline a --candidate b --rounds 9 -- python x.py --rounds 3"
    assert terminal_lines(results, run)[-1].strip() == again


def test_one_cause_is_said_once():
    def broken(number):
        failure = noted([reason("test_fails", failure=f"ValueError: size {number}")])
        return runs.result(metric="failed", across={"test": f"t.py::a[{number}]"}, **SIDES, **ALWAYS, **failure)

    run, results = asked("repro compare --baseline git:main --candidate . -- pytest", *map(broken, range(8)))
    failed = Suite(failed={"t.py::a[0]": TestFailure(place="calc.py:2")})
    run.trials.append(runs.trial("s", NEW, suite=failed))
    suite = SuiteResult(verdict="reproduced", tests=8, passed=0, skipped=0)
    said = "\n".join(terminal_lines(results.model_copy(update={"suite": suite}), run))
    assert said.count("ValueError") == 1
    assert "With the working tree, t.py::a[0] fails at calc.py:2: ValueError" in said and "7 more tests" in said


@pytest.mark.parametrize(
    ("effect", "interval", "said"),
    [
        (1.006, (0.9, 1.1), "1.76 ms → 1.77 ms, 1.01×"),
        (0.831, (0.6, 1.05), "1.76 ms → 1.77 ms"),
        (0.831, (0.8, 0.9), "0.831× round by round, from 1.76 ms"),
    ],
)
def test_figures_that_stand_together_agree(effect, interval, said):
    claim = runs.result(baseline=0.00176, candidate=0.00177, effect=effect, interval=interval)
    assert words.compared(claim, "seconds") == said


@pytest.mark.slow
def test_a_bisection_opens_with_the_commit_and_its_diff(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/formats/format-2/questions/commits", tmp_path / "run")
    finish(RunFolder(tmp_path / "run"))
    summary, page = ((tmp_path / "run" / name).read_text() for name in ("summary.md", "index.html"))
    assert 'Commit aedab6d50f, "Step 3", broke it.' in summary.split("\n\n")[1]
    assert all("+    return sum(values) // len(values)" in form for form in (summary, page))
    assert '<line class="interval"' not in page


def test_a_step_that_reports_no_progress_is_not_silent(capfd, monkeypatch):
    monkeypatch.setattr(terminal, "SECONDS_BETWEEN_LINES", 0.02)
    said, deadline = "", time.monotonic() + 30
    with terminal.Terminal().task("Building calc", 4) as advance:
        advance(1)
        while "Building calc: 1 of 4" not in said and time.monotonic() < deadline:
            time.sleep(0.01)
            said += capfd.readouterr().err
    assert "Building calc: 1 of 4" in said


@pytest.mark.parametrize(
    ("axis", "good", "bad", "command"),
    [
        (
            "numpy",
            "1.26.4",
            "2.0.2",
            "repro bisect t.py --package numpy --good 1.26.4 --bad 2.0.2 --with torch=2.1.2,six",
        ),
        ("numpy", "2.0.2", "1.26.4", None),
        ("python", "3.10", "3.12", None),
        ("param.size", "1", "2", None),
    ],
)
def test_a_grid_leads_on_to_the_search_between_two_releases(axis, good, bad, command):
    asked = Asked("grid", ("t.py", "--across", f"{axis}={good},{bad}", "--with", "six", "--check", "--out", "o"))
    step = asked.between_cells({axis: good, "torch": "2.1.2"}, {axis: bad, "torch": "2.1.2"})
    assert (step and step.command) == command
