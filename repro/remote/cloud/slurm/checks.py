"""What would keep a submission from running on a cluster. Nothing here submits or writes."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from repro.backends.choose import is_available
from repro.errors import BadInput, ReproError
from repro.files import cache_folder
from repro.model.jobs import Finding, Job, Submission
from repro.model.units import show_bytes
from repro.remote.cloud.slurm.commands import (
    GATHER_MINUTES,
    Cluster,
    ComputeNode,
    NoNode,
    array_options,
    cluster_of,
    minutes,
    nodes_for,
    service_options,
    value_of,
)
from repro.remote.cloud.split import arrays
from repro.remote.cloud.storage import open_storage


def check_submission(submission: Submission, folder: Path) -> Iterator[Finding]:
    """What `submit` checks each time."""
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        yield Finding.error("permission", f"{folder} cannot be written.", "Name a shared folder of your own in --to.")
    if address := submission.options.publish:
        try:
            open_storage(address, bucket=True).list(f"runs/{submission.plan.run}/")
        except BadInput as error:
            yield Finding.error("publish", error.reason, error.remedy)
        except ReproError as error:
            # A store that is down tonight must not cost the run: its report is published later.
            yield (Finding.warning if submission.schedule else Finding.failure)("publish", error.reason, error.remedy)
    if not is_available(backend := submission.options.backend):
        reason = f"The backend '{backend}' is not installed on this node, and jobs fail unless theirs have it."
        yield Finding.warning("backend", reason, "Load its module before you submit, since jobs inherit your PATH.")
    cluster = cluster_of(submission)
    nodes = cluster.nodes()
    for jobs in arrays(submission.jobs):
        options = array_options(submission, jobs)
        yield from _accepted(cluster, options, _large_enough(submission, jobs[0], nodes_for(options, nodes)), nodes)
        yield from _time_limit(submission, nodes_for(options, nodes))
    options = service_options(submission, nodes, GATHER_MINUTES)
    yield from _accepted(cluster, options, nodes_for(options, nodes), nodes)


def check_setup(submission: Submission, folder: Path, watchers: Sequence[str]) -> Iterator[Finding]:
    """What cannot be seen from the login node, but is often wrong."""
    local = {Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"), Path("/run"), Path(tempfile.gettempdir())}
    for what, path in (("The shared folder", folder), ("repro's Python", Path(sys.executable))):
        if local & set(path.parents):
            reason = f"{what}, {path}, is in a place that each node usually has for itself."
            yield Finding.warning("not_shared", reason, "Move it to a file system that the compute nodes share.")
    if any(spec.sources for spec in submission.plan.environments.values()) and local & set(cache_folder().parents):
        reason = f"Jobs build `sources:` from the cache, {cache_folder()}, which other nodes may not see."
        yield Finding.warning("not_shared", reason, "Set REPRO_CACHE to a shared folder.")
    if watchers or submission.options.publish:
        reason = "Messages and --publish go out from a compute node, which may have no network."
        remedy = "They are then sent by the next `repro status RUN`, scheduled `submit` or `repro schedule check`."
        yield Finding.warning("address", reason, remedy)


def _large_enough(submission: Submission, job: Job, nodes: Sequence[ComputeNode]) -> list[ComputeNode]:
    card = (job.hardware or "").partition(":")[2]
    return [
        node
        for node in nodes
        if node.cpus >= (submission.options.cpus or 1)
        and node.memory >= max(submission.options.memory or 0, job.memory or 0)
        and (node.gpus.get(card, 0) if card else sum(node.gpus.values())) >= job.gpus
    ]


def _accepted(
    cluster: Cluster, options: list[str], suitable: list[ComputeNode], nodes: list[ComputeNode]
) -> Iterator[Finding]:
    try:
        cluster.try_job(options)
    except NoNode as error:
        if all(node.in_service for node in suitable):
            yield Finding.error("size", error.reason, _sizes(nodes_for(options, nodes)) or error.remedy)
        else:
            # `sbatch` itself queues such a job, though --test-only refuses it.
            out = f"{sum(not node.in_service for node in suitable)} of the {len(suitable)} nodes that are large enough"
            reason = f"No node of '{suitable[0].partition}' can take the jobs now: {out} are drained or down."
            yield Finding.warning("unavailable", reason, "The jobs wait for them. `sinfo -R` says why they are out.")
    except BadInput as error:
        yield Finding.error("refused", error.reason, error.remedy)
    else:
        if suitable and all(node.partition_state != "up" for node in suitable):
            reason = f"The partition '{suitable[0].partition}' is {suitable[0].partition_state}, so its jobs wait."
            yield Finding.warning("unavailable", reason, "Name another partition, or ask when it opens.")


def _sizes(nodes: Sequence[ComputeNode]) -> str | None:
    def size(node: ComputeNode) -> str:
        gpus = ", ".join(f"{count} {kind or 'GPUs'}" for kind, count in node.gpus.items()) or "no GPU"
        return f"{node.cpus} CPUs, {show_bytes(node.memory)}, {gpus}"

    sizes = "; ".join(dict.fromkeys(map(size, nodes)))
    return f"Ask for less, or name another partition. The nodes of this one have: {sizes}." if sizes else None


def _time_limit(submission: Submission, nodes: Sequence[ComputeNode]) -> Iterator[Finding]:
    """Slurm accepts a job that asks for more than its partition's MaxTime, and never starts it."""
    limit = max((node.max_minutes or sys.maxsize for node in nodes), default=sys.maxsize)
    if minutes(submission) > limit:
        reason = f"The partition '{nodes[0].partition}' allows {limit} minutes, and jobs ask for {minutes(submission)}."
        # A QOS may lift the partition's limit.
        qos = value_of(submission.options.sbatch, "-q", "--qos") or os.environ.get("SBATCH_QOS")
        yield (Finding.warning if qos else Finding.error)("time_limit", reason, f"Give --timeout {limit}m or less.")
