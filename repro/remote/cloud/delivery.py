"""Gather what the jobs stored into an ordinary run, and put it in the shared folder, on S3, or both."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from repro.analysis.investigations import investigation_of
from repro.errors import BadInput, ReproError
from repro.model.backlog import Status
from repro.model.jobs import Attempt, Closing, Conclusion, Job, SentReport, Submission
from repro.model.matrix import Verdict
from repro.model.plan import PlannedScenario
from repro.model.results import Results
from repro.model.run import Obstacle
from repro.progress import Progress
from repro.remote.cloud.notify import Outbox
from repro.remote.cloud.run_storage import JobStorage, RunStorage
from repro.remote.cloud.site import Site
from repro.remote.cloud.states import DAMAGED, damaged
from repro.report import backlog
from repro.runs.backlog import write_backlog
from repro.runs.finish import finish
from repro.runs.folder import BUSY, RunFolder, point_latest
from repro.runs.history import refresh_index

if TYPE_CHECKING:
    from repro.remote.publish import Published

_ON_NEWEST: dict[Status, Verdict] = {
    "still_happens": "reproduced",
    "fixed": "not_reproduced",
    "not_reproduced": "not_reproduced",
    "undecided": "inconclusive",
    "not_run": "not_run",
}


def deliver_report(
    site: Site, submission: Submission, closing: Closing, progress: Progress
) -> tuple[Results, Conclusion]:
    run, reports = submission.plan.run, site.reports()
    home = reports if isinstance(reports, Path) else None
    if home:
        home.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".gathering-", dir=home) as scratch:
        folder = RunFolder(Path(scratch, run))
        results = gather(RunStorage.of_run(site.storage, run), submission, closing, folder)
        if not home:
            return results, _publish(site, submission, folder, progress)
        if not (home / run).exists():
            if not submission.reports:
                folder.adopt()
            folder.path.rename(home / run)
    folder = RunFolder(home / run)
    if not submission.reports:
        point_latest(folder)
        refresh_index(home)
    if submission.options.publish:
        try:
            return results, _publish(site, submission, folder, progress)
        except ReproError as error:
            progress.note(f"The report is not published yet. {error.reason}")
    return results, Conclusion(url=(folder.path / "index.html").as_uri())


def publish_if_owed(site: Site, submission: Submission, conclusion: Conclusion, progress: Progress) -> None:
    """Publish a report that the gathering job could only put in the shared folder."""
    if not submission.options.publish or not conclusion.url or not conclusion.url.startswith("file:"):
        return
    run = submission.plan.run
    link = _publish(site, submission, RunFolder(Path(site.reports(), run)), progress)
    if submission.schedule:
        Outbox(site.storage, submission.schedule).replace_link(conclusion.url, link.shown_link)
    RunStorage.of_run(site.storage, run).write(conclusion.model_copy(update={"url": link.url, "expires": link.expires}))


def link_of(published: "Published") -> Conclusion:
    return Conclusion(
        url=published.url, expires=f"{published.expires:%Y-%m-%dT%H:%M:%SZ}" if published.expires else None
    )


def _publish(site: Site, submission: Submission, folder: RunFolder, progress: Progress) -> Conclusion:
    from repro.remote.backlog import publish_backlog  # boto3 is slow to import, and Slurm does not need it
    from repro.remote.publish import publish

    address = submission.options.publish or str(site.reports())
    if submission.reports:
        published = publish_backlog(folder.path, submission.plan.run, address, site.public_base(submission), progress)
    else:
        published = publish(folder, address, public_base=site.public_base(submission), progress=progress)
    for warning in published.warnings:
        progress.note(warning)
    return link_of(published)


def gather(run_storage: RunStorage, submission: Submission, closing: Closing, folder: RunFolder) -> Results:
    """The caller holds the folder."""
    if submission.reports:
        return _gather_backlog(run_storage, submission, closing, folder)
    parts = [_as_started(part, closing.attempts.get(part.part or "")) for part in submission.plan.scenarios]
    run_storage.create(folder, submission.plan.model_copy(update={"scenarios": parts}), submission.files)
    attempts = [closing.attempts.get(job.name, Attempt()) for job in submission.jobs]
    made = {name: lock for attempt in attempts for name, lock in attempt.locks.items()}
    for name, lock in (made | run_storage.locks(submission.plan.environments)).items():
        folder.write_lock(name, lock)
    missing = [found for found in run_storage.missing() if found.environment in submission.plan.environments]
    for obstacle in (
        *submission.obstacles,
        *(found for found in missing if found not in submission.obstacles),
    ):
        folder.add_obstacle(obstacle)
    for job, status in zip(submission.jobs, closing.jobs, strict=True):
        try:
            JobStorage(run_storage, job).restore(closing.trials.get(job.name, []), folder)
        except BadInput as error:
            folder.add_obstacle(_of(job, Obstacle(reason=damaged(error), remedy=DAMAGED)))
            continue
        for obstacle in closing.attempts.get(job.name, Attempt()).obstacles:
            folder.add_obstacle(_of(job, obstacle))
        if status.state == "failed":
            folder.add_obstacle(_of(job, Obstacle(reason=status.reason or "", remedy=status.remedy or "")))
    return finish(folder)


def _gather_backlog(run_storage: RunStorage, submission: Submission, closing: Closing, folder: RunFolder) -> Results:
    """The results have one claim for each report that was sent: that it happens on the newest release."""
    if any(path.name != BUSY for path in folder.path.glob("*")):
        raise BadInput(f"{folder.path} is not empty.", "Give --out a new or empty folder.")
    rows, claims, parts = [], [], {part.name: part for part in submission.plan.scenarios}
    for report in submission.reports:
        row = report.row
        if part := parts.get(row.name):
            alone = _one_report(submission, report, part)
            statuses = closing.model_copy(update={"jobs": [one for one in closing.jobs if one.job == part.part]})
            results = gather(run_storage, alone, statuses, RunFolder(folder.path / "runs" / row.name))
            row = backlog.answered(row, results)
            said = {"verdict": _ON_NEWEST[row.status], "reason": backlog.answer(row), "stand_in": False, "part": None}
            claims.append(results.claims[0].model_copy(update={"scenario": row.source, "claim": "newest", **said}))
        rows.append(row)
    write_backlog(folder.path, rows)
    return Results(run=submission.plan.run, created=submission.plan.created, claims=claims)


def _one_report(submission: Submission, report: SentReport, part: PlannedScenario) -> Submission:
    whole = submission.plan
    environments = {name: whole.environments[name] for name in investigation_of(part).environments()}
    own = {"run": f"{whole.run}-{part.name}", "command": report.command, "environments": environments}
    return Submission(
        plan=whole.model_copy(update={**own, "scenarios": [part]}),
        jobs=[job for job in submission.jobs if job.name == part.part],
        obstacles=[one for one in submission.obstacles if one.part == part.part or one.environment in environments],
        options=submission.options,
        files=report.files,
    )


def _of(job: Job, obstacle: Obstacle) -> Obstacle:
    """What stopped one machine says nothing of the others."""
    return obstacle.model_copy(update={"scenario": job.scenario, "part": job.name})


def _as_started(part: PlannedScenario, attempt: Attempt | None) -> PlannedScenario:
    """The part with the fingerprints that its job took of the data."""
    if attempt is None or attempt.part is None:
        return part
    started = {"data": attempt.part.program.data, "models": attempt.part.program.models}
    return part.model_copy(update={"program": part.program.model_copy(update=started)})
