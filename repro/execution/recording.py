"""Trials of one claim's two sides under the recorder. Each side keeps one worker for all of them."""

import json
import math
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal

from repro.errors import Unavailable
from repro.execution.environments import EnvironmentPool
from repro.execution.placement import Job, place, run_jobs
from repro.execution.runner import RunStore
from repro.execution.scenario import ScenarioRunner
from repro.execution.workers import WorkerPool
from repro.model.base import parse_stored
from repro.model.lock import Lock
from repro.model.machine import Gpu
from repro.model.matrix import VARIABLE, Cell
from repro.model.metrics import kind_of
from repro.model.plan import INPUT, PlannedScenario, Program, environment_of
from repro.model.run import Failure, Obstacle, Run, Trial
from repro.model.sides import INDEX, Index
from repro.model.steps import Followed, StepEvent
from repro.model.traces import Recorded, Trace
from repro.progress import Progress
from repro.scratch import scratch_folder

Side = Literal["baseline", "candidate"]
SIDES: tuple[Side, Side] = ("baseline", "candidate")
LAUNCHER = "_repro_explain.py"
MOST_SKETCHES = 60_000
"""How many arguments and results a trace holds in detail."""
SCRIPT_SECONDS, SCRIPT_FACTOR = 10, 10
"""A minimal script may run for these seconds, and this many times as long as the program does."""
FOLLOW = VARIABLE + "REPRO_FOLLOW"
_ARTIFACT = re.compile(r"explain-([\w-]+)\.(json|current|recipe)")


class _LastTrial:
    """These trials share their workers, so they are no rounds, and never join the run's own."""

    def __init__(self, store: RunStore) -> None:
        self._store, self.log, self.artifacts = store, b"", dict[str, bytes]()

    def scripts(self, scenario: str) -> Path:
        return self._store.scripts(scenario)

    def write_lock(self, environment: str, lock: Lock) -> None:
        self._store.write_lock(environment, lock)

    def add_build_log(self, environment: str, log: str) -> Path:
        return self._store.add_build_log(environment, log)

    def add_obstacle(self, obstacle: Obstacle) -> None:
        """The run in memory has it."""

    def add_trial(self, trial: Trial, log: bytes = b"", artifacts: Mapping[str, bytes] | None = None) -> Trial:
        self.log, self.artifacts = log, dict(artifacts or {})
        return trial


class Sides:
    def __init__(self, run: Run, scenario: PlannedScenario, runner: ScenarioRunner, last: _LastTrial) -> None:
        self._run, self._runner, self._last = run, runner, last
        self.claim, self.program, self.trials = scenario.claims[0], scenario.program, 0
        self.timeout, self._longest = scenario.timeout, 0.0
        self.faults: set[str] = set()
        before, after = (files_of(self.program, last.scripts(scenario.name), getattr(self.claim, s)) for s in SIDES)
        self.changed = sorted(name for name in before | after if before.get(name) != after.get(name))
        """The files that differ, where the sides are trees."""

    def run(
        self,
        side: Side,
        mode: str,
        source: str | None = None,
        *,
        settings: Cell | None = None,
        limited: bool = False,
        **request: Any,
    ) -> Recorded:
        """`mode` is "plain" or an observer of the recorder. `source` is a script to run in place of the program.

        `settings` are added to the side's cell. A script then has the program's time limit, unless it is `limited`.
        """
        self.trials += 1
        cell, root = getattr(self.claim, side), "/".join([".", *(".." for _ in Path(self.program.workdir).parts)])
        cell, limited = cell | (settings or {}), limited or (source is not None and settings is None)
        limit = math.ceil(SCRIPT_SECONDS + SCRIPT_FACTOR * self._longest) if limited else None
        request |= {"room": MOST_SKETCHES, "limit": limit, "changed": self.changed}
        given = json.dumps({"mode": mode, "source": source, "script": self.program.script, "root": root, **request})
        began = time.monotonic()
        follow = {FOLLOW: json.dumps(request["follow"])} if "follow" in request else {}
        trial = self._runner.run_trial(cell | follow | {INPUT: given}, self.trials, self._run.plan.seed + 1)
        if trial is None:
            raise _first_obstacle(self._run)
        if trial.skipped is not None:
            raise Unavailable(f"The program skips its {side}: {trial.skipped}.", "Explain it where it can run.")
        if source is None and mode == "plain" and not (trial.failure and trial.failure.kind == "timeout"):
            self._longest = max(self._longest, time.monotonic() - began)
        if limit and trial.failure and trial.failure.type == "SIGALRM":
            hang = Failure(kind="timeout", message=f"still running after {limit} s")
            trial = trial.model_copy(update={"failure": hang})
        traces = read_traces(self._last.artifacts)
        self.faults |= {fault for trace in traces.values() for fault in trace.faults if source is None}
        return Recorded(trial.model_copy(update={"cell": cell}), traces, self._last.log.decode(errors="replace"))

    def follow(self, side: Side, **request: Any) -> Followed:
        """The events of a training run, in whichever processes it has. A line that a crash cut short is left out."""
        self.run(side, "plain", follow=request)
        followed: Followed = {}
        for name, content in self._last.artifacts.items():
            process = name.removeprefix("explain-").removesuffix(".steps")
            for line in content.splitlines() if name.endswith(".steps") else ():
                with suppress(ValueError):
                    event = StepEvent.model_validate(json.loads(line))
                    followed.setdefault(process, []).append(event)
        return followed

    def choose_test(self, symptoms: Sequence[str]) -> Sequence[str]:
        """Later trials run only the claim's test, or the first that only the candidate fails. Returns what to seek."""
        test = self.claim.test
        if test is None:
            before, after = (side.trial.suite for side in self.both("plain"))
            test = next((one for one in after.failed if one in before.passed), None) if before and after else None
        self._runner.choose_tests([test] if test else None)
        return ["failure"] if test and "failure" in symptoms else symptoms

    def both(self, mode: str, source: str | None = None, **request: Any) -> tuple[Recorded, Recorded]:
        return self.run("baseline", mode, source, **request), self.run("candidate", mode, source, **request)


