"""A side's modes change what torch does for the unedited program, in each of its Python processes.

Like the probe, this loads before the user's program. The modules that do the work load only once torch has.
"""

import os
import sys

from _repro import notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Optional, Set

_PREFIX = "REPRO_MODE_"
_applied: "Set[str]" = set()
_met: "Dict[str, bool]" = {}
_cache = [""]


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
    _cache[0] = os.environ.get("TORCHINDUCTOR_CACHE_DIR", "")  # The program may set another, and remove that.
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
    _CHANGED[name](module)


def _change_torch(torch: "Any") -> None:
    if value_of("device"):
        from _repro.modes import devices

        (devices.use_the_cpu if value_of("device") == "cpu" else devices.draw_on_the_cpu)(torch)
    if value_of("observe"):
        from _repro.modes import observing

        observing.start(with_reference=value_of("observe") == "float64")
    _redirect(torch, "compile")


def _redirect(module: "Any", name: str) -> None:
    from _repro.modes import compiling

    if value_of("compile") or value_of("observe"):
        compiling.redirect(module, name, _loaded("observing", "watch_compiled"))


def _change_inductor(config: "Any") -> None:
    if value_of("observe"):  # Its own random numbers are not eager's.
        config.fallback_random = True
    if value_of("subsystem"):  # A cached graph would skip the compiler. Its kernels are cached by their source.
        notes.attempt(lambda: setattr(config, "fx_graph_cache", False))
    if value_of("subsystem") == "emulate_precision_casts:0":
        notes.attempt(lambda: setattr(config, "emulate_precision_casts", True))


def _change_bisector(module: "Any") -> None:
    from _repro.modes import compiling

    if value_of("subsystem"):
        compiling.limit_subsystem(module.CompilerBisector, str(value_of("subsystem")))


def _reuse_set_up(module: "Any") -> None:
    if value_of("reuse") and _cache[0]:
        from _repro.modes import reuse

        reuse.keep_headers(module, _cache[0])
        reuse.keep_instruction_sets(module, _cache[0])


_CHANGED: "Dict[str, Callable[[Any], None]]" = {
    "torch": _change_torch,
    "torch._dynamo": lambda module: _redirect(module, "optimize"),
    "torch._inductor.codecache": _reuse_set_up,
    "torch._inductor.cpu_vec_isa": _reuse_set_up,
    "torch._inductor.config": _change_inductor,
    "torch._inductor.compiler_bisector": _change_bisector,
}


def _loaded(module: str, name: str) -> "Any":
    return getattr(sys.modules.get("_repro.modes." + module), name, None)


def finish() -> "Dict[str, Any]":
    """The modes that took effect in this process, and what they recorded."""
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", None)
    if value_of("subsystem") or value_of("compile") == "repro_graphs":
        found = {
            "applications": _loaded("compiling", "applications") or {},
            "graphs": _loaded("graphs", "graphs") or [],
        }
        if any(found.values()):
            import json

            with open(os.path.join(os.environ["REPRO_ARTIFACTS"], "explain-compiler.json"), "w") as stream:
                json.dump(found, stream)
    graphs = int(counters["stats"]["unique_graphs"]) if counters is not None else 0
    return {"modes": sorted(_met), "graphs": graphs, "tensors": _loaded("observing", "records") or []}
