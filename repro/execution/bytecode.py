"""What each environment's trials have compiled of the scenario's own modules, for its later trials."""

from collections import defaultdict

from repro.model.matrix import Cell
from repro.model.metrics import MEMORY, kind_of
from repro.model.plan import PlannedScenario, cell_id

MOST_BYTES = 64 * 2**20
"""For each environment."""


class KeptBytecode:
    """It stays within one side of one run, since a trial made it."""

    def __init__(self, scenario: PlannedScenario) -> None:
        kinds = (kind_of(claim.metric) for claim in scenario.all_claims if not claim.only_benchmarks)
        self._matters = any(kind.timing or kind == MEMORY for kind in kinds)
        self._packed: dict[str, list[str]] = defaultdict(list)
        self._warmed: set[str] = set()

    def of(self, environment: str) -> list[str] | None:
        """None where no claim is on time or memory: every trial then compiles."""
        return list(self._packed[environment]) if self._matters else None

    def add(self, environment: str, packed: str | None) -> None:
        if packed and sum(map(len, [packed, *self._packed[environment]])) <= MOST_BYTES:
            self._packed[environment].append(packed)

    def warms_up(self, cell: Cell) -> bool:
        """Asked after a trial that compiled something: whether it is the cell's first such trial."""
        first = cell_id(cell) not in self._warmed
        self._warmed.add(cell_id(cell))
        return first
