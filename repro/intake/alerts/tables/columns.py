"""What each column of a table holds, judged by its name and its cells."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from repro.errors import BadInput, nearest
from repro.intake.alerts.tables import names, words
from repro.intake.alerts.tables.cells import is_number, spelled
from repro.intake.alerts.tables.table import Table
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
        is_verdict = names.VERDICT.fullmatch(words.spaced(name)) or (cells and all(map(_VERDICT_CELL.fullmatch, cells)))
        is_other = not cells or (names.BOOKKEEPING.fullmatch(words.spaced(name)) and len(set(cells)) < len(cells))
        return Column(index, shown, "verdict" if is_verdict else "other" if is_other else "label", None, cells)
    in_cells = Counter(parts.unit for parts in map(spelled, cells) if parts).most_common(1)[0][0]
    unit = words.unit_in(name) or in_cells
    return Column(index, shown, _numeric_kind(words.spaced(name), unit, cells), unit, cells)


def _numeric_kind(name: str, unit: words.Unit | None, cells: list[str]) -> Kind:
    if names.BOOKKEEPING.fullmatch(name) or (not name and cells[:3] in (["0", "1", "2"], ["1", "2", "3"])):
        return "other"
    if names.SPREAD.search(name):
        return "other"
    if names.VERDICT.fullmatch(name) and set(cells) == {"0", "1"}:
        return "verdict"
    # Settings such as `mlp_ratio` or `lr` take a few values, again and again.
    repeats = len(set(cells)) <= min(len(cells) // 4, 12) and not any(cell[0] in "+-" for cell in cells)
    if (change := names.CHANGE.search(name)) and not (repeats and change[0] == "ratio" and name != "ratio"):
        return "change"
    is_side = names.side_order(name) is not None or names.version_in(name)
    two_sides = re.fullmatch(r"(.+)/(.+)", name)
    if (two_sides and names.in_order(two_sides.groups())) or (names.RELATIVE.search(name) and not repeats):
        return "change"
    if unit and unit.dimension in ("percent", "ratio") and not is_side and not repeats:
        return "value" if words.better_named(name) and not any(cell[0] in "+-" for cell in cells) else "change"
    if is_side and not names.stem(name):
        return "value"
    is_measured = (unit and unit.better and (words.unit_in(name) or not repeats)) or words.better_named(name)
    varies = len(set(cells)) > max(len(cells) // 2, 6)
    return "value" if is_measured or varies or (names.STATISTIC.fullmatch(name) and not repeats) else "label"
