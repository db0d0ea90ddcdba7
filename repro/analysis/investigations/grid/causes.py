"""A grid's failures, grouped by their error, each with the simplest rule over the axes that says where it happens."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from repro.analysis.failures import pattern_of
from repro.analysis.investigations.suite.outcomes import holds, is_collector
from repro.model.grid import Cause, CellError, GridCell, Labels

Box = dict[str, list[str]]
"""Some values of some axes. It holds each cell that has one of them on each of those axes."""


def causes_of(cells: Sequence[GridCell], axes: Mapping[str, list[str]], unordered: Collection[str]) -> list[Cause]:
    """The most widespread first."""
    groups: dict[object, list[tuple[int, CellError]]] = {}
    for index, cell in enumerate(cells):
        for error in cell.errors:
            groups.setdefault(_key(error), []).append((index, error))
    found: dict[object, Cause] = {}
    for members in groups.values():
        first, inside = members[0][1], sorted({index for index, _ in members})
        tests = list(dict.fromkeys(error.test for _, error in members if error.test))
        flaky = any(error.flaky for _, error in members)
        # Assertions that fail in the very same cells are taken for one cause.
        key = (tuple(inside), flaky) if _is_assertion(first) else _key(first)
        if earlier := found.get(key):
            found[key] = earlier.model_copy(update={"tests": [*earlier.tests, *tests]})
            continue
        spared = [cell.across for at, cell in enumerate(cells) if at not in inside and _could_show(cell, tests)]
        across = [cells[index].across for index in inside]
        rule = Rules(axes, unordered, spared).rule(across)
        found[key] = Cause(error=str(first), tests=tests, cells=across, rule=rule, flaky=flaky)
    return sorted(found.values(), key=lambda cause: (cause.flaky, -len(cause.cells), -len(cause.tests)))


def _is_assertion(error: CellError) -> bool:
    return error.type == "AssertionError" and error.test is not None


def _key(error: CellError) -> tuple[str | None, str | None]:
    return error.type, error.test if _is_assertion(error) else pattern_of(error.message)


def _could_show(cell: GridCell, tests: Sequence[str]) -> bool:
    """Not if another error came first, or the cell skips those tests."""
    steady = [error.test for error in cell.errors if not error.flaky]
    if cell.state == "unavailable" or (None in steady and not cell.passed):
        return False
    came_to = (test for test in tests if cell.passing is None or test in cell.passing or is_collector(test))
    return not tests or any(not any(holds(other, test) for other in steady if other) for test in came_to)


def _holds(box: Box, cell: Labels) -> bool:
    return all(cell.get(axis) in values for axis, values in box.items())


@dataclass(frozen=True)
class Rules:
    axes: Mapping[str, list[str]]
    unordered: Collection[str]
    spared: Sequence[Labels]
    """The cells that a rule must leave out."""

    def rule(self, cells: Sequence[Labels]) -> str:
        boxes, left = [], list(cells)
        while left:
            members = left[:1]
            for cell in left[1:]:
                members += [cell] if self._fits(self._around([*members, cell])) else []
            boxes.append(self._widened(self._around(members)))
            left = [cell for cell in left if not _holds(boxes[-1], cell)]
        return ", or ".join(" and ".join(map(self._words, box, box.values())) or "every cell that ran" for box in boxes)

    def _fits(self, box: Box) -> bool:
        return not any(_holds(box, cell) for cell in self.spared)

    def _around(self, cells: Sequence[Labels]) -> Box:
        box = {}
        for axis, values in self.axes.items():
            places = sorted({values.index(cell[axis]) for cell in cells})
            box[axis] = [values[at] for at in places] if axis in self.unordered else values[places[0] : places[-1] + 1]
        return box

    def _widened(self, box: Box) -> Box:
        """Without the axes that make no difference. One on which the box is widest is the first to go."""
        for axis in sorted(box, key=lambda axis: -len(box[axis]) / len(self.axes[axis])):
            without = {other: values for other, values in box.items() if other != axis}
            box = without if self._fits(without) else box
        return box

    def _words(self, axis: str, values: list[str]) -> str:
        every = self.axes[axis]
        if axis in self.unordered or len(values) == 1:
            return f"{axis} {' or '.join(values)}"
        if values[0] == every[0]:
            return f"{axis} up to {values[-1]}"
        return f"{axis} from {values[0]}" + ("" if values[-1] == every[-1] else f" to {values[-1]}")
