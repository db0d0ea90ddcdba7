"""summary.md: the answers, to paste into an issue."""

from collections.abc import Iterator, Mapping

from markdown_it import MarkdownIt
from markupsafe import Markup

from repro.model.lock import Lock
from repro.model.results import ClaimResult, Results
from repro.model.run import Run
from repro.report import figures, markdown, setups, words
from repro.report.answers import Overview, overview
from repro.report.grouping import ScenarioResults, Some, distinct, interest
from repro.report.investigations import view_of
from repro.report.markdown import ELSEWHERE, MOST_ROWS, text
from repro.report.trials import warnings

MOST_SCENARIOS = 12
MOST_CHARACTERS = 60_000
"""GitHub refuses a comment of more than 65,536."""


def render_summary(run: Run, results: Results) -> str:
    top = overview(run, results, MOST_SCENARIOS)
    view = view_of(results, run)
    blocks = [f"## repro: {text(view.title(top))}"]
    opening = list(view.summary())
    if top.lead and f"**{top.lead}**" not in opening:
        blocks.append(f"**{top.lead}**")
    blocks += opening
    for answer in top.answers.shown:
        blocks += view.scenario_summary(top, answer)
        if answer.scenario.claims:
            blocks.append(_evidence(answer.scenario, run.locks, max(5, MOST_ROWS // len(top.answers.shown))))
            blocks += _differences(answer.scenario, run.locks) if results.change is None else []
    if top.answers.left_out:
        blocks.append(f"Left out: {figures.count(top.answers.left_out, 'more scenario')}. {ELSEWHERE}")
    blocks += _gaps(top)
    closing = list(_closing(run, top))
    return "\n\n".join([*_fitted(blocks, MOST_CHARACTERS - sum(map(len, closing))), *closing]) + "\n"


def _fitted(blocks: list[str], room: int) -> Iterator[str]:
    for block in blocks:
        room -= len(block) + 2
        if room < 0:
            yield f"The rest is left out, to fit in one comment. {ELSEWHERE}"
            return
        yield block


def _evidence(scenario: ScenarioResults, locks: Mapping[str, Lock], most_rows: int) -> str:
    ran = Some.of([claim for claim in scenario.claims if claim.verdict != "not_run"], most_rows, interest)
    if not ran.shown:
        return "No figures: nothing here was measured."
    heads = ("Claim", "Verdict", "Metric", "Baseline → candidate", "Interval", "Margin", "Rounds")
    blocks = [markdown.table(heads, map(_row, ran.shown))]
    if ran.left_out:
        blocks.append(f"Left out: {figures.count(ran.left_out, 'more result')}. {ELSEWHERE}")
    if remarks := distinct(_remarks(scenario, ran.shown)):
        some = Some.of(remarks, 12)
        more = [f"- And {some.left_out:,} more remarks, in the report."] if some.left_out else []
        blocks.append("\n".join([*(f"- {text(remark)}" for remark in some.shown), *more]))
    return markdown.folded("Figures and set-up", "\n\n".join([*blocks, *_setups(scenario, locks)]))


def _differences(scenario: ScenarioResults, locks: Mapping[str, Lock]) -> Iterator[str]:
    for pair in setups.lock_pairs(scenario, locks, 2).shown:
        if some := pair.differences.shown:
            rows = [(one.package, one.before or "absent", one.after or "absent") for one in some]
            more = f"\n\nLeft out: {pair.differences.left_out:,} more." if pair.differences.left_out else ""
            title = f"The environments differ in {figures.count(len(some) + pair.differences.left_out, 'package')}"
            yield markdown.folded(title, markdown.table(("Package", pair.before, pair.after), rows) + more)


def _row(claim: ClaimResult) -> tuple[str, ...]:
    metric = claim.metric
    interval = figures.interval(claim, metric) if figures.varies(claim, metric) else figures.ABSENT
    shown = words.compared(claim, metric), interval, figures.margin(claim, metric)
    return words.name(claim), words.verdict(claim), metric, *shown, str(claim.rounds)


def _remarks(scenario: ScenarioResults, claims: list[ClaimResult]) -> Iterator[str]:
    yield from (f"Stand-in: {claim.stand_in_reason}" for claim in claims if claim.stand_in_reason)
    yield from (f"Note on {words.name(c)}: {note}" for c in claims for note in (*c.notes, *c.cause_notes))
    yield from (f"Warning in {figures.count(n, 'trial')}: {warning}" for warning, n in warnings(scenario.trials))
    cleared = [claim for claim in claims if claim.verdict == "not_reproduced" and words.failure_bound(claim)]
    if cleared:
        weakest = max(cleared, key=lambda claim: claim.failure_rate_bound or 0)
        yield f"Not reproduced, at its weakest: {words.failure_bound(weakest)}"


def _setups(scenario: ScenarioResults, locks: Mapping[str, Lock]) -> Iterator[str]:
    stated, used = setups.stated(scenario.reported), Some.of(setups.setups_of(scenario, locks), 4)
    if not used.shown:
        return
    names = [
        name for name in setups.rows(stated, *(s.facts for s in used.shown)) if name in (*stated, *setups.MAIN_FACTS)
    ]
    rows = [
        [
            name,
            *([stated.get(name, figures.ABSENT)] if stated else []),
            *(("≠ " if name in setup.differs else "") + setup.facts.get(name, figures.ABSENT) for setup in used.shown),
        ]
        for name in names[:20]
    ]
    yield markdown.table(["", *(["Reporter"] if stated else []), *(setup.environment for setup in used.shown)], rows)
    if used.left_out:
        yield f"The report has {figures.count(used.left_out, 'more set-up')}."


def _gaps(top: Overview) -> Iterator[str]:
    if not top.gaps:
        return
    some = Some.of(top.gaps, 8)
    lines = []
    for gap in some.shown:
        account = " ".join([words.sentence(gap.reason), *gap.remedies])
        lines.append(f"- **{figures.count(len(gap.claims), 'result')}:** {text(account, 600)}")
    if some.left_out:
        lines.append(f"- And {figures.count(some.left_out, 'more reason')}. {ELSEWHERE}")
    yield "### Not run"
    yield "\n".join(lines)


def _closing(run: Run, top: Overview) -> Iterator[str]:
    yield "---"
    where = f" on {top.machines}" if top.machines else ""
    yield text(" ".join([f"Run {run.plan.run}{where}, by repro {run.plan.tool}.", *top.cautions]), 1500)
    if run.plan.command:
        yield markdown.block(words.clip(run.plan.command, 4000), "sh")


def render_notebook(run: Run, results: Results, report: str) -> str:
    """The summary, which already keeps every text from a script or a user as text."""
    summary = MarkdownIt("commonmark").enable("table").render(render_summary(run, results))
    return f"<div>{summary}{Markup('<p>Full report: <code>{}</code></p>').format(report)}</div>"
