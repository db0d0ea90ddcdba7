"""The answer to a pasted report."""

from collections.abc import Iterator

from repro.model import verification
from repro.model.results import ClaimResult, Results
from repro.report import figures, markdown, understood, words
from repro.report.answers import Overview, ScenarioAnswer
from repro.report.asked import Asked
from repro.report.grouping import environment_name
from repro.report.investigations.base import View
from repro.report.investigations.bisection import BisectionView
from repro.report.markdown import text
from repro.report.opening import NextStep
from repro.report.setups import setups_of, stated

_HAPPENS = {
    "failure": "the script fails as the report says",
    "time": "the script is slower",
    "memory": "the script needs more memory",
    "output": "the output is different",
    "warning": "the script gives the warning",
}
_SIGNS = {
    "fails": "the script fails",
    "catches": "the failure comes, and is caught",
    "warns": "the script gives the warning",
    "logs": "torch logs what the report describes",
    "prints": "the script prints what the report shows",
    "check_fails": "the script's own check fails",
    "results_differ": "the script's two results differ",
    "silent": "the script ends with no error and no warning",
    "leaks": "the script's memory keeps growing",
}
_NOT_THE_REPORTERS = {
    "agent": "The script is not the reporter's: an agent wrote it from the report. The verdict is on that script.",
    "user": "The script is not the reporter's: it was given with --script. The verdict is on that script.",
}
_NEWEST = {"bad": "still has it", "good": "does not have it", "unknown": "could not be judged"}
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
        return BisectionView(self.results, self.run) if self.results.bisection else None

    def rows(self) -> list[understood.UnderstoodFact]:
        return list(understood.rows(self.answer.understood))

    def remarks(self) -> list[tuple[str, str]]:
        return list(understood.remarks(self.answer.understood))

    def conclusion(self) -> str:
        """It follows the verdict."""
        answer, lead = self.answer, self.results.claims[0]
        seen, release = answer.sighting, f"{answer.package} {answer.bad}"
        against = (
            f", against {answer.good}"
            if answer.good and (lead.effect is not None or answer.against == "version")
            else ""
        )
        versions = f"{f'In {answer.bad}' if answer.given else f'With {release}'}{against}"
        if answer.reason:
            return answer.reason
        if seen:
            return f"{versions}, {_sighting(seen)}."
        if compared := self._against_reference():
            return f"{versions}, {compared[0].lower()}{compared[1:]}"
        if answer.symptom == "output" and not against:
            return f"{versions}, the script prints what the report expects."
        return f"{versions}, {_HAPPENS[lead.claim] if lead.verdict == 'reproduced' else _DOES_NOT[answer.symptom]}."

    def _against_reference(self) -> str | None:
        lead = self.results.claims[0]
        notes = zip(lead.notes, lead.remarks, strict=False)
        return next(
            (note for note, why in notes if why.code in ("differs_from_reference", "agrees_with_reference")), None
        )

    def quotes(self) -> list[str]:
        """The script's line, and then the exception or the values."""
        seen = self.answer.sighting
        code = self.answer.understood.script.split("\n")[seen.line - 1 : seen.line] if seen and seen.line else []
        return [words.clip(words.one_line(line), 500) for line in (*code, *(seen.quotes if seen else ()))]

    def details(self) -> list[str]:
        answer, (lead, *others) = self.answer, self.results.claims
        # A sighting has the counts already, and comes with the failure or the warning itself.
        notes = zip(lead.notes, lead.remarks, strict=False)
        evidence = [note for note, why in notes if why.code != "seen_alone"] if answer.sighting else _evidence(lead)
        said = [_NOT_THE_REPORTERS.get(answer.script_by)]
        said += [*(line for line in evidence if line != self._against_reference()), answer.remedy]
        if answer.also_tried:
            told, last = ("did not show", "or") if answer.verdict == "reproduced" else ("was also tried", "and")
            said.append(f"It {told} with {answer.package} {words.listed(answer.also_tried, last)}.")
        if answer.newest:
            said.append(f"The newest release, {answer.newest.version}, {_NEWEST[answer.newest.state]}.")
        if answer.fixed_in:
            said.append(f"It is fixed since {answer.fixed_in}{' or earlier' * bool(answer.unjudged)}.")
        said.append(answer.stand_in_reason and f"Stand-in: {answer.stand_in_reason}")
        said += [f"Also seen, {one.claim}: {' '.join(_evidence(one))}" for one in others if one.verdict == "reproduced"]
        return [words.one_line(line) for line in said if line]

    def next_step(self) -> NextStep | None:
        """Not for the comment, whose readers lack the files that the command names."""
        asked = Asked.of(self.run)
        if self.answer.verdict != "reproduced" or asked.name != "verify" or self.search or self.answer.given:
            return None
        return NextStep("To find the release and the line", f"{asked} --bisect --explain")

    def _label(self) -> str:
        return words.label(self.answer.verdict, self.answer.stand_in, self.answer.accuracy)

    def title(self, top: Overview) -> str:
        return self.answer.understood.title or f"A report on {self.answer.package} {self.answer.bad}"

    def evidence_heading(self, top: Overview, scenario_title: str) -> str:
        return "Evidence"

    def summary(self) -> Iterator[str]:
        yield f"**{self._label()}:** {text(self.conclusion(), 1200)}"
        if quotes := self.quotes():
            yield markdown.block("\n".join(quotes))
        if details := self.details():
            yield "\n".join(f"- {text(line, 800)}" for line in details)
        if self.search:
            yield from self.search.summary()

    def scenario_summary(self, top: Overview, answer: ScenarioAnswer) -> Iterator[str]:
        if differences := self._differences(answer):
            yield f"This machine differs from the reporter's: {text(differences, 800)}."
        report = self.answer.understood
        table = markdown.table(("Read", "As", "From"), (row[:3] for row in self.rows()))
        remarks = "\n".join(f"- {label}: {text(said)}" for label, said in self.remarks()[:40])
        script = markdown.block(words.clip(report.script.rstrip(), 20_000), "python")
        yield markdown.folded(
            "What was understood, and the script that was run", "\n\n".join(filter(None, (table, remarks, script)))
        )

    def _differences(self, answer: ScenarioAnswer) -> str:
        environment, theirs = environment_name(self.results.claims[0].candidate_cell), stated(answer.scenario.reported)
        here = next((one for one in setups_of(answer.scenario, {}) if one.environment == environment), None)
        names = [name for name in here.differs if here.facts[name] != "not recorded"] if here else []
        return "; ".join(f"{name}: {here.facts[name]} here, and {theirs[name]} there" for name in names if here)

    def terminal_lines(self) -> list[str]:
        lines = ["", words.one_line(f"{self._label()}: {self.conclusion()}")]
        lines += [*(f"    {line}" for line in self.quotes()), *(f"  {line}" for line in self.details())]
        lines += step.lines() if (step := self.next_step()) else []
        return lines + (self.search.terminal_lines() if self.search else [])


def _sighting(seen: verification.Sighting) -> str:
    place = f" at line {seen.line}" if seen.line else ""
    beside = f", against {seen.good_count} of {seen.good_trials}" if seen.good_trials and not seen.good_count else ""
    return f"{_SIGNS[seen.code]}{place}: in {seen.count} of {figures.count(seen.trials, 'trial')}{beside}"


def _evidence(claim: ClaimResult) -> list[str]:
    measured = None if claim.verdict == "not_run" else words.measured(claim)
    return [*([words.sentence(measured)] if measured else []), *claim.notes]
