"""What a run does when it is stopped before its end."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from repro.errors import MachineFailure
from repro.runs.folder import RunFolder


@contextmanager
def resumable(folder: RunFolder, report: Callable[[RunFolder], object]) -> Iterator[None]:
    """On a signal or a failure of the machine, report on the trials so far, and say how to go on."""
    try:
        yield
    except (KeyboardInterrupt, MachineFailure, OSError) as stop:
        with suppress(OSError):
            report(folder)
        again = f"--resume --out {shlex.quote(str(folder.path))}"
        stop.add_note(f"Every finished trial is saved. Go on with the same command and {again}")
        raise
