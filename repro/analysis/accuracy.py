"""Wrong, or only rounded? Three more trials record the results of both sides, and compute them in float64.

The rule is that of `torch._dynamo.utils.same`. Its absolute tolerances shrink here for results that are smaller than 1.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from repro.analysis.judge import Judge
from repro.analysis.modes import EAGER
from repro.analysis.observations import unfinished
from repro.analysis.wording import with_remarks
from repro.model.accuracy import Accuracy, Refereed
from repro.model.matrix import FAILED, OBSERVE, VARIABLE, Cell
from repro.model.observed import Numbers, SeenTensor
from repro.model.plan import PlannedClaim, Program
from repro.model.reasons import Reason, reason
from repro.model.results import Comparison
from repro.model.run import Trial
from repro.model.sides import SUFFIX
from repro.model.symptoms import OUTPUT
from repro.model.versions import numbers

TOLERANCE = 1e-4
_EPSILON = {"bfloat16": 2**-7, "float16": 2**-10, "float32": 2**-23, "complex64": 2**-23}
_WITHOUT_TF32: Cell = {f"{VARIABLE}NVIDIA_TF32_OVERRIDE": "0"}
_DECIMALS = re.compile(r"-?\d*\.\d*(?:e[-+]?\d+)?|-?\de[-+]\d+|True|False|\s|,\s*(?:device|grad_fn)=[^,)]*")


class Waiting(Exception):
    """The trials that it needs have been asked for."""


def _size(numbers: Numbers) -> float:
    return math.hypot(*numbers.values) / math.sqrt(numbers.count or 1)


def _error(one: Numbers, other: Numbers) -> float:
    if (one.count, len(one.values), one.not_finite) != (other.count, len(other.values), other.not_finite):
        return math.inf
    return math.dist(one.values, other.values) / math.sqrt(one.count or 1)


@dataclass(frozen=True)
class Dispute:
    """One result that is not the same on both sides."""

    baseline: SeenTensor
    candidate: SeenTensor
    reference: Numbers | None = None

    @property
    def _same_form(self) -> bool:
        return (self.baseline.dtype, self.baseline.shape) == (self.candidate.dtype, self.candidate.shape)

    def is_close(self, rtol: float | None = None, atol: float | None = None) -> bool:
        before, after, rtol = self.baseline.value, self.candidate.value, TOLERANCE if rtol is None else rtol
        if not self._same_form or math.isinf(_error(before, after)):
            return False
        if "int" in self.baseline.dtype or self.baseline.dtype == "bool":
            return before == after
        if atol is None:
            atol = rtol * min(1.0, _size(before)) * math.sqrt(before.count / (len(before.values) or 1))
        return all(abs(a - b) <= atol + rtol * abs(a) for a, b in zip(before.values, after.values, strict=True))

    def errors(self) -> tuple[float, float]:
        assert self.reference
        before, after = (_error(side.value, self.reference) for side in (self.baseline, self.candidate))
        return before, after if self._same_form else math.inf

    def accuracy(self) -> Accuracy | None:
        if self.reference is None:
            return None
        (before, after), size, epsilon = self.errors(), _size(self.reference), _EPSILON.get(self.baseline.dtype)
        if self.is_close():
            return "rounding" if epsilon else None  # float64 cannot judge float64.
        # A reference that is far from both sides has not followed the program.
        believable = max(0.01, 16 * (epsilon or 0)) * size
        if min(before, after) > believable:
            return None
        factor = 3 if (epsilon or 0) > 1e-4 or self.reference.count < 1000 else 2
        allowed = factor * before + TOLERANCE / 10 * min(1.0, size)
        if self.baseline.kind == "shown":  # One printed number may be exact by luck.
            allowed = max(allowed, 2 * (epsilon or 0) * size)
        return "rounding" if epsilon and after <= allowed and before <= believable else "wrong"

    def values(self) -> dict[str, str]:
        """What each side gave, where they differ most."""
        sides = {"baseline": self.baseline, "candidate": self.candidate}
        before, after = self.baseline.value, self.candidate.value
        if not self._same_form:
            return {name: f"{side.dtype} of shape {side.shape}" for name, side in sides.items()}
        if before.not_finite != after.not_finite:
            return {name: _odd_values(side.value) for name, side in sides.items()}
        if before.count > len(before.values):
            return {
                "baseline": f"values of size {_size(before):.3g}",
                "candidate": f"values {_error(before, after):.3g} from those",
            }
        worst = max(zip(before.values, after.values, strict=False), key=lambda pair: abs(pair[0] - pair[1]))
        return {name: f"{value:.8g}" for name, value in zip(sides, worst, strict=True)}


def _odd_values(numbers: Numbers) -> str:
    if odd := [f"{count:,} {name}" for name, (count, _) in numbers.not_finite.items()]:
        return f"{' and '.join(odd)} in {numbers.count:,} values"
    return (
        f"finite values, such as {numbers.values[0]:.6g}" if numbers.count == len(numbers.values) else "finite values"
    )


def _tensors(trial: Trial) -> dict[tuple[str, str, int, int], SeenTensor]:
    return {(one.kind, one.file, one.line, one.number): one for one in (trial.seen.tensors if trial.seen else ())}


def shared_results(baseline: Trial, candidate: Trial) -> int:
    return sum(key[0] not in ("drawn", "given") for key in _tensors(baseline).keys() & _tensors(candidate).keys())


def disputes(baseline: Trial, candidate: Trial, reference: Trial | None = None) -> Iterator[Dispute]:
    """In the program's order. The reference is a second run of the baseline, so it also shows what varies by itself."""
    after, again = _tensors(candidate), _tensors(reference or baseline)
    has_parted = False
    for key, before in _tensors(baseline).items():
        if key not in after or key not in again or before == after[key]:
            continue
        if before.value.count == after[key].value.count and len(before.value.values) != len(after[key].value.values):
            continue
        if before.kind == "drawn":  # What follows has other inputs.
            if Dispute(before, after[key]).is_close():
                continue
            return
        # The program's own `max(abs(a - b))` is 0 in any precision where a and b are one computation.
        is_a_difference = has_parted and before.kind == "shown" and not any(before.value.values)
        noise = _error(before.value, again[key].value)
        if not is_a_difference and noise <= _error(before.value, after[key].value) / 10 and not math.isinf(noise):
            has_parted = True
            yield Dispute(before, after[key], again[key].reference)


