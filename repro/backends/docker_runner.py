"""Small images in a Docker engine, and programs that run to their end in them."""

import io
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from docker.errors import APIError, DockerException
from docker.utils.socket import STDERR, frames_iter

from repro.backends.docker_gpus import GpuRequest
from repro.backends.sandbox import for_engine, sandbox_arguments
from repro.cancellation import on_cancel
from repro.environments.building.containers import Container
from repro.environments.store import cache, context, engine
from repro.progress import Progress

DID_NOT_START = 127
_UNTIL_INPUT_CLOSES = 'exec 3<&0; "$@" </dev/null 3<&- & job=$!; (read -r line <&3; kill -9 $job) & wait $job'
"""The engine closes a container's input when this process dies, and a build then ends with it."""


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
