"""The place of a failure, and of a warning."""

from repro.analysis.comparisons.warnings import same_warning, says_the_same
from repro.analysis.failures import same_failure
from repro.analysis.places.calls import Found, failing_event, found_at, name_of, parting, place_of
from repro.analysis.places.screen import Screen
from repro.execution.recording import SCRIPT_SECONDS, Sides
from repro.model.reasons import reason
from repro.model.run import Failure
from repro.model.traces import Recorded
from repro.runs.explain.base import Located
from repro.runs.explain.outputs import OutputSearch

ATTEMPTS = 5
"""A crash need not happen each time."""
STUCK = 0.1
"""Of the time limit. A program that was at one place for less than this is busy, and not stuck there."""


class FailureSearch:
    def __init__(self, sides: Sides, screen: Screen) -> None:
        failure = screen.failure()
        assert failure
        self._sides, self._screen, self._failure = sides, screen, failure
        self._has_baseline = sides.claim.baseline != sides.claim.candidate

    def _is_it(self, failure: Failure | None) -> bool:
        return failure is not None and same_failure(failure, self._failure)

    def locate(self) -> Located:
        runs = (self._sides.run("candidate", "events") for _ in range(ATTEMPTS))
        candidate = next((one for one in runs if self._is_it(one.trial.failure)), None)
        if candidate is None or (failing := failing_event(candidate)) is None:
            return Located(no_place=reason("outside_program" if candidate else "gone_when_recorded"))
        (event, process), baseline = failing, self._sides.run("baseline", "events") if self._has_baseline else None
        idle = 1 - candidate.traces.get(process, candidate.main).last_active / self._sides.timeout
        if self._failure.kind == "timeout" and idle < STUCK:
            return Located(no_place=reason("still_busy"), leads=[found_at(event, process).place])
        code = {"signal": "crashed_here", "timeout": "hung_here"}.get(self._failure.kind, "raised_here")
        passes = baseline and not baseline.trial.failure
        shown = {"baseline": "no failure" if passes else None, "candidate": str(self._failure)[:1000]}
        found = [found_at(event, process, evidence=[reason(code)], **shown)]
        if event.within:
            start = place_of(event.within, name_of(candidate.main, event.within), evidence=[reason("starts_backward")])
            found.append(Found(start, event.within))
        found[:1] = self._into_change(found[0])
        located = Located(found, parting=parting(baseline, candidate) if baseline else None)
        if passes and self._failure.kind == "exception" and (event.name is None or "assert" in event.name):
            # The program's own check has failed, so a value went wrong before it.
            search = OutputSearch(self._sides, self._screen)
            earlier = search.trace_back(*self._sides.both("values"), lambda trial: trial.failure is None)
            located.found, located.leads = [*earlier.found, *found], earlier.leads
        return located

    def _into_change(self, found: Found) -> list[Found]:
        """A file that differs between the sides is not recorded, but the traceback shows where in it the failure is."""
        changed = [frame for frame in self._failure.frames if frame.own and frame.file in self._sides.changed]
        if not changed or changed[-1].file == found.place.file:
            return [found]
        inside = found.with_place(file=changed[-1].file, line=changed[-1].line, call=None, arguments=[])
        return [inside, found.with_place(evidence=[reason("calls_change")])]

    def shows(self, source: str, found: Found) -> bool:
        candidate = self._sides.run("candidate", "events", source)
        if not self._is_it(candidate.trial.failure) or (failing := failing_event(candidate)) is None:
            return False
        if found.size:  # The place is the origin of a wrong value.
            return self._passes(source) and OutputSearch.has_origin(*self._sides.both("values", source), found)
        if self._failure.kind == "timeout" and candidate.main.last_active > SCRIPT_SECONDS / 2:
            return False
        return found.is_same_call(found_at(*failing)) and self._passes(source)

    def _passes(self, source: str) -> bool:
        return not self._has_baseline or not self._sides.run("baseline", "plain", source).trial.failure

    def shows_plainly(self, baseline: Recorded, candidate: Recorded) -> bool:
        return self._is_it(candidate.trial.failure) and not (self._has_baseline and baseline.trial.failure)


class WarningSearch:
    def __init__(self, sides: Sides, screen: Screen) -> None:
        self._sides, self._new = sides, screen.warnings()

    def _found(self, recorded: Recorded) -> list[Found]:
        return [
            found_at(
                event,
                process,
                baseline="no such warning",
                candidate=event.message[:1000],
                evidence=[reason("warned_here")],
            )
            for warning in self._new
            for process, trace in recorded.traces.items()
            for event in trace.warned
            if says_the_same(event.message, warning.message)
        ]

    def locate(self) -> Located:
        baseline, candidate = self._sides.both("events")
        found = list({one.key: one for one in reversed(self._found(candidate))}.values())[::-1]
        self._new = [
            new for one in found[:1] for new in self._new if says_the_same(one.place.candidate or "", new.message)
        ]
        return Located(found, None if found else reason("warning_unseen"), parting=parting(baseline, candidate))

    def shows(self, source: str, found: Found) -> bool:
        candidate = self._sides.run("candidate", "events", source)
        is_there = any(map(found.is_same_call, self._found(candidate)))
        return is_there and self.shows_plainly(self._sides.run("baseline", "plain", source), candidate)

    def shows_plainly(self, baseline: Recorded, candidate: Recorded) -> bool:
        before, after = (
            any(same_warning(one, new) for one in side.trial.warned for new in self._new)
            for side in (baseline, candidate)
        )
        return after and not before and not baseline.trial.failure and not candidate.trial.failure
