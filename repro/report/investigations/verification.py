"""The answer to a pasted report."""

from collections.abc import Iterator

from repro.model import verification
from repro.model.results import ClaimResult, Results
from repro.report import markdown, understood, words
from repro.report.answers import Overview, ScenarioAnswer
from repro.report.investigations.base import View
from repro.report.investigations.bisection import BisectionView
from repro.report.markdown import text

_HAPPENS = {
    "failure": "the script fails as the report says",
    "time": "the script is slower",
    "memory": "the script needs more memory",
    "output": "the output is different",
    "warning": "the script gives the warning",
}
_DOES_NOT = {
    "failure": "the script does not fail",
    "time": "the script is no slower",
    "memory": "the script needs no more memory",
    "output": "the output is the same",
    "warning": "the script gives no such warning",
    None: "nothing is worse",
}


class VerificationView(View):
    template = "page/verification.html"

    @staticmethod
    def handles(results: Results) -> bool:
        return results.verification is not None

    @property
    def answer(self) -> verification.Answer:
        assert self.results.verification
        return self.results.verification

    @property
    def search(self) -> BisectionView | None:
        return BisectionView(self.results) if self.results.bisection else None

    def rows(self) -> list[understood.UnderstoodFact]:
        return list(understood.rows(self.answer.understood))

    def remarks(self) -> list[tuple[str, str]]:
        return list(understood.remarks(self.answer.understood))

    def conclusion(self) -> str:
        """It follows the verdict."""
        answer, lead = self.answer, self.results.claims[0]
        against = f", against {answer.good}" if answer.good and lead.effect is not None else ""
        versions = f"With {answer.package} {answer.bad}{against}"
        if answer.reason:
            return answer.reason
        if answer.symptom == "output" and not against:
            said = "shows" if lead.verdict == "reproduced" else "expects"
            return f"{versions}, the script prints what the report {said}."
        return f"{versions}, {_HAPPENS[lead.claim] if lead.verdict == 'reproduced' else _DOES_NOT[answer.symptom]}."

    def details(self) -> list[str]:
        answer, (lead, *others) = self.answer, self.results.claims
        said = [*_evidence(lead), answer.remedy, answer.stand_in_reason and f"Stand-in: {answer.stand_in_reason}"]
        said += [f"Also seen, {one.claim}: {' '.join(_evidence(one))}" for one in others if one.verdict == "reproduced"]
        return [words.one_line(line) for line in said if line]

    def _label(self) -> str:
        return words.VERDICTS[self.answer.verdict] + (" (stand-in)" if self.answer.stand_in else "")

    def title(self, top: Overview) -> str:
        return self.answer.understood.title or f"A report on {self.answer.package} {self.answer.bad}"

    def evidence_heading(self, top: Overview, scenario_title: str) -> str:
        return "Evidence"

    def summary(self) -> Iterator[str]:
        yield f"**{self._label()}:** {text(self.conclusion(), 1200)}"
        if details := self.details():
            yield "\n".join(f"- {text(line, 800)}" for line in details)
        if self.search:
            yield from self.search.summary()
        report = self.answer.understood
        table = markdown.table(("Read", "As", "From"), (row[:3] for row in self.rows()))
        remarks = "\n".join(f"- {label}: {text(said)}" for label, said in self.remarks()[:40])
        script = markdown.block(words.clip(report.script.rstrip(), 20_000), "python")
        yield markdown.folded(
            "What was understood, and the script that was run", "\n\n".join(filter(None, (table, remarks, script)))
        )

    def scenario_summary(self, top: Overview, answer: ScenarioAnswer) -> Iterator[str]:
        yield from ()

    def terminal_lines(self) -> list[str]:
        lines = ["", words.one_line(f"{self._label()}: {self.conclusion()}"), *(f"  {line}" for line in self.details())]
        return lines + (self.search.terminal_lines() if self.search else [])


def _evidence(claim: ClaimResult) -> list[str]:
    measured = None if claim.verdict == "not_run" else words.measured(claim)
    return [*([words.sentence(measured)] if measured else []), *claim.notes]
