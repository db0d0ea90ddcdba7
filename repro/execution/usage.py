"""A trial's time and memory, worked out so that a forked trial and a cold one give the same."""

from collections import Counter
from typing import Any

from repro.model.observed import Imports
from repro.model.run import Load

WALL_SECONDS, PEAK_RSS, TOTAL_RSS, PEAK_GPU = "wall_seconds", "peak_rss_bytes", "total_rss_bytes", "peak_gpu_bytes"
_PAGE, _MIB = 4096, 2**20
_LEAST_QUEUED_SECONDS = 0.02
"""The kernel counts the time of other programs in hundredths of a second."""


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


def _load(reply: dict[str, Any], import_seconds: float) -> Load | None:
    """None unless other programs held the trial up. Its own threads may keep one another waiting too."""
    lived = reply["ended"] - reply["began"]
    queued = min(reply["others_seconds"], sum(probe.get("queued", 0) for probe in reply["probes"].values()))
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
