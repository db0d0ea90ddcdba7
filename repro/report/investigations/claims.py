"""The answers to a matrix's claims."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from repro.model.matrix import FAILED
from repro.model.results import ClaimResult, Results
from repro.report import words
from repro.report.answers import ClaimFinding, Overview, ScenarioAnswer
from repro.report.grouping import distinct, gaps, grouped
from repro.report.investigations.base import View
from repro.report.markdown import text
from repro.report.opening import SIGNS, Opening
from repro.report.telling import Teller


class ClaimsView(View):
    template = "page/answers.html"

    @staticmethod
    def handles(results: Results) -> bool:
        return True

    def title(self, top: Overview) -> str:
        return top.title

    def evidence_heading(self, top: Overview, scenario_title: str) -> str:
        return scenario_title if len(top.answers.shown) > 1 else "Evidence"

    @cached_property
    def teller(self) -> Teller:
        return Teller(self.run)

    @property
    def is_one_question(self) -> bool:
        """Then the opening says all that the list of findings would."""
        return len(self.results.claims) == 1 and self.teller.asked.name == "compare"

    def opening(self) -> Opening:
        claims = self.results.claims
        if not claims:
            return Opening("not_run", "The run has no result.")
        # A result that was not run may be the very one that shows it, so it comes before one that shows nothing.
        order = ["reproduced", "inconclusive", "not_run", "not_reproduced"]
        chief = min(claims, key=lambda claim: (order.index(claim.verdict), claim.stand_in, claim.metric != FAILED))
        whole = self.teller.opening(chief)
        if len(claims) == 1:
            return whole
        tally = f"Of {len(claims):,} results: {words.tally(claims)}."
        stand_in = all(claim.stand_in for claim in claims if claim.verdict == chief.verdict)
        if len({claim.scenario for claim in claims}) > 1:
            names = words.listed(distinct(one.scenario for one in claims if one.verdict == chief.verdict), limit=4)
            where = "" if chief.verdict == "not_reproduced" else f"See {names}. "
            shared = gaps(claims) if chief.verdict == "not_run" else []
            details = [shared[0].reason, *shared[0].remedies] if len(shared) == 1 else []
            sentence = f"{words.tally(claims).capitalize()}. {where}".strip()
            return Opening(chief.verdict, sentence, details, stand_in=stand_in)
        if chief.verdict == "not_reproduced":
            return Opening(chief.verdict, f"None of the {len(claims):,} results is worse.", stand_in=stand_in)
        where = f"For {words.cell(chief.across)}: " if chief.across else ""
        return replace(whole, sentence=where + whole.sentence, details=list(filter(None, [tally, chief.remedy])))

    def seen(self, claim: ClaimResult) -> str | None:
        """The exception, the warning or the two outputs, which figures do not show."""
        if claim.verdict != "reproduced":
            return None
        if claim.metric != FAILED:
            return " ".join(words.evidence(claim)) or None
        return self.teller.happens(claim) if len(self.results.claims) > 1 else None

    def summary(self) -> Iterator[str]:
        yield from self.opening().blocks()

    def scenario_summary(self, top: Overview, answer: ScenarioAnswer) -> Iterator[str]:
        if len(top.answers.shown) > 1:
            yield f"### {text(answer.scenario.title)}"
        if answer.standing:
            yield text(words.sentence(answer.standing))
        shown = [] if self.is_one_question else answer.findings.shown
        lines = [line for finding in shown for line in _finding(finding, self.seen(finding.first))]
        if answer.findings.left_out:
            lines.append(f"- And {answer.findings.left_out:,} more. In all: {words.tally(answer.scenario.claims)}.")
        if lines:
            yield "\n".join(lines)

    def terminal_lines(self) -> list[str]:
        lines = self.opening().lines()
        if self.is_one_question:
            return lines
        for scenario, claims in grouped(self.results.claims, lambda claim: claim.scenario).items():
            lines.append(f"\n{scenario}")
            ran = [claim for claim in claims if claim.verdict != "not_run"]
            for (_, *details), alike in grouped(ran, self._details).items():
                for claim in alike:
                    name = words.one_line(words.name(claim))
                    lines += [f"  {SIGNS[claim.verdict]} {name}", f"    {words.headline(claim)}"]
                lines += [f"    {words.one_line(line)}" for line in details]
            for gap in gaps(claims):
                said = " ".join(["Not run:", gap.reason, *gap.remedies])
                names = words.one_line(words.listed(map(words.name, gap.claims), limit=4))
                lines += [
                    f"  {SIGNS['not_run']} {names}",
                    "    " + "\n      ".join(map(words.one_line, said.splitlines())),
                ]
        worse = [claim for claim in self.results.claims if claim.verdict == "reproduced"]
        if worse and not self.opening().steps:
            lines += ["", *(line for step in self.teller.explain(worse[0]) for line in step.lines())]
        return lines

    def _details(self, claim: ClaimResult) -> tuple[str, ...]:
        """After the claim's name. Combinations that have the same are listed together, and these are said once."""
        seen, advice = self.seen(claim), None if self.teller.asked.name == "compare" else claim.advice
        caveats = [note for note in words.caveats(claim) if note not in (seen or "")]
        told = seen, *caveats, words.why(claim), *claim.cause_notes, claim.remedy, advice
        return claim.claim, *distinct(told)


def _finding(finding: ClaimFinding, seen: str | None) -> Iterator[str]:
    label, surprise = words.verdict(finding.first), words.surprise(finding.first)
    detail = " ".join(filter(None, (finding.figure, finding.where)))
    yield f"- **{label}:** {text(finding.title)}" + (f" — {text(detail)}" if detail else "")
    for name, said in (
        ("Unexpected", surprise),
        ("Seen", seen),
        ("Why", finding.why),
        ("What to do", finding.todo),
    ):
        if said:
            yield f"  - {name}: {text(said, 600)}"
