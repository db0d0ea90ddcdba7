"""The one planner. A matrix, the flags and a report each give it programs, sides and claims."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from repro import __version__
from repro.model.environment import HOST, HOST_SPEC, EnvironmentSpec
from repro.model.grid import PlannedGrid
from repro.model.matrix import (
    DEVICE,
    ENVIRONMENT,
    FAILED,
    MODE,
    VARIABLE,
    Cell,
    Measure,
    Requires,
    ScenarioTerms,
    Setup,
    Verdict,
    is_factor,
    modes_of,
    variables_of,
)
from repro.model.metrics import kind_of
from repro.model.plan import (
    Bisection,
    Plan,
    Planned,
    PlannedClaim,
    PlannedScenario,
    Program,
    Verification,
    Version,
)
from repro.model.symptoms import OUTPUT, TIME, WARNINGS
from repro.model.units import Margin
from repro.model.upgrades import Upgrade
from repro.planning.program import Subject


@dataclass(frozen=True)
class Side:
    """All that may differ between the trials of one program."""

    name: str = HOST
    """Its environment's. Sides that differ in `spec`, `tree` or `patch` have different names."""
    spec: EnvironmentSpec = HOST_SPEC
    tree: str | None = None
    """Files of its own: `git:REV`, or `.` for the working tree."""
    patch: Path | None = None
    factors: Cell = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    modes: Mapping[str, str] = field(default_factory=dict)
    """`compile` and `device`."""
    named: bool = True
    """The environment is a matrix's, or the host, and so is left as it stands."""
    notes: tuple[str, ...] = ()
    """What was asked of it, and is not used."""
    lost: Mapping[str, str] | None = None
    """If it is from a file of pins, the entries that cannot be installed as they stand, with their names."""

    @classmethod
    def of(cls, cell: Cell, environments: Mapping[str, EnvironmentSpec]) -> Self:
        name, factors = str(cell.get(ENVIRONMENT, HOST)), {key: cell[key] for key in cell if is_factor(key)}
        return cls(name, environments[name], factors=factors, variables=variables_of(cell), modes=modes_of(cell))

    @property
    def cell(self) -> Cell:
        """As it is stored. A kind of setting, such as a variable or a mode, has a prefix that sets it apart."""
        settings = {VARIABLE + k: v for k, v in self.variables.items()} | {MODE + k: v for k, v in self.modes.items()}
        return {ENVIRONMENT: self.name, **self.factors, **settings}


@dataclass(frozen=True)
class Claimed:
    """That the candidate is worse than the baseline. With no baseline, that it fails or warns at all."""

    name: str
    measure: Measure
    baseline: Side | None
    candidate: Side
    across: Cell = field(default_factory=dict)
    expect: Verdict | None = None
    only_benchmarks: bool = False

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.baseline or self.candidate, self.candidate


@dataclass(frozen=True)
class History:
    """The versions that a bisection searches, oldest first."""

    package: str
    versions: list[Version]
    good: str
    bad: str
    every: bool = False


@dataclass(frozen=True)
class Inquiry:
    """One scenario to plan."""

    subject: Subject
    claims: Sequence[Claimed]
    family: Sequence[Claimed] = ()
    """The claims that share the error rate, where those are not `claims`."""
    others: Sequence[Side] = ()
    """Sides that a search may come to. The plan lists its environments in this order."""
    fix: Side | None = None
    history: History | None = None
    """With this, the claims are on its two ends."""
    upgrade: Upgrade | None = None
    grid: PlannedGrid | None = None
    verification: Verification | None = None
    attach: Callable[[Program, Path], tuple[Program, Path]] | None = None
    """Adds the files of sides that have their own, and gives the folder that then holds them all."""


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def default_rounds(claims: Sequence[PlannedClaim]) -> int:
    """More comparisons leave each a smaller share of the error rate, so each may need more rounds."""
    return 80 if len(claims) > 5 or any(claim.causes and len(claim.changes) > 1 for claim in claims) else 50


def _rounds_for_seeds(program: Program) -> int | None:
    """Sides that draw other random numbers share no luck, so clearing them takes more rounds."""
    return 200 if program.varies_seeds and "fixes_seed" in program.traits else None


def make_plan(
    inquiries: Sequence[Inquiry], command: str, *, seed: int = 0, run: str | None = None, **kept: Any
) -> Planned:
    """`kept` is what the run's folder holds beside the plan: the other fields of `Planned`."""
    environments, scenarios, scripts, origins = dict[str, EnvironmentSpec](), [], {}, {}
    for inquiry in inquiries:
        sides = [*inquiry.others, *(side for claim in inquiry.claims for side in claim.sides)]
        sides += [inquiry.fix] if inquiry.fix else []
        environments |= {side.name: side.spec for side in sides}
        program, scripts[inquiry.subject.name] = _program(inquiry, sides)
        scenarios.append(_scenario(inquiry, program))
        subject, has_trees = inquiry.subject, any(checkout.files for checkout in program.checkouts.values())
        if not inquiry.verification:  # A report's script must not learn which files this machine has.
            origins[subject.name] = Path.cwd() if has_trees else subject.root / subject.program.workdir
    plan = Plan(
        run=run or new_run_id(),
        created=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        tool=__version__,
        command=command,
        seed=seed,
        environments=environments,
        scenarios=scenarios,
    )
    return Planned(plan, scripts, origins=origins, **kept)


