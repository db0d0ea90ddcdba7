"""What pytest did in a trial, and what a comparison of two test suites or of a fix adds to the results."""

from typing import Literal

from repro.model.base import Record
from repro.model.matrix import Verdict

TEST = "test"
"""The key under `across` that names a test."""
FixState = Literal["fixed", "partly_fixed", "improved", "not_fixed", "unknown"]


class TestFailure(Record):
    __test__ = False

    type: str | None = None
    message: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.type, self.message.partition("\n")[0])))


class Suite(Record):
    """Tests are known by pytest's node ids."""

    chosen: list[str] | None = None
    """The tests that the trial was asked to run. None for all that the command selects."""
    collected: bool = False
    """Whether pytest came to the end of collecting."""
    passed: list[str] = []
    failed: dict[str, TestFailure] = {}
    skipped: dict[str, str] = {}
    """With the reason. An expected failure is among them."""
    unreached: list[str] = []
    """Collected, and never started: an earlier test ended the process."""
    broken: dict[str, TestFailure] = {}
    """Files and folders that could not be collected."""
    seconds: dict[str, float] = {}
    """The median time of each pytest-benchmark benchmark."""


class SuiteResult(Record):
    verdict: Verdict
    """Of the suite as a whole: `reproduced` if any test or benchmark is."""
    tests: int
    passed: int
    """On both sides."""
    skipped: int
    """On both sides."""
    failing: list[str] = []
    """On both sides."""
    one_sided: list[str] = []
    """Tests that exist on one side only, and do not fail."""
    benchmarks: int = 0
    failure_outside_tests: str | None = None
    """The candidate's, if both sides have one that no test accounts for."""


class FixResult(Record):
    state: FixState
    sentence: str
