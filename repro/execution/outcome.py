"""From a worker's reply to a trial: how and where it failed, and its time and memory, the same forked or cold."""

import base64
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from repro.analysis.failures import same_failure
from repro.analysis.requirements import code_for
from repro.errors import BadInput
from repro.execution.contents import Contents, read_seen
from repro.model.matrix import FAILED
from repro.model.observed import Frame, Imports, Printed, SavedFile, Warned
from repro.model.reach import Reach
from repro.model.run import Failure, Load, RanOn, Swallowed
from repro.model.suite import Suite
from repro.model.supplies import Supply, supplies_for

MOST_FRAMES = 20
MOST_WARNINGS = 100
_LIBRARY = re.compile(r".*/(?:(?:site|dist)-packages|lib/python\d\.\d+t?|wheels/[0-9a-f]{16}|opt/sources)/")
_THREAD = re.compile(r"^(Current thread|Thread) 0x\w+ .*\n((?:  .*\n?)*)", re.MULTILINE)
_STACK_LINE = re.compile(r'  File "(.*)", line (\d+) in (.*)')
WALL_SECONDS, PEAK_RSS, TOTAL_RSS, PEAK_GPU = "wall_seconds", "peak_rss_bytes", "total_rss_bytes", "peak_gpu_bytes"
_PAGE, _MIB = 4096, 2**20
_LEAST_QUEUED_SECONDS = 0.02
"""The kernel counts the time of other programs in hundredths of a second."""
MOST_SWALLOWED = 50
STACKS = "stacks-at-timeout.txt"
_OUT_OF_MEMORY = re.compile(
    r"CUDA (error: )?out of memory|DefaultCPUAllocator: (can't allocate|not enough) memory|std::bad_alloc"
    r"|CUBLAS_STATUS_ALLOC_FAILED|CUDNN_STATUS_ALLOC_FAILED"
)
_CARD_IS_TAKEN = re.compile(r"CUDA-capable device.* busy or unavailable")
_FORK_FAULT = re.compile(r"re-initialize CUDA in forked subprocess|CUDA (error: |driver )initialization (error|failed)")


@dataclass(frozen=True)
class Folders:
    """As the trial saw them."""

    work: str
    workdir: str
    guest: str

    def shorten(self, path: str) -> tuple[str, bool]:
        """The path, and whether it is one of the scenario's files."""
        if path.startswith("<") or not (path.startswith("/") or path.endswith(".py")):
            return path, False
        whole = posixpath.normpath(posixpath.join(self.workdir, path))
        if whole.startswith(self.work + "/"):
            return whole.removeprefix(self.work + "/"), True
        return _LIBRARY.sub("", whole, count=1), False

    def is_repros(self, path: str) -> bool:
        return path.startswith(self.guest + "/") and not path.endswith("repro_helper.py")

    def frames(self, stack: Iterable[Sequence[Any]]) -> tuple[Frame, ...]:
        """The innermost of (file, line, function), and in any case the innermost of the scenario's own."""
        frames = []
        for path, line, function in stack:
            if not self.is_repros(path) and not path.startswith("<frozen importlib"):
                file, own = self.shorten(path)
                frames.append(Frame(file=file, line=int(line or 0), function=function, own=own))
        last = frames[-MOST_FRAMES:]
        own_before = [] if any(frame.own for frame in last) else [frame for frame in frames if frame.own][-1:]
        return (*own_before, *last)

    def crash_frames(self, log: str) -> tuple[Frame, ...]:
        """From what faulthandler printed: the thread that crashed, or else the main one."""
        _, fatal, dump = log.rpartition("Fatal Python error")
        threads = _THREAD.findall(dump) if fatal else []
        current = [lines for title, lines in threads if title == "Current thread" and _STACK_LINE.search(lines)]
        return self._dumped(current[0] if current else threads[-1][1]) if threads else ()

    def hang_frames(self, stacks: str) -> tuple[Frame, ...]:
        """The main thread of the first process, which faulthandler lists last. Its children's stacks follow."""
        main = ""
        for found in _THREAD.finditer(stacks):
            main = found[2]
            if not stacks.startswith("\n", found.end()):  # An empty line comes between one process's threads.
                break
        return self._dumped(main)

    def _dumped(self, lines: str) -> tuple[Frame, ...]:
        return self.frames(reversed(_STACK_LINE.findall(lines)))

    def warned(self, noted: Iterable[Sequence[Any]]) -> list[Warned]:
        """From (source, category, message, file, line). A logger's line may come twice: noted, and read from stderr."""
        found: dict[Warned, None] = {}
        logged = set()
        for source, category, message, path, line in noted:
            if path or (category, message) not in logged:
                file = self.shorten(path)[0] if path and path != "sys" and not self.is_repros(path) else None
                place = {"file": file, "line": line} if file else {}
                found[Warned(source=source, category=category, message=message, **place)] = None
            logged.add((category, message.partition("\n")[0]))
        return list(found)[:MOST_WARNINGS]


