"""A verdict on each claim that a scenario states, and the cause of each that is reproduced.

A cause is a smallest set of changes that is enough, shown by cells that mix the two sides.
This is the standard search for minimal sets by their transversals: find one smallest set, then ask whether the
changes are still enough once a member of every known set is left out. It assumes that adding a change to a set
that is enough leaves it enough; every set that it reports was itself measured.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from repro.analysis.accuracy import with_accuracy
from repro.analysis.comparisons import Comparator
from repro.analysis.investigations.base import ClaimScope, Investigation
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.analysis.statistics.intervals import FIRST_LOOK, Sampling
from repro.analysis.verdicts import Decision
from repro.model.lock import Lock
from repro.model.matrix import Cell
from repro.model.plan import PlannedClaim, PlannedScenario
from repro.model.results import ClaimResult, Comparison, MixedCell, Results
from repro.model.run import Obstacle
from repro.model.units import Margin

Changes = frozenset[str]
Answer = Literal["enough", "not_enough", "unknown", "pending"]


@dataclass
class Found:
    causes: list[Changes] = field(default_factory=list)
    unreduced: list[Changes] = field(default_factory=list)
    """Enough, but some smaller set could not be judged."""
    complete: bool = False
    """Without these sets, what is left was shown not to be enough."""
    pending: bool = False


class _Pending(Exception):
    pass


def find_causes(changes: Changes, ask: Callable[[Changes], Answer]) -> Found:
    """`changes` as a whole is known to be enough."""

    def answers(sets: Iterable[Changes]) -> list[Answer]:
        """Sets that are asked about together share their rounds."""
        given: list[Answer] = ["not_enough" if not s else "enough" if s == changes else ask(s) for s in sets]
        if "pending" in given:
            raise _Pending
        return given

    found = Found()
    try:
        singles = [frozenset([change]) for change in sorted(changes)]
        found.causes = [single for single in singles if ask(single) == "enough"]
        # A cause shows in fewer rounds than another change takes to clear, so the rest need not wait for those.
        answers([*singles, changes.difference(*found.causes)])
        while True:
            rests = [changes - left_out for left_out in _transversals(found.causes + found.unreduced)]
            given = answers(rests)
            if "enough" not in given:
                found.complete = "unknown" not in given
                return found
            smallest, certain = _shrink(rests[given.index("enough")], answers)
            (found.causes if certain else found.unreduced).append(smallest)
    except _Pending:
        found.pending = True
        return found


def _shrink(enough: Changes, answers: Callable[[Iterable[Changes]], list[Answer]]) -> tuple[Changes, bool]:
    """A smallest subset that is still enough, and whether it is certainly smallest."""
    while True:
        members = sorted(enough)
        without = dict(zip(members, answers(enough - {member} for member in members), strict=True))
        spare = [member for member in members if without[member] == "enough"]
        if not spare:
            return enough, "unknown" not in without.values()
        needed = enough - set(spare)
        if answers([needed]) == ["enough"]:
            # Each of these was needed in the larger set, so it is needed here.
            if all(without[member] == "not_enough" for member in needed):
                return needed, True
            enough = needed
        else:
            enough -= {spare[0]}


def _transversals(sets: list[Changes]) -> list[Changes]:
    """Each smallest set that holds a member of every given set."""
    hitting: set[Changes] = {frozenset()}
    for members in sets:
        grown = {h if h & members else h | {member} for h in hitting for member in members}
        hitting = {h for h in grown if not any(other < h for other in grown)}
    return sorted(hitting, key=sorted)


CELLS_PER_FACTOR = 8
_ANSWERS: dict[str | None, Answer] = {"reproduced": "enough", "not_reproduced": "not_enough", None: "pending"}


def mixed_cell(claim: PlannedClaim, changes: Changes) -> Cell:
    kept = {factor: value for factor, value in claim.baseline.items() if factor not in changes}
    return kept | {factor: value for factor, value in claim.candidate.items() if factor in changes}


def explain(judge: Judge, claim: PlannedClaim, whole: Comparison) -> dict[str, Any]:
    """The cause fields of a reproduced claim's result."""
    changes = claim.changes
    if len(changes) == 1:
        return {"causes": [sorted(changes)]}
    if not claim.causes:
        return {"cause_notes": ["The cause search is turned off for this claim."]}
    most = min(2 ** len(changes) - 2, CELLS_PER_FACTOR * len(changes))
    sampling = Sampling(judge.scenario.family * most, judge.scenario.rounds)
    judge = judge.seeing(claim)
    comparator = judge.comparator(claim)
    if judge.scenario.method == 1:
        sampling = replace(sampling, to_clear=FIRST_LOOK)
    else:
        comparator = comparator.narrowed(judge.evidence, whole)
    asked: dict[Changes, Decision] = {}

    def ask(subset: Changes) -> Answer:
        if subset not in asked:
            if len(asked) == most:
                return "unknown"
            asked[subset] = judge.compare_with(comparator, claim.baseline, mixed_cell(claim, subset), sampling)
        return _ANSWERS.get(asked[subset].verdict, "unknown")

    found = find_causes(changes, ask)
    notes = _unsettled(found, asked)
    if found.pending and found.causes:
        # _cleared will need these two cells' rounds, and now they cost no extra workers.
        involved = mixed_cell(claim, frozenset().union(*found.causes))
        if involved != claim.candidate:
            judge.compare_with(_as_addition(comparator, whole), involved, claim.candidate, sampling)
    elif found.pending:
        judge.want(claim, claim.candidate)
    elif not found.complete and len(asked) == most < 2 ** len(changes) - 2:
        notes.append(f"The search stopped at its limit of {most} mixed cells; there may be more causes.")
    cleared = _cleared(judge, _as_addition(comparator, whole), found, asked, sampling, notes)
    return {
        "causes": sorted((sorted(cause) for cause in found.causes), key=lambda cause: (len(cause), cause)),
        "cleared": cleared,
        "mixed": [
            MixedCell(**dict(decision.comparison), changes=sorted(subset), cell=mixed_cell(claim, subset))
            for subset, decision in asked.items()
        ],
        "cause_notes": notes,
    }


