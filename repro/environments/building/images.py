"""Build a lock to an image. Nothing from the lock runs on this machine outside a container."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from repro.bundled import GUEST
from repro.environments.building import prefix, wheels
from repro.environments.building.containment import listed_paths
from repro.environments.building.dockerfile import (
    PREFIX,
    SOURCES,
    TOOLCHAIN,
    Stage,
    pinned_image,
    python_command,
    stages,
)
from repro.environments.building.stack import (
    FACTS_SECONDS,
    BuildFailure,
    Stack,
    check_pins,
    facts_arguments,
    read_facts,
    required_modules,
)
from repro.environments.store import cache, context, engine
from repro.environments.store.engine import Client
from repro.environments.store.eviction import cache_limit, make_room, shrink
from repro.errors import MachineFailure, Unavailable
from repro.model.environment import Facts
from repro.model.lock import Lock
from repro.progress import Progress

COPIES_IN_ENGINE = 3
"""While it builds, the engine holds the context, a container and the layer."""
SHARED_FILE_BYTES = 4 * 2**20
UNUSED_LOCALES = f"{context.SYSROOT}usr/lib64/locale/locale-archive.tmpl"
_STEP_DONE = re.compile(r" ---> ([0-9a-f]{12})\n")


def image_stack(client: Client, lock: Lock, progress: Progress, *, offline: bool = False) -> Stack:
    """The lock's image, built unless the engine holds it, and safe from eviction until this process ends."""
    python = python_command(lock, len(lock.sources))
    with engine.engine_faults():
        if lock.spec.image and not lock.sources:
            image = pinned_image(lock, lock.spec.image)
            engine.have_image(client, image, progress, offline=offline)
            return Stack(python, _ask(client, image, python, []), image=image)
        if not lock.spec.image:
            prefix.require_platform(lock)
        planned = stages(lock)
        for stage in planned:
            cache.hold(_entry(stage))
        if not engine.inspect_image(client, planned[-1].tag):
            for stage in planned:  # An image that is gone is found before anything is built.
                if stage.pulls and not engine.inspect_image(client, stage.tag):
                    engine.have_image(client, stage.pulls, progress, offline=offline)
        marker = _Builder(client, lock, progress, offline).have(planned[-1])
    return Stack(python, check_pins(lock.spec, Facts(**marker["facts"])), image=planned[-1].tag)


def _entry(stage: Stage) -> str:
    return "images/" + stage.tag.partition(":")[2]


def _is_ours(image: dict[str, Any]) -> bool:
    return (image["Config"].get("Labels") or {}).get(engine.CACHE_LABEL) == engine.cache_label()


