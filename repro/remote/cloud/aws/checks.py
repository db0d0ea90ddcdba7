"""What would keep a submission from running on a stack. Every call here only reads."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from repro.environments.store import engine
from repro.errors import MachineFailure
from repro.model.jobs import Finding, Submission
from repro.remote.cloud.aws import capacity, jobs, permissions, queues
from repro.remote.cloud.aws.account import UPDATE, Account
from repro.remote.cloud.aws.addresses import check_addresses, check_watchers_hear
from repro.remote.cloud.aws.api import Service
from repro.remote.cloud.findings import attempted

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
            yield from attempted("The role for Spot", permissions.check_spot_role(), _NO_RIGHT)

    yield from attempted("Permissions", permissions.check_permissions(account), _NO_RIGHT)
    yield from attempted("The machines", machines(), _NO_RIGHT)
    try:
        engine.connect().close()
    except MachineFailure as error:
        yield Finding.failure("docker", error.reason, "Start Docker: it builds the image that Batch jobs run in.")


def _computes(batch: Service, submission: Submission, every: Mapping[str, Any]) -> dict[str, list[queues.Compute]]:
    used = [*queues.used_queues(submission), jobs.COORDINATOR_QUEUE]
    return queues.read_computes(batch, {name: every[name] for name in used if name in every})
