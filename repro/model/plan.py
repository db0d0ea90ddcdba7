"""A plan: all that a run will do, with nothing left to look up in matrix.yaml."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Final, Literal, Self

from pydantic import StringConstraints, model_validator

from repro.model.base import InsidePath, Name, Record, Versioned, digest
from repro.model.environment import EnvironmentSpec
from repro.model.grid import PlannedGrid
from repro.model.lock import Lock, Sha256
from repro.model.matrix import ENVIRONMENT, MODEL_NAME, MODEL_REVISION, Cell, ClaimTerms, ScenarioTerms, Verdict
from repro.model.metrics import kind_of
from repro.model.sides import Checkout
from repro.model.units import Margin
from repro.model.upgrades import Upgrade
from repro.model.verification import Need, Understood

METHOD: Final = 2
"""The statistical method of new runs."""
Trait = Literal["fixes_seed", "fixed_time", "only_defines", "reads_clock", "leaves_without_gpu"]


_MOST_IDS = 50_000
_ids: dict[str, str] = {}


def cell_id(cell: Cell) -> str:
    """Remembered, since an analysis asks for the same few again in every round."""
    if (known := _ids.get(written := repr(cell))) is None:
        known = digest(cell)[:16]
        if len(_ids) < _MOST_IDS and len(written) < 1000:
            _ids[written] = known
    return known


def environment_of(cell: Cell) -> str:
    return str(cell[ENVIRONMENT])


class Data(Record):
    path: str
    fingerprint: str | None = None
    """Set when the run starts; None if the path is not there."""


INPUT = "-input"
"""A cell's text under this name is no factor. The trial finds it in the file that REPRO_INPUT names."""
SCRIPT = "-script"
"""Nor is this one. It names the file of the program that the trial runs in place of its script."""
MODELS = "-models"
"""The name that a worker is given the models by, among the data. No data can have it."""
LENT, LENT_SMALL = "-project/", "-small"
"""The same for what is lent of a project: the start of each large file's or folder's name, and the small files."""
PROJECT = "project"
"""What `--data` calls the project of a run that was made elsewhere."""


class Project(Record):
    """The repository that the command was typed in. Trials are lent those of its files that the run does not store."""

    path: str | None = None
    """None if nothing is lent."""
    folder: InsidePath = "."
    """Where it lies among the scenario's files."""
    spare: list[InsidePath] = []
    """The files that are stored only because git tracks them. One that no trial opened is not published."""
    only: list[str] | None = None
    """For a replay: all that is lent, which is what the original read."""


class Model(Record):
    """A repository on Hugging Face."""

    name: Annotated[str, StringConstraints(pattern=f"^{MODEL_NAME}$")]
    revision: Annotated[str, StringConstraints(pattern=f"^{MODEL_REVISION}$")] = "main"
    commit: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}$")] | None = None
    """Set when the run starts."""

    @classmethod
    def stated(cls, text: str) -> "Model":
        name, _, revision = text.partition("@")
        return cls(name=name, revision=revision or "main")


class Program(Record):
    files: dict[InsidePath, Sha256] = {}
    """Every file of the scenario, as stored under scripts/<scenario>/."""
    private: list[InsidePath] | None = None
    """Those of `files` that the user neither committed nor named. None in a plan of format 1 or 2."""
    withheld: list[str] = []
    """The files that it ran with and that were not published, by their paths in the project."""
    workdir: InsidePath = "."
    """Where among those files a trial starts."""
    script: InsidePath | None = None
    """Relative to `workdir`."""
    command: list[str] | None = None
    data: dict[Name, Data] = {}
    project: Project | None = None
    models: list[Model] = []
    varies_seeds: bool = False
    """Each seed that the program fixes is moved by an amount that depends on the round."""
    cold: str | None = None
    """Why trials start cold; None if they are forked."""
    preload: list[str] = []
    traits: list[Trait] = []
    """What the script's source shows that limits the meaning of its figures."""
    reads: list[str] | None = None
    """The only factors that its source looks up. None if it may read any."""
    left_out: list[str] = []
    """Files beside it that it names and may do without, and that trials do not get."""
    traced: bool = False
    """A traced trial of each side comes before any `not_reproduced`. Plans of format 1 and 2 rely on the two above."""
    must_fork: bool = False
    """The scenario says `start: fork`, so its trials are not checked against cold ones."""
    capture: bool = False
    """Trials keep their standard output and a description of the files that they write."""
    checkouts: dict[Name, Checkout] = {}
    """For each environment that has files of its own."""
    pytest: bool = False
    """The command is pytest, with repro's plugin."""


