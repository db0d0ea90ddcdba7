"""A stranger's run has its own builds in the cache, and gets nothing that takes the user's credentials."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from repro.environments.store import cache
from repro.model.base import digest
from repro.model.run import Run

_stranger: ContextVar[str | None] = ContextVar("stranger", default=None)


@contextmanager
def kept_apart(run: Run) -> Iterator[None]:
    """What is built in the block serves only runs of the same files and locks, so no other stranger's either."""
    locks = {name: lock.model_dump(mode="json") for name, lock in run.locks.items()}
    token = _stranger.set(digest([[one.program.files for one in run.plan.scenarios], locks]))
    try:
        yield
    finally:
        _stranger.reset(token)


def at_work() -> bool:
    return _stranger.get() is not None


def apart(key: str) -> str:
    """The key of a cache entry, for whoever is at work. The user's own keys stay as they are."""
    return digest([key, _stranger.get()]) if at_work() else key


def marking_private(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """For a download that takes credentials. The mark outlives the file and what is unpacked from it."""
    hashed = hashlib.sha256()
    for chunk in chunks:
        hashed.update(chunk)
        yield chunk
    (cache.writable("private") / hashed.hexdigest()).touch()


def is_private(sha256: str) -> bool:
    return cache.path_of(f"private/{sha256}").exists()
