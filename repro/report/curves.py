"""Learning curves: the median over rounds, in a band from the lowest value to the highest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from repro.model.run import Trial
from repro.report.axes import Axis

MOST_POINTS = 120


@dataclass(frozen=True)
class Spread:
    """One cell's curve of one metric."""

    points: list[tuple[float, float, float, float]]
    """Step, lowest, median, highest."""
    trials: int
    not_finite: int
    """Points that cannot be drawn. The chart must say that they are there."""


@dataclass(frozen=True)
class DrawnCurve:
    side: str
    spread: Spread
    middle: str
    band: str
    """Both are SVG points, from 0 to 100 each way."""


@dataclass(frozen=True)
class Chart:
    metric: str
    lines: list[DrawnCurve]
    log: bool
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def spread(trials: Sequence[Trial], metric: str) -> Spread:
    """A long curve is thinned by pooling neighbouring steps, so that the band still holds every value."""
    by_step: dict[float, list[float]] = {}
    not_finite = 0
    curves = [trial.curves[metric] for trial in trials if metric in trial.curves]
    for curve in curves:
        for step, value in curve:
            if isinstance(value, str) or not math.isfinite(value) or not math.isfinite(step):
                not_finite += 1
            else:
                by_step.setdefault(step, []).append(value)
    steps, points = sorted(by_step), []
    stride = math.ceil(len(steps) / MOST_POINTS) or 1
    for start in range(0, len(steps), stride):
        pool = steps[start : start + stride]
        values = [value for step in pool for value in by_step[step]]
        points.append((pool[len(pool) // 2], min(values), median(values), max(values)))
    return Spread(points, len(curves), not_finite)


def chart(metric: str, baseline: Spread, candidate: Spread) -> Chart | None:
    """None if neither side has a line to draw."""
    if max(len(baseline.points), len(candidate.points)) < 2:
        return None
    points = baseline.points + candidate.points
    x = Axis.around(point[0] for point in points)
    y = Axis.around((value for point in points for value in point[1:]), log_beyond=50)

    def trace(side: Spread, column: int) -> list[str]:
        return [f"{x.at(point[0]):g},{y.down(point[column]):g}" for point in side.points]

    lines = [
        DrawnCurve(name, side, " ".join(trace(side, 2)), " ".join(trace(side, 3) + trace(side, 1)[::-1]))
        for name, side in (("baseline", baseline), ("candidate", candidate))
    ]
    return Chart(metric, lines, y.log, x.labels(), [(round(100 - at, 2), text) for at, text in y.labels(metric)])
