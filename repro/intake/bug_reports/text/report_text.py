"""A report taken apart into what `understand` weighs: sentences, output, snippets and pins."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, islice

from repro.intake.bug_reports.claim.mentions import Mention, mentions_in
from repro.intake.bug_reports.claim.roles import HINTED, Lean
from repro.intake.bug_reports.text import syntax
from repro.intake.bug_reports.text.blocks import HEADING, WIDEST, Block, ReportLine, folded, split_report
from repro.intake.bug_reports.text.cues import sentiment
from repro.intake.bug_reports.text.snippets import Snippet, read_snippet
from repro.intake.pin_files import Pins, read_pins, script_header
from repro.intake.text import plain
from repro.model.verification import Origin

MOST_BLOCKS = 200
MOST_MENTIONS = 500
_ABOUT_THE_MACHINE = re.compile(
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
_TEMPLATE = re.compile(r"- ?\[[ xX]\]|_No response_|cc @|@\w+$")


@dataclass(frozen=True)
class ReportText:
    text: str
    lines: list[str]
    """As they were typed, up to `WIDEST` characters."""
    title: ReportLine | None
    prose: list[ReportLine]
    """Without markup."""
    snippets: list[Snippet]
    pin_files: list[tuple[ReportLine, Pins]]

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

    def outputs(self) -> Iterator[tuple[str, list[ReportLine]]]:
        """What the script is shown to print, each with the words above it."""
        for snippet in self.snippets:
            block = snippet.block
            if snippet.code or not _ABOUT_THE_MACHINE.search(block.section):
                is_expected = re.match(r"\W*expected", block.lead, re.I)
                lead = "" if snippet.code and not is_expected else plain(block.lead)
                yield lead, [line for line in snippet.output if not _COLLECTED.match(line.text)]

    def complaints(self) -> list[ReportLine]:
        """The output, but for what stands under "Expected". An error may also stand in a comment or in a sentence."""
        shown = [line for lead, lines in self.outputs() if not re.match(r"\W*expected", lead, re.I) for line in lines]
        quoted = [line for line in self.sentences if re.search(r"(?:Error|Warning): |\(core dumped", line.text)]
        return [*shown, *(self._as_quoted(line) for line in (*self.comments, *quoted))]

    def _as_quoted(self, line: ReportLine) -> ReportLine:
        """Without the reporter's own words that follow an error in the middle of a line."""
        raw = self.lines[line.number - 1]
        if not (error := re.search(r"(?<=\S) \S*(?:Error|Warning): |^[`\"]\S*(?:Error|Warning): ", raw.lstrip("#> "))):
            return line
        if quotation := re.search(r"([`\"])(\S{0,80}(?:Error|Warning): .{0,500}?)\1(?:$|[ .,;:)])", raw):
            return ReportLine(line.number, quotation[2])
        name = re.escape(error[0].strip('`" '))
        return ReportLine(line.number, re.sub(rf"({name}(?: \S+){{1,4}}).*", r"\1", line.text))

    def unfenced_outputs(self) -> Iterator[tuple[str, list[ReportLine]]]:
        """Rows of values that stand below a line such as "The output is:", with no fence."""
        for is_value, run in groupby(enumerate(self.sentences), lambda row: bool(_ROW.fullmatch(row[1].text))):
            rows = list(run)
            lead = self.sentences[rows[0][0] - 1]
            if is_value and rows[0][0] and lead.text.endswith(":") and not self.is_about_machine(lead):
                yield lead.text, [line for _, line in rows]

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
        return bool(_ABOUT_THE_MACHINE.search(above(self.headings, line.number).text[:200]))

    @cached_property
    def headings(self) -> list[ReportLine]:
        found = (line for line in self.prose if HEADING.fullmatch(self.lines[line.number - 1].strip()))
        return [line for line in found if line != self.title]

    def mentions(self, packages: Collection[str]) -> list[Mention]:
        found = mentions_in([*self.prose, *self.comments], packages)
        for snippet in self.snippets:
            lines = [ReportLine(number, plain(text.lstrip("+-"))) for number, text in snippet.output if text.strip()]
            said = [mention for mention in mentions_in(lines, packages) if not _is_noise(mention, lines, self)]
            pins = [(number, name, versions) for number, name, versions in snippet.shell.pins if versions[:2] == "=="]
            said += mentions_in((ReportLine(number, f"{name}{versions}") for number, name, versions in pins), packages)
            found += [_under(snippet.block, mention) for mention in said]
        found = sorted(found, key=lambda mention: mention.line.number)[:MOST_MENTIONS]
        together = Counter((mention.line, mention.package) for mention in found)
        listings, prose = {mention.line for mention in found if mention.listed}, set(self.prose)
        others = [line for line in self.prose if line not in listings]
        return [
            self._in_context(one, together[one.line, one.package], others if one.line in prose else []) for one in found
        ]

    def _in_context(self, mention: Mention, together: int, leads: list[ReportLine]) -> Mention:
        """What its own sentence leaves open, the place of a mention may settle."""
        if mention.points:
            return mention
        if self.is_about_machine(mention.line):
            # Versions that are named together there all have the problem.
            return replace(mention, listed=True, lean=Lean(HINTED if together > 1 else 0))
        if mention.line == self.title:
            return replace(mention, lean=replace(mention.lean, points=HINTED if together == 1 else 0))
        lead = above(leads, mention.line.number)
        is_lead = lead.text.endswith(":") or lead == above(self.headings, mention.line.number)
        return _led_by(lead.text, mention) if mention.listed and is_lead and lead != self.title else mention

    def origin(self, number: int | None) -> Origin:
        return Origin(line=number, text=" ".join(self.lines[number - 1].split())[:200]) if number else Origin()

    def find(self, pattern: str) -> tuple[re.Match[str], int] | None:
        found = ((re.search(pattern, text, re.I), number) for number, text in enumerate(self.lines, 1))
        return next(((match, number) for match, number in found if match), None)


