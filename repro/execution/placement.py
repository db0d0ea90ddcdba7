"""Which claims can run on this machine, the GPUs that their trials get, and scenarios side by side on those."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from repro.analysis.investigations import investigation_of
from repro.analysis.requirements import check_machine, gpus_needed
from repro.backends.choose import choose_backend
from repro.backends.machine import other_processes
from repro.cancellation import check_cancelled, map_in_threads, on_cancel
from repro.errors import Unavailable
from repro.model.backends import AUTO, BACKENDS, BackendKind
from repro.model.environment import EnvironmentSpec
from repro.model.machine import Gpu, Machine
from repro.model.matrix import DEVICE
from repro.model.plan import Plan, PlannedClaim, PlannedScenario
from repro.model.run import Obstacle, Trial

CLOCKS_WAIT = "The script read its clock while the GPU still had work, so its clocks were made to wait for the GPU."
_PROCESSOR = "processor"


@dataclass(frozen=True)
class Cards:
    """The GPUs that one environment's trials get."""

    gpus: list[Gpu]
    needed: bool


class GpuRemarks:
    def __init__(self) -> None:
        self._was_shared = False

    def on(self, trial: Trial, cards: Cards) -> list[str]:
        if not trial.ran_on.gpus:
            unused = cards.needed and trial.ran_on.torch and not trial.failure and trial.skipped is None
            unused = unused and trial.cell.get(DEVICE) != "cpu"
            return ["The claim asks for a GPU, but this trial did not use one."] if unused else []
        before, self._was_shared = self._was_shared, other_processes(cards.gpus) > 0
        shared = ["Another process was on the GPU, so timings and free memory may be off."]
        return (shared if before or self._was_shared else []) + ([CLOCKS_WAIT] if trial.gpu_wait_seconds else [])


@dataclass(frozen=True)
class Job:
    pool: list[Gpu]
    count: int
    run: Callable[[list[Gpu]], None]
    stop: Callable[[], None]


def run_jobs(jobs: Sequence[Job], *, parallel: bool) -> None:
    """Jobs that use no card go one at a time, so that they do not disturb each other's timings."""
    if not parallel:
        for job in jobs:
            job.run(job.pool[: job.count])
        return
    devices = _Devices()

    def run(job: Job) -> None:
        with devices.taken_for(job) as gpus, on_cancel(job.stop):
            job.run(gpus)

    map_in_threads(run, jobs, len(jobs))


class _Devices:
    def __init__(self) -> None:
        self._busy: set[str] = set()
        self._changed = threading.Condition()

    @contextmanager
    def taken_for(self, job: Job) -> Iterator[list[Gpu]]:
        with self._changed:
            while True:
                check_cancelled()
                gpus = [gpu for gpu in job.pool if gpu.uuid not in self._busy][: job.count]
                taken = {gpu.uuid for gpu in gpus} or {_PROCESSOR}
                if len(gpus) == job.count and not taken & self._busy:
                    break
                self._changed.wait()
            self._busy |= taken
        try:
            yield gpus
        finally:
            with self._changed:
                self._busy -= taken
                self._changed.notify_all()


@dataclass(frozen=True)
class Placement:
    obstacles: list[Obstacle]
    needed: dict[str, int]
    """For each environment of a claim that can run, the GPUs that it must have."""
    given: dict[str, int]
    """The GPUs that it gets: an environment that is used as it is gets one if there is one, unless told otherwise."""
    pool: list[Gpu]
    """The cards that will do, all of one model."""

    @property
    def gpus(self) -> int:
        return max(self.given.values(), default=0)


def obstacle_for(scenario: PlannedScenario, claim: PlannedClaim | None, error: Unavailable) -> Obstacle:
    about = claim.id if claim else None
    return Obstacle(scenario=scenario.name, part=scenario.part, claim=about, reason=error.reason, remedy=error.remedy)


def place(
    plan: Plan,
    scenario: PlannedScenario,
    machine: Machine,
    gives_gpus: Callable[[EnvironmentSpec], bool],
    kind_for: Callable[[EnvironmentSpec], BackendKind] = lambda spec: BACKENDS[choose_backend(AUTO)],
    elsewhere: Collection[str] = (),
) -> Placement:
    """On the model of card that lets most claims run. The environments in `elsewhere` cannot run on `machine`."""
    models = {gpu.name: [other for other in machine.gpus if other.name == gpu.name] for gpu in machine.gpus}
    options = [
        _place_on(plan, scenario, machine.model_copy(update={"gpus": pool}), gives_gpus, kind_for, elsewhere)
        for pool in list(models.values()) or [[]]
    ]
    return min(options, key=lambda placement: len(placement.obstacles))


def _place_on(
    plan: Plan,
    scenario: PlannedScenario,
    machine: Machine,
    gives_gpus: Callable[[EnvironmentSpec], bool],
    kind_for: Callable[[EnvironmentSpec], BackendKind],
    elsewhere: Collection[str],
) -> Placement:
    placement = Placement([], {}, {}, machine.gpus)
    for scope in investigation_of(scenario).claims():
        claim, names = scope.claim, scope.environments
        count = gpus_needed(claim, plan.environments)
        try:
            if apart := [name for name in names if name in elsewhere]:
                raise Unavailable(
                    f"{apart[0]} is a Python of this machine, and the scenario's other environments run on a remote "
                    "engine. Two machines cannot be compared.",
                    "Pin its `python:` and `torch:`, or use a local engine or --backend local.",
                )
            check_machine(claim, plan.environments, machine)
            for spec in (plan.environments[name] for name in claim.environments):
                if count and not gives_gpus(spec):
                    raise Unavailable(kind_for(spec).no_gpu_reason, kind_for(spec).no_gpu_remedy)
        except Unavailable as error:
            placement.obstacles.append(obstacle_for(scenario, claim, error))
            continue
        for name in names:
            spec = plan.environments[name]
            cpu_build = spec.cpu_build
            # A CPU build may be one side of a claim against a CUDA build, but cannot meet a stated need for a GPU.
            needed = 0 if cpu_build and claim.requires.gpus is None else count
            optional = not cpu_build and claim.requires.gpus is None and bool(machine.gpus) and gives_gpus(spec)
            placement.needed[name] = max(placement.needed.get(name, 0), needed)
            placement.given[name] = max(placement.given.get(name, 0), needed, int(optional))
    return placement
