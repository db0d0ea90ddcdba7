"""Claims with a side that is called the fix."""

from collections.abc import Mapping

from repro.analysis.investigations.base import ClaimScope
from repro.analysis.investigations.claims.investigation import ClaimsInvestigation
from repro.analysis.investigations.fix.fixes import judge_fix, judge_lone_fix, overall, with_fix
from repro.analysis.judge import Judge
from repro.analysis.statistics.intervals import Sampling
from repro.model.lock import Lock
from repro.model.plan import PlannedClaim, PlannedScenario, environment_of
from repro.model.results import ClaimResult, Results


def judge_with_fix(judge: Judge, claim: PlannedClaim, sampling: Sampling) -> ClaimResult:
    if judge.scenario.fix == claim.candidate:
        found, fix = judge_lone_fix(judge, claim, sampling)
        return with_fix(judge.result(claim, found), fix)
    decision = judge.compare(claim, claim.baseline, claim.candidate, sampling)
    result = judge.result(claim, decision.comparison)
    is_asked = decision.verdict == "reproduced" and judge.scenario.fix is not None
    return with_fix(result, judge_fix(judge, claim, sampling)) if is_asked else result


class FixInvestigation(ClaimsInvestigation):
    @staticmethod
    def handles(scenario: PlannedScenario) -> bool:
        return scenario.fix is not None

    def claims(self) -> list[ClaimScope]:
        fix = [environment_of(self.scenario.fix)] if self.scenario.fix else []
        return [ClaimScope(claim, list(dict.fromkeys([*claim.environments, *fix]))) for claim in self.scenario.claims]

    def investigate(self, judge: Judge, locks: Mapping[str, Lock], results: Results) -> Results:
        scenario = self.scenario
        found = [
            judge_with_fix(judge, c, Sampling(scenario.family, c.rounds or scenario.rounds)) for c in scenario.claims
        ]
        fix = overall([result.fix for result in found if result.fix])
        return results.model_copy(update={"claims": [*results.claims, *found], "fix": fix})
