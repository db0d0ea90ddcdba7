"""The answer of a grid, above those of any other scenarios of its matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from repro.model.grid import LOWEST, GridResult
from repro.model.results import Results
from repro.report import figures, grids, words
from repro.report.answers import Overview
from repro.report.grouping import Some
from repro.report.investigations.claims import ClaimsView
from repro.report.markdown import ELSEWHERE, code, text
from repro.report.opening import Opening

MOST_CAUSES = 12


class GridView(ClaimsView):
    template = "page/grids.html"
    grids = grids

    @staticmethod
    def handles(results: Results) -> bool:
        return bool(results.grids)

    @property
    def is_alone(self) -> bool:
        return len({claim.scenario for claim in self.results.claims}) == 1

    def title(self, top: Overview) -> str:
        grid = self.results.grids[0]
        if not self.is_alone or top.title != grid.scenario:
            return top.title
        return f"{grid.scenario} across {words.listed(grid.axes)}" if grid.axes else f"{grid.scenario}: declared bounds"

    def grid_opening(self, grid: GridResult) -> Opening:
        passing, failing = ([cell.across for cell in grid.cells if cell.state == one] for one in ("passes", "fails"))
        pairs = (
            (good, bad)
            for bad in failing
            for good in reversed(passing)
            if len(good.items() - bad.items()) == 1 and LOWEST not in (*good.values(), *bad.values())
        )
        steps = filter(None, (self.teller.asked.between_cells(*pair) for pair in pairs))
        return replace(grids.opening(grid), steps=list(islice(steps, 1)))

    def summary(self) -> Iterator[str]:
        for grid in self.results.grids:
            yield from [] if self.is_alone else [f"### {text(grid.scenario)}"]
            yield from self.grid_opening(grid).blocks()
            yield from [grids.markdown_table(grid)] if grid.cells else []
            if lines := [line for finding in _findings(grid) for line in finding.markdown_lines()]:
                yield "\n".join(lines)

    def terminal_lines(self) -> list[str]:
        lines = []
        for grid in self.results.grids:
            lines += [*([] if self.is_alone else ["", grid.scenario]), *self.grid_opening(grid).lines()]
            lines += ["", *grids.terminal_table(grid)] if grid.cells else []
            lines += [line for finding in _findings(grid) for line in finding.terminal_lines()]
        others = self.results.model_copy(update={"claims": self.results.two_sided})
        return [*lines, *(ClaimsView(others).terminal_lines() if others.claims else [])]


class _Finding(NamedTuple):
    heading: str
    remarks: Sequence[str] = ()
    error: str | None = None
    tests: Sequence[str] = ()

    def terminal_lines(self) -> list[str]:
        details = map(words.one_line, filter(None, [self.error, words.listed(self.tests, limit=4), *self.remarks]))
        return [
            "",
            words.one_line(f"{self.heading}:"),
            *(f"  {words.clip(one, 500)}" for one in details),
        ]

    def markdown_lines(self) -> Iterator[str]:
        yield f"- **{text(self.heading)}:**" + (f" {code(self.error)}" if self.error else "")
        yield from [f"  - In {words.listed(map(code, self.tests), limit=4)}"] if self.tests else []
        yield from (f"  - {text(remark, 600)}" for remark in self.remarks)


def _findings(grid: GridResult) -> Iterator[_Finding]:
    causes, gaps = Some.of(grid.causes, MOST_CAUSES), Some.of(grids.gaps(grid), MOST_CAUSES)
    yield from (_Finding(grids.cause_heading(one), error=one.error, tests=one.tests) for one in causes.shown)
    yield from (_Finding(f"No result with {cells}", [reason]) for cells, reason in gaps.shown)
    if left_out := causes.left_out + gaps.left_out:
        yield _Finding("Left out", [f"{figures.count(left_out, 'more reason')}. {ELSEWHERE}"])
    yield from (_Finding(bound.package, list(grids.bound_details(bound))) for bound in grid.bounds)
