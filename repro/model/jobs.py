"""A run that is spread over machines: what was submitted, and what its jobs store."""

from datetime import UTC, date, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AwareDatetime, Field

from repro.model.backends import LOCAL, known_backend
from repro.model.backlog import Row
from repro.model.base import InsidePath, Name, Record, Versioned
from repro.model.lock import Lock
from repro.model.matrix import Cell, Verdict
from repro.model.plan import Plan, PlannedScenario
from repro.model.run import Obstacle, Trial

HARDWARE = "hardware"


class JobOptions(Record):
    """Where jobs go, and what each may take."""

    gpu_hardware: list[str] = []
    """Queues or partitions. Each claim that needs a GPU goes to every one."""
    cpu_hardware: list[str] = []
    gpus: int = Field(default=0, ge=0)
    """The fewest GPUs that a job gets, whatever its claims state."""
    cpus: int | None = Field(default=None, ge=1)
    memory: int | None = Field(default=None, gt=0)
    timeout: int = 3600
    """Seconds, for one attempt of one job."""
    attempts: int = 3
    deadline: int = 12 * 3600
    """Seconds from submission until the run is gathered, finished or not."""
    poll: float = Field(default=30, gt=0)
    sbatch: list[str] = []
    publish: str | None = None
    """An s3:// address for the report of a run on Slurm."""
    public_base: str | None = None
    backend: Annotated[str, AfterValidator(known_backend)] = LOCAL.name
    """Where a job runs its trials."""


class Job(Record):
    name: Name
    """Also the `part` of its scenario."""
    scenario: Name
    across: Cell = {}
    claims: list[Name]
    environments: list[Name]
    hardware: str | None = None
    gpus: int = 0
    memory: int | None = None
    """The least that its claims need."""
    inside: str | None = None
    """The image that the job itself runs in: an environment's `image`, `base` or `build.image`."""


class JobImage(Record):
    address: str
    """The environment's image with the runner added, as pushed."""
    digest: str
    """The environment's own image, as its lock names it."""


class ReportText(Record):
    text: str
    url: str | None = None
    comments: str = ""
    written: date | None = None


class SentReport(Record):
    """One report of a backlog. Its scenario, if it has one, is named as its row."""

    row: Row
    command: str = ""
    files: dict[InsidePath, str] = {}
    text: ReportText | None = None
    """In a schedule, each of whose runs plans the report anew."""


class Submission(Versioned):
    format_name = "submission"

    plan: Plan
    """The whole run, with a part for each job and for each group of claims that no job can run."""
    jobs: list[Job]
    obstacles: list[Obstacle] = []
    options: JobOptions
    due: AwareDatetime | None = None
    """The deadline. It is set when the submission is stored."""
    schedule: Name | None = None
    runner: str | None = None
    """The image of every job that is not inside an environment's own."""
    images: dict[str, JobImage] = {}
    """By `Job.inside`."""
    files: dict[InsidePath, str] = {}
    """More files for the run's folder."""
    reports: list[SentReport] = []
    """If there are any, this is a backlog, which is gathered into a run for each and a table."""

    @property
    def gpu_hours(self) -> float:
        """The most that the jobs can take: every attempt running into its timeout."""
        return sum(job.gpus for job in self.jobs) * self.options.timeout * self.options.attempts / 3600

    @property
    def overdue(self) -> bool:
        return self.due is not None and datetime.now(UTC) >= self.due

    def part(self, job: Job) -> PlannedScenario:
        return next(scenario for scenario in self.plan.scenarios if scenario.part == job.name)


class Owner(Record):
    """The engine's job that gathers a run."""

    format: Literal[1] = 1
    id: str


class Supplied(Record):
    format: Literal[1] = 1
    obstacles: list[Obstacle] = []
    """Environments that are unavailable. All others have their locks and packages stored."""


class Previous(Record):
    """The last run of the same schedule."""

    format: Literal[1] = 1
    verdicts: dict[str, Verdict]
    locks: dict[Name, Lock]


class Dispatch(Record):
    format: Literal[1] = 1
    ids: dict[Name, str] = {}
    """The engine's id for each job that was started."""


class Attempt(Record):
    format: Literal[1, 2] = 2
    finished: bool = False
    error: str | None = None
    part: PlannedScenario | None = None
    """The job's part once it has started, with the fingerprints of its data."""
    obstacles: list[Obstacle] = []
    locks: dict[Name, Lock] = {}
    """Those that a search made as it went."""
    causes: dict[str, str] = {}
    """For each verdict that has changed since the schedule's last run, what changed it."""


class StoredTrial(Record):
    model_config = Record.model_config | {"ser_json_bytes": "base64", "val_json_bytes": "base64"}

    format: Literal[1] = 1
    trial: Trial
    log: bytes = b""
    artifacts: dict[InsidePath, bytes] = {}


class JobStatus(Record):
    job: Name
    state: Literal["waiting", "running", "done", "failed", "not_run"]
    id: str | None = None
    attempts: int = 0
    trials: int = 0
    reason: str | None = None
    remedy: str | None = None


class Closing(Record):
    """What counts in a run. It is written once, so that every gathering gives the same run."""

    format: Literal[1] = 1
    jobs: list[JobStatus]
    trials: dict[Name, list[InsidePath]]
    attempts: dict[Name, Attempt] = {}
    """The attempt that speaks for each job."""


class Conclusion(Record):
    format: Literal[1] = 1
    url: str | None = None
    expires: str | None = None
    verdicts: dict[str, Verdict] = {}
    failures: list[str] = []

    @property
    def shown_link(self) -> str:
        return (self.url or "") + (f" (until {self.expires})" if self.expires else "")


class Watchers(Record):
    """Who hears of a schedule. A webhook's address is a secret, so this lies where no job can read."""

    format: Literal[1] = 1
    addresses: list[str] = []


class Message(Record):
    """A notification that not every watcher has received yet."""

    format: Literal[1] = 1
    text: str
    received: list[str] = []
    """The digests of the addresses that have it."""


class Finding(Record):
    """Something that will keep jobs from running at a site, or may."""

    severity: Literal["error", "failure", "warning"]
    """An error is in what was asked, and a failure is in a service. Either stops a submission."""
    code: str
    reason: str
    remedy: str | None = None

    @classmethod
    def error(cls, code: str, reason: str, remedy: str | None) -> Self:
        return cls(severity="error", code=code, reason=reason, remedy=remedy)

    @classmethod
    def failure(cls, code: str, reason: str, remedy: str | None) -> Self:
        return cls(severity="failure", code=code, reason=reason, remedy=remedy)

    @classmethod
    def warning(cls, code: str, reason: str, remedy: str | None) -> Self:
        return cls(severity="warning", code=code, reason=reason, remedy=remedy)

    @property
    def text(self) -> str:
        return f"{self.reason} {self.remedy or ''}".rstrip()
