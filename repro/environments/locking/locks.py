"""Find an environment's current lock, or resolve and save one."""

import json
import re
from pathlib import Path

from repro.environments.locking.resolve import resolve
from repro.environments.projects import git
from repro.environments.store import cache
from repro.errors import BadInput, Unavailable
from repro.files import read_text, write_whole
from repro.model.base import parse_stored
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock
from repro.progress import Progress

LARGEST_LOCK = 16 * 2**20


def lock_path(name: str, folder: Path) -> Path:
    return folder / f"{name}.lock.json"


def lock_text(lock: Lock) -> str:
    """JSON with one package a line, so that a diff shows what moved."""
    stored = {"format": lock.format, "platform": lock.platform} | lock.model_dump(mode="json", exclude_defaults=True)
    parts = []
    for key, value in stored.items():
        lines = "[\n" + ",\n".join(f"  {json.dumps(item)}" for item in value) + "\n ]" if type(value) is list else None
        parts.append(f' "{key}": {lines or json.dumps(value)}')
    return "{\n" + ",\n".join(parts) + "\n}\n"


def read_lock(path: Path) -> Lock:
    return parse_stored(Lock, read_text(path, LARGEST_LOCK), path)


def current_lock(name: str, spec: EnvironmentSpec, folder: Path | None) -> Lock | None:
    """The saved lock, if it was resolved from these pins. One that floats is never current."""
    path = _saved_at(name, spec, folder)
    if path is None or not path.exists():
        return None
    try:
        lock = read_lock(path)
    except BadInput as error:
        if folder is None:
            return None
        raise BadInput(error.reason, error.remedy or f"Write it anew with `repro lock {name} --refresh`.") from error
    return lock.model_copy(update={"spec": spec}) if lock.spec.key == spec.key else None


def has_moved(lock: Lock, progress: Progress, *, offline: bool = False) -> bool:
    """Whether a source's `commit` is a name, such as HEAD, that has moved since it was locked."""
    for locked in lock.sources:
        source = locked.source
        try:
            if (
                source.commit
                and not locked.archive
                and git.has_moved(source.git, source.commit, locked.commit, offline=offline)
            ):
                return True
        except Unavailable:
            progress.note(f"{source.commit} of {source.git} cannot be looked up, so it stays at {locked.commit[:10]}.")
    return False


def _saved_at(name: str, spec: EnvironmentSpec, folder: Path | None) -> Path | None:
    if spec.floats or not spec.pinned:
        return None
    if folder is not None:
        return lock_path(name, folder)
    # Nobody sees a lock in the cache, so it must not freeze a name that can move: a tag, or an image's.
    commits = [source.commit or "" for source in spec.sources.values()]
    if spec.named_images() or not all(re.fullmatch(r"[0-9a-f]{40,64}", commit) for commit in commits):
        return None
    return lock_path(spec.key[:32], cache.writable("locks"))


def obtain_lock(
    name: str,
    spec: EnvironmentSpec,
    folder: Path | None,
    progress: Progress,
    *,
    offline: bool = False,
    refresh: bool = False,
) -> Lock:
    """The current lock in `folder` (or with None, in the cache), or else a new one, saved there."""
    saved = None if refresh else current_lock(name, spec, folder)
    if saved and not has_moved(saved, progress, offline=offline):
        return saved
    if offline and spec.pinned and not spec.image and not saved:
        raise Unavailable(
            f"The environment {name} has no current lock, and this run is offline.",
            f"Run `repro lock {name}` with the network.",
        )
    with progress.task(f"Resolving {name}"):
        lock = resolve(spec, saved, offline=offline, refresh=refresh or spec.floats)
    if path := _saved_at(name, spec, folder):
        try:
            write_whole(path, lock_text(lock))
        except PermissionError:
            progress.note(f"{path} cannot be written, so the lock is kept only with the run.")
    return lock


def hold_still(spec: EnvironmentSpec, like: Lock, progress: Progress) -> Lock:
    """Resolve `spec`, keeping every package of `like` that can stay, Python first."""
    with progress.task("Resolving, with the rest held still"):
        return resolve(spec, like)
