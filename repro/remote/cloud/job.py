"""One job: the ordinary round loop on this machine, with each trial stored as it ends."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from repro.analysis.investigations import investigation_of
from repro.analysis.results import analyse
from repro.errors import BadInput, ReproError, nearest
from repro.model.jobs import Attempt, Closing, Job, Previous, Submission
from repro.model.lock import Lock
from repro.model.plan import Plan, Planned, PlannedScenario
from repro.model.run import Trial
from repro.progress import Progress
from repro.remote.cloud.culprits import CauseSearch
from repro.remote.cloud.job_environments import arrays_to_start, from_inside, in_container, runnable, unpack
from repro.remote.cloud.run_storage import JobStorage, RunStorage
from repro.remote.cloud.storage import Storage
from repro.runs.execute import Options
from repro.runs.folder import RunFolder
from repro.runs.lifecycle import Stages, run_plan
from repro.scratch import scratch_folder

SIGNAL_GRACE = 0.5
"""Slurm stops a job by signalling each of its processes. A trial that died of that is no result, so a failed trial is
stored only after a pause in which the job's own signal would have come."""


def run_job(storage: Storage, run: str, name: str, progress: Progress, index: int = 0) -> None:
    """Run a job, or resume it from what earlier attempts stored. With `index`, `name` is the first of its array."""
    run_storage = RunStorage.of_run(storage, run)
    submission = run_storage.submission()
    jobs = {job.name: job for job in submission.jobs}
    if name not in jobs:
        raise BadInput(f"The run {run} has no job '{name}'. {nearest(name, jobs)}")
    if index:
        name = next(array for array in arrays_to_start(run_storage, submission) if array[0].name == name)[index].name
    job_storage = JobStorage(run_storage, jobs[name])
    earlier = job_storage.attempts()
    if any(attempt.finished for attempt in earlier.values()):
        return progress.note(f"{name} has already finished.")
    if run_storage.cancelled or run_storage.read(Closing) or submission.overdue:
        return progress.note(f"The run {run} was cancelled, or is past its deadline.")
    # Slurm requeues without limit, and the GPU-hours that --dry-run promised count on one.
    if len(earlier) >= submission.options.attempts:
        spent = f"It was interrupted in each of its attempts ({submission.options.attempts})."
        job_storage.record(max(earlier), earlier[max(earlier)].model_copy(update={"error": spent}))
        raise BadInput(f"{name}: {spent}", "Submit it with more --attempts.")
    part = next((attempt.part for attempt in earlier.values() if attempt.part), None)
    locks = {name: lock for attempt in earlier.values() for name, lock in attempt.locks.items()}
    with scratch_folder() as scratch:
        folder = RunFolder(scratch / "run")
        _Attempt(
            run_storage, submission, jobs[name], folder, job_storage, job_storage.begin(max(earlier, default=0))
        ).run(part, locks, progress)


class _Attempt:
    def __init__(
        self,
        run_storage: RunStorage,
        submission: Submission,
        job: Job,
        folder: RunFolder,
        job_storage: JobStorage,
        number: int,
    ) -> None:
        self._run_storage, self._submission, self._job = run_storage, submission, job
        self._folder, self._job_storage, self._number = folder, job_storage, number
        self._recorded: list[str] | None = None
        """The names of the folder's locks, when the attempt was last recorded."""
        self._supplied = run_storage.locks()

    def run(self, started: PlannedScenario | None, made: dict[str, Lock], progress: Progress) -> None:
        try:
            plan = self._plan(started)
            with self._run_storage.unpacked_scripts(plan) as scripts:
                stored = self._supplied
                specs = {name: spec for name, spec in plan.environments.items() if name in stored}
                locks = {name: stored[name].model_copy(update={"spec": spec}) for name, spec in specs.items()}
                options = Options(backend=self._submission.options.backend, on_trial=self._store)
                # The coordinator makes the report, from the trials of all the jobs.
                stages = Stages(partial(self._restore, progress), lambda folder: analyse(folder.read()))
                planned = Planned(plan, scripts, locks=made | locks)
                _, results = run_plan(planned, options, progress, out=self._folder.path, stages=stages)
                previous, causes = self._run_storage.read(Previous), {}
                if previous and investigation_of(plan.scenarios[0]).builds_ahead:
                    search = CauseSearch(
                        self._folder.read(), previous, scripts, replace(options, on_trial=None), progress
                    )
                    causes = search.causes(results)
        except Exception as error:
            with suppress(ReproError, OSError):
                self._record(error=error.reason if isinstance(error, ReproError) else repr(error))
            raise
        self._record(finished=True, causes=causes)

    def _restore(self, progress: Progress, folder: RunFolder, options: Options) -> Options:
        for lock in folder.read().locks.values():
            unpack(self._run_storage.storage, lock, progress, image=in_container(self._submission))
        if stored := self._job_storage.trials():
            progress.note(f"Attempt {self._number} resumes after {len(stored)} trials.")
            self._job_storage.restore(stored, folder)
        return options

    def _plan(self, started: PlannedScenario | None) -> Plan:
        part = started or self._submission.part(self._job)
        if not started and investigation_of(part).builds_ahead:
            claims = runnable(self._submission, self._job, self._run_storage.missing())
            part = part.model_copy(update={"claims": claims})
        specs = self._submission.plan.environments
        used = {name: from_inside(specs[name]) for name in investigation_of(part).environments()}
        return self._submission.plan.model_copy(update={"scenarios": [part], "environments": used})

    def _store(self, trial: Trial) -> None:
        if trial.failure:
            time.sleep(SIGNAL_GRACE)
        if self._recorded != self._lock_names():
            self._record()
        if inside := self._job.inside:
            ran_on = trial.ran_on.model_copy(update={"pinned": True, "image": self._submission.images[inside].digest})
            trial = trial.model_copy(update={"ran_on": ran_on})
        self._job_storage.store(self._number, trial, self._folder)

    def _lock_names(self) -> list[str]:
        return sorted(path.stem for path in self._folder.path.glob("locks/*.json"))

    def _record(self, **ending: Any) -> None:
        attempt, names = Attempt(**ending), self._lock_names()
        if self._folder.started:
            run = self._folder.read()
            part = run.plan.scenarios[0]
            made = {name: lock for name, lock in run.locks.items() if name not in self._supplied}
            locks = {} if investigation_of(part).builds_ahead else made
            attempt = attempt.model_copy(update={"part": part, "obstacles": run.obstacles, "locks": locks})
        self._job_storage.record(self._number, attempt)
        self._recorded = names
