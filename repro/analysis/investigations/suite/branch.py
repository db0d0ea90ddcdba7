"""Which tests are claims, where the baseline and the candidate have different tests.

Each side runs both sets. The sides as they are say whether pytest turned red. The baseline's tests on the candidate
say what a deleted or edited test would have found. The candidate's tests on the baseline say what was mended, and
tell a test that was loosened, which both sides pass, from one that now expects something else.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from repro.analysis.investigations.suite.comparison import SuiteComparison
from repro.analysis.investigations.suite.outcomes import COLLECTION, holds, is_collector
from repro.model.plan import PlannedClaim
from repro.model.results import ClaimResult, Comparison
from repro.model.suite import TEST, XFAIL, SuiteResult

_FATES = ("test_deleted", "test_skipped", "test_xfailed", "test_loosened", "test_changed", "adapted")
"""The gravest first."""


class Suspect(NamedTuple):
    suite: SuiteComparison
    test: str
    fate: str | None = None


def _function(test: str) -> str:
    return test.partition("[")[0].rpartition("::")[2]


@dataclass
class Suites:
    """Two sides that have the same tests."""

    shared: SuiteComparison
    """Both sides with the candidate's tests."""

    @property
    def as_they_are(self) -> SuiteComparison:
        return self.shared

    def screen(self, claim: PlannedClaim) -> Comparison | None:
        return self.shared.screen(claim)

    def tests(self) -> list[Suspect]:
        return [Suspect(self.shared, test) for test in self.shared.claimed]

    def benchmarks(self) -> list[Suspect]:
        return [Suspect(self.shared, test) for test in self.shared.benchmarks]

    def summary(self, claims: list[ClaimResult]) -> SuiteResult:
        return self.shared.summary(claims)


