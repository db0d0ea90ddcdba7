"""What this machine can run, and what is missing."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repro.backends.choose import Backends, is_available, open_backend
from repro.environments.building.local import local_stack
from repro.errors import MachineFailure, Unavailable
from repro.files import cache_folder
from repro.matrix.load import load_matrix
from repro.model.backends import AUTO, BACKENDS, LOCAL, BackendKind
from repro.model.environment import HOST_SPEC, EnvironmentSpec
from repro.model.machine import Machine
from repro.model.matrix import Limits
from repro.model.units import show_bytes
from repro.planning.matrices import plan_matrix
from repro.progress import SILENT
from repro.runs.preview import foresee

ROOM_FOR_A_CUDA_IMAGE = 20 * 2**30
_NO_ENGINE = "No Docker engine answers, so trials run locally, with no sandbox."


@dataclass(frozen=True)
class _Found:
    """A backend that works here."""

    kind: BackendKind
    version: str
    gives_gpus: bool
    machine: Machine
    unenforced: list[str]


def examine(matrix: Path, *, offline: bool = False) -> dict[str, Any]:
    backends = Backends(AUTO, SILENT)
    working, missing = _working_backends()
    chosen = working.get(backends.chosen.name, working[LOCAL.name])
    machine = chosen.machine
    free = shutil.disk_usage(next(p for p in (cache_folder(), *cache_folder().parents) if p.exists())).free
    missing += _backend_problems(chosen, [found for found in working.values() if found is not chosen])
    if free < ROOM_FOR_A_CUDA_IMAGE:
        missing.append(f"Only {show_bytes(free)} is free for the cache. Run `repro clean`, or set REPRO_CACHE.")
    if not shutil.which("git"):
        missing.append("git is not installed, so `sources:` and `bisect --git` cannot run.")

    def gives_gpus(spec: EnvironmentSpec) -> bool:
        return working.get(backends.kind_for(spec).name, chosen).gives_gpus

    return machine.model_dump() | {
        "gpus": [gpu.model_dump() | {"tensor_cores": gpu.tensor_cores} for gpu in machine.gpus],
        "engine": {"version": chosen.version, "nvidia_runtime": chosen.gives_gpus} if chosen.kind.sandbox else None,
        "backend": chosen.kind.name,
        "backends": {name: found.version for name, found in working.items()},
        "host": _host(),
        "cache": {"folder": str(cache_folder()), "free": free},
        "scenarios": _scenarios(matrix, machine, gives_gpus, backends, offline) if matrix.exists() else [],
        "missing": missing,
    }


def _working_backends() -> tuple[dict[str, _Found], list[str]]:
    """And why those that are installed do not work."""
    working, problems = {}, []
    for name in filter(is_available, BACKENDS):
        try:
            with closing(open_backend(name, SILENT)) as backend:
                working[name] = _Found(
                    backend.kind,
                    backend.version(),
                    backend.gives_gpus(),
                    backend.machine(),
                    backend.unenforced(Limits()),
                )
        except MachineFailure as error:
            problems.append(str(error))
    return working, problems


def _backend_problems(chosen: _Found, others: list[_Found]) -> Iterator[str]:
    sandboxes = [found for found in others if found.kind.sandbox]
    if not chosen.kind.sandbox and sandboxes:
        kind = sandboxes[0].kind
        yield f"{_NO_ENGINE} {kind.title} works here: add --backend {kind.name}."
    elif not chosen.kind.sandbox:
        yield f"{_NO_ENGINE} Install or start Docker. Without root, install Apptainer and add --backend apptainer."
    if not chosen.machine.gpus:
        yield "No NVIDIA GPU answers, so claims that need one are not_run. If there is one, check nvidia-smi."
    elif not chosen.gives_gpus:
        yield f"{chosen.kind.title} has no NVIDIA runtime. {chosen.kind.no_gpu_remedy}"
    for found in [chosen] if chosen.kind.sandbox else sandboxes:
        if found.unenforced:
            yield f"{found.kind.title} cannot limit {' or '.join(found.unenforced)} here. Trials record that."


def _host() -> dict[str, Any] | None:
    try:
        with local_stack(HOST_SPEC, None, SILENT) as stack:
            return stack.facts.model_dump(include={"python", "torch", "cuda"})
    except Unavailable:
        return None


def _scenarios(
    matrix: Path, machine: Machine, gives_gpus: Callable[[EnvironmentSpec], bool], backends: Backends, offline: bool
) -> list[dict[str, Any]]:
    file = load_matrix(matrix)
    if not file.matrix.scenarios:
        return []
    plan, found = plan_matrix(file).plan, []
    outlooks = foresee(plan, matrix.parent / "images", machine, gives_gpus, backends.kind_for, offline=offline)
    for scenario, outlook in zip(plan.scenarios, outlooks, strict=True):
        stops = outlook.obstacles
        counts = {"claims": len(scenario.claims), "can_run": len(scenario.claims) - len(stops)}
        notes = [f"{name}: {note}" for name, said in outlook.notes.items() for note in said]
        reasons, remedies = sorted({stop.reason for stop in stops}), {stop.reason: stop.remedy for stop in stops}
        found.append({"scenario": scenario.name, **counts, "reasons": reasons, "remedies": remedies, "notes": notes})
    return found


def describe(found: dict[str, Any]) -> Iterator[str]:
    engine, host = found["engine"], found["host"]
    yield f"System     {found['os']}"
    yield f"Processor  {found['cpu']}, {found['cores']} cores, {show_bytes(found['memory'])}"
    title, cards = BACKENDS[found["backend"]].title, "can" if engine and engine["nvidia_runtime"] else "cannot"
    yield "Engine     " + (f"{title} {engine['version']}, which {cards} give a container a GPU" if engine else "none")
    yield "Backends   " + ", ".join(
        f"{name} (in use)" if name == found["backend"] else name for name in found["backends"]
    )
    for gpu in found["gpus"]:
        cores = {True: "tensor cores", False: "no tensor cores", None: "tensor cores unknown"}[gpu["tensor_cores"]]
        memory = show_bytes(gpu["memory"]) if gpu["memory"] else "memory unknown"
        capability = gpu["capability"] or "unknown"
        yield f"GPU        {gpu['name']}, {memory}, capability {capability}, {cores}, driver {gpu['driver']}"
    if not found["gpus"]:
        yield "GPU        none"
    yield "host       " + (", ".join(f"{name} {value or 'none'}" for name, value in host.items()) if host else "none")
    yield f"Disk       {show_bytes(found['cache']['free'])} free for {found['cache']['folder']}"
    for scenario in found["scenarios"]:
        yield f"\n{scenario['scenario']}: {scenario['can_run']} of {scenario['claims']} claims can run here."
        yield from (f"  {reason} {scenario['remedies'][reason]}" for reason in scenario["reasons"])
        yield from (f"  note: {note}" for note in scenario["notes"])
    yield from (f"\nMissing: {problem}" for problem in found["missing"])
