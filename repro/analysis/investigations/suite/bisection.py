"""A bisection with pytest: compare the suite at the two ends, and follow one test or benchmark that got worse."""

from collections.abc import Mapping

from repro.analysis.investigations.bisection.investigation import BisectionInvestigation
from repro.analysis.investigations.bisection.result import bisect
from repro.analysis.investigations.suite.branch import Suites
from repro.analysis.investigations.suite.comparison import SuiteComparison, of_test
from repro.analysis.investigations.suite.investigation import judge_suite
from repro.analysis.investigations.suite.outcomes import SuiteTrial, evidence_on
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.analysis.statistics.effects import scale_of
from repro.model.lock import Lock
from repro.model.matrix import FAILED
from repro.model.plan import PlannedClaim, PlannedScenario
from repro.model.results import BisectionResult, ClaimResult, Comparison, Newest, Results
from repro.model.suite import TEST

ENDS = {"suite": "ends"}
"""Keeps the trials that choose the test apart from those of the search."""


class SuiteBisectionInvestigation(BisectionInvestigation):
    @staticmethod
    def handles(scenario: PlannedScenario) -> bool:
        return scenario.bisection is not None and scenario.program.pytest

    def investigate(self, judge: Judge, locks: Mapping[str, Lock], results: Results) -> Results:
        stated = [self._plan.claim, *self._plan.otherwise]
        first = Judge(self.scenario, judge.evidence, judge.obstacles)
        ends = [c.model_copy(update={"baseline": c.baseline | ENDS, "candidate": c.candidate | ENDS}) for c in stated]
        suite, worse, found = SuiteComparison(first, ends[0].baseline, ends[0].candidate), [], list[ClaimResult]()
        for claim, at_ends in zip(stated, ends, strict=True):
            found += judge_suite(first, Suites(suite), [at_ends], len(stated))
            worse = sorted((one for one in found if one.verdict == "reproduced"), key=lambda one: -(one.effect or 0))
            if first.open_cells():
                break
            if worse:
                return results.model_copy(update={"bisection": self._follow(judge, locks, claim, worse, suite)})
        for wanted in first.open_cells():
            judge.want(*wanted)
        return results.model_copy(update={"bisection": self._nothing_to_follow(first, ends[0], found)})

    def _follow(
        self,
        judge: Judge,
        locks: Mapping[str, Lock],
        claim: PlannedClaim,
        worse: list[ClaimResult],
        suite: SuiteComparison,
    ) -> BisectionResult:
        if TEST not in worse[0].across:
            if claim.metric == FAILED:
                judge = judge.on(Evidence(SuiteTrial(trial).outside_tests for trial in judge.evidence.all_trials))
            return bisect(judge, self._plan.model_copy(update={"claim": claim}), locks)
        test = str(worse[0].across[TEST])
        trials, followed = [SuiteTrial(trial) for trial in judge.evidence.all_trials], of_test(claim, test)
        evidence = evidence_on(test, trials, claim.metric)
        if claim.metric == FAILED and suite.screened[test].baseline == "passed":
            # A commit that skips the test is then neither good nor bad.
            evidence = Evidence(filter(None, (one.of_test(test) for one in trials)))
        if claim.metric == FAILED and suite.needs_the_suite(test):
            followed = followed.model_copy(update={"test": None})
        found = bisect(judge.on(evidence), self._plan.model_copy(update={"claim": followed}), locks)
        others = [str(one.across.get(TEST)) for one in worse[1:]]
        also = f" Worse at the bad end too, and not searched: {', '.join(others[:5])}{', ...' if others[5:] else ''}."
        conclusion = f"{found.conclusion} This follows {test}." + (also if others else "")
        unit = {} if claim.metric == FAILED else {"unit": "seconds"}
        ends = found.ends.model_copy(update={"metric": claim.metric, **unit})
        return found.model_copy(update={"conclusion": conclusion, "metric": claim.metric, "ends": ends})

    def _nothing_to_follow(self, judge: Judge, claim: PlannedClaim, found: list[ClaimResult]) -> BisectionResult:
        undecided = [one for one in found if one.verdict != "not_reproduced"]
        conclusion = (
            "No test or benchmark is worse at the bad end than at the good end, so there is nothing to search for."
        )
        if undecided:
            conclusion = f"Nothing was shown to be worse at the bad end, so nothing was searched. {undecided[0].reason}"
        blank = judge.result(claim, same_outcomes(claim))
        newest = Newest(version=self._plan.versions[-1].label, state="untried")
        ends = next(iter([*undecided, *found]), blank)
        environments = 2 if judge.evidence.last_round else 0
        return BisectionResult(
            package=self._plan.package,
            metric=claim.metric,
            ends=ends,
            conclusion=conclusion,
            newest=newest,
            environments=environments,
        )


def same_outcomes(claim: PlannedClaim) -> Comparison:
    scale = scale_of(claim, claim.margin.amount, ratio=claim.margin.relative)
    return Comparison(verdict="not_reproduced", reading="the same", rounds=1, **scale)
