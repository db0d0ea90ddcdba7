"""Aligns the outputs of many trials, so that each line, value or element can be followed through all of them."""

import posixpath
import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, cached_property
from itertools import groupby
from operator import attrgetter
from typing import Literal, TypeVar

from repro.analysis.printed.content import (
    VALUE,
    Number,
    Parsed,
    Reading,
    Row,
    Setting,
    Text,
    floor_of,
    plain,
    read_text,
)
from repro.model.metrics import kind_of
from repro.model.observed import Column, SavedArray, SavedFile, Tally
from repro.model.run import Trial

STDOUT, STDERR = "", "standard error"
ANY_WORD = "*?"
_LEFT_OUT = re.compile(r"^\[(?:[\d,]+ bytes|similar lines) left out\]\n?", re.MULTILINE)
_LINES_AT_THE_ENDS, _LINES_NEARBY = 50, 12
_Shape = tuple[str, ...]
_Signature = tuple[_Shape, tuple[Reading, ...]]
Groups = Sequence[Sequence[int]]
"""Each lists trials that should agree, being one side's with one seed."""
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Item:
    """One thing in the output, as each trial had it."""

    source: str
    """A file's path, STDOUT or STDERR."""
    kind: Literal["words", "value", "order", "spelling", "saved", "bytes", "left out"]
    readings: Sequence[Reading]
    rows: Sequence[Row | None] = ()
    texts: Sequence[Text] = ()
    """For text: its row in each trial, and the whole."""
    label: str = ""
    """For a value in text, the words before it. For what is not text, what to call it."""

    @cached_property
    def is_constant(self) -> bool:
        return self.readings.count(self.readings[0]) == len(self.readings)


def is_steady(readings: Sequence[T], groups: Groups) -> bool:
    return all(readings[n] == readings[group[0]] for group in groups for n in group)


def items(trials: Sequence[Trial], groups: Groups) -> Iterator[Item]:
    settings = list(map(Setting.of, trials))
    printed = [trial.printed for trial in trials]
    streams = {
        STDOUT: [(one.text, one.tallies) if one else ("", []) for one in printed],
        STDERR: [(one.errors, one.error_tallies) if one else ("", []) for one in printed],
    }
    for source, kept in streams.items():
        yield from _kept_items(source, kept, settings, groups)
    for path, names in _paired_files(trials, settings, groups):
        files = [None if name is None else trial.saved[name] for trial, name in zip(trials, names, strict=True)]
        yield Item(
            path,
            "spelling",
            [name and one.named(name) for name, one in zip(names, settings, strict=True)],
            label="its name",
        )
        yield from _file_items(path, files)
        if any(file and file.text is not None for file in files):
            kept = [(file.text or "", file.tallies) if file else ("", []) for file in files]
            yield from _kept_items(path, kept, settings, groups)


def unread(trials: Sequence[Trial]) -> bool:
    """Whether a part of which there is only a digest may hold a difference."""
    printed = [trial.printed for trial in trials if trial.printed]
    digests = {(one.sha256 if one.cut else None, one.errors_sha256, one.other_files) for one in printed}
    return len(digests) > 1 or any(one.other_files == "" for one in printed)


# Text


def _kept_items(
    source: str, kept: list[tuple[str, list[Tally]]], settings: list[Setting], groups: Groups
) -> Iterator[Item]:
    texts = [text for text, _ in kept]
    marks = {mark and mark[0][1].isdigit() for mark in map(_LEFT_OUT.search, filter(None, texts))}
    if True in marks or len(marks) > 1:
        texts = _common_ends(texts, tail=None if marks == {True} else _LINES_AT_THE_ENDS)
        if False in marks:
            yield Item(source, "left out", ["long" if tallies else "short" for _, tallies in kept], label="its length")
    elif marks == {False}:
        yield from _tally_items(source, [tallies for _, tallies in kept], groups)
    suffix = posixpath.splitext(source)[1]
    yield from _text_items(source, [read_text(*one, suffix) for one in zip(texts, settings, strict=True)], groups)


def _common_ends(texts: list[str], tail: int | None) -> list[str]:
    """As many first and last lines of each, where they were cut at different lines. `tail` is the most of both."""
    halves = [[part.splitlines() for part in _LEFT_OUT.split(text) if part] or [[]] for text in texts]
    first, last = (min(tail or 1 << 30, *(len(one[end]) for one in halves)) for end in (0, -1))
    return ["\n".join(one[0][:first] + one[-1][len(one[-1]) - last :]) for one in halves]