def read_usage(reply: dict[str, Any]) -> tuple[dict[str, float], dict[str, Any]]:
    """The built-in metrics, and the other fields of `Trial` that tell of time and memory."""
    probes = list(reply["probes"].values())
    largest: dict[str, Any] = max(probes, key=lambda probe: probe.get("peak", 0), default={})
    deducted = largest.get("imports", 0)
    peak = reply["peak"]
    if not reply["forked"] and "ended" in largest and peak <= reply["resident_at_fork"] + _MIB:
        peak = largest["peak"]  # The kernel's figure is that of the worker's copy, from before the program replaced it.
    # Never zero, so that a ratio can be taken: the kernel counts in pages.
    net = int(max(max(peak, reply["peak_together"]) - deducted, largest.get("net_peak", 0), _PAGE))
    main = reply["probes"].get(reply["pid"], largest)
    seconds, imported_seconds, imported_bytes = reply["ended"] - reply["began"], main.get("import_seconds", 0), deducted
    if reply["forked"]:
        # A forked process begins without the pages of libraries that its worker has read.
        imported_bytes += max(0, reply["resident"] - main.get("at_start", 0))
        imported_seconds += reply["preload_seconds"]
        seconds += 0 if reply["stopped_for"] == "timeout" else reply["preload_seconds"]
    metrics = {WALL_SECONDS: seconds, PEAK_RSS: net, TOTAL_RSS: net + imported_bytes}
    if on_gpus := [probe for probe in probes if probe.get("gpu_peaks")]:
        metrics[PEAK_GPU] = _fullest_card(on_gpus)
    # The interpreter's teardown is not the program's.
    end = reply["probes"].get(reply["pid"], {}).get("ended", reply["ended"])
    points = [(round(at - reply["began"], 3), size - deducted) for at, size in reply["memory"] if at <= end]
    return metrics, {
        "imports": Imports(seconds=min(imported_seconds, seconds), bytes=imported_bytes),
        "memory": [point for point in points if point[1] > 0],
        "load": _load(reply, main.get("import_seconds", 0)),
        "gpu_wait_seconds": max((probe["gpu_wait"] for probe in on_gpus), default=0.0),
    }


def _queued_seconds(reply: dict[str, Any]) -> float:
    return float(sum(probe.get("queued", 0) for probe in reply["probes"].values()))


def seconds_of_cores(reply: dict[str, Any]) -> float:
    """The time that a trial's threads computed, or would have if they had had a core."""
    return float(reply["cpu_seconds"] + _queued_seconds(reply))


def _load(reply: dict[str, Any], import_seconds: float) -> Load | None:
    """None unless other programs held the trial up. Its own threads may keep one another waiting too."""
    lived = reply["ended"] - reply["began"]
    queued = min(reply["others_seconds"], _queued_seconds(reply))
    if queued < _LEAST_QUEUED_SECONDS or lived <= import_seconds:
        return None
    others = min(reply["cores"], reply["others_seconds"] / lived)
    return Load(
        cores=reply["cores"], others=round(others, 2), queued=round(min(1, queued / (lived - import_seconds)), 3)
    )


def _fullest_card(probes: list[dict[str, Any]]) -> int:
    """The peaks of processes that ran at the same time add up, since torch keeps what it has once allocated."""
    fullest = 0
    for moment in (probe["began"] for probe in probes):
        cards: Counter[str] = Counter()
        for probe in probes:
            if probe["began"] <= moment <= probe["ended"]:
                cards.update(probe["gpu_peaks"])
        fullest = max([fullest, *cards.values()])
    return fullest


