"""Sort the output that a report shows into what the reporter gets and what they expect."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from repro.intake.bug_reports.text.blocks import ReportLine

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
