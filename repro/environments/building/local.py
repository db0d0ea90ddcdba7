"""Environments that run as local processes: a lock installed in the cache, or an interpreter as it is."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from repro.bundled import GUEST
from repro.environments.building import prefix, wheels
from repro.environments.building.copies import Copy, copy_nearest
from repro.environments.building.stack import FACTS_SECONDS, Stack, check_pins, facts_arguments, read_facts
from repro.environments.locking.locks import resolve
from repro.environments.store import cache, strangers
from repro.environments.store.children import run_tied
from repro.environments.store.eviction import cache_limit, make_room, shrink
from repro.errors import Unavailable
from repro.model.base import digest
from repro.model.environment import HOST, EnvironmentSpec, Facts
from repro.model.lock import CondaPackage, Lock, LockedSource, PipPackage, hashes
from repro.progress import Progress

BUILD_BYTES = 2**30
BUILD_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "CUDA_HOME", "TORCH_CUDA_ARCH_LIST", "PYTHONPATH")
"""What an interpreter's build inherits from this machine, and so is cached by."""


@dataclass(frozen=True)
class _Python:
    program: str
    prefixes: tuple[Path, ...] = ()
    overlays: tuple[Path, ...] = ()

    @classmethod
    def inside(cls, folder: Path) -> "_Python":
        return cls(str(folder / "bin/python"), (folder,))

    @property
    def command(self) -> list[str]:
        folders = [("--prefix", folder) for folder in self.prefixes] + [("--overlay", path) for path in self.overlays]
        activate = [shutil.which("bash", path=os.defpath) or "/bin/sh", str(GUEST / "activate.sh")]
        return [*(activate if folders else []), *(str(word) for pair in folders for word in pair), self.program]

    def run(self, arguments: Sequence[str], timeout: float | None = None) -> tuple[int, str]:
        """The status and the output. A pinned Python sees none of this machine's variables."""
        bare = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": str(Path.home())}
        try:
            variables = bare if self.prefixes else None
            done = run_tied([*self.command, *arguments], timeout=timeout, env=variables, stderr=subprocess.STDOUT)
        except (OSError, subprocess.TimeoutExpired) as error:
            why = error.strerror if isinstance(error, OSError) else "it hangs"
            raise Unavailable(f"{self.program} does not start: {why}.", "Check that it is a working Python.") from error
        return done.returncode, done.stdout.decode(errors="replace")


@contextmanager
def local_stack(
    spec: EnvironmentSpec, lock: Lock | None, progress: Progress, *, offline: bool = False
) -> Iterator[Stack]:
    """The environment, built if need be, and safe from eviction until the block ends."""
    if images := spec.named_images():
        raise Unavailable(
            f"The environment needs the image {images[0]}, and the local backend runs none.",
            "Run it where Docker answers, with --backend docker.",
        )
    with ExitStack() as held:
        if spec.interpreter:
            python = _Python(find_interpreter(spec.interpreter))
            facts = _ask(python, quick=True)
            lock = lock or resolve(spec, offline=offline)
        else:
            assert lock is not None, "a pinned environment is built from its lock"
            prefix.require_platform(lock)
            folder, marker = held.enter_context(_prefix(lock.installed, lock.pip, progress, offline, lock.mixed))
            python, facts = _Python.inside(folder), Facts(**marker.get("facts") or _no_python())
        for source in lock.sources:
            python, facts = held.enter_context(_with_source(python, facts, lock, source, progress, offline))
        yield Stack(python.command, check_pins(spec, facts))


