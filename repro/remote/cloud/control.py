"""What a person asks of a site: to check it, to start a run, or for a run's state, its results, or its end."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Literal

from repro import __version__
from repro.errors import BadInput, ReproError, nearest
from repro.model.jobs import Closing, Conclusion, Finding, Job, JobOptions, JobStatus, Owner, Submission
from repro.model.matrix import Verdict
from repro.model.plan import Plan
from repro.model.results import Results
from repro.progress import Progress
from repro.remote.cloud.coordinator import conclude
from repro.remote.cloud.delivery import gather, link_of, publish_if_owed
from repro.remote.cloud.notify import (
    Outbox,
    check_schedule_name,
    check_watchers,
    keep_watchers,
    reason_of,
    scheduled_run_id,
)
from repro.remote.cloud.run_storage import RunStorage, list_runs
from repro.remote.cloud.site import Inputs, Site, parse_site
from repro.remote.cloud.split import require_jobs, split
from repro.remote.cloud.states import CANCELLED, coordinator_gone, coordinator_state, cut_short, ending, is_open, survey
from repro.remote.cloud.tables import Shown, show_jobs, show_verdicts
from repro.remote.cloud.watch import catch_up_quietly, failure_told
from repro.runs.folder import RunFolder

UNFINISHED = ("This job had not finished when the run was fetched.", "Fetch it again later.")
LONGEST_PAUSE = 10


@dataclass(frozen=True)
class RunStatus(Shown):
    run: str
    state: Literal["waiting", "running", "gathering", "stalled", "finished", "cancelled", "failed"]
    jobs: list[JobStatus]
    url: str | None = None
    expires: str | None = None
    problem: str | None = None
    warnings: list[str] = field(default_factory=list)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    """By claim, once the run has its report."""

    @property
    def over(self) -> bool:
        return self.state not in ("waiting", "running", "gathering")

    def document(self) -> dict[str, object]:
        return vars(self) | {"jobs": [job.model_dump() for job in self.jobs]}

    def __str__(self) -> str:
        lines = [
            f"{self.run}: {self.state}",
            *show_verdicts(self.verdicts),
            show_jobs(self.jobs),
            *self.warnings,
            self.problem,
        ]
        return "\n".join(filter(None, [*lines, self.expires and f"The link lasts until {self.expires}.", self.url]))


def open_site(address: str) -> Site:
    engine, place = parse_site(address)
    if engine == "slurm":
        from repro.remote.cloud.slurm.site import Slurm

        return Slurm(Path(place))
    from repro.remote.cloud.aws.batch import Batch

    return Batch(place)


def submit(
    site: Site,
    submission: Submission,
    inputs: Inputs,
    progress: Progress,
    *,
    schedule: str | None,
    notify: Sequence[str],
) -> str:
    """Start a run, and return its id."""
    if notify and not schedule:
        raise BadInput("--notify needs --schedule NAME: a change is a change from that schedule's last run.")
    if not schedule:
        return _start(site, submission, inputs, progress)
    check_schedule_name(schedule)
    watchers = check_watchers(notify)
    with failure_told(lambda: site, schedule, notify, progress):
        if notify:
            keep_watchers(site.storage, schedule, watchers)
        catch_up_quietly(site, schedule, progress)
        plan = submission.plan.model_copy(update={"run": _reserve_id(site, schedule)})
        return _start(site, submission.model_copy(update={"plan": plan, "schedule": schedule}), inputs, progress)


def _reserve_id(site: Site, schedule: str) -> str:
    """Of two runs that begin in the same second, one takes the next second's id."""
    now = datetime.now(UTC)
    ids = (scheduled_run_id(schedule, now + timedelta(seconds=later)) for later in count())
    return next(run for run in ids if site.storage.put_if_absent(f"work/{run}/reserved", b""))


def _start(site: Site, submission: Submission, inputs: Inputs, progress: Progress) -> str:
    require_jobs(submission)
    run_storage = RunStorage.of_run(site.storage, submission.plan.run)
    if run_storage.read(Submission):
        raise BadInput(f"The run {submission.plan.run} has already been submitted.")
    try:
        site.submit(submission, inputs, progress)
    except BaseException as error:
        with suppress(ReproError, OSError):
            if run_storage.read(Submission):
                run_storage.write(Conclusion(failures=[f"The run could not be submitted: {reason_of(error)}"]))
        raise
    return submission.plan.run


def find_run(site: Site, typed: str) -> str:
    runs = list_runs(site.storage)
    if typed == "latest" and runs:
        return runs[-1]
    if typed not in runs:
        raise BadInput(f"{site.address} has no run '{typed}'. {nearest(typed, runs)}")
    return typed


def run_status(site: Site, run: str) -> RunStatus:
    run_storage = RunStorage.of_run(site.storage, run)
    submission = run_storage.submission()
    coordinator, conclusion = ending(site, submission)
    jobs = (run_storage.read(Closing) or survey(site, submission)).jobs
    if conclusion and conclusion.url:
        link = _link(site, submission, conclusion)
        return RunStatus(
            run, "cancelled" if run_storage.cancelled else "finished", jobs, *link, verdicts=conclusion.verdicts
        )
    again = f"`repro cancel {run}` stops what is left, and gathers from here."
    if conclusion:
        return RunStatus(run, "failed", jobs, problem=f"{' '.join(conclusion.failures)} {again}")
    if coordinator and coordinator.state == "ended":
        return RunStatus(run, "stalled", jobs, problem=f"{coordinator_gone(coordinator)} {again}")
    if not any(map(is_open, jobs)):
        waits = coordinator.detail if coordinator and coordinator.state == "waiting" else None
        return RunStatus(run, "gathering", jobs, warnings=[f"Its coordinator waits: {waits}."] if waits else [])
    return RunStatus(run, "waiting" if all(job.state in ("waiting", "not_run") for job in jobs) else "running", jobs)


