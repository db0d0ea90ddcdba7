"""Proof that this user made a run's folder here.

The plan and the locks decide what runs, and the plan has the hash of each script. The seal holds a signature of each,
by a key that stays in the user's home. A signature names the folder's inode, so it survives a move, but no copy.
"""

import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path

from repro.files import draft_beside

SEAL = ".seal"


def _key_file() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "repro/key"


def _make_key() -> None:
    with draft_beside(_key_file()) as draft, suppress(FileExistsError):
        draft.touch(0o600)
        draft.write_bytes(secrets.token_bytes(32))
        os.link(draft, _key_file())  # Of two commands that start together, the first wins.


def _signature(folder: Path, name: str, content: bytes) -> bytes:
    signed = os.fsencode(f"{folder.stat().st_ino}\0{name}\0") + content
    return hmac.new(_key_file().read_bytes(), signed, "sha256").hexdigest().encode()


def _deciding(folder: Path) -> dict[str, bytes]:
    paths = [folder / "plan.json", *folder.glob("locks/*.json")]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def sign(folder: Path, name: str, content: bytes) -> None:
    """Call this before the file is written. With no home to write to, the folder stays without proof."""
    with suppress(OSError, RuntimeError):
        if not _key_file().exists():
            _make_key()
        with (folder / SEAL).open("ab") as stream:
            stream.write(_signature(folder, name, content) + b"\n")


def seal(folder: Path) -> None:
    for name, content in _deciding(folder).items():
        sign(folder, name, content)


def made_here(folder: Path) -> bool:
    try:
        signed = (folder / SEAL).read_bytes().split() if (folder / SEAL).is_file() else []
        return bool(signed) and all(_signature(folder, *file) in signed for file in _deciding(folder).items())
    except (OSError, RuntimeError):
        return False
