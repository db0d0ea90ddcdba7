"""Which combinations of tags explain an alert's slow rows.

A combination of tags must pass two exact tests: Fisher's, against the other rows, and the binomial, against a coin.
The first keeps a shift of the whole list from being pinned on a tag. The second keeps rows from standing out only
because others got faster. Each size of combination has an equal share of the error rate, which Bonferroni's rule
divides among the combinations with enough rows to reach it (Tarone, 1990).
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby
from operator import itemgetter
from statistics import median
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special  # scipy.stats would add seconds to the command's start

from repro.model.triage import Alert, Finding, Rest, Rival, Row, Triage

MOST_TAGS = 4
FEWEST_ROWS = 7
"""Six heads in a row are too common to pass at any size's share of the error rate."""
MOST_CELLS = 60_000_000
MOST_PREFIXES = 20_000
"""These two bound the work for one size of combination. A size that would pass them is left out."""
SHORTLIST = 10
AS_GOOD = 2.0
"""Fits closer than this, in log likelihood, cannot be told apart."""

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Prefix = tuple[tuple[int, ...], Integers]


@dataclass(frozen=True)
class Pattern:
    tags: tuple[int, ...]
    p: float
    fit: float
    """The log likelihood of the list, with one rate for these rows and one for the others."""


@dataclass(frozen=True)
class BestPattern:
    best: Pattern | None
    rival: Pattern | None
    """Other tags that fit the same rows about as well."""
    tested: int
    depth: int


@dataclass(frozen=True)
class _Level:
    """Every combination of one size: a prefix, one more tag, and the counts of its rows."""

    prefixes: list[Prefix]
    prefix: Integers
    tag: Integers
    rows: Integers
    marked: Integers

    def tags(self, index: int) -> tuple[int, ...]:
        return (*self.prefixes[self.prefix[index]][0], int(self.tag[index]))


def covered(table: Integers, tags: tuple[int, ...]) -> Mask:
    """Which rows of `table` hold all of `tags`."""
    return np.asarray(np.isin(table, tags).sum(axis=1) == len(tags))


def search(table: Integers, marked: Mask, alpha: float) -> BestPattern:
    """`table` has a row of distinct tag numbers for each row of the list, padded with zeros."""
    shortlist: list[Pattern] = []
    tested, depth = 0, 0
    for level in _levels(table, marked):
        patterns, count = _significant(level, marked, alpha)
        shortlist += patterns
        tested += count
        depth += 1
    if not shortlist:
        return BestPattern(None, None, tested, depth)
    covers = {pattern: covered(table, pattern.tags) for pattern in shortlist}
    best = _choose(covers, marked, pattern_cost=math.log(table.max() + 1))
    return BestPattern(best, _rival_of(best, covers), tested, depth)


def _levels(table: Integers, marked: Mask) -> Iterator[_Level]:
    level = _extend([((), np.arange(len(table)))], table, marked)
    yield level
    for _ in range(MOST_TAGS - 1):
        growing = np.flatnonzero(level.rows > FEWEST_ROWS)
        if len(growing) > MOST_PREFIXES or level.rows[growing].sum() * table.shape[1] > MOST_CELLS:
            return
        level = _extend(list(_narrowed(level, growing, table)), table, marked)
        yield level


