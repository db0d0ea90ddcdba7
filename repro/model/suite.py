"""What pytest did in a trial, and what a comparison of two test suites or of a fix adds to the results."""

from typing import Literal

from repro.model.base import Record
from repro.model.matrix import Verdict

TEST = "test"
"""The key under `across` that names a test."""
XFAIL = "it failed, as it is marked to"
"""Why an expected failure is among the skipped tests."""
FixState = Literal["fixed", "partly_fixed", "improved", "not_fixed", "unknown"]


class TestFailure(Record):
    __test__ = False

    type: str | None = None
    message: str = ""
    unfit: bool = False
    """The test's own code asked for a name or a signature that is not there."""
    outline: list[int] = []
    """If it is unfit: a checksum of each literal and comparison in its source, which a rename leaves as they are."""
    outside: str | None = None
    """What it needed of the machine: a program, an address, a file or a variable. By hand it may have that."""
    place: str | None = None
    """The project's own last line in its traceback, as FILE:LINE."""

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
    untimed: list[str] = []
    """Benchmarks that passed while the plugin was switched off, as it is under xdist."""
    random: list[str] = []
    """Tests that passed, and drew from the generator of Python, NumPy or torch."""
    duration: float | None = None
    """The seconds that the tests themselves took."""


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
    adapted: list[str] = []
    """Tests of the baseline that use a name or a signature which the candidate changed, along with the test."""
    repeated: int = 0
    """How many more times the candidate ran tests that passed, to see whether they have become flaky."""
    benchmarks: int = 0
    failure_outside_tests: str | None = None
    """The candidate's, if both sides have one that no test accounts for."""

    @property
    def still_red(self) -> str | None:
        """What fails on both sides, and so was not compared."""
        more = f" and {len(self.failing) - 1} more" if self.failing[1:] else ""
        return self.failing[0] + more if self.failing else self.failure_outside_tests and "how it ends"


class FixResult(Record):
    state: FixState
    sentence: str
