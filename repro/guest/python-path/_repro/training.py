"""Starts what a claim on a loss needs in each process of a trial, as the libraries that it concerns are loaded."""

import os
import sys

from _repro import notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List

VARY_SEEDS, FOLLOW = "REPRO_VARY_SEEDS", "REPRO_FOLLOW"
_waiting: "Dict[str, List[Callable[[Any], None]]]" = {}


def start() -> None:
    if VARY_SEEDS in os.environ:
        from _repro import seeds

        _wait_for(seeds.start())
    if FOLLOW in os.environ:
        from _repro.explain import steps

        _wait_for(steps.start(os.environ[FOLLOW]))


def _wait_for(actions: "Dict[str, Callable[[Any], None]]") -> None:
    for name, action in actions.items():
        _waiting.setdefault(name, []).append(action)
        imported(name)


def imported(name: str) -> None:
    module = sys.modules.get(name) if name in _waiting else None
    if module and not getattr(module.__spec__, "_initializing", False):
        for action in _waiting.pop(name):
            notes.attempt(lambda: action(module))  # noqa: B023
