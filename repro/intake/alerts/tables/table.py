"""A table as cells of text, and how to find tables among the rows of a file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from repro.intake.alerts.tables.cells import is_number
from repro.intake.alerts.tables.names import LABEL, is_heading, version_in
from repro.intake.alerts.tables.words import unit_named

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
