"""For each scenario: does it happen, why, and what to do."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from repro.model.lock import Lock, lock_difference
from repro.model.matrix import ENVIRONMENT, Verdict
from repro.model.results import ClaimResult, Results
from repro.model.run import Run
from repro.report import figures, words
from repro.report.grouping import (
    Gap,
    ScenarioResults,
    Some,
    by_scenario,
    distinct,
    environment_name,
    gaps,
    grouped,
    interest,
    reason_key,
)
from repro.report.setups import cautions, setups_of


@dataclass(frozen=True)
class ClaimFinding:
    """Results that say the same. Stand-ins are never folded with the rest."""

    first: ClaimResult
    """It has the verdict, the stand-in label and the expectation of them all."""
    title: str
    why: str | None = None
    todo: str | None = None
    figure: str | None = None
    where: str | None = None
    """The `across` values in which this holds, if they tell it from other results."""


def findings(claims: Sequence[ClaimResult], locks: Mapping[str, Lock]) -> list[ClaimFinding]:
    """The most pressing first."""
    ran = [claim for claim in claims if claim.verdict != "not_run"]
    nothing_found = all(claim.verdict == "not_reproduced" for claim in ran)
    found = [
        finding
        for results in grouped(claims, lambda claim: claim.claim).values()
        for finding in _of_claim(results, locks, nothing_found)
    ]
    found += _not_run(_worth_a_line(claims))
    return sorted(found, key=lambda finding: (interest(finding.first), finding.first.stand_in))


def _of_claim(results: Sequence[ClaimResult], locks: Mapping[str, Lock], nothing_found: bool) -> Iterator[ClaimFinding]:
    ran = [claim for claim in results if claim.verdict != "not_run"]
    keys = _telling_keys(results)
    if ENVIRONMENT not in _telling_keys(ran) and all(claim.stand_in for claim in ran):
        keys = [key for key in keys if key != ENVIRONMENT]  # The label already says that it is not the reporter's.
    for alike in grouped(ran, lambda claim: claim.stand_in).values():
        groups = grouped(alike, _message)
        happens = any(claim.verdict == "reproduced" for claim in alike)
        # Where a claim does not hold is part of what it means that it holds elsewhere.
        spared = groups.pop(("not_reproduced", None, None, None), []) if happens and keys else []
        for members in groups.values():
            first, where = members[0], _where(members, keys)
            why, todo = first.reason, first.remedy
            if first.verdict == "reproduced":
                why, todo = _why(first, locks), first.advice or _way_out(first)
                where = f"{where}; not {_where(spared, keys)}{_reading(spared)}" if spared else where
            elif nothing_found:
                has_intervals = all(claim.effect is not None for claim in members)
                why = "The whole interval lies short of the margin." if has_intervals else None
                todo = "A stand-in cannot clear the reporter’s set-up: run that too." if first.stand_in else None
            shared = [note for note in words.caveats(first) if all(note in claim.notes for claim in members)]
            why = " ".join(filter(None, [why, *shared])) or None
            yield ClaimFinding(first, first.title or first.claim, why, todo, _figure(members), where)


def _message(claim: ClaimResult) -> tuple[Verdict, str | None, Hashable, str | None]:
    unsettled = reason_key(claim) or next(iter(claim.cause_notes), None)
    return claim.verdict, words.why(claim), unsettled, words.surprise(claim)


def _worth_a_line(claims: Sequence[ClaimResult]) -> list[ClaimResult]:
    """Of the results not run, those that "the reporter's set-up was not run" does not account for."""
    kinds_run = {claim.stand_in for claim in claims if claim.verdict != "not_run"}
    return [
        claim
        for claim in claims
        if claim.verdict == "not_run" and (not kinds_run or claim.rounds or (False in kinds_run and not claim.stand_in))
    ]


def _not_run(claims: Sequence[ClaimResult]) -> Iterator[ClaimFinding]:
    for members in grouped(claims, lambda claim: (claim.stand_in, words.surprise(claim))).values():
        for gap in gaps(members):
            titles = distinct(claim.title or claim.claim for claim in gap.claims)
            title = titles[0] if len(titles) == 1 else figures.count(len(titles), "claim")
            where = _where(gap.claims, list(gap.claims[0].across)) if len(gap.names) == 1 else None
            yield ClaimFinding(gap.claims[0], title, gap.reason, " ".join(gap.remedies), where=where)


def _telling_keys(results: Sequence[ClaimResult]) -> list[str]:
    """The `across` keys whose values are not the same in all these results."""
    keys = distinct(key for claim in results for key in claim.across)
    return [key for key in keys if len({repr(claim.across.get(key)) for claim in results}) > 1]


def _where(results: Sequence[ClaimResult], keys: Sequence[str]) -> str | None:
    if not keys:
        return None
    return f"with {words.combinations([{key: claim.across.get(key) for key in keys} for claim in results])}"


def _why(claim: ClaimResult, locks: Mapping[str, Lock]) -> str:
    if not claim.causes:
        unsettled = f"No cause singled out among {words.listed(words.changes(claim))}."
        return " ".join([unsettled, *claim.cause_notes[:1]])
    said = [words.why(claim)]
    before, after = (locks.get(environment_name(cell)) for cell in (claim.baseline_cell, claim.candidate_cell))
    if before and after and any(ENVIRONMENT in factors for factors in claim.causes):
        said.append(f"Their locks differ in {figures.count(len(lock_difference(before, after)), 'package')}.")
    if claim.cause_notes:
        said.append("The search left questions open.")
    return " ".join(filter(None, said))


def _way_out(claim: ClaimResult) -> str | None:
    """What the trials themselves suggest, for a claim that has no advice of its own."""
    if claim.causes == [[ENVIRONMENT]]:
        return "Find the release or commit that brought it, with `repro bisect`."
    changed = words.changes(claim)
    culprits = distinct(factor for factors in claim.causes for factor in factors if factor in changed)
    if not culprits or claim.cause_notes:
        return None
    return f"To avoid it, keep {words.listed(f'{factor}={changed[factor][0]}' for factor in culprits)}."


def _reading(results: Sequence[ClaimResult]) -> str:
    readings = {claim.reading for claim in results}
    return f" ({readings.pop()})" if len(readings) == 1 and None not in readings else ""


def _figure(results: Sequence[ClaimResult]) -> str | None:
    """The effect, or the range of the effects."""
    first = results[0]
    if any(claim.effect is None or claim.scale != first.scale for claim in results):
        return None
    if figures.is_rate(figures.with_unit(first, first.metric)) and len(results) == 1:
        return f"{first.metric} {words.values(first, first.metric)}"
    ordered = sorted(results, key=lambda claim: claim.effect or 0)
    ends = distinct(figures.effect(claim, claim.metric) for claim in (ordered[0], ordered[-1]))
    return f"{first.metric} {' to '.join(ends)}{_reading(results)}"


FINDINGS = 24
"""The most on the first screen, shared among the scenarios; but each may have three."""


@dataclass(frozen=True)
class ScenarioAnswer:
    scenario: ScenarioResults
    standing: str | None
    """How the run stands to the reporter's set-up; None if the matrix says nothing of a reporter."""
    reporter_untested: bool
    findings: Some[ClaimFinding]
    chief: ClaimFinding | None
    """The one to show where there is room for one: on a stand-in only if nothing else ran."""


