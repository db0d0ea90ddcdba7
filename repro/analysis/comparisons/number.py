"""A number that each trial gives: a time, a size, a loss."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import Any

from repro.analysis.comparisons.base import Comparator, Compared, Finding, Rounds
from repro.analysis.comparisons.curves import Curve, parts_at, points_of
from repro.analysis.observations import NON_FINITE, Evidence, NoValue, Observation, Pair, unfinished, whole_pairs
from repro.analysis.statistics.effects import (
    Effect,
    Scaled,
    bad_seeds_excess,
    has_bad_seeds,
    mean_excess,
    scaled,
    typical_excess,
)
from repro.analysis.statistics.intervals import ERROR_RATE, TRIM, Estimate, Sampling, centre, mean_interval
from repro.analysis.wording import with_remarks
from repro.errors import nearest
from repro.model.matrix import Cell
from repro.model.metrics import MetricKind, kind_of
from repro.model.observed import Value
from repro.model.plan import PlannedClaim
from repro.model.reasons import Reason, reason
from repro.model.results import Comparison, Reading
from repro.model.run import Trial
from repro.model.symptoms import SYMPTOMS

SEEDS_TO_CLEAR = 20
"""One bad seed in five stays unseen in this many with a chance of 1.2%."""
_FAR = 3
"""With less, an effect on the margin too often seems far from it for two rounds."""
_LAST_BITS = 8
"""A rounding error is at most this many units in the last place."""
_SHARE_OF_EFFECT = 0.01
"""In a search, a difference among rounding errors is none if it is under this share of the one that is followed."""

_WITHOUT_DIRECTION: dict[Reading | None, Reading] = {
    "better": "lower",
    "worse, within the margin": "higher, within the margin",
    "no worse than the margin": "no higher than the margin",
}
_BEYOND_ANY_SEED = 2
"""No usual difference between two seeds of one training run is this many times the result."""
_JITTER = 1e-4
"""With one seed, threads still add in another order in each run."""


class NumberComparator(Comparator):
    graded = True
    no_value_is_worse = True
    negligible = 0.0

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

    def _scaled(self, pairs: Sequence[tuple[float, float]]) -> Scaled:
        tiny = [(b, c) for b, c in pairs if max(abs(b), abs(c)) <= self.kind.rounding and self.claim.margin.relative]
        baseline = [b for b, _ in tiny if self.kind.better == "lower"]
        noise = max(self.negligible, max(baseline, default=0) - min(baseline, default=0))
        equal = {(b, c) for b, c in tiny if b != c and (abs(c - b) <= noise or _are_last_bits(b, c))}
        values = scaled(self.claim, [(b, b if (b, c) in equal else c) for b, c in pairs], self.trim)
        return (
            replace(values, remarks=(reason("rounding", floor=max(abs(c - b) for b, c in equal)),)) if equal else values
        )

    def effect(self, pairs: Sequence[tuple[float, float]], sampling: Sampling, rounds: int, against: int = 0) -> Effect:
        values, trim = self._scaled(pairs), self.trim
        mean, remarks = centre(values.excesses(), 0), values.remarks
        bad_seeds = self._follows_seed and has_bad_seeds(values)
        if self.claim.average == "mean":
            excess = mean_excess(values, sampling.alpha(rounds), against)
        else:
            excess = typical_excess(values, sampling, against)
            if bad_seeds and rounds >= sampling.budget and excess.low <= 0:
                on_average = bad_seeds_excess(values, sampling, against)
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

    def is_far_from_margin(self, pairs: Sequence[Pair]) -> bool:
        if len(whole := whole_pairs(pairs)) < max(1, len(pairs)):
            return False
        low, high = min(excesses := self._scaled(whole).excesses()), max(excesses)
        return _FAR * (high - low) < max(low, -high)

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

    def described(self, case: Compared[Any]) -> Comparison:
        found, claim = case.found, self.claim
        is_cleared = found.verdict == "not_reproduced"
        if is_cleared and case.rounds.passed_over and not earlier_value_worse(case):
            found = with_remarks(found, case.rounds.passed_over)
        found = _with_course(found, case)
        if _is_one_draw(case):
            found = with_remarks(found, reason("one_draw"))
        elif is_cleared and self._follows_seed and found.rounds < SEEDS_TO_CLEAR:
            found = with_remarks(found, reason("few_seeds", rounds=found.rounds))
        if found.reading == "the same" and any(remark.code == "rounding" for remark in found.remarks):
            found = found.model_copy(update={"reading": "the same but for rounding"})
        if _knows_direction(claim):
            return found
        return found.model_copy(update={"reading": _WITHOUT_DIRECTION.get(found.reading, found.reading)})

    def narrowed(self, evidence: Evidence, found: Comparison) -> Comparator:
        codes = {remark.code for remark in found.remarks}
        average = "mean" if "some_seeds" in codes else self.claim.average
        narrowed = self.with_claim(average=average)
        narrowed.no_value_is_worse = found.effect is None
        narrowed.negligible = _SHARE_OF_EFFECT * abs((found.candidate or 0) - (found.baseline or 0))
        return narrowed


def _with_course(found: Comparison, case: Compared[Any]) -> Comparison:
    """With the step from which the curves stay apart, and the seeds that were varied."""
    trials, metric = [(b[0], c[0]) for _, b, c in case.evidence.shared_rounds(*case.cells)], case.claim.metric
    curves = [(b.curves[metric], c.curves[metric]) for b, c in trials if metric in b.curves and metric in c.curves]
    if found.verdict == "reproduced" and (step := parts_at(curves, case.claim.better)) is not None:
        found = with_remarks(found.model_copy(update={"parts_at": step}), reason("parts_at", step=step))
    if seeds := sorted({place for pair in trials for trial in pair for place in trial.seeds}):
        found = with_remarks(found, reason("seeds_varied", places=", ".join(seeds[:5])))
    return found


def _knows_direction(claim: PlannedClaim) -> bool:
    return claim.better == "higher" or claim.better_stated or kind_of(claim.metric).better == "lower"


def _are_last_bits(*values: float) -> bool:
    """Small multiples of one power of two, as differences of neighbouring floats are, even printed to two digits."""
    unit = 2.0 ** math.ceil(math.log2(max(map(abs, values)) / _LAST_BITS / 1.01))
    return all(math.isclose(value / unit, round(value / unit), rel_tol=0.01) for value in values)


def _plain_mean_bound(values: Scaled) -> float:
    """An upper bound on the mean excess, with ratios as they are: a logarithm would shrink a diverged seed."""
    excesses = values.excesses()
    plain = [math.expm1(min(excess, 700)) for excess in excesses] if values.logarithmic else excesses
    return mean_interval(plain, ERROR_RATE, 0).high if len(plain) > 1 else fmean(plain)


def read_number(trial: Trial, claim: PlannedClaim, part: Curve | None = None) -> Observation:
    """Of a trial that ran to its end, or of a `part` of its curve."""
    values = _values(trial, claim, part)
    if isinstance(values, NoValue):
        return values
    for value in values:
        if isinstance(value, str):
            problem = "non_finite" if value in NON_FINITE else "not_a_number"
            return NoValue(problem, {"value": value, "metric": claim.metric})
    numbers = [float(value) for value in values]
    if claim.at == "mean":
        return fmean(numbers)
    return min(numbers) if claim.at == "min" else max(numbers)


def _values(trial: Trial, claim: PlannedClaim, part: Curve | None) -> list[Value] | NoValue:
    metric, curve = claim.metric, part or trial.curves.get(claim.metric)
    if metric not in trial.metrics:
        if metric == "peak_gpu_bytes":
            return NoValue("no_gpu_used")
        offered = {*trial.metrics, *trial.found, *SYMPTOMS.values()} - {metric}
        return NoValue("no_metric", {"metric": metric}, {"suggestion": nearest(metric, offered)})
    if claim.at == "last":
        return [part[-1][1] if part else trial.metrics[metric]]
    if curve is None:
        return NoValue("no_curve", {"metric": metric})
    if isinstance(claim.at, str):
        return [value for _, value in curve]
    values = [value for step, value in curve if step == claim.at]
    return values[-1:] or NoValue("no_step", {"metric": metric, "step": claim.at})


def last_step(trial: Trial, claim: PlannedClaim) -> float | None:
    """Where the curve that gives the claim's number ends. None if the number does not depend on that."""
    curve = trial.curves.get(claim.metric)
    if not curve or not isinstance(claim.at, str):
        return None
    step, value = curve[-1]
    printed_after_curve = claim.at == "last" and value != trial.metrics.get(claim.metric)
    return None if printed_after_curve else step


