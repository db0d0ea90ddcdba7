"""Numbers as people read them. A metric's name gives its unit: `peak_rss_bytes`, `step_seconds`, `latency_ms`."""

import math
from typing import Literal

from repro.model.matrix import FAILED
from repro.model.results import Comparison, Interval
from repro.model.units import BYTES, SECONDS

ABSENT = "–"
RATES = {FAILED}
"""The metrics that are a share of trials."""
_BYTES = [(BYTES[unit.lower()], unit) for unit in ("TiB", "GiB", "MiB", "KiB", "B")]
_SECONDS = [(SECONDS[unit], unit) for unit in ("s", "ms", "µs", "ns")]
_AS_NAMED = {"ms": "ms", "us": "µs", "ns": "ns", "mib": "MiB", "gib": "GiB", "mb": "MB", "gb": "GB"}


def number(value: float | None, digits: int = 3) -> str:
    """`digits` significant digits; a whole part is never rounded away below a billion."""
    if value is None:
        return ABSENT
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def with_unit(comparison: Comparison, metric: str) -> str:
    """A symptom's name has no unit in it, so this adds the one that the comparison measured in."""
    return f"{metric}_({comparison.unit})" if comparison.unit and not metric.endswith(")") else metric


def is_rate(metric: str) -> bool:
    return metric in RATES or metric.endswith("_(rate)")


def unit_of(metric: str, size: float) -> tuple[float, str]:
    """What to divide a value of about this size by, and the text that then follows it."""
    if is_rate(metric):
        return 0.01, "%"
    words = metric.lower().split("_")
    if "per" in words:
        return 1, ""
    steps = {"bytes": _BYTES, "seconds": _SECONDS}.get(words[-1].strip("()"))
    if steps is None:
        return 1, f" {_AS_NAMED[words[-1]]}" if words[-1] in _AS_NAMED else ""
    scale, unit = next((step for step in steps if (abs(size) or 1) >= step[0]), steps[-1])
    return scale, f" {unit}"


def quantity(value: float | None, metric: str = "", digits: int = 3) -> str:
    if value is None:
        return ABSENT
    scale, unit = unit_of(metric, value)
    return number(value / scale, digits) + unit


def percent(share: float | None) -> str:
    return quantity(share, FAILED, 2)


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def events(rate: float | None, rounds: int) -> int | None:
    """A rate as a count of the rounds. None if it is a share of only some of them."""
    if rate is None or not rounds or not math.isclose(rate * rounds, round(rate * rounds), abs_tol=1e-6):
        return None
    return round(rate * rounds)


def counts(comparison: Comparison, metric: str) -> tuple[int, int] | None:
    """For a rate: in how many rounds it happened on each side."""
    before, after = (events(rate, comparison.rounds) for rate in (comparison.baseline, comparison.candidate))
    return (
        (before, after) if is_rate(with_unit(comparison, metric)) and before is not None and after is not None else None
    )


def varies(comparison: Comparison, metric: str) -> bool:
    """Whether an interval says anything: not of what always or never happens, nor of a constant."""
    if is_rate(with_unit(comparison, metric)):
        return not {comparison.baseline, comparison.candidate} <= {0, 1}
    low, high = (_beside_margin(end, comparison, metric) for end in comparison.interval)
    return low != high or low == ABSENT


def agreement(comparison: Comparison) -> Literal["effect", "interval", "neither"]:
    """What the two sides' averages agree with. The effect is measured round by round, so it can be another."""
    before, after, effect = comparison.baseline, comparison.candidate, comparison.effect
    is_ratio = comparison.scale == "ratio"
    if before is None or after is None or effect is None or (is_ratio and not before):
        return "effect"
    seen, (low, high) = after / before if is_ratio else after - before, comparison.interval
    if math.isclose(seen, effect, rel_tol=0.01, abs_tol=1e-12):
        return "effect"
    return "interval" if (low is None or low <= seen) and (high is None or seen <= high) else "neither"


def on_scale(value: float | None, scale: str, metric: str, digits: int = 3) -> str:
    """A ratio, or a difference with its sign."""
    if value is None:
        return ABSENT
    if scale == "ratio":
        return f"{value:#.{digits}g}×" if 0.1 <= value < 9.995 else f"{number(value, digits)}×"
    return f"{'+' if value > 0 else ''}{quantity(value, metric, digits)}"


def _beside_margin(value: float | None, comparison: Comparison, metric: str) -> str:
    """With as many digits as it takes to see on which side of the margin the value lies."""
    metric = with_unit(comparison, metric)
    for digits in range(3, 9):
        text = on_scale(value, comparison.scale, metric, digits)
        if text != on_scale(comparison.threshold, comparison.scale, metric, digits):
            return text
    return on_scale(value, comparison.scale, metric)


def effect(comparison: Comparison, metric: str) -> str:
    return _beside_margin(comparison.effect, comparison, metric)


def interval(comparison: Comparison, metric: str) -> str:
    low, high = (
        None if end is None or not math.isfinite(end) else _beside_margin(end, comparison, metric)
        for end in comparison.interval
    )
    return _span(low, high)


def value_interval(ends: Interval, metric: str) -> str:
    low, high = (None if end is None else quantity(end, metric) for end in ends)
    return _span(low, high)


def _span(low: str | None, high: str | None) -> str:
    if low and high:
        return f"{low} to {high}"
    if low or high:
        return f"at least {low}" if low else f"at most {high}"
    return "unbounded"


def margin(comparison: Comparison, metric: str) -> str:
    if comparison.scale == "ratio":
        return f"{comparison.margin * 100:g}%"
    return quantity(abs(comparison.threshold), with_unit(comparison, metric))
