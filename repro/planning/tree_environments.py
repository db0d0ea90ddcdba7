"""A tree's environment: the pins of its side, and what the project's own metadata asks for."""

import re
from collections.abc import Sequence
from dataclasses import replace

from repro.environments.locking.sources import NOT_BUILT
from repro.environments.locking.torch_choice import Stated
from repro.environments.projects.trees import Files
from repro.intake.pin_files import FOR_DEVELOPMENT, Pin, Pins
from repro.planning.stated_pins import with_stated_pins

_CONFIGURATION = ("pyproject.toml", "setup.cfg", "pytest.ini", "tox.ini")
_PLUGINS = {
    "pytest-benchmark": r"--benchmark-|def test\w*\([^)]*\bbenchmark\b",
    "pytest-cov": r"--cov\b",
    "pytest-timeout": r"--timeout\b",
    "pytest-xdist": r"(?m)(^|addopts.*)(-n\s*(auto|\d)|--numprocesses)",
}
"""Plugins without which pytest would refuse the command or the tests, and what shows their use."""


def requirements_of_tests(project: Pins, files: Files, pytest: Sequence[str] | None) -> list[Pin]:
    """`pytest` is the command, if it is pytest."""
    extras = [name for name in project.for_tests() if pytest or name not in FOR_DEVELOPMENT]
    needed = project.requirements(extras, own=False)
    if not pytest:
        return needed
    texts = [
        f"addopts {' '.join(pytest)}",
        *(
            blob.text
            for path, blob in files.items()
            if "test" in path and path.endswith(".py") and b"benchmark" in blob.content
        ),
    ]
    texts += [
        found
        for name in _CONFIGURATION
        if name in files
        for found in re.findall(r"addopts.*(?:\n[ \t].*)*", files[name].text)
    ]
    used = [name for name, pattern in _PLUGINS.items() if any(re.search(pattern, text) for text in texts)]
    stated = {one.name for one in needed}
    return needed + [Pin(name) for name in ("pytest", *used) if name not in stated]


def lacks_torch(needed: list[Pin], files: Files) -> bool:
    """Many projects leave torch out of their metadata, so that their users choose its build."""
    if any(one.name == "torch" for one in needed):
        return False
    own = (blob for path, blob in files.items() if path.endswith(".py") and not path.startswith(NOT_BUILT))
    return any(b"torch" in blob.content and re.search(rb"(?m)^(import|from) torch\b", blob.content) for blob in own)


def with_requirements(
    stated: Stated, project: Pins, needed: list[Pin], origin: str, offline: bool, torch: str | None = None
) -> tuple[Stated, list[str]]:
    """`stated` with what the project needs, and remarks. An environment that is used as it is gets nothing."""
    if "interpreter" in stated or "image" in stated:
        return stated, []
    python = [] if any(pin.name == "python" for pin in needed) else [Pin("python")]
    return with_stated_pins(stated, replace(project, pins=[*python, *needed]), origin, offline, torch)
