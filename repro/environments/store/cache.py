"""The cache folder: entries that are whole or absent, and leases on those in use.

An entry is named `<kind>/<name>`. It is whole once its marker, `<kind>/<name>.json`, has a size. A download needs
no marker, since it is renamed into place. A lease is a file that lists entries, and it is live while its
process holds the lock on it, so `kill -9` releases it.

People point REPRO_CACHE at a folder that holds their own work, so only what repro can show that it made is removed.
"""

import atexit
import errno
import json
import os
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from repro.cancellation import check_cancelled
from repro.errors import MachineFailure
from repro.files import cache_folder, sha256_of, write_whole
from repro.model.base import digest
from repro.progress import SILENT, Progress

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT = 1
FREE_DISK = "Free some disk (`repro clean`), or set REPRO_CACHE to a folder on a larger one."
TOOLS = "repro-tools"
"""The entries of this kind are the caches of rattler and uv."""
Marker = dict[str, Any]
T = TypeVar("T")

_held: set[Path] = set()
_holders: set[object] = set()
_until_exit = ExitStack()
atexit.register(_until_exit.close)
SIGNATURE = {"made_by": "repro"}
"""In every marker. A marker is written before its folder, so the remains of a build that died have one too."""
_SHA256 = re.compile(r"[0-9a-f]{64}")
_NAME_OF_UNSIGNED = re.compile(r"[0-9a-f]{16}|[0-9a-f]{64}|(environment|toolchain|wheel|final)-[0-9a-f]{20}")
_LEASE = re.compile(r"[0-9a-f]{12}")
_LOCK = re.compile(r"[0-9a-f]{32}\.(lock|part)\.json")


def own_marker(path: Path) -> dict[str, Any] | None:
    """The marker at `path`, if repro wrote it. An unsigned one is known by its hashed name and its keys."""
    try:
        marker = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    if not isinstance(marker, dict):
        return None
    unsigned = _NAME_OF_UNSIGNED.fullmatch(path.stem) and marker.get("format") == 1 and type(marker.get("size")) is int
    return marker if unsigned or SIGNATURE.items() <= marker.items() else None


def may_be_download(path: Path) -> bool:
    """Without reading it. Hugging Face's datasets has such names under downloads/ too, with a .json beside each."""
    named = _SHA256.fullmatch(path.name) is not None and not path.with_suffix(".json").exists()
    return named and path.is_file() and not path.is_symlink()


def is_download(path: Path) -> bool:
    """Other tools also name files by a hash, such as that of their address. Ours is the hash of the content."""
    try:
        return may_be_download(path) and sha256_of(path) == path.name
    except OSError:
        return False


def is_lease(path: Path) -> bool:
    if not _LEASE.fullmatch(path.name) or path.is_symlink() or not path.is_dir():
        return False
    try:
        return {"entries"} <= {inside.name for inside in path.iterdir()} <= {"entries", "alive", "scratch"}
    except OSError:
        return False


def is_lock(path: Path) -> bool:
    return _LOCK.fullmatch(path.name) is not None and path.is_file()


def path_of(entry: str) -> Path:
    return cache_folder() / entry


def marker_of(entry: str) -> Path:
    return cache_folder() / f"{entry}.json"


def read_marker(entry: str) -> Marker | None:
    """The marker of an entry that is whole."""
    marker = own_marker(marker_of(entry))
    return marker if marker and marker.get("format") == FORMAT else None


def mark_unfinished(entry: str) -> None:
    """Claim an entry while its folder is being filled or emptied."""
    write_whole(marker_of(entry), json.dumps(SIGNATURE))


def write_marker(entry: str, size: int, **details: Any) -> Marker:
    """Declare an entry whole. The detail `needs` lists entries that must outlive it."""
    marker = {"format": FORMAT, "size": size, **SIGNATURE, **details}
    write_whole(marker_of(entry), json.dumps(marker))
    return marker


def touch(path: Path) -> None:
    """Record a use. The cache may be another user's, which is no reason to stop."""
    with suppress(OSError):
        os.utime(path)


def writable(kind: str) -> Path:
    """A folder of the cache, made if need be. Where it cannot be written, the error names the cache."""
    folder = path_of(kind)
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    return folder


def tool_cache(tool: str) -> Path:
    """A folder for another program's cache, checked first, since that program would blame the network."""
    entry = f"{TOOLS}/{tool}"
    writable(TOOLS)
    if not (path_of(entry).exists() or marker_of(entry).exists()):
        mark_unfinished(entry)
    return writable(entry)


def remembered(kind: type[T], question: object, answer: Callable[[], T], refresh: bool = False) -> T:
    """A registry's answer, kept like a lock: asking again is slow, and would let a later release in."""
    path = writable("locks") / f"{digest([FORMAT, question])[:32]}.part.json"
    adapter = TypeAdapter(kind)
    if not refresh:
        with suppress(FileNotFoundError, ValidationError):
            return adapter.validate_json(path.read_bytes())
    found = answer()
    write_whole(path, adapter.dump_json(found))
    return found


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        with disk_faults():
            yield
    except OSError as error:
        raise _unwritable(folder, error) from error


