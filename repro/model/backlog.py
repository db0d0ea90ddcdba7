"""Many reports, each with its own run, as one table."""

from typing import Literal

from repro.model.accuracy import Accuracy
from repro.model.base import Name, Record
from repro.model.matrix import Verdict
from repro.model.verification import Newest

Status = Literal["still_happens", "fixed", "undecided", "not_reproduced", "not_run"]
"""In the order of the table."""


class Row(Record):
    """One report, and what is known of it so far."""

    source: str
    name: Name
    """Its run's folder."""
    title: str = ""
    url: str | None = None
    verdict: Verdict | None = None
    """None while it has not been tried."""
    reason: str | None = None
    remedy: str | None = None
    package: str | None = None
    bad: str | None = None
    stand_in: bool = False
    accuracy: Accuracy | None = None
    newest: Newest | None = None
    fixed_in: str | None = None
    unjudged: list[str] = []
    report: str | None = None
    comment: str | None = None
    """These two are paths in the backlog's folder, or addresses."""

    @property
    def status(self) -> Status:
        newest = self.newest.state if self.newest else None
        if newest == "bad":
            return "still_happens"
        if self.verdict == "reproduced" and newest == "good":
            return "fixed"
        if self.verdict in ("reproduced", "inconclusive"):
            return "undecided"
        return "not_reproduced" if self.verdict == "not_reproduced" else "not_run"
