"""What one run keeps in storage, under work/<run>/. Jobs write under its jobs/, and nowhere else."""

import io
import re
import tarfile
from collections.abc import Container, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

from repro.errors import BadInput, MachineFailure
from repro.files import mode_of_copy, write_whole
from repro.model.base import NAME_PATTERN, Record, parse_stored
from repro.model.jobs import (
    Attempt,
    Closing,
    Conclusion,
    Dispatch,
    Job,
    Owner,
    Previous,
    StoredTrial,
    Submission,
    Supplied,
)
from repro.model.lock import Lock
from repro.model.plan import Plan
from repro.model.run import Obstacle, Trial
from repro.remote.cloud.storage import Storage
from repro.runs.folder import RunFolder
from repro.scratch import scratch_folder

Stage = TypeVar("Stage", Submission, Owner, Previous, Supplied, Dispatch, Closing, Conclusion)
"""A run stores one of each."""

SCRIPTS = "scripts.tar"
_KEYS: dict[type[Record], str] = {
    Submission: "order.json",
    Owner: "owner.json",
    Previous: "previous.json",
    Supplied: "supplied.json",
    Dispatch: "dispatch.json",
    Closing: "closing.json",
    Conclusion: "conclusion.json",
}
"""Stored runs and schedules depend on these names."""


class RunStorage:
    def __init__(self, storage: Storage, prefix: str) -> None:
        self.storage = storage
        self.prefix = prefix

    @classmethod
    def of_run(cls, storage: Storage, run: str) -> "RunStorage":
        if not re.match(NAME_PATTERN, run):
            raise BadInput(f"'{run}' is not a run's id.", "`repro status` lists them.")
        return cls(storage, f"work/{run}/")

    def read(self, kind: type[Stage]) -> Stage | None:
        key = self._key(kind)
        content = self.storage.get(key)
        return None if content is None else parse_stored(kind, content, key)

    def write(self, record: Record) -> None:
        self.storage.put(self._key(type(record)), record.model_dump_json().encode())

    def settle(self, record: Stage) -> Stage:
        """Store a record unless another writer was first. Returns the one that stands."""
        self.storage.put_if_absent(self._key(type(record)), record.model_dump_json().encode())
        return self.read(type(record)) or record

    def submission(self) -> Submission:
        if submission := self.read(Submission):
            return submission
        raise BadInput(f"Nothing is stored under {self.prefix}.", "`repro status` lists the runs that there are.")

    def missing(self) -> list[Obstacle]:
        """The environments that are unavailable."""
        return (self.read(Supplied) or Supplied()).obstacles

    def cancel(self) -> None:
        self.storage.put(f"{self.prefix}cancelled", b"")

    @property
    def cancelled(self) -> bool:
        return self.storage.get(f"{self.prefix}cancelled") is not None

    def keep_lock(self, environment: str, lock: Lock) -> None:
        self.storage.put_if_absent(f"{self.prefix}locks/{environment}.json", lock.model_dump_json().encode())

    def locks(self, among: Container[str] | None = None) -> dict[str, Lock]:
        keys = [key for key in self.storage.list(f"{self.prefix}locks/") if among is None or Path(key).stem in among]
        return {Path(key).stem: parse_stored(Lock, self.storage.get(key) or b"", key) for key in keys}

    def keep_scripts(self, plan: Plan, roots: Mapping[str, Path]) -> None:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for name, path in _script_paths(plan, roots).items():
                content, member = path.read_bytes(), tarfile.TarInfo(name)
                member.size, member.mode = len(content), mode_of_copy(path)
                archive.addfile(member, io.BytesIO(content))
        self.storage.put(self.prefix + SCRIPTS, packed.getvalue())

    def copy_inputs(self, to: "RunStorage") -> None:
        for key in (self.prefix + SCRIPTS, *self.storage.list(f"{self.prefix}locks/")):
            to.storage.put(to.prefix + key.removeprefix(self.prefix), self._needed(key))

    def create(self, folder: RunFolder, plan: Plan, files: Mapping[str, str]) -> None:
        """Start a run's folder from the stored scripts, which are checked by hash."""
        with self.unpacked_scripts(plan) as roots:
            folder.create(plan, roots, files=files)

    @contextmanager
    def unpacked_scripts(self, plan: Plan) -> Iterator[dict[str, Path]]:
        """Each scenario's folder. Only what the plan names is unpacked."""
        packed = io.BytesIO(self._needed(self.prefix + SCRIPTS))
        with scratch_folder() as scratch, tarfile.open(fileobj=packed) as archive:
            roots = {scenario.name: scratch / scenario.name for scenario in plan.scenarios}
            paths = _script_paths(plan, roots)
            for member in archive:
                if member.name in paths and member.isfile() and (stream := archive.extractfile(member)):
                    write_whole(paths[member.name], stream.read())
                    paths[member.name].chmod(member.mode & 0o755)
            yield roots

    def _needed(self, key: str) -> bytes:
        if (content := self.storage.get(key)) is None:
            raise MachineFailure(f"{key} is no longer stored.", "Submit the run again.")
        return content

    def _key(self, kind: type[Record]) -> str:
        return f"{self.prefix}{_KEYS[kind]}"


