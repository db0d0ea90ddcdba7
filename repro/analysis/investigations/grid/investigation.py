"""A grid's cells and bounds. Each is a claim too, so that `--check`, history and replay treat it as any other."""

from collections.abc import Iterable, Mapping, Sequence
from math import isfinite

from repro.analysis.comparisons import Comparator
from repro.analysis.investigations.base import ClaimScope, Investigation
from repro.analysis.investigations.grid.bounds import BoundSearch
from repro.analysis.investigations.grid.causes import causes_of
from repro.analysis.investigations.grid.cells import Cells
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.model.grid import BOUND, CELL, Bound, Declared, GridCell, GridResult, PlannedGrid, State
from repro.model.lock import Lock
from repro.model.matrix import ENVIRONMENT, FAILED, Verdict
from repro.model.plan import PlannedClaim, PlannedScenario
from repro.model.results import ClaimResult, Comparison, Results
from repro.model.run import Obstacle

VERDICTS: dict[State, Verdict] = {
    "passes": "not_reproduced",
    "fails": "reproduced",
    "flaky": "inconclusive",
    "unavailable": "not_run",
}
ALPHA = 0.05


class GridInvestigation(Investigation):
    builds_ahead = True
    repeats_to_save_time = False

    @staticmethod
    def handles(scenario: PlannedScenario) -> bool:
        return scenario.grid is not None

    @property
    def _plan(self) -> PlannedGrid:
        assert self.scenario.grid
        return self.scenario.grid

    @property
    def takes_turns(self) -> bool:
        """Levels are measured with all the cells in each round, and with no build beside them."""
        return all(claim.metric == FAILED for claim in self.scenario.claims)

    def keeps_workers(self, evidence: Evidence) -> bool:
        return self.takes_turns

    def _declared(self, claim: PlannedClaim) -> Declared:
        return next(one for one in self._plan.bounds if one.package == claim.across["package"])

    def claims(self) -> list[ClaimScope]:
        return [
            ClaimScope(one, list(self._declared(one).releases.values()) if one.name == BOUND else one.environments)
            for one in self.scenario.claims
        ]

    def unobstructed(self, obstacles: Iterable[Obstacle]) -> PlannedScenario | None:
        blocks = Judge(self.scenario, Evidence(), obstacles).obstacle
        claims = [
            scope.claim
            for scope in self.claims()
            if not all(blocks(scope.claim, {ENVIRONMENT: name}) for name in scope.environments)
        ]
        return self.scenario.model_copy(update={"claims": claims}) if claims else None

    def investigate(self, judge: Judge, locks: Mapping[str, Lock], results: Results) -> Results:
        cells = Cells(judge, locks, self._plan.least_trials)
        claims = [claim for claim in self.scenario.claims if claim.name == CELL]
        found = [cells.judged(one, one.candidate, {k: str(v) for k, v in one.across.items()})[0] for one in claims]
        if measure := _measure(judge, claims):
            found = [_with_level(measure, judge, claim, cell) for claim, cell in zip(claims, found, strict=True)]
        bounds = {one.id: (one, self._bound(cells, one)) for one in self.scenario.claims if one.name == BOUND}
        judged = [_of_cell(judge, claim, cell) for claim, cell in zip(claims, found, strict=True)]
        judged += [_of_bound(judge, claim, bound) for claim, bound in bounds.values()]
        grid = GridResult(
            scenario=self.scenario.name,
            axes=self._plan.axes,
            metric=measure.claim.metric if measure else None,
            unit=measure.unit if measure else None,
            cells=found,
            bounds=[bound for _, bound in bounds.values()],
        )
        return self._added(results, grid, judged)

    def _bound(self, cells: Cells, claim: PlannedClaim) -> Bound:
        declared = self._declared(claim)

        def judged(label: str) -> tuple[GridCell, bool]:
            cell = claim.candidate | {ENVIRONMENT: declared.releases[label]}
            return cells.judged(claim, cell, {declared.package: label})

        return BoundSearch(declared, judged).result()

    def _added(self, results: Results, grid: GridResult, judged: list[ClaimResult]) -> Results:
        """A grid that was spread over machines comes in parts, and is put together here."""
        absent = [GridCell(state="unavailable", **dict(one)) for one in self._plan.absent]
        earlier = next((one for one in results.grids if one.scenario == grid.scenario), None)
        cells = [*(earlier.cells if earlier else absent), *grid.cells]
        axes = dict(grid.axes)
        for axis, value in (pair for cell in cells for pair in cell.across.items()):
            axes[axis] = list(dict.fromkeys([*axes.get(axis, []), value]))
        cells.sort(key=lambda cell: [axes[axis].index(value) for axis, value in cell.across.items()])
        causes = causes_of(cells, axes, [*self._plan.unordered, *axes.keys() - grid.axes.keys()])
        bounds = [*(earlier.bounds if earlier else []), *grid.bounds]
        whole = grid.model_copy(update={"axes": axes, "cells": cells, "causes": causes, "bounds": bounds})
        claims = [*results.claims, *judged]
        if any(cell.state != "unavailable" for cell in cells):  # Then a cell that does not exist is no surprise.
            claims = [_excused(one) if (one.scenario, one.claim) == (grid.scenario, CELL) else one for one in claims]
        grids = [*(one for one in results.grids if one is not earlier), whole]
        return results.model_copy(update={"claims": claims, "grids": grids})


