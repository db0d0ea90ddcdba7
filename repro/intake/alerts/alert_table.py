"""Turn tables of benchmark results into an alert's rows."""

import re
from collections import Counter
from dataclasses import replace
from itertools import groupby, pairwise

from repro.errors import BadInput
from repro.intake.alerts import tags
from repro.intake.alerts.tables import words
from repro.intake.alerts.tables.cells import is_number
from repro.intake.alerts.tables.changes import SAY_WHICH, Direction, Move, orient
from repro.intake.alerts.tables.columns import Choices, Column, choose_pair, columns_of, named, side_by_side
from repro.intake.alerts.tables.measure import Cells, Measure, change_column, from_change, from_pair
from repro.intake.alerts.tables.table import Table, TableRow, split_text
from repro.model.triage import Alert, ColumnReading, Reading, Row, SkippedLine

_SUMMARY = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|average|avg|mean|median|overall|geo(?:metric)?[ .-]?mean):?", re.I
)


def read_table(text: str, origin: str, beats: int, choices: Choices) -> Alert | None:
    """None unless `text` holds a table with more rows than `beats`."""
    tables = split_text(text)
    if sum(line.has_number for table in tables for line in table.lines) <= beats:
        return None
    return read_tables(tables, origin, choices)


def read_tables(tables: list[Table], origin: str, choices: Choices) -> Alert:
    """Each table is read by its own header. A small one that is not understood is listed as unread."""
    tags.refuse_too_many(sum(len(table.lines) for table in tables), origin)
    titled = len({table.title for table in tables}) > 1
    parts = []
    for table in _joined(tables, titled):
        try:
            parts.append(_read(table, choices))
        except BadInput as error:
            if 2 * len(table.lines) >= max(len(other.lines) for other in tables):
                raise BadInput(f"{origin}: {error.reason}", error.remedy) from error
            parts.append(Alert(rows=[], unread=[_skipped(line, error.reason.rstrip(".")) for line in table.lines]))
    return Alert(
        rows=[row for part in parts for row in part.rows],
        columns={tag: column for part in parts for tag, column in part.columns.items()},
        unread=[line for part in parts for line in part.unread],
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        readings=list({reading.model_dump_json(): reading for part in parts for reading in part.readings}.values()),
    )


def _joined(tables: list[Table], titled: bool) -> list[Table]:
    """Tables with one header are one table. Where they have titles, those become a column."""
    joined: dict[object, Table] = {}
    for table in tables:
        if titled and table.header:
            lines = [replace(line, cells=[table.title, *line.cells]) for line in table.lines]
            table = replace(table, header=["section", *table.header], lines=lines)
        metrics = frozenset(better for text in table.remarks for better in words.better_named(text))
        key = (tuple(table.header or ()), metrics, *filter(None, map(words.better_stated, table.remarks)))
        first = joined.setdefault(key, replace(table, lines=[]))
        first.lines.extend(table.lines)
    return list(joined.values())


def _skipped(line: TableRow, reason: str, is_row: bool = True) -> SkippedLine:
    return SkippedLine(line=line.number, text=", ".join(line.filled)[:200], reason=reason, is_row=is_row)


def _with_header(table: Table) -> Table:
    """Without a header, a row is its tags and then its change, unless it ends in several numbers."""
    rows = [line.filled for line in table.lines if line.has_number]
    ends_in_change = any(re.search(r"^[-+]|%", cells[-1]) for cells in rows)
    if not ends_in_change and 2 * sum(len(cells) > 2 and is_number(cells[-2]) for cells in rows) > len(rows):
        return replace(table, header=[""] * max(len(line.cells) for line in table.lines))
    lines = [replace(line, cells=[", ".join(line.filled[:-1]), *line.filled[-1:]]) for line in table.lines]
    return replace(table, header=["name", "change"], lines=lines)


