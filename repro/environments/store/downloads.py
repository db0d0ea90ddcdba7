"""Fetch the files of a lock into the cache, where each is named by its SHA-256."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from repro.cancellation import abandonable, check_cancelled, map_in_threads
from repro.environments.store import cache, strangers
from repro.errors import Unavailable
from repro.files import cache_folder, sha256_of
from repro.model.lock import CondaPackage, Lock, PipPackage
from repro.model.units import show_bytes
from repro.progress import Advance, Progress

Package = CondaPackage | PipPackage
ATTEMPTS = 4
FIRST_PAUSE_SECONDS = 0.5
PARALLEL = 6
CHUNK = 2**20
WORTH_ANNOUNCING = 100 * 2**20
CHECK_NETWORK = "Check the network, and run again."
LOCK_AGAIN = "If the registry has changed, resolve again with `repro lock --refresh`."


class _Transient(Exception):
    """A failure that another attempt may not meet."""


def download_path(sha256: str) -> Path:
    """Where a file is cached. Anyone may put it there; its hash is checked at each use."""
    return cache.path_of(f"downloads/{sha256}")


def locked_files(lock: Lock, *, image: bool = False) -> list[Package]:
    """Every file that building `lock` takes: in a folder, or with `image` as an image."""
    for_builds = [wheel for source in lock.sources for wheel in source.build_wheels]
    for_builds += [source.archive for source in lock.sources if source.archive]
    wanted: list[Package] = [*lock.installed, *lock.pip, *lock.toolchain, *for_builds]
    wanted += lock.system if image else []
    return list({package.sha256: package for package in wanted}.values())


def file_name(url: str) -> str:
    return unquote(urlsplit(url).path).rpartition("/")[2]


def local_path(url: str) -> Path | None:
    parts = urlsplit(url)
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None


def as_url(place: str) -> str:
    return Path(place).as_uri() if os.path.isabs(place) else place


def fetch(
    packages: Iterable[Package],
    progress: Progress,
    *,
    offline: bool = False,
    then: Callable[[Package], object] = lambda package: None,
) -> list[Path]:
    """Have every file in the cache, checked. `then` gets each package as it arrives, while others download."""
    packages = list(packages)
    unique = sorted({package.sha256: package for package in packages}.values(), key=lambda p: -(p.size or 0))
    if not unique:
        return []
    total = sum(package.size or 0 for package in unique)
    if not offline:
        absent = (one for one in unique if not (local_path(one.url) or download_path(one.sha256).exists()))
        announce({f"{one.name} {one.version}": one.size or 0 for one in absent}, progress)
    with (
        cache.lease(f"downloads/{package.sha256}" for package in unique) as scratch,
        progress.task(f"Downloading {len(unique)} packages", total or None, "bytes") as advance,
    ):

        def advance_or_stop(amount: float) -> None:
            check_cancelled()
            advance(amount)

        def work(package: Package) -> None:
            with cache.disk_faults():
                _obtain(package, scratch / package.sha256, advance_or_stop, offline)
            then(package)

        map_in_threads(work, unique, PARALLEL)
    return [download_path(package.sha256) for package in packages]


def announce(sizes: dict[str, int], progress: Progress) -> None:
    """Say what a large download holds before it starts."""
    if (total := sum(sizes.values())) >= WORTH_ANNOUNCING:
        largest = [f"{name} ({show_bytes(sizes[name])})" for name in sorted(sizes, key=lambda name: -sizes[name])[:3]]
        rest = f" and {len(sizes) - len(largest)} smaller ones" if len(sizes) > len(largest) else ""
        progress.note(f"Downloading {show_bytes(total)} into {cache_folder()}: {', '.join(largest)}{rest}.")


def _obtain(package: Package, draft: Path, advance: Advance, offline: bool) -> None:
    path = download_path(package.sha256)
    with cache.exclusive(f"downloads/{package.sha256}"):
        if path.is_file() and sha256_of(path) == package.sha256:
            cache.touch(path)
            advance(path.stat().st_size)
            return
        path.unlink(missing_ok=True)
        if offline and local_path(package.url) is None:
            raise Unavailable(
                f"{package.name} {package.version} is not in the cache, and this run is offline.",
                "Run `repro build` once with the network.",
            )
        cache.writable("downloads")
        _download_with_retries(package, draft, advance)
        os.replace(draft, path)


def _download_with_retries(package: Package, draft: Path, advance: Advance) -> None:
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

    retrying = Retrying(
        stop=stop_after_attempt(1 if local_path(package.url) else ATTEMPTS),
        wait=wait_exponential(multiplier=FIRST_PAUSE_SECONDS),
        retry=retry_if_exception_type(_Transient),
        before_sleep=lambda state: advance(-draft.stat().st_size),
        sleep=lambda seconds: abandonable(partial(time.sleep, seconds)),
        reraise=True,
    )
    try:
        retrying(_download, package, draft, advance)
    except _Transient as failure:
        reason, remedy = failure.args
        raise Unavailable(f"{package.url} {reason}.", remedy) from failure


def _download(package: Package, draft: Path, advance: Advance) -> None:
    hashed = hashlib.sha256()
    with draft.open("wb") as file:
        for chunk in read_url(package.url):
            file.write(chunk)
            hashed.update(chunk)
            advance(len(chunk))
            if package.size and file.tell() > package.size:
                raise _Transient(f"is larger than the {package.size} bytes in the lock", LOCK_AGAIN)
    if hashed.hexdigest() != package.sha256:
        raise _Transient(f"has the SHA-256 {hashed.hexdigest()}, and the lock says {package.sha256}", LOCK_AGAIN)


def measure(url: str) -> tuple[str, int]:
    """The SHA-256 and size of a file that its index lists without them. It stays in the cache."""
    with cache.lease([]) as scratch, cache.disk_faults():
        try:
            with (draft := scratch / "file").open("wb") as file:
                file.writelines(read_url(url))
        except _Transient as failure:
            raise Unavailable(f"{url} {failure.args[0]}.", failure.args[1]) from failure
        sha256, size = sha256_of(draft), draft.stat().st_size
        os.replace(draft, cache.writable("downloads") / sha256)
    return sha256, size


def read_url(url: str) -> Iterator[bytes]:
    if path := local_path(url):
        if not path.is_file():
            raise Unavailable(f"{path} is not on this machine.", LOCK_AGAIN)
        with path.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK), b"")
        return
    if urlsplit(url).scheme not in ("http", "https"):
        raise Unavailable(f"'{url}' is not an http, https or file address.", LOCK_AGAIN)
    chunks = _from_web(url, strangers.at_work())
    while chunk := abandonable(partial(next, chunks, b"")):
        yield chunk


def _from_web(url: str, for_stranger: bool) -> Iterator[bytes]:
    import requests

    try:
        with requests.get(url, stream=True, timeout=(15, 120), headers={"Accept-Encoding": "identity"}) as response:
            if response.status_code in (408, 429) or response.status_code >= 500:
                raise _Transient(f"answered {response.status_code}", CHECK_NETWORK)
            if not response.ok:
                raise Unavailable(f"{url} answered {response.status_code}.", LOCK_AGAIN)
            chunks = response.iter_content(CHUNK)
            if "Authorization" not in response.request.headers:
                yield from chunks
            elif for_stranger:
                raise Unavailable(f"{url} is fetched with your credentials.", "Read the run, then add --trust.")
            else:
                yield from strangers.marking_private(chunks)
    except requests.RequestException as error:
        raise _Transient(f"could not be fetched whole ({type(error).__name__})", CHECK_NETWORK) from error
