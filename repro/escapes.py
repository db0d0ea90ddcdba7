"""Text from scripts, builds and other people stays text, to a terminal and to a CI runner that reads the log."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

_SEQUENCE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # Colours and cursor movements.
    r"|(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]*(?:\x07|\x1b\\|\x9c)"  # Titles, links, the clipboard.
    r"|\x1b[()][0-~]"
    # Any other control, a byte that was not text and would be written as one, and what reorders a line.
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\udc80-\udc9f\u202a-\u202e\u2066-\u2069]"
)
# What a runner may skip as it looks for a command: white space, and characters of no width.
_SKIPPED = r"(?:[^\S\n]|[^\w\x00-\x7f])*+"
_NO_WIDTH = r"[^\w\x00-\x7f]*+"
# Each match ends before the last character of what begins a command.
_COMMAND = re.compile(
    rf"^{_SKIPPED}:{_NO_WIDTH}(?=:)"  # GitHub, Gitea and Forgejo.
    rf"|#{_NO_WIDTH}#(?:[a-zA-Z]|[^\w\x00-\x7f])*+(?=\[)"  # GitHub, Azure Pipelines, TeamCity and Octopus.
    r"|^(?:--(?=- )|\+\+(?=\+ )|~~(?=~ )|\^\^(?=\^ ))"  # Buildkite.
    r"|(?:travis_fold|travis_time|section_start|section_end)(?=:)",  # Travis and GitLab.
    re.MULTILINE,
)


def without_escapes(text: str) -> str:
    """Line ends and tabs stay."""
    return _SEQUENCE.sub("", text)


def printable(text: str, after: str = "") -> str:
    """Without escape codes, and with a space in each command to a runner. `after` is what the line has so far."""
    spaced = _COMMAND.sub(lambda at: at[0] + " " * (at.end() >= len(after)), after + without_escapes(text))
    return spaced[len(after) :]


def printable_json(text: str) -> str:
    """The same document, spelled so that it holds no command to a runner."""
    return _COMMAND.sub(lambda at: f"{at[0][:-1]}\\u{ord(at[0][-1]):04x}", text)


class _Filtered:
    def __init__(self, stream: TextIO) -> None:
        self.unfiltered = stream
        self._line = ""

    def write(self, text: str) -> int:
        shown = printable(text, self._line)
        self._line = (self._line + shown).rpartition("\n")[2]
        self.unfiltered.write(shown)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unfiltered, name)


@contextmanager
def filtered_output() -> Iterator[None]:
    """Whatever is printed meanwhile is made `printable`, so that no command has to remember to do it."""
    out, errors = (stream and cast(TextIO, _Filtered(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(errors):
        yield


def unfiltered_stderr() -> TextIO | None:
    """For repro's own progress bars, which are drawn with escape codes. None if nothing is filtered."""
    return getattr(sys.stderr, "unfiltered", None)
