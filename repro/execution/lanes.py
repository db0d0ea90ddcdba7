"""Rounds of a timing that run side by side, each on a core of its own and with workers of its own."""

import math
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from repro.backends.machine import free_memory
from repro.backends.worker import Worker, WorkerLost
from repro.cancellation import check_cancelled, map_in_threads, on_cancel
from repro.execution.outcome import seconds_of_cores
from repro.execution.parallel import Finished
from repro.model.matrix import Cell
from repro.model.plan import cell_id, environment_of

_ONE_CORE = (0.8, 1.1)
"""The share of its time that such a trial computes. One under it waits for something, which another may need too."""
_PORT_IS_TAKEN = "address already in use"
_IDLE_CORE = 0.25
"""Other programs may use this much of a core that counts as free."""


@dataclass
class _Use:
    """The seconds of all of a cell's trials that ran alone."""

    lived: float = 0
    computed: float = 0
    of_others: float = 0
    may_meet: bool = False

    @property
    def keeps_to_itself(self) -> bool:
        least, most = _ONE_CORE
        return not self.may_meet and least * self.lived < self.computed < most * self.lived


class Lanes:
    """Knows from the trials that ran alone which cells may, and keeps each outcome until its round."""

    def __init__(self) -> None:
        self._used: dict[str, _Use] = defaultdict(_Use)
        self._cores: list[int] = []
        self._memory = 1.0
        self._finished: dict[int, dict[str, Finished]] = {}
        self.is_running = False
        self.crowded = False
        """A trial lacked memory or a port, or a worker was lost. The trials beside it may be why."""

    def watch(self, cell: Cell, reply: dict[str, Any], *, is_apart: bool) -> None:
        """A trial that `is_apart` cannot meet another in a file."""
        use = self._used[cell_id(cell)]
        use.lived += reply["ended"] - reply["began"]
        use.computed += seconds_of_cores(reply)
        use.of_others += reply["others_seconds"]
        use.may_meet |= reply["may_have_written"] and not is_apart
        self._cores = reply["separate_cores"]
        self._memory = max(self._memory, reply["resident"] + reply["peak"])

    def room_for(self, cells: Sequence[Cell]) -> int:
        """How many rounds of these cells can run at once."""
        used = [self._used[cell_id(cell)] for cell in cells]
        if self.crowded or not used or not all(one.keeps_to_itself for one in used):
            return 1
        others = sum(one.of_others for one in used) / sum(one.lived for one in used)
        return max(1, min(len(self._cores) - math.ceil(others - _IDLE_CORE), int(free_memory() / 2 / self._memory)))

    def run(
        self,
        rounds: Sequence[tuple[Sequence[Cell], Mapping[str, Worker]]],
        seed: int,
        attempt: Callable[[Worker, Cell, int], Finished],
    ) -> None:
        """Each round has its cells in their order, and a worker for each environment. The first has `seed`."""
        is_full = len(rounds) == len(self._cores)

        def run(own_seed: int) -> None:
            (cells, workers), finished = rounds[own_seed - seed], self._finished.setdefault(own_seed, {})
            with ExitStack() as stack:
                for worker in workers.values():
                    stack.enter_context(on_cancel(worker.channel.close_input))
                    stack.callback(setattr, worker, "no_spare_core", False)
                    worker.no_spare_core = is_full
                if is_full and sys.platform == "linux":
                    with suppress(OSError):  # Only this thread, which ends with the lane.
                        os.sched_setaffinity(0, {self._cores[own_seed % len(self._cores)]})
                try:
                    for cell in cells:
                        done = attempt(workers[environment_of(cell)], cell, own_seed)
                        # These come back with the same seed, if they are the trial's own.
                        if done[1].lacked_room or _PORT_IS_TAKEN in str(done[1].fields["failure"]).lower():
                            self.crowded = True
                        else:
                            finished[cell_id(cell)] = done
                except WorkerLost:
                    check_cancelled()
                    for worker in workers.values():  # A late reply would pass for that of the next trial.
                        worker.channel.close_input()
                    self.crowded = True

        self.is_running = True
        try:
            map_in_threads(run, range(seed, seed + len(rounds)), len(rounds))
        finally:
            self.is_running = False

    def keep_only(self, cells: Sequence[Cell], seed: int) -> bool:
        """Whether this round has run already. The two trials of a pair ran in one lane, or both run again."""
        if (finished := self._finished.pop(seed, None)) is None:
            return False
        if all(cell_id(cell) in finished for cell in cells):
            self._finished[seed] = {cell_id(cell): finished[cell_id(cell)] for cell in cells}
        return True

    def finished(self, cell: Cell, seed: int) -> Finished | None:
        return self._finished.get(seed, {}).pop(cell_id(cell), None)

    def forget(self) -> None:
        self._finished.clear()
