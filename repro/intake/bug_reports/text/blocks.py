"""Cut a report into its sentences and its blocks of code or output. Every line keeps its number."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from repro.intake.bug_reports.text.syntax import CONTINUES, STATEMENT, can_begin, margin, without_text
from repro.intake.text import plain, unquote, without_comments


class ReportLine(NamedTuple):
    number: int
    text: str


@dataclass(frozen=True)
class Block:
    lines: list[ReportLine]
    language: str | None
    """None for lines that look like code and have no fence."""
    lead: str = ""
    """The sentence or the heading just above it."""
    section: str = ""


WIDEST = 2000
"""No pattern for words or output is given a longer line, so no line costs more than its share of the time."""
PROMPT = re.compile(r"\s*(?:>>>|In ?\[[\d ]*\]:)(?: |$|(?=[A-Za-z]))")
_OPENS = re.compile(
    r"(?P<before>[^`]{0,399}?)(?P<fence>`{3,20}+|~{3,20}+) ?(?:\{?(?P<language>[\w+-]*+)\}?\s*+|(?P<rest>[^`]*+))"
)
_MAGIC = re.compile(r"%{1,2}[a-z]\w+|!\s?(?:pip|python|conda|wget|curl|git)\b")
_SHELL = re.compile(r"\s*\$ (?:\w+=\S* )*(?:python[\d.]*|pip3?) ")
_QUOTED = re.compile(r"(\s*)`([^`]+)`\s*")
HEADING = re.compile(r"#{1,6} .*|\*\*[^*]+\*\*:?")


def split_report(text: str) -> tuple[list[ReportLine], list[Block]]:
    """The lines outside any block, and the blocks."""
    text = re.sub(r"</?pre>(?:</?code>)?|</code></pre>", "```", without_comments(text.replace("\u00a0", " ")))
    prose: list[ReportLine] = []
    blocks: list[Block] = []
    section = ""
    for language, lines in _regions([ReportLine(*numbered) for numbered in enumerate(text.split("\n"), 1)]):
        for is_block, part in [(True, lines)] if language is not None else _unfenced(lines):
            if is_block and part:
                after = blocks[-1].lines[-1].number if blocks else 0
                lead = next((line.text for line in reversed(prose[-4:]) if line.number > after and _says(line)), "")
                blocks.append(Block(part, language, lead[:WIDEST], section[:WIDEST]))
            elif not is_block:
                prose += [line for line in part if line.text.strip()]
                section = next((line.text for line in reversed(part) if HEADING.fullmatch(line.text.strip())), section)
    return prose, blocks


def folded(number: int, text: str) -> list[ReportLine]:
    """The words of a line, without markup, in pieces of at most `WIDEST` characters."""
    pieces = re.findall(rf"\S.{{0,{WIDEST - 1}}}(?!\S)|\S{{{WIDEST}}}", plain(text))
    return [ReportLine(number, piece) for piece in pieces]


def _says(line: ReportLine) -> bool:
    return bool(re.search(r"\w", re.sub(r"</?\w+>", "", line.text)))


def _regions(lines: list[ReportLine]) -> Iterator[tuple[str | None, list[ReportLine]]]:
    """A fence may share its line with text, which Markdown does not allow and people do."""
    fence, language, quoted = None, None, False
    part: list[ReportLine] = []
    for number, raw in lines:
        text = unquote(raw) if fence is None or quoted else raw
        if fence is None and (opens := _OPENS.fullmatch(text[:WIDEST])):
            yield None, [*part, ReportLine(number, opens["before"])]
            fence, language, quoted = opens["fence"], (opens["language"] or "").lower(), text != raw
            rest = text[opens.start("rest") :] if opens["rest"] else ""
            part = [ReportLine(number, rest)] if rest else []
        elif fence and text.rstrip().endswith(fence):
            last = text.rstrip().rstrip(fence[0])
            yield language, [*part, *([ReportLine(number, last)] if last.strip() else [])]
            fence, language, part = None, None, []
        else:
            part.append(ReportLine(number, text))
    yield language, part


def _unfenced(lines: list[ReportLine]) -> Iterator[tuple[bool, list[ReportLine]]]:
    start = index = 0
    while index < len(lines):
        text = lines[index].text
        if text.strip().startswith("Traceback (most recent"):
            end = (
                next(
                    (i for i in range(index + 1, len(lines)) if _ends_traceback(lines[i], text[:WIDEST])),
                    len(lines) - 1,
                )
                + 1
            )
        elif (quoted := _QUOTED.fullmatch(text)) and _is_statement(quoted[2]):
            end = _unquote_code(lines, index)
        elif PROMPT.match(text) or _SHELL.match(text):
            end = _end_of_transcript(lines, index)
        elif (_is_statement(text) or text.startswith("# /// script")) and not _is_in_frame(lines, index):
            end = _end_of_code(lines, index)
        else:
            index += 1
            continue
        yield False, lines[start:index]
        yield True, lines[index:end]
        start = index = end
    yield False, lines[start:]


def _is_in_frame(lines: list[ReportLine], index: int) -> bool:
    """A traceback that has lost its first line still quotes a line of code below each file."""
    return index > 0 and lines[index - 1].text.lstrip().startswith('File "')


def _unquote_code(lines: list[ReportLine], start: int) -> int:
    """Some people put each line of a script between backticks. Returns the index after the last."""
    end = start
    while end < len(lines) and (quoted := _QUOTED.fullmatch(lines[end].text)):
        lines[end], end = ReportLine(lines[end].number, quoted[1] + quoted[2]), end + 1
    return end


def _is_statement(text: str) -> bool:
    """A sentence may start with a call, as in "torch.sum() is slow in 2.1", and a pin looks like an assignment."""
    text = text.strip()[:300]
    # Some keywords also start sentences. The header counts by itself, since its body may be Python 2.
    if header := re.match(r"(?:if|for|while|with) .*?:", text):
        return can_begin(header[0]) or can_begin(text)
    code = without_text(text)
    is_sentence = re.search(r"\) (?!if |for |and |or |in |is None|as |else )[a-z]+ [a-z]|^@\w+ \w|\w\.$", code)
    is_pin = re.fullmatch(r"[\w-]+ ?= ?\d+\.\d+\.\d.*|(?:py)?(?:torch|thon|numpy)=\d.*", code)
    return bool(_MAGIC.match(text) or (STATEMENT.match(text) and not is_sentence and not is_pin))


def _ends_traceback(line: ReportLine, first: str) -> bool:
    return bool(line.text.strip()) and margin(line.text) <= margin(first) and not line.text.lstrip().startswith("File ")


def _end_of_transcript(lines: list[ReportLine], start: int) -> int:
    first = margin(lines[start].text)
    for index in range(start + 1, len(lines)):
        text = lines[index].text
        outside = margin(text) < first or not (lines[index - 1].text.strip() or margin(text))
        if text.strip() and outside and not PROMPT.match(text) and not re.match(r"Out ?\[|\w+Error\b|-{20}", text):
            return index
    return len(lines)


def _end_of_code(lines: list[ReportLine], start: int) -> int:
    first = min(margin(lines[start].text), 3)
    for index in range(start + 1, len(lines)):
        text = lines[index].text.strip()
        nested = margin(lines[index].text) > first
        is_heading = re.match(r"#{2,6} ", text) and not lines[index - 1].text.strip()
        if text and not nested and (is_heading or not (_is_statement(text) or CONTINUES.match(text))):
            return index
    return len(lines)
