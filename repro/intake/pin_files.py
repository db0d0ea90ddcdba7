"""Read the pins of requirements.txt, environment.yml, pyproject.toml and a script's PEP 723 header."""

import os
import re
import tomllib
from dataclasses import dataclass, field
from typing import Any

import yaml
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from repro.errors import BadInput
from repro.files import read_text
from repro.intake.bug_reports.vocabulary import package_name
from repro.matrix.document import read_document

LARGEST_FILE = 2**20
_HEADER = re.compile(r"(?m)^# /// script\s*\n(?P<body>(?:#(?: .*)?\n)+?)# ///\s*$")
_CONDA = re.compile(
    r"(?:[\w-]+::)?(?P<name>[A-Za-z_][\w.-]*) ?"
    r"(?P<version>(?:[=<>!~]{0,2} ?\d[\w.*+]*)(?:, ?[=<>!~]{1,2}\d[\w.*+]*)*)?(?:[= ][\w.*]+)?"
)
_OF_THE_BUILD = re.compile(
    r"lib(?!rosa).*|cuda.*|cudnn|cpuonly|mkl.*|pytorch-(?:cuda|mutex)|torchtriton|blas|ca-certificates|openssl|-.*|ld-impl.*"
    r"|intel-openmp|ncurses|readline|tk|xz|zlib|bzip2|sqlite|python-abi|pip"
)
_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "platform_machine": "x86_64"}


@dataclass(frozen=True)
class Pin:
    name: str
    versions: str = ""
    """As pip writes them: `==1.0`, `<2`, or nothing."""
    extras: str = ""
    conda: bool = False

    @property
    def exact(self) -> str | None:
        """The release or the series, if it names one."""
        single = re.fullmatch(r"===?([^,]+?)(?:\.\*)?", self.versions)
        return single[1] if single else None

    @property
    def for_conda(self) -> str:
        return f"{self.name}={self.exact}" if self.exact else f"{self.name}{self.versions}"

    def __str__(self) -> str:
        return f"{self.name}{self.extras}{self.versions}"


@dataclass
class Pins:
    pins: list[Pin] = field(default_factory=list)
    """Python's own is among them."""
    skipped: list[str] = field(default_factory=list)
    """Each entry that is no pin from a registry, with the reason."""


def read_pins(text: str) -> Pins | None:
    """None unless the text is one of these files, or a script with a header."""
    return script_header(text) or _pyproject(text) or _environment(text) or _requirements(text)


def load_pins(file: str) -> Pins:
    """A file that the user names must be whole, unlike a part of one in a report."""
    text = read_text(os.path.expanduser(file), LARGEST_FILE)
    try:
        if file.endswith(".toml"):
            tomllib.loads(text)
        elif file.endswith((".yml", ".yaml")) and text.strip():
            read_document(text, file)
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{file}: not valid TOML: {error}.") from error
    if (found := read_pins(text)) is not None:
        return found
    if file.endswith(".txt") and (wrong := [entry for entry in _entries(text) if not _add(Pins(), entry)]):
        raise BadInput(f"{file}: '{wrong[0][:120]}' is not a requirement.", "Write it as pip takes it: NAME==VERSION.")
    raise BadInput(f"{file} has no pins.", "Give a requirements.txt, an environment.yml or a pyproject.toml.")


def script_header(script: str) -> Pins | None:
    if not (header := _HEADER.search(script + "\n")):
        return None
    try:
        return _project(tomllib.loads("\n".join(line[2:] for line in header["body"].splitlines())))
    except tomllib.TOMLDecodeError as error:
        return Pins(skipped=[f"the `# /// script` header, which is not valid TOML ({error})"])


def _pyproject(text: str) -> Pins | None:
    if not re.search(r"(?m)^\[(?:project|tool\.poetry\.dependencies)\]", text):
        return None
    try:
        document = tomllib.loads(text)
        found = _project(document.get("project", {}))
        for name, wanted in document.get("tool", {}).get("poetry", {}).get("dependencies", {}).items():
            _add(
                found,
                name + _from_poetry(wanted.get("version", " @ source") if isinstance(wanted, dict) else str(wanted)),
            )
        groups = [*document.get("project", {}).get("optional-dependencies", {}), *document.get("dependency-groups", {})]
        sources = list(document.get("tool", {}).get("uv", {}).get("sources", {}))
    except (tomllib.TOMLDecodeError, AttributeError, TypeError):
        return Pins(skipped=["pyproject.toml, which cannot be read"])
    found.skipped += [f"the group `{group}`, which is optional" for group in groups]
    found.skipped += [f"the source of `{name}`, which is another index or address" for name in sources]
    return found