@dataclass
class BranchSuites(Suites):
    own: SuiteComparison
    """Each side with its own tests."""
    kept: SuiteComparison
    """Both sides with the baseline's tests."""
    is_fix: bool
    """The candidate is the fix, so a new test that fails on the baseline shows the bug, however it fails."""

    @property
    def as_they_are(self) -> SuiteComparison:
        return self.own

    def screen(self, claim: PlannedClaim) -> Comparison | None:
        suites = (self.own, self.shared, self.kept)
        unable = [suite.screen(suite.stated(claim)) for suite in suites]
        waiting = (why for suite, why in zip(suites, unable, strict=True) if not suite.is_screened)
        return next(waiting, unable[0] and unable[1])

    def tests(self) -> list[Suspect]:
        shared, own = self.shared, self.own
        found = {test: Suspect(own, test) for test in own.claimed if self._fails_anew(test)}
        for test in shared.claimed:
            seen = shared.screened[test]
            is_mended = seen.mended and (self.is_fix or not self._is_unfit(shared, 0, test))
            if is_mended or (seen.broke and (seen.baseline == "passed" or test not in found)):
                found[test] = Suspect(shared, test)
        for test in self.kept.claimed:
            seen = self.kept.screened[test]
            if (fate := self._fates.get(test)) not in (None, "adapted"):
                found[test] = Suspect(self.kept, test, fate)
            elif (seen.baseline, seen.candidate) == ("passed", "skipped") and own.first(1).outcome(test) != "passed":
                found.setdefault(test, Suspect(self.kept, test))
        return [found[test] for test in sorted(found)]

    def _fails_anew(self, test: str) -> bool:
        """Not if it is a failing test of the baseline under another name, or the bug that a fix is tried on."""
        seen, before, after = self.own.screened[test], self.own.first(0), self.own.first(1)
        if seen.candidate != "failed" or seen.baseline != "absent" or self.shared.first(0).outcome(test) != "failed":
            return seen.candidate == "failed"
        gone = (why for name, why in before.suite.failed.items() if after.outcome(name) == "absent")
        return not self.is_fix and str(after.failure(test)) not in map(str, gone)

    @staticmethod
    def _is_unfit(suite: SuiteComparison, side: int, test: str) -> bool:
        failure = suite.first(side).failure(test)
        return bool(failure and (failure.unfit or COLLECTION in suite.first(side).broken))

    @cached_property
    def _fates(self) -> dict[str, str]:
        """For each test of the baseline that the candidate's code fails, and whose successors do not."""
        new = [test for test, seen in self.own.screened.items() if seen.baseline == "absent" != seen.candidate]
        renamed = [test for test in new if self._is_unfit(self.shared, 0, test)]
        successors: dict[str, list[str]] = {}
        for test in new:
            successors.setdefault(_function(test), []).append(test)
        fates = {}
        for test, seen in self.kept.screened.items():
            if (seen.baseline, seen.candidate) == ("passed", "failed") and not is_collector(test):
                is_gone, is_unfit = self.own.screened[test].candidate == "absent", self._is_unfit(self.kept, 1, test)
                now = successors.get(_function(test), []) if is_gone else [test]
                if is_gone and is_unfit:
                    in_place = [one for one in now if one.partition("[")[0] == test.partition("[")[0]]
                    now = in_place or [one for one in (*now, *renamed) if self._checks_the_same(test, one)][:1]
                if fate := self._fate(now, is_unfit=is_unfit):
                    fates[test] = fate
        for file in filter(is_collector, self.kept.claimed):
            if inside := [fate for test, fate in fates.items() if holds(file, test)]:
                fates[file] = min(inside, key=_FATES.index)
        return fates

    def _checks_the_same(self, test: str, successor: str) -> bool:
        """Whether a new test has all the literals and comparisons of one that is gone, in their order."""
        old, new = self.kept.first(1).failure(test), self.shared.first(0).failure(successor)
        if not (new and new.unfit):  # It fits both sides, as when it moved along with a fixture.
            return _function(test) == _function(successor)
        if not (old and old.outline):
            return False
        if _function(test) == _function(successor):  # Its calls may have gained arguments.
            rest = iter(new.outline)
            return all(part in rest for part in old.outline)
        return any(new.outline[start : start + len(old.outline)] == old.outline for start in range(len(new.outline)))

    def _fate(self, successors: list[str], *, is_unfit: bool) -> str | None:
        outcomes = {self.own.screened[test].candidate for test in successors}
        if not successors or "failed" in outcomes:
            return None if successors else "test_deleted"
        if "skipped" in outcomes:
            is_xfail = XFAIL in map(self.own.first(1).suite.skipped.get, successors)
            return "test_xfailed" if is_xfail else "test_skipped"
        if is_unfit:
            return "adapted"
        on_baseline = {self.shared.first(0).outcome(test) for test in successors}
        return "test_changed" if "failed" in on_baseline else "test_loosened"

    def benchmarks(self) -> list[Suspect]:
        """One that the candidate deleted, or changed so that the baseline cannot run it, is the baseline's."""
        others = (test for test in self.kept.benchmarks if test not in self.shared.benchmarks)
        return super().benchmarks() + [Suspect(self.kept, t) for t in others if t not in self.kept.differing]

    def summary(self, claims: list[ClaimResult]) -> SuiteResult:
        fates = self._fates if all(suite.is_screened for suite in (self.own, self.shared, self.kept)) else {}
        adapted = [test for test, fate in fates.items() if fate == "adapted" and not is_collector(test)]
        own, shared = self.own.summary(claims), self.shared.summary(claims)
        dropped = [
            test for test in own.one_sided if self.own.screened[test].candidate == "absent" and test not in fates
        ]
        claimed = {one.across.get(TEST) for one in claims}
        renamed = [test for test in self.own.claimed if self.own.screened[test].broke and test not in claimed]
        changes = {
            "failing": [*own.failing, *renamed],
            "one_sided": sorted({*shared.one_sided, *dropped}),
            "benchmarks": len(self.benchmarks()),
        }
        counts = {key: getattr(shared, key) for key in ("tests", "passed", "skipped")}
        return own.model_copy(update=counts | changes | {"adapted": adapted})
