"""Deciding what of a trial's file may be published. Text is scrubbed; anything else goes as it is, or not at all."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from repro.privacy.contents import PrivateContents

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
