"""A quick guess at which of two ends a version is nearer to. It only steers the search, and proves nothing."""

import math
from statistics import fmean
from typing import Protocol

from repro.analysis.comparisons import Comparator
from repro.analysis.investigations.bisection.comparer import Pending
from repro.analysis.observations import NoValue, Pair
from repro.analysis.verdicts import Decision

ODDS = 30
"""A guess is made once the rounds favour it by this much. A wrong one costs trials, since its step is not confirmed."""
MOST_ROUNDS = 30


class Source(Protocol):
    comparator: Comparator
    ends: Decision

    def pairs(self, environment: str, than: str) -> list[Pair]:
        """The rounds so far. It asks for no more."""

    def ask_for_round(self, environment: str, than: str) -> Decision | None:
        """It returns a decision if the two cannot be compared."""


class Screen:
    """Wald's sequential test on whether each round lies above the middle. The ends show how reliable a round is.

    Levels are shares of the difference between the ends. Each guess moves the end that it replaces, so the search
    follows the half with the larger change, and is not led astray by a drift.
    """

    def __init__(self, comparer: Source, better: str, worse: str, odds: float = ODDS, least: int = 2) -> None:
        """A guess takes `least` rounds or more."""
        self._comparer, self._better, self._odds, self._least = comparer, better, odds, least
        self._ends = comparer.pairs(worse, better)
        # Where the worse end was shown to be so by NaN or timeouts, there is no level: only those count.
        self._by_gaps = comparer.ends.comparison.candidate is None
        self._low, self._high = 0.0, 1.0
        shares = self._shares(self._ends)
        self.hits = sum(share > 0.5 for share in shares)
        """How many of the ends' own rounds lie above the middle."""
        # A version like the better end has the same noise around 0, so it passes 1/2 as often as these pass -1/2.
        hit, false_alarm = ((sum(side * s > 0.5 for s in shares) + 0.5) / (len(shares) + 1) for side in (1, -1))
        self._weights = {True: math.log(hit / false_alarm), False: math.log((1 - hit) / (1 - false_alarm))}

    def nearer_to_worse(self, environment: str) -> bool | Decision:
        """A decision instead, if the version cannot be judged."""
        pairs = self._comparer.pairs(environment, self._better)[:MOST_ROUNDS]
        shares, middle, evidence = self._shares(pairs), (self._low + self._high) / 2, 0.0
        for count, share in enumerate(shares, 1):
            evidence += self._weights[share > middle]
            if count >= self._least and abs(evidence) >= math.log(self._odds):
                return self._guess(shares[:count], above=evidence > 0)
        if len(pairs) == MOST_ROUNDS and shares:
            return self._guess(shares, above=evidence > 0)
        if unable := self._comparer.ask_for_round(environment, self._better):
            return unable
        raise Pending

    def _guess(self, shares: list[float], *, above: bool) -> bool:
        middle = (self._low + self._high) / 2
        if agreeing := [min(max(share, self._low), self._high) for share in shares if (share > middle) == above]:
            self._low, self._high = (self._low, fmean(agreeing)) if above else (fmean(agreeing), self._high)
        return above

    def _shares(self, pairs: list[Pair]) -> list[float]:
        comparator = self._comparer.comparator
        if self._by_gaps:
            worse = [comparator.counts_as_worse(pair) for pair in pairs]
            return [
                float(one) for one, pair in zip(worse, pairs, strict=True) if one or not isinstance(pair[1], NoValue)
            ]
        # Together, since the scale depends on the values: one zero turns ratios into differences.
        differences = comparator.differences([*self._ends, *pairs])
        count = len(comparator.differences(self._ends))
        whole = comparator.level(differences[:count], 0.5).centre
        return [difference / whole if whole > 0 else 0.0 for difference in differences[count:]]