def _read(table: Table, choices: Choices) -> Alert:
    totals = [line for line in table.lines if _is_total(line, table)]
    table = replace(table, lines=[line for line in table.lines if not _is_total(line, table)]) if totals else table
    table = side_by_side(table if table.header else _with_header(table), choices)
    columns = columns_of(table)
    rows, unread = _fitted(table.lines, len(columns))
    unread += [_skipped(line, "it sums up other rows", is_row=False) for line in totals]
    measure = _measure(table, columns, [cells for _, cells in rows], choices)
    columns = [_settled(column) for column in columns if column.index not in measure.used]
    places = [column.index for column in columns if column.kind == "label"]
    fill_down([cells for _, cells in rows], places)
    verdicts = [column.index for column in columns if column.kind == "verdict"]
    kept: list[tuple[TableRow, list[str], Move]] = []
    for line, cells in rows:
        try:
            labels = [words.MARKS.sub("", cells[index]) for index in places]
            verdict = " ".join(
                [*(cells[index] for index in verdicts), *words.MARKS.findall("".join(cells[index] for index in places))]
            )
            move = _with_verdict(measure.move(cells), verdict)
            tags.check_tags(tags.fields_of(", ".join(labels)))
            kept.append((line, labels, move))
        except ValueError as error:
            unread.append(_skipped(line, str(error)))
    direction = orient([move for _, _, move in kept], choices.better, measure.hint)
    if direction.evidence == "assumed" and measure.needs_direction:
        raise BadInput(f"cannot tell whether a higher '{measure.name}' is slower or faster.", SAY_WHICH)
    notes = [f"Up to {table.repeats} rows of one side have the same tags, and count by their median."]
    alert = _alert(kept, [column.name for column in columns if column.kind == "label"], direction, unread)
    return alert.model_copy(
        update={
            "notes": measure.notes + (notes if table.repeats > 1 else []) + _echoes(columns, measure, kept),
            "readings": [_reading(table, columns, measure, direction)],
        }
    )


def _measure(table: Table, columns: list[Column], rows: list[Cells], choices: Choices) -> Measure:
    pair = (columns[-2], columns[-1]) if table.sides else choose_pair(columns, choices)
    if pair:
        return from_pair(table, columns, pair, rows, choices)
    column = named(columns, choices.column) if choices.column else change_column(columns)
    return from_change(table, columns, column, rows, choices)


def _with_verdict(move: Move, verdict: str) -> Move:
    """A row's verdicts, and marks beside its labels, say whether it got worse. `down` gives a size its sign."""
    if not move.signed and words.says_fall(verdict):
        move = replace(move, rise=-move.rise, signed=True)
    return replace(move, marked=move.marked or words.sense_of(verdict))


def _is_total(line: TableRow, table: Table) -> bool:
    """`mean` and `sum` are also operators, so a total has no other label, and is not followed by many more rows."""
    labels = [
        cell for cell in line.filled if not is_number(cell) and cell != table.title and cell not in ("before", "after")
    ]
    if not labels or not _SUMMARY.fullmatch(labels[0]):
        return False
    return labels[0].lower() not in ("sum", "mean", "median") or (len(labels) == 1 and line in table.lines[-2:])


def _fitted(lines: list[TableRow], width: int) -> tuple[list[tuple[TableRow, list[str]]], list[SkippedLine]]:
    """Each line with as many cells as the header, and the lines that have more."""
    rows, unread = [], []
    for line in lines:
        if line.fault or any(line.cells[width:]):
            unread.append(_skipped(line, line.fault or f"it has {len(line.cells)} cells, and the header has {width}"))
        else:
            rows.append((line, (line.cells + [""] * width)[:width]))
    return rows, unread


def _echoes(columns: list[Column], measure: Measure, kept: list[tuple[TableRow, list[str], Move]]) -> list[str]:
    """A label to the right of the numbers may be a verdict. It may also be the cause, so it stays a tag."""
    notes = []
    by_change = [labels for _, labels, _ in sorted(kept, key=lambda row: row[2].rise)]
    for place, column in enumerate(column for column in columns if column.kind == "label"):
        runs = [value for value, _ in groupby(labels[place] for labels in by_change)]
        if column.index > max(measure.used) and len(runs) == len(set(runs)) and 1 < len(runs) <= len(kept) // 5:
            notes.append(
                f"The values of column {column.index + 1} follow from the change alone. If it is a verdict, remove it."
            )
    return notes


