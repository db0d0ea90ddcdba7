"""For each scenario: does it happen, why, and what to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from repro.model.lock import Lock
from repro.model.results import ClaimResult, Results
from repro.model.run import Run
from repro.report import figures, words
from repro.report.findings import Finding, findings
from repro.report.grouping import Gap, Scenario, Some, by_scenario, distinct, environment_name, gaps
from repro.report.setups import cautions, setups_of

FINDINGS = 24
"""The most on the first screen, shared among the scenarios; but each may have three."""


@dataclass(frozen=True)
class Answer:
    scenario: Scenario
    standing: str | None
    """How the run stands to the reporter's set-up; None if the matrix says nothing of a reporter."""
    reporter_untested: bool
    findings: Some[Finding]
    chief: Finding | None
    """The one to show where there is room for one: on a stand-in only if nothing else ran."""


@dataclass(frozen=True)
class Overview:
    """What the page's first screen and the summary both say."""

    title: str
    machines: str
    answers: Some[Answer]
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
        lead=_lead(results.claims),
        gaps=gaps(results.claims),
        cautions=cautions(run.trials, run.plan.scenarios)
        + ([f"{figures.count(warned, 'trial')} gave warnings."] if warned else []),
    )


def _lead(claims: Sequence[ClaimResult]) -> str | None:
    ran = [claim for claim in claims if claim.verdict != "not_run"]
    if ran and all(claim.stand_in for claim in ran):
        return "The reporter’s set-up was not run: every verdict here is on a stand-in."
    return "Nothing was decided." if claims and not ran else None


def _answer(scenario: Scenario, locks: Mapping[str, Lock], limit: int) -> Answer:
    def rank(finding: Finding) -> tuple[bool, bool, int]:
        verdict = finding.first.verdict
        return verdict == "not_run", finding.first.stand_in, list(words.VERDICTS).index(verdict)

    found = findings(scenario.claims, locks)
    return Answer(scenario, *_standing(scenario, locks), Some.of(found, limit), min(found, key=rank, default=None))


def _standing(scenario: Scenario, locks: Mapping[str, Lock]) -> tuple[str | None, bool]:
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