class PlannedClaim(ClaimTerms):
    """One claim in one `across` combination. Its cells are whole: they hold `environment` and every param."""

    name: Name
    across: Cell = {}
    metric: str
    margin: Margin
    baseline: Cell
    candidate: Cell
    expect: Verdict | None = None
    better_stated: bool = False
    """False if `better` is only the default."""
    seeded: bool = False
    """For a claim on `output`: the program reads the round's seed, so two rounds need not print the same."""
    only_benchmarks: bool = False
    """For a claim on the `time` of pytest: where the suite has no benchmark, nothing is claimed."""
    test: str | None = None
    """The one test that its trials need to run."""

    @model_validator(mode="after")
    def _follow_the_name(self) -> Self:
        """Also in a stored plan. No fall is past a margin of 100%, so such a margin asks about a rise."""
        can_fall = not self.margin.relative or self.margin.amount < 1
        if not self.better_stated and can_fall and kind_of(self.metric).better == "higher":
            object.__setattr__(self, "better", "higher")
        return self

    @property
    def id(self) -> str:
        return f"{self.name}:{cell_id(self.across)}"

    @property
    def is_alone(self) -> bool:
        """Whether it is about one cell: does it fail, or warn, there at all?"""
        return cell_id(self.baseline) == cell_id(self.candidate)

    @property
    def changes(self) -> frozenset[str]:
        """The factors in which the two sides differ. 1, 1.0 and true are three values."""
        before, after = (
            {f: json.dumps(v, sort_keys=True) for f, v in c.items()} for c in (self.baseline, self.candidate)
        )
        return frozenset(factor for factor, _ in before.items() ^ after.items())

    @property
    def environments(self) -> list[str]:
        return list(dict.fromkeys(map(environment_of, (self.baseline, self.candidate))))


class Version(Record):
    label: str
    """A release, or a commit."""
    environment: Name
    title: str | None = None
    """A commit's subject."""
    author: str | None = None
    date: str | None = None
    """The day of a commit, or of a release whose registry tells it."""
    parents: list[str] | None = None
    """A commit's parents among the versions. None for a release, which follows the one before it."""
    passed_over: list[str] = []
    """The releases since the one before it, which do not exist in the build that is searched."""


class Bisection(Record):
    package: str
    versions: list[Version]
    """Oldest first; the last is the newest that there is."""
    good: str
    bad: str
    every: bool = False
    claim: PlannedClaim
    """The bad end against the good end. Every other comparison has the same terms."""
    otherwise: list[PlannedClaim] = []
    """With pytest: what to follow if `claim` finds nothing."""


class Release(Record):
    """One on which a report is tried."""

    label: str
    environment: Name
    stand_in: str | None = None
    is_other: bool = False
    """It is not the version that the report is about."""
    in_reserve: bool = False
    """It is tried only if the script ends otherwise on the nearest earlier stand-in than on the nearest later one."""


class Verification(Record):
    """The question of a pasted report. The scenario's first claim is on its symptom."""

    understood: Understood
    vouched_for: list[str] = []
    """The packages that the user names with --pins or --script. Only these may be built outside a container."""
    good: str | None
    bad: str
    """The releases that are run."""
    other_version: bool = False
    """`bad` stands in for a version that is on no registry, or that the report does not name."""
    stand_ins: list[Release] = []
    """They are tried in turn after `bad`, while none has shown the symptom."""
    newest: Release | None = None
    later: list[Version] = []
    """The releases after `bad`, up to the newest. If that one is good, they are searched for the fix."""
    given: bool = False
    """`bad` is no release, but the name of the environment that --with gives."""
    guessed_build: str | None = None
    """That the report does not show its build of torch, and which is used."""
    blocking_needs: list[Need] = []
    """Nothing is run if there are any."""
    rounds_alone: int
    """The most trials in which to look for the symptom on one version."""
    versions: list[Version] = []
    """The releases to search, oldest first. There are none without --bisect."""

    @property
    def label(self) -> str:
        return self.bad if self.given else f"{self.understood.package} {self.bad}"


class PlannedScenario(ScenarioTerms):
    name: Name
    part: Name | None = None
    """The job that runs these claims, when a scenario is spread over machines. Parts never share a round."""
    program: Program
    claims: list[PlannedClaim] = []
    bisection: Bisection | None = None
    upgrade: Upgrade | None = None
    grid: PlannedGrid | None = None
    verification: Verification | None = None
    fix: Cell | None = None
    """The side that is called the fix. It may be the candidate."""
    family: int
    """How many claims share the error rate: those of the whole scenario, even if only some are run."""
    rounds: int
    method: Literal[1, 2] = METHOD
    """A run stops when its method decides, so it is always judged by that method."""

    @property
    def all_claims(self) -> list[PlannedClaim]:
        """With the one that its bisection searches by."""
        return [*self.claims, *([self.bisection.claim] if self.bisection else [])]


class Plan(Versioned):
    format_name = "plan"

    run: Name
    created: str
    """UTC, in ISO 8601."""
    tool: str
    """The release of repro that made it."""
    command: str
    """The command that runs it again."""
    seed: int = 0
    environments: dict[Name, EnvironmentSpec]
    scenarios: list[PlannedScenario]


@dataclass(frozen=True)
class Planned:
    """A plan, and what its run's folder is made from."""

    plan: Plan
    scripts: dict[str, Path]
    """For each scenario, the folder that its files are relative to."""
    origins: Mapping[str, Path] = field(default_factory=dict, kw_only=True)
    """For each scenario, the folder in which the user would start it by hand."""
    matrix_text: str = ""
    locks: Mapping[str, Lock] = field(default_factory=dict)
    """Locks that are already chosen, by environment."""
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    """More files for the run's folder, by path."""
