"""A bisection's comparisons: is this version worse than that one? They are ordinary claims, with ordinary rounds."""

import math
from collections.abc import Sequence

from repro.analysis import wording
from repro.analysis.comparisons import Comparator
from repro.analysis.comparisons.rate import FailureComparator, SureFailureComparator
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence, NoValue, Pair
from repro.analysis.statistics.intervals import ERROR_RATE, Sampling
from repro.analysis.verdicts import Decision
from repro.model.matrix import ENVIRONMENT, Cell
from repro.model.plan import Bisection
from repro.model.results import VersionResult
from repro.model.run import Trial

FULL_COMPARISONS = 4
"""Those that a search's answer rests on: the ends, the step that broke it, the newest, and the step that fixed it."""
ROUNDS_TO_PRESUME = 2
_CANDIDATE_ALONE = (0.0, 1.0)


class Pending(Exception):
    """The next step depends on rounds that have not run yet."""


class NotSure(Exception):
    """A failure was taken to come every time, and the rounds do not bear that out."""


def answer(decision: Decision) -> bool | None:
    return {"reproduced": True, "not_reproduced": False}.get(decision.verdict or "")


def settled(decision: Decision) -> bool | None:
    if not decision.final:
        raise Pending
    return answer(decision)


def negated(value: bool | None) -> bool | None:
    return None if value is None else not value


def lent_pairs(comparator: Comparator, lent: Sequence[list[Trial]], rounds: Sequence[list[Trial]]) -> list[Pair]:
    """Hints from one cell's `rounds`, each set against a round that the baseline had with another cell."""
    evidence = Evidence()
    for number, trials in enumerate(rounds, 1):
        for trial in (*lent[number % len(lent)], *trials):
            evidence.add(trial.model_copy(update={"round": number, "start": "fork", "clocks_wait": False}))
    return comparator.hints(evidence, lent[0][0].cell, rounds[0][0].cell) if rounds else []


def _comparisons(plan: Bisection, method: int, *, graded: bool) -> int:
    """How many share the error rate. A rate is only ever set against the good end; a number against neighbours too."""
    if plan.every:
        return len(plan.versions) * (3 if graded else 1)
    if method == 1:
        return (math.ceil(math.log2(len(plan.versions))) + 3) * (2 if graded else 1)
    return FULL_COMPARISONS


class VersionComparer:
    def __init__(self, judge: Judge, plan: Bisection, *, may_presume: bool = False) -> None:
        """With `may_presume`, ends that begin like a sure failure get no more rounds: the step must show it."""
        self._judge = judge = judge.seeing(plan.claim)
        comparator = judge.comparator(plan.claim)
        family = _comparisons(plan, judge.scenario.method, graded=comparator.graded)
        self._sampling = Sampling(family, judge.scenario.rounds)
        # The share of the ends, and those of the newest and the fix where no version comes after the bad one.
        self._sure_sampling = Sampling(
            family / (3 if plan.bad == plan.versions[-1].label else 1), judge.scenario.rounds
        )
        cells = plan.claim.baseline, plan.claim.candidate
        self.presumes = (
            may_presume
            and isinstance(comparator, FailureComparator)
            and comparator.observe(judge.evidence, *cells).pairs == [_CANDIDATE_ALONE] * ROUNDS_TO_PRESUME
            and not self.ends_so_far(comparator).final
        )
        if self.presumes:
            shown = {"verdict": "reproduced", "interval": (None, None)} | wording.stated(None)
            self.ends = Decision(self.ends_so_far(comparator).comparison.model_copy(update=shown), True)
        else:
            self.ends = judge.compare(plan.claim, *cells, self._sampling)
        if self.ends.verdict == "reproduced":
            comparator = comparator.narrowed(judge.evidence, self.ends.comparison)
        self.comparator, self.claim = comparator, comparator.claim

    def ends_so_far(self, comparator: Comparator) -> Decision:
        return self._judge.so_far(comparator, comparator.claim.baseline, comparator.claim.candidate, self._sampling)

    def cell(self, environment: str) -> Cell:
        return self.claim.baseline | {ENVIRONMENT: environment}

    def worse(self, environment: str, than: str, comparator: Comparator | None = None) -> Decision:
        cells = self.cell(than), self.cell(environment)
        return self._judge.compare_with(comparator or self.comparator, *cells, self._sampling)

    def surely_worse(self, environment: str, than: str) -> Decision:
        comparator, cells = SureFailureComparator(self.claim), (self.cell(than), self.cell(environment))
        if any(pair != _CANDIDATE_ALONE for pair in comparator.observe(self._judge.evidence, *cells).pairs):
            raise NotSure
        decision = self._judge.compare_with(comparator, *cells, self._sure_sampling)
        if decision.final and not answer(decision):
            raise NotSure
        return decision

    def glance(self, environment: str, better: str, worse: str) -> bool | None:
        """Whether one trial shows what every round of `worse` did. None if that cannot tell, or later ones disagree."""
        evidence, cell, ends = self._judge.evidence, self.cell(environment), self.pairs(worse, better)
        is_sure = not (self.comparator.graded or self.claim.seeded) and ends == [_CANDIDATE_ALONE] * max(1, len(ends))
        if (
            not is_sure
            or self._judge.obstacle(self.claim, cell)
            or any(evidence.shared_rounds(self.cell(better), cell))
        ):
            return None
        if not (rounds := list(evidence.repeats(cell).values())):
            self._judge.want(self.claim, cell)
            raise Pending
        lent = [before for _, before, _ in evidence.shared_rounds(self.cell(better), self.cell(worse))]
        seen = [one for _, one in lent_pairs(self.comparator, lent, rounds)]
        if self.presumes and 0 in seen and 1 in seen:
            raise NotSure
        return next((bool(one) for one in (0, 1) if seen == [one] * len(rounds)), None)

    def briefly_worse(self, environment: str, than: str, rounds: int) -> Decision:
        brief = Sampling(1, min(rounds, self._sampling.budget))
        return self._judge.compare_with(self.comparator, self.cell(than), self.cell(environment), brief)

    def pairs(self, environment: str, than: str) -> list[Pair]:
        """The rounds so far. It asks for no more."""
        return self.comparator.hints(self._judge.evidence, self.cell(than), self.cell(environment))

    def ask_for_round(self, environment: str, than: str) -> Decision | None:
        """For one more round of the two. If they cannot be compared, it returns the decision that says why."""
        cells = self.cell(than), self.cell(environment)
        decision = self._judge.so_far(self.comparator, *cells, self._sampling)
        blocked = any(self._judge.obstacle(self.claim, cell) for cell in cells)
        if decision.final and (blocked or decision.unable or decision.comparison.rounds >= self._sampling.budget):
            return decision
        self._judge.want(self.claim, *cells)
        return None

    def tried(self, environment: str) -> bool:
        return bool(self._judge.evidence.repeats(self.cell(environment)))

    def with_value(self, result: VersionResult, environment: str) -> VersionResult:
        """Adds the version's own level, with a plain 95% interval, for the chart."""
        observed = self.comparator.values(self._judge.evidence, self.cell(environment))
        values = [value for value in observed.values() if not isinstance(value, NoValue)]
        if not values:
            return result
        level = self.comparator.level(values, ERROR_RATE / 2)
        ends = tuple(end if math.isfinite(end) else None for end in (level.low, level.high))
        return result.model_copy(update={"value": level.centre, "interval": ends, "rounds": len(values)})
