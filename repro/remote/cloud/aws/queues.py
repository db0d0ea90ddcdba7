"""A stack's queues, and whether a job fits their machines, zones and quotas. One that does not blocks the rest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from repro.errors import nearest
from repro.model.jobs import Finding, Job, Submission
from repro.remote.cloud.aws import jobs
from repro.remote.cloud.aws.api import AwsFailure, Service
from repro.remote.cloud.aws.jobs import DESCRIBED_AT_ONCE
from repro.remote.cloud.aws.machines import SIZES, Size, zones_selling


@dataclass(frozen=True)
class Compute:
    """One compute environment of a queue."""

    market: str
    """SPOT, EC2, FARGATE or FARGATE_SPOT; UNMANAGED if its owner starts the machines."""
    max_cpus: int
    instance_types: list[str]
    subnets: list[str]
    problem: str | None
    """Why it starts no machine."""


def read_queues(batch: Service, stack: str) -> dict[str, Any]:
    """Batch's description of each, by the name that users type."""
    found = batch.every("describe_job_queues", "jobQueues")
    start = f"{stack}-"
    return {one["jobQueueName"].removeprefix(start): one for one in found if one["jobQueueName"].startswith(start)}


def used_queues(submission: Submission) -> list[str]:
    named = [*map(jobs.queue_of, submission.jobs), *submission.options.gpu_hardware, *submission.options.cpu_hardware]
    return list(dict.fromkeys(named))


def check_names(stack: str, submission: Submission, queues: Mapping[str, Any]) -> Iterator[Finding]:
    choices = queues.keys() - {jobs.COORDINATOR_QUEUE}
    for name in used_queues(submission):
        if name not in choices:
            optional = f"Update the stack with {name.upper()}=true." if name in ("t4", "a10g", "a100") else None
            yield Finding.error(
                "queue", f"The stack '{stack}' has no queue '{name}'. {nearest(name, choices)}", optional
            )
    for name in (*used_queues(submission), jobs.COORDINATOR_QUEUE):
        if name in queues and (problem := _problem(queues[name])):
            yield Finding.error("queue", f"The queue '{name}' {problem}.", "Repair it in Batch's console.")


def read_computes(batch: Service, queues: Mapping[str, Any]) -> dict[str, list[Compute]]:
    members = {
        name: [entry["computeEnvironment"] for entry in queue["computeEnvironmentOrder"]]
        for name, queue in queues.items()
    }
    asked = sorted({arn for arns in members.values() for arn in arns})[:DESCRIBED_AT_ONCE]
    found = batch.every("describe_compute_environments", "computeEnvironments", computeEnvironments=asked)
    computes = {one["computeEnvironmentArn"]: _compute(one) for one in found}
    return {name: [computes[arn] for arn in arns if arn in computes] for name, arns in members.items()}


def needed_by(submission: Submission, job: Job) -> Size:
    return Size(submission.options.cpus or jobs.CPUS, jobs.memory_of(submission, job), job.gpus)


def fitting(compute: Compute, needed: Size, sizes: Mapping[str, Size]) -> list[str]:
    """The instance types that hold the job, smallest first."""
    held = (name for name in compute.instance_types if name in sizes and sizes[name].holds(needed))
    return sorted(held, key=sizes.__getitem__)


def check_sizes(
    submission: Submission, computes: Mapping[str, list[Compute]], sizes: Mapping[str, Size] = SIZES
) -> Iterator[Finding]:
    for queue, members in computes.items():
        if members and all(compute.problem for compute in members):
            reason = f"The compute environment of the queue '{queue}' {members[0].problem}."
            yield Finding.error("queue", reason, "Repair it in Batch's console, or update the stack.")
    kinds = {(jobs.queue_of(job), needed_by(submission, job)): job.name for job in reversed(submission.jobs)}
    for (queue, needed), job in kinds.items():
        members = [compute for compute in computes.get(queue, []) if not compute.problem]
        if not members or not all(one.instance_types and sizes.keys() >= set(one.instance_types) for one in members):
            continue
        options = [(name, compute.max_cpus) for compute in members for name in fitting(compute, needed, sizes)]
        needs = f"The job {job} needs {needed}"
        if not options:
            largest = max((name for compute in members for name in compute.instance_types), key=sizes.__getitem__)
            reason = f"{needs}, and the largest machine of the queue '{queue}', {largest}, has {sizes[largest]}."
            yield Finding.error("size", reason, "Ask for less, or name another queue. A job can use 95% of the memory.")
        elif all(sizes[name].cpus > limit for name, limit in options):
            name, limit = options[0]
            reason = f"{needs}, which takes a {name} with {sizes[name].cpus} vCPUs. The queue '{queue}' allows {limit}."
            yield Finding.error("size", reason, f"Update the stack with MaxVcpus={sizes[name].cpus}, or ask for less.")


