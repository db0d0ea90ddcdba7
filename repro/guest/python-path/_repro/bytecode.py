"""Carry the bytecode of a scenario's own modules from one trial to the next, as `__pycache__` does by hand.

A trial starts in a fresh copy of those files. To compile them each time would add the same seconds to both sides,
and so shrink the ratio between them.
"""

import _imp
import binascii
import contextlib
import marshal
import os
import struct
import time
import zlib
from importlib.util import MAGIC_NUMBER
from typing import Dict, Iterator, List, Optional, Tuple

from _repro.scratch import encoded, read_plain

MOST_FILE_BYTES = 32 << 20
_HEADER_BYTES = 16
_BY_HASH = MAGIC_NUMBER + struct.pack("<I", 3)
"""Begins a file that knows its source by a hash, and not by a time (PEP 552). pytest writes these since 9.2."""


class Bytecode:
    """One trial's."""

    def __init__(self, work: str, packed: List[str]) -> None:
        """Put what earlier trials compiled beside its sources."""
        self._work = work
        self.given: Dict[str, str] = {}
        """The source of each file that was put in place."""
        # Bytecode knows its source's time to the second, and the trial may rewrite a source at once.
        self._written = int(time.time()) - 2
        for source in self._files(".py"):
            os.utime(source, (self._written, self._written), follow_symlinks=False)
        for text in packed:
            for name, entry in marshal.loads(zlib.decompress(binascii.a2b_base64(text))).items():
                if os.path.join(work, name) not in self.given:
                    with contextlib.suppress(OSError, ValueError, EOFError, TypeError):
                        self._put(name, *entry)

    def _put(self, name: str, checksum: int, head: bytes, code: bytes) -> None:
        path = os.path.join(self._work, name)
        source = _source_of(path)
        if _checksum(source) != checksum:
            return
        if "-pytest-" in os.path.basename(name):  # Python corrects the file name as it loads; an older pytest does not.
            loaded = marshal.loads(code)
            _imp._fix_co_filename(loaded, source)  # type: ignore[attr-defined]
            code = marshal.dumps(loaded)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as stream:
            stream.write(head + (b"" if head.startswith(_BY_HASH) else self._stamp(source)) + code)
        self.given[path] = source

    def new(self) -> Optional[str]:
        """What the trial compiled, packed."""
        found: Dict[str, Tuple[int, bytes, bytes]] = {}
        for path in self._files(".pyc"):
            name, source = os.path.relpath(path, self._work), _source_of(path)
            if path not in self.given:
                with contextlib.suppress(OSError):
                    content = read_plain(path, MOST_FILE_BYTES)
                    head, stamp, _ = content[:_HEADER_BYTES].partition(self._stamp(source))
                    known = head.startswith(MAGIC_NUMBER if stamp else _BY_HASH)
                    if known and os.stat(source).st_mtime == self._written:
                        found[name] = _checksum(source), head, content[len(head + stamp) :]
        return encoded(zlib.compress(marshal.dumps(found), 1)) if found else None

    def _files(self, suffix: str) -> Iterator[str]:
        for folder, _, names in os.walk(self._work):
            yield from (os.path.join(folder, name) for name in names if name.endswith(suffix))

    def _stamp(self, source: str) -> bytes:
        return struct.pack("<II", self._written, os.path.getsize(source) & 0xFFFFFFFF)


def _source_of(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(os.path.dirname(folder), name.partition(".")[0] + ".py")


def _checksum(source: str) -> int:
    return zlib.crc32(read_plain(source, MOST_FILE_BYTES))
