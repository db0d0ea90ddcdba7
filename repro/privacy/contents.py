"""Knowing a private file by its content, and deciding what of a trial's files may be published."""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any

from repro.files import sha256_of
from repro.model.plan import PROJECT, Plan
from repro.model.run import Trial, data_read
from repro.privacy.scrub import mark

MOST_QUOTABLE = 64 * 2**20
"""How many bytes are split into lines and values, the smallest files first."""
_SHORTEST = 8
_SEPARATORS = re.compile(r"""[,;\t|"'=]|: """)
_PIECE = re.compile(r"\w(?:.*\w)?")
_EVERYDAY = re.compile(r"[A-Z]?[a-z_.]+|\w*(?:Error|Exception|Warning)|[\d.]+(?:e[-+]?\d+)?")
_START = re.compile(rf"(?<!\w)(?=(\w[^\0-\10\n\r\udc80-\udcff]{{{_SHORTEST - 1}}}))")


class PrivateContents:
    """A run's `data:`, and the files that are left out of it, which `left_out` gives with their names."""

    def __init__(self, plan: Plan, run: Path, left_out: Mapping[Path, str], trials: Sequence[Trial] = ()) -> None:
        self._by_size: dict[int, list[tuple[str, Path]]] = {}
        self._hash = cache(sha256_of)
        self.paths: set[tuple[str, str]] = set()
        """(name, path) of the data, as planned and with links followed."""
        self.unseen: set[str] = set()
        """Scenarios that ran on data which is not here to compare with."""
        # A scenario's script is no data, even if it lies in a folder that is.
        programs = [scenario.program for scenario in plan.scenarios]
        self._scripts = {p.files.get(PurePosixPath(p.workdir, p.script).as_posix()) for p in programs if p.script}
        roots, lent = set(), set()
        for scenario in plan.scenarios:
            for name, data in scenario.program.data.items():
                self.paths.add((name, data.path))
                if os.path.exists(data.path):
                    roots.add((name, os.path.realpath(data.path)))
                elif data.fingerprint is not None:
                    self.unseen.add(scenario.name)
            if project := scenario.program.project:
                # A folder that was lent as a whole may hold tracked files too.
                self._scripts |= {scenario.program.files.get(name) for name in project.spare}
                for read in data_read(trials, scenario.name):
                    if project.path and (place := Path(project.path, read)).exists():
                        lent.add((f"{PROJECT}/{read}", os.path.realpath(place)))
                    else:
                        self.unseen.add(scenario.name)
        self.paths |= roots
        self._left_out = set(left_out.values())
        data_files = [(path, name) for name, root in sorted(roots | lent) for path in _files(Path(root), run.resolve())]
        for path, name in (*data_files, *left_out.items()):
            self._by_size.setdefault(path.stat().st_size, []).append((name, path))

    def copied(self, content: bytes) -> str | None:
        """What it is a copy of, in words."""
        return (
            self.original(len(content), hashlib.sha256(content).hexdigest()) if len(content) in self._by_size else None
        )

    def original(self, size: int, sha256: str) -> str | None:
        """Only files of the same size are read."""
        for name, path in self._by_size.get(size, []) if size and sha256 not in self._scripts else []:
            if self._hash(path) == sha256:
                return f"the private file {name}" if name in self._left_out else f"the data '{name}'"
        return None

    @cached_property
    def has_packed(self) -> bool:
        """Whether a file is compressed, an archive, a database or a pickle, so that `texts` lacks what it holds."""
        for _, path in (file for files in self._by_size.values() for file in files):
            with path.open("rb") as stream:
                start = stream.read(262)
            if start.startswith((*_STREAMS, b"PK", b"SQLite", b"\x80")) or start[257:] == b"ustar":
                return True
        return False

    def texts(self) -> Iterator[tuple[str, str]]:
        """(name, text) of the files that are text."""
        room = MOST_QUOTABLE
        for name, path in (file for size in sorted(self._by_size) for file in self._by_size[size]):
            with path.open("rb") as stream:
                if room > 0 and b"\0" not in (start := stream.read(min(room, 4096))):
                    content = start + stream.read(room - len(start))
                    room -= len(content)
                    yield name, content.decode(errors="surrogateescape")


