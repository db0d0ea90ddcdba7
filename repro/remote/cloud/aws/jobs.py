"""The requests that define and submit Batch jobs, within the limits that AWS documents."""

import json
import re
from typing import Any

from repro.errors import BadInput
from repro.model.base import digest
from repro.model.jobs import Job, Submission
from repro.remote.cloud.aws.account import Account

Request = dict[str, Any]

DESCRIBED_AT_ONCE = 100
SUBMITS_A_SECOND = 50
NAME_LENGTH = 128
_NAME = rf"[A-Za-z0-9][A-Za-z0-9_-]{{0,{NAME_LENGTH - 1}}}"


def _size(value: object) -> int:
    return len(json.dumps(value).encode())


def _within(what: str, amount: int, least: int, most: int) -> None:
    if not least <= amount <= most:
        raise BadInput(f"AWS allows {least:,} to {most:,} for {what}; this needs {amount:,}.")


def _named(what: str, name: str, pattern: str, rule: str) -> None:
    if not re.fullmatch(pattern, name):
        raise BadInput(f"'{name}' cannot name {what}: AWS allows {rule}.")


def _check_attempts(request: Request) -> None:
    if "timeout" in request:
        _within("the seconds of a timeout", request["timeout"]["attemptDurationSeconds"], 60, 2**31 - 1)
    retries = request.get("retryStrategy", {})
    _within("the attempts of a job", retries.get("attempts", 1), 1, 10)
    _within("the retry rules of a job", len(retries.get("evaluateOnExit", [])), 0, 5)


def checked_job(request: Request) -> Request:
    _named("a job", request["jobName"], _NAME, "128 letters, digits, - and _")
    _check_attempts(request)
    overrides = request.get("containerOverrides", {})
    if "" in overrides.get("command", []):
        raise BadInput("AWS allows no empty argument in a job's command.")
    _within("the characters of a job's overrides", _size(overrides), 0, 8192)
    _within("the bytes of a job", _size(request), 0, 30 * 1024)
    return request


def checked_definition(request: Request) -> Request:
    _named("a job definition", request["jobDefinitionName"], _NAME, "128 letters, digits, - and _")
    _check_attempts(request)
    _within("the characters of an image's address", len(request["containerProperties"]["image"]), 1, 255)
    _within("the bytes of a job definition", _size(request), 0, 24 * 1024)
    return request


def checked_schedule(request: Request) -> Request:
    _named("a schedule", request["Name"], r"[A-Za-z0-9_.-]{1,64}", "64 letters, digits, -, _ and .")
    _within("the characters of a cron expression", len(request["ScheduleExpression"]), 1, 256)
    _within("the characters of a time zone", len(request["ScheduleExpressionTimezone"]), 1, 50)
    _within("the characters of a schedule's description", len(request["Description"]), 0, 512)
    _within("the bytes of a schedule's input", len(request["Target"]["Input"].encode()), 1, 256 * 1024)
    return request


GPU_QUEUE, CPU_QUEUE, COORDINATOR_QUEUE = "t4", "cpu", "coordinator"
CPUS = 4
MEMORY = 14 * 2**30
"""With CPUS, what the smallest machine of each queue has left for a job."""
COORDINATOR_ATTEMPTS = 3
TIME_TO_GATHER = 3600

# Batch allows five rules, and retries what none matches, such as an image that could not be pulled. So the last rule
# ends a job that started and then exited by itself, unless with code 3, which is a failure of the machine.
RETRY_RULES = [
    {"onStatusReason": "Host EC2*", "action": "RETRY"},
    {"onReason": "AGENT", "action": "RETRY"},
    {"onStatusReason": "Task failed to start", "action": "RETRY"},
    {"onExitCode": "3", "action": "RETRY"},
    {"onStatusReason": "Essential container in task exited", "action": "EXIT"},
]


def batch_name(*words: str) -> str:
    name = "-".join(words)
    if re.fullmatch(rf"[A-Za-z0-9_-]{{1,{NAME_LENGTH}}}", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_-]', '-', name)[: NAME_LENGTH - 13]}-{digest(name)[:12]}"


