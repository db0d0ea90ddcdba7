"""How long jobs tell of their progress. This base is silent; the command line draws bars."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Literal

Advance = Callable[[float], None]
Unit = Literal["steps", "bytes", "rounds"]


class Progress:
    def note(self, message: str) -> None:
        """Say one line."""

    def task(
        self, description: str, total: float | None = None, unit: Unit = "steps"
    ) -> AbstractContextManager[Advance]:
        """Show a bar while the block runs. The block calls the result with each amount that it completes."""
        return nullcontext(lambda amount: None)


class Named(Progress):
    """Of one among several jobs that go on at once."""

    def __init__(self, name: str, progress: Progress) -> None:
        self._name, self._progress = name, progress

    def note(self, message: str) -> None:
        self._progress.note(f"{self._name}: {message}")

    def task(
        self, description: str, total: float | None = None, unit: Unit = "steps"
    ) -> AbstractContextManager[Advance]:
        return self._progress.task(f"{self._name}: {description.strip()}", total, unit)


SILENT = Progress()
