"""Whether a cell passes, fails or is flaky, and the trials that it takes to tell.

A cell that passes is run once, as in any CI. What fails is run again, by itself. What is flaky in one cell is run
again in all of them, since it would otherwise pass or fail there by luck.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from repro.analysis.failures import NO_NETWORK, innermost, is_fault
from repro.analysis.investigations.suite.outcomes import COLLECTION, SuiteTrial
from repro.analysis.judge import Judge
from repro.model.grid import CellError, GridCell, Labels, State
from repro.model.lock import Lock
from repro.model.matrix import Cell
from repro.model.plan import PlannedClaim, cell_id, environment_of
from repro.model.run import Failure, Trial
from repro.model.suite import TEST

WHOLE = ""
"""In place of a test's name: the program, apart from its tests."""
SURE_TRIALS, FAILED_TRIALS, SUSPECT_TRIALS = 2, 5, 10
"""How many failures in a row make `fails`: for an error that seldom comes by chance, for any other, and for a test
that is flaky in some cell."""
MOST_CHOSEN, MOST_ALIKE = 50, 3
_SURE = ("ImportError", "ModuleNotFoundError", "AttributeError", "NameError", "SyntaxError", "TypeError", "timeout")
_SHOWN = {"python": "python", "pytorch": "torch", "torch": "torch", "numpy": "numpy"}


class CellTrials:
    """One cell's trials, test by test."""

    def __init__(self, trials: Sequence[Trial], is_pytest: bool) -> None:
        self.all = [SuiteTrial(trial) for trial in trials]
        self.whole = [one for one in self.all if one.suite.chosen is None]
        self._is_pytest = is_pytest

    @cached_property
    def errors(self) -> dict[str, tuple[CellError, Trial]]:
        """The first of each test that failed."""
        found: dict[str, tuple[CellError, Trial]] = {}
        for one in self.all:
            for test, why in (one.suite.broken | one.suite.failed).items():
                test = COLLECTION if test in ("", ".") else test
                found.setdefault(test, (CellError(test=test, type=why.type, message=why.message), one.trial))
            if failure := self._own_failure(one):
                cause = innermost(failure)
                found.setdefault(WHOLE, (CellError(type=cause.type or cause.kind, message=cause.message), one.trial))
        return {test: first for test, first in found.items() if any(self.counted(test))}

    def _own_failure(self, one: SuiteTrial) -> Failure | None:
        return (one.outside_tests if self._is_pytest else one.trial).failure if one.suite.chosen is None else None

    def failed(self, test: str, among: Sequence[SuiteTrial]) -> list[bool]:
        """For each trial that came to the test."""
        if test == WHOLE:
            return [self._own_failure(one) is not None for one in among if one.suite.chosen is None]
        outcomes = ("failed" if test in one.suite.failed else one.outcome(test) for one in among)
        return [outcome == "failed" for outcome in outcomes if outcome in ("passed", "failed")]

    def needs_the_others(self, test: str) -> bool:
        """By itself it never does what it did in the suite, so only whole runs can say whether that is chance."""
        apart = [one for one in self.all if one.suite.chosen is not None and test in one.suite.chosen]
        return bool(apart) and not set(self.failed(test, self.whole)) <= set(self.failed(test, apart))

    def counted(self, test: str) -> list[bool]:
        return self.failed(test, self.whole if self.needs_the_others(test) else self.all)

    @cached_property
    def flaky(self) -> set[str]:
        return {test for test in self.errors if len(set(self.counted(test))) > 1}

    def _to_confirm(self, suspects: set[str]) -> set[str]:
        """Of very many, a few stand for all with their type of error, unless one is flaky, or passes by itself."""
        groups: dict[str | None, list[str]] = {}
        for test, (error, _) in self.errors.items():
            groups.setdefault(error.type, []).append(test)
        unsteady = suspects | self.flaky | set(filter(self.needs_the_others, self.errors))
        few = MOST_ALIKE if len(self.errors) > MOST_CHOSEN else None
        return {test for alike in groups.values() for test in alike[: few if unsteady.isdisjoint(alike) else None]}

    def open_tests(self, suspects: set[str]) -> list[str]:
        if len(self.all) >= 2 * SUSPECT_TRIALS:
            return []
        found = []
        for test in sorted((self._to_confirm(suspects) | suspects) - self.flaky):
            is_sure = test in self.errors and self.errors[test][0].type in _SURE
            needed = SURE_TRIALS if is_sure else SUSPECT_TRIALS if test in suspects else FAILED_TRIALS
            found += [test] if 0 < len(self.counted(test)) < needed else []
        return found

    def hindrance(self) -> str | None:
        """Why the trials say nothing of the program, if they do not."""
        first = self.whole[0]
        if first.trial.skipped is not None:
            return f"The program skipped itself: {first.trial.skipped}"
        if self.errors and all(_is_not_its_fault(*found) for found in self.errors.values()):
            return f"The trial lacked something that is no part of the cell: {next(iter(self.errors.values()))[0]}"
        if first.suite.skipped and not (first.suite.passed or self.errors.keys() - {WHOLE}):
            return f"Every test was skipped: {next(iter(first.suite.skipped.values()))}"
        return None


