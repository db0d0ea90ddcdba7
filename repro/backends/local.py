"""Workers as processes that repro starts itself, and the local backend, which is no sandbox."""

import os
import select
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property, partial

from repro import __version__
from repro.backends.base import PYTHON_PATH, PYTHON_SETTINGS, WORKER, Launch, Places
from repro.backends.machine import describe_machine
from repro.environments.building.local import local_stack
from repro.environments.building.stack import Stack
from repro.errors import Unavailable
from repro.model.backends import LOCAL
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock
from repro.model.machine import Machine
from repro.model.matrix import Limits
from repro.progress import Progress

SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
"""Triton 2.1 looks for ldconfig on it."""
_DRIVER_FOLDERS = ("/usr/local/nvidia/lib64", "/usr/local/nvidia/lib", "/usr/lib/wsl/lib")


class WorkerProcess:
    def __init__(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        folder: str,
        places: Places,
        release: Callable[[], object],
    ) -> None:
        """`release` is called once it has ended."""
        self.places, self._release = places, release
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        # A session of its own keeps Ctrl-C from a trial, where it would be taken for a failure.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=variables,
            cwd=folder,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout

    def send(self, data: bytes) -> None:
        try:
            self._input.write(data)
            self._input.flush()
        except ValueError as error:
            raise BrokenPipeError from error

    def receive(self, timeout: float) -> bytes:
        if not select.select([self._output], [], [], timeout)[0]:
            raise TimeoutError
        return os.read(self._output.fileno(), 1 << 20)

    def stderr_tail(self) -> str:
        self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - 4000))
        return self._errors.read().decode(errors="replace")

    def close_input(self) -> None:
        with suppress(OSError):
            self._input.close()

    def close(self) -> None:
        self.close_input()
        self._output.close()
        self._process.terminate()  # One that is still importing has not seen its input close.
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._errors.close()
        self._release()


class LocalBackend:
    name, kind = LOCAL.name, LOCAL
    remote = False

    def __init__(self, progress: Progress, *, offline: bool = False) -> None:
        self._progress, self._offline = progress, offline

    @staticmethod
    def available() -> bool:
        return True

    def build(
        self, spec: EnvironmentSpec, lock: Lock | None, *, complete: bool = False
    ) -> AbstractContextManager[Stack]:
        if name := spec.image or spec.base:
            raise Unavailable(f"The image {name} needs a container engine.", "Start Docker, and use --backend docker.")
        if spec.sandbox:
            remedy = "Start Docker, or use --backend apptainer."
            raise Unavailable("It asks for a sandbox, and the local backend is none.", remedy)
        return local_stack(spec, lock, self._progress, offline=self._offline)

    def version(self) -> str:
        return __version__

    def machine(self) -> Machine:
        return self._machine

    @cached_property
    def _machine(self) -> Machine:
        return describe_machine()

    def unenforced(self, limits: Limits) -> list[str]:
        return []

    def gives_gpus(self) -> bool:
        return True

    def launch(self, launch: Launch) -> "Process":
        return Process(launch)

    def close(self) -> None:
        pass


def _variables(launch: Launch) -> dict[str, str]:
    """A pinned environment gets none of the user's variables; an interpreter gets those that are not withheld."""
    if launch.pinned:
        variables = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "USER": "repro", "PYTHONNOUSERSITE": "1"}
        if drivers := [folder for folder in _DRIVER_FOLDERS if launch.gpus and os.path.isdir(folder)]:
            variables["LD_LIBRARY_PATH"] = os.pathsep.join(drivers)
    else:
        # Images and CI set PYTHONUNBUFFERED for their own logs. In a trial it would slow every print.
        left_out = {"PYTHONUNBUFFERED", *launch.withheld}
        inherited = {name: os.environ[name] for name in os.environ.keys() - left_out if not name.startswith("REPRO_")}
        variables = ({"LANG": "C.UTF-8"} if launch.withheld else {}) | inherited
    variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.uuid for gpu in launch.gpus)
    return variables | PYTHON_SETTINGS | launch.stack.env | launch.env


class Process(WorkerProcess):
    def __init__(self, launch: Launch) -> None:
        places = Places(
            scratch=os.path.realpath(tempfile.mkdtemp(prefix="repro-")),
            scripts=str(launch.scripts),
            data={name: str(path) for name, path in launch.data.items()},
            shared_cache=str(launch.shared_cache) if launch.shared_cache else None,
            own_home=launch.pinned,
            memory=launch.limits.memory,
        )
        command = [*launch.stack.python, str(PYTHON_PATH / WORKER)]
        release = partial(shutil.rmtree, places.scratch, ignore_errors=True)
        super().__init__(command, _variables(launch), places.scratch, places, release)
