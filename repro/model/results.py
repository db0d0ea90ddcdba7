"""results.json: what the trials show."""

from typing import Literal

from pydantic import Field, JsonValue

from repro.model.accuracy import Accuracy, Refereed
from repro.model.base import Record, Versioned
from repro.model.grid import Bound, GridCell, GridResult
from repro.model.lock import Difference
from repro.model.matrix import Better, Cell, Verdict
from repro.model.reasons import Reason
from repro.model.sides import Checkout
from repro.model.suite import FixResult, SuiteResult
from repro.model.verification import Answer

Interval = tuple[float | None, float | None]
"""An unbounded end is None."""
Unit = Literal["seconds", "bytes", "rate"]
Reading = Literal[
    "the same",
    "the same but for rounding",
    "only the wording differs",
    "only the timings differ",
    "only the memory differs",
    "no new warning",
    "better",
    "worse, within the margin",
    "no worse than the margin",
    # Where it is not known which way is better:
    "lower",
    "higher, within the margin",
    "no higher than the margin",
]


class Comparison(Record):
    """One candidate cell against one baseline cell."""

    verdict: Verdict
    reason: str | None = None
    """Why it is `not_run` or `inconclusive`."""
    remedy: str | None = None
    """What it would take to decide."""
    baseline: float | None = None
    candidate: float | None = None
    rounds: int = 0
    baseline_rounds: int | None = None
    """How many of them ran the baseline, if not all did."""
    margin: float
    scale: Literal["ratio", "difference"]
    """candidate / baseline, or candidate - baseline."""
    threshold: float
    """Where the margin lies on that scale: 1.1, 0.9, +0.001 or -0.001."""
    effect: float | None = None
    interval: Interval = (None, None)
    reading: Reading | None = None
    """What the interval of a `not_reproduced` shows."""
    failure_rate_bound: float | None = None
    """The highest rate of candidate failures that these rounds cannot exclude, at 95%."""
    parts_at: int | float | None = None
    """For a curve that is worse: the first step or epoch from which the sides stay apart."""
    notes: list[str] = []
    because: Reason | None = None
    """The code and the data from which `reason` and `remedy` are made."""
    remarks: list[Reason] = []
    """The same for `notes`."""
    unit: Unit | None = None
    """Of `baseline` and `candidate`, for a symptom. Any other metric has its unit in its name."""
    measured: str | None = None
    """Which of a symptom's measures the figures are of, such as one of several printed timings."""
    accuracy: Accuracy | None = None
    """Whether a result that differs is wrong or only rounded, where a float64 reference could be made."""
    float64: Refereed | None = None


class MixedCell(Comparison):
    """The baseline with only some of the candidate's changes, against the baseline."""

    changes: list[str]
    cell: Cell


class ClaimResult(Comparison):
    scenario: str
    part: str | None = None
    claim: str
    title: str | None = None
    across: Cell = {}
    stand_in: bool
    stand_in_reason: str | None = None
    machine: str | None = None
    metric: str
    better: Better
    baseline_cell: Cell
    candidate_cell: Cell
    causes: list[list[str]] = []
    """Each smallest set of changes that is enough."""
    cleared: list[str] = []
    mixed: list[MixedCell] = []
    cause_notes: list[str] = []
    """What the cause search could not settle."""
    advice: str | None = None
    """The claim's own advice, if it is reproduced."""
    expect: Verdict | None = None
    details: dict[str, JsonValue] = {}
    """What this kind of comparison adds."""
    fix: FixResult | None = None

    @property
    def unexpected(self) -> bool:
        """Whether `--check` fails on this. With no `expect`, a claim must at least be decided."""
        return self.verdict != self.expect if self.expect else self.verdict in ("not_run", "inconclusive")


class Isolation(Record):
    """Whether the package alone is enough for a transition, with the rest of the environment held still."""

    package_alone: bool | None
    """None if the trials cannot say."""
    explanation: str
    also_changed: list[Difference] = []


class Transition(Record):
    model_config = Record.model_config | {"populate_by_name": True}

    before: str = Field(validation_alias="from", serialization_alias="from")
    to: str
    change: Literal["broke", "fixed"]
    between: list[str] = []
    """Versions in between that could not be judged. If there are any, the answer is a range."""
    title: str | None = None
    """The subject of the commit `to`."""
    differences: list[Difference] = []
    isolation: Isolation | None = None
    notes: list[str] = []
    """Those of the comparison that confirmed it. The two ends may differ in more."""


class Span(Record):
    """Versions over which it changed, with no single step that could be confirmed."""

    first: str
    last: str
    change: Literal["broke", "fixed"]


