"""What AWS Batch and Slurm run. Stored jobs and schedules pass these arguments, so they never change."""

import os
from functools import partial

from repro.remote.cloud import coordinator, watch
from repro.remote.cloud.aws import TEMPLATE
from repro.remote.cloud.control import open_site
from repro.remote.cloud.job import run_job
from repro.remote.cloud.storage import open_storage
from repro.terminal import Terminal


def template() -> str:
    return TEMPLATE.read_text()


def job(storage: str, run: str, name: str) -> None:
    run_job(open_storage(storage), run, name, Terminal(), int(os.environ.get("AWS_BATCH_JOB_ARRAY_INDEX", 0)))


def coordinate(to: str, run: str) -> None:
    coordinator.coordinate(open_site(to), run, Terminal())


def fire(to: str, name: str, version: str, time: str) -> None:
    from repro.api.scheduled_backlog import todays_plan
    from repro.remote.cloud.aws.schedules import submission_for  # boto3 is slow to import, and Slurm does not need it

    site, shown = open_site(to), Terminal()
    watch.catch_up_quietly(site, name, shown)
    submission = submission_for(site.storage, name, version, time, partial(todays_plan, to, shown))
    coordinator.coordinate(site, submission.plan.run, shown)


def lost(to: str, run: str) -> None:
    watch.tell_lost(open_site(to), run, Terminal())
