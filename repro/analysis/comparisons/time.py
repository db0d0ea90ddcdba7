"""The symptom `time`: a program's own printed timings, or else the wall clock."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import median
from typing import Any, Literal

from repro.analysis.comparisons.base import Comparator, Compared, Finding
from repro.analysis.comparisons.number import NumberComparator
from repro.analysis.observations import Evidence, NoValue, Observation, unfinished
from repro.analysis.printed.messages import logged
from repro.analysis.printed.timings import Timing, is_fixed_duration, read_timings, shared_timings
from repro.analysis.wording import with_remarks
from repro.model.matrix import Cell
from repro.model.metrics import DURATION, MetricKind
from repro.model.plan import PlannedClaim, Program
from repro.model.reasons import Reason, reason
from repro.model.results import Comparison, Unit
from repro.model.run import Trial
from repro.model.symptoms import TIME

MOST_TIMINGS = 16
_LOGGED = "standard error: "
WITH_IMPORTS = "wall clock, with imports"
SHORTEST_WALL_CLOCK = 0.05
"""Seconds. A smaller difference in a whole program's time may come from its start and its exit alone."""


def _timings(trial: Trial) -> dict[str, Timing]:
    found = [timing for timing in read_timings(logged(trial)).values() if timing.evidence != "none"]
    in_log = {_LOGGED + timing.label: replace(timing, label=_LOGGED + timing.label) for timing in found}
    return read_timings(trial.printed.text) | in_log if trial.printed else {}


def _all_seconds(trial: Trial) -> float:
    return float(trial.metrics["wall_seconds"])


def _own_seconds(trial: Trial) -> float:
    """Seconds of importing torch would hide a slower operation, or pass for one."""
    return max(_all_seconds(trial) - (trial.imports.seconds if trial.imports else 0), 0.001)


def _is_measured(seen: list[list[Timing]], reads_clock: bool) -> bool:
    """`seen` holds one timing from each trial of each side."""
    first, values = seen[0][0], {timing.value for side in seen for timing in side}
    if max(values) <= 2 * first.resolution and first.evidence != "none" and first.resolution < 1:
        return False  # It is printed with too few digits to show a change: "0.00 s".
    if first.evidence == "none":
        return reads_clock and all(len({timing.value for timing in side}) > 1 for side in seen)
    return (first.named or len(values) > 1) and not is_fixed_duration(seen, reads_clock)


def _is_change(program: Program) -> bool:
    return any(checkout.tree or checkout.patch for checkout in program.checkouts.values())


def _clocks(
    evidence: Evidence, cells: tuple[Cell, Cell], seconds: Callable[[Trial], float]
) -> list[tuple[float, float]]:
    """The wall clocks of each pair of trials."""
    pairs = (pair for _, before, after in evidence.shared_rounds(*cells) for pair in zip(before, after, strict=False))
    return [(seconds(b), seconds(c)) for b, c in pairs if not unfinished(b) and not unfinished(c)]


