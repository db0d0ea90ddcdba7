"""A trial's processes: finding all of them, ending them, and telling why the kernel ended one."""

import contextlib
import fcntl
import os
import select
import signal
import sys
from typing import Dict, Iterator, List

try:
    import ctypes

    _LIBC = ctypes.CDLL(None)
except (ImportError, OSError):
    _LIBC = None  # type: ignore[assignment]

_SET_DEATH_SIGNAL, _SET_SUBREAPER = 1, 36
_SIBLINGS = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
FIRST_TO_BE_KILLED = "1000"


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux" and _LIBC is not None:
        _LIBC.prctl(option, value, 0, 0, 0)


def adopt_orphans() -> None:
    _prctl(_SET_SUBREAPER, 1)


def separate() -> None:
    """In a new trial: be a group of its own, die with the worker, and be killed before it when memory runs out."""
    os.setsid()
    _prctl(_SET_DEATH_SIGNAL, signal.SIGKILL)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write(FIRST_TO_BE_KILLED)


class Cores:
    """Cores differ in speed, most of all on a shared host. So trials that are given one number meet the same one."""

    def __init__(self) -> None:
        self._allowed = os.sched_getaffinity(0) if sys.platform == "linux" else set()
        found: Dict[str, int] = {}
        for number in sorted(self._allowed):
            core = str(number)
            with contextlib.suppress(OSError), open(_SIBLINGS.format(number)) as siblings:
                core = siblings.read()
            found.setdefault(core, number)
        self.separate = list(found.values())
        """One processor for each core. Two threads of one core slow each other."""

    def keep_to(self, number: int) -> None:
        if self.separate:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, {self.separate[number % len(self.separate)]})

    def release(self) -> None:
        """A process stays where it is until that core is needed."""
        if self.separate:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, self._allowed)


@contextlib.contextmanager
def leaving_on_hang_up(requests: int) -> Iterator[None]:
    """For work that cannot watch its input, such as an import. A thread would do, but is unsafe to fork beside."""

    def look(*signalled: object) -> None:
        if select.select([requests], [], [], 0)[0]:
            sys.exit(0)

    flags, before = fcntl.fcntl(requests, fcntl.F_GETFL), signal.signal(signal.SIGIO, look)
    with contextlib.suppress(OSError):
        fcntl.fcntl(requests, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(requests, fcntl.F_SETFL, flags | os.O_ASYNC)
    look()
    yield
    fcntl.fcntl(requests, fcntl.F_SETFL, flags)
    signal.signal(signal.SIGIO, before)


def flush_c_streams() -> None:
    if _LIBC is not None:
        _LIBC.fflush(None)


def descendants() -> Dict[int, int]:
    """Each with its parent, and after it."""
    listed = os.path.exists("/proc/self/task/{}/children".format(os.getpid()))
    children = None if listed else _all_children()
    found: Dict[int, int] = {}
    parents = [os.getpid()]
    for parent in parents:
        fresh = [
            pid for pid in (_children(parent) if children is None else children.get(parent, [])) if pid not in found
        ]
        found.update(dict.fromkeys(fresh, parent))
        parents += fresh
    return found


def _children(pid: int) -> List[int]:
    found: List[int] = []
    with contextlib.suppress(OSError):
        for thread in os.listdir("/proc/{}/task".format(pid)):
            found += map(int, read_proc(pid, "task/{}/children".format(thread)).split())
    return found


def _all_children() -> Dict[int, List[int]]:
    children: Dict[int, List[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else [])):
        with contextlib.suppress(IndexError):
            children.setdefault(int(read_proc(pid, "stat").rpartition(b")")[2].split()[1]), []).append(pid)
    return children


def read_proc(pid: int, name: str) -> bytes:
    """Nothing if the process has gone, or the kernel has no such file."""
    try:
        with open("/proc/{}/{}".format(pid, name), "rb", buffering=0) as stream:
            return stream.read()
    except OSError:
        return b""


def seconds_waited_for_a_core() -> float:
    fields = read_proc(os.getpid(), "schedstat").split()
    return int(fields[1]) / 1e9 if fields else 0.0


def written_by_children() -> float:
    """The bytes that those which have ended wrote to any file or pipe. NaN if the kernel does not count them."""
    whole, own = (read_proc(os.getpid(), name).split() for name in ("io", "task/{}/io".format(os.getpid())))
    return int(whole[3]) - int(own[3]) if whole and own else float("nan")


def has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def kill_trial(pid: int) -> None:
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)


def end_leftovers(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    while has_children():
        for pid in descendants():
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(-1, 0)


def memory_kills(contained: bool) -> int:
    """How many processes the kernel has killed for memory: in this container, or else on this machine."""
    for path in ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control", "/proc/vmstat"):
        if not contained and path != "/proc/vmstat":
            continue
        with contextlib.suppress(OSError), open(path) as counters:
            for line in counters:
                if line.startswith("oom_kill "):
                    return int(line.split()[1])
    return 0
