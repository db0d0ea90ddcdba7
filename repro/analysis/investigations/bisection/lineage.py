"""Versions and their ancestors, and the search for the first that has a change. Sets of versions are bit masks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from repro.model.plan import Version


def members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


@dataclass(frozen=True)
class Step:
    before: str
    to: int
    between: list[int]
    """Versions that could not be judged, any of which may be the first."""


class Lineage:
    """Releases are a line; commits are a graph, and the search goes into a merged branch like any other."""

    def __init__(self, versions: Sequence[Version]) -> None:
        self.versions = versions
        self.index = {version.label: number for number, version in enumerate(versions)}
        self.ancestors: list[int] = []
        """Each version is among its own."""
        for number in range(len(versions)):
            mask = 1 << number
            for parent in self.parents(number):
                mask |= self.ancestors[self.index[parent]] if parent in self.index else 0
            self.ancestors.append(mask)

    def parents(self, number: int) -> list[str]:
        stated = self.versions[number].parents
        if stated is not None:
            return stated
        return [self.versions[number - 1].label] if number else []

    def unjudged(self, step: Step) -> list[str]:
        """Any of these may be the first with the change."""
        versions = (self.versions[number] for number in (*step.between, step.to))
        return [label for one in versions for label in (*one.passed_over, one.label)][:-1]

    def descendants(self, number: int) -> int:
        return sum(1 << other for other, mask in enumerate(self.ancestors) if mask >> number & 1)

    def first_with(self, near: int, far: int, has: Callable[[int], bool | None], among: int = -1) -> Step:
        """`near` lacks the change and `far` has it. `has` gives None for a version that cannot be judged."""
        suspects = self.ancestors[far] & ~self.ancestors[near] & among
        without, skipped = 1 << near, 0
        while untried := suspects & ~skipped & ~(1 << far):
            count = suspects.bit_count()
            pick = min(members(untried), key=lambda n: abs(2 * (self.ancestors[n] & suspects).bit_count() - count))
            answer = has(pick)
            if answer is None:
                skipped |= 1 << pick
            elif answer:
                far, suspects = pick, suspects & self.ancestors[pick]
            else:
                without, suspects = without | 1 << pick, suspects & ~self.ancestors[pick]
        between = [number for number in members(suspects) if number != far]
        parents = self.parents(min([far, *between]))
        measured = [parent for parent in parents if parent in self.index and without >> self.index[parent] & 1]
        return Step((measured or parents or [self.versions[near].label])[0], far, between)
