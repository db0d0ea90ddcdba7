"""Workers in Apptainer containers, which need no root and no daemon. Folders stand for images."""

import csv
import io
import os
import platform
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO

from repro.backends.base import Launch
from repro.backends.containers import (
    BASE_VARIABLES,
    WORKER_ARGUMENTS,
    ReadableData,
    container_user,
    memory_limit,
    places_for,
    readable_guest,
    worker_container,
)
from repro.backends.local import WorkerProcess
from repro.backends.machine import describe_machine
from repro.environments.building import roots
from repro.environments.building.containers import Container
from repro.environments.building.interpreters import system_layout
from repro.environments.building.mounted import mounted_stack
from repro.environments.building.stack import Stack
from repro.environments.store import cache
from repro.environments.store.children import log_end, run_tied
from repro.environments.store.engine import REPOSITORY
from repro.errors import MachineFailure, Unavailable
from repro.model.backends import APPTAINER
from repro.model.base import digest
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock
from repro.model.machine import Machine
from repro.model.matrix import Limits
from repro.model.versions import numbers
from repro.progress import Progress
from repro.scratch import scratch_folder

DRIVER_FOLDER = "/.singularity.d/libs"
TIMED_OUT = 124
_SANDBOX = (
    *("--containall", "--no-init", "--no-eval", "--no-umask", "--net", "--network=none"),
    *("--no-mount=home,cwd,tmp,sys,hostfs,bind-paths", "--hostname=localhost", "--pwd=/"),
)
_KERNEL_FOLDERS = ("/sys", "/sys/fs/cgroup")
"""Apptainer would leave them writable, and with them the user's own control groups."""
_COUNTS_BY_NAMESPACE = (5, 14)
"""From this kernel on, a limit on a user's processes counts only those in the container's user namespace."""
_WHOLE_MACHINE = ["0", "0", "4294967295"]
"""The map of user ids outside any user namespace."""
_WITHIN_LIMIT = 'ulimit -u "$0" 2>/dev/null || ulimit -p "$0"; exec "$@"'
"""bash calls the limit on processes -u, and dash -p."""


@dataclass(frozen=True)
class Invocation:
    command: list[str]
    variables: dict[str, str]


class ApptainerRunner:
    def __init__(self, program: str, progress: Progress, *, offline: bool) -> None:
        self._program, self._progress, self._offline = program, progress, offline
        self._roots: dict[str, Path] = {}
        self._held = ExitStack()

    def image_of_root(self, root: Path) -> str:
        name = f"{REPOSITORY}:{root.name}"
        self._roots[name] = root
        return name

    def have_image(self, pinned: str) -> None:
        entry = f"environments/image-{digest(pinned)[:16]}"
        scratch = self._held.enter_context(cache.lease([entry]))

        def pull(folder: Path) -> cache.Marker:
            if self._offline or pinned.startswith("sha256:"):
                why = "this run is offline" if self._offline else "only the Docker engine that built it has it"
                raise Unavailable(f"Apptainer cannot pull the image {pinned}: {why}.", "Use --backend docker.")
            command = [self._program, "build", "--disable-cache", "--fix-perms", "--sandbox", str(folder / "root")]
            variables = os.environ | {"APPTAINER_TMPDIR": str(scratch)}
            with self._progress.task(f"Pulling {pinned.partition('@')[0]}"):
                done = run_tied([*command, f"docker://{pinned}"], env=variables, stderr=subprocess.STDOUT)
            if done.returncode:
                log = log_end(done.stdout.decode(errors="replace"))
                remedy = "Check its name and `apptainer registry login`."
                raise Unavailable(f"Apptainer cannot pull the image {pinned}:\n{log}", remedy)
            return {}

        cache.ensure(entry, pull, self._progress)
        self._roots[pinned] = cache.path_of(entry) / "root"

    @contextmanager
    def invocation(self, container: Container, arguments: Sequence[str], *, gpus: bool = False) -> Iterator[Invocation]:
        """What starts the container. Its /tmp is a folder on this machine's disk, which ends with the block."""
        user, group = container_user().uid, container_user().gid
        with scratch_folder() as folder:
            (folder / "tmp").mkdir()
            (folder / "tmp").chmod(0o1777)
            # In place of Apptainer's own copies, which are writable and name this user and this network.
            files = {"passwd": f"repro:x:{user}:{group}::/tmp:/bin/sh\n", "group": f"repro:x:{group}:\n"}
            files |= {"resolv.conf": "", "hostname": "localhost\n", "hosts": "127.0.0.1 localhost\n::1 localhost\n"}
            for name, text in files.items():
                (folder / name).write_text(text)
                (folder / name).chmod(0o644)
            readable = {f"/etc/{name}": folder / name for name in files}
            readable |= {name: Path(name) for name in _KERNEL_FOLDERS if os.path.isdir(name)} | dict(container.mounts)
            mounts = [_mount(place, path) for place, path in {"/tmp": folder / "tmp", **container.writable}.items()]
            mounts += [_mount(place, path, "ro") for place, path in readable.items()]
            options = [*_SANDBOX, *mounts, *(["--nv"] if gpus else [])]
            if os.getuid() == 0:
                options += ["--no-privs", f"--security=uid:{user},gid:{group}"]
            root = str(self._roots[container.image])
            # Apptainer sets HOME itself, and refuses to be told it.
            command = [self._program, "--silent", "exec", *options, root, "env", "HOME=/tmp", *container.python]
            yield Invocation([*command, *arguments], _variables(container, folder, gpus))

    def run(
        self,
        container: Container,
        arguments: Sequence[str],
        output: IO[bytes],
        errors: IO[bytes],
        timeout: float | None,
    ) -> int:
        with self.invocation(container, arguments) as start:
            try:
                done = run_tied(start.command, timeout=timeout, env=start.variables, stdout=output, stderr=errors)
            except subprocess.TimeoutExpired:
                return TIMED_OUT
        return done.returncode

    def close(self) -> None:
        self._held.close()


