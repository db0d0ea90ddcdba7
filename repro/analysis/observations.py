"""A scenario's trials, and what one of them showed: a number, or why there is none."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue

from repro.analysis.failures import environment_fault, innermost, lacks_dependency
from repro.model.matrix import Cell
from repro.model.plan import cell_id
from repro.model.reach import TRACE
from repro.model.reasons import Reason
from repro.model.run import Trial

NON_FINITE = ("NaN", "Infinity", "-Infinity")


@dataclass(frozen=True)
class NoValue:
    """Why a trial gave no number."""

    problem: str
    """A key of `repro.analysis.wording.PROBLEMS`."""
    data: dict[str, JsonValue] = field(default_factory=dict)
    remedy_data: dict[str, JsonValue] = field(default_factory=dict)

    @property
    def key(self) -> tuple[str, str]:
        return self.problem, repr(self.data)

    def reason(self, code: str, **more: JsonValue) -> Reason:
        return Reason(code=code, data={"problem": self.problem} | self.data | more, remedy_data=self.remedy_data)


Observation = float | NoValue
Pair = tuple[Observation, Observation]
"""The baseline's and the candidate's, from one round."""


class Evidence:
    """One scenario's trials, by cell and round."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._repeats: dict[str, dict[int, list[Trial]]] = defaultdict(dict)
        self._all: list[Trial] = []
        self._but_for: dict[str, dict[str, list[Trial]]] = {}
        self._last_round, self._void = 0, -1
        self._manner = ("fork", False)
        self.traces: dict[str, list[Trial]] = {}
        """The traced trials, by cell. No other method gives them."""
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        self._last_round = max(self._last_round, trial.round)
        if trial.reach and trial.reach.starts_over:
            self._repeats.clear()
            self._all, self._but_for, self.traces, self._void = [], {}, {}, trial.round
        if trial.round <= self._void:
            return
        if TRACE in trial.cell:
            self.traces.setdefault(cell_id(trial.cell), []).append(trial)
            return
        self._repeats[cell_id(trial.cell)].setdefault(trial.round, []).append(trial)
        self._all.append(trial)
        self._manner = ("cold" if self._manner[0] == "cold" else trial.start, self._manner[1] or trial.clocks_wait)
        for factor in self._but_for:
            self._index(trial, factor)

    @property
    def last_round(self) -> int:
        return self._last_round

    @property
    def all_trials(self) -> Sequence[Trial]:
        return self._all

    def repeats(self, cell: Cell) -> dict[int, list[Trial]]:
        """By round. A round may run a cell several times, with one seed."""
        return self._repeats.get(cell_id(cell), {})

    def trials(self, cell: Cell) -> dict[int, Trial]:
        """The first of each round."""
        return {number: repeats[0] for number, repeats in self.repeats(cell).items()}

    def first(self, cell: Cell) -> Trial | None:
        return next((repeats[0] for repeats in self.repeats(cell).values()), None)

    def every_trial(self, cell: Cell) -> list[Trial]:
        return [trial for repeats in self.repeats(cell).values() for trial in repeats]

    def finished(self, cell: Cell) -> list[Trial]:
        return [trial for trial in self.every_trial(cell) if not unfinished(trial)]

    def gave(self, metric: str, *cells: Cell) -> bool:
        """Whether the script printed this metric itself. It then comes before a symptom of that name."""
        return any(metric in trial.metrics for cell in cells for trial in self.every_trial(cell))

    def shared_rounds(self, baseline: Cell, candidate: Cell) -> Iterator[tuple[int, list[Trial], list[Trial]]]:
        """The rounds in which the two cells can be compared, in order, with each cell's trials."""
        before, after = self.comparable(baseline), self.comparable(candidate)
        return ((number, before[number], after[number]) for number in sorted(before.keys() & after.keys()))

    def comparable(self, cell: Cell) -> dict[int, list[Trial]]:
        """A scenario turns cold, or makes its clocks wait, because its earlier trials could not be believed."""
        rounds = self.repeats(cell).items()
        return {n: trials for n, trials in rounds if all((t.start, t.clocks_wait) == self._manner for t in trials)}

    def trials_across(self, factor: str, cell: Cell) -> list[Trial]:
        """Those of `cell` with any value of `factor`."""
        if factor not in self._but_for:
            self._but_for[factor] = defaultdict(list)
            for trial in self._all:
                self._index(trial, factor)
        return list(self._but_for[factor].get(cell_id(cell | {factor: None}), ()))

    def _index(self, trial: Trial, factor: str) -> None:
        self._but_for[factor][cell_id(trial.cell | {factor: None})].append(trial)


def counted(trials: Sequence[Trial]) -> list[Trial]:
    """Of a whole run's trials, those that verdicts rest on."""
    void = {(t.scenario, t.part): t.round for t in trials if t.reach and t.reach.starts_over}
    return [t for t in trials if TRACE not in t.cell and t.round > void.get((t.scenario, t.part), -1)]


def unfinished(trial: Trial) -> NoValue | None:
    """Why the trial did not run to its end, if it did not."""
    if trial.skipped is not None:
        return NoValue("skipped", {"why": trial.skipped})
    if (failure := trial.failure) is None:
        return None
    problem = "missing_dependency" if lacks_dependency(failure) else "failed"
    if environment_fault(trial):
        problem, failure = "environment_fault", innermost(failure)
    if failure.kind in ("timeout", "out_of_memory"):
        problem = failure.kind
    return NoValue(problem, {"failure": str(failure)}, {"log": trial.log or "its log"})


def commonest(gaps: Iterable[NoValue]) -> NoValue:
    gaps = list(gaps)
    key = Counter(gap.key for gap in gaps).most_common(1)[0][0]
    return next(gap for gap in gaps if gap.key == key)


def whole_pairs(pairs: Sequence[Pair]) -> list[tuple[float, float]]:
    """Those in which both sides gave a number."""
    return [(b, c) for b, c in pairs if not isinstance(b, NoValue) and not isinstance(c, NoValue)]
