"""A tree's environment: the pins of its side, and what the project's own metadata asks for."""

import re
from collections.abc import Sequence
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from repro.environments.locking.requirements import pypi_name, requirement
from repro.environments.locking.sources import NOT_BUILT
from repro.environments.locking.torch_choice import Stated, with_wheels
from repro.environments.projects.project_metadata import FOR_DEVELOPMENT, Project
from repro.environments.projects.trees import Files
from repro.environments.registries.channels import package_name
from repro.errors import BadInput
from repro.model.versions import PYTHONS, in_order, numbers, pythons_for

_CONFIGURATION = ("pyproject.toml", "setup.cfg", "pytest.ini", "tox.ini")
_PLUGINS = {
    "pytest-benchmark": r"--benchmark-|def test\w*\([^)]*\bbenchmark\b",
    "pytest-cov": r"--cov\b",
    "pytest-timeout": r"--timeout\b",
    "pytest-xdist": r"(?m)(^|addopts.*)(-n\s*(auto|\d)|--numprocesses)",
}
"""Plugins without which pytest would refuse the command or the tests, and what shows their use."""


def requirements_of_tests(project: Project, files: Files, pytest: Sequence[str] | None) -> list[Requirement]:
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
    stated = {canonicalize_name(one.name) for one in needed}
    return needed + [Requirement(name) for name in ("pytest", *used) if name not in stated]


def lacks_torch(needed: list[Requirement], files: Files) -> bool:
    """Many projects leave torch out of their metadata, so that their users choose its build."""
    if any(canonicalize_name(one.name) == "torch" for one in needed):
        return False
    own = (blob for path, blob in files.items() if path.endswith(".py") and not path.startswith(NOT_BUILT))
    return any(b"torch" in blob.content and re.search(rb"(?m)^(import|from) torch\b", blob.content) for blob in own)


def pinned_names(stated: dict[str, Any]) -> set[str]:
    names = {pypi_name(package_name(text)) for text in stated.get("packages", [])}
    names |= {
        canonicalize_name(requirement(text).name) for key in ("pip", "companions") for text in stated.get(key, [])
    }
    return names | set(map(canonicalize_name, stated.get("sources", {}))) | ({"torch"} if "torch" in stated else set())


def with_requirements(
    stated: Stated,
    needed: list[Requirement],
    python: str | None,
    torch: str | None,
    build: str | None = None,
    *,
    offline: bool = False,
) -> Stated:
    """A pin takes the place of what the project asks of that package. `torch` is another side's pin."""
    if "interpreter" in stated or "image" in stated:
        return stated
    pinned, stated, pythons = pinned_names(stated), dict(stated), pythons_for(python)
    if not pythons:
        raise BadInput(f"The project needs Python {python}, and repro knows only 3.6 and later.")
    if "python" not in stated:
        first, *_, last = in_order(pythons) * 2
        below = "" if last == PYTHONS[-1] else f",<3.{numbers(last)[1] + 1}"
        stated["packages"] = [*stated.get("packages", []), f"python >={first}{below}"]
    return with_wheels(
        stated,
        [one for one in needed if canonicalize_name(one.name) not in pinned],
        pythons,
        torch,
        build,
        offline=offline,
    )