def _from_poetry(wanted: str) -> str:
    if short := re.fullmatch(r"([\^~])(\d+)((?:\.\d+)*)", wanted):
        major, minor = int(short[2]), int([*short[3].split(".")[1:], "0"][0])
        return f">={wanted[1:]},<" + (f"{major + 1}" if short[1] == "^" and major else f"{major}.{minor + 1}")
    return "" if wanted == "*" else f"=={wanted}" if wanted[:1].isdigit() else wanted


def _project(table: dict[str, Any]) -> Pins:
    found = Pins()
    listed = table.get("dependencies", [])
    python = [f"python{table['requires-python']}"] if "requires-python" in table else []
    for entry in [*python, *(listed if isinstance(listed, list) else [listed])]:
        _add(found, str(entry))
    return found


def _environment(text: str) -> Pins | None:
    if not re.search(r"(?m)^dependencies:\s*(?:$|\[)", text):
        return None
    try:
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return None
    if not isinstance(document, dict) or not isinstance(document.get("dependencies"), list):
        return None
    found = Pins()
    for entry in document["dependencies"]:
        if isinstance(entry, dict):
            for wanted in entry.get("pip") or []:
                _add(found, wanted if isinstance(wanted, str) else "?")
        elif isinstance(entry, str) and (conda := _CONDA.fullmatch(entry.strip())):
            versions = re.sub(r"^=?(?=\d)(.*?)\.?\*?$", r"==\1.*", conda["version"] or "")
            if _OF_THE_BUILD.fullmatch(package_name(conda["name"])):
                found.skipped += [f"`{entry}`, which comes with the build"] if entry != "pip" else []
            else:
                found.pins.append(
                    Pin(package_name(conda["name"]), re.sub(r"(\d\.\d+\.\d+)\.\*$", r"\1", versions), conda=True)
                )
        else:
            found.skipped.append(f"`{entry[:120] if isinstance(entry, str) else '?'}`, which is no name with a version")
    channels = [name for name in document.get("channels") or [] if isinstance(name, str)]
    found.skipped += [
        f"the channel `{name}`: conda-forge is used" for name in channels if name not in ("conda-forge", "nodefaults")
    ]
    return found


def _entries(text: str) -> list[str]:
    lines = text.replace("\\\n", " ").split("\n")
    return list(filter(None, (re.sub(r"(?:^|\s)#.*|\s--hash[= ]\S+", "", line).strip() for line in lines)))


def _requirements(text: str) -> Pins | None:
    found = Pins()
    for entry in _entries(text):
        if not _add(found, entry):
            return None
    return found if any(pin.versions for pin in found.pins) else None


def _add(found: Pins, entry: str) -> bool:
    """False if the entry is nothing that a requirements file may hold."""
    try:
        wanted = Requirement(entry)
    except InvalidRequirement:
        is_place = bool(re.match(r"--?[a-z]|[\w+]+://|\.{0,2}/|\.$", entry))
        found.skipped.append(
            f"`{entry[:120]}`, which is " + ("an index, an address or a file" if is_place else "no requirement")
        )
        return is_place
    if wanted.url or wanted.name.endswith((".whl", ".gz", ".zip")):
        found.skipped.append(f"`{entry[:120]}`, which is an index, an address or a file")
    elif wanted.marker and "python" not in str(wanted.marker) and not wanted.marker.evaluate(_LINUX):
        found.skipped.append(f"`{entry[:120]}`, which is for another system")
    elif any(pin.name == package_name(wanted.name) and pin.versions for pin in found.pins):
        found.skipped.append(f"`{entry[:120]}`, since an earlier line pins {wanted.name}")
    else:
        extras = f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
        found.pins.append(Pin(package_name(wanted.name), str(wanted.specifier), extras))
    return True


def python_for(pin: Pin) -> str | None:
    """The release that it names, or the most widely supported series that it allows."""
    suited = (f"3.{minor}" for minor in (11, 12, 10, 13, 9, 14, 8, 7, 6))
    if pin.exact and "." in pin.exact:
        return pin.exact
    return next((series for series in suited if allows(pin.versions, f"{series}.99")), None)


def allows(versions: str, version: str) -> bool:
    try:
        return SpecifierSet(versions).contains(version, prereleases=True)
    except InvalidSpecifier:
        return False
