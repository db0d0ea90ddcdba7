"""What a worker's container holds, whichever program runs it."""

import os
import shutil
import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from repro.backends.base import PYTHON_PATH, PYTHON_SETTINGS, WORKER, Launch, Places
from repro.environments.building.containers import Container
from repro.environments.store import cache
from repro.files import cache_folder, sha256_of
from repro.model.base import digest
from repro.progress import Progress

DEFAULT_MEMORY_SHARE = 0.8
BASE_VARIABLES = {"USER": "repro", "HOME": "/tmp", "LANG": "C.UTF-8"}
_GUEST, _SCRIPTS, _CACHE = "/repro/guest", "/repro/scripts", "/repro/cache"
WORKER_ARGUMENTS = [f"{_GUEST}/{WORKER}"]


@dataclass(frozen=True)
class User:
    """Whom a container's processes run as. It is never this machine's root."""

    uid: int = 1000
    gid: int = 1000
    groups: tuple[int, ...] = ()
    is_this_user: bool = False
    """Whether it has the rights of this user's own files."""

    def may_read(self, status: os.stat_result, wanted: int) -> bool:
        """`wanted` are bits of a mode, as they are for others."""
        owns = self.is_this_user and status.st_uid == os.getuid()
        return status.st_mode >> (6 if owns else 3 if status.st_gid in self.groups else 0) & wanted == wanted


def container_user(security: Collection[str] = ()) -> User:
    """`security` are a Docker engine's security options."""
    if "name=rootless" in security:  # Its id 0 is this user, and this user's own id may not exist in it.
        return User(0, 0, is_this_user=True)
    if "name=userns" in security or not os.getuid():
        return User()
    return User(os.getuid(), os.getgid(), tuple(sorted({os.getgid(), *os.getgroups()})), True)


class ReadableData:
    """Data that this user can read and a container could not is copied for it, once."""

    def __init__(self, user: User, progress: Progress) -> None:
        self._user, self._progress = user, progress
        self._paths: dict[Path, Path] = {}
        self._guard, self._held = threading.Lock(), ExitStack()

    def given(self, launch: Launch) -> Launch:
        with self._guard:
            for path in set(launch.data.values()) - self._paths.keys():
                self._paths[path] = path if self._is_readable(path.resolve()) else self._copy(path)
        return replace(launch, data={name: self._paths[path] for name, path in launch.data.items()})

    def _is_readable(self, top: Path) -> bool:
        """Only `top` is mounted, and at another path, so a link must be relative and stay inside."""
        return all(
            (not path.exists() or (not path.readlink().is_absolute() and path.resolve().is_relative_to(top)))
            if path.is_symlink()
            else self._user.may_read(path.stat(), 0o5 if path.is_dir() else 0o4)
            for path in (top, *top.rglob("*"))
        )

    def _copy(self, original: Path) -> Path:
        scratch = self._held.enter_context(cache.lease([]))
        scratch.chmod(0o700)
        with self._progress.task(f"Copying {original}, which a container cannot read in place"), cache.disk_faults():
            for path in _followed(original):
                copy = scratch / original.name / path.relative_to(original)
                if path.is_dir():
                    copy.mkdir()
                else:
                    shutil.copyfile(path, copy)
                copy.chmod(0o755 if os.access(path, os.X_OK) else 0o644)
        return scratch / original.name

    def close(self) -> None:
        self._held.close()


def _followed(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files and folders from `path` down, through links, but round no loop."""
    if path.is_file():
        yield path
    elif path.is_dir() and path.resolve() not in above:
        yield path
        for inside in path.iterdir():
            yield from _followed(inside, (*above, path.resolve()))


def places_for(launch: Launch) -> Places:
    return Places(
        scratch="/tmp/trial",
        scripts=_SCRIPTS,
        # A file keeps its name, since programs go by its ending.
        data={
            name: f"/data/{name}" + (f"/{path.name}" if path.is_file() else "") for name, path in launch.data.items()
        },
        shared_cache=_CACHE if launch.shared_cache else None,
        also_empty=("/tmp", "/dev/shm"),
    )


def worker_container(launch: Launch, guest: Path) -> Container:
    stack, places = launch.stack, places_for(launch)
    assert stack.image, "a container backend builds stacks that have an image"
    data = {places.data[name]: path for name, path in launch.data.items()}
    # WSL 2 and Apptainer give a container every card, whichever were asked for.
    cards = {"CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in launch.gpus)}
    return Container(
        image=stack.image,
        python=stack.python,
        mounts=stack.mounts | {_GUEST: guest, _SCRIPTS: launch.scripts} | data,
        writable={_CACHE: launch.shared_cache} if launch.shared_cache else {},
        env=cards | PYTHON_SETTINGS | stack.env | launch.env,
    )


def memory_limit(launch: Launch, machine_memory: int) -> int:
    most = int(machine_memory * DEFAULT_MEMORY_SHARE)
    return min(launch.limits.memory or most, most)


def readable_guest() -> Path:
    """A copy of the worker that any user can read, whatever umask the package was installed with."""
    files = sorted(PYTHON_PATH.rglob("*.py"))
    folder = cache_folder() / "guest" / digest([sha256_of(path) for path in files])[:16]
    if not folder.is_dir():
        cache.writable("guest")
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        for path in files:
            copy = draft / path.relative_to(PYTHON_PATH)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.parent.chmod(0o755)
            Path(shutil.copyfile(path, copy)).chmod(0o644)
        try:
            draft.rename(folder)
        except OSError:  # Another run was first.
            shutil.rmtree(draft)
    return folder
