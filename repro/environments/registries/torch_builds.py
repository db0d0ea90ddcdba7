"""Find the builds of torch that are exactly what an environment pins, or say what exists instead."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache

from packaging.utils import canonicalize_name

from repro.cancellation import map_in_threads
from repro.environments.registries import indexes
from repro.environments.registries.channels import Channels, Unsolvable
from repro.errors import Unavailable
from repro.model.cuda_builds import cuda_builds, pytorch_folder, pytorch_index
from repro.model.environment import EnvironmentSpec
from repro.model.versions import LATEST, build_of, finals, in_order, is_series, meets, numbers, series

_CONDA_PYTHON = re.compile(r"py3\.?(\d+)")
_CUDA_RUNTIME = re.compile(r"cuda-toolkit|nvidia-cuda-runtime(-cu\d+)?")
_FIRST_TO_REQUIRE_CUDA = (1, 13)


@dataclass(frozen=True)
class TorchBuild:
    version: str
    python: str
    conda_build: str | None = None
    """The build string of a conda package."""
    wheel: indexes.File | None = None
    """One wheel of this version, for any Python."""
    released: date | None = None
    yanked: bool = False

    @property
    def wheel_version(self) -> str | None:
        """The full version of a wheel, such as 1.12.1+cu113."""
        return str(self.wheel.version) if self.wheel else None

    @property
    def cuda(self) -> str | None:
        return _cuda_of(self.wheel) if self.wheel else build_of(self.conda_build or "")[1]

    @property
    def rank(self) -> int:
        """Lower is preferred: MKL is what PyTorch's own builds use."""
        return 2 if self.conda_build is None else int("generic" in self.conda_build)


@cache
def _cuda_of(wheel: indexes.File) -> str | None:
    """PyPI's wheels have no suffix, and require their CUDA. The older ones hold it, and do not say which."""
    release, _, suffix = str(wheel.version).partition("+")
    if suffix:
        return build_of(suffix)[1]
    for needed in indexes.requires(wheel) if numbers(release) >= _FIRST_TO_REQUIRE_CUDA else ():
        if _CUDA_RUNTIME.fullmatch(canonicalize_name(needed.name)):
            for part in needed.specifier:
                if part.operator in ("==", "~=", ">="):
                    return series(part.version)
    return next(iter(cuda_builds(release)), None)


def _conda_builds(channels: Channels) -> Iterator[TorchBuild]:
    for record in channels.records("pytorch"):
        build, day = str(record.build), record.timestamp.date() if record.timestamp else None
        if (python := _CONDA_PYTHON.search(build)) and build_of(build)[0] in ("cpu", "cuda"):
            yield TorchBuild(str(record.version), f"3.{python[1]}", conda_build=build, released=day)


def _wheel_builds(index: str) -> Iterator[TorchBuild]:
    first: dict[str, indexes.File] = {}
    for wheel in indexes.wheels(index, "torch", yanked=True):
        release, _, suffix = str(wheel.version).partition("+")
        if re.fullmatch(r"(cpu|cu\d+)?", suffix):
            one = first.setdefault(str(wheel.version), wheel)
            for python in wheel.pythons:
                yield TorchBuild(release, python, wheel=one, released=wheel.uploaded, yanked=wheel.yanked)


def known_builds(spec: EnvironmentSpec, channels: Channels) -> list[TorchBuild]:
    """Every build in the places that `spec` allows. PyPI has no CPU build for Linux x86-64."""
    if spec.torch_from == "pypi":
        return list(_wheel_builds(indexes.PYPI))
    if spec.index and not spec.torch_from:
        builds = list(_wheel_builds(spec.index))
        return _dated(builds) if spec.as_of and not all(build.released for build in builds) else builds
    also_pypi = spec.cuda and not (spec.channels or spec.torch_from)
    return [*_conda_builds(channels), *(_wheel_builds(indexes.PYPI) if also_pypi else ())]


def _dated(builds: list[TorchBuild]) -> list[TorchBuild]:
    """A release reached PyPI on the day that it reached PyTorch's index, and a nightly names its day."""
    days = {build.version: build.released for build in _wheel_builds(indexes.PYPI)}
    for build in builds:
        if nightly := re.search(r"\.dev(20\d\d[01]\d[0-3]\d)$", build.version):
            days[build.version] = date.fromisoformat(nightly[1])
    return [replace(build, released=build.released or days.get(build.version)) for build in builds]