def observed(cell: Cell) -> Cell:
    return cell | {OBSERVE: "values"}


def reference_of(baseline: Cell) -> Cell:
    return baseline | EAGER | {OBSERVE: "float64"}


def one_round_of(judge: Judge, claim: PlannedClaim, *cells: Cell) -> list[Trial]:
    """Trials of one round have one seed. Empty if a cell cannot run."""
    trials = [judge.evidence.trials(cell) for cell in cells]
    if shared := set(trials[0]).intersection(*trials):
        return [by_round[min(shared)] for by_round in trials]
    if any(judge.obstacle(claim, cell) for cell in cells):
        return []
    judge.want(claim.model_copy(update={"seeded": False}), *cells)
    raise Waiting


@dataclass(frozen=True)
class Ruling:
    disputes: Sequence[Dispute] = ()
    accuracy: Accuracy | None = None
    telling: Dispute | None = None
    tf32: bool = False

    def differs(self, rtol: float | None = None, atol: float | None = None) -> bool:
        return any(not one.is_close(rtol, atol) for one in self.disputes)

    def added_to(
        self, found: Comparison, baseline: str = "the baseline", candidate: str = "the candidate"
    ) -> Comparison:
        if self.accuracy is None or self.telling is None:
            return found
        (before, after), where = self.telling.errors(), self.telling.baseline
        nearer: Literal["baseline", "candidate"] | None = (
            None if before == after else "baseline" if before < after else "candidate"
        )
        errors = {
            side: error if math.isfinite(error) else None
            for side, error in (("baseline", before), ("candidate", after))
        }
        figures = Refereed(file=where.file, line=where.line, dtype=where.dtype, nearer=nearer, tf32=self.tf32, **errors)
        found = found.model_copy(update={"accuracy": self.accuracy, "float64": figures})
        return with_remarks(found, _remark(self.accuracy, figures, {"baseline": baseline, "candidate": candidate}))


