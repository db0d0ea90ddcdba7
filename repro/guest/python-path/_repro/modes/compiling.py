"""`compile=off` and `compile=BACKEND`, and the switches by which `explain` turns parts of the compiler off."""

import functools
import json
import os
import sys
from typing import Any, Callable, Dict, List, Optional

from _repro.modes import met, value_of
from _repro.notes import attempt, plain
from _repro.probe import SKIP

applications: Dict[str, List[str]] = {}
"""For each subsystem of the compiler, what it was about to be applied to, in order."""


def _is_torchs_own(frame: Any) -> bool:
    """torch.cond and flex_attention compile for themselves, and do not work otherwise."""
    caller = frame.f_globals.get("__name__", "")
    return bool(caller.partition(".")[0] == "torch" and caller != "torch.nn.modules.module")


def redirect(module: Any, name: str, watch: Optional[Callable[[Any, Any], Any]]) -> None:
    """torch.compile, or its older spelling torch._dynamo.optimize. `watch` gets each model and its compiled form."""
    original, backend = getattr(module, name, None), value_of("compile")
    if original is None:
        return

    def decorator(arguments: Any, options: Dict[str, Any]) -> Any:
        if not backend or options.get("disable"):
            return original(*arguments, **options)
        met("compile")
        if backend == "off":
            return lambda model: model
        kept = {key: value for key, value in options.items() if backend == "inductor" or key not in ("mode", "options")}
        return original(**dict(kept, backend=_backend(backend)))

    @functools.wraps(original)
    def redirected(*arguments: Any, **options: Any) -> Any:
        if _is_torchs_own(sys._getframe(1)):
            return original(*arguments, **options)
        model = options.pop("model", None)
        if name == "compile" and arguments:
            model, arguments = arguments[0], ()
        compiled = decorator(arguments, options)
        decorate = (lambda model: watch(model, compiled(model))) if watch else compiled
        return decorate if model is None else decorate(model)

    setattr(module, name, redirected)


def _backend(name: str) -> Any:
    """A name that torch does not know is no failure of the program."""
    from torch._dynamo import list_backends  # type: ignore[import-not-found,unused-ignore]

    if name == "repro_graphs":
        from _repro.modes.graphs import record

        return record
    if name not in list_backends(exclude_tags=()):
        print("\n" + json.dumps({SKIP: "this torch has no backend named {}".format(name)}), flush=True)
        os._exit(0)
    return name


def limit_subsystem(bisector: Any, setting: str) -> None:
    """NAME:N lets that subsystem be applied only N times. The compiler asks its bisector before each application."""
    limited, _, most = setting.partition(":")

    def disable_subsystem(backend: str, subsystem: str, debug_info: Any = None) -> bool:
        seen = applications.setdefault(subsystem, [])
        seen.append(plain(debug_info and attempt(debug_info), 100))
        return subsystem == limited and len(seen) > int(most)

    bisector.disable_subsystem = staticmethod(disable_subsystem)
