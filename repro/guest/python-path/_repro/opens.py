"""Every file that a traced trial opens or looks for, in whichever language and process.

A seccomp filter has the kernel show each such system call to the worker, which notes its path and lets it go on.
That needs Linux 5.5 on x86-64, and no privilege.
"""

import array
import contextlib
import fcntl
import os
import re
import select
import socket
import stat
import struct
import threading
from typing import Dict, List, Optional, Tuple, Union

from _repro.tracer import LOOKED, READ, WROTE, uses_of

MOST_PATHS = 200000
_CALLS: Dict[int, Tuple[Optional[int], int, Union[int, str]]] = {
    2: (None, 0, 1),  # open
    257: (0, 1, 2),  # openat
    437: (0, 1, READ),  # openat2
    85: (None, 0, WROTE),  # creat
    83: (None, 0, WROTE),  # mkdir
    258: (0, 1, WROTE),  # mkdirat
    82: (None, 1, WROTE),  # rename
    264: (2, 3, WROTE),  # renameat
    316: (2, 3, WROTE),  # renameat2
    4: (None, 0, LOOKED),  # stat
    6: (None, 0, LOOKED),  # lstat
    21: (None, 0, LOOKED),  # access
    269: (0, 1, LOOKED),  # faccessat
    439: (0, 1, LOOKED),  # faccessat2
    332: (0, 1, LOOKED),  # statx
    262: (0, 1, LOOKED),  # newfstatat
}
"""By number: which arguments are the folder and the path, and what it does or which argument says so."""
_LOAD, _IF_EQUAL, _IF_SET, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FOURTH_ARGUMENT = 0, 4, 40
_X86_64, _OF_DESCRIPTOR, _ALLOW, _SHOW = 0xC000003E, 0x1000, 0x7FFF0000, 0x7FC00000
_SECCOMP, _SET_FILTER, _NO_NEW_PRIVILEGES = 317, 1, 38
_LISTEN_AT_FULL_SPEED, _UNINTERRUPTED = 8 | 4, 32
_RECEIVE, _SEND, _GO_ON, _WORKING_FOLDER = 0xC0502100, 0xC0182101, 1, -100 & 0xFFFFFFFF
_NOTICE, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")


def _filter() -> bytes:
    """The last of the calls also stands in for fstat, which names no file."""
    count = len(_CALLS)
    steps = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 0, count + 4, _X86_64), (_LOAD, 0, 0, _NUMBER)]
    *others, last = _CALLS
    steps += [(_IF_EQUAL, count + 1 - at, 0, number) for at, number in enumerate(others)]
    steps += [(_IF_EQUAL, 0, 3, last), (_LOAD, 0, 0, _FOURTH_ARGUMENT), (_IF_SET, 1, 0, _OF_DESCRIPTOR)]
    steps += [(_RETURN, 0, 0, _SHOW), (_RETURN, 0, 0, _ALLOW)]
    return b"".join(struct.pack("HBBI", *step) for step in steps)


def _listener() -> int:
    """Puts this process under the filter. Negative where the system does not allow that."""
    import ctypes

    system, (name, _, release, _, machine) = ctypes.CDLL(None), os.uname()
    if (name, machine) != ("Linux", "x86_64") or list(map(int, re.findall(r"\d+", release))) < [5, 5]:
        return -1
    steps = ctypes.create_string_buffer(_filter())
    program = struct.pack("HP", len(steps) // 8, ctypes.addressof(steps))
    system.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    found = int(system.syscall(_SECCOMP, _SET_FILTER, _LISTEN_AT_FULL_SPEED | _UNINTERRUPTED, program))
    return found if found >= 0 else int(system.syscall(_SECCOMP, _SET_FILTER, _LISTEN_AT_FULL_SPEED, program))


class Opens:
    """The worker makes it, the trial's process calls `enter`, and the worker then calls `close`."""

    def __init__(self, ignored: Tuple[str, ...]) -> None:
        self.seen: Dict[Tuple[str, str], Optional[float]] = {}
        """For what was first done to each path: when the file had last changed, or None if there was nothing."""
        self.has_worked = False
        self._ignored = ignored
        self._workers, self._trials = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def enter(self) -> None:
        with contextlib.suppress(ImportError), self._workers, self._trials:
            listener = _listener()
            if listener >= 0:
                self._trials.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [listener]))])
                os.close(listener)

    def start(self) -> None:
        """After the fork, which is unsafe beside a thread."""
        self._thread.start()

    def close(self) -> None:
        self._trials.close()
        self._thread.join()
        self._workers.close()

    def _serve(self) -> None:
        for _, _, data in self._workers.recvmsg(1, socket.CMSG_LEN(4))[1]:
            listener, waiting = array.array("i", data)[0], select.poll()
            for source in (listener, self._workers):
                waiting.register(source, select.POLLIN)
            try:
                while waiting.poll() == [(listener, select.POLLIN)]:
                    with contextlib.suppress(OSError):  # The caller has been killed.
                        self._answer(listener)
            finally:
                os.close(listener)

    def _answer(self, listener: int) -> None:
        key, pid, _, number, _, _, *arguments = _NOTICE.unpack(fcntl.ioctl(listener, _RECEIVE, bytes(_NOTICE.size)))
        try:
            with contextlib.suppress(OSError, OverflowError):
                self._note(pid, number, arguments)
        finally:
            fcntl.ioctl(listener, _SEND, _ANSWER.pack(key, 0, 0, _GO_ON))

    def _note(self, pid: int, number: int, arguments: List[int]) -> None:
        folder_at, path_at, does = _CALLS[number]
        with open("/proc/{}/mem".format(pid), "rb", buffering=0) as memory:
            path = os.fsdecode(os.pread(memory.fileno(), 4096, arguments[path_at]).partition(b"\0")[0])
        self.has_worked = True
        if path and not path.startswith("/"):
            folder = _WORKING_FOLDER if folder_at is None else arguments[folder_at] & 0xFFFFFFFF
            link = "cwd" if folder == _WORKING_FOLDER else "fd/{}".format(folder)
            path = os.path.join(os.readlink("/proc/{}/{}".format(pid, link)), path)
        if not path or path.startswith(self._ignored) or len(self.seen) > MOST_PATHS:
            return
        for how in (does,) if isinstance(does, str) else uses_of(arguments[does]):
            if (how, os.path.normpath(path)) not in self.seen:
                self.seen[how, os.path.normpath(path)] = _changed_at(path)


def _changed_at(path: str) -> Optional[float]:
    """0 for anything but a plain file."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_ctime if stat.S_ISREG(status.st_mode) else 0
