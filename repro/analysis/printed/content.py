"""An output as rows of words and values. Nothing is left out: the trials show what varies by itself."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from csv import Error as NoTable
from csv import reader
from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import fmean
from typing import Any, NamedTuple

from repro.analysis.printed.lines import NUMBER, last_place
from repro.analysis.printed.messages import WarningKind, warning_kinds
from repro.escapes import without_escapes
from repro.model.matrix import ENVIRONMENT
from repro.model.metrics import MEMORY, kind_of
from repro.model.run import Trial
from repro.model.units import BYTES, SECONDS

VALUE = ""
"""Stands for each value among a line's words."""
CANCELLATION = 1e-5
"""The rounding error of an array's small elements, as a share of its typical element."""

_TIME = "|".join(sorted(SECONDS.keys() - {"min", "h"}, key=len, reverse=True)) + r"|(?:min|h)(?! *[-\d])"
_TOKEN = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?P<date>\b\d{4}[-/]\d\d[-/]\d\d[ T_]\d\d[:-]\d\d(?:[:-]\d\d(?:[.,-]\d+)?)?(?:Z|[-+]\d\d:?\d\d)?)"
    r"|(?<![\w:.])(?P<clock>\d+(?::\d\d){1,2}(?:[.,]\d+)?(?![\w:])|\d+ ?m(?:in)? ?\d+(?:\.\d+)? ?s\b)"
    r"|(?<![\w.])v?(?P<version>\d+\.\d+(?:\.\d+|(?:a|b|rc|\.post|\.dev)\d+|\+[a-z][\w.]*)+)"
    r"|(?<![\w.])(?![-+]?(?:\d{16}|\d+e\d{3}))"  # A float cannot hold these, so they are compared as words.
    rf"(?P<number>[-+]?(?>{NUMBER})|[-+]?(?i:nan|inf(?:inity)?))(?!\.\d)"
    rf"(?: ?(?P<time>{_TIME})(?:/\w+)?\b(?! ?=)| ?(?P<rate>[^\W\d]*/s(?:ec)?)\b| ?(?P<size>[kKMGT]i?B)\b"
    r"|(?P<percent> ?%)|(?=[xkKMBj]?\b|\W|$)(?![^\WxkKMBj]))"
    r"|\w+(?:\.\d\w*)*|[\u2500-\u259f]+|\S"
)
_BENCHMARK = re.compile(r"\bper loop\b|\b\d+ measurements?, \d+ runs\b")
"""timeit and torch.utils.benchmark choose by the clock how often to run."""
_OF_PYTHON = re.compile(r"\((?:main|default|tags/\S+), .*?\)|\[(?:GCC|Clang|MSC) [^\]]*\]|\| packaged by [^|]*\|")
_NUMPY_SCALAR = re.compile(r"\bnp\.(?:(?:float|u?int|str)\w*\(([^()]*)\)|(True|False)_)")
_ADDRESS = re.compile(r"\b(at )?(0x[0-9a-f]{6,16}|\d{14,15})\b")
_ANY_FOLDER = re.compile(r"(?<![\w.<>)\]])(?:~|/[\w.@+-]+)(?:/[\w.@+=-]+)*(?=/[\w.])")
_RECORD = re.compile(r"\{|\[(?=\s*\{|\r?\n)")
_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_REGION = 36
"""Addresses that agree above this bit lie in one region of a process."""


class Number(NamedTuple):
    value: float
    typed: str = ""
    whole: bool = False
    place: float = 0
    """What one in its last printed digit is worth."""
    floor: float = 0
    """Its rounding error as an element of its array."""
    scale: float | None = None
    """What a relative tolerance applies to, if that is not its own size."""
    seconds: float | None = None
    """If it may have been read from a clock, the time that it stands for."""
    is_size: bool = False

    @property
    def digits(self) -> int:
        return len(re.sub(r"\D", "", self.typed.lower().partition("e")[0]).lstrip("0"))


