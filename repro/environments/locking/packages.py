"""Resolve an environment's Python, torch, conda packages and wheels together. Each resolver sees only its own half."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from packaging.utils import canonicalize_name
from packaging.version import Version

from repro.environments.locking import companions
from repro.environments.locking.requirements import (
    Request,
    Resolved,
    provided_by,
    requirement,
    resolve_requirements,
)
from repro.environments.registries.channels import (
    DEFAULT_CHANNEL,
    GLIBC,
    Channels,
    Unsolvable,
    locked,
    match_spec,
    package_name,
)
from repro.environments.registries.torch_builds import TorchBuild, matching_builds
from repro.model.cuda_builds import row_for
from repro.model.environment import EnvironmentSpec
from repro.model.lock import CondaPackage, Lock, pypi_name
from repro.model.versions import LATEST, TORCH_FAMILY, by_preference, finals, is_series, meets, series

SYSTEM = [f"sysroot_linux-64 {GLIBC}.*", "bash", "coreutils", "grep", "sed"]
SETUPTOOLS = {"0": "setuptools <70", "2.3": "setuptools <76", "2.6": "setuptools <81", "2.9": "setuptools"}
"""One of torch's own time, from each release on. torch's compilers import it, and the older ones pkg_resources too."""
SolveConda = Callable[[Sequence[str]], list[CondaPackage]]
"""Takes constraints."""
SolveWheels = Callable[[Sequence[CondaPackage], Mapping[str, Sequence[str]]], Resolved]
"""Takes the conda packages, and for some of them the versions that would do in their place. With none, PyPI's do."""
MOST_ROUNDS = 12


@dataclass(frozen=True)
class Choice:
    """One way to meet the pins on Python and torch."""

    python: str
    builds: Sequence[TorchBuild] = ()
    day: date | None = None
    """The day whose releases the companions are taken in."""

    @property
    def torch(self) -> TorchBuild | None:
        return self.builds[0] if self.builds else None


def choices(spec: EnvironmentSpec, channels: Channels, prefer: str | None = None) -> list[Choice]:
    """Best first. `prefer` is a Python series to try before the others."""
    builds = matching_builds(spec, channels) if spec.torch or (spec.cuda and not spec.builds_torch) else []
    pythons = _pythons(spec, channels)
    if spec.python == LATEST:
        pythons = [one for one in finals(pythons) if not builds or one in {b.python for b in builds}][-1:]
    day = companions.release_day(spec, builds[0] if builds else None)
    found = [
        Choice(python, [build for build in builds if (build.rank, build.python) == (rank, python)], day)
        for rank in sorted({build.rank for build in builds}) or [0]
        for python in pythons
    ]
    if not (found := [choice for choice in found if choice.builds or not builds]):
        raise Unsolvable(f"{channels} has no Python that torch {spec.torch} was built for.", "Add conda-forge.")
    found = [choice for choice in found if not day or companions.python_existed(choice.python, day)] or found
    return sorted(found, key=lambda choice: choice.python != prefer)


def _pythons(spec: EnvironmentSpec, channels: Channels) -> list[str]:
    versions = {str(record.version) for record in channels.records("python >=3.6")}
    if found := [version for version in finals(versions) if meets(version, spec.python)]:
        return by_preference(map(series, found))
    near = [version for version in finals(versions) if series(version) == series(spec.python or "")]
    listed = ", ".join(near or finals(map(series, versions))) or "none"
    raise Unsolvable(
        f"{channels} has no Python {spec.python or ''}. It has: {listed}.",
        "Pin one of those, or name a channel that has it under `channels:`.",
    )


def resolve_packages(spec: EnvironmentSpec, like: Lock | None = None) -> Lock:
    """A lock without its git sources and images. What `like` holds stays wherever it can."""
    channels = Channels(spec.channels)
    found = choices(spec, channels, series(like.versions().get("python", "")) if like else None)
    lock = _resolve_at_best_day(spec, found, channels, like or Lock(spec=spec))
    system = [] if spec.base else (like and like.system) or _solve_system(spec, channels)
    return lock.model_copy(update={"system": system})


def _solve_system(spec: EnvironmentSpec, channels: Channels) -> list[CondaPackage]:
    """What a build image compiled needs that image's glibc or a later one, so the root then has the newest."""
    if any(source.build.image for source in spec.sources.values()):
        for glibc in finals(str(record.version) for record in channels.records("sysroot_linux-64"))[::-1]:
            with suppress(Unsolvable):
                return locked(channels.solve([f"sysroot_linux-64 {glibc}.*", *SYSTEM[1:]]))
    return solve_tools(SYSTEM, channels)


def _resolve_at_best_day(spec: EnvironmentSpec, found: list[Choice], channels: Channels, like: Lock) -> Lock:
    def resolve(cutoff: date | None) -> Lock:
        failures = []
        for choice in found:
            try:
                return _resolve_choice(spec, choice, channels, like, cutoff)
            except Unsolvable as failure:
                failures.append(failure)
        raise failures[0]

    if not found[0].day:
        return resolve(None)
    first, *later = companions.cutoffs(found[0].day)
    with suppress(Unsolvable):
        return resolve(first)
    undated = resolve(None)  # Pins that can never be met are refused here, without trying each day.
    for cutoff in later:
        with suppress(Unsolvable):
            return resolve(cutoff)
    return undated


