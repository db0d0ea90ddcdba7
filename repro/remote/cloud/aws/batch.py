"""AWS Batch as a site. Jobs that need the same queue, resources and image go as one array."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from repro.model.jobs import Dispatch, Finding, Owner, Submission
from repro.progress import Progress
from repro.remote.cloud.aws import checks, jobs, roles, runner
from repro.remote.cloud.aws.account import read_account
from repro.remote.cloud.aws.api import AwsFailure, Service, session
from repro.remote.cloud.aws.jobs import DESCRIBED_AT_ONCE, SUBMITS_A_SECOND, Request
from repro.remote.cloud.job_environments import arrays_to_start, send_locks, supply
from repro.remote.cloud.notify import Outbox
from repro.remote.cloud.run_storage import RunStorage, store_submission
from repro.remote.cloud.site import CurrentJob, Inputs, SchedulerState, enforce
from repro.remote.cloud.storage import Storage
from repro.remote.store import Store

SUBMIT_TRIES = 6
FIRST_PAUSE_SECONDS = 1.0
_ENDED = ("SUCCEEDED", "FAILED")


class Batch:
    def __init__(self, stack: str) -> None:
        self.account = read_account(stack)
        self.address = f"aws:{stack}"
        self.storage: Storage = Store(f"s3://{self.account.bucket}", session())
        self._batch = Service("batch")
        self._batch_once = Service("batch", tries=1)

    def examine(self, submission: Submission, inputs: Inputs, watchers: Sequence[str]) -> Iterator[Finding]:
        yield from checks.check_account(self.account, self._batch, submission)
        yield from checks.check_submission(self.account, self._batch, submission, inputs.locks, watchers)

    def check(self, submission: Submission, inputs: Inputs, watchers: Sequence[str], progress: Progress) -> list[str]:
        """Refuse what cannot work, and return warnings."""
        return enforce(checks.check_submission(self.account, self._batch, submission, inputs.locks, watchers), progress)

    def submit(self, submission: Submission, inputs: Inputs, progress: Progress) -> None:
        run, schedule = submission.plan.run, submission.schedule
        self.check(submission, inputs, Outbox(self.storage, schedule).watchers() if schedule else [], progress)
        run_storage = RunStorage.of_run(self.storage, run)
        submission, definition = self.prepare(submission, inputs, run_storage, progress)
        store_submission(self.storage, submission)
        # The stack watches the coordinators whose names begin with "schedule-".
        name, command = (
            jobs.batch_name("schedule" if schedule else "coordinator", run),
            ["coordinate", self.address, run],
        )
        run_storage.settle(
            Owner(id=self._submit_once(jobs.coordinator_request(self.account, submission, definition, name, command)))
        )

    def prepare(
        self, submission: Submission, inputs: Inputs, run_storage: RunStorage, progress: Progress
    ) -> tuple[Submission, str]:
        """Do what needs this machine. Returns the submission with its images, and the coordinator's definition."""
        for job in submission.jobs:
            jobs.job_request(self.account, submission, job, "checked before anything is built")
        run_storage.keep_scripts(submission.plan, inputs.scripts)
        send_locks(run_storage, submission, inputs, progress)
        submission = runner.push_images(self.account.repository, submission, run_storage.locks(), progress)
        return submission, self._define(jobs.coordinator_definition(self.account, submission.runner or ""))

    def current_job(self) -> CurrentJob:
        attempt = int(os.environ.get("AWS_BATCH_JOB_ATTEMPT", jobs.COORDINATOR_ATTEMPTS))
        return CurrentJob(os.environ.get("AWS_BATCH_JOB_ID"), last_attempt=attempt >= jobs.COORDINATOR_ATTEMPTS)

    def dispatch(self, submission: Submission, progress: Progress) -> None:
        run_storage = RunStorage.of_run(self.storage, submission.plan.run)
        # The role comes first: IAM takes some seconds to make a new one known.
        role = roles.make_role(self.account, submission.plan.run)
        supply(run_storage, submission, None, progress)
        starting = arrays_to_start(run_storage, submission)
        images = dict.fromkeys(jobs.image_of(submission, array[0]) for array in starting)
        definitions = {
            image: self._define(jobs.job_definition(self.account, submission, image, role)) for image in images
        }
        ids: dict[str, str] = {}
        for array in starting:
            if run_storage.cancelled:
                return
            definition = definitions[jobs.image_of(submission, array[0])]
            whole = self._submit_once(jobs.job_request(self.account, submission, array[0], definition, len(array)))
            ids |= {job.name: f"{whole}:{index}" if len(array) > 1 else whole for index, job in enumerate(array)}
            time.sleep(2 / SUBMITS_A_SECOND)
        run_storage.write(Dispatch(ids=ids))

    def look(self, submission: Submission, ids: Collection[str]) -> dict[str, SchedulerState]:
        asked, reported = list(ids), {}
        for start in range(0, len(asked), DESCRIBED_AT_ONCE):
            for job in self._batch.call("describe_jobs", jobs=asked[start : start + DESCRIBED_AT_ONCE])["jobs"]:
                reported[job["jobId"]] = _state_of(job, self.account.log_group)
        # A job can be too new to be listed, as well as too old.
        unlisted = SchedulerState("ended" if submission.overdue else "waiting", "Batch does not list it")
        return {job: reported.get(job, unlisted) for job in asked}

    def stop(self, ids: Collection[str], reason: str, submission: Submission | None = None) -> None:
        """An array is stopped as a whole: only its parent has the tag that allows this."""
        for job in dict.fromkeys(one.partition(":")[0] for one in ids):
            self._batch.call("terminate_job", jobId=job, reason=reason)

    def unended(self, submission: Submission) -> Iterator[str]:
        names = {jobs.batch_name(submission.plan.run, job.name) for job in submission.jobs}
        for queue in dict.fromkeys(map(jobs.queue_of, submission.jobs)):
            for job in self._named(f"{self.account.stack}-{queue}", jobs.batch_name(submission.plan.run) + "-*"):
                if job["jobName"] in names and job["status"] not in _ENDED:
                    yield job["jobId"]

    def release(self, submission: Submission) -> None:
        for image in dict.fromkeys(jobs.image_of(submission, job) for job in submission.jobs):
            for definition in self._definitions(jobs.job_definition_name(self.account, submission.plan.run, image)):
                self._batch.call("deregister_job_definition", jobDefinition=definition)
        roles.remove_role(self.account, submission.plan.run)

    def where_logs(self, submission: Submission) -> str:
        return f"the CloudWatch group {self.account.log_group}"

    def reports(self) -> str:
        return f"s3://{self.account.bucket}/reports"

    def public_base(self, submission: Submission) -> str | None:
        return submission.options.public_base or self.account.public_base

    def _definitions(self, name: str) -> list[str]:
        found = self._batch.every("describe_job_definitions", "jobDefinitions", jobDefinitionName=name, status="ACTIVE")
        return [definition["jobDefinitionArn"] for definition in found]

    def _define(self, request: Request) -> str:
        """A definition's name holds all that can differ, so one that exists is used again."""
        if existing := self._definitions(request["jobDefinitionName"]):
            return existing[0]
        return str(self._batch.call("register_job_definition", **request)["jobDefinitionArn"])

    def _named(self, queue: str, name: str) -> list[Any]:
        filters = [{"name": "JOB_NAME", "values": [name]}]
        return self._batch.every("list_jobs", "jobSummaryList", jobQueue=queue, filters=filters)

    def _submit_once(self, request: Request) -> str:
        """SubmitJob has no idempotency token, so no retry is sent before looking for the job by its name."""

        def submit() -> str:
            found = self._named(request["jobQueue"], request["jobName"])
            return str((found[0] if found else self._batch_once.call("submit_job", **request))["jobId"])

        return Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, AwsFailure) and error.passing),
            stop=stop_after_attempt(SUBMIT_TRIES),
            wait=wait_exponential(FIRST_PAUSE_SECONDS),
            reraise=True,
        )(submit)


def _state_of(job: dict[str, Any], log_group: str) -> SchedulerState:
    status, container = job["status"], job.get("container", {})
    words = [job.get("statusReason"), container.get("reason")]
    if status in _ENDED:
        words.append(f"exit code {container['exitCode']}" if "exitCode" in container else None)
        attempts = [container, *(attempt.get("container", {}) for attempt in reversed(job.get("attempts", [])))]
        stream = next(filter(None, (attempt.get("logStreamName") for attempt in attempts)), None)
        log = (
            stream and f"CloudWatch: `aws logs get-log-events --log-group-name {log_group} --log-stream-name {stream}`"
        )
        return SchedulerState("ended", "; ".join(filter(None, [f"Batch says {status}", *words])).rstrip("."), log)
    if status == "RUNNING":
        return SchedulerState("running")
    return SchedulerState("waiting", "; ".join(filter(None, [status, *words])))
