"""What an agent asks for, run as `repro verify` or `repro grid` in a process of its own.

An agent gives texts and checked words, and never a path, an address or a flag. So all that it can run is what the
author of a report can.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from repro.backends.choose import sandbox_backend
from repro.errors import BadInput, nearest
from repro.files import write_whole
from repro.intake.pin_files import script_header
from repro.model.verification import AGENT_SCRIPT
from repro.planning.axes import is_package
from repro.planning.planner import new_run_id
from repro.planning.projects import project_around
from repro.scratch import scratch_folder

LAST_LINES = 5
_LEFT_OUT = ("claims", "verification", "bisection", "explanation", "scenarios")
"""They are long, and the other keys sum them up."""


@dataclass
class Job:
    folder: Path
    arguments: list[str]
    state: str = "waiting"
    process: "subprocess.Popen[bytes] | None" = None
    guard: threading.Lock = field(default_factory=threading.Lock)

    @property
    def is_over(self) -> bool:
        return self.state not in ("waiting", "running")

    def run(self) -> None:
        command = [sys.executable, "-P", "-m", "repro", *self.arguments, "--json"]
        try:
            # It starts in an empty folder, where no matrix and no repository can lend it anything.
            with (
                scratch_folder() as empty,
                (self.folder / "result.json").open("wb") as result,
                (self.folder / "progress.log").open("wb") as log,
            ):
                with self.guard:
                    if self.is_over:
                        return
                    self.process = subprocess.Popen(
                        command, cwd=empty, stdin=subprocess.DEVNULL, stdout=result, stderr=log
                    )
                    self.state = "running"
                self.process.wait()
        finally:
            if not self.is_over:
                self.state = "finished" if self.process and self.process.returncode == 0 else "failed"

    def cancel(self) -> None:
        with self.guard:
            if not self.is_over:
                self.state = "cancelled"
                if self.process:
                    self.process.terminate()

    def progress(self) -> list[str]:
        return self._text("progress.log").splitlines()

    def document(self) -> dict[str, Any]:
        found: dict[str, Any] = {
            "job": self.folder.name,
            "state": self.state,
            "progress": self.progress()[-LAST_LINES:],
        }
        if self.state in ("finished", "failed") and (printed := self._text("result.json")):
            found["result"] = {key: value for key, value in json.loads(printed).items() if key not in _LEFT_OUT}
        if self.state == "finished" and (comment := self._text("run/summary.md")):
            found |= {"comment": comment, "page": os.fspath(self.folder / "run/index.html")}
        return found

    def _text(self, name: str) -> str:
        path = self.folder / name
        return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


class Jobs:
    """Those that run trials take turns, since one would disturb another's timings."""

    def __init__(self, folder: Path, backend: str) -> None:
        self._folder, self._backend = folder.expanduser().absolute(), backend
        self._jobs: dict[str, Job] = {}
        self._in_turn, self._at_once = ThreadPoolExecutor(1), ThreadPoolExecutor(4)

    def start(self, reports: str | Sequence[str], script: str | None, flags: Mapping[str, str | bool | None]) -> Job:
        folder = self._folder / new_run_id()
        if isinstance(reports, str):
            write_whole(source := folder / "report.md", reports)
        else:
            issues = [{"number": number, "body": text} for number, text in enumerate(reports, 1)]
            write_whole(source := folder / "reports.json", json.dumps(issues))
        arguments = ["verify", str(source), f"--backend={self._backend}"]
        arguments += [f"--{name}" if value is True else f"--{name}={value}" for name, value in flags.items() if value]
        if script is not None:
            write_whole(folder / "script.py", script)
            arguments.append(f"{AGENT_SCRIPT}={folder / 'script.py'}")
        return self._queued(folder, arguments, self._at_once if flags.get("dry-run") else self._in_turn)

    def start_grid(self, script: str, across: Mapping[str, Sequence[str]]) -> Job:
        """`grid` takes a script for the user's own. This one gets a sandbox, and chooses only packages and versions."""
        for axis in (axis for axis in across if not is_package(axis)):
            raise BadInput(f"'{axis}' is no package.", "An axis is a package on PyPI, or python.")
        if script_header(script) is not None:
            raise BadInput("A `# /// script` header is not read.", "Import what it needs, and pin that in `across`.")
        with scratch_folder() as empty:
            if project := project_around(empty.resolve()):
                raise BadInput(f"The script would get the files of {project}.", "Set TMPDIR to a folder outside it.")
        backend, folder = sandbox_backend(self._backend, "Tell the user."), self._folder / new_run_id()
        write_whole(source := folder / "agent_script.py", script)
        axes = [f"--across={axis}={','.join(values)}" for axis, values in across.items()]
        return self._queued(folder, ["grid", str(source), f"--backend={backend}", *axes], self._in_turn)

    def _queued(self, folder: Path, arguments: list[str], pool: ThreadPoolExecutor) -> Job:
        job = self._jobs[folder.name] = Job(folder, [*arguments, f"--out={folder / 'run'}"])
        pool.submit(job.run)
        return job

    def __getitem__(self, name: str) -> Job:
        if name not in self._jobs:
            raise BadInput(f"There is no job '{name}'. {nearest(name, self._jobs)}")
        return self._jobs[name]

    def close(self) -> None:
        for job in self._jobs.values():
            job.cancel()
        for pool in (self._in_turn, self._at_once):
            pool.shutdown()
