"""One job: the ordinary round loop on this machine, with each trial stored as it ends."""

import time
from contextlib import suppress

from repro.errors import BadInput, ReproError, nearest
from repro.model.jobs import Attempt, Closing, Job, Order
from repro.model.plan import Plan, PlannedScenario
from repro.model.run import Trial
from repro.progress import Progress
from repro.remote.cloud.ledger import Ledger
from repro.remote.cloud.shelf import Shelf
from repro.remote.cloud.supplies import from_inside, runnable, unpack
from repro.remote.cloud.work import Work
from repro.runs.execute import Options, execute
from repro.runs.folder import RunFolder
from repro.scratch import scratch_folder

SIGNAL_GRACE = 0.5
"""Slurm stops a job by signalling each of its processes. A trial that died of that is no result, so a failed trial is
stored only after a pause in which the job's own signal would have come."""


def run_job(shelf: Shelf, run: str, name: str, progress: Progress) -> None:
    """Run a job, or resume it from what earlier attempts stored."""
    work = Work.of_run(shelf, run)
    order = work.order()
    jobs = {job.name: job for job in order.jobs}
    if name not in jobs:
        raise BadInput(f"The run {run} has no job '{name}'. {nearest(name, jobs)}")
    ledger = Ledger(work, jobs[name])
    earlier = ledger.attempts()
    if any(attempt.finished for attempt in earlier.values()):
        return progress.note(f"{name} has already finished.")
    if work.cancelled or work.read(Closing) or order.overdue:
        return progress.note(f"The run {run} was cancelled, or is past its deadline.")
    # Slurm requeues without limit, and the GPU-hours that --dry-run promised count on one.
    if len(earlier) >= order.terms.attempts:
        spent = f"It was interrupted in each of its attempts ({order.terms.attempts})."
        ledger.record(max(earlier), earlier[max(earlier)].model_copy(update={"error": spent}))
        raise BadInput(f"{name}: {spent}", "Submit it with more --attempts.")
    part = next((attempt.part for attempt in earlier.values() if attempt.part), None)
    with scratch_folder() as scratch:
        folder = RunFolder(scratch / "run")
        _Attempt(work, order, jobs[name], folder, ledger, ledger.begin(max(earlier, default=0))).run(part, progress)


class _Attempt:
    def __init__(self, work: Work, order: Order, job: Job, folder: RunFolder, ledger: Ledger, number: int) -> None:
        self._work, self._order, self._job = work, order, job
        self._folder, self._ledger, self._number = folder, ledger, number
        self._recorded = False

    def run(self, started: PlannedScenario | None, progress: Progress) -> None:
        try:
            with self._folder.held():
                self._lay_out(started, progress)
                execute(self._folder, Options(backend="local", on_trial=self._store), progress)
        except Exception as error:
            with suppress(ReproError, OSError):
                self._record(error=error.reason if isinstance(error, ReproError) else repr(error))
            raise
        self._record(finished=True)

    def _lay_out(self, started: PlannedScenario | None, progress: Progress) -> None:
        plan = self._plan(started)
        self._work.create(self._folder, plan)
        for name, lock in self._work.locks().items():
            if name in plan.environments:
                self._folder.write_lock(name, lock.model_copy(update={"spec": plan.environments[name]}))
                unpack(self._work.shelf, lock, progress)
        if stored := self._ledger.trials():
            progress.note(f"Attempt {self._number} resumes after {len(stored)} trials.")
            self._ledger.restore(stored, self._folder)

    def _plan(self, started: PlannedScenario | None) -> Plan:
        claims = runnable(self._order, self._job, self._work.missing())
        part = started or self._order.part(self._job).model_copy(update={"claims": claims})
        specs = self._order.plan.environments
        used = {name: from_inside(specs[name]) for claim in part.claims for name in claim.environments}
        return self._order.plan.model_copy(update={"scenarios": [part], "environments": used})

    def _store(self, trial: Trial) -> None:
        if trial.failure:
            time.sleep(SIGNAL_GRACE)
        if not self._recorded:
            self._record()
        if inside := self._job.inside:
            ran_on = trial.ran_on.model_copy(update={"pinned": True, "image": self._order.images[inside].digest})
            trial = trial.model_copy(update={"ran_on": ran_on})
        self._ledger.store(self._number, trial, self._folder)

    def _record(self, *, finished: bool = False, error: str | None = None) -> None:
        attempt = Attempt(finished=finished, error=error)
        if self._folder.started:
            run = self._folder.read()
            attempt = attempt.model_copy(update={"part": run.plan.scenarios[0], "obstacles": run.obstacles})
        self._ledger.record(self._number, attempt)
        self._recorded = True
