"""The verdict on the symptom that a report states."""

from dataclasses import replace

from repro.analysis.checks import Verified, checked, doubt_about
from repro.analysis.comparisons import Rounds
from repro.analysis.investigations.verification import own_checks
from repro.analysis.investigations.verification.references import on_the_cpu, with_reference
from repro.analysis.investigations.verification.setup_faults import lacks
from repro.analysis.investigations.verification.symptom import sign_of, watch_for
from repro.analysis.judge import Judge
from repro.analysis.statistics.intervals import ERROR_RATE, Sampling, rate_above
from repro.analysis.swallowed import with_traces
from repro.analysis.verdicts import Decision, judge_alone, without_figures
from repro.analysis.wording import with_remarks, withdrawn
from repro.model.matrix import DEVICE
from repro.model.plan import PlannedClaim, Verification, cell_id
from repro.model.reach import traced
from repro.model.reasons import reason
from repro.model.results import Comparison
from repro.model.verification import Need, Sighting

ROUNDS_BESIDE = 5
"""How often the good version is tried, where only the report or the script tells what is wrong."""


def sampling_of(judge: Judge, claim: PlannedClaim) -> Sampling:
    """The verdict on a stated symptom has the whole error rate. The symptoms that are only watched share another."""
    plan = judge.scenario.verification
    is_stated = plan is not None and plan.understood.symptom == claim.name
    return Sampling(1 if is_stated else judge.scenario.family, claim.rounds or judge.scenario.rounds)


def judge_symptom(judge: Judge, claim: PlannedClaim, plan: Verification) -> Decision:
    return on_the_cpu(judge, claim, plan, _judged(judge, claim, plan))


def _judged(judge: Judge, claim: PlannedClaim, plan: Verification) -> Decision:
    if need := _lacking(judge, claim, plan):
        rounds = len(judge.evidence.trials(claim.candidate))
        because = need[0].because
        if plan.given and need[0].kind == "module" and not plan.blocking_needs:
            because = reason("given_lacks_module", environment=plan.bad, name=need[0].name)
        return Decision(without_figures(claim, "not_run", because, rounds), True)
    decision = with_reference(judge, claim, plan, _against_good if plan.good else _on_bad)
    if decision.verdict not in ("reproduced", "not_reproduced"):
        return decision
    return Decision(checked(verified(judge, claim, plan, decision.comparison)), True)


def verified(judge: Judge, claim: PlannedClaim, plan: Verification, found: Comparison) -> Verified:
    sides = judge.scenario, judge.evidence, claim.baseline, claim.candidate
    return Verified(*sides, judge.comparator(claim), Rounds([]), found, plan)


def _lacking(judge: Judge, claim: PlannedClaim, plan: Verification) -> list[Need]:
    """What was known before the run, or what the first trials of the bad version all failed for."""
    if plan.blocking_needs:
        return plan.blocking_needs
    trials = list(judge.evidence.trials(claim.candidate).values())[:2]
    found = [need for trial in trials if (need := lacks(trial.failure, plan.understood.fails_with))]
    return found if len(found) == min(2, plan.rounds_alone) else []


def _on_bad(judge: Judge, claim: PlannedClaim, plan: Verification, budget: int = 0) -> Decision:
    watch, cell = watch_for(plan, judge.comparator(claim)), claim.candidate
    first = judge.evidence.first(cell)
    if first and _may_hide_it(judge, plan) and not first.failure and watch.shows(first) != 1:
        traces = judge.own_traces(claim, cell)
        decision = judge_alone(claim, traces, watch, 2, judge.scenario.timeout)
        if not traces or decision.verdict == "reproduced":
            return decision
    budget = budget or plan.rounds_alone
    if (plan.other_version and not plan.given) or cell.get(DEVICE) == "cpu":
        # A stand-in clears nothing, so no traced trial need show that the script did its work.
        decision = judge_alone(claim, list(judge.evidence.trials(cell).values()), watch, budget, judge.scenario.timeout)
        if decision.verdict == "not_reproduced":
            return decision
    return judge.alone(claim, cell, budget, watch)


def _may_hide_it(judge: Judge, plan: Verification) -> bool:
    report = plan.understood
    return judge.scenario.program.traced and report.symptom == "failure" and own_checks.catches(report.script)


