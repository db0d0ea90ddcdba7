"""An environment as matrix.yaml states it. Every scalar here is text as typed."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator
from pydantic.json_schema import SkipJsonSchema

from repro.model.base import Name, Record, digest
from repro.model.versions import LATEST, build_of

HOST = "host"
TORCH_NAMES = ("torch", "pytorch")

Release = Annotated[str, StringConstraints(pattern=r"^(latest|\d+(\.\w+)*(\+[\w.]+)?)$")]
MajorMinor = Annotated[str, StringConstraints(pattern=r"^\d+\.\d+$")]
PackageName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][\w.-]*(\[[\w.,-]+\])?$")]
Architecture = Annotated[str, StringConstraints(pattern=r"^\d+\.\da?(\+PTX)?$")]


class Build(Record):
    args: list[str] = []
    """Arguments for `pip wheel`."""
    env: dict[str, str] = {}
    """Variables for the build."""
    image: str | None = None
    """An image that brings the compilers, where conda-forge has no matching nvcc."""
    architectures: list[Architecture] = []
    """Compute capabilities to compile for, such as 8.6 or 9.0+PTX. By default, those of the environment's torch."""
    nvcc: MajorMinor | None = None
    """The release of nvcc to compile with, where it is not `cuda`. torch allows another minor release."""


class TreeBuild(Record):
    """What a commit or a working tree, whose files the run itself holds, says of its build."""

    compiled: bool = False
    cuda: bool = False
    cmake: bool = False
    requires: list[str] = []
    version: str | None = None


class Source(Record):
    git: str
    """The repository's address, or a path relative to this file."""
    commit: str | None = None
    """A commit, full or short, or a tag."""
    branch: str | None = None
    """In place of `commit`: follow this branch, locking it anew at each run."""
    build: Build = Build()
    modules: list[str] = []
    """Modules that must import after the build, such as the compiled ones."""
    tree: SkipJsonSchema[TreeBuild | None] = None
    """Set for a side of `compare` or `bisect`. `commit` is then the hash of what decides the build."""

    @model_validator(mode="after")
    def _one_revision(self) -> Self:
        if (self.commit is None) == (self.branch is None):
            raise ValueError("give either 'commit' or 'branch'")
        return self


class EnvironmentSpec(Record):
    python: Release | None = None
    """A release (3.9.13) or a series (3.9). By default, one that suits the other pins."""
    torch: Release | None = None
    """A release, a series, or `latest`."""
    cuda: MajorMinor | None = None
    """The CUDA that torch was built for. Without it, torch is a CPU build, unless `torch_from` is pypi."""
    torch_from: Literal["pypi", "conda"] | None = None
    """Whose build of torch. PyPI's wheel is a CUDA build, which needs no GPU unless `cuda` is stated."""
    packages: list[str] = []
    """conda packages, such as numpy=1.21.5."""
    channels: list[str] = []
    """conda channels, in order. By default, conda-forge."""
    pip: list[str] = []
    """Requirements from PyPI, or from `index`."""
    constraints: list[str] = []
    """Limits on the versions of wheels, as in pip's constraints file. They install nothing by themselves."""
    companions: list[PackageName] = []
    """Packages, by their names on PyPI, in the releases that went with this torch or these pins when they were new."""
    index: str | None = None
    """A wheel index to ask before PyPI. torch then comes from it."""
    as_of: date | None = None
    """Nothing newer than this day, for what is not pinned."""
    sources: dict[Name, Source] = {}
    """Python packages to build from git, in order."""
    base: str | None = None
    """An image to build on. The lock pins it by digest."""
    interpreter: str | None = None
    """A Python on this machine, used as it is."""
    sandbox: bool = False
    """Run `interpreter` in a container, with its own files mounted in, read-only."""
    image: str | None = None
    """An image that already holds Python, used as it is."""
    stand_in: str | None = None
    """How this differs from what was reported. Every verdict here is then labelled a stand-in."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        stated = set(self.pins())
        for kind in ("interpreter", "image"):
            if kind in stated and (others := stated - {kind, "sources"}):
                raise ValueError(f"'{kind}' is used as it is, so it cannot go with '{min(others)}'")
        if not stated:
            raise ValueError("state 'python', 'torch', 'interpreter' or 'image'")
        if self.torch_from and (self.builds_torch or not self.torch):
            raise ValueError("'torch_from' goes with 'torch', and not with a torch that is built from source")
        if self.torch_from == "pypi" and self.index:
            raise ValueError("torch comes from 'index' where one is named, so it cannot be from PyPI")
        return self

    def pins(self) -> dict[str, object]:
        """All that decides what is installed."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"stand_in", "sandbox"})

    def named_images(self) -> list[str]:
        named = [self.image, self.base, *(source.build.image for source in self.sources.values())]
        return sorted({name for name in named if name})

    @property
    def key(self) -> str:
        """A lock is current while it was resolved from an environment with the same key."""
        return digest(self.pins())

    @property
    def pinned(self) -> bool:
        return self.interpreter is None

    @property
    def built_for(self) -> str | None:
        """The CUDA that torch must be built for. A wheel's suffix, as in 2.5.1+cu118, names it and needs no GPU."""
        is_wheel = self.index or self.torch_from == "pypi"
        return self.cuda or (build_of((self.torch or "").partition("+")[2])[1] if is_wheel else None)

    @property
    def cpu_build(self) -> bool:
        """Whether torch is known to be built without CUDA."""
        is_plain = self.cuda is None and self.index is None and self.torch_from != "pypi"
        return self.torch is not None and (is_plain or self.torch.endswith("+cpu"))

    @property
    def builds_torch(self) -> bool:
        """Whether torch itself is one of the sources."""
        return not self.sources.keys().isdisjoint(TORCH_NAMES)

    @property
    def floats(self) -> bool:
        return LATEST in (self.python, self.torch) or any(source.branch for source in self.sources.values())


HOST_SPEC = EnvironmentSpec(interpreter=HOST)


class Facts(Record):
    """What a built environment says of itself, with no GPU present."""

    python: str
    torch: str | None = None
    cuda: str | None = None
    architectures: list[str] = Field(default=[], description="torch's own flags, such as sm_86 and compute_86.")
    packages: dict[str, str] = Field(default={}, exclude=True)
    """Each installed distribution's version. No cache keeps these."""
    own_builds: list[str] = Field(default=[], exclude=True)
    """Those that were installed from a folder, a repository or an address."""
