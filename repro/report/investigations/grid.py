"""The answer of a grid, above those of any other scenarios of its matrix."""

from collections.abc import Iterator

from repro.model.grid import GridResult
from repro.model.results import Results
from repro.report import figures, grids, words
from repro.report.answers import Overview
from repro.report.grouping import Some
from repro.report.investigations.claims import ClaimsView
from repro.report.markdown import ELSEWHERE, code, text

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

    def summary(self) -> Iterator[str]:
        for grid in self.results.grids:
            yield from [] if self.is_alone else [f"### {text(grid.scenario)}"]
            yield from grids.opening(grid).blocks()
            yield from [grids.markdown_table(grid)] if grid.cells else []
            if lines := list(_findings(grid)):
                yield "\n".join(lines)

    def terminal_lines(self) -> list[str]:
        lines = []
        for grid in self.results.grids:
            lines += [*([] if self.is_alone else ["", grid.scenario]), *grids.opening(grid).lines()]
            lines += ["", *grids.terminal_table(grid)] if grid.cells else []
            for heading, details in _accounts(grid):
                lines += [
                    "",
                    words.one_line(heading),
                    *(f"  {words.clip(words.one_line(one), 500)}" for one in details),
                ]
        others = self.results.model_copy(update={"claims": self.results.two_sided})
        return [*lines, *(ClaimsView(others).terminal_lines() if others.claims else [])]


def _accounts(grid: GridResult) -> Iterator[tuple[str, list[str]]]:
    causes, gaps = Some.of(grid.causes, MOST_CAUSES), Some.of(grids.gaps(grid), MOST_CAUSES)
    for cause in causes.shown:
        yield f"{grids.cause_heading(cause)}:", [cause.error, *filter(None, [words.listed(cause.tests, limit=4)])]
    yield from ((f"No result with {cells}:", [reason]) for cells, reason in gaps.shown)
    if left_out := causes.left_out + gaps.left_out:
        yield f"Left out: {figures.count(left_out, 'more reason')}. {ELSEWHERE}", []
    yield from ((f"{bound.package}:", list(grids.bound_details(bound))) for bound in grid.bounds)


def _findings(grid: GridResult) -> Iterator[str]:
    causes, gaps = Some.of(grid.causes, MOST_CAUSES), Some.of(grids.gaps(grid), MOST_CAUSES)
    for cause in causes.shown:
        yield f"- **{text(grids.cause_heading(cause))}:** {code(cause.error)}"
        yield from [f"  - In {words.listed(map(code, cause.tests), limit=4)}"] if cause.tests else []
    yield from (f"- **No result with {text(cells)}:** {text(reason, 600)}" for cells, reason in gaps.shown)
    if left_out := causes.left_out + gaps.left_out:
        yield f"- And {figures.count(left_out, 'more reason')}. {ELSEWHERE}"
    for bound in grid.bounds:
        yield f"- **{text(bound.package)}:**"
        yield from (f"  - {text(detail)}" for detail in grids.bound_details(bound))
