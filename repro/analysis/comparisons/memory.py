"""The symptom `memory`: the peak over all of a program's processes, the peak on the GPU, and steady growth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any

from repro.analysis.comparisons.base import Comparator, Compared, Finding
from repro.analysis.comparisons.number import NumberComparator
from repro.analysis.observations import Evidence, NoValue, Observation, Pair, unfinished
from repro.analysis.statistics.effects import Scaled
from repro.analysis.wording import with_remarks
from repro.model.matrix import Cell
from repro.model.metrics import MEMORY as MEMORY_KIND
from repro.model.metrics import MetricKind
from repro.model.plan import PlannedClaim, Program
from repro.model.reasons import Reason, reason
from repro.model.results import Comparison
from repro.model.run import Trial
from repro.model.symptoms import MEMORY

MIB = 2**20
_PARTS_OF_A_TRIAL = 5
_IMPORT_NOISE = 4 * MIB
_MOST_LOADED_LATER = 16 * MIB


def steady_growth(trial: Trial) -> float:
    """The bytes gained after its first fifth, if its lowest level rose about evenly from each fifth to the next."""
    points = trial.memory
    if len(points) < 3 * _PARTS_OF_A_TRIAL:
        return 0.0
    start, length = points[0][0], (points[-1][0] - points[0][0]) or 1
    parts: dict[int, list[int]] = {}
    for seconds, size in points[:-1]:
        parts.setdefault(int((seconds - start) / length * _PARTS_OF_A_TRIAL), []).append(size)
    floors = [min(parts.get(part, [0])) for part in range(1, _PARTS_OF_A_TRIAL)]
    rises = [after - before for before, after in pairwise(floors)]
    return float(sum(rises) * (len(rises) + 1) / len(rises)) if min(rises) > max(rises) / 4 > 0 else 0.0


@dataclass(frozen=True)
class _Measure:
    code: str
    read: Callable[[Trial], float]
    smallest: int
    """The step in which it is measured. Python takes memory from the system a mebibyte at a time."""


_PEAK = _Measure("peak_memory", lambda trial: float(trial.metrics["peak_rss_bytes"]), MIB)
_GPU_PEAK = _Measure("peak_gpu_memory", lambda trial: float(trial.metrics.get("peak_gpu_bytes", 0)), 0)
_GROWTH = _Measure("memory_growth", lambda trial: max(steady_growth(trial), MIB), MIB)


class MemoryComparator(NumberComparator):
    unit = "bytes"

    def __init__(self, claim: PlannedClaim, measure: _Measure | None = None) -> None:
        super().__init__(claim)
        self._chosen, self._measure = measure is not None, measure or _PEAK
        self.measured, self.smallest = self._measure.code, self._measure.smallest

    @staticmethod
    def handles(claim: PlannedClaim) -> bool:
        return claim.metric == MEMORY

    @property
    def kind(self) -> MetricKind:
        return MEMORY_KIND

    def parts(self, evidence: Evidence, baseline: Cell, candidate: Cell, program: Program) -> list[Comparator]:
        if self._chosen:
            return [self]
        if evidence.gave(self.claim.metric, baseline, candidate):
            return [NumberComparator(self.claim)]
        trials, measures = evidence.finished(candidate), [_PEAK]
        if any("peak_gpu_bytes" in trial.metrics for trial in trials):
            measures.append(_GPU_PEAK)
        if 2 * sum(_GROWTH.read(trial) > 2 * _GROWTH.smallest for trial in trials) > len(trials):
            measures.append(_GROWTH)
        return [MemoryComparator(self.claim, measure) for measure in measures]

    def value(self, trial: Trial) -> Observation:
        return unfinished(trial) or self._measure.read(trial)

    def _scaled(self, pairs: Sequence[tuple[float, float]]) -> Scaled:
        smallest = self._measure.smallest if self.claim.margin.relative else 0
        return super()._scaled([(b, b if abs(c - b) < smallest else c) for b, c in pairs])

    def counts_as_worse(self, pair: Pair) -> bool:
        before, after = pair
        return not isinstance(before, NoValue) and isinstance(after, NoValue) and after.problem == "out_of_memory"

    def described(self, case: Compared[Any]) -> Comparison:
        found = with_remarks(case.found, reason(self._measure.code))
        margin, mib = self.claim.margin, self._measure.smallest // MIB
        if found.verdict != "not_reproduced" or not margin.relative or not mib:
            return found
        if found.baseline and found.candidate and found.candidate > margin.above(found.baseline):
            # The effect and its interval are those of no difference, which the two levels would contradict.
            found = found.model_copy(update={"effect": None, "interval": (None, None), "reading": None})
            return with_remarks(found, reason("under_smallest_memory", mib=mib))
        return found

    def narrowed(self, evidence: Evidence, found: Comparison) -> Comparator:
        measure = next((one for one in (_PEAK, _GPU_PEAK, _GROWTH) if one.code == found.measured), None)
        part = MemoryComparator(self.claim, measure) if measure else NumberComparator(self.claim)
        return NumberComparator.narrowed(part, evidence, found)


def _imports_and_peaks(case: Compared[Any]) -> tuple[list[float], list[float]] | None:
    """Each side's bytes, if the verdict leaves out imports that differ."""
    sides = [[t for t in case.evidence.trials(cell).values() if t.imports and not t.failure] for cell in case.cells]
    if case.claim.metric not in ("peak_rss_bytes", MEMORY) or not all(sides):
        return None
    imports = [median(trial.imports.bytes for trial in side if trial.imports) for side in sides]
    peaks = [
        median(p if isinstance(p := t.metrics.get("peak_rss_bytes"), float) else 0 for t in side) for side in sides
    ]
    margin = case.claim.margin.above(peaks[0]) - peaks[0]
    return (imports, peaks) if abs(imports[1] - imports[0]) > max(margin, _IMPORT_NOISE) else None


def imports_decide(case: Compared[Any]) -> Finding:
    """Not for the symptom, which is also judged by growth and on the GPU, where imports play no part."""
    if case.claim.metric == MEMORY or not (sizes := _imports_and_peaks(case)):
        return None
    imports, peaks = sizes
    in_imports, in_program = imports[1] - imports[0], peaks[1] - peaks[0]
    only_moved = case.found.verdict == "reproduced" and abs(in_program + in_imports) < in_program / 10
    only_imports = case.found.verdict == "not_reproduced" and in_imports > 0 and max(peaks) < _IMPORT_NOISE
    return (only_moved or only_imports) and {"baseline": imports[0] / MIB, "candidate": imports[1] / MIB}


def libraries_differ(case: Compared[MemoryComparator]) -> Finding:
    """A library loads more of its code as it is used. Two builds may differ in that as they do in their imports."""
    sides = [[t.imports.bytes for t in case.evidence.finished(cell) if t.imports] for cell in case.cells]
    is_peak = case.comparator.measured == _PEAK.code and case.claim.margin.relative and case.found.effect is not None
    if not is_peak or not all(sides):
        return None
    rise, in_imports = (case.found.candidate or 0) - (case.found.baseline or 0), median(sides[1]) - median(sides[0])
    return rise < min(abs(in_imports), _MOST_LOADED_LATER) and {"mib": rise / MIB}


def notes_on_imports(case: Compared[Any]) -> list[Reason]:
    sizes = _imports_and_peaks(case)
    return [reason("imports_left_out", baseline=sizes[0][0] / MIB, candidate=sizes[0][1] / MIB)] if sizes else []
