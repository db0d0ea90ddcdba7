"""The lock of an environment that has some packages as one lock has them, and the rest as another."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from repro.environments.locking.locks import resolve_like
from repro.environments.locking.moves import runs_on
from repro.environments.locking.requirements import Request, provided_by, resolve_requirements
from repro.environments.registries.channels import Unsolvable, package_name
from repro.environments.registries.indexes import File
from repro.model.environment import EnvironmentSpec
from repro.model.lock import CondaPackage, Lock, LockedSource, PipPackage, pypi_name
from repro.model.upgrades import PYTHON, Mix, Upgrade

P = TypeVar("P", CondaPackage, PipPackage, LockedSource)


def mixed_lock(upgrade: Upgrade, mix: Mix, good: Lock, bad: Lock, *, offline: bool = False) -> Lock:
    """It is put together from the two locks. Only a release or a build that neither has takes a resolver."""
    moved = {move.package: mix.groups >> n & 1 for n, group in enumerate(upgrade.groups) for move in group.moves}

    def end_of(name: str) -> Lock:
        """What has one version at both ends may still be built for its Python."""
        return bad if moved.get(pypi_name(name), moved.get(PYTHON)) else good

    def taken(part: Callable[[Lock], Sequence[P]]) -> list[P]:
        ends = (end_of(PYTHON), good if end_of(PYTHON) is bad else bad)
        return [package for end in ends for package in part(end) if end_of(package.name) is end]

    conda = sorted(taken(lambda end: end.conda), key=lambda package: package.name)
    supplied = end_of(PYTHON).supplied or bad.supplied or good.supplied
    parts = {
        "conda": conda,
        "pip": sorted(taken(lambda end: end.pip), key=lambda package: package.name),
        "sources": taken(lambda end: end.sources),
        "supplied": [one for one in supplied if one.name not in {package.name for package in conda}],
        "toolchain": end_of(PYTHON).toolchain or bad.toolchain or good.toolchain,
        "images": end_of("(image)").images,
        "mixed": True,
    }
    lock = end_of(PYTHON).model_copy(update=parts)
    stated = end_of("torch").spec.model_copy(update={"base": end_of("(image)").spec.base})
    python = lock.releases()[PYTHON]
    if not mix.releases and all(runs_on(File(wheel.url), python) for wheel in lock.pip):
        return lock.model_copy(update={"spec": _spec_of(lock, stated, {})})
    return _resolved(lock, stated, dict(mix.releases), (good, bad), offline).model_copy(update={"mixed": True})


def _resolved(
    lock: Lock, stated: EnvironmentSpec, pins: Mapping[str, str], ends: Sequence[Lock], offline: bool
) -> Lock:
    """All else stays where it can. A dependency that it lacks is preferred as an end has it."""
    there = lock.releases()
    absent = {package.name: package for end in ends for package in end.pip if package.name not in there}
    like = lock.model_copy(update={"pip": [*absent.values(), *lock.pip], "spec": stated})
    wheels = {wheel.name for wheel in lock.pip}
    # conda's solver is the slower by far, and most releases need nothing of it.
    if wheels.issuperset(pins) and not (offline or "torch" in pins or any(one.archive for one in lock.sources)):
        spec, provided = _spec_of(lock, stated, pins), {name: [one] for name, one in provided_by(lock.conda).items()}
        wanted = [*spec.pip, *([f"torch=={there['torch']}"] if "torch" in wheels else [])]
        preferred = {wheel.name: wheel.version for wheel in like.pip}
        with suppress(Unsolvable):
            found = resolve_requirements(Request(wanted, there[PYTHON], provided, spec.index, preferred=preferred))
            return lock.model_copy(update={"pip": found.wheels, "spec": spec})
    try:
        return resolve_like(_spec_of(lock, stated, pins, exact=True), like, offline=offline)
    except Unsolvable:
        return resolve_like(_spec_of(lock, stated, pins), like, offline=offline)


def _spec_of(lock: Lock, stated: EnvironmentSpec, pins: Mapping[str, str], *, exact: bool = False) -> EnvironmentSpec:
    """It names every Python package of the lock. With `exact`, conda's may change only their builds."""
    there = lock.releases() | dict(pins)
    apart = {PYTHON, *(["torch"] if stated.torch else [])}
    named = {*provided_by(lock.conda), *(pypi_name(package_name(text)) for text in stated.packages), *pins} - apart
    archives = [source.name for source in lock.sources if source.archive]
    wheels = [*(wheel.name for wheel in lock.pip), *archives]
    # A resolver leaves a preferred release that has no wheel for a later one that has.
    held = {*pins, *archives}
    conda = {pypi_name(package.name): package.name for package in lock.conda}
    changes = {
        "python": there[PYTHON],
        "torch": there.get("torch") if stated.torch else None,
        "packages": [
            conda[name] + (f" =={there[name]}" if exact or name in pins else "")
            for name in sorted(named & conda.keys() - set(wheels))
        ],
        "pip": [name + (f"=={there[name]}" if name in held else "") for name in wheels if name not in apart],
        "constraints": [],
        "companions": [],
        "as_of": None,
    }
    return stated.model_copy(update=changes)
