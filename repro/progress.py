"""How long jobs tell of their progress. This base is silent; the command line draws bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

Advance = Callable[[float], None]
Unit = Literal["steps", "bytes", "rounds"]


class Progress:
    def note(self, message: str) -> None:
        """Say one line."""

    @contextmanager
    def task(self, description: str, total: float | None = None, unit: Unit = "steps") -> Iterator[Advance]:
        """Show a bar while the block runs. The block calls the result with each amount that it completes."""
        yield lambda amount: None


SILENT = Progress()
