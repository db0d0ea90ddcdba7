"""Workers in Docker containers: one for each environment in each round, on this machine's engine or another's."""

import os
import socket
import struct
import tarfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from docker.errors import APIError, DockerException, NotFound
from docker.types import Mount

from repro.backends.base import Launch
from repro.backends.containers import ReadableData, User, container_user, places_for, readable_guest
from repro.backends.docker_runner import (
    HAS_A_CARD,
    DockerRunner,
    GpuRequest,
    bind,
    container_arguments,
    first_that_works,
    has_nvidia_runtime,
    requests_for,
    sandbox_arguments,
)
from repro.backends.machine import cards_from, describe_machine, processor_from, visible_cards
from repro.bundled import bundled
from repro.environments.building import containers, roots
from repro.environments.building.containers import Container
from repro.environments.building.dockerfile import stages
from repro.environments.building.images import image_stack
from repro.environments.building.mounted import mounted_stack
from repro.environments.building.stack import Stack
from repro.environments.locking.locks import read_lock
from repro.environments.store import cache, context, engine, ssh
from repro.errors import Unavailable
from repro.files import cache_folder
from repro.model.backends import DOCKER
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock
from repro.model.machine import Machine
from repro.model.matrix import Limits
from repro.progress import Progress

_STDERR = 2
OWNER, SESSION = engine.OWNER, "repro.backend"
_UNIX_SOCKET = "http+docker://localhost"