def _compute(described: Mapping[str, Any]) -> Compute:
    resources = described.get("computeResources", {})
    return Compute(
        market=resources.get("type", "UNMANAGED"),
        max_cpus=int(resources.get("maxvCpus", 0)),
        instance_types=resources.get("instanceTypes", []),
        subnets=resources.get("subnets", []),
        problem=_problem(described),
    )


def _problem(described: Mapping[str, Any]) -> str | None:
    if described.get("status") == "INVALID":
        return f"is invalid: {described.get('statusReason', 'Batch gives no reason').rstrip('.')}"
    return "is disabled" if described.get("state") == "DISABLED" else None


_QUOTAS = {
    ("standard", "EC2"): ("L-1216C47A", "Running On-Demand Standard (A, C, D, H, I, M, R, T, Z) instances"),
    ("standard", "SPOT"): ("L-34B43A08", "All Standard (A, C, D, H, I, M, R, T, Z) Spot Instance Requests"),
    ("g", "EC2"): ("L-DB2E81BA", "Running On-Demand G and VT instances"),
    ("g", "SPOT"): ("L-3819A6DF", "All G and VT Spot Instance Requests"),
    ("p", "EC2"): ("L-417A185B", "Running On-Demand P instances"),
    ("p", "SPOT"): ("L-7212CCBC", "All P Spot Instance Requests"),
}
_FARGATE_QUOTA = ("L-3032A538", "Fargate On-Demand vCPU resource count")

Computes = Mapping[str, list[Compute]]


def read_sizes(ec2: Service, computes: Computes) -> dict[str, Size]:
    """The template's types, and any others that the queues name."""
    named = {name for members in computes.values() for compute in members for name in compute.instance_types}
    others = sorted(name for name in named - SIZES.keys() if "." in name)
    found = ec2.every("describe_instance_types", "InstanceTypes", InstanceTypes=others) if others else []
    return SIZES | {
        one["InstanceType"]: Size(
            one["VCpuInfo"]["DefaultVCpus"],
            one["MemoryInfo"]["SizeInMiB"] * 2**20,
            sum(card["Count"] for card in one.get("GpuInfo", {}).get("Gpus", [])),
        )
        for one in found
    }


def check_zones(
    ec2: Service, submission: Submission, computes: Computes, sizes: Mapping[str, Size]
) -> Iterator[Finding]:
    sold = zones_selling(ec2, sizes)
    for queue, options in _options(submission, computes, sizes):
        subnets = sorted({subnet for compute, _ in options for subnet in compute.subnets})
        zones = {one["AvailabilityZone"] for one in ec2.every("describe_subnets", "Subnets", SubnetIds=subnets)}
        selling = {zone for _, name in options for zone in sold.get(name, ())}
        if not selling & zones:
            reason = f"The queue '{queue}' needs a {options[0][1]}, which is not sold in {' or '.join(sorted(zones))}."
            remedy = f"Make a stack with one of these as its ZoneA: {', '.join(sorted(selling))}."
            yield Finding.error("zone", reason, remedy if selling else "Use another queue, or another region.")


def check_quotas(submission: Submission, computes: Computes, sizes: Mapping[str, Size]) -> Iterator[Finding]:
    service = Service("service-quotas")
    yield from _enough(service, "fargate", _FARGATE_QUOTA, 1, "The coordinator")
    for queue, options in _options(submission, computes, sizes):
        compute, name = options[0]
        kind = name[0] if sizes[name].gpus else "standard"
        if quota := _QUOTAS.get((kind, compute.market)):
            yield from _enough(service, "ec2", quota, sizes[name].cpus, f"A {name} of the queue '{queue}'")


def _options(
    submission: Submission, computes: Computes, sizes: Mapping[str, Size]
) -> Iterator[tuple[str, list[tuple[Compute, str]]]]:
    """For each kind of job, its queue and the machines that could run it."""
    for queue, needed in dict.fromkeys((jobs.queue_of(job), needed_by(submission, job)) for job in submission.jobs):
        options = [(compute, name) for compute in computes.get(queue, []) for name in fitting(compute, needed, sizes)]
        allowed = [(compute, name) for compute, name in options if sizes[name].cpus <= compute.max_cpus]
        if options:
            yield queue, allowed or options


def _enough(service: Service, owner: str, quota: tuple[str, str], cpus: int, what: str) -> Iterator[Finding]:
    code, title = quota
    try:
        allowed = service.call("get_service_quota", ServiceCode=owner, QuotaCode=code)["Quota"]["Value"]
    except AwsFailure as error:
        if error.code != "NoSuchResourceException":
            raise
        allowed = service.call("get_aws_default_service_quota", ServiceCode=owner, QuotaCode=code)["Quota"]["Value"]
    if allowed < cpus:
        request = f"request-service-quota-increase --service-code {owner} --quota-code {code} --desired-value {cpus}"
        reason = f"{what} needs {cpus} of the quota '{title}', which is {allowed:g} in {service.region}."
        yield Finding.error("quota", reason, f"Ask for at least that: aws service-quotas {request}")