def _remark(accuracy: Accuracy, figures: Refereed, names: dict[str, str]) -> Reason:
    said: dict[str, Any] = {"line": figures.line, "nearer": names.get(figures.nearer or "", "neither"), **names}
    if figures.baseline is None or figures.candidate is None:
        return reason("wrong_form", **said)
    code = "tf32_rounding" if figures.tf32 else "only_rounding" if accuracy == "rounding" else "wrong_result"
    return reason(code, baseline_error=figures.baseline, candidate_error=figures.candidate, **said)


def _says_something_else(baseline: Trial, candidate: Trial) -> bool:
    texts = (_DECIMALS.sub("", trial.printed.text if trial.printed else "") for trial in (baseline, candidate))
    return len(set(texts)) > 1


def ruling_from(trials: Sequence[Trial]) -> Ruling:
    """From the observed trials of the baseline and the candidate, and the reference."""
    if not trials:
        return Ruling()
    baseline, candidate, _ = trials
    found = list(disputes(*trials))
    judged = [(one.accuracy(), one) for one in found]
    if wrong := next((one for accuracy, one in judged if accuracy == "wrong"), None):
        return Ruling(found, "wrong", wrong)
    rounded = [one for accuracy, one in judged if accuracy == "rounding"]
    # A difference that no tensor accounts for, or one that has no reference, may be anything.
    is_open = any(accuracy is None and not one.is_close() for accuracy, one in judged)
    checks_itself = any(one.baseline.kind == "compared" for one in rounded)
    has_more = _says_something_else(baseline, candidate) or bool(unfinished(candidate)) != bool(unfinished(baseline))
    if not rounded or is_open or (has_more and not checks_itself):
        return Ruling(found)
    return Ruling(found, "rounding", next((one for one in rounded if not one.is_close()), rounded[0]))


def rule_on(judge: Judge, claim: PlannedClaim, baseline: Cell, candidate: Cell) -> Ruling:
    """Raises Waiting."""

    def against(cell: Cell) -> list[Trial]:
        return one_round_of(judge, claim, observed(baseline), observed(cell), reference_of(baseline))

    ruling = ruling_from(trials := against(candidate))
    if ruling.accuracy == "wrong" and any(trials[1].ran_on.tf32.values()):
        exact = against(candidate | _WITHOUT_TF32)
        again = ruling_from(exact)
        if (
            exact
            and _tensors(exact[1]).keys() >= _tensors(trials[1]).keys()
            and (again.accuracy == "rounding" or not again.disputes)
        ):
            return Ruling(ruling.disputes, "rounding", ruling.telling, tf32=True)
    return ruling


def fails_own_check(trial: Trial) -> bool:
    """A script that shows a wrong result may assert the right one."""
    if not trial.failure or trial.failure.type != "AssertionError":
        return False
    return any(last.own or "/testing/" in last.file or "/unittest/" in last.file for last in trial.failure.frames[-1:])


def _reads_private_data(program: Program, trials: Sequence[Trial]) -> bool:
    """Observed trials store the values of tensors, and what the user never committed must not be published so."""
    stored = [path for path in program.private or () if not path.removesuffix(SUFFIX).endswith(".py")]
    return bool(program.data or stored or any(trial.data for trial in trials))


def with_accuracy(judge: Judge, claim: PlannedClaim, found: Comparison) -> Comparison:
    """For a reproduced claim on a result of torch. The verdict never depends on these trials."""
    program = judge.scenario.program
    before, after = (list(judge.evidence.trials(cell).values()) for cell in (claim.baseline, claim.candidate))
    is_on_a_result = claim.metric == OUTPUT or (claim.metric == FAILED and any(map(fails_own_check, after)))
    has_torch = any(
        trial.seen and numbers((trial.ran_on.torch or "0").partition("+")[0]) >= (1, 13) for trial in before
    )
    if (
        found.verdict != "reproduced"
        or not is_on_a_result
        or not has_torch
        or claim.is_alone
        or program.pytest
        or _reads_private_data(program, before + after)
    ):
        return found
    try:
        return rule_on(judge, claim, claim.baseline, claim.candidate).added_to(found)
    except Waiting:
        return found
