"""The cells of a table's label columns as tags."""

import re
from collections import Counter
from itertools import pairwise

from repro.intake.alerts import tags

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