def _narrowed(level: _Level, growing: Integers, table: Integers) -> Iterator[Prefix]:
    for prefix, together in groupby(
        zip(level.prefix[growing].tolist(), level.tag[growing].tolist(), strict=True), itemgetter(0)
    ):
        tags, rows = level.prefixes[prefix]
        cells = table.take(rows, axis=0).ravel()
        for _, tag in together:
            yield (*tags, tag), rows.take((cells == tag).nonzero()[0] // table.shape[1])


def _extend(prefixes: list[Prefix], table: Integers, marked: Mask) -> _Level:
    found = [np.empty((4, 0), dtype=np.int64)]
    outcomes, width = 2 * table + marked[:, None], 2 * (int(table.max()) + 1)
    for number, (tags, rows) in enumerate(prefixes):
        both = np.bincount(outcomes.take(rows, axis=0).ravel(), minlength=width)
        hits = both[1::2]
        counts = both[::2] + hits
        counts[: tags[-1] + 1 if tags else 1] = 0
        # A tag that is on all of the prefix's rows makes no new combination.
        new = ((counts >= FEWEST_ROWS) & (counts < len(rows))).nonzero()[0]
        if len(new):
            found.append(np.array([np.full(len(new), number), new, counts[new], hits[new]]))
    return _Level(prefixes, *np.concatenate(found, axis=1))


def _testable(rows: Integers, alpha: float) -> Mask:
    """Leave out combinations so small that they would fail even with every row marked. This looks at no outcome."""
    floor = FEWEST_ROWS
    while np.count_nonzero(rows >= floor) * 0.5**floor > alpha:
        floor += 1
    return rows >= floor


def _significant(level: _Level, marked: Mask, alpha: float) -> tuple[list[Pattern], int]:
    total, hits = len(marked), int(marked.sum())
    testable = _testable(level.rows, alpha / MOST_TAGS)
    tested = int(testable.sum())
    correction = tested * MOST_TAGS
    hopeful = np.flatnonzero(testable & (level.marked * total > level.rows * hits))
    coin = special.bdtrc(level.marked[hopeful] - 1, level.rows[hopeful], 0.5)
    hopeful, coin = hopeful[coin * correction <= alpha], coin[coin * correction <= alpha]
    rows, inside = level.rows[hopeful], level.marked[hopeful]
    fit = _likelihood(inside, rows) + _likelihood(hits - inside, total - rows)
    best = np.argsort(-fit, kind="stable")[:SHORTLIST]
    p = [max(coin[at], fisher(inside[at], rows[at], hits, total)) * correction for at in best]
    found = [Pattern(level.tags(hopeful[at]), float(value), float(fit[at])) for at, value in zip(best, p, strict=True)]
    return [pattern for pattern in found if pattern.p <= alpha], tested


def fisher(inside: int, rows: int, marked: int, total: int) -> float:
    """The chance that `rows` drawn from `total` hold at least `inside` of the `marked`."""

    def log_ways(among: int, chosen: Integers | int) -> NDArray[np.float64]:
        return np.asarray(-math.log1p(among) - special.betaln(among - chosen + 1, chosen + 1))

    counts = np.arange(inside, min(rows, marked) + 1)
    terms = log_ways(marked, counts) + log_ways(total - marked, rows - counts) - log_ways(total, rows)
    return float(np.exp(terms).sum())


def _likelihood(marked: Integers, rows: Integers) -> NDArray[np.float64]:
    """The log likelihood of groups of rows that each have a rate of their own."""
    others = rows - marked
    return np.asarray(special.xlogy(marked, marked) + special.xlogy(others, others) - special.xlogy(rows, rows))


def _choose(covers: dict[Pattern, Mask], marked: Mask, pattern_cost: float) -> Pattern:
    """The first pattern of the best account, in one pattern or two.

    The fewest tags win unless more fit clearly better. Looking one pattern ahead keeps a tag that two patterns share
    from swallowing both.
    """

    def score(account: tuple[Pattern, ...]) -> float:
        group = np.zeros(len(marked), dtype=np.int64)
        for number, pattern in enumerate(reversed(account), 1):
            group[covers[pattern]] = number
        rows = np.bincount(group)
        fit = _likelihood(np.bincount(group[marked], minlength=len(rows)), rows).sum()
        return float(fit) - sum(pattern_cost + AS_GOOD * len(pattern.tags) for pattern in account)

    purest_first = sorted(covers, key=lambda pattern: (-marked[covers[pattern]].mean(), -covers[pattern].sum()))
    return max([*combinations(covers, 1), *combinations(purest_first, 2)], key=score)[0]


def _rival_of(best: Pattern, covers: dict[Pattern, Mask]) -> Pattern | None:
    own = covers[best]
    rivals = [
        pattern
        for pattern, cover in covers.items()
        if pattern.fit >= best.fit - AS_GOOD
        and not set(pattern.tags) >= set(best.tags)
        and 0.5 < (cover & own).sum() / (cover | own).sum() < 1
    ]
    return min(rivals, key=lambda pattern: (len(pattern.tags), -pattern.fit), default=None)


Basis = Literal["sign", "size"]

ERROR_RATES: dict[Basis, float] = {"sign": 0.04, "size": 0.01}
"""Together, the chance of any finding in a list whose changes have nothing to do with its tags."""
MOST_FINDINGS = 10
NOISE_WIDTHS, LEAST_OUTLIER = 8, 1.05
"""An outlier is slower by this many times the median change of the faster rows, and by this ratio at least."""


def triage(alert: Alert) -> Triage:
    rows = alert.rows
    names, table = _numbered(rows)
    changes = np.array([row.change for row in rows])
    basis: Basis = "sign"
    searches = _peel(table, changes, basis)
    if searches[0].best is None and _rest(rows).looks in ("slower", "outliers"):
        # Where nearly every row is slower, or some are far slower, the size may tell more than the sign.
        basis = "size"
        searches = _peel(table, changes, basis)
    findings = [_finding(alert, names, found.best, found.rival, basis) for found in searches if found.best]
    explained = {index for finding in findings for index in finding.members}
    depth = min(found.depth for found in searches)
    complete = not any(line.is_row for line in alert.unread)
    return Triage(
        **_tally(rows),
        findings=sorted(findings, key=lambda finding: -finding.rows),
        rest=_rest([row for index, row in enumerate(rows) if index not in explained], complete),
        common=sorted(_shared(rows)),
        smallest_change=float(np.abs(changes).min()),
        combinations=searches[0].tested,
        depth=depth,
        unread=alert.unread,
        repeated=alert.repeated,
        base=alert.base,
        affected=alert.affected,
        notes=[*alert.notes, *_limits_met(len(findings), depth)],
        readings=alert.readings,
    )


def _numbered(rows: Sequence[Row]) -> tuple[list[str], Integers]:
    """Tags numbered from 1, rarest first. Those too rare for a finding, or on every row, are left out."""
    counts = Counter(tag for row in rows for tag in set(row.tags))
    useful = (tag for tag, count in counts.items() if FEWEST_ROWS <= count < len(rows))
    names = ["", *sorted(useful, key=lambda tag: (counts[tag], tag))]
    numbers = {name: number for number, name in enumerate(names)}
    numbered = [[numbers[tag] for tag in set(row.tags) if tag in numbers] for row in rows]
    width = max(1, *map(len, numbered))
    return names, np.array([tags + [0] * (width - len(tags)) for tags in numbered], dtype=np.int64)


def _peel(table: Integers, changes: NDArray[np.float64], basis: Basis) -> list[BestPattern]:
    """Take the best pattern, set its rows aside, and search the others, until nothing stands out."""
    searches: list[BestPattern] = []
    while len(searches) < MOST_FINDINGS:
        bar = 0.0 if basis == "sign" else max(0.0, float(np.median(changes)))
        searches.append(search(table, changes > bar, ERROR_RATES[basis]))
        if (best := searches[-1].best) is None:
            break
        left = ~covered(table, best.tags)
        table, changes = table[left], changes[left]
    return searches


def _shared(rows: Sequence[Row]) -> set[str]:
    return set(rows[0].tags).intersection(*(row.tags for row in rows))


def _members(rows: Sequence[Row], tags: Iterable[str]) -> list[int]:
    wanted = set(tags)
    return [index for index, row in enumerate(rows) if wanted.issubset(row.tags)]


def _fewest(rows: Sequence[Row], tags: list[str]) -> list[str]:
    """The smallest part of `tags` that picks out the same rows."""
    members = _members(rows, tags)
    parts = (part for size in range(1, len(tags) + 1) for part in combinations(tags, size))
    return sorted(next(part for part in parts if _members(rows, part) == members))


def _finding(alert: Alert, names: list[str], pattern: Pattern, rival: Pattern | None, basis: Basis) -> Finding:
    core = _fewest(alert.rows, [names[tag] for tag in pattern.tags])
    members = _members(alert.rows, core)
    rows = [alert.rows[index] for index in members]
    alongside = _shared(rows) - _shared(alert.rows) - set(core)
    core_columns = {alert.columns.get(tag) for tag in core}
    inseparable = {tag for tag in alongside if alert.columns.get(tag) in core_columns}
    return Finding(
        **_tally(rows),
        tags=sorted({*core, *alongside} - inseparable),
        core=core,
        inseparable=sorted(inseparable),
        rival=_rival(alert.rows, [names[tag] for tag in rival.tags]) if rival else None,
        basis=basis,
        p=pattern.p,
        members=members,
    )


def _rival(rows: Sequence[Row], tags: list[str]) -> Rival:
    return Rival(**_tally([rows[index] for index in _members(rows, tags)]), tags=sorted(tags))


def _tally(rows: Sequence[Row]) -> dict[str, Any]:
    changes = [row.change for row in rows]
    return {
        "rows": len(changes),
        "slower": sum(change > 0 for change in changes),
        "faster": sum(change < 0 for change in changes),
        "median": median(changes) if changes else None,
    }


def _outliers(rows: Sequence[Row]) -> list[Row]:
    """The worst first. Noise is as large in one direction as in the other, so the faster rows show its size."""
    shifts = [math.log(max(1 + row.change / 100, 1e-9)) for row in rows]
    faster = [-shift for shift in shifts if shift < 0]
    # Where most rows changed little, a few that became much faster are no measure of the noise.
    noise = min(median(faster or [math.inf]), median([abs(shift) for shift in shifts] or [0]))
    bar = max(NOISE_WIDTHS * noise, math.log(LEAST_OUTLIER))
    far = sorted((row for row, shift in zip(rows, shifts, strict=True) if shift > bar), key=lambda row: -row.change)
    return far if len(far) > 2 * sum(shift > bar for shift in faster) else []


def _rest(rows: Sequence[Row], complete: bool = True) -> Rest:
    tally = _tally(rows)
    slower, moved = tally["slower"], tally["slower"] + tally["faster"]
    p = min(1.0, 2 * float(special.bdtr(min(slower, moved - slower), moved, 0.5)))
    if p <= 0.05 and 2 * slower > moved:
        return Rest(**tally, looks="slower", p=p)
    if outliers := _outliers(rows):
        return Rest(**tally, looks="outliers", p=p, outliers=outliers)
    if p <= 0.05:
        return Rest(**tally, looks="faster", p=p)
    if not complete:
        return Rest(**tally, looks="incomplete", p=p)
    return Rest(**tally, looks="noise" if moved >= 2 * FEWEST_ROWS else "too_few", p=p)


def _limits_met(findings: int, depth: int) -> list[str]:
    notes = []
    if findings == MOST_FINDINGS:
        notes.append(f"The search stops at {MOST_FINDINGS} findings; the other rows may hold more.")
    if depth < MOST_TAGS:
        notes.append(f"With this many tags, the search covered combinations of at most {depth}.")
    return notes
