"""A tree's environment: the pins of its side, and what the project's own metadata asks for."""

import re
from collections.abc import Sequence
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from repro.environments.locking.releases import releases
from repro.environments.locking.requirements import pypi_name, requirement
from repro.environments.locking.resolve import remembered
from repro.environments.locking.sources import NOT_BUILT
from repro.environments.projects.project_metadata import FOR_DEVELOPMENT, Project
from repro.environments.projects.trees import Files
from repro.environments.registries.channels import package_name
from repro.errors import BadInput, Unavailable
from repro.model.environment import EnvironmentSpec

_PYTHONS = [f"3.{minor}" for minor in range(6, 30)]
_BUILT_FOR_TORCH = ("torchvision", "torchaudio", "torchtext")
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
    stated: dict[str, Any], needed: list[Requirement], python: str | None, torch: str | None
) -> dict[str, Any]:
    """A pin takes the place of what the project asks of that package. `torch` is another side's pin."""
    if "interpreter" in stated or "image" in stated:
        return stated
    pinned, stated = pinned_names(stated), dict(stated)
    wanted = [(name, one) for one in needed if (name := canonicalize_name(one.name)) not in pinned]
    # As a plain requirement, torch would be PyPI's CUDA build of several gigabytes.
    if "torch" not in pinned and any(name in ("torch", *_BUILT_FOR_TORCH) for name, _ in wanted):
        allowed = ",".join(str(one.specifier) for name, one in wanted if name == "torch" and not one.marker)
        stated["torch"] = (
            torch
            if torch and torch != "latest" and SpecifierSet(allowed).contains(torch)
            else _newest_torch(allowed, stated)
        )
    family = {name for name, _ in wanted if name in _BUILT_FOR_TORCH}
    stated["companions"] = [*stated.get("companions", []), *sorted(family)]
    stated["pip"] = [
        *stated.get("pip", []),
        *sorted({str(one) for name, one in wanted if name not in (*family, "torch")}),
    ]
    if "python" not in stated:
        stated["packages"] = [*stated.get("packages", []), _python_range(python)]
    return stated


def _python_range(required: str | None) -> str:
    try:
        allowed = [series for series in _PYTHONS if any(SpecifierSet(required or "").filter([series, f"{series}.99"]))]
    except InvalidSpecifier as error:
        raise BadInput(f"The project's Python requirement, '{required}', cannot be read.") from error
    if not allowed:
        raise BadInput(f"The project needs Python {required}, and repro needs 3.6 or later.")
    later = _PYTHONS[_PYTHONS.index(allowed[-1]) + 1 :]
    return f"python >={allowed[0]}" + (f",<{later[0]}" if later else "")


def _newest_torch(allowed: str, stated: dict[str, Any]) -> str:
    """It is remembered, like a lock: the next run must not wait for a new environment."""
    where = {key: stated[key] for key in ("cuda", "channels", "index", "torch_from") if key in stated}

    def newest() -> str:
        found = list(SpecifierSet(allowed).filter(releases("torch", EnvironmentSpec(torch="latest", **where))[1]))
        if not found:
            raise BadInput(f"No release of torch meets the project's {allowed}.", "Pin one, as in `.,torch=2.5.1`.")
        return found[-1]

    try:
        return remembered(str, ["newest torch", allowed, where], newest)
    except Unavailable as error:
        raise BadInput(error.reason, error.remedy) from error
