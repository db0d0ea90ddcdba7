"""A bisection's comparisons: is this version worse than that one? They are ordinary claims, with ordinary rounds."""

import math

from repro.analysis.comparisons import Comparator
from repro.analysis.judge import Judge
from repro.analysis.observations import NoValue, Pair
from repro.analysis.statistics.intervals import ERROR_RATE, Sampling
from repro.analysis.verdicts import Decision
from repro.model.matrix import ENVIRONMENT, Cell
from repro.model.plan import Bisection
from repro.model.results import VersionResult

FULL_COMPARISONS = 4
"""Those that a search's answer rests on: the ends, the step that broke it, the newest, and the step that fixed it."""


class Pending(Exception):
    """The next step depends on rounds that have not run yet."""


def answer(decision: Decision) -> bool | None:
    return {"reproduced": True, "not_reproduced": False}.get(decision.verdict or "")


def settled(decision: Decision) -> bool | None:
    if not decision.final:
        raise Pending
    return answer(decision)


def negated(value: bool | None) -> bool | None:
    return None if value is None else not value


def _comparisons(plan: Bisection, method: int, *, graded: bool) -> int:
    """How many share the error rate. A rate is only ever set against the good end; a number against neighbours too."""
    if plan.every:
        return len(plan.versions) * (3 if graded else 1)
    if method == 1:
        return (math.ceil(math.log2(len(plan.versions))) + 3) * (2 if graded else 1)
    return FULL_COMPARISONS


class VersionComparer:
    def __init__(self, judge: Judge, plan: Bisection) -> None:
        self._judge = judge = judge.seeing(plan.claim)
        comparator = judge.comparator(plan.claim)
        family = _comparisons(plan, judge.scenario.method, graded=comparator.graded)
        self._sampling = Sampling(family, judge.scenario.rounds)
        self.ends = judge.compare(plan.claim, plan.claim.baseline, plan.claim.candidate, self._sampling)
        if self.ends.verdict == "reproduced":
            comparator = comparator.narrowed(judge.evidence, self.ends.comparison)
        self.comparator, self.claim = comparator, comparator.claim

    def cell(self, environment: str) -> Cell:
        return self.claim.baseline | {ENVIRONMENT: environment}

    def worse(self, environment: str, than: str, comparator: Comparator | None = None) -> Decision:
        cells = self.cell(than), self.cell(environment)
        return self._judge.compare_with(comparator or self.comparator, *cells, self._sampling)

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
