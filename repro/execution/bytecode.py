"""What each environment's trials have compiled of the scenario's own modules, for its later trials."""

from collections import Counter, defaultdict

from repro.model.matrix import Cell
from repro.model.metrics import MEMORY, kind_of
from repro.model.observed import Warned
from repro.model.plan import PlannedScenario, cell_id, environment_of

MOST_BYTES = 64 * 2**20
"""For each environment."""


def _is_the_compilers(warning: Warned) -> bool:
    of_a_literal = warning.category == "DeprecationWarning" and warning.message.startswith("invalid ")
    return of_a_literal or warning.category in ("SyntaxWarning", "PytestAssertRewriteWarning")


class KeptBytecode:
    """It stays within one side of one run, since a trial made it."""

    def __init__(self, scenario: PlannedScenario) -> None:
        kinds = (kind_of(claim.metric) for claim in scenario.all_claims if not claim.only_benchmarks)
        self._matters = any(kind.timing or kind == MEMORY for kind in kinds)
        self._is_kept = self._matters or scenario.program.pytest
        """pytest takes longer to rewrite the assertions of quick tests than to run them."""
        self._packed: dict[str, list[str]] = defaultdict(list)
        """By environment. What the compiler warned of is kept by cell, since another cell may not import it."""
        self._bytes = Counter[str]()
        self._warnings: dict[str, list[Warned]] = defaultdict(list)
        self._warmed: set[str] = set()

    def of(self, cell: Cell) -> list[str] | None:
        """None where every trial compiles."""
        return [*self._packed[environment_of(cell)], *self._packed[cell_id(cell)]] if self._is_kept else None

    def add(self, cell: Cell, packed: str | None, warned: list[Warned]) -> list[Warned]:
        """Returns the trial's warnings, with those that it would have had if it had compiled everything."""
        name, kept = environment_of(cell), self._warnings[cell_id(cell)]
        if packed and self._bytes[name] + len(packed) <= MOST_BYTES:
            self._bytes[name] += len(packed)
            new = [one for one in warned if _is_the_compilers(one) and one not in kept]
            self._packed[cell_id(cell) if new else name].append(packed)
            kept += new
        return [one for one in kept if one not in warned] + warned

    def warms_up(self, cell: Cell) -> bool:
        """Asked after a trial that compiled something: whether it is the cell's first such trial, and is measured."""
        first = self._matters and cell_id(cell) not in self._warmed
        self._warmed.add(cell_id(cell))
        return first