Reading = Number | str | None
"""A value that is text is a version."""


def plain(value: Number | str) -> str:
    """Whatever its spelling. It is empty for a time."""
    return value if isinstance(value, str) else "" if value.seconds is not None else repr(value.value)


class Parsed(NamedTuple):
    text: str
    words: tuple[str, ...]
    values: tuple[Number | str, ...]
    labels: tuple[str, ...]
    """For each value, the last words between the value before it and itself."""
    spelling: str
    """All but its values."""


class Row(NamedTuple):
    """A line, or one field of a record or a table."""

    line: int
    parsed: Parsed
    warning: WarningKind | None = None


@dataclass(frozen=True, eq=False)
class Text:
    lines: Sequence[str] = ()
    """As a person would see them."""
    rows: Sequence[Row] = ()
    overwritten: Sequence[Parsed] = ()
    """What a carriage return wrote over."""

    @cached_property
    def outline(self) -> str:
        """Equal for two texts that differ only in what a clock gave."""
        return repr([(row.parsed.words, *map(plain, row.parsed.values)) for row in self.rows])


@dataclass(frozen=True)
class Setting:
    """What a program may print about where it runs."""

    places: tuple[str, ...] | None
    regions: frozenset[int]
    factors: tuple[tuple[str, str], ...]
    warned: tuple[str, ...]

    @classmethod
    def of(cls, trial: Trial) -> "Setting":
        around = trial.printed and trial.printed.surroundings
        factors = {name: value if isinstance(value, str) else json.dumps(value) for name, value in trial.cell.items()}
        return cls(
            tuple(sorted(around.places, key=len, reverse=True)) if around else None,
            frozenset((at >> _REGION) + near for at in (around.addresses if around else ()) for near in (-1, 0, 1)),
            tuple(factors.items()),
            tuple(without_escapes(one.message) for one in trial.warned if one.source != "logging"),
        )

    @cached_property
    def _settings(self) -> list[tuple[str, re.Pattern[str]]]:
        def label(name: str) -> str:
            return rf"\b{re.escape(name)}[\"']?\s*[:= ]\s*[\"']?" if name != ENVIRONMENT else r"\benvironment\W{1,4}"

        return [(n.lower(), re.compile(rf"(?i)({label(n)}){re.escape(v)}(?![\w.])")) for n, v in self.factors]

    def named(self, text: str) -> str:
        """With a name in place of each of the trial's own folders, addresses and factors."""
        text = _ANY_FOLDER.sub("<place>", text) if self.places is None else text
        for place in self.places or ():
            text = text.replace(place, "<place>")
        for name, setting in self._settings:
            text = setting.sub(r"\1<setting>", text) if name in text.lower() else text
        return _OF_PYTHON.sub("", _ADDRESS.sub(self._address, text))

    def _address(self, found: re.Match[str]) -> str:
        is_hex = found[2].startswith("0x")
        is_own = int(found[2], 16 if is_hex else 10) >> _REGION in self.regions
        return (
            "<address>" if is_own or (is_hex and (found[1] or (not self.regions and len(found[2]) == 14))) else found[0]
        )


@lru_cache(maxsize=1 << 14)
def _layout(text: str) -> tuple[Parsed, tuple[slice, ...]]:
    """A line without its values, and where each of those stands."""
    words: list[str] = []
    labels: list[str] = []
    label: list[str] = []
    places, between, end = [], [], 0
    for token in _TOKEN.finditer(text):
        if token.lastgroup is None:
            words.append(token[0][0] if "\u2500" <= token[0][0] <= "\u259f" else token[0])
            label += [token[0]] if token[0][0].isalpha() else []
            continue
        labels.append(" ".join(label[-3:]))
        words.append(VALUE)
        places.append(slice(*token.span()))
        between.append(text[end : token.start()])
        label, end = [], token.end()
    return Parsed(text, tuple(words), (), tuple(labels), "0".join([*between, text[end:]])), tuple(places)