def find_apptainer() -> str | None:
    return shutil.which("apptainer")


def _mount(place: str, path: Path, *options: str) -> str:
    """Apptainer reads this as a line of CSV, so a path may hold commas and colons."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(["type=bind", f"src={path}", f"dst={place}", *options])
    return f"--mount={line.getvalue()}"


def _variables(container: Container, home: Path, gpus: bool) -> dict[str, str]:
    """Apptainer's own. A cluster's APPTAINER_BIND would open the sandbox, so the user's are left out."""
    inside = BASE_VARIABLES | dict(container.env)
    del inside["HOME"]
    if gpus:
        inside["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [inside.get("LD_LIBRARY_PATH"), DRIVER_FOLDER]))
        inside.setdefault("TRITON_LIBCUDA_PATH", DRIVER_FOLDER)
    own = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(home), "APPTAINER_CONFIGDIR": str(home / "config")}
    if gpus:  # Where a site has nvidia-container-cli bring the cards, it brings only these.
        own["NVIDIA_VISIBLE_DEVICES"] = inside.get("CUDA_VISIBLE_DEVICES") or "all"
    return own | {f"APPTAINERENV_{name}": value for name, value in inside.items()}


class ApptainerBackend:
    name, kind = APPTAINER.name, APPTAINER
    remote = False

    def __init__(self, progress: Progress, *, offline: bool = False) -> None:
        if (program := find_apptainer()) is None:
            remedy = "Load its module, or install it, which needs no root: `conda install -c conda-forge apptainer`."
            raise MachineFailure("There is no apptainer on the PATH.", remedy)
        self._program, self._progress, self._offline = program, progress, offline
        self._runner = ApptainerRunner(program, progress, offline=offline)
        self._data = ReadableData(container_user(), progress)
        kernel = numbers(platform.release().partition("-")[0])
        self._limits_processes = self._has_own_users() and kernel >= _COUNTS_BY_NAMESPACE

    def _has_own_users(self) -> bool:
        """Whether a container gets a user namespace. This is also the check that one starts at all."""
        mounts, links = system_layout()
        with roots.bare_root(links, self._progress) as root:
            container = Container(self._runner.image_of_root(root), ["cat"], mounts)
            with self._runner.invocation(container, ["/proc/self/uid_map"]) as start:
                done = run_tied(start.command, env=start.variables)
        if done.returncode:
            raise MachineFailure(
                f"Apptainer cannot start a container here:\n{log_end(done.stderr.decode(errors='replace'))}",
                "It needs user namespaces, or an installation by the administrator. Or use --backend local.",
            )
        return os.getuid() != 0 and done.stdout.decode().split() != _WHOLE_MACHINE

    @staticmethod
    def available() -> bool:
        return find_apptainer() is not None

    def version(self) -> str:
        return subprocess.check_output([self._program, "version"], text=True).strip()

    def build(
        self, spec: EnvironmentSpec, lock: Lock | None, *, complete: bool = False
    ) -> AbstractContextManager[Stack]:
        return mounted_stack(self._runner, spec, lock, self._progress, offline=self._offline)

    def machine(self) -> Machine:
        return self._machine

    @cached_property
    def _machine(self) -> Machine:
        return describe_machine()

    def gives_gpus(self) -> bool:
        return True

    def unenforced(self, limits: Limits) -> list[str]:
        return [] if self._limits_processes else ["processes"]

    def launch(self, launch: Launch) -> WorkerProcess:
        container = worker_container(self._data.given(launch), readable_guest())
        if self._limits_processes:
            limited = ["/bin/sh", "-c", _WITHIN_LIMIT, str(launch.limits.processes), *container.python]
            container = replace(container, python=limited)
        # A control group of its own would take the trial out of its Slurm job's, so the worker watches the memory.
        places = replace(places_for(launch), memory=memory_limit(launch, self._machine.memory))
        held = ExitStack()
        start = held.enter_context(self._runner.invocation(container, WORKER_ARGUMENTS, gpus=bool(launch.gpus)))
        return WorkerProcess(start.command, start.variables, "/", places, held.close)

    def close(self) -> None:
        self._data.close()
        self._runner.close()
