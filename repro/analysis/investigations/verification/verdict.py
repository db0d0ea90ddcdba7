"""The verdict on the symptom that a report states."""

import re

from repro.analysis.comparisons.reviews import with_remarks, withdrawn
from repro.analysis.investigations.verification.occurrence import occurrence, prints_the_failure
from repro.analysis.investigations.verification.setup_faults import lacks
from repro.analysis.judge import Judge
from repro.analysis.printed.differences import Tolerance, find_differences
from repro.analysis.statistics.intervals import Sampling
from repro.analysis.verdicts import Decision, without_figures
from repro.model.matrix import Cell
from repro.model.plan import PlannedClaim, Verification
from repro.model.reasons import Reason, reason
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
    if plan.good is None:
        alone = occurrence(judge, claim, claim.candidate, plan.understood, plan.rounds_alone)
        decision = Decision(alone.comparison, alone.final)
    else:
        decision = _against_good(judge, claim, plan)
    if decision.verdict == "not_reproduced" and (doubt := _doubt(judge, claim, plan)):
        if doubt.code == "fell_back_to_cpu":
            return Decision(without_figures(claim, "not_run", doubt, decision.comparison.rounds), True)
        return Decision(withdrawn(decision.comparison, doubt), True)
    return decision


def _lacking(judge: Judge, claim: PlannedClaim, plan: Verification) -> list[Need]:
    """What was known before the run, or what the first trials of the bad version all failed for."""
    if plan.blocking_needs:
        return plan.blocking_needs
    trials = list(judge.evidence.trials(claim.candidate).values())[:2]
    found = [need for trial in trials if (need := lacks(trial, plan.understood.fails_with))]
    return found if len(found) == 2 else []


def _against_good(judge: Judge, claim: PlannedClaim, plan: Verification) -> Decision:
    decision = judge.compare(claim, claim.baseline, claim.candidate, sampling_of(judge, claim))
    report = plan.understood
    if decision.verdict == "not_reproduced" and claim.name == "output" and report.good_assumed and report.shown:
        # Both versions may print what the report calls wrong.
        alone = occurrence(judge, claim, claim.candidate, report, plan.rounds_alone)
        if alone.verdict == "reproduced":
            return Decision(with_remarks(alone.comparison, reason("assumed_good_prints_it", good=plan.good)), True)
    if decision.verdict in (None, "reproduced") or not (report.fails_with or report.warns_with):
        return decision
    # The sides could not be told apart, and yet the very failure or warning of the report may have happened.
    count, rounds = _count(judge, claim, claim.baseline, report)
    caught = any(prints_the_failure(trial, report) for trial in judge.evidence.trials(claim.candidate).values())
    if decision.verdict == "not_reproduced" and not count and not caught:
        return decision
    alone = occurrence(judge, claim, claim.candidate, report, plan.rounds_alone)
    if alone.verdict != "reproduced":
        return decision if alone.final else Decision(alone.comparison, False)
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


def _differs_slightly(judge: Judge, claim: PlannedClaim) -> bool:
    if claim.rtol is not None or claim.atol is not None:
        return False
    rounds = [(good, bad) for _, good, bad in judge.evidence.shared_rounds(claim.baseline, claim.candidate)]
    return bool(find_differences(rounds, Tolerance(0, 0), seeded=claim.seeded).shown)


def _doubt(judge: Judge, claim: PlannedClaim, plan: Verification) -> Reason | None:
    """Why this run cannot say that the report is wrong."""
    report = plan.understood
    if report.prefers_gpu and not any(trial.ran_on.gpus for trial in judge.evidence.trials(claim.candidate).values()):
        return reason("fell_back_to_cpu")
    if report.needs and (unmet := [need for need in report.needs if need.kind not in ("gpu", "model")]):
        return unmet[0].because
    if "only_defines" in judge.scenario.program.traits:
        return reason("nothing_ran")
    if report.intermittent and plan.good:
        return reason(
            "too_rare",
            count=0,
            rounds=_count(judge, claim, claim.candidate, report)[1],
            percent=100 * claim.margin.amount,
        )
    if report.symptom == "failure" and re.search(r"(?m)^\s*except\b(?! \(?(?:Import|Module))", report.script):
        return reason("catches_failures")
    if report.leaks:
        return reason("leak_may_be_small")
    if report.symptom == claim.name == "output" and plan.good and not report.shown and _differs_slightly(judge, claim):
        return reason("within_tolerances")
    if claim.name == "output" and report.output_guessed:
        return reason("output_was_guessed")
    if plan.other_version:
        return reason("other_version", reported=report.bad, used=plan.bad)
    if report.platform and not report.origins["bad"].flag:
        return reason("other_platform", platform=report.platform)
    # That the bad version neither fails nor warns is known without a good one.
    needs_good = report.symptom not in ("failure", "warning")
    return reason("good_was_assumed", good=plan.good) if report.good_assumed and needs_good else None
