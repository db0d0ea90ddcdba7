"""What each site costs in time and in memory. Only sums are kept, so their size does not grow with the calls."""

import ctypes
import os
import sys
import time
import types
import weakref
from typing import Any, Dict, Set, Tuple

import repro_helper

from _repro.explain.names import attempt, is_array, leaves
from _repro.explain.observer import Call, Observer

MOST_SHAPES = 256
OBJECT_BYTES = 48
"""Python keeps its small objects outside the C heap, and gives only their number. This is a usual size."""


def _cuda() -> Any:
    cuda = sys.modules.get("torch.cuda")
    return cuda if getattr(cuda, "_initialized", False) else None


class Times(Observer):
    """A call's time leaves out the calls within it, and the time that it waited for a free processor."""

    def __init__(self, recorder: Any) -> None:
        super().__init__(recorder)
        self._costs: Dict[str, Dict[str, Any]] = {}
        self._shapes: Dict[str, Set[Any]] = {}
        self._since_clock: Dict[str, float] = {}
        self._schedule = attempt(lambda: os.open("/proc/self/schedstat", os.O_RDONLY))
        self._clocks: Set[str] = set()
        self._own = 0.0
        self._began = self._now()
        self._first_read = self._last_read = -1.0
        vars(repro_helper)["time"] = types.SimpleNamespace(**dict(vars(time), perf_counter=self._read_for_helper))

    def _read_for_helper(self) -> float:
        """`repro_helper.timed` reads the clock for the program."""
        self._mark()
        return time.perf_counter()

    def _now(self) -> float:
        if _cuda():
            _cuda().synchronize()
        waited = 0 if self._schedule is None else int(os.pread(self._schedule, 100, 0).split()[1])
        return time.perf_counter() - waited / 1e9 - self._own

    def before(self, call: Call) -> None:
        now = self._now()
        shapes = self._shapes.setdefault(call.key, set())
        shape = attempt(lambda: tuple(tuple(one.shape) for one in call.given if is_array(one)))
        call.notes.update(first=shape not in shapes and len(shapes) < MOST_SHAPES, inner=0.0)
        if call.notes["first"]:
            shapes.add(shape)
            call.described()
        call.notes.update(graphs=repro_helper._compile_count(), began=now)
        self._own += self._now() - now

    def after(self, call: Call) -> None:
        now, notes = self._now(), call.notes
        whole = now - notes["began"]
        seconds = max(0.0, whole - notes["inner"])
        if len(self.recorder.stack) > 1:
            self.recorder.stack[-2].notes["inner"] += whole
        cost = self._costs.get(call.key)
        if cost is None:
            cost = dict.fromkeys(("total", "timed", "first", "firsts", "largest"), 0)
            cost = self._costs[call.key] = dict(cost, compiled=[])
        cost["total"] += seconds
        if call.has_inner:
            cost["has_inner"] = True
        self._since_clock[call.key] = self._since_clock.get(call.key, 0.0) + seconds
        if notes["first"]:
            cost["first"] += seconds
            cost["firsts"] += 1
        if seconds >= cost["largest"]:
            cost.update(largest=seconds, number=call.number, arguments=call.described())
        if repro_helper._compile_count() > notes["graphs"] and not call.has_inner and len(cost["compiled"]) < 8:
            cost["compiled"].append(call.number)
        if call.key in self.request.get("again", ()):
            cost["again"] = attempt(lambda: cost.get("again", 0) + self._repeated(call))
        self._own += self._now() - now

    def _repeated(self, call: Call) -> float:
        """Not every call can be made twice. It may have used up a generator."""
        began = self._now()
        call.function(*call.arguments, **call.keywords)
        return self._now() - began

    def clock_read(self, site: str) -> None:
        self._clocks.add(site)
        self._mark()

    def _mark(self) -> None:
        self._last_read = self._now() - self._began
        if self._first_read < 0:
            self._first_read = self._last_read
        else:
            for key, seconds in self._since_clock.items():
                self._costs[key]["timed"] += seconds
        self._since_clock.clear()

    def findings(self) -> Dict[str, Any]:
        seconds = {"total": self._now() - self._began, "timed": self._last_read - self._first_read}
        return dict(seconds, costs=self._costs, clocks=sorted(self._clocks))