def files_of(program: Program, scripts: Path, cell: Cell) -> dict[str, str]:
    """Where each file that the cell's trials get is stored in `scripts`."""
    checkout = program.checkouts.get(environment_of(cell))
    if checkout is None or checkout.files is None:
        return {name: name for name in program.files}
    index = parse_stored(Index, (scripts / INDEX).read_bytes(), scripts / INDEX)
    return {name: place for name, (_, place) in index.files_of(checkout.files).items() if place in program.files}


def read_traces(artifacts: Mapping[str, bytes]) -> dict[str, Trace]:
    """A file that a crash cut short is left out."""
    fields: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, content in sorted(artifacts.items()):
        if found := _ARTIFACT.fullmatch(name):
            with suppress(ValueError, TypeError, RecursionError):
                document = json.loads(content)
                fields[found[1]] |= {"recipe": document} if found[2] == "recipe" else document
    traces = {}
    for process, stated in fields.items():
        with suppress(ValueError):
            traces[process] = Trace.model_validate(stated)
    return traces


def with_sides(
    run: Run,
    scripts: Path,
    store: RunStore,
    work: Callable[[Sides], None],
    progress: Progress,
    *,
    backend: str,
    offline: bool,
    caches: Path | None = None,
) -> None:
    """`run` has one scenario with one claim, and no trials. Raises Unavailable if a side cannot run here."""
    (scenario,), last = run.plan.scenarios, _LastTrial(store)
    launched = scenario.model_copy(update={"program": _launched(scenario.program, scenario.claims[0].metric)})
    names = scenario.claims[0].environments
    with (
        scratch_folder() as scratch,
        EnvironmentPool(last, run, progress, backend=backend, locks=None, offline=offline) as pool,
    ):
        machine = pool.machine(names)
        placement = place(
            run.plan,
            launched,
            machine,
            lambda spec: pool.backend(spec).gives_gpus(),
            lambda spec: pool.backend(spec).kind,
            pool.elsewhere(names),
        )
        run.obstacles += placement.obstacles
        pool.prepare([] if run.obstacles else names)
        (caches := (caches or scratch) / f"caches-{scenario.name}").mkdir(mode=0o700, exist_ok=True)
        workers = WorkerPool(launched, _with_launcher(scripts, scenario, scratch), caches, pool, machine, progress)

        def start(gpus: list[Gpu]) -> None:
            runner = ScenarioRunner(run, launched, last, pool, workers, placement, gpus)
            with closing(workers):
                try:
                    runner.prepare(names)
                    if not run.obstacles:
                        runner.start_round(names)
                        work(Sides(run, scenario, runner, last))
                finally:
                    runner.end_round()

        if not run.obstacles:
            run_jobs([Job(placement.pool, placement.gpus, start, workers.interrupt)], parallel=False)
    if run.obstacles:
        raise _first_obstacle(run)


def _first_obstacle(run: Run) -> Unavailable:
    return Unavailable(run.obstacles[0].reason, run.obstacles[0].remedy)


def _launched(program: Program, metric: str) -> Program:
    changes: dict[str, Any] = {"capture": True, "must_fork": True}
    if program.command is None:
        return program.model_copy(update=changes | {"script": LAUNCHER})
    first, *rest = program.command
    arguments = ["-m", first, *rest] if first == "pytest" else rest if re.fullmatch(r"python3?", first) else []
    if not arguments or (arguments[0].startswith("-") and arguments[0] != "-m"):
        if kind_of(metric).learned:  # Training is followed in every Python process, however it was started.
            return program.model_copy(update=changes)
        raise Unavailable(
            f"The command `{' '.join(program.command)}` cannot be recorded.",
            "Give a script, or a command like `python FILE ...` or `python -m MODULE ...`.",
        )
    if program.pytest:  # Its rewriting of assertions would load the tests past the recorder.
        at = arguments.index("pytest") + 1
        arguments[at:at] = ["--assert=plain", "-p", "_repro.explain.tests"]
    return program.model_copy(update=changes | {"command": ["python", LAUNCHER, *arguments]})


def _with_launcher(scripts: Path, scenario: PlannedScenario, scratch: Path) -> Path:
    """A copy of the scenario's files, open to a container's user."""
    copy, program = scratch / "scripts", scenario.program
    (copy / program.workdir).mkdir(parents=True)
    for name in program.files:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(scripts / name, copy / name)
    (copy / program.workdir / LAUNCHER).write_text("from _repro.explain.launch import main\n\nmain()\n")
    for path in (copy, *copy.rglob("*")):
        path.chmod(0o755 if path.is_dir() or path.stat().st_mode & 0o100 else 0o644)
    return copy