@lru_cache(maxsize=1 << 16)
def parse(text: str, timed: bool = False) -> Parsed:
    """All the numbers of a line that is `timed` come from a clock."""
    # The lines of a long log differ only in their digits, and to `_TOKEN` all digits are alike.
    line, places = _layout(text.translate(_AS_ZEROS))
    if line.spelling.count("0") > len(places):  # A word has digits.
        line, places = _layout(text)
    timed = timed or (("per loop" in text or " runs" in text) and bool(_BENCHMARK.search(text)))
    values = [_value(text[place], label, timed) for place, label in zip(places, line.labels, strict=True)]
    if "[" in line.words and len(values) > 1 and not any(line.labels[1:2]):
        values = _as_array(values)
    return Parsed(text, line.words, tuple(values), line.labels, line.spelling)


@lru_cache(maxsize=1 << 16)
def _value(text: str, label: str, timed: bool) -> Number | str:
    token = _TOKEN.match(text)
    assert token
    if token["version"]:
        return token["version"]
    if token["date"]:
        moment = float("{:0<14.14}".format(re.sub(r"\D", "", token["date"])))
        return Number(moment, token[0], whole=True, place=1, seconds=moment)
    if token["clock"]:
        parts = re.findall(r"[\d.]+", token["clock"].replace(",", "."))
        seconds = sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))
        return Number(seconds, token[0], place=last_place(parts[-1]), seconds=seconds)
    typed = token["number"].replace(",", "")
    if typed[-1].isalpha():
        return Number(float(typed), typed)
    unit = SECONDS.get(token["time"]) or BYTES.get((token["size"] or "").lower()) or (0.01 if token["percent"] else 1)
    value, kind = float(typed) * unit, kind_of(label)
    number = Number(value, typed, typed.lstrip("+-").isdigit() and unit == 1, last_place(typed) * unit)
    if token["rate"] or (kind.timing and kind.better == "higher" and not token["time"]):
        return number._replace(seconds=1 / value if value else 0)
    if token["time"] or 1.5e9 < value < 2.5e9:  # The second is what time.time() gives.
        return number._replace(seconds=value)
    if timed or kind.timing or label.lower().endswith("took"):
        named = (SECONDS[word] for word in re.split(r"[ _]", label.lower()) if word in SECONDS and word != "min")
        return number._replace(seconds=0 if timed else value * next(named, 1))
    return number._replace(is_size=bool(token["size"]) or kind is MEMORY)


def floor_of(values: Sequence[float]) -> float:
    return CANCELLATION * fmean([abs(value) for value in values if abs(value) < float("inf")] or [0])


def _as_array(values: list[Number | str]) -> list[Number | str]:
    floor = floor_of([one.value for one in values if isinstance(one, Number) and one.seconds is None and not one.whole])
    return [one._replace(floor=floor) if isinstance(one, Number) else one for one in values]


@lru_cache(maxsize=1024)
def read_text(text: str, setting: Setting, suffix: str = "") -> Text:
    """`suffix` is that of a file."""
    lines: list[str] = []
    overwritten = []
    for line in text.split("\n"):
        *earlier, last = (without_escapes(part).rstrip() for part in line.rstrip("\r").split("\r"))
        overwritten += [parse(part) for part in earlier if part]
        lines += [last] if last else []
    whole = "\n".join(lines)
    has_names = _NUMPY_SCALAR.search(whole) or setting.named(whole) != whole
    named = [_NUMPY_SCALAR.sub(r"\1\2", setting.named(line)) for line in lines] if has_names else lines
    rows = _table_rows(named, suffix) or list(_rows(named, warning_kinds(lines, setting.warned)))
    return Text(lines, rows, overwritten)


