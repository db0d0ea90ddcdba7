"""Slurm's commands, and the options that a run's jobs are submitted with."""

import argparse
import os
import re
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from repro.errors import BadInput, MachineFailure
from repro.model.jobs import Job, Submission
from repro.remote.cloud.site import SchedulerState

PATIENCE = 120
TRIES = 5
FIRST_PAUSE_SECONDS = 1.0

_IGNORED_VARIABLES = re.compile(
    r"(SQUEUE|SCANCEL|SINFO|SCONTROL)_.*|SBATCH_(WAIT|ARRAY_INX|ERROR|CLUSTERS)|SLURM_CLUSTERS"
)
# These are Slurm's own error texts. Its commands exit with 1 for all of them.
_NO_ANSWER = re.compile(
    r"(?i)timed out|unable to contact|temporarily un|zero bytes|connection (refused|reset|failure)|standby mode"
)
_REFUSED = re.compile(r"(?i)invalid|not available|unrecognized|can ?not be satisfied|violates|denied|not permitted")
_NO_NODE = "Requested node configuration is not available"
_ENDED = {
    "BOOT_FAIL": "its node did not boot",
    "CANCELLED": "it was cancelled",
    "COMPLETED": "it exited",
    "DEADLINE": "it could not end by its deadline",
    "FAILED": "it exited with an error",
    "NODE_FAIL": "its node failed",
    "OUT_OF_MEMORY": "it ran out of memory",
    "PREEMPTED": "it was preempted",
    "TIMEOUT": "it passed its timeout",
}
_RUNNING = {"RUNNING", "COMPLETING", "SIGNALING", "STAGE_OUT"}


class NoAnswer(MachineFailure):
    """Slurm's controller is busy or restarting. The request may or may not have reached it."""


class NoNode(BadInput):
    """Slurm says this both when no node is large enough, and when those that are large enough are out of service."""


@dataclass(frozen=True)
class ComputeNode:
    """A node, as a member of one partition."""

    partition: str
    default: bool
    partition_state: str
    max_minutes: int | None
    in_service: bool
    cpus: int
    memory: int
    gpus: dict[str, int]
    """By type. Those with no type are under ''."""


@dataclass(frozen=True)
class Cluster:
    name: str | None = None
    """None for the cluster that this machine belongs to."""

    def jobs(self, names: Collection[str]) -> dict[str, SchedulerState]:
        listed = {}
        for job, state, reason in self._queue(names, "--array", "--format=%i|%T|%r"):
            if state in _ENDED:
                listed[job] = SchedulerState("ended", f"{_ENDED[state]} ({state})")
            else:
                detail = "" if reason == "None" else reason
                listed[job] = SchedulerState("running" if state in _RUNNING else "waiting", detail)
        return listed

    def nodes(self) -> list[ComputeNode]:
        return [_node(*row) for row in self._table("sinfo", "--Node", "--format=%P|%a|%l|%T|%c|%m|%G")]

    def cancel(self, ids: Collection[str]) -> None:
        if ids:
            _retrying()(self._run, "scancel", ["--quiet", *ids])

    def try_job(self, options: Sequence[str]) -> None:
        """Raise what `sbatch` would refuse. Nothing is submitted."""
        _retrying()(self._run, "sbatch", ["--test-only", *options], "#!/bin/sh\ntrue\n")

    def submit(self, name: str, options: Sequence[str], script: str, known: Collection[str] = ()) -> str:
        """Return the job's id. `known` are earlier jobs of this name, so that one whose answer was lost is found."""
        for attempt in _retrying():
            with attempt:
                retried = attempt.retry_state.attempt_number > 1
                if retried and (new := {job for job, _ in self._queue([name], "--format=%F|%T")} - set(known)):
                    return max(new, key=int)
                arguments = ["--parsable", *options, f"--job-name={name}"]
                answer = self._run("sbatch", arguments, f"#!/bin/sh\n{script}\n")
        # A site's plugin may print a notice first.
        return answer.split()[-1].partition(";")[0]

    def _queue(self, names: Collection[str], *options: str) -> list[list[str]]:
        return self._table("squeue", "--states=all", f"--name={','.join(names)}", *options)

    def _table(self, program: str, *options: str) -> list[list[str]]:
        """With --clusters there is a heading that --noheader does not remove."""
        lines = _retrying()(self._run, program, ["--noheader", "--all", *options]).splitlines()
        return [line.split("|", options[-1].count("|")) for line in lines if "|" in line]

    def _run(self, program: str, arguments: Sequence[str], text: str = "") -> str:
        elsewhere = self.name not in (None, os.environ.get("SLURM_CLUSTER_NAME"))
        return run([program, *([f"--clusters={self.name}"] if elsewhere else []), *arguments], text)


