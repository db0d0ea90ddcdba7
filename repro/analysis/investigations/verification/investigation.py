"""Whether what a pasted report says happens, and what else differs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from repro.analysis import wording
from repro.analysis.accuracy import fails_own_check
from repro.analysis.checks import doubt_about
from repro.analysis.investigations.base import ClaimScope, Investigation
from repro.analysis.investigations.bisection.result import bisect
from repro.analysis.investigations.verification.attempts import Attempt, settle
from repro.analysis.investigations.verification.newest import with_newest
from repro.analysis.investigations.verification.references import reference_in, with_its_cells
from repro.analysis.investigations.verification.search import StepBack
from repro.analysis.investigations.verification.verdict import judge_symptom, sampling_of, sighting, verified
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.model.lock import Lock
from repro.model.matrix import ENVIRONMENT, FAILED, Verdict
from repro.model.plan import (
    SCRIPT,
    Bisection,
    PlannedClaim,
    PlannedScenario,
    Verification,
    Version,
)
from repro.model.results import ClaimResult, Results
from repro.model.run import Obstacle
from repro.model.units import Margin
from repro.model.verification import REPORTED_SCRIPT, Answer

SEARCH_MARGIN = Margin(amount=0.25, relative=False)
"""That of `repro bisect` for a failure: a smaller one would take 50 rounds to clear each good release."""
_MOST_TELLING: list[Verdict] = ["reproduced", "not_run", "inconclusive", "not_reproduced"]


class VerificationInvestigation(Investigation):
    builds_ahead = False

    @staticmethod
    def handles(scenario: PlannedScenario) -> bool:
        return scenario.verification is not None

    @property
    def _plan(self) -> Verification:
        assert self.scenario.verification
        return self.scenario.verification

    def claims(self) -> list[ClaimScope]:
        plan = self._plan
        searched = [one.environment for one in (*plan.stand_ins, *plan.versions, *plan.later, plan.newest) if one]
        return [
            ClaimScope(claim, list(dict.fromkeys([*claim.environments, *searched]))) for claim in self.scenario.claims
        ]

    def versions(self) -> list[Version]:
        return self._plan.versions

    def keeps_workers(self, evidence: Evidence) -> bool:
        """While every trial of one version fails and none of the other does. To clear one takes fresh workers."""
        claim = self.scenario.claims[0]
        bad, good = (
            [t.failure is None for t in evidence.every_trial(cell)] for cell in (claim.candidate, claim.baseline)
        )
        return not self.scenario.program.cold and bool(bad) and not any(bad) and all(good)

    def unobstructed(self, obstacles: Iterable[Obstacle]) -> PlannedScenario | None:
        """Without the good version, the bad one can still show the symptom."""
        claim = self.scenario.claims[0]
        judge = Judge(self.scenario, Evidence(), obstacles)
        others = (claim.candidate | {ENVIRONMENT: one.environment} for one in self._plan.stand_ins)
        blocked = all(judge.obstacle(claim, cell) for cell in (claim.candidate, *others))
        return None if blocked or self._plan.blocking_needs else self.scenario

    def investigate(self, judge: Judge, locks: Mapping[str, Lock], results: Results) -> Results:
        attempt, decision, also_tried = settle(judge, Attempt(self._plan, self.scenario.claims))
        plan, (claim, *others) = attempt.plan, attempt.claims
        judged = [judge.result(claim, decision.comparison)]
        ran = decision.verdict != "not_run" or bool(decision.comparison.rounds)
        if plan.understood.symptom is None:
            judged += [judge.result(other, judge_symptom(judge, other, plan).comparison) for other in others]
            # A script that prints nothing has no output to compare, which leaves nothing open.
            judged = [one for one in judged if not (one.because and one.because.code == "no_output")]
            judged.sort(key=lambda one: (_MOST_TELLING.index(one.verdict), one.claim in ("time", "memory")))
        elif ran:
            judged = self._reconsidered(judge, attempt, judged[0], self._also_seen(judge, others, decision.final))
        claim = next(one for one in attempt.claims if one.name == judged[0].claim)
        search, good = None, plan.good
        if plan.versions and decision.final and good is None and judged[0].verdict in ("reproduced", "inconclusive"):
            search, good = StepBack(judge, claim, plan, judged[0]).search(locks)
            judged[0] = search.ends if search else judged[0]
        elif plan.versions and good and judged[0].verdict == "reproduced":
            later = plan.versions[[version.label for version in plan.versions].index(good) :]
            claim = claim.model_copy(update={"margin": SEARCH_MARGIN}) if claim.metric == FAILED else claim
            over = Bisection(package=plan.understood.package, versions=later, good=good, bad=plan.bad, claim=claim)
            search = bisect(judge, over, locks).model_copy(update={"ends": judged[0]})
        if (because := judged[0].because) and "problem" in because.data and not plan.given:
            judged[0] = judged[0].model_copy(
                update=wording.stated_of_report(because, plan.understood.package, good, plan.bad)
            )
        answer = _answer(judge, attempt, judged, good).model_copy(update={"also_tried": also_tried})
        if plan.newest and decision.final:
            answer = with_newest(judge, attempt, claim, answer, plan.newest)
            case = replace(verified(judge, claim, plan, judged[0]), newest=answer.newest)
            if answer.verdict == "not_reproduced" and (doubt := doubt_about(case)):
                judged[0] = wording.withdrawn(judged[0], doubt)
                answer = answer.model_copy(update={"verdict": "inconclusive"} | wording.stated(doubt))
        judged[0] = judged[0] if search else with_its_cells(judged[0])
        return results.model_copy(update={"claims": judged, "bisection": search, "verification": answer})

    def _also_seen(self, judge: Judge, watched: list[PlannedClaim], finished: bool) -> list[ClaimResult]:
        """One that seems to differ may ask for a few rounds of its own, but not of a script that hangs."""
        trials = (trial for claim in watched[:1] for trial in judge.evidence.trials(claim.candidate).values())
        is_cheap = finished and not any(trial.failure and trial.failure.kind == "timeout" for trial in trials)
        seen = []
        for claim in watched:
            decision = judge.so_far(judge.comparator(claim), claim.baseline, claim.candidate, sampling_of(judge, claim))
            found = decision.comparison
            if decision.verdict == "reproduced":
                seen.append(judge.result(claim, found))
            elif is_cheap and not decision.final and found.effect is not None and found.effect > found.threshold:
                judge.want(claim, claim.baseline, claim.candidate)
        return seen

    def _reconsidered(
        self, judge: Judge, attempt: Attempt, lead: ClaimResult, seen: list[ClaimResult]
    ) -> list[ClaimResult]:
        """A report's words may fit two symptoms, and reporters call a wrong result a failure, and the reverse."""
        report = self._plan.understood
        meant = next((one for one in seen if one.claim in report.other_symptoms), None)
        is_named = {"failure": report.fails_with, "warning": report.warns_with}.get(lead.claim)
        if meant and lead.verdict != "reproduced" and not is_named:
            return [meant, *(one for one in seen if one is not meant)]
        other = next((one for one in seen if {one.claim, lead.claim} == {"failure", "output"}), None)
        if other is None or report.origins["symptom"].flag:
            return [lead, *seen]
        trials = judge.evidence.trials(lead.candidate_cell).values()
        if lead.verdict != "reproduced" and other.claim == "failure" and any(map(fails_own_check, trials)):
            return [other, *(one for one in seen if one is not other)]
        case = replace(verified(judge, attempt.claim, attempt.plan, lead), other=other.claim)
        if lead.verdict == "not_reproduced" and (doubt := doubt_about(case)):
            lead = wording.withdrawn(lead, doubt)
        return [lead, *seen]


