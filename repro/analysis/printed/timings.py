"""The timings in a program's output, each with its unit."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean
from typing import Literal

from repro.analysis.printed.lines import NUMBER, last_place, visible_lines
from repro.model.units import SECONDS

MOST_OF_ONE_LINE = 8
"""A line that is printed more often than this is taken to repeat one measurement."""

_UNIT = "|".join(sorted(SECONDS, key=len, reverse=True))
_VALUE = rf"(?<![\w.])(?P<value>{NUMBER})"
_PLUS_MINUS = rf"\s*(?:±|\+/-|\+-)\s*(?:{NUMBER})"
_SPREAD = rf"(?:{_PLUS_MINUS}|\b(?:std\.?(?: ?dev\.?)?|IQR)[:=]?\s*(?:{NUMBER}))\s*(?:{_UNIT})\b(?: \(.* to .*\))?"
_RATE = r"(?:[\w.]+(?: \w+)? ?(?:/|per )\s?(?:s|sec|second)|fps|qps|[kmgt]?flops|hz)\b"
_TIME_WORDS = r"\w*time|timings?|timeit|took|takes|taken|elapsed|latency|spent|secs?|seconds|耗时"
_RATE_WORDS = r"throughput|fps|qps|bandwidth|[kmgt]?flops|\w+ per (?:s|sec|second)"
_SETTINGS = r"timeout|time out|limit|budget|sleep\w*|wait\w*|eta|remaining|timestamp|start(?:ed)? time|interval"
_REPEATS = r"(?:epoch|step|iter(?:ation)?|it|run|trial|repeat|rep|round|batch|loop)[ :=#\[]*#"

_FORMS = {
    "clock": re.compile(r"(?<![\w:.-])(?P<value>\d{1,2}:\d\d:\d\d\.\d+|0:\d\d:\d\d)(?![\w:])"),
    "minutes": re.compile(rf"(?<![\w.])(?P<minutes>\d+) ?m(?:in)? ?(?P<value>{NUMBER}) ?s\b"),
    "rate": re.compile(rf"{_VALUE}\s?{_RATE}", re.IGNORECASE),
    "unit": re.compile(rf"{_VALUE}(?:{_PLUS_MINUS})?\s?(?P<unit>{_UNIT})(?![\w=]|: ?\d)(?: ?/ ?\w+)?"),
    "bare": re.compile(rf"{_VALUE}(?![\w.%])"),
}
_IGNORED = re.compile(
    rf"(?<![\d\s])\s*{_SPREAD}|(?<=[\d mnuµμ]s){_PLUS_MINUS}|^CPU times:.*|\d{{4}}-\d\d-\d\d[ T][\d:.,]+"
)
_TABLE_UNIT = re.compile(r"Times are in \w+ \((\w+)\)")

Evidence = Literal["unit", "word", "none"]


@dataclass(frozen=True)
class Timing:
    label: str
    """Its line, with # for each number, and its place among the timings of such lines."""
    value: float
    """In seconds if `in_seconds`. For a rate, the time that one item takes."""
    resolution: float
    """What one in its last printed digit is worth."""
    in_seconds: bool
    evidence: Evidence
    """What shows it to be a timing. A number with none is one only if the script reads a clock."""
    named: bool
    """The line calls it a time, with a word such as "took"."""
    line: str
    is_rate: bool = False
    count: int = 1
    """How many repeated lines `value` is the mean of."""


def _has(words: str, text: str) -> bool:
    return re.search(rf"\b(?:{words})\b", re.sub(r"(?<=[a-z])(?=[A-Z])|[_\"']", " ", text).lower()) is not None


def _matches(line: str) -> list[tuple[str, re.Match[str]]]:
    """Each number of the line, in the first form that takes it."""
    line = _IGNORED.sub(lambda found: " " * len(found[0]), line)
    found = []
    for form, pattern in _FORMS.items():
        found += [(form, match) for match in pattern.finditer(line)]
        line = pattern.sub(lambda match: " " * len(match[0]), line)
    return sorted(found, key=lambda item: item[1].start())


