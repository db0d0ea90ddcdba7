"""What every way to compare two sides offers to the rest of the analysis."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

from pydantic import JsonValue

from repro.analysis.observations import Evidence, NoValue, Observation, Pair
from repro.analysis.statistics.effects import Effect
from repro.analysis.statistics.intervals import Estimate, Sampling
from repro.model.matrix import Cell
from repro.model.plan import PlannedClaim, PlannedScenario, Program
from repro.model.reasons import Reason
from repro.model.results import Comparison, Unit
from repro.model.run import Trial


@dataclass(frozen=True)
class Rounds:
    """What the trials of two cells showed."""

    pairs: list[Pair]
    """One for each round that ran both, in order."""
    unpaired: list[Observation] = field(default_factory=list)
    """The candidate's other trials. A failure among them still rules out `not_reproduced`."""
    remarks: list[Reason] = field(default_factory=list)
    passed_over: Reason | None = None
    """A difference that the trials printed, and that the pairs do not hold."""
    of_baseline: int | None = None
    """How many of the pairs the baseline ran in, if it rested in the later ones."""


def paired(value: Callable[[Trial], Observation], evidence: Evidence, baseline: Cell, candidate: Cell) -> Rounds:
    shared = {number: (b[0], c[0]) for number, b, c in evidence.shared_rounds(baseline, candidate)}
    others = [t for n, repeats in evidence.repeats(candidate).items() for t in repeats[1 if n in shared else 0 :]]
    return Rounds([(value(b), value(c)) for b, c in shared.values()], list(map(value, others)))


class Comparator(Protocol):
    """Turns trials into one observation for each side and round, and those into an effect with its interval.

    Most kinds extend `NumberComparator` or `RateComparator`, and override only `value`, or `observe` if a round
    cannot be judged without the others.
    """

    claim: PlannedClaim
    graded: ClassVar[bool]
    """Whether something that is already worse can get worse again."""

    unit: Unit | None = None
    measured: str | None = None
    """What tells it from the other `parts` of its claim."""
    smallest: float = 0
    """A smaller difference in its unit is none."""

    def __init__(self, claim: PlannedClaim) -> None:
        self.claim = claim

    @staticmethod
    def handles(claim: PlannedClaim) -> bool: ...

    # Which trials it needs

    def trials(self, evidence: Evidence, cell: Cell) -> list[Trial]:
        """Every trial that stands behind the observations of `cell`."""
        return evidence.every_trial(cell)

    def next_trial(self, evidence: Evidence, cell: Cell, number: int) -> Cell | None:
        """The cell that round `number` must run next in order to observe `cell`; None when it has all."""
        return None if number in evidence.repeats(cell) else cell

    def baseline_may_rest(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> bool:
        """Whether another trial of the baseline could not change the verdict."""
        return False

    @property
    def gains_from_repeats(self) -> bool:
        """Whether several pairs with one seed make a round steadier."""
        return False

    @property
    def needs_new_workers(self) -> bool:
        """Whether rounds that share a worker could share its luck."""
        return True

    # What they show

    def parts(self, evidence: Evidence, baseline: Cell, candidate: Cell, program: Program) -> list["Comparator"]:
        """The measures that make up the claim, such as each printed timing. It is reproduced if any one is."""
        return [self]

    def value(self, trial: Trial) -> Observation: ...

    def values(self, evidence: Evidence, cell: Cell) -> dict[int, Observation]:
        """One cell's own observations, by round."""
        return {number: self.value(trial) for number, trial in evidence.trials(cell).items()}

    def observe(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> Rounds:
        return paired(self.value, evidence, baseline, candidate)

    def hints(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> list[Pair]:
        """For a guess that only steers a search: the rounds, with what they suggest and do not yet show."""
        return self.observe(evidence, baseline, candidate).pairs

    def as_failure(self, seen: Observation) -> NoValue | None:
        """The failure in this observation. One on the candidate's side rules out `not_reproduced`."""
        return seen if isinstance(seen, NoValue) else None

    def details(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> dict[str, JsonValue]:
        """Whatever else the result should hold, as its `details`."""
        return {}

    # How large the effect is

    def effect(self, pairs: Sequence[tuple[float, float]], sampling: Sampling, rounds: int, against: int = 0) -> Effect:
        """From the whole pairs among `rounds`. `against` more count as the best possible for the candidate."""

    def differences(self, pairs: Sequence[Pair]) -> list[float]:
        """How much worse the candidate is in each round that can say, on the scale of `effect`."""

    def is_far_from_margin(self, pairs: Sequence[Pair]) -> bool:
        """Whether the rounds are on one side of the margin, and lie much closer to one another than to it."""
        return False

    def level(self, values: Sequence[float], alpha: float) -> Estimate:
        """One cell's own level, for a chart."""

    # When it is decided

    def looks(self, sampling: Sampling, rounds: int) -> Sequence[int]:
        """The numbers of rounds at which to try for a decision, now that there are `rounds`."""
        return [min(rounds, sampling.budget)] if rounds else []

    def rounds_to_clear(self, sampling: Sampling) -> int:
        """The fewest for `not_reproduced`."""
        return sampling.to_clear

    def counts_as_worse(self, pair: Pair) -> bool:
        """Whether the candidate's lack of a value in this round is itself a regression."""
        return False

    def hopeless(self, effect: Effect, rounds: int) -> Reason | None:
        """Why the baseline allows no verdict, however many rounds follow."""
        return None

    def too_few_rounds(self, effect: Effect, rounds: int, sampling: Sampling) -> Reason | None:
        """Why a spent budget decided nothing, where noise is not the reason."""
        return None

    def described(self, case: "Compared[Any]") -> Comparison:
        """A decided comparison, with this kind's reading and notes. Only `analysis/checks.py` withdraws a verdict."""
        return case.found

    def narrowed(self, evidence: Evidence, found: Comparison) -> "Comparator":
        """For the search that follows a reproduced claim: one that counts only the same kind of regression."""
        return self

    def with_claim(self, **changes: Any) -> Self:
        changed = copy(self)
        changed.claim = self.claim.model_copy(update=changes)
        return changed


C = TypeVar("C", bound=Comparator)
Finding = dict[str, Any] | Reason | bool | None
"""What a check gives if it applies: its reason's data, or True if that has none."""


@dataclass(frozen=True)
class Case:
    """Two cells that are about to get a verdict. In a search they are other cells than a claim's own."""

    scenario: PlannedScenario
    evidence: Evidence
    baseline: Cell
    candidate: Cell

    @property
    def cells(self) -> tuple[Cell, Cell]:
        return self.baseline, self.candidate

    @property
    def program(self) -> Program:
        return self.scenario.program


@dataclass(frozen=True)
class Compared(Case, Generic[C]):
    """With what the figures alone decided."""

    comparator: C
    rounds: Rounds
    found: Comparison

    @property
    def claim(self) -> PlannedClaim:
        return self.comparator.claim