def _tally_items(source: str, tallies: list[list[Tally]], groups: Groups) -> Iterator[Item]:
    label = "the lines in the middle"
    for kind in _side_by_side(tallies):
        yield Item(source, "left out", [f"{one.lines} lines" if one else None for one in kind], label=label)
        lines = max(one.lines for one in kind if one)
        for columns in _side_by_side([one.columns if one else [] for one in kind]):
            if not is_steady(columns, groups):
                continue  # Timings, say.
            if None in columns and None not in kind:
                yield Item(
                    source, "saved", ["changes" if one else "constant" for one in columns], label=f"a column of {label}"
                )
            sums = [_sum(one, lines) for one in columns]
            if None not in sums:
                yield Item(source, "saved", sums, label=f"the sum of a column of {label}")
            if None in sums or len({one and one.value for one in sums}) == 1:
                yield Item(source, "left out", [f"CRC {one.crc}" if one else None for one in columns], label=label)


def _sum(column: Column | None, lines: int) -> Number | None:
    if column is None or column.sum is None:
        return None
    return Number(float(column.sum), whole=column.whole, scale=float(column.absolute_sum) / lines**0.5)


def _side_by_side(lists: Sequence[Sequence[T]]) -> Iterator[list[T | None]]:
    for index in range(max(map(len, lists))):
        yield [one[index] if index < len(one) else None for one in lists]


def _text_items(source: str, texts: list[Text], groups: Groups) -> Iterator[Item]:
    several = [group for group in groups if len(group) > 1] or groups
    if all(text.outline == texts[0].outline for text in texts):  # The usual case, in which nothing needs aligning.
        for same in zip(*(text.rows for text in texts), strict=True):
            yield from _row_items(source, same, texts, attrgetter("words"), groups)
        yield from _overwritten_items(source, texts)
        return
    shape_of = _shapes(texts, several)
    slots = _slots(texts, shape_of, several)
    counts = [Counter(shape_of(row.parsed) for row in text.rows) for text in texts]
    # A line that is printed every so many seconds, say.
    repeated = {
        s for s in counts[0] if all(s in one for one in counts) and not is_steady([c[s] for c in counts], several)
    }
    for slot in slots:
        rows = [None if n is None else text.rows[n] for n, text in zip(slot, texts, strict=True)]
        first = next(filter(None, rows)).parsed
        if None not in rows or shape_of(first) not in repeated:
            yield from _row_items(source, rows, texts, shape_of, groups)
    if source != STDERR:
        yield from _order_items(source, slots, texts, several)
    yield from _overwritten_items(source, texts)


def _shapes(texts: list[Text], groups: Groups) -> Callable[[Parsed], _Shape]:
    """A word that no agreeing trials share every time, such as a random name, stands for any word."""
    vocabularies = {text: {word for row in text.rows for word in row.parsed.words} for text in set(texts)}
    steady = {VALUE}.union(*(set.intersection(*(vocabularies[texts[n]] for n in group)) for group in groups))

    @cache
    def shape(words: _Shape) -> _Shape:
        runs = groupby(words, steady.__contains__)
        return tuple(word for known, run in runs for word in (run if known else [ANY_WORD]))

    return lambda parsed: shape(parsed.words)


def _signatures(texts: list[Text], shape_of: Callable[[Parsed], _Shape], groups: Groups) -> list[list[_Signature]]:
    """Each row's shape, and those of its values that agreeing trials print in some line of that shape."""
    columns: dict[Text, dict[tuple[_Shape, int], Counter[Reading]]] = {text: defaultdict(Counter) for text in texts}
    for text, found in columns.items():
        for row in text.rows:
            for index, value in enumerate(row.parsed.values):
                found[shape_of(row.parsed), index][plain(value)] += 1
    places = {place for found in columns.values() for place in found}
    steady = {place for place in places if is_steady([columns[text].get(place) for text in texts], groups)}

    def signature(parsed: Parsed) -> _Signature:
        shape = shape_of(parsed)
        return shape, tuple(plain(value) for index, value in enumerate(parsed.values) if (shape, index) in steady)

    found_in = {text: [signature(row.parsed) for row in text.rows] for text in columns}
    return [found_in[text] for text in texts]


