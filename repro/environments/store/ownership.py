"""What in the cache folder repro can show that it made. Nothing else is ever removed.

People point REPRO_CACHE at a folder that holds their own work, so a path's place proves nothing.
"""

import json
import re
from pathlib import Path
from typing import Any

from repro.files import sha256_of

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
