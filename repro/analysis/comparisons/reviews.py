"""What a verdict on a number must not claim, given the metric and the script that gave it."""

from math import isclose
from statistics import median

from repro.analysis import wording
from repro.analysis.comparisons.base import Rounds
from repro.analysis.observations import whole_pairs
from repro.analysis.statistics.effects import scaled
from repro.model.metrics import UNKNOWN, MetricKind
from repro.model.plan import PlannedClaim, Program
from repro.model.reasons import Reason, reason
from repro.model.results import Comparison, Reading

_WITHOUT_DIRECTION: dict[Reading | None, Reading] = {
    "better": "lower",
    "worse, within the margin": "higher, within the margin",
    "no worse than the margin": "no higher than the margin",
}
_BEYOND_ANY_SEED = 2
"""No usual difference between two seeds of one training run is this many times the result."""
_JITTER = 1e-4
"""With one seed, threads still add in another order in each run."""


def withdrawn(found: Comparison, because: Reason) -> Comparison:
    """The same figures, as `inconclusive`."""
    return found.model_copy(update={"verdict": "inconclusive", "reading": None} | wording.stated(because))


def with_remarks(found: Comparison, *remarks: Reason) -> Comparison:
    return found.model_copy(update=wording.noted([*found.remarks, *remarks]))


def _is_one_draw(pairs: list[tuple[float, float]], program: Program) -> bool:
    jitter = _JITTER if "fixes_seed" in program.traits else 0
    return bool(pairs) and all(isclose(min(side), max(side), rel_tol=jitter) for side in zip(*pairs, strict=True))


def _may_be_measured(claim: PlannedClaim, pairs: list[tuple[float, float]]) -> bool:
    """Whether tiny values are worse as a time would be: never zero, never twice the same, and past the margin."""
    values = [value for pair in pairs for value in pair]
    return min(values) > 0 and len(set(values)) == len(values) and median(scaled(claim, pairs, 0).excesses()) > 0


def review_number(
    claim: PlannedClaim, kind: MetricKind, found: Comparison, rounds: Rounds, program: Program, *, few_seeds: bool
) -> Comparison:
    if found.verdict == "not_reproduced" and claim.metric == "wall_seconds" and "fixed_time" in program.traits:
        return withdrawn(found, reason("fixed_time"))
    pairs = whole_pairs(rounds.pairs)
    if found.verdict == "not_reproduced" and kind.timing and set(pairs) == {(0, 0)}:
        return withdrawn(found, reason("zero_timing", metric=claim.metric))
    rounded = any(remark.code == "rounding" for remark in found.remarks)
    if found.verdict == "not_reproduced" and rounded and kind == UNKNOWN and _may_be_measured(claim, pairs):
        return withdrawn(found, reason("maybe_rounding", metric=claim.metric))
    if found.verdict == "not_reproduced" and rounds.passed_over:
        # A loss that is worse on the way and the same at the end is the same.
        on_the_way = kind.learned and not rounds.passed_over.data["stepped"]
        found = (with_remarks if on_the_way else withdrawn)(found, rounds.passed_over)
    if kind.follows_seed and _is_one_draw(pairs, program) and found.effect is not None:
        found = with_remarks(found, reason("one_draw"))
        small, large = sorted(map(abs, pairs[0]))
        luck_would_do = kind.learned and large < _BEYOND_ANY_SEED * small
        differs = found.verdict == "reproduced" or found.reading == "better"
        if differs and luck_would_do and "fixes_seed" in program.traits:
            found = withdrawn(found, reason("fixed_seed", rounds=found.rounds))
    elif few_seeds and found.verdict == "not_reproduced":
        found = with_remarks(found, reason("few_seeds", rounds=found.rounds))
    if found.reading == "the same" and rounded:
        found = found.model_copy(update={"reading": "the same but for rounding"})
    if claim.better == "higher" or claim.better_stated or kind.better == "lower":
        return found
    if found.reading == "better" or (found.verdict == "reproduced" and kind.better == "higher"):
        found = with_remarks(found, reason("direction_unknown", metric=claim.metric))
    return found.model_copy(update={"reading": _WITHOUT_DIRECTION.get(found.reading, found.reading)})
