"""Intervals for how far a number lies past its margin: in the typical round, or on average."""

import math
from collections.abc import Sequence
from statistics import fmean

from repro.analysis.statistics.effects import Scaled
from repro.analysis.statistics.intervals import TRIM, Estimate, Sampling, mean_interval
from repro.analysis.statistics.sequential import median_interval, rounds_to_separate, separation_chance

_FOR_SEPARATION = 0.3
_FOR_BAD_SEEDS = 0.1
"""Parts of a comparison's error rate. The sign test has the rest."""
_WITH_NO_EFFECT = 0.2
"""A regression where nothing changed at all may be reported this much of the error rate: 1% beside 5%."""


def fewest_rounds(sampling: Sampling) -> int:
    """Before which no values that vary can decide anything."""
    return rounds_to_separate(_FOR_SEPARATION * sampling.share)


def typical_excess(values: Scaled, sampling: Sampling, against: int = 0) -> Estimate:
    """The median. `against` more rounds count as the best possible for the candidate."""
    excesses, fewest = values.excesses() + [-math.inf] * against, fewest_rounds(sampling)
    alpha = sampling.share * (1 - _FOR_BAD_SEEDS) - separation_chance(fewest)
    median = median_interval(excesses, alpha, sampling.budget)
    low, high = median.low, median.high
    if not against and (share := _share_for_separation(values, sampling)):
        # The rank-sum test is exact if both sides have the same kind of noise, and the t interval if noise is normal.
        trimmed = mean_interval(excesses, share, TRIM)
        low = max(low, min(trimmed.low, values.excess(min(values.candidate) - max(values.baseline))))
        high = min(high, max(trimmed.high, values.excess(max(values.candidate) - min(values.baseline))))
    if low > 0 and len(excesses) >= fewest:
        # Where noise is far wider than the margin, no effect looks much like one on the margin.
        cautious = mean_interval(excesses, _WITH_NO_EFFECT * sampling.share, TRIM).low
        low = low if cautious > -values.limit else cautious
    return Estimate(median.centre, low, high)


def _share_for_separation(values: Scaled, sampling: Sampling) -> float:
    """Zero if there are too few rounds. In a budget too small for the sign test, this test has all the error rate."""
    rounds = len(values.baseline)
    if rounds >= fewest_rounds(sampling):
        return _FOR_SEPARATION * sampling.share
    constant = len(set(values.baseline)) == len(set(values.candidate)) == 1
    enough = constant or separation_chance(rounds) <= sampling.share
    return sampling.share if rounds >= sampling.budget and enough else 0


def mean_excess(values: Scaled, alpha: float, against: int = 0) -> Estimate:
    """Student's interval. It shows an effect only if an exact test agrees that the sides differ."""
    excesses = values.excesses() + [-math.inf] * against
    found = mean_interval(excesses, alpha, 0)
    if found.low > 0 and not _mostly_worse([excess + values.limit for excess in excesses], alpha):
        return Estimate(found.centre, -values.limit, found.high)
    return found


def bad_seeds_excess(values: Scaled, sampling: Sampling, against: int = 0) -> Estimate:
    """The mean, for one last test when the budget is spent."""
    return mean_excess(values, _FOR_BAD_SEEDS * sampling.share, against)


def _mostly_worse(differences: Sequence[float], alpha: float) -> bool:
    """Two sign tests: on all rounds, and on those that differ most in either direction."""
    from scipy import special

    for least in (0, fmean(map(abs, differences))):
        worse, better = sum(d > least for d in differences), sum(d < -least for d in differences)
        if worse and special.bdtr(better, worse + better, 0.5) <= alpha / 2:
            return True
    return False


def has_bad_seeds(values: Scaled) -> bool:
    """Whether some round is far worse than any is better. Noise that both sides share goes both ways."""
    differences = [excess + values.limit for excess in values.excesses()]
    return max(differences) > max(values.limit, -2 * min(differences))
