"""Runs on AWS Batch and Slurm. `to` is aws:STACK or slurm:FOLDER, and by default $REPRO_TO."""

import math
import os
import shlex
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from repro.api.arguments import PathLike, ShowProgress, command_line, progress_for, typed_pairs
from repro.errors import BadInput, nearest
from repro.matrix.load import load_matrix
from repro.model.backends import JOB_BACKENDS, LOCAL
from repro.model.jobs import Finding, JobOptions, Submission
from repro.model.plan import Planned
from repro.model.terms import MATRIX
from repro.model.units import parse_bytes, parse_seconds
from repro.planning.matrices import plan_matrix
from repro.privacy.ownership import check_sendable, including
from repro.progress import Progress
from repro.remote.cloud import control, watch
from repro.remote.cloud.control import RunStatus, default_submission, examine_site, open_site
from repro.remote.cloud.notify import Outbox, check_schedule_name, check_watchers
from repro.remote.cloud.run_storage import list_runs
from repro.remote.cloud.schedule import Schedule
from repro.remote.cloud.site import ADDRESSES, Inputs, parse_site
from repro.remote.cloud.split import split
from repro.remote.cloud.tables import Shown, columns, show_submission, submission_document
from repro.runs.folder import RunFolder
from repro.scratch import scratch_folder

if TYPE_CHECKING:
    from repro.remote.cloud.aws.batch import Batch

Names = str | Sequence[str]


class JobArguments(TypedDict, total=False):
    """The flags of `repro submit`. A size is like "30GiB" or in bytes, and a time like "20m" or in seconds."""

    gpu_queue: Names
    cpu_queue: Names
    gpus: int
    cpus: int | None
    memory: str | int | None
    timeout: str | float
    attempts: int
    deadline: str | float
    poll: str | float
    sbatch: Names
    publish: str | None
    public_base: str | None
    backend: str
    include: Names


@dataclass(frozen=True)
class Submitted(Shown):
    submission: Submission
    run: str | None = None
    """None after a dry run."""

    def document(self) -> dict[str, object]:
        return ({"run": self.run} if self.run else {}) | submission_document(self.submission)

    def __str__(self) -> str:
        return show_submission(self.submission)


@dataclass(frozen=True)
class SubmittedRuns(Shown):
    runs: list[str]

    def __str__(self) -> str:
        return "\n".join(self.runs) or "Nothing has been submitted here."


@dataclass(frozen=True)
class AddedSchedule(Shown):
    schedule: Schedule
    expressions: list[str]
    """The times, as EventBridge Scheduler states them."""
    submission: Submission
    warnings: list[str] = field(default_factory=list)

    def document(self) -> dict[str, object]:
        facts = {"expressions": self.expressions, "warnings": self.warnings}
        return vars(self.schedule) | facts | submission_document(self.submission)

    def __str__(self) -> str:
        return show_submission(self.submission)


@dataclass(frozen=True)
class Schedules(Shown):
    schedules: list[Schedule]

    def __str__(self) -> str:
        rows = [(one.name, one.cron, one.timezone, "" if one.enabled else "disabled") for one in self.schedules]
        return columns(rows) or "There are no schedules."


@dataclass(frozen=True)
class RemovedSchedule(Shown):
    removed: str

    def __str__(self) -> str:
        return f"Removed {self.removed}. Its runs and reports stay."


@dataclass(frozen=True)
class ScheduleHealth(Shown):
    name: str
    problems: list[str]

    def __str__(self) -> str:
        return "\n".join(self.problems) or f"{self.name}: no run is lost or late, and nothing is waiting to be sent."


@dataclass(frozen=True)
class SiteHealth(Shown):
    site: str
    jobs: int | None
    """How many jobs of the matrix were checked. None if there was no matrix, and a default job stood for them."""
    findings: list[Finding]

    @property
    def ready(self) -> bool:
        return all(finding.severity == "warning" for finding in self.findings)

    def document(self) -> dict[str, object]:
        return vars(self) | {"ready": self.ready, "findings": [finding.model_dump() for finding in self.findings]}

    def __str__(self) -> str:
        lines = [
            f"{self.site}, checked for " + (f"the matrix's jobs ({self.jobs})." if self.jobs else "a default job.")
        ]
        for finding in self.findings:
            lines.append(f"\n{'Warning' if finding.severity == 'warning' else 'Will not work'}: {finding.reason}")
            lines += [textwrap.indent(finding.remedy, "  ")] if finding.remedy else []
        return "\n".join([*lines, *(["\nNothing was found that would stop a run."] if self.ready else [])])


