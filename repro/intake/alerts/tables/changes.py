"""The change of a row: from its before and after, or from a column that states it."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from statistics import median

from repro.errors import BadInput
from repro.intake.alerts.tables import names, words
from repro.intake.alerts.tables.cells import Numbers, Quantity
from repro.intake.alerts.tables.columns import Column
from repro.intake.alerts.tables.direction import Move
from repro.model.triage import ChangeUnit

Formula = Callable[[float, float], float]
_RATIOS: dict[str, Formula] = {"after / before": lambda b, a: a / b, "before / after": lambda b, a: b / a}
_SHARES: dict[str, Formula] = {
    "(after - before) / before": lambda b, a: (a - b) / b,
    "(before - after) / before": lambda b, a: (b - a) / b,
    "(after - before) / after": lambda b, a: (a - b) / a,
    "(before - after) / after": lambda b, a: (b - a) / a,
}
_DIFFERENCES: dict[str, Formula] = {"after - before": lambda b, a: a - b, "before - after": lambda b, a: b - a}
_SLACK = 0.002
"""Allows for a column that was worked out from figures with more digits."""


@dataclass(frozen=True)
class Values:
    """A row's before and after, in the unit of the before."""

    before: Quantity
    after: float
    after_rounding: float
    unit: words.Unit | None
    marked: words.Sense

    def move(self) -> Move:
        before = self.before.value
        if before != self.after and abs(before) < 1e-100:
            raise ValueError("its earlier value is zero")
        return Move(100 * (self.after - before) / abs(before or 1), self.unit, marked=self.marked)


def _unit_of(cell: Quantity, heading: words.Unit | None) -> words.Unit | None:
    """Under `tokens/s`, the k of `12.5k` only multiplies."""
    if cell.unit and cell.unit.dimension == "count" and heading and heading.dimension == "rate":
        return words.Unit(f"{cell.unit.name} {heading.name}", "rate", cell.unit.scale * heading.scale)
    return cell.unit or heading


def read_values(cells: list[str], pair: tuple[Column, Column], numbers: Numbers, unit: words.Unit | None) -> Values:
    """`unit` is what the row or the title gives for both."""
    before, after = (numbers.read(cells[column.index]) for column in pair)
    own = [_unit_of(one, words.unit_in(column.name) or unit) for one, column in zip((before, after), pair, strict=True)]
    # 950 beside 1.2k is a plain number. Otherwise a number without a unit has that of the other side.
    bare = words.Unit("", "count") if any(one and one.dimension == "count" for one in own) else own[0] or own[1]
    first, second = own[0] or bare, own[1] or bare
    if first and second and first.dimension != second.dimension:
        raise ValueError(f"its before is in '{first.name}' and its after is in '{second.name}'")
    scale = second.scale / first.scale if first and second else 1.0
    if first and first.better and min(before.value, after.value) <= 0 and before.value != after.value:
        raise ValueError(f"a measurement in '{first.name}' is not above zero")
    return Values(before, after.value * scale, after.rounding * scale, first, after.marked)


