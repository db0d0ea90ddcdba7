"""A side's modes change what torch does for the unedited program, in each of its Python processes.

Like the probe, this loads before the user's program. The modules that do the work load only once torch has.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Optional, Set

_PREFIX = "REPRO_MODE_"
_CHANGED = ("torch", "torch._dynamo", "torch._inductor.compiler_bisector")
_applied: "Set[str]" = set()
_met: "Dict[str, bool]" = {}


def value_of(mode: str) -> "Optional[str]":
    return os.environ.get(_PREFIX + mode.upper())


def met(mode: str) -> None:
    """The program has done something that this mode changes. Dynamo can trace this."""
    _met[mode] = True


def is_own(frame: "Any") -> bool:
    """Whether this is the program's code, and not a library's."""
    file = frame.f_code.co_filename
    return bool(file.startswith(os.environ["REPRO_WORK"]) or file == "<string>" or file[:1] not in "/<")


def start() -> None:
    if value_of("device") == "cpu":  # A use of the card that is not redirected must fail.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        os.environ.pop("REPRO_NEEDS_GPU", None)
    for name in _CHANGED:
        imported(name)


def imported(name: str) -> None:
    if name not in _CHANGED or name in _applied or name not in sys.modules:
        return
    module = sys.modules[name]
    if getattr(module.__spec__, "_initializing", False) or not any(key.startswith(_PREFIX) for key in os.environ):
        return
    _applied.add(name)
    from _repro.modes import compiling

    if name == "torch" and value_of("device"):
        from _repro.modes import devices

        (devices.use_the_cpu if value_of("device") == "cpu" else devices.draw_on_the_cpu)(module)
    if value_of("compile") and name != _CHANGED[2]:
        compiling.redirect(module, str(value_of("compile")))


def finish() -> "Dict[str, Any]":
    """The modes that took effect in this process, and how many graphs torch.compile has captured."""
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", None)
    return {"modes": sorted(_met), "graphs": int(counters["stats"]["unique_graphs"]) if counters is not None else 0}
