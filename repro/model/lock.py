"""A lock: every package of an environment, by address and SHA-256."""

from collections.abc import Sequence
from typing import Annotated

from packaging.utils import canonicalize_name
from pydantic import StringConstraints

from repro.model.base import Name, Record, Versioned, digest
from repro.model.environment import EnvironmentSpec, Source

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]

PYPI_NAMES = {
    "pytorch": "torch",
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "pytables": "tables",
    "python-graphviz": "graphviz",
    "python-tzdata": "tzdata",
    "python-xxhash": "xxhash",
    "brotli-python": "brotli",
}
"""Where conda's name for a Python package is not PyPI's."""


def pypi_name(conda_name: str) -> str:
    return canonicalize_name(PYPI_NAMES.get(conda_name, conda_name))


class CondaPackage(Record):
    name: str
    version: str
    build: str
    url: str
    sha256: Sha256
    size: int


class PipPackage(Record):
    name: str
    version: str
    url: str
    sha256: Sha256
    size: int | None = None


def hashes(*groups: Sequence[CondaPackage] | Sequence[PipPackage]) -> list[str]:
    return [package.sha256 for group in groups for package in group]


class LockedSource(Record):
    name: Name
    commit: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40,64}$")]
    source: Source
    version: str | None = None
    """What git's tags make of the commit, for builds that would ask git."""
    compiled: bool = False
    """Whether it holds C, C++ or CUDA, and so needs compilers."""
    cuda: bool = False
    cmake: bool = False
    build_requires: list[str] = []
    """What its pyproject.toml says that the build needs."""
    build_wheels: list[PipPackage] = []
    """Those requirements and pip, where the environment lacks them. They stay out of the final image."""
    archive: PipPackage | None = None
    """The source distribution of a requirement that has no wheel. `source.git` is its address, `commit` its hash."""


class Lock(Versioned):
    format_name = "lock"

    platform: str = "linux-64"
    spec: EnvironmentSpec
    """The environment that this was resolved from."""
    conda: list[CondaPackage] = []
    pip: list[PipPackage] = []
    supplied: list[CondaPackage] = []
    """What stands in for the rest of a machine (`repro.model.supplies`). It is no difference between two locks."""
    sources: list[LockedSource] = []
    system: list[CondaPackage] = []
    """The root of an image that has no `base`: glibc and a shell."""
    toolchain: list[CondaPackage] = []
    """Compilers for `sources`. They stay out of the final image."""
    images: dict[str, str] = {}
    """Each image that the environment names (`image`, `base`, `build.image`), to its digest."""
    found: dict[str, str] = {}
    """The packages that an interpreter or an image held. They are a record, and install nothing."""
    mixed: bool = False
    """It differs little from an environment that is built, so it is built from a copy of that."""

    @property
    def installed(self) -> list[CondaPackage]:
        """The conda packages of the environment's folder."""
        return [*self.conda, *self.supplied]

    @property
    def key(self) -> str:
        """The hash of what is locked. Two spellings of an environment that resolve alike share it."""
        return digest(
            self.model_dump(
                mode="json", exclude={"format", "spec", "supplied", "found", "mixed"}, exclude_defaults=True
            )
        )

    def versions(self) -> dict[str, str]:
        """What a trial can see, by name, for comparing two locks."""
        image = self.images.get(self.spec.base or self.spec.image or "")
        return (
            self.found
            | {package.name: f"{package.version} {package.build}" for package in self.conda}
            | {package.name: package.version for package in self.pip}
            | {
                source.name: source.archive.version if source.archive else source.commit
                for source in self.sources
                if not source.source.tree
            }
            | ({"(image)": image} if image else {})
        )

    def releases(self) -> dict[str, str]:
        """As `versions`, without the builds, and by the names that PyPI would use."""
        return {pypi_name(name): version.partition(" ")[0] for name, version in self.versions().items()}


class Difference(Record):
    package: str
    before: str | None
    after: str | None


def lock_difference(before: Lock, after: Lock) -> list[Difference]:
    old, new = (lock.releases() if before.found or after.found else lock.versions() for lock in (before, after))
    return [
        Difference(package=name, before=old.get(name), after=new.get(name))
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]