def _as_addition(comparator: Comparator, whole: Comparison) -> Comparator:
    """An absolute margin suits the baseline's level. Beside a far larger effect, a tenth of that is the margin."""
    margin = comparator.claim.margin
    if margin.relative:
        return comparator
    return comparator.with_claim(margin=Margin(amount=max(margin.amount, abs(whole.effect or 0) / 10), relative=False))


def _named(changes: Changes) -> str:
    return " and ".join(sorted(changes))


def _unsettled(found: Found, asked: dict[Changes, Decision]) -> list[str]:
    notes = [
        f"Changing {_named(enough)} is enough, but a smaller set could not be judged." for enough in found.unreduced
    ]
    for subset, decision in asked.items():
        if decision.verdict in ("not_run", "inconclusive"):
            state = "cannot run" if decision.verdict == "not_run" else "is inconclusive"
            notes.append(f"The cell that changes only {_named(subset)} {state}. {decision.comparison.reason}")
    if found.pending:
        notes.append("The run stopped before the cause search ended. Run again with --resume.")
    return notes


def _cleared(
    judge: Judge,
    comparator: Comparator,
    found: Found,
    asked: dict[Changes, Decision],
    sampling: Sampling,
    notes: list[str],
) -> list[str]:
    """A change is cleared if it is not enough alone, nor with all the others outside the causes, and adds nothing."""
    if not found.complete:
        return []
    claim = comparator.claim
    involved = frozenset().union(*found.causes, *found.unreduced)
    rest = claim.changes - involved
    if not rest:
        return []
    added = judge.compare_with(comparator, mixed_cell(claim, involved), claim.candidate, sampling)
    # Nothing can add to causes that already fail in every round.
    always_fails = (not comparator.graded and added.comparison.baseline == 1) or len(added.unable) == 2
    if added.verdict != "not_reproduced" and not always_fails:
        does = "makes it worse still" if added.verdict == "reproduced" else "was not shown to add nothing"
        notes.append(f"Changing {_named(rest)} is not enough alone, but {does}: not cleared.")
        return []
    alone = {change: asked.get(frozenset([change])) for change in rest}
    return sorted(change for change, decision in alone.items() if decision and decision.verdict == "not_reproduced")


def judge_claim(judge: Judge, claim: PlannedClaim) -> ClaimResult:
    sampling = Sampling(judge.scenario.family, claim.rounds or judge.scenario.rounds)
    decision = judge.compare(claim, claim.baseline, claim.candidate, sampling)
    causes = explain(judge, claim, decision.comparison) if decision.verdict == "reproduced" else {}
    return judge.result(claim, with_accuracy(judge, claim, decision.comparison), **causes)


class ClaimsInvestigation(Investigation):
    builds_ahead = True

    @staticmethod
    def handles(scenario: PlannedScenario) -> bool:
        return True

    def claims(self) -> list[ClaimScope]:
        return [ClaimScope(claim, claim.environments) for claim in self.scenario.claims]

    def unobstructed(self, obstacles: Iterable[Obstacle]) -> PlannedScenario | None:
        blocks = Judge(self.scenario, Evidence(), obstacles).obstacle
        claims = [c for c in self.scenario.claims if not (blocks(c, c.baseline) or blocks(c, c.candidate))]
        return self.scenario.model_copy(update={"claims": claims}) if claims else None

    def investigate(self, judge: Judge, locks: Mapping[str, Lock], results: Results) -> Results:
        claims = self.scenario.claims
        unmet = {claim.id for claim in claims if (one := judge.obstacle(claim, claim.candidate)) and one.claim}
        used = {name for claim in claims if claim.id not in unmet for name in claim.environments}

        def judge_of(claim: PlannedClaim) -> Judge:
            """Trials that other claims asked for say nothing of one whose requirements this machine does not meet."""
            return judge.on(Evidence()) if claim.id in unmet and used.issuperset(claim.environments) else judge

        judged = [judge_claim(judge_of(claim), claim) for claim in claims]
        return results.model_copy(update={"claims": [*results.claims, *judged]})
