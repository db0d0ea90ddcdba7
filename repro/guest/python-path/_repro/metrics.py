"""Finds metrics and curves in lines of output: JSON objects, and the user's patterns."""

import contextlib
import json
import math
import re
import signal
import time
from typing import Any, Callable, Dict, List, Optional, Tuple, Union

from _repro.probe import SKIP, WARNING
from _repro.units import read_quantity

MAX_METRICS = 500
MAX_POINTS = 20000
MAX_REPLACED = 50
MAX_OBJECT_LINES = 2000
PATTERN_SECONDS, PATTERN_SECONDS_PER_LINE = 2.0, 0.0002
"""The processor time that patterns may take in one trial."""

Value = Union[float, str]
_OBJECT = re.compile(r"\{\s*[\"']")
_DECODER = json.JSONDecoder()
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
NOT_FINITE = re.compile(r"(?<![\w\"'.])(nan|inf(?:inity)?)(?![\w\"'])", re.IGNORECASE)
_IN_ITS_PLACE = ("909090909", "90909.0909", "9.0909e+09")
_GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?(?!,?\d)")
_SCIENTIFIC = re.compile(r"-?\d+\.?\d*[eE][-+]\d+")
_NEARBY = 40


def matched(pattern: Any, line: str) -> Dict[str, Any]:
    """A pattern that is written for digits must not pass over the line where a number became nan."""
    match = pattern.search(line)
    word = None if match else NOT_FINITE.search(line)
    meant = {}
    for digits in _IN_ITS_PLACE:
        if match is None and word:
            match, meant = pattern.search(NOT_FINITE.sub(digits, line)), {digits: float(word.group())}
    groups = match.groupdict() if match else {}
    return {
        name: meant.get(found.lstrip("-")) or _number(match, name)
        for name, found in groups.items()
        if found is not None
    }


def _number(match: Any, name: str) -> Any:
    """The group's number, with the exponent and the unit that follow it."""
    line, (start, end) = match.string, match.span(name)
    text = _GROUPED.sub(lambda grouped: grouped.group().replace(",", ""), match.group(name))
    for shape in (_GROUPED, _SCIENTIFIC):
        for whole in shape.finditer(line, max(0, start - _NEARBY), end + _NEARBY):
            # Where the pattern itself goes on into the number, the comma parts two fields.
            claimed = whole.start() < start != match.start() or match.end() != end < whole.end()
            if whole.start() <= start < end <= whole.end() and not claimed:
                text, end = whole.group().replace(",", ""), whole.end()
    beyond = "" if name == "step" else re.match(r"(?:[eE][-+]?\d+)?(?![\d.]).{0,40}|", line[end:]).group()  # type: ignore[union-attr]
    quantity = read_quantity(text + beyond, name, match.re.pattern)
    if quantity and quantity[1] >= len(text.rstrip()):
        return quantity[0]
    try:
        return float(text)
    except ValueError:
        return text


def as_value(printed: Any) -> Value:
    """A finite number, or text that says what stood in its place."""
    if isinstance(printed, (int, float)):
        try:
            number = float(printed)
        except OverflowError:
            number = math.inf if printed > 0 else -math.inf
        return number if math.isfinite(number) else json.dumps(number)
    return json.dumps(printed)[:80]


class Curve:
    """Past its limit a curve keeps every other point, and always its last, its extremes and its first non-number."""

    def __init__(self) -> None:
        self._points: List[Any] = []
        self._seen = 0
        self._last: Any = None
        self._first_gap: Any = None
        self._extremes: List[Any] = []
        self.stride = 1

    def add(self, step: float, value: Value) -> None:
        self._last = (self._seen, step, value)
        if isinstance(value, str) and self._first_gap is None:
            self._first_gap = self._last
        if not isinstance(value, str):
            ordered = sorted([*self._extremes, self._last], key=lambda point: point[2])
            self._extremes = [ordered[0], ordered[-1]]
        if self._seen % self.stride == 0:
            self._points.append(self._last)
        self._seen += 1
        if len(self._points) > MAX_POINTS:
            self._points, self.stride = self._points[::2], self.stride * 2

    def points(self) -> List[Any]:
        kept = {point[0]: point[1:] for point in [*self._points, *self._extremes, self._first_gap, self._last] if point}
        return [kept[index] for index in sorted(kept)]


class _TooSlow(Exception):
    pass


def _too_slow(*signalled: object) -> None:
    raise _TooSlow