def _quartiles(values: Iterable[float]) -> tuple[float, float]:
    ordered = sorted(values)
    return ordered[len(ordered) // 4], ordered[-1 - len(ordered) // 4]


def _slower_outside_timing(
    case: Compared[Any], seconds: Callable[[Trial], float], limit: Callable[[float], float]
) -> dict[str, Any] | None:
    """The two wall clocks, if the candidate's is past `limit` of the baseline's in three pairs of four."""
    clocks = _clocks(case.evidence, case.cells, seconds) if case.claim.metric == TIME else []
    if not clocks or _quartiles(c - max(limit(b), b + SHORTEST_WALL_CLOCK) for b, c in clocks)[0] < 0:
        return None
    return {"baseline": median(b for b, _ in clocks), "candidate": median(c for _, c in clocks)}


def slower_as_a_whole(case: Compared[Any]) -> Finding:
    """A program may be slower outside what was timed. Imports count where a tree or a patch is what changed."""
    clocks = [_all_seconds] if _is_change(case.program) else []
    clocks += [] if "fixed_time" in case.program.traits else [_own_seconds]
    return next(filter(None, (_slower_outside_timing(case, one, case.claim.margin.above) for one in clocks)), None)


def notes_on_the_whole(case: Compared[Any]) -> list[Reason]:
    """Two releases of a library take different times to import."""
    is_same = case.found.verdict == "not_reproduced"
    clocks = is_same and _slower_outside_timing(case, _all_seconds, lambda level: 1.5 * level)
    return [reason("slower_as_a_whole", **clocks)] if clocks else []


def _clock_says(seen: list[list[Timing]], clocks: list[tuple[float, float]]) -> Literal["agrees", "disagrees", "open"]:
    """Whether the wall clock rose with a timing. One with no unit is in the largest unit that fits into the run."""
    if len(seen) < 2 or not clocks:
        return "open"
    before, after = (median(timing.value for timing in side) for side in seen)
    longest = max(c for _, c in clocks)
    unit = 1 if seen[0][0].in_seconds else next((one for one in (1, 1e-3) if after * one <= longest), 1e-6)
    rise, rises = (after - before) * unit, [c - b for b, c in clocks]
    low, high = _quartiles(rises)
    if low > 0 and median(rises) >= rise / 2:
        return "agrees"
    would_show = rise >= max(SHORTEST_WALL_CLOCK, 2 * (high - low))
    return "disagrees" if would_show and high < rise / 4 else "open"


class TimeComparator(NumberComparator):
    """Its parts are the printed timings, or else the wall clock."""

    unit: Unit | None = "seconds"

    @staticmethod
    def handles(claim: PlannedClaim) -> bool:
        return claim.metric == TIME

    @property
    def kind(self) -> MetricKind:
        return DURATION

    def parts(self, evidence: Evidence, baseline: Cell, candidate: Cell, program: Program) -> list[Comparator]:
        if evidence.gave(self.claim.metric, baseline, candidate):
            return [NumberComparator(self.claim)]
        sides = [[_timings(trial) for trial in evidence.finished(cell)] for cell in (baseline, candidate)]
        measured = [found for found in shared_timings(sides) if _is_measured(found, "reads_clock" in program.traits)]
        sure = [found for found in measured if found[0][0].evidence != "none"]
        # A timing on standard error may be a library's, unless the program reads a clock itself.
        own = any("reads_clock" in program.traits or not found[0][0].label.startswith(_LOGGED) for found in sure)
        if own and not program.pytest:  # pytest's figure leaves out conftest.py, and whatever follows the last test.
            return self._printed(sure)
        # Numbers that nothing marks as timings may be something else, so the wall clock counts too.
        trials = [trial for cell in (baseline, candidate) for trial in evidence.finished(cell)[:3]]
        only_imports = all(_own_seconds(trial) < SHORTEST_WALL_CLOCK for trial in trials)
        clocks = _clocks(evidence, (baseline, candidate), _own_seconds)
        possible = [found for found in measured if found in sure or _clock_says(found, clocks) != "disagrees"]
        return [*self._printed(possible), WallClockComparator(self.claim, with_imports=only_imports)]

    def _printed(self, measured: list[list[list[Timing]]]) -> list[Comparator]:
        longest = sorted(measured, key=lambda seen: -max(median(t.value for t in side) for side in seen))
        return [PrintedTimeComparator(self.claim, seen, len(measured)) for seen in longest[:MOST_TIMINGS]]

    def value(self, trial: Trial) -> Observation:
        return unfinished(trial) or _own_seconds(trial)

    def narrowed(self, evidence: Evidence, found: Comparison) -> Comparator:
        if found.measured is None:
            return NumberComparator(self.claim).narrowed(evidence, found)
        sides = ([_timings(t) for t in evidence.finished(cell)] for cell in (self.claim.baseline, self.claim.candidate))
        seen = [
            side for timings in sides if (side := [one[found.measured] for one in timings if found.measured in one])
        ]
        wall_clock = WallClockComparator(self.claim, with_imports=found.measured == WITH_IMPORTS)
        part = PrintedTimeComparator(self.claim, seen, 1) if seen else wall_clock
        return NumberComparator.narrowed(part, evidence, found)


class WallClockComparator(TimeComparator):
    def __init__(self, claim: PlannedClaim, *, with_imports: bool) -> None:
        super().__init__(claim)
        self.measured = WITH_IMPORTS if with_imports else "wall clock"
        self.smallest = SHORTEST_WALL_CLOCK

    def parts(self, evidence: Evidence, baseline: Cell, candidate: Cell, program: Program) -> list[Comparator]:
        return [self]

    def value(self, trial: Trial) -> Observation:
        if self.measured == WITH_IMPORTS:
            return unfinished(trial) or _all_seconds(trial)
        return super().value(trial)

    def described(self, case: Compared[Any]) -> Comparison:
        code = "wall_clock_of_imports" if self.measured == WITH_IMPORTS else "wall_clock"
        data = {"seconds": SHORTEST_WALL_CLOCK} if self.measured == WITH_IMPORTS else {}
        return with_remarks(case.found, reason(code, **data))


def too_short(case: Compared[WallClockComparator]) -> Finding:
    difference = (case.found.candidate or math.inf) - (case.found.baseline or 0)
    return difference < SHORTEST_WALL_CLOCK and {"seconds": SHORTEST_WALL_CLOCK}


def too_little_work(case: Compared[WallClockComparator]) -> Finding:
    return case.comparator.measured == WITH_IMPORTS and {"seconds": SHORTEST_WALL_CLOCK}


class PrintedTimeComparator(TimeComparator):
    def __init__(self, claim: PlannedClaim, seen: list[list[Timing]], among: int) -> None:
        super().__init__(claim)
        example = seen[-1][0]
        self.seen, self._example, self.among = seen, example, among
        # A candidate that needs more epochs or steps is slower, even if each takes as long.
        self._adds_up = not example.is_rate and min(t.count for t in seen[-1]) > max(t.count for t in seen[0])
        self.unit, self.measured = "seconds" if example.in_seconds else None, example.label

    def parts(self, evidence: Evidence, baseline: Cell, candidate: Cell, program: Program) -> list[Comparator]:
        return [self]

    def value(self, trial: Trial) -> Observation:
        if stopped := unfinished(trial):
            return stopped
        timing = _timings(trial).get(self._example.label)
        if timing is None:
            return NoValue("no_timing")
        # A printed zero stands for anything under half of its last digit.
        return (timing.value or timing.resolution / 2) * (timing.count if self._adds_up else 1)

    def described(self, case: Compared[Any]) -> Comparison:
        line, code = self._example.line.strip()[:200], "one_of_timings" if self.among > 1 else "printed_timing"
        return with_remarks(
            case.found, reason("sum_of_timings" if self._adds_up else code, line=line, count=self.among)
        )


def _on_the_clock(case: Compared[PrintedTimeComparator]) -> set[str]:
    """With imports and without, since an import may be what was timed."""
    clocks = (_clocks(case.evidence, case.cells, seconds) for seconds in (_own_seconds, _all_seconds))
    return {_clock_says(case.comparator.seen, one) for one in clocks}


def clock_disagrees(case: Compared[PrintedTimeComparator]) -> Finding:
    """A benchmark that runs for a fixed time is as long on both sides, however slow the work is."""
    disagrees = "fixed_time" not in case.program.traits and _on_the_clock(case) == {"disagrees"}
    return disagrees and {"line": case.comparator.seen[-1][0].line.strip()[:200]}


def may_be_no_timing(case: Compared[PrintedTimeComparator]) -> Finding:
    example = case.comparator.seen[-1][0]
    return example.evidence == "none" and "agrees" not in _on_the_clock(case) and {"line": example.line.strip()[:200]}


def too_many_timings(case: Compared[PrintedTimeComparator]) -> Finding:
    return case.comparator.among > MOST_TIMINGS and {"count": case.comparator.among, "most": MOST_TIMINGS}
