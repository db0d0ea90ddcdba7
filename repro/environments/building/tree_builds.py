"""The build of a tree: what decides it, and its files in the cache.

Trials import a tree's Python files from the tree itself, as after `pip install -e`. A build adds the rest: metadata,
generated files and compiled extensions. Two trees that differ only in their modules share a build if it only copies
those. Any other build is shared only if all the files that it gets are equal.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from repro.analysis.investigations.bisection.isolation import held_pair
from repro.environments.locking.requirements import requirement
from repro.environments.locking.sources import (
    COMPILED_SUFFIXES,
    CUDA_SUFFIXES,
    DEFAULT_REQUIRES,
    NOT_BUILT,
    stated_build_requires,
)
from repro.environments.projects.trees import Blob, Files, below
from repro.environments.store import cache, strangers
from repro.errors import Unavailable
from repro.files import is_closed
from repro.model.base import digest, parse_stored
from repro.model.environment import EnvironmentSpec, Source, TreeBuild
from repro.model.lock import Lock, LockedSource, hashes
from repro.model.plan import Plan
from repro.model.sides import INDEX, Checkout, Index

METADATA = ("pyproject.toml", "setup.cfg", "setup.py")
_COMPILERS = re.compile(r"(?i)cython|mypyc?\b|pythran|maturin|rust|cffi|pybind|nanobind|scikit.build|meson")
_OWN_STEPS = re.compile(
    r"""cmdclass|force-include|hooks\.custom|\bsources\b|\bto\s*=|backend-path|package.dir(?!\W*(src|lib)\b)"""
    r"|\bscripts\s*=|script-files|shared-(scripts|data)|data.files"
)
_RUNS_CODE = re.compile(r"\bdynamic\b|\battr\s*[:=]|\bhooks\b|\bbuild\s*=|\btool\.poetry\.build\b")
_ONLY_COPY = re.compile(r"(?i)(setuptools|wheel|hatchling|flit.core|poetry.core|pdm.backend|uv.build)\s*([<>=~!;].*)?")
_READS_GIT = re.compile(r"(?i)(setuptools.scm|hatch.vcs)\b")
_LOOKS_AROUND = re.compile(
    r"import(lib|_|\w*\()|\b(exec|eval|runpy|pkgutil|site|subprocess|popen|system)\s*[.(]"
    r"|\bhooks\.(?!vcs)|\bbuild\s*=|poetry\.build\b"
)
_BUILD_FILES = re.compile(r"(.*/)?(CMakeLists\.txt|meson\.build|Makefile|.*\.cmake)|[^/]*\.(py|toml|cfg|in)")
_FOR_OTHER_TOOLS = re.compile(r"(?ms)^\[(tool[.:])?(pytest|ruff|mypy|coverage|flake8|isort|black)\b.*?(?=^\[|\Z)")


def source_of(files: Files, version: str | None) -> Source:
    """`files` start at the project's folder."""
    build = TreeBuild(
        compiled=_is_compiled(files),
        cuda=any(path.endswith(CUDA_SUFFIXES) for path in _built(files)),
        cmake="CMakeLists.txt" in files,
        requires=build_requires(files),
        version=version,
    )
    return Source(git=".", commit=build_key(files), tree=build)


def build_requires(files: Files) -> list[str]:
    """A pyproject.toml that cannot be read is left for the build to refuse, so that a bisection skips its commit."""
    with suppress(KeyError, Unavailable):
        return stated_build_requires(files["pyproject.toml"].text, "the tree")
    return DEFAULT_REQUIRES


def _built(files: Files) -> Files:
    return {path: blob for path, blob in files.items() if not path.startswith(NOT_BUILT)}


def _is_compiled(files: Files) -> bool:
    has_sources = any(path.endswith(COMPILED_SUFFIXES) for path in _built(files))
    return has_sources or any(map(_COMPILERS.search, build_requires(files)))


def _given(files: Files) -> Files:
    """What a build gets, and so all that it can read. It gets tests and documents only if it names them."""
    scripts = (blob.text for path, blob in _built(files).items() if _BUILD_FILES.fullmatch(path))
    text = _FOR_OTHER_TOOLS.sub("", "\n[]\n".join(scripts))
    unnamed = tuple(folder for folder in NOT_BUILT if not re.search(rf"\b{folder[:-1]}\b", text))
    return {p: blob for p, blob in files.items() if not p.startswith(unnamed) or p.endswith(COMPILED_SUFFIXES)}


