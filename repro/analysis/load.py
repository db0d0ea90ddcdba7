"""A busy machine. Pairing removes a load that slows both sides alike, but not one that slows one side more."""

import math
from statistics import median
from typing import Any

from repro.analysis.comparisons.base import Compared, Finding
from repro.analysis.comparisons.number import NumberComparator
from repro.analysis.observations import whole_pairs
from repro.model.reasons import Reason, reason
from repro.model.run import Trial

BUSY = 0.1
"""The share of its time that a side must usually wait for a core."""
_MOST_QUEUED = 0.95
_STEADY = 1.02
"""A load varies from trial to trial, so a timing that is steady within this ratio did not feel it."""


def _queued(trial: Trial) -> float:
    return min(trial.load.queued, _MOST_QUEUED) if trial.load else 0.0


def _if_busy(case: Compared[Any]) -> tuple[list[tuple[Trial, Trial]], dict[str, Any]] | None:
    """The pairs of trials and the load, if the verdict is on a ratio of timings that were held up."""
    comparator, found = case.comparator, case.found
    if not isinstance(comparator, NumberComparator) or not comparator.kind.timing or found.effect is None:
        return None
    pairs = [(before[0], after[0]) for _, before, after in case.evidence.shared_rounds(*case.cells)]
    if max(median(map(_queued, side)) for side in zip(*pairs, strict=True)) < BUSY:
        return None
    if all(max(side) <= _STEADY * min(side) for side in zip(*whole_pairs(case.rounds.pairs), strict=True)):
        return None
    loads = [trial.load for pair in pairs for trial in pair if trial.load]
    return pairs, {"others": median(load.others for load in loads), "cores": loads[0].cores}


def _without_load(case: Compared[Any], pairs: list[tuple[Trial, Trial]]) -> float | None:
    """The ratio without the waiting, if one side waited more than the other in all rounds but one."""
    factors = [(1 - _queued(after)) / (1 - _queued(before)) for before, after in pairs]
    one_way = max(sum(factor < 1 for factor in factors), sum(factor > 1 for factor in factors))
    if one_way < max(len(factors) - 1, 5) or case.found.scale != "ratio" or not case.found.effect:
        return None
    return case.found.effect * math.pow(median(factors), 1 if case.claim.better == "lower" else -1)


def load_decides(case: Compared[Any]) -> Finding:
    busy = _if_busy(case)
    if busy and case.found.verdict == "reproduced" and median(_queued(after) for _, after in busy[0]) == _MOST_QUEUED:
        return busy[1]  # Some thread was always waiting, and the others wait for it at each parallel operation.
    if not busy or (ratio := _without_load(case, busy[0])) is None:
        return None
    is_worse = ratio > case.found.threshold if case.claim.better == "lower" else ratio < case.found.threshold
    return is_worse != (case.found.verdict == "reproduced") and busy[1]


def notes_on_load(case: Compared[Any]) -> list[Reason]:
    if not (busy := _if_busy(case)):
        return []
    ratio = _without_load(case, busy[0])
    if ratio and not math.isclose(ratio, case.found.effect or 0, rel_tol=BUSY):
        return [reason("load_moves_ratio", ratio=ratio, **busy[1])]
    return [reason("busy_machine", **busy[1])]
