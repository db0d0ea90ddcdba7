"""Whether a side's modes took effect. Two sides on which they did not ran alike, which shows nothing."""

import re

from repro.analysis.comparisons.base import Case, Finding
from repro.model.matrix import COMPILE, DEVICE, Cell
from repro.model.run import Trial

EAGER: Cell = {COMPILE: "off"}
ON_THE_CPU: Cell = {DEVICE: "cpu"}


def compiles(source: str) -> bool:
    """Whether a trial with `compile=off` is worth making. That trial shows whether the program does compile."""
    return re.search(r"(?<!\bre)[.@ =(]compile\b|dynamo\.optimize|@optimize\b", source) is not None


def _sides(case: Case, mode: str) -> list[tuple[str, Cell, list[Trial]]]:
    if {case.baseline.get(mode), case.candidate.get(mode)} in ({None}, {"off"}):
        return []
    named = zip(("baseline", "candidate"), case.cells, strict=True)
    return [(side, cell, list(case.evidence.trials(cell).values())) for side, cell in named]


def was_met(trials: list[Trial], mode: str) -> bool:
    return any(trial.seen and mode in trial.seen.modes for trial in trials)


def nothing_compiled(case: Case) -> Finding:
    for side, cell, trials in _sides(case, COMPILE):
        has_graphs = cell.get(COMPILE) == "off" or any(trial.seen and trial.seen.graphs for trial in trials)
        if not has_graphs or (COMPILE in cell and not was_met(trials, "compile")):
            return {"side": side}
    return None


def same_device(case: Case) -> Finding:
    for side, cell, trials in _sides(case, DEVICE):
        if any(trial.ran_on.gpus for trial in trials) == (cell.get(DEVICE) == "cpu"):
            return {"side": side, "used": "a GPU" if cell.get(DEVICE) == "cpu" else "no GPU"}
    return None
