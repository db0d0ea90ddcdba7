"""Which items of the output differ between two sides, beyond what differs between two runs of one side."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from statistics import median

from repro.analysis.printed.content import Number, Reading, Setting, Text, read_text
from repro.analysis.printed.items import STDERR, Item, is_steady, items
from repro.analysis.printed.meaning import (
    SLIGHT,
    Meaning,
    Side,
    clock_change,
    is_process_id,
    is_rounding_error,
    meaning_of,
    moved_key,
)
from repro.model.run import Trial
from repro.model.symptoms import Excerpt, OutputDetails

RTOL = 1e-4
BY_CHANCE = 0.001
"""The chance that any of the items which vary by themselves is taken for a difference, at one look."""
LINES_BEFORE, LINES, WIDTH = 6, 24, 300

TrialPair = tuple[Sequence[Trial], Sequence[Trial]]
"""One round's trials of the baseline and of the candidate."""
_Pairs = Sequence[tuple[int, int]]
"""For each round, the first trial of each side, as places among an item's readings."""
_Split = Callable[[Reading], bool]


@dataclass(frozen=True)
class Tolerance:
    rtol: float | None = None
    atol: float | None = None

    def agree(self, first: Reading, second: Reading, label: str = "") -> bool:
        if first == second or not isinstance(first, Number) or not isinstance(second, Number):
            return first == second
        a, b = first.value, second.value
        if not (math.isfinite(a) and math.isfinite(b)):
            return a == b or (math.isnan(a) and math.isnan(b))
        if first.seconds is not None and first.seconds > 1e9:
            return a == b  # A moment has no size.
        size = abs(a) if first.scale is None else first.scale
        floor = first.floor if self.atol is None else self.atol
        allowed = (RTOL if self.rtol is None else self.rtol) * size + floor
        if self.rtol is not None or self.atol is not None:
            return abs(a - b) <= allowed
        if first.whole != second.whole and first.floor + second.floor and "." in (first.typed[-1:], second.typed[-1:]):
            return False  # tensor([1, 2]) and tensor([1., 2.]) differ in their type.
        if (first.whole or second.whole) and a.is_integer() and b.is_integer():
            return a == b
        # Two values that are almost equal can be rounded apart when they are printed.
        last_digit = min(first.place, second.place)
        is_long = min(first.digits, second.digits) >= 4 or (first.floor > 0 and last_digit <= 1e-4)
        return abs(a - b) <= max(allowed, 1.01 * last_digit * is_long) or is_rounding_error(label, first, second)


@dataclass(frozen=True)
class Difference:
    item: Item
    meaning: Meaning
    rounds: frozenset[int]
    """Those that show it, by position."""
    baseline: int
    candidate: int
    """Two trials that show it, as positions among the item's readings."""
    is_steady: bool = True
    is_shown: bool = True
    """Otherwise more rounds may show it, and until then the sides are not the same."""

    @property
    def lone_line(self) -> str | None:
        """The line, if one side prints it and the other prints none of its form."""
        item, sides = self.item, (self.baseline, self.candidate)
        for own, other in (sides, sides[::-1]) if item.rows else ():
            if (row := item.rows[own]) and all(one.parsed.words != row.parsed.words for one in item.texts[other].rows):
                return None if item.rows[other] else item.texts[own].lines[row.line]
        return None


@dataclass
class Findings:
    trials: list[Trial] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    hinted: set[int] = field(default_factory=set)
    """The rounds that point to a known difference, whether or not they show it."""
    is_compared: bool = False
    """Whether any of the program's own words or numbers are steady."""
    steady_numbers: bool = False
    varying_numbers: int = 0
    varying_files: list[str] = field(default_factory=list)
    """Those that could not be read, and whose bytes change from run to run."""

    def meaning(self, *meanings: Meaning) -> list[Difference]:
        return [one for one in self.differences if one.meaning in meanings]

    @property
    def shown(self) -> list[Difference]:
        return [one for one in self.meaning("result") if one.is_shown]

    @property
    def suspected(self) -> list[Difference]:
        return [one for one in self.differences if not one.is_shown and one.meaning not in SLIGHT]


