"""A report's baseline is often no version, but eager mode or the CPU. Both are the same script in another mode."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from repro.analysis.accuracy import (
    Waiting,
    disputes,
    observed,
    one_round_of,
    reference_of,
    rule_on,
    shared_results,
    with_accuracy,
)
from repro.analysis.failures import pattern_of
from repro.analysis.investigations.verification import own_checks
from repro.analysis.investigations.verification.symptom import course_of, sign_of, watch_for
from repro.analysis.judge import Judge
from repro.analysis.modes import EAGER, ON_THE_CPU, compiles, was_met
from repro.analysis.observations import unfinished
from repro.analysis.places.screen import Screen
from repro.analysis.statistics.intervals import Sampling
from repro.analysis.swallowed import is_programs_own
from repro.analysis.verdicts import Decision, without_figures
from repro.analysis.wording import noted, stated, with_remarks
from repro.model.matrix import COMPILE, DEVICE, Cell, Verdict
from repro.model.plan import PlannedClaim, Verification
from repro.model.reasons import Reason, reason
from repro.model.results import ClaimResult, Comparison
from repro.model.run import Trial
from repro.model.symptoms import OUTPUT
from repro.model.verification import Against, Sign

Own = Callable[[Judge, PlannedClaim, Verification], Decision]
"""The verdict from the script as it is, and from the good version if there is one."""
CHANCES = 8
"""A failure that did not come at once is given this many times as long to come in the reference."""
ROUNDS_TO_DIFFER = 12
"""A steady difference in what is printed shows in half as many. One that is still open then is the log's noise."""


@dataclass(frozen=True)
class Reference:
    against: Against
    baseline: Cell
    candidate: Cell
    """What is added to the reported cell on each side."""
    names: dict[str, str]


_EAGER = Reference("eager", EAGER, {}, {"baseline": "eager mode", "candidate": "torch.compile"})
_CPU = Reference("device", ON_THE_CPU, {DEVICE: "cuda"}, {"baseline": "the CPU", "candidate": "the GPU"})


def reference_in(found: Comparison) -> Reference | None:
    """The one that this verdict was reached against."""
    named = {remark.data.get("against") for remark in (*found.remarks, *filter(None, [found.because]))}
    return next((one for one in (_EAGER, _CPU) if one.against in named), None)


def with_its_cells(found: ClaimResult) -> ClaimResult:
    """A claim on one cell gains the reference as its baseline."""
    reference, cell = reference_in(found), found.candidate_cell
    if reference is None or found.baseline_cell != cell:
        return found
    return found.model_copy(
        update={"baseline_cell": cell | reference.baseline, "candidate_cell": cell | reference.candidate}
    )


def with_reference(judge: Judge, claim: PlannedClaim, plan: Verification, own: Own) -> Decision:
    """`own` asks for further trials only where a reference has not made them needless."""
    first = judge.evidence.first(claim.candidate)
    if first is None or claim.name not in ("failure", "output"):
        return own(judge, claim, plan)
    so_far = own(Judge(judge.scenario, judge.evidence, judge.obstacles), claim, plan)
    cases = [_Case(judge, claim, plan, one) for one in _references(plan, claim.candidate, first)]
    try:
        if so_far.verdict == "reproduced":
            seen = so_far.comparison
            found = next(filter(None, (case.blamed(seen) for case in cases)), None)
            found = found or next(filter(None, (case.misfit() or case.shared(seen) for case in cases)), None)
            return Decision(found or with_accuracy(judge, claim, seen), True)
        if _is_left_open(judge, claim, plan, first, so_far):
            cases = [case for case in cases if case.is_meant()]
            if decision := next(filter(None, (case.differs() for case in cases)), None):
                return decision
            if cases and so_far.verdict != "not_run" and plan.understood.symptom in ("output", None):
                return cases[0].agrees(own(judge, claim, plan))
    except Waiting:
        return Decision(so_far.comparison, False)
    return own(judge, claim, plan)


def _references(plan: Verification, cell: Cell, first: Trial) -> Iterator[Reference]:
    if compiles(plan.understood.script) and cell.get(COMPILE) != "off":
        yield _EAGER
    if first.ran_on.gpus and DEVICE not in cell:
        yield _CPU


def _is_left_open(judge: Judge, claim: PlannedClaim, plan: Verification, first: Trial, so_far: Decision) -> bool:
    """Whether the report may be about a wrong result, of which the script's own output does not tell."""
    report = plan.understood
    if not report.means("output") or report.fails_with or unfinished(first):
        return False
    if plan.good:
        return so_far.final and report.good_assumed
    return report.symptom != "output" or watch_for(plan, judge.comparator(claim)).shows(first) != 0


