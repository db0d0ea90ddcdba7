"""The output that a report shows: for which version, what that says of the version, and whether it is the right one."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise

from repro.intake.bug_reports.claim.failures import shown_failure, stated_warning
from repro.intake.bug_reports.claim.mentions import SENTENCE, Mention
from repro.intake.bug_reports.claim.roles import HINTED, SAID, Lean
from repro.intake.bug_reports.text.blocks import ReportLine
from repro.intake.bug_reports.text.report_text import ReportText, above
from repro.intake.bug_reports.text.snippets import Snippet
from repro.model.versions import numbers, padded, same_release

SHOWN = SAID + 0.5


@dataclass(frozen=True)
class Exhibit:
    label: Mention
    lines: list[ReportLine]

    @cached_property
    def place(self) -> tuple[int, ...]:
        """Its version's, in the order of release."""
        return *padded(self.label.version), -self.label.lean.boundary

    def is_same_version(self, other: "Exhibit") -> bool:
        is_same_side = self.label.lean.boundary == other.label.lean.boundary
        return is_same_side and same_release(self.label.version, other.label.version)

    @cached_property
    def text(self) -> str:
        """Without the version, and the words beside it."""
        parts = (
            line.text.rpartition(self.label.version)[2] or line.text.partition(self.label.version)[0]
            for line in self.lines
        )
        return re.sub(r"\s", "", "".join(part for part in parts if re.search(r"\d|\w\w", part)))

    @cached_property
    def trouble(self) -> object:
        """The failure or else the warning that it shows."""
        found = shown_failure(self.lines) or stated_warning([], self.lines)
        return found and found[0]


def find_exhibits(report: ReportText, own: Sequence[Mention]) -> list[Exhibit]:
    """Output belongs to the version that is named above its block, within it, or at the start of its row."""
    labels: dict[int, Mention] = {}
    for mention in own:
        if mention.line != report.title and not report.is_about_machine(mention.line):
            labels[mention.line.number] = mention
    found: list[Exhibit] = []
    label: Mention | None = None
    for index, snippet in enumerate(report.snippets):
        if snippet.block.lead:
            first = snippet.span[0]
            label = labels.get(above(report.prose, first).number)
            label = label if label and _heads_a_block(label) else None
        elif snippet.code or not (index and report.snippets[index - 1].code):
            label = None  # Only the output right below a script shares its label.
        found += _in_block(report, snippet, labels, label)
    shared = {one.line for one in own if not same_release(one.version, labels.get(one.line.number, one).version)}
    for line in report.prose:
        label = labels.get(line.number)
        if label and line not in shared and re.search(rf"{re.escape(label.version)}[^:|.]{{0,20}}[:|] ?\S", line.text):
            found.append(Exhibit(label, [line]))
    return found


def _heads_a_block(label: Mention) -> bool:
    """A sentence may only happen to stand above output, and "2.0 did not print this:" is above another version's."""
    denies = re.search(rf"{re.escape(label.version)}[^,.;]*(?:\bnot|n't|\bnever)\b", label.line.text)
    is_heading = label.line.text.endswith(":") or len(label.line.text) < 60
    return is_heading and label.version in SENTENCE.split(label.line.text)[-1] and not (denies and label.points <= 0)


def _in_block(
    report: ReportText, snippet: Snippet, labels: dict[int, Mention], label: Mention | None
) -> Iterator[Exhibit]:
    first, last = snippet.span
    comments = report.comments
    lines = sorted({*snippet.output, *comments[bisect_left(comments, (first,)) : bisect_left(comments, (last + 1,))]})
    inside = [labels[line.number] for line in lines if line.number in labels]
    if len({(numbers(one.version), one.lean.boundary) for one in inside}) == 1:
        yield Exhibit(inside[0], [line for line in lines if line.text.strip()])
        return
    part: list[ReportLine] = []
    for line in (line for line in lines if line.text.strip()):
        if line.number in labels:
            yield from [Exhibit(label, part)] if label and part else []
            label, part = labels[line.number], []
        part.append(line)
    yield from [Exhibit(label, part)] if label and part else []


def evidence(exhibits: Sequence[Exhibit]) -> list[Mention]:
    """A version that is shown to fail is bad. Of versions that are shown to differ, the earlier is the good one."""
    ordered = sorted(exhibits, key=lambda exhibit: exhibit.place)
    if not ordered:
        return []
    oldest, newest = ordered[0], ordered[-1]
    points: list[tuple[Exhibit, float]] = []
    if oldest.is_same_version(newest):
        points = [(one, SHOWN) for one in ordered if one.trouble]
    elif troubles := [one.trouble for one in ordered if one.trouble]:
        # An earlier release may end otherwise, and be right to. A later one that is clean has the fix.
        points = [(one, SHOWN if one.trouble == troubles[-1] else -SHOWN) for one in ordered]
        points = points if newest.trouble or len(ordered) > 2 else [(one, value / 2) for one, value in points]
    elif step := _largest_step(ordered):
        points = [(one, SHOWN if index >= step else -SHOWN) for index, one in enumerate(ordered)]
    elif oldest.text != newest.text:
        points = [
            (one, -SHOWN if one.text == oldest.text else SHOWN)
            for one in ordered
            if one.text in (oldest.text, newest.text)
        ]
    elif oldest.text:
        points = [(one, HINTED) for one in ordered]
    return [replace(one.label, lean=Lean(value), listed=False) for one, value in points if not one.label.lean.boundary]


