"""Read what a file of pins, or a project's own files, ask for. None of a project's code is run to find out.

Each format is a function that adds to a `Pins`, and a row of FORMATS.
"""

import configparser
import os
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from typing import Any

import yaml
from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from repro.errors import BadInput
from repro.files import read_text
from repro.intake.setup_script import SetupScript, Unreadable
from repro.matrix.document import read_document
from repro.model.versions import PYTHONS, applies, pythons_for

LARGEST_FILE = 2**20
LARGEST_LOCK = 32 * 2**20
LONGEST_ENTRY = 2000
FOR_TESTS = ("test", "tests", "testing", "pytest", "unittest")
FOR_BENCHMARKS = ("bench", "benchmark", "benchmarks")
FOR_DEVELOPMENT = ("dev", "develop", "development")
_NO_REGISTRY = {"git", "resolved_reference", "path", "directory", "vcs"}
_GROUP_FILES = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt",
                "requirements/{}.txt", "{}/requirements.txt")  # fmt: skip
_PLACE = re.compile(r"--?[a-z]|[\w+]+://|\.{0,2}/|\.(\[|$)|[\w.-]+(\[.*?\])? ?@|\S+\.(whl|gz|zip|txt)$")
_TORCH_INDEX = re.compile(r"download\.pytorch\.org/whl/(cpu|cu\d+)\b")
FOR_SOME_PYTHONS = re.compile(r"\b[\w-]{1,60} ?==[\w.+]{1,40}(?= ?; ?python_(?:full_)?version)")
"""In any text, a pin that says nothing until the Python is known."""
OF_THE_BUILD = re.compile(
    r"lib(?!rosa).*|cuda.*|cudnn|cpuonly|mkl.*|pytorch-(?:cuda|mutex)|torchtriton|blas|ca-certificates|openssl|-.*|ld-impl.*"
    r"|intel-openmp|ncurses|readline|tk|xz|zlib|bzip2|sqlite|python-abi"
)
_WITH_CUDA_TORCH = re.compile(
    r"nvidia-(?:cu|nccl|nvj|nvs|nvtx).*|cuda-(?:bindings|pathfinder|toolkit)|(?:pytorch-)?triton"
)


@dataclass(frozen=True)
class Pin:
    name: str
    versions: str = ""
    """As pip writes them: `==1.0`, `<2`, or nothing."""
    extras: str = ""
    conda: bool = False
    marker: str = ""
    """The Pythons or the systems that it is for."""

    @property
    def exact(self) -> str | None:
        """The release or the series, if it names one."""
        single = re.fullmatch(r"===?([^,]+?)(?:\.\*)?", self.versions)
        return single[1] if single else None

    @property
    def for_conda(self) -> str:
        sign = "==" if self.versions.startswith("===") else "="
        return f"{self.name}{sign}{self.exact}" if self.exact else f"{self.name}{self.versions}"

    def __str__(self) -> str:
        return f"{self.name}{self.extras}{self.versions}" + (f"; {self.marker}" if self.marker else "")


def name_of(typed: str) -> str:
    return "torch" if (name := canonicalize_name(typed)) == "pytorch" else name


def pip_pin(entry: str) -> Pin | None:
    """None unless it asks a registry for a package, on Linux."""
    with suppress(ValueError, KeyError, RecursionError):
        if len(entry) <= LONGEST_ENTRY and not _PLACE.match(entry) and applies(wanted := Requirement(entry)):
            extras = f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
            marker = str(wanted.marker) if "python" in str(wanted.marker) else ""
            return Pin(name_of(wanted.name), str(wanted.specifier), extras, marker=marker)
    return None


