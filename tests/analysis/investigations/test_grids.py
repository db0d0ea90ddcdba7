"""A grid's cells, causes and bounds on made-up runs of pytest, through the real round loop."""

import itertools
import random
from collections import Counter
from contextlib import nullcontext
from xml.etree import ElementTree

import pytest

from bench.simulate import SimulatedRunner
from repro.analysis.investigations.grid.causes import Rules
from repro.analysis.results import analyse
from repro.execution.rounds import run_rounds
from repro.model.grid import Absent, Declared, PlannedGrid
from repro.model.plan import PlannedClaim, Program
from repro.model.run import Failure, Obstacle, Run
from repro.model.suite import Suite, TestFailure
from repro.report.junit import render_junit
from repro.report.page import render_page
from repro.report.summary import render_summary
from repro.report.terminal import terminal_lines
from tests.support import browser, runs

A, B = "test_x.py::test_a", "test_x.py::test_b"
WRONG = TestFailure(type="AssertionError", message="assert 1 == 2")
GONE = TestFailure(type="AttributeError", message="<b>Inf</b> was removed in 2.0")
SKIPPED = "skipped"
AXES = {"torch": ["2.1.2", "2.2.2", "2.3.1"], "numpy": ["1.26.4", "2.0.2", "2.1.3"]}


class Pytest(SimulatedRunner):
    """`outcome(test, environment, is_alone)` gives a failure, SKIPPED or None."""

    tests = (A, B)

    def __init__(self, run, outcome, missing):
        self.run, self.outcome, self.missing, self.chosen, self.ran = run, outcome, set(missing), None, Counter()

    def prepare(self, environments):
        new, self.missing = self.missing & set(environments), self.missing - set(environments)
        self.run.obstacles += [Obstacle(environment=name, reason="No wheel.", remedy="") for name in new]
        return bool(new)

    def turning_to(self, now, later):
        assert len(now) <= 2
        return nullcontext()

    def choose_tests(self, tests):
        self.chosen = tests

    def run_trial(self, cell, number, seed):
        assert number < 300
        seen = {test: self.outcome(test, cell["environment"], bool(self.chosen)) for test in self.chosen or self.tests}
        self.ran.update((cell["environment"], test) for test in seen)
        skipped = {test: why for test, why in seen.items() if why == SKIPPED}
        failed = {test: why for test, why in seen.items() if why and test not in skipped}
        passed = [test for test, why in seen.items() if not why]
        suite = Suite(chosen=self.chosen, collected=True, failed=failed, passed=passed, skipped=skipped)
        failure = Failure(kind="exception", type="SystemExit") if failed else None
        self.run.trials.append(runs.trial("pytest", cell, number, suite=suite, failure=failure))
        return self.run.trials[-1]


def claim(name, across, environment):
    cell = {"environment": environment}
    return PlannedClaim(name=name, across=across, baseline=cell, candidate=cell, metric="failed", margin=0.1)


def play(claims, grid, outcome, missing=()):
    scenario = runs.scenario("pytest", claims, program=Program(command=["pytest"], pytest=True), grid=grid)
    runner = Pytest(Run(runs.plan(scenario)), outcome, missing)
    run_rounds(runner.run, scenario, runner)
    return runner, analyse(runner.run)


def play_grid(outcome, missing=(), axes=AXES, **terms):
    cells = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    claims = [claim("cell", cell, "-".join(cell.values())) for cell in cells]
    return play(claims, PlannedGrid(axes=axes, **terms), outcome, missing)


def old_torch_with_new_numpy(test, name, is_alone):
    torch, numpy = name.split("-")
    return GONE if test == A and torch < "2.3" and numpy > "2" else None


def test_a_cell_that_passes_runs_once_and_only_what_failed_runs_again():
    runner, results = play_grid(old_torch_with_new_numpy, missing=["2.3.1-1.26.4"])
    assert [cell.state[0] for cell in results.cells] == list("pffpffupp")
    assert results.document()["cells"][1]["failures"] == [A]
    assert (results.cells[6].reason, results.cells[6].trials) == ("No wheel.", 0)
    assert runner.ran.total() == 8 * 2 + 4
    assert [(cause.rule, cause.tests) for cause in results.grids[0].causes] == [
        ("torch up to 2.2.2 and numpy from 2.0.2", [A])
    ]
    assert [one.across for one in results.claims if one.unexpected] == results.grids[0].causes[0].cells


