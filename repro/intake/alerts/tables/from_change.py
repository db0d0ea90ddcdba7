"""The change from a column that states it."""

from dataclasses import replace

from repro.errors import BadInput
from repro.intake.alerts.tables import names, words
from repro.intake.alerts.tables.cells import Numbers
from repro.intake.alerts.tables.changes import Check, Values, change_unit, read_values, stated_move
from repro.intake.alerts.tables.columns import Choices, Column, listed
from repro.intake.alerts.tables.direction import SAY_WHICH, Hint, Move, hint_in
from repro.intake.alerts.tables.measure import Cells, Measure, reading_of, row_metric, sample_values
from repro.intake.alerts.tables.sides import NAME_THEM
from repro.intake.alerts.tables.table import Table


def change_column(columns: list[Column]) -> Column:
    changes = [column for column in columns if column.kind == "change"]
    relative = [column for column in changes if not column.unit or not column.unit.better]
    percent = [column for column in relative if column.unit == words.PERCENT]
    numeric = [column for column in columns if column.is_numeric and column.kind != "other"]
    signed = [column for column in numeric if any(cell[0] in "+-" for cell in column.cells) and not column.unit]
    named_percent = [column for column in percent if names.CHANGE.search(column.words)]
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
    befores = [other for other in values if names.side_order(other.name) == 0]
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
    if sample and (Check(column, sample).formula or "").startswith("(before - after)"):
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
        return Values(before, after, 0, unit, difference.marked).move()

    used = {base.index: reading_of(base, "before"), column.index: reading_of(column, "difference", "after - before")}
    return Measure(move, used, hint)