def for_stated_cuda(builds: Sequence[TorchBuild], spec: EnvironmentSpec) -> list[TorchBuild]:
    """PyPI has one wheel of a release, so its CUDA need not be stated."""
    if spec.torch_from == "pypi" and spec.built_for is None:
        return list(builds)
    map_in_threads(_cuda_of, list({build.wheel for build in builds if build.wheel}), 6)
    return [build for build in builds if build.cuda == spec.built_for]


def matching_builds(spec: EnvironmentSpec, channels: Channels) -> list[TorchBuild]:
    """The builds of the one release that `spec` means, for its CUDA and its Python."""
    pin = spec.torch or LATEST
    _check_suffix(spec)
    known = known_builds(spec, channels)
    builds = for_stated_cuda([build for build in known if meets(build.version, pin)], spec)
    if pin == LATEST or is_series(pin):
        builds = [build for build in builds if not (spec.as_of and build.released and build.released > spec.as_of)]
        builds = [build for build in builds if not build.yanked]
    if pin == LATEST:
        builds = _newest(builds)
    if not builds:
        raise _no_release(spec, known, channels)
    python = None if spec.python in (None, LATEST) else series(str(spec.python))
    if suited := [build for build in builds if meets(build.python, python)]:
        return _newest(suited)
    raise Unsolvable(
        f"torch {_newest(builds)[0].version} for {_device(builds[0].cuda)} has no build for Python {spec.python}. "
        f"It has builds for Python {_listed(build.python for build in builds)}.",
        "Pin one of those, or leave `python:` out.",
    )


def releases_among(versions: Iterable[str]) -> list[str]:
    """The final releases, oldest first. An index of nightlies has none, and its nightlies take their place."""
    found = in_order(versions)
    return finals(found) or found


def _newest(builds: list[TorchBuild]) -> list[TorchBuild]:
    newest = releases_among(build.version for build in builds)[-1:]
    return [build for build in builds if build.version in newest]


def _check_suffix(spec: EnvironmentSpec) -> None:
    """PyPI's wheel calls itself 2.5.1+cu124, so that is what reports show."""
    suffix = (spec.torch or "").partition("+")[2]
    if not suffix or (suffix == pytorch_folder(spec.built_for) and (spec.built_for or not _from_pypi(spec))):
        return
    kind, cuda = build_of(suffix)
    if kind == "cpu" and _from_pypi(spec):
        remedy = f"In place of `torch_from`, state `index: {pytorch_index(None)}`."
        raise Unavailable(f"PyPI's wheel of torch is for CUDA, so it is not {spec.torch}.", remedy)
    raise Unavailable(
        f"torch {spec.torch} is not a build for {_device(spec.cuda)}.",
        f"State `cuda: {cuda}`." if cuda else "Only CPU and CUDA builds resolve; use `image:` or `interpreter:`.",
    )


def _from_pypi(spec: EnvironmentSpec) -> bool:
    return spec.torch_from == "pypi"


def _device(cuda: str | None) -> str:
    return f"CUDA {cuda}" if cuda else "the CPU"


def _listed(versions: Iterable[str]) -> str:
    return ", ".join(finals(versions)) or "none"


def _no_release(spec: EnvironmentSpec, known: list[TorchBuild], channels: Channels) -> Unsolvable:
    pin, device = spec.torch or LATEST, _device(spec.built_for)
    others = releases_among(build.version for build in for_stated_cuda(known, spec))
    if _from_pypi(spec) and not spec.built_for:
        reason = f"PyPI has no wheel of torch {pin} for Linux x86-64. It has: {_listed(others)}."
        return Unsolvable(reason, "Pin one of those.")
    place = "PyPI" if _from_pypi(spec) else channels if spec.torch_from else spec.index or channels
    is_both = any(build.wheel for build in known) and any(build.conda_build for build in known)
    reason = f"{place}{', like PyPI,' * is_both} has no torch {pin} for {device}"
    reason += f" as of {spec.as_of}." if spec.as_of and (pin == LATEST or is_series(pin)) else "."
    if cudas := {build.cuda for build in known if meets(build.version, pin)}:
        devices = [*([None] if None in cudas else []), *finals(filter(None, cudas))]
        reason += f" That release is there for {', '.join(map(_device, devices))}."
    if others and not finals(others):
        reason += f" It keeps only its latest nightlies, now {others[0]} to {others[-1]}."
        return Unsolvable(reason, "Pin one of those, or build that day's commit under `sources:`.")
    return Unsolvable(
        f"{reason} Releases for {device}: {_listed(others)}.",
        "Pin one of those, take PyPI's wheel with `torch_from: pypi`, "
        f"or look in PyTorch's own builds: `index: {pytorch_index(spec.built_for)}`, "
        "or `channels: [pytorch, nvidia, conda-forge]`.",
    )