@pytest.mark.parametrize(("fails_for", "state", "runs_of_the_last"), [(99, "fails", 1), (1, "flaky", 2)])
def test_a_few_tests_stand_for_the_many_that_have_their_error(monkeypatch, fails_for, state, runs_of_the_last):
    def outcome(test, *_):
        seen[test] += 1
        return TestFailure(type="AssertionError", message=test) if seen[test] <= fails_for else None

    seen = Counter()
    monkeypatch.setattr(Pytest, "tests", [f"{A}[{number}]" for number in range(200)])
    (cell,) = play_grid(outcome, axes={"numpy": ["2.0"]})[1].cells
    assert (cell.state, len(cell.failures), seen[Pytest.tests[-1]]) == (state, 200, runs_of_the_last)


def test_a_rule_blames_no_version_that_only_skips_the_test():
    def outcome(test, name, is_alone):
        return SKIPPED if test == A and name.startswith("2.1.2") else old_torch_with_new_numpy(test, name, is_alone)

    (cause,) = play_grid(outcome, axes=AXES | {"torch": ["2.1.2", "2.2.2"]})[1].grids[0].causes
    assert cause.rule == "numpy from 2.0.2"


def test_a_test_that_fails_only_beside_the_others_is_not_flaky():
    _, results = play_grid(lambda test, name, is_alone: WRONG if test == B and not is_alone else None)
    assert {cell.state for cell in results.cells} == {"fails"}


def test_a_test_that_passes_only_beside_the_others_is_not_flaky():
    def outcome(test, name, is_alone):
        return WRONG if (test, name) == (A, "1.0") or (test == B and (is_alone or name == "2.0")) else None

    _, results = play_grid(outcome, axes={"numpy": ["1.0", "2.0"]})
    assert [[error.test for error in cell.errors] for cell in results.cells] == [[A], [B]]


@pytest.mark.slow
def test_what_is_flaky_in_one_cell_is_looked_for_in_all():
    states = Counter()
    for chance in map(random.Random, range(10)):
        _, results = play_grid(lambda test, *_, chance=chance: WRONG if test == A and chance.random() < 0.5 else None)
        states.update(cell.state for cell in results.cells)
    assert states["flaky"] >= 88


def test_more_rounds_find_a_rare_failure():
    def states(**terms):
        count = itertools.count()
        outcome = lambda test, *_: WRONG if test == A and next(count) == 3 else None  # noqa: E731
        return [cell.state for cell in play_grid(outcome, axes={"numpy": ["2.0"]}, **terms)[1].cells]

    assert (states(), states(least_trials=5)) == (["passes"], ["flaky"])


def test_a_missing_library_of_the_machine_is_not_the_cells_failure():
    lacking = TestFailure(type="ImportError", message="libGL.so.1: cannot open shared object file: No such file")
    _, results = play_grid(lambda *_: lacking, axes={"numpy": ["2.0"]})
    assert results.cells[0].state == "unavailable"
    assert results.claims[0].unexpected


def test_parts_from_several_machines_make_one_grid():
    absent = Absent(across={"torch": "2.3.1", "numpy": "3.0"}, reason="No such release.")
    runner, whole = play_grid(old_torch_with_new_numpy, absent=[absent])
    scenario = runner.run.plan.scenarios[0]
    parts = [
        scenario.model_copy(update={"part": f"p{c.candidate['environment']}", "claims": [c]}) for c in scenario.claims
    ]
    trials = [one.model_copy(update={"part": f"p{one.cell['environment']}"}) for one in runner.run.trials]
    assert analyse(Run(runs.plan(*parts[::-1]), trials)).grids == whole.grids
    assert len(whole.cells) == 10


@pytest.mark.parametrize(
    ("failing", "rule"),
    [
        (lambda torch, numpy: True, "every cell that ran"),
        (lambda torch, numpy: numpy == "2.0.2", "numpy 2.0.2"),
        (lambda torch, numpy: torch != "2.2.2", "torch 2.1.2, or torch 2.3.1"),
        (lambda torch, numpy: torch == "2.3.1" or numpy < "2", "numpy 1.26.4, or torch 2.3.1"),
    ],
)
def test_a_rule_is_the_simplest_that_fits(failing, rule):
    cells = [dict(zip(AXES, values, strict=True)) for values in itertools.product(*AXES.values())]
    spared = [cell for cell in cells if not failing(**cell)]
    assert Rules(AXES, (), spared).rule([cell for cell in cells if cell not in spared]) == rule


