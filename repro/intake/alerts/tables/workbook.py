"""The tables of an .xlsx workbook."""

import warnings
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

from repro.errors import BadInput
from repro.intake.alerts import tags
from repro.intake.alerts.tables.table import Table, TableRow, find_tables
from repro.intake.text import plain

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
            return [table for sheet in sheets for table in find_tables(_lines(sheet), sheet.title)]
    except OSError as error:
        raise BadInput(f"{file}: cannot be read: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise BadInput(f"{file}: not an .xlsx workbook, or a damaged one.", "Save it again, or as CSV.") from error


def _lines(sheet: Any) -> list[TableRow]:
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
