"""A site: an engine that runs jobs, with the storage that they share, and what is done with its checks."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from repro.errors import BadInput, MachineFailure, ReproError
from repro.model.jobs import Finding, Submission
from repro.model.lock import Lock
from repro.progress import Progress
from repro.remote.cloud.storage import Storage

ADDRESSES = "Give --to aws:STACK or --to slurm:FOLDER, or set REPRO_TO."


@dataclass(frozen=True)
class SchedulerState:
    """What an engine says of a job. Whether the job succeeded is not its to say."""

    state: Literal["waiting", "running", "ended"]
    detail: str = ""
    log: str | None = None
    """Where the job's own log is, if the engine names it."""


@dataclass(frozen=True)
class CurrentJob:
    """The engine's job that this process runs in."""

    id: str | None
    last_attempt: bool = True


@dataclass(frozen=True)
class Inputs:
    """What a run needs from the submitter's machine."""

    scripts: Mapping[str, Path]
    locks: Path | None
    """The folder of committed locks."""
    chosen: Mapping[str, Lock] = field(default_factory=dict)
    """Locks that came with the plan."""


class Site(Protocol):
    address: str
    storage: Storage

    def examine(self, submission: Submission, inputs: Inputs, watchers: Sequence[str]) -> Iterator[Finding]:
        """All that can be said beforehand about this submission, with calls that only read."""

    def submit(self, submission: Submission, inputs: Inputs, progress: Progress) -> None:
        """Store the run and start it. Once this returns, the run needs nothing more of this machine."""

    def current_job(self) -> CurrentJob: ...

    def dispatch(self, submission: Submission, progress: Progress) -> None:
        """Supply the environments, start the jobs, and store the run's `Dispatch`."""

    def look(self, submission: Submission, ids: Collection[str]) -> dict[str, SchedulerState]: ...

    def stop(self, ids: Collection[str], reason: str, submission: Submission | None = None) -> None: ...

    def unended(self, submission: Submission) -> Iterator[str]:
        """The run's jobs that wait or run. The engine is asked by name, which finds those never recorded too."""

    def release(self, submission: Submission) -> None:
        """Remove what was made for the run's jobs."""

    def where_logs(self, submission: Submission) -> str: ...

    def reports(self) -> str | Path:
        """Where finished runs go: an s3:// address, or a folder."""

    def public_base(self, submission: Submission) -> str | None: ...


def parse_site(address: str) -> tuple[str, str]:
    engine, _, place = address.strip().partition(":")
    if engine.lower() not in ("aws", "slurm") or not place:
        raise BadInput(f"'{address}' names no place to run.", ADDRESSES)
    return engine.lower(), place


def enforce(findings: Iterable[Finding], progress: Progress) -> list[str]:
    """Raise the first error. If there is none, print the warnings and return them."""
    warnings = []
    for finding in findings:
        if finding.severity != "warning":
            raise (BadInput if finding.severity == "error" else MachineFailure)(finding.reason, finding.remedy)
        warnings.append(finding.text)
    warnings = list(dict.fromkeys(warnings))
    for warning in warnings:
        progress.note(f"Warning: {warning}")
    return warnings


def attempted(what: str, findings: Iterable[Finding], remedy: str | None = None) -> Iterator[Finding]:
    """A check that cannot be made is never taken as passed, and does not stop the others."""
    try:
        yield from findings
    except ReproError as error:
        yield Finding.warning("unchecked", f"{what} could not be checked. {error.reason}", remedy or error.remedy)
