"""Moves each seed that a program fixes by an amount that depends on the round, so that rounds are different draws.

Seeds that were equal stay equal, and both sides of a round get the same. Like the probe, it imports next to nothing.
"""

import os
import sys

from _repro import notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Set

STRIDE = 1000003
"""Programs add a rank or an epoch to their seed, and no round may meet another's that way."""
_LIMIT = 2**32
_pid = os.getpid()
_noted: "Set[Any]" = set()


def _varied(seed: "Any") -> "Any":
    """Larger seeds than people type are drawn from a generator, and already vary with it."""
    number = notes.attempt(lambda: seed.__index__())
    frame: Any = sys._getframe(2)
    own, importing = None, False
    if number is None or not 0 <= number < _LIMIT:
        return seed
    work = os.environ.get("REPRO_WORK", "") + "/"
    while frame and own is None:
        path = os.path.abspath(frame.f_code.co_filename)
        if path.startswith(work) and not frame.f_code.co_filename.startswith("<"):
            own = "{}:{}".format(path[len(work) :], frame.f_lineno)
        importing = importing or "importlib._bootstrap" in frame.f_code.co_filename
        frame = frame.f_back
    if importing:  # A library's constant.
        return seed
    if own not in _noted and os.getpid() == _pid and len(_noted) < 5:
        _noted.add(own)
        notes.note(seed=own or "a library")
    return (number + STRIDE * int(os.environ["REPRO_SEED"])) % _LIMIT


def _varying(original: "Any", position: int) -> "Any":
    import functools

    @functools.wraps(original, updated=())
    def seeded(*arguments: "Any", **keywords: "Any") -> "Any":
        given = list(arguments)
        if len(given) > position:
            given[position] = _varied(given[position])
        for name in keywords.keys() & {"seed", "a"}:
            keywords[name] = _varied(keywords[name])
        return original(*given, **keywords)

    return seeded


def _of_random(module: "Any") -> None:
    module.Random.seed = _varying(module.Random.seed, 1)
    module.seed = module._inst.seed


def _of_numpy(module: "Any") -> None:
    for name in ("seed", "default_rng"):
        if hasattr(module, name):
            setattr(module, name, _varying(getattr(module, name), 0))
    original = module.RandomState
    make = _varying(original, 0)

    class StandsIn(type):
        """Calling the class gives a plain RandomState."""

        def __call__(cls, *arguments: "Any", **keywords: "Any") -> "Any":
            return make(*arguments, **keywords) if cls is stand_in else super().__call__(*arguments, **keywords)

        def __instancecheck__(cls, value: "Any") -> bool:
            return isinstance(value, original) if cls is stand_in else super().__instancecheck__(value)

    stand_in = module.RandomState = StandsIn("RandomState", (original,), {"__module__": "numpy.random"})


def _of_torch(torch: "Any") -> None:
    """Every way to seed torch ends in this method. Its class is compiled, and takes no new attribute the usual way."""
    import ctypes
    import gc

    gc.get_referents(torch.Generator.__dict__)[0]["manual_seed"] = _varying(torch.Generator.manual_seed, 1)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(torch.Generator))


def start() -> "Dict[str, Callable[[Any], None]]":
    """What to do with each of these modules once it is loaded."""
    global _pid
    _pid = os.getpid()
    return {"random": _of_random, "numpy.random": _of_numpy, "torch": _of_torch}