def play_bounds(specifier, works, missing=(), always=None):
    declared = Declared(package="lib", specifier=specifier, releases={f"{n}.0": f"v{n}" for n in range(1, 65)})

    def outcome(test, name, is_alone):
        return always if test == B else None if int(name[1:]) in works else GONE

    claims = [claim("bound", {"package": "lib"}, "v64")]
    return play(claims, PlannedGrid(bounds=[declared]), outcome, [f"v{n}" for n in missing])


@pytest.mark.parametrize(
    ("specifier", "works", "missing", "expected"),
    [
        (">=10", range(23, 65), (), (False, True, "23.0", "64.0")),
        (">=10", range(10, 65), (), (True, True, "10.0", "64.0")),
        (">=30,<40", range(17, 52), (), (True, True, "17.0", "51.0")),
        (">=10", range(1, 60), (), (True, False, "1.0", "59.0")),
        (">=10,<60", range(30, 50), (), (False, False, "30.0", "49.0")),
        (">=10", range(23, 65), (36, 37, 22), (False, True, "23.0", "64.0")),
        (">=10", range(1, 65), range(1, 20), (None, True, "20.0", "64.0")),
        (">=10", (), (), (None, None, "1.0", "64.0")),
        (">=10,<20", range(30, 65), (), (False, False, "30.0", "64.0")),
        (">=70", range(65), (), (None, None, None, None)),
    ],
)
def test_the_edges_of_what_works_are_found_in_few_environments(specifier, works, missing, expected):
    runner, results = play_bounds(specifier, works, missing)
    bound = results.bounds[0]
    assert (bound.lower_holds, bound.upper_holds, bound.works_from, bound.works_to) == expected
    assert len({name for name, _ in runner.ran}) <= 18
    assert (results.claims[0].verdict == "reproduced") == (False in expected)


def test_a_test_that_always_fails_says_nothing_of_a_bound():
    bound = play_bounds(">=10", range(23, 65), always=WRONG)[1].bounds[0]
    assert (bound.works_from, bound.ignored) == ("23.0", [B])


@pytest.mark.slow
def test_every_form_of_the_report_opens_with_the_answer():
    runner, results = play_grid(old_torch_with_new_numpy, missing=["2.3.1-1.26.4"])
    answer = "4 of 9 cells pass; 4 fail and 1 is unavailable."
    assert terminal_lines(results)[1].endswith(answer)
    assert not [line for line in terminal_lines(results) if "No answer" in line]
    summary, page = render_summary(runner.run, results), render_page(runner.run, results, log_tail=lambda _: "its log")
    assert "| 2.1.2 | ✅ passes | ❌ fails (1 test) |" in summary.partition(answer)[2]
    assert page.count("<pre>its log</pre>") >= 8
    assert "<b>Inf" not in page
    suite = ElementTree.fromstring(render_junit(results))[0]
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["9", "4", "1"]
    runner, results = play_bounds(">=10", range(23, 65))
    assert terminal_lines(results)[1].endswith("lib>=10 is false at its lower end: it works from 23.0 to 64.0.")
    assert "lib 22.0 fails" in render_page(runner.run, results)
    assert ElementTree.fromstring(render_junit(results)).get("failures") == "1"


@pytest.mark.browser
def test_a_cell_of_the_page_opens_to_its_failures_and_its_log(tmp_path):
    chance = random.Random(1)

    def outcome(test, name, is_alone):
        is_unlucky = (test, name) == (B, "2.3.1-2.1.3") and chance.random() < 0.5
        return WRONG if is_unlucky else old_torch_with_new_numpy(test, name, is_alone)

    runner, results = play_grid(outcome, missing=["2.3.1-1.26.4"])
    page = tmp_path / "index.html"
    page.write_text(render_page(runner.run, results, log_tail=lambda trial: f"log of {trial.cell['environment']}"))
    with browser.chromium() as chromium, browser.visit(chromium, page) as seen:
        words = [text.split()[0] for text in seen.page.locator("table.cells a").all_inner_texts()]
        assert words == [cell.state for cell in results.cells]
        assert {*words} == {"passes", "fails", "flaky", "unavailable"}
        assert seen.page.locator(".opened:visible").count() == 0
        seen.page.get_by_label("torch 2.2.2, numpy 2.0.2: fails").click()
        opened = seen.page.locator(".opened:visible").inner_text()
        assert A in opened
        assert "log of 2.2.2-2.0.2" in opened
        assert (seen.errors, seen.overflow) == ([], 0)
        runner, results = play_grid(lambda *_: WRONG, axes=AXES | {"numpy": ["1.26.4", "2.0.2"]})
        page.write_text(render_page(runner.run, results))
        with browser.visit(chromium, page, viewport=browser.PHONE) as seen:
            assert seen.hidden_width == 0