def _fisher(first: int, second: int, rounds: int) -> float:
    """Fisher's exact test, one-sided: the chance of so many more events on one side than on the other."""
    events, most = first + second, max(first, second)
    ways = sum(math.comb(rounds, k) * math.comb(rounds, events - k) for k in range(most, min(events, rounds) + 1))
    return ways / math.comb(2 * rounds, events)


def _splits(item: Item, pairs: _Pairs, tolerance: Tolerance) -> Iterator[_Split]:
    """Ways to sort the readings of an item that varies into two kinds."""
    sides = [[item.readings[pair[side]] for pair in pairs] for side in (0, 1)]
    for side in sides:
        usual = max(side, key=side.count)
        if side.count(usual) > 1:
            yield partial(tolerance.agree, usual, label=item.label)
    values = [[one.value for one in side if isinstance(one, Number) and one.value == one.value] for side in sides]
    if any(len(side) < len(pairs) for side in values):
        return
    if not tolerance.agree(Number(median(values[0])), Number(median(values[1])), item.label):
        middle = median(values[0] + values[1])
        yield lambda one: isinstance(one, Number) and one.value > middle


@dataclass(frozen=True)
class _Shift:
    chance: float
    one_sided: bool
    """One side alone varies."""
    is_baselines: _Split

    def rounds(self, item: Item, pairs: _Pairs) -> list[int]:
        kinds = ([self.is_baselines(item.readings[trial]) for trial in pair] for pair in pairs)
        return [n for n, (before, after) in enumerate(kinds) if before and not after]


def _shift(item: Item, pairs: _Pairs, tolerance: Tolerance) -> _Shift | None:
    def tested(split: _Split) -> _Shift:
        first, second = ([split(item.readings[pair[side]]) for pair in pairs] for side in (0, 1))
        more = sum(first) > sum(second)
        return _Shift(
            _fisher(sum(first), sum(second), len(pairs)), all(first) or all(second), lambda one: split(one) == more
        )

    return min(map(tested, _splits(item, pairs, tolerance)), key=lambda shift: shift.chance, default=None)


def _run_together(differences: Iterable[Difference], trial: int) -> tuple[str, ...]:
    items = (one.item for one in differences)
    lines = sorted((item.source, row.line, str(item.readings[trial])) for item in items if (row := item.rows[trial]))
    return tuple(word for _, _, words in lines for word in words.split())


def _is_measured(item: Item) -> bool:
    """A time or a size that varies is a symptom of its own."""
    return {one.seconds is not None or one.is_size for one in item.readings if isinstance(one, Number)} == {True}


