"""What a project says that it and its tests need. None of its code is run to find out."""

import configparser
import posixpath
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from repro.environments.projects.trees import Files
from repro.errors import BadInput
from repro.intake.setup_script import SetupScript, Unreadable

FOR_TESTS = ("test", "tests", "testing", "pytest", "unittest")
FOR_BENCHMARKS = ("bench", "benchmark", "benchmarks")
FOR_DEVELOPMENT = ("dev", "develop", "development")
_LIST_FILES = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt",
               "requirements/{}.txt", "{}/requirements.txt")  # fmt: skip


@dataclass
class Project:
    is_package: bool = False
    name: str | None = None
    python: str | None = None
    requires: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)
    """Its extras and its dependency groups."""
    remarks: list[str] = field(default_factory=list)

    def add_extra(self, name: str, requirements: Iterable[str]) -> None:
        self.extras.setdefault(canonicalize_name(name), []).extend(requirements)

    def for_tests(self) -> list[str]:
        """The names of the extras. Tools for development are taken only if nothing is named for tests."""
        tests = [name for name in FOR_TESTS if name in self.extras]
        tests = tests or [name for name in FOR_DEVELOPMENT if name in self.extras][:1]
        return tests + [name for name in FOR_BENCHMARKS if name in self.extras]

    def requirements(self, extras: Iterable[str], *, own: bool = True) -> list[Requirement]:
        """An extra may name the project itself, with other extras."""
        found, waiting, seen = [], [*(self.requires if own else []), *(f"self[{name}]" for name in extras)], set[str]()
        for text in waiting:
            try:
                needed = Requirement(text)
            except InvalidRequirement:
                self.remarks.append(f"'{text}' is left out, since it is no requirement that can be locked.")
                continue
            if canonicalize_name(needed.name) in ("self", self.name):
                fresh = sorted(set(map(canonicalize_name, needed.extras)) - seen)
                seen.update(fresh)
                waiting += [line for name in fresh for line in self.extras.get(name, [])]
            elif needed.url:
                self.remarks.append(f"'{text}' is left out, since only releases can be locked.")
            else:
                found.append(needed)
        return found


def read_project(files: Files, origin: str) -> Project:
    """`files` start at the project's folder."""
    project = Project()
    for name, read in (("setup.cfg", _setup_cfg), ("setup.py", _setup_py), ("pyproject.toml", _pyproject)):
        try:
            if name in files:
                read(project, files)
        except (tomllib.TOMLDecodeError, configparser.Error, AttributeError, TypeError, LookupError) as error:
            raise BadInput(f"The {name} of {origin} cannot be read: {error}.") from error
    if not project.is_package and not project.requires:
        project.requires = _listed(files, "requirements.txt") or []
    for name in (*FOR_TESTS, *FOR_BENCHMARKS, *FOR_DEVELOPMENT):
        lists = [_listed(files, pattern.format(name)) for pattern in _LIST_FILES]
        if name not in project.extras and any(lists):
            project.add_extra(name, next(filter(None, lists)))
    project.name = project.name and canonicalize_name(project.name)
    return project


def _lines(stated: str | Iterable[str]) -> list[str]:
    lines = stated.replace("\\\n", " ").splitlines() if isinstance(stated, str) else stated
    return [line for text in lines if (line := re.sub(r"(^|\s)#.*|\s--hash\S+", "", text).strip())]


def _listed(files: Files, path: str, within: tuple[str, ...] = ()) -> list[str] | None:
    """The lines of a requirements file, with those of the files that it includes."""
    path = posixpath.normpath(path)
    if path not in files or path in within:
        return None
    found = []
    for line in _lines(files[path].text):
        if included := re.fullmatch(r"(?:-r|--requirement)[\s=]*(\S+)", line):
            found += _listed(files, posixpath.join(posixpath.dirname(path), included[1]), (*within, path)) or []
        elif itself := re.fullmatch(r"(?:-e\s*)?\.[./]*(\[.*\])?", line):
            found.append(f"self{itself[1] or ''}")
        elif not line.startswith(("--", "-c", "-i", "-f")):
            found.append(line)
    return found


def _from_files(files: Files, paths: str | list[str]) -> list[str]:
    names = paths.split(",") if isinstance(paths, str) else paths
    return [line for name in names for line in _listed(files, name.strip()) or []]


def _setup_cfg(project: Project, files: Files) -> None:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(files["setup.cfg"].text)

    def listed(text: str) -> list[str]:
        return _from_files(files, text.removeprefix("file:")) if text.startswith("file:") else _lines(text)

    options = {key.replace("-", "_"): value for key, value in parser.items("options")} if "options" in parser else {}
    project.name, project.python = parser.get("metadata", "name", fallback=None), options.get("python_requires")
    project.requires = listed(options.get("install_requires", ""))
    if "tests_require" in options:
        project.add_extra("test", listed(options["tests_require"]))
    for name, text in parser.items("options.extras_require") if "options.extras_require" in parser else ():
        project.add_extra(name, listed(text))