class Metrics:
    def __init__(self, patterns: List[str]) -> None:
        self.patterns = [re.compile(pattern) for pattern in patterns]
        self.slow_pattern: Optional[Dict[str, str]] = None
        self._pattern_seconds = PATTERN_SECONDS
        self._metrics: Dict[str, Value] = {}
        self._curves: Dict[str, Curve] = {}
        self._at_step: Dict[str, Tuple[Value, List[Value]]] = {}
        self._indented: List[str] = []
        self._warnings: Dict[str, None] = {}
        self._skipped: Optional[str] = None

    def close(self) -> Dict[str, Any]:
        self._give_up_indented()
        for name, curve in self._curves.items():
            if curve.stride > 1:
                self.warn("The curve {} is too long: one point in {} is kept.".format(name, curve.stride))
        return {
            "metrics": self._metrics,
            "curves": {name: curve.points() for name, curve in self._curves.items()},
            "replaced": {name: values for name, (_, values) in self._at_step.items() if len(values) > 1},
            "warnings": list(self._warnings),
            "skipped": self._skipped,
        }

    def warn(self, message: str) -> None:
        if len(self._warnings) < 20:
            self._warnings[message] = None

    def read(self, lines: bytes, is_stdout: bool) -> None:
        has_objects = is_stdout and (b"{" in lines or self._indented)
        if not has_objects and not self.patterns:
            return
        texts = COLOUR.sub("", lines.decode("utf-8", "replace")).split("\n")
        for text in texts if has_objects else ():
            if text and (self._indented or "{" in text):
                self._read_line(text)
        self._under_timer(self.patterns, texts, lambda pattern, line: self._record(matched(pattern, line)))

    def rehearse(self, patterns: List[str], messages: List[str]) -> None:
        """The analysis will search these messages, and cannot stop a search as this process can."""
        with contextlib.suppress(re.error):  # This Python may be older than the pattern's syntax.
            self._under_timer([re.compile(pattern) for pattern in patterns], messages, re.search)

    def _under_timer(self, patterns: List[Any], lines: List[str], search: Callable[[Any, str], object]) -> None:
        """A pattern that backtracks can take years over one line."""
        if not patterns or self.slow_pattern:
            return
        self._pattern_seconds += len(lines) * len(patterns) * PATTERN_SECONDS_PER_LINE
        began, before = time.process_time(), signal.signal(signal.SIGVTALRM, _too_slow)
        line, pattern = "", patterns[0]
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, max(self._pattern_seconds, 0.01))
            for line in lines:
                for pattern in patterns:
                    search(pattern, line)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        except _TooSlow:
            self.slow_pattern = {"pattern": pattern.pattern, "line": line[:200]}
        signal.signal(signal.SIGVTALRM, before)
        self._pattern_seconds = min(self._pattern_seconds - (time.process_time() - began), PATTERN_SECONDS)

    def _read_line(self, line: str) -> None:
        """Holds back the lines of an object that `json.dumps` has indented, until it is whole."""
        if self._indented and line.rstrip() == "}":
            whole, self._indented = "".join([*self._indented, line]), []
            self._read_objects(whole)
        elif 0 < len(self._indented) < MAX_OBJECT_LINES and line[0] in " \t":
            self._indented.append(line)
        else:
            self._give_up_indented()
            if line.rstrip().endswith("{") and line[0] not in " \t":
                self._indented = [line]
            else:
                self._read_objects(line)

    def _give_up_indented(self) -> None:
        lines, self._indented = self._indented, []
        for line in lines:
            self._read_objects(line)

    def _read_objects(self, line: str) -> None:
        """An object may follow a progress bar, or another process's object."""
        misses, found = 0, _OBJECT.search(line)
        while found and misses < 20:
            printed, end = _decode(line, found.start())
            # A dict as Python prints it is read with the lines for people.
            if printed is None and found.group().endswith('"') and not line[: found.start()].strip():
                self.warn("A line that looks like metrics is not JSON, and was not read.")
            if printed is None or line[end : end + 1] in (",", "]", "}", ")"):  # Or it is a part of something else.
                misses += 1
            else:
                self._record(printed)
            found = _OBJECT.search(line, end)

    def _record(self, printed: Dict[str, Any]) -> None:
        if SKIP in printed:
            self._skipped = str(printed.pop(SKIP))[:2000]
        if WARNING in printed:
            self.warn(str(printed.pop(WARNING))[:2000])
        step = as_value(printed.pop("step", None))
        for name, item in printed.items():
            if isinstance(item, dict):
                self._record(dict({name + "." + key: inner for key, inner in item.items()}, step=step))
            elif name not in self._metrics and len(self._metrics) >= MAX_METRICS:
                self.warn("Only the first {} metrics are kept.".format(MAX_METRICS))
            else:
                self._add(name, step, as_value(_with_unit(item, name)))

    def _add(self, name: str, step: Value, value: Value) -> None:
        self._metrics[name] = value
        if not isinstance(step, str):
            self._curves.setdefault(name, Curve()).add(step, value)
        if name not in self._at_step or self._at_step[name][0] != step:
            self._at_step[name] = step, []
        if len(self._at_step[name][1]) < MAX_REPLACED and not isinstance(value, str):
            self._at_step[name][1].append(value)


def _decode(line: str, start: int) -> Tuple[Optional[Dict[str, Any]], int]:
    with contextlib.suppress(ValueError, RecursionError):
        return _DECODER.raw_decode(line, start)
    # A line that was formatted by hand spells these as Python does, just when it matters most.
    with contextlib.suppress(ValueError, RecursionError):
        respelt = NOT_FINITE.sub(lambda word: json.dumps(float(word.group())), line[start:])
        printed, length = _DECODER.raw_decode(respelt)
        end = start
        for _ in range(respelt.count("}", 0, length)):
            end = line.index("}", end) + 1
        return printed, end
    return None, start + 1


def _with_unit(item: Any, name: str) -> Any:
    """A string such as "2.7 ms" is a number. A string with no unit is not."""
    quantity = read_quantity(item, name) if isinstance(item, str) and item[-1:].isalpha() else None
    return quantity[0] if quantity and quantity[1] == len(item) else item
