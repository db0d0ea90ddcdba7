"""Lock what has to be built: a commit of `sources:`, or the source distribution of a requirement that has no wheel.

Here they are only read. Their code first runs when they are built, which is where the backend builds any source.
"""

import tarfile
import tomllib
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

from repro.environments.projects import git
from repro.environments.registries.channels import Unsolvable
from repro.environments.registries.indexes import File
from repro.environments.store import cache, downloads
from repro.errors import Unavailable
from repro.model.environment import Source
from repro.model.lock import LockedSource, PipPackage
from repro.model.versions import parse
from repro.progress import SILENT, Progress

CUDA_SUFFIXES = (".cu",)
COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".pyx", *CUDA_SUFFIXES)
NOT_BUILT = ("test/", "tests/", "doc/", "docs/", "examples/")
DEFAULT_REQUIRES = ["setuptools", "wheel"]
LARGEST_UNPACKED = 2**30
ELSEWHERE = "A package that has no wheel goes under `packages:` (conda) or `sources:` (git)."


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


def lock_archive(name: str, version: str, file: File) -> tuple[LockedSource, list[str]]:
    """The source to build, and its run-time requirements as its metadata states them."""
    sha256, size = (file.sha256, file.size) if file.sha256 else downloads.measure(file.url)
    archive = PipPackage(name=name, version=version, url=file.url, sha256=sha256, size=size)
    with cache.lease([]) as scratch:
        top = unpack(archive, scratch / "source", SILENT)
        paths = (path.relative_to(top).as_posix() for path in top.rglob("*"))
        if any(path.endswith(COMPILED_SUFFIXES) and not path.startswith(NOT_BUILT) for path in paths):
            raise Unsolvable(f"{name} {version} has no wheel, and it is not pure Python.", ELSEWHERE)
        build_requires = DEFAULT_REQUIRES
        if (project := top / "pyproject.toml").is_file():
            build_requires = stated_build_requires(project.read_text(errors="replace"), f"{name} {version}")
        # Older ones state their requirements only in an .egg-info folder.
        places = [top, *top.glob("*.egg-info"), *top.glob("*/*.egg-info")]
        requires = next(filter(None, (PathDistribution(place).requires for place in places)), [])
    source = Source(git=file.url, commit=version)
    return LockedSource(
        name=name, commit=sha256, source=source, build_requires=build_requires, archive=archive
    ), requires


def unpack(archive: PipPackage, folder: Path, progress: Progress, *, offline: bool = False) -> Path:
    """Make `folder` the project's top folder."""
    with cache.lease([f"downloads/{archive.sha256}"]) as scratch:
        path = downloads.fetch([archive], progress, offline=offline)[0]
        try:
            _extract(path, scratch, zipped=archive.url.endswith(".zip"))
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, ValueError) as error:
            reason = f"{archive.name} {archive.version} has no wheel, and its source cannot be unpacked: {error}."
            raise Unavailable(reason, ELSEWHERE) from error
        tops = [path for path in scratch.iterdir() if path.is_dir() and not path.is_symlink()]
        if len(tops) != 1:
            raise Unavailable(f"{archive.url} does not hold one project.", ELSEWHERE)
        folder.parent.mkdir(parents=True, exist_ok=True)
        return tops[0].rename(folder)


def _extract(path: Path, folder: Path, *, zipped: bool) -> None:
    if zipped:
        with zipfile.ZipFile(path) as zip_file:
            _check_size(sum(member.file_size for member in zip_file.infolist()))
            zip_file.extractall(folder)
    else:
        with tarfile.open(path) as tar:
            _check_size(sum(member.size for member in tar))
            tar.extractall(folder, [member for member in tar if member.isfile()], filter="data")


def _check_size(size: int) -> None:
    if size > LARGEST_UNPACKED:
        raise ValueError(f"it holds over {LARGEST_UNPACKED // 2**30} GiB")
