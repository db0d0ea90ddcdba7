"""A run's plans, results and trials, brought together by scenario name, and cut down to what a reader can take in."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

from repro.analysis.investigations import investigation_of
from repro.analysis.observations import counted
from repro.model.matrix import ENVIRONMENT, Cell, Reported
from repro.model.plan import PlannedScenario, cell_id
from repro.model.reach import untraced
from repro.model.results import ClaimResult, Results
from repro.model.run import Run, Trial
from repro.report.words import VERDICTS

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
_RANK = {verdict: rank for rank, verdict in enumerate(VERDICTS)}


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """In order of first appearance."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


@dataclass(frozen=True)
class Some(Generic[T]):
    """Part of a list. Whoever shows it must also say how much is left out."""

    shown: list[T]
    left_out: int = 0

    @classmethod
    def of(cls, items: Sequence[T], limit: int, rank: Callable[[T], int] = lambda _: 0) -> "Some[T]":
        """At most `limit` items, in their own order. Those of the lowest rank are the ones kept."""
        kept = sorted(range(len(items)), key=lambda index: rank(items[index]))[:limit]
        return cls([items[index] for index in sorted(kept)], len(items) - len(kept))


def interest(claim: ClaimResult) -> int:
    """Lowest for what a reader would least want left out: a surprising verdict, then a reproduced claim."""
    return -1 if claim.expect and claim.unexpected and claim.verdict != "not_run" else _RANK[claim.verdict]


def environment_name(cell: Cell) -> str:
    return str(cell.get(ENVIRONMENT, ""))


@dataclass
class ScenarioResults:
    """One scenario, over however many parts and machines it was spread."""

    name: str
    anchor: str
    """Names come from users, so the page's own ids are numbers."""
    plan: PlannedScenario | None = None
    claims: list[ClaimResult] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    """Those that count."""
    traces: list[Trial] = field(default_factory=list)

    @staticmethod
    def side_of(trace: Trial) -> Cell:
        return untraced(trace.cell)

    @property
    def title(self) -> str:
        return (self.plan and self.plan.title) or self.name

    @property
    def reported(self) -> Reported | None:
        return self.plan.reported if self.plan else None

    @cached_property
    def environments(self) -> list[str]:
        """In the order of the plan."""
        planned = investigation_of(self.plan).environments() if self.plan else []
        named = (
            environment_name(cell) for claim in self.claims for cell in (claim.baseline_cell, claim.candidate_cell)
        )
        return distinct([*planned, *named])

    @cached_property
    def interest(self) -> int:
        return min(map(interest, self.claims), default=len(_RANK))

    @cached_property
    def _by_cell(self) -> dict[tuple[str | None, str], list[Trial]]:
        return grouped(self.trials, lambda trial: (trial.part, cell_id(trial.cell)))

    def trials_of(self, part: str | None, cell: Cell) -> list[Trial]:
        return self._by_cell.get((part, cell_id(cell)), [])


def by_scenario(run: Run, results: Results) -> list[ScenarioResults]:
    scenarios: dict[str, ScenarioResults] = {}

    def named(name: str) -> ScenarioResults:
        if name not in scenarios:
            scenarios[name] = ScenarioResults(name, f"s{len(scenarios) + 1}")
        return scenarios[name]

    for plan in run.plan.scenarios:
        named(plan.name).plan = plan
    for claim in results.two_sided if results.grids else results.all_claims:
        named(claim.scenario).claims.append(claim)
    for trial in run.trials:
        named(trial.scenario).traces += [trial] if trial.reach else []
    for trial in counted(run.trials):
        named(trial.scenario).trials.append(trial)
    return list(scenarios.values())


@dataclass(frozen=True)
class Gap:
    """The results that were not run for one reason."""

    reason: str
    remedies: list[str]
    claims: list[ClaimResult]

    @property
    def names(self) -> list[str]:
        return distinct(f"{claim.scenario}/{claim.claim}" for claim in self.claims)


def reason_key(claim: ClaimResult) -> Hashable:
    """Equal for results that have one reason. Results that release 0.1.0 stored have only its sentence."""
    return claim.because.key if claim.because else claim.reason


def gaps(claims: Iterable[ClaimResult]) -> list[Gap]:
    """The commonest reason first."""
    folded = grouped((claim for claim in claims if claim.verdict == "not_run"), reason_key)
    found = [
        Gap(members[0].reason or "No reason was recorded.", distinct(claim.remedy for claim in members)[:3], members)
        for members in folded.values()
    ]
    return sorted(found, key=lambda gap: -len(gap.claims))


def distinct(texts: Iterable[str | None]) -> list[str]:
    """Each text once, in order, without the empty ones."""
    return list(dict.fromkeys(filter(None, texts)))
