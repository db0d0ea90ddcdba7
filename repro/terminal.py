"""Progress on standard error: bars on a terminal, plain lines in a log."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from repro.escapes import printable, unfiltered_stderr
from repro.model.units import show_bytes
from repro.progress import Advance, Progress, Unit

SECONDS_BETWEEN_LINES = 20


def _amount(done: float, total: float | None, unit: str) -> str:
    show = show_bytes if unit == "bytes" else "{:.0f}".format
    if total is None:
        return show(done) if done else ""
    return f"{show(done)} of {show(total)}"


class _Amount(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        return Text(_amount(task.completed, task.total, task.fields["unit"]))


class Terminal(Progress):
    def __init__(self) -> None:
        self._console = Console(
            file=unfiltered_stderr(), stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), _Amount())
        self._bars = bars.Progress(
            *columns,
            bars.TimeElapsedColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._console.is_terminal,
        )
        self._guard = threading.Lock()

    def note(self, message: str) -> None:
        self._console.print(printable(message))

    @contextmanager
    def task(self, description: str, total: float | None = None, unit: Unit = "steps") -> Iterator[Advance]:
        with self._guard:
            task = self._bars.add_task(printable(description), total=total, unit=unit)
            self._bars.start()
        done, said = 0.0, time.monotonic()

        def advance(amount: float) -> None:
            nonlocal done, said
            done += amount
            self._bars.advance(task, amount)
            if self._bars.disable and time.monotonic() - said > SECONDS_BETWEEN_LINES:
                said = time.monotonic()
                self.note(f"{description}: {_amount(done, total, unit)}")

        try:
            yield advance
        finally:
            with self._guard:
                self._bars.remove_task(task)
                if not self._bars.tasks and not self._bars.disable:
                    self._bars.stop()