def _answer(judge: Judge, attempt: Attempt, judged: list[ClaimResult], good: str | None) -> Answer:
    plan, lead = attempt.plan, judged[0]
    report, is_reproduced = plan.understood, lead.verdict == "reproduced"
    seen = sighting(judge, attempt.claim, plan) if is_reproduced else None
    if by_version := is_reproduced and lead.baseline_cell != lead.candidate_cell and lead.effect is not None:
        seen = seen if seen and seen.symptom == lead.claim and not seen.good_count else None
    reference = reference_in(lead)
    against = reference.against if reference else seen and seen.against
    if by_version or (seen and seen.good_trials and not seen.good_count):
        against = "version"
    differs = any(remark.code == "differs_from_reference" for remark in lead.remarks)
    symptom = seen.symptom if seen else "output" if differs else lead.claim
    stand_in = lead.stand_in_reason or (plan.guessed_build if lead.verdict == "not_reproduced" else None)
    return Answer.model_validate(
        {
            "verdict": lead.verdict,
            "symptom": symptom if report.symptom or is_reproduced else None,
            "package": report.package,
            "good": None if seen and seen.good_count else good,
            "bad": plan.bad,
            "against": against,
            "accuracy": lead.accuracy,
            "sighting": seen,
            "script_name": lead.candidate_cell.get(SCRIPT, REPORTED_SCRIPT),
            "given": plan.given,
            "edits": report.edits,
            "script_by": report.script_by,
            "also_seen": [one.claim for one in judged[1:] if one.verdict == "reproduced"],
            "stand_in": stand_in is not None,
            "stand_in_reason": stand_in,
            "understood": report,
        }
        | {name: getattr(lead, name) for name in ("reason", "remedy", "because")}
    )
