"""How the rows of one table give their change: from two sides, or from a column that states it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import median

from repro.errors import BadInput
from repro.intake.alerts.tables import words
from repro.intake.alerts.tables.cells import Numbers
from repro.intake.alerts.tables.changes import (
    SAY_WHICH,
    ColumnValues,
    CrossCheck,
    Hint,
    Move,
    change_unit,
    hint_in,
    read_values,
    stated_move,
)
from repro.intake.alerts.tables.columns import NAME_THEM, Choices, Column, Pair, listed, pairs_in
from repro.intake.alerts.tables.table import SAMPLE, Table
from repro.model.triage import ColumnReading

Cells = list[str]


@dataclass(frozen=True)
class Measure:
    move: Callable[[Cells], Move]
    """Raises ValueError, with the reason, for a row that cannot be read."""
    used: dict[int, ColumnReading]
    hint: Hint | None
    needs_direction: bool = False
    """Whether it would be a guess to take lower as better."""
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return next(iter(self.used.values())).name


def reading_of(column: Column, role: str, formula: str | None = None) -> ColumnReading:
    unit = column.unit and column.unit.name
    return ColumnReading.model_validate({"name": column.name, "role": role, "unit": unit or None, "formula": formula})


def row_metric(columns: list[Column]) -> Callable[[Cells], str]:
    places = [column.index for column in columns if words.METRIC.fullmatch(column.words)]
    return lambda cells: " ".join(cells[index] for index in places)


def sample_values(rows: list[Cells], values_of: Callable[[Cells], ColumnValues]) -> list[tuple[Cells, ColumnValues]]:
    sample = []
    for cells in rows[:: len(rows) // SAMPLE + 1]:
        with suppress(ValueError):
            sample.append((cells, values_of(cells)))
    return sample


def from_pair(table: Table, columns: list[Column], pair: Pair, rows: list[Cells], choices: Choices) -> Measure:
    if pair[0] == pair[1]:
        raise BadInput(f"'{pair[0].name}' cannot be both sides.", NAME_THEM)
    numbers = Numbers(cells[column.index] for cells in rows for column in pair)
    metric_of, common = row_metric(columns), words.unit_in(table.measured)
    titles = " ".join([table.measured, pair[0].name, *table.remarks])
    by_title = words.unit_in(" ".join(table.remarks))
    if not any(column.unit for column in pair) and by_title and by_title.dimension == "rate":
        common = common or by_title

    def values_of(cells: Cells) -> ColumnValues:
        metric = metric_of(cells)
        return read_values(cells, pair, numbers, (metric and words.unit_in(f"({metric}) {metric}")) or common)

    checks = _checks(columns, pair, rows, values_of, settled=bool(choices.before or choices.column))
    agreeing = [check for check in checks if check.formula]
    hint = None if choices.better else hint_in([table.measured, pair[0].name, pair[1].name], _remarks(table, pair))

    def move(cells: Cells) -> Move:
        values = values_of(cells)
        for check in agreeing:
            if not check.agrees(cells, values):
                raise ValueError(f"its '{check.column.name}' does not agree with its before and after")
        marked = next(filter(None, (check.sense(cells) for check in agreeing)), values.marked)
        metric = metric_of(cells) or (
            "speed" if words.names_a_speed(titles) and hint and hint.better == "higher" else ""
        )
        return replace(values.move(), marked=marked, metric=metric)

    used = {check.column.index: reading_of(check.column, "check", check.formula) for check in agreeing}
    used |= {pair[0].index: reading_of(pair[0], "before"), pair[1].index: reading_of(pair[1], "after")}
    return Measure(move, used, hint)


def _remarks(table: Table, pair: Pair) -> list[str]:
    """A unit settles the direction, whatever else the text around the table speaks of."""
    return [] if any(column.unit and column.unit.better for column in pair) else table.remarks


def _checks(
    columns: list[Column], pair: Pair, rows: list[Cells], values_of: Callable[[Cells], ColumnValues], settled: bool
) -> list[CrossCheck]:
    sample = sample_values(rows, values_of)
    ratios = [values.after / values.before.value for _, values in sample if values.before.value > 0]
    has_units = all(column.unit for column in pair)
    if len(ratios) > 2 and not 1 / 200 < median(ratios) < 200 and not has_units and not settled:
        raise BadInput(
            f"'{pair[1].name}' is about {median(ratios):.2g} times '{pair[0].name}', so their units may differ.",
            "Write each unit in its header, as in 'before (ms)'. If they are the same, pass --before and --after.",
        )
    checks = [CrossCheck(column, sample) for column in columns if column.kind == "change" and column not in pair]
    if checks and not any(check.formula for check in checks) and not settled and len(pairs_in(columns)) < 2:
        column = checks[0].column
        raise BadInput(
            f"'{column.name}' does not agree with '{pair[0].name}' and '{pair[1].name}'.",
            f"Choose with --column '{column.name}', or with --before '{pair[0].name}' --after '{pair[1].name}'.",
        )
    return checks


def change_column(columns: list[Column]) -> Column:
    changes = [column for column in columns if column.kind == "change"]
    relative = [column for column in changes if not column.unit or not column.unit.better]
    percent = [column for column in relative if column.unit == words.PERCENT]
    numeric = [column for column in columns if column.is_numeric and column.kind != "other"]
    signed = [column for column in numeric if any(cell[0] in "+-" for cell in column.cells) and not column.unit]
    named_percent = [column for column in percent if words.CHANGE.search(column.words)]
    for choice in (named_percent, percent, relative, changes, signed if len(numeric) == 1 else []):
        if len(choice) == 1:
            return choice[0]
    if len(changes) > 1:
        raise BadInput(
            f"cannot tell which column holds the change, among: {listed(changes)}.", "Name it with --column."
        )
    values = [column for column in numeric if column.kind == "value"]
    if len(values) == 1 or len(numeric) == 1:
        raise BadInput(
            f"it has one measurement, {listed(values or numeric)}, and nothing to compare it with.",
            "Give two files, the earlier first. If a column tells the sides apart, name its two values with "
            "--before and --after. If this column is the change, name it with --column.",
        )
    raise BadInput(
        f"cannot tell which columns hold the change, or the before and the after, among: {listed(numeric or columns)}.",
        f"{NAME_THEM} Or name the change with --column.",
    )


def from_change(table: Table, columns: list[Column], column: Column, rows: list[Cells], choices: Choices) -> Measure:
    values = [other for other in columns if other.kind == "value" and other != column]
    befores = [other for other in values if words.side_order(other.name) == 0]
    unit = change_unit(column, choices.unit, bool(befores))
    hint = None if choices.better else _hint_of_change(column, table.remarks)
    _check_by_unnamed_sides(column, values, rows, choices)
    if unit == "difference":
        return _from_difference(column, befores, rows, hint)
    numbers = Numbers((cells[column.index] for cells in rows), may_be_large=False)
    metric_of = row_metric([] if words.sense_of(column.words) else columns)

    def move(cells: Cells) -> Move:
        stated = numbers.read(cells[column.index])
        if column.unit == words.PERCENT and not stated.unit:
            stated = replace(stated, unit=words.PERCENT)
        found, metric = stated_move(stated, unit), metric_of(cells)
        return replace(found, metric=metric, unit=found.unit or (words.unit_in(metric) if metric else None))

    beside_higher = any(
        (other.unit and other.unit.better == "higher") or "higher" in words.better_named(other.name) for other in values
    )
    notes = []
    if unit == "percent" and not column.unit and not choices.unit:
        notes.append("The changes have no unit, and are read as per cent. If 0.15 means 15%, pass --unit fraction.")
        notes = (
            notes if 2 * sum(cell.lstrip("+-")[:2] in ("0.", "0,") for cell in column.cells) > len(column.cells) else []
        )
    return Measure(move, {column.index: reading_of(column, unit)}, hint, unit == "ratio" or beside_higher, notes)


def _hint_of_change(column: Column, remarks: list[str]) -> Hint | None:
    sense, falls = words.sense_of(column.words), words.says_fall(column.name.replace("↓", ""))
    if (sense or falls) and all(cell.startswith("-") for cell in column.cells):
        raise BadInput(f"every '{column.name}' is negative, which may or may not reverse its name.", SAY_WHICH)
    if sense:
        return Hint("lower" if sense > 0 else "higher", "name")
    hint = hint_in([column.name], remarks)
    if falls and hint is None:
        raise BadInput(f"cannot tell whether more '{column.name}' is better or worse.", SAY_WHICH)
    return Hint("lower" if hint.better == "higher" else "higher", "name") if falls and hint else hint


def _check_by_unnamed_sides(column: Column, values: list[Column], rows: list[Cells], choices: Choices) -> None:
    """A change that runs from the second measurement to the first may be a gain, or the later side may come first."""
    if len(values) != 2 or choices.better or choices.column or words.sense_of(column.words):
        return
    pair, numbers = (values[0], values[1]), Numbers(values[0].cells + values[1].cells)
    sample = sample_values(rows, lambda cells: read_values(cells, pair, numbers, None))
    if sample and (CrossCheck(column, sample).formula or "").startswith("(before - after)"):
        raise BadInput(f"'{column.name}' is positive where '{pair[1].name}' is below '{pair[0].name}'.", NAME_THEM)


def _from_difference(column: Column, befores: list[Column], rows: list[Cells], hint: Hint | None) -> Measure:
    if len(befores) != 1:
        raise BadInput(
            f"'{column.name}' is a difference, and no one column gives the value before it.",
            f"{NAME_THEM} If it is a change in per cent, pass --unit percent.",
        )
    base = befores[0]
    numbers = Numbers(cells[one.index] for cells in rows for one in (base, column))

    def move(cells: Cells) -> Move:
        before, difference = numbers.read(cells[base.index]), numbers.read(cells[column.index])
        first, second = before.unit or base.unit, difference.unit or column.unit
        after = before.value + difference.value * (second.scale / first.scale if first and second else 1)
        unit = None if words.sense_of(column.words) else first or second
        return ColumnValues(before, after, 0, unit, difference.marked).move()

    used = {base.index: reading_of(base, "before"), column.index: reading_of(column, "difference", "after - before")}
    return Measure(move, used, hint)
