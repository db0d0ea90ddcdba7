"""Which of a reproduced claim's changes cause it, by cells that mix its two sides."""

from dataclasses import replace
from typing import Any

from repro.analysis.comparisons import Comparator
from repro.analysis.investigations.claims.sufficient import Answer, Changes, Found, find_causes
from repro.analysis.judge import Judge
from repro.analysis.statistics.intervals import FIRST_LOOK, Sampling
from repro.analysis.verdicts import Decision
from repro.model.matrix import Cell
from repro.model.plan import PlannedClaim
from repro.model.results import Comparison, MixedCell
from repro.model.units import Margin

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
