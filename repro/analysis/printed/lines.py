"""The lines that a person would see once a program has ended."""

import re

from repro.escapes import without_escapes

NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?![\d,])|\d+)(?:\.\d*)?(?:[eE][-+]?\d+)?|\.\d+(?:[eE][-+]?\d+)?"
PROGRESS_BAR = re.compile(r"\d+%\s*\|.*\||\[\d+:\d\d(?::\d\d)?[<,].*(?:it/s|s/it)|[━█▏▎▍▌▋▊▉]{4}")
_BAR_WITH_RESULTS = re.compile(r"(?:\d+%\s*\|.*\| *\d+/\d+|\d+it) \[[\d:<?]+, *[\d.?]+\w*/\w+, (\w+=.*)\]$")


def visible_lines(text: str) -> list[str]:
    """Without blank lines, and what a carriage return wrote over. Of a progress bar, only its `loss=0.3` stays."""
    shown = (without_escapes(line.rstrip("\r").rpartition("\r")[2]).rstrip() for line in text.split("\n"))
    shown = (_BAR_WITH_RESULTS.sub(r"\1", line) if line.endswith("]") else line for line in shown)
    return [line for line in shown if line and not PROGRESS_BAR.search(line)]


def last_place(typed: str) -> float:
    """The value of one in the last digit of a printed number."""
    digits, _, exponent = typed.lower().partition("e")
    return float(f"1e{int(exponent or 0) - len(digits.partition('.')[2])}")
