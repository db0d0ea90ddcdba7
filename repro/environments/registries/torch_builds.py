"""Find the builds of torch that are exactly what an environment pins, or say what exists instead."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date

from packaging.version import Version

from repro.environments.registries import indexes
from repro.environments.registries.channels import Channels, Unsolvable
from repro.environments.versions import finals, is_series, meets, parse, series_of
from repro.errors import Unavailable
from repro.model.cuda_builds import PYPI_CUDA, row_for
from repro.model.environment import LATEST, EnvironmentSpec

_CONDA_CUDA = re.compile(r"(?:^|_)cuda(?:(\d+)\.(\d+)|(\d+)(\d))")
_CONDA_CPU = re.compile(r"(?:^|_)cpu(?:_|$)")
_CONDA_PYTHON = re.compile(r"py3\.?(\d+)")


@dataclass(frozen=True)
class TorchBuild:
    version: str
    cuda: str | None
    python: str
    conda_build: str | None = None
    """The build string of a conda package."""
    wheel_version: str | None = None
    """The full version of a wheel, such as 1.12.1+cu113."""
    released: date | None = None
    yanked: bool = False

    @property
    def rank(self) -> int:
        """Lower is preferred: MKL is what PyTorch's own builds use."""
        return 2 if self.conda_build is None else int("generic" in self.conda_build)


def conda_builds(channels: Channels) -> Iterator[TorchBuild]:
    for record in channels.records("pytorch"):
        build = str(record.build)
        cuda, python = _CONDA_CUDA.search(build), _CONDA_PYTHON.search(build)
        if python and (cuda or _CONDA_CPU.search(build)):
            yield TorchBuild(
                str(record.version),
                ".".join(filter(None, cuda.groups())) if cuda else None,
                f"3.{python[1]}",
                conda_build=build,
                released=record.timestamp.date() if record.timestamp else None,
            )


def wheel_builds(index: str) -> Iterator[TorchBuild]:
    for wheel in indexes.wheels(index, "torch", yanked=True):
        public, local = wheel.version.public, wheel.version.local
        cuda = row_for(PYPI_CUDA, series_of(public)) if local is None else _cuda_of_suffix(local)
        if cuda or local == "cpu":
            for python in wheel.pythons:
                yield TorchBuild(public, cuda, python, None, str(wheel.version), wheel.uploaded, wheel.yanked)


def _cuda_of_suffix(local: str) -> str | None:
    match = re.fullmatch(r"cu(\d+)(\d)", local)
    return f"{match[1]}.{match[2]}" if match else None


def known_builds(spec: EnvironmentSpec, channels: Channels) -> list[TorchBuild]:
    """Every build in the places that `spec` allows. PyPI has no CPU build for Linux x86-64."""
    if spec.torch_from == "pypi":
        return list(wheel_builds(indexes.PYPI))
    if spec.torch_from == "conda":
        return list(conda_builds(channels))
    if spec.index:
        builds = list(wheel_builds(spec.index))
        return _dated(builds) if spec.as_of and not all(build.released for build in builds) else builds
    builds = list(conda_builds(channels))
    if spec.cuda in PYPI_CUDA.values() and not spec.channels:
        builds += wheel_builds(indexes.PYPI)
    return builds


def _dated(builds: list[TorchBuild]) -> list[TorchBuild]:
    """PyTorch's index gives no upload times. A release reached PyPI on the same day, and a nightly names its day."""
    days = {build.version: build.released for build in wheel_builds(indexes.PYPI)}
    for build in builds:
        if nightly := re.search(r"\.dev(20\d\d[01]\d[0-3]\d)$", build.version):
            days[build.version] = date.fromisoformat(nightly[1])
    return [replace(build, released=build.released or days.get(build.version)) for build in builds]


def has_stated_cuda(build: TorchBuild, spec: EnvironmentSpec) -> bool:
    """PyPI has one wheel of a release, so its CUDA need not be stated."""
    return build.cuda == spec.cuda or (spec.torch_from == "pypi" and spec.cuda is None)


