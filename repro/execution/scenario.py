"""Runs one scenario's trials on this machine, and stores each as it ends."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from functools import partial

from repro.analysis.investigations import investigation_of
from repro.analysis.investigations.bisection.isolation import held_pair
from repro.analysis.requirements import check_build, gpus_needed
from repro.cancellation import meanwhile
from repro.errors import BadInput, Unavailable
from repro.execution.environments import EnvironmentPool
from repro.execution.placement import Cards, Placement, obstacle_for
from repro.execution.runner import RunStore
from repro.execution.workers import WorkerPool
from repro.model.machine import Gpu
from repro.model.matrix import Cell
from repro.model.plan import PlannedScenario, cell_id, environment_of
from repro.model.run import Run, Trial


class ScenarioRunner:
    def __init__(
        self,
        run: Run,
        scenario: PlannedScenario,
        store: RunStore,
        environments: EnvironmentPool,
        workers: WorkerPool,
        placement: Placement,
        gpus: Sequence[Gpu],
        on_trial: Callable[[Trial], None] | None = None,
    ) -> None:
        self._run, self._scenario, self._store = run, scenario, store
        self._environments, self._workers = environments, workers
        self._placement, self._gpus, self._on_trial = placement, list(gpus), on_trial
        self._investigation = investigation_of(scenario)
        self._placed: set[str] = set()
        earlier = [trial for trial in run.trials if (trial.scenario, trial.part) == (scenario.name, scenario.part)]
        self._before_resume = {cell_id(trial.cell): trial for trial in reversed(earlier)}
        workers.resume_after(earlier)

    def prepare(self, environments: Collection[str]) -> bool:
        if not (self._investigation.builds_ahead or self._investigation.takes_turns):
            self._environments.keep_only(environments)
        new = sorted(name for name in environments if name not in self._environments or name not in self._placed)
        self._environments.prepare(new, self._workers.needs)
        for name in new:
            if name in self._environments:
                self._give_gpus(name)
        return bool(new)

    def turning_to(self, now: Collection[str], later: Collection[str]) -> AbstractContextManager[None]:
        self._workers.keep_only(now)
        of_others = self._run.plan.environments.keys() - set(self._investigation.environments())
        self._environments.keep_only({*now, *later, *of_others})
        return meanwhile(partial(self._environments.prepare, later, self._workers.needs))

    def start_round(self, environments: Collection[str]) -> None:
        self._workers.start(environments)

    def choose_tests(self, tests: list[str] | None) -> None:
        self._workers.choose_tests(tests)

    def can_run(self, environment: str) -> bool:
        return self._workers.can_start(environment)

    def run_ahead(self, cells: Sequence[Cell], seed: int, *, shares_workers: bool) -> None:
        self._workers.run_ahead(cells, seed, shares_workers=shares_workers)

    def run_in_lanes(self, rounds: Sequence[Sequence[Cell]], seed: int) -> None:
        self._workers.run_in_lanes(rounds, seed)

    def run_trial(self, cell: Cell, number: int, seed: int) -> Trial | None:
        if (ran := self._workers.run(cell, number, seed)) is None:
            return None
        trial, outcome = ran
        self._check_same_versions(trial)
        stored = self._store.add_trial(trial, outcome.log, outcome.artifacts)
        if self._on_trial:
            self._on_trial(stored)
        return stored

    def end_round(self) -> None:
        self._workers.stop()

    def _give_gpus(self, name: str) -> None:
        self._placed.add(name)
        planned = name if name in self._placement.given else held_pair(name)[0]
        needed, given = self._placement.needed[planned], self._placement.given[planned]
        try:
            if needed:
                check_build(name, self._environments[name].stack.facts, self._gpus[0])
            self._workers.give_gpus(name, Cards(self._gpus[:given], needed=needed > 0))
        except Unavailable as error:
            claims = [scope.claim for scope in self._investigation.claims()]
            for claim in (claim for claim in claims if gpus_needed(claim, self._run.plan.environments)):
                obstacle = obstacle_for(self._scenario, claim, error)
                self._environments.add_obstacle(obstacle.model_copy(update={"environment": name}))

    def _check_same_versions(self, trial: Trial) -> None:
        """An interpreter has no lock to compare when a run resumes, so compare what its trials imported."""
        first = self._before_resume.get(cell_id(trial.cell))
        if trial.ran_on.pinned or first is None:
            return
        before, now = (t.ran_on.packages | {"python": t.ran_on.python} for t in (first, trial))
        for name in sorted(before.keys() & now.keys()):
            if before[name] and now[name] and before[name] != now[name]:
                changed = f"{name} was {before[name]}, and is {now[name]}"
                reason = f"The environment '{environment_of(trial.cell)}' has changed since the run began: {changed}."
                raise BadInput(reason, "Put it back as it was, or start a new run without --resume.")