@dataclass(frozen=True)
class Outcome:
    fields: dict[str, Any]
    """Those of `Trial` that the trial itself decides."""
    log: bytes
    artifacts: dict[str, bytes]
    compiled: bool = False
    """It spent time and memory on compiling modules, which later trials will not."""
    lacked: Sequence[Supply] = ()

    @property
    def lacked_room(self) -> bool:
        """Whether it failed for want of what a trial beside it may have held: memory or the card."""
        failure = self.fields["failure"]
        return failure is not None and (failure.kind == "out_of_memory" or bool(_CARD_IS_TAKEN.search(failure.message)))

    @property
    def blames_fork(self) -> bool:
        failure = self.fields["failure"]
        return failure is not None and _FORK_FAULT.search(failure.message) is not None


def read_outcome(reply: dict[str, Any], ran_on: RanOn, timeout: float, contents: Contents | None = None) -> Outcome:
    """`ran_on` is what this side knows; the trial's own processes say the rest."""
    reply = _encodable(reply)
    if slow := reply["slow_pattern"]:
        raise BadInput(
            f"The pattern '{slow['pattern']}' takes too long over the line '{slow['line']}'.",
            "Make it simpler. A repeat inside a repeat, as in (\\w+ ?)+, can take years where it does not match.",
        )
    log, folders = base64.b64decode(reply["log"]), Folders(reply["work"], reply["workdir"], reply["guest"])
    # Of several processes, the one that used a GPU, or else torch, says most.
    probes = sorted(reply["probes"].values(), key=lambda probe: (bool(probe.get("gpus")), bool(probe.get("torch"))))
    told = reply["versions"] | (probes[-1] if probes else {})
    failure = _failure(reply, log, timeout, folders)
    built_in, usage = read_usage(reply)
    fields = usage | {
        "metrics": built_in | reply["metrics"] | {FAILED: float(failure is not None)},
        "curves": reply["curves"],
        "replaced": reply["replaced"],
        "found": reply.get("found", []),
        "seeds": sorted({str(note["seed"]) for note in reply["notes"] if "seed" in note}),
        "failure": failure,
        "swallowed": [] if reply["suite"] else _swallowed(reply, folders, failure),
        "swallowed_in_tests": _swallowed_in_tests(reply, folders) if reply["suite"] else {},
        "skipped": "it needs a GPU, and torch could not open one" if told.get("no_gpu") else reply["skipped"],
        "warnings": reply["warnings"] + _remarks(reply, built_in),
        "ran_on": _ran_on(ran_on, told),
        "printed": reply["printed"] and Printed(**reply["printed"]),
        "saved": {name: SavedFile(**file) for name, file in reply["saved"].items()},
        "warned": folders.warned([*(note["warned"] for note in reply["notes"] if "warned" in note), *reply["warned"]]),
        "reach": reply["reach"] and Reach(**reply["reach"]),
        "suite": reply["suite"] and Suite(**reply["suite"]),
        "seen": read_seen(reply, contents or Contents()),
    }
    artifacts = {name: base64.b64decode(content) for name, content in reply["artifacts"].items()}
    artifacts |= {STACKS: reply["stacks"].encode()} if reply["stacks"] else {}
    return Outcome(fields, log, artifacts, compiled=bool(reply["bytecode"]), lacked=_lacked(reply, fields, log))


def _survived(error: dict[str, Any], folders: Folders) -> Swallowed:
    frames = folders.frames(error.get("frames", ()))
    return Swallowed.model_validate({"kind": "exception", "how": "child"} | error | {"frames": frames})


def _swallowed_in_tests(reply: dict[str, Any], folders: Folders) -> dict[str, list[Swallowed]]:
    found: dict[str, list[Swallowed]] = {}
    for note in (note for note in reply["notes"] if "swallowed" in note):
        found.setdefault(note["test"], []).append(_survived(note["swallowed"], folders))
    return found


