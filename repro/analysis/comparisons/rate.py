"""How often something happens on each side: a failure, or another symptom."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from statistics import fmean
from typing import Any

from repro.analysis.comparisons.base import Comparator, Compared, Rounds, paired
from repro.analysis.comparisons.number import NumberComparator
from repro.analysis.failures import is_spelled_out, is_the_bug, matches, signature
from repro.analysis.observations import Evidence, NoValue, Observation, Pair, unfinished, whole_pairs
from repro.analysis.statistics.effects import Effect
from repro.analysis.statistics.intervals import FIRST_LOOK, Estimate, Sampling, rate_above, rate_below
from repro.analysis.statistics.sequential import rate_difference_above
from repro.analysis.swallowed import about, is_programs_own, new_in, ordinary
from repro.analysis.wording import with_remarks
from repro.model.matrix import FAILED, Cell
from repro.model.plan import PlannedClaim, Program
from repro.model.reasons import Reason, reason
from repro.model.results import Comparison
from repro.model.run import Swallowed, Trial
from repro.model.units import Margin

ROUNDS_OF_FAILURE = 8
"""A baseline that fails in this many rounds from the first is taken to fail always."""


class RateComparator(Comparator):
    """Each observation is 1 if the thing happened and 0 if not. The margin is a difference of rates."""

    graded = False

    def effect(self, pairs: Sequence[tuple[float, float]], sampling: Sampling, rounds: int, against: int = 0) -> Effect:
        worse, better = sum(c > b for b, c in pairs), sum(c < b for b, c in pairs)
        estimate = self.estimate(worse, better + against, len(pairs) + against, sampling, rounds)
        baseline, candidate = map(fmean, zip(*pairs, strict=True))
        margin = self.claim.margin.amount
        return Effect(estimate, margin, False, margin, baseline, candidate, estimate.centre)

    def estimate(self, worse: int, better: int, pairs: int, sampling: Sampling, rounds: int) -> Estimate:
        low = rate_difference_above(worse, better, pairs, sampling.share)
        # A run with no event in a later round had none in an earlier one, so testing in every round costs nothing.
        high = -rate_difference_above(better, worse, pairs, sampling.share) if worse else None
        return Estimate((worse - better) / pairs, low, rate_above(0, pairs, sampling.share) if high is None else high)

    def too_few_rounds(self, effect: Effect, rounds: int, sampling: Sampling) -> Reason | None:
        if effect.candidate or not 0 < effect.limit < 1:
            return None
        needed = math.ceil(math.log(sampling.share) / math.log1p(-effect.limit))
        return reason("may_be_rare", rounds=rounds, margin=effect.limit, needed=needed) if needed > rounds else None

    def differences(self, pairs: Sequence[Pair]) -> list[float]:
        return [c - b for b, c in whole_pairs(pairs)]

    def level(self, values: Sequence[float], alpha: float) -> Estimate:
        events, rounds = int(sum(values)), len(values)
        return Estimate(events / rounds, rate_below(events, rounds, alpha), rate_above(events, rounds, alpha))


def _never_fails(rounds: Rounds) -> bool:
    seen = [*chain(*rounds.pairs), *rounds.unpaired]
    return len(rounds.pairs) >= FIRST_LOOK and all(one == 0 for one in seen)


class FailureComparator(RateComparator):
    _of_baseline: int | None = None

    @staticmethod
    def handles(claim: PlannedClaim) -> bool:
        return claim.metric == FAILED

    def value(self, trial: Trial) -> Observation:
        """With no other side to say what is ordinary, a failure that it lived through counts only if it is claimed."""
        return 1.0 if trial.swallowed and self.claim.fails_with and self.survived(trial, set()) else self._ending(trial)

    def survived(self, trial: Trial, known: set[Swallowed]) -> list[Swallowed]:
        """The failures that count, of those that did not end the trial."""
        claimed = self.claim.fails_with
        new = (one for one in new_in([trial], known) if claimed is None or matches(one, claimed))
        return [one for one in new if is_programs_own(one, trial) or is_spelled_out(one, claimed)]

    def only_survived_by(self, evidence: Evidence, cell: Cell, other: Cell) -> list[Swallowed]:
        known = ordinary(evidence, other)
        return [one for trial in evidence.every_trial(cell) if trial.swallowed for one in self.survived(trial, known)]

    def observe(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> Rounds:
        known = ordinary(evidence, baseline)

        def shown(trial: Trial) -> Observation:
            return 1.0 if trial.swallowed and self.survived(trial, known) else self._ending(trial)

        rounds, self._of_baseline = paired(shown, evidence, baseline, candidate), None
        alone = len(evidence.comparable(candidate)) - len(rounds.pairs)
        if alone <= 0 or not _never_fails(rounds):
            return rounds
        self._of_baseline = len(rounds.pairs)
        return Rounds([*rounds.pairs, *[(0.0, 0.0)] * alone], of_baseline=self._of_baseline)

    def baseline_may_rest(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> bool:
        """A candidate that never fails is cleared by its own trials. If it does fail, only the pairs count."""
        return _never_fails(self.observe(evidence, baseline, candidate))

    def estimate(self, worse: int, better: int, pairs: int, sampling: Sampling, rounds: int) -> Estimate:
        found = super().estimate(worse, better, pairs, sampling, rounds)
        ran = min(self._of_baseline or pairs, pairs)
        return found if ran == pairs else replace(found, low=rate_difference_above(0, 0, ran, sampling.share))

    def described(self, case: Compared[Any]) -> Comparison:
        new = self.only_survived_by(case.evidence, case.candidate, case.baseline)
        return with_remarks(case.found, *(reason("swallowed", **about(one)) for one in new[:1]))

    def _ending(self, trial: Trial) -> Observation:
        if (stopped := unfinished(trial)) is None:
            return 0.0
        if trial.skipped is not None or trial.failure is None:
            return stopped
        if is_the_bug(trial, self.claim.fails_with):
            return 1.0
        is_other = self.claim.fails_with and stopped.problem != "environment_fault"
        return NoValue("other_failure", {"failure": str(trial.failure)}) if is_other else stopped

    def as_failure(self, seen: Observation) -> NoValue | None:
        return NoValue("claimed_failure") if seen == 1 else super().as_failure(seen)

    def hopeless(self, effect: Effect, rounds: int) -> Reason | None:
        if effect.baseline < 1 or rounds < ROUNDS_OF_FAILURE:
            return None
        return reason("both_always_fail" if effect.candidate == 1 else "baseline_always_fails", rounds=rounds)

    def narrowed(self, evidence: Evidence, found: Comparison) -> Comparator:
        trials = list(evidence.trials(self.claim.candidate).values())[: found.rounds]
        failures = [trial.failure for trial in trials if trial.failure]
        failures = failures or [*self.only_survived_by(evidence, self.claim.candidate, self.claim.baseline)]
        return self.with_claim(fails_with=signature(failures)) if failures and not self.claim.fails_with else self


class SureFailureComparator(FailureComparator):
    """Stakes its whole error rate on one event: that the candidate alone fails, in every round."""

    def estimate(self, worse: int, better: int, pairs: int, sampling: Sampling, rounds: int) -> Estimate:
        """Where the rates differ by d, one round is such with a chance of (1 + d) / 2 at most."""
        return Estimate((worse - better) / pairs, 2 * sampling.share ** (1 / pairs) - 1 if worse == pairs else -1, 1)


RATE_MARGIN = Margin(amount=0.25, relative=False)
"""One round that differs rules out `not_reproduced`, so the margin only sets how many rounds a verdict takes."""


def _lowest_rate(events: int, rounds: int, alpha: float) -> float:
    """The lower end of Robbins's (1970) confidence sequence for a rate, which holds at every round at once."""
    if not events:
        return 0.0
    low, high, ways = 0.0, events / rounds, math.log((rounds + 1) * math.comb(rounds, events))
    for _ in range(30):
        rate = (low + high) / 2
        likely = ways + events * math.log(rate) + (rounds - events) * math.log1p(-rate) > math.log(alpha)
        low, high = (low, rate) if likely else (rate, high)
    return low


class SymptomRateComparator(RateComparator):
    """How often a round shows the symptom."""

    unit = "rate"

    @property
    def needs_new_workers(self) -> bool:
        return False

    def estimate(self, worse: int, better: int, pairs: int, sampling: Sampling, rounds: int) -> Estimate:
        """The baseline never differs from itself, so the candidate's rate is the whole effect."""
        both_sides = super().estimate(worse, better, pairs, sampling, rounds)
        return replace(both_sides, low=_lowest_rate(worse, pairs, sampling.share))

    def parts(self, evidence: Evidence, baseline: Cell, candidate: Cell, program: Program) -> list[Comparator]:
        if evidence.gave(self.claim.metric, baseline, candidate):
            return [NumberComparator(self.claim)]
        return [self.with_claim(margin=RATE_MARGIN, better="lower") if self.claim.margin.relative else self]