@dataclass(frozen=True)
class Overview:
    """What the page's first screen and the summary both say."""

    title: str
    machines: str
    answers: Some[ScenarioAnswer]
    lead: str | None
    """That the reporter's set-up was not run, or that something else was not."""
    gaps: list[Gap]
    cautions: list[str]

    @property
    def not_run(self) -> int:
        return sum(len(gap.claims) for gap in self.gaps)


def overview(run: Run, results: Results, most_scenarios: int) -> Overview:
    scenarios = by_scenario(run, results)
    some = Some.of(scenarios, most_scenarios, lambda scenario: scenario.interest)
    most_findings = max(3, FINDINGS // max(1, len(scenarios)))
    machines = distinct(trial.ran_on.machine for trial in run.trials)
    warned = sum(bool(trial.warnings) for trial in run.trials)
    return Overview(
        title=scenarios[0].title if len(scenarios) == 1 else figures.count(len(scenarios), "scenario"),
        machines=words.listed(machines, limit=4),
        answers=Some([_answer(scenario, run.locks, most_findings) for scenario in some.shown], some.left_out),
        lead=_lead(results.two_sided),
        gaps=gaps(results.two_sided),
        cautions=cautions(run.trials, run.plan.scenarios)
        + ([f"{figures.count(warned, 'trial')} gave warnings."] if warned else []),
    )


def _lead(claims: Sequence[ClaimResult]) -> str | None:
    ran = [claim for claim in claims if claim.verdict != "not_run"]
    if ran and all(claim.stand_in for claim in ran):
        return "The reporter’s set-up was not run: every verdict here is on a stand-in."
    return "Nothing was decided." if claims and not ran else None


def _answer(scenario: ScenarioResults, locks: Mapping[str, Lock], limit: int) -> ScenarioAnswer:
    def rank(finding: ClaimFinding) -> tuple[bool, bool, int]:
        verdict = finding.first.verdict
        return verdict == "not_run", finding.first.stand_in, list(words.VERDICTS).index(verdict)

    found = findings(scenario.claims, locks)
    return ScenarioAnswer(
        scenario, *_standing(scenario, locks), Some.of(found, limit), min(found, key=rank, default=None)
    )


def _standing(scenario: ScenarioResults, locks: Mapping[str, Lock]) -> tuple[str | None, bool]:
    real = [claim for claim in scenario.claims if not claim.stand_in]
    if scenario.reported is None and len(real) == len(scenario.claims):
        return None, False
    ran = [claim for claim in real if claim.verdict != "not_run"]
    if not ran:
        return "Reporter’s set-up: not run", True
    part = f"{len(real) - len(ran):,} of {len(real):,} not run; " if len(ran) < len(real) else ""
    used = {environment_name(cell) for claim in ran for cell in (claim.baseline_cell, claim.candidate_cell)}
    setups = [setup for setup in setups_of(scenario, locks) if setup.environment in used]
    if not any(setup.compared for setup in setups):
        return f"Reporter’s set-up: {part}not stated, so not compared", False
    nearest = min(setups, key=lambda setup: len(setup.differs))
    subject = "this run" if len(setups) == 1 else "the nearest here"
    if nearest.differs:
        return f"Reporter’s set-up: {part}{subject} differs in {words.listed(nearest.differs)}", False
    return f"Reporter’s set-up: {part}{subject} matches all that was stated", False