class _Case:
    """Its methods raise Waiting."""

    def __init__(self, judge: Judge, claim: PlannedClaim, plan: Verification, reference: Reference) -> None:
        self._judge, self._claim, self._plan, self._reference = judge, claim, plan, reference
        self._report = plan.understood
        self._baseline, self._candidate = claim.candidate | reference.baseline, claim.candidate | reference.candidate

    def _said(self, code: str, **data: str | int) -> Reason:
        return reason(code, against=self._reference.against, **self._reference.names, **data)

    def _decided(self, verdict: Verdict, because: Reason, rounds: int) -> Comparison:
        found = without_figures(self._claim, verdict, because, rounds)
        return found if verdict == "inconclusive" else found.model_copy(update=stated(None) | noted([because]))

    def _sign(self, trial: Trial) -> Sign | None:
        return sign_of(self._plan, self._judge.comparator(self._claim), trial)

    def is_meant(self) -> bool:
        """Most results on a GPU differ a little from the CPU's. That answers only a report that speaks of it."""
        words = " ".join([self._report.title, self._report.script, *self._report.said])
        return self._reference is _EAGER or re.search(r"(?i)\bcpu", words) is not None

    def blamed(self, found: Comparison) -> Comparison | None:
        """The symptom has been seen. None unless it is absent from the reference."""
        signs = map(self._sign, self._judge.evidence.trials(self._claim.candidate).values())
        sign = next(filter(None, signs), None)
        if sign.code in ("fails", "catches", "warns", "logs") if sign else self._claim.name == "failure":
            return with_remarks(found, self._said("absent_from_reference")) if self._is_absent(found.rounds) else None
        ruling = rule_on(self._judge, self._claim, self._baseline, self._candidate)
        before, after, _ = self._observed() or (None, None, None)
        # With an equal seed on both sides, the check must tell them apart.
        by_check = before and after and self._sign(after) and not self._sign(before) and not unfinished(before)
        if not (by_check or ruling.differs(self._claim.rtol, self._claim.atol)):
            return None
        if not by_check and before and self._sign(before):
            return None
        return ruling.added_to(with_remarks(found, self._said("absent_from_reference")), **self._reference.names)

    def misfit(self) -> Comparison | None:
        """On another release than the reporter's, an unquoted exception of eager mode is not the compiler's bug.

        Nor, on a release that may be years away, is a check that fails there: it may assert how the bug looks.
        """
        if self._reference is not _EAGER or not self._plan.other_version:
            return None
        cells = (self._baseline, observed(self._baseline))
        trial = next((one for cell in cells for one in self._judge.evidence.trials(cell).values()), None)
        if trial is None or trial.failure is None or (sign := self._sign(trial)) is None:
            return None
        codes = ("fails",) if self._report.bad else ("fails", "check_fails")
        if sign.code not in codes or sign.against == "shown":
            return None
        because = reason("fails_in_eager_mode_too", failure=str(trial.failure).partition("\n")[0][:200])
        return without_figures(self._claim, "not_run", because, 1)

    def shared(self, found: Comparison) -> Comparison | None:
        """An error that eager mode raises too is often the right one, and the bug is that the compiler lacks it.

        The script then goes another way when it is compiled, and meets no error that the report does not show.
        """
        if self._reference is not _EAGER or self._plan.good or not (eager := self._sight_of(self._baseline)):
            return None
        sign = self._sign(eager)
        if not (sign and sign.code in ("fails", "catches") and was_met([eager], "compile")):
            return None
        if self._goes_otherwise(eager):
            return with_remarks(found, self._said("reference_goes_otherwise"))
        # A script that catches it is one that tries both modes.
        because = self._said("reference_goes_alike")
        return self._decided("inconclusive", because, found.rounds) if sign.code == "catches" else None

    def _goes_otherwise(self, eager: Trial) -> bool:
        compiled = self._sight_of(self._candidate) or eager
        new = _errors_of(compiled) - _errors_of(eager)
        is_shown = all(any(re.search(pattern, line) for line in self._report.said) for pattern in new)
        return is_shown and bool(new or course_of(compiled) != course_of(eager))

    def _sight_of(self, cell: Cell) -> Trial | None:
        """A trial that would see each of the script's errors. Only a traced one sees those that it catches."""
        judge = self._judge
        if not (judge.scenario.program.traced and own_checks.catches(self._report.script)):
            return judge.evidence.first(cell)
        traces = judge.own_traces(self._claim, cell)
        if not traces and not judge.obstacle(self._claim, cell):
            raise Waiting
        return traces[0] if traces else None

    def _is_absent(self, rounds_to_show: int) -> bool:
        trials = list(self._judge.evidence.trials(self._baseline).values())
        seen = list(map(self._sign, self._judge.evidence.trials(self._claim.candidate).values()))
        if not any(seen) and (eager := self._sight_of(self._baseline)) and self._sign(eager):
            return False
        if self._judge.obstacle(self._claim, self._baseline) or any(self._sign(t) or unfinished(t) for t in trials):
            return False
        if len(trials) < (1 if all(seen) or not any(seen) else min(CHANCES * rounds_to_show, self._plan.rounds_alone)):
            self._judge.want(self._claim, self._baseline)
            raise Waiting
        return self._reference is _CPU or was_met(trials, "compile")

    def _observed(self) -> list[Trial]:
        cells = observed(self._baseline), observed(self._candidate), reference_of(self._baseline)
        return one_round_of(self._judge, self._claim, *cells)

    def differs(self) -> Decision | None:
        claim, report = self._claim, self._report
        ruling = rule_on(self._judge, claim, self._baseline, self._candidate)
        if not ruling.differs(claim.rtol, claim.atol):
            return self._prints_otherwise()
        # Rounding is there in most scripts. It is not what a report of NaNs, or of nothing in particular, means.
        is_about_values = report.symptom == "output" and not re.search(r"(?i)\b(nan|inf)\b", " ".join(report.shown))
        if ruling.accuracy != "wrong" and not is_about_values:
            return None
        first = next(
            one for one in (ruling.telling, *ruling.disputes) if one and not one.is_close(claim.rtol, claim.atol)
        )
        values = {f"{side}_gives": value for side, value in first.values().items()}
        found = self._decided("reproduced", self._said("differs_from_reference", line=first.baseline.line, **values), 1)
        return Decision(ruling.added_to(found, **self._reference.names), True)

    def _prints_otherwise(self) -> Decision | None:
        """The compiler may change what is no tensor: a string, or a list that the function adds to."""
        trials, screen = self._observed(), Screen(self._claim, self._judge.scenario.program)
        if not trials or any(map(unfinished, trials)) or not screen.differ(*trials[:2]) or screen.differ(*trials[::2]):
            return None
        eager = self._sight_of(self._baseline) if self._reference is _EAGER else None
        if eager and _errors_of(eager) and not self._goes_otherwise(eager):  # Only the words of an error may differ.
            return Decision(self._decided("inconclusive", self._said("reference_goes_alike"), 1), True)
        claim = self._claim.model_copy(update={"metric": OUTPUT, "seeded": True, "fails_with": None})
        cells, sampling = (
            (observed(self._baseline), observed(self._candidate)),
            Sampling(1, min(ROUNDS_TO_DIFFER, self._judge.scenario.rounds)),
        )
        decision = self._judge.compare(claim, *cells, sampling)
        if decision.verdict not in (None, "reproduced"):
            return None
        return Decision(with_remarks(decision.comparison, self._said("absent_from_reference")), decision.final)

    def agrees(self, own: Decision) -> Decision:
        """Each round has another seed, and so other random inputs."""
        cells, claim = (observed(self._baseline), observed(self._candidate)), self._claim
        rounds = [(before[0], after[0]) for _, before, after in self._judge.evidence.shared_rounds(*cells)]
        if not rounds or any(unfinished(trial) for pair in rounds for trial in pair) or not self._ran_apart(*rounds[0]):
            return own
        differing = [any(not one.is_close(claim.rtol, claim.atol) for one in disputes(*pair)) for pair in rounds]
        if differing[0]:  # It was judged, and is not what the report means.
            return own
        if count := sum(differing):
            because = self._said("sometimes_differs_from_reference", count=count, rounds=len(rounds))
            return Decision(self._decided("inconclusive", because, len(rounds)), own.final)
        if len(rounds) < self._plan.rounds_alone:
            self._judge.want(claim, *cells)
            return Decision(own.comparison, False)
        because = self._said("agrees_with_reference", results=shared_results(*rounds[0]), rounds=len(rounds))
        return Decision(self._decided("not_reproduced", because, len(rounds)), own.final)

    def _ran_apart(self, baseline: Trial, candidate: Trial) -> bool:
        did_compile = bool(candidate.seen and candidate.seen.graphs) and was_met([baseline], "compile")
        is_apart = did_compile if self._reference is _EAGER else bool(candidate.ran_on.gpus)
        return is_apart and shared_results(baseline, candidate) > 0


