"""The answers to a matrix's claims."""

from collections.abc import Iterator

from repro.model.results import ClaimResult, Results
from repro.report import words
from repro.report.answers import ClaimFinding, Overview, ScenarioAnswer
from repro.report.grouping import gaps, grouped
from repro.report.investigations.base import View
from repro.report.markdown import text


class ClaimsView(View):
    template = "page/answers.html"

    @staticmethod
    def handles(results: Results) -> bool:
        return True

    def title(self, top: Overview) -> str:
        return top.title

    def evidence_heading(self, top: Overview, scenario_title: str) -> str:
        return scenario_title if len(top.answers.shown) > 1 else "Evidence"

    def summary(self) -> Iterator[str]:
        yield from ()

    def scenario_summary(self, top: Overview, answer: ScenarioAnswer) -> Iterator[str]:
        if len(top.answers.shown) > 1:
            yield f"### {text(answer.scenario.title)}"
        if answer.standing:
            yield text(words.sentence(answer.standing))
        lines = [line for finding in answer.findings.shown for line in _finding(finding)]
        if answer.findings.left_out:
            lines.append(f"- And {answer.findings.left_out:,} more. In all: {words.tally(answer.scenario.claims)}.")
        if lines:
            yield "\n".join(lines)

    def terminal_lines(self) -> list[str]:
        lines = []
        for scenario, claims in grouped(self.results.claims, lambda claim: claim.scenario).items():
            lines.append(f"\n{scenario}")
            lines += [line for claim in claims if claim.verdict != "not_run" for line in _claim_lines(claim)]
            for gap in gaps(claims):
                said = " ".join(["Not run:", gap.reason, *gap.remedies])
                names = words.one_line(words.listed(map(words.name, gap.claims), limit=4))
                lines += [f"  {names}", "    " + "\n      ".join(map(words.one_line, said.splitlines()))]
        return lines


def _finding(finding: ClaimFinding) -> Iterator[str]:
    label, surprise = words.verdict(finding.first), words.surprise(finding.first)
    detail = " ".join(filter(None, (finding.figure, finding.where)))
    yield f"- **{label}:** {text(finding.title)}" + (f" — {text(detail)}" if detail else "")
    for name, said in (
        ("Unexpected", surprise),
        ("Seen", " ".join(words.evidence(finding.first))),
        ("Why", finding.why),
        ("What to do", finding.todo),
    ):
        if said:
            yield f"  - {name}: {text(said, 600)}"


def _claim_lines(claim: ClaimResult) -> list[str]:
    details = [
        words.headline(claim),
        *dict.fromkeys([*words.evidence(claim), *words.caveats(claim)]),
        words.why(claim),
        *claim.cause_notes,
        claim.remedy,
        claim.advice,
    ]
    return [f"  {words.one_line(words.name(claim))}", *(f"    {words.one_line(line)}" for line in details if line)]
