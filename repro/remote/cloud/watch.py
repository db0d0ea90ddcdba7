"""Tell a schedule's watchers what its runs could not tell them: that one was lost, is late, or never began."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from repro.errors import ReproError
from repro.model.base import digest
from repro.model.jobs import Conclusion, Submission, Watchers
from repro.progress import Progress
from repro.remote.cloud.delivery import publish_if_owed
from repro.remote.cloud.notify import Outbox, compose, deliver, keep_watchers, reason_of, scheduled_run_id
from repro.remote.cloud.run_storage import RunStorage, list_runs
from repro.remote.cloud.site import Site
from repro.remote.cloud.states import coordinator_gone, ending
from repro.remote.cloud.tables import show_duration

RECENT_RUNS = 30
TIME_TO_GATHER = timedelta(hours=1)


def runs_of(site: Site, schedule: str) -> list[str]:
    return [run for run in list_runs(site.storage) if re.fullmatch(rf"\d{{8}}-\d{{6}}-{re.escape(schedule)}", run)]


def catch_up(site: Site, schedule: str, progress: Progress, within: int | None = None) -> list[str]:
    """Publish and send what earlier runs still owe, and return what is wrong.

    `within` is the most seconds that may have passed since the last run began.
    """
    outbox, runs = Outbox(site.storage, schedule), runs_of(site, schedule)
    problems = [found for run in runs[-RECENT_RUNS:] if (found := _record_problem(site, run, outbox, progress))]
    now = datetime.now(UTC)
    if within and not any(run >= scheduled_run_id(schedule, now - timedelta(seconds=within)) for run in runs):
        problems.append(f"No run has begun in the last {show_duration(within)}.")
        outbox.add(f"{now:%Y%m%d}-silent", f"repro {schedule}: no run\n{problems[-1]}")
    if left := outbox.send(progress):
        problems.append(f"Messages that have not reached every watcher: {left}.")
    return problems


def tell_lost(site: Site, run: str, progress: Progress) -> None:
    """For a job that the engine starts when the run's coordinator has failed."""
    if schedule := RunStorage.of_run(site.storage, run).submission().schedule:
        outbox = Outbox(site.storage, schedule)
        _record_problem(site, run, outbox, progress)
        outbox.send(progress)


def catch_up_quietly(site: Site, schedule: str, progress: Progress) -> None:
    """Before a new run, which must start whatever became of the earlier ones."""
    try:
        problems = catch_up(site, schedule, progress)
    except (ReproError, OSError) as error:
        problems = [f"Earlier runs could not be checked. {reason_of(error)}"]
    for problem in problems:
        progress.note(f"Warning: {problem}")


@contextmanager
def failure_told(site: Callable[[], Site], schedule: str, notify: Sequence[str], progress: Progress) -> Iterator[None]:
    """Tell the watchers if the block, which prepares a scheduled run, fails."""
    try:
        yield
    except BaseException as error:
        run = scheduled_run_id(schedule, datetime.now(UTC))
        failed = Conclusion(failures=[f"The run could not be submitted: {reason_of(error)}"])
        tell_failure(site, schedule, run, failed, notify, progress)
        raise


def tell_failure(
    site: Callable[[], Site], schedule: str, run: str, failed: Conclusion, notify: Sequence[str], progress: Progress
) -> None:
    """The site or its storage may be what has failed, and then the message is sent without being stored."""
    text, watchers = compose(run, failed, {}) or "", list(notify)
    try:
        storage = site().storage
        outbox = Outbox(storage, schedule)
        if notify:
            keep_watchers(storage, schedule, Watchers(addresses=watchers))
        watchers = outbox.watchers()
        outbox.add(f"{run}.failed-{digest(text)[:8]}", text)
        outbox.send(progress)
    except (ReproError, OSError):
        for address in watchers:
            deliver(address, text, progress)


def _record_problem(site: Site, run: str, outbox: Outbox, progress: Progress) -> str | None:
    try:
        problem = _problem(site, run, progress)
    except ReproError as error:
        problem = "unchecked", f"The run could not be checked. {error.reason}"
    if problem is None:
        return None
    code, sentence = problem
    outbox.add(f"{run}.{code}", compose(run, Conclusion(failures=[sentence]), {}) or "")
    return f"{run}: {sentence}"


def _problem(site: Site, run: str, progress: Progress) -> tuple[str, str] | None:
    """A code, and the sentence for it."""
    run_storage = RunStorage.of_run(site.storage, run)
    submission = run_storage.read(Submission)
    if submission is None or run_storage.cancelled:
        return None
    coordinator, conclusion = ending(site, submission)
    if conclusion:
        try:
            publish_if_owed(site, submission, conclusion, progress)
        except ReproError as error:
            return "unpublished", f"The report is in the shared folder, but is not published. {error.reason}"
        return None
    finish = f"`repro cancel {run}` gathers what is stored."
    if coordinator and coordinator.state == "ended":
        return "lost", f"The run has no report. {finish} {coordinator_gone(coordinator)}"
    if submission.due and datetime.now(UTC) > submission.due + TIME_TO_GATHER:
        why = f" Its coordinator is {coordinator.state} ({coordinator.detail or 'no reason'})." if coordinator else ""
        return "late", f"The run is past its deadline, and has no report. {finish}{why}"
    return None
