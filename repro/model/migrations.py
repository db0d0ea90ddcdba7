"""Every version of every stored format, and how a file gets from one to the next. See docs/formats.md."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

Document = dict[str, Any]
Step = Callable[[Document], Document]
"""Takes the plain JSON of the version before, and returns that of this version."""


def _keep_first_method(plan: Document) -> Document:
    return plan | {"scenarios": [scenario | {"method": 1} for scenario in plan["scenarios"]]}


def _move_vouched_for(plan: Document) -> Document:
    plan = deepcopy(plan)
    for verification in filter(None, (scenario.get("verification") for scenario in plan["scenarios"])):
        verification["vouched_for"] = verification["understood"].pop("vouched_for", [])
    return plan


def _drop_vouched_for(results: Document) -> Document:
    results = deepcopy(results)
    if answer := results.get("verification"):
        answer["understood"].pop("vouched_for", None)
    return results


def _rename_terms(submission: Document) -> Document:
    return {"options" if key == "terms" else key: value for key, value in submission.items()}


# A version that only adds fields with defaults needs no step. A format's highest version is the one that is written.
STEPS: dict[str, dict[int, list[Step]]] = {
    "plan": {2: [_keep_first_method], 3: [_move_vouched_for]},
    "trial": {2: [], 3: []},
    "obstacle": {2: []},
    "lock": {2: [], 3: []},
    "results": {2: [], 3: [_drop_vouched_for]},
    "manifest": {2: []},
    "history": {2: []},
    "submission": {2: [_rename_terms], 3: []},
    "original": {},
    "explanation": {2: []},
    "triage": {2: []},
}


def current_version(name: str) -> int:
    return max(STEPS[name], default=1)


def migrate(name: str, document: Document, version: int) -> Document:
    for later, steps in sorted(STEPS[name].items()):
        for step in steps if later > version else []:
            document = step(document)
    return document
