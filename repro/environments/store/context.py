"""Stream folders to the engine as a build context, without writing a tar file first."""

import os
import stat
import struct
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from repro.progress import Advance

CHUNK = 2**20
SYSROOT = "x86_64-conda-linux-gnu/sysroot/"
GLIBC_PARTS = {
    "lib64/locale/C.utf8": "usr/lib/locale/C.utf8",
    "lib64/locale": None,
    "lib64": "lib64",
    "sbin/ldconfig": "sbin/ldconfig",
    "usr/sbin/ldconfig": "sbin/ldconfig",
    "etc/nsswitch.conf": "etc/nsswitch.conf",
    "usr/bin/ldd": "usr/bin/ldd",
    "usr/bin/getconf": "usr/bin/getconf",
    "usr/lib64/locale/C.utf8": "usr/lib/locale/C.utf8",
}
"""What an image's root takes from the sysroot, and where it goes; the first match counts. The rest is for compilers."""


@dataclass(frozen=True)
class Member:
    name: str
    path: str
    status: os.stat_result
    modified: int


def members(folder: Path, rename: Callable[[str], str | None]) -> list[Member]:
    """The tree under `folder`, with links left as links. `rename` gives a path's name in the context, or None."""
    found = []
    for parent, folders, files in os.walk(folder):
        compiled = _compiled_from(parent) if "__pycache__" in folders else {}
        inside = os.path.relpath(parent, folder)
        for entry in sorted(folders + files):
            if name := rename(entry if inside == "." else f"{inside}/{entry}"):
                status = os.lstat(path := f"{parent}/{entry}")
                found.append(Member(name, path, status, compiled.get((entry, status.st_size), int(status.st_mtime))))
    return found


def _compiled_from(folder: str) -> dict[tuple[str, int], int]:
    """By name and size, the time that each source had when its bytecode was made.

    Packaging changes those times. Giving them back makes the bytecode in a package current, so it is not made again.
    """
    times = {}
    for entry in os.scandir(f"{folder}/__pycache__"):
        if entry.name.endswith(".pyc") and entry.is_file(follow_symlinks=False):
            with open(entry.path, "rb") as file:
                flags, modified, size = struct.unpack("<4xIII", file.read(16).ljust(16, b"\xff"))
            if flags == 0:
                times[entry.name.partition(".")[0] + ".py", size] = modified
    return times


def system_name(path: str) -> str | None:
    """Lay the system packages out as a root: glibc where the loader looks, and the programs in /opt/system."""
    if path.partition("/")[0] in ("bin", "lib", "libexec"):
        return f"system/opt/system/{path}"
    for part, place in GLIBC_PARTS.items():
        if f"{path}/".startswith(f"{SYSROOT}{part}/"):
            return place and f"system/{place}{path.removeprefix(SYSROOT + part)}"
    return None


def stream(texts: dict[str, str], tree: Iterable[Member], advance: Advance) -> Iterator[bytes]:
    """A tar archive in large chunks. Any user can read all of it, whatever this machine's umask."""
    pending = bytearray()
    for piece in _pieces(texts, tree, advance):
        pending += piece
        if len(pending) >= CHUNK:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending) + bytes(2 * tarfile.BLOCKSIZE)


def _pieces(texts: dict[str, str], tree: Iterable[Member], advance: Advance) -> Iterator[bytes]:
    for name, text in texts.items():
        header = tarfile.TarInfo(name)
        header.size = len(text.encode())
        yield header.tobuf() + text.encode() + bytes(-header.size % tarfile.BLOCKSIZE)
    parents = {""}
    for member in tree:
        for header in _headers(member, parents):
            yield header.tobuf(tarfile.GNU_FORMAT, errors="surrogateescape")
        if stat.S_ISREG(member.status.st_mode):
            with open(member.path, "rb") as file:
                while chunk := file.read(CHUNK):
                    yield chunk
                    advance(len(chunk))
            yield bytes(-member.status.st_size % tarfile.BLOCKSIZE)


def _headers(member: Member, parents: set[str]) -> Iterator[tarfile.TarInfo]:
    """The member's header, after those of any of its folders that have not been sent."""
    mode = member.status.st_mode
    parts = member.name.split("/")
    for folder in ("/".join(parts[:end]) for end in range(len(parts) + stat.S_ISDIR(mode))):
        if folder not in parents:
            parents.add(folder)
            header = tarfile.TarInfo(folder)
            header.type, header.mode = tarfile.DIRTYPE, 0o755
            yield header
    header = tarfile.TarInfo(member.name)
    header.mtime, header.mode = member.modified, 0o755 if mode & stat.S_IXUSR else 0o644
    if stat.S_ISLNK(mode):
        header.type, header.linkname = tarfile.SYMTYPE, os.readlink(member.path)
        yield header
    elif stat.S_ISREG(mode):
        header.size = member.status.st_size
        yield header
