"""Watches one running trial: reads its output, samples its memory, and ends it at its limits."""

import contextlib
import os
import select
import signal
import sys
import time
from typing import Any, Dict, List, Optional, Tuple

from _repro import probe, processes
from _repro.output import Output
from _repro.processes import descendants, read_proc
from _repro.scratch import Scratch

_MOST_STACKS = 4
_STACK_SECONDS = 0.5
MAX_POINTS = 100
_PAGE = os.sysconf("SC_PAGE_SIZE")
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.05


def _resident(pid: int) -> int:
    fields = read_proc(pid, "statm").split()
    return int(fields[1]) * _PAGE if fields else 0


def _sizes(text: bytes) -> Dict[bytes, int]:
    return {line.split(b":")[0]: int(line.split()[1]) * 1024 for line in text.splitlines() if line.endswith(b" kB")}


def _own_share(rollup: bytes) -> int:
    """Without files, whose pages are shared with whatever else runs on the machine."""
    sizes = _sizes(rollup)
    return sizes[b"Pss_Anon"] + sizes[b"Pss_Shmem"] if b"Pss_Anon" in sizes else sizes.get(b"Pss", 0)


def _busy_seconds() -> Tuple[float, int]:
    """The time that all programs have had on the cores which trials may use, and the number of those cores."""
    try:
        cores = {"cpu{}".format(core) for core in os.sched_getaffinity(0)}
        with open("/proc/stat") as stream:
            rows = [row for row in (line.split(None, 9) for line in stream) if row[0] in cores]
    except (AttributeError, OSError):
        return 0.0, 0
    ticks = sum(int(row[column]) for row in rows for column in (1, 2, 3, 6, 7, 8))  # All but idle and waiting for disk.
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time(), len(rows)


class MemoryWatch:
    """`closely` is for a claim on memory. Otherwise sampling takes at most a fiftieth of a core."""

    def __init__(self, forked: bool, closely: bool) -> None:
        self._forked, self._closely = forked, closely
        self._began = time.monotonic()
        self.due = self._began + (_SHORTEST_PAUSE if closely else _LONGEST_PAUSE)
        self.latest = self.peak_together = 0
        self.points: List[Tuple[float, int]] = []
        self._spacing = 0.01

    def sample(self) -> None:
        cost, now = time.process_time(), time.monotonic()
        processes = descendants()
        if len(processes) > 1:
            total = self._together(processes)
            # A process that ends between two readings leaves its share to the others, so it would count twice.
            if not processes.keys() <= descendants().keys():
                total = 0
            self.peak_together = max(self.peak_together, total)
        else:
            total = sum(map(_resident, processes))
        if total:
            self.latest = total
            self._keep(now, total)
        cost = time.process_time() - cost
        if self._closely:
            pause = max(3 * cost, min(max(_SHORTEST_PAUSE, (now - self._began) / 200), _LONGEST_PAUSE))
        else:
            pause = max(50 * cost, _LONGEST_PAUSE)
        self.due = time.monotonic() + pause

    def _together(self, processes: Dict[int, int]) -> int:
        rollups = {pid: read_proc(pid, "smaps_rollup") for pid in processes}
        if not any(rollups.values()):
            return sum(map(_resident, processes))
        # Until it starts its program, a child of vfork has its parent's very memory.
        distinct = [rollup for pid, rollup in rollups.items() if rollup != rollups.get(processes[pid])]
        if self._forked:  # The worker holds a share of the pages that the trial began with.
            distinct.append(read_proc(os.getpid(), "smaps_rollup"))
        files = max(_sizes(read_proc(pid, "status")).get(b"RssFile", 0) for pid in processes)
        return sum(map(_own_share, distinct)) + files

    def _keep(self, now: float, total: int) -> None:
        if not self.points or now - self.points[-1][0] >= self._spacing:
            self.points.append((now, total))
        if len(self.points) > MAX_POINTS:
            self.points, self._spacing = self.points[::2], 2 * (now - self._began) / MAX_POINTS


class Watch:
    """`requests` becomes readable if repro hangs up, and `woken` when a child ends."""

    def __init__(self, requests: int, woken: int, scratch: Scratch, output: Output, memory: MemoryWatch) -> None:
        self._requests, self._woken, self._scratch = requests, woken, scratch
        self._output, self._memory = output, memory

    def until_it_ends(
        self, pid: int, streams: Dict[int, bool], deadline: float, limit: Optional[int]
    ) -> Dict[str, Any]:
        """Until the trial's own process ends. Its children may hold the pipes open for longer."""
        stopped_for, stopped_at, memory = None, None, self._memory
        busy = _busy_seconds()[0]
        while True:
            ended, status, usage = os.wait4(pid, os.WNOHANG)
            now = time.monotonic()
            if ended:
                break
            if now >= memory.due:
                memory.sample()
            if not stopped_for and now > deadline:
                stopped_for, stopped_at = "timeout", now
                self._ask_for_stacks()
            elif limit and memory.latest > limit:
                stopped_for = stopped_for or "memory"
            if stopped_for or self._output.metrics.slow_pattern:
                stopped_for = stopped_for or "pattern"
                processes.kill_trial(pid)
            self._read(streams, max(0.0, min(memory.due, now + 1 if stopped_for else deadline) - now))
        peak, (busy_now, cores) = probe.peak_of(usage), _busy_seconds()
        return {
            "status": os.WEXITSTATUS(status) if os.WIFEXITED(status) else None,
            "signal": _signal_name(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else None,
            "stopped_for": stopped_for or ("memory" if limit and peak > limit else None),
            "ended": stopped_at or now,
            "cores": cores,
            "cpu_seconds": usage.ru_utime + usage.ru_stime,
            "others_seconds": max(0.0, busy_now - busy - usage.ru_utime - usage.ru_stime),
            "peak": peak,
            "peak_together": memory.peak_together,
            "memory": memory.points,
        }

    def _read(self, streams: Dict[int, bool], wait: float) -> None:
        for ready in select.select([self._requests, self._woken, *streams], [], [], wait)[0]:
            if ready == self._requests:
                sys.exit(0)
            chunk = os.read(ready, 1 << 20)
            if not chunk:
                del streams[ready]
            elif ready in streams:
                self._output.feed(chunk, streams[ready])

    def read_the_rest(self, streams: Dict[int, bool]) -> None:
        for stream, is_stdout in streams.items():
            os.set_blocking(stream, False)
            with contextlib.suppress(BlockingIOError):
                for chunk in iter(lambda: os.read(stream, 1 << 20), b""):  # noqa: B023
                    self._output.feed(chunk, is_stdout)
            os.close(stream)

    def _ask_for_stacks(self) -> None:
        """One process after another, since all write to one file. Each also flushes its output, if it can."""
        for pid in list(processes.descendants())[:_MOST_STACKS]:
            before, until = self._scratch.stacks(), time.monotonic() + _STACK_SECONDS
            with contextlib.suppress(OSError):
                os.kill(pid, probe.SHOW_STACK)
            while self._scratch.stacks() == before and time.monotonic() < until:
                time.sleep(0.01)
            time.sleep(0.1)


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return str(number)