def submit(
    *scenarios: str,
    to: str | None = None,
    file: PathLike = MATRIX,
    only: Mapping[str, object] | None = None,
    dry_run: bool = False,
    wait: bool = False,
    schedule: str | None = None,
    notify: Names = (),
    progress: ShowProgress = False,
    **jobs: Unpack[JobArguments],
) -> Submitted | RunStatus:
    """Spread a matrix over a site's machines. With `wait`, return its status once it is over."""
    watchers = check_watchers(_listed(notify)).addresses
    # The command goes into the report, which strangers read, so it leaves out `notify`.
    shown, command = (
        progress_for(progress),
        command_line("submit", *scenarios, file=file, only=only, to=to, schedule=schedule, **jobs),
    )
    watched = check_schedule_name(schedule) if schedule and not dry_run else None
    # A matrix that no longer loads is the commonest way for a night's run not to happen.
    with watch.failure_told(lambda: open_site(_address_of(to)), watched, watchers, shown) if watched else nullcontext():
        submission, inputs = _plan_submission(file, scenarios, to, jobs, command, only)
        if dry_run:
            return Submitted(submission)
        site = open_site(_address_of(to))
    run = control.submit(site, submission, inputs, shown, schedule=schedule, notify=watchers)
    shown.note(how_to_follow(run, site.address))
    return waited_for(run, site.address, shown) if wait else Submitted(submission, run)


def waited_for(run: str, to: str, progress: Progress) -> RunStatus:
    try:
        return status(run, to=to, wait=True, progress=progress)
    except KeyboardInterrupt as stop:
        stop.add_note(f"The jobs go on. To stop them: {shlex.join(['repro', 'cancel', run, '--to', to])}")
        raise


def how_to_follow(run: str, address: str) -> str:
    follow = shlex.join(["repro", "status", run, "--to", address])
    return f"Submitted. The run no longer needs this machine. To follow it: {follow}"


def submitted_runs(*, to: str | None = None) -> SubmittedRuns:
    return SubmittedRuns(list_runs(open_site(_address_of(to)).storage))


def status(
    run: str = "latest",
    *,
    to: str | None = None,
    wait: bool = False,
    out: PathLike | None = None,
    progress: ShowProgress = False,
) -> RunStatus:
    """A run's jobs and its link. This also publishes and sends what a compute node with no network could not."""
    site, shown = open_site(_address_of(to)), progress_for(progress)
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
    site = open_site(_address_of(to))
    return control.cancel(site, control.find_run(site, run), progress_for(progress))


def add_schedule(
    name: str,
    *,
    cron: str,
    timezone: str = "UTC",
    scenario: Names = (),
    reports: Names = (),
    trust: bool = False,
    to: str | None = None,
    file: PathLike = MATRIX,
    dry_run: bool = False,
    notify: Names = (),
    progress: ShowProgress = False,
    **jobs: Unpack[JobArguments],
) -> AddedSchedule:
    """Run the matrix or the reports, as they are now, at these times on AWS. A schedule of that name is replaced."""
    from repro.api.scheduled_backlog import first_plan
    from repro.api.sending import require_sandbox
    from repro.remote.cloud.aws import schedules  # boto3 is slow to import, and Slurm does not need it

    schedule, shown = Schedule(name, cron, timezone), progress_for(progress)
    expressions = schedules.expressions(schedule)
    flags = {"cron": cron, "timezone": timezone, "scenario": scenario, "file": file, "to": to, **jobs}
    command = command_line("schedule", "add", name, **flags)
    if reports and (scenario or Path(file) != Path(MATRIX)):
        raise BadInput("A schedule holds either --reports or a matrix.")
    if reports and not (trust or dry_run):
        require_sandbox({"to": _aws(to).address})
    with scratch_folder() as scratch:
        if reports:
            submission, inputs = first_plan(_listed(reports), _address_of(to), _job_options(jobs), shown, scratch)
        else:
            submission, inputs = _plan_submission(file, _listed(scenario), to, jobs, command)
        warnings = [] if dry_run else schedules.add(_aws(to), schedule, submission, inputs, _listed(notify), shown)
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
    site = open_site(_address_of(to))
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
    address, options = _address_of(to), _job_options(jobs)
    if has_matrix := bool(scenarios) or Path(file) != Path(MATRIX) or Path(file).exists():
        submission, inputs = _plan_submission(file, scenarios, address, jobs, "repro doctor")
    else:
        submission, inputs = default_submission(options, containers=parse_site(address)[0] == "aws"), Inputs({}, None)
    findings = examine_site(address, submission, inputs, check_watchers(_listed(notify)).addresses)
    return SiteHealth(address, len(submission.jobs) if has_matrix else None, findings)


