"""The change of a row, from its before and after or from a column that states it, and which way is worse."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from repro.errors import BadInput
from repro.intake.alerts.tables import words
from repro.intake.alerts.tables.cells import Numbers, Quantity
from repro.intake.alerts.tables.columns import Column
from repro.model.matrix import Better
from repro.model.triage import ChangeUnit, Evidence

SAY_WHICH = "Say which way is better with --better lower or --better higher."
_AGREED = 0.8


@dataclass(frozen=True)
class Move:
    """How a row's figure moved, before it is known whether up is worse."""

    rise: float
    """In per cent."""
    unit: words.Unit | None = None
    marked: words.Sense = 0
    """What a verdict or a mark in its row says."""
    settled: bool = False
    """Its own words say which way it went, so that `rise` is already the slowdown."""
    signed: bool = True
    metric: str = ""

    @property
    def better(self) -> Better | None:
        named = words.better_named(self.metric) if self.metric else set()
        return (self.unit and self.unit.better) or (named.pop() if len(named) == 1 else None)

    def slowdown(self, better: Better) -> float:
        """Half the throughput is twice the time, so that a table gives the same figures in either."""
        if self.settled or better == "lower":
            return self.rise
        is_speed = (self.unit and self.unit.dimension in ("rate", "ratio")) or words.names_a_speed(self.metric)
        return 100 * (100 / (100 + self.rise) - 1) if is_speed and self.rise > -100 else -self.rise


class Hint(NamedTuple):
    better: Better
    evidence: Evidence


class Direction(NamedTuple):
    changes: list[float | None]
    """In per cent, where plus is worse. None for a row whose direction is unknown."""
    better: Better | None
    """None if it differs from row to row."""
    evidence: Evidence


def hint_in(names: Sequence[str], remarks: Sequence[str]) -> Hint | None:
    """The names of the columns count for more than the text around the table."""
    found = [
        ({better for text in [*names, *remarks] if (better := words.better_stated(text))}, "remark"),
        ({better for name in names for better in words.better_named(name)}, "name"),
        ({better for text in remarks for better in _better_by_title(text)}, "remark"),
    ]
    for betters, evidence in found:
        if len(betters) > 1:
            raise BadInput("its names and the text around it leave open whether lower or higher is better.", SAY_WHICH)
        if betters:
            return Hint(betters.pop(), "name" if evidence == "name" else "remark")
    return None


def _better_by_title(text: str) -> set[Better]:
    unit = words.unit_in(text)
    found = words.better_named(text)
    if unit and unit.dimension == "rate":
        found.add("higher")
    # A sentence that mentions throughput may be about something else than the table.
    is_sentence = len(text) > 80 or text.endswith(".")
    return {"lower", "higher"} if is_sentence and "higher" in found else found


def orient(moves: list[Move], flag: Better | None, hint: Hint | None) -> Direction:
    if all(move.settled for move in moves):
        return Direction([move.rise for move in moves], None, "words")
    moves = _with_signs(moves)
    own = {move.better for move in moves if not move.settled}
    if {"lower", "higher"} <= own or (len(own) > 1 and "higher" in own):
        betters = [move.better or flag or ("lower" if move.settled else None) for move in moves]
        changes = [better and move.slowdown(better) for move, better in zip(moves, betters, strict=True)]
        return Direction(changes, None, "unit")
    if flag:
        return Direction([move.slowdown(flag) for move in moves], flag, "flag")
    if by_unit := next(filter(None, own), None):
        if hint and hint.better != by_unit and hint.evidence == "name":
            raise BadInput(f"its unit says that {by_unit} is better, but its names say {hint.better}.", SAY_WHICH)
        hint = Hint(by_unit, "unit")
    hint = _with_verdicts(moves, hint) or Hint("lower", "assumed")
    return Direction([move.slowdown(hint.better) for move in moves], *hint)


def _with_signs(moves: list[Move]) -> list[Move]:
    """Where sizes have no sign, as in `9.8%, improvement`, the verdicts give it."""
    if any(move.signed and not move.settled for move in moves) or not any(move.marked < 0 for move in moves):
        return moves
    return [replace(move, rise=move.marked * move.rise, settled=True) if move.marked else move for move in moves]


def _with_verdicts(moves: list[Move], hint: Hint | None) -> Hint | None:
    votes = [move.marked * move.rise > 0 for move in moves if move.marked and move.rise and not move.settled]
    if not votes:
        return hint
    share = sum(votes) / len(votes)
    voted: Better | None = "lower" if share >= _AGREED else "higher" if share <= 1 - _AGREED else None
    if voted is None:
        raise BadInput("its verdicts and marks do not follow its numbers in either direction.", SAY_WHICH)
    if hint and hint.better != voted:
        raise BadInput(
            f"{hint.better} is better by its {hint.evidence}s, but {voted} by its verdicts or its speedups.", SAY_WHICH
        )
    return hint or Hint(voted, "verdicts")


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
class ColumnValues:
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


def read_values(
    cells: list[str], pair: tuple[Column, Column], numbers: Numbers, unit: words.Unit | None
) -> ColumnValues:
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
    return ColumnValues(before, after.value * scale, after.rounding * scale, first, after.marked)


class CrossCheck:
    """Whether a column that states the change agrees with the before and the after, and by which formula."""

    def __init__(self, column: Column, rows: list[tuple[list[str], ColumnValues]]) -> None:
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

    def agrees(self, cells: list[str], values: ColumnValues) -> bool:
        stated = self.stated(cells)
        if stated is None or self._fits(stated, values, *self._option):
            return True
        # Each row has a direction of its own where metrics are mixed, or in `1.2x slower` and `1.1x faster`.
        name, _, factor = self._option
        family = next(group for group in (_RATIOS, _SHARES, _DIFFERENCES) if name in group)
        is_relative = stated.says or words.sense_of(self.column.words)
        return bool(is_relative) and any(self._fits(stated, values, *other, factor) for other in family.items())

    def _fits(self, stated: Quantity, values: ColumnValues, name: str, formula: Formula, factor: float) -> bool:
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
    if unsigned and dimension == "percent" and words.RELATIVE.search(column.words) and middle > 50:
        return "ratio"
    if (
        unsigned
        and not dimension
        and (words.RELATIVE.search(column.words) or "/" in column.words or words.sense_of(column.words))
        and middle < 5
    ):
        return "ratio"
    if unsigned and len(read) > 2 and 0.7 < middle / (100 if dimension else 1) < 1.5:
        raise BadInput(f"'{column.name}' may be a change in per cent, or a ratio.", remedy)
    if not dimension and has_before and words.DIFFERENCE.search(column.words):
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
