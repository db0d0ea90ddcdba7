"""What each round showed of a cell: a number, or why there is none."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from repro.analysis.largest import Search, search_round
from repro.errors import nearest
from repro.model.matrix import FAILED, Cell, FailsWith
from repro.model.plan import PlannedClaim, cell_id
from repro.model.run import Failure, Trial, Value

NON_FINITE = ("NaN", "Infinity", "-Infinity")


@dataclass(frozen=True)
class Gap:
    kind: Literal["skipped", "failed", "missing", "non_finite"]
    what: str
    """Completes "the candidate ..."."""
    remedy: str


Observation = float | Gap


class Evidence:
    """One scenario's trials, by cell and round."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._trials: dict[str, dict[int, Trial]] = defaultdict(dict)
        self._all: list[Trial] = []
        self._but_for: dict[str, dict[str, list[Trial]]] = {}
        self._last_round = 0
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        self._trials[cell_id(trial.cell)][trial.round] = trial
        self._all.append(trial)
        self._last_round = max(self._last_round, trial.round)
        for factor in self._but_for:
            self._index(trial, factor)

    @property
    def last_round(self) -> int:
        return self._last_round

    def trials(self, cell: Cell) -> dict[int, Trial]:
        return self._trials.get(cell_id(cell), {})

    def trials_for(self, claim: PlannedClaim, cell: Cell) -> list[Trial]:
        """Every trial that stands behind a claim's observations of `cell`."""
        if claim.largest is None:
            return list(self.trials(cell).values())
        factor = claim.largest.factor
        if factor not in self._but_for:
            self._but_for[factor] = defaultdict(list)
            for trial in self._all:
                self._index(trial, factor)
        return list(self._but_for[factor].get(cell_id(cell | {factor: None}), ()))

    def _index(self, trial: Trial, factor: str) -> None:
        """By all of its cell but the factor that `largest` varies."""
        self._but_for[factor][cell_id(trial.cell | {factor: None})].append(trial)

    def observe(self, claim: PlannedClaim, cell: Cell) -> dict[int, Observation]:
        if claim.largest is None:
            return {number: _observe(trial, claim) for number, trial in self.trials(cell).items()}
        searches = self._searches(claim, cell, self.last_round)
        return {number: _of_search(search) for number, search in searches.items() if search.next is None}

    def wanted(self, claim: PlannedClaim, cell: Cell, number: int) -> Cell | None:
        """The next trial that round `number` needs in order to observe `cell`."""
        if claim.largest is None:
            return None if number in self.trials(cell) else cell
        value = self._searches(claim, cell, number)[number].next
        return None if value is None else cell | {claim.largest.factor: value}

    def _searches(self, claim: PlannedClaim, cell: Cell, last: int) -> dict[int, Search]:
        assert claim.largest
        tried: dict[int, dict[int, Trial]] = defaultdict(dict)
        for trial in self.trials_for(claim, cell):
            if isinstance(value := trial.cell.get(claim.largest.factor), int):
                tried[trial.round][value] = trial
        searches, hint = {}, None
        for number in range(1, last + 1):
            searches[number] = search_round(claim.largest, tried[number], hint)
            hint = searches[number].largest or hint
        return searches


def _of_search(search: Search) -> Observation:
    if search.largest is not None:
        return float(search.largest)
    assert search.stopped_by
    return _gap_of(search.stopped_by)


def _gap_of(trial: Trial) -> Gap:
    if trial.skipped is not None:
        return Gap(
            "skipped", f"was skipped by the script: {trial.skipped}", "Run it where the script's condition holds."
        )
    assert trial.failure
    return Gap("failed", f"failed ({trial.failure})", _remedy(trial.failure, trial.log))


def _remedy(failure: Failure, log: str | None) -> str:
    if failure.kind == "timeout":
        return "Raise the scenario's 'timeout', or claim the metric 'failed' if the hang is the bug."
    if failure.kind == "out_of_memory":
        return "Give it more memory, or claim the metric 'failed' if running out is the bug."
    if _lacks_something(failure):
        return "Add what is missing to the environment, or to the scenario's 'files'."
    return f"Read {log or 'its log'}. If this failure is the bug, claim the metric 'failed'."


def _lacks_something(failure: Failure) -> bool:
    """A whole package or program. A module that is gone from a package that is there may well be the bug."""
    return failure.type == "ProgramNotFound" or (failure.type == "ModuleNotFoundError" and "." not in failure.message)


def is_the_bug(failure: Failure, claimed: FailsWith | None) -> bool:
    """With no failure named, any counts but a missing module or program, which is a fault of the set-up."""
    if claimed is None:
        return not _lacks_something(failure)
    named = (failure.type or "").rpartition(".")[2]
    return (
        claimed.kind in (None, failure.kind)
        and (claimed.type is None or claimed.type.rpartition(".")[2] == named)
        and (claimed.message is None or re.search(claimed.message, failure.message) is not None)
    )


def _observe(trial: Trial, claim: PlannedClaim) -> Observation:
    if trial.skipped is not None:
        return _gap_of(trial)
    if claim.metric == FAILED:
        if trial.failure is None or is_the_bug(trial.failure, claim.fails_with):
            return float(trial.failure is not None)
        if claim.fails_with:
            remedy = "Mend that failure first, or change 'fails_with' if it is the bug."
            return Gap("failed", f"failed in another way than the one claimed ({trial.failure})", remedy)
    if trial.failure:
        return _gap_of(trial)
    values = _values(trial, claim)
    if isinstance(values, Gap):
        return values
    for value in values:
        if value in NON_FINITE:
            remedy = "If that is the bug, have the script raise on it, and claim the metric 'failed'."
            return Gap("non_finite", f"gave {value} for {claim.metric}", remedy)
        if isinstance(value, str):
            return Gap("missing", f"gave {value} for {claim.metric}, which is no number", "Print it as a JSON number.")
    numbers = [float(value) for value in values]
    if claim.at == "mean":
        return fmean(numbers)
    return min(numbers) if claim.at == "min" else max(numbers)


def _values(trial: Trial, claim: PlannedClaim) -> list[Value] | Gap:
    curve = trial.curves.get(claim.metric)
    if claim.metric not in trial.metrics:
        if claim.metric == "peak_gpu_bytes":
            return Gap("missing", "used no GPU, so it has no peak_gpu_bytes", "Run it on a GPU.")
        remedy = f"Print it in a JSON line, or correct the claim's 'metric'. {nearest(claim.metric, trial.metrics)}"
        return Gap("missing", f"gave no metric named {claim.metric}", remedy)
    if claim.at == "last":
        return [trial.metrics[claim.metric]]
    if curve is None:
        return Gap("missing", f"gave no curve of {claim.metric}", "Print it with a numeric 'step', or leave out 'at'.")
    values = [value for step, value in curve if isinstance(claim.at, str) or step == claim.at]
    if isinstance(claim.at, str):
        return values
    return values[-1:] or Gap("missing", f"has no {claim.metric} at step {claim.at:g}", "Choose a step that it prints.")


def commonest(gaps: Iterable[Gap]) -> Gap:
    gaps = list(gaps)
    what = Counter(gap.what for gap in gaps).most_common(1)[0][0]
    return next(gap for gap in gaps if gap.what == what)
