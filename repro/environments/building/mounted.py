"""Environments that are installed in the cache and mounted, read-only, into a small image.

Every path inside the container is the one that a complete image has. Nothing from a lock runs outside a container.
"""

import os
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from repro.bundled import GUEST
from repro.environments.building import prefix, roots, tree_builds, wheels
from repro.environments.building.containers import Container, ContainerRunner, open_to_all
from repro.environments.building.copies import Copy, borrow_bytecode, copy_nearest, publishers
from repro.environments.building.dockerfile import (
    BUILD,
    PREFIX,
    SOURCES,
    TOOLCHAIN,
    overlay_of,
    pinned_image,
    python_command,
)
from repro.environments.building.interpreters import describe_interpreter
from repro.environments.building.local import BUILD_BYTES, find_interpreter, local_stack
from repro.environments.building.stack import FACTS_SECONDS, Stack, check_pins, facts_arguments, read_facts
from repro.environments.store import cache, context, strangers
from repro.environments.store.eviction import cache_limit, make_room, shrink
from repro.errors import Unavailable
from repro.model.base import digest
from repro.model.environment import EnvironmentSpec, Facts
from repro.model.lock import CondaPackage, Lock, LockedSource, PipPackage, hashes
from repro.progress import Progress

LOG_BYTES = 2**26
COMPILE_SECONDS = 1800


@contextmanager
def mounted_stack(
    runner: ContainerRunner, spec: EnvironmentSpec, lock: Lock | None, progress: Progress, *, offline: bool = False
) -> Iterator[Stack]:
    """The environment, built if need be, and safe from eviction until the block ends."""
    with ExitStack() as held:
        builder = _Builder(runner, lock or Lock(spec=spec), held, progress, offline)
        container, facts = builder.interpreter(spec.interpreter) if spec.interpreter else builder.locked()
        for number, source in enumerate(lock.sources if lock else []):
            container, facts = builder.with_source(container, facts, number, source)
        check_pins(spec, facts)
        yield Stack(container.python, facts, dict(container.env), container.image, dict(container.mounts))