def _program(inquiry: Inquiry, sides: Sequence[Side]) -> tuple[Program, Path]:
    """The subject's program, with what these claims and sides need of its trials."""
    subject, needs = inquiry.subject, dict[str, Any]()
    if any(claim.measure.metric in (TIME, OUTPUT, WARNINGS) for claim in inquiry.family or inquiry.claims):
        needs["capture"] = True
        needs["traits"] = [*subject.program.traits, *(["reads_clock"] if subject.reads_clock else [])]
    if not subject.program.cold and any(side.variables for side in sides):
        # Libraries read most variables as they are loaded, which a forked trial would miss.
        needs |= {"cold": "a side sets variables", "preload": [], "must_fork": False}
    learned = (kind_of(claim.measure.metric or "").learned for claim in inquiry.family or inquiry.claims)
    needs["varies_seeds"] = any(learned) and not subject.reads_seed and not inquiry.verification
    program = subject.program.model_copy(update=needs)
    return inquiry.attach(program, subject.root) if inquiry.attach else (program, subject.root)


def _scenario(inquiry: Inquiry, program: Program) -> PlannedScenario:
    subject, setup, family = inquiry.subject, inquiry.subject.setup, inquiry.family or inquiry.claims
    claims, history = _claims(inquiry.claims, subject), inquiry.history
    return PlannedScenario(
        **{key: getattr(setup, key) for key in ScenarioTerms.model_fields},
        name=subject.name,
        program=program,
        claims=[] if history else claims,
        bisection=Bisection(**vars(history), claim=claims[0], otherwise=claims[1:]) if history else None,
        upgrade=inquiry.upgrade,
        grid=inquiry.grid,
        verification=inquiry.verification,
        fix=_cell(inquiry.fix, setup) if inquiry.fix else None,
        family=len(family),
        rounds=setup.rounds or _rounds_for_seeds(program) or default_rounds(_claims(family[:6], subject)),
    )


def _cell(side: Side, setup: Setup) -> Cell:
    return {ENVIRONMENT: side.name, **setup.params, **side.cell}


def _cells(claim: Claimed, setup: Setup) -> dict[str, Any]:
    """To compare its output with the CPU's, a card must be given the same random inputs, as `device=cuda` does."""
    cells = dict(zip(("baseline", "candidate"), (_cell(side, setup) for side in claim.sides), strict=True))
    if claim.measure.metric == OUTPUT and any(cell.get(DEVICE) == "cpu" for cell in cells.values()):
        return {side: cell | {DEVICE: cell.get(DEVICE, "cuda")} for side, cell in cells.items()}
    return cells


def _terms(measure: Measure, subject: Subject) -> dict[str, Any]:
    """What all the claims with this measure have in common."""
    shared, own = (one.model_dump(exclude_none=True) for one in (subject.setup.requires, measure.requires))
    terms: dict[str, Any] = {key: getattr(measure, key) for key in Measure.model_fields if key != "stand_in"} | {
        "requires": Requires(**shared | own),
        "better_stated": "better" in measure.model_fields_set,
        "seeded": measure.metric == OUTPUT and subject.reads_seed,
    }
    if measure.largest:
        terms |= {"metric": f"largest_{measure.largest.factor}", "better": "higher"}
    elif measure.metric == FAILED:
        terms["margin"] = Margin(amount=measure.margin.amount, relative=False)
    return terms


def stand_in_of(claim: Claimed) -> str | None:
    """The claim's own label, and each environment's that it does not hold yet."""
    label = claim.measure.stand_in or ""
    for side in claim.sides:
        if side.spec.stand_in and side.spec.stand_in not in label:
            label = f"{label} {side.spec.stand_in}".lstrip()
    return label or None


def _claims(claims: Sequence[Claimed], subject: Subject) -> list[PlannedClaim]:
    measures = {id(claim.measure): claim.measure for claim in claims}  # Thousands of claims may share one.
    terms = {key: _terms(measure, subject) for key, measure in measures.items()}
    return [
        PlannedClaim(
            **terms[id(claim.measure)],
            stand_in=stand_in_of(claim),
            name=claim.name,
            across=claim.across,
            **_cells(claim, subject.setup),
            expect=claim.expect,
            only_benchmarks=claim.only_benchmarks,
        )
        for claim in claims
    ]
