"""How the rows of one table give their change."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from repro.intake.alerts.tables import names
from repro.intake.alerts.tables.changes import Values
from repro.intake.alerts.tables.columns import Column
from repro.intake.alerts.tables.direction import Hint, Move
from repro.intake.alerts.tables.table import SAMPLE
from repro.model.triage import ColumnReading

Cells = list[str]


@dataclass(frozen=True)
class Measure:
    move: Callable[[Cells], Move]
    """Raises ValueError, with the reason, for a row that cannot be read."""
    used: dict[int, ColumnReading]
    hint: Hint | None
    needs_direction: bool = False
    """Whether it would be a guess to take lower as better."""
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return next(iter(self.used.values())).name


def reading_of(column: Column, role: str, formula: str | None = None) -> ColumnReading:
    unit = column.unit and column.unit.name
    return ColumnReading.model_validate({"name": column.name, "role": role, "unit": unit or None, "formula": formula})


def row_metric(columns: list[Column]) -> Callable[[Cells], str]:
    places = [column.index for column in columns if names.METRIC.fullmatch(column.words)]
    return lambda cells: " ".join(cells[index] for index in places)


def sample_values(rows: list[Cells], values_of: Callable[[Cells], Values]) -> list[tuple[Cells, Values]]:
    sample = []
    for cells in rows[:: len(rows) // SAMPLE + 1]:
        with suppress(ValueError):
            sample.append((cells, values_of(cells)))
    return sample
