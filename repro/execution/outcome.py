"""From a worker's reply to a trial: class the failure, and work out the built-in metrics."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from repro.analysis.requirements import code_for
from repro.errors import BadInput
from repro.execution.contents import Contents, read_seen
from repro.execution.tracebacks import Folders
from repro.execution.usage import read_usage
from repro.model.matrix import FAILED
from repro.model.observed import Printed, SavedFile
from repro.model.reach import Reach
from repro.model.run import Failure, RanOn
from repro.model.suite import Suite
from repro.model.supplies import Supply, supplies_for

STACKS = "stacks-at-timeout.txt"
_OUT_OF_MEMORY = re.compile(
    r"CUDA (error: )?out of memory|DefaultCPUAllocator: (can't allocate|not enough) memory|std::bad_alloc"
    r"|CUBLAS_STATUS_ALLOC_FAILED|CUDNN_STATUS_ALLOC_FAILED"
)
_FORK_FAULT = re.compile(r"re-initialize CUDA in forked subprocess|CUDA (error: |driver )initialization (error|failed)")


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
        "failure": failure,
        "skipped": "it needs a GPU, and torch could not open one" if told.get("no_gpu") else reply["skipped"],
        "warnings": reply["warnings"] + _remarks(reply, built_in),
        "ran_on": _ran_on(ran_on, told),
        "printed": reply["printed"] and Printed(**reply["printed"]),
        "saved": {name: SavedFile(**file) for name, file in reply["saved"].items()},
        "warned": folders.warned([*(note["warned"] for note in reply["notes"] if "warned" in note), *reply["warned"]]),
        "reach": reply["reach"] and Reach(**reply["reach"]),
        "suite": reply["suite"] and Suite(**reply["suite"]),
        "seen": read_seen(reply, contents or Contents(), log),
    }
    artifacts = {name: base64.b64decode(content) for name, content in reply["artifacts"].items()}
    artifacts |= {STACKS: reply["stacks"].encode()} if reply["stacks"] else {}
    return Outcome(fields, log, artifacts, compiled=bool(reply["bytecode"]), lacked=_lacked(reply, fields, log))


def _lacked(reply: dict[str, Any], fields: dict[str, Any], log: bytes) -> list[Supply]:
    """A program may catch the error and go on more slowly, and a test may skip itself."""
    errors = [note["unloadable"] for note in reply["notes"] if "unloadable" in note]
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
