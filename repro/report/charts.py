"""The page's charts. Positions are percentages, so a chart fits any width while its text keeps its size."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from repro.model.matrix import Better
from repro.model.results import BisectionResult, ClaimResult, Comparison, VersionResult
from repro.model.run import Trial
from repro.report import figures, words
from repro.report.grouping import Some, grouped

_EDGE = 1e300
_PADDING = 0.06


def finite(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None and math.isfinite(value)]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    """The ends; as powers of ten if `log`."""
    log: bool

    @classmethod
    def around(cls, values: Iterable[float | None], log_beyond: float = math.inf) -> "Axis":
        """Logarithmic if the values are positive and the largest is over `log_beyond` times the smallest."""
        known = [max(-_EDGE, min(_EDGE, value)) for value in finite(values)] or [0.0]
        low, high = min(known), max(known)
        log = low > 0 and high > low * log_beyond
        if log:
            low, high = math.log10(low), math.log10(high)
        least = max(abs(low), abs(high)) * 1e-6
        room = (
            (high - low) * _PADDING
            if high - low > max(least, 1 / _EDGE)
            else max(abs(high) * 0.1, 1e-12)
            if high
            else 1
        )
        return cls(low - room, high + room, log)

    def at(self, value: float) -> float:
        """From 0 to 100. What lies off the axis is put at its end."""
        if self.log:
            value = math.log10(value) if value > 0 else self.low
        return round(max(0.0, min(100.0, 100 * (value - self.low) / (self.high - self.low))), 2)

    def down(self, value: float) -> float:
        """As `at`, from the top."""
        return round(100 - self.at(value), 2)

    def ticks(self, most: int = 5) -> list[float]:
        """Round values on the axis."""
        if not self.log:
            return _round_steps(self.low, self.high, most)
        powers = range(max(-307, math.floor(self.low)), min(307, math.ceil(self.high)) + 1)
        for leads in ((1, 2, 5), (1, 3), (1,)):
            ticks = [lead * 10.0**power for power in powers for lead in leads]
            ticks = [tick for tick in ticks if self.low <= math.log10(tick) <= self.high]
            if len(ticks) <= most:
                break
        if len(ticks) < 2 and self.high - self.low < 1:
            return _round_steps(10**self.low, 10**self.high, most)
        return ticks[:: math.ceil(len(ticks) / most) or 1]

    def labels(self, metric: str = "", most: int = 5) -> list[tuple[float, str]]:
        """Each tick's position and text, with as many digits as tell the ticks apart."""
        scale = 1.0 if self.log else figures.unit_of(metric, max(abs(self.low), abs(self.high)))[0]
        in_units = self if self.log else Axis(self.low / scale, self.high / scale, False)
        ticks = [tick * scale for tick in in_units.ticks(most)]
        for digits in range(3, 12):
            texts = [figures.quantity(tick, metric, digits) if tick else "0" for tick in ticks]
            if all(math.isclose(float(f"{tick / scale:.{digits}g}"), tick / scale, rel_tol=1e-12) for tick in ticks):
                break
        return [(self.at(tick), text) for tick, text in zip(ticks, texts, strict=True)]


def _round_steps(low: float, high: float, most: int) -> list[float]:
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    for step in (power, 2 * power, 5 * power, 10 * power, 20 * power):
        multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
        if len(multiples) <= most:
            break
    return [multiple * step for multiple in multiples]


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


MOST_MIXED = 32


@dataclass(frozen=True)
class Bar:
    label: str
    comparison: Comparison
    drawn: bool
    low: float | None
    high: float | None
    """None where the interval has no end."""
    effect: float | None


@dataclass(frozen=True)
class Forest:
    metric: str
    bars: list[Bar]
    no_change: float
    margin: float
    worse: tuple[float, float]
    """Where the zone beyond the margin starts, and its width."""
    ticks: list[tuple[float, str]]

    @property
    def has_scale(self) -> bool:
        """Counts of what always or never happens need no chart."""
        rows = [bar.comparison for bar in self.bars]
        return not all(figures.counts(row, self.metric) and not figures.varies(row, self.metric) for row in rows)


def forests(rows: Sequence[tuple[str, Comparison]], metric: str, better: Better) -> list[Forest]:
    """One chart for the labelled comparisons; or several, if they are not all on one scale."""
    alike = grouped(rows, lambda row: (row[1].scale, row[1].threshold))
    return [_forest(members, metric, better) for members in alike.values()]


def cause_forests(claim: ClaimResult) -> tuple[list[Forest], int]:
    """The cause table, and how many mixed cells it leaves out. The cells that show a cause are always kept."""
    causes = [set(factors) for factors in claim.causes]
    ordered = sorted(claim.mixed, key=lambda mixed: len(mixed.changes))
    some = Some.of(ordered, MOST_MIXED, lambda mixed: set(mixed.changes) not in causes)
    rows: list[tuple[str, Comparison]] = [(f"only {words.listed(m.changes, limit=12)}", m) for m in some.shown]
    return forests([*rows, ("all the changes", claim)], claim.metric, claim.better) if rows else [], some.left_out


