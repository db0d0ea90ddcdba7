"""Reads the host's request, and runs the program under the observer that it names."""

import builtins
import importlib.machinery
import json
import os
import random
import runpy
import signal
import sys
import types
from typing import Any, Dict, List

from _repro.explain import compiling, tests
from _repro.explain.costs import Memory, Times
from _repro.explain.events import Events
from _repro.explain.recipes import Capture
from _repro.explain.recorder import Recorder
from _repro.explain.rewrite import rewritten
from _repro.explain.substitution import Keep, Substitute
from _repro.explain.tracing import Values

OBSERVERS = {
    "time": Times,
    "memory": Memory,
    "events": Events,
    "values": Values,
    "keep": Keep,
    "substitute": Substitute,
    "capture": Capture,
}


def main() -> None:
    with open(os.environ["REPRO_INPUT"]) as stream:
        request = json.load(stream)
    arguments = sys.argv[1:] or [request["script"]]
    root = os.path.abspath(request["root"])
    if request.get("source") is not None:
        arguments = [os.path.join(root, "minimal.py")]
        with open(arguments[0], "w", encoding="utf-8") as stream:
            stream.write(request["source"])
    if request.get("limit"):
        signal.alarm(request["limit"])  # It ends the process, also where that is stuck in compiled code.
    if request["mode"] == "plain":
        return _run(arguments, None)
    recorder = Recorder(OBSERVERS[request["mode"]], request, root)
    _rewrite_imports(recorder)
    _prepare_libraries(recorder, set())
    try:
        _run(arguments, recorder)
    except BaseException as error:
        recorder.observer.ended(error)
        raise
    finally:
        recorder.save()


def _run(arguments: List[str], recorder: Any) -> None:
    """As `python ARGUMENTS` would."""
    if arguments[0] == "-m":
        sys.argv, sys.path[0] = arguments[1:], os.getcwd()
        try:
            runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        except SystemExit as leaving:
            if not (leaving.code and tests.raised):
                raise
        if tests.raised:
            raise tests.raised[0]
        return
    path = os.path.abspath(arguments[0])
    sys.argv, sys.path[0] = [path, *arguments[1:]], os.path.dirname(path)
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(__file__=path, __builtins__=builtins)
    exec(_compiled(path, vars(module), recorder), vars(module))


def _compiled(path: str, namespace: Dict[str, Any], recorder: Any) -> Any:
    with open(path, "rb") as stream:
        source: Any = stream.read()
    if recorder:
        namespace.update(_repro_=recorder, _repro_plain_=compiling.plain)
        source = rewritten(source, path, os.path.relpath(path, recorder.root), recorder.request.get("only"))
    return compile(source, path, "exec", dont_inherit=True)


def _rewrite_imports(recorder: Recorder) -> None:
    loader: Any = importlib.machinery.SourceFileLoader
    usual, prepared, depth = loader.exec_module, _imported(), [0]

    def exec_module(self: Any, module: Any) -> None:
        if recorder.is_own(self.path):
            exec(_compiled(self.path, vars(module), recorder), vars(module))
            return
        depth[0] += 1
        try:
            usual(self, module)
        finally:
            depth[0] -= 1
        if not depth[0]:
            _prepare_libraries(recorder, prepared)

    loader.exec_module = exec_module


def _imported() -> Any:
    return {name for name in ("random", "numpy.random", "torch") if name in sys.modules}


def _prepare_libraries(recorder: Recorder, prepared: Any) -> None:
    """Both sides draw the same random numbers, even if the program sets no seed. Its own seed comes later, and wins."""
    for name in _imported() - prepared:
        prepared.add(name)
        if name == "torch":
            sys.modules[name].manual_seed(0)
            compiling.follow(sys.modules[name])
        else:
            (random if name == "random" else sys.modules[name]).seed(0)
