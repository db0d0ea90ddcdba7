"""Run, or resume, the plan in a run's folder."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from repro.analysis.investigations import investigation_of
from repro.errors import Unavailable
from repro.execution.data import fingerprinted, with_models
from repro.execution.environments import EnvironmentPool
from repro.execution.placement import Job, obstacle_for, place, run_jobs
from repro.execution.rounds import run_rounds
from repro.execution.runner import TrialRunner
from repro.execution.scenario import ScenarioRunner
from repro.execution.width import MEMORY_PER_WORKER
from repro.execution.workers import MOST_WORKERS, WorkerPool
from repro.model.machine import Gpu, Machine
from repro.model.plan import PlannedScenario
from repro.model.run import Obstacle, Run, Trial
from repro.progress import SILENT, Progress
from repro.runs.folder import RunFolder
from repro.scratch import scratch_folder


@dataclass(frozen=True)
class Options:
    backend: str = "auto"
    locks: Path | None = None
    """The folder of committed locks. A lock that the run already holds is used as it is."""
    offline: bool = False
    on_trial: Callable[[Trial], None] | None = None
    """Called with each trial once it is on disk."""
    obstacles: Sequence[Obstacle] = ()
    """Those known in advance. What they hold for stays in the plan, and is neither built nor run."""
    origins: Mapping[str, Path] = field(default_factory=dict)
    """As in `Planned`."""
    caches: Path | None = None
    """A folder for the compile caches that scenarios share, where an explanation is to use them too."""


def execute(folder: RunFolder, options: Options, progress: Progress = SILENT) -> None:
    """The caller holds the folder."""
    run = folder.read()
    folder.check_scripts(run.plan)
    folder.reset_obstacles(options.obstacles)
    run.obstacles[:] = options.obstacles
    with (
        scratch_folder() as scratch,
        EnvironmentPool(
            folder, run, progress, backend=options.backend, locks=options.locks, offline=options.offline
        ) as environments,
    ):
        jobs, built_ahead = [], dict[str, int]()
        for scenario in _runnable(folder, run, environments, options, progress):
            investigation = investigation_of(scenario)
            machine = environments.machine(investigation.environments())
            placement = place(
                run.plan,
                scenario,
                machine,
                lambda spec: environments.backend(spec).gives_gpus(),
                lambda spec: environments.backend(spec).kind,
                environments.elsewhere(investigation.environments()),
            )
            for obstacle in placement.obstacles:
                environments.add_obstacle(obstacle)
            if investigation.takes_turns and scenario.parallel == 1 and not placement.gpus:
                scenario = _side_by_side(scenario, environments, machine)
            scripts = folder.readable_scripts(scenario.name, scratch)
            (caches := (options.caches or scratch) / f"caches-{scenario.name}").mkdir(mode=0o700, exist_ok=True)
            origin = options.origins.get(scenario.name)
            workers = WorkerPool(scenario, scripts, caches, environments, machine, progress, origin)
            runner = partial(ScenarioRunner, run, scenario, folder, environments, workers, placement)
            work = partial(_run_scenario, run, scenario, runner, workers, options, progress)
            jobs.append(Job(placement.pool, placement.gpus, work, workers.interrupt))
            built_ahead |= placement.given if investigation.builds_ahead and not investigation.takes_turns else {}
        # Everything is built first: a build beside a trial would disturb its timings.
        environments.prepare(built_ahead)
        run_jobs(jobs, parallel=len(jobs) > 1 and len({gpu.uuid for job in jobs for gpu in job.pool}) > 1)


def _side_by_side(scenario: PlannedScenario, environments: EnvironmentPool, machine: Machine) -> PlannedScenario:
    """Trials in containers of their own cannot meet in a file or a port."""
    backends = (environments.backend(environments.spec(name)) for name in investigation_of(scenario).environments())
    width = min(machine.cores, machine.memory // MEMORY_PER_WORKER, MOST_WORKERS // 2)
    is_apart = all(backend.kind.sandbox for backend in backends)
    return scenario.model_copy(update={"parallel": max(1, width)}) if is_apart else scenario


def _run_scenario(
    run: Run,
    scenario: PlannedScenario,
    runner: Callable[..., TrialRunner],
    workers: WorkerPool,
    options: Options,
    progress: Progress,
    gpus: list[Gpu],
) -> None:
    progress.note(f"Running {scenario.name}" + (f" on the {gpus[0].name}" if gpus else ""))
    with closing(workers):
        run_rounds(run, scenario, runner(gpus, options.on_trial), progress)


def _runnable(
    folder: RunFolder, run: Run, environments: EnvironmentPool, options: Options, progress: Progress
) -> list[PlannedScenario]:
    """What meets no known obstacle, and has its inputs. Their fingerprints and commits go into the stored plan."""
    scenarios, able = list(run.plan.scenarios), []
    for index, scenario in enumerate(scenarios):
        if (free := investigation_of(scenario).unobstructed(options.obstacles)) is None:
            continue
        try:
            able.append(with_models(fingerprinted(free), progress, offline=options.offline))
            scenarios[index] = scenario.model_copy(update={"program": able[-1].program})
        except Unavailable as error:
            environments.add_obstacle(obstacle_for(scenario, None, error))
    if scenarios != run.plan.scenarios:
        run.plan = run.plan.model_copy(update={"scenarios": scenarios})
        folder.write_plan(run.plan)
    return able
