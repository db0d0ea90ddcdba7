"""The environments of a run, locked and built when a trial first needs them, and the variables that they get."""

import os
import re
import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from repro.analysis.investigations import investigation_of
from repro.analysis.investigations.bisection.isolation import held_pair
from repro.backends.base import Backend
from repro.backends.choose import Backends
from repro.cancellation import map_in_threads
from repro.environments.building.stack import BuildFailure, Stack
from repro.environments.building.tree_builds import checkout_of
from repro.environments.locking.locks import hold_still, obtain_lock, supplied
from repro.environments.locking.mixing import mixed_lock
from repro.errors import Unavailable
from repro.execution.contents import Contents, contents_of
from repro.execution.runner import RunStore
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock
from repro.model.machine import Machine
from repro.model.plan import Plan, PlannedScenario
from repro.model.run import Obstacle, Run
from repro.model.sides import Checkout
from repro.model.supplies import Supply
from repro.model.symptoms import OUTPUT
from repro.progress import Progress

_FINDS_FILES = re.compile(
    r"PATH|HOME|USER|LD_LIBRARY_PATH|PYTHON(PATH|HOME|USERBASE|NOUSERSITE)|VIRTUAL_ENV|CONDA_\w+|PYENV_\w+|CUDA_(HOME|PATH)"
)
_STEERS_LIBRARIES = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|ONEDNN|DNNL|ATEN|TORCH\w*|PYTORCH|TRITON|NCCL|CUBLAS|CUDNN|MALLOC)_\w+"
    r"|CUDA_LAUNCH_BLOCKING|NVIDIA_TF32_OVERRIDE|LD_PRELOAD|PYTHON(HASHSEED|WARNINGS|OPTIMIZE)"
)
BUILDS_AT_ONCE = 2


def withheld_variables(
    scenario: PlannedScenario, spec_of: Callable[[str], EnvironmentSpec], progress: Progress
) -> list[str]:
    """Where an interpreter is compared with a pinned environment, it keeps only those by which it finds its files."""
    scopes = investigation_of(scenario).claims()
    if not any(len({spec_of(name).pinned for name in scope.environments}) > 1 for scope in scopes):
        return []
    withheld = sorted(name for name in os.environ if not _FINDS_FILES.fullmatch(name))
    if notable := [name for name in withheld if _STEERS_LIBRARIES.fullmatch(name) and name not in scenario.env]:
        progress.note(
            f"{scenario.name}: neither side gets your {', '.join(notable)}. Use --env or 'env' to give it to both."
        )
    return withheld


def hash_seed(scenario: PlannedScenario) -> dict[str, str]:
    """A worker that serves every round would give each side an order of its own for a set of strings."""
    metrics = {claim.metric for claim in scenario.all_claims}
    return {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or "1"} if metrics == {OUTPUT} else {}


@dataclass(frozen=True)
class BuiltEnvironment:
    spec: EnvironmentSpec
    backend: Backend
    stack: Stack
    contents: Contents = field(default_factory=Contents)
    checkout: Checkout | None = None

    @property
    def can_be_supplied(self) -> bool:
        """An interpreter or an image is used as it is."""
        return _is_ours(self.spec)


def _is_ours(spec: EnvironmentSpec) -> bool:
    return not (spec.interpreter or spec.image)


