"""What differs between two environments, and the environments that mix them. Sets of groups are bit masks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from pydantic import model_validator

from repro.model.base import LONGEST_NAME, Name, Record

PYTHON = "python"
_MIX = "@mix-"


class Move(Record):
    """One package that differs. A version is None at the end that lacks the package."""

    package: str
    good: str | None
    bad: str | None
    between: list[str] = []
    """Its releases on the way from `good` to `bad`."""
    rebuilt: bool = False
    """Both ends have one release, in two builds."""


class Group(Record):
    """Packages that can only move together. The one that the others follow is first."""

    moves: list[Move]
    needs: list[int] = []
    """The groups that must move before it."""
    rival: Move | None = None
    """A package that the locks tie to Python, and that may have builds for both Pythons."""


@dataclass(frozen=True)
class Mix:
    """The good end with some groups moved, and then some packages at a release of their own."""

    groups: int
    releases: tuple[tuple[str, str], ...] = ()

    def at(self, package: str, release: str) -> Self:
        return replace(self, releases=tuple(sorted((dict(self.releases) | {package: release}).items())))


class Upgrade(Record):
    """The question of which package. The scenario's claim sets the bad end against the good one."""

    good: str
    bad: str
    """As typed."""
    locked: tuple[Name, Name]
    """The environments whose locks are mixed: the ends, or locked copies of ends that are used as they are."""
    groups: list[Group]
    """Each comes after those that it needs, so the first few always make an environment."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for number, group in enumerate(self.groups):
            if not group.moves or not all(0 <= needed < number for needed in group.needs):
                raise ValueError(f"group {number} is empty, or needs one that does not come before it")
        return self

    @property
    def moves(self) -> list[Move]:
        return [move for group in self.groups for move in group.moves]

    @property
    def everything(self) -> int:
        return (1 << len(self.groups)) - 1

    def with_needs(self, numbers: Iterable[int]) -> int:
        mask = sum(1 << number for number in set(numbers))
        for number in reversed(range(len(self.groups))):
            if mask >> number & 1:
                mask |= sum(1 << needed for needed in set(self.groups[number].needs))
        return mask

    def without(self, mask: int, numbers: Iterable[int]) -> int:
        """Less these groups, and less all that need them."""
        gone = set(numbers)
        for number, group in enumerate(self.groups):
            if not gone.isdisjoint(group.needs):
                gone.add(number)
        return mask & ~sum(1 << number for number in gone)

    def name_of(self, mix: Mix) -> str:
        """Up to its first @ it is a planned environment's, which says where it runs."""
        if not mix.releases and mix.groups in (0, self.everything):
            return self.locked[bool(mix.groups)]
        stem, packages = f"{self.locked[0]}{_MIX}{mix.groups:x}", [move.package for move in self.moves]
        name = stem + "".join(f"@{package}={release}" for package, release in mix.releases)
        if len(name) > LONGEST_NAME:
            name = stem + "".join(f"@={packages.index(package)}={release}" for package, release in mix.releases)
        return name

    def mix_of(self, name: str) -> Mix | None:
        if not name.startswith(stem := self.locked[0] + _MIX):
            return None
        mask, *pins = name.removeprefix(stem).split("@")
        mix = Mix(int(mask, 16))
        for package, _, release in (pin.rpartition("=") for pin in pins):
            mix = mix.at(self.moves[int(package[1:])].package if package.startswith("=") else package, release)
        return mix
