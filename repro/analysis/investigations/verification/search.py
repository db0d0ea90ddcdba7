"""Look for a good release where a report names none: ever further back, and then as any bisection does."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from repro.analysis.investigations.bisection.comparer import Pending, negated, settled
from repro.analysis.investigations.bisection.lineage import Lineage
from repro.analysis.investigations.bisection.result import concluded
from repro.analysis.investigations.bisection.search import Change, State, transition
from repro.analysis.investigations.verification.references import with_reference
from repro.analysis.investigations.verification.symptom import ends_cleanly, watch_for
from repro.analysis.investigations.verification.verdict import sampling_of, sighting
from repro.analysis.judge import Judge
from repro.analysis.verdicts import Decision
from repro.model.lock import Lock
from repro.model.matrix import ENVIRONMENT, Cell
from repro.model.plan import PlannedClaim, Verification
from repro.model.results import BisectionResult, ClaimResult, Transition, VersionResult
from repro.model.versions import series

MOST_SKIPPED = 3
"""Further back than this many series that cannot run the script, none will."""
FEWEST_TO_CLEAR = 5
CHANCES = 8
"""A release is good once it has gone this many times as long without the symptom as the bad one needed to show it."""
_STATES: dict[bool | None, State] = {True: "bad", False: "good", None: "skipped"}


class StepBack:
    """Versions are known by their place in the plan. `ends` is the verdict on the reported one alone."""

    def __init__(self, judge: Judge, claim: PlannedClaim, plan: Verification, ends: ClaimResult) -> None:
        self._judge, self._claim, self._plan, self._ends = judge, claim, plan, ends
        self._lineage = Lineage(plan.versions)
        self._bad = self._lineage.index[plan.bad]
        self._alone = ends.verdict == "reproduced"
        self._sign = sighting(judge, claim, plan)
        self._tried = {self._bad: VersionResult(version=plan.bad, state="bad", rounds=ends.rounds)}

    def search(self, locks: Mapping[str, Lock]) -> tuple[BisectionResult | None, str | None]:
        """What was found, and the good release. There is no search unless another release could tell more."""
        judge, claim, ends, versions = self._judge, self._claim, self._ends, self._plan.versions
        if not (self._alone or (ends.because and ends.because.code in ("nothing_to_compare", "output_not_as_shown"))):
            return None, None
        good, steps, finished = None, list[Transition](), False
        with suppress(Pending):
            if (good := self._go_back()) is not None:
                steps.append(self._first(good, self._bad, "broke", locks))
            if self._is_bad(len(versions) - 1) is False:
                steps.append(self._first(self._bad, len(versions) - 1, "fixed", locks))
            finished = True
        label, opening = next((step.before for step in steps if step.change == "broke"), None), []
        if good is not None and not self._alone:
            label, claim = versions[good].label, claim.model_copy(update={"baseline": self._cell(good)})
            ends = judge.result(claim, self._against_bad(good).comparison)
        elif good is None and finished:
            oldest = versions[min(number for number, one in self._tried.items() if one.state == "bad")].label
            opening = [f"No earlier good release was found; the oldest bad one that was tried is {oldest}."]
        states = [self._tried.get(n) or VersionResult(version=v.label, state="untried") for n, v in enumerate(versions)]
        found = concluded(
            self._plan.understood.package,
            ends,
            states,
            steps,
            good=label or "",
            opening=opening,
            finished=finished,
            environments=sum(bool(one.rounds) for one in states),
        )
        return found, label

    def _go_back(self) -> int | None:
        """The release just before, and then the last release of the series 1, 2, 4, ... back."""
        earlier = enumerate(self._plan.versions[: self._bad])
        lasts = sorted({series(version.label): number for number, version in earlier}.values(), reverse=True)
        steps = [0, *(2**power for power in range(len(lasts).bit_length())), len(lasts) - 1]
        skipped = 0
        for number in dict.fromkeys(lasts[step] for step in steps if 0 <= step < len(lasts)):
            if (is_bad := self._is_bad(number)) is False:
                return number
            if (skipped := skipped + (is_bad is None)) >= MOST_SKIPPED:
                break
        return None

    def _first(self, near: int, far: int, change: Change, locks: Mapping[str, Lock]) -> Transition:
        """The versions that have trials already narrow the range before it is halved."""

        def has(number: int) -> bool | None:
            return self._is_bad(number) if change == "broke" else negated(self._is_bad(number))

        known = {n: has(n) for n in range(near + 1, far) if self._judge.evidence.trials(self._cell(n))}
        far = min((number for number in known if known[number]), default=far)
        near = max((number for number in known if known[number] is False and number < far), default=near)
        return transition(self._lineage, self._lineage.first_with(near, far, has), change, locks)

    def _cell(self, number: int) -> Cell:
        return self._claim.candidate | {ENVIRONMENT: self._plan.versions[number].environment}

    def _is_bad(self, number: int) -> bool | None:
        """None for a version that cannot be judged."""
        if number not in self._tried:
            trials = self._judge.evidence.trials(self._cell(number)).values()
            decision = self._by_itself(number) if self._alone else self._against_bad(number)
            is_bad, found = settled(decision) if self._alone else negated(settled(decision)), decision.comparison
            is_clean = trials and all(ends_cleanly(trial, self._plan.understood, self._sign) for trial in trials)
            if self._alone and is_bad is None and is_clean:
                is_bad = False
            self._tried[number] = VersionResult(
                version=self._plan.versions[number].label,
                state=_STATES[is_bad],
                value=found.baseline,
                rounds=len(trials) if self._alone else found.rounds,
                reason=found.reason or (" ".join(found.notes) if self._alone else None),
            )
        return {"bad": True, "good": False}.get(self._tried[number].state)

    def _by_itself(self, number: int) -> Decision:
        judge, plan = self._judge, self._plan
        watch = watch_for(plan, judge.comparator(self._claim))
        on_bad = list(map(watch.shows, judge.evidence.trials(self._claim.candidate).values()))[: plan.rounds_alone]
        if 1 not in on_bad:  # Only eager mode or the CPU told that the result is wrong.
            cell, few = self._cell(number), plan.model_copy(update={"rounds_alone": FEWEST_TO_CLEAR})
            claim = self._claim.model_copy(update={"baseline": cell, "candidate": cell})
            return with_reference(judge, claim, few, lambda judge, *_: judge.alone(claim, cell, FEWEST_TO_CLEAR, watch))
        budget = max(
            FEWEST_TO_CLEAR, CHANCES * len(on_bad) // on_bad.count(1.0), plan.rounds_alone * watch.intermittent
        )
        return judge.alone(self._claim, self._cell(number), budget, replace(watch, intermittent=False))

    def _against_bad(self, number: int) -> Decision:
        """Whether the reported version is worse than this one, which is then good."""
        judge, claim = self._judge, self._claim
        return judge.compare(claim, self._cell(number), claim.candidate, sampling_of(judge, claim))
