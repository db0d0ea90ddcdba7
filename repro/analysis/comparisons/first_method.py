"""The tests of method 1. Runs of release 0.1.0 stopped when these decided, so only these give their verdicts."""

import math
from collections.abc import Sequence
from typing import Any

from repro.analysis.comparisons.base import Comparator, Compared, Rounds
from repro.analysis.comparisons.largest import LargestComparator
from repro.analysis.comparisons.number import NumberComparator
from repro.analysis.comparisons.rate import FailureComparator
from repro.analysis.observations import Evidence
from repro.analysis.statistics.effects import Effect, scaled
from repro.analysis.statistics.intervals import (
    Estimate,
    Sampling,
    centre,
    mean_interval,
    rate_below,
    rate_difference,
    trimmed,
)
from repro.model.matrix import Cell
from repro.model.results import Comparison


class _FixedLooks(Comparator):
    """The first look that decides is the verdict."""

    def looks(self, sampling: Sampling, rounds: int) -> Sequence[int]:
        return [look for look in sampling.looks if look <= rounds]

    def rounds_to_clear(self, sampling: Sampling) -> int:
        return sampling.to_clear


class _TrimmedMean(_FixedLooks, NumberComparator):
    no_value_is_worse = False

    def effect(self, pairs: Sequence[tuple[float, float]], sampling: Sampling, rounds: int, against: int = 0) -> Effect:
        values, alpha = scaled(self.claim, pairs, self.trim), sampling.alpha(rounds)
        excesses = values.excesses()
        kept = trimmed(excesses, self.trim)
        agreeing = sum((value > 0) == (kept[0] > 0) for value in excesses)
        convincing = agreeing == len(excesses) or rate_below(agreeing, len(excesses), alpha) > 0.5
        baseline, candidate = (centre(side, self.trim) for side in zip(*pairs, strict=True))
        return Effect(
            mean_interval(excesses + [-math.inf] * against, alpha, self.trim).shifted(values.limit),
            values.limit,
            values.logarithmic,
            values.margin,
            baseline,
            candidate,
            untrimmed=centre(excesses, 0) + values.limit,
            degenerate=kept[0] == kept[-1] and not convincing,
            remarks=values.remarks,
        )

    def narrowed(self, evidence: Evidence, found: Comparison) -> Comparator:
        return self


class FirstNumber(_TrimmedMean):
    @property
    def gains_from_repeats(self) -> bool:
        return False

    def observe(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> Rounds:
        return Comparator.observe(self, evidence, baseline, candidate)

    def described(self, case: Compared[Any]) -> Comparison:
        return case.found


class FirstLargest(_TrimmedMean, LargestComparator):
    pass


class FirstFailure(_FixedLooks, FailureComparator):
    def estimate(self, worse: int, better: int, pairs: int, sampling: Sampling, rounds: int) -> Estimate:
        return rate_difference(worse, better, pairs, sampling.alpha(rounds), sampling.share)


COMPARATORS: tuple[type[Comparator], ...] = (FirstLargest, FirstFailure, FirstNumber)
