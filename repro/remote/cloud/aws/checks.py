"""What would keep a submission from running on a stack. Every call here only reads."""

import ipaddress
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from repro.environments.locking.locks import current_lock
from repro.environments.store import downloads, engine
from repro.errors import MachineFailure
from repro.model.environment import EnvironmentSpec
from repro.model.jobs import Finding, Submission
from repro.remote.cloud.aws import jobs, queues
from repro.remote.cloud.aws import queues as capacity
from repro.remote.cloud.aws.account import UPDATE, Account
from repro.remote.cloud.aws.api import AwsFailure, Service
from repro.remote.cloud.job_environments import wanted
from repro.remote.cloud.notify import TOPIC
from repro.remote.cloud.site import attempted

_NO_RIGHT = f"Attach the stack's UserPolicies. If they are attached: {UPDATE}"


def check_submission(
    account: Account, batch: Service, submission: Submission, locks: Path | None, watchers: Sequence[str]
) -> Iterator[Finding]:
    """What `submit` and `schedule add` check each time."""
    yield from check_watchers_hear(account, watchers)
    yield from check_addresses(account, submission, locks)
    every = queues.read_queues(batch, account.stack)
    yield from queues.check_names(account.stack, submission, every)

    def sizes() -> Iterator[Finding]:
        yield from queues.check_sizes(submission, _computes(batch, submission, every))

    yield from attempted("The sizes of the jobs", sizes(), _NO_RIGHT)


def check_account(account: Account, batch: Service, submission: Submission) -> Iterator[Finding]:
    """The slower checks, which only `repro doctor` makes."""

    def machines() -> Iterator[Finding]:
        ec2 = Service("ec2")
        computes = _computes(batch, submission, queues.read_queues(batch, account.stack))
        sizes = capacity.read_sizes(ec2, computes)
        yield from queues.check_sizes(submission, computes, sizes)
        yield from attempted("The zones", capacity.check_zones(ec2, submission, computes, sizes), _NO_RIGHT)
        yield from attempted("The quotas", capacity.check_quotas(submission, computes, sizes), _NO_RIGHT)
        if any(compute.market == "SPOT" for members in computes.values() for compute in members):
            yield from attempted("The role for Spot", check_spot_role(), _NO_RIGHT)

    yield from attempted("Permissions", check_permissions(account), _NO_RIGHT)
    yield from attempted("The machines", machines(), _NO_RIGHT)
    try:
        engine.connect().close()
    except MachineFailure as error:
        yield Finding.failure("docker", error.reason, "Start Docker: it builds the image that Batch jobs run in.")


def _computes(batch: Service, submission: Submission, every: Mapping[str, Any]) -> dict[str, list[queues.Compute]]:
    used = [*queues.used_queues(submission), jobs.COORDINATOR_QUEUE]
    return queues.read_computes(batch, {name: every[name] for name in used if name in every})


_PORTS = {"https": 443, "http": 80, "ssh": 22, "git": 9418}
_URL = re.compile(r"[a-z][a-z+]*://[^\s;]+")


def check_addresses(account: Account, submission: Submission, locks: Path | None) -> Iterator[Finding]:
    for name, spec in wanted(submission).items():
        what = f"The environment '{name}'"
        for source in spec.sources.values():
            yield from _reachable(account, what, _git_url(source.git))
        if lock := current_lock(name, spec, locks):
            urls = [package.url for package in downloads.locked_files(lock)]
            for url in {urlsplit(url)[:2]: url for url in urls if not downloads.local_path(url)}.values():
                yield from _reachable(account, what, url)
            continue
        for url in _places(spec):
            if downloads.local_path(url):
                reason = f"{what} has no lock, and names {url}, which the coordinator cannot see."
                locking = "Pin it exactly, since what floats is locked on AWS." if spec.floats else "Run `repro lock`."
                yield Finding.error("address", reason, f"{locking} The files of a lock are uploaded.")
            else:
                yield from _reachable(account, what, url)


def check_watchers_hear(account: Account, watchers: Sequence[str]) -> Iterator[Finding]:
    webhooks = [address for address in watchers if not TOPIC.fullmatch(address)]
    if set(watchers) - {*webhooks, account.topic}:
        yield Finding.error(
            "watcher", f"The coordinator may publish only to the stack's own topic, {account.topic}.", None
        )
    for address in webhooks:
        yield from _reachable(account, "A webhook", address)
    if watchers and not account.relays:
        reason = (
            "This stack tells nobody when a firing is dropped, and no webhook when a coordinator is lost. "
            "Such a night looks like a quiet one."
        )
        yield Finding.warning("watcher", reason, UPDATE)
    if account.topic in watchers:
        yield from attempted("The topic's subscribers", _subscribed(account), UPDATE)


def _subscribed(account: Account) -> Iterator[Finding]:
    found = Service("sns").every("list_subscriptions_by_topic", "Subscriptions", TopicArn=account.topic)
    if not any(one["SubscriptionArn"].startswith("arn:") for one in found):
        remedy = "Confirm the mail from SNS." if found else "Set the stack's Email, or give --notify a webhook."
        yield Finding.warning("watcher", "The stack's topic has no confirmed subscriber, so nobody hears it.", remedy)


