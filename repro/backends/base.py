"""What the round loop asks of a place where trials run."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from repro.bundled import GUEST
from repro.environments.building.stack import Stack
from repro.model.backends import BackendKind
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock
from repro.model.machine import Gpu, Machine
from repro.model.matrix import Limits
from repro.model.run import RanOn
from repro.progress import Progress

PYTHON_PATH = GUEST / "python-path"
WORKER = "_repro/__main__.py"
PYTHON_SETTINGS = {"PYTHONFAULTHANDLER": "1", "PYTHONIOENCODING": "utf-8"}


@dataclass(frozen=True)
class Launch:
    """What a worker is given of this machine."""

    stack: Stack
    pinned: bool
    scripts: Path
    limits: Limits
    env: dict[str, str] = field(default_factory=dict)
    data: dict[str, Path] = field(default_factory=dict)
    shared_cache: Path | None = None
    gpus: list[Gpu] = field(default_factory=list)
    withheld: Sequence[str] = ()
    """Those of the user's variables that an interpreter does not inherit."""


@dataclass(frozen=True)
class Places:
    """Where the worker finds those things."""

    scratch: str
    scripts: str
    data: dict[str, str]
    shared_cache: str | None
    also_empty: tuple[str, ...] = ()
    """Other folders that a trial can write to, emptied after it."""
    own_home: bool = True
    memory: int | None = None
    """A limit that the worker must watch for itself."""


class Channel(Protocol):
    """A started worker."""

    places: Places

    def send(self, data: bytes) -> None:
        """Raises OSError if the worker has gone."""

    def receive(self, timeout: float) -> bytes:
        """Some of its output; nothing once it has gone. Raises TimeoutError."""

    def stderr_tail(self) -> str:
        """Its error output, after it has gone. Raises MachineFailure if the fault is the machine's."""

    def close_input(self) -> None:
        """Tell it to leave. Safe from any thread."""

    def close(self) -> None:
        """Close its input, and release all that it held."""


class Backend(Protocol):
    """A place where trials run. `repro.model.backends` lists them."""

    name: str
    kind: BackendKind
    remote: bool
    """Whether its trials may run on another machine than this one."""

    def __init__(self, progress: Progress, *, offline: bool = False) -> None:
        """Raises MachineFailure if this machine does not have it."""

    @staticmethod
    def available() -> bool:
        """Whether this machine has it."""

    def build(
        self, spec: EnvironmentSpec, lock: Lock | None, *, complete: bool = False
    ) -> AbstractContextManager[Stack]:
        """With `complete`, a backend that makes images puts the whole environment in one, and mounts nothing.

        Raises Unavailable if the environment cannot be built.
        """

    def version(self) -> str:
        """That of the program which runs its trials."""

    def machine(self) -> Machine:
        """The machine on which its trials run, which need not be this one."""

    def gives_gpus(self) -> bool:
        """Whether a worker can be given that machine's cards."""

    def unenforced(self, limits: Limits) -> list[str]:
        """The names of those limits that it cannot hold a trial to."""

    def launch(self, launch: Launch) -> Channel: ...

    def close(self) -> None:
        """Leave nothing running."""


def describe_launch(backend: Backend, launch: Launch, machine: Machine) -> RanOn:
    """What is known of where a worker's trials run, before they add what they imported."""
    return RanOn(
        backend=backend.name,
        pinned=launch.pinned,
        image=launch.stack.image,
        mounted=bool(launch.stack.mounts),
        unenforced=backend.unenforced(launch.limits),
        os=machine.os,
        cpu=machine.cpu,
        cores=machine.cores,
        driver=launch.gpus[0].driver if launch.gpus else None,
    )