def _swallowed(reply: dict[str, Any], folders: Folders, failure: Failure | None) -> list[Swallowed]:
    children = [probe for pid, probe in reply["probes"].items() if pid != reply["pid"] and "exception" in probe]
    # Libraries try things out in children, so a child's exception counts only if it met the program's own code.
    ended = (_survived(child["exception"], folders) for child in children)
    found = [one for one in ended if any(frame.own for frame in one.frames)]
    found += [_survived(note["swallowed"], folders) for note in reply["notes"] if "swallowed" in note]
    return [one for one in dict.fromkeys(found) if not (failure and same_failure(failure, one))][:MOST_SWALLOWED]


def _lacked(reply: dict[str, Any], fields: dict[str, Any], log: bytes) -> list[Supply]:
    """A program may catch the error and go on more slowly, and a test may skip itself."""
    errors = [note["unloadable"] for note in reply["notes"] if "unloadable" in note]
    errors += [one.message for one in fields["swallowed"]]
    if failure := fields["failure"]:
        errors += [failure.message, log.decode(errors="replace")]
    return supplies_for("\n".join(errors), [note["called"] for note in reply["notes"] if "called" in note])


def _remarks(reply: dict[str, Any], built_in: dict[str, float]) -> list[str]:
    remarks = [
        f"The script prints {name}, which takes the place of the built-in metric."
        for name in built_in
        if name in reply["metrics"]
    ]
    if FAILED in reply["metrics"]:
        remarks.append(f"The script prints {FAILED}, which is ignored: a trial fails by its exit status.")
    return remarks + [f"{name} is left out, since it would hide the version under test." for name in reply["hidden"]]


def _encodable(value: Any) -> Any:
    """An exception's message or a metric's name may hold half a character, which JSON files cannot."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    return [_encodable(item) for item in value] if isinstance(value, list) else value


def _ran_on(known: RanOn, told: dict[str, Any]) -> RanOn:
    keys = ("python", "torch", "cuda", "packages", "gpus", "capability", "cudnn", "tf32")
    stated = {key: told[key] for key in keys if told.get(key)}
    if told.get("gpus"):
        stated["ptx"] = code_for(told["capability"], told.get("architectures") or []) == "ptx"
    else:
        stated["driver"] = None
    return RanOn.model_validate(dict(known) | stated)


def _failure(reply: dict[str, Any], log: bytes, timeout: float, folders: Folders) -> Failure | None:
    if reply["stopped_for"] == "timeout":
        return Failure(
            kind="timeout", message=f"still running after {timeout:g} s", frames=folders.hang_frames(reply["stacks"])
        )
    if reply["stopped_for"] == "memory":
        return Failure(kind="out_of_memory", message="it passed the scenario's memory limit")
    if reply["status"] == 0:
        # A kernel's error that the program did not wait for.
        late = next((probe["gpu_error"] for probe in reply["probes"].values() if "gpu_error" in probe), None)
        return Failure(kind="exception", **late) if late else None
    # In a container the count is the trial's own. Elsewhere it is the machine's, so the trial must have been killed.
    if reply["memory_kills"] and (reply["contained"] or reply["signal"] == "SIGKILL" or reply["status"] == 137):
        return Failure(kind="out_of_memory", message="killed by the kernel")
    if reply["signal"]:
        return Failure(kind="signal", type=reply["signal"], frames=folders.crash_frames(log.decode(errors="replace")))
    raised = {
        pid: error | {"frames": folders.frames(error.get("frames", ()))}
        for pid, probe in reply["probes"].items()
        if (error := probe.get("exception"))
    }
    for error in raised.values():
        if error["type"] in ("MemoryError", "OutOfMemoryError", "_ArrayMemoryError") or _OUT_OF_MEMORY.search(
            error["message"]
        ):
            return Failure(kind="out_of_memory", **error)
    if error := raised.get(reply["pid"]) or next(iter(raised.values()), None):
        return Failure(kind="exception", **error)
    lines = log[-2000:].decode(errors="replace").strip().split("\n")
    last = next((line for line in reversed(lines) if re.search(r"(?i)\berror:", line)), lines[-1])[:300]
    return Failure(kind="exception", type="SystemExit", message=f"exit status {reply['status']}. {last}".strip())
