"""EventBridge schedules. Each firing submits a coordinator, which makes a run of the submission stored for it."""

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

from repro.errors import BadInput, nearest
from repro.model.jobs import Submission, Watchers
from repro.model.versions import LATEST
from repro.progress import Progress
from repro.remote.cloud.aws import jobs
from repro.remote.cloud.aws.api import Service
from repro.remote.cloud.aws.batch import Batch
from repro.remote.cloud.aws.jobs import Request, checked_schedule
from repro.remote.cloud.job_environments import keep_local_packages, lock_pinned, restore_local_packages
from repro.remote.cloud.notify import check_schedule_name, check_watchers, keep_watchers, scheduled_run_id
from repro.remote.cloud.run_storage import RunStorage, store_submission
from repro.remote.cloud.schedule import Schedule, to_scheduler
from repro.remote.cloud.site import Inputs
from repro.remote.cloud.split import require_jobs
from repro.remote.cloud.storage import Storage
from repro.scratch import scratch_folder

PlanAgain = Callable[[Submission, Path], tuple[Submission, Inputs]]
"""It is given a scratch folder."""
SCHEDULED_TIME = "<aws.scheduler.scheduled-time>"
SUFFIXES = ("", ".weekdays")
"""For a cron line that takes two schedules. A time that both match is still one run."""
SHORT_LINKS = (
    "Links have no permanent address: one in a notification lasts only as long as the job's credentials, six hours "
    "at most. Set the stack's CloudFront parameter to true, or get a new link with `repro status RUN`."
)


def expressions(schedule: Schedule) -> list[str]:
    """Check a schedule, and say it in Scheduler's options."""
    check_schedule_name(schedule.name)
    zones = available_timezones() - {"localtime", "Factory"}
    if zones and schedule.timezone not in zones:
        raise BadInput(f"'{schedule.timezone}' is no IANA time zone. {nearest(schedule.timezone, zones)}")
    return to_scheduler(schedule.cron)


def add(
    site: Batch, schedule: Schedule, submission: Submission, inputs: Inputs, notify: Sequence[str], progress: Progress
) -> list[str]:
    """Make a schedule of the matrix as it is now, or replace the one of that name. Returns warnings."""
    times = expressions(schedule)
    require_jobs(submission)
    watchers = check_watchers(notify or [site.account.topic])
    lock_pinned(submission, inputs.locks, progress)
    warnings = site.check(submission, inputs, watchers.addresses, progress)
    # Each version has a prefix of its own, so a firing never reads half of a replacement.
    version = submission.plan.run
    run_storage = _stored(site.storage, schedule.name, version)
    submission, definition = site.prepare(
        submission.model_copy(update={"schedule": schedule.name}), inputs, run_storage, progress
    )
    keep_local_packages(run_storage, progress)
    run_storage.write(submission)
    keep_watchers(site.storage, schedule.name, watchers)
    command = ["fire", site.address, schedule.name, version, SCHEDULED_TIME]
    job = jobs.coordinator_request(site.account, submission, definition, f"schedule-{schedule.name}", command)
    scheduler = Service("scheduler")
    stale = _names(scheduler, site, schedule.name)
    for suffix, expression in zip(SUFFIXES, times, strict=False):
        request = schedule_request(site, schedule, suffix, expression, job)
        scheduler.call("update_schedule" if request["Name"] in stale else "create_schedule", **request)
        stale.discard(request["Name"])
    for name in stale:
        scheduler.call("delete_schedule", Name=name, GroupName=site.account.stack)
    limits = [*([] if site.public_base(submission) else [SHORT_LINKS]), *_fixed_releases(submission)]
    for limit in limits:
        progress.note(f"Warning: {limit}")
    return [*limits, *warnings]


def _fixed_releases(submission: Submission) -> list[str]:
    grids = {part.name: part.grid for part in submission.plan.scenarios if part.grid}
    return [
        f"In '{name}', the latest {axis} stays {grid.axes[axis][-1]} until you add the schedule again."
        for name, grid in grids.items()
        for axis, typed in grid.typed.items()
        if any(value.endswith(LATEST) for value in typed)
    ]


