"""What Inductor sets up anew in each process, kept in the cache that a scenario's trials share.

That takes several times as long as a small program does. It is never kept where anything is timed.
"""

import hashlib
import os
from typing import Any


def keep_headers(codecache: Any, cache: str) -> None:
    """Later releases keep their precompiled headers in TMPDIR."""
    if hasattr(codecache, "_HEADER_LOCK_DIR"):
        codecache._HEADER_DIR = os.path.join(cache, "precompiled_headers")
        codecache._HEADER_LOCK_DIR = os.path.join(codecache._HEADER_DIR, "locks")


def keep_instruction_sets(module: Any, cache: str) -> None:
    """For each one, it starts a Python that imports torch and loads a small library. Only a success is kept."""
    kind = getattr(module, "VecISA", None)
    if kind is None or kind.__module__ != module.__name__:
        return
    name = "check_build" if hasattr(kind, "check_build") else "__bool__"
    check = getattr(kind, name)

    def checked_once(self: Any, *code: str) -> bool:
        settings = module.config.cpp
        asked = repr((str(self), code, getattr(settings, "cxx", None), getattr(settings, "vec_isa_ok", None)))
        mark = os.path.join(cache, "loads-" + hashlib.sha256(asked.encode()).hexdigest())
        if not os.path.exists(mark) and check(self, *code):
            os.makedirs(mark, exist_ok=True)
        return os.path.exists(mark)

    setattr(kind, name, checked_once)
