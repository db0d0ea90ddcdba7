"""Reading files as people save them, and writing files that are whole or absent."""

import codecs
import hashlib
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from repro.errors import BadInput

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# A pasted log holds colour codes and backspaces, which chardet would take for a sign of a binary file.
_CONTROLS_AS_SPACES = bytes.maketrans(b"\a\b\x1b", b"   ")


def read_text(path: str | Path, limit: int) -> str:
    """The text of a user's file (`-` is standard input) of at most `limit` bytes, with Unix line ends."""
    try:
        if str(path) == "-":
            raw = sys.stdin.buffer.read(limit + 1)
        else:
            with open(path, "rb") as stream:
                raw = stream.read(limit + 1)
    except OSError as error:
        raise BadInput(f"{path}: cannot be read: {error.strerror}.") from error
    if len(raw) > limit:
        raise BadInput(f"{path}: larger than the limit of {limit / 2**20:g} MiB.")
    return decode(raw, str(path))


def encoding_of(raw: bytes) -> str:
    """Python's name for the encoding: UTF-8 or UTF-16, with a byte-order mark or without, or the Windows default."""
    import chardet

    found = chardet.detect(raw.translate(_CONTROLS_AS_SPACES), include_encodings=_ENCODINGS, max_bytes=len(raw) + 1)
    return codecs.lookup(found["encoding"] or "utf-8").name


def decode(raw: bytes, name: str) -> str:
    try:
        text = raw.decode(encoding_of(raw))
    except UnicodeDecodeError as error:
        raise BadInput(f"{name}: not a text file, at byte {error.start}.", "Save the file as UTF-8.") from error
    if "\0" in text:
        raise BadInput(f"{name}: not a text file.", "Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in a failure. The system names no file when a disk is full."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def draft_beside(path: Path) -> Iterator[Path]:
    """A free name in the folder of `path`. What is still there at the end is removed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:40]}.{uuid.uuid4().hex[:16]}.part")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: str | bytes) -> None:
    """Replace `path` in one step, so that no reader and no crash sees half of it."""
    with draft_beside(path) as draft, writing(path):
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        os.replace(draft, path)


def is_closed(path: Path) -> bool:
    """Whether it is there, and other users may not read it."""
    return os.path.exists(path) and not path.stat().st_mode & 0o004


def mode_of_copy(original: Path) -> int:
    return (0o755 if os.access(original, os.X_OK) else 0o644) & (0o700 if is_closed(original) else 0o777)


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def cache_folder() -> Path:
    """Where downloads and installed environments are kept."""
    if chosen := os.environ.get("REPRO_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "repro"
