"""What a run stores as it goes. Results and reports can always be made again from a `Run`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue

from repro.escapes import without_escapes
from repro.model.backends import BACKENDS, known_backend
from repro.model.base import InsidePath, Name, Record, Versioned
from repro.model.lock import Lock
from repro.model.matrix import Cell, FailureKind
from repro.model.observed import Frame, Imports, Printed, SavedFile, Seen, Value, Warned
from repro.model.plan import Plan
from repro.model.reach import Reach
from repro.model.reasons import Reason
from repro.model.suite import Suite


class Failure(Record):
    kind: FailureKind
    type: str | None = None
    """An exception's class, or a signal's name."""
    message: str = ""
    frames: tuple[Frame, ...] = ()
    """The end of its traceback, innermost last. For a crash or a hang, where the program stood."""
    cause: "Failure | None" = None
    """The exception that it was raised from."""

    def __str__(self) -> str:
        head = self.type if self.kind == "exception" and self.type else self.kind.replace("_", " ")
        if self.kind == "signal":
            head = f"signal {self.type}"
        return without_escapes(f"{head}: {self.message}" if self.message else head)


class Swallowed(Failure):
    """A failure that did not end the trial. Its first frame is the one that caught it."""

    how: Literal["logged", "thread", "child", "caught", "expected"]
    """Its traceback was shown; it ended a thread or a child process; or the program's own `except` caught it, which
    only a traced trial sees. It is `expected` by a clause that only this side has, and that names its class."""


class RanOn(Record):
    """What a trial really ran on."""

    backend: Annotated[str, AfterValidator(known_backend)]
    pinned: bool
    image: str | None = None
    """The container's image. A trial that ran in no container has none."""
    mounted: bool = False
    """The environment was mounted into a small image, where otherwise the image holds all of it."""
    unenforced: list[str] = Field(default_factory=list)
    """The scenario's limits that the backend could not enforce."""
    python: str | None = None
    torch: str | None = None
    cuda: str | None = None
    """The CUDA that torch was built with."""
    packages: dict[str, str] = Field(default_factory=dict)
    """Versions as imported."""
    os: str | None = None
    cpu: str | None = None
    cores: int | None = None
    gpus: list[str] = Field(default_factory=list)
    """Empty unless the trial used a GPU."""
    capability: str | None = None
    driver: str | None = None
    cudnn: str | None = None
    tf32: dict[str, bool] = Field(default_factory=dict)
    ptx: bool = False
    """The build has no code for this card, so the driver compiled its PTX."""

    @property
    def sandboxed(self) -> bool:
        return BACKENDS[self.backend].sandbox

    @property
    def machine(self) -> str:
        return self.gpus[0] if self.gpus else self.cpu or "unknown processor"


class Load(Record):
    """What other programs took of the machine during a trial."""

    cores: int
    others: float
    """How many of the cores they kept busy."""
    queued: float
    """The time that the trial's threads waited for a core, as a share of its own time after imports."""


class Trial(Versioned):
    format_name = "trial"

    scenario: Name
    part: Name | None = None
    round: int
    seed: int
    cell: Cell
    started: str
    start: Literal["fork", "cold"]
    metrics: dict[str, Value] = Field(default_factory=dict)
    """The built-in metrics, and the last value printed for each other one."""
    curves: dict[str, list[tuple[float, Value]]] = Field(default_factory=dict)
    """(step, value) points."""
    replaced: dict[str, list[float]] = Field(default_factory=dict)
    """For a metric that was printed several times with no new step: the first 50 of those values."""
    failure: Failure | None = None
    swallowed: list[Swallowed] = Field(default_factory=list)
    swallowed_in_tests: dict[str, list[Swallowed]] = Field(default_factory=dict)
    """Under pytest they are here instead, each under the first test that had it."""
    found: list[str] = Field(default_factory=list)
    """The names of all metrics in its lines and its loggers' files, where a claim's metric was looked for there."""
    seeds: list[str] = Field(default_factory=list)
    """The lines whose fixed seed was varied."""
    opened: list[InsidePath] = Field(default_factory=list)
    """Those of the project's `spare` files that it read."""
    data: dict[InsidePath, str] = Field(default_factory=dict)
    """What it read of the files and folders that its project lends, with their fingerprints."""
    skipped: str | None = None
    """The script's own reason for not running here."""
    warnings: list[str] = Field(default_factory=list)
    log: InsidePath | None = None
    """Relative to the run's folder, like `artifacts`."""
    artifacts: list[InsidePath] = Field(default_factory=list)
    private_artifacts: list[str] = Field(default_factory=list)
    """Artifacts, by their own names, that are not text and may hold a secret. They are never published."""
    ran_on: RanOn
    printed: Printed | None = None
    """Kept, like `saved`, where the program's `capture` is set."""
    saved: dict[str, SavedFile] = Field(default_factory=dict)
    """The files that it wrote or changed, by their path from its working folder."""
    warned: list[Warned] = Field(default_factory=list)
    """The program's warnings, each once. `warnings` are repro's own remarks on the trial."""
    memory: list[tuple[float, int]] = Field(default_factory=list)
    """(seconds, bytes) over all its processes, less what imports took. A very short trial has no points."""
    imports: Imports | None = None
    seen: Seen | None = None
    reach: Reach | None = None
    """What a traced trial found."""
    load: Load | None = None
    gpu_wait_seconds: float = 0
    """How long its clocks waited for the GPU. Before format 3, how long the GPU had work when the program had ended."""
    clocks_wait: bool = False
    """In a run that began before format 3: from this trial on, clocks wait for the GPU. Now they always do."""
    suite: Suite | None = None
    """What pytest did, where the program is pytest."""


def data_read(trials: Iterable[Trial], scenario: str) -> dict[str, str]:
    return {path: found for trial in trials if trial.scenario == scenario for path, found in trial.data.items()}


class Obstacle(Versioned):
    """Why some cells could not run. It holds for whatever matches all the keys that it gives."""

    format_name = "obstacle"

    scenario: Name | None = None
    part: Name | None = None
    claim: str | None = None
    """A `PlannedClaim.id`."""
    environment: Name | None = None
    reason: str
    remedy: str
    code: str = "unavailable"
    """The kind of obstacle, for programs."""

    @property
    def because(self) -> Reason:
        data: dict[str, JsonValue] = {"obstacle": self.code, "reason": self.reason}
        return Reason(code="obstacle", data=data, remedy_data={"remedy": self.remedy})


@dataclass
class Run:
    plan: Plan
    trials: list[Trial] = field(default_factory=list)
    locks: dict[str, Lock] = field(default_factory=dict)
    """By environment."""
    obstacles: list[Obstacle] = field(default_factory=list)
    diffs: dict[str, str] = field(default_factory=dict)
    """Of the commits that a bisection names, by their hashes. Like `folder`, it is not stored, and only for reports."""
    folder: str | None = None
    """Where the run lies, for a report that stays on this machine."""
