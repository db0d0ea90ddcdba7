"""What a source's build takes, whether it runs in an image or as a local process."""

import shutil
from pathlib import Path

from repro.bundled import GUEST
from repro.environments.building import prefix, tree_builds
from repro.environments.building.stack import BuildFailure
from repro.environments.locking import sources
from repro.environments.projects import git
from repro.environments.store import cache, strangers
from repro.errors import Unavailable
from repro.model.cuda_builds import newest_gcc
from repro.model.lock import Lock, LockedSource
from repro.progress import Progress

BUILDER = GUEST / "build_wheel.py"


def builder_arguments(lock: Lock, source: LockedSource) -> list[str]:
    """The options of guest/build_wheel.py."""
    build = source.source.build
    arguments = [f"--arg={argument}" for argument in build.args]
    arguments += [f"--env={name}={value}" for name, value in build.env.items()]
    arguments += [f"--architecture={architecture}" for architecture in build.architectures]
    arguments += [f"--module={module}" for module in source.source.modules]
    if source.version:
        arguments.append(f"--version={source.version}")
    nvcc = (build.nvcc or lock.spec.cuda) if source.cuda else None
    if nvcc:
        arguments.append(f"--nvcc={nvcc}")
    if build.image:
        arguments.append("--image-compilers")
        if nvcc and (newest := newest_gcc(nvcc)):
            arguments.append(f"--newest-gcc={newest}")
    if lock.spec.interpreter or lock.spec.image:
        arguments += [f"--requires={requirement}" for requirement in source.build_requires]
    return arguments


def build_inputs(source: LockedSource) -> list[str]:
    """What decides a wheel, beside its arguments and the environment that it is built in."""
    return [strangers.apart(source.commit), BUILDER.read_text(), *(wheel.sha256 for wheel in source.build_wheels)]


def uses_toolchain(lock: Lock, source: LockedSource) -> bool:
    return source.compiled and not (lock.spec.interpreter or lock.spec.image or source.source.build.image)


def lay_out(source: LockedSource, folder: Path, python: str, progress: Progress, *, offline: bool) -> None:
    """Fill `folder` with the builder, `source/` and `tools/`."""
    if source.archive:
        sources.unpack(source.archive, folder / "source", progress, offline=offline)
    elif source.source.tree:
        if not cache.is_whole(entry := tree_builds.cache_entry(source.commit)):
            raise Unavailable(f"The files of {source.name} are kept with a run.", "Replay that run.")
        shutil.copytree(cache.path_of(entry), folder / "source", symlinks=True)
    else:
        git.check_out(source.source.git, source.commit, folder / "source", offline=offline)
    shutil.copyfile(BUILDER, folder / BUILDER.name)
    prefix.install_wheels(source.build_wheels, folder / "tools", ".", python, progress, offline=offline)


def build_failure(source: LockedSource, log: str) -> BuildFailure:
    if source.archive:
        what = f"{source.name} {source.archive.version} has no wheel, and did not build"
        return BuildFailure(what, log, sources.ELSEWHERE)
    if source.source.tree:
        return BuildFailure(f"{source.name} did not build", log, "Check that `pip install .` works in that tree.")
    remedy = (
        f"Correct `sources.{source.name}.build` (args, env, image), or add what the build lacks to the environment."
    )
    return BuildFailure(f"{source.name} did not build at {source.commit[:10]}", log, remedy)