def _places(spec: EnvironmentSpec) -> Iterator[str]:
    for text in (*spec.channels, *spec.pip, spec.index or ""):
        yield from _URL.findall(downloads.as_url(text))


def _git_url(address: str) -> str:
    """git reads `user@host:path` as ssh."""
    return address if "://" in address else f"ssh://{address.replace(':', '/', 1)}"


def _reachable(account: Account, what: str, url: str) -> Iterator[Finding]:
    """Only the host is named: the rest of an address may be a secret."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or _PORTS.get(parts.scheme.rpartition("+")[2])
    except ValueError:
        yield Finding.error("address", f"{what} has an address that is not valid.", None)
        return
    if port != 443 and not account.any_port:
        reason = f"{what} needs port {port} of {host}, and the stack lets only port 443 out."
        yield Finding.error("address", reason, "Use an https:// address, or update the stack with Outbound=ALL.")
    elif _private(host):
        reason = f"{what} is at {host}, which is not on the internet."
        yield Finding.warning("address", reason, "Jobs reach it only if you have connected the stack's VPC to it.")


def _private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".internal", ".lan", ".localhost"))


Needs = Mapping[str, str]
"""For a resource, the actions on it."""


def check_permissions(account: Account) -> Iterator[Finding]:
    iam = Service("iam")
    caller = Service("sts").call("get_caller_identity")["Arn"]
    if ":assumed-role/" in caller:
        # A session's ARN lacks its role's path.
        caller = iam.call("get_role", RoleName=caller.split("/")[1])["Role"]["Arn"]
    coordinating = _to_coordinate(account)
    if not caller.endswith(":root") and (denied := _denied(iam, account, caller, coordinating, _to_submit(account))):
        yield Finding.error("permission", f"{caller} may not {denied}.", "Attach the stack's UserPolicies to it.")
    if denied := _denied(iam, account, account.coordinator_role, coordinating):
        remedy = "Check your organization's service control policies, and whether the role was edited."
        yield Finding.error("permission", f"The coordinator's role may not {denied}.", remedy)


def check_spot_role() -> Iterator[Finding]:
    try:
        Service("iam").call("get_role", RoleName="AWSServiceRoleForEC2Spot")
    except AwsFailure as error:
        if error.code != "NoSuchEntity":
            raise
        reason = "The account has no service-linked role for EC2 Spot, without which Batch may start no Spot machine."
        yield Finding.warning(
            "permission", reason, "aws iam create-service-linked-role --aws-service-name spot.amazonaws.com"
        )


def _to_coordinate(account: Account) -> Needs:
    bucket, batch = f"arn:{account.partition}:s3:::{account.bucket}", account.arn("batch")
    return {
        "*": "batch:DescribeJobs batch:DescribeJobDefinitions batch:DescribeJobQueues batch:ListJobs",
        bucket: "s3:ListBucket",
        f"{bucket}/work/any": "s3:GetObject s3:PutObject",
        f"{batch}:job-queue/{account.stack}-{jobs.COORDINATOR_QUEUE}": "batch:SubmitJob",
        f"{batch}:job-definition/{account.stack}-any": "batch:RegisterJobDefinition batch:SubmitJob",
        f"{batch}:job/any": "batch:TagResource batch:TerminateJob",
        f"{account.job_boundary.rpartition(':')[0]}:role/repro-run-any": (
            "iam:CreateRole iam:PutRolePolicy iam:PassRole iam:DeleteRole"
        ),
        account.topic: "sns:Publish",
    }


def _to_submit(account: Account) -> Needs:
    repository = account.repository.partition("/")[2]
    return {
        "*": "ecr:GetAuthorizationToken scheduler:ListSchedules",
        f"{account.arn('ecr')}:repository/{repository}": "ecr:InitiateLayerUpload ecr:PutImage",
        f"{account.arn('scheduler')}:schedule/{account.stack}/any": "scheduler:CreateSchedule scheduler:UpdateSchedule",
        f"{account.arn('logs')}:log-group:{account.log_group}:log-stream:any": "logs:GetLogEvents",
        **dict.fromkeys((account.coordinator_role, account.execution_role, account.scheduler_role), "iam:PassRole"),
    }


def _denied(iam: Service, account: Account, principal: str, *needs: Needs) -> str:
    context = {
        "aws:RequestedRegion": account.region,
        "aws:RequestTag/repro": account.stack,
        "aws:ResourceTag/repro": account.stack,
        "iam:PermissionsBoundary": account.job_boundary,
    }
    entries = [{"ContextKeyName": k, "ContextKeyValues": [v], "ContextKeyType": "string"} for k, v in context.items()]
    denied = set()
    for resource, actions in (pair for group in needs for pair in group.items()):
        asked = {"ActionNames": actions.split(), "ResourceArns": [resource], "ContextEntries": entries}
        results = iam.every("simulate_principal_policy", "EvaluationResults", PolicySourceArn=principal, **asked)
        denied |= {result["EvalActionName"] for result in results if result["EvalDecision"] != "allowed"}
    return ", ".join(sorted(denied))
