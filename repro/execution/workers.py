"""One scenario's workers: a fresh one for each environment in each round."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from repro.analysis.failures import is_spelled_out
from repro.analysis.investigations import investigation_of
from repro.backends.base import Launch, describe_launch
from repro.backends.machine import free_memory
from repro.backends.worker import Worker, WorkerLost
from repro.cancellation import Cancelled, map_in_threads
from repro.environments.store.cache import says_disk_full
from repro.errors import MachineFailure, Unavailable
from repro.execution.bytecode import KeptBytecode
from repro.execution.data import inputs_of
from repro.execution.environments import EnvironmentPool, hash_seed, withheld_variables
from repro.execution.fork_check import ForkCheck, claimed_metrics
from repro.execution.lanes import Lanes
from repro.execution.lending import Lending
from repro.execution.outcome import PEAK_RSS, TOTAL_RSS, Outcome, read_outcome
from repro.execution.parallel import Batch, Finished, ParallelTrials
from repro.execution.placement import Cards, GpuRemarks, obstacle_for
from repro.execution.prestarted import PrestartedWorkers, rounds_ahead
from repro.execution.tracing import Tracing
from repro.execution.undeclared import undeclared_packages
from repro.execution.width import Appetite, trials_at_once
from repro.model.machine import Machine
from repro.model.matrix import Cell
from repro.model.metrics import UNKNOWN, kind_of
from repro.model.plan import PlannedScenario, cell_id, environment_of
from repro.model.reach import TRACE
from repro.model.run import Failure, RanOn, Trial
from repro.model.supplies import SUPPLIES, Supply
from repro.privacy.ownership import some_of
from repro.progress import Progress

MOST_WORKERS = 24
CORES_PER_WAITING_WORKER = 4
MOST_LOSSES = 3
"""A trial whose worker is lost this many times in a row cannot be run."""
CROWDED = "trials run one at a time from here on, since one ran out of memory or time beside others."
KEPT_APART = "the sides met in a file outside their folders, so the trials start over, kept apart."
_FREE_SOME = "Free some, for instance with `repro clean`."


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


class WorkerPool:
    def __init__(
        self,
        scenario: PlannedScenario,
        scripts: Path,
        caches: Path,
        environments: EnvironmentPool,
        machine: Machine,
        progress: Progress,
        origin: Path | None = None,
    ) -> None:
        self._scenario, self._scripts, self._caches = scenario, scripts, caches
        self._environments, self._machine, self._progress = environments, machine, progress
        self._workers: dict[str, Worker] = {}
        self._prestarted = PrestartedWorkers(self._start_worker, machine.cores)
        self._parallel, self._appetite = ParallelTrials(self._take_worker), Appetite(scenario)
        self._lanes = Lanes()
        self._served, self._seed = Counter[str](), 0
        """How many trials each cell has had, and the seed of the last one."""
        self._cold, self._takes_turns = bool(scenario.program.cold), investigation_of(scenario).takes_turns
        self._stopped = threading.Event()
        self._fork_check, self._gpu_remarks = ForkCheck(scenario), GpuRemarks()
        self._bytecode, self._tracing = KeptBytecode(scenario), Tracing(scenario, caches, origin)
        self._lending = Lending(scenario.name, scenario.program, caches, progress)
        self._clocks_wait = self._named_metrics = False
        self._withheld = withheld_variables(scenario, environments.spec, progress)
        self._gpus: dict[str, Cards] = {}
        self._unable: set[str] = set()
        self._launched: set[str] = set()
        self._supplied: list[tuple[str, Supply]] = []
        self._tests: list[str] | None = None

    def choose_tests(self, tests: list[str] | None) -> None:
        """Those that trials of pytest run. None for all."""
        if tests != self._tests:
            self._parallel.forget()
            self._lanes.forget()
        self._tests = tests

    def give_gpus(self, name: str, cards: Cards) -> None:
        self._gpus[name] = cards

    @property
    def needs(self) -> list[Supply]:
        """What the program has turned out to need."""
        return list(dict.fromkeys(need for _, need in self._supplied))

    def can_start(self, name: str) -> bool:
        return name not in self._unable

    def start(self, names: Iterable[str]) -> None:
        """Start workers together, so that no import runs beside a timing."""
        if self._parallel.is_ahead_of(self._seed):
            return
        needed = [name for name in dict.fromkeys(names) if name not in self._unable][:MOST_WORKERS]
        cores, prestarted = self._machine.cores, self._prestarted
        prestarted.keep_only(needed)
        missing = [name for name in needed if name not in self._workers and name not in prestarted]
        if self._takes_turns:  # Most environments then have one cell, and one round.
            prestarted.start(missing)
            return
        width = self._width(needed)
        is_alone = width == 1
        # Trials on GPUs leave the processors idle: with enough of them, the next round's workers import meanwhile.
        has_cores = cores >= CORES_PER_WAITING_WORKER * (len(needed) + 1)
        meanwhile = has_cores and all(self._cards(name).gpus for name in needed)
        ahead = rounds_ahead(self._scenario, len(missing), cores, free_memory()) if is_alone and not meanwhile else 0
        if self._scenario.parallel > 1 and missing:  # Or the further workers would import after the first.
            ahead = max(ahead, width // len(needed) - 1)
        prestarted.start(missing * (1 + ahead))
        if not is_alone:
            return
        for name in needed:
            self._worker(name)
        if meanwhile:
            spare = cores // CORES_PER_WAITING_WORKER
            depth = max(1, rounds_ahead(self._scenario, len(needed), spare, free_memory()))
            prestarted.start([name for name in self._workers for _ in range(depth - len(prestarted.waiting(name)))])
        else:
            prestarted.finish_imports()

    def _is_apart(self, name: str) -> bool:
        """Trials in containers of their own cannot meet in a file or a port."""
        return self._environments[name].backend.kind.sandbox and self._scenario.cache != "shared"

    def _width(self, names: Collection[str], *, measured: bool = True) -> int:
        if self._parallel.crowded or self._tracing.one_at_a_time or not 0 < len(names) <= MOST_WORKERS:
            return 1
        built = [self._environments[name] for name in names]
        gpus, most = [gpu for name in names for gpu in self._cards(name).gpus], self._scenario.parallel
        if most == 1 and all(map(self._is_apart, names)):
            most = self._appetite.room(names, self._machine, gpus, measured=measured)
        return trials_at_once(self._scenario, self._machine, gpus, [one.stack.facts.torch for one in built], most)

    def run_ahead(self, cells: Sequence[Cell], seed: int, *, shares_workers: bool) -> None:
        """Run these side by side where that disturbs nothing, and later rounds in the room that is left.

        `run` then gives each one's trial.
        """
        # Outside a container, two traces must be free to meet what the other leaves behind.
        cells = [cell for cell in cells if TRACE not in cell or self._is_apart(environment_of(cell))]
        cells = [cell for cell in cells if not self._parallel.has(cell, seed)]
        names, measured = list(dict.fromkeys(map(environment_of, cells))), any(TRACE not in cell for cell in cells)
        if (width := self._width(names, measured=measured)) == 1:
            return
        for_each = width if self._scenario.parallel > 1 or self._appetite.is_worth_an_import else 1
        batches = [Batch([cell], seed) for cell in cells]
        busy = len(batches) if for_each > 1 else len(names)
        # No more rounds than these cells have had, so that those which go unused cost less than the others did.
        rounds = min(width // busy - 1, *(self._served[cell_id(cell)] - 1 for cell in cells))
        for later in range(seed + 1, seed + 1 + rounds) if measured and not self._takes_turns else ():
            left = [cell for cell in cells if not self._parallel.has(cell, later)]
            if not shares_workers:
                groups = ([cell for cell in left if environment_of(cell) == name] for name in names)
                batches += [Batch(group, later, own_worker=True) for group in groups if group]
            elif for_each > 1:
                batches += [Batch([cell], later) for cell in left]
        if len(batches) < 2:
            return
        self._prestarted.start([name for name in names if name not in self._workers and name not in self._prestarted])
        first = {name: worker for name in names if (worker := self._worker(name))}
        if any(worker.cold != self._cold for worker in first.values()):
            return

        batches = [batch for batch in batches if batch.environment in first]
        self._parallel.run(batches, width, first, self._attempt_early, for_each)
        if self._parallel.crowded and not self._stopped.is_set():
            self._progress.note(f"{self._scenario.name}: {CROWDED}")
            self.stop()

    def run_in_lanes(self, rounds: Sequence[Sequence[Cell]], seed: int) -> None:
        """Run this round's cells beside those of the next rounds, if the trials that ran alone left room for that.

        A later round runs on the workers that wait for it, so all imports are over before the first trial.
        """
        cells, prestarted = rounds[0], self._prestarted
        names = list(dict.fromkeys(map(environment_of, cells)))
        if self._lanes.keep_only(cells, seed) or any(self._cards(name).gpus for name in names):
            return
        most = min(self._lanes.room_for(cells), len(rounds)) - 1
        if not most or len(names) > MOST_WORKERS // 2 or any(name not in self._workers for name in names):
            return
        prestarted.start([name for name in names if name not in prestarted])
        prestarted.finish_imports()
        lanes = [[self._workers[name], *prestarted.waiting(name)[:most]] for name in names]
        workers = [dict(zip(names, lane, strict=True)) for lane in zip(*lanes, strict=False)]
        if len(workers) > 1 and all(one.cold == self._cold and not one.ready() for lane in lanes for one in lane):
            self._lanes.run(list(zip(rounds, workers, strict=False)), seed, self._attempt_early)
            self._lanes.keep_only(cells, seed)

    def _attempt_early(self, worker: Worker, cell: Cell, seed: int) -> Finished:
        return _now(), self._attempt(environment_of(cell), worker, cell, seed, False)

    def run(self, cell: Cell, number: int, seed: int, losses: int = 0) -> tuple[Trial, Outcome] | None:
        """None if the cell's environment turns out not to start, or cannot be given what the program needs."""
        name, finished = environment_of(cell), self._parallel.finished(cell, seed) or self._lanes.finished(cell, seed)
        if name not in self._workers and len(self._workers) >= MOST_WORKERS:
            self._stop_worker(next(iter(self._workers)))
        if name in self._unable or not (finished or self._worker(name)):
            return None
        (started, outcome), is_cold = finished or (_now(), None), self._cold

        def attempt(cold: bool) -> Outcome:
            if (worker := self._worker(name)) is None:
                raise WorkerLost
            return self._attempt(name, worker, cell, seed, cold)

        try:
            outcome = outcome or attempt(False)
            again = self._mends(name, outcome) or (TRACE not in cell and self._changes_course(cell, outcome, attempt))
        except WorkerLost as lost:
            if self._stopped.is_set():
                raise Cancelled from lost
            if says_disk_full(str(lost)):
                raise MachineFailure("The disk is full.", _FREE_SOME) from lost
            self._lose_worker(name, lost, losses + 1)
            return self.run(cell, number, seed, losses + 1)
        if again or is_cold != self._cold:
            return self.run(cell, number, seed)
        self._served[cell_id(cell)] += 1
        self._seed = seed
        trial = Trial(
            scenario=self._scenario.name,
            part=self._scenario.part,
            round=number,
            seed=seed,
            cell=cell,
            started=started,
            start="cold" if is_cold else "fork",
            clocks_wait=self._clocks_wait,
            **outcome.fields,
        )
        trial = self._tracing.completed(trial)
        if trial.reach and trial.reach.starts_over:
            self._progress.note(f"{self._scenario.name}: {KEPT_APART}")
        if trial.found and not self._named_metrics:
            self._named_metrics = True
            known = [name for name in trial.found if kind_of(name) != UNKNOWN]
            self._progress.note(f"{self._scenario.name}: found the metrics {some_of(known or trial.found, 20)}.")
        remarks = self._gpu_remarks.on(trial, self._cards(name))
        return trial.model_copy(update={"warnings": trial.warnings + remarks}), outcome

    def resume_after(self, earlier: Sequence[Trial]) -> None:
        """Start trials in the way that the run had come to."""
        self._tracing.resume_after(earlier)
        self._lending.resume_after(earlier)
        self._cold = self._cold or any(trial.start == "cold" for trial in earlier)
        self._clocks_wait = any(trial.clocks_wait for trial in earlier)

    def _attempt(self, name: str, worker: Worker, cell: Cell, seed: int, cold: bool) -> Outcome:
        trace, variables = self._tracing.request(cell), self._tracing.variables(cell)
        given = {"bytecode": self._bytecode.of(cell), "trace": trace, "variables": variables, "own": self._lending.own}
        reply = worker.run(cell, seed, cold=cold, tests=self._tests, **given)  # type: ignore[arg-type]
        if self._lending.must_repeat(reply):
            return self._attempt(name, worker, cell, seed, cold)
        outcome = read_outcome(reply, self._ran_on(name), self._scenario.timeout, self._environments[name].contents)
        outcome.fields["warned"] = self._bytecode.add(cell, reply["bytecode"], outcome.fields["warned"])
        outcome.fields.update(self._lending.fields(reply))
        self._appetite.add(name, reply, outcome)
        if not (cold or trace or self._lanes.is_running):
            self._lanes.watch(cell, reply, is_apart=self._is_apart(name))
        self._check_disk(name, worker, reply["full_disk"], outcome.fields["failure"])
        return outcome

    def _lose_worker(self, name: str, lost: WorkerLost, losses: int) -> None:
        """That says nothing of the program, so the trial does not count."""
        self._stop_worker(name)
        if losses < MOST_LOSSES:
            self._progress.note(f"{self._scenario.name}: the worker of {name} was lost, so its trial runs again.")
        else:
            reason = f"The worker was lost during the same trial {losses} times. {lost}".strip()
            remedy = "Check that the program does not end its parent process, and that 'limits' leaves it room."
            self._give_up(name, Unavailable(reason, remedy))

    def _mends(self, name: str, outcome: Outcome) -> bool:
        """Whether the trial lacked something, and so does not count. Each thing is added once."""
        lacked, report = list(outcome.lacked), self._scenario.verification
        if report and self._environments[name].backend.kind.sandbox:  # Nobody has vouched for such a package.
            lacked += undeclared_packages(report.understood, outcome.fields["failure"])
        needs = [need for need in lacked if (name, need) not in self._supplied]
        if not needs or not self._environments[name].can_be_supplied:
            return False
        self._stop_worker(name)
        self._drop_waiting()
        self._supplied.append((name, needs[0]))
        try:
            self._environments.supply(name, needs[0])
        except Unavailable as error:
            self._give_up(name, error)
        return True

    def _drop_waiting(self) -> None:
        self._prestarted.keep_only(())
        self._parallel.forget()
        self._lanes.forget()
        self._parallel.stop()

    def _give_up(self, name: str, error: Unavailable) -> None:
        self._stop_worker(name)
        self._unable.add(name)
        obstacle = obstacle_for(self._scenario, None, Unavailable(f"{name}: {error.reason}", error.remedy))
        self._environments.add_obstacle(obstacle.model_copy(update={"environment": name}))

    def _changes_course(self, cell: Cell, outcome: Outcome, attempt: Callable[[bool], Outcome]) -> bool:
        """Whether this trial shows that all must be run in another way, itself included."""
        if outcome.compiled and not outcome.fields["failure"] and self._bytecode.warms_up(cell):
            return True
        if self._cold:
            return False
        why = "CUDA does not survive the fork" if outcome.blames_fork else None
        if why := why or self._fork_check.disagreement(cell, outcome, attempt):
            self._go_cold(environment_of(cell), why)
        return why is not None

    def stop(self) -> None:
        """End this round's workers."""
        for worker in list(self._workers.values()):
            worker.channel.close_input()
        self._parallel.stop()
        for name in list(self._workers):
            self._stop_worker(name)

    def keep_only(self, names: Collection[str]) -> None:
        """End the workers of all other environments."""
        if others := self._workers.keys() - set(names):
            self._parallel.stop()
            map_in_threads(self._stop_worker, others, len(others))

    def close(self) -> None:
        self._prestarted.keep_only(())

    def interrupt(self) -> None:
        """From another thread: end the trial in hand, unrecorded."""
        self._stopped.set()
        for worker in list(self._workers.values()):
            worker.channel.close_input()

    def _check_disk(self, name: str, worker: Worker, full: str | None, failure: Failure | None) -> None:
        """A trial that met this machine's full disk says nothing about its cell, unless that is the claim."""
        scenario = self._scenario
        bugs = [claim.fails_with for claim in scenario.all_claims if claim.fails_with]
        if failure and any(is_spelled_out(failure, bug) for bug in bugs):
            return
        if self._environments[name].backend.kind.scratch_in_memory:
            # A container's own folders are memory, which is the trial's to fill.
            if full and full == worker.channel.places.shared_cache:
                raise MachineFailure(f"The disk that holds {self._caches} is full.", _FREE_SOME)
        elif full or (failure and says_disk_full(failure.message)):
            said = f": {failure}" if failure else ""
            raise MachineFailure(
                f"The disk filled during a trial of '{scenario.name}'{said}.",
                "Free some, or set TMPDIR to a larger one. If this is the bug, give its message in 'fails_with'.",
            )

    def _stop_worker(self, name: str) -> None:
        with suppress(KeyError):
            self._workers.pop(name).channel.close()

    def _go_cold(self, name: str, reason: str) -> None:
        """In every environment, or one side of a claim would pay for the import and the other not."""
        if not self._cold:
            self._progress.note(f"{self._scenario.name}: trials start cold, because in {name} {reason}.")
            self._drop_waiting()
        self._cold = True

    def _worker(self, name: str) -> Worker | None:
        if self._stopped.is_set():
            raise Cancelled
        if name in self._workers and self._workers[name].cold != self._cold:
            self._stop_worker(name)
        if name in self._workers or name in self._unable:
            return self._workers.get(name)
        try:
            worker = self._workers[name] = self._take_worker(name)
            if unsafe := worker.ready():
                self._go_cold(name, unsafe)
        except Unavailable as error:
            if self._stopped.is_set():
                raise Cancelled from error
            self._give_up(name, error)
            return None
        return worker if worker.cold == self._cold else self._worker(name)

    def _take_worker(self, name: str) -> Worker:
        return self._prestarted.take(name) or self._start_worker(name)

    def _start_worker(self, name: str) -> Worker:
        launch, is_first = self._launch(name), name not in self._launched
        self._launched.add(name)
        if is_first and self._scenario.verification and not self._cold:
            # It may serve every round, so its order of a set must be that of the other side.
            launch = replace(launch, env={"PYTHONHASHSEED": "1", **launch.env})
        channel = self._environments[name].backend.launch(launch)
        contents = self._environments[name].contents
        can_have = [need for need in SUPPLIES if (name, need) not in self._supplied]
        can_have = can_have if self._environments[name].can_be_supplied else []
        return Worker(
            channel,
            self._scenario,
            cold=self._cold,
            needs_gpu=self._cards(name).needed,
            packages=contents.packages,
            checkout=self._environments[name].checkout,
            stand_ins=[program for need in can_have for program in need.programs],
            has_sources=bool(contents.commits),
            watch_memory=not claimed_metrics(self._scenario).isdisjoint({PEAK_RSS, TOTAL_RSS}),
        )

    def _cards(self, name: str) -> Cards:
        return self._gpus.get(name, Cards([], needed=False))

    def _launch(self, name: str) -> Launch:
        scenario, ready, cache = self._scenario, self._environments[name], None
        if scenario.cache == "shared":
            cache = self._caches / name
            cache.mkdir(exist_ok=True)
            cache.chmod(0o777)  # The container's user is not this one; the folder above is private.
        return Launch(
            stack=ready.stack,
            pinned=ready.spec.pinned,
            scripts=self._scripts,
            limits=scenario.limits,
            env=hash_seed(scenario) | scenario.env,
            data=inputs_of(scenario.program) | self._lending.inputs(),
            shared_cache=cache,
            gpus=self._cards(name).gpus,
            withheld=self._withheld,
        )

    def _ran_on(self, name: str) -> RanOn:
        return describe_launch(self._environments[name].backend, self._launch(name), self._machine)