def to_common_step(first: Trial, second: Trial, metric: str) -> tuple[Curve, Curve] | None:
    """Both curves, up to the last step that both printed. A step that starts again in each epoch is a new one."""
    one, other = first.curves[metric], second.curves[metric]
    lengths = _lengths(one), _lengths(other)
    last = max(lengths[0].keys() & lengths[1].keys(), key=lengths[0].__getitem__, default=None)
    return (one[: lengths[0][last]], other[: lengths[1][last]]) if last else None


def _lengths(curve: Curve) -> dict[tuple[float, int], int]:
    """The curve's length at each point, by the point's step and by how often that step has come."""
    return {point: length for length, (point, _) in enumerate(points_of(curve), 1)}


def fixed_time(case: Compared[NumberComparator]) -> Finding:
    return case.claim.metric == "wall_seconds" and "fixed_time" in case.program.traits


def zero_timing(case: Compared[NumberComparator]) -> Finding:
    is_zero = case.comparator.kind.timing and set(whole_pairs(case.rounds.pairs)) == {(0, 0)}
    return is_zero and {"metric": case.claim.metric}


def maybe_rounding(case: Compared[NumberComparator]) -> Finding:
    """With one draw, nothing shows how much another order of additions moves a tiny error."""
    kind, found = case.comparator.kind, case.found
    if kind.better != "lower" or not case.claim.margin.relative or not _is_one_draw(case):
        return None
    before, after = abs(found.baseline or 0), abs(found.candidate or 0)
    return after <= kind.rounding and (not before or after <= 4 * before) and {"metric": case.claim.metric}


