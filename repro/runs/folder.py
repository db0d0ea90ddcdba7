"""A run's folder: the plan, locks, scripts, and every trial as soon as it ends."""

import os
import shutil
import threading
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from repro.errors import BadInput
from repro.files import is_closed, mode_of_copy, sha256_of, write_whole, writing
from repro.model.base import R, Record, parse_stored
from repro.model.lock import Lock
from repro.model.plan import Plan, cell_id
from repro.model.run import Obstacle, Run, Trial
from repro.privacy.storing import RunSecrets
from repro.runs import seal

BUSY = ".busy"
LOG_TAIL = 16 * 1024
SECRETS = ".secrets.json"
STARTING = ".repro-starting"
"""It is there until the plan is, and marks what a start that was cut off has left as repro's."""
_FOLDERS = ("locks", "scripts", "logs", "artifacts")


class ScriptChanged(BadInput):
    """A script in the folder does not have the hash that the plan gives."""


class _Spelled(Record):
    secrets: list[tuple[str, str]]
    """(variable, value) for each secret that the plan or a script already spells out."""


class _Log(Record):
    text: str


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._guard = threading.Lock()
        self._repeats: Counter[str] = Counter()
        self._own = False

    @property
    def started(self) -> bool:
        return (self.path / "plan.json").is_file()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out. The hold ends with the process, however that ends."""
        if self.path.exists() and not self.path.is_dir():
            raise BadInput(f"{self.path} is a file, not a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / BUSY)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise BadInput(f"Another run is using {self.path}.", "Wait for it, or give another --out.") from None
        try:
            yield
        finally:
            lock.release()

    def create(
        self,
        plan: Plan,
        scripts: Mapping[str, Path],
        locks: Mapping[str, Lock] | None = None,
        files: Mapping[str, str | bytes] | None = None,
    ) -> None:
        """Start a run. `scripts` gives, for each scenario, the folder that its `program.files` are relative to.

        The plan is written last, so a folder that has one has all the rest.
        """
        if self.started:
            raise BadInput(f"{self.path} already holds a run.", "Add --resume to go on with it, or give another --out.")
        cut_off = (self.path / STARTING).is_file()
        if not cut_off and self.path.exists() and any(entry.name != BUSY for entry in self.path.iterdir()):
            raise BadInput(f"{self.path} is not empty.", "Give --out a new or empty folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / STARTING).touch()
        (self.path / "trials.jsonl").touch()
        originals = (scripts[one.name] / name for one in plan.scenarios for name in one.program.files)
        if any(map(is_closed, originals)):
            self._close()
        for scenario in plan.scenarios:
            for name in scenario.program.files:
                original, copy = scripts[scenario.name] / name, self.scripts(scenario.name) / name
                write_whole(copy, original.read_bytes())
                copy.chmod(mode_of_copy(original))
        for name, lock in (locks or {}).items():
            self.write_lock(name, lock)
        for name, content in (files or {}).items():
            write_whole(self.path / name, content)
        self.check_scripts(plan)
        secrets = RunSecrets(plan, os.environ)
        copies = (self.scripts(one.name) / name for one in plan.scenarios for name in one.program.files)
        if spelled := secrets.written_into(path.read_bytes() for path in copies):
            write_whole(self.path / SECRETS, _Spelled(secrets=spelled).model_dump_json())
        if spelled or secrets.of_plan:
            self._close()
        self.write_plan(plan)
        (self.path / STARTING).unlink()

    def adopt(self) -> None:
        """Declare the folder this user's own."""
        seal.seal(self.path)
        self._own = True

    def _write_sealed(self, name: str, text: str) -> None:
        content = text.encode(errors="replace")
        if self._own or seal.made_here(self.path):
            seal.sign(self.path, name, content)
        write_whole(self.path / name, content)

    def check_links(self) -> None:
        """A folder from someone else may hold links, through which this machine's files would be read or written."""
        top = self.path.resolve()
        for pattern in (BUSY, seal.SEAL, "*.json", "*.jsonl", *_FOLDERS, *(f"{name}/**/*" for name in _FOLDERS)):
            for path in self.path.glob(pattern):
                if not path.resolve().is_relative_to(top) or not (path.is_file() or path.is_dir()):
                    raise BadInput(f"{path} leads outside the run's folder, or is not a plain file.")

    def _close(self) -> None:
        """Keep other users out. A trial may print or copy whatever it was given."""
        self.path.chmod(0o700)

    def spelled_secrets(self) -> list[tuple[str, str]]:
        """The secrets of the shell that started the run, where they went into its plan or its scripts."""
        path = self.path / SECRETS
        return parse_stored(_Spelled, path.read_bytes(), path).secrets if path.is_file() else []

    @cached_property
    def _secrets(self) -> RunSecrets:
        return RunSecrets(self.read_plan(), os.environ)

    def without_secrets(self, text: str) -> str:
        return self._secrets.command(text)

    def scripts(self, scenario: str) -> Path:
        return self.path / "scripts" / scenario

    def readable_scripts(self, scenario: str, scratch: Path) -> Path:
        """The same files, open to a container's user. If some are closed, it is a copy in `scratch`."""
        folder = self.scripts(scenario)
        folder.mkdir(parents=True, exist_ok=True)
        if any(map(is_closed, (folder, *folder.rglob("*")))):
            folder = shutil.copytree(folder, scratch / "scripts" / scenario, symlinks=True, dirs_exist_ok=True)
            for path in (path for path in (folder, *folder.rglob("*")) if not path.is_symlink()):
                path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
        return folder

    def check_scripts(self, plan: Plan) -> None:
        for scenario in plan.scenarios:
            for name, planned in scenario.program.files.items():
                path = self.scripts(scenario.name) / name
                if not path.is_file() or sha256_of(path) != planned:
                    raise ScriptChanged(f"{path} is not the file that the run was planned with.", "Start a new run.")

    def write_plan(self, plan: Plan) -> None:
        plan = plan.model_copy(update={"command": RunSecrets(plan, os.environ).command(plan.command)})
        self._write_sealed("plan.json", plan.model_dump_json(indent=1) + "\n")

    def write_lock(self, environment: str, lock: Lock) -> None:
        self._write_sealed(f"locks/{environment}.json", lock.model_dump_json(indent=1) + "\n")

    def add_trial(self, trial: Trial, log: bytes = b"", artifacts: Mapping[str, bytes] | None = None) -> Trial:
        """Store a trial's files, then its line, without the run's secrets. Returns the trial as stored."""
        trial, log, artifacts = self._secrets.trial(trial, log, artifacts or {})
        name = f"{trial.round:04d}-{cell_id(trial.cell)}"
        stem = "/".join(filter(None, (trial.scenario, trial.part, name)))
        self._repeats[stem] += 1
        if (repeat := self._repeats[stem]) > 1:  # A round may run a cell several times.
            stem += f"-{repeat}"
        files = {f"artifacts/{stem}/{path}": content for path, content in artifacts.items()}
        stored = Trial.model_validate(dict(trial) | {"log": f"logs/{stem}.log", "artifacts": sorted(files)})
        for path, content in {**files, f"logs/{stem}.log": log}.items():
            write_whole(self.path / path, content)
        self.append("trials.jsonl", stored)
        return stored

    def add_build_log(self, environment: str, log: str) -> Path:
        """Returns its path in this folder."""
        name = Path("logs", f"build-{environment}.log")
        write_whole(self.path / name, self._secrets.record(_Log(text=log)).text)
        return name

    def add_obstacle(self, obstacle: Obstacle) -> None:
        self.append("obstacles.jsonl", self._secrets.record(obstacle))

    def clear_obstacles(self) -> None:
        """What stood in the way before may be gone when a run resumes."""
        (self.path / "obstacles.jsonl").unlink(missing_ok=True)

    def reset_obstacles(self, known: Sequence[Obstacle]) -> None:
        """Keep only these. It is one write, so no kill finds the folder without them."""
        if known:
            write_whole(self.path / "obstacles.jsonl", b"".join(_line_of(self._secrets.record(one)) for one in known))
        else:
            self.clear_obstacles()

    def append(self, name: str, record: Record) -> None:
        line = _line_of(record)
        with self._guard, writing(self.path / name), (self.path / name).open("a+b") as stream:
            if stream.tell():
                stream.seek(-1, os.SEEK_END)
                if stream.read(1) != b"\n":
                    stream.seek(0)
                    whole, newline, last = stream.read().rpartition(b"\n")
                    if _is_whole(type(record), last):
                        line = b"\n" + line
                    else:
                        stream.truncate(len(whole + newline))
            stream.write(line)
            stream.flush()
            os.fsync(stream.fileno())

    def read_plan(self) -> Plan:
        if not self.started:
            raise BadInput(f"{self.path} is not a run's folder: it has no plan.json.")
        return parse_stored(Plan, (self.path / "plan.json").read_bytes(), self.path / "plan.json")

    def read(self) -> Run:
        plan = self.read_plan()
        locks = {
            path.stem: parse_stored(Lock, path.read_bytes(), path) for path in sorted(self.path.glob("locks/*.json"))
        }
        return Run(plan, self._lines("trials.jsonl", Trial), locks, self._lines("obstacles.jsonl", Obstacle))

    def log_tail(self, trial: Trial) -> str | None:
        """The end of a trial's log; None if the folder does not hold it."""
        path = self.path / (trial.log or "")
        if not path.is_file() or not path.resolve().is_relative_to(self.path.resolve()):
            return None
        with path.open("rb") as stream:
            stream.seek(max(0, path.stat().st_size - LOG_TAIL))
            return stream.read().decode(errors="replace")

    def _lines(self, name: str, kind: type[R]) -> list[R]:
        path = self.path / name
        if not path.exists():
            return []
        with path.open("rb") as stream:
            # Only the last line can lack its end: it was being written when the run was killed.
            return [
                parse_stored(kind, line, f"{path}:{number}")
                for number, line in enumerate(stream, 1)
                if line.strip() and (line.endswith(b"\n") or _is_whole(kind, line))
            ]


def _line_of(record: Record) -> bytes:
    return record.model_dump_json(exclude_defaults=True).encode() + b"\n"


def _is_whole(kind: type[Record], line: bytes) -> bool:
    try:
        kind.model_validate_json(line)
    except ValueError:
        return False
    return True


def may_point_latest(reports: Path) -> bool:
    """Whether `latest` is free there, or is a link as `point_latest` makes them."""
    latest = reports / "latest"
    if not latest.is_symlink():
        return not latest.exists()
    return len(latest.readlink().parts) == 1 and (RunFolder(latest).started or not latest.exists())


def point_latest(folder: RunFolder) -> None:
    """Make `latest`, beside the folder, lead to it, unless that name is the user's."""
    if not may_point_latest(folder.path.parent):
        return
    draft = folder.path.with_name(f".latest.{uuid.uuid4().hex[:8]}")
    draft.symlink_to(folder.path.name, target_is_directory=True)
    draft.replace(folder.path.with_name("latest"))
