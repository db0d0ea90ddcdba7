"""How much worse the candidate is over some rounds, on the scale that suits the claim and its values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from repro.analysis.statistics.intervals import Estimate, centre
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
