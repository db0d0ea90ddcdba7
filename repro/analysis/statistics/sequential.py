"""Exact tests that stay valid when they are tried after every round. docs/statistics.md has their sources."""

import math
import threading
from collections.abc import Sequence
from functools import cache, lru_cache

from repro.analysis.statistics.intervals import FIRST_LOOK, Estimate

_SPENT_AT_ONCE = 0.4
"""The part of the sign test's error rate that its first possible decision may use. Most effects are plain."""
_BETS = ((0.99, 0.8), (0.6, 0.1), (0.25, 0.1))
"""(part of the capital that is bet in each round, weight). The first suits a baseline that never fails."""


class _SignBoundary:
    """How many of n fair coins must agree, so that the chance of this ever happening is at most `alpha`."""

    def __init__(self, alpha: float, budget: int) -> None:
        self._alpha, self._budget = alpha, budget
        self._first = max(FIRST_LOOK, math.ceil(-math.log2(_SPENT_AT_ONCE * alpha)))
        self._running = [1.0]  # The chance of each count of heads, with the boundary not reached so far.
        self._spent = 0.0
        self._needed = [1]
        self._lock = threading.Lock()

    def needed(self, rounds: int) -> int:
        with self._lock:
            while len(self._needed) <= rounds:
                self._toss(len(self._needed))
        return self._needed[rounds]

    def _toss(self, rounds: int) -> None:
        chances = [(a + b) / 2 for a, b in zip([*self._running, 0], [0, *self._running], strict=True)]
        allowed = self._alpha * self._allowed_share(rounds)
        while self._spent + chances[-1] <= allowed:
            self._spent += chances.pop()
        self._running = chances
        self._needed.append(len(chances))

    def _allowed_share(self, rounds: int) -> float:
        if rounds >= self._budget:
            return 1
        if rounds < self._first:
            return 0
        progress = math.log(rounds / self._first) / math.log(self._budget / self._first)
        return _SPENT_AT_ONCE + (1 - _SPENT_AT_ONCE) * progress


_sign_boundary = cache(_SignBoundary)


def median_interval(values: Sequence[float], alpha: float, budget: int) -> Estimate:
    """The sign test's interval: two of the values themselves. Each end is ever wrong with chance `alpha` at most."""
    ordered, count = sorted(values), len(values)
    middle = ordered[(count - 1) // 2] / 2 + ordered[count // 2] / 2
    needed = _sign_boundary(alpha, budget).needed(count)
    if needed > count:
        return Estimate(middle, -math.inf, math.inf)
    return Estimate(middle, ordered[count - needed], ordered[needed - 1])


def separation_chance(rounds: int) -> float:
    """That all of one side's values lie above all of the other's by chance: the extreme of the rank-sum test."""
    return 1 / math.comb(2 * rounds, rounds)


@cache
def rounds_to_separate(alpha: float) -> int:
    rounds = FIRST_LOOK
    while separation_chance(rounds) > alpha:
        rounds += 1
    return rounds


@lru_cache(maxsize=4096)
def rate_difference_above(only_candidate: int, only_baseline: int, rounds: int, alpha: float) -> float:
    """A lower bound on the candidate's rate less the baseline's: the largest that a bet against it rejects."""
    outcomes = ((2, only_candidate), (1, rounds - only_candidate - only_baseline), (0, only_baseline))

    def rejected(difference: float) -> bool:
        logs = (
            (weight, sum(count * math.log(1 - bet + bet * pay / (1 + difference)) for pay, count in outcomes))
            for bet, weight in _BETS
        )
        return sum(weight * math.exp(min(log, 700)) for weight, log in logs) >= 1 / alpha

    low, high = -1.0, 1.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if rejected(middle) else (low, middle)
    return low
