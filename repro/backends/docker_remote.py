"""An engine that cannot see this machine's files: another machine's, or the one that runs this container."""

import tarfile
import threading
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from docker.errors import APIError, DockerException
from docker.types import Mount

from repro.backends.containers import User, container_user
from repro.backends.docker_gpus import requests_for
from repro.backends.docker_runner import DockerRunner
from repro.backends.machine import cards_from, processor_from, visible_cards
from repro.backends.sandbox import sandbox_arguments
from repro.environments.building.containers import Container
from repro.environments.store import cache, context, engine
from repro.model.machine import Machine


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
