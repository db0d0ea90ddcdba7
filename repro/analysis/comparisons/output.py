"""The symptom `output`: what a program prints or saves differs between the sides."""

from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue

from repro.analysis.comparisons.base import Comparator, Compared, Finding, Rounds
from repro.analysis.comparisons.number import NumberComparator
from repro.analysis.comparisons.rate import SymptomRateComparator
from repro.analysis.observations import Evidence, NoValue, Observation, Pair, unfinished
from repro.analysis.printed.differences import ATOL, RTOL, Difference, Findings, Tolerance, TrialPair, find_differences
from repro.analysis.printed.excerpts import describe
from repro.analysis.printed.items import STDERR
from repro.analysis.printed.timings import is_fixed_duration, read_timings, shared_timings
from repro.analysis.statistics.effects import Effect
from repro.analysis.statistics.intervals import Sampling
from repro.analysis.wording import with_remarks
from repro.model.matrix import Cell
from repro.model.plan import PlannedClaim, Program
from repro.model.reasons import Reason, reason
from repro.model.results import Comparison
from repro.model.run import Trial
from repro.model.symptoms import OUTPUT

_Key = tuple[str, tuple[object, ...]]


def _stopped(trials: Sequence[Trial]) -> NoValue | None:
    return next(filter(None, map(unfinished, trials)), None)


class OutputComparator(SymptomRateComparator):
    """A round counts for the candidate if it shows a difference that the rounds as a whole establish."""

    def __init__(self, claim: PlannedClaim) -> None:
        super().__init__(claim)
        self._only: set[_Key] | None = None
        self._findings = Findings([])
        self._sides: list[list[Trial]] = []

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
        shared: list[TrialPair] = [(b, c) for _, b, c in evidence.shared_rounds(baseline, candidate)]
        whole = [n for n, (b, c) in enumerate(shared) if not _stopped([*b, *c])]
        tolerance = Tolerance(self.claim.rtol, self.claim.atol)
        self._findings = find_differences([shared[n] for n in whole], tolerance, seeded=self.claim.seeded)
        self._sides = [[trial for n in whole for trial in shared[n][side]] for side in (0, 1)]
        differing = {whole[n] for difference in self._counted(self._findings.shown) for n in difference.rounds}
        pairs: list[Pair] = [
            (_stopped(b) or 0.0, _stopped(c) or float(n in differing)) for n, (b, c) in enumerate(shared)
        ]
        return Rounds(pairs)

    def _counted(self, differences: list[Difference], *, opaque: bool = False) -> list[Difference]:
        found = [difference for difference in differences if difference.item.opaque == opaque]
        return [one for one in found if self._only is None or (one.item.source, one.item.key) in self._only]

    def as_failure(self, seen: Observation) -> NoValue | None:
        return NoValue("other_output") if seen == 1 else super().as_failure(seen)

    def rounds_to_clear(self, sampling: Sampling) -> int:
        return sampling.budget if self._counted(self._findings.suspected) else sampling.to_clear

    def too_few_rounds(self, effect: Effect, rounds: int, sampling: Sampling) -> Reason | None:
        if suspected := self._counted(self._findings.suspected):
            return self._difference("output_sometimes_differs", suspected)
        return super().too_few_rounds(effect, rounds, sampling)

    def described(self, case: Compared[Any]) -> Comparison:
        found, findings = case.found, self._findings
        if found.verdict == "reproduced":
            return with_remarks(found, self._difference("first_difference", self._counted(findings.shown)))
        rtol, atol = self.claim.rtol, self.claim.atol
        remarks = [reason("tolerances", rtol=RTOL if rtol is None else rtol, atol=ATOL if atol is None else atol)]
        if findings.varying_numbers:
            remarks.append(reason("output_varies", count=findings.varying_numbers))
        return with_remarks(found.model_copy(update={"reading": "the same"}), *remarks)

    def _difference(self, code: str, differences: list[Difference]) -> Reason:
        shown = describe(self._findings, differences)
        before, after = (side.marked_line or "no such line" for side in (shown.baseline, shown.candidate))
        return reason(code, place=shown.file or "the output", baseline=before[:120], candidate=after[:120])

    def sometimes_differs(self) -> Finding:
        suspected = self._counted(self._findings.suspected)
        return bool(suspected) and self._difference("output_sometimes_differs", suspected).data

    def _opaque(self) -> list[Difference]:
        return self._counted([*self._findings.shown, *self._findings.suspected], opaque=True)

    def messages_differ(self) -> Finding:
        messages = [one for one in self._opaque() if one.item.source == STDERR]
        return bool(messages) and self._difference("messages_differ", messages).data

    def unreadable_file_differs(self) -> Finding:
        return next(({"file": one.item.source} for one in self._opaque() if one.item.source != STDERR), None)

    def always_varies(self) -> Finding:
        return not self._findings.steady_numbers and self._findings.varying_numbers > 0

    def no_output(self) -> Finding:
        return not self._findings.steady_numbers and not self._findings.steady_words

    def was_cut(self) -> Finding:
        printed = [trial.printed for trial in self._findings.trials if trial.printed]
        return self._only is None and any(one.cut for one in printed) and len({one.sha256 for one in printed}) > 1

    def other_duration(self, program: Program) -> Finding:
        """Timings are left out of the comparison, but a duration that never varies may be a result."""
        sides = [[read_timings(trial.printed.text) for trial in side if trial.printed] for side in self._sides]
        for seen in shared_timings(sides) if self._only is None else ():
            before, after = seen[0][0], seen[-1][0]
            if before.value != after.value and is_fixed_duration(seen, "reads_clock" in program.traits):
                return {"baseline": before.line[:120], "candidate": after.line[:120]}
        return None

    def details(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> dict[str, JsonValue]:
        self.observe(evidence, baseline, candidate)
        findings = self._findings
        if not any(trial.printed and OUTPUT not in trial.metrics for trial in findings.trials):
            return {}
        return {"output": describe(findings, findings.shown or findings.suspected).model_dump(mode="json")}

    def narrowed(self, evidence: Evidence, found: Comparison) -> Comparator:
        if found.unit is None:
            return NumberComparator(self.claim).narrowed(evidence, found)
        narrowed = self.with_claim()
        narrowed.observe(evidence, self.claim.baseline, self.claim.candidate)
        narrowed._only = {(one.item.source, one.item.key) for one in narrowed._findings.shown} or None
        return narrowed
