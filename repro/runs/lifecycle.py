"""The life of a run, whichever command asks for it: a folder, the trials, the report."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from repro.cancellation import interruptible
from repro.environments.store.cache import releasing_holds
from repro.errors import BadInput, MachineFailure, nearest
from repro.model.backends import BACKEND_CHOICES
from repro.model.plan import Planned
from repro.model.results import Results
from repro.progress import Progress
from repro.runs.execute import Options, execute
from repro.runs.finish import finish
from repro.runs.folder import RunFolder
from repro.runs.history import refresh_index
from repro.runs.start import open_run


@dataclass(frozen=True)
class Stages:
    """The two stages that a command may replace."""

    prepare: Callable[[RunFolder, Options], Options] = lambda folder, options: options
    """Adds to the folder before any trial, and gives the options to run with."""
    report: Callable[[RunFolder], Results] = finish
    """Called at the end, and also after an early stop."""


ORDINARY = Stages()


def run_plan(
    planned: Planned,
    options: Options,
    progress: Progress,
    *,
    out: Path | None = None,
    resume: bool = False,
    stages: Stages = ORDINARY,
) -> tuple[RunFolder, Results]:
    if options.backend not in BACKEND_CHOICES:
        raise BadInput(f"There is no backend '{options.backend}'.", nearest(options.backend, BACKEND_CHOICES))
    with releasing_holds(), open_run(planned, out, resume, options.locks, progress) as folder:
        options = stages.prepare(folder, replace(options, origins=planned.origins))
        with resumable(folder, stages.report):
            execute(folder, options, progress)
            results = stages.report(folder)
    if out is None:
        refresh_index(folder.path.parent)
    return folder, results


@contextmanager
def resumable(folder: RunFolder, report: Callable[[RunFolder], object]) -> Iterator[None]:
    """On a signal or a failure of the machine, report on the trials so far, and say how to go on."""
    try:
        with interruptible():
            yield
    except (KeyboardInterrupt, MachineFailure, OSError) as stop:
        with suppress(OSError):
            report(folder)
        again = f"--resume --out {shlex.quote(str(folder.path))}"
        stop.add_note(f"Every finished trial is saved. Go on with the same command and {again}")
        raise
