"""A built environment, ready for a backend to start workers in."""

from dataclasses import dataclass, field
from pathlib import Path

from repro.model.environment import Facts


@dataclass(frozen=True)
class Stack:
    python: list[str]
    """The command that starts the environment's Python, activated. Arguments for Python follow it."""
    facts: Facts
    env: dict[str, str] = field(default_factory=dict)
    """Variables that the command needs, over the backend's own."""
    image: str | None = None
    """The image's name, if the command runs in a container."""
    mounts: dict[str, Path] = field(default_factory=dict)
    """What the image lacks of the environment: each place in the container, and what is mounted there, read-only."""
