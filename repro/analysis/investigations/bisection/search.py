"""What every search over versions does: the ends, the newest, `--all`, and whether the package alone is enough."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from repro.analysis import wording
from repro.analysis.comparisons import Comparator
from repro.analysis.investigations.bisection.comparer import VersionComparer, answer, negated, settled
from repro.analysis.investigations.bisection.isolation import isolate
from repro.analysis.investigations.bisection.lineage import Lineage, Step, members
from repro.analysis.verdicts import Decision
from repro.model.lock import Lock, lock_difference
from repro.model.plan import Bisection
from repro.model.results import Isolation, Span, Transition, VersionResult

Change = Literal["broke", "fixed"]
State = Literal["good", "bad", "skipped", "untried"]


@dataclass
class Found:
    step: Step
    change: Change
    reference: int
    """The version that the change was measured against."""
    comparator: Comparator | None = None
    """If it was measured on other terms than the claim's."""
    isolation: Isolation | None = None
    notes: Sequence[str] = ()


def transition(lineage: Lineage, step: Step, change: Change, locks: Mapping[str, Lock], **found: Any) -> Transition:
    versions, numbers = lineage.versions, (lineage.index.get(step.before), step.to)
    before, after = (None if number is None else locks.get(versions[number].environment) for number in numbers)
    return Transition(
        before=step.before,
        to=versions[step.to].label,
        change=change,
        between=lineage.unjudged(step),
        title=versions[step.to].title,
        differences=lock_difference(before, after) if before and after else [],
        **found,
    )


class VersionSearch(ABC):
    """Versions are known by their place in the plan. Any method raises `Pending` when it needs more rounds."""

    def __init__(self, comparer: VersionComparer, plan: Bisection, locks: Mapping[str, Lock]) -> None:
        self.comparer, self.plan, self._locks = comparer, plan, locks
        self.lineage = Lineage(plan.versions)
        self.good, self.bad = self.lineage.index[plan.good], self.lineage.index[plan.bad]
        self.graded = comparer.comparator.graded
        self.decisions: dict[int, Decision] = {self.bad: comparer.ends}
        """Of versions against the good end."""
        self.unjudged: dict[int, Decision] = {}
        self.found: list[Found] = []
        self.gradual: list[Span] = []

    @abstractmethod
    def find_breaks(self) -> None: ...

    @abstractmethod
    def find_fix(self, newest: int) -> None: ...

    @abstractmethod
    def is_step(self, better: int, worse: int) -> bool:
        """With `--all`: whether two neighbours, one good and one bad but within the margin, are a transition."""

    def run(self) -> None:
        ends = self.comparer.ends
        settled(ends)
        if "baseline" in ends.unable or (ends.unable and not self.plan.every):
            return
        if self.plan.every:
            self._measure_all()
        elif answer(ends):
            self.find_breaks()
            later = sorted(members(self.lineage.descendants(self.bad)), reverse=True)
            self.find_fix(next(number for number in later if self.is_bad(number) is not None))
        else:
            self.is_bad(len(self.plan.versions) - 1)
        self._isolate()

    def environment(self, number: int) -> str:
        return self.plan.versions[number].environment

    def worse(self, number: int, than: int, comparator: Comparator | None = None) -> Decision:
        return self.comparer.worse(self.environment(number), self.environment(than), comparator)

    def against_good(self, number: int) -> Decision:
        if number not in self.decisions:
            self.decisions[number] = self.worse(number, self.good)
        return self.decisions[number]

    def is_bad(self, number: int) -> bool | None:
        return False if number == self.good else settled(self.against_good(number))

    def _measure_all(self) -> None:
        numbers = range(len(self.plan.versions))
        for number in numbers:
            if number != self.good:
                self.against_good(number)
        states = {number: state for number in numbers if (state := self.is_bad(number)) is not None}
        judged = sum(1 << number for number in states)
        asked = []
        for number in states:
            ancestors = self.lineage.ancestors[number] & ~(1 << number)
            nearest = [self.lineage.index[p] for p in self.lineage.parents(number) if p in self.lineage.index]
            nearest = [n for n in nearest if n in states] or list(members(ancestors & judged))[-1:]
            if nearest:
                both_ways = [(self.worse(number, n), self.worse(n, number)) for n in nearest if self.graded]
                asked.append((number, nearest, both_ways, ancestors & ~judged))
        for number, nearest, both_ways, unjudged in asked:
            moves = [[settled(decision) for decision in pair] for pair in both_ways] or [[False, False]] * len(nearest)
            parents = list(zip(nearest, moves, strict=True))
            # A merge is a transition only if it differs from every parent.
            broke = all(up or (states[number] > states[n] and self.is_step(n, number)) for n, (up, _) in parents)
            fixed = all(down or (states[number] < states[n] and self.is_step(number, n)) for n, (_, down) in parents)
            if broke or fixed:
                between = list(members(unjudged & ~self.lineage.ancestors[nearest[0]]))
                step = Step(self.plan.versions[nearest[0]].label, number, between)
                reference = self.good if states[number] != states[nearest[0]] else nearest[0]
                self.found.append(Found(step, "broke" if broke else "fixed", reference))
        if states.get(self.bad) and not any(found.change == "broke" for found in self.found):
            self.gradual.append(Span(first=self.plan.good, last=self.plan.bad, change="broke"))

    def _isolate(self) -> None:
        decisions = []

        def shows(found: Found, held: str) -> tuple[Decision, bool | None]:
            level, improves = (
                self.environment(found.reference),
                found.change == "fixed" and found.reference != self.good,
            )
            sides = (level, held) if improves else (held, level)
            decisions.append(decision := self.comparer.worse(*sides, found.comparator))
            return decision, answer(decision) if found.change == "broke" or improves else negated(answer(decision))

        for found in self.found:
            if found.step.before in self.lineage.index:
                sides = self.environment(self.lineage.index[found.step.before]), self.environment(found.step.to)
                found.isolation = isolate(self.plan.package, *sides, self._locks, partial(shows, found))
        for decision in decisions:
            settled(decision)

    def transitions(self) -> list[Transition]:
        found = sorted(self.found, key=lambda found: found.step.to)
        return [
            transition(self.lineage, one.step, one.change, self._locks, isolation=one.isolation, notes=one.notes)
            for one in found
        ]

    def version(self, number: int) -> VersionResult:
        version, ends = self.plan.versions[number], self.comparer.ends
        decision = ends if number == self.good else self.unjudged.get(number) or self.decisions.get(number)
        state: State = "untried"
        reason = None
        if decision and decision.final:
            if number == self.good:
                state = "skipped" if "baseline" in ends.unable else "good" if ends.comparison.rounds else "untried"
            elif answer(decision) is not None:
                state = "bad" if answer(decision) else "good"
            elif decision.unable != ("baseline",):
                state = "skipped"
            if state == "skipped" and decision.comparison.because:
                reason = wording.sentence(decision.comparison.because, candidate="It")
        result = VersionResult(version=version.label, title=version.title, state=state, reason=reason)
        return self.comparer.with_value(result, version.environment) if decision else result
