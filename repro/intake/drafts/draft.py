"""What `import` and `triage` propose: entries for a matrix, and a script to fill in."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from repro.errors import BadInput
from repro.model.base import NAME_PATTERN
from repro.model.environment import EnvironmentSpec
from repro.model.matrix import Scenario


@dataclass
class Draft:
    name: str
    comment: str = ""
    """Goes above the first scenario."""
    script: str = ""
    known: Mapping[str, EnvironmentSpec] = field(default_factory=dict)
    """The environments of the matrix that this joins."""
    environments: dict[str, EnvironmentSpec] = field(default_factory=dict)
    scenarios: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def script_path(self) -> str:
        # The suffix keeps a report saved as torch.txt from making a script that hides torch.
        return f"scenarios/{re.sub(r'[^0-9A-Za-z]+', '_', self.name)}_scenario.py"

    def add_environment(self, name: str, spec: EnvironmentSpec) -> str:
        """The name under which `spec` can be used. One that is there already is not added again."""
        taken = {**self.known, **self.environments}
        if same := next((other for other, stated in taken.items() if stated == spec), None):
            return same
        names = (name if number == 1 else f"{name}-{number}" for number in range(1, len(taken) + 2))
        free = next(candidate for candidate in names if candidate not in taken)
        self.environments[free] = spec
        return free

    def add_scenario(self, name: str, **stated: Any) -> None:
        scenario = {"script": self.script_path} | {key: value for key, value in stated.items() if value}
        Scenario.model_validate(scenario)
        self.scenarios[name] = scenario


def choose_name(typed: str | None, file: str, fallback: str) -> str:
    """The name that was asked for, or else one made from the file's."""
    if typed is not None:
        if not re.fullmatch(NAME_PATTERN, typed) or len(typed) > 80:
            raise BadInput(f"--name: '{typed}' is not a valid name.", "Use up to 80 letters, digits and . _ + -")
        return typed
    stem = unicodedata.normalize("NFKD", Path(file).stem).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", stem.lower()))[:60].strip("-") or fallback
