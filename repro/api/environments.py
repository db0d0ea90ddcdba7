"""Lock and build a matrix's environments."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal

from repro.api.arguments import PathLike, ShowProgress, progress_for
from repro.backends.choose import Backends
from repro.backends.machine import describe_machine
from repro.environments.building.dockerfile import render_dockerfile, unresolved_dockerfile
from repro.environments.locking.locks import current_lock, has_moved, lock_path, obtain_lock
from repro.environments.store.cache import releasing_holds
from repro.errors import BadInput, Unavailable, nearest
from repro.matrix.load import load_matrix
from repro.model.base import Record
from repro.model.environment import EnvironmentSpec, Facts


class EnvironmentStatus(Record):
    name: str
    state: Literal["current", "locked", "floating", "stale", "missing", "built", "printed", "skipped", "unavailable"]
    lock: str | None = None
    image: str | None = None
    python: str | None = None
    facts: Facts | None = None
    dockerfile: str | None = None
    reason: str | None = None
    remedy: str | None = None

    def __str__(self) -> str:
        if self.dockerfile:
            return f"# {self.name}\n{self.dockerfile}"
        details = filter(None, (self.lock, self.image, self.python, self.reason, self.remedy))
        return f"{self.name}: {self.state}. {' '.join(details)}"


class Environments(Record):
    environments: list[EnvironmentStatus]

    def document(self) -> dict[str, object]:
        whole = (status.model_dump(mode="json") for status in self.environments)
        return {"environments": [{key: value for key, value in row.items() if value is not None} for row in whole]}

    def __str__(self) -> str:
        return "\n".join(map(str, self.environments))


def lock(
    environments: Sequence[str] = (),
    *,
    file: PathLike = "matrix.yaml",
    refresh: bool = False,
    check: bool = False,
    progress: ShowProgress = False,
) -> Environments:
    """Resolve environments, and save their locks in images/. With `check`, only say which are missing or stale."""
    folder, shown = _locks(file), progress_for(progress)

    def lock_one(name: str, spec: EnvironmentSpec) -> EnvironmentStatus:
        path = lock_path(name, folder)
        if not spec.pinned:
            return EnvironmentStatus(name=name, state="skipped", reason="An interpreter is used as it is.")
        saved = None if refresh else current_lock(name, spec, folder)
        if saved and not has_moved(saved, shown, offline=check):
            return EnvironmentStatus(name=name, state="current", lock=str(path))
        if check and not spec.floats:
            remedy = f"Run `repro lock {name}`."
            return EnvironmentStatus(name=name, state="stale" if path.exists() else "missing", remedy=remedy)
        if not check:
            obtain_lock(name, spec, folder, shown, refresh=refresh)
        if spec.floats:
            reason = "It is locked anew at each run, and no lock is saved."
            return EnvironmentStatus(name=name, state="floating", reason=reason)
        return EnvironmentStatus(name=name, state="locked", lock=str(path))

    found = _for_each(environments, file, lock_one)
    for index, status in enumerate(found):
        if check and status.state == "skipped" and lock_path(status.name, folder).exists():
            remedy = f"Run `repro lock {status.name}`, or delete its lock."
            found[index] = EnvironmentStatus(name=status.name, state="stale", remedy=remedy)
    return Environments(environments=found)


def build(
    environments: Sequence[str] = (),
    *,
    file: PathLike = "matrix.yaml",
    backend: str = "auto",
    offline: bool = False,
    dockerfile: bool = False,
    progress: ShowProgress = False,
) -> Environments:
    """Build environments to complete images, or install them in the cache. `dockerfile` builds nothing."""
    folder, shown = _locks(file), progress_for(progress)

    def print_one(name: str, spec: EnvironmentSpec) -> EnvironmentStatus:
        if not spec.pinned:
            return EnvironmentStatus(name=name, state="skipped", dockerfile="# An interpreter has no image.\n")
        locked = current_lock(name, spec, folder)
        text = render_dockerfile(locked) if locked else unresolved_dockerfile(spec)
        return EnvironmentStatus(name=name, state="printed", dockerfile=text)

    def build_one(name: str, spec: EnvironmentSpec) -> EnvironmentStatus:
        locked = obtain_lock(name, spec, folder, shown, offline=offline)
        with backends.open_for(spec).build(spec, locked, complete=True) as stack:
            python = None if stack.image else stack.python[-1]
            return EnvironmentStatus(name=name, state="built", image=stack.image, python=python, facts=stack.facts)

    with closing(Backends(backend, shown, offline=offline)) as backends:
        found = _for_each(environments, file, print_one if dockerfile else build_one, everywhere=dockerfile)
    return Environments(environments=found)


def _locks(file: PathLike) -> Path:
    return Path(file).parent / "images"


def _for_each(
    names: Sequence[str],
    file: PathLike,
    job: Callable[[str, EnvironmentSpec], EnvironmentStatus],
    *,
    everywhere: bool = False,
) -> list[EnvironmentStatus]:
    """One environment that is unavailable does not stop the others."""
    specs = load_matrix(Path(file)).matrix.environments
    for name in names:
        if name not in specs:
            raise BadInput(f"{file} has no environment '{name}'.", nearest(name, specs))
    found = []
    with releasing_holds():
        for name in dict.fromkeys(names or specs):
            if not (everywhere or names) and _is_for_another_machine(name, specs[name], _locks(file)):
                reason = "It has no current lock and needs a GPU, which this machine lacks."
                remedy = "Name it to go ahead anyway."
                found.append(EnvironmentStatus(name=name, state="skipped", reason=reason, remedy=remedy))
                continue
            try:
                found.append(job(name, specs[name]))
            except Unavailable as error:
                found.append(
                    EnvironmentStatus(name=name, state="unavailable", reason=error.reason, remedy=error.remedy)
                )
    return found


def _is_for_another_machine(name: str, spec: EnvironmentSpec, folder: Path) -> bool:
    return spec.cuda is not None and current_lock(name, spec, folder) is None and not describe_machine().gpus