def _largest_step(ordered: Sequence[Exhibit]) -> int | None:
    """No two measurements are equal. In a series of them, the first bad one is that after the largest change."""
    number = r"\d+(?:\.\d+)?"
    if len(ordered) < 3 or len({re.sub(number, "#", one.text) for one in ordered}) > 1:
        return None
    figures = [float(found[-1]) for one in ordered if (found := re.findall(number, one.text))]
    if len(set(figures)) < len(ordered) or not all(figures):
        return None
    steps = [max(one / other, other / one) for one, other in pairwise(figures)]
    return steps.index(max(steps)) + 1


def differing(exhibits: Sequence[Exhibit]) -> Exhibit | None:
    """The latest version's output, if an earlier version is shown with another."""
    valued = (one for one in exhibits if re.search(r"[\d\[({]|True|False|None|nan|inf|Error|Warning|\w\.\w", one.text))
    ordered = sorted(valued, key=lambda exhibit: exhibit.place)
    others = (one for one in ordered if not one.is_same_version(ordered[-1]))
    return ordered[-1] if any(one.text != ordered[-1].text for one in others) else None


def is_of(exhibit: Exhibit, good: str) -> bool:
    """Whether it is the output of the good version. "Before 2.0:" stands above that of `<2.0`."""
    if good.startswith("<"):
        return exhibit.label.lean.boundary
    return same_release(exhibit.label.version, good)


MOST_LINES = 40
_RIGHT = re.compile(r"(?<!not )(?<!n't )\b(?:expect\w*|should|correct|desired|want|previous\w*|before|used to)\b", re.I)
_WRONG = re.compile(r"\b(?:wrong|incorrect|actual\w*|got|but|instead|not|now)\b", re.I)
_LABEL = re.compile(r"\s*(?:expected|actual|got|outputs?|results?)\b[A-Za-z ]{0,12}(?::|$)", re.I)
_NOT_PRINTED = re.compile(r"\d\.\d+\.\d|Warning: |\b0x[0-9a-f]{6}")
_VALUE = re.compile(
    r"[(\[]*(?:tensor|array|torch\.Size|np\.\w+)\(.*[)\]]|\[[-\d\[].*\]|\([-\d].*\)"
    r"|(?:^|(?<=: )|(?<=> )|(?<= be )|(?<=s ))(?:-?\d[\d.e+-]*|True|False|nan|inf|torch\.\w+)(?=$|,| [-<(])"
)
_VALUES = re.compile(r"(?:(?:-?\d+(?:\.\d*)?(?:e[-+]\d+)?|True|False|None|nan|inf|torch\.\w+)(?: +|$)){2,20}")


def largest_difference(lines: Sequence[str]) -> float | None:
    """The largest relative difference between two shown lines that differ only in their decimals."""
    decimal = r"-?\d+\.\d+(?:e[-+]?\d+)?"
    gaps = [
        abs(a - b) / max(abs(a), abs(b))
        for one, other in combinations(lines, 2)
        if re.sub(decimal, "#", one) == re.sub(decimal, "#", other)
        for a, b in zip(map(float, re.findall(decimal, one)), map(float, re.findall(decimal, other)), strict=False)
        if a != b
    ]
    return max(gaps, default=None)


def sort_output(
    blocks: Iterable[tuple[str, Sequence[ReportLine]]], comments: Iterable[ReportLine], sides: Mapping[int, bool]
) -> tuple[list[str], list[str]]:
    """The wrong lines and the right ones. Each block comes with the words above it.

    `sides` says of each line that is shown for one version whether that is the good one.
    """
    found: dict[bool, list[str]] = {False: [], True: []}

    def is_right(words: str) -> bool:
        return bool(_RIGHT.search(words) and not _WRONG.search(words))

    for lead, lines in blocks:
        right = is_right(lead)
        for number, text in lines:
            if label := _LABEL.match(text):
                right, text = is_right(label[0]), text[label.end() :]
            text = re.sub(r"^\s*>>+|\s+(?:<-+|#|←).*", "", text).strip()
            if re.search(r"\d|True|False|\bnan|\binf\b|None|torch\.|^[<(\[{]", text) and not _NOT_PRINTED.search(text):
                found[sides.get(number, right)].append(text[:300])
    for number, comment in comments:
        # "tensor(1.), should be tensor(2.)" has one of each.
        for part in re.split(r"(?i)(?:[,;]? |,)\(?(?=but |expect(?:ed|ing)|should be|got )", comment[:300]):
            if (value := _VALUES.fullmatch(part.strip()) or _VALUE.search(part)) and not re.search(
                r"=|\w\(", part[: value.start()]
            ):
                found[
                    sides.get(number) or is_right(part.replace(value[0], "").replace("instead of", "expected"))
                ].append(value[0])
    return found[False][:MOST_LINES], found[True][:MOST_LINES]