def _setup_py(project: Project, files: Files) -> None:
    def read_list(name: str) -> list[str] | None:
        return _listed(files, name if name in files else f"requirements/{name}")

    script, stated = SetupScript(files["setup.py"].text, read_list), dict[str, Any]()
    for key in ("name", "python_requires", "install_requires", "tests_require", "extras_require"):
        try:
            stated[key] = script.argument(key)
        except Unreadable:
            stated[key] = _listed(files, "requirements.txt") if key == "install_requires" else None
            if stated[key] is None and "require" in key:
                project.remarks.append(f"{key} in setup.py cannot be read without running it. Pin what is missing.")
    project.is_package = True
    project.name = stated["name"] if isinstance(stated["name"], str) else project.name
    project.python = stated["python_requires"] if isinstance(stated["python_requires"], str) else project.python
    project.requires += _lines(stated["install_requires"] or [])
    extras = stated["extras_require"] if isinstance(stated["extras_require"], dict) else {}
    for key, lines in [*extras.items(), ("test", stated["tests_require"])]:
        name, _, marker = key.partition(":")
        if lines and not isinstance(lines, Unreadable):
            marked = [f"{line}; {marker}" if marker else line for line in _lines(lines)]
            project.add_extra(name, marked) if name else project.requires.extend(marked)


def _pyproject(project: Project, files: Files) -> None:
    stated = tomllib.loads(files["pyproject.toml"].text)
    table, tools = stated.get("project", {}), stated.get("tool", {})
    project.is_package |= bool(table or "build-system" in stated or "poetry" in tools)
    _poetry(project, tools.get("poetry", {}))
    project.name, project.python = table.get("name", project.name), table.get("requires-python", project.python)
    dynamic = tools.get("setuptools", {}).get("dynamic", {})
    project.requires += _from_files(files, dynamic.get("dependencies", {}).get("file", []))
    project.requires = list(table.get("dependencies", project.requires))
    for name, listed in dynamic.get("optional-dependencies", {}).items():
        project.add_extra(name, _from_files(files, listed["file"]))
    groups = [table.get("optional-dependencies", {}), stated.get("dependency-groups", {})]
    groups += [tools.get("pdm", {}).get("dev-dependencies", {})]
    groups += [{"dev": tools["uv"]["dev-dependencies"]} if "dev-dependencies" in tools.get("uv", {}) else {}]
    for name, environment in tools.get("hatch", {}).get("envs", {}).items():
        lines = [*environment.get("dependencies", []), *environment.get("extra-dependencies", [])]
        groups += [{{"default": "dev", "hatch-test": "test"}.get(name, name): lines} if lines else {}]
    for name, lines in (item for group in groups for item in group.items()):
        project.add_extra(name, (line if isinstance(line, str) else f"self[{line['include-group']}]" for line in lines))
    if not (tools.get("uv", {}).get("package", True) and tools.get("poetry", {}).get("package-mode", True)):
        project.is_package = False


def _poetry(project: Project, table: dict[str, Any]) -> None:
    def listed(dependencies: dict[str, Any]) -> list[str]:
        return [text for name, stated in dependencies.items() if (text := _poetry_requirement(name, stated))]

    project.name = table.get("name", project.name)
    project.requires += listed(table.get("dependencies", {}))
    groups = {name: group.get("dependencies", {}) for name, group in table.get("group", {}).items()}
    for name, dependencies in [*groups.items(), ("dev", table.get("dev-dependencies"))]:
        if dependencies:
            project.add_extra(name, listed(dependencies))
    for name, lines in table.get("extras", {}).items():
        project.add_extra(name, lines)


def _poetry_requirement(name: str, stated: Any) -> str | None:
    """Of several constraints for one package, the last counts: it is the one for the newest Python."""
    stated = stated[-1] if isinstance(stated, list) else stated
    details = stated if isinstance(stated, dict) else {"version": stated}
    if name == "python" or details.get("optional"):
        return None
    parts = []
    for sign, version in re.findall(r"([\^~<>=!]*)\s*(\d[\w.*+]*)", details.get("version", "").rpartition("|")[2]):
        numbers = version.split(".")
        if sign in ("^", "~"):
            kept = 2 if sign == "~" else next((i + 1 for i, part in enumerate(numbers) if part != "0"), len(numbers))
            parts += [f">={version}", f"=={'.'.join(numbers[:kept])}.*"]
        else:
            parts.append(f"{'==' if sign in ('', '=') else sign}{version}")
    extras = f"[{','.join(details['extras'])}]" if "extras" in details else ""
    return f"{name}{extras}{','.join(parts)}" + (f"; {details['markers']}" if "markers" in details else "")
