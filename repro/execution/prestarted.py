"""Workers that import before their round."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from repro.backends.worker import Worker
from repro.cancellation import map_in_threads
from repro.errors import Unavailable
from repro.execution.width import MEMORY_PER_WORKER, fills_memory
from repro.model.plan import PlannedScenario

MOST_ROUNDS_AHEAD = 3


def rounds_ahead(scenario: PlannedScenario, environments: int, cores: int, memory: int) -> int:
    """How many later rounds' workers can import beside this round's, on cores that would otherwise be idle."""
    if fills_memory(scenario) or not environments:
        return 0
    return max(0, min(cores // environments - 1, memory // MEMORY_PER_WORKER // environments, MOST_ROUNDS_AHEAD))


class PrestartedWorkers:
    """One that does not start is dropped in silence: the worker that is started in its place tells why."""

    def __init__(self, launch: Callable[[str], Worker], cores: int) -> None:
        self._launch, self._cores = launch, cores
        self._waiting: dict[str, list[Worker]] = defaultdict(list)

    def __contains__(self, name: str) -> bool:
        return bool(self._waiting.get(name))

    def start(self, names: Sequence[str]) -> None:
        """One for each mention. Their imports go on after this returns. An environment's first is taken first."""

        def start(name: str) -> None:
            with suppress(Unavailable):
                self._waiting[name].append(self._launch(name))

        map_in_threads(start, set(names), self._cores)
        map_in_threads(start, (Counter(names) - Counter(set(names))).elements(), self._cores)

    def finish_imports(self) -> None:
        for workers in self._waiting.values():
            for worker in workers:
                with suppress(Unavailable):
                    worker.ready()

    def waiting(self, name: str) -> list[Worker]:
        """In the order in which they will be taken."""
        return list(self._waiting.get(name, ()))

    def take(self, name: str) -> Worker | None:
        with suppress(IndexError):  # Several threads may take at once.
            while (worker := self._waiting[name].pop(0)).lost():
                worker.channel.close()
            return worker
        return None

    def keep_only(self, names: Collection[str]) -> None:
        for name in self._waiting.keys() - set(names):
            while self._waiting[name]:
                self._waiting[name].pop().channel.close()
