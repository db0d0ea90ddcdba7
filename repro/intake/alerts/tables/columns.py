"""What each column of a table holds, and where its two sides are: in two columns, two rows, or two files."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import median
from typing import Literal

from repro.errors import BadInput, nearest
from repro.intake.alerts import tags
from repro.intake.alerts.tables import words
from repro.intake.alerts.tables.cells import Numbers, is_number, spelled
from repro.intake.alerts.tables.table import Table, TableRow
from repro.model.matrix import Better
from repro.model.triage import ChangeUnit

Kind = Literal["label", "value", "change", "verdict", "other"]

_VERDICT_CELL = re.compile(
    r"(?i)\W*(?:(?:no|not|within|likely|big|minor|major|slight|slightly|much) )?"
    r"(?:regress\w*|improve\w*|slower|faster|worse|better|same"
    r"|(?:un)?changed?|neutral|(?:in)?significant|noise|ok|pass(?:ed)?|fail(?:ed)?|slowdown|speedup)?[\W\d]*"
)
_MISSING = re.compile(r"(?i)\W*|n/?a|nan|none|null|oom|failed|error|timeout|skip(?:ped)?")


@dataclass(frozen=True)
class Choices:
    """What the user settled with flags."""

    column: str | None = None
    before: str | None = None
    after: str | None = None
    better: Better | None = None
    unit: ChangeUnit | None = None

    def __post_init__(self) -> None:
        if bool(self.before) != bool(self.after):
            raise BadInput("--before and --after go together.", "Give both, or neither.")


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    kind: Kind
    unit: words.Unit | None
    """From its name, or else the commonest in its cells."""
    cells: list[str]
    """A sample."""

    @property
    def words(self) -> str:
        return words.spaced(self.name)

    @property
    def is_numeric(self) -> bool:
        return _mostly([cell for cell in self.cells if not _MISSING.fullmatch(cell)], is_number)


def columns_of(table: Table) -> list[Column]:
    header = table.header or []
    return [_column(index, name, table.column(index)) for index, name in enumerate(header)]


def named(columns: list[Column], name: str) -> Column:
    """Case and the unit may be left out."""
    found = (
        [column for column in columns if column.name == name]
        or [column for column in columns if column.words == words.spaced(name)]
        or [column for column in columns if column.words.startswith(words.spaced(name) + " ")]
    )
    if len(found) > 1:
        raise BadInput(f"several columns are named '{name}'.", "Give each a name of its own in the file.")
    if not found:
        raise BadInput(f"no column is named '{name}'.", nearest(name, (column.name for column in columns)))
    return found[0]


def listed(columns: list[Column]) -> str:
    return ", ".join(f"'{column.name[:60]}'" for column in columns[:12])


def _mostly(cells: list[str], holds: Callable[[str], object]) -> bool:
    return bool(cells) and 2 * sum(bool(holds(cell)) for cell in cells) >= len(cells)


def _column(index: int, name: str, cells: list[str]) -> Column:
    shown = name or f"column {index + 1}"
    if not Column(index, shown, "other", None, cells).is_numeric:
        is_verdict = words.VERDICT.fullmatch(words.spaced(name)) or (cells and all(map(_VERDICT_CELL.fullmatch, cells)))
        is_other = not cells or (words.BOOKKEEPING.fullmatch(words.spaced(name)) and len(set(cells)) < len(cells))
        return Column(index, shown, "verdict" if is_verdict else "other" if is_other else "label", None, cells)
    in_cells = Counter(parts.unit for parts in map(spelled, cells) if parts).most_common(1)[0][0]
    unit = words.unit_in(name) or in_cells
    return Column(index, shown, _numeric_kind(words.spaced(name), unit, cells), unit, cells)


def _numeric_kind(name: str, unit: words.Unit | None, cells: list[str]) -> Kind:
    if words.BOOKKEEPING.fullmatch(name) or (not name and cells[:3] in (["0", "1", "2"], ["1", "2", "3"])):
        return "other"
    if words.SPREAD.search(name):
        return "other"
    if words.VERDICT.fullmatch(name) and set(cells) == {"0", "1"}:
        return "verdict"
    # Settings such as `mlp_ratio` or `lr` take a few values, again and again.
    repeats = len(set(cells)) <= min(len(cells) // 4, 12) and not any(cell[0] in "+-" for cell in cells)
    if (change := words.CHANGE.search(name)) and not (repeats and change[0] == "ratio" and name != "ratio"):
        return "change"
    is_side = words.side_order(name) is not None or words.version_in(name)
    two_sides = re.fullmatch(r"(.+)/(.+)", name)
    if (two_sides and words.in_order(two_sides.groups())) or (words.RELATIVE.search(name) and not repeats):
        return "change"
    if unit and unit.dimension in ("percent", "ratio") and not is_side and not repeats:
        return "value" if words.better_named(name) and not any(cell[0] in "+-" for cell in cells) else "change"
    if is_side and not words.stem(name):
        return "value"
    is_measured = (unit and unit.better and (words.unit_in(name) or not repeats)) or words.better_named(name)
    varies = len(set(cells)) > max(len(cells) // 2, 6)
    return "value" if is_measured or varies or (words.STATISTIC.fullmatch(name) and not repeats) else "label"


Pair = tuple[Column, Column]
NAME_THEM = "Name the two sides with --before NAME --after NAME."
_PREFERRED = ("median", "p50", "mean", "avg", "average", "min")


def pairs_in(columns: list[Column]) -> list[Pair]:
    """The columns that are named as the before and the after of one measurement."""
    numeric = [column for column in columns if column.kind in ("value", "label") and column.is_numeric]
    by_stem = defaultdict(list)
    for column in numeric:
        if words.side_order(column.name) is not None or words.version_in(column.name):
            by_stem[words.stem(column.name)].append(column)
    values = [column for group in by_stem.values() for column in group if column.kind == "value"]
    groups = [group for group in by_stem.values() if len(group) > 1 and group[0] in values] or [values]
    pairs = []
    for one, other in (pair for group in groups for pair in combinations(group, 2)):
        if order := words.in_order([one.name, other.name]):
            pairs.append((one, other) if order[0] == one.name else (other, one))
    return pairs


def choose_pair(columns: list[Column], choices: Choices) -> Pair | None:
    if choices.before and choices.after:
        return named(columns, choices.before), named(columns, choices.after)
    pairs = pairs_in(columns)
    if choices.column:
        wanted = [pair for pair in pairs if words.stem(pair[0].name) == words.spaced(choices.column)]
        return wanted[0] if len(wanted) == 1 else None
    if len(pairs) > 1 and (best := _preferred([before for before, _ in pairs])):
        return next(pair for pair in pairs if pair[0] == best)
    if len(pairs) > 1:
        sides = list({column.index: column for pair in pairs for column in pair}.values())
        raise BadInput(f"it has more than one before and after, among: {listed(sides)}.", NAME_THEM)
    return pairs[0] if pairs else None


def _preferred(columns: list[Column]) -> Column | None:
    """Among statistics of one measurement, the median or else the mean."""
    stems = [words.stem(column.name) for column in columns]
    if len({" ".join(words.STATISTIC.sub("", stem).split()) for stem in stems}) > 1 or len(set(stems)) < len(stems):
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
            sides = words.in_order(sorted(set(column.cells)))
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
