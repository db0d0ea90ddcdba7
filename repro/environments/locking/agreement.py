"""Find conda packages and wheels that suit each other. Each resolver sees only its own half."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from packaging.version import Version

from repro.environments.locking.requirements import Resolved, provided_by, pypi_name
from repro.environments.registries.channels import Channels, Unsolvable, match_spec
from repro.model.lock import CondaPackage
from repro.model.versions import finals

SolveConda = Callable[[Sequence[str]], list[CondaPackage]]
"""Takes constraints."""
SolveWheels = Callable[[Sequence[CondaPackage], Mapping[str, Sequence[str]]], Resolved]
"""Takes the conda packages, and for some of them the versions that would do in their place. With none, PyPI's do."""
MOST_ROUNDS = 12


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
    """A pure-Python package that conda only brought along may be PyPI's, in a version that its dependents accept."""
    urls = {package.url for package in conda}
    records = [record for record in channels.records(*(f"{p.name} =={p.version}" for p in conda)) if record.url in urls]
    pure = {record.name.normalized for record in records if record.subdir == "noarch"} - named
    movable = {name: package for name, package in _movable(conda).items() if package.name in pure}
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
