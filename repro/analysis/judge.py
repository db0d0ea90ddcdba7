"""Compares cells on the evidence so far, and remembers which trials the open comparisons want next."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace

from repro.analysis.checks import checked, doubt_about
from repro.analysis.comparisons import Comparator, comparator_of
from repro.analysis.comparisons.base import Case, Compared
from repro.analysis.comparisons.rate import FailureComparator
from repro.analysis.doubts import traced_cells, unreached_lines
from repro.analysis.load import notes_on_load
from repro.analysis.observations import Evidence
from repro.analysis.statistics.intervals import ROUNDS_TO_CLEAR, Sampling
from repro.analysis.swallowed import traces_as_trials
from repro.analysis.verdicts import SIDES, Decision, Watch, judge_alone, judge_rounds, without_figures
from repro.analysis.wording import with_remarks, withdrawn
from repro.model.matrix import Cell
from repro.model.plan import PlannedClaim, PlannedScenario, cell_id, environment_of
from repro.model.reach import TRACE, traced
from repro.model.reasons import Reason, reason
from repro.model.results import ClaimResult, Comparison
from repro.model.run import Obstacle, Trial


def _weight(decision: Decision) -> tuple[int, float]:
    """One part that is reproduced decides. A claim is not reproduced only if none of its parts is left open."""
    order = ("not_reproduced", "not_run", "inconclusive", None, "reproduced")
    return order.index(decision.verdict), decision.comparison.effect or 0


class Judge:
    def __init__(self, scenario: PlannedScenario, evidence: Evidence, obstacles: Iterable[Obstacle]) -> None:
        self.scenario = scenario
        self.evidence = evidence
        self._obstacles = {
            (obstacle.claim, obstacle.environment): obstacle
            for obstacle in obstacles
            if obstacle.scenario in (None, scenario.name) and obstacle.part in (None, scenario.part)
        }
        self._open: list[tuple[PlannedClaim, Cell]] = []
        self._traces_only = False

    @property
    def obstacles(self) -> list[Obstacle]:
        return list(self._obstacles.values())

    def on(self, evidence: Evidence) -> "Judge":
        """A judge of other evidence, such as one test's. The trials that it wants are wanted by this one."""
        other = copy(self)
        other.evidence, evidence.traces = evidence, self.evidence.traces
        return other

    def seeing(self, claim: PlannedClaim) -> "Judge":
        """A judge that can see the claim's failure. If the program catches that in silence, its trials are traced."""
        comparator = self.comparator(claim)
        if self._traces_only or not self.evidence.traces or not isinstance(comparator, FailureComparator):
            return self
        other = self.on(traces_as_trials(self.evidence))
        other._traces_only = True
        sides = (claim.candidate, claim.baseline)[:: -1 if self.scenario.fix == claim.candidate else 1]
        seen, seen_in_traces = (comparator.only_survived_by(one.evidence, *sides) for one in (self, other))
        return other if seen_in_traces and not seen else self

    def obstacle(self, claim: PlannedClaim, cell: Cell) -> Obstacle | None:
        keys = ((of, where) for of in (claim.id, None) for where in (None, environment_of(cell)))
        return next((self._obstacles[key] for key in keys if key in self._obstacles), None) if self._obstacles else None

    def comparator(self, claim: PlannedClaim) -> Comparator:
        return comparator_of(claim, self.scenario.method)

    def compare(self, claim: PlannedClaim, baseline: Cell, candidate: Cell, sampling: Sampling) -> Decision:
        """On the claim's terms. An open comparison asks for another round of both cells."""
        if claim.is_alone and baseline == candidate:
            return self.alone(claim, candidate, sampling.budget, Watch(self.comparator(claim).value))
        return self.seeing(claim).compare_with(self.comparator(claim), baseline, candidate, sampling)

    def alone(self, claim: PlannedClaim, cell: Cell, budget: int, watch: Watch) -> Decision:
        """Whether it happens in this one cell. While that is open, it asks for another trial."""
        traces = traces_as_trials(self.evidence).every_trial(cell)
        caught = [trial for trial in traces if trial.swallowed and not trial.failure and claim.fails_with]
        trials = [*(trial for trial in caught if watch.shows(trial) == 1), *self.evidence.trials(cell).values()]
        decision = judge_alone(claim, trials, watch, budget, self.scenario.timeout)
        found = decision.comparison
        if decision.verdict == "not_reproduced" and (
            doubt := doubt_about(Case(self.scenario, self.evidence, cell, cell))
        ):
            return Decision(withdrawn(found, doubt), True)
        if not decision.final and (obstacle := self.obstacle(claim, cell)):
            return Decision(without_figures(claim, "not_run", obstacle.because, found.rounds), True)
        if not decision.final:
            self.want(claim, cell)
        return self._once_traced(claim, cell, cell, decision)

    def compare_with(self, comparator: Comparator, baseline: Cell, candidate: Cell, sampling: Sampling) -> Decision:
        decision = self.so_far(comparator, baseline, candidate, sampling)
        if not decision.final:
            rests = comparator.baseline_may_rest(self.evidence, baseline, candidate)
            if rests and self.scenario.verification:  # The other symptoms are watched in these rounds.
                rests = len(self.evidence.comparable(baseline)) >= ROUNDS_TO_CLEAR
            self.want(comparator.claim, *([candidate] if rests else [baseline, candidate]))
        return self._once_traced(comparator.claim, baseline, candidate, decision)

    def _once_traced(self, claim: PlannedClaim, baseline: Cell, candidate: Cell, decision: Decision) -> Decision:
        case, comparator = Case(self.scenario, self.evidence, baseline, candidate), self.comparator(claim)
        is_same = decision.verdict == "not_reproduced"
        # The baseline may catch in silence what the candidate logs.
        may_be_ordinary = (
            decision.verdict == "reproduced"
            and isinstance(comparator, FailureComparator)
            and comparator.only_survived_by(self.evidence, candidate, baseline)
        )
        if (is_same or may_be_ordinary) and self._wants_traces(claim, case):
            return Decision(withdrawn(decision.comparison, reason("not_traced")), False)
        if not is_same:
            return decision
        return replace(decision, comparison=with_remarks(decision.comparison, *unreached_lines(case)))

    def _wants_traces(self, claim: PlannedClaim, case: Case) -> bool:
        """Both sides are traced in one round, so that each can meet what the other leaves behind."""
        cells = traced_cells(case)
        if is_open := any(cell_id(cell) not in self.evidence.traces for cell in cells):
            self.want(claim.model_copy(update={"test": None}), *cells)
        return is_open

    def own_traces(self, claim: PlannedClaim, cell: Cell) -> list[Trial]:
        """Only a traced trial sees an exception that the program catches. One is asked for if there is none."""
        found = self.evidence.traces.get(cell_id(traced(cell, cell)), [])
        if not found:
            self.want(claim, traced(cell, cell))
        return found

    def doubt(self, claim: PlannedClaim, baseline: Cell, candidate: Cell) -> Reason | None:
        """Why equal outcomes of two cells would say nothing, whatever is compared."""
        case = Case(self.scenario, self.evidence, baseline, candidate)
        return doubt_about(case) or (reason("not_traced") if self._wants_traces(claim, case) else None)

    def so_far(self, comparator: Comparator, baseline: Cell, candidate: Cell, sampling: Sampling) -> Decision:
        """What the trials show, without asking for more."""
        parts = comparator.parts(self.evidence, baseline, candidate, self.scenario.program)
        shared = sampling if len(parts) == 1 else replace(sampling, family=sampling.family * len(parts))
        return max((self._of_part(part, baseline, candidate, shared) for part in parts), key=_weight)

    def _of_part(self, part: Comparator, baseline: Cell, candidate: Cell, sampling: Sampling) -> Decision:
        decision = self._decide(part, baseline, candidate, sampling)
        if part.unit is None and part.measured is None:
            return decision
        found = decision.comparison.model_copy(update={"unit": part.unit, "measured": part.measured})
        return replace(decision, comparison=found)

    def _decide(self, comparator: Comparator, baseline: Cell, candidate: Cell, sampling: Sampling) -> Decision:
        rounds = comparator.observe(self.evidence, baseline, candidate)
        decision = judge_rounds(comparator, rounds, sampling)
        case = Compared(self.scenario, self.evidence, baseline, candidate, comparator, rounds, decision.comparison)
        if decision.verdict in ("reproduced", "not_reproduced"):
            return Decision(checked(case), True)
        if decision.final:
            return replace(decision, comparison=with_remarks(decision.comparison, *notes_on_load(case)))
        blocked = [self.obstacle(comparator.claim, cell) for cell in (baseline, candidate)]
        if obstacle := blocked[0] or blocked[1]:
            unable = tuple(side for side, one in zip(SIDES, blocked, strict=True) if one)
            return Decision(
                without_figures(comparator.claim, "not_run", obstacle.because, len(rounds.pairs)), True, unable
            )
        return decision

    def want(self, claim: PlannedClaim, *cells: Cell) -> None:
        for cell in cells:
            against = claim.candidate if cell == claim.baseline else claim.baseline
            self._open.append((claim, traced(cell, against) if self._traces_only and TRACE not in cell else cell))

    def open_cells(self) -> list[tuple[PlannedClaim, Cell]]:
        return list({(claim.id, cell_id(cell)): (claim, cell) for claim, cell in self._open}.values())

    def result(self, claim: PlannedClaim, comparison: Comparison, **more: object) -> ClaimResult:
        comparator = self.comparator(claim)
        trials = [
            trial for cell in (claim.baseline, claim.candidate) for trial in comparator.trials(self.evidence, cell)
        ]
        # A trial that died before it reached the GPU names only the processor.
        trials = [trial for trial in trials if trial.ran_on.gpus] or trials
        machines = sorted({trial.ran_on.machine for trial in trials})
        return ClaimResult.model_validate(
            dict(comparison)
            | {
                "scenario": self.scenario.name,
                "part": self.scenario.part,
                "claim": claim.name,
                "title": claim.title,
                "across": claim.across,
                "stand_in": claim.stand_in is not None,
                "stand_in_reason": claim.stand_in,
                "machine": " and ".join(machines) or None,
                "metric": claim.metric,
                "better": claim.better,
                "baseline_cell": claim.baseline,
                "candidate_cell": claim.candidate,
                "advice": claim.advice if comparison.verdict == "reproduced" else None,
                "expect": claim.expect,
                "details": comparator.details(self.evidence, claim.baseline, claim.candidate),
            }
            | more
        )
