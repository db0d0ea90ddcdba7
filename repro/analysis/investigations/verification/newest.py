"""Whether the newest release still has what a report says, and if not, which release is the first without it."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from repro.analysis.failures import class_name, innermost
from repro.analysis.investigations.bisection.comparer import Pending
from repro.analysis.investigations.bisection.lineage import Lineage, Step
from repro.analysis.investigations.verification.attempts import Attempt
from repro.analysis.investigations.verification.search import MOST_SKIPPED
from repro.analysis.investigations.verification.symptom import MISFITS, ends_cleanly, own_line, watch_for
from repro.analysis.investigations.verification.verdict import judge_symptom, sighting
from repro.analysis.judge import Judge
from repro.analysis.observations import Observation, unfinished
from repro.model.plan import PlannedClaim, Release, Verification, Version, environment_of
from repro.model.verification import Answer, Newest
from repro.model.versions import numbers

ROUNDS_IF_SURE = 3
"""Whatever a symptom's rate, it comes this often in a row on one release and never on another in 1 run of 64."""
ROUNDS_IF_UNSURE = 10


def with_newest(judge: Judge, attempt: Attempt, claim: PlannedClaim, answer: Answer, newest: Release) -> Answer:
    releases = _LaterReleases(judge, attempt, claim, answer)
    later = [one for one in attempt.plan.later if numbers(one.label) > numbers(answer.bad)]
    line = [Version(label=answer.bad, environment=environment_of(claim.candidate)), *later]
    found: dict[str, object] = {"newest": Newest(version=newest.label, state="unknown")}
    with suppress(Pending):
        if (good := releases.is_good(newest)) is not None:
            found["newest"] = Newest(version=newest.label, state="good" if good else "bad")
        if good and later and answer.verdict == "reproduced":
            step = _first_good(line, releases.seems_good)
            if not releases.is_good(line[step.to]):
                step = _first_good(line, releases.is_good)
            found |= {"fixed_in": line[step.to].label, "unjudged": Lineage(line).unjudged(step)}
    return answer.model_copy(update=found)


def _first_good(line: Sequence[Version], is_good: Callable[[Version], bool | None]) -> Step:
    """Each release that cannot be judged costs an environment and narrows nothing, so only a few are tried."""
    answers: list[bool | None] = []

    def has(number: int) -> bool | None:
        answers.append(is_good(line[number]) if answers.count(None) < MOST_SKIPPED else None)
        return answers[-1]

    return Lineage(line).first_with(0, len(line) - 1, has)


class _LaterReleases:
    """Its methods give None for a release that cannot be judged, and raise Pending."""

    def __init__(self, judge: Judge, attempt: Attempt, claim: PlannedClaim, answer: Answer) -> None:
        self._judge, self._answer, plan = judge, answer, attempt.plan
        is_alone = answer.sighting is not None or not plan.good
        # What kept the verdict from speaking for the reporter's machine does not keep it from speaking for this one.
        here = plan.understood.model_copy(update={"doubts": [], "platform": None, "good_assumed": False})
        if answer.sighting and answer.sighting.symptom != "output" and here.symptom in ("failure", None):
            # The trials have settled what the report means, so a result that differs from eager's is another bug.
            here = here.model_copy(update={"symptom": "failure", "other_symptoms": []})
        self._bad = Attempt(
            plan.model_copy(update={"understood": here, "good": None if is_alone else plan.good}),
            [claim.model_copy(update={"baseline": claim.candidate}) if is_alone else claim],
        )

    def seems_good(self, release: Release | Version) -> bool | None:
        """One trial steers the search, where the symptom is sure.

        The script passes on the newest release. So one on which it fails as before, in other words, lacks the fix.
        """
        there = self._on(release)
        seen = self._seen(there, 1)
        if seen and all(one == 0 for one in seen) and self._is_sure():
            return True
        if self._endings(there) & self._endings(self._bad):
            return False
        return self.is_good(release)

    def is_good(self, release: Release | Version) -> bool | None:
        """It is good only if the script was shown to have the symptom, and there no longer has it."""
        judge, there, sign = self._judge, self._on(release), self._answer.sighting
        if sign and 1 not in self._seen(there, 1):
            there = Attempt(self._to_clear(there.plan), there.claims)
        decision = judge_symptom(judge, there.claim, there.plan)
        if decision.verdict == "reproduced" and not self._is_another_symptom(there):
            return False
        if not decision.final:
            raise Pending
        trials = judge.evidence.trials(there.claim.candidate).values()
        passes_own_check = sign and sign.against == "script" and not any(map(unfinished, trials))
        is_clear = decision.verdict == "not_reproduced" or (
            trials and (passes_own_check or all(ends_cleanly(trial, there.plan.understood) for trial in trials))
        )
        return True if is_clear and self._answer.verdict in ("reproduced", "not_reproduced") else None

    def _to_clear(self, plan: Verification) -> Verification:
        if not self._is_sure():
            return plan.model_copy(update={"rounds_alone": max(ROUNDS_IF_UNSURE, plan.rounds_alone)})
        steady = plan.understood.model_copy(update={"intermittent": False})
        return plan.model_copy(update={"rounds_alone": ROUNDS_IF_SURE, "understood": steady})

    def _on(self, release: Release | Version) -> Attempt:
        return self._bad.on(Release(label=release.label, environment=release.environment))

    def _seen(self, attempt: Attempt, fewest: int) -> list[Observation]:
        """What each trial of a release showed."""
        judge, claim = self._judge, attempt.claim
        trials = judge.evidence.trials(claim.candidate).values()
        if len(trials) < fewest and not judge.obstacle(claim, claim.candidate):
            judge.want(claim, claim.candidate)
            raise Pending
        return list(map(watch_for(attempt.plan, judge.comparator(claim)).shows, trials))

    def _is_sure(self) -> bool:
        """Whether every trial of the bad release shows it, whatever the report says of how often it comes."""
        seen = (one for fewest in range(1, ROUNDS_IF_SURE + 1) for one in self._seen(self._bad, fewest))
        return self._answer.sighting is not None and all(one == 1 for one in seen)

    def _endings(self, attempt: Attempt) -> set[tuple[str, int | None]]:
        """The class of each exception that ended a trial, and the script's line."""
        failures = (trial.failure for trial in self._judge.evidence.trials(attempt.claim.candidate).values())
        return {(class_name(innermost(one)), own_line(one)) for one in failures if one and one.kind == "exception"}

    def _is_another_symptom(self, there: Attempt) -> bool:
        """An exception that the report does not quote is the bug only if the bad release ends in the same way."""
        seen, sign = self._answer.sighting, sighting(self._judge, there.claim, there.plan)
        if sign is None or there.plan.understood.fails_with:
            return False
        if sign.code == "catches":
            return seen is not None and seen.code != "catches"
        is_unquoted = sign.code in ("fails", "check_fails") and sign.against != "shown"
        new = self._endings(there) - self._endings(self._bad) if is_unquoted else ()
        return any(self._answer.verdict == "reproduced" or name in MISFITS for name, _ in new)