def queue_of(job: Job) -> str:
    return job.hardware or (GPU_QUEUE if job.gpus else CPU_QUEUE)


def memory_of(submission: Submission, job: Job) -> int:
    return max(submission.options.memory or MEMORY, job.memory or 0)


def image_of(submission: Submission, job: Job) -> str:
    return submission.images[job.inside].address if job.inside in submission.images else submission.runner or ""


def _resources(cpus: int, memory: int, gpus: int = 0) -> list[Request]:
    amounts = {"VCPU": cpus, "MEMORY": -(-memory // 2**20), "GPU": gpus}
    return [{"type": kind, "value": str(amount)} for kind, amount in amounts.items() if amount]


def _container(account: Account, image: str, role: str) -> Request:
    logs = {"awslogs-group": account.log_group, "awslogs-region": account.region, "awslogs-stream-prefix": "repro"}
    return {
        "image": image,
        "command": ["--help"],
        "jobRoleArn": role,
        "environment": [{"name": "AWS_DEFAULT_REGION", "value": account.region}],
        "logConfiguration": {"logDriver": "awslogs", "options": logs},
    }


def job_definition_name(account: Account, run: str, image: str) -> str:
    return batch_name(account.stack, "run", run, digest(image)[:8])


def job_definition(account: Account, submission: Submission, image: str, role: str) -> Request:
    memory = submission.options.memory or MEMORY
    container = _container(account, image, role) | {
        "resourceRequirements": _resources(submission.options.cpus or CPUS, memory),
        # torch's data loaders pass batches through /dev/shm, which is 64 MiB unless stated.
        "linuxParameters": {"initProcessEnabled": True, "sharedMemorySize": max(64, memory // 2**21)},
    }
    name = job_definition_name(account, submission.plan.run, image)
    return checked_definition({"jobDefinitionName": name, "type": "container", "containerProperties": container})


def coordinator_definition(account: Account, image: str) -> Request:
    container = _container(account, image, account.coordinator_role) | {
        "executionRoleArn": account.execution_role,
        "resourceRequirements": _resources(1, 4 * 2**30),
        "ephemeralStorage": {"sizeInGiB": 100},
        "networkConfiguration": {"assignPublicIp": "ENABLED"},
        "linuxParameters": {"initProcessEnabled": True},
    }
    return checked_definition(
        {
            "jobDefinitionName": batch_name(account.stack, "coordinator", digest(container)[:16]),
            "type": "container",
            "platformCapabilities": ["FARGATE"],
            "containerProperties": container,
        }
    )


def job_request(account: Account, submission: Submission, job: Job, definition: str, size: int = 1) -> Request:
    """For the array of `size` jobs that begins with `job`. Batch has no array of one."""
    options = submission.options
    resources = _resources(options.cpus or CPUS, memory_of(submission, job), job.gpus)
    command = ["cloud", "job", f"s3://{account.bucket}", submission.plan.run, job.name]
    return checked_job(
        {
            "jobName": batch_name(submission.plan.run, job.name),
            "jobQueue": f"{account.stack}-{queue_of(job)}",
            "jobDefinition": definition,
            "containerOverrides": {"command": command, "resourceRequirements": resources},
            "timeout": {"attemptDurationSeconds": options.timeout},
            "retryStrategy": {"attempts": options.attempts, "evaluateOnExit": RETRY_RULES},
            "tags": {"repro": account.stack},
        }
        | ({"arrayProperties": {"size": size}} if size > 1 else {})
    )


def coordinator_request(
    account: Account, submission: Submission, definition: str, name: str, command: list[str]
) -> Request:
    """A coordinator takes up where the last attempt stopped, so whatever ends one early is retried."""
    return checked_job(
        {
            "jobName": name,
            "jobQueue": f"{account.stack}-{COORDINATOR_QUEUE}",
            "jobDefinition": definition,
            "containerOverrides": {"command": ["cloud", *command]},
            "timeout": {"attemptDurationSeconds": submission.options.deadline + TIME_TO_GATHER},
            "retryStrategy": {"attempts": COORDINATOR_ATTEMPTS},
            "tags": {"repro": account.stack},
        }
    )
