"""Checks during a run that forked trials show what cold ones do. The trials of a check are not stored."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from repro.execution.outcome import PEAK_RSS, Outcome
from repro.model.matrix import Cell
from repro.model.metrics import kind_of
from repro.model.plan import PlannedScenario, cell_id
from repro.model.symptoms import MEMORY

MOST_PAIRS = 4
"""Noise alone puts this many trials of one kind beyond those of the other in 3% of checks, at a cost in speed only.

Each doubling of the checks adds a pair, which cuts that chance to about a quarter. So many checks add little to it.
"""
TOLERANCE, TIMING_TOLERANCE = 0.05, 0.25
SHARE_OF_TIME = 0.03
"""After the first checks, a cell is checked only while checks have taken less than this of the scenario's time."""
_MEMORY_NOISE = 2**20
_PAGES_READ_AGAIN = 10 * 2**20
"""A forked trial counts a library's pages anew. Where memory is only watched beside another symptom, this may stay."""


def claimed_metrics(scenario: PlannedScenario) -> set[str]:
    """The symptom `memory` is read from a built-in metric."""
    metrics = {claim.metric for claim in scenario.all_claims}
    return metrics | ({PEAK_RSS} if MEMORY in metrics else set())


class ForkCheck:
    def __init__(self, scenario: PlannedScenario) -> None:
        self._scenario = scenario
        self._needed = bool(scenario.program.preload) and not scenario.program.must_fork
        self._first_checks = 2 if len({cell_id(claim.candidate) for claim in scenario.all_claims}) == 1 else 1
        report = scenario.verification and scenario.verification.understood
        is_watched = report and report.symptom and MEMORY not in (report.symptom, *report.other_symptoms)
        self._memory_noise = _PAGES_READ_AGAIN if is_watched else _MEMORY_NOISE
        self._checked: set[str] = set()
        self._failure_checked = False
        self._began, self._spent = time.monotonic(), 0.0

    def disagreement(self, cell: Cell, first: Outcome, run: Callable[[bool], Outcome]) -> str | None:
        """How a cold trial of `cell` differs from the forked one, `first`. `run(cold)` makes one more."""
        if not self._is_due(cell, first):
            return None
        began = time.monotonic()
        forked, cold, most = [first], [run(True)], MOST_PAIRS + len(self._checked).bit_length() - 1
        difference = partial(self._difference, self._metrics_of(cell), forked, cold)
        while (differs := difference()) and len(cold) < most and not _timed_out(forked + cold):
            forked.append(run(False))
            if difference():
                cold.append(run(True))
        self._spent += time.monotonic() - began
        return differs

    def _is_due(self, cell: Cell, first: Outcome) -> bool:
        if not self._needed or first.fields["skipped"] is not None:
            return False
        new_failure = first.fields["failure"] is not None and not self._failure_checked
        has_time = self._spent < SHARE_OF_TIME * (time.monotonic() - self._began)
        if new_failure or (
            cell_id(cell) not in self._checked and (len(self._checked) < self._first_checks or has_time)
        ):
            self._failure_checked |= new_failure
            self._checked.add(cell_id(cell))
            return True
        return False

    def _metrics_of(self, cell: Cell) -> list[str]:
        """A release that a report does not name is asked only for the report's own symptom."""
        claims = self._scenario.claims
        is_further = self._scenario.verification and cell not in (claims[0].baseline, claims[0].candidate)
        return [claims[0].metric] if is_further else sorted(claimed_metrics(self._scenario))

    def _difference(self, metrics: Sequence[str], forked: Sequence[Outcome], cold: Sequence[Outcome]) -> str | None:
        for what, read in _FACTS.items():
            if {read(outcome) for outcome in forked}.isdisjoint(map(read, cold)):
                return f"a forked trial and a cold one differ in {what}"
        for metric in metrics:
            one, other = (_numbers(outcomes, metric) for outcomes in (forked, cold))
            if one and other and _are_apart(one, other, metric, self._memory_noise):
                return f"{metric} is {one[0]:.4g} in a forked trial and {other[0]:.4g} in a cold one"
        return None


def _ending(outcome: Outcome) -> object:
    failure = outcome.fields["failure"]
    return failure and (failure.kind, failure.type)


_FACTS: dict[str, Callable[[Outcome], object]] = {
    "how they end": _ending,
    "the metrics that they print": lambda outcome: frozenset(outcome.fields["metrics"]),
    "their artifacts": lambda outcome: sum(map(bool, outcome.artifacts.values())),
    "the files that they write": lambda outcome: sum(file.size > 0 for file in outcome.fields["saved"].values()),
    "their warnings": lambda outcome: frozenset((seen.category, seen.file) for seen in outcome.fields["warned"]),
    "what they print": lambda outcome: (printed := outcome.fields["printed"]) and printed.text.count("\n"),
}


def _timed_out(outcomes: Sequence[Outcome]) -> bool:
    """To wait for a hang several times would cost more than cold trials do."""
    return any(outcome.fields["failure"] and outcome.fields["failure"].kind == "timeout" for outcome in outcomes)


def _numbers(outcomes: Sequence[Outcome], metric: str) -> list[float]:
    values = (outcome.fields["metrics"].get(metric) for outcome in outcomes if not outcome.fields["failure"])
    return [value for value in values if isinstance(value, int | float)]


def _are_apart(one: list[float], other: list[float], metric: str, memory_noise: int) -> bool:
    kind = kind_of(metric)
    gap = max(min(one) - max(other), min(other) - max(one))
    allowed = (TIMING_TOLERANCE if kind.timing else TOLERANCE) * min(map(abs, one + other))
    return gap > max(allowed, memory_noise if metric == PEAK_RSS else kind.rounding)