def direction_unknown(case: Compared[NumberComparator]) -> Finding:
    """Not in a search, nor for a fix: there a rise has already been seen, and a fall undoes it."""
    is_claimed = any((claim.baseline, claim.candidate) == case.cells for claim in case.scenario.all_claims)
    has_fallen = case.found.reading == "better" and is_claimed and case.candidate != case.scenario.fix
    return has_fallen and not _knows_direction(case.claim) and {"metric": case.claim.metric}


def curves_disagree(case: Compared[NumberComparator]) -> Finding:
    """The figures are those of the last step that both sides reached. Where each one ended must say the same."""
    common = next((remark for remark in case.rounds.remarks if remark.code == "common_step"), None)
    if common is None or case.found.effect is None:
        return None
    value, shared = case.comparator.value, case.evidence.shared_rounds(*case.cells)
    ends = whole_pairs([(value(before[0]), value(after[0])) for _, before, after in shared])
    if not ends or (median(scaled(case.claim, ends, 0).excesses()) > 0) == (case.found.verdict == "reproduced"):
        return None
    baseline, candidate = (median(side) for side in zip(*ends, strict=True))
    return {"metric": case.claim.metric, "step": common.data["step"], "baseline": baseline, "candidate": candidate}


def earlier_value_worse(case: Compared[NumberComparator]) -> Finding:
    """A loss that is worse on the way and the same at the end is the same."""
    worse = case.rounds.passed_over
    return worse.data if worse and (not case.comparator.kind.learned or worse.data["stepped"]) else None


def fixed_seed(case: Compared[NumberComparator]) -> Finding:
    if not _is_one_draw(case) or "fixes_seed" not in case.program.traits:
        return None
    small, large = sorted(map(abs, whole_pairs(case.rounds.pairs)[0]))
    luck_would_do = case.comparator.kind.learned and large < _BEYOND_ANY_SEED * small
    differs = case.found.verdict == "reproduced" or case.found.reading == "better"
    return differs and luck_would_do and {"rounds": case.found.rounds}


def _is_one_draw(case: Compared[NumberComparator]) -> bool:
    pairs, jitter = whole_pairs(case.rounds.pairs), _JITTER if "fixes_seed" in case.program.traits else 0
    if not pairs or not case.comparator.kind.follows_seed or case.found.effect is None:
        return False
    return all(math.isclose(min(side), max(side), rel_tol=jitter) for side in zip(*pairs, strict=True))