def above(lines: list[ReportLine], number: int) -> ReportLine:
    """The last of these lines before that number."""
    index = bisect_left(lines, (number,))
    return lines[index - 1] if index else ReportLine(0, "")


def _is_noise(mention: Mention, output: list[ReportLine], reading: ReportText) -> bool:
    """A path in a traceback, a message such as "In PyTorch 2.6, we changed the default", or a number in output."""
    if re.search(r"^File |(?:Error|Warning|Exception): |^\(\d\) |site-packages", mention.line.text):
        return True
    if mention.package:
        return False
    if reading.is_about_machine(mention.line):
        return mention.line not in output[:3]
    return mention.version.count(".") < 2 and not re.search(r"\bv\d|version", mention.line.text)


def _under(block: Block, mention: Mention) -> Mention:
    return (
        mention
        if _ABOUT_THE_MACHINE.search(block.section) and block.lead == block.section
        else _led_by(plain(block.lead), mention)
    )


def _led_by(lead: str, mention: Mention) -> Mention:
    """A version below "This works:" is a good one."""
    if mention.points or len(lead) > 80 or re.search(r"\d\.\d", lead):
        return mention
    # "To reproduce" stands above the set-up of both sides.
    role = sentiment(re.sub(r"(?i)\b(?:to reproduce|reproduc(?:e the|ing|tion)|the (?:bug|issue))\b", "", lead))
    return replace(mention, lean=Lean({"bad": HINTED, "good": -HINTED, None: 0}[role]))


def _inline_code(lines: list[ReportLine]) -> list[Snippet]:
    """The whole of a short example may stand in a sentence. A bare name such as `torch.sum()` is none."""
    spans = (ReportLine(number, code) for number, text in lines for code in re.findall(r"`([^`(]+\([^`]+\))`", text))
    found = (read_snippet(Block([line], "python")) for line in spans)
    return list(islice((one for one in found if one.code and one.tree and not syntax.unknown(one.tree)), 1))


def read(text: str) -> ReportText:
    lines, blocks = split_report(text)
    prose = [piece for line in lines for piece in folded(*line)]
    snippets, pin_files = [], []
    for block in blocks[:MOST_BLOCKS]:
        content = "\n".join(line.text for line in block.lines)
        header = script_header(content)
        pins = header or (read_pins(content) if block.language is not None else None)
        if pins:
            pin_files.append((block.lines[0], pins))
        snippet = read_snippet(replace(block, language="output") if pins and not header else block)
        if block.language is None and not snippet.code and not snippet.shell.pins and "Traceback" not in content:
            prose += [piece for line in block.lines for piece in folded(*line)]
        else:
            snippets.append(snippet)
    prose.sort(key=lambda line: line.number)
    if not any(snippet.code for snippet in snippets):
        snippets += _inline_code(lines)
    is_title = (
        prose
        and prose[0].number <= 3
        and not re.search(r"(?i)describe the|^\W*(?:bug|summary|description)\W*$", prose[0].text)
    )
    return ReportText(
        text, [line[:WIDEST] for line in text.split("\n")], prose[0] if is_title else None, prose, snippets, pin_files
    )