def _resolve_choice(spec: EnvironmentSpec, choice: Choice, channels: Channels, like: Lock, cutoff: date | None) -> Lock:
    specs, wheels = _wanted(spec, choice, channels)
    from_elsewhere = spec.builds_torch or bool(choice.torch and choice.torch.wheel_version)
    dated = companions.numpy_limit(cutoff) if cutoff and spec.torch_from != "pypi" and choice.torch else []
    kept = [*like.pip, *(source.archive for source in like.sources if source.archive)]

    def solve_conda(constraints: Sequence[str]) -> list[CondaPackage]:
        conda = _solve_conda(spec, specs, [*dated, *constraints], channels, like)
        if from_elsewhere and "torch" in provided_by(conda):
            raise Unsolvable(
                "A conda package brings conda's torch, and this environment's torch comes from elsewhere.",
                "Move the packages that need torch from `packages:` to `pip:`.",
            )
        return conda

    def solve_wheels(conda: Sequence[CondaPackage], others: Mapping[str, Sequence[str]]) -> Resolved:
        versions = provided_by(conda) | ({"torch": "99"} if spec.builds_torch else {})  # 99 keeps PyPI's torch out.
        provided = {name: allowed for name in versions if (allowed := others.get(name, [versions[name]]))}
        preferred = {package.name: package.version for package in kept} | {name: versions[name] for name in others}
        python = next(package.version for package in conda if package.name == "python")
        request = Request(
            wheels, python, provided, spec.index, spec.as_of or cutoff, preferred, spec.constraints, builds=True
        )
        return resolve_requirements(request)

    conda, resolved = agree(solve_conda, solve_wheels, channels, set(map(package_name, spec.packages)))
    return Lock(spec=spec, conda=conda, pip=resolved.wheels, sources=resolved.archives)


def _solve_conda(
    spec: EnvironmentSpec, specs: list[str], constraints: list[str], channels: Channels, like: Lock
) -> list[CondaPackage]:
    def solve(wanted: list[str], limits: list[str], keep: Sequence[CondaPackage]) -> list[CondaPackage]:
        return locked(channels.solve(wanted, constraints=limits, cuda=spec.cuda, as_of=spec.as_of, keep=keep))

    if spec.cuda is None:
        return solve(specs, constraints, like.conda)
    limits = [*constraints, f"cuda-version {spec.cuda}.*", f"cudatoolkit {spec.cuda}.*"]
    try:
        conda = solve(specs, limits, like.conda)
    except Unsolvable:  # The pin is on torch's build, which also runs on later libraries of its major version.
        limits = constraints
        conda = solve(specs, limits, like.conda)
    # conda's Triton compiles its launcher against cuda.h on first use, and does not bring it. Its wheel does.
    names = {package.name for package in conda}
    if {"triton", "cuda-cudart"} <= names and "cuda-cudart-dev" not in names:
        return solve([*specs, "cuda-cudart-dev"], limits, [*conda, *like.conda])
    return conda


def _wanted(spec: EnvironmentSpec, choice: Choice, channels: Channels) -> tuple[list[str], list[str]]:
    """The conda specs and the pip requirements: those that are stated, and what torch is of no use without."""
    torch = choice.torch
    named = {*map(pypi_name, map(package_name, spec.packages)), *map(canonicalize_name, spec.sources)}
    named |= {canonicalize_name(requirement(text).name) for text in spec.pip}
    added = list(companions.wanted(spec, named, torch))
    family = [text for text in spec.pip if canonicalize_name(requirement(text).name) in TORCH_FAMILY]
    is_condas = torch and torch.conda_build
    linked = companions.linked_to_torch([*added, *family], channels, torch.version) if torch and is_condas else {}
    specs = [*_python_and_torch(spec, choice), *spec.packages, *linked.values()]
    wheels = [f"torch=={torch.wheel_version}"] if torch and torch.wheel_version else []
    wheels += [text for text in (*spec.pip, *added) if text not in linked]
    if torch or spec.builds_torch:
        if "numpy" not in named:  # torch before 2.3 was compiled against NumPy 1.
            numpy = "numpy <2" if torch and Version(torch.version).release < (2, 3) else "numpy"
            (wheels if spec.torch_from == "pypi" else specs).append(numpy)
        if "setuptools" not in named and channels.records("setuptools"):
            # The oldest suits a torch from source of any date. Its build gets a newer one if it asks for that.
            setuptools = row_for(SETUPTOOLS, series(torch.version) if torch else "0") or "setuptools"
            # conda-forge offers Python 3.7 releases of it that need 3.8.
            (wheels if choice.python in ("3.6", "3.7") else specs).append(setuptools)
    # Wheels expect it of the system, and an image has no system. conda's torch brings it, and so keeps its image.
    if (wheels or spec.sources) and not (torch and torch.conda_build) and channels.records("libstdcxx-ng"):
        specs.append("libstdcxx-ng")
    if spec.cuda and spec.builds_torch and not spec.base:
        libraries = ["cuda-libraries", "cuda-cupti", "cuda-nvtx"]
        specs += ["cudnn", *(libraries if Version(spec.cuda).major >= 12 else ["cudatoolkit"])]
    return specs, wheels