def find_interpreter(name: str) -> str:
    """`host` is the user's own python3, never that of the virtualenv that nox made."""
    folders = (os.environ.get("REPRO_HOST_PATH") or os.environ.get("PATH", os.defpath)).split(os.pathsep)
    search = os.pathsep.join(folder for folder in folders if folder and ".nox" not in Path(folder).parts)
    for candidate in ("python3", "python") if name == HOST else (os.path.expanduser(name),):
        if found := shutil.which(candidate, path=search):
            return os.path.abspath(found)  # Links stay: a virtualenv's python is one.
    raise Unavailable(
        "There is no python3 on the PATH." if name == HOST else f"The interpreter {name} is not on this machine.",
        "Give the path of a Python under `interpreter:`, or pin `python:` and `torch:` instead.",
    )


def _no_python() -> NoReturn:
    raise Unavailable("The lock holds no Python.", "Resolve again with `repro lock --refresh`.")


@contextmanager
def _prefix(
    conda: Sequence[CondaPackage], pip: Sequence[PipPackage], progress: Progress, offline: bool, mixed: bool = False
) -> Iterator[tuple[Path, cache.Marker]]:
    def entry_of(packages: list[str]) -> str:
        return "environments/" + strangers.apart(digest(packages))[:16]

    entry = entry_of(hashes(conda, pip))
    packages = prefix.package_entries([*conda, *pip])

    def make(folder: Path) -> cache.Marker:
        copy = copy_nearest(conda, pip, folder, entry_of, in_place=True) if mixed else Copy()
        prefix.install(conda, pip, folder, progress, offline=offline, there=copy.kept)
        details: cache.Marker = {"needs": packages}
        if any(package.name == "python" for package in conda):
            details["facts"] = copy.facts or _ask(_Python.inside(folder)).model_dump()
        return details

    with cache.lease([entry, *packages]):
        was_whole = cache.is_whole(entry)
        marker = cache.ensure(entry, make, progress)
        if not was_whole:
            shrink(cache_limit())
        yield cache.path_of(entry), marker


@contextmanager
def _with_source(
    python: _Python, facts: Facts, lock: Lock, source: LockedSource, progress: Progress, offline: bool
) -> Iterator[tuple[_Python, Facts]]:
    """`python` with one more source built and on its path."""
    arguments = wheels.builder_arguments(lock, source)
    toolchain = lock.toolchain if wheels.uses_toolchain(lock, source) else []
    machine = [os.environ.get(name) for name in BUILD_VARIABLES] if lock.spec.interpreter else []
    inside = [python.program, *(path.name for path in python.overlays), facts.model_dump(), machine]
    entry = "wheels/" + digest([inside, arguments, wheels.build_inputs(source), [p.sha256 for p in toolchain]])[:16]
    extended = replace(python, overlays=(*python.overlays, cache.path_of(entry)))

    def make(folder: Path) -> cache.Marker:
        builder, options = python, arguments
        with ExitStack() as held, progress.task(f"Building {source.name} at {source.commit[:10]}"):
            make_room(BUILD_BYTES if source.compiled else 0)
            if toolchain:
                tools = held.enter_context(_prefix(toolchain, [], progress, offline))[0]
                builder, options = (
                    replace(python, prefixes=(*python.prefixes, tools)),
                    [*options, f"--toolchain={tools}"],
                )
            wheels.lay_out(source, scratch, python.program, progress, offline=offline)
            status, log = builder.run([str(scratch / wheels.BUILDER.name), str(scratch), *options])
        if status:
            raise wheels.build_failure(source, log)
        os.replace(scratch / "overlay", folder)
        modules = source.source.modules
        return {"facts": _ask(extended, modules, quick=not (modules or python.prefixes)).model_dump()}

    with cache.lease([entry, *(f"downloads/{wheel.sha256}" for wheel in source.build_wheels)]) as scratch:
        yield extended, Facts(**cache.ensure(entry, make, progress)["facts"])


def _ask(python: _Python, modules: Sequence[str] = (), *, quick: bool = False) -> Facts:
    """Unless `quick`, torch is imported before `modules`, which an extension of it needs."""
    status, output = python.run(facts_arguments(*(["--quick"] if quick else []), *modules), FACTS_SECONDS)
    return read_facts(status, output, list(modules))
