"""A table as cells of text, and how to find tables in CSV, Markdown, lined-up columns or a workbook."""

import csv
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from repro.errors import BadInput
from repro.intake.alerts import tags
from repro.intake.alerts.tables.cells import is_number
from repro.intake.alerts.tables.words import LABEL, is_heading, unit_named, version_in
from repro.intake.text import plain

SAMPLE = 600
"""This many rows decide what a column is."""


@dataclass(frozen=True)
class TableRow:
    number: int
    cells: list[str]
    underlined: bool = False
    """A rule follows it, as one follows the header of a Markdown table."""
    fault: str | None = None
    """Why it cannot be used, where that is already known."""

    @property
    def has_number(self) -> bool:
        return len(self.cells) > 1 and any(map(is_number, self.cells))

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass(frozen=True)
class Table:
    header: list[str] | None
    lines: list[TableRow]
    title: str = ""
    """The line of text above it, or the name of its sheet."""
    remarks: list[str] = field(default_factory=list)
    """All the text around it, which may give its unit or say which way is better."""
    sides: tuple[str, str] | None = None
    """The names of its last two columns, if those were made from rows of their own."""
    measured: str = ""
    """The column that those two were made from."""
    repeats: int = 1
    """The most rows that went into one of their values."""
    cases: tuple[str, ...] = ()
    """Columns that are known to hold cases of one measurement."""

    def column(self, index: int) -> list[str]:
        """A sample of the filled cells, spread over the whole table."""
        lines = self.lines[:: len(self.lines) // SAMPLE + 1]
        return [line.cells[index] for line in lines if index < len(line.cells) and line.cells[index]]


def find_tables(lines: Sequence[TableRow], title: str = "") -> list[Table]:
    """A new table begins at each header. Text between tables is kept as titles and remarks."""
    blocks: list[tuple[list[TableRow], list[TableRow]]] = [([], [])]
    for line in lines:
        above, body = blocks[-1]
        follows_row = bool(body) and body[-1].number == line.number - 1
        if _is_header(line, first=len(blocks) == 1 and not body):
            is_row = False
        elif line.has_number or line.fault:
            is_row = len(line.filled) > 1 or bool(body or (line.fault and above))
        else:
            is_row = bool(body) and len(line.cells) > 1 and (follows_row or len(line.filled) > 1)
        if is_row:
            body.append(line)
        elif body:
            blocks.append(([line], []))
        else:
            above.append(line)
    return _tables(blocks, title)


def _is_header(line: TableRow, first: bool) -> bool:
    if len(line.filled) < 2:
        return False
    if numbers := [cell for cell in line.cells if is_number(cell)]:
        # Versions may head columns, as in `model,2.5,2.6`.
        has_label = any(LABEL.fullmatch(cell.lower()) for cell in line.cells)
        return len(numbers) > 1 and all(map(version_in, numbers)) and has_label and (first or line.underlined)
    named = sum(map(is_heading, line.filled))
    return named > 1 or (named == 1 and line.underlined)


def _tables(blocks: list[tuple[list[TableRow], list[TableRow]]], title: str) -> list[Table]:
    tables: list[Table] = []
    for above, body in blocks:
        text = [" ".join(line.filled).strip("# :") for line in above]
        if not body:
            if tables:
                tables[-1].remarks.extend(text)
            continue
        at = _header_place(above, body)
        if at is None and tables:
            # Rows go on below a subheading or a remark.
            tables.append(Table(tables[-1].header, body, text[-1], [*tables[-1].remarks[:-1], *text]))
        elif at is None:
            tables.append(Table(None, body, text[-1] if text else title, [title, *text]))
        else:
            header, end = _whole_header(above, at)
            numberless = [line for line in above[end:] if len(line.filled) > 1]
            around = text[:at] + [
                words for line, words in zip(above[end:], text[end:], strict=True) if not line.filled[1:]
            ]
            tables.append(Table(header, numberless + body, around[-1] if around else title, [title, *around]))
    return _without_stray_titles(tables)


def _without_stray_titles(tables: list[Table]) -> list[Table]:
    """A line such as `Date,2024-05-19` or `Runs,5` above the real header is no table."""
    if len(tables) > 1 and tables[0].header is None and len(tables[0].lines) <= 5:
        tables[1].remarks.extend(tables[0].remarks)
        return tables[1:]
    return tables


def _header_place(above: list[TableRow], body: list[TableRow]) -> int | None:
    usual = Counter(len(line.cells) for line in body).most_common(1)[0][0]
    places = [at for at, line in enumerate(above) if len(line.filled) > 1]

    def fit(at: int) -> tuple[bool, bool, int, int]:
        line = above[at]
        return _is_header(line, first=True), len(line.cells) == usual, len(line.filled), -at

    best = max(places, key=fit, default=None)
    return best if best is not None and (any(fit(best)[:2]) or best == len(above) - 1) else None


def _whole_header(above: list[TableRow], at: int) -> tuple[list[str], int]:
    """The header, and where it ends. It may take two rows: groups above the names, or units below them."""
    header = list(above[at].cells)
    for line in above[at + 1 : at + 2]:
        if not line.cells[0] or all(unit_named(cell.strip("()[]")) for cell in line.filled):
            header = _spread(header, line.cells)
            below = line.cells + [""] * len(header)
            return [f"{name} {below[index]}".strip() for index, name in enumerate(header)], at + 2
    if at and len(above[at - 1].cells) > 1 and not above[at - 1].cells[0]:
        groups = _spread(above[at - 1].cells, header)
        return [f"{group} {name}".strip() for group, name in zip(groups, header, strict=False)], at + 1
    return header, at + 1


def _spread(groups: list[str], below: list[str]) -> list[str]:
    """A merged cell holds its text in its first column alone."""
    spread = groups + [""] * (len(below) - len(groups))
    for index in range(1, len(below)):
        spread[index] = spread[index] or (spread[index - 1] if below[index] else "")
    return spread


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


SUFFIXES = (".xlsx", ".xlsm")
LARGEST_UNPACKED = 256 * 2**20
MOST_COLUMNS = 200


def read_workbook(file: str) -> list[Table]:
    """Hidden sheets are left out. A formula counts by the value that was saved with it."""
    import openpyxl  # Slow to import, and most alerts are text.

    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_UNPACKED:
                raise BadInput(f"{file}: unpacks to more than the limit of {LARGEST_UNPACKED >> 20} MiB.")
        with warnings.catch_warnings(action="ignore"), Path(file).open("rb") as stream:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return [table for sheet in sheets for table in find_tables(_sheet_rows(sheet), sheet.title)]
    except OSError as error:
        raise BadInput(f"{file}: cannot be read: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise BadInput(f"{file}: not an .xlsx workbook, or a damaged one.", "Save it again, or as CSV.") from error


def _sheet_rows(sheet: Any) -> list[TableRow]:
    sheet.reset_dimensions()
    rows = [[_text(cell) for cell in row[:MOST_COLUMNS]] for row in islice(sheet.iter_rows(), 4 * tags.MOST_ROWS)]
    used = sorted({index for row in rows for index, cell in enumerate(row) if cell})
    return [
        TableRow(number, [row[index] if index < len(row) else "" for index in used])
        for number, row in enumerate(rows, 1)
        if any(row)
    ]


def _text(cell: Any) -> str:
    """A cell shown as 15.9% holds 0.159, and one shown as 12 ms holds 12."""
    value = cell.value
    if not isinstance(value, int | float) or isinstance(value, bool):
        return "" if value is None else " ".join(plain(str(value)[: tags.LONGEST_ROW]).split())
    parts = cell.number_format.split(";")[0].split('"')
    if "%" in "".join(parts[::2]).replace("\\%", ""):
        return f"{_digits(100 * value)}%"
    return f"{_digits(value)} {parts[1].strip()}" if len(parts) == 3 and not parts[2] else _digits(value)


def _digits(number: float) -> str:
    """With a fourth decimal, 1.234 cannot be taken for a thousand."""
    text = f"{number:.12g}"
    return text + "0" if text[-4:-3] == "." and "e" not in text else text
