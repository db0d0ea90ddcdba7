"""See a run through: start its jobs, wait for them, gather, publish and notify. Every step can be repeated."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from repro.errors import MachineFailure, ReproError
from repro.model.jobs import Closing, Conclusion, Dispatch, Owner, Submission
from repro.model.results import Results
from repro.progress import Progress
from repro.remote.cloud.delivery import deliver_report
from repro.remote.cloud.notify import label_of, reason_of, tell, verdicts_of
from repro.remote.cloud.run_storage import RunStorage
from repro.remote.cloud.site import Site
from repro.remote.cloud.states import CANCELLED, OVERDUE, cut_short, is_open, survey
from repro.remote.cloud.watch import tell_failure


def coordinate(site: Site, run: str, progress: Progress) -> None:
    run_storage = RunStorage.of_run(site.storage, run)
    submission, current_job = run_storage.submission(), site.current_job()
    owner = run_storage.settle(Owner(id=current_job.id)).id if current_job.id else None
    if owner != current_job.id or run_storage.read(Conclusion):
        return progress.note(f"The run {run} has another coordinator, or has ended.")
    with _failure_told(site, run_storage, submission, progress, last_chance=current_job.last_attempt):
        if not run_storage.read(Dispatch) and not _why_stop(run_storage, submission):
            site.dispatch(submission, progress)
        conclusion = conclude(
            site, submission, run_storage.read(Closing) or _wait(site, run_storage, submission, progress), progress
        )
    progress.note(f"Report: {conclusion.url.partition('?')[0] if conclusion.url else None}")


def conclude(site: Site, submission: Submission, closing: Closing, progress: Progress) -> Conclusion:
    run_storage = RunStorage.of_run(site.storage, submission.plan.run)
    closing = run_storage.settle(closing)
    left_running = _attempt("Its jobs could not be stopped", lambda: _stop_jobs(site, submission), progress)
    results, where = deliver_report(site, submission, closing, progress)
    failures = _failures(closing, results)
    failures += [f"{one.row.source}: {one.row.reason}" for one in submission.reports if one.text and one.row.verdict]
    if left_running and any(status.state == "failed" for status in closing.jobs):
        failures.insert(0, left_running)
    conclusion = where.model_copy(update={"verdicts": verdicts_of(results), "failures": failures})
    if submission.schedule:
        # The verdicts of a cancelled run are no baseline for the next.
        told = (
            where.model_copy(update={"failures": ["The run was cancelled."]}) if run_storage.cancelled else conclusion
        )
        causes = {label: cause for attempt in closing.attempts.values() for label, cause in attempt.causes.items()}
        causes |= {label_of(claim): claim.reason or "" for claim in results.claims if submission.reports}
        tell(site.storage, submission.schedule, submission.plan.run, told, progress, causes)
    _attempt("What was made for its jobs could not be removed", lambda: site.release(submission), progress)
    run_storage.write(conclusion)
    return conclusion


def _attempt(failure: str, action: Callable[[], None], progress: Progress) -> str | None:
    """An engine that does not answer must not cost a run its report."""
    try:
        action()
    except MachineFailure as error:
        progress.note(f"{failure}. {error.reason}")
        return f"{failure}. {error.reason}"
    return None


def _wait(site: Site, run_storage: RunStorage, submission: Submission, progress: Progress) -> Closing:
    said = None
    while True:
        stop, closing = _why_stop(run_storage, submission), survey(site, submission)
        left = sum(map(is_open, closing.jobs))
        if stop or not left:
            return cut_short(closing, *stop) if stop else closing
        if left != said:
            progress.note(f"Waiting for {left} of {len(submission.jobs)} jobs.")
        said = left
        time.sleep(submission.options.poll)


def _why_stop(run_storage: RunStorage, submission: Submission) -> tuple[str, str] | None:
    if run_storage.cancelled:
        return CANCELLED
    return OVERDUE if submission.overdue else None


def _stop_jobs(site: Site, submission: Submission) -> None:
    """All but those that have finished, and are only now exiting."""
    run_storage = RunStorage.of_run(site.storage, submission.plan.run)
    closing, dispatch = run_storage.read(Closing), run_storage.read(Dispatch)
    if dispatch:
        unended = [
            job for job, reported in site.look(submission, dispatch.ids.values()).items() if reported.state != "ended"
        ]
    else:
        unended = list(site.unended(submission))
    done = {status.id for status in closing.jobs if status.state == "done"} if closing else set()
    site.stop([job for job in unended if job not in done], "repro: the run is over.", submission)


def _failures(closing: Closing, results: Results) -> list[str]:
    """What was meant to run and did not. A claim that the submission itself left out is not news."""
    failures = [f"{status.job}: {status.reason}" for status in closing.jobs if status.state != "done"]
    done = {status.job for status in closing.jobs if status.state == "done"}
    not_run = [claim for claim in results.claims if claim.verdict == "not_run" and claim.part in done]
    return failures + list(dict.fromkeys(f"{claim.part}: {claim.reason}" for claim in not_run))


@contextmanager
def _failure_told(
    site: Site, run_storage: RunStorage, submission: Submission, progress: Progress, *, last_chance: bool
) -> Iterator[None]:
    """A coordinator that will not be retried leaves no job spending, and says why there is no report."""
    try:
        yield
    except Exception as error:
        if last_chance:
            failed = Conclusion(failures=[f"The run has no report: {reason_of(error)}"])
            with suppress(ReproError, OSError):
                _stop_jobs(site, submission)
                site.release(submission)
            with suppress(ReproError, OSError):
                run_storage.write(failed)
            if submission.schedule:
                tell_failure(lambda: site, submission.schedule, submission.plan.run, failed, [], progress)
        raise
