"""Turn a lock into the stages of a Dockerfile, each named by the hash of all that goes into it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import jinja2

from repro.bundled import GUEST, bundled
from repro.environments.building import wheels
from repro.environments.store.context import GLIBC_PARTS
from repro.environments.store.engine import REPOSITORY, checked_reference
from repro.errors import Unavailable
from repro.model.base import digest
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock, LockedSource
from repro.model.supplies import MANYLINUX_LIBRARIES

PREFIX = "/opt/env"
TOOLCHAIN = "/opt/toolchain"
SOURCES = "/opt/sources"
_PYTHON_OF_AN_IMAGE = f"""
if [ -x {PREFIX}/bin/python ] && [ -f /opt/repro/activate.sh ]; then
    set -- {PREFIX}/bin/python "$@"
    for folder in {SOURCES}/*; do [ -d "$folder" ] && set -- --overlay "$folder" "$@"; done
    exec /bin/bash /opt/repro/activate.sh --prefix {PREFIX} "$@"
fi
exec "$(command -v python3 || echo python)" "$@"
"""
"""An image that `repro build` made has no Python on its PATH until its environment is activated."""
BUILD = "/tmp/build"
Kind = Literal["environment", "toolchain", "wheel", "final"]


@dataclass(frozen=True)
class Stage:
    kind: Kind
    name: str
    text: str
    tag: str
    parents: tuple["Stage", ...] = ()
    """The stages that it starts from or copies from, the one that it starts from first."""
    pulls: str | None = None
    """The pinned image that it starts from, if that is not a stage."""
    source: LockedSource | None = None


def python_command(lock: Lock, sources: int, *, toolchain: bool = False) -> list[str]:
    """What starts Python in an image that holds the lock's first `sources` sources."""
    folders = [word for source in lock.sources[:sources] for word in ("--overlay", overlay_of(source))]
    if lock.spec.image:
        python = ["/bin/sh", "-c", _PYTHON_OF_AN_IMAGE, "python"]
        return ["/bin/sh", "/opt/repro/activate.sh", *folders, *python] if folders else python
    prefixes = ["--prefix", PREFIX, *(["--prefix", TOOLCHAIN] if toolchain else [])]
    return ["/bin/bash", "/opt/repro/activate.sh", *prefixes, *folders, f"{PREFIX}/bin/python"]


def overlay_of(source: LockedSource) -> str:
    return f"{SOURCES}/{source.name}"


def pinned_image(lock: Lock, name: str) -> str:
    if name not in lock.images:
        raise Unavailable(f"The lock does not pin the image {name}.", "Resolve again with `repro lock --refresh`.")
    return checked_reference(lock.images[name])


def stages(lock: Lock, refer: Callable[[Stage], str] = lambda stage: stage.tag) -> list[Stage]:
    """Every stage, in order of building. The last is the image. `refer` is how one stage names another."""
    template = bundled("images/Dockerfile.j2").read_text()
    macros = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined).from_string(template).module
    made: dict[str, Stage] = {}

    def add(
        kind: Kind,
        name: str,
        arguments: tuple[object, ...],
        inputs: object,
        parents: tuple[Stage, ...] = (),
        pulls: str | None = None,
        source: LockedSource | None = None,
    ) -> Stage:
        text = str(getattr(macros, kind)(*arguments)).strip() + "\n"
        tag = f"{REPOSITORY}:{kind}-{digest([template, text, inputs])[:20]}"
        return made.setdefault(name, Stage(kind, name, text, tag, parents, pulls, source))

    named = lock.spec.base or lock.spec.image
    base = pinned_image(lock, named) if named else None
    files = [[package.sha256 for package in group] for group in (lock.system, lock.installed, lock.pip)]
    inputs = [files, GLIBC_PARTS, (GUEST / "activate.sh").read_text()]
    environment = add(
        "environment", "environment", (base, not lock.spec.image, MANYLINUX_LIBRARIES), inputs, pulls=base
    )
    built: list[Stage] = []
    overlays: list[tuple[str, str]] = []
    for number, source in enumerate(lock.sources):
        parent, options = environment, wheels.builder_arguments(lock, source)
        image = source.source.build.image and pinned_image(lock, source.source.build.image)
        toolchain = wheels.uses_toolchain(lock, source)
        if image or toolchain:
            name = f"toolchain-{number + 1}" if image else "toolchain"
            tools = [package.sha256 for package in lock.toolchain if toolchain]
            parent = add("toolchain", name, (name, refer(environment), image), tools, (environment,), image)
        command = [
            *python_command(lock, number, toolchain=toolchain),
            f"{BUILD}/{wheels.BUILDER.name}",
            BUILD,
            *options,
        ]
        command += [f"--toolchain={TOOLCHAIN}"] if toolchain else []
        name, origin = f"wheel-{number + 1}", f"{source.source.git} at {source.source.commit or source.commit}"
        arguments = (name, refer(parent), origin, overlays, command)
        built.append(add("wheel", name, arguments, wheels.build_inputs(source), (parent, *built), source=source))
        overlays.append((refer(built[-1]), overlay_of(source)))
    if built:
        add("final", "final", (refer(environment), overlays), None, (environment, *built))
    return list(made.values())


def render_dockerfile(lock: Lock) -> str:
    """The stages as one Dockerfile, for reading."""
    if lock.spec.image and not lock.sources:
        return f"# Used as it is.\nFROM {pinned_image(lock, lock.spec.image)}\n"
    return "\n".join(stage.text for stage in stages(lock, lambda stage: stage.name))


def unresolved_dockerfile(spec: EnvironmentSpec) -> str:
    """Without a lock, names stand for digests, and every source is taken to be compiled."""
    sources = [
        LockedSource.model_construct(
            name=name, commit=source.commit or source.branch or "", source=source, compiled=True, cuda=True
        )
        for name, source in spec.sources.items()
    ]
    images = {name: name for name in spec.named_images()}
    guess = Lock.model_construct(spec=spec, sources=sources, images=images)
    return "# Not locked yet: a lock pins each image and commit.\n" + render_dockerfile(guess)
