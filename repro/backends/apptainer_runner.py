"""Apptainer's command line: the sandbox, and the folders that stand for images."""

import csv
import io
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from repro.backends.containers import BASE_VARIABLES, container_user
from repro.environments.building.containers import Container
from repro.environments.store import cache
from repro.environments.store.children import log_end, run_tied
from repro.environments.store.engine import REPOSITORY
from repro.errors import Unavailable
from repro.model.base import digest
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