def _slots(texts: list[Text], shape_of: Callable[[Parsed], _Shape], groups: Groups) -> list[list[int | None]]:
    """For each row of the output, its place among each trial's rows. Every trial is aligned with the first."""
    signatures = _signatures(texts, shape_of, groups)
    orders = [_in_one_order(one) for one in signatures] if _is_shuffled(signatures, groups) else None
    slots: dict[Hashable, list[int | None]] = defaultdict(lambda: [None] * len(texts))
    ordered = [[one[n] for n in orders[t]] if orders else one for t, one in enumerate(signatures)]
    aligned = cache(lambda rows: _aligned(ordered[0], rows))
    for trial, rows in enumerate(ordered):
        partners, extra = aligned(tuple(rows)), Counter[_Shape]()
        for place, (shape, _) in enumerate(rows):
            extra[shape] += place not in partners
            slots[partners.get(place, (shape, extra[shape]))][trial] = orders[trial][place] if orders else place
    return list(slots.values())


def _is_shuffled(signatures: list[list[_Signature]], groups: Groups) -> bool:
    """Agreeing trials print the same lines in any order, as several processes do."""
    return not is_steady(signatures, groups) and is_steady(list(map(Counter, signatures)), groups)


def _in_one_order(rows: list[_Signature]) -> list[int]:
    return sorted(range(len(rows)), key=lambda n: repr(rows[n]))


def _aligned(first: Sequence[_Signature], rows: Sequence[_Signature]) -> dict[int, int]:
    """For each of `rows` that has one, its partner among `first`: an equal row, a moved one, or else the most alike."""
    if [shape for shape, _ in first] == [shape for shape, _ in rows] and Counter(first) != Counter(rows):
        return {n: n for n in range(len(rows))}
    blocks = SequenceMatcher(None, first, rows).get_matching_blocks()
    partners = {block.b + n: block.a + n for block in blocks for n in range(block.size)}
    free = sorted(set(range(len(first))) - set(partners.values()))
    moved = defaultdict(list)
    for n in reversed(free):
        moved[first[n]].append(n)
    partners |= {n: moved[row].pop() for n, row in enumerate(rows) if n not in partners and moved[row]}
    for least in (1.0, 0.5, 0.0):
        free, above = sorted(set(free) - set(partners.values())), -1
        for n, row in enumerate(rows):
            if n not in partners and free:
                at = bisect(free, above)
                nearby = (
                    free[max(0, at - _LINES_NEARBY) : at + _LINES_NEARBY]
                    if least
                    else {above + 1} & {*free[at : at + 1]}
                )
                best = max(nearby, key=lambda m: (_likeness(first[m], row), m > above, -abs(m - above)), default=None)
                if best is not None and _likeness(first[best], row) >= least:
                    partners[n] = best
                    free.remove(best)
            above = partners.get(n, above)
    return partners


def _likeness(one: _Signature, other: _Signature) -> float:
    """At least 1 for one shape or the same values. Under 0 for two rows that have nothing in common."""
    words = [{word.lower() for word in row[0] if word.isalnum()} | set(row[1]) - {""} for row in (one, other)]
    shared = 2 * len(words[0] & words[1]) / (len(words[0]) + len(words[1]) + 0.001)
    if one[1] == other[1] and any(one[1]) and shared >= 0.5:
        return 2 + shared
    if one[0] == other[0]:
        return 1 + shared
    return -1 if not shared and (VALUE in one[0]) != (VALUE in other[0]) else shared


def _row_items(
    source: str, rows: Sequence[Row | None], texts: list[Text], shape_of: Callable[[Parsed], _Shape], groups: Groups
) -> Iterator[Item]:
    distinct = {row.parsed.text: row.parsed for row in rows if row}
    first = next(iter(distinct.values()))
    if not first.words:
        yield Item(source, "spelling", [row and row.parsed.spelling for row in rows], rows, texts)
        return

    def steady_words(line: Parsed) -> str:
        return " ".join(word for word in shape_of(line) if word not in (VALUE, ANY_WORD))

    form = first.spelling, first.words
    if all(row and (row.parsed.spelling, row.parsed.words) == form for row in rows):
        yield Item(source, "words", [steady_words(first)] * len(rows), rows, texts)
        columns = zip(*(row.parsed.values for row in rows if row), strict=True)
        values = [Item(source, "value", column, rows, texts, first.labels[n]) for n, column in enumerate(columns)]
        # One constant value stands for all, to show that something was compared.
        yield from [one for one in values if one.is_constant][:1] + [one for one in values if not one.is_constant]
        return
    words = {text: steady_words(one) for text, one in distinct.items()}
    yield Item(source, "words", [row and words[row.parsed.text] for row in rows], rows, texts)
    yield Item(source, "spelling", [row and row.parsed.spelling for row in rows], rows, texts)
    paired = {text: _paired_values(first, one) for text, one in distinct.items()}
    labels = {key: one.labels[n] for text, one in distinct.items() for key, n in paired[text].items()}
    has_any_word = any(ANY_WORD in shape_of(one) for one in distinct.values())
    for key, label in labels.items():
        places = [row and paired[row.parsed.text].get(key) for row in rows]
        if has_any_word and not is_steady([n is None for n in places], groups) and None not in rows:
            continue  # A random name may happen to be all digits.
        readings = [
            row.parsed.values[n] if row and n is not None else None for row, n in zip(rows, places, strict=True)
        ]
        yield Item(source, "value", readings, rows, texts, label)


