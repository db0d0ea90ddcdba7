"""Reads a trial's output as it comes, in bounded memory: the log, standard output, and lines for metrics."""

import re
from typing import Any, Dict, List, Optional, Tuple

from _repro.capture import MOST_KEPT, MOST_READ, condensed
from _repro.metrics import Metrics
from _repro.notes import MAX_WARNINGS

LOG_END_BYTES = 512 * 1024
LINES_END_BYTES = 2 << 20
MAX_LINE_BYTES = 1 << 20
_TORCH_WARNING = re.compile(
    rb"\[W(?:\d{3,4} [\d:.]+)? +(?P<file>[\w./+-]+):(?P<line>\d+)\] +(?:Warning: +)?(?P<message>.*)"
)
_LOGGED_WARNING = re.compile(rb"^WARNING:(?P<name>[\w.]*):(?P<message>.*)", re.MULTILINE)


class Ends:
    """The first and the last bytes of a stream."""

    def __init__(self, each: int) -> None:
        self._each, self._head, self._tail, self.length = each, bytearray(), bytearray(), 0

    def add(self, chunk: bytes) -> None:
        room = max(0, self._each - len(self._head))
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -self._each]
        self.length += len(chunk)

    @property
    def cut(self) -> bool:
        return self.length > len(self._head) + len(self._tail)

    def joined(self) -> bytes:
        if not self.cut:
            return bytes(self._head + self._tail)
        head = self._head.rpartition(b"\n")[0] or self._head
        tail = self._tail.partition(b"\n")[2] or self._tail
        return bytes(head + "\n[{:,} bytes left out]\n".format(self.length - len(head) - len(tail)).encode() + tail)


class _Stream:
    """Standard output or standard error, kept to be compared."""

    def __init__(self) -> None:
        import hashlib

        self._ends, self.digest = Ends(MOST_READ // 2), hashlib.sha256()

    def add(self, chunk: bytes) -> None:
        self._ends.add(chunk)
        self.digest.update(chunk)

    def kept(self) -> Tuple[str, List[Dict[str, Any]], bool]:
        """Its text, the tallies of the lines that are left out, and whether more was left out than those cover."""
        content = self._ends.joined()
        if len(content) <= MOST_KEPT:
            return _text(content), [], False
        shorter = None if self._ends.cut else condensed(_text(content))
        if shorter:
            return shorter[0], shorter[1], False
        ends = Ends(MOST_KEPT // 2)
        ends.add(content)
        return _text(ends.joined()), [], True


class Output:
    def __init__(self, patterns: List[str], capture: bool = False, keeps_lines: bool = False) -> None:
        self.metrics, self.log = Metrics(patterns), Ends(LOG_END_BYTES)
        self._unfinished = {True: b"", False: b""}
        self._warned: Dict[Any, None] = {}
        self.lines = {True: Ends(LINES_END_BYTES), False: Ends(LINES_END_BYTES)} if keeps_lines else {}
        """Of standard output and of standard error, to be searched for metrics afterwards."""
        self._streams = {True: _Stream(), False: _Stream()} if capture else {}

    def feed(self, chunk: bytes, is_stdout: bool) -> None:
        self.log.add(chunk)
        if self._streams:
            self._streams[is_stdout].add(chunk)
        lines, _, rest = (self._unfinished[is_stdout] + chunk.replace(b"\r", b"\n")).rpartition(b"\n")
        if len(rest) > MAX_LINE_BYTES:
            if is_stdout or self.metrics.patterns:
                self.metrics.warn("A line longer than 1 MiB was not read for metrics.")
            rest = b"(cut)"
        self._unfinished[is_stdout] = rest
        self._read(lines, is_stdout)

    def close(self) -> Dict[str, Any]:
        for is_stdout, rest in self._unfinished.items():
            self._read(rest, is_stdout)
        return dict(self.metrics.close(), warned=list(self._warned), printed=self._describe_printed())

    def _describe_printed(self) -> Optional[Dict[str, Any]]:
        if not self._streams:
            return None
        out, errors = self._streams[True], self._streams[False]
        printed = dict(zip(("text", "tallies", "cut"), out.kept()), sha256=out.digest.hexdigest())
        text, tallies, is_cut = errors.kept()
        return dict(
            printed, errors=text, error_tallies=tallies, errors_sha256=errors.digest.hexdigest() if is_cut else None
        )

    def _read(self, lines: bytes, is_stdout: bool) -> None:
        self.metrics.read(lines, is_stdout)
        if self.lines and lines:
            self.lines[is_stdout].add(lines + b"\n")
        if is_stdout:
            return
        for found in _TORCH_WARNING.finditer(lines):
            self._add_warning("torch", "", _text(found["message"][:2000]), _text(found["file"]), int(found["line"]))
        for found in _LOGGED_WARNING.finditer(lines):
            self._add_warning("logging", _text(found["name"]), _text(found["message"][:2000]), None, None)

    def _add_warning(self, *fields: Any) -> None:
        if len(self._warned) < MAX_WARNINGS:
            self._warned[fields] = None


def _text(content: bytes) -> str:
    return content.decode("utf-8", "replace")