class _Heap(ctypes.Structure):
    _fields_ = [("field{}".format(n), ctypes.c_size_t) for n in range(10)]


class Memory(Observer):
    """Four measures of a site, in bytes.

    `largest` is how far one call rose above its start, and `top` is the program's highest level during one.
    `total` is what its calls left allocated when they returned. `alive` is the most that its results held at one time.
    """

    def __init__(self, recorder: Any) -> None:
        super().__init__(recorder)
        self._costs: Dict[str, Dict[str, Any]] = {}
        self._alive: Dict[str, int] = {}
        self._on_gpu = self.request.get("gpu", False)
        self._status = attempt(lambda: os.open("/proc/self/status", os.O_RDONLY))
        self._reset = attempt(lambda: os.open("/proc/self/clear_refs", os.O_WRONLY))
        self._heap = getattr(ctypes.CDLL(None), "mallinfo2", None)
        if self._heap:
            self._heap.restype = _Heap
        self._last_peak = self._peak = self._held = 0
        self._start, self._start_used = self._read()

    def _read(self) -> Tuple[int, int]:
        """The level now, and the bytes in use. The peak since the last reading goes to the call in hand."""
        if self._on_gpu:
            cuda = _cuda()
            level, peak = (cuda.memory_allocated(), cuda.max_memory_allocated()) if cuda else (0, 0)
            if cuda:
                cuda.reset_peak_memory_stats()
            used = level
        else:
            lines = os.pread(self._status, 4096, 0).splitlines()
            sizes = {line[:5]: int(line.split()[1]) * 1024 for line in lines if line.startswith((b"VmRSS", b"VmHWM"))}
            level, peak = sizes[b"VmRSS"], sizes.get(b"VmHWM", 0)
            # Where the kernel's peak cannot be reset, only a new peak says anything.
            if not attempt(lambda: os.write(self._reset, b"5")):
                peak, self._last_peak = peak if peak > self._last_peak else level, peak
            heap = self._heap() if self._heap else None
            used = heap.field4 + heap.field7 + OBJECT_BYTES * sys.getallocatedblocks() if heap else level
        self._recent = max(peak, level)
        return level, used

    def _note_peak(self, call: Any) -> None:
        self._peak = max(self._peak, self._recent - self._start)
        if call is not None:
            call.notes["rise"] = max(call.notes["rise"], self._recent - call.notes["level"])
            call.notes["top"] = max(call.notes["top"], self._recent - self._start)

    def before(self, call: Call) -> None:
        call.described()
        level, used = self._read()
        stack = self.recorder.stack
        self._note_peak(stack[-2] if len(stack) > 1 else None)
        self._held = max(self._held, used - self._start_used)
        call.notes.update(level=level, used=used, rise=0, top=0, inner=0)

    def after(self, call: Call) -> None:
        level, used = self._read()
        self._note_peak(call)
        kept, stack = used - call.notes["used"], self.recorder.stack
        if len(stack) > 1:
            stack[-2].notes["inner"] += kept
            stack[-2].notes["level"] += level - call.notes["level"]
        cost = self._costs.setdefault(call.key, {"total": 0, "largest": -1, "alive": 0, "top": 0})
        cost["top"] = max(cost["top"], call.notes["top"])
        cost["total"] += kept - call.notes["inner"]
        if call.notes["rise"] > cost["largest"]:
            cost.update(largest=call.notes["rise"], number=call.number, arguments=call.described())
        given = {id(one) for one in call.given}
        for array in leaves(call.result):
            if is_array(array) and id(array) not in given and getattr(array, "_base", None) is None:
                size = attempt(lambda a=array: a.numel() * a.element_size()) or getattr(array, "nbytes", 0)  # type: ignore[misc]
                if size >= 4096:
                    self._count_alive(call.key, size)
                    weakref.finalize(array, self._count_alive, call.key, -size).atexit = False
        cost["alive"] = max(cost["alive"], self._alive.get(call.key, 0))

    def _count_alive(self, key: str, size: int) -> None:
        self._alive[key] = self._alive.get(key, 0) + size

    def findings(self) -> Dict[str, Any]:
        self._read()
        self._note_peak(None)
        return {"costs": self._costs, "total": self._peak, "held": self._held}
