"""Whether an environment's images and its torch exist, asked in seconds and without building anything."""

from contextlib import closing
from dataclasses import dataclass, field

from repro.environments.registries.channels import Channels, Unsolvable
from repro.environments.registries.torch_builds import matching_builds
from repro.environments.store import engine
from repro.errors import MachineFailure, Unavailable
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock

WITHOUT_NVIDIA_IMAGES = (
    "NVIDIA deletes the images of old CUDA releases. In their place, take nvcc from NVIDIA's conda channel, or make an "
    "image with images/debian-nvcc.sh: see 'CUDA 11 and earlier' in docs/environments.md."
)
REGISTRY_SECONDS = 10
_REFUSED = (401, 403, 404)
"""A registry answers for a repository that it lacks as it does for one that is private."""


@dataclass
class Availability:
    spec: EnvironmentSpec
    """With `torch_from`, if its torch turns out to be PyPI's."""
    missing: Unavailable | None = None
    unchecked: list[str] = field(default_factory=list)
    """What could not be asked. It may well be there."""


def check_availability(spec: EnvironmentSpec, lock: Lock | None, *, offline: bool = False) -> Availability:
    found = Availability(spec)
    try:
        if spec.cuda and not spec.builds_torch:
            _check_torch(found, lock, offline)
        for name in [] if offline else spec.named_images():
            _check_image(found, name, lock.images.get(name, name) if lock else name)
    except Unavailable as error:
        found.missing = error
    return found


def _check_torch(found: Availability, lock: Lock | None, offline: bool) -> None:
    spec, wheel = found.spec, False
    if lock:
        wheel = any(package.name == "torch" for package in lock.pip)
    elif not offline:
        try:
            wheel = all(build.wheel_version for build in matching_builds(spec, Channels(spec.channels)))
        except Unsolvable:
            raise
        except Unavailable as error:
            found.unchecked.append(f"Its torch could not be looked up. {error.reason}")
    if wheel and not spec.index:
        found.spec = spec.model_copy(update={"torch_from": "pypi"})


def _check_image(found: Availability, name: str, pinned: str) -> None:
    try:
        with closing(engine.connect(REGISTRY_SECONDS)) as client, engine.engine_faults():
            if engine.inspect_image(client, engine.checked_reference(pinned)):
                return
            if pinned.startswith("sha256:"):
                raise _gone(name, "it was locked where it was built, in no registry")
            _ask_registry(client, name, pinned)
    except MachineFailure as error:
        found.unchecked.append(f"The image {name} could not be looked up. {error.reason}")


def _ask_registry(client: engine.Client, name: str, pinned: str) -> None:
    import docker

    try:
        client.api.inspect_distribution(pinned)
    except docker.errors.APIError as error:
        if error.status_code in _REFUSED or "manifest unknown" in str(error.explanation):
            raise _gone(name, str(error.explanation).strip()) from error
        raise


def _gone(name: str, why: str) -> Unavailable:
    remedy = "Check its name and `docker login`, or load it with `docker load`."
    return _with_other_routes(name, Unavailable(f"The image {name} is not here, and cannot be pulled: {why}.", remedy))


def _with_other_routes(name: str, error: Unavailable) -> Unavailable:
    return Unavailable(error.reason, f"{error.remedy} {WITHOUT_NVIDIA_IMAGES}") if "nvidia/cuda" in name else error


def image_digest(name: str, *, offline: bool, refresh: bool) -> str:
    try:
        return engine.pin_image(name, offline=offline, refresh=refresh)
    except Unavailable as error:
        raise _with_other_routes(name, error) from error
