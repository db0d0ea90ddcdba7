"""Give a mounted environment its bytecode. It is read-only in a trial, so Python would compile at every import."""

import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from repro.bundled import GUEST
from repro.environments.building.containers import Container, ContainerRunner
from repro.environments.store import context

COMPILE_SECONDS = 1800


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
