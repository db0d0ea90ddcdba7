"""A recorded call as a place in the program, and where two sides stop making the same calls."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from repro.model.explanation import Parting, Place, SourceLine
from repro.model.reasons import Reason, reason
from repro.model.traces import BACKWARD, MAIN, Event, Recorded, Trace, line_of

MOST_IN_ORDER = 50_000


@dataclass(frozen=True)
class Found:
    """A place, and which call of it to make a script from."""

    place: Place
    key: str
    number: int = 0
    process: str = MAIN
    size: float = 0
    """Of the effect at this call: a distance, a ratio of times, or bytes."""
    repeats: int = 1
    """How many calls it takes to show the effect."""

    def with_place(self, **changes: Any) -> "Found":
        return replace(self, place=self.place.model_copy(update=changes))

    def is_same_call(self, other: "Found") -> bool:
        return (self.place.call, self.place.backward) == (other.place.call, other.place.backward)


def place_of(key: str, name: str | None, process: str = MAIN, **more: Any) -> Place:
    file, line = line_of(key)
    return Place(file=file, line=line, call=name, backward=key.endswith(BACKWARD), worker=process != MAIN, **more)


def name_of(trace: Trace, key: str) -> str | None:
    return trace.sites[key].name if key in trace.sites else None


def sites_for(keys: Iterable[str], recorded: Recorded) -> list[str] | None:
    """The sites to record so that these calls behave as they did when all were. None if that takes all of them.

    A backward's end is known only from the other calls.
    """
    keys = list(keys)
    if any(key.endswith(BACKWARD) for key in keys):
        return None
    for trace in recorded.traces.values():
        keys += [key for key, site in trace.sites.items() if re.search(r"^torch\.compile|\.(new_)?empty", site.name)]
    return sites_of(keys)


def sites_of(keys: Iterable[str]) -> list[str]:
    return sorted({re.sub(r"(/\d+)*(\|.*)?$", "", key) for key in keys})


def found_at(event: Event, process: str, **more: Any) -> Found:
    place = place_of(event.key, event.name, process, arguments=event.arguments, **more)
    return Found(place, event.key, event.number, process)


def failing_event(recorded: Recorded) -> tuple[Event, str] | None:
    """With its process. A worker's own failure comes before the DataLoader's, which only hands it on."""
    failure = recorded.trial.failure
    if failure is None:
        return None
    in_main = next(iter(recorded.main.raised), recorded.main.current)
    if in_main is None or "DataLoader" in (in_main.name or ""):
        for process, trace in recorded.traces.items():
            raised = [event for event in trace.raised if event.message[:200] in failure.message]
            if process != MAIN and (event := next(iter(raised), trace.current)):
                return event, process
    if in_main is None and (own := [frame for frame in failure.frames if frame.own and "_repro_" not in frame.file]):
        in_main = Event(key=f"{own[-1].file}:{own[-1].line}:0")
    return (in_main, MAIN) if in_main else None


def why_gone(*sides: Recorded) -> Reason:
    """For a symptom that the plain trials showed, and these recorded ones do not."""
    is_late = any(side.trial.failure and side.trial.failure.kind == "timeout" for side in sides)
    return reason("timeout_when_recorded" if is_late else "gone_when_recorded")


def parting(baseline: Recorded, candidate: Recorded) -> Parting | None:
    """A side that fails has not parted from the other by making no more calls."""
    orders = []
    for trace in (baseline.main, candidate.main):
        keys = {site.id: key for key, site in trace.sites.items() if not key.endswith(BACKWARD)}
        orders.append([keys[number] for number in trace.order if number in keys])
    is_cut = any(side.trial.failure or len(side.main.order) >= MOST_IN_ORDER for side in (baseline, candidate))
    for count, pair in enumerate(zip_longest(*orders)):
        if pair[0] != pair[1] and not (is_cut and None in pair):
            before, after = (_line(side.main, key) for side, key in zip((baseline, candidate), pair, strict=True))
            return Parting(after_calls=count, baseline=before, candidate=after)
    return None


def _line(trace: Trace, key: str | None) -> SourceLine | None:
    return None if key is None else SourceLine(file=line_of(key)[0], line=line_of(key)[1], call=name_of(trace, key))
