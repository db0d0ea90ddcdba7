"""Whether the side that is called the fix cures what a claim is about."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from repro.analysis.investigations.base import ClaimScope
from repro.analysis.investigations.claims import ClaimsInvestigation
from repro.analysis.judge import Judge
from repro.analysis.statistics.intervals import Sampling
from repro.analysis.swallowed import about, only_caught
from repro.analysis.verdicts import Decision, without_figures
from repro.model.lock import Lock
from repro.model.matrix import Cell
from repro.model.plan import PlannedClaim, PlannedScenario, cell_id, environment_of
from repro.model.reach import traced
from repro.model.reasons import reason
from repro.model.results import ClaimResult, Comparison, Results
from repro.model.suite import FixResult, FixState
from repro.model.symptoms import OUTPUT

SENTENCES: dict[FixState, str] = {
    "fixed": "Fixed: it does not happen with the fix.",
    "partly_fixed": "Partly fixed: it is better with the fix, but not gone.",
    "improved": "Better with the fix. To know whether that is all of it, compare with a side that was good as well.",
    "not_fixed": "Not fixed: it happens with the fix too.",
    "unknown": "It is not known whether it is fixed.",
}
ONLY_CAUGHT = "Not fixed: it happens with the fix too, which {how} and goes on: {failure}"
NOTHING_TO_FIX = FixResult(
    state="unknown", sentence="It is not known whether it is fixed: it was not shown to happen without the fix."
)
"""The result of a claim that takes no part in the overall one."""


def fix_result(state: FixState) -> FixResult:
    return FixResult(state=state, sentence=SENTENCES[state])


def _unless_caught(judge: Judge, claim: PlannedClaim, state: FixState, broken: Cell, good: Cell | None) -> FixResult:
    """A fix that only catches the error is none. It takes a traced trial to see one that does so in silence."""
    fix, evidence, program = judge.scenario.fix, judge.evidence, judge.scenario.program
    if fix is None or program.pytest or not any(trial.failure for trial in evidence.every_trial(broken)):
        return fix_result(state)
    cells = [traced(fix, broken), *([] if good is None else [traced(good, broken)])] if program.traced else []
    if any(cell_id(cell) not in evidence.traces for cell in cells):
        if not any(judge.obstacle(claim, cell) for cell in cells):
            judge.want(claim, *cells)
        return fix_result("unknown")
    caught = only_caught(evidence, fix, broken, good)
    return FixResult(state="not_fixed", sentence=ONLY_CAUGHT.format(**about(caught))) if caught else fix_result(state)


def judge_fix(judge: Judge, claim: PlannedClaim, sampling: Sampling) -> FixResult:
    """For a claim that is reproduced: the fix against the baseline, and against the candidate."""
    fix, sampling = judge.scenario.fix, replace(sampling, family=2 * sampling.family)
    assert fix is not None
    remains = judge.compare(claim, claim.baseline, fix, sampling)
    if remains.verdict == "not_reproduced":
        return _unless_caught(judge, claim, "fixed", claim.candidate, claim.baseline)
    # Output that differs from the candidate's is not thereby better.
    helps = None if claim.metric == OUTPUT else judge.compare(claim, fix, claim.candidate, sampling)
    if helps and helps.verdict == "reproduced" and remains.final:
        remain = remains.verdict == "reproduced" or _shows_it(judge, claim, helps)
        return _unless_caught(judge, claim, "partly_fixed" if remain else "improved", claim.candidate, claim.baseline)
    return fix_result("not_fixed" if remains.verdict == "reproduced" else "unknown")


def _shows_it(judge: Judge, claim: PlannedClaim, helps: Decision) -> bool:
    return not judge.comparator(claim).graded and bool(helps.comparison.baseline)


def judge_lone_fix(judge: Judge, claim: PlannedClaim, sampling: Sampling) -> tuple[Comparison, FixResult]:
    """Where the candidate is the fix, and the baseline has the fault."""
    sampling = replace(sampling, family=2 * sampling.family)
    helps = judge.compare(claim, claim.candidate, claim.baseline, sampling)
    is_graded = judge.comparator(claim).graded
    if helps.verdict == "reproduced" and claim.metric != OUTPUT:
        state: FixState = "improved" if is_graded else "partly_fixed" if helps.comparison.baseline else "fixed"
        result = _unless_caught(judge, claim, state, claim.baseline, None)
        if result.state == "not_fixed":
            return without_figures(claim, "inconclusive", reason("only_caught"), helps.comparison.rounds), result
        return cured(helps.comparison), result
    found = judge.compare(claim, claim.baseline, claim.candidate, sampling).comparison
    if claim.metric == OUTPUT or not helps.final or helps.verdict == "not_run":
        return found, fix_result("unknown")
    if is_graded:
        return found, fix_result("not_fixed" if helps.verdict == "not_reproduced" else "unknown")
    return found, fix_result("not_fixed") if found.candidate else NOTHING_TO_FIX


def cured(reverse: Comparison) -> Comparison:
    """A comparison of the baseline against the candidate, the right way round."""

    def mirrored(value: float | None) -> float | None:
        return None if value is None else -value if reverse.scale == "difference" else 1 / value if value else None

    low, high = reverse.interval
    changes = {"baseline": reverse.candidate, "candidate": reverse.baseline, "effect": mirrored(reverse.effect)}
    verdict = {"verdict": "not_reproduced", "reading": "better"} if reverse.verdict == "reproduced" else {}
    unsaid: dict[str, object] = {"failure_rate_bound": None, "notes": [], "remarks": []}
    return reverse.model_copy(update={**changes, "interval": (mirrored(high), mirrored(low)), **verdict, **unsaid})


def with_fix(result: ClaimResult, fix: FixResult) -> ClaimResult:
    return result.model_copy(update={"fix": fix})


def overall(found: Sequence[FixResult]) -> FixResult:
    """Of several claims."""
    found = [one for one in found if one is not NOTHING_TO_FIX]
    states = {one.state for one in found}
    if not states:
        return NOTHING_TO_FIX
    if len(states) == 1:
        return found[0]
    helped = states & {"fixed", "partly_fixed", "improved"}
    if states & {"not_fixed", "partly_fixed"}:
        return fix_result("partly_fixed" if helped else "not_fixed")
    return fix_result("unknown" if "unknown" in states else "improved")


def judge_with_fix(judge: Judge, claim: PlannedClaim, sampling: Sampling) -> ClaimResult:
    if judge.scenario.fix == claim.candidate:
        found, fix = judge_lone_fix(judge, claim, sampling)
        return with_fix(judge.result(claim, found), fix)
    decision = judge.compare(claim, claim.baseline, claim.candidate, sampling)
    result = judge.result(claim, decision.comparison)
    is_asked = decision.verdict == "reproduced" and judge.scenario.fix is not None
    return with_fix(result, judge_fix(judge, claim, sampling)) if is_asked else result


class FixInvestigation(ClaimsInvestigation):
    @staticmethod
    def handles(scenario: PlannedScenario) -> bool:
        return scenario.fix is not None

    def claims(self) -> list[ClaimScope]:
        fix = [environment_of(self.scenario.fix)] if self.scenario.fix else []
        return [ClaimScope(claim, list(dict.fromkeys([*claim.environments, *fix]))) for claim in self.scenario.claims]

    def investigate(self, judge: Judge, locks: Mapping[str, Lock], results: Results) -> Results:
        scenario = self.scenario
        found = [
            judge_with_fix(judge, c, Sampling(scenario.family, c.rounds or scenario.rounds)) for c in scenario.claims
        ]
        fix = overall([result.fix for result in found if result.fix])
        return results.model_copy(update={"claims": [*results.claims, *found], "fix": fix})
