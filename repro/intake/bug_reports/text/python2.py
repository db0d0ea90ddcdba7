"""Turn Python 2's print statement into a call."""

import re

from repro.intake.bug_reports.text.blocks import Line
from repro.intake.bug_reports.text.code import parse

LONGEST_STATEMENT = 60
_PRINT = re.compile(
    r"(?P<before>\s*(?:(?:for|if|else)\b.*: )?)print +(?P<values>[^\s(>=].*?)(?:(?<!\s)\s++#[^'\"]{0,200})?"
)


def with_print_call(code: list[Line]) -> list[Line] | None:
    """None unless the first line is a print statement. It may go on over the next lines."""
    if not (printed := _PRINT.fullmatch(code[0].text)):
        return None
    lines = [Line(code[0].number, f"{printed['before']}print({printed['values']}"), *code[1:]]

    def closed_at(end: int) -> list[Line]:
        return [*lines[:end], Line(lines[end].number, f"{lines[end].text})")]

    ends = range(min(len(lines), LONGEST_STATEMENT))
    end = next((end for end in ends if parse("\n".join(line.text for line in closed_at(end)).lstrip())), 0)
    return [*closed_at(end), *lines[end + 1 :]]
