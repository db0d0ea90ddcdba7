"""Temporary folders that the next command removes if this one is killed."""

import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from repro.files import write_whole

_PREFIX = "repro-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder, inside one that only this user can enter."""
    _sweep()
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        holder = Path(name)
        with FileLock(holder / "alive", thread_local=False):
            # Written once the lock is held, so that a folder which is just being made is never taken for abandoned.
            write_whole(holder / "machine", platform.node())
            (holder / "files").mkdir()
            yield holder / "files"


def _sweep() -> None:
    """Only this machine's: on a cluster's shared disk, a lock may not reach the other nodes."""
    for holder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError, ValueError):  # A lock that is held times out, which is an OSError.
            if _is_mine(holder) and (holder / "machine").read_text() == platform.node():
                with FileLock(holder / "alive", timeout=0):
                    pass
                shutil.rmtree(holder, ignore_errors=True)


def _is_mine(holder: Path) -> bool:
    return not holder.is_symlink() and (os.name != "posix" or holder.stat().st_uid == os.getuid())
