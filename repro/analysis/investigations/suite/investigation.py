"""pytest on two sides: a claim for each test whose outcome differs, and for each benchmark."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from repro.analysis.checks import unjudged
from repro.analysis.comparisons.base import Case
from repro.analysis.doubts import differ_in_no_code
from repro.analysis.investigations.base import ClaimScope
from repro.analysis.investigations.fix import FixInvestigation, fix_result, judge_with_fix, overall
from repro.analysis.investigations.suite.branch import BranchSuites, Suites
from repro.analysis.investigations.suite.comparison import SuiteComparison, of_test
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.analysis.statistics.intervals import Sampling
from repro.model.lock import Lock, lock_difference
from repro.model.matrix import ENVIRONMENT, FAILED
from repro.model.plan import PlannedClaim, PlannedScenario, environment_of
from repro.model.results import ClaimResult, Results
from repro.model.suite import FixResult
from repro.model.symptoms import TIME


def judge_suite(judge: Judge, suites: Suites, claims: Sequence[PlannedClaim], shares: int = 1) -> list[ClaimResult]:
    """A claim on `failed` stands for the tests, and one on `time` for the benchmarks. Any other is on the whole run."""
    if unable := suites.screen(claims[0]):
        return [judge.result(claims[0], unable)]
    shared, own = suites.shared, suites.as_they_are
    tests = [(claim, one) for claim in claims if claim.metric == FAILED for one in suites.tests()]
    timed = [(claim, one) for claim in claims if claim.metric == TIME for one in suites.benchmarks()]
    timed = [(claim, one) for claim, one in timed if not (tests and one.test in one.suite.differing)]
    is_whole = {FAILED: own.fails_outside_tests, TIME: not suites.benchmarks()}
    whole = [claim for claim in claims if is_whole.get(claim.metric, True) and not claim.only_benchmarks]
    sampling = Sampling(shares * max(1, len(tests) + len(timed) + len(whole)), judge.scenario.rounds)
    found = [one.suite.judge_test(claim, one.test, sampling, one.fate) for claim, one in tests]
    if claims[0].metric == FAILED and not (judge.open_cells() or whole or _has_worse(found)) and own.always_turns_red:
        # No one test accounts for it: each run fails another, say.
        found.append(judge_with_fix(judge.on(own.whole_runs()), own.stated(claims[0]), sampling))
    if claims[0].metric == FAILED and not (tests or own.fails_outside_tests or found):
        found += filter(None, [shared.judge_deaths(claims[0], replace(sampling, family=sampling.family + 1))])
    found += [one.suite.judge_benchmark(claim, one.test, sampling) for claim, one in timed]
    for claim in whole:
        suite = own if claim.metric == FAILED else shared
        runs = suite.whole_runs(outside_tests=claim.metric == FAILED)
        found.append(suite.with_its_failure(judge_with_fix(judge.on(runs), suite.stated(claim), sampling)))
    if not found and (doubt := shared.doubt(claims[0])):
        return [judge.result(claims[0], doubt)]
    return found


def _has_worse(found: list[ClaimResult]) -> bool:
    return any(one.verdict == "reproduced" for one in found)


class SuiteInvestigation(FixInvestigation):
    repeats_to_save_time = False

    @staticmethod
    def handles(scenario: PlannedScenario) -> bool:
        return scenario.program.pytest

    def keeps_workers(self, evidence: Evidence) -> bool:
        """Each run of pytest is a new interpreter, whichever worker starts it."""
        return all(claim.metric == FAILED or claim.only_benchmarks for claim in self.scenario.claims)

    def _with_baseline_tests(self) -> list[str]:
        """The environments of the baseline and the candidate with the baseline's own tests, if those differ."""
        sides = (self.scenario.program.checkouts.get(name) for name in self.scenario.claims[0].environments)
        return [side.with_baseline_tests for side in sides if side and side.with_baseline_tests]

    def claims(self) -> list[ClaimScope]:
        return [ClaimScope(one.claim, [*one.environments, *self._with_baseline_tests()]) for one in super().claims()]

    def investigate(self, judge: Judge, locks: Mapping[str, Lock], results: Results) -> Results:
        claims, fix = self.scenario.claims, self.scenario.fix
        baseline, candidate = claims[0].baseline, claims[0].candidate
        third = [fix] if fix is not None and fix != candidate else []
        suite = SuiteComparison(judge, baseline, candidate, *third)
        suites = Suites(suite)
        if names := self._with_baseline_tests():
            before, after = baseline | {ENVIRONMENT: names[0]}, candidate | {ENVIRONMENT: names[1]}
            own, kept = SuiteComparison(judge, before, candidate), SuiteComparison(judge, before, after)
            suites = BranchSuites(suite, own, kept, is_fix=fix is not None)
        found = judge_suite(judge, suites, claims, 1 + len(third))
        is_clean = claims[0].metric == FAILED and fix is None and not (judge.open_cells() or _has_worse(found))
        if is_clean and not _ran_the_same(judge, claims[0], locks):
            suites.as_they_are.screen_again(claims[0])
        if claims[0].metric == FAILED and fix is None:
            found += _failing_for_want(judge, suites.as_they_are, claims[0])
        if third and claims[0].metric == FAILED:
            found += _broken_by_fix(
                judge, claims[0].model_copy(update={"name": "fix", "baseline": candidate, "candidate": fix})
            )
        changes: dict[str, object] = {"claims": [*results.claims, *found], "suite": suites.summary(found)}
        if fix is not None:
            changes["fix"] = overall([one.fix for one in found if one.fix] + ([] if third else _lone(suite, found)))
        return results.model_copy(update=changes)


def _ran_the_same(judge: Judge, claim: PlannedClaim, locks: Mapping[str, Lock]) -> bool:
    """The same statements, with the same packages: no test can have become flaky."""
    before, after = (locks.get(environment_of(cell)) for cell in (claim.baseline, claim.candidate))
    if before and after and lock_difference(before, after):
        return False
    is_alike = claim.baseline | {ENVIRONMENT: ""} == claim.candidate | {ENVIRONMENT: ""}
    return is_alike and differ_in_no_code(Case(judge.scenario, judge.evidence, claim.baseline, claim.candidate))


def _failing_for_want(judge: Judge, suite: SuiteComparison, claim: PlannedClaim) -> list[ClaimResult]:
    """A test that fails on both sides for want of what a person's machine has may hide a regression."""
    failures = {test: suite.first(0).failure(test) for test in suite.both("failed") if test not in suite.differing}
    wanting = [(test, failure) for test, failure in failures.items() if failure and failure.outside]
    if not wanting:
        return []
    test, failure = wanting[0]
    need = {"count": len(wanting), "test": test, "need": failure.outside, "failure": str(failure)}
    unsure = unjudged(claim, replace(suite.screened[test], need=need))
    return [judge.result(of_test(claim, test), unsure)] if unsure else []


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
