"""pytest on two sides: a claim for each test whose outcome differs, and for each benchmark."""

from collections.abc import Mapping, Sequence

from repro.analysis.investigations.fix import FixInvestigation, fix_result, judge_with_fix, overall
from repro.analysis.investigations.suite.comparison import SuiteComparison
from repro.analysis.judge import Judge
from repro.analysis.statistics.intervals import Sampling
from repro.model.lock import Lock
from repro.model.matrix import FAILED
from repro.model.plan import PlannedClaim, PlannedScenario
from repro.model.results import ClaimResult, Results
from repro.model.suite import FixResult
from repro.model.symptoms import TIME


def judge_suite(
    judge: Judge, suite: SuiteComparison, claims: Sequence[PlannedClaim], shares: int = 1
) -> list[ClaimResult]:
    """A claim on `failed` stands for the tests, and one on `time` for the benchmarks. Any other is on the whole run."""
    if unable := suite.screen(claims[0]):
        return [judge.result(claims[0], unable)]
    tests = [(claim, test) for claim in claims if claim.metric == FAILED for test in suite.claimed]
    timed = [(claim, test) for claim in claims if claim.metric == TIME for test in suite.benchmarks]
    timed = [(claim, test) for claim, test in timed if not (tests and test in suite.differing)]
    is_whole = {FAILED: suite.fails_outside_tests, TIME: not suite.benchmarks}
    whole = [claim for claim in claims if is_whole.get(claim.metric, True) and not claim.only_benchmarks]
    if not (tests or timed or whole) and (doubt := suite.doubt(claims[0])):
        return [judge.result(claims[0], doubt)]
    sampling = Sampling(shares * (len(tests) + len(timed) + len(whole)), judge.scenario.rounds)
    return [
        *(suite.judge_test(claim, test, sampling) for claim, test in tests),
        *(suite.judge_benchmark(claim, test, sampling) for claim, test in timed),
        *(
            suite.with_its_failure(
                judge_with_fix(judge.on(suite.whole_runs(outside_tests=claim.metric == FAILED)), claim, sampling)
            )
            for claim in whole
        ),
    ]


class SuiteInvestigation(FixInvestigation):
    repeats_to_save_time = False

    @staticmethod
    def handles(scenario: PlannedScenario) -> bool:
        return scenario.program.pytest

    def investigate(self, judge: Judge, locks: Mapping[str, Lock], results: Results) -> Results:
        claims, fix = self.scenario.claims, self.scenario.fix
        baseline, candidate = claims[0].baseline, claims[0].candidate
        third = [fix] if fix is not None and fix != candidate else []
        suite = SuiteComparison(judge, baseline, candidate, *third)
        found = judge_suite(judge, suite, claims, 1 + len(third))
        if third and claims[0].metric == FAILED:
            found += _broken_by_fix(
                judge, claims[0].model_copy(update={"name": "fix", "baseline": candidate, "candidate": fix})
            )
        changes: dict[str, object] = {"claims": [*results.claims, *found], "suite": suite.summary(found)}
        if fix is not None:
            changes["fix"] = overall([one.fix for one in found if one.fix] + ([] if third else _lone(suite, found)))
        return results.model_copy(update=changes)


def _broken_by_fix(judge: Judge, claim: PlannedClaim) -> list[ClaimResult]:
    suite = SuiteComparison(judge, claim.baseline, claim.candidate)
    if (unable := suite.screen(claim)) and unable.verdict == "not_run":
        return [judge.result(claim, unable)]
    broken = [test for test in suite.claimed if suite.screened[test].candidate == "failed"]
    return [suite.judge_test(claim, test, Sampling(2 * len(broken), judge.scenario.rounds)) for test in broken]


def _lone(suite: SuiteComparison, found: list[ClaimResult]) -> list[FixResult]:
    """Where the candidate is the fix: what became of the tests that failed without it, and of the benchmarks."""
    better = [one for one in found if one.reading == "better" and not one.fix]
    failed_before = {test for test in suite.differing if suite.screened[test].baseline == "failed"}
    unsure = [
        one for one in found if one not in better and one.metric == FAILED and one.across.get("test") in failed_before
    ]
    return [
        *(
            fix_result("improved" if one.metric != FAILED else "partly_fixed" if one.candidate else "fixed")
            for one in better
        ),
        *(fix_result("not_fixed" if one.candidate else "unknown") for one in unsure),
        *(fix_result("not_fixed") for _ in suite.both("failed")),
    ]