class VersionResult(Record):
    version: str
    title: str | None = None
    state: Literal["good", "bad", "skipped", "untried"]
    """Against the good end."""
    value: float | None = None
    interval: Interval = (None, None)
    """For the version's own value, in the metric's units."""
    rounds: int = 0
    reason: str | None = None
    screened: bool = False
    """It had only a few rounds, and its state says on which side of the confirmed steps it lies."""


class Skipped(Record):
    version: str
    reason: str


class Newest(Record):
    version: str
    state: Literal["good", "bad", "skipped", "untried"]


class BisectionResult(Record):
    package: str
    metric: str
    ends: ClaimResult
    """The bad end against the good end."""
    conclusion: str
    transitions: list[Transition] = []
    newest: Newest
    skipped: list[Skipped] = []
    versions: list[VersionResult] = []
    environments: int = 0
    """How many environments ran trials."""
    gradual: list[Span] = []


class Culprit(Record):
    package: str
    good: str | None
    bad: str | None
    """Its versions at the two ends. None at one that lacks it."""
    first_bad: str | None
    """None if no single release was confirmed, or the package was removed."""
    last_good: str | None
    unjudged: list[str] = []
    """Releases between those two that could not be judged."""
    together_with: list[str] = []
    """The other culprits without which it does no harm."""
    moves_with: list[Difference] = []
    """What had to change with it."""
    failure: str | None = None
    place: str | None = None
    """The program's own last line in the failure's traceback."""
    step: ClaimResult
    """The comparison that confirms it."""


class MixedEnvironment(Record):
    environment: str
    moved: list[str]
    """The packages that it has as the bad end does."""
    releases: dict[str, str] = {}
    """Those that it has at a release in between."""
    state: Literal["good", "bad", "fails_otherwise", "unavailable"]
    trials: int


class UpgradeResult(Record):
    """The run's claim sets the bad end against the good one."""

    good: str
    bad: str
    changes: list[Difference]
    culprits: list[Culprit] = []
    pins: list[str] = []
    """Empty unless the bad end was shown to work with them."""
    pins_work: bool = False
    pin_test: Comparison | None = None
    held_back: list[Difference] = []
    """From the bad end to the environment that was tested: what the pins take back with them."""
    cleared: list[str] = []
    copies: Comparison | None = None
    """Where the ends are used as they are: the locked copies that were searched, against each other."""
    mixed: list[MixedEnvironment] = []
    finished: bool


class Change(Record):
    """What was compared. The keys are `baseline`, `candidate` and `fix`."""

    environments: dict[str, str]
    sides: dict[str, Checkout]
    moved: list[Difference] = []
    """The dependencies in which the candidate differs from the baseline."""


class Results(Versioned):
    model_config = Record.model_config | {"extra": "ignore"}

    format_name = "results"

    run: str
    created: str
    claims: list[ClaimResult] = []
    bisection: BisectionResult | None = None
    upgrade: UpgradeResult | None = None
    change: Change | None = None
    suite: SuiteResult | None = None
    fix: FixResult | None = None
    verification: Answer | None = None
    grids: list[GridResult] = []

    @property
    def cells(self) -> list[GridCell]:
        return [cell for grid in self.grids for cell in grid.cells]

    @property
    def bounds(self) -> list[Bound]:
        return [bound for grid in self.grids for bound in grid.bounds]

    @property
    def two_sided(self) -> list[ClaimResult]:
        """The claims but for those that stand for a grid's cells and bounds."""
        grids = {grid.scenario for grid in self.grids}
        return [claim for claim in self.claims if claim.scenario not in grids]

    @property
    def all_claims(self) -> list[ClaimResult]:
        """With the comparison of a bisection's ends."""
        is_apart = self.bisection and self.bisection.ends not in self.claims
        return [*self.claims, *([self.bisection.ends] if self.bisection and is_apart else [])]

    def document(self) -> dict[str, object]:
        """The JSON that scripts read. The main keys of a bisection and of a verification also stand at the top."""
        whole = self.model_dump(mode="json", by_alias=True)
        bisection = whole["bisection"] or {}
        whole |= {key: value for key, value in (whole["verification"] or {}).items() if key != "understood"}
        whole |= {key: value for key, value in (whole["upgrade"] or {}).items() if key in ("culprits", "pins")}
        if self.grids:
            whole |= {key: [one for grid in whole["grids"] for one in grid[key]] for key in ("cells", "bounds")}
        return whole | {key: bisection[key] for key in ("transitions", "newest", "skipped") if key in bisection}