def _aws(to: str | None) -> "Batch":
    from repro.remote.cloud.aws.batch import Batch

    if isinstance(site := open_site(_address_of(to)), Batch):
        return site
    command = shlex.join([sys.executable, "-m", "repro", "submit", "-f", str(Path(MATRIX).absolute())])
    line = f"30 2 * * * {command} --to {shlex.quote(site.address)} --schedule nightly"
    raise BadInput("Slurm keeps its own schedules.", f"Add a line like this with `scrontab -e`:\n{line}")


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _address_of(to: str | None) -> str:
    if address := to or os.environ.get("REPRO_TO"):
        return address
    raise BadInput("No site is named.", ADDRESSES)


def _job_options(given: JobArguments) -> JobOptions:
    if unknown := given.keys() - JobArguments.__annotations__.keys():
        raise BadInput(f"There is no option '{min(unknown)}'. {nearest(min(unknown), JobArguments.__annotations__)}")
    values: dict[str, object] = {
        name: value for name, value in given.items() if value is not None and name != "include"
    }
    for name in values.keys() & {"memory", "timeout", "deadline", "poll"}:
        values[name] = _amount(name, values[name], parse_bytes if name == "memory" else parse_seconds)
    for name, least in (("gpus", 0), ("cpus", 1), ("attempts", 1)):
        if type(count := values.get(name, least)) is not int or count < least:
            raise BadInput(f"--{name} must be a whole number of at least {least}.")
    if (backend := str(values.get("backend", LOCAL.name))) not in JOB_BACKENDS:
        raise BadInput(f"A job cannot use the backend '{backend}'. {nearest(backend, JOB_BACKENDS)}")
    for kind, queues in (("gpu", given.get("gpu_queue")), ("cpu", given.get("cpu_queue"))):
        values.pop(f"{kind}_queue", None)
        values[f"{kind}_hardware"] = [name.strip() for names in _listed(queues or []) for name in names.split(",")]
    return JobOptions.model_validate(values | {"sbatch": _listed(given.get("sbatch") or [])})


def _plan_submission(
    file: PathLike,
    scenarios: Sequence[str],
    to: str | None,
    jobs: JobArguments,
    command: str,
    only: Mapping[str, object] | None = None,
) -> tuple[Submission, Inputs]:
    matrix = load_matrix(Path(file).expanduser())
    planned = plan_matrix(matrix, scenarios, command=command, only=typed_pairs(only))
    submission = submission_of(planned, to or os.environ.get("REPRO_TO"), jobs)
    return submission, Inputs(planned.scripts, Path(matrix.path).parent / "images")


def submission_of(planned: Planned, to: str | None, jobs: JobArguments) -> Submission:
    """Raises BadInput if a file may not leave this machine."""
    options = _job_options(jobs)
    plan = including(planned.plan, planned.scripts, _listed(jobs.get("include") or []))
    on_aws = not to or parse_site(to)[0] == "aws"
    check_sendable(plan, planned.scripts, published=on_aws or bool(options.publish))
    return split(plan, options, containers=on_aws)


def _amount(name: str, typed: object, parse: Callable[[object], float]) -> int:
    try:
        number = math.ceil(parse(typed))
    except ValueError as error:
        raise BadInput(f"--{name}: {error}.") from None
    if number < 1:
        raise BadInput(f"--{name} must be above 0.")
    return number
