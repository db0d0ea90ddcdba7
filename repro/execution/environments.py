"""The environments of a run, locked and built when a trial first needs them."""

from collections.abc import Collection, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from repro.analysis.investigations.bisection.isolation import held_pair
from repro.backends.base import Backend
from repro.backends.choose import Backends
from repro.cancellation import map_in_threads
from repro.environments.building.stack import Stack
from repro.environments.building.tree_builds import checkout_of
from repro.environments.locking.locks import hold_still, obtain_lock
from repro.errors import Unavailable
from repro.execution.contents import Contents, contents_of
from repro.execution.runner import RunStore
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock
from repro.model.machine import Machine
from repro.model.plan import Plan
from repro.model.run import Obstacle, Run
from repro.model.sides import Checkout
from repro.progress import Progress

BUILDS_AT_ONCE = 2


@dataclass(frozen=True)
class BuiltEnvironment:
    spec: EnvironmentSpec
    backend: Backend
    stack: Stack
    contents: Contents = field(default_factory=Contents)
    checkout: Checkout | None = None


def refuse_builds_for_report(plan: Plan, lock: Lock) -> None:
    """Whoever trusts a report's script has not read the setup.py of a package that it names."""
    reports = [scenario.verification.understood for scenario in plan.scenarios if scenario.verification]
    for source in lock.sources:
        if source.archive and any(source.name not in report.vouched_for for report in reports):
            raise Unavailable(
                f"{source.name} has no wheel, and a report's packages are built only in a container.",
                f"Use a container, or name {source.name} in a file that you give with --pins.",
            )


class EnvironmentPool:
    def __init__(
        self, store: RunStore, run: Run, progress: Progress, *, backend: str, locks: Path | None, offline: bool
    ) -> None:
        self._store, self._run, self._progress = store, run, progress
        self._locks, self._offline = locks, offline
        self._backends = Backends(backend, progress, offline=offline)
        self._held: dict[str, ExitStack] = {}
        self._warned = False
        self._built: dict[str, BuiltEnvironment] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._built

    def __getitem__(self, name: str) -> BuiltEnvironment:
        return self._built[name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with closing(self._backends):
            self.keep_only(())

    def spec(self, name: str) -> EnvironmentSpec:
        specs = self._run.plan.environments
        return specs[name] if name in specs else specs[held_pair(name)[0]]

    def backend(self, spec: EnvironmentSpec) -> Backend:
        backend = self._backends.open_for(spec)
        if not backend.kind.sandbox and not self._warned:
            self._warned = True
            self._progress.note("Local trials are no sandbox: scripts run with your own rights.")
        return backend

    def machine(self, names: Iterable[str]) -> Machine:
        """Where these run. A container engine may be on another machine than this one."""
        specs = sorted(map(self.spec, names), key=lambda spec: not self._backends.kind_for(spec).sandbox)
        return self.backend(specs[0]).machine()

    def elsewhere(self, names: Collection[str]) -> list[str]:
        """Those of them that would not run on their `machine`."""
        here = [name for name in names if not self.backend(self.spec(name)).remote]
        return here if len(here) < len(names) else []

    def add_obstacle(self, obstacle: Obstacle) -> None:
        self._run.obstacles.append(obstacle)
        self._store.add_obstacle(obstacle)

    def prepare(self, names: Collection[str]) -> None:
        """Afterwards each is built, or has an obstacle."""
        missing = [name for name in names if name not in self._built]
        map_in_threads(self._prepare, missing, BUILDS_AT_ONCE)

    def keep_only(self, names: Collection[str]) -> None:
        """Let the cache evict the others if it needs room."""
        for name in [name for name in self._held if name not in names]:
            self._built.pop(name, None)
            self._held.pop(name).close()

    def _prepare(self, name: str) -> None:
        spec = self.spec(name)
        backend = self.backend(spec)
        try:
            held = self._held.setdefault(name, ExitStack())
            lock = self._lock(name, spec)
            if lock and not backend.kind.sandbox:
                refuse_builds_for_report(self._run.plan, lock)
            checkout = held.enter_context(checkout_of(self._run.plan, name, spec, self._store.scripts))
            stack = held.enter_context(backend.build(spec, lock))
            self._built[name] = BuiltEnvironment(spec, backend, stack, contents_of(spec, lock, checkout), checkout)
        except Unavailable as error:
            self._progress.note(f"{name} is unavailable: {error.reason}")
            self.add_obstacle(Obstacle(environment=name, reason=f"{name}: {error.reason}", remedy=error.remedy))

    def _lock(self, name: str, spec: EnvironmentSpec) -> Lock | None:
        if not spec.pinned and not spec.sources:
            return None
        if name not in self._run.locks:
            if name in self._run.plan.environments:
                lock = obtain_lock(name, spec, self._locks, self._progress, offline=self._offline)
            elif self._offline:
                raise Unavailable("It has no lock, and resolving is turned off.", "Run without --offline.")
            else:
                lock = hold_still(spec, self._run.locks[held_pair(name)[1]], self._progress)
            self._store.write_lock(name, lock)
            self._run.locks[name] = lock
        return self._run.locks[name]
