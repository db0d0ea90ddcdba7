"""What every kind of investigation offers to the rest of repro."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol

from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.model.lock import Lock
from repro.model.matrix import Cell
from repro.model.plan import PlannedClaim, PlannedScenario, Version
from repro.model.results import Results
from repro.model.run import Obstacle


@dataclass(frozen=True)
class ClaimScope:
    claim: PlannedClaim
    environments: list[str]
    """The planned environments in which the investigation may ask for trials of this claim."""


class Investigation(Protocol):
    """One scenario's question. It holds no state: every answer is worked out again from the trials."""

    scenario: PlannedScenario
    builds_ahead: ClassVar[bool]
    """True if all its environments are built before the first trial. False if it needs only a few of them, which
    are then locked and built when it asks for them."""
    repeats_to_save_time: ClassVar[bool] = True
    """Whether a round may run three pairs, where that costs less than starting workers for more rounds."""

    def __init__(self, scenario: PlannedScenario) -> None:
        self.scenario = scenario

    @staticmethod
    def handles(scenario: PlannedScenario) -> bool: ...

    def claims(self) -> list[ClaimScope]:
        """The claims that are known before any trial. An investigation may find more in its trials."""

    def unobstructed(self, obstacles: Iterable[Obstacle]) -> PlannedScenario | None:
        """The scenario without what these obstacles block; None if nothing is left."""

    def investigate(self, judge: Judge, locks: Mapping[str, Lock], results: Results) -> Results:
        """`results` with this scenario's part added. Each comparison that is still open stays noted in `judge`."""

    def versions(self) -> list[Version]:
        """Those that it may search, oldest first."""
        return []

    @property
    def takes_turns(self) -> bool:
        """Whether no two cells need share a round. A few are then built and run at a time, while the next are built."""
        return False

    def keeps_workers(self, evidence: Evidence) -> bool:
        """Whether the next round may have the last one's workers, although its sides have two."""
        return False

    def environments(self) -> list[str]:
        return list(dict.fromkeys(name for scope in self.claims() for name in scope.environments))

    def wanted(
        self, evidence: Evidence, obstacles: Iterable[Obstacle], locks: Mapping[str, Lock]
    ) -> list[tuple[PlannedClaim, Cell]]:
        """The cells that the next round must measure, each with the claim that needs it. Empty when all is decided."""
        judge = Judge(self.scenario, evidence, obstacles)
        self.investigate(judge, locks, Results(run="", created=""))
        return [(claim, cell) for claim, cell in judge.open_cells() if not judge.obstacle(claim, cell)]
