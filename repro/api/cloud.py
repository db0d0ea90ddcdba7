"""Runs on AWS Batch and Slurm. `to` is aws:STACK or slurm:FOLDER, and by default $REPRO_TO."""

import shlex
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from repro.api.arguments import PathLike, ShowProgress, command_line, progress_for
from repro.api.cloud_records import (
    AddedSchedule,
    RemovedSchedule,
    ScheduleHealth,
    Schedules,
    SiteHealth,
    Submitted,
    SubmittedRuns,
)
from repro.api.job_arguments import JobArguments, Names, address_of, job_options, listed, plan_submission
from repro.errors import BadInput
from repro.model.units import parse_seconds
from repro.remote.cloud import control, watch
from repro.remote.cloud.control import RunStatus, default_submission, examine_site, open_site
from repro.remote.cloud.notify import Outbox, check_schedule_name, check_watchers
from repro.remote.cloud.run_storage import list_runs
from repro.remote.cloud.schedule import Schedule
from repro.remote.cloud.site import Inputs, parse_site
from repro.runs.folder import RunFolder

if TYPE_CHECKING:
    from repro.remote.cloud.aws.batch import Batch

MATRIX = "matrix.yaml"


def submit(
    *scenarios: str,
    to: str | None = None,
    file: PathLike = MATRIX,
    dry_run: bool = False,
    wait: bool = False,
    schedule: str | None = None,
    notify: Names = (),
    progress: ShowProgress = False,
    **jobs: Unpack[JobArguments],
) -> Submitted | RunStatus:
    """Spread a matrix over a site's machines. With `wait`, return its status once it is over."""
    watchers = check_watchers(listed(notify)).addresses
    # The command goes into the report, which strangers read, so it leaves out `notify`.
    shown, command = (
        progress_for(progress),
        command_line("submit", *scenarios, file=file, to=to, schedule=schedule, **jobs),
    )
    watched = check_schedule_name(schedule) if schedule and not dry_run else None
    # A matrix that no longer loads is the commonest way for a night's run not to happen.
    with watch.failure_told(lambda: open_site(address_of(to)), watched, watchers, shown) if watched else nullcontext():
        submission, inputs = plan_submission(file, scenarios, to, jobs, command)
        if dry_run:
            return Submitted(submission)
        site = open_site(address_of(to))
    run = control.submit(site, submission, inputs, shown, schedule=schedule, notify=watchers)
    follow = shlex.join(["repro", "status", run, "--to", site.address])
    shown.note(f"Submitted. The run no longer needs this machine. To follow it: {follow}")
    return status(run, to=to, wait=True, progress=shown) if wait else Submitted(submission, run)


def submitted_runs(*, to: str | None = None) -> SubmittedRuns:
    return SubmittedRuns(list_runs(open_site(address_of(to)).storage))


def status(
    run: str = "latest",
    *,
    to: str | None = None,
    wait: bool = False,
    out: PathLike | None = None,
    progress: ShowProgress = False,
) -> RunStatus:
    """A run's jobs and its link. This also publishes and sends what a compute node with no network could not."""
    site, shown = open_site(address_of(to)), progress_for(progress)
    run = control.find_run(site, run)
    if wait:
        control.wait(site, run, shown)
    owed = control.send_owed(site, run, shown)
    found = control.run_status(site, run)
    if out:
        control.fetch(site, run, RunFolder(Path(out).expanduser()))
        shown.note(f"Gathered into {out}.")
    return replace(found, warnings=[*found.warnings, *owed])


def cancel(run: str, *, to: str | None = None, progress: ShowProgress = False) -> RunStatus:
    """Stop a run's jobs, and report on what they have stored."""
    site = open_site(address_of(to))
    return control.cancel(site, control.find_run(site, run), progress_for(progress))


def add_schedule(
    name: str,
    *,
    cron: str,
    timezone: str = "UTC",
    scenario: Names = (),
    to: str | None = None,
    file: PathLike = MATRIX,
    dry_run: bool = False,
    notify: Names = (),
    progress: ShowProgress = False,
    **jobs: Unpack[JobArguments],
) -> AddedSchedule:
    """Run the matrix, as it is now, at these times on AWS. A schedule of the same name is replaced."""
    from repro.remote.cloud.aws import schedules  # boto3 is slow to import, and Slurm does not need it

    schedule, shown = Schedule(name, cron, timezone), progress_for(progress)
    expressions = schedules.expressions(schedule)
    flags = {"cron": cron, "timezone": timezone, "scenario": scenario, "file": file, "to": to, **jobs}
    command = command_line("schedule", "add", name, **flags)
    submission, inputs = plan_submission(file, listed(scenario), to, jobs, command)
    warnings = [] if dry_run else schedules.add(_aws(to), schedule, submission, inputs, listed(notify), shown)
    shown.note(f"{name} {'would run' if dry_run else 'runs'} this at '{cron}' in {timezone}:")
    return AddedSchedule(schedule, expressions, submission, warnings)


def list_schedules(*, to: str | None = None) -> Schedules:
    from repro.remote.cloud.aws import schedules

    return Schedules(schedules.listed(_aws(to)))


def remove_schedule(name: str, *, to: str | None = None) -> RemovedSchedule:
    from repro.remote.cloud.aws import schedules

    schedules.remove(_aws(to), name)
    return RemovedSchedule(name)


def check_schedule(
    name: str, *, within: str | float | None = None, to: str | None = None, progress: ShowProgress = False
) -> ScheduleHealth:
    """Send what a schedule's runs owe, and tell its watchers if one is lost or late, or none has begun `within`."""
    try:
        seconds = None if within is None else max(1, round(parse_seconds(within)))
    except ValueError as error:
        raise BadInput(f"--within: {error}.") from None
    site = open_site(address_of(to))
    if not site.storage.list(f"schedules/{check_schedule_name(name)}/") and not watch.runs_of(site, name):
        raise BadInput(f"{site.address} has no schedule '{name}'.", "A schedule exists from its first `submit`.")
    problems = watch.catch_up(site, name, progress_for(progress), seconds)
    if not Outbox(site.storage, name).watchers():
        problems.append("The schedule has no watchers. Give it --notify.")
    return ScheduleHealth(name, problems)


def check_site(
    *scenarios: str, to: str | None = None, file: PathLike = MATRIX, notify: Names = (), **jobs: Unpack[JobArguments]
) -> SiteHealth:
    """Say what `submit` with these arguments would run into. Nothing is submitted, and nothing is written."""
    address, options = address_of(to), job_options(jobs)
    if has_matrix := bool(scenarios) or Path(file) != Path(MATRIX) or Path(file).exists():
        submission, inputs = plan_submission(file, scenarios, address, jobs, "repro doctor")
    else:
        submission, inputs = default_submission(options, containers=parse_site(address)[0] == "aws"), Inputs({}, None)
    findings = examine_site(address, submission, inputs, check_watchers(listed(notify)).addresses)
    return SiteHealth(address, len(submission.jobs) if has_matrix else None, findings)


def _aws(to: str | None) -> "Batch":
    from repro.remote.cloud.aws.batch import Batch

    if isinstance(site := open_site(address_of(to)), Batch):
        return site
    command = shlex.join([sys.executable, "-m", "repro", "submit", "-f", str(Path(MATRIX).absolute())])
    line = f"30 2 * * * {command} --to {shlex.quote(site.address)} --schedule nightly"
    raise BadInput("Slurm keeps its own schedules.", f"Add a line like this with `scrontab -e`:\n{line}")