def _against_good(judge: Judge, claim: PlannedClaim, plan: Verification) -> Decision:
    report, sampling = plan.understood, sampling_of(judge, claim)
    if report.symptom != claim.name or (claim.name in ("time", "memory") and not report.fails_with):
        return judge.compare(claim, claim.baseline, claim.candidate, sampling)
    if (budget := _rounds_to_clear_alone(claim, plan, sampling)) and not judge.evidence.trials(claim.baseline):
        alone = _on_bad(judge, claim, plan, budget)
        if alone.verdict != "reproduced":
            return alone
    seen = sighting(judge, claim, plan)
    if seen and seen.code in ("catches", "logs"):
        # The two sides end alike, so they are told apart by the sign itself.
        decision = None
    else:
        decision = judge.compare(claim, claim.baseline, claim.candidate, sampling)
        is_unnamed = claim.name != "output" and not (report.fails_with or report.warns_with or report.good_assumed)
        if decision.verdict in (None, "reproduced") or not seen or is_unnamed:
            return decision
        if claim.name == "output" and decision.unable == ("candidate",) and seen.code == "check_fails":
            return decision  # The claim on failures, which is watched too, compares that.
    alone = _on_bad(judge, claim, plan, len(judge.evidence.trials(claim.candidate)) if seen.count > 1 else 0)
    if alone.verdict != "reproduced":
        return decision if decision and alone.final else alone
    if decision is None and _tries_good(judge, claim, plan):
        return Decision(alone.comparison, False)
    data = {"good": plan.good, "count": seen.good_count, "rounds": seen.good_trials}
    if doubt := doubt_about(replace(verified(judge, claim, plan, alone.comparison), seen=seen), "reproduced"):
        return Decision(withdrawn((decision or alone).comparison, doubt), True)
    if seen.good_trials:
        is_apart = decision is None and not seen.good_count
        return Decision(with_remarks(alone.comparison, *[reason("on_good_version", **data)] * (not is_apart)), True)
    why = _why_not(judge, claim) or (decision and decision.comparison.reason) or ""
    return Decision(with_remarks(alone.comparison, reason("good_not_compared", good=plan.good, why=why)), True)


def _rounds_to_clear_alone(claim: PlannedClaim, plan: Verification, sampling: Sampling) -> int | None:
    """While the failure that the report quotes does not come, no baseline can change the verdict.

    These many clean trials bound its rate by the margin, as a comparison would.
    """
    report = plan.understood
    if claim.name != "failure" or not (report.fails_with and report.fails_with.message) or report.other_symptoms:
        return None
    if plan.other_version:
        return plan.rounds_alone
    return next((n for n in range(1, sampling.budget + 1) if rate_above(0, n, ERROR_RATE) <= claim.margin.amount), None)


def _tries_good(judge: Judge, claim: PlannedClaim, plan: Verification) -> bool:
    """Whether the good version is still wanted, in the manner in which the bad one showed it."""
    if judge.obstacle(claim, claim.baseline):
        return False
    if cell_id(traced(claim.candidate, claim.candidate)) in judge.evidence.traces:
        return not judge.own_traces(claim, claim.baseline)
    if is_open := len(judge.evidence.trials(claim.baseline)) < min(ROUNDS_BESIDE, plan.rounds_alone):
        judge.want(claim, claim.baseline)
    return is_open


def sighting(judge: Judge, claim: PlannedClaim, plan: Verification) -> Sighting | None:
    """What the bad version showed, and in how many of each side's trials that could say."""
    comparator = judge.comparator(claim)
    shows = watch_for(plan, comparator).shows
    bad, good = (list(judge.evidence.trials(cell).values()) for cell in (claim.candidate, claim.baseline))
    if 1 not in map(shows, bad):
        bad, good = (
            [t for t in with_traces(judge.evidence, cell) if t.reach] for cell in (claim.candidate, claim.baseline)
        )
    sign = next(filter(None, (sign_of(plan, comparator, trial) for trial in bad)), None)
    if sign is None:
        return None
    good = [] if claim.is_alone else [trial for trial in good if not trial.failure or isinstance(shows(trial), float)]
    # The trial that came before the good version was built is left out where it adds nothing.
    bad = bad[1:] if len(bad) == len(good) + 1 > 1 and all(shows(trial) == 1 for trial in bad) else bad
    count, good_count = (list(map(shows, trials)).count(1.0) for trials in (bad, good))
    return Sighting(**dict(sign), count=count, trials=len(bad), good_count=good_count, good_trials=len(good))


def _why_not(judge: Judge, claim: PlannedClaim) -> str | None:
    failures = (trial.failure for trial in judge.evidence.trials(claim.baseline).values())
    return next((f"It ends with {str(failure)[:200]}" for failure in failures if failure), None)
