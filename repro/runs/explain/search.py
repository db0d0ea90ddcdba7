"""The course of an explanation: see the symptom, find its place, and write the script."""

from collections.abc import Sequence
from typing import Any

from repro.analysis.places.calls import Found
from repro.analysis.places.screen import Screen
from repro.execution.recording import Sides
from repro.model.explanation import MinimalScript
from repro.model.reasons import Reason, reason
from repro.progress import Progress
from repro.runs.explain.base import Located, SymptomLocator
from repro.runs.explain.compiler import CompilerSearch, may_be_the_compilers
from repro.runs.explain.costs import MemorySearch, TimeSearch
from repro.runs.explain.events import FailureSearch, WarningSearch
from repro.runs.explain.minimal import Minimizer
from repro.runs.explain.outputs import OutputSearch
from repro.runs.explain.training import TrainingSearch

LOCATORS: dict[str, type[SymptomLocator]] = {
    "failure": FailureSearch,
    "training": TrainingSearch,
    "output": OutputSearch,
    "time": TimeSearch,
    "memory": MemorySearch,
    "warning": WarningSearch,
}
FEWEST_TRIALS, MOST_TRIALS = 3, 10


def search(sides: Sides, symptoms: Sequence[str], program: str | None, progress: Progress) -> dict[str, Any]:
    """The fields of an Explanation. Of several symptoms, the first that shows and has a place is explained."""
    if may_be_the_compilers(sides.claim.candidate, symptoms, program) and (
        fields := CompilerSearch(sides, program, progress).explain(symptoms)
    ):
        return fields
    if sides.claim.baseline == sides.claim.candidate and "failure" not in symptoms:
        return {"no_place": reason("one_side"), "no_script": reason("no_place")}
    with progress.task("Running both sides"):
        if sides.program.pytest:
            symptoms = sides.choose_test(symptoms)
        screen = _screened(sides, symptoms)
    seen = [symptom for symptom in symptoms if screen.shows(symptom)]
    if "memory" in seen and "time" in seen and not screen.prints_timing():
        # Filling more memory takes more time, and this program does not say that time is its concern.
        seen.insert(seen.index("time"), seen.pop(seen.index("memory")))
    if not seen:
        failure = next((trial.failure for trial in screen.baseline if trial.failure), None)
        why = (
            reason("baseline_fails", failure=str(failure)[:500])
            if failure
            else reason("no_symptom", trials=len(screen.baseline))
        )
        return {"no_place": why, "no_script": reason("no_place")}
    tried: list[tuple[str, SymptomLocator, Located]] = []
    for symptom in seen:
        with progress.task(f"Recording the calls, for {symptom}"):
            finder = LOCATORS[symptom](sides, screen)
            tried.append((symptom, finder, finder.locate()))
        if tried[-1][2].found:
            break
    symptom, finder, located = tried[-1] if tried[-1][2].found else tried[0]
    script: Any = reason("no_place")
    if located.found:
        with progress.task("Writing the minimal script"):
            script = _script(sides, screen, finder, symptom, located.found[0], program)
    return {
        "symptom": symptom,
        "also_seen": [other for other in seen if other != symptom],
        "places": [one.place for one in located.found],
        "no_place": None if located.found else located.no_place,
        "leads": located.leads,
        "parting": located.parting,
        "script" if isinstance(script, MinimalScript) else "no_script": script,
        "remarks": [reason("recorder_fault", fault=fault) for fault in sorted(sides.faults)[:3]],
    }


def _script(
    sides: Sides, screen: Screen, finder: SymptomLocator, symptom: str, found: Found, program: str | None
) -> MinimalScript | Reason:
    if symptom == "training":
        return reason("whole_training")
    is_wrong_value = symptom == "failure" and found.size
    checked = is_wrong_value and Minimizer(sides, OutputSearch(sides, screen), "output", found).failing_script()
    return checked or Minimizer(sides, finder, symptom, found).script(program)


def _screened(sides: Sides, symptoms: Sequence[str]) -> Screen:
    """A failure needs one trial. More than the fewest are run only for a rare failure or an unclear rise."""
    screen = Screen(sides.claim, sides.program)
    for count in range(1, MOST_TRIALS + 1):
        screen.add(*(side.trial for side in sides.both("plain")))
        if any(symptom in symptoms and screen.shows(symptom) for symptom in ("failure", "training")):
            break
        if count < FEWEST_TRIALS or list(symptoms) == ["failure"]:
            continue
        for symptom in symptoms:
            if screen.shows(symptom):
                return screen
            if (
                symptom in ("time", "memory")
                and (rise := screen.rise(symptom))
                and (rise.is_suspected or len(symptoms) == 1)
            ):
                break
        else:
            break
    return screen
