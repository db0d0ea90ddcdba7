"""One side's test suite against another's.

The first run of a test on both sides only screens it. A test whose outcomes differ there becomes a claim, and is
judged on later rounds alone. Those are independent of the choice, so the claims that were chosen share the error
rate, however many tests the suite has. A file that only one side can import is one claim, in place of its tests.
If nothing differs, the candidate repeats the tests that are quick or random, which screens for new flakiness.
"""

from dataclasses import replace
from functools import cached_property

from repro.analysis import wording
from repro.analysis.checks import unjudged
from repro.analysis.comparisons.rate import FailureComparator
from repro.analysis.failures import environment_fault
from repro.analysis.investigations.fix import cured, judge_fix, judge_with_fix, with_fix
from repro.analysis.investigations.suite.outcomes import (
    COLLECTION,
    SECONDS,
    SuiteTrial,
    evidence_on,
    holds,
    is_collector,
)
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence, NoValue, unfinished, whole_pairs
from repro.analysis.screened import Outcome, Screened
from repro.analysis.statistics.intervals import Sampling
from repro.analysis.swallowed import ordinary
from repro.analysis.verdicts import Decision, without_figures
from repro.model.matrix import FAILED, Cell, Verdict
from repro.model.plan import PlannedClaim, environment_of
from repro.model.reach import untraced
from repro.model.reasons import Reason, reason
from repro.model.results import ClaimResult, Comparison
from repro.model.run import Trial
from repro.model.suite import TEST, Suite, SuiteResult
from repro.model.symptoms import TIME
from repro.model.units import Margin

ROUNDS_TO_CALL_FLAKY = 6
"""A test may then be dropped, if the sides have differed in no more than a third of its rounds."""
ROUNDS_TO_FAIL_AGAIN = 15
"""How long a test that never fails on the baseline is given to fail a second time on the candidate."""
ANY_RISE = Margin(amount=0.01, relative=False)
MORE_SCREENINGS, SCREENING_SECONDS, QUICK_SUITE_SECONDS = 11, 60, 1


def _environment_fault(test: str, *sides: SuiteTrial) -> NoValue | None:
    trials = [side.of_test(test) for side in sides] if all(side.failure(test) for side in sides) else []
    return next((unfinished(trial) for trial in trials if trial and environment_fault(trial)), None)


def _unlike_failures(test: str, *sides: SuiteTrial) -> tuple[str, str] | None:
    before, after = (side.failure(test) for side in sides)
    if not (before and after) or (before.type == after.type and len({test in s.suite.failed for s in sides}) == 1):
        return None
    return str(before), str(after)


def of_test(claim: PlannedClaim, test: str) -> PlannedClaim:
    metric = FAILED if claim.metric == FAILED else SECONDS
    return claim.model_copy(update={"across": {TEST: test}, "test": test, "metric": metric, "causes": False})


