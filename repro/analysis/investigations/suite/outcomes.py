"""What each trial says of one test. A test's trials are then judged as if it were a program of its own."""

from collections.abc import Iterable
from functools import cached_property

from repro.analysis.observations import Evidence
from repro.analysis.screened import Outcome
from repro.model.matrix import FAILED
from repro.model.run import Failure, Trial
from repro.model.suite import Suite, TestFailure

SECONDS = "seconds"
COLLECTION = "collecting the tests"
"""Stands for all the files, where pytest stops before it has collected them."""


def holds(collector: str, test: str) -> bool:
    return collector in ("", ".", COLLECTION, test) or test.startswith((f"{collector}::", f"{collector}/"))


def is_collector(name: str) -> bool:
    """A file or a folder, which passes if pytest can collect it."""
    return "::" not in name


class SuiteTrial:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.suite = trial, trial.suite or Suite()

    @cached_property
    def _sets(self) -> tuple[set[str], set[str], set[str]]:
        return set(self.suite.chosen or ()), set(self.suite.passed), set(self.suite.unreached)

    @cached_property
    def _skipped_files(self) -> list[str]:
        return [name for name in self.suite.skipped if is_collector(name)]

    @cached_property
    def broken(self) -> dict[str, TestFailure]:
        found = {COLLECTION if name in ("", ".") else name: why for name, why in self.suite.broken.items()}
        if not self.suite.collected and self.trial.failure:
            return {COLLECTION: TestFailure(message=f"pytest stopped before any test: {self.trial.failure}")} | found
        return found

    @property
    def tests(self) -> list[str]:
        suite = self.suite
        return [*suite.passed, *suite.failed, *(name for name in suite.skipped if "::" in name), *suite.unreached]

    @property
    def outside_tests(self) -> Trial:
        """The trial, failed only if no test accounts for it. A failed test accounts for pytest's exit status alone."""
        failure, suite = self.trial.failure, self.suite
        ended_in_test = any(why.type is None for why in suite.failed.values())
        if not failure or not (ended_in_test or (failure.kind == "exception" and (suite.failed or suite.broken))):
            return self.trial
        return self.trial.model_copy(update={"failure": None, "metrics": self.trial.metrics | {FAILED: 0.0}})

    def outcome(self, test: str) -> Outcome | None:
        """None if the test was not asked for, or an earlier one ended the process."""
        chosen, passed, unreached = self._sets
        if self.suite.chosen is not None and test not in chosen:
            return None
        if test in passed:
            return "passed"
        if test in unreached:
            return None if self.suite.failed else "absent"
        if self.failure(test):
            return "failed"
        if test in self.suite.skipped or any(holds(file, test) for file in self._skipped_files):
            return "skipped"
        return "passed" if is_collector(test) and self.suite.collected else "absent"

    def failure(self, test: str) -> TestFailure | None:
        """A test fails also where its file cannot be imported, or pytest cannot start."""
        in_file = (failure for collector, failure in self.broken.items() if holds(collector, test))
        return self.suite.failed.get(test) or next(in_file, None)

    def of_test(self, test: str) -> Trial | None:
        if (outcome := self.outcome(test)) is None:
            return None
        failure = None
        if outcome == "failed" and (why := self.failure(test)):
            # Every side has what the project declares, so a missing module is the project's own failure.
            kind = "ImportError" if why.type == "ModuleNotFoundError" else why.type
            failure = Failure(kind="exception", type=kind or "Failed", message=why.message)
        skipped = {"skipped": self.suite.skipped.get(test, "its file is skipped"), "absent": "it has no such test"}
        seconds = {SECONDS: self.suite.seconds[test]} if test in self.suite.seconds else {}
        metrics = seconds | {FAILED: float(failure is not None)}
        return self.trial.model_copy(update={"failure": failure, "skipped": skipped.get(outcome), "metrics": metrics})


def evidence_on(test: str, trials: Iterable[SuiteTrial], metric: str, after_round: int = 0) -> Evidence:
    """As for pytest's exit status, a test that is skipped or absent does not fail."""
    later = [one for one in trials if one.trial.round > after_round]
    if metric != FAILED:
        return Evidence(filter(None, (one.of_test(test) for one in later if test not in one.suite.untimed)))
    return Evidence(trial.model_copy(update={"skipped": None}) for one in later if (trial := one.of_test(test)))