def _table_rows(lines: list[str], suffix: str) -> list[Row]:
    """A row for each cell, named by its column."""
    try:
        header, *body = reader(lines, delimiter={".csv": ",", ".tsv": "\t"}[suffix])
    except (KeyError, ValueError, NoTable):
        return []
    is_named = len(set(header)) == len(header) and not any(parse(name).words == (VALUE,) for name in header)
    if not is_named or any(len(cells) != len(header) for cells in body):
        return [Row(line, parse(" | ".join(cells))) for line, cells in enumerate([header, *body])]
    rows = [Row(0, parse("")._replace(spelling=lines[0]))]
    for line, cells in enumerate(body, 1):
        rows += [Row(line, parse(f"{name}: {cell}")) for name, cell in sorted(zip(header, cells, strict=True))]
    return rows


def _rows(lines: list[str], warnings: Sequence[WarningKind | None]) -> Iterator[Row]:
    is_comparison = any(line.startswith("Times are in") for line in lines)  # A table of torch.utils.benchmark.
    number, header = 0, ""
    while number < len(lines):
        first, warning = lines[number], warnings[number]
        if not (found := _record_at(lines, number)):
            parsed = parse(first, is_comparison and "|" in first)
            header = first if not parsed.values and any(map(str.isalpha, first)) else header
            yield Row(number, _under(header, parsed) if header else parsed, warning)
            number += 1
            continue
        around, record, length = found
        block = lines[number : number + length]
        yield Row(number, parse(around)._replace(spelling=parse("\n".join(block)).spelling), warning)
        for key, field in _fields("", record):
            line = next((n for n, text in enumerate(block[:500]) if key.rpartition(".")[2] in text), 0)
            yield Row(number + line, parse(f"{key}: {field}"), warning)
        number += length


def _under(header: str, line: Parsed) -> Parsed:
    """In a table, a column's name says whether its values are times."""
    names, cells = (re.split(r"\s*[|│]\s*|\s{2,}|\t", text.strip(" |│")) for text in (header, line.text))
    if len(names) != len(cells) or len(names) < 2:
        return line
    units = [parse(f"{name} 1").values[-1] for name, cell in zip(names, cells, strict=True) for _ in parse(cell).values]
    values = [
        value._replace(seconds=value.value * unit.seconds)
        if isinstance(value, Number) and value.seconds is None and isinstance(unit, Number) and unit.seconds
        else value
        for value, unit in zip(line.values, units, strict=False)
    ]
    return line._replace(values=tuple(values)) if len(units) == len(line.values) else line


def _depth(line: str) -> int:
    outside = re.sub(r'"(?:[^"\\]|\\.)*"', "", line)
    return sum(map(outside.count, "{[")) - sum(map(outside.count, "}]"))


def _record_at(lines: list[str], first: int) -> tuple[str, Any, int] | None:
    """The text around a JSON object or a dict that begins in this line, its content, and how many lines it takes."""
    start = _RECORD.search(lines[first] + "\n")
    if not start:
        return None
    block = [lines[first][start.start() :]]
    depth = _depth(block[0])
    # Its later lines are indented, or close it.
    while depth > 0 and first + len(block) < len(lines) and (line := lines[first + len(block)])[0] in " \t}]":
        block.append(line)
        depth += _depth(line)
    text, length = "\n".join(block), len(block)
    end = text.rfind("}" if text[0] == "{" else "]") + 1
    for load in (json.loads, ast.literal_eval):
        try:
            return f"{lines[first][: start.start()]} {text[end:]}", load(text[:end]), length
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            continue
    return None


def _fields(key: str, item: Any) -> Iterator[tuple[str, str]]:
    if isinstance(item, dict) and item:
        for name in sorted(item, key=str):
            yield from _fields(f"{key}.{name}".removeprefix("."), item[name])
    elif isinstance(item, list) and any(isinstance(part, dict) for part in item):
        for part in item:
            yield from _fields(key, part)
    else:
        yield key, json.dumps(item, ensure_ascii=False, default=_unordered, skipkeys=True)


def _unordered(item: Any) -> Any:
    return sorted(map(repr, item)) if isinstance(item, set) else repr(item)