def _is_not_its_fault(error: CellError, trial: Trial) -> bool:
    is_cut_off = trial.ran_on.sandboxed and re.search(NO_NETWORK, error.message) is not None
    failure = Failure(kind="exception", type=error.type, message=error.message)
    return is_cut_off or error.type == "ProgramNotFound" or is_fault(failure, trial)


class Cells:
    """Judges cells, and notes in `judge` the trials that the open ones want."""

    def __init__(self, judge: Judge, locks: Mapping[str, Lock], least_trials: int) -> None:
        self._judge, self._locks, self._least = judge, locks, least_trials
        ran = {cell_id(trial.cell): trial.cell for trial in judge.evidence.all_trials}
        is_pytest = judge.scenario.program.pytest
        self._trials = {key: CellTrials(judge.evidence.every_trial(cell), is_pytest) for key, cell in ran.items()}
        self._suspects = {test for trials in self._trials.values() for test in trials.flaky}

    def judged(self, claim: PlannedClaim, cell: Cell, across: Labels) -> tuple[GridCell, bool]:
        """The cell as the trials so far show it, and whether that is final."""
        trials, obstacle = self._trials.get(cell_id(cell)), self._judge.obstacle(claim, cell)
        found = GridCell(
            across=across,
            state="unavailable",
            environment=environment_of(cell),
            versions=self._versions(environment_of(cell)),
            stand_in=claim.stand_in,
        )
        if not (trials and trials.whole):
            if obstacle:
                reason = obstacle.reason.removeprefix(f"{found.environment}: ")
                return found.model_copy(update={"reason": reason, "remedy": obstacle.remedy}), True
            self._judge.want(claim, cell)
            return found.model_copy(update={"reason": "The run stopped before it came to this cell."}), False
        found = found.model_copy(update={"trials": len(trials.all), "log": trials.whole[0].trial.log})
        if why := trials.hindrance():
            return found.model_copy(update={"reason": why}), True
        return found.model_copy(update=_outcome(trials)), obstacle is not None or not self._wants(claim, cell, trials)

    def _wants(self, claim: PlannedClaim, cell: Cell, trials: CellTrials) -> bool:
        tests = trials.open_tests(self._suspects)
        can_choose = all(("::" in t or t.endswith(".py")) and not trials.needs_the_others(t) for t in tests)
        is_short = len(trials.whole) < self._least and trials.errors.keys() <= trials.flaky
        if is_short or not can_choose or len(tests) > MOST_CHOSEN:
            self._judge.want(claim, cell)
            return True
        for test in tests:
            self._judge.want(claim.model_copy(update={"test": test, "across": claim.across | {TEST: test}}), cell)
        return bool(tests)

    def _versions(self, environment: str) -> dict[str, str]:
        locked = lock.versions() if (lock := self._locks.get(environment)) else {}
        return {shown: locked[name].partition(" ")[0] for name, shown in _SHOWN.items() if name in locked}


def _outcome(trials: CellTrials) -> dict[str, object]:
    errors = [error.model_copy(update={"flaky": test in trials.flaky}) for test, (error, _) in trials.errors.items()]
    steady = [error for error in errors if not error.flaky]
    state: State = "fails" if steady else "flaky" if errors else "passes"
    found: dict[str, object] = {"state": state, "errors": errors}
    found["failures"] = [error.test or str(error) for error in steady or errors]
    if errors:
        found["log"] = trials.errors[(steady or errors)[0].test or WHOLE][1].log
    if suite := trials.whole[0].trial.suite:
        found |= {"passed": len(suite.passed), "skipped": len(suite.skipped), "passing": set(suite.passed)}
    return found
