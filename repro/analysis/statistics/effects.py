"""How much worse the candidate is over some rounds, on the scale that suits the claim and its values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from repro.analysis.statistics.intervals import TRIM, Estimate, Sampling, centre, mean_interval
from repro.analysis.statistics.sequential import median_interval, rounds_to_separate, separation_chance
from repro.model.plan import PlannedClaim
from repro.model.reasons import Reason, reason
from repro.model.results import Interval


@dataclass(frozen=True)
class Effect:
    """Positive is worse, whichever way the metric runs. Ratios are held as logarithms."""

    estimate: Estimate
    limit: float
    """The margin on the same scale."""
    logarithmic: bool
    margin: float
    baseline: float
    candidate: float
    untrimmed: float
    """What the rounds show when each counts in full. Beyond the margin, it rules out `not_reproduced`."""
    degenerate: bool = False
    """The rounds vary, but trimming left no spread, so the interval's zero width means nothing yet."""
    remarks: tuple[Reason, ...] = ()

    def shown(self, claim: PlannedClaim) -> dict[str, Any]:
        """As `Comparison` states it: candidate / baseline, or candidate - baseline."""

        def show(value: float) -> float | None:
            value = value if claim.better == "lower" else -value
            if not math.isfinite(value) or (self.logarithmic and value > 700):
                return None
            return math.exp(value) if self.logarithmic else value + 0.0

        ends = (show(self.estimate.low), show(self.estimate.high))
        interval: Interval = ends if claim.better == "lower" else (ends[1], ends[0])
        return {
            **scale_of(claim, self.margin, ratio=self.logarithmic),
            "effect": show(self.estimate.centre),
            "interval": interval,
            "baseline": self.baseline,
            "candidate": self.candidate,
        }


def scale_of(claim: PlannedClaim, margin: float, *, ratio: bool) -> dict[str, Any]:
    worse = margin if claim.better == "lower" else -margin
    return {"margin": margin, "scale": "ratio" if ratio else "difference", "threshold": 1 + worse if ratio else worse}


@dataclass(frozen=True)
class Scaled:
    """Both sides' values on a scale where higher is worse and the margin is a difference, so one test serves all."""

    baseline: list[float]
    candidate: list[float]
    limit: float
    margin: float
    logarithmic: bool = False
    remarks: tuple[Reason, ...] = ()

    def excess(self, worse: float) -> float:
        """How far past the margin. A constant that is exactly the margin must not pass it by a rounding error."""
        return 0.0 if math.isclose(worse, self.limit, rel_tol=1e-9) else worse - self.limit

    def excesses(self) -> list[float]:
        return [self.excess(c - b) for b, c in zip(self.baseline, self.candidate, strict=True)]


def scaled(claim: PlannedClaim, pairs: Sequence[tuple[float, float]], trim: float) -> Scaled:
    sign, margin = 1 if claim.better == "lower" else -1, claim.margin.amount
    if claim.margin.relative and all(b > 0 and c > 0 for b, c in pairs):
        logs = [sign * math.log(b) for b, _ in pairs], [sign * math.log(c) for _, c in pairs]
        return Scaled(*logs, sign * math.log1p(sign * margin), margin, logarithmic=True)
    candidate = [sign * c for _, c in pairs]
    if not claim.margin.relative:
        return Scaled([sign * b for b, _ in pairs], candidate, margin, margin)
    # Each round's margin is a share of its own baseline. The baseline is moved by what that differs from the average.
    limit = margin * centre([abs(b) for b, _ in pairs], trim)
    remark = reason("not_positive", margin=str(claim.margin)) if limit else reason("zero_baseline")
    return Scaled([sign * b + (margin * abs(b) - limit) for b, _ in pairs], candidate, limit, limit, remarks=(remark,))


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
