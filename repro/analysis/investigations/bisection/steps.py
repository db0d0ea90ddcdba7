"""Find the steps that account for the difference between two versions: screen cheaply, then confirm in full."""

import math
from collections.abc import Mapping

from repro.analysis.comparisons import Comparator
from repro.analysis.investigations.bisection.comparer import VersionComparer, settled
from repro.analysis.investigations.bisection.lineage import Step
from repro.analysis.investigations.bisection.screening import Screen
from repro.analysis.investigations.bisection.search import Change, Found, VersionSearch
from repro.analysis.verdicts import Decision
from repro.model.lock import Lock
from repro.model.plan import Bisection
from repro.model.results import Comparison, Span, VersionResult
from repro.model.units import Margin

MOST_MISSES = 3
"""After this many steps that were not confirmed, what is left is taken to be gradual."""
ROUNDS_AFTER_STEP, ROUNDS_AFTER_MISS = 20, 50
"""The most for asking whether a part of the range is worth searching. After a miss, the answer depends on it."""


class StepSearch(VersionSearch):
    def __init__(self, comparer: VersionComparer, plan: Bisection, locks: Mapping[str, Lock]) -> None:
        super().__init__(comparer, plan, locks)
        self._screened: dict[int, bool] = {}
        """Whether each was nearer to the worse end, when it was first screened."""
        self._misses = 0

    def find_breaks(self) -> None:
        ends = self.comparer.ends.comparison
        self._explain(self.good, self.bad, "broke", ends, self.good, self._for_most_of(ends))

    def find_fix(self, newest: int) -> None:
        if newest == self.bad:
            return
        self._misses, ends = 0, self.comparer.ends.comparison
        if not self.is_bad(newest):
            self._explain(self.bad, newest, "fixed", ends, self.good, self._for_most_of(ends))
            return
        improved = self.graded and _leaves_more(ends, self.against_good(newest).comparison)
        if improved and settled(whole := self.worse(self.bad, newest)):
            self._explain(self.bad, newest, "fixed", whole.comparison, newest)

    def is_step(self, better: int, worse: int) -> bool:
        if not self.graded:
            return True
        margin = self.comparer.claim.margin
        halved = self.comparer.comparator.with_claim(margin=margin.model_copy(update={"amount": margin.amount / 2}))
        return bool(settled(self.worse(worse, better, halved)))

    def _explain(
        self, first: int, last: int, change: Change, whole: Comparison, better: int, terms: Comparator | None = None
    ) -> None:
        """`last` differs from `first`. `whole` is the worse of the two against `better`, which has the better level."""
        known, spans = len(self.found), len(self.gradual)
        step = self._screen(first, last, change, better)
        before = self.lineage.index.get(step.before, first)
        if self.comparer.presumes and not self.found:
            decision = self.comparer.surely_worse(self.environment(step.to), self.environment(before))
        else:
            decision = self._changed(before, step.to, change, terms)
        if settled(decision) is None and decision.unable and decision.comparison.baseline is None and before != first:
            before = first  # A parent from outside the range, which cannot be built or run.
            decision = self._changed(before, step.to, change, terms)
        if confirmed := settled(decision):
            self.found.append(Found(step, change, before, terms, notes=decision.comparison.notes))
            if not (self.graded and _leaves_more(whole, decision.comparison)):
                return
        else:
            self._misses += 1
        rounds = ROUNDS_AFTER_STEP if self.found else ROUNDS_AFTER_MISS
        for start, end in ((first, before), (step.to, last)):
            rises = not self.lineage.ancestors[start] >> end & 1
            if rises and self._misses < MOST_MISSES and settled(part := self._rest(start, end, change, rounds)):
                self._explain(start, end, change, part.comparison, start if change == "broke" else end)
        if not confirmed and len(self.found) == known:
            labels = [self.plan.versions[number].label for number in (first, last)]
            self.gradual[spans:] = [Span(first=labels[0], last=labels[1], change=change)]

    def _screen(self, first: int, last: int, change: Change, better: int) -> Step:
        ends = self.environment(better), self.environment(last if change == "broke" else first)
        screen = Screen(self.comparer, *ends)

        def has_change(number: int) -> bool | None:
            glance = None if self._misses else self.comparer.glance(self.environment(number), *ends)
            guess = screen.nearer_to_worse(self.environment(number)) if glance is None else glance
            if isinstance(guess, Decision):
                self.unjudged[number] = guess
                return None
            self._screened.setdefault(number, guess)
            return guess == (change == "broke")

        # A commit that never had the bug is good without being the fix.
        breaks = [found.step.to for found in self.found if found.change == "broke"]
        among = self.lineage.descendants(min(breaks, default=self.bad)) if change == "fixed" else -1
        return self.lineage.first_with(first, last, has_change, among | 1 << last)

    def _changed(self, earlier: int, later: int, change: Change, terms: Comparator | None = None) -> Decision:
        return self.worse(later, earlier, terms) if change == "broke" else self.worse(earlier, later, terms)

    def _rest(self, earlier: int, later: int, change: Change, rounds: int) -> Decision:
        worse, better = (later, earlier) if change == "broke" else (earlier, later)
        return self.comparer.briefly_worse(self.environment(worse), self.environment(better), rounds)

    def _for_most_of(self, whole: Comparison) -> Comparator | None:
        """A step that makes over half of the difference between the ends counts, even if it is within the margin."""
        margin = self.comparer.claim.margin
        if whole.effect is None or margin.relative != (whole.scale == "ratio"):
            return None
        half = abs(math.sqrt(whole.effect) - 1) if margin.relative else abs(whole.effect) / 2
        if half >= margin.amount:
            return None
        return self.comparer.comparator.with_claim(margin=Margin(amount=half, relative=margin.relative))

    def version(self, number: int) -> VersionResult:
        result = super().version(number)
        if result.state != "untried" or number not in self._screened:
            return result
        state = "bad" if self._has_regression(number) else "good"
        return self.comparer.with_value(
            result.model_copy(update={"state": state, "screened": True}), self.environment(number)
        )

    def _has_regression(self, number: int) -> bool:
        """By the confirmed steps that a screened version comes after, where there are any."""
        if not self.found or self.gradual:
            return self._screened[number]
        passed = [found for found in self.found if self.lineage.ancestors[number] >> found.step.to & 1]
        fixes = [found for found in self.found if found.change == "fixed"]
        cured = any(decision.verdict == "not_reproduced" for decision in self.decisions.values())
        return bool(passed) and not (cured and fixes and max(fixes, key=lambda found: found.step.to) in passed)


def _leaves_more(whole: Comparison, part: Comparison) -> bool:
    """Whether `whole` may hold another step beside `part`. Both are estimates, so half the margin is enough."""
    if whole.effect is None or part.effect is None:
        return False
    if whole.scale != part.scale:
        return True
    sizes = [whole.effect, part.effect, whole.threshold]
    total, explained, margin = (abs(math.log(size) if whole.scale == "ratio" and size else size) for size in sizes)
    return total - explained > margin / 2
