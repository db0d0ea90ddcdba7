"""A backlog's table: in the terminal, in Markdown and as a page."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args
from urllib.parse import quote

from repro.model.backlog import Row, Status
from repro.model.results import Results
from repro.model.verification import Newest
from repro.report import figures, markdown, words
from repro.report.html import render, web_address
from repro.report.investigations.verification import VerificationView

STATUSES: dict[Status, str] = {
    "still_happens": "Still happens",
    "fixed": "Fixed",
    "undecided": "Undecided",
    "not_reproduced": "Not reproduced",
    "not_run": "Not tried",
}
_LOOKS = dict(zip(STATUSES, ("bad", "good", "inconclusive", "not_reproduced", "not_run"), strict=True))


def answered(row: Row, results: Results) -> Row:
    """The row of a report whose run, in runs/NAME, has these results."""
    view = VerificationView(results)
    kept = ("verdict", "remedy", "package", "bad", "stand_in", "accuracy", "newest", "fixed_in", "unjudged")
    found = {name: getattr(view.answer, name) for name in kept}
    if (search := results.bisection) and search.newest.state in ("good", "bad"):
        found["newest"] = Newest.model_validate(dict(search.newest))
        fixes = [step for step in search.transitions if step.change == "fixed" and search.newest.state == "good"]
        found |= {"fixed_in": fixes[-1].to, "unjudged": fixes[-1].between} if fixes else {}
    links = {"report": f"runs/{row.name}/index.html", "comment": f"runs/{row.name}/summary.md"}
    return row.model_copy(update=found | links | {"reason": view.conclusion()})


def in_order(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: get_args(Status).index(row.status))


def headline(rows: Sequence[Row]) -> str:
    counts = Counter(row.status for row in rows)
    parts = (f"{counts[status]} {word.lower()}" for status, word in STATUSES.items() if counts[status])
    said = ", ".join(parts)
    return f"{figures.count(len(rows), 'report')}: " + (
        said if counts["still_happens"] == 1 else said.replace("happens", "happen")
    )


def answer(row: Row) -> str:
    """What the status rests on."""
    reason = row.reason or "It can be read, and has not been run yet."
    if row.newest is None or row.status == "not_run":
        return reason
    newest = f"{row.package} {row.newest.version}"
    rounding = " The difference is only rounding." * (row.accuracy == "rounding")
    if row.status == "still_happens":
        return f"The newest release, {newest}, has it.{rounding}"
    if row.status == "fixed":
        earlier = f" or earlier ({words.listed(row.unjudged)} could not be judged)" if row.unjudged else ""
        return f"Since {row.package} {row.fixed_in}{earlier}." if row.fixed_in else f"{newest} does not have it."
    return reason + f" The newest release, {newest}, could not be judged." * (row.verdict == "reproduced")


def tried_on(row: Row) -> str:
    return " ".join(filter(None, (row.package, row.bad, "(stand-in)" * row.stand_in)))


def backlog_lines(rows: Sequence[Row]) -> list[str]:
    table = [
        (STATUSES[row.status], words.one_line(row.source), words.clip(words.one_line(row.title), 44), tried_on(row))
        for row in in_order(rows)
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([*map(str.ljust, cells, widths), words.clip(words.one_line(answer(row)), 300)])
        for cells, row in zip(table, in_order(rows), strict=True)
    ]
    return [*lines, "", f"{headline(rows)}."]


def render_markdown(rows: Sequence[Row]) -> str:
    lines = [f"**{headline(rows)}.**", "", "| Report | Status | Tried on | Answer | Evidence |", "|---" * 5 + "|"]
    for row in in_order(rows):
        name = markdown.text(f"{row.source}: {row.title}" if row.title else row.source, 200)
        evidence = ", ".join(_link(word, to) for word, to in (("run", row.report), ("comment", row.comment)) if to)
        report = _link(name, row.url) if row.url and web_address(row.url) else name
        cells = (report, STATUSES[row.status], markdown.text(tried_on(row)), markdown.text(answer(row)), evidence)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([*lines, ""])


def _link(text: str, address: str) -> str:
    return f"[{text}]({quote(address, safe=':/?&=%#+')})"


def render_backlog(rows: Sequence[Row]) -> str:
    shown = [(row, STATUSES[row.status], _LOOKS[row.status], tried_on(row), answer(row)) for row in in_order(rows)]
    return render("backlog.html", headline=headline(rows), rows=shown)