class Check:
    """Whether a column that states the change agrees with the before and the after, and by which formula."""

    def __init__(self, column: Column, rows: list[tuple[list[str], Values]]) -> None:
        self.column, self._numbers = column, Numbers(column.cells)
        dimension = column.unit and column.unit.dimension
        options = [
            (name, formula, 100.0) for name, formula in (_SHARES | _RATIOS).items() if dimension in (None, "percent")
        ]
        options += [
            (name, formula, 1.0) for name, formula in (_RATIOS | _SHARES).items() if dimension in (None, "ratio")
        ]
        options += [(name, formula, 1.0) for name, formula in _DIFFERENCES.items() if dimension != "ratio"]
        stated = [(one, values) for cells, values in rows if (one := self.stated(cells))]
        self._sizes_only = not any(one.value < 0 for one, _ in stated)
        scores = [sum(self._fits(one, values, *option) for one, values in stated) for option in options]
        self._option = options[scores.index(max(scores))]
        self.formula = self._option[0] if 2 * max(scores) > len(stated) or not stated else None

    def stated(self, cells: list[str]) -> Quantity | None:
        with suppress(ValueError):
            return self._numbers.read(cells[self.column.index])
        return None

    def agrees(self, cells: list[str], values: Values) -> bool:
        stated = self.stated(cells)
        if stated is None or self._fits(stated, values, *self._option):
            return True
        # Each row has a direction of its own where metrics are mixed, or in `1.2x slower` and `1.1x faster`.
        name, _, factor = self._option
        family = next(group for group in (_RATIOS, _SHARES, _DIFFERENCES) if name in group)
        is_relative = stated.says or words.sense_of(self.column.words)
        return bool(is_relative) and any(self._fits(stated, values, *other, factor) for other in family.items())

    def _fits(self, stated: Quantity, values: Values, name: str, formula: Formula, factor: float) -> bool:
        before, unit = values.before, stated.unit or self.column.unit
        if name in _DIFFERENCES and unit and values.unit:
            factor = values.unit.scale / unit.scale
        corners = [
            (
                before.value + one * (before.rounding + _SLACK * abs(before.value)),
                values.after + other * values.after_rounding,
            )
            for one in (-1, 1)
            for other in (-1, 1)
        ]
        if name in _RATIOS and stated.says:
            formula = lambda b, a: max(a / b, b / a)  # noqa: E731
        results = [factor * formula(b or 1e-200, a or 1e-200) for b, a in corners]
        low, high = min(results) - stated.rounding, max(results) + stated.rounding
        return low <= stated.value <= high or (self._sizes_only and low <= -stated.value <= high)

    def sense(self, cells: list[str]) -> words.Sense:
        """What the cell says of its row: by a word or a mark, or as a speedup or a slowdown."""
        stated, named = self.stated(cells), words.sense_of(self.column.words)
        if stated is None:
            return 0
        is_ratio = self._option[0] in _RATIOS
        excess = stated.value - (self._option[2] if is_ratio else 0)
        if stated.marked or not named or not excess or (self._sizes_only and not is_ratio):
            return stated.marked
        return 1 if excess * named > 0 else -1


def change_unit(column: Column, chosen: ChangeUnit | None, has_before: bool) -> ChangeUnit:
    """How to read a column that states the change, with no after to check it by."""
    if chosen:
        return chosen
    dimension = column.unit and column.unit.dimension
    if dimension not in (None, "percent"):
        return "ratio" if dimension == "ratio" else "difference"
    numbers, read = Numbers(column.cells, may_be_large=False), []
    for cell in column.cells:
        with suppress(ValueError):
            read.append(numbers.read(cell))
    unsigned = bool(read) and not any(one.signed or one.says for one in read)
    middle = median(one.value for one in read) if read else math.nan
    remedy = "Say which with --unit percent, fraction, ratio or difference."
    if unsigned and dimension == "percent" and names.RELATIVE.search(column.words) and middle > 50:
        return "ratio"
    if (
        unsigned
        and not dimension
        and (names.RELATIVE.search(column.words) or "/" in column.words or words.sense_of(column.words))
        and middle < 5
    ):
        return "ratio"
    if unsigned and len(read) > 2 and 0.7 < middle / (100 if dimension else 1) < 1.5:
        raise BadInput(f"'{column.name}' may be a change in per cent, or a ratio.", remedy)
    if not dimension and has_before and names.DIFFERENCE.search(column.words):
        raise BadInput(f"'{column.name}' may be a change in per cent, or a difference.", remedy)
    return "percent"


def stated_move(stated: Quantity, unit: ChangeUnit) -> Move:
    """A cell's own `%` or `x` comes before the unit of its column."""
    if stated.unit == words.RATIO or (unit == "ratio" and not stated.signed):
        ratio = stated.value / (100 if stated.unit == words.PERCENT else 1)
        if ratio <= 0:
            raise ValueError("its ratio is not above zero")
        if stated.says:
            return Move(100 * (ratio**stated.says - 1), settled=True)
        return Move(100 * (ratio - 1), words.RATIO, marked=stated.marked)
    if stated.unit not in (None, words.PERCENT):
        raise ValueError("its change is not in per cent")
    percent = stated.value * (100 if unit == "fraction" and not stated.unit else 1)
    if stated.says:
        return Move(stated.says * abs(percent), settled=True)
    return Move(percent, marked=stated.marked, signed=stated.signed)