def _settled(column: Column) -> Column:
    """A heading such as "Regressions" is a verdict, and as a tag it would explain the change by itself."""
    is_verdict = column.name == "section" and any(map(words.sense_of, column.cells))
    senses = {words.sense_of(cell) for cell in column.cells} if is_verdict else set()
    return replace(column, kind="verdict" if {-1, 1} <= senses else "other") if is_verdict else column


def _reading(table: Table, columns: list[Column], measure: Measure, direction: Direction) -> Reading:
    others = {
        column.index: ColumnReading(name=column.name, role="label" if column.kind == "label" else "unused")
        for column in columns
        if column.cells
    }
    return Reading(
        columns=[reading for _, reading in sorted((others | measure.used).items())],
        measured=table.measured or None,
        better=direction.better,
        evidence=direction.evidence,
    )


def _alert(
    kept: list[tuple[TableRow, list[str], Move]], header: list[str], direction: Direction, unread: list[SkippedLine]
) -> Alert:
    tagged = tags.one_spelling(tag_cells(header, [labels for _, labels, _ in kept]))
    rows = []
    for (line, labels, _), row_tags, change in zip(kept, tagged, direction.changes, strict=True):
        if change is None:
            unread.append(_skipped(line, "it is not known which way is better for its metric (pass --better)"))
        else:
            name = ", ".join(filter(None, labels)).strip(",")
            rows.append(Row(line=line.number, name=name, tags=list(row_tags), change=change + 0.0))
    columns = {tag: column for row_tags in tagged for tag, column in row_tags.items()}
    return Alert(rows=rows, columns=columns, unread=sorted(unread, key=lambda line: line.line))


_NUMERIC = re.compile(r"[-+]? ?[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)? ?%?")
_LISTS = {"tags", "tag", "name", "test", "benchmark", "config", "options", "flags", "labels"}


def fill_down(rows: list[list[str]], places: list[int]) -> None:
    """Leading labels may be written once for a group of rows, as merged cells are."""
    for order, index in enumerate(places[:-1]):
        written = [cells[index] for cells in rows if cells[index]]
        if not rows or not rows[0][index] or not 1 < len(written) <= len(rows) // 2:
            return
        if order == 0 and len(set(written)) < len(written):
            return
        for above, cells in pairwise(rows):
            cells[index] = cells[index] or above[index]


def tag_cells(header: list[str], rows: list[list[str]]) -> list[tags.Tagged]:
    used = [index for index in range(len(header)) if any(cells[index] for cells in rows)]
    if len(used) == 1:
        return tags.tag_fields([tags.fields_of(", ".join(filter(None, cells))) for cells in rows])
    homes = Counter(value for index in used for value in {cells[index] for cells in rows})
    tagged: list[tags.Tagged] = [{} for _ in rows]
    for index in used:
        name = header[index]
        cells = [row[index] for row in rows]
        if name.lower() in _LISTS or any(re.search(r"[;|]|, |^\(", cell) for cell in cells):
            for row_tags, own in zip(tagged, tags.tag_fields(list(map(tags.fields_of, cells))), strict=True):
                row_tags.update({tag: f"{column} of {name}" for tag, column in own.items()})
        else:
            known = {cell: _tag(name, cell, homes[cell] > 1) for cell in set(cells) if cell}
            for row_tags, cell in zip(tagged, cells, strict=True):
                if cell:
                    row_tags[known[cell]] = name
    return tagged


def _tag(column: str, value: str, ambiguous: bool) -> str:
    """A value is its own tag where it speaks for itself."""
    if value.lower() in ("true", "yes"):
        return column
    if value.lower() in ("false", "no"):
        return tags.ABSENT + column
    if _NUMERIC.fullmatch(value):
        return f"{column}={value.replace(',', '.')}"
    return f"{column}={value}" if ambiguous else value
