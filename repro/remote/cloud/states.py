"""The state of each job of a run. What a job stored decides; the engine only explains one that stored no end."""

from repro.errors import BadInput, MachineFailure
from repro.model.jobs import Attempt, Closing, Conclusion, Dispatch, Job, JobStatus, Owner, Submission
from repro.model.run import Obstacle
from repro.remote.cloud.run_storage import JobStorage, RunStorage
from repro.remote.cloud.site import SchedulerState, Site

CANCELLED = ("The run was cancelled before this job finished.", "Submit it again.")
OVERDUE = ("The run passed its deadline before this job finished.", "Submit it again with a longer --deadline.")
DAMAGED = "Submit it again, and see that the script leaves the run's storage alone."


def survey(site: Site, submission: Submission) -> Closing:
    """The run as it stands now."""
    run_storage = RunStorage.of_run(site.storage, submission.plan.run)
    dispatch = run_storage.read(Dispatch)
    # The engine is asked first: a job that it calls ended has by then stored all that it ever will.
    reported = _states(site, submission, list(dispatch.ids.values())) if dispatch else {}
    jobs, trials, attempts = [], {}, {}
    for job in submission.jobs:
        job_storage, job_id = JobStorage(run_storage, job), dispatch.ids.get(job.name) if dispatch else None
        try:
            made, trials[job.name] = list(job_storage.attempts().values()), job_storage.trials()
        except BadInput as error:
            jobs.append(JobStatus(job=job.name, id=job_id, state="failed", reason=damaged(error), remedy=DAMAGED))
            continue
        if made:
            attempts[job.name] = _deciding_attempt(made)
        if job_id:
            status = _started(job, attempts.get(job.name, Attempt()), reported[job_id], site.where_logs(submission))
        else:
            status = _never_started(job, run_storage.missing() if dispatch else [])
        jobs.append(status.model_copy(update={"id": job_id, "attempts": len(made), "trials": len(trials[job.name])}))
    return Closing(jobs=jobs, trials=trials, attempts=attempts)


def _states(site: Site, submission: Submission, ids: list[str]) -> dict[str, SchedulerState]:
    """While the engine does not answer, a job that has stored its end is done, and any other is still open."""
    try:
        return site.look(submission, ids)
    except MachineFailure as error:
        return dict.fromkeys(ids, SchedulerState("waiting", f"its state is unknown: {error.reason.rstrip('.')}"))


def coordinator_state(site: Site, submission: Submission) -> SchedulerState | None:
    owner = RunStorage.of_run(site.storage, submission.plan.run).read(Owner)
    return site.look(submission, [owner.id])[owner.id] if owner else None


def ending(site: Site, submission: Submission) -> tuple[SchedulerState | None, Conclusion | None]:
    """The coordinator is asked first: one that has ended has by then stored its conclusion, if it ever will."""
    run_storage = RunStorage.of_run(site.storage, submission.plan.run)
    coordinator = None if run_storage.read(Conclusion) else coordinator_state(site, submission)
    return coordinator, run_storage.read(Conclusion)


def coordinator_gone(reported: SchedulerState) -> str:
    return f"Its coordinator is gone: {reported.detail}." + (f" Its log is in {reported.log}." if reported.log else "")


def damaged(error: BadInput) -> str:
    return f"What this job stored cannot be trusted: {error.reason}"


def is_open(status: JobStatus) -> bool:
    return status.state in ("waiting", "running")


def cut_short(closing: Closing, reason: str, remedy: str) -> Closing:
    """Count every job that is still open as failed."""
    jobs = [
        status.model_copy(update={"state": "failed", "reason": f"{reason} {_last_state(status)}", "remedy": remedy})
        if is_open(status)
        else status
        for status in closing.jobs
    ]
    return closing.model_copy(update={"jobs": jobs})


def _last_state(status: JobStatus) -> str:
    return f"It was {status.state}{f' ({status.reason})' if status.reason else ''}."


def _deciding_attempt(attempts: list[Attempt]) -> Attempt:
    """The one that finished; or else the last, with the part as the job first started it."""
    if finished := next((attempt for attempt in attempts if attempt.finished), None):
        return finished
    return attempts[-1].model_copy(update={"part": next((made.part for made in attempts if made.part), None)})


def _started(job: Job, attempt: Attempt, reported: SchedulerState, logs: str) -> JobStatus:
    if attempt.finished:
        return JobStatus(job=job.name, state="done")
    if reported.state != "ended":
        return JobStatus(job=job.name, state=reported.state, reason=reported.detail or None)
    reason = f"The job failed: {attempt.error}" if attempt.error else f"The job ended unfinished: {reported.detail}."
    remedy = (
        f"Read its log in {reported.log or logs}. "
        "If it ran out of time or memory, submit it with more --timeout or --memory."
    )
    return JobStatus(job=job.name, state="failed", reason=reason, remedy=remedy)


def _never_started(job: Job, missing: list[Obstacle]) -> JobStatus:
    for obstacle in missing:
        if obstacle.environment in job.environments:
            return JobStatus(job=job.name, state="not_run", reason=obstacle.reason, remedy=obstacle.remedy)
    return JobStatus(job=job.name, state="waiting", reason="not yet submitted")
