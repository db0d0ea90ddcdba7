"""Look for a good release where a report names none: ever further back, then by halves, and then at the newest."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

from repro.model.plan import Version
from repro.model.results import BisectionResult, ClaimResult, Newest, Skipped, Transition, VersionResult

State = Literal["good", "bad", "skipped", "untried"]
MOST_SKIPPED = 3
"""Further back than this many series that cannot run the script, none will."""


class _Open(Exception):
    """The next version needs more trials."""


class Search:
    def __init__(self, versions: Sequence[Version], bad: int, judge: Callable[[Version], VersionResult]) -> None:
        """`judge` gives the state "untried" while it waits for trials."""
        self._versions, self._bad, self._judge = versions, bad, judge
        self.tried: dict[int, VersionResult] = {}
        self.transitions: list[Transition] = []
        self.good: Version | None = None
        self.finished = False

    def run(self) -> None:
        try:
            if (good := self._go_back()) is not None:
                self.good = self._versions[good]
                self._narrow(
                    good,
                    min([self._bad, *(i for i in self.tried if i > good and self.tried[i].state == "bad")]),
                    "broke",
                )
            newest = len(self._versions) - 1
            if newest > self._bad and self._state(newest) == "good":
                self._narrow(self._bad, newest, "fixed")
            self.finished = True
        except _Open:
            pass

    def _state(self, index: int) -> State:
        if index not in self.tried:
            if (found := self._judge(self._versions[index])).state == "untried":
                raise _Open
            self.tried[index] = found
        return self.tried[index].state

    def _go_back(self) -> int | None:
        """The release just before, and then the last release of the series 1, 2, 4, ... back."""
        series = {
            tuple(re.findall(r"\d+", one.label)[:2]): index for index, one in enumerate(self._versions[: self._bad])
        }
        lasts = sorted(series.values(), reverse=True)
        steps = [0, *(2**power for power in range(len(lasts).bit_length())), len(lasts) - 1]
        skipped = 0
        for index in dict.fromkeys(lasts[step] for step in steps if 0 <= step < len(lasts)):
            if (state := self._state(index)) == "good":
                return index
            if (skipped := skipped + (state == "skipped")) >= MOST_SKIPPED:
                break
        return None

    def _narrow(self, low: int, high: int, change: Literal["broke", "fixed"]) -> None:
        before = "good" if change == "broke" else "bad"
        while left := [i for i in range(low + 1, high) if i not in self.tried or self.tried[i].state != "skipped"]:
            middle = left[len(left) // 2]
            if (state := self._state(middle)) != "skipped":
                low, high = (middle, high) if state == before else (low, middle)
        first, *between, last = (version.label for version in self._versions[low : high + 1])
        self.transitions.append(Transition(before=first, to=last, change=change, between=between))

    def result(self, package: str, ends: ClaimResult) -> BisectionResult:
        bad = self._versions[self._bad].label
        known = {self._bad: VersionResult(version=bad, state="bad", rounds=ends.rounds)} | self.tried
        versions = [
            known.get(index) or VersionResult(version=one.label, state="untried")
            for index, one in enumerate(self._versions)
        ]
        return BisectionResult(
            package=package,
            metric=ends.metric,
            ends=ends,
            conclusion=" ".join(self._conclusion(package, versions)),
            transitions=self.transitions,
            newest=Newest(version=versions[-1].version, state=versions[-1].state),
            skipped=[
                Skipped(version=one.version, reason=one.reason or "") for one in versions if one.state == "skipped"
            ],
            versions=versions,
            environments=sum(bool(one.rounds) for one in versions),
        )

    def _conclusion(self, package: str, versions: list[VersionResult]) -> list[str]:
        said = [
            f"It {'broke' if step.change == 'broke' else 'was fixed'} in {package} {step.to}"
            f"{' at the latest' if step.between else ''}, after {step.before}."
            for step in self.transitions
        ]
        if not self.finished:
            return [*said, "The search is not finished."]
        if self.good is None:
            oldest = next(version.version for version in versions if version.state == "bad")
            said.insert(0, f"No earlier good release was found; the oldest bad one that was tried is {oldest}.")
        newest = {"good": "is good", "bad": "is bad", "skipped": "could not be judged", "untried": "was not tried"}
        return [*said, f"The newest release, {versions[-1].version}, {newest[versions[-1].state]}."]
