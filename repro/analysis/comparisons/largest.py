"""The largest value of a factor that fits in memory. Each round searches for it."""

from collections import defaultdict

from repro.analysis.comparisons.base import Rounds
from repro.analysis.comparisons.number import NumberComparator
from repro.analysis.comparisons.reviews import with_remarks, withdrawn
from repro.analysis.largest import Search, search_round
from repro.analysis.observations import Evidence, Observation, unfinished
from repro.model.matrix import Cell, Largest
from repro.model.metrics import MetricKind
from repro.model.plan import PlannedClaim, Program
from repro.model.reasons import reason
from repro.model.results import Comparison
from repro.model.run import Trial


class LargestComparator(NumberComparator):
    @staticmethod
    def handles(claim: PlannedClaim) -> bool:
        return claim.largest is not None

    @property
    def kind(self) -> MetricKind:
        return MetricKind("higher", follows_seed=False, follows_worker=False)

    @property
    def _terms(self) -> Largest:
        assert self.claim.largest
        return self.claim.largest

    def trials(self, evidence: Evidence, cell: Cell) -> list[Trial]:
        return evidence.trials_across(self._terms.factor, cell)

    def next_trial(self, evidence: Evidence, cell: Cell, number: int) -> Cell | None:
        value = self._searches(evidence, cell, number)[number].next
        return None if value is None else cell | {self._terms.factor: value}

    def values(self, evidence: Evidence, cell: Cell) -> dict[int, Observation]:
        searches = self._searches(evidence, cell, evidence.last_round)
        return {number: _outcome(search) for number, search in searches.items() if search.next is None}

    def observe(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> Rounds:
        before, after = self.values(evidence, baseline), self.values(evidence, candidate)
        pairs = [(before[number], seen) for number, seen in after.items() if number in before]
        return Rounds(pairs, [seen for number, seen in after.items() if number not in before])

    def reviewed(self, found: Comparison, rounds: Rounds, program: Program) -> Comparison:
        if found.baseline is None or found.baseline + self._terms.step <= self._terms.high:
            return found
        if found.verdict == "reproduced":
            return with_remarks(found, reason("may_be_higher"))
        return withdrawn(found, reason("top_of_search"))

    def _searches(self, evidence: Evidence, cell: Cell, last: int) -> dict[int, Search]:
        tried: dict[int, dict[int, Trial]] = defaultdict(dict)
        for trial in self.trials(evidence, cell):
            if isinstance(value := trial.cell.get(self._terms.factor), int):
                tried[trial.round][value] = trial
        searches, hint = {}, None
        for number in range(1, last + 1):
            searches[number] = search_round(self._terms, tried[number], hint)
            hint = searches[number].largest or hint
        return searches


def _outcome(search: Search) -> Observation:
    if search.largest is not None:
        return float(search.largest)
    stopped = search.stopped_by and unfinished(search.stopped_by)
    assert stopped
    return stopped
