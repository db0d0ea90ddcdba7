"""Gather what the jobs stored into an ordinary run, and put it in the shared folder, on S3, or both."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from repro.errors import BadInput, ReproError
from repro.model.jobs import Attempt, Closing, Conclusion, Job, Submission
from repro.model.plan import PlannedScenario
from repro.model.results import Results
from repro.model.run import Obstacle
from repro.progress import Progress
from repro.remote.cloud.notify import Outbox
from repro.remote.cloud.run_storage import JobStorage, RunStorage
from repro.remote.cloud.site import Site
from repro.remote.cloud.states import DAMAGED, damaged
from repro.runs.finish import finish
from repro.runs.folder import RunFolder, point_latest
from repro.runs.history import refresh_index

if TYPE_CHECKING:
    from repro.remote.publish import Published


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
            folder.adopt()
            folder.path.rename(home / run)
    folder = RunFolder(home / run)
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
    from repro.remote.publish import publish  # boto3 is slow to import, and Slurm does not need it

    address = submission.options.publish or str(site.reports())
    published = publish(folder, address, public_base=site.public_base(submission), progress=progress)
    for warning in published.warnings:
        progress.note(warning)
    return link_of(published)


def gather(run_storage: RunStorage, submission: Submission, closing: Closing, folder: RunFolder) -> Results:
    """The caller holds the folder."""
    parts = [_as_started(part, closing.attempts.get(part.part or "")) for part in submission.plan.scenarios]
    run_storage.create(folder, submission.plan.model_copy(update={"scenarios": parts}))
    for name, lock in run_storage.locks().items():
        folder.write_lock(name, lock)
    for obstacle in (
        *submission.obstacles,
        *(found for found in run_storage.missing() if found not in submission.obstacles),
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


def _of(job: Job, obstacle: Obstacle) -> Obstacle:
    """What stopped one machine says nothing of the others."""
    return obstacle.model_copy(update={"scenario": job.scenario, "part": job.name})


def _as_started(part: PlannedScenario, attempt: Attempt | None) -> PlannedScenario:
    """The part with the fingerprints that its job took of the data."""
    if attempt is None or attempt.part is None:
        return part
    started = {"data": attempt.part.program.data, "models": attempt.part.program.models}
    return part.model_copy(update={"program": part.program.model_copy(update=started)})