def refuse_builds_for_report(plan: Plan, lock: Lock) -> None:
    """Whoever trusts a report's script has not read the setup.py of a package that it names."""
    reports = [scenario.verification for scenario in plan.scenarios if scenario.verification]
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
        self._supplying = threading.Lock()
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

    def prepare(self, names: Collection[str], needs: Collection[Supply] = ()) -> None:
        """Afterwards each is built, or has an obstacle. `needs` are what the program has needed in others."""
        missing = [name for name in names if name not in self._built]
        map_in_threads(lambda name: self._prepare(name, needs), missing, BUILDS_AT_ONCE)

    def supply(self, name: str, need: Supply) -> None:
        """Build the environment again with this added. Raises Unavailable."""
        with self._supplying:
            built, lock = self._built[name], self._run.locks[name]
            try:
                more = supplied(lock, need, offline=self._offline)
                if more == lock:
                    return
                self._progress.note(f"{name}: the program needs {need.title}, so repro adds that.")
                stack = self._held[name].enter_context(built.backend.build(built.spec, more))
            except Unavailable as error:
                reason = f"The program needs {need.title}, which cannot be added. {error.reason}"
                raise Unavailable(reason, self._remedy(name, error)) from error
            self._keep(name, more)
            self._built[name] = replace(built, stack=stack)

    def keep_only(self, names: Collection[str]) -> None:
        """Let the cache evict the others if it needs room."""
        for name in [name for name in self._held if name not in names]:
            self._built.pop(name, None)
            self._held.pop(name).close()

    def _prepare(self, name: str, needs: Collection[Supply]) -> None:
        spec = self.spec(name)
        backend = self.backend(spec)
        try:
            held = self._held.setdefault(name, ExitStack())
            lock = self._lock(name, spec)
            spec = lock.spec if lock and lock.mixed else spec
            for need in needs:
                with suppress(Unavailable):  # This environment may do without it.
                    if lock and _is_ours(spec):
                        lock = self._keep(name, supplied(lock, need, offline=self._offline))
            if lock and not backend.kind.sandbox:
                refuse_builds_for_report(self._run.plan, lock)
            checkout = held.enter_context(checkout_of(self._run.plan, name, spec, self._store.scripts))
            stack = held.enter_context(backend.build(spec, lock))
            self._built[name] = BuiltEnvironment(spec, backend, stack, contents_of(spec, lock, checkout), checkout)
            if not _is_ours(spec) and self._is_set_against_another(name):
                found = stack.facts.packages | {"python": stack.facts.python}
                self._keep(name, (lock or Lock(spec=spec)).model_copy(update={"found": found}))
        except Unavailable as error:
            self._progress.note(f"{name} is unavailable: {error.reason}")
            remedy = self._remedy(name, error)
            self.add_obstacle(Obstacle(environment=name, reason=f"{name}: {error.reason}", remedy=remedy))

    def _is_set_against_another(self, name: str) -> bool:
        """Only then are the packages of an interpreter or an image recorded, for the list of what differs."""
        claims = (claim for scenario in self._run.plan.scenarios for claim in scenario.claims)
        pairs = ([self.spec(one) for one in claim.environments] for claim in claims if name in claim.environments)
        return any(pair[0].key != pair[-1].key and not any(spec.sources for spec in pair) for pair in pairs)

    def _remedy(self, name: str, error: Unavailable) -> str:
        if not isinstance(error, BuildFailure):
            return error.remedy
        return f"{error.remedy} The whole log is {self._store.add_build_log(name, error.log)} in the run's folder."

    def _keep(self, name: str, lock: Lock) -> Lock:
        self._store.write_lock(name, lock)
        self._run.locks[name] = lock
        return lock

    def _mixed(self, name: str) -> Lock | None:
        for upgrade in filter(None, (scenario.upgrade for scenario in self._run.plan.scenarios)):
            if mix := upgrade.mix_of(name):
                if any(one.environment in upgrade.locked for one in self._run.obstacles):
                    raise Unavailable("An end that it is mixed from is unavailable.", "See that end's remedy.")
                good, bad = (self._run.locks[end] for end in upgrade.locked)
                with self._progress.task(f"Resolving {name}"):
                    return mixed_lock(upgrade, mix, good, bad, offline=self._offline)
        return None

    def _lock(self, name: str, spec: EnvironmentSpec) -> Lock | None:
        if not spec.pinned and not spec.sources:
            return None
        if name not in self._run.locks:
            if name in self._run.plan.environments:
                lock = obtain_lock(name, spec, self._locks, self._progress, offline=self._offline)
            elif mixed := self._mixed(name):
                lock = mixed
            elif self._offline:
                raise Unavailable("It has no lock, and resolving is turned off.", "Run without --offline.")
            else:
                lock = hold_still(spec, self._run.locks[held_pair(name)[1]], self._progress)
            self._keep(name, lock)
        return self._run.locks[name]