def _read(form: str, match: re.Match[str], before: str, line: str, table_unit: str | None) -> Timing | None:
    """`before` is the text between the last number and this one."""
    if _has(_SETTINGS, before):
        return None
    *sixties, typed = match["value"].replace(",", "").split(":")
    value, step, named = float(typed), last_place(typed), _has(_TIME_WORDS, before)
    if form in ("clock", "minutes"):
        minutes = int(match["minutes"]) if form == "minutes" else 60 * int(sixties[0]) + int(sixties[1])
        is_timing = form == "minutes" or named or minutes < 60
        return Timing("", 60 * minutes + value, step, True, "unit", named, line) if is_timing else None
    if form == "rate" or (form == "bare" and (_has(_RATE_WORDS, before) or re.search(r"\w/s(ec)?\b\W*$", before))):
        return Timing("", 1 / value, step / value / value, True, "unit", True, line, is_rate=True) if value else None
    in_label = re.search(rf"(?:[_(\[]|\bin |^\W*|\b(?:{_TIME_WORDS}) )({_UNIT})(?:[/_]\w+)*\W*$", before, re.I)
    unit = match["unit"] if form == "unit" else table_unit if "|" in before else in_label and in_label[1]
    if form == "unit" and unit in ("min", "h") and not named:
        return None  # As in "mean 0.5 min 0.1".
    if unit and not (form == "bare" and unit in ("min", "h", "s") and not named and not re.search("_s\\W*$", before)):
        return Timing("", value * SECONDS[unit.lower()], step * SECONDS[unit.lower()], True, "unit", named, line)
    if typed.isdigit() or value > 1e9 or line[: match.start()].endswith("-"):
        return None
    if named or (_has(_TIME_WORDS, line) and _has("mean|avg|average|median|min|best|total", before)):
        return Timing("", value, step, False, "word", True, line)
    is_result = _has(r"loss|acc\w*|err\w*|diff\w*|tensor|array|norm|sum|lr|mem\w*|speedup|ratio", before)
    return None if is_result else Timing("", value, step, False, "none", False, line)


def _in_line(line: str, table_unit: str | None) -> Iterator[tuple[tuple[int, int], Timing]]:
    end = 0
    for form, match in _matches(line):
        if timing := _read(form, match, line[end : match.start()], line, table_unit):
            yield match.span(), timing
        # A whole number may be part of the label, as in "time for 100 steps: 0.3".
        if timing or not match["value"].isdigit():
            end = match.end()


@lru_cache(maxsize=1024)
def read_timings(text: str) -> dict[str, Timing]:
    """By label. A label holds no number, unit or version, so it is the same on both sides."""
    table_unit = (stated := _TABLE_UNIT.search(text)) and stated[1]
    groups: dict[str, list[Timing]] = {}
    for line in visible_lines(text):
        if len(line) > 1000 or line.lstrip().startswith(("tensor(", "array(", "[[")):
            continue
        found, shape = list(_in_line(line, table_unit)), line
        for (start, end), _ in reversed(found):
            shape = f"{shape[:start]}#{shape[end:]}"
        shape = re.sub(r"(?<![A-Za-z])\d[\w.,+]*", "#", _IGNORED.sub("", shape))
        shape = re.sub(r"^\s*Median:|\(mean.*\)|\bloops?\b", "", shape)
        for place, (_, timing) in enumerate(found):
            groups.setdefault(f"{' '.join(shape.split())} [{place}]", []).append(timing)
    timings, seen = {}, Counter[str]()
    for label, group in groups.items():
        if len(group) > MOST_OF_ONE_LINE or re.search(rf"\b{_REPEATS}", label.lower()):
            group = [replace(group[-1], value=fmean(timing.value for timing in group), count=len(group))]
        for timing in group:
            seen[label] += 1
            timings[f"{label} {seen[label]}"] = replace(timing, label=f"{label} {seen[label]}")
    return timings


def is_fixed_duration(seen: list[list[Timing]], reads_clock: bool) -> bool:
    """As in "audio length: 4.0 s", which is a result. `seen` holds one timing from each trial of each side."""
    is_constant = all(len({timing.value for timing in side}) == 1 for side in seen)
    return is_constant and seen[0][0].evidence == "unit" and not seen[0][0].named and not reads_clock


def shared_timings(sides: list[list[dict[str, Timing]]]) -> list[list[list[Timing]]]:
    """Each timing that all the trials print, as each trial of each side has it."""
    sides = [side for side in sides if side]
    shared = [label for label in (sides[0][0] if sides else ()) if all(label in t for s in sides for t in s)]
    return [[[timings[label] for timings in side] for side in sides] for label in shared]
