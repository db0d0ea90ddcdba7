"""Resolve `pip:` requirements to wheels with uv, on top of what conda provides."""

import json
import os
import re
import sys
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from repro.cancellation import map_in_threads
from repro.environments.locking import sources
from repro.environments.registries import indexes
from repro.environments.registries.channels import Unsolvable, end_of, shorten
from repro.environments.registries.indexes import LocalIndex, stub_wheel
from repro.environments.store import cache
from repro.environments.store.children import run_tied
from repro.environments.store.downloads import CHECK_NETWORK, as_url, file_name, measure
from repro.errors import Unavailable
from repro.model.lock import CondaPackage, LockedSource, PipPackage, pypi_name
from repro.model.versions import TORCH_FAMILY, parse, series
from repro.scratch import scratch_folder

_LACKS_WHEELS = re.compile(r"Wheels are required for\s+`([\w.-]+)`")


def requirement(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        raise Unavailable(f"'{text}' is not a pip requirement.", "Write it like numpy==1.21.5.") from error


def exact_version(needed: Requirement) -> str | None:
    return next((part.version for part in needed.specifier if part.operator == "==" and "*" not in part.version), None)


def provided_by(conda: Sequence[CondaPackage]) -> dict[str, str]:
    """The Python packages among `conda`, by their names on PyPI. Their build strings name a Python."""
    return {
        pypi_name(package.name): package.version
        for package in conda
        if "py" in package.build and package.name not in ("python", "python_abi") and parse(package.version)
    }


@dataclass(frozen=True)
class Request:
    requirements: Sequence[str]
    python: str
    provided: Mapping[str, Sequence[str]]
    """The versions in which a package can be there already. Each is an empty wheel to uv, so it brings in nothing."""
    index: str | None = None
    as_of: date | None = None
    preferred: Mapping[str, str] = field(default_factory=dict)
    constraints: Sequence[str] = ()
    builds: bool = False
    """Whether a pure-Python release that has no wheel will do."""
    hashes: bool = True
    """False where only the versions are wanted."""


@dataclass(frozen=True)
class Resolved:
    wheels: list[PipPackage] = field(default_factory=list)
    archives: list[LockedSource] = field(default_factory=list)
    chosen: dict[str, str] = field(default_factory=dict)
    """The version of each provided package that is needed."""


def resolve_requirements(request: Request) -> Resolved:
    if not request.requirements:
        return Resolved()
    with scratch_folder() as folder:
        return _Resolver(request, folder).resolve()


class _Resolver:
    """uv is given wheels only, since it would run a source distribution's setup.py merely to read its metadata."""

    def __init__(self, request: Request, folder: Path) -> None:
        self._request, self._folder = request, folder
        self._wanted = [requirement(text) for text in request.requirements]
        stated = [*self._wanted, *map(requirement, request.constraints)]
        self._undated: set[str] = {canonicalize_name(needed.name) for needed in stated if exact_version(needed)}
        self._first = LocalIndex(folder / "index")
        self._widened: set[str] = set()
        self._unread: dict[tuple[str, str], indexes.File] = {}
        self._archives: dict[tuple[str, str], LockedSource] = {}
        (folder / "wanted.txt").write_text("\n".join(map(str, self._wanted)))
        (folder / "provided.txt").write_text("\n".join(self._offer_provided()))
        (folder / "uv.toml").write_text(self._settings())

    def resolve(self) -> Resolved:
        while True:
            done, said = self._compile()
            if not done:
                if not any(self._widen(canonicalize_name(name)) for name in _LACKS_WHEELS.findall(said)):
                    raise _failure(said)
                continue
            packages = tomllib.loads(said).get("packages", [])
            found = {(package["name"], package["version"]): package for package in packages}
            if not (unread := found.keys() & self._unread.keys()):
                break
            for key in unread:
                self._archives[key], requires = sources.lock_archive(*key, self._unread.pop(key))
                self._first.stub(*key, requires)
        chosen = {name: version for name, version in found if name in self._request.provided}
        real = [package for key, package in found.items() if key[0] not in chosen and key not in self._archives]
        wheels = map_in_threads(partial(_best_wheel, self._request, self._folder), real, 6)
        return Resolved(wheels, [self._archives[key] for key in found if key in self._archives], chosen)

    def _offer_provided(self) -> list[str]:
        """Gives constraints, which also keep a requirement's own address from replacing the package."""
        constraints = [str(requirement(text)) for text in self._request.constraints]
        for name, versions in self._request.provided.items():
            if len(versions) == 1:
                constraints.append(f"{name} @ {stub_wheel(self._folder, name, versions[0]).as_uri()}")
            else:
                for version in versions:
                    self._first.stub(name, version)
        return constraints

    def _settings(self) -> str:
        """The indexes, in order. One that gives no upload times is exempt from the date."""
        index = self._request.index
        listed: list[dict[str, object]] = [{"url": self._first.folder.as_uri(), "exclude-newer": False}]
        if index and indexes.is_pytorchs(index):
            family = [name for name in TORCH_FAMILY if name not in self._request.provided]
            for name, files in zip(family, map_in_threads(partial(indexes.files, index), family, 6), strict=True):
                self._first.link(name, files)
        elif index:
            listed.append({"url": as_url(index), "ignore-error-codes": [403]})
            pages = (indexes.files(index, needed.name) for needed in self._wanted)
            if self._request.as_of and not any(file.uploaded for page in pages for file in page):
                listed[-1]["exclude-newer"] = False
        listed.append({"url": as_url(indexes.PYPI), "default": True})
        rows = ([f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in one.items()] for one in listed)
        return "".join("\n".join(["[[index]]", *row, ""]) for row in rows)

    def _widen(self, name: str) -> bool:
        """Offer uv more of a package for which it found no wheel. False if there is no more."""
        request = self._request
        if name in self._widened or not request.builds:
            return False
        from_index = request.index and indexes.serves(request.index, name) and indexes.files(request.index, name)
        listed = from_index or indexes.files(indexes.PYPI, name)
        cutoff = None if name in self._undated else request.as_of
        files = [file for file in listed if not (cutoff and file.uploaded and file.uploaded > cutoff)]
        if not any(file.is_wheel for file in files) and any(file.name.endswith("-any.whl") for file in listed):
            self._undated.add(name)  # A later wheel is better than a build.
            return True
        self._widened.add(name)
        self._first.link(name, [file for file in files if file.is_wheel])
        with_wheels = {file.version for file in files if file.is_wheel}
        unbuilt = {str(file.version): file for file in files if file.version and file.version not in with_wheels}
        for version, file in unbuilt.items():
            if not file.yanked or name in self._undated:
                self._unread[name, version] = file
                self._first.stub(name, version)
        return bool(unbuilt)

    def _compile(self) -> tuple[bool, str]:
        """Whether uv found a solution, and then its pylock.toml, or else its complaint."""
        from uv import find_uv_bin

        request, output = self._request, self._folder / "pylock.toml"
        output.write_text(_preferences(request.preferred))
        command = [find_uv_bin(), "pip", "compile", "wanted.txt", "--constraints", "provided.txt", "-o", output.name]
        command += ["--only-binary", ":all:", "--python-platform", "x86_64-manylinux_2_28", "--python", sys.executable]
        command += ["--python-version", request.python, "--config-file", "uv.toml", "--quiet", "--color", "never"]
        command += ["--cache-dir", str(cache.tool_cache("uv"))]
        if request.as_of:
            command += ["--exclude-newer", end_of(request.as_of).isoformat()]
            command += [f"--exclude-newer-package={name}=false" for name in sorted(self._undated)]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
        done = run_tied(command, cwd=self._folder, env=variables | {"UV_NATIVE_TLS": "1"})
        return (False, done.stderr.decode(errors="replace")) if done.returncode else (True, output.read_text())


def _preferences(versions: Mapping[str, str]) -> str:
    """uv keeps the versions that it finds in its output file, where it can."""
    entries = "".join(f'[[packages]]\nname = "{name}"\nversion = "{version}"\n' for name, version in versions.items())
    return f'lock-version = "1.0"\ncreated-by = "repro"\n{entries or "packages = []"}\n'


def _failure(said: str) -> Unavailable:
    if "No solution found" not in said:
        with cache.disk_faults():
            raise Unavailable(f"The pip requirements could not be resolved:\n{shorten(said)}", CHECK_NETWORK)
    said = re.sub(r"(?m)^.*No solution found.*|\s+hint: .*`--.*|^\s*cause: ", "", said)  # Those flags are uv's.
    return Unsolvable(
        f"The pip requirements cannot all be met by wheels, beside the conda packages:\n{shorten(said)}",
        f"Loosen a pin. {sources.ELSEWHERE}",
    )


def _best_wheel(request: Request, folder: Path, package: dict[str, Any]) -> PipPackage:
    """As pip chooses: by the best tag, and then by the highest build number."""
    ranks = {tag: rank for rank, tag in enumerate(indexes.supported_tags(series(request.python)))}
    choices = []
    for file in package.get("wheels") or filter(None, [package.get("archive")]):
        url = file.get("url") or (folder / file["path"]).resolve().as_uri()
        if file_name(url).endswith(".whl"):
            build, tags = parse_wheel_filename(file_name(url))[2:]
            choices += [(-ranks[tag], build, url, file) for tag in tags if tag in ranks]
    if not choices:
        raise Unsolvable(
            f"{package['name']} has no wheel for Python {series(request.python)} on Linux x86-64.",
            "Put it under `packages:` (conda) or `sources:` (git).",
        )
    *_, url, file = max(choices, key=lambda choice: choice[:3])
    sha256, size = file.get("hashes", {}).get("sha256"), file.get("size")
    if sha256 is None or sha256.startswith(indexes.NO_HASH):
        sha256, size = measure(url) if request.hashes else ("0" * 64, None)
    elif size is None and request.hashes:
        size = indexes.size_of(url)
    return PipPackage(name=package["name"], version=package["version"], url=url, sha256=sha256, size=size)
