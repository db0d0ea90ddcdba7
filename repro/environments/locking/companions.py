"""`companions:` are taken in the releases that went with an environment's own pins when those were new."""

from collections.abc import Iterator, Sequence
from copy import copy
from datetime import date, timedelta
from typing import TYPE_CHECKING

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from repro.environments.locking.requirements import exact_version, requirement
from repro.environments.registries import indexes
from repro.environments.registries.channels import Channels, match_spec
from repro.environments.registries.torch_builds import TorchBuild
from repro.model.environment import EnvironmentSpec
from repro.model.versions import TORCH_FAMILY, meets, parse

if TYPE_CHECKING:
    import rattler

DAYS_LATER = (7, 90, 365, 2 * 365, 4 * 365)
"""The first allows for the libraries that follow a release of torch. The rest are for a companion that came later."""


def release_day(spec: EnvironmentSpec, torch: TorchBuild | None) -> date | None:
    """When the newest of the exact pins came out. None where no companion depends on it, or nothing is pinned."""
    if spec.as_of or not spec.companions:
        return None
    pins = {needed.name: exact_version(needed) for needed in map(requirement, spec.pip)}
    for stated in map(match_spec, spec.packages):
        pins[str(stated.name.normalized)] = str(stated.version or "").lstrip("=").removesuffix(".*")
    days = [_first_upload(name, version) for name, version in pins.items() if version and parse(version)]
    if torch:
        days.append(_first_upload("torch", torch.version) or torch.released)
    return max(filter(None, days), default=None)


def _first_upload(name: str, version: str) -> date | None:
    files = indexes.files(indexes.PYPI, name)
    return min((f.uploaded for f in files if f.uploaded and f.version and meets(str(f.version), version)), default=None)


def cutoffs(day: date) -> list[date]:
    return [day + timedelta(days) for days in DAYS_LATER]


def python_existed(series: str, day: date) -> bool:
    """Whether packages had wheels for it by then. From 3.9 on a Python comes out each October, and wheels by spring."""
    minor = int(series.split(".")[1])
    return day >= date({6: 2017, 7: 2019}.get(minor, 2012 + minor), 3, 1)


def wanted(spec: EnvironmentSpec, named: set[str], torch: TorchBuild | None) -> Iterator[str]:
    """The companions that no other key names, as requirements."""
    for needed in map(requirement, spec.companions):
        name = canonicalize_name(needed.name)
        if name not in named and not (name == "torch" and (torch or spec.builds_torch)):
            yield new_enough(needed, torch.version) if torch else str(needed)


def new_enough(needed: Requirement, torch: str) -> str:
    """Their first releases accept any torch, so a resolver would fall back on those where the right one is missing."""
    release = Version(torch)
    vision = f"0.{release.minor + (1 if release.major == 1 else 15)}" + (".dev0" if release.is_prerelease else "")
    least = {"torchvision": vision, "torchaudio": "0.4"}.get(canonicalize_name(needed.name))
    bounded = copy(needed)
    if least and release.release >= (1, 4):
        bounded.specifier &= f">={least}"
    return str(bounded)


def is_linked_to_torch(record: "rattler.RepoDataRecord") -> bool:
    return record.subdir != "noarch" and any(depends.split()[0] == "pytorch" for depends in record.depends)


def _is_built_for(record: "rattler.RepoDataRecord", torch: str) -> bool:
    from rattler import Version, VersionSpec

    ranges = (match_spec(depends).version for depends in record.depends if depends.split()[0] == "pytorch")
    return all(VersionSpec(one or "*").matches(Version(torch)) for one in ranges)


def linked_to_torch(requirements: Sequence[str], channels: Channels, torch: str) -> dict[str, str]:
    """The conda spec of each that is compiled against torch. Its wheel would not load beside conda's build of torch.

    Where conda has no build for this release, the solver would fall back on an early one that accepts any torch.
    Outside torch's own family, the wheel is then the better try.
    """
    linked = {}
    for text in requirements:
        needed = requirement(text)
        name = canonicalize_name(needed.name)
        builds = filter(is_linked_to_torch, channels.records(name))
        if any(name in TORCH_FAMILY or _is_built_for(one, torch) for one in builds):
            linked[text] = f"{name} {needed.specifier}".strip()
    return linked


def numpy_limit(day: date) -> list[str]:
    """A conda constraint. The wheels of a day were compiled and tested against the NumPy of that day."""
    released = [w.version for w in indexes.wheels(indexes.PYPI, "numpy") if w.uploaded and w.uploaded <= day]
    newest = max((version for version in released if version and not version.is_prerelease), default=None)
    return [f"numpy <{newest.major}.{newest.minor + 1}"] if newest else []