class _Sides:
    """Some rounds of two sides, whose trials are added to `trials`."""

    def __init__(self, rounds: Sequence[TrialPair], trials: list[Trial], tolerance: Tolerance, seeded: bool) -> None:
        self._trials, self._tolerance = trials, tolerance
        self.pairs: list[tuple[int, int]] = []
        grouped = defaultdict(list)
        for number, sides in enumerate(rounds):
            self.pairs.append((len(trials), len(trials) + len(sides[0])))
            for side, trial in ((index, trial) for index, own in enumerate(sides) for trial in own):
                grouped[side, number if seeded else 0].append(len(trials))
                trials.append(trial)
        self.groups = list(grouped.values())
        self._clock = clock_change([(trials[b], trials[c]) for b, c in self.pairs]) if rounds else 0

    def _agree(self, item: Item, one: int, other: int) -> bool:
        return self._tolerance.agree(item.readings[one], item.readings[other], item.label)

    def varies(self, item: Item) -> bool:
        if item.is_constant:
            return False
        if not all(self._agree(item, group[0], n) for group in self.groups for n in group):
            return True
        # Two trials can fall into one second by luck.
        return _is_measured(item) and len({self._agree(item, *pair) for pair in self.pairs}) > 1

    def _difference(self, item: Item, rounds: list[int], **more: bool) -> Difference:
        before, after = self.pairs[rounds[0]]
        meaning = meaning_of(item, Side(item, self._trials, before), Side(item, self._trials, after), self._clock)
        return Difference(item, meaning, frozenset(rounds), before, after, **more)

    def steady(self, found: list[Item], *, is_sure: bool) -> list[Difference]:
        differences = []
        for item in (item for item in found if not item.is_constant):
            first, second = (item.readings[n] for n in self.pairs[0])
            if rounds := [n for n, pair in enumerate(self.pairs) if not self._agree(item, *pair)]:
                differences.append(self._difference(item, rounds, is_shown=is_sure))
            elif isinstance(first, Number) and isinstance(second, Number) and is_steady(item.readings, self.groups):
                is_rounding = abs(first.value - second.value) > 1e-15 * abs(first.value)
                if is_rounding or first.typed != second.typed:
                    differences.append(
                        Difference(item, "rounding" if is_rounding else "wording", frozenset([0]), *self.pairs[0])
                    )
        return self._with_moves(differences)

    def _with_moves(self, differences: list[Difference]) -> list[Difference]:
        """A line or a value that only moved, as from `print` to a logger or to a line of its own, is still there."""
        lone: dict[object, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for n, one in enumerate(differences):
            trials = one.baseline, one.candidate
            having = [index for index, trial in enumerate(trials) if one.item.readings[trial] is not None]
            if len(having) == 1 and one.item.kind in ("words", "value"):
                lone[moved_key(one.item, Side(one.item, self._trials, trials[having[0]]))][having[0]].append(n)
        moved = {n for sides in lone.values() for pair in zip(*sides, strict=False) for n in pair}
        worded = {n: one for n, one in enumerate(differences) if one.item.kind == "words"}
        if len({_run_together(worded.values(), trial) for trial in self.pairs[0]}) == 1:  # Only line ends moved.
            moved |= {n for n, one in worded.items() if 0 in one.rounds}
        return [replace(one, meaning="wording") if n in moved else one for n, one in enumerate(differences)]

    def shifted(self, found: list[Item], among: int) -> Iterator[tuple[Difference, _Shift]]:
        for item in found:
            shift = _shift(item, self.pairs, self._tolerance)
            rounds = shift.rounds(item, self.pairs) if shift else []
            if shift and rounds and shift.chance * among <= (0.5 if shift.one_sided else 0.02):
                is_shown = 6 * shift.chance * among <= BY_CHANCE
                yield self._difference(item, rounds, is_steady=False, is_shown=is_shown), shift


@dataclass(frozen=True)
class _Rounds:
    """Equal if they hold the very same trials."""

    pairs: Sequence[TrialPair] = field(compare=False)
    ids: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, pairs: Sequence[TrialPair]) -> "_Rounds":
        kept = [(tuple(before), tuple(after)) for before, after in pairs]
        return cls(kept, tuple(tuple(map(id, side)) for pair in kept for side in pair))


def find_differences(
    rounds: Sequence[TrialPair], tolerance: Tolerance, *, seeded: bool, known: Sequence[TrialPair] = ()
) -> Findings:
    """With `seeded`, only the trials of one round should agree. Otherwise all the trials of a side should.

    With the rounds of two sides that are `known` to differ, only the results in which those differ are compared.
    """
    return _found(_Rounds.of(rounds), _Rounds.of(known), tolerance, seeded)