def _paired_values(first: Parsed, other: Parsed) -> dict[Hashable, int]:
    """The place of each of the values of `other`, by that of its partner in `first` or else by a key of its own."""
    if first.labels == other.labels and first.words == other.words:
        return {n: n for n in range(len(other.values))}
    names = [[label.rpartition(" ")[2] for label in one.labels] for one in (first, other)]
    if sorted(names[0]) == sorted(names[1]) and len(set(names[0])) == len(names[0]):
        return {names[0].index(name): n for n, name in enumerate(names[1])}
    clocked = [[isinstance(v, Number) and v.seconds is not None for v in one.values] for one in (first, other)]
    if clocked[0] == clocked[1]:
        return {n: n for n in range(len(other.values))}
    rows = [
        [((name, "<time>" * is_clocked), (plain(value),)) for name, is_clocked, value in zip(*row, strict=True)]
        for row in zip(names, clocked, (first.values, other.values), strict=True)
    ]
    partners = _aligned(rows[0], rows[1])
    return {partners.get(n, ("only", n)): n for n in range(len(other.values))}


def _order_items(source: str, slots: list[list[int | None]], texts: list[Text], groups: Groups) -> Iterator[Item]:
    """Of the rows that every trial has, and that one side prints at a steady place among them."""
    shared = [[n or 0 for n in slot] for slot in slots if None not in slot]
    telling: list[Groups] = [[group] for group in groups if len(group) > 2] or [groups]
    shared = [
        slot for slot, rank in zip(shared, _ranks(shared), strict=True) if any(is_steady(rank, one) for one in telling)
    ]
    for slot, rank in zip(shared, _ranks(shared), strict=True):
        if len(set(rank)) > 1:
            rows = [text.rows[n] for text, n in zip(texts, slot, strict=True)]
            yield Item(source, "order", list(map(str, rank)), rows, texts)


def _ranks(slots: list[list[int]]) -> list[list[int]]:
    """For each slot, its rank among these in each trial."""
    ranks = [{place: rank for rank, place in enumerate(sorted(places))} for places in zip(*slots, strict=True)]
    return [[rank[place] for rank, place in zip(ranks, slot, strict=True)] for slot in slots]


def _overwritten_items(source: str, texts: list[Text]) -> Iterator[Item]:
    """The clock decides which states of a progress line are drawn, so those count that every trial drew at one step."""
    drawn = {text: _drawn(text) for text in set(texts)}
    for step, label in drawn[texts[0]]:
        if all((step, label) in values for values in drawn.values()):
            lines, readings = zip(*(drawn[text][step, label] for text in texts), strict=True)
            yield Item(
                source,
                "value",
                readings,
                [Row(0, line) for line in lines],
                [Text([line.text]) for line in lines],
                label,
            )


def _drawn(text: Text) -> dict[tuple[object, str], tuple[Parsed, Number]]:
    """The first of each labelled decimal, by its line's whole numbers."""
    found: dict[tuple[object, str], tuple[Parsed, Number]] = {}
    for line in text.overwritten:
        pairs = zip(line.labels, line.values, strict=True)
        numbers = [(label, one) for label, one in pairs if isinstance(one, Number) and one.seconds is None]
        step = tuple(one.value for _, one in numbers if one.whole)
        for label, one in numbers:
            if step and label and not one.typed.isdigit():
                found.setdefault((step, label), (line, one))
    return found


# Files


