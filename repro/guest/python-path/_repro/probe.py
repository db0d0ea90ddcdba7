"""Runs inside each Python process of a trial, and records what it imported, what that cost, and how it ended.

It loads before the user's program, so it imports only what is built into the interpreter.
"""

import _signal  # type: ignore[import-not-found]
import atexit
import faulthandler
import os
import sys
import time

from _repro import errors, gpu, modes, notes, training
from _repro.notes import attempt, plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Optional, Tuple

FOLDER = notes.FOLDER
WORK, TRACE = "REPRO_WORK", "REPRO_TRACE"
SKIP = "repro_skip"
WARNING = "repro_warning"
SHOW_STACK = _signal.SIGURG
"""Any process that has no probe ignores this signal."""
_WORTH_SAVING = 8 << 20
_now = time.monotonic
# Under this file name, Python leaves the frame out of tracebacks, and does not count it in a warning's stack level.
_IMPORT_HOOK = compile(
    "def _find_and_load(name, *rest, **more):\n"
    "    began = before(name)\n"
    "    try:\n"
    "        return load(name, *rest, **more)\n"
    "    except (ImportError, OSError) as error:\n"
    "        failed(error)\n"
    "        raise\n"
    "    finally:\n"
    "        after(name, began)\n",
    "<frozen importlib._bootstrap>",
    "exec",
)


def memory() -> "Tuple[int, int]":
    """This process's resident bytes now, and at their peak."""
    try:
        with open("/proc/self/status", "rb") as status:
            fields = {line[:5]: int(line.split()[1]) * 1024 for line in status if line.startswith((b"VmRSS", b"VmHWM"))}
    except OSError:
        fields = {}
    if not fields.get(b"VmHWM"):
        import resource

        fields[b"VmHWM"] = peak_of(resource.getrusage(resource.RUSAGE_SELF))
    return fields.get(b"VmRSS", fields[b"VmHWM"]), fields[b"VmHWM"]


def _queued_seconds(thread: str) -> float:
    """How long a thread of this process was ready to run, and had no core."""
    try:
        with open("/proc/self/task/{}/schedstat".format(thread), "rb") as stream:
            return int(stream.read().split()[1]) / 1e9
    except (OSError, IndexError):
        return 0.0


def peak_of(usage: "Any") -> int:
    return int(usage.ru_maxrss) * (1 if sys.platform == "darwin" else 1024)


def versions() -> "Dict[str, Any]":
    packages, origins = {}, {}
    for name in [name for name in list(sys.modules) if "." not in name]:
        attributes = getattr(sys.modules.get(name), "__dict__", {})
        version, path = attributes.get("__version__"), str(attributes.get("__file__") or "")
        if "-packages" in path or not path.startswith(sys.base_prefix):
            origins[name] = path
            if isinstance(version, str) and not name.startswith("_"):
                packages[name] = plain(version, 80)
    cuda = getattr(sys.modules.get("torch.version"), "cuda", None)
    return {
        "python": sys.version.split()[0],
        "torch": packages.get("torch"),
        "cuda": cuda and plain(cuda),
        "packages": packages,
        "origins": origins,
    }


def flush_output(*signalled: object) -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        attempt(lambda: stream.flush())  # type: ignore[union-attr]  # noqa: B023


def _note_unloadable(error: BaseException) -> None:
    if "cannot open shared object file" in plain(error):
        notes.note(unloadable=plain(error))


class Probe:
    def __init__(self, startup_seconds: float = 0.0) -> None:
        self._work = os.environ.get(WORK, "")
        self._began, self._import_seconds = _now(), startup_seconds
        self._imports = self._at_start = memory()[0]
        self._net_peak, self._pid, self._queued_in_imports = 0, os.getpid(), 0.0
        self._importing = self._watches_torch = False

    def start(self) -> None:
        # The interpreter calls this only for a module that is not loaded yet, so other imports cost nothing.
        machinery: Any = sys.modules["_frozen_importlib"]
        hook = {"load": machinery._find_and_load, "before": self._before_import, "after": self._after_import}
        hook["failed"] = _note_unloadable
        exec(_IMPORT_HOOK, hook)
        machinery._find_and_load = hook["_find_and_load"]
        atexit.register(self.finish)
        attempt(self._show_stack_on_signal)
        self._watch_sudden_exit()
        errors.watch(self._work)
        notes.watch_logging()
        modes.start()
        training.start()
        self._watch_torch()
        if TRACE in os.environ:
            from _repro import tracer

            tracer.start(os.environ[TRACE])

    @staticmethod
    def _show_stack_on_signal() -> None:
        stacks = os.open(os.path.join(os.environ[FOLDER], notes.STACKS), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        _signal.signal(SHOW_STACK, flush_output)
        faulthandler.register(SHOW_STACK, stacks, chain=True)

    def _watch_sudden_exit(self) -> None:
        """The children that multiprocessing forks leave without exit handlers."""
        leave = os._exit

        def forked() -> None:
            self._began, self._queued_in_imports = _now(), 0.0

        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=forked)

        def _exit(status: int) -> None:
            attempt(self.finish)
            leave(status)

        os._exit = _exit  # type: ignore[assignment]

    def _before_import(self, name: str) -> "Optional[Tuple[int, float]]":
        if self._importing or name in sys.modules or self._is_scenarios_own(name):
            return None
        resident, peak = memory()
        self._net_peak = max(self._net_peak, peak - self._imports)
        self._importing = True
        self._queued_in_imports -= _queued_seconds(str(os.getpid()))
        return resident, _now()

    def _after_import(self, name: str, began: "Optional[Tuple[int, float]]") -> None:
        errors.imported(name)
        if name == "logging":
            notes.watch_logging()
        modes.imported(name)
        training.imported(name)
        if began:
            self._importing = False
            grown = max(0, memory()[0] - began[0])
            self._imports += grown
            self._import_seconds += _now() - began[1]
            self._queued_in_imports += _queued_seconds(str(os.getpid()))
            self._watch_torch()
            if grown > _WORTH_SAVING:
                self._save({})  # A crash later on leaves at least this.

    def _is_scenarios_own(self, name: str) -> bool:
        """The time and memory of the scenario's own modules, and of a tree's, are the trial's and not an import's."""
        inside = [path for path in sys.path[1:] if self._work and (str(path) + "/").startswith(self._work + "/")]
        tops = [os.path.join(folder, name.partition(".")[0]) for folder in sys.path[:1] + inside]
        return any(os.path.isdir(top) or os.path.isfile(top + ".py") for top in tops)

    def _watch_torch(self) -> None:
        if "torch.cuda" in sys.modules and not self._watches_torch:
            self._watches_torch = True
            gpu.watch(sys.modules["torch"], self._work)

    def finish(self) -> None:
        self._importing = True
        facts = attempt(lambda: gpu.finish(is_child=os.getpid() != self._pid)) or {}
        facts.update(attempt(modes.finish) or {})
        error = getattr(sys, "last_value", None)
        if error is not None:
            facts["exception"] = errors.describe(error)
        queued = sum(map(_queued_seconds, attempt(lambda: os.listdir("/proc/self/task")) or []))
        self._save(dict(facts, ended=_now(), queued=max(0.0, queued - self._queued_in_imports)))

    def _save(self, facts: "Dict[str, Any]") -> None:
        facts.update(versions(), imports=self._imports, import_seconds=self._import_seconds, began=self._began)
        notes.write(str(os.getpid()), dict(facts, at_start=self._at_start, net_peak=self._net_peak, peak=memory()[1]))