class _Builder:
    def __init__(self, runner: ContainerRunner, lock: Lock, held: ExitStack, progress: Progress, offline: bool) -> None:
        self._runner, self._lock, self._held = runner, lock, held
        self._progress, self._offline = progress, offline

    def interpreter(self, name: str) -> tuple[Container, Facts]:
        found = describe_interpreter(find_interpreter(name))
        root = self._held.enter_context(roots.bare_root(found.links, self._progress))
        container = Container(self._runner.image_of_root(root), [found.program], found.mounts, env=found.env)
        facts = self._ask(container, options=["--quick"])
        with local_stack(EnvironmentSpec(interpreter=name), None, self._progress) as outside:
            if facts.model_dump() != outside.facts.model_dump():
                raise Unavailable(
                    f"In a container, {found.program} has torch {facts.torch}, and outside it {outside.facts.torch}.",
                    "Install torch in a folder below your home folder or elsewhere, or use --backend local.",
                )
        return container, facts

    def locked(self) -> tuple[Container, Facts]:
        lock, python = self._lock, python_command(self._lock, 0)
        if lock.spec.image:
            container = self._in_image(Container("", python), lock.spec.image)
            return container, self._ask(container)
        prefix.require_platform(lock)
        if lock.spec.base:
            container = self._in_image(Container("", python), lock.spec.base)
        else:
            root = self._held.enter_context(roots.system_root(lock.system, self._progress, offline=self._offline))
            container = Container(self._runner.image_of_root(root), python)
        folder, marker = self._install(lock.installed, lock.pip, PREFIX, container)
        return _mounting(container, PREFIX, folder), Facts(**marker["facts"])

    def _in_image(self, container: Container, name: str) -> Container:
        image = pinned_image(self._lock, name)
        self._runner.have_image(image)
        root = self._held.enter_context(roots.bare_root({}, self._progress))
        return _mounting(replace(container, image=image), roots.ACTIVATION, root / roots.ACTIVATION[1:])

    def _install(
        self, conda: Sequence[CondaPackage], pip: Sequence[PipPackage], place: str, checked_in: Container | None = None
    ) -> tuple[Path, cache.Marker]:
        def entry_of(packages: list[str]) -> str:
            key = digest([packages, place, checked_in and checked_in.image])
            return "environments/mounted-" + strangers.apart(key)[:16]

        entry = entry_of(hashes(conda, pip))

        def make(folder: Path) -> cache.Marker:
            copy = copy_nearest(conda, pip, folder, entry_of, in_place=False) if self._lock.mixed else Copy()
            prefix.install(conda, pip, folder, self._progress, offline=self._offline, runs_at=place, there=copy.kept)
            details: cache.Marker = {"needs": prefix.package_entries([*conda, *pip])}
            if checked_in and not copy.kept:
                borrow_bytecode(conda, pip, folder, entry_of)
                details["publishers"] = publishers(conda, pip)
            open_to_all(folder)
            if checked_in:
                container = _mounting(checked_in, place, folder)
                with self._progress.task("Compiling bytecode"):
                    compile_environment(self._runner, container, folder)
                details["facts"] = copy.facts or self._ask(container).model_dump()
            return details

        self._held.enter_context(cache.lease([entry, *prefix.package_entries([*conda, *pip])]))
        was_whole = cache.is_whole(entry)
        marker = cache.ensure(entry, make, self._progress)
        if not was_whole:
            shrink(cache_limit())
        return cache.path_of(entry), marker

    def with_source(
        self, container: Container, facts: Facts, number: int, source: LockedSource
    ) -> tuple[Container, Facts]:
        """`container` with one more source built and on its path."""
        lock = self._lock
        toolchain = lock.toolchain if wheels.uses_toolchain(lock, source) else []
        inside = [container.image, [str(path) for path in container.mounts.values()], facts.model_dump(), lock.images]
        if is_shared := tree_builds.needs_only_python(lock, source):
            inside = [container.image, tree_builds.tools_in(lock, source), lock.images]
        inputs = [inside, wheels.builder_arguments(lock, source), wheels.build_inputs(source), hashes(toolchain)]
        entry = "wheels/mounted-" + digest(inputs)[:16]
        if lock.spec.interpreter:
            activate = ["/bin/sh", f"{roots.ACTIVATION}/activate.sh", "--overlay", overlay_of(source)]
            python = [*container.python[:-1], *activate, container.python[-1]]
        else:
            python = python_command(lock, number + 1)
        extended = _mounting(replace(container, python=python), overlay_of(source), cache.path_of(entry))

        def make(folder: Path) -> cache.Marker:
            with self._progress.task(f"Building {source.name} at {source.commit[:10]}"):
                self._build(container, number, source, folder)
            if is_shared:
                return {}
            return {"facts": self._ask(extended, source.source.modules, [f"--built={SOURCES}"]).model_dump()}

        self._held.enter_context(cache.lease([entry]))
        marker = cache.ensure(entry, make, self._progress)
        return extended, facts if is_shared else Facts(**marker["facts"])

    def _build(self, container: Container, number: int, source: LockedSource, overlay: Path) -> None:
        lock, options = self._lock, wheels.builder_arguments(self._lock, source)
        make_room(BUILD_BYTES if source.compiled else 0)
        if source.source.build.image:
            container = self._in_image(container, source.source.build.image)
        elif wheels.uses_toolchain(lock, source):
            container = replace(container, python=python_command(lock, number, toolchain=True))
            container = _mounting(container, TOOLCHAIN, self._install(lock.toolchain, [], TOOLCHAIN)[0])
            options.append(f"--toolchain={TOOLCHAIN}")
        with cache.lease(prefix.package_entries(source.build_wheels)) as scratch:
            scratch.chmod(0o700)  # The folder in it is open to all.
            folder = scratch / "build"
            wheels.lay_out(source, folder, container.python[-1], self._progress, offline=self._offline)
            # The tools are hard links into the cache, which a build must not change.
            (folder / "tools").mkdir(exist_ok=True)
            open_to_all(tools := (folder / "tools").rename(scratch / "tools"))
            (folder / "tools").mkdir()
            open_to_all(folder, writable=True)
            container = _mounting(container, f"{BUILD}/tools", tools)
            arguments = [f"{BUILD}/{wheels.BUILDER.name}", BUILD, *options]
            status, log = self._run(replace(container, writable={BUILD: folder}), arguments, None)
            # A link in the result's place would have any folder of this machine mounted into the trials.
            if status or (folder / "overlay").is_symlink() or not (folder / "overlay").is_dir():
                raise wheels.build_failure(source, log)
            os.replace(folder / "overlay", overlay)
        open_to_all(overlay)

    def _ask(self, container: Container, modules: Sequence[str] = (), options: Sequence[str] = ()) -> Facts:
        arguments = facts_arguments(*options, *modules)
        with self._progress.task("Checking the environment"):
            return read_facts(*self._run(container, arguments, FACTS_SECONDS), list(modules))

    def _run(self, container: Container, arguments: Sequence[str], timeout: float | None) -> tuple[int, str]:
        with tempfile.TemporaryFile() as log:
            status = self._runner.run(container, arguments, log, log, timeout)
            log.seek(max(0, log.seek(0, os.SEEK_END) - LOG_BYTES))
            return status, log.read().decode(errors="replace")


def _mounting(container: Container, place: str, folder: Path) -> Container:
    return replace(container, mounts={**container.mounts, place: folder})


def compile_environment(runner: ContainerRunner, container: Container, folder: Path) -> None:
    """The environment's Python may be a stranger's, and its files are hard links into the cache: it only reads them."""
    for member in context.members(folder / "lib", lambda path: path if path.endswith(".py") else None):
        if member.modified != int(member.status.st_mtime):  # The package's own bytecode is then current.
            with suppress(PermissionError):
                os.utime(member.path, (member.modified, member.modified), follow_symlinks=False)
    with tempfile.TemporaryFile(dir=folder) as output, open(os.devnull, "wb") as errors:
        arguments = ["-I", "-S", "-c", (GUEST / "bytecode.py").read_text()]
        if runner.run(container, arguments, output, errors, COMPILE_SECONDS):
            return  # The check that follows says what is wrong with this Python.
        output.seek(0)
        with suppress(tarfile.TarError), tarfile.open(fileobj=output, mode="r:") as archive:
            place_bytecode(archive, folder)


def place_bytecode(archive: tarfile.TarFile, folder: Path) -> None:
    inside = folder.resolve()
    for member in archive:
        named = folder / member.name
        parent = Path(os.path.realpath(named.parent))
        is_bytecode = member.isreg() and named.suffix == ".pyc" and parent.name == "__pycache__"
        if is_bytecode and parent.parent.is_relative_to(inside) and (content := archive.extractfile(member)):
            with suppress(FileExistsError, FileNotFoundError, IsADirectoryError, NotADirectoryError):
                parent.mkdir(exist_ok=True)
                parent.chmod(0o755)
                (target := parent / named.name).unlink(missing_ok=True)  # Never write through a link.
                target.write_bytes(content.read())
                target.chmod(0o644)
