"""Finding the two sides of a table: in two columns, in two rows, or in two files."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from statistics import median

from repro.errors import BadInput
from repro.intake.alerts import tags
from repro.intake.alerts.tables import names, words
from repro.intake.alerts.tables.cells import Numbers
from repro.intake.alerts.tables.columns import Choices, Column, columns_of, listed, named
from repro.intake.alerts.tables.table import Table, TableRow

Pair = tuple[Column, Column]
NAME_THEM = "Name the two sides with --before NAME --after NAME."
_PREFERRED = ("median", "p50", "mean", "avg", "average", "min")


def pairs_in(columns: list[Column]) -> list[Pair]:
    """The columns that are named as the before and the after of one measurement."""
    numeric = [column for column in columns if column.kind in ("value", "label") and column.is_numeric]
    by_stem = defaultdict(list)
    for column in numeric:
        if names.side_order(column.name) is not None or names.version_in(column.name):
            by_stem[names.stem(column.name)].append(column)
    values = [column for group in by_stem.values() for column in group if column.kind == "value"]
    groups = [group for group in by_stem.values() if len(group) > 1 and group[0] in values] or [values]
    pairs = []
    for one, other in (pair for group in groups for pair in combinations(group, 2)):
        if order := names.in_order([one.name, other.name]):
            pairs.append((one, other) if order[0] == one.name else (other, one))
    return pairs


def choose_pair(columns: list[Column], choices: Choices) -> Pair | None:
    if choices.before and choices.after:
        return named(columns, choices.before), named(columns, choices.after)
    pairs = pairs_in(columns)
    if choices.column:
        wanted = [pair for pair in pairs if names.stem(pair[0].name) == words.spaced(choices.column)]
        return wanted[0] if len(wanted) == 1 else None
    if len(pairs) > 1 and (best := _preferred([before for before, _ in pairs])):
        return next(pair for pair in pairs if pair[0] == best)
    if len(pairs) > 1:
        sides = list({column.index: column for pair in pairs for column in pair}.values())
        raise BadInput(f"it has more than one before and after, among: {listed(sides)}.", NAME_THEM)
    return pairs[0] if pairs else None


def _preferred(columns: list[Column]) -> Column | None:
    """Among statistics of one measurement, the median or else the mean."""
    stems = [names.stem(column.name) for column in columns]
    if len({" ".join(names.STATISTIC.sub("", stem).split()) for stem in stems}) > 1 or len(set(stems)) < len(stems):
        return None
    ranked = (
        column for word in _PREFERRED for column, stem in zip(columns, stems, strict=True) if word in stem.split()
    )
    return next(ranked, None)


def side_by_side(table: Table, choices: Choices) -> Table:
    """Where each side has a row of its own, a table with one row for each benchmark. Otherwise `table` itself."""
    columns = columns_of(table)
    for column in columns:
        if choices.before and choices.after:
            sides = (choices.before, choices.after) if {choices.before, choices.after} <= set(column.cells) else None
        elif pairs_in(columns) or any(other.kind == "change" for other in columns):
            return table
        else:
            sides = names.in_order(sorted(set(column.cells)))
            is_version = re.search(r"version|torch|release|build", column.words)
            sides = sides if is_version or not column.is_numeric else None
        if sides and (column.kind != "value" or len(set(column.cells)) == 2):
            return _pivot(table, columns, column, sides, choices)
    return table


def _pivot(table: Table, columns: list[Column], side: Column, sides: tuple[str, str], choices: Choices) -> Table:
    labels = [column for column in columns if column.kind == "label" and column != side]
    values = _measured(table, [column for column in columns if column != side], choices)
    labels = [column for column in labels if column not in values and column.name not in table.cases]
    found: dict[tuple[str, ...], tuple[list[TableRow], list[TableRow]]] = defaultdict(lambda: ([], []))
    lines = []
    for line in table.lines:
        cells = line.cells + [""] * (len(columns) - len(line.cells))
        if line.fault or any(cells[len(columns) :]) or not cells[side.index]:
            lines.append(replace(line, fault=line.fault or "its cells do not fit the header"))
        elif cells[side.index] in sides:
            key = tuple(tags.spelling_key(cells[column.index]) for column in labels)
            found[key][sides.index(cells[side.index])].append(replace(line, cells=cells))
    for value in values:
        numbers = Numbers(value.cells)
        for both in found.values():
            first = (both[1] or both[0])[0]
            named_as = [first.cells[column.index] for column in labels]
            cells = [_one_value([line.cells[value.index] for line in own], numbers) for own in both]
            lacking = [name for name, own in zip(sides, both, strict=True) if not own]
            fault = f"it has no row for '{lacking[0]}'" if lacking else None
            lines.append(TableRow(first.number, [*named_as, value.name if values[1:] else "", *cells], fault=fault))
    header = [*(column.name for column in labels), "column", *sides]
    remarks = [*table.remarks, values[0].name]
    measured = values[0].name if len(values) == 1 else ""
    repeats = max((len(own) for both in found.values() for own in both), default=1)
    return Table(header, sorted(lines, key=lambda line: line.number), table.title, remarks, sides, measured, repeats)


def _measured(table: Table, columns: list[Column], choices: Choices) -> list[Column]:
    """The columns to compare. Several count only if they are cases of one measurement, as in torch's Compare."""
    if choices.column:
        return [named(columns, choices.column)]
    if table.cases:
        return [column for column in columns if column.name in table.cases]
    values = [column for column in columns if column.kind == "value"]
    if len(values) == 1:
        return values
    if best := _preferred(values):
        return [best]
    among = listed(values or [column for column in columns if column.is_numeric])
    raise BadInput(f"cannot tell which column to compare, among: {among}.", "Name it with --column.")


def _one_value(cells: list[str], numbers: Numbers) -> str:
    """The median, where a side was measured several times."""
    if len(cells) < 2:
        return "".join(cells)
    for cell in cells:
        try:
            numbers.read(cell)
        except ValueError:
            return cell
    read = [numbers.read(cell) for cell in cells]
    unit = read[0].unit
    middle = median(one.value * (one.unit.scale / unit.scale if one.unit and unit else 1) for one in read)
    return f"{middle:.12e} {unit.name if unit else ''}".strip()


def join_files(before: list[Table], after: list[Table], origin: str) -> Table:
    """One table of the rows of both files, with a column that says which file each came from."""
    header = before[0].header
    if header is None or any(table.header != header for table in [*before, *after]):
        raise BadInput(f"{origin} do not have the same columns.", "Give both the same header.")
    lines = [
        replace(line, cells=[side, table.title if len(tables) > 1 else "", *line.cells])
        for side, tables in (("before", before), ("after", after))
        for table in tables
        for line in table.lines
    ]
    return replace(before[0], header=["file", "section", *header], lines=lines, title="")
