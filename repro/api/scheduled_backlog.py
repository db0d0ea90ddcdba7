"""A backlog that a schedule holds. Its reports stay as they were, and each run plans them for that day's releases."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from repro.api.backlog import plan_backlog, read_backlog
from repro.api.verifying import Reading
from repro.errors import BadInput
from repro.intake.bug_reports.sources import Listed, Source, list_reports
from repro.model.jobs import JobOptions, ReportText, Submission
from repro.progress import Progress
from repro.remote.cloud.site import Inputs
from repro.remote.cloud.split import split


def first_plan(
    reports: Sequence[str], to: str, options: JobOptions, progress: Progress, scratch: Path
) -> tuple[Submission, Inputs]:
    """It keeps the text of each report that can be tried."""
    if not (sources := {name: cache(load) for name, load in list_reports(reports)}):
        raise BadInput("There is no report to verify.", "Check the folder or the list.")
    submission, inputs = _planned(list(sources.items()), to, options, progress, scratch)
    kept = []
    for report in submission.reports:
        if report.row.verdict == "not_run":
            progress.note(f"{report.row.source} will not be tried: {report.row.reason}")
        else:
            text = ReportText.model_validate(sources[report.row.source](), from_attributes=True)
            report = report.model_copy(update={"text": text})
        kept.append(report)
    return submission.model_copy(update={"reports": kept}), inputs


def todays_plan(to: str, progress: Progress, stored: Submission, scratch: Path) -> tuple[Submission, Inputs]:
    listed = [(one.row.source, partial(Source, **dict(one.text))) for one in stored.reports if one.text]
    submission, inputs = _planned(listed, to, stored.options, progress, scratch)
    today = {one.row.name: one for one in submission.reports}
    reports = [today.get(one.row.name, one).model_copy(update={"text": one.text}) for one in stored.reports]
    held = {"reports": reports, "schedule": stored.schedule, "runner": stored.runner}
    return submission.model_copy(update=held), inputs


def _planned(
    listed: Sequence[Listed], to: str, options: JobOptions, progress: Progress, scratch: Path
) -> tuple[Submission, Inputs]:
    reading = Reading({"to": to}, progress, is_backlog=True, trust=True)
    as_jobs = partial(split, options=options, containers=True)
    reports = read_backlog(listed, reading.planner, progress)
    planned, sent = plan_backlog(reports, lambda one: as_jobs(one.plan), scratch)
    return as_jobs(planned.plan).model_copy(update={"reports": sent}), Inputs(planned.scripts, None, planned.locks)
