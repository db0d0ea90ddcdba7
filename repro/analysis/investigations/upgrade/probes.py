"""Quick guesses at whether a mixed environment shows the symptom. They steer the search, and prove nothing."""

from typing import Literal

from repro.analysis.comparisons import Comparator
from repro.analysis.investigations.bisection.comparer import lent_pairs
from repro.analysis.investigations.bisection.screening import MOST_ROUNDS, Screen
from repro.analysis.judge import Judge
from repro.analysis.observations import NoValue, Pair
from repro.analysis.verdicts import ROUNDS_TO_GIVE_UP, Decision
from repro.model.matrix import ENVIRONMENT, Cell

Guess = Literal["good", "bad", "fails_otherwise", "unavailable"]
SURE_ODDS, NUMBER_ODDS, FLAKY_ODDS = 10, 1000, 10_000
"""A wrong guess costs environments. The first is for a symptom that came in every round: one trial reaches it. The last
is the highest: the ends stop when their rate happens to be high, so a miss says less than it seems to."""
MORE_CARE = 30
"""The factor on the odds after each answer that was not confirmed."""


class Probes:
    """Guesses between the good end and one environment that was shown to be worse.

    An environment runs alone, and is set against trials that the good end already has. The good end runs beside it only
    where the ends' own trials are harder to tell apart once they are taken from different rounds, as where the seed
    matters more than the regression, and for a number once an answer was not confirmed.
    """

    def __init__(self, judge: Judge, comparator: Comparator, good: str, bad: str, ends: Decision, care: int) -> None:
        self._judge, self.comparator, self.ends, self._care = judge, comparator, ends, care
        self._good, self._bad = good, bad
        shared = list(judge.evidence.shared_rounds(self._cell(good), self._cell(bad)))[: ends.comparison.rounds]
        self._lent = [before for _, before, _ in shared]
        paired = comparator.hints(judge.evidence, self._cell(good), self._cell(bad))[: len(shared)]
        self._alone, self._known = False, paired
        hits = self._screen(SURE_ODDS).hits
        if not comparator.claim.seeded and not (care and comparator.graded):
            self._known = lent_pairs(comparator, self._lent, [after for _, _, after in shared])
            self._alone = self._screen(SURE_ODDS).hits >= hits
            self._known = self._known if self._alone else paired
        odds = NUMBER_ODDS if comparator.graded else SURE_ODDS if hits == len(shared) else FLAKY_ODDS
        self._odds = odds * MORE_CARE**care

    def guess(self, environment: str, *, careful: bool = False) -> Guess:
        """Raises Pending while it needs more rounds."""
        if environment in (self._good, self._bad):
            return "good" if environment == self._good else "bad"
        found = self._screen(self._odds * (MORE_CARE if careful else 1)).nearer_to_worse(environment)
        if isinstance(found, Decision):
            return "unavailable" if self._is_blocked(environment) else "fails_otherwise"
        return "bad" if found else "good"

    def _screen(self, odds: float) -> Screen:
        return Screen(self, self._good, self._bad, odds, least=2 if self.comparator.graded else 1)

    def _cell(self, environment: str) -> Cell:
        return self.comparator.claim.baseline | {ENVIRONMENT: environment}

    def _is_blocked(self, environment: str) -> bool:
        return self._judge.obstacle(self.comparator.claim, self._cell(environment)) is not None

    # What a `Screen` asks for

    def pairs(self, environment: str, than: str) -> list[Pair]:
        if environment == self._bad:
            return self._known
        evidence, cell = self._judge.evidence, self._cell(environment)
        if self._alone:
            return lent_pairs(self.comparator, self._lent, list(evidence.repeats(cell).values())[:MOST_ROUNDS])
        return self.comparator.hints(evidence, self._cell(than), cell)

    def ask_for_round(self, environment: str, than: str) -> Decision | None:
        pairs = self.pairs(environment, than)
        patience = ROUNDS_TO_GIVE_UP if self._care or self._odds > SURE_ODDS else 1
        lost = [isinstance(pair[1], NoValue) and not self.comparator.counts_as_worse(pair) for pair in pairs]
        if self._is_blocked(environment) or len(pairs) >= MOST_ROUNDS or lost[:patience] == [True] * patience:
            return self.ends
        self._judge.want(self.comparator.claim, *map(self._cell, [environment, than][: 1 if self._alone else 2]))
        return None
