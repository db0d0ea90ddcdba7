"""What a Docker container is allowed: the arguments that create it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from docker.types import LogConfig, Mount

from repro.backends.base import Launch
from repro.backends.containers import BASE_VARIABLES, WORKER_ARGUMENTS, container_user, memory_limit, worker_container
from repro.backends.docker_gpus import GpuRequest, runtime_request
from repro.environments.building.containers import Container

Mounter = Callable[[str, Path, bool], Mount]
"""From a place in the container, a path of this machine, and whether it is read-only."""


def bind(place: str, path: Path, read_only: bool) -> Mount:
    return Mount(place, str(path), "bind", read_only=read_only)


def sandbox_arguments(
    container: Container,
    arguments: Sequence[str],
    mount: Mounter = bind,
    gpus: GpuRequest | None = None,
    host_config: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """For `create_container`."""
    # Where nvidia is the engine's default runtime, this variable alone would hand over cards.
    cards = {"NVIDIA_VISIBLE_DEVICES": gpus.visible if gpus else "void"}
    mounts = [mount(place, path, True) for place, path in container.mounts.items()]
    mounts += [mount(place, path, False) for place, path in container.writable.items()]
    return {
        "image": container.image,
        "entrypoint": container.python,
        "command": list(arguments),
        "environment": BASE_VARIABLES | dict(container.env) | cards,
        "working_dir": "/",
        "hostname": "localhost",
        "detach": False,
        "use_config_proxy": False,
        "healthcheck": {"test": ["NONE"]},
        "host_config": {
            "network_mode": "none",
            "read_only": True,
            "cap_drop": ["ALL"],
            "tmpfs": {"/tmp": "rw,exec,nosuid,nodev,mode=1777"},
            "mounts": mounts,
            "log_config": LogConfig(type="none"),
            **(gpus.host_config if gpus else {}),
            **(host_config or {}),
        },
    }


def for_engine(arguments: dict[str, Any], security: Collection[str]) -> dict[str, Any]:
    """With what depends on an engine's security options."""
    user = container_user(security)
    # SELinux lets a container read only files with its label, and those that are mounted are the user's to label.
    options = ["no-new-privileges", *(["label=disable"] if "name=selinux" in security else [])]
    host_config = arguments["host_config"] | {"security_opt": options, "group_add": list(user.groups)}
    return arguments | {"user": f"{user.uid}:{user.gid}", "host_config": host_config}


def container_arguments(
    launch: Launch, guest: Path, engine_memory: int, mount: Mounter = bind, gpus: GpuRequest | None = None
) -> dict[str, Any]:
    """Those of a worker."""
    memory = memory_limit(launch, engine_memory)
    limits = {
        "auto_remove": True,
        "mem_limit": memory,
        "memswap_limit": memory,
        "shm_size": memory,
        "pids_limit": launch.limits.processes,
        "tmpfs": {"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={memory}"},
    }
    if launch.gpus and gpus is None:
        gpus = runtime_request([gpu.uuid for gpu in launch.gpus])
    arguments = sandbox_arguments(worker_container(launch, guest), WORKER_ARGUMENTS, mount, gpus, limits)
    # Attached and not detached: the engine then closes the worker's input when this process dies.
    return arguments | {"stdin_open": True}
