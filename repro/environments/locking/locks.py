"""Find an environment's current lock, or resolve and save one: its packages, sources, tools and images."""

import json
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from repro.environments.locking.availability import image_digest
from repro.environments.locking.sources import lock_source
from repro.environments.projects import git
from repro.environments.store import cache
from repro.environments.store.cache import remembered
from repro.environments.store.downloads import file_name
from repro.errors import BadInput, Unavailable
from repro.files import read_text, write_whole
from repro.model.base import parse_stored
from repro.model.environment import EnvironmentSpec
from repro.model.lock import CondaPackage, Lock, PipPackage, hashes
from repro.model.supplies import LIBRARIES, Supply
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


def resolve(spec: EnvironmentSpec, like: Lock | None = None, *, offline: bool = False, refresh: bool = False) -> Lock:
    """With `like`, all of that lock stays that can. An environment that is used as it is needs no resolver."""
    as_it_is = spec.interpreter or spec.image
    if as_it_is and any(source.build.image for source in spec.sources.values()):
        raise Unavailable(
            f"{as_it_is} builds sources with its own compilers, so `build.image` does not apply.",
            "Remove `build.image`, or pin `python:` and `torch:`.",
        )
    # Images first: one that is gone is found in a moment, and a repository may take minutes to fetch.
    kept = like.images if like else {}
    images = {
        name: kept.get(name) or image_digest(name, offline=offline, refresh=refresh) for name in spec.named_images()
    }
    lock = Lock(spec=spec) if as_it_is else _packages(spec, like, refresh)
    sources = [source for source in lock.sources if source.archive]
    sources += [lock_source(name, source, offline=offline) for name, source in spec.sources.items()]
    lock = lock.model_copy(update={"spec": spec, "sources": sources, "images": images})
    if not (offline or lock.supplied) and any("linux" in file_name(wheel.url) for wheel in lock.pip):
        with suppress(Unavailable):  # Most wheels do without them. A trial that cannot says so.
            lock = supplied(lock, LIBRARIES, refresh=refresh)
    return _with_build_tools(lock, refresh) if sources and not as_it_is else lock


def resolve_like(spec: EnvironmentSpec, like: Lock, *, offline: bool = False) -> Lock:
    """As `resolve`, and the packages are remembered for the next edit of a tree."""

    def packages() -> Lock:
        if offline:
            raise Unavailable("Its packages are not locked yet, and this run is offline.", "Run without --offline.")
        return _packages(spec, like, refresh=False)

    if _package_pins(spec) != _package_pins(like.spec):
        like = remembered(Lock, ["packages like", _package_pins(spec), hashes(like.conda, like.pip)], packages)
    return resolve(spec, like, offline=offline)


def supplied(lock: Lock, supply: Supply, *, offline: bool = False, refresh: bool = False) -> Lock:
    """The lock with `supply` added, and nothing else changed."""
    from repro.environments.locking.toolchains import solve_supply

    if supply.wheel:
        # A first companion brings a date with it, which would move the wheels that are there.
        kept = [*lock.spec.constraints, *(f"{wheel.name}=={wheel.version}" for wheel in lock.pip)]
        spec = lock.spec.model_copy(update={"companions": [*lock.spec.companions, supply.wheel], "constraints": kept})
        more = resolve_like(spec, lock, offline=offline)
        added_before = [wheel for wheel in lock.pip if wheel.name not in more.versions()]
        more = more.model_copy(update={"pip": [*more.pip, *added_before]})
        if len(more.sources) > len(lock.sources) or lock.versions().items() - more.versions().items():
            raise Unavailable(f"No wheel of {supply.wheel} suits the other packages.", "Name a release with --pins.")
        return lock.model_copy(update={"conda": more.conda, "pip": more.pip})

    def solve() -> list[CondaPackage]:
        if offline:
            raise Unavailable("This run is offline.", "Run once with the network.")
        return solve_supply(supply, lock)

    question = [supply.title, supply.packages, lock.spec.channels, hashes(lock.installed, lock.pip)]
    added = remembered(list[CondaPackage], question, solve, refresh)
    return lock.model_copy(update={"supplied": [*lock.supplied, *added]})


def _package_pins(spec: EnvironmentSpec) -> dict[str, object]:
    return spec.pins() | {"sources": {name: bool(source.build.image) for name, source in spec.sources.items()}}


def _packages(spec: EnvironmentSpec, like: Lock | None, refresh: bool) -> Lock:
    from repro.environments.locking.packages import resolve_packages

    if like and _package_pins(like.spec) == _package_pins(spec):
        return like.model_copy(update={"toolchain": []})
    if like or not spec.sources:
        return resolve_packages(spec, like)
    return remembered(Lock, ["packages", _package_pins(spec)], partial(resolve_packages, spec), refresh)


def _with_build_tools(lock: Lock, refresh: bool) -> Lock:
    from repro.environments.locking.toolchains import build_requirements, build_wheels, solve_toolchain, toolchain_specs

    environment = [_package_pins(lock.spec), hashes(lock.conda, lock.pip)]
    toolchain = []
    if specs := toolchain_specs(lock):
        toolchain = remembered(list[CondaPackage], [specs, environment], partial(solve_toolchain, specs, lock), refresh)
    sources = []
    for source in lock.sources:
        wanted = build_requirements(source, lock)
        wheels = remembered(list[PipPackage], [wanted, environment], partial(build_wheels, wanted, lock), refresh)
        sources.append(source.model_copy(update={"build_wheels": wheels}))
    return lock.model_copy(update={"sources": sources, "toolchain": toolchain})
