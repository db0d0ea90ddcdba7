"""The Docker engine: connecting to it, and the images that it holds."""

import os
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from repro.cancellation import on_cancel
from repro.environments.store import cache, ssh
from repro.errors import MachineFailure, Unavailable
from repro.files import cache_folder
from repro.model.base import digest
from repro.progress import Progress

Client = Any
"""A `docker.DockerClient`. The SDK has no types, and is imported only where it is used."""

REPOSITORY = "repro-env"
CACHE_LABEL = "repro.cache"
CHECK_LABEL = "repro.check"
OWNER = "repro.worker"
START_DOCKER = "Start Docker, or use --backend local."
PATIENT_SECONDS = 600
_REFERENCE = re.compile(r"[A-Za-z0-9][\w.:/@-]*", re.ASCII)
_PINNED = re.compile(r"(.+@)?sha256:[0-9a-f]{64}")


def connect(timeout: int = PATIENT_SECONDS) -> Client:
    try:
        import docker
    except ImportError as error:
        raise MachineFailure(
            "The Python package docker is not installed.", "Install it, or use --backend local."
        ) from error
    try:
        address = ssh.engine_address()
        connected = partial(docker.DockerClient, ssh.relay(address)) if address else docker.from_env
        client = connected(timeout=min(timeout, 20), max_pool_size=32)
        client.ping()
    except (docker.errors.DockerException, OSError) as error:
        raise MachineFailure(f"No Docker engine answers: {error}", START_DOCKER) from error
    client.api.timeout = timeout
    if address:
        # The SDK keeps connections apart by URL, and each new one would start an ssh.
        adapter = client.api.get_adapter(client.api.base_url)
        pool = adapter.get_connection(client.api.base_url)
        adapter.get_connection = lambda url, proxies=None: pool
    # The SDK would send every stored credential with each build. None is needed, since images are pulled beforehand.
    client.api._set_auth_headers = lambda headers: None
    return client


def _credentials(name: str) -> dict[str, str]:
    """Those for the image's registry. Where the helper that stores them is missing, a public image still needs none."""
    import docker

    with suppress(docker.errors.DockerException, docker.credentials.StoreError):
        registry = docker.auth.resolve_repository_name(docker.utils.parse_repository_tag(name)[0])[0]
        return dict(docker.auth.load_config().resolve_authconfig(registry) or {})
    return {}


def engine_answers() -> bool:
    try:
        connect(timeout=10).close()
    except MachineFailure:
        return False
    return True


@contextmanager
def engine_faults() -> Iterator[None]:
    import docker
    import requests
    import urllib3

    try:
        with cache.disk_faults():
            yield
    except docker.errors.APIError as error:
        raise MachineFailure(f"The Docker engine failed: {error.explanation or error}", START_DOCKER) from error
    except (
        docker.errors.DockerException,
        requests.RequestException,
        urllib3.exceptions.HTTPError,
        ConnectionError,
    ) as error:
        raise MachineFailure(f"The Docker engine went away: {error}", START_DOCKER) from error


@contextmanager
def cancellable(client: Client) -> Iterator[None]:
    """Cancelling closes the replies that this thread is reading. The engine then stops that build or that wait."""
    from docker.types import CancellableStream

    streams, thread = [], threading.get_ident()

    def remember(reply: Any, **options: Any) -> None:
        if threading.get_ident() == thread and options["stream"]:
            streams.append(CancellableStream(None, reply))

    client.api.hooks["response"].append(remember)
    try:
        with on_cancel(lambda: [stream.close() for stream in streams]):
            yield
    finally:
        client.api.hooks["response"].remove(remember)


def cache_label() -> str:
    """Images are labelled with the cache that built them, and only that cache removes them."""
    return digest(str(cache_folder()))[:12]


def owner_label() -> dict[str, str]:
    return {OWNER: f"{socket.gethostname()}:{os.getpid()}"}


def remove_container(client: Client, identity: str) -> None:
    import docker

    with suppress(docker.errors.APIError):  # The engine may be removing it already.
        client.api.remove_container(identity, force=True, v=True)


def remove_abandoned(client: Client) -> None:
    """What a killed run left that does not remove itself: volumes, checks, and containers that never started."""
    import docker

    for container in client.api.containers(all=True, filters={"label": OWNER, "status": ["created", "exited"]}):
        if _is_abandoned(container):
            remove_container(client, container["Id"])
    for volume in filter(_is_abandoned, client.api.volumes(filters={"label": OWNER})["Volumes"] or []):
        with suppress(docker.errors.APIError):
            client.api.remove_volume(volume["Name"])


def _is_abandoned(listed: dict[str, Any]) -> bool:
    host, _, pid = listed["Labels"][OWNER].rpartition(":")
    return bool(host == socket.gethostname() and not Path("/proc", pid).exists())


def inspect_image(client: Client, name: str) -> dict[str, Any] | None:
    import docker

    try:
        return dict(client.api.inspect_image(name))
    except docker.errors.NotFound:
        return None


def checked_reference(name: str) -> str:
    if not _REFERENCE.fullmatch(name):
        raise Unavailable(f"{name!r} is not the name of an image.", "Write it like registry.example/pytorch:22.09.")
    return name


def pin_image(name: str, *, offline: bool = False, refresh: bool = False) -> str:
    """The digest that `name` has now, without pulling it; or the id of an image that no registry has."""
    if _PINNED.fullmatch(checked_reference(name)):
        return name
    try:
        client = connect()
    except MachineFailure as error:
        raise Unavailable(
            f"The image {name} cannot be pinned, because no Docker engine answers.",
            "Start Docker, or write the image with its digest: NAME@sha256:...",
        ) from error
    import docker

    repository = docker.utils.parse_repository_tag(name)[0]
    with engine_faults():
        local = inspect_image(client, name)
        known = [pin for pin in (local or {}).get("RepoDigests") or [] if pin.partition("@")[0] == repository]
        if local and (offline or not (refresh and known)):
            return str(known[0] if known else local["Id"])
        if offline:
            raise _absent(name, "this run is offline")
        try:
            found = client.api.inspect_distribution(name, auth_config=_credentials(name))
            return f"{repository}@{found['Descriptor']['digest']}"
        except docker.errors.APIError as error:
            raise _absent(name, error.explanation) from error


def have_image(client: Client, pinned: str, progress: Progress, *, offline: bool = False) -> None:
    """Pull a pinned image, unless the engine holds it."""
    import docker

    if inspect_image(client, checked_reference(pinned)):
        return
    if offline or pinned.startswith("sha256:"):
        raise _absent(pinned, "this run is offline" if offline else "it was locked where it was built, in no registry")
    with progress.task(f"Pulling {pinned.partition('@')[0]}"), cancellable(client):
        try:
            events = client.api.pull(pinned, stream=True, decode=True, auth_config=_credentials(pinned))
            problems = [event["error"] for event in events if "error" in event]
        except docker.errors.APIError as error:
            problems = [error.explanation]
    if problems:
        raise _absent(pinned, problems[0])


def _absent(name: str, why: str) -> Unavailable:
    return Unavailable(
        f"The image {name} is not here, and cannot be pulled: {why}.",
        "Check its name and `docker login`, or load it with `docker load`.",
    )


def remove_image(name: str | None, client: Client = None) -> bool:
    """Whether the image is now gone. One that a container uses stays."""
    if name is None:
        return True
    try:
        client = client or connect()
        with engine_faults():
            if inspect_image(client, name):
                client.api.remove_image(name)
    except MachineFailure:
        return False
    return True
