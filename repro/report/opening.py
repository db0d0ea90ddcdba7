"""The answer with which a result opens. It is one record, so the terminal, the summary and the page say the same."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from repro.model.matrix import Verdict
from repro.report import markdown, words

SIGNS: dict[Verdict, str] = {"reproduced": "▲", "not_reproduced": "●", "inconclusive": "◇", "not_run": "×"}
LABELS: dict[Verdict, str] = {
    "reproduced": "Regression",
    "not_reproduced": "No regression",
    "inconclusive": "No answer",
    "not_run": "No answer",
}


@dataclass(frozen=True)
class NextStep:
    purpose: str
    """It ends with no mark, as in "To find the release"."""
    command: str

    def lines(self) -> list[str]:
        return [f"  {words.one_line(self.purpose)}:", f"    {self.command}"]


@dataclass(frozen=True)
class Opening:
    """On a page, the macro `opening` of page/parts.html shows it."""

    verdict: Verdict
    """It chooses the sign, the frame and the colour."""
    sentence: str
    details: Sequence[str] = ()
    steps: Sequence[NextStep] = ()
    diff: str | None = None
    word: str | None = None
    """In place of the verdict's own label, as "Fixed" is."""
    stand_in: bool = False

    @property
    def name(self) -> str:
        return self.word or LABELS[self.verdict]

    @property
    def label(self) -> str:
        return self.name + (" (stand-in)" if self.stand_in else "")

    @property
    def sign(self) -> str:
        return SIGNS[self.verdict]

    def lines(self) -> list[str]:
        lines = ["", f"{self.sign} {self.label}: {words.one_line(self.sentence)}"]
        lines += [f"  {words.one_line(detail)}" for detail in self.details]
        lines += [f"    {line}" for line in words.without_colour(self.diff or "").splitlines()]
        return [*lines, *(line for step in self.steps for line in step.lines())]

    def blocks(self) -> Iterator[str]:
        yield f"{self.sign} **{self.label}:** {markdown.text(self.sentence, 2000)}"
        if self.details:
            yield "\n".join(f"- {markdown.leading(detail, 700)}" for detail in self.details)
        if self.diff:
            yield markdown.block(self.diff, "diff")
        for step in self.steps:
            yield f"{markdown.text(step.purpose)}:"
            yield markdown.block(step.command, "sh")