class AttachedContainer:
    def __init__(self, api: Any, identity: str, launch: Launch) -> None:
        self.places = places_for(launch)
        self._api, self._identity = api, identity
        self._attachment = api.attach_socket(identity, params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        self._socket: socket.socket = getattr(self._attachment, "_sock", self._attachment)
        self._errors = b""

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self, timeout: float) -> bytes:
        self._socket.settimeout(timeout)
        while len(header := self._read(8)) == 8:
            stream, length = struct.unpack(">BxxxL", header)
            if stream == _STDERR:
                self._errors = (self._errors + self._read(length))[-4000:]
            elif length:
                return self._read(length)
        return b""

    def _read(self, length: int) -> bytes:
        data = b""
        with suppress(ConnectionError):
            while len(data) < length and (chunk := self._socket.recv(length - len(data))):
                data += chunk
        return data

    def stderr_tail(self) -> str:
        # An engine that is shutting down stops its containers first, and answers for a moment longer.
        time.sleep(1)
        with engine.engine_faults():
            self._api.ping()
        return self._errors.decode(errors="replace")

    def close_input(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.close_input()
        self._attachment.close()
        self._socket.close()
        with suppress(NotFound, DockerException, OSError):
            self._api.kill(self._identity)


def sees_our_files(client: engine.Client, runner: DockerRunner, image: str) -> bool:
    """An engine refuses to create a container that mounts a folder which it cannot find."""
    with cache.lease([]) as folder, engine.engine_faults():
        try:
            identity = runner.create(sandbox_arguments(Container(image, ["unused"], {"/folder": folder}), []))
        except APIError as error:
            if error.is_client_error() or str(folder) in str(error.explanation):
                return False
            raise
        engine.remove_container(client, identity)
    return True


def describe_engine(runner: DockerRunner, image: str, info: dict[str, Any]) -> Machine:
    """The engine's machine, as a container of `image` sees it."""

    def ask_driver(arguments: list[str]) -> str | None:
        answers = (runner.attempt(Container(image, ["nvidia-smi"]), arguments, way) for way in requests_for([]))
        return next((said for status, said in answers if status == 0), None)

    _, processors = runner.attempt(Container(image, ["cat"]), ["/proc/cpuinfo"], None)
    return Machine(
        os=f"{info['OperatingSystem']} ({info['Architecture']})",
        cpu=processor_from(processors) or info["Architecture"],
        cores=info["NCPU"],
        memory=info["MemTotal"],
        gpus=visible_cards(cards_from(ask_driver)),
    )


class Volumes:
    """Copies of this machine's files in the engine. Each is sent once, and lasts until `close`."""

    def __init__(self, client: engine.Client, runner: DockerRunner, image: str, labels: dict[str, str]) -> None:
        self._client, self._runner, self._image, self._labels = client, runner, image, labels
        self._names: dict[Path, str] = {}
        self._guard = threading.Lock()

    def mount(self, place: str, path: Path, read_only: bool) -> Mount:
        """A volume is a folder, so that of a file is mounted where the file's folder would be."""
        with self._guard:
            if path not in self._names:
                name = self._client.api.create_volume(labels=self._labels)["Name"]
                self._send(path, name, read_only)
                self._names[path] = name
        target = str(PurePosixPath(place).parent) if path.is_file() else place
        return Mount(target, self._names[path], "volume", read_only=read_only, no_copy=True)

    def _send(self, path: Path, volume: str, read_only: bool) -> None:
        mounts = {"mounts": [Mount("/volume", volume, "volume")], "read_only": False}
        holder = self._runner.create(sandbox_arguments(Container(self._image, ["unused"]), [], host_config=mounts))
        try:
            if not read_only:
                archive: Any = _folder_owned_by("volume", container_user(self._runner.security))
            elif path.is_file():
                status = path.stat()
                file = context.Member(f"volume/{path.name}", str(path), status, int(status.st_mtime))
                archive = context.stream({}, [file], lambda size: None)
            else:
                archive = context.stream({}, context.members(path, lambda name: f"volume/{name}"), lambda size: None)
            self._client.api.put_archive(holder, "/", archive)
        finally:
            engine.remove_container(self._client, holder)

    def close(self) -> None:
        with suppress(DockerException, OSError):
            wanted = {"label": [f"{name}={value}" for name, value in self._labels.items()]}
            for volume in self._client.api.volumes(filters=wanted)["Volumes"] or []:
                self._client.api.remove_volume(volume["Name"])


def _folder_owned_by(name: str, user: User) -> bytes:
    header = tarfile.TarInfo(name)
    header.type, header.mode, header.uid, header.gid = tarfile.DIRTYPE, 0o755, user.uid, user.gid
    return header.tobuf() + bytes(2 * tarfile.BLOCKSIZE)


class DockerBackend:
    name, kind = DOCKER.name, DOCKER

    def __init__(self, progress: Progress, *, offline: bool = False) -> None:
        self._progress, self._offline = progress, offline
        self._client = engine.connect()
        self.remote = self._client.api.base_url != _UNIX_SOCKET or ssh.engine_address() is not None
        self._labels = engine.owner_label() | {SESSION: uuid.uuid4().hex}
        self._runner = DockerRunner(self._client, self._labels, progress, offline=offline)
        self._gpu_requests: dict[tuple[object, ...], GpuRequest] = {}
        self._guard = threading.Lock()
        self._exit = ExitStack()
        self._info, self._data = self._runner.info, ReadableData(container_user(self._runner.security), progress)
        self._exit.callback(self._data.close)
        with engine.engine_faults():
            engine.remove_abandoned(self._client)

    @staticmethod
    def available() -> bool:
        """Whoever names another machine must hear that it fails, and not get this one in its place."""
        return ssh.engine_address() is not None or engine.engine_answers()

    def version(self) -> str:
        return str(self._info["ServerVersion"])

    @contextmanager
    def build(self, spec: EnvironmentSpec, lock: Lock | None, *, complete: bool = False) -> Iterator[Stack]:
        if spec.interpreter and self._volumes():
            reason = f"The Docker engine cannot see this machine's files, so it cannot run {spec.interpreter}."
            raise Unavailable(reason, "Pin `python:` and `torch:`, or remove `sandbox:`.")
        with ExitStack() as held:
            stack = None
            if spec.interpreter or (not complete and self._can_mount(spec)):
                mounted = mounted_stack(self._runner, spec, lock, self._progress, offline=self._offline)
                try:
                    stack = held.enter_context(mounted)
                except Unavailable:
                    if not (self._offline and self._has_complete_image(lock)):
                        raise
            if stack is None:
                assert lock, "a pinned environment is built from its lock"
                stack = image_stack(self._client, lock, self._progress, offline=self._offline)
            yield stack

    def _can_mount(self, spec: EnvironmentSpec) -> bool:
        if spec.image:
            return False
        # Under these, what a build wrote would belong to a user that this one cannot act for.
        if spec.sources and {"name=rootless", "name=userns"} & set(self._runner.security):
            return False
        return not self._volumes() and not os.statvfs(cache_folder()).f_flag & os.ST_NOEXEC

    def _has_complete_image(self, lock: Lock | None) -> bool:
        with engine.engine_faults():
            return bool(lock and lock.spec.pinned and engine.inspect_image(self._client, stages(lock)[-1].tag))

    def _volumes(self) -> Volumes | None:
        """None where the engine can mount this machine's files."""
        with self._guard:
            return self._found_volumes

    @cached_property
    def _found_volumes(self) -> Volumes | None:
        with roots.bare_root({}, self._progress) as root:
            image = self._runner.image_of_root(root)
        if sees_our_files(self._client, self._runner, image):
            return None
        volumes = Volumes(self._client, self._runner, image, self._labels)
        self._exit.callback(volumes.close)
        return volumes

    def machine(self) -> Machine:
        return self._machine

    @cached_property
    def _machine(self) -> Machine:
        here = describe_machine()
        if not self.remote and (here.gpus or not has_nvidia_runtime(self._info)):
            return here
        system = read_lock(min(bundled("images").glob("*.lock.json"))).system
        try:
            with roots.system_root(system, self._progress, offline=self._offline) as root:
                return describe_engine(self._runner, self._runner.image_of_root(root), self._info)
        except Unavailable as error:
            self._progress.note(f"The engine's machine is taken to be like this one: {error.reason}")
            return here

    def unenforced(self, limits: Limits) -> list[str]:
        """An engine without the cgroup for a limit, such as a rootless one, drops it with only a warning."""
        supported = {"memory": "MemoryLimit", "processes": "PidsLimit"}
        return [name for name, key in supported.items() if self._info.get(key) is False]

    def gives_gpus(self) -> bool:
        return bool(self._machine.gpus) if self.remote else has_nvidia_runtime(self._info)

    def launch(self, launch: Launch) -> AttachedContainer:
        volumes, gpus = self._volumes(), self._gpu_request(launch) if launch.gpus else None
        launch = launch if volumes else self._data.given(launch)
        with engine.engine_faults():
            mount = volumes.mount if volumes else bind
            arguments = container_arguments(launch, readable_guest(), self._info["MemTotal"], mount, gpus)
            identity = self._runner.create(arguments)
            container = AttachedContainer(self._client.api, identity, launch)
            try:
                self._client.api.start(identity)
            except BaseException:
                container.close()
                raise
        return container

    def _gpu_request(self, launch: Launch) -> GpuRequest:
        stack, cards = launch.stack, [gpu.uuid for gpu in launch.gpus]
        container = containers.Container(str(stack.image), stack.python, stack.mounts, env=stack.env)

        def problem_with(request: GpuRequest) -> str | None:
            status, said = self._runner.attempt(container, ["-c", HAS_A_CARD], request)
            return said[-400:] if status else None

        if (key := (launch.pinned, *cards)) not in self._gpu_requests:
            self._gpu_requests[key] = first_that_works(requests_for(cards, has_driver=not launch.pinned), problem_with)
        return self._gpu_requests[key]

    def close(self) -> None:
        with suppress(DockerException, OSError):
            mine = {"label": f"{SESSION}={self._labels[SESSION]}"}
            deadline = time.monotonic() + 30
            while (left := self._client.api.containers(all=True, filters=mine)) and time.monotonic() < deadline:
                for container in left:
                    engine.remove_container(self._client, container["Id"])
                time.sleep(0.05)
        self._exit.close()
        self._client.close()
