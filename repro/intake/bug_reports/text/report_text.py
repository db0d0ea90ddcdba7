"""A report taken apart, once: its sentences, code, output and pins."""

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from itertools import groupby, islice, pairwise

from repro.intake.bug_reports.text import syntax
from repro.intake.bug_reports.text.blocks import HEADING, WIDEST, Block, ReportLine, folded, split_report
from repro.intake.bug_reports.text.snippets import Snippet, read_snippet
from repro.intake.pin_files import Pins, read_pins, script_header
from repro.intake.text import plain
from repro.model.verification import Origin

ABOUT_THE_MACHINE = re.compile(
    r"versions?\W*$|versions? (?:and \w+ )?info|environment|system info|runtime info|platform|installed|collect_env",
    re.I,
)
_COLLECTED = re.compile(
    r"\[(?:pip3?|conda)\]|(?:Is \w+ (?:available|build)|\w+ used to build PyTorch|Vulnerability [\w ]+|Flags|CPU\(s\)"
    r"|L\d\w? cache|[\w ]+ version|Python platform|OS|GPU \d|Model name|CPU [\w ()]+|NUMA [\w ()]+)\s*:"
)
_ROW = re.compile(r"(?:[-+\d.,e\[\]() ]|tensor|array|nan|inf|True|False|dtype=[\w.]+)+")
_QUOTED_VALUE = re.compile(
    r"\b(expect\w*|should \w+|actual\w*|got|get|prints?|returns?|gives?|outputs?|instead of)\b[\w :*]{0,16}`([^`]+)`",
    re.I,
)
_QUOTES_ERROR = re.compile(r"(?:Error|Warning|\.Unsupported): |\(core dumped")
_EXPECTED = re.compile(r"\W*expected", re.I)
_NO_TITLE = re.compile(r"describe the|^\W*(?:bug|summary|description)\W*$", re.I)
_TEMPLATE = re.compile(r"- ?\[[ xX]\]|_No response_|cc @|@\w+$")


@dataclass(frozen=True)
class ReportText:
    words: str
    """All of it, without markup."""
    lines: list[str]
    """As they were typed, up to `WIDEST` characters."""
    title: ReportLine | None
    prose: list[ReportLine]
    """Without markup."""
    snippets: list[Snippet]
    pin_files: list[tuple[int, Pins]]
    """Each with its first line."""

    @cached_property
    def sentences(self) -> list[ReportLine]:
        """The reporter's own words."""
        return [line for line in self.prose if not _COLLECTED.match(line.text) and not _TEMPLATE.match(line.text)]

    @cached_property
    def comments(self) -> list[ReportLine]:
        """That of `print(np.__version__)  # 2.0.0` is "numpy 2.0.0"."""
        found = []
        for number, text in (line for snippet in self.snippets for line in snippet.code):
            if comment := re.search(r"(?:^|\s)#+ ?(.*)", text[:WIDEST]):
                module = re.search(r"\b(\w+)\.__version__[^\w#]*#\W*\d", text[:WIDEST])
                found.append(
                    ReportLine(number, f"{syntax.module_of(module[1])} {comment[1]}" if module else comment[1])
                )
        return found

    @property
    def other_output(self) -> ReportLine | None:
        """Where code that was shown before is shown again, with another output."""
        seen: dict[str, list[str]] = {}
        for snippet in self.snippets:
            printed = [line for line in snippet.output if line.text.strip()]
            code = re.sub(r"#.*|\s", "", snippet.text)
            texts = [line.text.strip() for line in printed]
            if code and printed and seen.setdefault(code, texts) != texts:
                return printed[0]
        return None

    @property
    def last_day(self) -> date | None:
        """That of the last time stamp in a pasted log."""
        days = []
        for line in (line for _, lines in self.outputs() for line in lines):
            with suppress(ValueError):
                days.append(datetime.strptime(line.text.lstrip("[")[:16], "%Y-%m-%d %H:%M").date())
        return max(days, default=None)

    def outputs(self) -> Iterator[tuple[str, list[ReportLine]]]:
        """What the script is shown to print, each with the words above it."""
        for snippet in self.snippets:
            if snippet.code or not ABOUT_THE_MACHINE.search(snippet.block.section):
                lead = "" if snippet.code and not _EXPECTED.match(snippet.block.lead) else plain(snippet.block.lead)
                yield lead, [line for line in snippet.output if not _COLLECTED.match(line.text)]

    def complaints(self) -> list[ReportLine]:
        """The output, but for what stands under "Expected". An error may also stand in a comment or in a sentence."""
        shown = [line for lead, lines in self.outputs() if not _EXPECTED.match(lead) for line in lines]
        quoted = [line for line in self.sentences if _QUOTES_ERROR.search(line.text)]
        return [*shown, *self.comments, *map(self._as_quoted, quoted)]

    def _as_quoted(self, line: ReportLine) -> ReportLine:
        """Without the reporter's own words around an error in quotation marks."""
        found = re.search(r"([`\"])(\S{0,80}(?:Error|Warning): .{0,500}?)\1(?:$|[ .,;:)])", self.lines[line.number - 1])
        return ReportLine(line.number, found[2]) if found else line

    def unfenced_outputs(self) -> Iterator[tuple[str, list[ReportLine]]]:
        """Rows of values that stand below a line such as "The output is:", with no fence."""
        for is_value, run in groupby(enumerate(self.sentences), lambda row: bool(_ROW.fullmatch(row[1].text))):
            rows = list(run)
            lead = self.sentences[rows[0][0] - 1]
            if is_value and rows[0][0] and lead.text.endswith(":") and not self.is_about_machine(lead):
                yield lead.text, [line for _, line in rows]

    def noted_outputs(self) -> Iterator[tuple[str, list[ReportLine]]]:
        """Output that is noted in a string of its own, right below the call that prints it."""
        for snippet in self.snippets:
            for before, note in pairwise(snippet.tree.body if snippet.tree else []):
                if isinstance(before, ast.Expr) and isinstance(note, ast.Expr) and isinstance(note.value, ast.Constant):
                    yield "", [ReportLine(snippet.span[0], text) for text in str(note.value.value).split("\n")]

    def quoted_values(self) -> list[ReportLine]:
        """Sentences such as "It prints `tensor([1])`" or "Expected: `3`"."""
        return [
            ReportLine(line.number, f"{words}: {value}")
            for line in self.sentences
            for words, value in _QUOTED_VALUE.findall(self.lines[line.number - 1])
            if not self.is_about_machine(line)
        ]

    def is_about_machine(self, line: ReportLine) -> bool:
        """Whether it stands under a heading such as "Versions"."""
        return bool(ABOUT_THE_MACHINE.search(above(self.headings, line.number).text[:200]))

    @cached_property
    def headings(self) -> list[ReportLine]:
        found = (line for line in self.prose if HEADING.fullmatch(self.lines[line.number - 1].strip()))
        return [line for line in found if line != self.title]

    def origin(self, number: int | None) -> Origin:
        return Origin(line=number, text=" ".join(self.lines[number - 1].split())[:200]) if number else Origin()

    def find(self, pattern: str) -> tuple[re.Match[str], int] | None:
        found = ((re.search(pattern, text, re.I), number) for number, text in enumerate(self.lines, 1))
        return next(((match, number) for match, number in found if match), None)


