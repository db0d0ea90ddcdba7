"""The released round loop and worker pool, over today's."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from repro.analysis.investigations import investigation_of
from repro.execution.environments import EnvironmentPool
from repro.execution.rounds import run_rounds
from repro.execution.workers import WorkerPool
from repro.model.machine import Machine
from repro.model.matrix import Cell
from repro.model.plan import PlannedScenario
from repro.model.run import Obstacle, Run, Trial
from repro.progress import Progress
from repro.runs.folder import RunFolder


def unobstructed(scenario: PlannedScenario, obstacles: Sequence[Obstacle]) -> PlannedScenario | None:
    return investigation_of(scenario).unobstructed(obstacles)


class Crew(WorkerPool):
    def __init__(
        self,
        scenario: PlannedScenario,
        scripts: Path,
        caches: Path,
        stock: EnvironmentPool,
        machine: Machine,
        progress: Progress,
    ) -> None:
        super().__init__(scenario, scripts, caches, stock, machine, progress)
        self.cards, self.unable = self._gpus, self._unable

    def assemble(self, names: Iterable[str]) -> None:
        self.start(names)

    def dismiss(self) -> None:
        super().stop()

    def stop(self) -> None:
        self.interrupt()


@dataclass
class Loop:
    run: Run
    scenario: PlannedScenario
    folder: RunFolder
    crew: Crew
    prepare: Callable[[set[str]], bool]
    progress: Progress
    on_trial: Callable[[Trial], None] | None = None

    def run_rounds(self) -> None:
        run_rounds(self.run, self.scenario, _LoopRunner(self), self.progress)


@dataclass
class _LoopRunner:
    loop: Loop

    def prepare(self, environments: Collection[str]) -> bool:
        return self.loop.prepare(set(environments))

    def start_round(self, environments: Collection[str]) -> None:
        self.loop.crew.assemble(environments)

    def choose_tests(self, tests: list[str] | None) -> None:
        """Its program is never pytest."""

    def can_run(self, environment: str) -> bool:
        return environment not in self.loop.crew.unable

    def run_ahead(self, cells: Sequence[Cell], seed: int) -> None:
        """Its trials run one at a time."""

    def run_trial(self, cell: Cell, number: int, seed: int) -> Trial | None:
        if (ran := self.loop.crew.run(cell, number, seed)) is None:
            return None
        trial = self.loop.folder.add_trial(ran[0], ran[1].log, ran[1].artifacts)
        if self.loop.on_trial:
            self.loop.on_trial(trial)
        return trial

    def end_round(self) -> None:
        self.loop.crew.dismiss()
