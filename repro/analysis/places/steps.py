"""The first event at which two training runs differ by more than rounding, and the call that makes it differ.

The baseline is also run with noise of the size of rounding. How far that moves an event gives the event's band.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from repro.model.steps import Followed, StepEvent, TorchCall, Valued

WIDER = 10
"""The band is this many times what the noise did."""
NARROWEST = 2e-6
SATURATED = 0.1
"""A band of this size hides real differences, so nothing is said from there on."""


@dataclass(frozen=True)
class Parted:
    process: str
    baseline: StepEvent
    candidate: StepEvent
    distance: float
    band: float

    @property
    def order(self) -> tuple[int, int]:
        return self.candidate.step, self.candidate.index

    @property
    def other_generators(self) -> list[str]:
        states = zip(("torch", "Python", "numpy"), self.baseline.random, self.candidate.random, strict=False)
        return [name for name, before, after in states if before != after and before and after]


def distance(first: Valued, second: Valued) -> float:
    """A release may pass or return more tensors. Each of the fewer is then compared with the nearest of the others."""
    fewer, more = sorted((first.values, second.values), key=len)
    if len(fewer) == len(more):
        return max((one.distance(other) for one, other in zip(fewer, more, strict=True)), default=0.0)
    return max((min(map(one.distance, more)) for one in fewer), default=0.0)


def _bands(baseline: Sequence[StepEvent], noisy: Sequence[Sequence[StepEvent]]) -> Iterator[tuple[StepEvent, float]]:
    """Noise may cancel by chance, so a band is never narrower than an earlier one of its kind."""
    others, widest = [{event.key: event for event in run} for run in noisy], defaultdict[str, float](float)
    for event in baseline:
        moved = max((distance(event, run[event.key]) for run in others if event.key in run), default=0.0)
        kind = "output" if event.kind in ("input", "loss") else event.kind
        widest[kind] = max(widest[kind], moved if math.isfinite(moved) else 0.0)
        yield event, max(NARROWEST, WIDER * max(widest[kind], moved))


def first_parting(baseline: Followed, noisy: Sequence[Followed], candidate: Followed) -> Parted | None:
    """The earliest of any process. Ranks share their gradients, so the others follow the first."""
    found = []
    for process in sorted(baseline.keys() & candidate.keys()):
        theirs = {event.key: event for event in candidate[process]}
        for event, band in _bands(baseline[process], [run.get(process, []) for run in noisy]):
            if event.key in theirs and (gap := distance(event, theirs[event.key])) > band:
                found.append(Parted(process, event, theirs[event.key], gap, band))
                break
    return min(found, key=lambda parted: parted.order, default=None)


def last_sharp_step(baseline: Followed, noisy: Sequence[Followed]) -> int:
    """How many updates were followed before the band grew too wide."""
    steps = []
    for process, events in baseline.items():
        bands = _bands(events, [run.get(process, []) for run in noisy])
        steps.append(next((event.step for event, band in bands if band > SATURATED), events[-1].step))
    return min(steps, default=0)


def guilty_call(parted: Parted) -> TorchCall | None:
    """Back from the event, through results that no call of the baseline gave, to one whose arguments it did give."""
    calls = parted.candidate.calls
    known = [value for call in parted.baseline.calls for value in (*call.values, *call.given)]

    def first_new(sources: list[int], before: int) -> int | None:
        return next((at for at in sorted(sources) if 0 <= at < before and not is_known(calls[at])), None)

    def is_known(call: TorchCall) -> bool:
        return all(any(value.distance(other) <= parted.band for other in known) for value in call.values)

    found, at = None, first_new(parted.candidate.sources, len(calls))
    while at is not None:
        found, at = calls[at], first_new(calls[at].sources, at)
    return found