def above(lines: list[ReportLine], number: int) -> ReportLine:
    """The last of these lines before that number."""
    index = bisect_left(lines, (number,))
    return lines[index - 1] if index else ReportLine(0, "")


def _inline_code(lines: list[ReportLine]) -> list[Snippet]:
    """The whole of a short example may stand in a sentence. A bare name such as `torch.sum()` is none."""
    code = r"`([^`(]+\([^`]+\)|from [\w.]+ import [^`]+|import [\w.]+)`"
    spans = (ReportLine(number, span) for number, text in lines for span in re.findall(code, text))
    found = (read_snippet(Block([line], "python")) for line in spans)
    return list(islice((one for one in found if one.code and one.tree and not syntax.unknown(one.tree)), 1))


def _unfenced(block: Block) -> list[Snippet]:
    """What is code among lines with no fence. Fragments may follow each other, each with a margin of its own."""
    whole = read_snippet(block)
    if whole.code or whole.shell.pins or any("Traceback" in line.text for line in block.lines):
        return [whole]
    paragraphs = [list(lines) for has_text, lines in groupby(block.lines, lambda x: bool(x.text.strip())) if has_text]
    found = (read_snippet(replace(block, lines=lines)) for lines in paragraphs if len(paragraphs) > 1)
    return [snippet for snippet in found if snippet.code]


def take_apart(text: str) -> ReportText:
    lines, blocks = split_report(text)
    outside, snippets, pin_files = list(lines), [], []
    for block in blocks:
        content = "\n".join(line.text for line in block.lines)
        header = script_header(content)
        if pins := header or (read_pins(content) if block.language is not None else None):
            pin_files.append((block.lines[0].number, pins))
        if block.language is None:
            snippets += (found := _unfenced(block))
            taken = {line for snippet in found for line in snippet.block.lines}
            outside += [line for line in block.lines if line not in taken]
        else:
            snippets.append(read_snippet(replace(block, language="output") if pins and not header else block))
    if not pin_files and (whole := read_pins(text)):
        pin_files = [(1, whole)]
    if not any(snippet.code for snippet in snippets):
        snippets += _inline_code(lines)
    prose = [piece for line in sorted(outside) for piece in folded(*line)]
    title = prose[0] if prose and prose[0].number <= 3 and not _NO_TITLE.search(prose[0].text) else None
    return ReportText(plain(text), [line[:WIDEST] for line in text.split("\n")], title, prose, snippets, pin_files)
