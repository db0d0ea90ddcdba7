"""Lock `sources:`: each one's full commit, and what the commit says that its build needs."""

import tomllib

from repro.environments.projects import git
from repro.errors import Unavailable
from repro.model.environment import Source
from repro.model.lock import LockedSource
from repro.model.versions import parse

CUDA_SUFFIXES = (".cu",)
COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".pyx", *CUDA_SUFFIXES)
NOT_BUILT = ("test/", "tests/", "doc/", "docs/", "examples/")
DEFAULT_REQUIRES = ["setuptools", "wheel"]


def lock_source(name: str, source: Source, *, offline: bool = False) -> LockedSource:
    if build := source.tree:
        needs = build.model_dump(exclude={"requires"})
        return LockedSource(
            name=name, commit=source.commit or "", source=source, build_requires=build.requires, **needs
        )
    revision = source.commit or f"refs/heads/{source.branch}"
    commit = git.resolve_commit(source.git, revision, offline=offline)
    files, submodules = git.tree(source.git, commit)
    if not {"setup.py", "pyproject.toml"} & set(files):
        raise Unavailable(
            f"{source.git} has neither setup.py nor pyproject.toml at {commit[:10]}.",
            "Name a repository that holds a Python package at its top.",
        )
    built = [path for path in files if not path.startswith(NOT_BUILT)]
    build_requires = DEFAULT_REQUIRES
    if "pyproject.toml" in files:
        project = git.read_file(source.git, commit, "pyproject.toml")
        build_requires = stated_build_requires(project, f"{source.git} at {commit[:10]}")
    return LockedSource(
        name=name,
        commit=commit,
        source=source,
        version=_version(source.git, commit),
        compiled=bool(submodules) or any(path.endswith(COMPILED_SUFFIXES) for path in built),
        cuda=any(path.endswith(CUDA_SUFFIXES) for path in built),
        cmake="CMakeLists.txt" in files,
        build_requires=build_requires,
    )


def _version(address: str, commit: str) -> str:
    tag, distance = git.nearest_tag(address, commit) or ("", 0)
    if (release := parse(tag)) is None:
        return f"0+g{commit[:9]}"
    return f"{release.public}+{distance}.g{commit[:9]}" if distance else str(release)


def stated_build_requires(project: str, origin: str) -> list[str]:
    try:
        stated = tomllib.loads(project.removeprefix("\ufeff"))
        system = stated.get("build-system", {})
        requires = [str(text) for text in system.get("requires", [])]
    except (tomllib.TOMLDecodeError, AttributeError, TypeError) as error:
        raise Unavailable(f"The pyproject.toml of {origin} cannot be read: {error}.", "Use another commit.") from error
    # Older releases of setuptools ask for `wheel` only once they run.
    return requires + (DEFAULT_REQUIRES if system.get("build-backend", "setuptools").startswith("setuptools") else [])
