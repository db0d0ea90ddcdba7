"""Reading a claim's number from one trial, and finding the step at which two curves can be compared."""

from collections import Counter
from statistics import fmean

from repro.analysis.observations import NON_FINITE, NoValue, Observation
from repro.errors import nearest
from repro.model.observed import Value
from repro.model.plan import PlannedClaim
from repro.model.run import Trial
from repro.model.symptoms import SYMPTOMS

Curve = list[tuple[float, Value]]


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
        offered = {*trial.metrics, *SYMPTOMS.values()} - {metric}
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
    times, lengths = Counter[float](), {}
    for length, (step, _) in enumerate(curve, 1):
        times[step] += 1
        lengths[step, times[step]] = length
    return lengths
