"""The change from a before and an after, with the other columns checked against them."""

from collections.abc import Callable
from dataclasses import replace
from statistics import median

from repro.errors import BadInput
from repro.intake.alerts.tables import words
from repro.intake.alerts.tables.cells import Numbers
from repro.intake.alerts.tables.changes import Check, Values, read_values
from repro.intake.alerts.tables.columns import Choices, Column
from repro.intake.alerts.tables.direction import Move, hint_in
from repro.intake.alerts.tables.measure import Cells, Measure, reading_of, row_metric, sample_values
from repro.intake.alerts.tables.sides import NAME_THEM, Pair, pairs_in
from repro.intake.alerts.tables.table import Table


def from_pair(table: Table, columns: list[Column], pair: Pair, rows: list[Cells], choices: Choices) -> Measure:
    if pair[0] == pair[1]:
        raise BadInput(f"'{pair[0].name}' cannot be both sides.", NAME_THEM)
    numbers = Numbers(cells[column.index] for cells in rows for column in pair)
    metric_of, common = row_metric(columns), words.unit_in(table.measured)
    titles = " ".join([table.measured, pair[0].name, *table.remarks])
    by_title = words.unit_in(" ".join(table.remarks))
    if not any(column.unit for column in pair) and by_title and by_title.dimension == "rate":
        common = common or by_title

    def values_of(cells: Cells) -> Values:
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
    columns: list[Column], pair: Pair, rows: list[Cells], values_of: Callable[[Cells], Values], settled: bool
) -> list[Check]:
    sample = sample_values(rows, values_of)
    ratios = [values.after / values.before.value for _, values in sample if values.before.value > 0]
    has_units = all(column.unit for column in pair)
    if len(ratios) > 2 and not 1 / 200 < median(ratios) < 200 and not has_units and not settled:
        raise BadInput(
            f"'{pair[1].name}' is about {median(ratios):.2g} times '{pair[0].name}', so their units may differ.",
            "Write each unit in its header, as in 'before (ms)'. If they are the same, pass --before and --after.",
        )
    checks = [Check(column, sample) for column in columns if column.kind == "change" and column not in pair]
    if checks and not any(check.formula for check in checks) and not settled and len(pairs_in(columns)) < 2:
        column = checks[0].column
        raise BadInput(
            f"'{column.name}' does not agree with '{pair[0].name}' and '{pair[1].name}'.",
            f"Choose with --column '{column.name}', or with --before '{pair[0].name}' --after '{pair[1].name}'.",
        )
    return checks