def run(command: list[str], text: str = "") -> str:
    variables = {name: value for name, value in os.environ.items() if not _IGNORED_VARIABLES.fullmatch(name)}
    try:
        done = subprocess.run(command, input=text, env=variables, capture_output=True, text=True, timeout=PATIENCE)
    except FileNotFoundError:
        raise MachineFailure(f"{command[0]} is not here.", "Run this on the cluster's login node.") from None
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"{command[0]} gave no answer in {PATIENCE} s.", "Try again.") from None
    if not done.returncode:
        return done.stdout
    reason = f"{command[0]} failed: {' '.join(done.stderr.split())}"
    if _NO_ANSWER.search(done.stderr):
        raise NoAnswer(reason, "Try again.")
    if command[0] == "sbatch" and _REFUSED.search(done.stderr):
        kind = NoNode if _NO_NODE in reason else BadInput
        raise kind(reason, "`sinfo -o '%P %a %G %l'` lists the partitions with their states, GPUs and time limits.")
    raise MachineFailure(reason)


def _retrying() -> Retrying:
    return Retrying(
        retry=retry_if_exception_type(NoAnswer),
        stop=stop_after_attempt(TRIES),
        wait=wait_exponential(FIRST_PAUSE_SECONDS),
        reraise=True,
    )


def _node(
    partition: str, partition_state: str, limit: str, state: str, cpus: str, memory: str, gres: str
) -> ComputeNode:
    gpus: dict[str, int] = {}
    for kind, count in re.findall(r"(?:^|,)gpu:(?:([^:,(]+):)?(?:no_consume:)?(\d+)(?=[(,]|$)", gres):
        gpus[kind] = gpus.get(kind, 0) + int(count)
    time = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", limit)
    return ComputeNode(
        partition=partition.removesuffix("*"),
        default=partition.endswith("*"),
        partition_state=partition_state,
        max_minutes=int(time[1] or 0) * 1440 + int(time[2] or 0) * 60 + int(time[3]) if time else None,
        # A node that is powered down to save energy is started for a job. One that has a * does not respond.
        in_service=bool(re.fullmatch(r"(idle|mixed|allocated|completing|planned|power\w+)[-~#!%+]?", state)),
        cpus=int(cpus.rstrip("+")),
        memory=int(memory.rstrip("+")) * 2**20,
        gpus=gpus,
    )


GATHER_MINUTES = 30


def array_options(submission: Submission, jobs: Sequence[Job]) -> list[str]:
    asked, job = submission.options, jobs[0]
    partition, _, card = (job.hardware or "").partition(":")
    options = [*asked.sbatch, f"--array=0-{len(jobs) - 1}", "--ntasks=1", f"--time={minutes(submission)}", "--requeue"]
    if partition:
        options.append(f"--partition={partition}")
    if job.gpus:
        options.append(f"--gres=gpu:{card + ':' if card else ''}{job.gpus}")
    if asked.cpus:
        options.append(f"--cpus-per-task={asked.cpus}")
    if memory := max(asked.memory or 0, job.memory or 0):
        options.append(f"--mem={-(-memory // 2**20)}M")
    return options


def service_options(submission: Submission, nodes: Sequence[ComputeNode], wanted_minutes: int) -> list[str]:
    """For a job that runs no trial. It asks for no more time than its partition allows, and accepts less."""
    options = [*submission.options.sbatch, "--ntasks=1", "--requeue"]
    options += [f"--partition={name.partition(':')[0]}" for name in submission.options.cpu_hardware[:1]]
    limit = min([wanted_minutes, *(node.max_minutes for node in nodes_for(options, nodes) if node.max_minutes)])
    return [*options, f"--time={limit}", f"--time-min={min(limit, 5)}"]


def minutes(submission: Submission) -> int:
    return -(-submission.options.timeout // 60)


def nodes_for(options: Sequence[str], nodes: Sequence[ComputeNode]) -> list[ComputeNode]:
    """The nodes of the partitions that these options choose."""
    named = value_of(options, "-p", "--partition") or os.environ.get("SBATCH_PARTITION")
    return [node for node in nodes if (node.partition in named.split(",") if named else node.default)]


def cluster_of(submission: Submission) -> Cluster:
    name = value_of(submission.options.sbatch, "-M", "--clusters", "--cluster")
    if name and (name == "all" or "," in name):
        raise BadInput(f"--clusters={name} names several clusters, and a run's jobs must be on one.", "Name only one.")
    return Cluster(name)


def with_cluster(submission: Submission) -> Submission:
    """Store a cluster that only this shell names, so that `status` and `cancel` find it from any other."""
    name = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")
    if not name or cluster_of(submission).name:
        return submission
    options = submission.options.model_copy(update={"sbatch": [*submission.options.sbatch, f"--clusters={name}"]})
    return submission.model_copy(update={"options": options})


def value_of(options: Sequence[str], *spellings: str) -> str | None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument(*spellings, dest="value", nargs="?")
    value: str | None = parser.parse_known_args(options)[0].value
    return value
