"""The oldest and the newest release of one dependency that a project works with.

The two ends of what it declares are tried first. From a release that works, the search goes outwards in steps that
double, and halves the gap once one does not work. It takes the releases that work to be one unbroken run.
"""

from collections.abc import Callable

from repro.model.grid import Bound, Declared, GridCell
from repro.model.versions import allows

NEIGHBOURS = 3
"""How many releases in a row are tried for one that can be installed."""
_BETWEEN = (1 / 2, 3 / 4, 1 / 4, 7 / 8)
"""Where a release that works is looked for, if neither end does. Then it is looked for outside them."""
Judged = Callable[[str], tuple[GridCell, bool]]
"""A release's cell, and whether that is final."""


class _Open(Exception):
    """The search needs a trial that has not been run."""


class BoundSearch:
    def __init__(self, declared: Declared, judged: Judged) -> None:
        self._declared, self._judged = declared, judged
        self._labels = list(declared.releases)
        self._inside = [at for at, label in enumerate(self._labels) if allows(declared.specifier, label)]
        self._tried: dict[int, GridCell] = {}
        self._ignored: set[str] = set()

    def result(self) -> Bound:
        try:
            found = self._search() if self._inside else {"reason": "No release that meets this can be installed."}
        except _Open:
            found = {"reason": "The run stopped before the search had ended."}
        return Bound.model_validate(
            {
                "package": self._declared.package,
                "declared": self._declared.specifier,
                "releases": len(self._labels),
                "tried": [self._tried[at] for at in sorted(self._tried)],
                "ignored": sorted(self._ignored),
                **found,
            }
        )

    def _search(self) -> dict[str, object]:
        oldest, newest = self._inside[0], self._inside[-1]
        self._try(oldest, newest)
        if (anchor := self._one_that_works()) is None:
            cell = next((cell for cell in self._tried.values() if cell.errors), self._tried[newest])
            why = cell.errors[0] if cell.errors else cell.reason
            return {"reason": f"It works with none of the releases that were tried: {why}"}
        edges, is_open = [], False
        for step in (-1, 1):  # Both searches ask for their next trial in the same round.
            try:
                edges.append(self._edge(anchor, step))
            except _Open:
                is_open = True
        if is_open:
            raise _Open
        first, last = edges
        return {
            "lower_holds": self._holds(oldest, [at for at in self._inside if at < first]),
            "upper_holds": self._holds(newest, [at for at in self._inside if at > last]),
            "works_from": self._labels[first],
            "works_to": self._labels[last],
            "below": self._tried.get(first - 1),
            "above": self._tried.get(last + 1),
        }

    def _try(self, *places: int) -> None:
        judged = {at: self._judged(self._labels[at]) for at in places if at not in self._tried}
        self._tried |= {at: cell for at, (cell, is_final) in judged.items() if is_final}
        if not self._tried.keys() >= set(places):
            raise _Open

    def _works(self, at: int) -> bool | None:
        """None if it is unavailable. A flaky test is not held against a release."""
        self._try(at)
        cell = self._tried[at]
        return None if cell.state == "unavailable" else cell.state != "fails" or set(cell.failures) <= self._ignored

    def _one_that_works(self) -> int | None:
        inside = self._inside
        places = [inside[-1], inside[0], *(inside[int(len(inside) * share)] for share in _BETWEEN)]
        places += [len(self._labels) - 1, min(inside[-1] + 1, len(self._labels) - 1), max(inside[0] - 1, 0)]
        if (found := next((at for at in places if self._works(at)), None)) is not None:
            return found
        failing = [set(cell.failures) for cell in self._tried.values() if cell.state == "fails" and cell.passed]
        self._ignored = set.intersection(*failing) if len(failing) > 1 else set()
        return next((at for at in places if self._works(at)), None)

    def _edge(self, anchor: int, step: int) -> int:
        """The last release that works, going from `anchor` in this direction."""
        line = range(anchor, len(self._labels) if step > 0 else -1, step)
        end = max(0, (self._inside[-1 if step > 0 else 0] - anchor) * step)
        good, bad, stride = (end, len(line), 1) if self._works(line[end]) else (0, end, len(line))
        while bad - good > 1:
            at = min(good + stride, bad - 1) if bad == len(line) else (good + bad) // 2
            near = range(at, min(at + NEIGHBOURS, bad))
            found = next((one for one in near if self._works(line[one]) is not None), None)
            if found is not None and self._works(line[found]):
                good, stride = found, 2 * stride
            else:
                bad = at
        return line[good]

    def _holds(self, end: int, beyond: list[int]) -> bool | None:
        if any(at in self._tried and self._works(at) is False for at in beyond):
            return False
        works = self._works(end)
        return None if works and self._ignored else works