def _script_paths(plan: Plan, roots: Mapping[str, Path]) -> dict[str, Path]:
    return {
        f"{scenario.name}/{name}": roots[scenario.name] / name
        for scenario in plan.scenarios
        for name in scenario.program.files
    }


def list_runs(storage: Storage) -> list[str]:
    """Oldest first. Each run leaves one empty object here, so that listing does not walk every trial."""
    return [key.removeprefix("work/-runs/") for key in storage.list("work/-runs/")]


def store_submission(storage: Storage, submission: Submission) -> Submission:
    """Store a run's submission, after its inputs. From here on the run exists, and its time runs."""
    storage.put(f"work/-runs/{submission.plan.run}", b"")
    due = datetime.now(UTC) + timedelta(seconds=submission.options.deadline)
    return RunStorage.of_run(storage, submission.plan.run).settle(submission.model_copy(update={"due": due}))


LARGEST_OBJECT = 512 * 2**20
READERS = 8

_ATTEMPT = re.compile(r"attempts/(\d{3})\.json")
_TRIAL = re.compile(r"trials/(?P<attempt>\d{3})-(?P<count>\d{7})-round(?P<round>\d{1,9})\.json")


class JobStorage:
    """A script can write here too, so what is read back is checked, and can speak for this job only."""

    def __init__(self, run_storage: RunStorage, job: Job) -> None:
        self._storage = run_storage.storage
        self._prefix = f"{run_storage.prefix}jobs/{job.name}/"
        self._job = job
        self._stored = 0

    def attempts(self) -> dict[int, Attempt]:
        found = self._names("attempts/", _ATTEMPT)
        return {int(match[1]): parse_stored(Attempt, self._get(match[0]), match[0]) for match in found}

    def begin(self, after: int) -> int:
        """Take the next attempt's number."""
        number = after + 1
        while not self._storage.put_if_absent(self._attempt_key(number), Attempt().model_dump_json().encode()):
            number += 1
        return number

    def record(self, number: int, attempt: Attempt) -> None:
        self._storage.put(self._attempt_key(number), attempt.model_dump_json().encode())

    def store(self, attempt: int, trial: Trial, folder: RunFolder) -> None:
        stem = (trial.log or "").removeprefix("logs/").removesuffix(".log")
        stored = StoredTrial(
            trial=trial,
            log=(folder.path / trial.log).read_bytes() if trial.log else b"",
            artifacts={
                path.removeprefix(f"artifacts/{stem}/"): (folder.path / path).read_bytes() for path in trial.artifacts
            },
        )
        self._stored += 1
        name = f"trials/{attempt:03d}-{self._stored:07d}-round{trial.round}.json"
        self._storage.put(self._prefix + name, stored.model_dump_json().encode())

    def trials(self) -> list[str]:
        """The names of the trials that count, in order.

        A machine that was given up for lost may store on while the next attempt runs, and so use a round's number a
        second time. Such a round is the later attempt's alone: trials of two machines never meet in one.
        """
        found = self._names("trials/", _TRIAL)
        latest = {match["round"]: match["attempt"] for match in found}
        kept = [match for match in found if latest[match["round"]] == match["attempt"]]
        return [match[0] for match in sorted(kept, key=lambda match: int(match["round"]))]

    def restore(self, names: Sequence[str], folder: RunFolder) -> None:
        """Add these trials to a folder: all of them, or none if one is damaged."""
        with ThreadPoolExecutor(READERS) as readers:
            trials = list(readers.map(self._trial, names))
        for stored in trials:
            folder.add_trial(stored.trial, stored.log, stored.artifacts)

    def _trial(self, name: str) -> StoredTrial:
        stored = parse_stored(StoredTrial, self._get(name), name)
        if (stored.trial.scenario, stored.trial.part) != (self._job.scenario, self._job.name):
            raise BadInput(f"{name}: a trial of another job.")
        return stored

    def _names(self, start: str, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        sizes = {key.removeprefix(self._prefix): size for key, size in self._storage.list(self._prefix + start).items()}
        found = list(filter(None, map(pattern.fullmatch, sizes)))
        for match in found:
            if sizes[match[0]] > LARGEST_OBJECT:
                raise BadInput(f"{match[0]}: larger than the limit of {LARGEST_OBJECT // 2**20} MiB.")
        return found

    def _get(self, name: str) -> bytes:
        return self._storage.get(self._prefix + name) or b""

    def _attempt_key(self, number: int) -> str:
        return f"{self._prefix}attempts/{number:03d}.json"