def _errors_of(trial: Trial) -> set[str]:
    """A pattern for the message of each, as the script met it."""
    caught = (one for one in trial.swallowed if is_programs_own(one, trial) and one.how != "logged")
    return {pattern_of(one.message) for one in (*caught, *filter(None, [trial.failure]))}


def on_the_cpu(judge: Judge, claim: PlannedClaim, plan: Verification, decision: Decision) -> Decision:
    """The CPU stands in for a GPU. That is an answer only where it shows the report's own failure."""
    need = next((need for need in plan.understood.needs if need.kind == "gpu"), None)
    if claim.candidate.get(DEVICE) != "cpu" or not decision.final or need is None:
        return decision
    signs = (sign_of(plan, judge.comparator(claim), trial) for trial in judge.evidence.trials(claim.candidate).values())
    shown = plan.understood.fails_with
    is_telling = not shown or bool(shown.message) or shown.kind == "signal"
    is_the_reports = is_telling and any(sign and sign.against == "shown" for sign in signs)
    if decision.verdict == "reproduced" and (is_the_reports or decision.comparison.accuracy == "wrong"):
        return decision
    found = without_figures(claim, "not_run", need.because, decision.comparison.rounds)
    return Decision(with_remarks(found, reason("not_on_the_cpu")) if found.rounds else found, True)
