"""A grid: one program in every combination of some versions and settings, and what became of it in each."""

from typing import Literal

from pydantic import Field

from repro.model.base import InsidePath, Name, Record

LOWEST = "lowest"
CELL, BOUND = "cell", "bound"
"""The names of a grid's claims: one for each cell, and one for each dependency whose bounds are tried."""
State = Literal["passes", "fails", "flaky", "unavailable"]
Labels = dict[str, str]
"""A value for each axis."""


class Absent(Record):
    """A cell for which no environment could even be stated."""

    across: Labels
    reason: str
    remedy: str | None = None


class Declared(Record):
    """What a project asks of one dependency."""

    package: str
    specifier: str
    releases: dict[str, Name]
    """Oldest first, each with its environment."""


class PlannedGrid(Record):
    typed: dict[str, list[str]] = {}
    """The axes as they were asked for, with their ranges and `latest`."""
    axes: dict[str, list[str]] = {}
    unordered: list[str] = []
    """The axes whose values are no versions or numbers."""
    absent: list[Absent] = []
    bounds: list[Declared] = []
    least_trials: int = 1


class CellError(Record):
    test: str | None = None
    """None if the program failed as a whole."""
    type: str | None = None
    message: str = ""
    flaky: bool = False

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.type, self.message.partition("\n")[0])))


class GridCell(Record):
    across: Labels
    state: State
    failures: list[str] = []
    """The tests that fail, or in a flaky cell those that sometimes do. For any other program, its error."""
    errors: list[CellError] = []
    reason: str | None = None
    """Why it is unavailable, or has no level."""
    remedy: str | None = None
    environment: str | None = None
    versions: dict[str, str] = {}
    """Of Python, torch and NumPy, as they are locked."""
    stand_in: str | None = None
    trials: int = 0
    passed: int | None = None
    skipped: int | None = None
    """These two count tests."""
    passing: set[str] | None = Field(default=None, exclude=True)
    """The tests that passed, for the rules of causes."""
    level: float | None = None
    interval: tuple[float | None, float | None] = (None, None)
    log: InsidePath | None = None


class Cause(Record):
    """One error, wherever it happens."""

    error: str
    tests: list[str]
    cells: list[Labels]
    rule: str
    """It holds for these cells, and for none in which the error could have shown and did not."""
    flaky: bool = False


class Bound(Record):
    package: str
    declared: str
    lower_holds: bool | None = None
    """Whether the project works with the oldest release that it allows. None if the trials cannot say."""
    upper_holds: bool | None = None
    """The same for the newest."""
    works_from: str | None = None
    works_to: str | None = None
    below: GridCell | None = None
    above: GridCell | None = None
    """The nearest releases outside those two that were tried."""
    ignored: list[str] = []
    """Tests that fail with every release that was tried, and so say nothing of this package. The two edges
    are then those of the other tests."""
    reason: str | None = None
    """Why no release that works was found."""
    releases: int = 0
    tried: list[GridCell] = []

    @property
    def is_open(self) -> bool:
        """Whether the project passed with no release at all."""
        return not self.is_false and bool(self.reason or self.ignored)

    @property
    def is_false(self) -> bool:
        return False in (self.lower_holds, self.upper_holds)


class GridResult(Record):
    scenario: str
    axes: dict[str, list[str]]
    metric: str | None = None
    unit: str | None = None
    cells: list[GridCell] = []
    causes: list[Cause] = []
    bounds: list[Bound] = []
