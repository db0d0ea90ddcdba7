"""Progress on standard error: bars on a terminal, plain lines in a log."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from repro.escapes import printable, unfiltered_stderr
from repro.model.units import show_bytes
from repro.progress import Advance, Progress, Unit

SECONDS_BETWEEN_LINES = 20
"""In a log, whatever is still going on is said again this often."""


def _amount(done: float, total: float | None, unit: str) -> str:
    show = show_bytes if unit == "bytes" else "{:.0f}".format
    if unit == "rounds":
        return f"round {done + 1:.0f}"
    if total is None:
        return show(done) if done else ""
    return f"{show(done)} of {show(total)}"


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def _state(task: bars.Task) -> str:
    """How much is done, for how long it has run, and about how long the rest takes at that rate."""
    elapsed, done, total = task.elapsed or 0, task.completed, task.total
    left = (
        f"about {_duration(elapsed * (total - done) / done)} left" if total and 0 < done < total and elapsed > 2 else ""
    )
    return ", ".join(filter(None, (_amount(done, total, task.fields["unit"]), f"{_duration(elapsed)} so far", left)))


class _State(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        return Text(_state(task))


class Terminal(Progress):
    def __init__(self) -> None:
        self._console = Console(
            file=unfiltered_stderr(), stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), _State())
        self._bars = bars.Progress(
            *columns,
            console=self._console,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._console.is_terminal,
        )
        self._guard = threading.Lock()
        self._idle, self._said = threading.Event(), time.monotonic()

    def note(self, message: str) -> None:
        self._said = time.monotonic()
        self._console.print(printable(message))

    @contextmanager
    def task(self, description: str, total: float | None = None, unit: Unit = "steps") -> Iterator[Advance]:
        with self._guard:
            task = self._bars.add_task(printable(description), total=total, unit=unit)
            self._bars.start()
            if self._bars.disable and len(self._bars.tasks) == 1:
                self._idle = threading.Event()
                threading.Thread(target=self._keep_saying, args=(self._idle,), daemon=True).start()
        try:
            yield partial(self._bars.advance, task)
        finally:
            with self._guard:
                self._bars.remove_task(task)
                if not self._bars.tasks:
                    self._idle.set()
                    if not self._bars.disable:
                        self._bars.stop()

    def _keep_saying(self, idle: threading.Event) -> None:
        """A step that reports no progress, such as a build or one long trial, is not silent either."""
        while not idle.wait(max(0, self._said + SECONDS_BETWEEN_LINES - time.monotonic())):
            if time.monotonic() - self._said >= SECONDS_BETWEEN_LINES and (tasks := self._bars.tasks):
                self.note("; ".join(f"{task.description.strip()}: {_state(task)}" for task in tasks))
