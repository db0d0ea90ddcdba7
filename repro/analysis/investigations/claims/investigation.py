"""A verdict on each claim that a scenario states, and the cause of each that is reproduced."""

from collections.abc import Iterable, Mapping

from repro.analysis.investigations.base import ClaimScope, Investigation
from repro.analysis.investigations.claims.causes import explain
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.analysis.statistics.intervals import Sampling
from repro.model.lock import Lock
from repro.model.plan import PlannedClaim, PlannedScenario
from repro.model.results import ClaimResult, Results
from repro.model.run import Obstacle


def judge_claim(judge: Judge, claim: PlannedClaim) -> ClaimResult:
    sampling = Sampling(judge.scenario.family, claim.rounds or judge.scenario.rounds)
    decision = judge.compare(claim, claim.baseline, claim.candidate, sampling)
    causes = explain(judge, claim, decision.comparison) if decision.verdict == "reproduced" else {}
    return judge.result(claim, decision.comparison, **causes)


class ClaimsInvestigation(Investigation):
    builds_ahead = True

    @staticmethod
    def handles(scenario: PlannedScenario) -> bool:
        return True

    def claims(self) -> list[ClaimScope]:
        return [ClaimScope(claim, claim.environments) for claim in self.scenario.claims]

    def unobstructed(self, obstacles: Iterable[Obstacle]) -> PlannedScenario | None:
        blocks = Judge(self.scenario, Evidence(), obstacles).obstacle
        claims = [c for c in self.scenario.claims if not (blocks(c, c.baseline) or blocks(c, c.candidate))]
        return self.scenario.model_copy(update={"claims": claims}) if claims else None

    def investigate(self, judge: Judge, locks: Mapping[str, Lock], results: Results) -> Results:
        judged = [judge_claim(judge, claim) for claim in self.scenario.claims]
        return results.model_copy(update={"claims": [*results.claims, *judged]})
