"""index.html: one page that needs no script and no network."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from repro.model.lock import Lock
from repro.model.matrix import ENVIRONMENT
from repro.model.results import ClaimResult, Results
from repro.model.run import Run, Trial
from repro.report import charts as curves
from repro.report import setups, words
from repro.report.answers import overview
from repro.report.asked import Asked
from repro.report.charts import Forest, cause_forests, forests
from repro.report.grouping import Gap, ScenarioResults, Some, distinct, environment_name, gaps, grouped, interest
from repro.report.html import Link, relative, render, run_file
from repro.report.investigations import view_of
from repro.report.setups import LockPair, MachineSetup, some_differences
from repro.report.trials import LogTail, Trials, log_end, trials_of

HARDWARE = "hardware"
MOST_COLUMNS = 12


@dataclass(frozen=True)
class GridColumn:
    name: str
    machines: list[str]


@dataclass(frozen=True)
class GridRow:
    claim: str
    setting: str
    cells: list[list[ClaimResult]]
    """For each column, its results: one, or none where the claim is not made there."""


@dataclass(frozen=True)
class Grid:
    axis: str
    columns: list[GridColumn]
    rows: list[GridRow]


def grid(claims: Sequence[ClaimResult]) -> Grid:
    """Hardware goes side by side where there is any; otherwise environments do, while they fit."""
    axis = HARDWARE if any(HARDWARE in claim.across for claim in claims) else ENVIRONMENT
    if len({_heading(claim, axis) for claim in claims}) > MOST_COLUMNS:
        axis = ""
    columns = grouped(claims, lambda claim: _heading(claim, axis))
    lines = grouped(claims, lambda c: (c.claim, words.cell({k: v for k, v in c.across.items() if k != axis})))
    order = {name: index for index, name in enumerate(distinct(claim.claim for claim in claims))}
    rows = []
    for (name, setting), members in sorted(lines.items(), key=lambda line: order[line[0][0]]):
        found = grouped(members, lambda claim: _heading(claim, axis))
        rows.append(GridRow(name, setting, [found.get(heading, []) for heading in columns]))
    return Grid(
        axis, [GridColumn(name, distinct(c.machine for c in members)) for name, members in columns.items()], rows
    )


def _heading(claim: ClaimResult, axis: str) -> str:
    if axis == HARDWARE:
        return words.value(claim.across.get(HARDWARE, "any"))
    if axis == ENVIRONMENT:
        return " → ".join(distinct(map(environment_name, (claim.baseline_cell, claim.candidate_cell))))
    return "Verdict"


@dataclass(frozen=True)
class PageLimits:
    """The most of each thing. They keep the page to a few megabytes, whatever the size of the run."""

    results: int = 600
    cause_tables: int = 40
    curves: int = 48
    failures: int = 60
    trials: int = 1200
    setups: int = 100
    lock_pairs: int = 24

    def shared(self, scenarios: Sequence[ScenarioResults]) -> "PageLimits":
        """The limits for each of these. Results and trials that a small scenario has no use for go to the others."""
        even = {name: max(1, most // max(1, len(scenarios))) for name, most in vars(self).items()}
        results = _level([len(scenario.claims) for scenario in scenarios], self.results)
        trials = _level([len(scenario.trials) for scenario in scenarios], self.trials)
        return PageLimits(**even | {"results": results, "trials": trials})


def _level(sizes: Sequence[int], total: int) -> int:
    """The highest cap on each size that keeps their sum within the total."""
    return bisect_right(range(1, total + 1), total, key=lambda cap: sum(min(size, cap) for size in sizes))


@dataclass(frozen=True)
class CauseTable:
    claim: ClaimResult
    forests: list[Forest]
    left_out: int


@dataclass(frozen=True)
class ClaimSection:
    """One claim, in all its `across` combinations."""

    anchor: str
    first: ClaimResult
    stand_in: bool
    """Whether every result is on a stand-in."""
    stand_in_reasons: list[str]
    shared: str
    """The factors that are the same on both sides and in every combination."""
    ran: int
    weakest: ClaimResult | None
    """The result whose rounds leave the most room for failures."""
    advice: str | None
    forests: list[Forest]
    gaps: list[Gap]
    causes: list[CauseTable]
    curves: list[tuple[ClaimResult, curves.Chart]]
    with_details: Sequence[ClaimResult] = ()
    """The results whose own evidence is shown, such as the two outputs."""


@dataclass(frozen=True)
class Section:
    scenario: ScenarioResults
    results: Some[ClaimResult]
    grid: Grid
    claims: dict[str, ClaimSection]
    cause_tables_left_out: int
    curves_left_out: int
    stated: dict[str, str]
    setups: Some[MachineSetup]
    facts: Some[str]
    unused: Some[str]
    """The environments of its claims that ran no trial."""
    lock_pairs: Some[LockPair]
    trials: Trials


def section(scenario: ScenarioResults, locks: Mapping[str, Lock], log_tail: LogTail, limits: PageLimits) -> Section:
    results = Some.of(scenario.claims, limits.results, interest)
    searched = Some.of([claim for claim in results.shown if claim.mixed or claim.cause_notes], limits.cause_tables)
    tables = grouped((CauseTable(c, *cause_forests(c)) for c in searched.shown), lambda table: table.claim.claim)
    drawn = _curves(scenario, results.shown, limits.curves)
    charts = grouped(drawn.shown, lambda pair: pair[0].claim)
    claims = {
        name: _claim(f"{scenario.anchor}-{number}", members, tables.get(name, []), charts.get(name, []))
        for number, (name, members) in enumerate(grouped(results.shown, lambda claim: claim.claim).items(), 1)
    }
    stated = setups.stated(scenario.reported)
    every = setups.setups_of(scenario, locks)
    used, ran = Some.of(every, min(limits.setups, 16)), {setup.environment for setup in every}
    named = distinct(environment_name(cell) for c in results.shown for cell in (c.baseline_cell, c.candidate_cell))
    facts = setups.rows(stated, *(setup.facts for setup in used.shown))
    return Section(
        scenario=scenario,
        results=results,
        grid=grid(results.shown),
        claims=claims,
        cause_tables_left_out=searched.left_out,
        curves_left_out=drawn.left_out,
        stated=stated,
        setups=used,
        facts=Some.of(facts, 40, lambda name: name not in stated and name not in setups.OWN_FACTS),
        unused=Some.of([name for name in named if name not in ran], 8),
        lock_pairs=setups.lock_pairs(scenario, locks, limits.lock_pairs),
        trials=trials_of(scenario, log_tail, most_failures=limits.failures, most_lines=limits.trials),
    )


def _claim(
    anchor: str, results: list[ClaimResult], causes: list[CauseTable], charts: list[tuple[ClaimResult, curves.Chart]]
) -> ClaimSection:
    first = results[0]
    ran = [(words.cell(claim.across), claim) for claim in results if claim.verdict != "not_run"]
    bounded = [claim for _, claim in ran if words.failure_bound(claim)]
    apart = {*words.changes(first), *first.across}
    return ClaimSection(
        anchor=anchor,
        first=first,
        stand_in=all(claim.stand_in for claim in results),
        stand_in_reasons=distinct(claim.stand_in_reason for claim in results)[:4],
        shared=words.cell({name: value for name, value in first.baseline_cell.items() if name not in apart}),
        ran=len(ran),
        weakest=max(bounded, key=lambda claim: claim.failure_rate_bound or 0, default=None),
        advice=next((claim.advice for claim in results if claim.advice), None),
        forests=forests(ran, first.metric, first.better),
        gaps=gaps(results),
        causes=causes,
        curves=charts,
        with_details=sorted((one for one in results if one.details), key=lambda one: one.verdict != "reproduced")[:4],
    )


def _curves(
    scenario: ScenarioResults, results: Sequence[ClaimResult], limit: int
) -> Some[tuple[ClaimResult, curves.Chart]]:
    """Each claim's own curve; and beside it those, such as the loss, that no claim is about."""
    claimed = {claim.metric for claim in scenario.claims}
    wanted: dict[tuple[object, ...], tuple[ClaimResult, str]] = {}
    for claim in results:
        cells = claim.baseline_cell, claim.candidate_cell
        sides = [scenario.trials_of(claim.part, cell) for cell in cells] if claim.verdict != "not_run" else []
        firsts = [next((trial for trial in side if trial.curves), None) for side in sides]
        metrics = distinct(name for trial in firsts if trial for name in trial.curves)
        for metric in sorted(metrics, key=lambda name: name != claim.metric):
            if metric == claim.metric or metric not in claimed:
                wanted.setdefault((claim.part, repr(cells), metric), (claim, metric))
    some = Some.of(list(wanted.values()), limit, lambda pair: pair[1] != pair[0].metric)
    charts = []
    for claim, metric in some.shown:
        baseline, candidate = (
            curves.spread(scenario.trials_of(claim.part, cell), metric)
            for cell in (claim.baseline_cell, claim.candidate_cell)
        )
        if chart := curves.chart(metric, baseline, candidate):
            charts.append((claim, chart))
    return Some(charts, some.left_out)


