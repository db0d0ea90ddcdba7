"""Split text into cells: CSV with any usual separator, Markdown, or columns lined up with spaces."""

import csv
import re
from contextlib import suppress
from dataclasses import replace

from repro.intake.alerts import tags
from repro.intake.alerts.tables.cells import is_number
from repro.intake.alerts.tables.table import SAMPLE, Table, TableRow, find_tables
from repro.intake.text import plain

_GAP = "\ue001"
"""Stands for a run of spaces, which `plain` would shorten."""
_SEPARATORS = "\t;|,"
_RULE = re.compile(rf"[-=:|+,; \t\"{_GAP}\u2500-\u257f]*|\"?sep=.\"?")
_BARS = str.maketrans(dict.fromkeys("│┃║", "|"))


def split_text(text: str) -> list[Table]:
    marked = re.sub(r"(?<=\S) {2,}(?=\S)", _GAP, text.translate(_BARS)).replace("\t", "\ue000")
    rows = plain(marked).replace("\ue000", "\t").split("\n")
    _join_quoted(rows)
    sample = [row for row in rows if row][:SAMPLE]
    separator = max([*_SEPARATORS, _GAP, " "], key=lambda separator: _evidence(sample, separator))
    if not _evidence(sample, separator)[0]:
        return []
    tables = find_tables(_lines(rows, separator))
    if separator in _SEPARATORS:
        return tables
    # Only a header tells lined-up columns from a list or from prose.
    return [_with_index_column(table) for table in tables] if any(table.header for table in tables) else []


def _join_quoted(rows: list[str]) -> None:
    """A spreadsheet's cell may hold a line break, as in "before" above "(ms)". The lines keep their numbers."""
    for at in range(len(rows) - 1):
        row = rows[at]
        if row.count('"') % 2 and re.match(r'[^",;\t]*"(?:[,;\t]|$)', rows[at + 1]):
            rows[at : at + 2] = "", f"{row} {rows[at + 1]}"


def _evidence(rows: list[str], separator: str) -> tuple[float, bool]:
    """How well a separator fits. A comma wins only outright, since it is also in names and decimal numbers."""
    lines = _lines(rows, separator)
    numbered = [line for line in lines if line.has_number]
    if separator in _SEPARATORS:
        return len(numbered) * (1 if separator == "," else 2), separator != ","
    # With spaces, the rows must be as wide as a line without numbers, which is their header.
    widths = {
        len(line.cells) + index for line in lines if not line.has_number and len(line.cells) > 1 for index in (0, 1)
    }
    return sum(len(line.cells) in widths for line in numbered) * (1.5 if separator == _GAP else 0.9), False


def _lines(rows: list[str], separator: str) -> list[TableRow]:
    """A line is a record, so that one stray quotation mark cannot swallow the rows below it."""
    lines: list[TableRow] = []
    for number, row in enumerate(rows, 1):
        if _RULE.fullmatch(row):
            if lines and "--" in row and lines[-1].number == number - 1:
                lines[-1] = replace(lines[-1], underlined=True)
        elif len(row) > tags.LONGEST_ROW:
            lines.append(TableRow(number, [row[:200]], fault=f"it is longer than {tags.LONGEST_ROW:,} characters"))
        elif row.count('"') % 2 and separator in row:
            lines.append(TableRow(number, [row], fault="it has a quotation mark that is not closed"))
        else:
            lines.append(TableRow(number, [tags.with_leading_minus(cell.strip()) for cell in _cells(row, separator)]))
    return lines


def _cells(row: str, separator: str) -> list[str]:
    if separator == _GAP:
        return row.split(_GAP)
    row = row.replace(_GAP, " ")
    if separator == " ":
        return _words(row)
    with suppress(csv.Error):
        bare = row.removeprefix("|").removesuffix("|")
        return next(csv.reader([bare], delimiter=separator, skipinitialspace=True))
    return [row]


def _words(row: str) -> list[str]:
    """A unit, a spread or a mark stays with the number or the name before it."""
    cells: list[str] = []
    for word in row.split():
        continues = cells and not is_number(word) and is_number(f"{cells[-1]} {word}")
        if continues or (cells and (word.startswith("(") or cells[-1].endswith("±"))):
            cells[-1] += f" {word}"
        else:
            cells.append(word)
    return cells


def _with_index_column(table: Table) -> Table:
    """pandas prints no name above its index."""
    if table.header and all(len(line.cells) == len(table.header) + 1 for line in table.lines):
        return replace(table, header=["", *table.header])
    return table