def _only_copies_modules(files: Files) -> bool:
    """Whether the build is a known backend's, with nothing to run, compile or look up in a module."""
    texts = [files[name].text for name in METADATA if name in files]
    if "setup.py" in files or "pdm_build.py" in files or _is_compiled(files):
        return False
    has_steps = any(_OWN_STEPS.search(text) or _RUNS_CODE.search(text) for text in texts)
    return not has_steps and all(map(_ONLY_COPY.fullmatch, build_requires(files)))


def needs_only_python(lock: Lock, source: LockedSource) -> bool:
    """Whether a tree's build gives the same in every environment that has the same Python and build tools."""
    folder, spec = cache.path_of(cache_entry(source.commit)), lock.spec
    if spec.interpreter or spec.image or spec.builds_torch or len(lock.sources) > 1:
        return False
    if not source.source.tree or source.compiled or not folder.is_dir() or (folder / "pdm_build.py").exists():
        return False
    texts = {name: (folder / name).read_text(errors="replace") for name in METADATA if (folder / name).is_file()}
    imports = re.findall(r"(?m)(?:^|[;:])\s*(?:from\s+([\w.]+)\s+import|import\s+(.*))", texts.get("setup.py", ""))
    modules = {name.strip().split(".")[0].split(" ")[0] for pair in imports for name in "".join(pair).split(",")}
    known_tools = all(_ONLY_COPY.fullmatch(one) or _READS_GIT.match(one) for one in source.build_requires)
    has_steps = any(_OWN_STEPS.search(text) or _LOOKS_AROUND.search(text) for text in texts.values())
    return known_tools and not has_steps and modules <= {*sys.stdlib_module_names, "setuptools"}


def tools_in(lock: Lock, source: LockedSource) -> list[str]:
    """The hashes of the environment's own packages that such a build runs on."""
    tools = {canonicalize_name(requirement(one).name) for one in ("python", "pip", *source.build_requires)}
    return hashes([one for one in lock.conda if one.name in tools], [one for one in lock.pip if one.name in tools])


def build_key(files: Files) -> str:
    shares = _only_copies_modules(files)

    def part(path: str, blob: Blob) -> list[str]:
        return [blob.mode] if shares and path.endswith(".py") and blob.mode != "link" else [blob.mode, blob.sha256]

    return digest({path: part(path, blob) for path, blob in _given(files).items()})


def cache_entry(key: str) -> str:
    return f"packages/{strangers.apart(key)}"


@contextmanager
def checkout_of(
    plan: Plan, name: str, spec: EnvironmentSpec, scripts: Callable[[str], Path]
) -> Iterator[Checkout | None]:
    """An environment's own files, if it has any. A build finds them until the block ends."""
    with ExitStack() as held:
        checkout = None
        for scenario in plan.scenarios:
            if found := scenario.program.checkouts.get(name) or scenario.program.checkouts.get(held_pair(name)[0]):
                checkout = found
                for source in (source for source in spec.sources.values() if source.tree):
                    held.enter_context(_ready_to_build(source, found, scripts(scenario.name)))
        yield checkout


@contextmanager
def _ready_to_build(source: Source, checkout: Checkout, scripts: Path) -> Iterator[None]:
    """Have the tree's files in the cache, from a run's own copy, until the block ends."""

    def make(folder: Path) -> cache.Marker:
        index = parse_stored(Index, (scripts / INDEX).read_bytes(), scripts / INDEX)
        stored = index.files_of(checkout.tree or "").items()
        whole = {path: Blob((scripts / place).read_bytes(), mode) for path, (mode, place) in stored}
        files = _given(below(whole, checkout.project))
        if any(is_closed(scripts / place) for _, (_, place) in stored):
            folder.parent.chmod(0o700)  # The files themselves must be open to the container that builds them.
        _write(files, folder)
        return {}

    entry = cache_entry(source.commit or "")
    with cache.lease([entry]):
        cache.ensure(entry, make)
        yield


def _write(files: Files, folder: Path) -> None:
    """Links come last, so that nothing is written through one."""
    for path in files:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
    for path, blob in sorted(files.items(), key=lambda item: item[1].mode == "link"):
        if blob.mode == "link":
            (folder / path).symlink_to(os.fsdecode(blob.content))
        else:
            (folder / path).write_bytes(blob.content)
            (folder / path).chmod(0o755 if blob.mode == "program" else 0o644)
