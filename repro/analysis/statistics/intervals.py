"""Confidence intervals, and the schedule of looks that keeps them valid when sampling stops early."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

ERROR_RATE = 0.05
TRIM = 0.2
ROUNDS_TO_CLEAR = 8
"""`not_reproduced` takes at least this many, so that rare bad seeds have a chance to show."""
FIRST_LOOK = 5
_FIRST_LOOKS = (FIRST_LOOK, 8, 12, 20, 30, 50, 80)
_WEIGHTS = {5: 2, 8: 4, 12: 2}
"""Most claims are decided early, so the early looks get more of the error rate."""


@dataclass(frozen=True)
class Sampling:
    """How one comparison spends its share of the error rate."""

    family: float
    """How many comparisons share the error rate."""
    budget: int
    to_clear: int = ROUNDS_TO_CLEAR

    @cached_property
    def looks(self) -> tuple[int, ...]:
        """The numbers of rounds after which a decision may be made."""
        looks = list(_FIRST_LOOKS)
        while looks[-1] < self.budget:
            looks.append(looks[-1] * 3 // 2)
        return (*(look for look in looks if look < self.budget), self.budget)

    @property
    def share(self) -> float:
        """Bonferroni over comparisons. The truth lies on one side of the margin, so only one end can mislead."""
        return ERROR_RATE / self.family

    def alpha(self, rounds: int) -> float:
        """The error allowed to each end of the interval at this look: Bonferroni again, with weights."""
        return self.share * _WEIGHTS.get(rounds, 1) / sum(_WEIGHTS.get(look, 1) for look in self.looks)


@dataclass(frozen=True)
class Estimate:
    centre: float
    low: float
    high: float

    def shifted(self, by: float) -> "Estimate":
        return Estimate(self.centre + by, self.low + by, self.high + by)


@cache
def _t_quantile(freedom: int, alpha: float) -> float:
    from scipy import special  # On first use: it would double the start of a command that judges nothing.

    return -float(special.stdtrit(freedom, alpha))


def trimmed(values: Sequence[float], trim: float) -> list[float]:
    cut = int(len(values) * trim)
    return sorted(values)[cut : len(values) - cut]


def centre(values: Sequence[float], trim: float) -> float:
    kept = trimmed(values, trim)
    return kept[0] if kept[0] == kept[-1] else sum(value / len(kept) for value in kept)


def mean_interval(values: Sequence[float], alpha: float, trim: float) -> Estimate:
    """Tukey and McLaughlin's interval for a trimmed mean. With no trimming it is Student's.

    The same as scipy.stats.mstats.trimmed_mean_ci, which costs a second to import and a millisecond a call.
    """
    kept, middle = trimmed(values, trim), centre(values, trim)
    if len(kept) < 2 or not math.isfinite(middle):
        return Estimate(middle, -math.inf, math.inf)
    cut = (len(values) - len(kept)) // 2
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = centre(winsorised, 0)
    spread = math.hypot(*(value - mean for value in winsorised)) / math.sqrt(len(values) - 1)
    half = _t_quantile(len(kept) - 1, alpha) * spread / ((1 - 2 * trim) * math.sqrt(len(values)))
    return Estimate(middle, middle - half, middle + half)


def rate_above(events: int, rounds: int, alpha: float) -> float:
    """Clopper and Pearson's exact upper bound on a rate."""
    if events >= rounds:
        return 1.0
    if not events:  # A sure failure, and one that never comes, then need no import.
        return -math.expm1(math.log(alpha) / rounds)
    from scipy import special

    return float(special.betaincinv(events + 1, rounds - events, 1 - alpha))


def rate_below(events: int, rounds: int, alpha: float) -> float:
    return 1 - rate_above(rounds - events, rounds, alpha)


def rate_difference(only_candidate: int, only_baseline: int, rounds: int, alpha: float, share: float) -> Estimate:
    """An exact interval for a paired difference of rates, from the rounds in which just one side failed."""
    low = rate_below(only_candidate, rounds, alpha / 2) - rate_above(only_baseline, rounds, alpha / 2)
    high = rate_above(only_candidate, rounds, alpha / 2) - rate_below(only_baseline, rounds, alpha / 2)
    if not only_candidate:
        # A run with no failure at a later look had none at an earlier one, so looking again costs nothing.
        high = rate_above(0, rounds, share)
    return Estimate((only_candidate - only_baseline) / rounds, low, high)
