"""The exceptions of a trial's processes, also those that do not end it. This loads before the user's program."""

import _signal  # type: ignore[import-not-found]
import os
import sys

from _repro import notes
from _repro.notes import attempt, plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Set

MOST_CAUSES, MOST_SWALLOWED = 5, 500
_END_OF_MESSAGE = 2000
_ENDED_ON_PURPOSE = (_signal.SIGTERM, _signal.SIGINT, _signal.SIGHUP, _signal.SIGPIPE)
_noted: "Set[Any]" = set()
_signalled: "Set[int]" = set()
"""The children that the program itself has sent a signal."""
_work = [""]


def describe(error: BaseException) -> "Dict[str, Any]":
    return dict(_with_causes(error, MOST_CAUSES), frames=_frames(error.__traceback__))


def _with_causes(error: BaseException, depth: int) -> "Dict[str, Any]":
    """A long message keeps its end too, where a wrapper quotes the error that matters."""
    message = plain(error, 1 << 20)
    if len(message) > 2 * _END_OF_MESSAGE:
        message = message[:_END_OF_MESSAGE] + "\n  ..." + message[-_END_OF_MESSAGE:]
    found: Dict[str, Any] = {"type": type(error).__name__, "message": message}
    if depth and error.__cause__ is not None:
        found["cause"] = dict(_with_causes(error.__cause__, depth - 1), kind="exception")
    return found


def _frames(link: "Any") -> "List[Any]":
    frames = []
    while link:
        frames.append((link.tb_frame.f_code.co_filename, link.tb_lineno, link.tb_frame.f_code.co_name))
        link = link.tb_next
    return frames[:-100][:100] + frames[-100:]


def note_swallowed(how: str, error: "Any", link: "Any") -> None:
    """`link` is its traceback. An exception that comes again at the same place is noted once."""
    frames = _frames(link)
    place = (how, type(error), *frames[-1:], *frames[:1])
    if isinstance(error, Exception) and place not in _noted and len(_noted) < MOST_SWALLOWED:
        _noted.add(place)
        _note(dict(_with_causes(error, MOST_CAUSES), frames=frames, how=how, kind="exception"))


def _note(failure: "Dict[str, Any]") -> None:
    """pytest names its running test and phase, to that test's child processes too."""
    notes.note(swallowed=failure, test=os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0])


def _is_own(path: str) -> bool:
    return os.path.abspath(path).startswith(_work[0]) and not path.startswith("<")


def _passed_own_code(link: "Any") -> bool:
    return any(_is_own(path) for path, _, _ in _frames(link))


def _before(owner: "Any", name: str, listener: "Any") -> None:
    """From now on, `listener` gets the caller's frame and the arguments of each call."""
    original = getattr(owner, name, None)

    def listened(*arguments: "Any", **named: "Any") -> "Any":
        caller = sys._getframe(1)
        attempt(lambda: listener(caller, *arguments, *named.values()))
        return original(*arguments, **named)  # type: ignore[misc]

    if original:
        listened.__name__, listened.__doc__, listened.__dict__["__wrapped__"] = name, original.__doc__, original
        setattr(owner, name, listened)


def _given(arguments: "Any") -> "Any":
    """The exception and its traceback, from the arguments of a function of `traceback` in any release."""
    error = next(one for one in arguments if isinstance(one, BaseException))
    return error, error.__traceback__


def _how(link: "Any") -> str:
    top = link.tb_frame.f_globals.get("__name__", "").partition(".")[0]
    return {"threading": "thread", "multiprocessing": "child", "concurrent": "child"}.get(top, "logged")


def _watch_tracebacks(traceback: "Any") -> None:
    def printed(caller: "Any", *arguments: "Any") -> None:
        error, link = _given(arguments)
        record = caller.f_back.f_locals.get("record") if caller.f_back else None
        # What a library tells its debugging log of its own work is no failure.
        if getattr(record, "levelno", notes.WARNING_LEVEL) >= notes.WARNING_LEVEL or _passed_own_code(link):
            note_swallowed(_how(link), error, link)

    def formatted(caller: "Any", *arguments: "Any") -> None:
        error, link = _given(arguments)
        if _passed_own_code(link):
            note_swallowed(_how(link), error, link)

    _before(traceback, "print_exception", printed)
    _before(traceback, "format_exception", formatted)


