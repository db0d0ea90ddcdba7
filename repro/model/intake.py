"""What a bug report says. What it does not say is None."""

from typing import Literal

from repro.model.base import Record
from repro.model.environment import EnvironmentSpec


class MentionedCommit(Record):
    commit: str
    package: str | None = None
    git: str | None = None


class ReportedSetup(Record):
    """One machine and its software, in the reporter's words."""

    python: str | None = None
    torch: str | None = None
    cuda: str | None = None
    """The CUDA that torch was built with."""
    driver: str | None = None
    os: str | None = None
    gpus: list[str] = []
    cpu: str | None = None
    build: Literal["cuda", "cpu", "rocm", "xpu"] | None = None
    """What torch was built for."""
    cuda_runtime: str | None = None
    """The toolkit that is installed beside torch."""
    cuda_driver: str | None = None
    """The newest CUDA that the driver supports, as nvidia-smi shows it."""
    cuda_stated: str | None = None
    """A CUDA version that the report gives without saying whose it is."""
    cuda_inferred: bool = False
    """`cuda` is `cuda_stated`, on the ground that this torch was published for it."""
    processor: str | None = None
    """The instruction set, such as x86_64."""
    image: str | None = None
    installer: str | None = None
    """How torch was installed: `source`, or a conda channel."""
    packages: dict[str, str] = {}


class CodeBlock(Record):
    line: int
    code: str
    imports: list[str] = []


class VersionChange(Record):
    """The versions that a report's sentences call good and bad."""

    package: str
    good: str
    bad: str


class BugReport(Record):
    environments: list[ReportedSetup] = []
    commits: list[MentionedCommit] = []
    gpus_mentioned: list[str] = []
    """Cards that the text names and that belong to none of its set-ups."""
    code_blocks: list[CodeBlock] = []
    change: VersionChange | None = None
    pip: list[str] = []
    conda: list[str] = []
    """All that an install line, a pasted file of requirements or a script's header asks for."""
    unused: list[str] = []
    """The entries of those files that are no pins, each with the reason."""


class Offer(Record):
    """An environment for a set-up. Where it is not the reporter's, its `stand_in` says how."""

    name: str
    spec: EnvironmentSpec
    gaps: list[str] = []
    """What is unavailable, and what takes its place."""


class Written(Record):
    """The paths of what `import` or `triage` wrote."""

    matrix: str | None = None
    script: str | None = None
    scenarios: list[str] = []
    page: str | None = None
