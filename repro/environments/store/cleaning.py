"""Give disk back: everything in the cache and the engine that this cache made and no run is using."""

from contextlib import suppress
from dataclasses import dataclass

from repro.environments.store import cache, engine, eviction, ownership
from repro.errors import MachineFailure


@dataclass(frozen=True)
class Cleaned:
    removed: int
    freed_bytes: int
    kept: int
    kept_bytes: int


def clean(keep_bytes: int = 0) -> Cleaned:
    """Evict down to `keep_bytes`, least recently used first."""
    evicted = eviction.shrink(keep_bytes)
    freed = sum(entry.size for entry in evicted)
    with cache.exclusive("leases"):
        # The steps of a build in progress look just like those of one that died.
        if not cache.leased():
            with suppress(MachineFailure), engine.engine_faults():
                _sweep_engine(engine.connect())
            if not keep_bytes:
                freed += _forget_resolutions()
    left = eviction.entries()
    return Cleaned(len(evicted), freed, len(left), sum(entry.size for entry in left))


def _forget_resolutions() -> int:
    """Remove the cached locks and the resolvers' own caches, and give their size."""
    freed = 0
    for marker in filter(ownership.own_marker, list(cache.path_of(cache.TOOLS).glob("*.json"))):
        entry = f"{cache.TOOLS}/{marker.stem}"
        freed += cache.own_bytes(cache.path_of(entry))
        cache.remove(entry)
    for lock in filter(ownership.is_lock, list(cache.path_of("locks").glob("*"))):
        freed += lock.stat().st_size
        lock.unlink()
    return freed


def _sweep_engine(client: engine.Client) -> None:
    """What killed builds left, and images whose record in the cache is gone."""
    ours = engine.cache_label()
    for container in client.api.containers(all=True, filters={"label": f"{engine.CHECK_LABEL}={ours}"}):
        client.api.remove_container(container["Id"], force=True, v=True)
    recorded = {(cache.read_marker(entry.name) or {}).get("id") for entry in eviction.entries()}
    images = client.api.images(filters={"label": f"{engine.CACHE_LABEL}={ours}"})
    for image in sorted(images, key=lambda image: -image["Created"]):
        # Labels are inherited: an image that a user built on one of ours has its own name, and is theirs.
        tags = [tag for tag in image["RepoTags"] or [] if tag != "<none>:<none>"]
        if image["Id"] not in recorded and all(tag.startswith(f"{engine.REPOSITORY}:") for tag in tags):
            engine.remove_image(image["Id"], client)