def schedule_request(site: Batch, schedule: Schedule, suffix: str, expression: str, job: Request) -> Request:
    target = {
        "Arn": f"arn:{site.account.partition}:scheduler:::aws-sdk:batch:submitJob",
        "RoleArn": site.account.scheduler_role,
        "Input": json.dumps(_capitalised(job)),
        "RetryPolicy": {"MaximumRetryAttempts": 10, "MaximumEventAgeInSeconds": 3600},
    }
    return checked_schedule(
        {
            "Name": schedule.name + suffix,
            "GroupName": site.account.stack,
            "Description": " ".join(schedule.cron.split()),
            "ScheduleExpression": expression,
            "ScheduleExpressionTimezone": schedule.timezone,
            "FlexibleTimeWindow": {"Mode": "OFF"},
            "State": "ENABLED",
            "Target": target,
        }
    )


def listed(site: Batch) -> list[Schedule]:
    scheduler, group = Service("scheduler"), site.account.stack
    names = sorted(found["Name"] for found in scheduler.every("list_schedules", "Schedules", GroupName=group))
    found = [scheduler.call("get_schedule", Name=name, GroupName=group) for name in names if "." not in name]
    return [
        Schedule(
            one["Name"],
            one.get("Description") or one["ScheduleExpression"],
            one.get("ScheduleExpressionTimezone", "UTC"),
            one["State"] == "ENABLED",
        )
        for one in found
    ]


def remove(site: Batch, name: str) -> None:
    """Its runs and reports stay."""
    scheduler = Service("scheduler")
    names = _names(scheduler, site, check_schedule_name(name))
    if not names:
        raise BadInput(f"There is no schedule '{name}'. {nearest(name, (one.name for one in listed(site)))}")
    for one in names:
        scheduler.call("delete_schedule", Name=one, GroupName=site.account.stack)
    # A dropped firing is told to the watchers of every schedule.
    keep_watchers(site.storage, name, Watchers())


def submission_for(storage: Storage, name: str, version: str, scheduled: str, plan_backlog: PlanAgain) -> Submission:
    """The run of one scheduled time. Every delivery of that time gets the same one."""
    try:
        time = datetime.fromisoformat(scheduled)
    except ValueError:
        raise BadInput(f"'{scheduled}' is not a time like 2027-01-31T02:30:00Z.") from None
    time = time.astimezone(UTC) if time.tzinfo else time
    run = scheduled_run_id(name, time)
    run_storage = RunStorage.of_run(storage, run)
    if placed := run_storage.read(Submission):
        return placed
    stored = _stored(storage, name, version)
    submission = stored.submission()
    if submission.reports:
        with scratch_folder() as scratch:
            submission, inputs = plan_backlog(submission, scratch)
            run_storage.keep_scripts(submission.plan, inputs.scripts)
        specs = submission.plan.environments
        for environment, lock in stored.locks(specs).items():
            if lock.spec.key == specs[environment].key:
                run_storage.keep_lock(environment, lock)
    else:
        stored.copy_inputs(run_storage)
    restore_local_packages(stored)
    plan = submission.plan.model_copy(update={"run": run, "created": f"{time:%Y-%m-%dT%H:%M:%SZ}"})
    return store_submission(storage, submission.model_copy(update={"plan": plan}))


def _stored(storage: Storage, name: str, version: str) -> RunStorage:
    return RunStorage(storage, f"schedules/{name}/versions/{version}/")


def _names(scheduler: Service, site: Batch, name: str) -> set[str]:
    found = scheduler.every("list_schedules", "Schedules", GroupName=site.account.stack, NamePrefix=name)
    return {one["Name"] for one in found} & {name + suffix for suffix in SUFFIXES}


def _capitalised(request: Any) -> Any:
    """Scheduler spells Batch's parameters with a capital. The keys of tags are data, and stay."""
    if not isinstance(request, dict):
        return request
    return {key[0].upper() + key[1:]: value if key == "tags" else _capitalised(value) for key, value in request.items()}