def _forest(rows: Sequence[tuple[str, Comparison]], metric: str, better: Better) -> Forest:
    first = rows[0][1]
    ratio = first.scale == "ratio"
    no_change = 1.0 if ratio else 0.0
    reach = first.threshold - no_change
    values = [no_change - reach / 2, first.threshold + reach / 2, no_change, first.threshold]
    values = [value for value in values if value > 0 or not ratio]
    values += finite(value for _, row in rows for value in (row.effect, *row.interval))
    axis = Axis.around(values, log_beyond=3) if ratio else Axis.around(values)

    def place(value: float | None) -> float | None:
        return axis.at(value) if value is not None and finite([value]) else None

    bars = [
        Bar(label, row, bool(finite([row.effect, *row.interval])), *map(place, (*row.interval, row.effect)))
        for label, row in rows
    ]
    margin = axis.at(first.threshold)
    upwards = reach > 0 if reach else better == "lower"
    ticks = [
        (at, f"{text}×" if ratio else text)
        for at, text in axis.labels("" if ratio else figures.with_unit(rows[0][1], metric))
    ]
    return Forest(metric, bars, axis.at(no_change), margin, (margin, 100 - margin) if upwards else (0, margin), ticks)


MOST_VERSIONS = 200


@dataclass(frozen=True)
class Slot:
    """A version, or a stretch of versions that the chart does not draw."""

    label: str
    x: float
    version: VersionResult | None = None
    y: float | None = None
    top: float | None = None
    bottom: float | None = None


@dataclass(frozen=True)
class DrawnTransition:
    """A transition. It lies somewhere from `x` to `x + width`."""

    change: str
    label: str
    x: float
    width: float


@dataclass(frozen=True)
class VersionChart:
    slots: list[Slot]
    steps: list[DrawnTransition]
    y_ticks: list[tuple[float, str]]
    margin: float | None
    """The height beyond which a version is bad."""
    log: bool
    tried: Some[VersionResult]
    untried: int


def version_chart(bisection: BisectionResult) -> VersionChart:
    edges = {name for step in bisection.transitions for name in (step.before, step.to)}
    every = [version for version in bisection.versions if version.state != "untried"]
    tried = Some.of(every, MOST_VERSIONS, lambda version: version.version not in edges)
    limit, is_rate = _limit(bisection), figures.is_rate(figures.with_unit(bisection.ends, bisection.metric))
    values = [limit, *(value for version in tried.shown for value in (version.value, *version.interval))]
    axis = Axis.around([0, 1]) if is_rate else Axis.around(values, log_beyond=20)
    entries = _entries(bisection, {version.version for version in tried.shown})
    slots = [
        _slot(label, version, round(100 * (index + 0.5) / len(entries), 2), axis, is_rate)
        for index, (label, version) in enumerate(entries)
    ]
    places = {slot.version.version: slot.x for slot in slots if slot.version}
    steps = []
    for step in bisection.transitions:
        if step.before in places and step.to in places:
            left, right = sorted((places[step.before], places[step.to]))
            steps.append(DrawnTransition(step.change, words.change(step, bisection), left, round(right - left, 2)))
    ticks = (
        [(round(100 - at, 2), text) for at, text in axis.labels(figures.with_unit(bisection.ends, bisection.metric))]
        if finite(values)
        else []
    )
    margin = None if limit is None else axis.down(limit)
    return VersionChart(slots, steps, ticks, margin, axis.log, tried, len(bisection.versions) - len(every))


def short(version: str) -> str:
    return version[:8] if re.fullmatch(r"[0-9a-f]{12,}", version) else words.clip(version, 14)


def _limit(bisection: BisectionResult) -> float | None:
    ends = bisection.ends
    if ends.baseline is None:
        return None
    return ends.baseline * ends.threshold if ends.scale == "ratio" else ends.baseline + ends.threshold


def _entries(bisection: BisectionResult, drawn: set[str]) -> list[tuple[str, VersionResult | None]]:
    """Bisection tries few of many versions: each stretch of the others takes the room of one."""
    entries: list[tuple[str, VersionResult | None]] = []
    for is_drawn, members in groupby(bisection.versions, lambda version: version.version in drawn):
        stretch = list(members)
        if is_drawn:
            entries += [(short(version.version), version) for version in stretch]
        else:
            entries.append((short(stretch[0].version) if len(stretch) == 1 else f"{len(stretch):,} more", None))
    return entries


def _slot(label: str, version: VersionResult | None, x: float, axis: Axis, is_rate: bool) -> Slot:
    if version is None or version.value is None or version.state == "skipped":
        return Slot(label, x, version)
    if is_rate and (version.state == "good" or version.value in (0, 1)):
        return Slot(label, x, version, axis.down(version.value))
    low, high = version.interval
    top, bottom = 0 if high is None else axis.down(high), 100 if low is None else axis.down(low)
    return Slot(label, x, version, axis.down(version.value), top, bottom)
