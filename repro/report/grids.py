"""A grid as a table and in sentences, for the page, Markdown, JUnit and the terminal alike."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from repro.model.grid import Bound, Cause, GridCell, GridResult, Labels, State
from repro.report import figures, markdown, words
from repro.report.grouping import grouped
from repro.report.opening import Opening

MOST_COLUMNS = 8
MARKS: dict[State, str] = {"passes": "✅", "fails": "❌", "flaky": "⚠️", "unavailable": "➖"}
_TALLIED: dict[State, tuple[str, str]] = {
    "fails": ("fails", "fail"),
    "flaky": ("is flaky", "are flaky"),
    "unavailable": ("is unavailable", "are unavailable"),
}


def name(across: Labels) -> str:
    return ", ".join(f"{axis} {value}" for axis, value in across.items())


@dataclass(frozen=True)
class Table:
    """The first axes go down the side, and as many of the last as fit go along the top."""

    sides: list[str]
    columns: list[str]
    rows: list[tuple[tuple[str, ...], list[GridCell | None]]]

    @classmethod
    def of(cls, grid: GridResult) -> "Table":
        sides, top, width = list(grid.axes), list[str](), 1
        while len(sides) > 1 and (width := width * len(grid.axes[sides[-1]])) <= MOST_COLUMNS:
            top.insert(0, sides.pop())

        def column(cell: GridCell) -> str:
            return name({axis: cell.across.get(axis, "") for axis in top}) or "Result"

        columns = list(grouped(grid.cells, column))
        lines = grouped(grid.cells, lambda cell: tuple(cell.across.get(axis, "") for axis in sides))
        by_column = {labels: {column(cell): cell for cell in cells} for labels, cells in lines.items()}
        return cls(sides, columns, [(labels, list(map(cells.get, columns))) for labels, cells in by_column.items()])

    def texts(self, grid: GridResult, *, marked: bool = False) -> list[list[str]]:
        def text(cell: GridCell | None) -> str:
            said = [MARKS[cell.state] if marked else "", cell.state, figure(grid, cell)] if cell else []
            return " ".join(filter(None, said))

        return [[*self.sides, *self.columns], *([*labels, *map(text, cells)] for labels, cells in self.rows)]


def metric_of(grid: GridResult) -> str:
    return f"{grid.metric}_({grid.unit})" if grid.unit else grid.metric or ""


def figure(grid: GridResult, cell: GridCell) -> str:
    """Its level, or how many of its tests fail."""
    if cell.level is not None:
        return f"({figures.quantity(cell.level, metric_of(grid))})"
    is_of_tests = cell.failures and all("::" in one for one in cell.failures) and cell.passed is not None
    return f"({figures.count(len(cell.failures), 'test')})" if is_of_tests else ""


def opening(grid: GridResult) -> Opening:
    bounds = sorted(grid.bounds, key=lambda bound: (not bound.is_false, not bound.is_open))
    first, *others = [*([_tally(grid)] if grid.cells else []), *map(bound_sentence, bounds)]
    states = {cell.state for cell in grid.cells}
    if "fails" in states or any(bound.is_false for bound in bounds):
        return Opening("reproduced", first, others, word="Fails" if "fails" in states else "False bound")
    if "flaky" in states:
        return Opening("inconclusive", first, others, word="Flaky")
    if states == {"unavailable"} or any(bound.is_open for bound in bounds):
        return Opening("not_run", first, others)
    return Opening("not_reproduced", first, others, word="Passes")


def _tally(grid: GridResult) -> str:
    counts, total = Counter(cell.state for cell in grid.cells), len(grid.cells)
    if counts["passes"] == total:
        return "The one cell passes." if total == 1 else f"All {total:,} cells pass."
    if counts["unavailable"] == total:
        return "No cell could be run."
    others = [f"{counts[state]:,} {verbs[counts[state] > 1]}" for state, verbs in _TALLIED.items() if counts[state]]
    passing = f"{counts['passes']:,} of {figures.count(total, 'cell')} {'passes' if counts['passes'] == 1 else 'pass'}"
    return f"{passing}; {words.listed(others)}."


def bound_sentence(bound: Bound) -> str:
    asked = f"{bound.package}{bound.declared}"
    if bound.reason:
        return f"{asked} could not be judged. {words.sentence(words.clip(bound.reason, 300))}"
    ends = {"lower": bound.lower_holds, "upper": bound.upper_holds}
    if not re.search(r">|~=|==", bound.declared) and bound.lower_holds is None:
        del ends["lower"]
    false, unknown = ([end for end, holds in ends.items() if holds is state] for state in (False, None))
    verdict = "is true"
    if false:
        verdict = f"is false at its {words.listed(false)} end" + "s" * (len(false) > 1)
    elif bound.ignored:
        verdict = "could not be confirmed"
    elif unknown:
        verdict = f"could not be tried at its {words.listed(unknown)} end"
    but = f"but for {figures.count(len(bound.ignored), 'test')} that no release passes, " if bound.ignored else ""
    span = (
        f"from {bound.works_from} to {bound.works_to}"
        if bound.works_from != bound.works_to
        else f"only with {bound.works_to}"
    )
    return f"{asked} {verdict}: {but}it works {span}."


def bound_details(bound: Bound) -> Iterator[str]:
    for cell in filter(None, (bound.below, bound.above)):
        yield f"{name(cell.across)} {'fails' if cell.errors else 'is unavailable'}: {why(cell, bound)}"
    if bound.ignored:
        yield f"Left aside, for failing with every release that was tried: {words.listed(bound.ignored, limit=4)}."
    yield f"{len(bound.tried):,} of its {figures.count(bound.releases, 'release')} were tried."


def why(cell: GridCell, bound: Bound | None = None) -> str:
    """Its first error, or its reason."""
    errors = [one for one in cell.errors if not (bound and one.test in bound.ignored)]
    error = min(errors, key=lambda one: one.flaky, default=None)
    return words.clip(", ".join(filter(None, (error.test, str(error)))) if error else cell.reason or "", 300)


def cause_heading(cause: Cause) -> str:
    where = f"in {cause.rule}" if cause.rule.startswith("every cell") else f"with {cause.rule}"
    return f"{'Flaky' if cause.flaky else 'Fails'} {where} ({figures.count(len(cause.cells), 'cell')})"


def gaps(grid: GridResult) -> list[tuple[str, str]]:
    """Each reason for which cells are unavailable or have no level, after the names of those cells."""
    reasons = grouped(
        (cell for cell in grid.cells if cell.reason),
        lambda cell: " ".join(filter(None, (words.sentence(cell.reason or ""), cell.remedy))),
    )
    return [(words.combinations([dict(cell.across) for cell in cells]), said) for said, cells in reasons.items()]


def markdown_table(grid: GridResult) -> str:
    heads, *rows = Table.of(grid).texts(grid, marked=True)
    return markdown.table(heads, rows)


def terminal_table(grid: GridResult) -> list[str]:
    rows = [list(map(words.one_line, row)) for row in Table.of(grid).texts(grid)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
