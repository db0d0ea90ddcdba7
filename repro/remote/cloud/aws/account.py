"""The CloudFormation stack that holds an account's bucket, queues and roles."""

import re
from dataclasses import dataclass

from repro.errors import BadInput, ReproError
from repro.remote.cloud.aws.api import AwsFailure, Service
from repro.remote.cloud.aws.machines import suggested_parameters

_SET_UP = "Make the stack from `repro cloud template`, as docs/cloud.md shows."
UPDATE = "Deploy the output of `repro cloud template` to the stack again."


@dataclass(frozen=True)
class Account:
    stack: str
    region: str
    bucket: str
    repository: str
    log_group: str
    topic: str
    coordinator_role: str
    execution_role: str
    scheduler_role: str
    job_boundary: str
    public_base: str | None = None
    any_port: bool = False
    """Whether jobs may connect to other ports than 443."""
    relays: bool = False
    """Whether the stack itself tells all watchers of a dropped firing or a lost coordinator."""

    def arn(self, service: str) -> str:
        return f"arn:{self.partition}:{service}:{self.region}:{self.topic.split(':')[4]}"

    @property
    def partition(self) -> str:
        return self.topic.split(":")[1]


def read_account(stack: str) -> Account:
    # The stack's name begins those of its queues, schedules and jobs, which have limits of their own.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]{0,39}", stack):
        raise BadInput(f"'{stack}' cannot name the stack.", "Use up to 40 letters, digits and -.")
    service = Service("cloudformation")
    try:
        (found,) = service.call("describe_stacks", StackName=stack)["Stacks"]
    except AwsFailure as error:
        if error.code == "ValidationError":
            raise BadInput(f"There is no stack '{stack}' in {service.region}.", _set_up_here()) from error
        raise
    outputs = {output["OutputKey"]: output["OutputValue"] for output in found.get("Outputs", [])}
    if found["StackStatus"] in ("ROLLBACK_COMPLETE", "ROLLBACK_FAILED", "CREATE_FAILED"):
        raise BadInput(
            f"The stack '{stack}' could not be made ({found['StackStatus']}).", f"Delete it. {_set_up_here()}"
        )
    if outputs.get("Format") != "1":
        raise BadInput(f"The stack '{stack}' ({found['StackStatus']}) is not one that this release can use.", _SET_UP)
    return Account(
        stack=stack,
        region=service.region,
        bucket=outputs["Bucket"],
        repository=outputs["Repository"],
        log_group=outputs["LogGroup"],
        topic=outputs["Topic"],
        coordinator_role=outputs["CoordinatorRole"],
        execution_role=outputs["ExecutionRole"],
        scheduler_role=outputs["SchedulerRole"],
        job_boundary=outputs["JobBoundary"],
        public_base=outputs.get("PublicBase"),
        any_port=outputs.get("Outbound") == "ALL",
        relays="Relay" in outputs,
    )


def _set_up_here() -> str:
    try:
        return f"{_SET_UP} These parameters suit this region: {suggested_parameters(Service('ec2', tries=2))}"
    except ReproError:
        return _SET_UP