def _python_and_torch(spec: EnvironmentSpec, choice: Choice) -> Iterator[str]:
    exact = spec.python and spec.python != LATEST and not is_series(spec.python)
    yield f"python =={spec.python}" if exact else f"python {choice.python}.*"
    if builds := sorted({re.escape(build.conda_build) for build in choice.builds if build.conda_build}):
        yield f'pytorch[version="=={choice.builds[0].version}", build="^({"|".join(builds)})$"]'


def solve_tools(specs: Sequence[str], channels: Channels, constraints: Sequence[str] = ()) -> list[CondaPackage]:
    """Our own tools come from the environment's channels, which may be a mirror, or else from conda-forge."""
    try:
        return locked(channels.solve(specs, constraints=constraints))
    except Unsolvable:
        if channels.names == [DEFAULT_CHANNEL]:
            raise
        return locked(Channels().solve(specs, constraints=constraints))


def agree(
    solve_conda: SolveConda, solve_wheels: SolveWheels, channels: Channels, named: set[str]
) -> tuple[list[CondaPackage], Resolved]:
    """conda's newest packages if the wheels accept them, or else others of conda's. `named` must come from conda."""
    conda = solve_conda([])
    try:
        return conda, solve_wheels(conda, {})
    except Unsolvable:
        with suppress(Unsolvable):
            if found := _with_other_versions(conda, solve_conda, solve_wheels, channels):
                return found
        with suppress(Unsolvable):
            if found := _with_wheels_instead(conda, solve_wheels, channels, named):
                return found
        raise


def _movable(conda: Sequence[CondaPackage]) -> dict[str, CondaPackage]:
    provided = provided_by(conda)
    return {pypi_name(p.name): p for p in conda if pypi_name(p.name) in provided and p.name != "pytorch"}


def _with_other_versions(
    conda: list[CondaPackage], solve_conda: SolveConda, solve_wheels: SolveWheels, channels: Channels
) -> tuple[list[CondaPackage], Resolved] | None:
    """uv chooses among the versions that the channels list. Those that conda then cannot give are struck off."""
    offered: dict[str, list[str]] = {}
    limits: dict[str, str] = {}
    for _ in range(MOST_ROUNDS):
        movable = _movable(conda)
        for name, package in movable.items():
            if name not in offered:
                offered[name] = finals(str(record.version) for record in channels.records(package.name))
        resolved = solve_wheels(conda, {name: [package.version, *offered[name]] for name, package in movable.items()})
        moved = {n: v for n, v in resolved.chosen.items() if n in movable and Version(v) != Version(movable[n].version)}
        if not moved:
            return conda, resolved
        for name, version in moved.items():
            limit, reached = {name: f"{movable[name].name} <={version}"}, Version("0")
            with suppress(Unsolvable):
                conda = solve_conda(list((limits | limit).values()))
                limits |= limit
                reached = Version(provided_by(conda).get(name, version))
            offered[name] = [other for other in offered[name] if not reached < Version(other) <= Version(version)]
    return None


def _with_wheels_instead(
    conda: list[CondaPackage], solve_wheels: SolveWheels, channels: Channels, named: set[str]
) -> tuple[list[CondaPackage], Resolved] | None:
    """A package that conda only brought along may be PyPI's, in a version that its dependents accept."""
    urls = {package.url for package in conda}
    records = [record for record in channels.records(*(f"{p.name} =={p.version}" for p in conda)) if record.url in urls]
    free_to_go = {one.name.normalized for one in records if not companions.is_linked_to_torch(one)} - named
    movable = {name: package for name, package in _movable(conda).items() if package.name in free_to_go}
    if not movable:
        return None
    free = solve_wheels(conda, dict.fromkeys(movable, ()))
    replaced = {
        movable[wheel.name].name
        for wheel in free.wheels
        if wheel.name in movable and Version(wheel.version) != Version(movable[wheel.name].version)
    }
    kept = [package for package in conda if package.name not in replaced]
    resolved = solve_wheels(kept, {})
    versions = {wheel.name: wheel.version for wheel in resolved.wheels}
    for record in (record for record in records if record.name.normalized not in replaced):
        for needed in map(match_spec, record.depends):
            name = str(needed.name.normalized)
            if name in replaced and not _accepts(needed.version, versions.get(pypi_name(name))):
                return None
    return kept, resolved


def _accepts(wanted: str | None, version: str | None) -> bool:
    import rattler

    return version is not None and rattler.VersionSpec(wanted or "*").matches(rattler.Version(version))
