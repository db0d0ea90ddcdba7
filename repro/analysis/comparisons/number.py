"""A number that each trial gives: a time, a size, a loss."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median

from repro.analysis.comparisons.base import Comparator, Rounds
from repro.analysis.comparisons.readings import last_step, read_number, to_common_step
from repro.analysis.comparisons.reviews import review_number
from repro.analysis.observations import Evidence, NoValue, Observation, Pair, unfinished, whole_pairs
from repro.analysis.statistics import estimates
from repro.analysis.statistics.effects import Effect, Scaled, scaled
from repro.analysis.statistics.intervals import ERROR_RATE, TRIM, Estimate, Sampling, centre, mean_interval
from repro.model.matrix import Cell
from repro.model.metrics import MetricKind, kind_of
from repro.model.plan import PlannedClaim, Program
from repro.model.reasons import Reason, reason
from repro.model.results import Comparison
from repro.model.run import Trial

SEEDS_TO_CLEAR = 20
"""One bad seed in five stays unseen in this many with a chance of 1.2%."""
_ONE_PRECISION = 1000
"""Rounding errors that differ by more than this factor come from different number types, which is a real change."""


class NumberComparator(Comparator):
    graded = True
    no_value_is_worse = True

    @staticmethod
    def handles(claim: PlannedClaim) -> bool:
        return True

    @property
    def kind(self) -> MetricKind:
        return kind_of(self.claim.metric)

    @property
    def trim(self) -> float:
        return TRIM if self.claim.average == "trimmed" else 0

    @property
    def gains_from_repeats(self) -> bool:
        return self.kind.timing and self.claim.average == "trimmed"

    @property
    def needs_new_workers(self) -> bool:
        return self.kind.follows_worker

    def value(self, trial: Trial) -> Observation:
        return unfinished(trial) or read_number(trial, self.claim)

    def observe(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> Rounds:
        pairs, shared = [], {}
        remarks: dict[str, Reason] = {}
        for number, before, after in evidence.shared_rounds(baseline, candidate):
            shared[number] = before[0], after[0]
            pairs.append(self._middle([self._pair(b, c, remarks) for b, c in zip(before, after, strict=False)]))
        others = [self.value(t) for n, ts in evidence.repeats(candidate).items() if n not in shared for t in ts]
        return Rounds(pairs, others, list(remarks.values()), self._passed_over(list(shared.values())))

    def _passed_over(self, trials: list[tuple[Trial, Trial]]) -> Reason | None:
        """Of the values that a later one replaced, such as a table's rows, the first that is always past the margin."""
        metric = self.claim.metric
        rows = [zip(b.replaced.get(metric, ()), c.replaced.get(metric, ()), strict=False) for b, c in trials]
        for place, pairs in enumerate(zip(*rows, strict=False), 1):
            if min(self._scaled(pairs).excesses()) > 0:
                before, after = (median(side) for side in zip(*pairs, strict=True))
                stepped = metric in trials[0][1].curves
                return reason(
                    "earlier_value_worse", metric=metric, stepped=stepped, place=place, baseline=before, candidate=after
                )
        return None

    def _pair(self, baseline: Trial, candidate: Trial, remarks: dict[str, Reason]) -> Pair:
        before, after = self.value(baseline), self.value(candidate)
        if isinstance(after, NoValue) and after.problem == "timeout":
            took, limit = (trial.metrics.get("wall_seconds") for trial in (baseline, candidate))
            return before, replace(after, remedy_data={"baseline": took, "limit": limit})
        if isinstance(before, NoValue) or isinstance(after, NoValue):
            return before, after
        ends = last_step(baseline, self.claim), last_step(candidate, self.claim)
        if None in ends or ends[0] == ends[1]:
            return before, after
        if (cut := to_common_step(baseline, candidate, self.claim.metric)) is None:
            return before, NoValue("no_common_step", {"metric": self.claim.metric})
        step = cut[0][-1][0]
        remarks.setdefault("common_step", reason("common_step", step=step, baseline=ends[0], candidate=ends[1]))
        return read_number(baseline, self.claim, cut[0]), read_number(candidate, self.claim, cut[1])

    def _middle(self, repeats: list[Pair]) -> Pair:
        """The pair with the median difference. A failure is never an outlier: it stands for its round."""
        if len(repeats) == 1:
            return repeats[0]
        if failed := [pair for side in (1, 0) for pair in repeats if isinstance(pair[side], NoValue)]:
            return failed[0]
        odd = repeats if len(repeats) % 2 else repeats[1:]
        differences = self.differences(odd)
        return odd[differences.index(median(differences))]

    def _is_rounding(self, baseline: float, candidate: float) -> bool:
        small, large = sorted((abs(baseline), abs(candidate)))
        return large <= self.kind.rounding and baseline != candidate and (not small or large <= _ONE_PRECISION * small)

    def _scaled(self, pairs: Sequence[tuple[float, float]]) -> Scaled:
        if not (self.claim.margin.relative and self.kind.rounding and any(self._is_rounding(*p) for p in pairs)):
            return scaled(self.claim, pairs, self.trim)
        values = scaled(self.claim, [(b, b if self._is_rounding(b, c) else c) for b, c in pairs], self.trim)
        return replace(values, remarks=(reason("rounding", floor=self.kind.rounding),))

    def effect(self, pairs: Sequence[tuple[float, float]], sampling: Sampling, rounds: int, against: int = 0) -> Effect:
        values, trim = self._scaled(pairs), self.trim
        mean, remarks = centre(values.excesses(), 0), values.remarks
        bad_seeds = self._follows_seed and estimates.has_bad_seeds(values)
        if self.claim.average == "mean":
            excess = estimates.mean_excess(values, sampling.alpha(rounds), against)
        else:
            excess = estimates.typical_excess(values, sampling, against)
            if bad_seeds and rounds >= sampling.budget and excess.low <= 0:
                on_average = estimates.bad_seeds_excess(values, sampling, against)
                if on_average.low > 0:
                    count = sum(one > on_average.centre for one in values.excesses())
                    excess, trim = on_average, 0
                    remarks += (reason("some_seeds", count=count, rounds=rounds),)
        if bad_seeds:
            mean = max(mean, _plain_mean_bound(values))
        baseline, candidate = (centre(side, trim) for side in zip(*pairs, strict=True))
        limit = values.limit
        return Effect(
            excess.shifted(limit),
            limit,
            values.logarithmic,
            values.margin,
            baseline,
            candidate,
            mean + limit,
            remarks=remarks,
        )

    def differences(self, pairs: Sequence[Pair]) -> list[float]:
        values = self._scaled(whole) if (whole := whole_pairs(pairs)) else None
        return [excess + values.limit for excess in values.excesses()] if values else []

    def level(self, values: Sequence[float], alpha: float) -> Estimate:
        return mean_interval(values, alpha, self.trim)

    @property
    def _follows_seed(self) -> bool:
        return self.kind.follows_seed or self.claim.average == "mean"

    def looks(self, sampling: Sampling, rounds: int) -> Sequence[int]:
        if self.claim.average == "mean":
            return [look for look in sampling.looks if look <= rounds][-1:]
        return super().looks(sampling, rounds)

    def rounds_to_clear(self, sampling: Sampling) -> int:
        return SEEDS_TO_CLEAR if self._follows_seed else sampling.to_clear

    def counts_as_worse(self, pair: Pair) -> bool:
        before, after = pair
        if not self.no_value_is_worse or isinstance(before, NoValue) or not isinstance(after, NoValue):
            return False
        if after.problem != "timeout":
            return after.problem == "non_finite"
        # A limit just above the baseline's own time shows nothing.
        took, limit = after.remedy_data.get("baseline"), after.remedy_data.get("limit")
        if not isinstance(took, float) or not isinstance(limit, float):
            return False
        if not self.kind.timing:
            return limit > 2 * took
        return limit > self.claim.margin.above(took)

    def reviewed(self, found: Comparison, rounds: Rounds, program: Program) -> Comparison:
        few_seeds = self._follows_seed and found.rounds < SEEDS_TO_CLEAR
        return review_number(self.claim, self.kind, found, rounds, program, few_seeds=few_seeds)

    def narrowed(self, evidence: Evidence, found: Comparison) -> Comparator:
        codes = {remark.code for remark in found.remarks}
        average = "mean" if "some_seeds" in codes else self.claim.average
        narrowed = self.with_claim(average=average)
        narrowed.no_value_is_worse = found.effect is None
        return narrowed


def _plain_mean_bound(values: Scaled) -> float:
    """An upper bound on the mean excess, with ratios as they are: a logarithm would shrink a diverged seed."""
    excesses = values.excesses()
    plain = [math.expm1(min(excess, 700)) for excess in excesses] if values.logarithmic else excesses
    return mean_interval(plain, ERROR_RATE, 0).high if len(plain) > 1 else fmean(plain)
