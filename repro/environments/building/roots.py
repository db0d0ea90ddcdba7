"""The root folders of small images: all that a container needs but the environment, which is mounted in."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from repro.bundled import GUEST
from repro.environments.building import prefix
from repro.environments.building.containers import open_to_all
from repro.environments.building.dockerfile import PREFIX
from repro.environments.store import cache, context
from repro.model.base import digest
from repro.model.lock import CondaPackage, hashes
from repro.model.supplies import MANYLINUX_LIBRARIES
from repro.progress import Progress

ACTIVATION = "/opt/repro"
_FOLDERS = ("dev", "proc", "sys", "run", "tmp", "var/tmp", "etc", "home/repro", "opt/repro")
_FILES = {
    "etc/passwd": "root:x:0:0::/:/bin/sh\nrepro:x:1000:1000::/home/repro:/bin/sh\n",
    "etc/group": "root:x:0:\nrepro:x:1000:\n",
}
_WHICH = '#!/bin/bash\nbuiltin type -P "$@"\n'
"""torch.utils.cpp_extension calls it."""
_LAYOUT = 2
"""Part of each root's name. Raise it with any change to what a root holds."""


@contextmanager
def system_root(system: Sequence[CondaPackage], progress: Progress, *, offline: bool) -> Iterator[Path]:
    """glibc and a shell, laid out as in a complete image (images/Dockerfile.j2)."""

    def fill(root: Path) -> None:
        with cache.lease(prefix.package_entries(system)) as scratch:
            prefix.install(system, [], scratch / "system", progress, offline=offline, runs_at="/opt/system")
            for member in context.members(scratch / "system", context.system_name):
                _copy(Path(member.path), root / member.name.removeprefix("system/"))
        for folder in ("usr/bin", "usr/lib", "usr/lib64", "etc/ld.so.conf.d", "var/cache/ldconfig", PREFIX[1:]):
            (root / folder).mkdir(parents=True, exist_ok=True)
        links = {"bin": "usr/bin", "lib": "usr/lib", "usr/bin/sh": "bash"}
        links |= {f"usr/bin/{path.name}": f"/opt/system/bin/{path.name}" for path in root.glob("opt/system/bin/*")}
        (root / "etc/ld.so.conf").write_text("include /etc/ld.so.conf.d/*.conf\n")
        _make_loader_cache(root)
        (root / "usr/bin/which").write_text(_WHICH)
        (root / "usr/bin/which").chmod(0o755)
        _link(root, links | {f"usr/lib64/{name}": f"{PREFIX}/lib/{name}" for name in MANYLINUX_LIBRARIES})

    with _root([hashes(system), context.GLIBC_PARTS, MANYLINUX_LIBRARIES], fill, progress) as root:
        yield root


@contextmanager
def bare_root(links: Mapping[str, str], progress: Progress) -> Iterator[Path]:
    """No programs and no libraries, for a container that gets those of this machine."""
    with _root(dict(links), lambda root: _link(root, links), progress) as root:
        yield root


@contextmanager
def _root(inputs: object, fill: Callable[[Path], None], progress: Progress) -> Iterator[Path]:
    files = _FILES | {f"{ACTIVATION[1:]}/activate.sh": (GUEST / "activate.sh").read_text()}
    entry = "environments/root-" + digest([_LAYOUT, files, inputs])[:20]

    def make(root: Path) -> cache.Marker:
        for folder in _FOLDERS:
            (root / folder).mkdir(parents=True)
        for name, text in files.items():
            (root / name).write_text(text)
        fill(root)
        open_to_all(root)
        return {}

    with cache.lease([entry]):
        cache.ensure(entry, make, progress)
        yield cache.path_of(entry)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        target.mkdir(exist_ok=True)
    else:
        shutil.copy(source, target, follow_symlinks=False)


def _link(root: Path, links: Mapping[str, str]) -> None:
    for name, target in links.items():
        if not os.path.lexists(root / name):
            (root / name).symlink_to(target)


def _make_loader_cache(root: Path) -> None:
    """With this machine's ldconfig, since nothing from a lock runs outside a container.

    The loader does without the cache, but NVIDIA's toolkit lists the driver in it only if the file exists.
    """
    (root / "etc/ld.so.cache").touch()
    with suppress(OSError):
        command = ["/sbin/ldconfig", "-X", "-c", "compat", "-r", str(root), "/lib64"]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    (root / "var/cache/ldconfig/aux-cache").unlink(missing_ok=True)
