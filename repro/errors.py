"""The errors that users see. Each carries its exit code and, where there is one, the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from repro.escapes import printable


class ReproError(Exception):
    exit_code = 3

    def __init__(self, reason: str, remedy: str | None = None) -> None:
        super().__init__(printable(reason if remedy is None else f"{reason}\n{remedy}"))
        self.reason = reason
        self.remedy = remedy


class BadInput(ReproError):
    """A file or an argument is wrong."""

    exit_code = 2


class MachineFailure(ReproError):
    """This machine or a service failed. A run stops, and can be resumed."""


class Unavailable(ReproError):
    """One environment is unavailable. Its claims are `not_run`, and the rest of the run goes on."""

    remedy: str

    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(reason, remedy)


class UnexpectedVerdict(ReproError):
    """The run ended, with a verdict that its caller asked to fail on. `result` is what would have been returned."""

    exit_code = 1

    def __init__(self, reason: str, result: Any) -> None:
        super().__init__(reason)
        self.result = result


def nearest(word: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `word`, or lists them if none is near."""
    names = sorted(valid)
    if close := get_close_matches(word, names, n=1):
        return f"Did you mean '{close[0]}'?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."