class Quotations:
    """Hides the lines and values of private texts. What `public` holds too, or a single word or number, stays."""

    def __init__(self, texts: Iterator[tuple[str, str]], public: str) -> None:
        self._places: dict[str, tuple[str, int]] = {}
        self._lengths: dict[str, set[int]] = {}
        self._is_public = cache(public.__contains__)
        for name, text in texts:
            for number, line in enumerate(text.splitlines(), 1):
                for found in filter(None, map(_PIECE.search, (line, *_SEPARATORS.split(line)))):
                    if len(piece := found[0]) >= _SHORTEST and not _EVERYDAY.fullmatch(piece):
                        self._places.setdefault(piece, (name, number))
                        self._lengths.setdefault(piece[:_SHORTEST], set()).add(len(piece))

    def hide(self, text: str) -> str:
        """The mark gives the line's number, so that two outputs which differed still do."""
        parts, done = [], 0
        for start in _START.finditer(text) if self._places else ():
            at = start.start()
            for length in sorted(self._lengths.get(start[1], ()), reverse=True) if at >= done else ():
                piece = text[at : at + length]
                if (
                    piece in self._places
                    and not text[at + length : at + length + 1].isalnum()
                    and not self._is_public(piece)
                ):
                    name, number = self._places[piece]
                    parts += [text[done:at], mark(f"{name}-{number}")]
                    done = at + len(piece)
                    break
        return "".join([*parts, text[done:]])


def _files(root: Path, run: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
    seen = {run}
    for folder, folders, names in os.walk(root, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (path for name in sorted(names) if (path := real / name).is_file() and os.access(path, os.R_OK))


LARGEST = 256 * 2**20
"""The most that is searched in one file, unpacked."""
DEEPEST = 4
_STREAMS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_UNOPENED = (b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a", b"\x04\x22\x4d\x18")
_DAMAGED = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)

Scrub = Callable[[str], str]


class Withheld(Exception):
    """A file stays here. The message completes "it ..."."""


def scrub_bytes(content: bytes, scrub: Scrub) -> bytes:
    return scrub(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def screen_artifact(content: bytes, scrub: Scrub, data: PrivateContents) -> bytes:
    if is_text(content) and not data.copied(content):
        return scrub_bytes(content, scrub)
    check_untouched(content, scrub, data)
    return content


def check_untouched(content: bytes, scrub: Scrub, data: PrivateContents | None) -> None:
    """Withhold a file that must not be altered, if it or anything packed in it is private."""
    waiting, room = [(content, 0)], LARGEST
    while waiting:
        layer, depth = waiting.pop()
        if original := data and data.copied(layer):
            raise Withheld(f"holds a copy of {original}")
        if scrub_bytes(layer, scrub) != layer:
            raise Withheld("holds a credential, a private path or a variable's value, and is not text")
        try:
            for member in _members(layer):
                inner = member.read(room + 1)
                room -= len(inner)
                if room < 0 or depth == DEEPEST:
                    raise Withheld("unpacks to more than can be searched")
                waiting.append((inner, depth + 1))
        except _DAMAGED as error:
            raise Withheld("is packed, and cannot be opened to be searched") from error


def _members(content: bytes) -> Iterator[IO[bytes]]:
    stream = io.BytesIO(content)
    if content.startswith(_UNOPENED):
        raise ValueError("an unknown packing")
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(stream) as archive:
            yield from map(archive.open, archive.infolist())
    elif content[257:262] == b"ustar":
        with tarfile.open(fileobj=stream) as tar:
            yield from filter(None, (tar.extractfile(member) for member in tar if member.isfile()))
    else:
        yield from (unpack(stream) for magic, unpack in _STREAMS.items() if content.startswith(magic))


def is_text(content: bytes) -> bool:
    try:
        return "\0" not in content.decode()
    except UnicodeDecodeError:
        return False
