"""A trial's use of the GPU: wait for it, find its late errors, and keep its peak through resets."""

import os
import sys
import time

from _repro.notes import attempt, plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List

GPU_MEMORY = "REPRO_GPU_MEMORY"
NEEDS_GPU = "REPRO_NEEDS_GPU"
WAIT_AT_CLOCKS = "REPRO_WAIT_AT_CLOCKS"
_RESETS = {
    "torch._C": ("_cuda_resetPeakMemoryStats", "_cuda_resetMaxMemoryAllocated", "_accelerator_resetPeakStats"),
    "torch.cuda": ("reset_peak_memory_stats", "reset_max_memory_allocated"),
}
_CLOCKS = ("time", "perf_counter", "monotonic", "time_ns", "perf_counter_ns", "monotonic_ns")
_now = time.perf_counter
_peaks: "Dict[int, int]" = {}
_waited = [0.0]
_IDLE_SECONDS = 0.0002
"""A wait for a card that has no work is shorter."""


def in_use() -> "Any":
    """`torch.cuda`, if this process has started CUDA itself."""
    cuda: Any = sys.modules.get("torch.cuda")
    return cuda if getattr(cuda, "_initialized", False) and not attempt(lambda: cuda._is_in_bad_fork()) else None


def _used_cards(cuda: "Any") -> "List[int]":
    """Also brings the peaks up to date."""
    for index in range(cuda.device_count()):
        _peaks[index] = max(_peaks.get(index, 0), attempt(lambda: cuda.max_memory_allocated(index)) or 0)  # noqa: B023
    return [index for index, peak in _peaks.items() if peak] or [0]


def watch(torch: "Any", own_folder: str) -> None:
    """Once torch is loaded."""
    if WAIT_AT_CLOCKS in os.environ and getattr(sys.modules.get("torch.version"), "cuda", None):
        _wait_at_clocks(own_folder)

    def keeping_the_peak(reset: "Any") -> "Any":
        def reset_peak(*arguments: "Any", **keywords: "Any") -> "Any":
            if in_use():
                _used_cards(in_use())
            return reset(*arguments, **keywords)

        return reset_peak

    for module, names in ((sys.modules.get(name), names) for name, names in _RESETS.items()):
        for name in (name for name in names if hasattr(module, name)):
            setattr(module, name, keeping_the_peak(getattr(module, name)))
    if GPU_MEMORY in os.environ:
        from _repro.gpu_cap import cap_gpu_memory

        cap_gpu_memory(torch, int(os.environ[GPU_MEMORY]))


def _wait_at_clocks(own_folder: str) -> None:
    """From now on, the scenario's own code waits for the GPU whenever it reads a clock."""
    wait = getattr(sys.modules.get("torch._C"), "_cuda_synchronize", None)  # Quicker than the public function.

    def waiting(clock: "Any") -> "Any":
        def read() -> "Any":
            cuda = in_use()
            caller = sys._getframe(1).f_code.co_filename if cuda else ""
            is_own = cuda and (caller.startswith((own_folder, "<timeit-src>")) or caller[:1] not in "/<")
            if is_own and not attempt(lambda: cuda.is_current_stream_capturing()):
                began = _now()
                (wait or cuda.synchronize)()
                seconds = _now() - began
                _waited[0] += seconds if seconds > _IDLE_SECONDS else 0
            return clock()

        return staticmethod(read) if sys.version_info >= (3, 10) else read  # A clock may be a class's attribute.

    clocks = {name: getattr(time, name) for name in _CLOCKS if hasattr(time, name)}
    replaced = {id(clock): waiting(clock) for clock in clocks.values()}
    # The program may have taken a clock from `time` before it imported torch.
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        if module is time or names.get("__name__") == "__main__" or str(names.get("__file__")).startswith(own_folder):
            names.update({name: replaced[id(value)] for name, value in list(names.items()) if id(value) in replaced})
    timeit: Any = sys.modules.get("timeit")
    if timeit:  # torch has imported it, and it has bound the clock.
        timeit.default_timer = time.perf_counter
        for function in (timeit.timeit, timeit.repeat, timeit.Timer.__init__):
            function.__defaults__ = tuple(time.perf_counter if d is _now else d for d in function.__defaults__)


def finish(is_child: bool) -> "Dict[str, Any]":
    """Wait for the work that is queued, and describe the cards. A kernel's error shows only in such a wait."""
    cuda = in_use()
    if not cuda:
        unopened = sys.modules.get("torch.cuda")
        lacks_one = unopened and not is_child and NEEDS_GPU in os.environ and not attempt(unopened.is_available)
        return {"no_gpu": True} if lacks_one else {}
    used, facts = _used_cards(cuda), {}
    try:
        for index in used:
            cuda.synchronize(index)
    except RuntimeError as error:
        facts["gpu_error"] = {"type": type(error).__name__, "message": plain(error)}
    except (AttributeError, TypeError):  # Before 1.1 it takes no card.
        attempt(lambda: cuda.synchronize())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    peaks = {(visible[index : index + 1] or [""])[0] or str(index): int(_peaks.get(index, 0)) for index in used}
    return dict(facts, gpu_wait=_waited[0], gpu_peaks=peaks, **(attempt(lambda: _describe(cuda, used)) or {}))


def _describe(cuda: "Any", used: "List[int]") -> "Dict[str, Any]":
    torch = sys.modules["torch"]
    tf32 = {
        "matmul": attempt(lambda: torch.backends.cuda.matmul.allow_tf32),
        "cudnn": attempt(lambda: torch.backends.cudnn.allow_tf32),
    }
    cudnn = attempt(lambda: torch.backends.cudnn.version())
    return {
        "gpus": [plain(cuda.get_device_name(index)) for index in used],
        "capability": "{}.{}".format(*cuda.get_device_capability(used[0])),
        "architectures": attempt(lambda: cuda.get_arch_list()),
        "cudnn": str(cudnn) if cudnn else None,
        "tf32": {name: bool(allowed) for name, allowed in tf32.items() if allowed is not None},
    }
