"""Build and push the images that Batch jobs run in. Each is named by its inputs, so none is built twice."""

import base64
import io
import re
import tarfile
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from importlib.metadata import requires
from pathlib import Path
from typing import Any

import jinja2
from docker.errors import APIError

import repro
from repro.bundled import bundled
from repro.environments.building.dockerfile import PREFIX, stages
from repro.environments.building.images import image_stack
from repro.environments.locking.locks import obtain_lock
from repro.environments.store import cache, engine
from repro.errors import MachineFailure, Unavailable
from repro.model.base import digest
from repro.model.environment import EnvironmentSpec
from repro.model.jobs import JobImage, Submission
from repro.model.lock import Lock
from repro.model.run import Obstacle
from repro.progress import Progress
from repro.remote.cloud.aws.api import Service
from repro.remote.cloud.job_environments import wanted

PYTHON = "3.12"
DISTRIBUTION = "torch-repro"
_ECR = re.compile(r"\d{12}\.dkr\.ecr\.([a-z0-9-]+)\.amazonaws\.com(\.cn)?/")


def runtime_spec() -> EnvironmentSpec:
    return EnvironmentSpec(python=PYTHON, packages=["git", "ca-certificates"], pip=sorted(_dependencies()))


def _dependencies() -> list[str]:
    """The metadata of an editable installation is as old as the installation, so a checkout's own list comes first."""
    path = Path(repro.__file__).parents[1] / "pyproject.toml"
    project = tomllib.loads(path.read_text("utf-8")).get("project", {}) if path.is_file() else {}
    if project.get("name") == DISTRIBUTION:
        return list(project["dependencies"])
    return [requirement for requirement in requires(DISTRIBUTION) or [] if "extra ==" not in requirement]


def package_files() -> dict[str, bytes]:
    """This very package, so that jobs run the submitter's release."""
    root = Path(repro.__file__).parent
    paths = [path.relative_to(root) for path in sorted(root.rglob("*")) if path.is_file()]
    kept = [path for path in paths if not {"__pycache__", "_bundled"} & set(path.parts)]
    return {f"repro/{path.as_posix()}": (root / path).read_bytes() for path in kept}


def login_for(repository: str) -> dict[str, str] | None:
    """For ECR. Any other registry is left to `docker login`."""
    if not (ecr := _ECR.match(repository)):
        return None
    token = Service("ecr", ecr[1]).call("get_authorization_token")["authorizationData"][0]["authorizationToken"]
    username, _, password = base64.b64decode(token).decode().partition(":")
    return {"username": username, "password": password}


def push_images(repository: str, submission: Submission, locks: Mapping[str, Lock], progress: Progress) -> Submission:
    """The submission, with the images of its jobs."""
    try:
        client = engine.connect()
    except MachineFailure as error:
        raise MachineFailure(error.reason, "Start Docker: it builds the image that Batch jobs run in.") from error
    images: dict[str, JobImage] = {}
    obstacles = list(submission.obstacles)
    with closing(client), engine.engine_faults(), cache.exclusive(f"runner/{digest(repository)[:16]}", progress):
        builder = _RunnerImages(client, repository, progress)
        runner = builder.runner()
        for name, spec in wanted(submission).items():
            try:
                for named in spec.named_images():
                    locked = locks[name].images[named] if name in locks else None
                    if named not in images:
                        pinned = locked or engine.pin_image(named)
                        images[named] = JobImage(address=builder.inside(pinned), digest=pinned)
                    if locked not in (None, images[named].digest):
                        reason = f"Its lock pins {named} to another digest than the rest of this run has."
                        raise Unavailable(reason, "Lock them together with `repro lock --refresh`.")
            except Unavailable as error:
                progress.note(f"{name} is unavailable: {error.reason}")
                obstacles.append(Obstacle(environment=name, reason=f"{name}: {error.reason}", remedy=error.remedy))
    return submission.model_copy(update={"runner": runner, "images": images, "obstacles": obstacles})


class _RunnerImages:
    def __init__(self, client: engine.Client, repository: str, progress: Progress) -> None:
        self._client, self._repository, self._progress = client, repository, progress
        self._login = login_for(repository)
        template = bundled("images/runner.Dockerfile.j2").read_text()
        macros: Any = jinja2.Environment(trim_blocks=True).from_string(template).module
        self._macros = macros
        self._lock = obtain_lock("the runner", runtime_spec(), None, progress)
        text = self._macros.runner(stages(self._lock)[-1].tag, PREFIX, PYTHON)
        self._files = package_files() | {"Dockerfile": text.encode()}

    def runner(self) -> str:
        return self._pushed("runner", self._files, self._build_runner)

    def inside(self, image: str) -> str:
        runner = self._address("runner", self._files)
        files = {"Dockerfile": self._macros.inside(image, runner, PREFIX), "tools/git": self._macros.git()}
        context = {name: text.encode() for name, text in files.items()}

        def build(address: str) -> None:
            engine.have_image(self._client, image, self._progress)
            self._build_runner(runner)
            self._build(address, context)
            engine.remove_image(runner, self._client)

        return self._pushed("inside", context, build)

    def _address(self, kind: str, files: Mapping[str, bytes]) -> str:
        return f"{self._repository}:{kind}-{digest({name: content.hex() for name, content in files.items()})[:20]}"

    def _pushed(self, kind: str, files: Mapping[str, bytes], build: Callable[[str], None]) -> str:
        address = self._address(kind, files)
        if not self._in_registry(address):
            build(address)
            with self._progress.task(f"Pushing the {kind} image"):
                problem = _first_error(
                    self._client.api.push(address, auth_config=self._login, stream=True, decode=True)
                )
            engine.remove_image(address, self._client)
            if problem:
                raise MachineFailure(f"{address} could not be pushed: {problem}", "Check your rights, and try again.")
        return address

    def _in_registry(self, address: str) -> bool:
        try:
            self._client.api.inspect_distribution(address, auth_config=self._login)
        except APIError:
            return False
        return True

    def _build_runner(self, address: str) -> None:
        if not engine.inspect_image(self._client, address):
            image_stack(self._client, self._lock, self._progress)
            self._build(address, self._files)

    def _build(self, address: str, files: Mapping[str, bytes]) -> None:
        context = io.BytesIO()
        with tarfile.open(fileobj=context, mode="w") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(content), 0o755
                archive.addfile(member, io.BytesIO(content))
        context.seek(0)
        with self._progress.task("Adding repro to the image"):
            # Without the cache, no two builds share a step that one of them then removes.
            events = self._client.api.build(
                fileobj=context,
                custom_context=True,
                tag=address,
                network_mode="none",
                forcerm=True,
                nocache=True,
                decode=True,
            )
            if problem := _first_error(events):
                raise Unavailable(f"The image of its job did not build: {problem}", "Check the image, and try again.")


def _first_error(events: Iterable[dict[str, Any]]) -> str | None:
    errors = [event["error"] for event in events if "error" in event]
    return errors[0] if errors else None
