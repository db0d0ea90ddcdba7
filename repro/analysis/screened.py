"""What one test did in its first run on both sides, and what keeps that from a verdict. `checks.py` has the order."""

from dataclasses import dataclass
from typing import Any, Literal

from repro.analysis.comparisons.base import Finding
from repro.analysis.observations import NoValue
from repro.model.reasons import reason

Outcome = Literal["passed", "failed", "skipped", "absent"]


@dataclass(frozen=True)
class Screened:
    round: int
    baseline: Outcome
    candidate: Outcome
    failures: tuple[str, str] | None = None
    """If it fails on both sides, in different ways. What stops the baseline may then hide a regression."""
    fault: NoValue | None = None
    """If it fails on both sides, on one at least for want of something in the environment."""
    need: dict[str, Any] | None = None
    """If it fails on both sides, for want of what a person's machine has."""
    changed: str | None = None
    """How the candidate fails it, if the candidate's own version of it expects something else."""
    reruns: tuple[int, int] | None = None
    """If later rounds settled nothing: how many of their trials failed, and how many there were."""

    @property
    def broke(self) -> bool:
        return self.candidate == "failed" != self.baseline

    @property
    def mended(self) -> bool:
        return (self.baseline, self.candidate) == ("failed", "passed")

    @property
    def differs(self) -> bool:
        is_lost = (self.baseline, self.candidate) == ("passed", "skipped")
        return bool(
            self.failures or self.fault or is_lost or (self.baseline == "failed") != (self.candidate == "failed")
        )


def lacks_something(test: Screened) -> Finding:
    return test.fault.reason("side_skipped", side="both") if test.fault else None


def fails_differently(test: Screened) -> Finding:
    return test.failures and {"baseline": test.failures[0], "candidate": test.failures[1]}


def is_unsteady(test: Screened) -> Finding:
    if test.reruns is None:
        return None
    failures, trials = test.reruns
    return reason("flaky_test" if 0 < failures < trials else "not_alone", failures=failures, trials=trials)


def neither_broke_nor_mended(test: Screened) -> Finding:
    return not (test.broke or test.mended) and {"baseline": test.baseline, "candidate": test.candidate}