def wait(site: Site, run: str, progress: Progress) -> RunStatus:
    pause = min(RunStorage.of_run(site.storage, run).submission().options.poll, LONGEST_PAUSE)
    now, ended = run_status(site, run), 0
    said: set[str] = set()
    with progress.task(f"Jobs of {run}", len(now.jobs)) as advance:
        while not now.over:
            for warning in set(now.warnings) - said:
                progress.note(warning)
            said.update(now.warnings)
            time.sleep(pause)
            now, before = run_status(site, run), ended
            ended = sum(not is_open(job) for job in now.jobs)
            advance(ended - before)
    return now


def fetch(site: Site, run: str, folder: RunFolder) -> Results:
    """Gather into a folder on this machine, at any time. The run itself is not touched."""
    run_storage = RunStorage.of_run(site.storage, run)
    submission = run_storage.submission()
    closing = run_storage.read(Closing) or cut_short(survey(site, submission), *UNFINISHED)
    with folder.held():
        return gather(run_storage, submission, closing, folder)


def cancel(site: Site, run: str, progress: Progress) -> RunStatus:
    """Stop every job. What they have stored is still gathered and published."""
    run_storage = RunStorage.of_run(site.storage, run)
    submission, conclusion = run_storage.submission(), run_storage.read(Conclusion)
    if conclusion and conclusion.url:
        progress.note(f"The run {run} was already over.")
        return run_status(site, run)
    closing = run_storage.read(Closing) or survey(site, submission)
    if any(map(is_open, closing.jobs)):
        run_storage.cancel()
    owner, coordinator = run_storage.read(Owner), coordinator_state(site, submission)
    if not conclusion and coordinator and coordinator.state == "running":
        # It sees the mark at its next look. Should it fail meanwhile, the work falls to us.
        if (now := wait(site, run, progress)).url:
            return now
    elif owner and coordinator and coordinator.state != "ended":
        site.stop([owner.id], "repro: the run was cancelled.", submission)
    conclude(site, submission, cut_short(survey(site, submission), *CANCELLED), progress)
    return run_status(site, run)


def send_owed(site: Site, run: str, progress: Progress) -> list[str]:
    """Publish and send what a run's gathering job could not. Returns what is still owed."""
    run_storage, owed = RunStorage.of_run(site.storage, run), []
    submission, conclusion = run_storage.submission(), run_storage.read(Conclusion)
    try:
        if conclusion:
            publish_if_owed(site, submission, conclusion, progress)
    except (ReproError, OSError) as error:
        owed.append(f"The report is not published yet. {reason_of(error)}")
    try:
        if conclusion and submission.schedule and (left := Outbox(site.storage, submission.schedule).send(progress)):
            owed.append(f"Messages that have not reached every watcher: {left}.")
    except (ReproError, OSError) as error:
        owed.append(f"Its schedule's messages could not be sent. {reason_of(error)}")
    return owed


def _link(site: Site, submission: Submission, conclusion: Conclusion) -> tuple[str | None, str | None]:
    """A link that a job signed dies with the job's credentials, so it is signed anew with the asker's."""
    if conclusion.expires is None:
        return conclusion.url, None
    from repro.remote.backlog import renew_backlog
    from repro.remote.publish import renew

    address = submission.options.publish or str(site.reports())
    renewed = link_of(
        renew_backlog(submission.plan.run, address) if submission.reports else renew(submission.plan.run, address)
    )
    return renewed.url, renewed.expires


def examine_site(address: str, submission: Submission, inputs: Inputs, watchers: Sequence[str]) -> list[Finding]:
    """What stops a run comes first, and then the warnings."""
    findings = list(_left_out(submission))
    try:
        for finding in open_site(address).examine(submission, inputs, watchers):
            findings.append(finding)
    except ReproError as error:
        kind = Finding.error if isinstance(error, BadInput) else Finding.failure
        findings.append(kind("site", error.reason, error.remedy))
    return sorted(dict.fromkeys(findings), key=lambda finding: finding.severity == "warning")


def default_submission(options: JobOptions, *, containers: bool) -> Submission:
    """With no matrix: one job for each queue that the options name, or one for the default queue."""
    plan = Plan(run="doctor", created="", tool=__version__, command="", environments={}, scenarios=[])
    places: list[tuple[str | None, int]] = [(queue, max(1, options.gpus)) for queue in options.gpu_hardware]
    places += [(queue, 0) for queue in options.cpu_hardware]
    jobs = [
        Job(name="default", scenario="default", claims=[], environments=[], hardware=queue, gpus=gpus)
        for queue, gpus in places or [(None, options.gpus)]
    ]
    return split(plan, options, containers=containers).model_copy(update={"jobs": jobs})


def _left_out(submission: Submission) -> Iterator[Finding]:
    kind = Finding.warning if submission.jobs else Finding.error
    for obstacle in submission.obstacles:
        yield kind("not_run", f"Claims of '{obstacle.scenario}' cannot run there. {obstacle.reason}", obstacle.remedy)