def conda_pin(entry: str) -> Pin | None:
    """Its channel and its build are left out. Fewer than three parts name a series, unless one build is named."""
    from rattler import MatchSpec, exceptions

    with suppress(ValueError, exceptions.InvalidMatchSpecError, exceptions.PackageNameMatcherParseError):
        if len(entry) <= LONGEST_ENTRY and "://" not in entry:
            wanted = MatchSpec(entry)
            versions = str(wanted.version or "").removeprefix("*")
            if one := re.fullmatch(r"(?:==)?(\d[\w+!]*(?:\.[\w+]+)*)(?:\.\*)?", versions):
                is_one_build = wanted.build and "*" not in wanted.build + versions
                short = f"==={one[1]}" if is_one_build else f"=={one[1]}.*"
                versions = f"=={one[1]}" if one[1].count(".") > 1 else short
            else:
                SpecifierSet(versions)
            return Pin(name_of(str(wanted.name.normalized)), versions, conda=True)
    return None


def python_for(pin: Pin) -> str | None:
    """The release that it names, or the best series that it allows."""
    return pin.exact if pin.exact and "." in pin.exact else next(iter(pythons_for(pin.versions)), None)


@dataclass
class Pins:
    pins: list[Pin] = field(default_factory=list)
    """Python's own is among them."""
    skipped: list[str] = field(default_factory=list)
    """Each entry that is no pin from a registry, with the reason."""
    lost: dict[str, str] = field(default_factory=dict)
    """The skipped entries that would have installed something, each with a name that holds no address."""
    constraints: list[Pin] = field(default_factory=list)
    """They limit what is installed, and install nothing."""
    groups: dict[str, list[str]] = field(default_factory=dict)
    """The entries of each extra and dependency group. They are read when they are asked for."""
    build: str | None = None
    """The folder of PyTorch's index that is named, such as cu118."""
    name: str | None = None
    is_package: bool = False

    def read(self, entries: Iterable[str]) -> Iterator[Pin]:
        for entry in entries:
            itself = re.fullmatch(r"(?:-e\s*)?\.[./]*(\[.*\])?", entry) if self.is_package else None
            if pin := pip_pin(f"self{itself[1] or ''}" if itself else entry):
                yield pin
            elif _PLACE.match(entry):
                if (index := _TORCH_INDEX.search(entry)) and self.build != "cpu":
                    self.build = index[1]
                self.skip(entry, "is an index, an address or a file")
                if not re.match(r"-(?!e|-editable)", entry):
                    named = re.match(r"[\w.-]+(?=(\[.*?\])? ?@)", entry)
                    self.lost[entry] = named[0] if named else "a package from an address or a file"
            else:
                self.skip(entry, "is for another system" if _is_entry(entry) else "is no requirement")

    def add(self, entries: Iterable[str], group: str | None = None) -> None:
        if group:
            self.groups.setdefault(canonicalize_name(group), []).extend(entries)
        else:
            self.pins += self.read(entries)

    def skip(self, entry: str, why: str) -> None:
        self.skipped.append(f"`{entry[:120]}`, which {why}")

    def for_tests(self) -> list[str]:
        """The names of the groups. Tools for development are taken only if nothing is named for tests."""
        tests = [name for name in FOR_TESTS if name in self.groups]
        tests = tests or [name for name in FOR_DEVELOPMENT if name in self.groups][:1]
        return tests + [name for name in FOR_BENCHMARKS if name in self.groups]

    def requirements(self, groups: Iterable[str] = (), *, own: bool = True) -> list[Pin]:
        """A group may name the project itself, with other groups."""
        found, seen = [], {""}
        waiting = [*(self.pins if own else []), Pin("self", extras=f"[{','.join(groups)}]")]
        for pin in waiting:
            if pin.name not in ("self", self.name):
                found.append(pin)
                continue
            for group in sorted(set(map(canonicalize_name, pin.extras[1:-1].split(","))) - seen):
                seen.add(group)
                waiting += self.read(self.groups.get(group, []))
        return found


def pins_for(pins: Pins, python: str | None) -> dict[str, Pin]:
    """The packages by name. A file may pin one differently for each Python."""
    python = python or PYTHONS[0]
    fitting = (pin for pin in pins.pins if not pin.marker or applies(Requirement(str(pin)), python))
    return {pin.name: pin for pin in fitting if pin.name != "python"}


