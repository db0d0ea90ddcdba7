"""What differs between two locks, and which of those changes cannot be made without others.

If a package of one end rejects the other end's version of a dependency, then it takes its own version along. Changes
that take each other along are a group. A set of groups that holds all that its members need is an environment whose
requirements are met, so no resolver has to be asked for it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from repro.cancellation import map_in_threads
from repro.environments.locking.releases import only_as_wheels, releases
from repro.environments.locking.requirements import provided_by, requirement
from repro.environments.registries import indexes
from repro.environments.registries.channels import Channels, match_spec
from repro.environments.registries.torch_builds import releases_among
from repro.errors import Unavailable
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock, PipPackage, pypi_name
from repro.model.upgrades import PYTHON, Group, Move
from repro.model.versions import allows, applies, numbers, parse, series

if TYPE_CHECKING:
    import rattler

Ties = Iterator[tuple[str, str]]
"""If the first package is as at some end, the second must be as at that end too."""


def runs_on(wheel: indexes.File, python: str) -> bool:
    return not wheel.tags.isdisjoint(indexes.supported_tags(series(python))) and allows(
        wheel.requires_python or "", python
    )


class _End:
    def __init__(self, lock: Lock) -> None:
        self.lock, self.channels = lock, Channels(lock.spec.channels)
        self.versions = {pypi_name(name): version for name, version in lock.versions().items()}
        self.releases = lock.releases()
        self.python = self.releases[PYTHON]
        self.importable = provided_by(lock.conda) | {wheel.name: wheel.version for wheel in lock.pip}
        self.importable |= {source.name: source.archive.version for source in lock.sources if source.archive}

    @cached_property
    def records(self) -> dict[str, "rattler.RepoDataRecord"]:
        urls = {package.url for package in self.lock.conda}
        found = self.channels.records(*(f"{package.name} =={package.version}" for package in self.lock.conda))
        return {record.name.normalized: record for record in found if record.url in urls}

    @cached_property
    def requires(self) -> dict[str, list[Requirement]]:
        files = [indexes.File(wheel.url, wheel.sha256, wheel.size, has_metadata=True) for wheel in self.lock.pip]
        return dict(
            zip((wheel.name for wheel in self.lock.pip), map_in_threads(indexes.requires, files, 8), strict=True)
        )

    def needs(self, python: str) -> list[tuple[str, Requirement]]:
        """What each wheel requires on this Python, with the extras that are asked of it."""
        asked = [(name, "") for name in self.requires]
        asked += [
            (canonicalize_name(one.name), extra) for one in map(requirement, self.lock.spec.pip) for extra in one.extras
        ]
        found = []
        for name, extra in asked:
            for needed in (one for one in self.requires.get(name, []) if applies(one, python, extra)):
                found.append((name, needed))
                asked += {(canonicalize_name(needed.name), more) for more in needed.extras}.difference(asked)
        return found

    def meets(self, needed: Requirement) -> bool:
        version = self.importable.get(canonicalize_name(needed.name))
        return version is not None and allows(str(needed.specifier), version)

    def meets_conda(self, needed: str, *, if_there: bool) -> bool:
        wanted = match_spec(needed)
        record = self.records.get(str(wanted.name.normalized))
        return wanted.matches(record) if record else if_there


def _conda_ties(own: _End, other: _End) -> Ties:
    for name, record in own.records.items() if own.lock.conda != other.lock.conda else ():
        for texts, if_there in ((record.depends, False), (record.constrains, True)):
            for text in texts:
                if own.meets_conda(text, if_there=if_there) and not other.meets_conda(text, if_there=if_there):
                    yield pypi_name(name), pypi_name(str(match_spec(text).name.normalized))


def _wheel_ties(own: _End, other: _End) -> Ties:
    at_home = own.needs(own.python)
    for name, needed in at_home:
        if own.meets(needed) and not other.meets(needed):
            is_moved = own.versions[name] != other.versions.get(name)
            yield name if is_moved else PYTHON, canonicalize_name(needed.name)
    if series(own.python) == series(other.python):
        return
    for name, needed in own.needs(other.python):
        if (name, needed) not in at_home and not other.meets(needed):
            yield name, PYTHON
    moved = [wheel for wheel in own.lock.pip if wheel.version != other.versions.get(wheel.name)]
    suited = map_in_threads(lambda wheel: _has_build(wheel, own.lock.spec, other.python), moved, 8)
    yield from ((wheel.name, PYTHON) for wheel, suits in zip(moved, suited, strict=True) if not suits)


def _has_build(wheel: PipPackage, spec: EnvironmentSpec, python: str) -> bool:
    places = [index for index in (spec.index, indexes.PYPI) if index and indexes.serves(index, wheel.name)]
    files = (file for index in places for file in indexes.wheels(index, wheel.name, yanked=True))
    return any(file.version == parse(wheel.version) and runs_on(file, python) for file in files)


def _on_the_way(found: Iterable[str], good: str, bad: str) -> list[str]:
    first, last = parse(good.partition("+")[0]), parse(bad.partition("+")[0])
    if not first or not last:
        return []
    low, high = sorted((first, last))
    inside = [
        one for one in releases_among(found) if (release := parse(one)) and low < release < high and "!" not in one
    ]
    return inside if first < last else inside[::-1]


def _releases_between(name: str, good: _End, bad: _End) -> list[str]:
    before, after = good.releases.get(name), bad.releases.get(name)
    if not before or not after or before == after:
        return []
    if name == PYTHON and series(before) != series(after):
        return _on_the_way(
            (f"3.{minor}" for minor in range(max(numbers(before)[1], numbers(after)[1]))), series(before), series(after)
        )
    conda = next((package.name for package in bad.lock.conda if pypi_name(package.name) == name), None)
    with suppress(Unavailable):
        if name == "torch" and bad.lock.spec.torch:
            return _on_the_way([*releases(name, bad.lock.spec)[1], *only_as_wheels(bad.lock.spec)], before, after)
        if any(wheel.name == name for wheel in bad.lock.pip):
            return _on_the_way(releases(name, EnvironmentSpec(pip=[name], index=bad.lock.spec.index))[1], before, after)
        if conda:
            return _on_the_way((str(record.version) for record in bad.channels.records(conda)), before, after)
    return []


def _move(name: str, good: _End, bad: _End) -> Move:
    rebuilt = good.releases.get(name) == bad.releases.get(name)
    before, after = ((end.versions if rebuilt else end.releases).get(name) for end in (good, bad))
    return Move(package=name, good=before, bad=after, rebuilt=rebuilt)


def _reached(names: Sequence[str], needs: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    """All that each one needs, at any remove, with itself."""
    reached = {name: {name} for name in names}
    for name, needed in needs:
        if name in reached and needed in reached:
            reached[name].add(needed)
    for middle in names:
        for name in names:
            if middle in reached[name]:
                reached[name] |= reached[middle]
    return reached


def _in_rank(names: Iterable[str], moves: Mapping[str, Move], bad: _End, ties: set[tuple[str, str]]) -> list[Move]:
    """First the package that a user would name: Python, torch, or one that pins the others."""
    names = set(names)

    def rank(name: str) -> tuple[object, ...]:
        move, is_required = moves[name], any((other, name) in ties for other in names - {name})
        is_plain = move.rebuilt or not (move.good and move.bad)
        return is_plain, name != PYTHON, name != "torch", name not in bad.importable, is_required, name

    return [moves[name] for name in sorted(names, key=rank)]


def groups_between(good_lock: Lock, bad_lock: Lock) -> list[Group]:
    """Each comes after those that it needs."""
    good, bad = _End(good_lock), _End(bad_lock)
    names = sorted(n for n in good.versions.keys() | bad.versions.keys() if good.versions.get(n) != bad.versions.get(n))
    moves = {name: _move(name, good, bad) for name in names}
    old_ties, new_ties = ({*_conda_ties(*ends), *_wheel_ties(*ends)} for ends in ((good, bad), (bad, good)))
    reached = _reached(names, [*new_ties, *(tie[::-1] for tie in old_ties)])
    together = {frozenset(other for other in reached[name] if name in reached[other]) for name in names}
    ranked = [_in_rank(group, moves, bad, new_ties) for group in together]
    ranked.sort(key=lambda group: (len(reached[group[0].package]), group[0].package))

    def with_releases(move: Move) -> Move:
        return move.model_copy(update={"between": _releases_between(move.package, good, bad)})

    def group_of(members: list[Move]) -> Group:
        lead, *others = members
        needed = reached[lead.package] - {lead.package}
        rivals = [
            one
            for one in others
            if lead.package == PYTHON and one.package in bad.importable and one.good and not one.rebuilt
        ]
        return Group(
            moves=[with_releases(lead), *others],
            needs=[number for number, group in enumerate(ranked) if group[0].package in needed],
            rival=with_releases(rivals[0]) if rivals else None,
        )

    return map_in_threads(group_of, ranked, 8)
