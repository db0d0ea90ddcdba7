"""The symptom `output`: what a program prints or saves differs between the sides."""

from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue

from repro.analysis.comparisons.base import Comparator, Compared, Finding, Rounds
from repro.analysis.comparisons.number import NumberComparator
from repro.analysis.comparisons.rate import SymptomRateComparator
from repro.analysis.observations import Evidence, NoValue, Observation, Pair, unfinished
from repro.analysis.printed.differences import (
    RTOL,
    Difference,
    Findings,
    Tolerance,
    TrialPair,
    describe,
    find_differences,
)
from repro.analysis.printed.items import unread
from repro.analysis.printed.meaning import SLIGHT, Slight, Unsure
from repro.analysis.statistics.effects import Effect
from repro.analysis.statistics.intervals import Sampling
from repro.analysis.wording import with_remarks
from repro.model.matrix import Cell
from repro.model.plan import PlannedClaim
from repro.model.reasons import Reason, reason
from repro.model.results import Comparison, Reading
from repro.model.run import Trial
from repro.model.symptoms import OUTPUT

_READINGS: dict[Slight | None, Reading] = {
    None: "the same",
    "rounding": "the same but for rounding",
    "wording": "only the wording differs",
    "timings": "only the timings differ",
    "memory": "only the memory differs",
}


def _stopped(trials: Sequence[Trial]) -> NoValue | None:
    return next(filter(None, map(unfinished, trials)), None)


class OutputComparator(SymptomRateComparator):
    """A round counts for the candidate if it shows a difference that the rounds as a whole establish."""

    def __init__(self, claim: PlannedClaim) -> None:
        super().__init__(claim)
        self._known: Sequence[TrialPair] = ()
        """In a search: the rounds of the claim's own sides, whose differences alone count."""
        self._findings = Findings()

    @staticmethod
    def handles(claim: PlannedClaim) -> bool:
        return claim.metric == OUTPUT

    def next_trial(self, evidence: Evidence, cell: Cell, number: int) -> Cell | None:
        """Where each round has another seed, only a second trial in the round shows what varies by itself."""
        done = evidence.repeats(cell).get(number, [])
        again = self.claim.seeded and len(done) == 1 and not unfinished(done[0]) and OUTPUT not in done[0].metrics
        return cell if again or not done else None

    def value(self, trial: Trial) -> Observation:
        return unfinished(trial) or 0.0

    def values(self, evidence: Evidence, cell: Cell) -> dict[int, Observation]:
        """Against the claim's baseline, since an output alone is neither good nor bad."""
        baseline = self.claim.baseline
        numbers = [number for number, _, _ in evidence.shared_rounds(baseline, cell)]
        pairs = self.with_claim().observe(evidence, baseline, cell).pairs
        return {number: pair[1] for number, pair in zip(numbers, pairs, strict=True)}

    def observe(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> Rounds:
        return Rounds(self._pairs(evidence, baseline, candidate, hinted=False))

    def hints(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> list[Pair]:
        return self._pairs(evidence, baseline, candidate, hinted=True)

    def _pairs(self, evidence: Evidence, baseline: Cell, candidate: Cell, *, hinted: bool) -> list[Pair]:
        shared: list[TrialPair] = [(b, c) for _, b, c in evidence.shared_rounds(baseline, candidate)]
        whole = [n for n, (b, c) in enumerate(shared) if not _stopped([*b, *c])]
        rounds, tolerance = [shared[n] for n in whole], Tolerance(self.claim.rtol, self.claim.atol)
        found = self._findings = find_differences(rounds, tolerance, seeded=self.claim.seeded, known=self._known)
        shown = {n for difference in found.shown for n in difference.rounds} | (found.hinted if hinted else set())
        differing = {whole[n] for n in shown}
        return [(_stopped(b) or 0.0, _stopped(c) or float(n in differing)) for n, (b, c) in enumerate(shared)]

    def as_failure(self, seen: Observation) -> NoValue | None:
        return NoValue("other_output") if seen == 1 else super().as_failure(seen)

    def rounds_to_clear(self, sampling: Sampling) -> int:
        return sampling.budget if self._findings.suspected else sampling.to_clear

    def too_few_rounds(self, effect: Effect, rounds: int, sampling: Sampling) -> Reason | None:
        if suspected := self._findings.suspected:
            return self._difference("output_sometimes_differs", suspected)
        return super().too_few_rounds(effect, rounds, sampling)

    def described(self, case: Compared[Any]) -> Comparison:
        found, findings = case.found, self._findings
        if found.verdict == "reproduced":
            return with_remarks(found, self._difference("first_difference", findings.shown))
        slight = next((meaning for meaning in SLIGHT if findings.meaning(meaning)), None)
        remarks = [self._difference("first_difference", findings.meaning(slight))] if slight else []
        rtol, atol = self.claim.rtol, self.claim.atol
        remarks.append(reason("tolerances", rtol=RTOL if rtol is None else rtol, atol=atol or 0))
        if findings.varying_numbers:
            remarks.append(reason("output_varies", count=findings.varying_numbers))
        return with_remarks(found.model_copy(update={"reading": _READINGS[slight]}), *remarks)

    def _difference(self, code: str, differences: Sequence[Difference]) -> Reason:
        shown = describe(self._findings, differences)
        before, after = (side.marked_line or "no such line" for side in (shown.baseline, shown.candidate))
        return reason(code, place=shown.file or "the output", baseline=before[:120], candidate=after[:120])

    def sometimes_differs(self) -> Finding:
        suspected = self._findings.meaning("result")
        return bool(suspected) and self._difference("output_sometimes_differs", suspected)

    def unsure(self, code: Unsure) -> Finding:
        """A difference that may be a result."""
        found = self._findings.meaning(code)
        return bool(found) and self._difference(code, found).data | {"file": found[0].item.source}

    def always_varies(self) -> Finding:
        return not self._findings.steady_numbers and self._findings.varying_numbers > 0

    def file_varies(self) -> Finding:
        files = [] if self._known else self._findings.varying_files
        return bool(files) and {"file": files[0]}

    def no_output(self) -> Finding:
        return not self._findings.is_compared

    def was_cut(self) -> Finding:
        return self.unsure("output_cut") or (not self._known and unread(self._findings.trials))

    def details(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> dict[str, JsonValue]:
        self.observe(evidence, baseline, candidate)
        findings = self._findings
        if not any(trial.printed and OUTPUT not in trial.metrics for trial in findings.trials):
            return {}
        unsure = [one for one in findings.differences if one.meaning not in SLIGHT]
        first = findings.shown or unsure or findings.differences
        return {"output": describe(findings, first).model_dump(mode="json")}

    def narrowed(self, evidence: Evidence, found: Comparison) -> Comparator:
        if found.unit is None:
            return NumberComparator(self.claim).narrowed(evidence, found)
        narrowed = self.with_claim()
        shared = evidence.shared_rounds(self.claim.baseline, self.claim.candidate)
        known = [(b, c) for _, b, c in shared][: found.rounds]
        narrowed._known = [(b, c) for b, c in known if not _stopped([*b, *c])]
        return narrowed