def _paired_files(
    trials: Sequence[Trial], settings: list[Setting], groups: Groups
) -> Iterator[tuple[str, list[str | None]]]:
    """Each file's path in each trial. A part of a path that changes from run to run stands for any."""
    paths = [
        {name: one.named(name).split("/") for name in sorted(t.saved)} for t, one in zip(trials, settings, strict=True)
    ]
    parts = [{part for path in found.values() for part in path} for found in paths]
    varying = {part for part in set().union(*parts) if not is_steady([part in one for one in parts], groups)}
    patterns = [
        {name: tuple(f"*{_suffix(part)}" if part in varying else part for part in path) for name, path in found.items()}
        for found in paths
    ]
    everywhere = set.intersection(*(set(found.values()) for found in patterns))
    alike: dict[tuple[str, ...], list[list[str]]] = defaultdict(lambda: [[] for _ in trials])
    for trial, found in enumerate(patterns):
        for name, pattern in found.items():
            # Each side may have a folder of its own, named for its version or its settings.
            alike[pattern if pattern in everywhere else ("", pattern[-1])][trial].append(name)
    for names in alike.values():
        contents = (
            [[_content(t.saved[name]) for name in own] for t, own in zip(trials, names, strict=True)]
            if any(len(own) > 1 for own in names)
            else []
        )
        if (
            contents and not is_steady(contents, groups) and is_steady(list(map(sorted, contents)), groups)
        ):  # Their names are random.
            names = [[name for _, name in sorted(zip(*own, strict=True))] for own in zip(contents, names, strict=True)]
        for same in _side_by_side(names):
            yield next(filter(None, same)), same


def _suffix(name: str) -> str:
    suffix = posixpath.splitext(name)[1]
    return suffix if suffix[1:].isalpha() else ""


def _content(file: SavedFile) -> str:
    return file.text or repr([array.values[:8] for array in (file.arrays or {}).values()])


def _named(by_name: Iterable[dict[str, T]]) -> Iterator[tuple[str, list[T | None]]]:
    by_name = list(by_name)
    for name in dict.fromkeys(name for found in by_name for name in found):
        yield name, [found.get(name) for found in by_name]


def _file_items(path: str, files: list[SavedFile | None]) -> Iterator[Item]:
    yield Item(path, "saved", ["written" if file else None for file in files], label="the file")
    if any(file and file.text is None and file.arrays is None for file in files):
        contents = [f"{file.size} bytes with SHA-256 {file.sha256[:16]}" if file else None for file in files]
        yield Item(path, "bytes", contents, label="its content")
    for name, texts in _named(file.others if file else {} for file in files):
        yield Item(path, "saved", texts, label=name)
    for name, arrays in _named((file and file.arrays) or {} for file in files):
        yield from _array_items(path, name or "the array", arrays)


def _array_items(path: str, name: str, arrays: list[SavedArray | None]) -> Iterator[Item]:
    yield Item(path, "saved", [f"{array.dtype}{array.shape}" if array else None for array in arrays], label=name)
    first = next(filter(None, arrays))
    alike = [array if array and array.shape == first.shape else None for array in arrays]
    whole = not first.dtype.startswith(("float", "bfloat", "complex"))
    floor = floor_of(list(map(float, first.values))) if len(first.values) > 1 else 0
    distinct = any(array != first for array in arrays)
    timed = kind_of(name).timing

    def item(field: str, index: int, label: str, scale: float | None = None) -> Item:
        lists = [getattr(array, field, ()) for array in alike]
        values = [float(one[index]) if index < len(one) else None for one in lists]
        readings = [v if v is None else Number(v, "", whole, 0, floor, scale, v if timed else None) for v in values]
        return Item(path, "saved", readings, label=f"{label} of {name}")

    for index in range(len(first.values) if distinct else min(1, len(first.values))):
        yield item("values", index, f"element {index * first.stride}")
    for index in range(len(first.sums) if distinct else 0):
        elements = f"elements {index * first.block} to {(index + 1) * first.block - 1}"
        # The errors of single elements mostly cancel in a sum, so its tolerance grows with the root of their number.
        scale = float(first.absolute_sums[index]) / first.block**0.5
        yield item("sums", index, f"the sum of {elements}", scale)
        if all(array and array.moments for array in alike):
            yield item("moments", index, f"a sum that follows the order of {elements}", scale * first.block)
    counts = [Number(float(array.not_finite), whole=True) if array else None for array in alike]
    yield Item(path, "saved", counts, label=f"the number of NaN and infinite elements of {name}")
