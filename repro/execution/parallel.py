"""More workers than one for each environment: those that import ahead, and those that run trials side by side."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from queue import SimpleQueue

from repro.analysis.requirements import cap_holds_card
from repro.backends.worker import Worker, WorkerLost
from repro.cancellation import check_cancelled, map_in_threads, on_cancel
from repro.errors import Unavailable
from repro.execution.outcome import Outcome
from repro.model.machine import Gpu, Machine
from repro.model.matrix import Cell
from repro.model.plan import PlannedScenario, cell_id, environment_of

MOST_ROUNDS_AHEAD = 3
MEMORY_PER_WORKER = 2 * 2**30
"""About four times what an idle torch takes, so that waiting workers leave most of the memory to trials."""
CONTEXT_BYTES = 2**30
"""What CUDA takes for each process, beside what `limits.gpu_memory` counts."""
Finished = tuple[str, Outcome]
"""When a trial started, and what came of it."""


def rounds_ahead(scenario: PlannedScenario, environments: int, cores: int, memory: int) -> int:
    """How many later rounds' workers can import beside this round's, on cores that would otherwise be idle."""
    fills_memory = any(
        claim.largest or (claim.fails_with and claim.fails_with.kind == "out_of_memory") for claim in scenario.claims
    )
    if fills_memory or not environments:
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

    def take(self, name: str) -> Worker | None:
        workers = self._waiting[name]
        while workers and workers[0].lost():
            workers.pop(0).channel.close()
        return workers.pop(0) if workers else None

    def keep_only(self, names: Collection[str]) -> None:
        for name in self._waiting.keys() - set(names):
            while self._waiting[name]:
                self._waiting[name].pop().channel.close()


def trials_at_once(
    scenario: PlannedScenario, machine: Machine, gpus: Sequence[Gpu], torches: Sequence[str | None]
) -> int:
    """No more than there are cores, nor than the scenario's limits fit into the machine and the cards."""
    limits, bounds = scenario.limits, [scenario.parallel, machine.cores]
    if limits.memory and machine.memory:
        bounds.append(machine.memory // limits.memory)
    if limits.gpu_memory and gpus:
        if any(map(cap_holds_card, torches)):
            return 1
        bounds += [gpu.memory // (limits.gpu_memory + CONTEXT_BYTES) for gpu in gpus if gpu.memory]
    return max(1, min(bounds))


class ParallelTrials:
    """Keeps the further workers that this takes, and each outcome until the round loop asks for its trial."""

    def __init__(self, take: Callable[[str], Worker]) -> None:
        self._take = take
        self._further: dict[str, list[Worker]] = defaultdict(list)
        self._finished: dict[str, Finished] = {}
        self.crowded = False
        """A trial lacked memory or time, or a worker was lost. The trials beside it may be why."""

    def run(
        self,
        cells: Sequence[Cell],
        width: int,
        first: Mapping[str, Worker],
        attempt: Callable[[Worker, Cell], Finished],
    ) -> None:
        """`first` has one running worker for each environment."""
        self.forget()
        idle: dict[str, SimpleQueue[Worker]] = defaultdict(SimpleQueue)

        def run(cell: Cell) -> None:
            worker = idle[environment_of(cell)].get()
            try:
                with on_cancel(worker.channel.close_input):
                    if self.crowded or worker.ready():
                        return
                    started, outcome = attempt(worker, cell)
                ended_by = (failure := outcome.fields["failure"]) and failure.kind
                if ended_by in ("out_of_memory", "timeout"):
                    self.crowded = True
                # A lack of memory comes back with the same seed, if it is the trial's own. A hang may not.
                if ended_by != "out_of_memory":
                    self._finished[cell_id(cell)] = started, outcome
            except (WorkerLost, Unavailable):
                check_cancelled()
                self.crowded = True
            finally:
                idle[environment_of(cell)].put(worker)

        try:
            for name, count in Counter(map(environment_of, cells)).items():
                while len(self._further[name]) < min(width, count) - 1:
                    self._further[name].append(self._take(name))
                for worker in (first[name], *self._further[name]):
                    idle[name].put(worker)
        except Unavailable:
            self.crowded = True
        else:
            map_in_threads(run, cells, width)

    def finished(self, cell: Cell) -> Finished | None:
        return self._finished.pop(cell_id(cell), None)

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
