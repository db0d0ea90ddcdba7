"""What the round loop asks for trials, and where a run's findings are kept."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from repro.model.lock import Lock
from repro.model.matrix import Cell
from repro.model.run import Obstacle, Trial


class TrialRunner(Protocol):
    """Runs one scenario's trials. `ScenarioRunner` runs real ones, and the simulations make them up."""

    def prepare(self, environments: Collection[str]) -> bool:
        """Lock and build these. True if that may have changed the run's locks or obstacles."""

    def turning_to(self, now: Collection[str], later: Collection[str]) -> AbstractContextManager[None]:
        """Where cells take turns: let go of all other environments, and build those of `later` during the block."""

    def start_round(self, environments: Collection[str]) -> None:
        """Start the workers that are not running. Those of the last round still are, unless `end_round` was called."""

    def choose_tests(self, tests: list[str] | None) -> None:
        """Where the program is pytest: the tests that the next trials run. None for all."""

    def can_run(self, environment: str) -> bool:
        """False once a worker has failed to start in it."""

    def run_ahead(self, cells: Sequence[Cell], seed: int, *, shares_workers: bool) -> None:
        """`run_trial` is about to ask for each of these, and they may run side by side, with those of later rounds."""

    def run_in_lanes(self, rounds: Sequence[Sequence[Cell]], seed: int) -> None:
        """The cells of plain timings in this round and in the next few, each in its order. They may run at once."""

    def run_trial(self, cell: Cell, number: int, seed: int) -> Trial | None:
        """A trial of round `number`, as stored; a cell may have several. None if its environment does not start."""

    def end_round(self) -> None:
        """Stop the workers that are running, so that the next round has new ones."""


class RunStore(Protocol):
    """The part of a run's folder that execution writes."""

    def scripts(self, scenario: str) -> Path: ...

    def write_lock(self, environment: str, lock: Lock) -> None: ...

    def add_obstacle(self, obstacle: Obstacle) -> None: ...

    def add_build_log(self, environment: str, log: str) -> Path: ...

    def add_trial(self, trial: Trial, log: bytes = b"", artifacts: Mapping[str, bytes] | None = None) -> Trial: ...
