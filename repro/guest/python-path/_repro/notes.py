"""How a trial's processes tell the worker what they saw: warnings as they are shown, and other notes.

Like the probe, this loads before the user's program, so it imports next to nothing: a module that is loaded by then
would hide the user's own module of that name.
"""

import os
import sys
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Set

FOLDER = "REPRO_PROBE"
NOTES, STACKS = "notes", "stacks"
MAX_WARNINGS = 100
WARNING_LEVEL = 30
_noted: "Set[Any]" = set()
_folder = [""]


def write(name: str, facts: "Any", mode: str = "w") -> None:
    """One line, as a Python literal."""
    try:
        with open(os.path.join(_folder[0], name), mode + "b") as stream:
            stream.write(ascii(facts).encode() + b"\n")
    except OSError:
        pass  # The trial has filled or removed its own folder; it still has its exit status.


def note(**facts: "Any") -> None:
    write(NOTES, facts, "a")


def attempt(read: "Any") -> "Any":
    """torch's accessors come and go between releases, and a user's `__str__` may raise."""
    try:
        return read()
    except Exception:
        return None


def plain(value: "Any", most: int = 2000) -> str:
    return str.__str__(attempt(lambda: str(value)) or "")[:most]


def _note_warning(source: str, category: str, message: "Any", file: "Any", line: "Any") -> None:
    fields = (source, plain(category), plain(message), plain(file), int(line) if isinstance(line, int) else None)
    if fields not in _noted and len(_noted) < MAX_WARNINGS:
        _noted.add(fields)
        note(warned=fields)


def start() -> None:
    """A warning counts when it is written out or formatted. One that is filtered or only recorded does not."""
    _folder[0] = os.environ[FOLDER]

    def noting(original: "Any") -> "Any":
        def show(shown: "Any") -> "Any":
            _note_warning(
                "python", getattr(shown.category, "__name__", ""), shown.message, shown.filename, shown.lineno
            )
            return original(shown)

        return show

    for name in ("_showwarnmsg_impl", "_formatwarnmsg_impl"):
        if hasattr(warnings, name):
            setattr(warnings, name, noting(getattr(warnings, name)))


def watch_logging() -> None:
    """Once `logging` is loaded. Many loggers print a warning as its bare message, which no pattern could find."""
    handler = getattr(sys.modules.get("logging"), "StreamHandler", None)
    if handler is None or hasattr(handler.emit, "noting"):
        return
    original = handler.emit

    def emit(self: "Any", record: "Any") -> None:
        is_warning = record.levelno == WARNING_LEVEL and record.name != "py.warnings"
        if is_warning and attempt(lambda: self.stream.fileno()) in (1, 2):
            _note_warning("logging", record.name, attempt(record.getMessage), record.pathname, record.lineno)
        original(self, record)

    emit.noting = True  # type: ignore[attr-defined]
    handler.emit = emit