def _thread_died(caller: "Any", how: "Any") -> None:
    note_swallowed("thread", how.exc_value, how.exc_traceback)


def _was_ignored(caller: "Any", how: "Any") -> None:
    if _passed_own_code(how.exc_traceback):
        note_swallowed("logged", how.exc_value, how.exc_traceback)


def _task_died(caller: "Any", future: "Any", error: "Any") -> None:
    if _passed_own_code(error.__traceback__):
        note_swallowed("thread", error, error.__traceback__)


def _child_ended(name: str, status: "Any", pid: int = 0) -> None:
    """`status` is negative for a signal."""
    if not status or -status in _ENDED_ON_PURPOSE or pid in _signalled or (name, status) in _noted:
        return
    _noted.add((name, status))
    ended = {"kind": "exception", "type": "SystemExit", "message": "{} gave exit status {}".format(name, status)}
    if status < 0:
        signals = (key for key, number in vars(_signal).items() if number == -status and key[3:].isalpha())
        ended = {"kind": "signal", "type": min(key for key in signals if key.startswith("SIG")), "message": name}
    _note(dict(ended, frames=[], how="child"))


def _started_by_own_code(frame: "Any") -> bool:
    """Libraries try programs that a machine need not have."""
    while frame.f_back and frame.f_globals.get("__name__") in ("subprocess", __name__):
        frame = frame.f_back
    return _is_own(frame.f_code.co_filename)


def _program(command: "Any") -> str:
    return os.path.basename(os.fsdecode(command if isinstance(command, (str, bytes)) else command[0]).split()[0])


def _exit_code(status: int) -> int:
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def _watch_subprocess(subprocess: "Any") -> None:
    def ended(caller: "Any", process: "Any", status: int, *rest: "Any") -> None:
        if status and _started_by_own_code(caller):
            _child_ended(_program(process.args), _exit_code(status), process.pid)

    _before(subprocess.Popen, "_handle_exitstatus", ended)
    _before(subprocess.Popen, "send_signal", lambda caller, process, *rest: _signalled.add(process.pid))


def _watch_multiprocessing(popen_fork: "Any") -> None:
    poll = popen_fork.Popen.poll

    def polled(self: "Any", *flags: "Any") -> "Any":
        status = poll(self, *flags)
        attempt(lambda: _child_ended("a child process", status, self.pid))
        return status

    popen_fork.Popen.poll = polled
    _before(popen_fork.Popen, "kill", lambda caller, process: _signalled.add(process.pid))


def _watch_system(module: "Any") -> None:
    original = module.system

    def system(command: "Any") -> "Any":
        status = original(command)
        if status > 0 and _started_by_own_code(sys._getframe(1)):
            attempt(lambda: _child_ended(_program(command), _exit_code(status)))
        return status

    module.system = system


_WATCHERS: "Dict[str, Any]" = {
    "traceback": _watch_tracebacks,
    "threading": lambda threading: _before(threading, "excepthook", _thread_died),
    "sys": lambda module: _before(module, "unraisablehook", _was_ignored),
    "concurrent.futures._base": lambda futures: _before(futures.Future, "set_exception", _task_died),
    "subprocess": _watch_subprocess,
    "multiprocessing.popen_fork": _watch_multiprocessing,
    "os": _watch_system,
}
"""For each module, what notes the failures that pass through it. None of it runs while all goes well."""


def watch(work: str) -> None:
    """`work` holds the program's own files."""
    _work[0] = work + "/"
    for name in list(_WATCHERS):
        imported(name)


def imported(name: str) -> None:
    if name in _WATCHERS and name in sys.modules:
        watcher = _WATCHERS.pop(name)
        attempt(lambda: watcher(sys.modules[name]))
