"""Keep the cache under its limit and the disk from filling, by dropping what was least recently used."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from repro.environments.store import cache, ownership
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
    for path in filter(ownership.may_be_download, cache.path_of("downloads").glob("*")):
        with suppress(FileNotFoundError):
            file = path.stat()
            yield Entry(f"downloads/{path.name}", file.st_size, file.st_mtime)


def _entries_of(kind: str) -> Iterator[Entry]:
    for path in filter(ownership.own_marker, cache.path_of(kind).glob("[!.]*.json")):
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
            if oldest.name.startswith("downloads/") and not ownership.is_download(cache.path_of(oldest.name)):
                left.remove(oldest)
            elif _evict(oldest.name):
                evicted.append(oldest)
                left.remove(oldest)
            else:
                kept.add(oldest.name)


def _evict(name: str) -> bool:
    if name.startswith("images/"):
        from repro.environments.store.engine import remove_image

        if not remove_image((cache.read_marker(name) or {}).get("tag")):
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
