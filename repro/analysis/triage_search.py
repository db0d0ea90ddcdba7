"""Find the combination of tags that best explains the marked rows, allowing for how many were tried.

A combination must pass two exact tests: Fisher's, against the other rows, and the binomial, against a coin toss.
The first keeps a shift of the whole list from being pinned on a tag. The second keeps rows from standing out only
because others got faster. Each size of combination has an equal share of the error rate, which Bonferroni's rule
divides among the combinations with enough rows to reach it (Tarone, 1990).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, groupby
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray
from scipy import special  # scipy.stats would add seconds to the command's start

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
class Search:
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


def search(table: Integers, marked: Mask, alpha: float) -> Search:
    """`table` has a row of distinct tag numbers for each row of the list, padded with zeros."""
    shortlist: list[Pattern] = []
    tested, depth = 0, 0
    for level in _levels(table, marked):
        patterns, count = _significant(level, marked, alpha)
        shortlist += patterns
        tested += count
        depth += 1
    if not shortlist:
        return Search(None, None, tested, depth)
    covers = {pattern: covered(table, pattern.tags) for pattern in shortlist}
    best = _choose(covers, marked, pattern_cost=math.log(table.max() + 1))
    return Search(best, _rival(best, covers), tested, depth)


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


def _rival(best: Pattern, covers: dict[Pattern, Mask]) -> Pattern | None:
    own = covers[best]
    rivals = [
        pattern
        for pattern, cover in covers.items()
        if pattern.fit >= best.fit - AS_GOOD
        and not set(pattern.tags) >= set(best.tags)
        and 0.5 < (cover & own).sum() / (cover | own).sum() < 1
    ]
    return min(rivals, key=lambda pattern: (len(pattern.tags), -pattern.fit), default=None)