def matching_builds(spec: EnvironmentSpec, channels: Channels) -> list[TorchBuild]:
    """The builds of the one release that `spec` means, for its CUDA and its Python."""
    pin = spec.torch or LATEST
    if spec.torch_from == "pypi":
        _check_pypi_suffix(pin)
    else:
        _check_suffix(pin, spec.cuda)
    known = known_builds(spec, channels)
    builds = [build for build in known if has_stated_cuda(build, spec) and meets(build.version, pin)]
    if pin == LATEST or is_series(pin):
        builds = [build for build in builds if not (spec.as_of and build.released and build.released > spec.as_of)]
        builds = [build for build in builds if not build.yanked]
    if pin == LATEST:
        builds = _newest(builds)
    if not builds:
        if spec.torch_from == "pypi" and not spec.cuda:
            reason = f"PyPI has no wheel of torch {pin} for Linux x86-64. It has: {_listed(b.version for b in known)}."
            raise Unsolvable(reason, "Pin one of those.")
        places = {"pypi": "PyPI", "conda": str(channels), None: spec.index or str(channels)}
        raise _no_release(spec, known, places[spec.torch_from])
    python = None if spec.python in (None, LATEST) else series_of(str(spec.python))
    if suited := [build for build in builds if meets(build.python, python)]:
        return _newest(suited)
    raise Unsolvable(
        f"torch {_newest(builds)[0].version} for {_device(builds[0].cuda)} has no build for Python {spec.python}. "
        f"It has builds for Python {_listed(build.python for build in builds)}.",
        "Pin one of those, or leave `python:` out.",
    )


def _newest(builds: list[TorchBuild]) -> list[TorchBuild]:
    """The newest final release, or failing that the newest nightly."""
    versions = {build.version for build in builds if parse(build.version)}
    newest = max(finals(versions) or versions, key=Version, default=None)
    return [build for build in builds if build.version == newest]


def _check_suffix(pin: str, cuda: str | None) -> None:
    suffix = pin.partition("+")[2]
    if suffix and suffix != ("cu" + cuda.replace(".", "") if cuda else "cpu"):
        meant = _cuda_of_suffix(suffix)
        raise Unavailable(
            f"torch {pin} is not a build for {_device(cuda)}.",
            f"State `cuda: {meant}`." if meant else "Only CPU and CUDA builds resolve; use `image:` or `interpreter:`.",
        )


def _check_pypi_suffix(pin: str) -> None:
    """PyPI's wheel calls itself 2.5.1+cu124, so that is what reports show."""
    release, _, suffix = pin.partition("+")
    if suffix and _cuda_of_suffix(suffix) != (cuda := row_for(PYPI_CUDA, series_of(release))):
        raise Unavailable(
            f"PyPI's wheel of torch {release} is for CUDA {cuda}, so it is not {pin}.",
            f"In place of `torch_from`, state `index: https://download.pytorch.org/whl/{suffix}`.",
        )


def _device(cuda: str | None) -> str:
    return f"CUDA {cuda}" if cuda else "the CPU"


def _listed(versions: Iterable[str]) -> str:
    return ", ".join(finals(versions)) or "none"


def _no_release(spec: EnvironmentSpec, known: list[TorchBuild], place: str) -> Unsolvable:
    pin = spec.torch or LATEST
    same_release = [build for build in known if meets(build.version, pin)]
    devices = ["the CPU"] if any(build.cuda is None for build in same_release) else []
    devices += [f"CUDA {cuda}" for cuda in finals(build.cuda for build in same_release if build.cuda)]
    reason = f"{place} has no torch {pin} for {_device(spec.cuda)}"
    reason += f" as of {spec.as_of}." if spec.as_of and (pin == LATEST or is_series(pin)) else "."
    if devices:
        reason += f" That release is there for {', '.join(devices)}."
    if on_pypi := PYPI_CUDA.get(series_of(pin)):
        reason += f" PyPI's wheels of {series_of(pin)} are for CUDA {on_pypi}."
    reason += f" Releases for {_device(spec.cuda)}: {_listed(b.version for b in known if b.cuda == spec.cuda)}."
    folder = "cu" + spec.cuda.replace(".", "") if spec.cuda else "cpu"
    return Unsolvable(
        reason,
        "Pin one of those, take PyPI's wheel with `torch_from: pypi`, "
        f"or look in PyTorch's own builds: `index: https://download.pytorch.org/whl/{folder}`, "
        "or `channels: [pytorch, nvidia, conda-forge]`.",
    )
