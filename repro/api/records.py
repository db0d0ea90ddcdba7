"""What the functions that run trials return."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field

from repro.errors import UnexpectedVerdict
from repro.escapes import printable
from repro.model.accuracy import Accuracy
from repro.model.base import Record
from repro.model.explanation import Explanation
from repro.model.manifest import Original
from repro.model.matrix import Verdict
from repro.model.results import ClaimResult, Results
from repro.model.verification import REPORTED_SCRIPT, Against, Answer, Newest, Symptom
from repro.report import words
from repro.report.explanation import explanation_document, explanation_lines
from repro.report.replay import SIDE_BY_SIDE, pair_up, render_replay_table, replay_document, replay_lines
from repro.report.summary import render_notebook
from repro.runs.finish import result_lines
from repro.runs.folder import RunFolder


class ExplainResult(Explanation):
    """An explanation, and where its files are."""

    folder: Path
    report: Path
    comment: Path
    minimal: Path | None

    def document(self) -> dict[str, object]:
        return explanation_document(self, str(self.minimal) if self.minimal else None)

    def __str__(self) -> str:
        files = [*([f"Minimal script: {self.minimal}"] if self.minimal else []), f"Explanation: {self.report}"]
        return printable("\n".join([*explanation_lines(self), "", *files]))


class RunResult(Results):
    """A run's verdicts, and where its files are."""

    folder: Path
    report: Path
    explanation: ExplainResult | None = Field(default=None, exclude=True)
    """Set by `explain=True`."""
    url: str | None = Field(default=None, exclude=True)
    """Set by `to`: the report's link on that site."""

    @classmethod
    def of(cls, folder: RunFolder, results: Results, **more: Any) -> Self:
        return cls(**dict(results), folder=folder.path, report=folder.path / "index.html", **more)

    @property
    def unexpected(self) -> list[ClaimResult]:
        """The claims that `--check` fails on."""
        return [claim for claim in self.claims if claim.unexpected]

    def check(self) -> Self:
        """Raises UnexpectedVerdict if a claim's verdict is not the expected one."""
        if self.unexpected:
            said = (
                f"{claim.scenario}/{words.name(claim)} is {claim.verdict}; expected {claim.expect or 'a decision'}."
                for claim in self.unexpected
            )
            raise UnexpectedVerdict("\n".join(said), self)
        return self

    def document(self) -> dict[str, object]:
        if self.explanation is None:
            return super().document() | ({"url": self.url} if self.url else {})
        explained = self.explanation.document()
        return super().document() | {
            "places": explained["places"],
            "minimal": explained["minimal"],
            "stage": explained["stage"],
            "explanation": explained,
        }

    def __str__(self) -> str:
        explained = [str(self.explanation)] if self.explanation else []
        link = [f"Link: {self.url}"] if self.url else []
        return printable("\n".join([*result_lines(self.folder, self), "", *explained, f"Report: {self.report}", *link]))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self).strip())

    def _repr_html_(self) -> str:
        return render_notebook(RunFolder(self.folder).read(), self, str(self.report))


class VerifyResult(RunResult):
    """`verification` holds the answer. Its main fields can also be read here."""

    @property
    def answer(self) -> Answer:
        assert self.verification
        return self.verification

    @property
    def verdict(self) -> Verdict:
        return self.answer.verdict

    @property
    def symptom(self) -> Symptom | None:
        return self.answer.symptom

    @property
    def accuracy(self) -> Accuracy | None:
        return self.answer.accuracy

    @property
    def package(self) -> str:
        return self.answer.package

    @property
    def good(self) -> str | None:
        return self.answer.good

    @property
    def bad(self) -> str:
        return self.answer.bad

    @property
    def against(self) -> Against | None:
        return self.answer.against

    @property
    def newest(self) -> Newest | None:
        return self.answer.newest

    @property
    def edits(self) -> list[str]:
        return self.answer.edits

    @property
    def also_seen(self) -> list[Symptom]:
        return self.answer.also_seen

    @property
    def script(self) -> Path:
        """The script as it was run."""
        return self.folder / "scripts" / Path(REPORTED_SCRIPT).stem / self.answer.script_name

    @property
    def comment(self) -> Path:
        """Markdown to paste below the report."""
        return self.folder / "summary.md"

    def document(self) -> dict[str, object]:
        return {"stage": None} | super().document() | {"script": str(self.script), "comment": str(self.comment)}

    def __str__(self) -> str:
        return f"{super().__str__()}\nScript: {self.script}\nComment to paste: {self.comment}"


class SideBySide(Record):
    """One claim in a replay and in the run that it repeats."""

    original: ClaimResult
    replay: ClaimResult
    agrees: bool | None
    """None unless both runs decided the claim."""


class ReplayResult(RunResult):
    """A replay's own verdicts, with those of the run that it repeats."""

    original: Results
    notes: list[str]
    """How the replay departs from the original."""

    @property
    def side_by_side(self) -> list[SideBySide]:
        pairs = pair_up(self.original, self)
        return [SideBySide(original=pair.original, replay=pair.replay, agrees=pair.agrees) for pair in pairs]

    def document(self) -> dict[str, object]:
        own = RunResult(**{name: getattr(self, name) for name in RunResult.model_fields})
        return replay_document(self._remembered(), own)

    def __str__(self) -> str:
        places = [f"Side by side: {self.folder / SIDE_BY_SIDE}", f"Report: {self.report}"]
        return printable("\n".join([*replay_lines(self._remembered(), self), *places]))

    def _repr_html_(self) -> str:
        return render_replay_table(self._remembered(), self) + super()._repr_html_()

    def _remembered(self) -> Original:
        return Original(results=self.original, notes=self.notes)
