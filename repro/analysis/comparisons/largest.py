"""The largest value of a factor that fits in memory. Each round searches for it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from repro.analysis.comparisons.base import Compared, Rounds
from repro.analysis.comparisons.number import NumberComparator
from repro.analysis.observations import Evidence, Observation, unfinished
from repro.analysis.wording import with_remarks
from repro.model.matrix import Cell, Largest
from repro.model.metrics import MetricKind
from repro.model.plan import PlannedClaim
from repro.model.reasons import reason
from repro.model.results import Comparison
from repro.model.run import Trial


@dataclass(frozen=True)
class _SizeSearch:
    """Exactly one of these is set."""

    largest: int | None = None
    next: int | None = None
    stopped_by: Trial | None = None
    """A trial that failed in another way, or that ran out of memory at the lowest value."""


def _search_round(terms: Largest, tried: Mapping[int, Trial], hint: int | None) -> _SizeSearch:
    """Bisect, trying first the last round's answer and the step above it: two trials if nothing has changed."""
    values = range(terms.low, terms.high + 1, terms.step)
    guesses = [] if hint is None else [values.index(hint), values.index(hint) + 1]
    fits, too_large = -1, len(values)
    while too_large - fits > 1:
        index = next((guess for guess in guesses if fits < guess < too_large), (fits + too_large) // 2)
        trial = tried.get(values[index])
        if trial is None:
            return _SizeSearch(next=values[index])
        if trial.failure is None and trial.skipped is None:
            fits = index
        elif trial.failure and trial.failure.kind == "out_of_memory" and index > 0:
            too_large = index
        else:
            return _SizeSearch(stopped_by=trial)
    return _SizeSearch(largest=values[fits])


class LargestComparator(NumberComparator):
    @staticmethod
    def handles(claim: PlannedClaim) -> bool:
        return claim.largest is not None

    @property
    def kind(self) -> MetricKind:
        return MetricKind("higher", follows_seed=False, follows_worker=False)

    @property
    def terms(self) -> Largest:
        assert self.claim.largest
        return self.claim.largest

    def trials(self, evidence: Evidence, cell: Cell) -> list[Trial]:
        return evidence.trials_across(self.terms.factor, cell)

    def next_trial(self, evidence: Evidence, cell: Cell, number: int) -> Cell | None:
        value = self._searches(evidence, cell, number)[number].next
        return None if value is None else cell | {self.terms.factor: value}

    def values(self, evidence: Evidence, cell: Cell) -> dict[int, Observation]:
        searches = self._searches(evidence, cell, evidence.last_round)
        return {number: _outcome(search) for number, search in searches.items() if search.next is None}

    def observe(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> Rounds:
        before, after = self.values(evidence, baseline), self.values(evidence, candidate)
        pairs = [(before[number], seen) for number, seen in after.items() if number in before]
        return Rounds(pairs, [seen for number, seen in after.items() if number not in before])

    def described(self, case: Compared[Any]) -> Comparison:
        may_be_higher = case.found.verdict == "reproduced" and fits_at_the_top(case)
        return with_remarks(case.found, reason("may_be_higher")) if may_be_higher else case.found

    def _searches(self, evidence: Evidence, cell: Cell, last: int) -> dict[int, _SizeSearch]:
        tried: dict[int, dict[int, Trial]] = defaultdict(dict)
        for trial in self.trials(evidence, cell):
            if isinstance(value := trial.cell.get(self.terms.factor), int):
                tried[trial.round][value] = trial
        searches, hint = {}, None
        for number in range(1, last + 1):
            searches[number] = _search_round(self.terms, tried[number], hint)
            hint = searches[number].largest or hint
        return searches


def _outcome(search: _SizeSearch) -> Observation:
    if search.largest is not None:
        return float(search.largest)
    stopped = search.stopped_by and unfinished(search.stopped_by)
    assert stopped
    return stopped


def fits_at_the_top(case: Compared[LargestComparator]) -> bool:
    terms = case.comparator.terms
    return case.found.baseline is not None and case.found.baseline + terms.step > terms.high
