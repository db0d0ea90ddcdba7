"""Containers in a Docker engine: what they are allowed, how they get cards, and programs that run to their end."""

import io
import shutil
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from docker.errors import APIError, DockerException
from docker.types import DeviceRequest, LogConfig, Mount
from docker.utils.socket import STDERR, frames_iter

from repro.backends.base import Launch
from repro.backends.containers import BASE_VARIABLES, WORKER_ARGUMENTS, container_user, memory_limit, worker_container
from repro.cancellation import on_cancel
from repro.environments.building.containers import Container
from repro.environments.store import cache, context, engine
from repro.errors import Unavailable
from repro.model.backends import TOOLKIT_REMEDY
from repro.progress import Progress

CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")
HAS_A_CARD = "import os, sys; any(map(os.path.exists, ['/dev/nvidiactl', '/dev/dxg'])) or sys.exit('no card arrived')"
"""For Python, in a container. An engine may accept a request and ignore it, as Podman does."""
Mounter = Callable[[str, Path, bool], Mount]
"""From a place in the container, a path of this machine, and whether it is read-only."""
DID_NOT_START = 127
_UNTIL_INPUT_CLOSES = 'exec 3<&0; "$@" </dev/null 3<&- & job=$!; (read -r line <&3; kill -9 $job) & wait $job'
"""The engine closes a container's input when this process dies, and a build then ends with it."""


@dataclass(frozen=True)
class GpuRequest:
    way: str
    host_config: dict[str, Any]
    visible: str = "void"
    """NVIDIA_VISIBLE_DEVICES, which only NVIDIA's own runtime reads."""


def runtime_request(cards: Sequence[str]) -> GpuRequest:
    """With no cards named, all of them."""
    which = {"device_ids": list(cards)} if cards else {"count": -1}
    request = DeviceRequest(**which, capabilities=[["gpu", "compute", "utility"]])
    return GpuRequest("the NVIDIA runtime", {"device_requests": [request]}, ",".join(cards) or "all")


def _cdi_request(cards: Sequence[str]) -> GpuRequest:
    names = [f"nvidia.com/gpu={card}" for card in cards]
    return GpuRequest(f"CDI ({', '.join(names)})", {"device_requests": [DeviceRequest(driver="cdi", device_ids=names)]})


def requests_for(cards: Sequence[str], *, has_driver: bool = False) -> list[GpuRequest]:
    """A container that `has_driver`, with this machine's libraries mounted in, needs only the device files."""
    requests = [runtime_request(cards), *([_cdi_request(cards)] if cards else []), _cdi_request(["all"])]
    files = [str(path) for name in ("nvidia*", "dxg") for path in Path("/dev").glob(name) if path.is_char_device()]
    return [GpuRequest("device files", {"devices": files}), *requests] if has_driver and files else requests


def first_that_works(requests: Sequence[GpuRequest], problem_with: Callable[[GpuRequest], str | None]) -> GpuRequest:
    problems = []
    for request in requests:
        if (problem := problem_with(request)) is None:
            return request
        problems.append(f"Through {request.way}: {problem}")
    raise Unavailable("\n".join(["Docker cannot give a container the GPU.", *problems]), TOOLKIT_REMEDY)


def has_nvidia_runtime(info: dict[str, Any]) -> bool:
    """The engine serves a device request through a hook that it finds on its path, a runtime, or CDI."""
    specifications = (path for folder in info.get("CDISpecDirs") or CDI_FOLDERS for path in Path(folder).glob("*"))
    return bool(
        "nvidia" in info.get("Runtimes", {})
        or shutil.which("nvidia-container-runtime-hook")
        or any("nvidia" in str(device) for device in info.get("DiscoveredDevices") or [])
        or any("nvidia" in path.name for path in specifications)
    )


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


class DockerRunner:
    def __init__(self, client: engine.Client, labels: dict[str, str], progress: Progress, *, offline: bool) -> None:
        self._client, self._labels, self._progress, self._offline = client, labels, progress, offline
        with engine.engine_faults():
            self.info: dict[str, Any] = client.info()
        self.security: list[str] = self.info.get("SecurityOptions") or []

    def image_of_root(self, root: Path) -> str:
        entry, tag = f"images/{root.name}", f"{engine.REPOSITORY}:{root.name}"
        cache.hold(entry)
        with engine.engine_faults(), cache.exclusive(entry, self._progress):
            if not (image := engine.inspect_image(self._client, tag)):
                # A trial's /tmp would take the mode of the image's, and the archive keeps no modes.
                members = context.members(root, lambda path: None if path == "tmp" else path)
                archive = b"".join(context.stream({}, members, lambda size: None))
                label = f"LABEL {engine.CACHE_LABEL}={engine.cache_label()}"
                changes = [label, "ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LANG=C.UTF-8", "USER 1000:1000"]
                self._client.api.import_image_from_data(archive, engine.REPOSITORY, root.name, changes)
                image = self._client.api.inspect_image(tag)
            ours = (image["Config"].get("Labels") or {}).get(engine.CACHE_LABEL) == engine.cache_label()
            cache.write_marker(entry, image["Size"] if ours else 0, id=image["Id"], tag=tag if ours else None)
        return tag

    def have_image(self, pinned: str) -> None:
        with engine.engine_faults():
            engine.have_image(self._client, pinned, self._progress, offline=self._offline)

    def create(self, arguments: dict[str, Any]) -> str:
        """A container that is not started yet, from `sandbox_arguments`."""
        api, arguments = self._client.api, for_engine(arguments, self.security)
        host_config = api.create_host_config(**arguments["host_config"])
        return str(api.create_container(**arguments | {"host_config": host_config}, labels=self._labels)["Id"])

    def run(
        self,
        container: Container,
        arguments: Sequence[str],
        output: IO[bytes],
        errors: IO[bytes],
        timeout: float | None,
    ) -> int:
        tied = replace(container, python=["/bin/sh", "-c", _UNTIL_INPUT_CLOSES, "sh", *container.python])
        with engine.engine_faults():
            try:
                return self._run(sandbox_arguments(tied, arguments), output, errors, timeout)
            except APIError as error:
                if not error.is_client_error():
                    raise
                errors.write(str(error.explanation).encode())
                return DID_NOT_START

    def attempt(self, container: Container, arguments: Sequence[str], gpus: GpuRequest | None) -> tuple[int, str]:
        """The status and the output of a short program. If the engine refuses it, what the engine said."""
        said = io.BytesIO()
        with engine.engine_faults():
            try:
                status = self._run(sandbox_arguments(container, arguments, gpus=gpus), said, said, 120)
            except APIError as error:
                return DID_NOT_START, str(error.explanation or error)
        return status, said.getvalue().decode(errors="replace").strip()

    def _run(self, arguments: dict[str, Any], output: IO[bytes], errors: IO[bytes], timeout: float | None) -> int:
        api, identity = self._client.api, self.create(arguments | {"stdin_open": True})

        def kill() -> None:
            with suppress(DockerException, OSError):
                api.kill(identity)

        timer = threading.Timer(timeout or threading.TIMEOUT_MAX, kill)
        try:
            attached = api.attach_socket(identity, params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
            with closing(attached), closing(getattr(attached, "_sock", attached)):
                api.start(identity)
                timer.start()
                with on_cancel(kill):
                    for stream, data in frames_iter(attached, tty=False):
                        (errors if stream == STDERR else output).write(data)
                return int(api.wait(identity)["StatusCode"])
        finally:
            timer.cancel()
            with suppress(DockerException, OSError):
                engine.remove_container(self._client, identity)