@dataclass(frozen=True)
class _File:
    path: str
    text: str
    open: Callable[[str], str | None] = lambda path: None
    """Gives the text of another file, if there is one."""

    def beside(self, name: str) -> "_File | None":
        path = posixpath.normpath(posixpath.join(posixpath.dirname(self.path), name.strip()))
        return None if (text := self.open(path)) is None else replace(self, path=path, text=text)


def _is_entry(entry: str) -> bool:
    """Whether a requirements file may hold it."""
    return bool(_PLACE.match(entry) or pip_pin(entry.partition(";")[0]))


def _lines(stated: str | Iterable[str]) -> list[str]:
    lines = stated.replace("\\\n", " ").splitlines() if isinstance(stated, str) else stated
    return [line for text in lines if (line := re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", text).strip())]


def _entries(found: Pins, file: _File | None, seen: set[str] | None = None) -> list[str]:
    """The lines of a requirements file, with those of the files that it includes. Its constraints go to `found`."""
    seen, entries = set() if seen is None else seen, []
    if file is None or file.path in seen:
        return []
    seen.add(file.path)
    for line in _lines(file.text):
        option = re.fullmatch(r"(?:-([rc])|--(r)equirement|--(c)onstraint)[\s=]*([^\s=]\S*)", line)
        if not (option and (other := file.beside(option[4]))):
            entries.append(line)
        elif "r" in option.groups()[:3]:
            entries += _entries(found, other, seen)
        else:
            found.constraints += list(found.read(_entries(found, other, seen)))
    return entries


def _from_files(found: Pins, file: _File, names: str | list[str]) -> list[str]:
    listed = names.split(",") if isinstance(names, str) else names
    return [entry for name in listed for entry in _entries(found, file.beside(name))]


def _requirements(found: Pins, file: _File) -> None:
    entries = _entries(found, file)
    if wrong := next((entry for entry in entries if not _is_entry(entry)), None):
        remedy = "Write it as pip takes it: NAME==VERSION."
        raise BadInput(f"{file.path}: '{wrong[:120]}' is not a requirement.", remedy)
    found.add(entries)


def _from_conda(found: Pins, entry: str) -> None:
    if not (pin := conda_pin(entry)):
        found.skip(entry, "is no name with a version")
    elif OF_THE_BUILD.fullmatch(pin.name):
        found.skip(entry, "comes with the build")
        found.lost[str(pin)] = pin.name
    elif pin.name != "pip":
        found.pins.append(pin)


def _conda_list(found: Pins, file: _File) -> None:
    """What `conda list` writes with --export or with --explicit."""
    for line in (line for line in _lines(file.text) if line != "@EXPLICIT"):
        if archive := re.fullmatch(r"\S+/([^/]+)-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)(?:#\S*)?", line):
            _from_conda(found, "=".join(archive.groups()))
        elif line.endswith("=pypi_0"):
            found.add(["==".join(line.split("=")[:2])])
        else:
            _from_conda(found, line)


def _environment(found: Pins, file: _File) -> None:
    try:
        document = yaml.load(file.text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        read_document(file.text, file.path)  # It says where the slip is.
        raise ValueError(error) from error
    if not isinstance(document, dict) or not isinstance(document.get("dependencies"), list):
        return
    for entry in document["dependencies"]:
        if isinstance(entry, dict):
            lines = (line if isinstance(line, str) else "?" for line in entry.get("pip") or [])
            found.add(_entries(found, replace(file, text="\n".join(lines))))
        else:
            _from_conda(found, entry if isinstance(entry, str) else "?")
    for name in document.get("channels") or []:
        if isinstance(name, str) and name not in ("conda-forge", "nodefaults"):
            found.skipped.append(f"the channel `{name}`: conda-forge is used")


def _header(script: str) -> str | None:
    """The TOML of PEP 723."""
    start = re.search(r"(?m)^# /// script[ \t]*\n", script)
    rest = re.match(r"(?:#(?: .*)?\n)*", script[start.end() :] + "\n") if start else None
    end = re.search(r"(?m)^# ///[ \t]*$", rest[0]) if rest else None
    return re.sub(r"(?m)^# ?", "", rest[0][: end.start()]) if rest and end else None


def _script(found: Pins, file: _File) -> None:
    _project_table(found, tomllib.loads(_header(file.text) or ""))


def _project_table(found: Pins, table: dict[str, Any]) -> None:
    """What it states takes the place of what older files do."""
    if "dependencies" in table:
        listed = table["dependencies"]
        found.pins = [pin for pin in found.pins if pin.name == "python"]
        found.add(map(str, listed if isinstance(listed, list) else [listed]))
    if table.get("requires-python"):
        others = [pin for pin in found.pins if pin.name != "python"]
        found.pins = [*found.read([f"python{table['requires-python']}"]), *others]
    found.name = name_of(table["name"]) if table.get("name") else found.name
    for group, entries in table.get("optional-dependencies", {}).items():
        found.add(entries, group)


def _pyproject(found: Pins, file: _File) -> None:
    document = tomllib.loads(file.text)
    tools = document.get("tool", {})
    uv, poetry = tools.get("uv", {}), tools.get("poetry", {})
    found.is_package |= bool(document.keys() & {"project", "build-system"} or poetry)
    found.is_package &= bool(uv.get("package", True) and poetry.get("package-mode", True))
    _poetry(found, poetry)
    dynamic = tools.get("setuptools", {}).get("dynamic", {})
    for group, listed in [(None, dynamic.get("dependencies", {})), *dynamic.get("optional-dependencies", {}).items()]:
        found.add(_from_files(found, file, listed.get("file", [])), group)
    _project_table(found, document.get("project", {}))
    for group in (groups := document.get("dependency-groups", {})):
        try:
            found.add(resolve_dependency_groups(groups, group), group)
        except ExceptionGroup as errors:
            found.skipped.append(f"the group `{group}`, which cannot be read: {errors.exceptions[0]}")
    others = [*tools.get("pdm", {}).get("dev-dependencies", {}).items(), ("dev", uv.get("dev-dependencies"))]
    for name, environment in tools.get("hatch", {}).get("envs", {}).items():
        entries = [*environment.get("dependencies", []), *environment.get("extra-dependencies", [])]
        others.append(({"default": "dev", "hatch-test": "test"}.get(name, name), entries))
    for group, entries in others:
        if entries:
            found.add(entries, group)
    found.constraints += found.read(uv.get("constraint-dependencies", []))
    found.add(index["url"] for index in (*uv.get("index", []), *poetry.get("source", [])) if "url" in index)
    for name in uv.get("sources", {}):
        if not (found.build and name.startswith("torch")):
            found.skipped.append(f"the source of `{name}`, which is another index or address")


def _poetry(found: Pins, table: dict[str, Any]) -> None:
    found.name = name_of(table["name"]) if "name" in table else found.name
    groups = [(name, group.get("dependencies", {})) for name, group in table.get("group", {}).items()]
    optional: dict[str, list[str]] = {}
    for group, listed in [(None, table.get("dependencies", {})), *groups, ("dev", table.get("dev-dependencies", {}))]:
        for name, stated in listed.items():
            for one in stated if isinstance(stated, list) else [stated]:
                if isinstance(one, dict) and one.get("optional"):
                    optional.setdefault(name_of(name), []).append(_from_poetry(name, one))
                else:
                    found.add([_from_poetry(name, one)], group)
    for group, names in table.get("extras", {}).items():
        found.add((entry for name in names for entry in optional.get(name_of(name), [name])), group)


def _from_poetry(name: str, stated: Any) -> str:
    """pip has no `||`, so of several ranges the newest counts."""
    from poetry.core.factory import Factory

    if isinstance(stated, dict) and "version" not in stated:
        return name if stated.keys().isdisjoint({"git", "path", "file", "url"}) else f"{name} @ its own source"
    needed = Factory.create_dependency(name, stated)
    if "||" in str(needed.constraint):
        needed.constraint = needed.constraint.flatten()[-1]
    return needed.to_pep_508()


def _setup_cfg(found: Pins, file: _File) -> None:
    def listed(text: str) -> list[str]:
        return _from_files(found, file, text.removeprefix("file:")) if text.startswith("file:") else _lines(text)

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_dict({"metadata": {}, "options": {}, "options.extras_require": {}})
    parser.read_string(file.text)
    options: dict[str, Any] = {key.replace("-", "_"): value for key, value in parser["options"].items()}
    options |= {key: listed(options.get(key, "")) for key in ("install_requires", "tests_require")}
    extras = {name: listed(text) for name, text in parser["options.extras_require"].items()}
    _setup(found, options | {"name": parser["metadata"].get("name"), "extras_require": extras})


def _setup_py(found: Pins, file: _File) -> None:
    def listed(name: str) -> list[str] | None:
        other = file.beside(name) or file.beside(f"requirements/{name}")
        return _entries(found, other) if other else None

    script, stated = SetupScript(file.text, listed), dict[str, Any]()
    for key in ("name", "python_requires", "install_requires", "tests_require", "extras_require"):
        try:
            stated[key] = script.argument(key)
        except Unreadable:
            stated[key] = listed("requirements.txt") if key == "install_requires" else None
            if stated[key] is None and "require" in key:
                found.skipped.append(f"{key} in setup.py, which cannot be read without running it")
    found.is_package = True
    _setup(found, stated)


def _setup(found: Pins, stated: dict[str, Any]) -> None:
    """The arguments of setuptools' `setup()`."""
    texts = {key: value for key, value in stated.items() if isinstance(value, str)}
    _project_table(found, {"name": texts.get("name"), "requires-python": texts.get("python_requires")})
    extras = stated["extras_require"] if isinstance(stated["extras_require"], dict) else {}
    for key, lines in [("", stated["install_requires"]), *extras.items(), ("test", stated["tests_require"])]:
        group, _, marker = key.partition(":")
        if lines and not isinstance(lines, Unreadable):
            found.add((f"{line}; {marker}" if marker else line for line in _lines(lines)), group)


def _lock(found: Pins, file: _File) -> None:
    """The releases in uv.lock, poetry.lock or pylock.toml. One package may have several, for different Pythons."""
    document, locked = tomllib.loads(file.text), {}
    for package in document.get("package") or document.get("packages") or []:
        marker = package.get("marker") or package.get("markers")
        markers = package.get("resolution-markers") or [marker if isinstance(marker, str) else ""]
        if "version" in package and package.get("source", {}).keys().isdisjoint(_NO_REGISTRY):
            for one in markers:
                if pin := pip_pin(f"{package['name']}=={package['version']}" + (f"; {one}" if one else "")):
                    locked[pin.name, pin.marker] = pin
    found.constraints += locked.values()


def _uv_installs(document: dict[str, Any]) -> dict[str, str]:
    """What `uv sync` installs on Linux, each with the extras that are asked of it."""
    packages = document.get("package", [])
    pythons = pythons_for(document.get("requires-python"))
    own = [one for one in packages if one.get("source", {}).keys() & {"editable", "virtual"}]
    waiting = [{"name": one["name"]} for one in own or packages]
    waiting += [needed for one in own for needed in one.get("dev-dependencies", {}).get("dev", [])]
    extras: dict[str, set[str]] = {}
    for needed in waiting:
        name, asked, marker = needed["name"], {"", *needed.get("extra", [])}, needed.get("marker")
        if not marker or any(applies(Requirement(f"{name}; {marker}"), f"{python}.99") for python in pythons):
            new, extras[name] = asked - extras.get(name, set()), asked | extras.get(name, set())
            for package in (one for one in packages if one["name"] == name):
                lists = {"": package.get("dependencies", []), **package.get("optional-dependencies", {})}
                waiting += [entry for extra in sorted(new) for entry in lists.get(extra, [])]
    return {
        name_of(name): ",".join(sorted(asked - {""}))
        for name, asked in extras.items()
        if name not in (one["name"] for one in own)
    }


def _poetry_installs(document: dict[str, Any]) -> dict[str, str]:
    """Before Poetry 2, only the packages that need one say which systems it is for."""
    packages, markers = document.get("package", []), dict[str, list[str]]()
    for name, stated in (item for one in packages for item in one.get("dependencies", {}).items()):
        for one in stated if isinstance(stated, list) else [stated]:
            markers.setdefault(name_of(name), []).append(one.get("markers", "") if isinstance(one, dict) else "")
    names = [name_of(one["name"]) for one in packages if not one.get("optional")]
    return {
        name: ""
        for name in names
        if any(not m or "extra" in m or pip_pin(f"{name}; {m}") for m in markers.get(name, [""]))
    }


def _whole_lock(found: Pins, file: _File) -> None:
    """A lock without its project: it is then what to install."""
    _lock(found, file)
    document, locked, found.constraints = tomllib.loads(file.text), found.constraints, []
    packages = document.get("package") or document.get("packages") or []
    if "lock-version" in document:
        wanted = {name_of(one["name"]): "" for one in packages}
    else:
        wanted = _poetry_installs(document) if "metadata" in document else _uv_installs(document)
    extras = {name: f"[{asked}]" if asked else "" for name, asked in wanted.items()}
    found.pins += [replace(pin, extras=extras[pin.name]) for pin in locked if pin.name in wanted]
    for one in packages:
        if name_of(one["name"]) in wanted and _NO_REGISTRY & {*one.get("source", {}), *one}:
            found.skip(one["name"], "is from a repository or a folder")
            found.lost[str([one.get(key) for key in ("name", "version", "source", "vcs")])] = one["name"]
    torch = next((one for one in packages if one["name"] == "torch" and _TORCH_INDEX.search(str(one))), None)
    found.build = next(iter(_TORCH_INDEX.findall(str(torch))), None)
    python = document.get("requires-python") or document.get("metadata", {}).get("python-versions", "*")
    found.add([_from_poetry("python", python)])
    with suppress(BadInput):
        if (chosen := file.beside(".python-version")) and (release := re.match(r"3\.\d+(\.\d+)?\s*$", chosen.text)):
            found.pins = [Pin("python", f"=={release[0].strip()}"), *(p for p in found.pins if p.name != "python")]


@dataclass(frozen=True)
class Format:
    name: str
    """A pattern for its file's name."""
    read: Callable[[Pins, _File], None]
    shown_by: Callable[[str], object] = lambda text: False
    """Tells it by its text, for a part of a report or a file of another name."""
    of_project: bool = False
    """A project's file of this name is read, in this order."""


FORMATS = (
    Format("setup.cfg", _setup_cfg, of_project=True),
    Format("setup.py", _setup_py, of_project=True),
    Format("*.py", _script, _header),
    Format("pyproject.toml", _pyproject, re.compile(r"(?m)^\[(?:project|tool\.poetry\.dependencies)\]").search, True),
    *(Format(name, _lock, of_project=True) for name in ("uv.lock", "poetry.lock", "pylock.toml")),
    Format("pylock.*.toml", _lock, re.compile(r"(?m)^\[\[packages?\]\]").search),
    Format(
        "conda-*.lock",
        _conda_list,
        re.compile(r"(?m)^(?:@EXPLICIT|# platform: \w+-\w+|[\w.-]+=\d[^=\s]*=\w+)\s*$").search,
    ),
    Format("*.toml", _pyproject),
    Format("*.y*ml", _environment, re.compile(r"(?m)^dependencies:[ \t]*(?:$|\[)").search),
    Format("*", _requirements),
)


def _read(found: Pins, file: _File, read: Callable[[Pins, _File], None], origin: str) -> None:
    try:
        read(found, file)
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{origin} is not valid TOML: {error}.") from error
    except (configparser.Error, ValueError, AttributeError, TypeError, LookupError, RecursionError) as error:
        raise BadInput(f"{origin} cannot be read: {error}.") from error


def _shown_in(text: str) -> Format | None:
    return next((format for format in FORMATS if format.shown_by(text)), None)


def _alone(file: _File, format: Format) -> Pins:
    """One file without its project, so nothing asks for its groups. Of two releases of a package, the first counts."""
    _read(found := Pins(), file, _whole_lock if format.read is _lock else format.read, file.path)
    pins, first = found.requirements(), dict[tuple[str, str], Pin]()
    found.pins = []
    for pin in pins:
        if pin.exact and first.setdefault((pin.name, pin.marker), pin) is not pin:
            found.skipped.append(f"`{pin}`, since an earlier line pins {pin.name}")
        else:
            found.pins.append(pin)
    found.skipped += [f"the group `{group}`, which is optional" for group in found.groups]
    return _leaving_cuda_to_torch(found)


def _leaving_cuda_to_torch(found: Pins) -> Pins:
    """A frozen environment lists the gigabytes that torch's CUDA build brought. Another build has no use for them."""
    brought = [pin for pin in found.pins if _WITH_CUDA_TORCH.fullmatch(pin.name)]
    if any(pin.name == "torch" for pin in found.pins) and any(pin.name.startswith("nvidia") for pin in brought):
        found.pins = [pin for pin in found.pins if pin not in brought]
        found.constraints += brought
    return found


def installed_pins(versions: Mapping[str, str]) -> Pins:
    """The packages of an environment as it was found."""
    found = Pins()
    found.add(f"{name}=={version}" for name, version in versions.items() if name != "pip")
    return _leaving_cuda_to_torch(found)


def read_pins(text: str) -> Pins | None:
    """None unless the text is one of these files, or a script with a header."""
    format = _shown_in(text)
    try:
        found = _alone(_File("it", text), format or FORMATS[-1])
    except BadInput as error:
        return Pins(skipped=[f"a file of pins, since {error.reason.removesuffix('.')}"]) if format else None
    return found if any(pin.versions for pin in found.pins) or (format and (found.pins or found.skipped)) else None


def script_header(script: str) -> Pins | None:
    return None if _header(script) is None else read_pins(script) or Pins()


def _from_disk(path: str) -> str:
    return read_text(os.path.expanduser(path), LARGEST_LOCK if path.endswith((".lock", ".toml")) else LARGEST_FILE)


def load_pins(name: str, text_of: Callable[[str], str] = _from_disk) -> Pins:
    """A file that the user names must be whole, unlike a part of one in a report."""
    file = _File(name, text_of(name), lambda path: None if ":/" in path else text_of(path))
    by_name = next(format for format in FORMATS if fnmatch(os.path.basename(name), format.name))
    if not (found := _alone(file, _shown_in(file.text) or by_name)).pins:
        raise BadInput(
            f"{name} has no pins.", "Give a requirements.txt, a lock file, an environment.yml or a pyproject.toml."
        )
    return found


def read_project(text_of: Callable[[str], str | None], origin: str) -> Pins:
    """`text_of` gives a file of the project by its path, or None. A package's requirements.txt holds constraints."""
    found, top = Pins(), _File("", "", text_of)
    for format in FORMATS:
        if format.of_project and (file := top.beside(format.name)):
            _read(found, file, format.read, f"The {format.name} of {origin}")
    listed = _entries(found, top.beside("requirements.txt"))
    if found.is_package or any(pin.name != "python" for pin in found.pins):
        listed += _entries(found, top.beside("constraints.txt"))
        found.constraints += [pin for pin in found.read(listed) if pin.versions]
    else:
        found.add(listed)
    for group in (*FOR_TESTS, *FOR_BENCHMARKS, *FOR_DEVELOPMENT):
        files = filter(None, (top.beside(pattern.format(group)) for pattern in _GROUP_FILES))
        if group not in found.groups and (entries := _entries(found, next(files, None))):
            found.add(entries, group)
    return found