class BoundsInvestigation(GridInvestigation):
    builds_ahead = False

    @staticmethod
    def handles(scenario: PlannedScenario) -> bool:
        return scenario.grid is not None and bool(scenario.grid.bounds)


def _excused(claim: ClaimResult) -> ClaimResult:
    return claim.model_copy(update={"expect": "not_run"}) if claim.verdict == "not_run" else claim


def _measure(judge: Judge, claims: Sequence[PlannedClaim]) -> Comparator | None:
    """One for all the cells: of the several timings that a program prints, the first."""
    if not claims or claims[0].metric == FAILED:
        return None
    ran = [claim.candidate for claim in claims if judge.evidence.finished(claim.candidate)]
    comparator = judge.comparator(claims[0])
    return comparator.parts(judge.evidence, ran[0], ran[-1], judge.scenario.program)[0] if ran else comparator


def _with_level(measure: Comparator, judge: Judge, claim: PlannedClaim, cell: GridCell) -> GridCell:
    if cell.state in ("fails", "unavailable"):
        return cell
    values = [one for one in measure.values(judge.evidence, claim.candidate).values() if isinstance(one, float)]
    if not values:
        return cell.model_copy(update={"reason": f"No trial gave a number for {claim.metric}."})
    level = measure.level(values, ALPHA)
    interval = tuple(end if end is not None and isfinite(end) else None for end in (level.low, level.high))
    return cell.model_copy(update={"level": level.centre, "interval": interval})


def _claim(judge: Judge, claim: PlannedClaim, verdict: Verdict, **more: object) -> ClaimResult:
    comparison = Comparison(verdict=verdict, margin=0, scale="difference", threshold=0)
    return judge.result(claim, comparison, expect="not_reproduced", details={}, **more)


def _of_cell(judge: Judge, claim: PlannedClaim, cell: GridCell) -> ClaimResult:
    reason = cell.reason or ", ".join(cell.failures[:10]) or None
    more = {"reason": reason, "remedy": cell.remedy, "rounds": cell.trials, "candidate": cell.level}
    return _claim(judge, claim, VERDICTS[cell.state], **more)


def _of_bound(judge: Judge, claim: PlannedClaim, bound: Bound) -> ClaimResult:
    verdict: Verdict = "inconclusive" if bound.is_open else "not_reproduced"
    reason = bound.reason or f"It works from {bound.works_from} to {bound.works_to}."
    return _claim(judge, claim, "reproduced" if bound.is_false else verdict, reason=reason)
