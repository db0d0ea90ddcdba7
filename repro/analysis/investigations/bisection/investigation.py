"""Which version brought a regression, and which fixed it."""

from collections.abc import Iterable, Mapping

from repro.analysis.investigations.base import ClaimScope, Investigation
from repro.analysis.investigations.bisection.result import bisect
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.model.lock import Lock
from repro.model.matrix import ENVIRONMENT
from repro.model.plan import Bisection, PlannedScenario, Version
from repro.model.results import Results
from repro.model.run import Obstacle


class BisectionInvestigation(Investigation):
    builds_ahead = False
    repeats_to_save_time = False  # Most versions are screened in two rounds.

    @staticmethod
    def handles(scenario: PlannedScenario) -> bool:
        return scenario.bisection is not None

    @property
    def _plan(self) -> Bisection:
        assert self.scenario.bisection
        return self.scenario.bisection

    def claims(self) -> list[ClaimScope]:
        names = [version.environment for version in self._plan.versions]
        return [ClaimScope(self._plan.claim, list(dict.fromkeys([*names, *self._plan.claim.environments])))]

    def versions(self) -> list[Version]:
        return self._plan.versions

    def unobstructed(self, obstacles: Iterable[Obstacle]) -> PlannedScenario | None:
        """The search itself skips a version that is unavailable, so only the loss of all versions stops it."""
        blocks = Judge(self.scenario, Evidence(), obstacles).obstacle
        blocked = all(blocks(self._plan.claim, {ENVIRONMENT: name}) for name in self.environments())
        return None if blocked else self.scenario

    def investigate(self, judge: Judge, locks: Mapping[str, Lock], results: Results) -> Results:
        return results.model_copy(update={"bisection": bisect(judge, self._plan, locks)})