class SuiteComparison:
    def __init__(self, judge: Judge, baseline: Cell, candidate: Cell, *others: Cell) -> None:
        """`others` are further cells that a test may be judged in."""
        self._judge, self._cells = judge, (baseline, candidate)
        sides = [
            {number: SuiteTrial(trial) for number, trial in judge.evidence.trials(cell).items()}
            for cell in (baseline, candidate, *others)
        ]
        self._pairs = [(number, sides[0][number], sides[1][number]) for number in sorted(sides[0].keys() & sides[1])]
        self._of_candidate = [
            one for number, one in sorted(sides[1].items()) if self._pairs and number >= self._pairs[0][0]
        ]
        self._trials = [one for side in sides for one in side.values()]

        whole = [next((one for one in side.values() if one.suite.chosen is None), None) for side in sides[2:]]
        self._first = next((pair for _, *pair in self._pairs if pair[0].suite.chosen is None), [])
        self._first_of_others = list(filter(None, whole))

    @cached_property
    def tests(self) -> list[str]:
        """With each file that could not be collected and has no known test."""
        tests = sorted({test for one in self._first for test in one.tests})
        broken = dict.fromkeys(name for one in self._first for name in one.broken if name != COLLECTION)
        return tests + [name for name in broken if not any(holds(name, test) for test in tests)]

    @cached_property
    def _collectors(self) -> list[str]:
        """Those that fail on one side only."""
        broken = dict.fromkeys(name for one in self._first for name in one.broken if is_collector(name))
        return [name for name in broken if {one.outcome(name) for one in self._first} == {"passed", "failed"}]

    @cached_property
    def screened(self) -> dict[str, Screened]:
        found = {}
        for test in (*self._collectors, *self.tests):
            for number, before, after in self._pairs:
                if (one := before.outcome(test)) and (other := after.outcome(test)):
                    failures, fault = _unlike_failures(test, before, after), _environment_fault(test, before, after)
                    found[test] = Screened(number, one, other, failures, fault)
                    break
        return found | {
            test: Screened(one.trial.round, "passed", "failed")
            for one in reversed(self._repeats)
            for test in one.suite.failed
            if test in found and found[test].baseline == found[test].candidate == "passed"
        }

    @cached_property
    def _to_repeat(self) -> list[str] | None:
        """None for all the tests."""
        first = self._of_candidate[0].suite if self._of_candidate else Suite()
        checkouts = self._judge.scenario.program.checkouts
        before, after = (checkouts.get(environment_of(cell)) for cell in self._cells)
        if first.duration is None or not (before and after) or (before.tree, before.patch) == (after.tree, after.patch):
            return []
        return None if first.duration < QUICK_SUITE_SECONDS else sorted(first.random)

    @cached_property
    def _repeats(self) -> list[SuiteTrial]:
        return [one for one in self._of_candidate[1:] if one.suite.chosen == self._to_repeat][:MORE_SCREENINGS]

    def screen_again(self, claim: PlannedClaim) -> None:
        took = [one.trial.metrics.get("wall_seconds") for one in self._repeats]
        most = min(MORE_SCREENINGS, self._judge.scenario.rounds - 1)
        if len(took) < most and sum(one for one in took if isinstance(one, float)) < SCREENING_SECONDS:
            for one in [claim] if self._to_repeat is None else [of_test(claim, test) for test in self._to_repeat]:
                self._judge.want(one, self._cells[1])

    def stated(self, claim: PlannedClaim) -> PlannedClaim:
        """The claim, on these two cells."""
        return claim.model_copy(update={"baseline": self._cells[0], "candidate": self._cells[1]})

    def first(self, side: int) -> SuiteTrial:
        """The first run of the baseline (0) or the candidate (1)."""
        return self._first[side]

    @cached_property
    def differing(self) -> list[str]:
        return [test for test, seen in self.screened.items() if seen.differs]

    @cached_property
    def claimed(self) -> list[str]:
        """What differs, less the tests that a collector stands for."""
        return [test for test in self.differing if not any(self._stands_for(one, test) for one in self._collectors)]

    def _stands_for(self, collector: str, test: str) -> bool:
        """Not for a test that has a failure of its own on the candidate or the fix."""
        if collector == test or not holds(collector, test):
            return False
        return not any(
            one.failure(test) and collector not in one.broken for one in self._first[1:] + self._first_of_others
        )

    @cached_property
    def benchmarks(self) -> list[str]:
        timed = {test for one in self._trials for test in (*one.suite.seconds, *one.suite.untimed)}
        return [test for test in self.screened if test in timed and self.screened[test].baseline == "passed"]

    def both(self, outcome: Outcome) -> list[str]:
        return [test for test, seen in self.screened.items() if seen.baseline == seen.candidate == outcome]

    @property
    def fails_outside_tests(self) -> bool:
        """Whether only the candidate's pytest failed in a way that no test accounts for: it crashed at exit, say."""
        before, after = self._failures_outside_tests
        return bool(after and not before and self._pairs[0][2].suite.collected)

    @cached_property
    def _failures_outside_tests(self) -> list[str | None]:
        """The baseline's and the candidate's, in the runs that screen."""
        again = self._repeats if self._to_repeat is None else []
        sides = [before for _, before, _ in self._pairs[:1]], [*self._of_candidate[:1], *again]
        failures = (next(filter(None, (one.outside_tests.failure for one in side)), None) for side in sides)
        return [str(failure).partition("\n")[0] if failure else None for failure in failures]

    @property
    def always_turns_red(self) -> bool:
        """Whether pytest passed in every whole run of the baseline, and failed in every one of the candidate."""
        runs = self.whole_runs()
        return [{bool(t.failure) for t in runs.trials(cell).values()} for cell in self._cells] == [{False}, {True}]

    def with_its_failure(self, result: ClaimResult) -> ClaimResult:
        """For a claim on the whole run."""
        failure = self._failures_outside_tests[1]
        if result.metric != FAILED or result.verdict != "reproduced" or not failure:
            return result
        return result.model_copy(
            update=wording.noted([reason("fails_outside_tests", failure=failure), *result.remarks])
        )

    @property
    def is_screened(self) -> bool:
        return bool(self._first) and all(test in self.screened for test in self.tests)

    def screen(self, claim: PlannedClaim) -> Comparison | None:
        """Ask for the runs that are missing. Returns what keeps the suite from being compared, if anything does."""
        missing = [test for test in self.tests if test not in self.screened]
        if not self._pairs or missing:
            if obstacle := next(filter(None, (self._judge.obstacle(claim, cell) for cell in self._cells)), None):
                return without_figures(claim, "not_run", obstacle.because)
            for one in [of_test(claim, test) for test in missing] or [claim]:
                self._judge.want(one, *self._cells)
            return without_figures(claim, "not_run", reason("not_tried"))
        differing = (self.screened[test] for test in self.differing if test not in self._collectors)
        if self.both("passed") or any(seen.broke or "passed" in (seen.baseline, seen.candidate) for seen in differing):
            return None
        if fault := next((seen.fault for seen in self.screened.values() if seen.fault), None):
            return without_figures(claim, "not_run", fault.reason("side_skipped", side="both"), 1)
        return without_figures(claim, "inconclusive" if self.both("failed") else "not_run", self._why_no_test(), 1)

    def _why_no_test(self) -> Reason:
        last = self._pairs[0][2]
        if failing := self.both("failed"):
            failure = last.of_test(failing[0])
            because = reason("no_test_passes", test=failing[0], failure=str(failure and failure.failure))
        else:
            skipped = next(iter(last.suite.skipped.values()), None)
            because = reason("no_test_ran", why=skipped or str(last.trial.failure or "none was collected"))
        return because.model_copy(update={"remedy_data": {"log": last.trial.log or "its log"}})

    def needs_the_suite(self, test: str) -> bool:
        """Whether the sides have not differed in a later run of this test alone, and have in each run of all."""
        seen, shown = self.screened[test], dict[bool, set[bool]]()
        for number, before, after in self._pairs:
            if number > seen.round and (one := before.outcome(test)) and (other := after.outcome(test)):
                again = Screened(number, one, other)
                shown.setdefault(after.suite.chosen is None, set()).add(again.broke if seen.broke else again.mended)
        return shown.get(False) == {False} and False not in shown.get(True, ())

    def judge_test(self, stated: PlannedClaim, test: str, sampling: Sampling, fate: str | None = None) -> ClaimResult:
        """`fate` is the code of what the candidate did to the test."""
        claim, seen = of_test(self.stated(stated), test), self.screened[test]
        judge = self._judge.on(evidence_on(test, self._trials, FAILED, after_round=seen.round))
        changed = str(self.first(1).failure(test)) if fate == "test_changed" else None
        if unsure := unjudged(claim, replace(seen, changed=changed)):
            return self._result(judge, claim, unsure)
        turned = {} if seen.broke else {"baseline": claim.candidate, "candidate": claim.baseline}
        decision = self._unless_flaky(judge, worse := claim.model_copy(update=turned), seen, sampling)
        in_suite = self.needs_the_suite(test)
        if not decision.final:
            judge.want(claim.model_copy(update={"test": None}) if in_suite else claim, *self._cells)
            if not decision.comparison.rounds and seen.baseline in ("absent", "skipped"):
                because = reason("outcomes_differ", baseline=seen.baseline, candidate=seen.candidate)
                return self._result(judge, claim, without_figures(claim, "inconclusive", because, 1))
        found = decision.comparison if seen.broke else cured(decision.comparison)
        if decision.verdict == "reproduced":
            failed = next(t.failure for t in judge.evidence.trials(worse.candidate).values() if t.failure)
            fate = fate or ("test_new" if seen.baseline in ("absent", "skipped") else None)
            notes = [reason(code) for code in (fate, "test_in_suite" if in_suite else None) if code]
            notes.append(reason("test_fails" if seen.broke else "test_fixed", failure=str(failed).partition("\n")[0]))
            if test in self._collectors and (count := sum(one != test and holds(test, one) for one in self.tests)):
                notes.append(reason("stops_tests", count=count))
            said = wording.noted(notes)
            found = found.model_copy(update={key: [*value, *getattr(found, key)] for key, value in said.items()})
        return self._result(judge, claim, found, sampling)

    def _unless_flaky(self, judge: Judge, claim: PlannedClaim, seen: Screened, sampling: Sampling) -> Decision:
        pairs = whole_pairs(judge.comparator(claim).observe(judge.evidence, claim.baseline, claim.candidate).pairs)
        before, after = (int(sum(pair[side] for pair in pairs)) for side in (0, 1))
        is_dropped = len(pairs) >= ROUNDS_TO_CALL_FLAKY and 3 * (after - before) <= len(pairs)
        if not before:  # A test that never failed is worse even if it now fails seldom.
            is_dropped = not after and len(pairs) >= ROUNDS_TO_FAIL_AGAIN
            if len(pairs) >= ROUNDS_TO_FAIL_AGAIN and after:
                claim = claim.model_copy(update={"margin": ANY_RISE})
        decision = judge.so_far(judge.comparator(claim), claim.baseline, claim.candidate, sampling)
        is_steady = (before, after) == (0, len(pairs))
        if decision.verdict in ("reproduced", "not_run") or is_steady or not (decision.final or is_dropped):
            return decision
        unsure = unjudged(claim, replace(seen, reruns=(before + after, 2 * len(pairs))))
        assert unsure and unsure.because
        return Decision(wording.withdrawn(decision.comparison, unsure.because), True)

    def judge_benchmark(self, stated: PlannedClaim, test: str, sampling: Sampling) -> ClaimResult:
        claim, judge = of_test(self.stated(stated), test), self._judge.on(evidence_on(test, self._trials, TIME))
        decision = judge.compare(claim, *self._cells, sampling)
        result = self._result(judge, claim, decision.comparison, sampling)
        return result.model_copy(update={"metric": TIME, "unit": "seconds"})

    def _result(
        self, judge: Judge, claim: PlannedClaim, found: Comparison, sampling: Sampling | None = None
    ) -> ClaimResult:
        result, fix = judge.result(claim, found, expect="not_reproduced"), judge.scenario.fix
        if sampling and found.verdict == "reproduced" and fix not in (None, claim.candidate):
            return with_fix(result, judge_fix(judge, claim, sampling))
        return result

    def doubt(self, claim: PlannedClaim) -> Comparison | None:
        """Why equal outcomes say nothing: the tests did not import this side's code, say."""
        because = self.with_survived().doubt(claim, *self._cells)
        return without_figures(claim, "inconclusive", because, 1) if because else None

    def with_survived(self, *ways: str) -> Judge:
        """A judge of the whole runs, in which the failures count that a test lived through, if it passes on both sides.

        Any other test may be meant to provoke them. `ways` narrows the candidate's.
        """
        passing = set(self.both("passed"))

        def lifted(trial: Trial) -> Trial:
            is_usual = untraced(trial.cell) == self._cells[0]
            found = [
                one
                for test, failures in trial.swallowed_in_tests.items()
                for one in failures
                if is_usual or (test in passing and one.how in (ways or [one.how]))
            ]
            return (SuiteTrial(trial).outside_tests if ways else trial).model_copy(update={"swallowed": found})

        judge = self._judge.on(Evidence(map(lifted, self.whole_runs().all_trials)))
        judge.evidence.traces = {cell: list(map(lifted, trials)) for cell, trials in judge.evidence.traces.items()}
        return judge

    def judge_deaths(self, claim: PlannedClaim, sampling: Sampling) -> ClaimResult | None:
        """If a thread or a child process died in the candidate's first run alone."""
        judge = self.with_survived("thread", "child")
        first = next(iter(judge.evidence.every_trial(self._cells[1])), None)
        if not (first and FailureComparator(claim).survived(first, ordinary(judge.evidence, self._cells[0]))):
            return None
        return judge_with_fix(judge, self.stated(claim), sampling)

    def whole_runs(self, *, outside_tests: bool = False) -> Evidence:
        whole = (one for one in self._trials if one.suite.chosen is None)
        return Evidence(one.outside_tests if outside_tests else one.trial for one in whole)

    def summary(self, claims: list[ClaimResult]) -> SuiteResult:
        order: list[Verdict] = ["reproduced", "not_run", "inconclusive"]
        absent = [test for test, seen in self.screened.items() if "absent" in (seen.baseline, seen.candidate)]
        before, after = self._failures_outside_tests
        return SuiteResult(
            verdict=next((verdict for verdict in order if any(c.verdict == verdict for c in claims)), "not_reproduced"),
            tests=len(self.tests),
            passed=len(self.both("passed")),
            skipped=len(self.both("skipped")),
            failing=self.both("failed"),
            one_sided=[test for test in absent if test not in self.differing],
            repeated=0 if self._to_repeat == [] or self.differing else len(self._repeats),
            benchmarks=len(self.benchmarks),
            failure_outside_tests=before and after,
        )
