"""Resolve a whole environment: its packages, its sources and their tools, and the images that it names."""

from contextlib import suppress
from functools import partial

from repro.environments.locking.availability import image_digest
from repro.environments.locking.sources import lock_source
from repro.environments.store.cache import remembered
from repro.environments.store.downloads import file_name
from repro.errors import Unavailable
from repro.model.environment import EnvironmentSpec
from repro.model.lock import CondaPackage, Lock, PipPackage, hashes
from repro.model.supplies import LIBRARIES, Supply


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
