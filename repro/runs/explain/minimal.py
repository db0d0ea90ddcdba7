"""Find the minimal script: from the recorded call, or else by reducing the program."""

import ast
import re
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Literal

from pysource_minimize import CouldNotMinimize, minimize

from repro.analysis.places.calls import Found
from repro.analysis.places.scripts import CannotWrite, Draft, with_assertion, with_listed_result, write_script
from repro.analysis.places.shrinking import first_drafts, steps
from repro.execution.recording import Sides
from repro.model.explanation import MOST_LINES, MinimalScript
from repro.model.reasons import Reason, reason
from repro.model.traces import Recorded
from repro.runs.explain.base import SymptomLocator

SECONDS_TO_SHRINK, SECONDS_TO_REDUCE = 30, 60
MOST_PRINTED = 2000


class _OutOfTime(Exception):
    """Ends the reducer."""


class Minimizer:
    def __init__(self, sides: Sides, search: SymptomLocator, symptom: str, found: Found) -> None:
        self._sides, self._search, self._symptom, self._found = sides, search, symptom, found
        self._known: dict[str, bool] = {}

    def script(self, program: str | None) -> MinimalScript | Reason:
        """`program` is the text of the scenario's script, if it has one."""
        first = self._from_call()
        return first if isinstance(first, MinimalScript) else (program and self.reduced(program)) or first

    def failing_script(self) -> MinimalScript | None:
        """For a program whose own check fails on a wrong value: the call, and a check of the baseline's result."""
        script = self._from_call()
        if not isinstance(script, MinimalScript):
            return None
        listed = self._sides.run("baseline", "plain", with_listed_result(script.source)).trial.printed
        source = listed and with_assertion(script.source, listed.text.strip())
        if not source or len(source.splitlines()) > MOST_LINES:
            return None
        baseline, candidate = self._sides.both("plain", source)
        if baseline.trial.failure or not candidate.trial.failure or candidate.trial.failure.type != "AssertionError":
            return None
        return MinimalScript(
            source=source, route="call", baseline=printed_by(baseline), candidate=printed_by(candidate)
        )

    def _shows(self, source: str) -> bool:
        if source not in self._known:
            self._known[source] = self._search.shows(source, self._found)
        return self._known[source]

    def _from_call(self) -> MinimalScript | Reason:
        found = self._found
        if found.place.call is None:
            return reason("no_call")
        captured = self._sides.run("candidate", "capture", key=found.key, number=found.number, process=found.process)
        recipe = next((trace.recipe for trace in captured.traces.values() if trace.recipe), None)
        if recipe is None:
            return reason("not_captured")
        start = Draft(recipe, self._symptom, found.place.backward, found.repeats, gpu=bool(captured.trial.ran_on.gpus))
        try:
            draft = next((one for one in first_drafts(start) if self._shows(write_script(one))), None)
        except CannotWrite as error:
            return reason("cannot_write", argument=str(error))
        if draft is None:
            return reason("not_alone")
        for kept in reversed(self._shrunk(draft)):
            for source in dict.fromkeys(write_script(replace(kept, summary=summary)) for summary in (False, True)):
                if script := self._verified(source, "call"):
                    return script
        return reason("not_verified", lines=MOST_LINES)

    def _shrunk(self, draft: Draft) -> list[Draft]:
        """Each is simpler than the one before it."""
        kept, deadline = [draft], time.monotonic() + SECONDS_TO_SHRINK
        # A size that is a product may shrink only after its factors have.
        for _ in range(1 if self._symptom in ("time", "memory") else 2):
            for alternatives in steps(kept[-1]):
                for step in alternatives:
                    source = write_script(simpler := step(kept[-1]))
                    if time.monotonic() > deadline:
                        return kept
                    if source != write_script(kept[-1]) and self._shows(source):
                        kept.append(simpler)
                        break
        return kept

    def _verified(self, source: str, route: Literal["call", "reducer"]) -> MinimalScript | None:
        """The very text that is offered, with the recorder and without it. A timing must show three times."""
        if len(source.splitlines()) > MOST_LINES or not self._shows(source):
            return None
        for _ in range(3 if self._symptom == "time" else 1):
            baseline, candidate = self._sides.both("plain", source)
            if not self._search.shows_plainly(baseline, candidate):
                return None
        return MinimalScript(source=source, route=route, baseline=printed_by(baseline), candidate=printed_by(candidate))

    def reduced(self, program: str) -> MinimalScript | None:
        kept, deadline = list[str](), time.monotonic() + SECONDS_TO_REDUCE

        def check(source: str) -> bool:
            if time.monotonic() > deadline:
                raise _OutOfTime
            # The reducer's last pass numbers the names, which helps no reader.
            if "unique_name_" in source or not self._shows(source := source + "\n"):
                return False
            kept.append(source)
            return True

        if self._is_standalone(program) or self._sides.claim.changes <= {"environment"}:
            with suppress(_OutOfTime, CouldNotMinimize):
                minimize(program, check, retries=0)
        fit = [source for source in kept if self._is_standalone(source) and len(source.splitlines()) <= MOST_LINES]
        # The smallest may have lost the line that prints the symptom.
        chosen = dict.fromkeys([*fit[:-4:-1], *fit[:: -max(1, len(fit) // 4)], *fit[:1]])
        return next(filter(None, (self._verified(source, "reducer") for source in chosen)), None)

    def _is_standalone(self, source: str) -> bool:
        program = self._sides.program
        paths = [PurePosixPath(name) for name in program.files if PurePosixPath(name).name != program.script]
        modules = {"repro_helper", *(path.stem for path in paths), *(part for path in paths for part in path.parts)}
        imported = set()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module or ""] if isinstance(node, ast.ImportFrom) else [one.name for one in node.names]
                imported |= {name.partition(".")[0] for name in names}
        return not imported & modules and "REPRO_" not in source and not any(path.name in source for path in paths)


def printed_by(recorded: Recorded) -> str:
    trial = recorded.trial
    lines = [trial.printed.text.rstrip()[-MOST_PRINTED:] if trial.printed else ""]
    lines += [f"{warning.category}: {warning.message}"[:MOST_PRINTED] for warning in trial.warned[:3]]
    return re.sub(r"\n+", "\n", "\n".join([*lines, str(trial.failure or "")[:MOST_PRINTED]])).strip()
