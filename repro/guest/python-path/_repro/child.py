"""What a trial's process does after the fork: become the program, or act exactly as `python script.py` would."""

import atexit
import builtins
import gc
import importlib.machinery
import io
import os
import signal
import sys
import threading
import types
from typing import Any, Dict, List, Set

from _repro import notes, probe


def become(command: List[str]) -> int:
    """Returns only if the program cannot be started."""
    for name in ("SIGPIPE", "SIGXFSZ"):
        signal.signal(getattr(signal, name), signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        message = "{}: {}".format(command[0], error.strerror)
        print(message, file=sys.stderr, flush=True)
        notes.write(str(os.getpid()), {"exception": {"type": "ProgramNotFound", "message": message}})
    return 127


def run_script(path: str) -> int:
    _reseed()
    preloaded = set(sys.modules)
    main = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __builtins__=builtins, __loader__=loader)
    worker, sys.modules["__main__"] = sys.modules["__main__"], main
    sys.argv = [path]
    sys.path[0] = os.path.dirname(path)
    sys.path_importer_cache.pop(sys.path[0], None)
    probe.Probe().start()
    gc.callbacks.append(_thaw)
    status = _execute(path, main)
    _shut_down(main, preloaded)
    sys.modules["__main__"] = worker
    return status


def _thaw(phase: str, collection: Dict[str, int]) -> None:
    """A full collection walks what the imports made, as it would in a new process."""
    if collection["generation"] == 2 and hasattr(gc, "unfreeze"):
        gc.unfreeze()


def _reseed() -> None:
    """A new process seeds these from the system; a forked one would repeat its siblings."""
    if "random" in sys.modules:
        sys.modules["random"].seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    generator = getattr(sys.modules.get("torch"), "default_generator", None)
    # Old releases start every process from one fixed seed.
    if generator is not None and generator.initial_seed() != 67280421310721:
        generator.seed()


def _execute(path: str, main: types.ModuleType) -> int:
    try:
        with open(path, "rb") as stream:
            source = stream.read()
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            return (leaving.code or 0) & 0xFF
        print(leaving.code, file=sys.stderr)
        return 1
    except BaseException as error:
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        sys.last_value = error
        probe.flush_output()
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


def _shut_down(main: Any, preloaded: Set[str]) -> None:
    """The parts of the interpreter's exit that a script can notice. Unloading torch, which is slow, is not one."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    probe.flush_output()
    gc.callbacks.clear()
    sys.stdout, sys.stderr, sys.last_value = sys.__stdout__, sys.__stderr__, None
    work = os.environ.get(probe.WORK, "")
    later = [
        vars(module) for name, module in list(sys.modules.items()) if name not in preloaded and _is_in(work, module)
    ]
    for namespace in (vars(main), *reversed(later)):
        for name in reversed([name for name in namespace if not name.startswith("__")]):
            namespace[name] = None
    # The collector may close a file before the buffer that writes to it, so flush first.
    for item in gc.get_objects():
        if type(item) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            notes.attempt(item.flush)
    gc.collect()
    probe.flush_output()


def _is_in(folder: str, module: Any) -> bool:
    return type(module) is types.ModuleType and str(vars(module).get("__file__")).startswith(folder)
