"""Trials that run side by side, before the round loop asks for them one by one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from queue import SimpleQueue

from repro.backends.worker import Worker, WorkerLost
from repro.cancellation import check_cancelled, map_in_threads, on_cancel
from repro.errors import Unavailable
from repro.execution.outcome import Outcome
from repro.model.matrix import Cell
from repro.model.plan import cell_id, environment_of

Finished = tuple[str, Outcome]
"""When a trial started, and what came of it."""


@dataclass(frozen=True)
class Batch:
    """Trials of one environment that one worker runs in turn."""

    cells: Sequence[Cell]
    seed: int
    own_worker: bool = False
    """It is of a later round, which may not share this round's workers."""

    @property
    def environment(self) -> str:
        return environment_of(self.cells[0])


class ParallelTrials:
    """Keeps the further workers that this takes, and each outcome until the round loop asks for its trial."""

    def __init__(self, take: Callable[[str], Worker]) -> None:
        self._take = take
        self._further: dict[str, list[Worker]] = defaultdict(list)
        self._finished: dict[tuple[str, int], Finished] = {}
        self.crowded = False
        """A trial lacked memory, time or the card, or a worker was lost. The trials beside it may be why."""

    def run(
        self,
        batches: Sequence[Batch],
        width: int,
        first: Mapping[str, Worker],
        attempt: Callable[[Worker, Cell, int], Finished],
        for_each: int,
    ) -> None:
        """`first` has one running worker for each environment, which may get others until it has `for_each`."""
        idle: dict[str, SimpleQueue[Worker]] = defaultdict(SimpleQueue)

        @contextmanager
        def worker_for(batch: Batch) -> Iterator[Worker]:
            if batch.own_worker:
                worker = self._take(batch.environment)
                with closing(worker.channel):
                    yield worker
                return
            worker = idle[batch.environment].get()
            try:
                yield worker
            finally:
                idle[batch.environment].put(worker)

        def run(batch: Batch) -> None:
            try:
                with worker_for(batch) as worker, on_cancel(worker.channel.close_input):
                    for cell in batch.cells:
                        if not (self.crowded or worker.ready()):
                            self._keep(cell, batch.seed, attempt(worker, cell, batch.seed))
            except (WorkerLost, Unavailable):
                check_cancelled()
                self.crowded = True

        counts = Counter(batch.environment for batch in batches if not batch.own_worker)
        more = [name for name, n in counts.items() for _ in range(min(for_each, n) - 1 - len(self._further[name]))]
        try:
            map_in_threads(lambda name: self._further[name].append(self._take(name)), more, width)
        except Unavailable:
            self.crowded = True
            return
        for name in counts:
            for worker in (first[name], *self._further[name]):
                idle[name].put(worker)
        map_in_threads(run, batches, width)

    def _keep(self, cell: Cell, seed: int, finished: Finished) -> None:
        """A lack of room comes back with the same seed, if it is the trial's own. A hang may not."""
        failure, lacks_room = finished[1].fields["failure"], finished[1].lacked_room
        if lacks_room or (failure and failure.kind == "timeout"):
            self.crowded = True
        if not lacks_room:
            self._finished[cell_id(cell), seed] = finished

    def has(self, cell: Cell, seed: int) -> bool:
        return (cell_id(cell), seed) in self._finished

    def finished(self, cell: Cell, seed: int) -> Finished | None:
        return self._finished.pop((cell_id(cell), seed), None)

    def is_ahead_of(self, seed: int) -> bool:
        """Whether the outcome of a later round waits."""
        return any(later > seed for _, later in self._finished)

    def forget(self) -> None:
        """Drop the outcomes that wait, so that their trials are run again."""
        self._finished.clear()

    def stop(self) -> None:
        workers = [worker for group in self._further.values() for worker in group]
        self._further.clear()
        for worker in workers:
            worker.channel.close_input()
        for worker in workers:
            worker.channel.close()
