"""What the comparisons of an unedited program's symptoms share."""

import math
from dataclasses import replace

from repro.analysis.comparisons.base import Comparator
from repro.analysis.comparisons.number import NumberComparator
from repro.analysis.comparisons.rate import RateComparator
from repro.analysis.observations import Evidence, unfinished
from repro.analysis.statistics.intervals import Estimate, Sampling
from repro.model.matrix import Cell
from repro.model.plan import PlannedClaim, Program
from repro.model.run import Trial
from repro.model.units import Margin

RATE_MARGIN = Margin(amount=0.25, relative=False)
"""One round that differs rules out `not_reproduced`, so the margin only sets how many rounds a verdict takes."""


def all_trials(evidence: Evidence, cell: Cell) -> list[Trial]:
    return [trial for repeats in evidence.repeats(cell).values() for trial in repeats]


def finished_trials(evidence: Evidence, cell: Cell) -> list[Trial]:
    return [trial for trial in all_trials(evidence, cell) if not unfinished(trial)]


def prints_itself(claim: PlannedClaim, evidence: Evidence, *cells: Cell) -> bool:
    """A metric of a symptom's name that the script prints itself comes first."""
    return any(claim.metric in trial.metrics for cell in cells for trial in all_trials(evidence, cell))


def _lowest_rate(events: int, rounds: int, alpha: float) -> float:
    """The lower end of Robbins's (1970) confidence sequence for a rate, which holds at every round at once."""
    from scipy.special import xlogy

    low, high, ways = 0.0, events / rounds, math.log((rounds + 1) * math.comb(rounds, events))
    for _ in range(30):
        rate = (low + high) / 2
        likely = ways + xlogy(events, rate) + xlogy(rounds - events, 1 - rate) > math.log(alpha)
        low, high = (low, rate) if likely else (rate, high)
    return low


class SymptomRateComparator(RateComparator):
    """How often a round shows the symptom."""

    unit = "rate"

    @property
    def needs_new_workers(self) -> bool:
        return False

    def estimate(self, worse: int, better: int, pairs: int, sampling: Sampling, rounds: int) -> Estimate:
        """The baseline never differs from itself, so the candidate's rate is the whole effect."""
        both_sides = super().estimate(worse, better, pairs, sampling, rounds)
        return replace(both_sides, low=_lowest_rate(worse, pairs, sampling.share))

    def parts(self, evidence: Evidence, baseline: Cell, candidate: Cell, program: Program) -> list[Comparator]:
        if prints_itself(self.claim, evidence, baseline, candidate):
            return [NumberComparator(self.claim)]
        return [self.with_claim(margin=RATE_MARGIN, better="lower") if self.claim.margin.relative else self]