@lru_cache(maxsize=8)
def _found(asked: _Rounds, of_ends: _Rounds, tolerance: Tolerance, seeded: bool) -> Findings:
    """The verdict, its details and the page all ask for the same."""
    findings, rounds, known = Findings(), asked.pairs, of_ends.pairs
    ends, sides = (_Sides(some, findings.trials, tolerance, seeded) for some in (known, rounds))
    steady, varying = [], []
    for item in items(findings.trials, ends.groups + sides.groups) if rounds else ():
        if not (sides.varies(item) or (known and ends.varies(item))):
            steady.append(item)
        elif item.kind not in ("spelling", "left out") and not _is_measured(item):
            varying.append(item)
    if not rounds:
        return findings
    _count(findings, steady, varying)
    # An item with few possible values can be steady on each side, and different, by luck.
    may_be_lucky = 1 + sum(len(set(item.readings)) < len(item.readings) for item in varying)
    is_sure, among = 2 * may_be_lucky * 0.25 ** len(rounds) <= BY_CHANCE, len(varying)
    if known:
        steady, is_sure = [one.item for one in ends.steady(steady, is_sure=True) if one.meaning == "result"], True
        shifts = {
            one.item: shift for one, shift in ends.shifted(varying, among) if one.meaning == "result" and one.is_shown
        }
        findings.hinted = {n for item, shift in shifts.items() for n in shift.rounds(item, sides.pairs)}
        varying, among = list(shifts), len(shifts)
    findings.differences = sides.steady(steady, is_sure=is_sure) + [one for one, _ in sides.shifted(varying, among)]
    return findings


def _count(findings: Findings, steady: list[Item], varying: list[Item]) -> None:
    def telling(found: list[Item], *, numbers: bool) -> Iterator[Item]:
        of_kind = (item for item in found if any(isinstance(one, Number) for one in item.readings) == numbers)
        return (item for item in of_kind if item.kind != "spelling" and is_programs_item(item, findings.trials))

    findings.steady_numbers = any(telling(steady, numbers=True))
    findings.is_compared = findings.steady_numbers or any(telling(steady, numbers=False))
    findings.varying_numbers = sum(not _is_process(item, findings.trials) for item in telling(varying, numbers=True))
    findings.varying_files = [item.source for item in varying if item.kind == "bytes"]


def is_programs_item(item: Item, trials: list[Trial]) -> bool:
    """A library's messages agree too, so they do not show that the results do."""
    if item.source != STDERR:
        return True
    return bool(item.rows) and any(map(str.isalpha, "".join(Side(item, trials, 0).phrases)))


def _is_process(item: Item, trials: list[Trial]) -> bool:
    return all(is_process_id(item, Side(item, trials, n)) for n in range(len(trials)))


# The two outputs around their first difference


def _place(difference: Difference) -> tuple[bool, bool, str, int]:
    item = difference.item
    rows = [item.rows[n] for n in (difference.candidate, difference.baseline)] if item.rows else []
    return not item.rows, item.source == STDERR, item.source, next((row.line for row in rows if row), 0)


def _said(reading: Reading) -> str:
    if isinstance(reading, Number):
        return f"{reading.value:.0f}" if reading.whole else f"{reading.value:.9g}"
    return reading or "not there"


def _excerpt(text: Text, marked: int | None, near: int) -> Excerpt:
    start = max(0, min(near if marked is None else marked, len(text.lines)) - LINES_BEFORE)
    return Excerpt(
        lines=[line[:WIDTH] for line in text.lines[start : start + LINES]],
        marked=None if marked is None else marked - start,
        more_before=start,
        more_after=max(0, len(text.lines) - start - LINES),
    )


def describe(findings: Findings, differences: Sequence[Difference]) -> OutputDetails:
    if not differences:
        printed = (findings.trials[n] for n in (0, -1))
        texts = (read_text(trial.printed.text if trial.printed else "", Setting.of(trial)) for trial in printed)
        before, after = (_excerpt(text, None, 0) for text in texts)
        return OutputDetails(baseline=before, candidate=after)
    first = min(differences, key=_place)
    item, sides = first.item, []
    for trial in (first.baseline, first.candidate):
        if item.kind == "order":
            line = min(row.line for n in (first.baseline, first.candidate) if (row := item.rows[n]))
            sides.append(_excerpt(item.texts[trial], min(line, len(item.texts[trial].lines) - 1), line))
        elif item.rows:
            row = item.rows[trial]
            sides.append(_excerpt(item.texts[trial], row and row.line, _place(first)[-1]))
        else:
            sides.append(Excerpt(lines=[f"{item.label}: {_said(item.readings[trial])}"], marked=0))
    return OutputDetails(file=item.source or None, baseline=sides[0], candidate=sides[1])
