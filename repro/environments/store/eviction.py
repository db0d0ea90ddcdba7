"""Give disk back, least recently used first: to stay under the cache's limit, before a build, and for `repro clean`."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from repro.environments.store import cache, engine
from repro.errors import BadInput, MachineFailure
from repro.files import cache_folder
from repro.model.units import parse_bytes, show_bytes

DEFAULT_LIMIT = "40GiB"
KINDS = ("packages", "environments", "wheels", "git", "images", "models")
SPARE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Entry:
    name: str
    size: int
    used: float
    """When it was last used; 0 for the remains of a build that died."""
    needs: tuple[str, ...] = ()


def cache_limit() -> int:
    try:
        return parse_bytes(os.environ.get("REPRO_CACHE_LIMIT") or DEFAULT_LIMIT)
    except ValueError as error:
        raise BadInput(f"REPRO_CACHE_LIMIT: {error}.") from error


def entries() -> list[Entry]:
    """What repro keeps in the cache, least recently used first."""
    found = [*_downloads(), *(entry for kind in KINDS for entry in _entries_of(kind))]
    return sorted(found, key=lambda entry: entry.used)


def _downloads() -> Iterator[Entry]:
    for path in filter(cache.may_be_download, cache.path_of("downloads").glob("*")):
        with suppress(FileNotFoundError):
            file = path.stat()
            yield Entry(f"downloads/{path.name}", file.st_size, file.st_mtime)


def _entries_of(kind: str) -> Iterator[Entry]:
    for path in filter(cache.own_marker, cache.path_of(kind).glob("[!.]*.json")):
        name = f"{kind}/{path.stem}"
        with suppress(FileNotFoundError):
            if marker := cache.read_marker(name):
                used = cache.marker_of(name).stat().st_mtime
                yield Entry(name, marker["size"], used, tuple(marker.get("needs", ())))
            else:
                yield Entry(name, 0, 0)


def shrink(limit: int, free_disk: int = 0) -> list[Entry]:
    """Evict until the cache fits `limit` and the disk has `free_disk` bytes, or only what is in use is left."""
    evicted: list[Entry] = []
    with cache.exclusive("leases"):
        kept, left = cache.leased(), entries()
        while True:
            needed = kept.union(*(entry.needs for entry in left))
            oldest = next((entry for entry in left if entry.name not in needed), None)
            fits = sum(entry.size for entry in left) <= limit and _free() >= free_disk
            if oldest is None or (fits and oldest.used and limit):
                return evicted
            if oldest.name.startswith("downloads/") and not cache.is_download(cache.path_of(oldest.name)):
                left.remove(oldest)
            elif _evict(oldest.name):
                evicted.append(oldest)
                left.remove(oldest)
            else:
                kept.add(oldest.name)


def _evict(name: str) -> bool:
    if name.startswith("images/") and not engine.remove_image((cache.read_marker(name) or {}).get("tag")):
        return False
    if name.startswith("downloads/"):
        cache.path_of(name).unlink(missing_ok=True)
    else:
        cache.remove(name)
    return True


def _free() -> int:
    return shutil.disk_usage(cache_folder()).free


def make_room(size: int, peak: int = 0) -> None:
    """Before a build that leaves `size` bytes and may take `peak` meanwhile. The caller has leased what it uses."""
    wanted = max(size, peak) + SPARE_BYTES
    # Where emptying the whole cache would not be enough, it is left as it is.
    if _free() + sum(entry.size for entry in entries()) >= wanted:
        shrink(max(cache_limit() - size, 0), wanted)
    if _free() < wanted:
        raise MachineFailure(
            f"The build needs about {show_bytes(wanted)} of disk, and {cache_folder()} has {show_bytes(_free())}.",
            cache.FREE_DISK,
        )


@dataclass(frozen=True)
class Cleaned:
    removed: int
    freed_bytes: int
    kept: int
    kept_bytes: int


def clean(keep_bytes: int = 0) -> Cleaned:
    """Evict down to `keep_bytes`, least recently used first."""
    evicted = shrink(keep_bytes)
    freed = sum(entry.size for entry in evicted)
    with cache.exclusive("leases"):
        # The steps of a build in progress look just like those of one that died.
        if not cache.leased():
            with suppress(MachineFailure), engine.engine_faults():
                _sweep_engine(engine.connect())
            if not keep_bytes:
                freed += _forget_resolutions()
    left = entries()
    return Cleaned(len(evicted), freed, len(left), sum(entry.size for entry in left))


def _forget_resolutions() -> int:
    """Remove the cached locks and the resolvers' own caches, and give their size."""
    freed = 0
    for marker in filter(cache.own_marker, list(cache.path_of(cache.TOOLS).glob("*.json"))):
        entry = f"{cache.TOOLS}/{marker.stem}"
        freed += cache.own_bytes(cache.path_of(entry))
        cache.remove(entry)
    for lock in filter(cache.is_lock, list(cache.path_of("locks").glob("*"))):
        freed += lock.stat().st_size
        lock.unlink()
    return freed


def _sweep_engine(client: engine.Client) -> None:
    """What killed builds left, and images whose record in the cache is gone."""
    ours = engine.cache_label()
    for container in client.api.containers(all=True, filters={"label": f"{engine.CHECK_LABEL}={ours}"}):
        client.api.remove_container(container["Id"], force=True, v=True)
    recorded = {(cache.read_marker(entry.name) or {}).get("id") for entry in entries()}
    images = client.api.images(filters={"label": f"{engine.CACHE_LABEL}={ours}"})
    for image in sorted(images, key=lambda image: -image["Created"]):
        # Labels are inherited: an image that a user built on one of ours has its own name, and is theirs.
        tags = [tag for tag in image["RepoTags"] or [] if tag != "<none>:<none>"]
        if image["Id"] not in recorded and all(tag.startswith(f"{engine.REPOSITORY}:") for tag in tags):
            engine.remove_image(image["Id"], client)
