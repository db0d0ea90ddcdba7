"""What each symptom's search must do."""

from dataclasses import dataclass, field
from typing import Protocol

from repro.analysis.places.calls import Found
from repro.analysis.places.screen import Screen
from repro.execution.recording import Sides
from repro.model.explanation import Parting, Place
from repro.model.reasons import Reason
from repro.model.traces import Recorded


@dataclass
class Located:
    found: list[Found] = field(default_factory=list)
    no_place: Reason | None = None
    leads: list[Place] = field(default_factory=list)
    parting: Parting | None = None


class SymptomLocator(Protocol):
    def __init__(self, sides: Sides, screen: Screen) -> None: ...

    def locate(self) -> Located:
        """Run the program under the recorder."""

    def shows(self, source: str, found: Found) -> bool:
        """Whether this script, recorded on both sides, has the symptom at the same call."""

    def shows_plainly(self, baseline: Recorded, candidate: Recorded) -> bool:
        """Whether a script's two runs without the recorder show the symptom to a person."""
