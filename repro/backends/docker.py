"""Workers in Docker containers: one container for each environment in each round."""

import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

from docker.errors import DockerException

from repro.backends.base import Launch
from repro.backends.containers import ReadableData, container_user, readable_guest
from repro.backends.docker_channel import AttachedContainer
from repro.backends.docker_gpus import HAS_A_CARD, GpuRequest, first_that_works, has_nvidia_runtime, requests_for
from repro.backends.docker_remote import Volumes, describe_engine, sees_our_files
from repro.backends.docker_runner import DockerRunner
from repro.backends.machine import describe_machine
from repro.backends.sandbox import bind, container_arguments
from repro.bundled import bundled
from repro.environments.building import containers, roots
from repro.environments.building.dockerfile import stages
from repro.environments.building.images import image_stack
from repro.environments.building.mounted import mounted_stack
from repro.environments.building.stack import Stack
from repro.environments.locking.locks import read_lock
from repro.environments.store import engine
from repro.errors import Unavailable
from repro.files import cache_folder
from repro.model.backends import DOCKER
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock
from repro.model.machine import Machine
from repro.model.matrix import Limits
from repro.progress import Progress

OWNER, SESSION = engine.OWNER, "repro.backend"
_UNIX_SOCKET = "http+docker://localhost"


class DockerBackend:
    name, kind = DOCKER.name, DOCKER

    def __init__(self, progress: Progress, *, offline: bool = False) -> None:
        self._progress, self._offline = progress, offline
        self._client = engine.connect()
        self.remote = self._client.api.base_url != _UNIX_SOCKET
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
        return engine.engine_answers()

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
