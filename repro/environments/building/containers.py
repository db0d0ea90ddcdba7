"""What building a mounted environment asks of a container backend."""

import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Protocol


@dataclass(frozen=True)
class Container:
    """An image, what is mounted into it, and the command that starts Python there."""

    image: str
    python: list[str]
    mounts: Mapping[str, Path] = field(default_factory=dict)
    """Read-only, by their place in the container."""
    writable: Mapping[str, Path] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)


class ContainerRunner(Protocol):
    def image_of_root(self, root: Path) -> str:
        """Make an image of a folder from `roots`, and give its name."""

    def have_image(self, pinned: str) -> None:
        """Fetch an image that a lock pins. Raises Unavailable if that fails."""

    def run(
        self,
        container: Container,
        arguments: Sequence[str],
        output: IO[bytes],
        errors: IO[bytes],
        timeout: float | None,
    ) -> int:
        """Run Python in the same sandbox as a trial, and give its exit status."""


def open_to_all(folder: Path, *, writable: bool = False) -> None:
    """The container's user may not be this one, and this machine's umask may have shut it out."""
    wanted = 0o666 if writable else 0o444
    for parent, _, names in os.walk(folder):
        for path in (parent, *(f"{parent}/{name}" for name in names)):
            mode = os.lstat(path).st_mode
            missing = (wanted | (0o111 if mode & stat.S_IXUSR else 0)) & ~mode
            if missing and not stat.S_ISLNK(mode):
                with suppress(PermissionError):  # A hard link into a cache that another user filled.
                    os.chmod(path, mode | missing)
