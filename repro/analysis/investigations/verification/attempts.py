"""Let the trials choose among the readings of a report: each release that may stand for it, and each script."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from repro.analysis.failures import class_name, innermost
from repro.analysis.investigations.verification.symptom import sign_of
from repro.analysis.investigations.verification.verdict import judge_symptom
from repro.analysis.judge import Judge
from repro.analysis.verdicts import Decision
from repro.model.matrix import ENVIRONMENT, Cell, Verdict
from repro.model.plan import SCRIPT, PlannedClaim, Release, Verification
from repro.model.verification import script_name
from repro.model.versions import numbers

MOST_RESERVES = 3
_MOST_TELLING: list[Verdict | None] = ["not_reproduced", "inconclusive", "not_run"]
_ON_EVERY_RELEASE = ("needs_file", "needs_download", "needs_module")


@dataclass(frozen=True)
class Attempt:
    """The question, with one release and one script in the place of the likeliest."""

    plan: Verification
    claims: list[PlannedClaim]

    @property
    def claim(self) -> PlannedClaim:
        return self.claims[0]

    def on(self, release: Release) -> "Attempt":
        plan = self.plan.model_copy(update={"bad": release.label, "other_version": release.is_other})
        claims = [_moved(claim, {ENVIRONMENT: release.environment}, both=claim.is_alone) for claim in self.claims]
        titled = ((claim, claim.title and claim.title.replace(self.plan.label, plan.label, 1)) for claim in claims)
        return Attempt(plan, [one.model_copy(update={"stand_in": release.stand_in, "title": t}) for one, t in titled])

    def with_script(self, index: int) -> "Attempt":
        if not index:
            return self
        plan = self.plan.model_copy(update={"understood": self.plan.understood.with_script(index)})
        return Attempt(plan, [_moved(claim, {SCRIPT: script_name(index)}, both=True) for claim in self.claims])


def _moved(claim: PlannedClaim, change: Cell, *, both: bool) -> PlannedClaim:
    return claim.model_copy(
        update={"candidate": claim.candidate | change, "baseline": claim.baseline | (change if both else {})}
    )


def settle(judge: Judge, first: Attempt) -> tuple[Attempt, Decision, list[str]]:
    """The attempt that answers, its decision, and the other releases that were tried. Each waits for the one before."""
    tried: list[tuple[Attempt, Decision]] = []
    for release in _in_turn(judge, first):
        attempt, is_chosen = _choose_script(judge, release)
        # Until a script is chosen, its verdict asks for no trials.
        decision = judge_symptom(
            judge if is_chosen else Judge(judge.scenario, judge.evidence, judge.obstacles), attempt.claim, attempt.plan
        )
        tried.append((attempt, Decision(decision.comparison, decision.final and is_chosen, decision.unable)))
        because = decision.comparison.because
        if tried[-1][1].verdict in (None, "reproduced") or (because and because.code in _ON_EVERY_RELEASE):
            break
    else:
        tried.sort(key=lambda one: (-_MOST_TELLING.index(one[1].verdict), numbers(one[0].plan.bad)))
    *others, (attempt, decision) = tried
    return attempt, decision, [one.plan.bad for one, found in others if found.comparison.rounds]


def _in_turn(judge: Judge, first: Attempt) -> Iterator[Attempt]:
    """The stand-ins. Then, between two on which the script ends differently, the one in the middle."""
    tried = [first, *(first.on(one) for one in first.plan.stand_ins if not one.in_reserve)]
    yield from tried
    left = sorted((first.on(one) for one in first.plan.stand_ins if one.in_reserve), key=_order)
    for _ in range(MOST_RESERVES):
        endings = [(_order(one), _ending(judge, one)) for one in sorted(tried, key=_order)]
        changes = [(low, high) for (low, one), (high, other) in pairwise(endings) if one != other]
        gaps = ([one for one in left if low < _order(one) < high] for low, high in reversed(changes))
        if not (gap := next(filter(None, gaps), None)):
            return
        tried.append(left.pop(left.index(gap[len(gap) // 2])))
        yield tried[-1]


def _order(attempt: Attempt) -> tuple[int, ...]:
    return numbers(attempt.plan.bad)


def _ending(judge: Judge, attempt: Attempt) -> str | None:
    trial = judge.evidence.first(attempt.claim.candidate)
    return class_name(innermost(trial.failure)) if trial and trial.failure else None


def _choose_script(judge: Judge, attempt: Attempt) -> tuple[Attempt, bool]:
    """The first whose first trial shows the symptom, or else the likeliest. False while a trial is wanted."""
    report = attempt.plan.understood
    if not report.other_scripts or attempt.plan.blocking_needs:
        return attempt, True
    for one in map(attempt.with_script, range(len(report.scripts))):
        trial = judge.evidence.first(one.claim.candidate)
        if trial is None and not judge.obstacle(one.claim, one.claim.candidate):
            judge.want(one.claim, one.claim.candidate)
            return attempt, False
        if trial and sign_of(one.plan, judge.comparator(one.claim), trial):
            return one, True
    return attempt, True