def _unwritable(path: Path, error: OSError) -> MachineFailure:
    return MachineFailure(
        f"The cache {cache_folder()} cannot be written: {path}: {error.strerror}.",
        "Set REPRO_CACHE to a folder that you can write.",
    )


_guarded_here: set[str] = set()


def _file_lock(path: Path, *, timeout: float = -1, thread_local: bool = True) -> "BaseFileLock":
    from filelock import FileLock  # It imports asyncio, which would be a tenth of `repro plan`.

    return FileLock(path, timeout=timeout, thread_local=thread_local)


@contextmanager
def exclusive(name: str, progress: Progress = SILENT) -> Iterator[None]:
    """Keep other threads and processes from the same work."""
    path = writable("guards") / name.replace("/", "-")
    guard = _file_lock(path)
    with _writing(path):
        try:
            guard.acquire(timeout=0)
        except TimeoutError:
            if name not in _guarded_here:
                progress.note(f"Waiting for another repro command that builds {name}")
            while not guard.is_locked:
                check_cancelled()
                with suppress(TimeoutError):
                    guard.acquire(timeout=0.5)
    _guarded_here.add(name)
    try:
        yield
    finally:
        _guarded_here.discard(name)
        guard.release()


@contextmanager
def lease(entries: Iterable[str]) -> Iterator[Path]:
    """Keep `entries` from eviction, whether they exist yet or not. Gives a scratch folder that ends with the lease."""
    folder = writable("leases") / uuid.uuid4().hex[:12]
    guard = cache_folder() / "guards" / "leases"
    alive = _file_lock(folder / "alive", thread_local=False)
    with disk_faults(), exclusive("leases"):
        folder.mkdir()
        (folder / "entries").write_text("\n".join(entries))
        (folder / "scratch").mkdir()
        alive.acquire()
    try:
        yield folder / "scratch"
    finally:
        remove_tree(folder / "scratch")
        with _file_lock(guard) if guard.parent.exists() else nullcontext():
            alive.release()
            remove_tree(folder)


@contextmanager
def releasing_holds() -> Iterator[None]:
    """What `hold` leases is released when the last such block ends, so that a notebook does not keep it for days."""
    token = object()
    _holders.add(token)
    try:
        yield
    finally:
        _holders.discard(token)
        if not _holders:
            _held.clear()
            _until_exit.close()


def hold(entry: str) -> None:
    """Lease an entry until the command ends, for callers that cannot say when they are done with it."""
    if path_of(entry) not in _held:
        _held.add(path_of(entry))
        _until_exit.enter_context(lease([entry]))


def leased() -> set[str]:
    """The entries in use. Sweeps up after dead processes; the caller holds `exclusive("leases")`."""
    entries: set[str] = set()
    for folder in filter(is_lease, path_of("leases").glob("*")):
        try:
            with _file_lock(folder / "alive", timeout=0):
                pass
        except TimeoutError:
            entries.update((folder / "entries").read_text().split())
        else:
            remove_tree(folder / "scratch")  # First, so that an interruption leaves what is still known as a lease.
            remove_tree(folder)
    return entries


def is_whole(entry: str) -> bool:
    return read_marker(entry) is not None and path_of(entry).is_dir()


def ensure(entry: str, make: Callable[[Path], Marker], progress: Progress = SILENT) -> Marker:
    """The marker of a leased folder, which `make` fills unless it is whole. `make` returns the marker's details."""
    folder = path_of(entry)
    with disk_faults(), exclusive(entry, progress):
        if folder.is_dir() and (marker := read_marker(entry)):
            touch(marker_of(entry))
            return marker
        writable(entry.partition("/")[0])
        mark_unfinished(entry)
        remove_tree(folder)
        folder.mkdir()
        try:
            details = make(folder)
            return write_marker(entry, own_bytes(folder, shared="needs" in details), **details)
        except BaseException:
            remove(entry)
            raise


def remove(entry: str) -> None:
    """The marker goes last, so that whatever an interruption leaves is still known as ours."""
    if read_marker(entry):
        with suppress(OSError):  # On a full disk the marker is left empty, which is not whole either.
            marker_of(entry).write_text(json.dumps(SIGNATURE))
    remove_tree(path_of(entry))
    marker_of(entry).unlink(missing_ok=True)


def own_bytes(folder: Path, *, shared: bool = False) -> int:
    """The size of a tree. With `shared`, hard links are left out: the entries that it needs count them."""
    found = (os.lstat(os.path.join(parent, name)) for parent, _, names in os.walk(folder) for name in names)
    return sum(file.st_size for file in found if not (shared and file.st_nlink > 1))


def remove_tree(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():  # Some packages and builds leave read-only folders.
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


def says_disk_full(message: str) -> bool:
    return any(words in message.lower() for words in ("no space left on device", "disk quota exceeded"))


@contextmanager
def disk_faults() -> Iterator[None]:
    """A full disk is the machine's failure, in whichever library's words it arrives. So is a read-only cache."""
    try:
        yield
    except MachineFailure:
        raise
    except Exception as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or says_disk_full(str(error)):
            raise MachineFailure("The disk filled while an environment was being prepared.", FREE_DISK) from error
        if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS):
            path = Path(str(error.filename2 or error.filename))
            if path.is_relative_to(cache_folder()):
                raise _unwritable(path, error) from error
        raise
