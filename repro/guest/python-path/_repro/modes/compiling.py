"""`compile=off` and `compile=BACKEND`."""

import functools
import json
import os
import sys
from typing import Any

from _repro.modes import met
from _repro.probe import SKIP


def is_torchs_own(frame: Any) -> bool:
    """torch.cond and flex_attention compile for themselves, and do not work otherwise."""
    while frame.f_globals.get("__name__", "").startswith("_repro.modes"):
        frame = frame.f_back
    caller = frame.f_globals.get("__name__", "")
    return bool(caller.partition(".")[0] == "torch" and caller != "torch.nn.modules.module")


def redirect(module: Any, backend: str) -> None:
    """`module` is torch, or torch._dynamo, whose `optimize` is the older spelling."""
    name = "compile" if module.__name__ == "torch" else "optimize"
    original = getattr(module, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def redirected(*arguments: Any, **options: Any) -> Any:
        if is_torchs_own(sys._getframe()) or options.get("disable"):
            return original(*arguments, **options)
        met("compile")
        if name == "optimize":
            arguments = ()
        if backend == "off":
            model = arguments[0] if arguments else options.get("model")
            return (lambda model: model) if model is None else model
        _require(backend)
        if backend != "inductor":
            options = {key: value for key, value in options.items() if key not in ("mode", "options")}
        return original(*arguments, **dict(options, backend=backend))

    setattr(module, name, redirected)


def _require(backend: str) -> None:
    """A name that torch does not know is no failure of the program."""
    from torch._dynamo import list_backends

    if backend not in list_backends(exclude_tags=()):
        print("\n" + json.dumps({SKIP: "this torch has no backend named {}".format(backend)}), flush=True)
        os._exit(0)
