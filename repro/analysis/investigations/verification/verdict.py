"""The verdict on the symptom that a report states."""

from repro.analysis.checks import Verified, checked
from repro.analysis.comparisons import Rounds
from repro.analysis.investigations.verification.setup_faults import lacks
from repro.analysis.investigations.verification.symptom import prints_the_failure, watch_for
from repro.analysis.judge import Judge
from repro.analysis.statistics.intervals import Sampling
from repro.analysis.verdicts import Decision, without_figures
from repro.analysis.wording import with_remarks, withdrawn
from repro.model.matrix import Cell
from repro.model.plan import PlannedClaim, Verification
from repro.model.reasons import reason
from repro.model.verification import Need, Understood


def sampling_of(judge: Judge, claim: PlannedClaim) -> Sampling:
    """The verdict on a stated symptom has the whole error rate. The symptoms that are only watched share another."""
    plan = judge.scenario.verification
    is_stated = plan is not None and plan.understood.symptom == claim.name
    return Sampling(1 if is_stated else judge.scenario.family, claim.rounds or judge.scenario.rounds)


def judge_symptom(judge: Judge, claim: PlannedClaim, plan: Verification) -> Decision:
    if need := _lacking(judge, claim, plan):
        rounds = len(judge.evidence.trials(claim.candidate))
        return Decision(without_figures(claim, "not_run", need[0].because, rounds), True)
    decision = _against_good(judge, claim, plan) if plan.good else _on_bad(judge, claim, plan)
    if decision.verdict != "not_reproduced":
        return decision
    sides = judge.scenario, judge.evidence, claim.baseline, claim.candidate
    return Decision(checked(Verified(*sides, judge.comparator(claim), Rounds([]), decision.comparison, plan)), True)


def _lacking(judge: Judge, claim: PlannedClaim, plan: Verification) -> list[Need]:
    """What was known before the run, or what the first trials of the bad version all failed for."""
    if plan.blocking_needs:
        return plan.blocking_needs
    trials = list(judge.evidence.trials(claim.candidate).values())[:2]
    found = [need for trial in trials if (need := lacks(trial, plan.understood.fails_with))]
    return found if len(found) == 2 else []


def _on_bad(judge: Judge, claim: PlannedClaim, plan: Verification) -> Decision:
    return judge.alone(claim, claim.candidate, plan.rounds_alone, watch_for(plan.understood, judge.comparator(claim)))


def _against_good(judge: Judge, claim: PlannedClaim, plan: Verification) -> Decision:
    decision = judge.compare(claim, claim.baseline, claim.candidate, sampling_of(judge, claim))
    report = plan.understood
    if decision.verdict == "not_reproduced" and claim.name == "output" and report.good_assumed and report.shown:
        # Both versions may print what the report calls wrong.
        alone = _on_bad(judge, claim, plan)
        if alone.verdict == "reproduced":
            return Decision(with_remarks(alone.comparison, reason("assumed_good_prints_it", good=plan.good)), True)
    if decision.verdict in (None, "reproduced") or not (report.fails_with or report.warns_with):
        return decision
    # The sides could not be told apart, and yet the very failure or warning of the report may have happened.
    count, rounds = _count(judge, claim, claim.baseline, report)
    caught = any(prints_the_failure(trial, report) for trial in judge.evidence.trials(claim.candidate).values())
    if decision.verdict == "not_reproduced" and not count and not caught:
        return decision
    alone = _on_bad(judge, claim, plan)
    if alone.verdict != "reproduced":
        return decision if alone.final else alone
    data = {"good": plan.good, "count": count, "rounds": rounds}
    if count and not report.good_assumed:
        return Decision(withdrawn(decision.comparison, reason("good_has_it_too", **data)), True)
    if caught and not count:
        return Decision(with_remarks(alone.comparison, reason("caught_failure", **data)), True)
    if count or rounds:
        return Decision(with_remarks(alone.comparison, reason("on_good_version", **data)), True)
    why = _why_not(judge, claim) or decision.comparison.reason
    return Decision(with_remarks(alone.comparison, reason("good_not_compared", good=plan.good, why=why)), True)


def _count(judge: Judge, claim: PlannedClaim, cell: Cell, report: Understood) -> tuple[int, int]:
    """In how many trials the symptom showed, and of how many that could say."""
    trials, value = judge.evidence.trials(cell).values(), judge.comparator(claim).value
    seen = [1.0 if prints_the_failure(trial, report) else value(trial) for trial in trials]
    return seen.count(1.0), sum(isinstance(one, float) for one in seen)


def _why_not(judge: Judge, claim: PlannedClaim) -> str | None:
    failures = (trial.failure for trial in judge.evidence.trials(claim.baseline).values())
    return next((f"It ends with {str(failure)[:200]}" for failure in failures if failure), None)
