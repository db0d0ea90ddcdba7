"""From which step two sides' curves stay apart."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from repro.analysis.statistics.intervals import mean_interval
from repro.model.matrix import Better
from repro.model.observed import Value

Curve = list[tuple[float, Value]]
ERROR_RATE = 0.01
"""For each step, on one side."""
MOST_STEPS = 2000


def points_of(curve: Curve) -> Iterator[tuple[tuple[float, int], Value]]:
    """Each value, by its step and by how often that step has come."""
    times = Counter[float]()
    for step, value in curve:
        times[step] += 1
        yield (step, times[step]), value


def parts_at(rounds: Sequence[tuple[Curve, Curve]], better: Better) -> int | float | None:
    """The step after which the candidate is worse at the most steps, less those at which it is not.

    A step counts as worse if a t interval for the rounds' differences lies beyond zero. So one step that chance puts
    on the wrong side moves the answer by one step at most.
    """
    sign, gaps = 1 if better == "lower" else -1, defaultdict(list)
    for baseline, candidate in rounds:
        before = dict(points_of(baseline))
        for point, after in points_of(candidate):
            if not isinstance(value := before.get(point, ""), str):
                gaps[point].append(math.inf if isinstance(after, str) else sign * _relative(value, after))
    points = list(gaps)[:: 1 + len(gaps) // MOST_STEPS]
    gains = list(accumulate(1 if _is_worse(gaps[point]) else -1 for point in reversed(points)))
    if len(points) < 2 or max(gains) <= 0:
        return None
    step = points[-1 - gains.index(max(gains))][0]
    return int(step) if step == int(step) else step


def _relative(before: float, after: float) -> float:
    return (after - before) / (abs(after) + abs(before)) if after != before else 0.0


def _is_worse(gaps: list[float]) -> bool:
    if math.inf in gaps:
        return True
    return mean_interval(gaps, ERROR_RATE, 0).low > 0