MOST_SCENARIOS = 50
MOST_GAPS = 30
MOST_LOCKS = 100


def render_page(
    run: Run,
    results: Results,
    *,
    log_tail: Callable[[Trial], str | None] = lambda trial: None,
    link: Link = relative,
    banner: str | None = None,
    downloads: Sequence[tuple[str, str]] = (),
) -> str:
    """The report.

    `link` gives the address of each file of the run, or None if it is absent. `banner` is a notice for the top of
    the page, and `downloads` are more files, as (label, address).
    """
    top = overview(run, results, MOST_SCENARIOS)
    limits = PageLimits().shared([answer.scenario for answer in top.answers.shown])
    logged = {trial.log: trial for trial in run.trials if trial.log}
    return render(
        "page.html",
        run=run,
        results=results,
        top=top,
        sections=[section(answer.scenario, run.locks, log_tail, limits) for answer in top.answers.shown],
        gaps=Some.of(top.gaps, MOST_GAPS),
        common_reasons={gap.reason for gap in top.gaps[:MOST_GAPS] if len(gap.names) > 1},
        locks=Some.of(list(run.locks), MOST_LOCKS),
        view=view_of(results, run),
        some_differences=some_differences,
        side_names=Asked.of(run).sides,
        telling_facts=setups.telling_facts,
        run_file=partial(run_file, link),
        log_at=lambda path: log_end(log_tail(logged[path])) if path in logged else None,
        banner=banner,
        downloads=downloads,
    )
