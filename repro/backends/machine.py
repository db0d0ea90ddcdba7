"""What this machine has."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from repro.model.machine import Gpu, Machine


def describe_machine() -> Machine:
    return Machine(
        os=_system(),
        cpu=_processor(),
        cores=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
        memory=os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 0,
        gpus=_visible(_gpus()),
    )


def free_memory(root: Path = Path("/")) -> int:
    """What the kernel can give without swapping, within the limit of this container or job. Zero if it does not say."""
    try:
        available = re.search(r"MemAvailable: *(\d+) kB", (root / "proc/meminfo").read_text())
        groups = re.findall(r"(?m)^\d+:(memory|):(/.*)", (root / "proc/self/cgroup").read_text())
    except OSError:
        return 0
    bounds = [int(available[1]) * 1024 if available else 0]
    for controller, path in groups:
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for group in (Path(path), *Path(path).parents):
            with suppress(OSError, ValueError):
                bounds.append(int((root / f"sys/fs/cgroup/{controller}{group}" / name).read_text()))
    return min(bounds)


def _system() -> str:
    with suppress(OSError):
        return f"{platform.freedesktop_os_release()['PRETTY_NAME']} ({platform.machine()})"
    return f"{platform.system()} {platform.release()} ({platform.machine()})"


def _processor() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if line.startswith("model name"):
                return " ".join(line.partition(":")[2].split())
    return platform.processor() or platform.machine()


def _ask_driver(query: str) -> list[list[str]] | None:
    try:
        answer = subprocess.run(
            ["nvidia-smi", query, "--format=csv,noheader,nounits"],
            capture_output=True,
            text=True,
            timeout=60,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return [[field.strip() for field in line.split(",")] for line in answer.stdout.splitlines() if "," in line]


def _gpus() -> list[Gpu]:
    query = "--query-gpu=uuid,name,memory.total,driver_version"
    # Drivers before 510 do not know compute_cap.
    rows = _ask_driver(f"{query},compute_cap") or [[*row, ""] for row in _ask_driver(query) or []]
    return [
        Gpu(
            uuid=row[0],
            name=row[1],
            memory=int(row[2]) * 2**20 if row[2].isdigit() else None,
            driver=row[3],
            capability=row[4] if row[4][:1].isdigit() else None,
        )
        for row in rows
        if len(row) == 5
    ]


def _visible(gpus: list[Gpu]) -> list[Gpu]:
    """The cards that CUDA_VISIBLE_DEVICES leaves. As in CUDA, an entry that names none ends the list."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or not gpus:
        return gpus
    visible: list[Gpu] = []
    for entry in map(str.strip, chosen.split(",")):
        named = [
            gpu for index, gpu in enumerate(gpus) if entry == str(index) or (entry[4:] and gpu.uuid.startswith(entry))
        ]
        if entry.startswith("MIG-"):
            named = [gpus[0].model_copy(update={"uuid": entry, "memory": None})]
        if not named:
            break
        visible += named[:1]
    return visible


def other_processes(gpus: list[Gpu]) -> int:
    """How many processes are computing on these cards. Asked between trials, when none of them is ours."""
    rows = _ask_driver("--query-compute-apps=gpu_uuid,pid") if gpus else None
    return sum(row[0] in {gpu.uuid for gpu in gpus} for row in rows or [])