class _Builder:
    def __init__(self, client: Client, lock: Lock, progress: Progress, offline: bool) -> None:
        self._client, self._lock, self._progress, self._offline = client, lock, progress, offline

    def have(self, stage: Stage) -> cache.Marker:
        """A stage gets its tag only once it is built and checked, so a tag is never half an image."""
        entry = _entry(stage)
        with cache.exclusive(entry, self._progress):
            image, marker = engine.inspect_image(self._client, stage.tag), cache.read_marker(entry)
            if image and marker and marker["id"] == image["Id"]:
                cache.touch(cache.marker_of(entry))
                return marker
            if image:
                return self._record(stage, image["Id"], self._check(stage, image["Id"]))
            for parent in stage.parents:
                self.have(parent)
            if stage.pulls:
                engine.have_image(self._client, stage.pulls, self._progress, offline=self._offline)
            steps: list[str] = []
            try:
                with engine.cancellable(self._client):
                    built = self._build(stage, steps)
                facts = self._check(stage, built)
                self._client.api.tag(built, *stage.tag.split(":"))
            except BaseException:
                if steps:
                    self._discard(steps[-1])
                raise
            marker = self._record(stage, stage.tag, facts)
        shrink(cache_limit())
        return marker

    def _discard(self, step: str) -> None:
        """Remove the steps of a failed build. The last may be the image that it started from, which stays."""
        with suppress(MachineFailure), engine.engine_faults():
            image = engine.inspect_image(self._client, step)
            if image and _is_ours(image) and not (image["RepoTags"] or image["RepoDigests"]):
                engine.remove_image(step, self._client)

    def _check(self, stage: Stage, image: str) -> Facts | None:
        if stage.kind not in ("environment", "final"):
            return None
        final = stage.kind == "final"
        python = python_command(self._lock, len(self._lock.sources) if final else 0)
        modules = required_modules(self._lock.spec) if final else []
        with self._progress.task("Checking the image"):
            return _ask(self._client, image, python, modules, [f"--built={SOURCES}"] if final else [])

    def _record(self, stage: Stage, name: str, facts: Facts | None) -> cache.Marker:
        image = self._client.api.inspect_image(name)
        start = stage.pulls or (stage.parents[0].tag if stage.parents else None)
        below = (engine.inspect_image(self._client, start) or {}).get("Size", 0) if start else 0
        ours = _is_ours(image)
        return cache.write_marker(
            _entry(stage),
            max(image["Size"] - below, 0) if ours else 0,
            id=image["Id"],
            tag=stage.tag if ours else None,
            needs=[_entry(parent) for parent in stage.parents[:1]],
            facts=facts and facts.model_dump(),
        )

    def _build(self, stage: Stage, steps: list[str]) -> str:
        """The id of the built image. The image of each step is added to `steps` as it is made."""
        lock = self._lock
        wheels_needed = [f"downloads/{wheel.sha256}" for source in lock.sources for wheel in source.build_wheels]
        with cache.lease([*wheels_needed, *prefix.package_entries(lock.toolchain)]) as scratch:
            tree = self._gather(stage, scratch)
            size = sum(member.status.st_size for member in tree)
            make_room(size, COPIES_IN_ENGINE * size)
            texts = {"Dockerfile": stage.text, "activate.sh": (GUEST / "activate.sh").read_text()}
            title = f"Building {stage.source.name if stage.source else f'the {stage.kind} image'}"
            with self._progress.task(f"{title}: sending", size, "bytes") as advance:
                events = self._client.api.build(
                    fileobj=context.stream(texts, tree, advance),
                    custom_context=True,
                    buildargs={"CACHE": engine.cache_label()} if "ARG CACHE" in stage.text else None,
                    network_mode="none",
                    nocache=True,
                    forcerm=True,
                    decode=True,
                    use_config_proxy=False,
                )
        log: list[str] = []
        built: str | None = None
        with self._progress.task(title, len(re.findall(r"^[A-Z]+ ", stage.text, re.MULTILINE))) as advance:
            for event in events:
                if "error" in event:
                    with cache.disk_faults():
                        raise _failure(stage, "".join(log), event["error"])
                said = event.get("stream", "")
                built = event.get("aux", {}).get("ID", built)  # Not from the text, where a build prints what it likes.
                if done := _STEP_DONE.fullmatch(said):
                    steps.append(done[1])
                    advance(1)
                else:
                    log.append(said)
        if built is None:
            raise MachineFailure("The Docker engine went away in the middle of a build.", engine.START_DOCKER)
        return built

    def _gather(self, stage: Stage, folder: Path) -> list[context.Member]:
        """Install what the stage copies in, as if at its place in the image."""
        lock, progress, offline = self._lock, self._progress, self._offline
        if stage.source:
            wheels.lay_out(stage.source, folder / "build", f"{PREFIX}/bin/python", progress, offline=offline)
        elif stage.kind == "toolchain" and not stage.pulls:
            prefix.install(lock.toolchain, [], folder / "toolchain", progress, offline=offline, runs_at=TOOLCHAIN)
            _slim(lock, folder / "toolchain")
        elif stage.kind == "environment" and not lock.spec.image:
            prefix.install(lock.installed, lock.pip, folder / "env", progress, offline=offline, runs_at=PREFIX)
            if lock.system:
                prefix.install(lock.system, [], folder / "system", progress, offline=offline, runs_at="/opt/system")
        tree = context.members(folder, lambda path: None if path.partition("/")[0] == "system" else path)
        return tree + context.members(folder / "system", context.system_name)


def _slim(lock: Lock, toolchain: Path) -> None:
    """Drop glibc's 200 MB of locales, and link to the CUDA libraries that the environment already has."""
    if (locales := toolchain / UNUSED_LOCALES).resolve().is_relative_to(toolchain.resolve()):
        locales.unlink(missing_ok=True)
    for package in lock.toolchain:
        if package in lock.conda and package.name.startswith(("libcu", "libnv", "cuda-nvrtc")):
            for path in listed_paths(prefix.unpacked(package)):
                if os.path.lexists(file := toolchain / path) and file.lstat().st_size > SHARED_FILE_BYTES:
                    file.unlink()
                    file.symlink_to(f"{PREFIX}/{path}")


def _failure(stage: Stage, log: str, error: str) -> Unavailable:
    log = re.sub(r"\x1b\[\d*m|^Removing intermediate container.*\n", "", log, flags=re.MULTILINE)
    if stage.source:
        return wheels.build_failure(stage.source, log if "non-zero code" in error else f"{log}\n{error}")
    remedy = "An image under `base:` or `build.image` needs glibc 2.28 or later, and bash."
    return BuildFailure(f"The {stage.kind} image did not build", f"{log}\n{error}", remedy)


def _ask(client: Client, image: str, python: list[str], modules: list[str], options: Sequence[str] = ()) -> Facts:
    """Ask under the terms of a trial, as a user that the image does not know."""
    import docker

    container = client.containers.create(
        image,
        entrypoint=[*python, *facts_arguments(*options, *modules)],
        user="54321:54321",
        environment={"HOME": "/tmp", "USER": "repro"},
        network_mode="none",
        read_only=True,
        tmpfs={"/tmp": "exec,mode=1777"},
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        labels={engine.CHECK_LABEL: engine.cache_label()} | engine.owner_label(),
        log_config={"type": "json-file"},
        use_config_proxy=False,
    )
    try:
        try:
            container.start()
        except docker.errors.APIError as error:
            if not error.is_client_error():
                raise
            return read_facts(127, error.explanation, modules)
        status = container.wait(timeout=FACTS_SECONDS)["StatusCode"]
        return read_facts(status, container.logs(tail=200).decode(errors="replace"), modules)
    finally:
        with suppress(docker.errors.DockerException, OSError):
            container.remove(force=True, v=True)
