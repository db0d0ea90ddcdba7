"""A SPEC from the command line: some pins, or the name of an environment."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from repro.environments.locking.releases import releases
from repro.environments.projects.trees import Repository
from repro.environments.registries import indexes
from repro.environments.registries.channels import Channels, package_name
from repro.errors import BadInput, Unavailable, nearest
from repro.files import decode
from repro.intake.pin_files import LARGEST_LOCK, Pin, Pins, load_pins, script_header
from repro.matrix.load import load_matrix
from repro.model.base import NAME_PATTERN
from repro.model.environment import HOST, HOST_SPEC, EnvironmentSpec
from repro.model.matrix import MODE, MODE_WORDS, VARIABLE, is_factor, modes_of, variables_of
from repro.planning.imported_pins import imported_packages
from repro.planning.planner import Side
from repro.planning.question import ONE_VALUE, Question, as_name, typed_factors
from repro.planning.stated_pins import SUFFIXES, with_stated_pins

_KEYS = ("python", "torch", "cuda", "torch_from", "companions", "as_of", "index", "interpreter", "image", "base")
_FACTOR = "param."
_BARE_MODES = tuple(f"{word}=" for word in MODE_WORDS)
_BARE_VARIABLE = re.compile(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+=")
_OUTSIDE_QUOTES = r'(?=(?:[^"]*"[^"]*")*[^"]*$)'
_BETWEEN = re.compile(r"(?:\s*,\s*(?![^\[]*\])|\s+(?=[\w.-]+[<>~!=]))" + _OUTSIDE_QUOTES)
_OPERATOR = re.compile(r"\s*([<>~!=]?=|[<>])\s*" + _OUTSIDE_QUOTES)


def read_spec(typed: str, question: Question) -> Side:
    """A SPEC of settings alone has the environment of the script's header, or else the host's."""
    words = [word for word in _BETWEEN.split(_OPERATOR.sub(r"\1", typed.strip())) if word]
    words = [MODE + word if word.startswith(_BARE_MODES) else word for word in words]
    words = list(dict.fromkeys(VARIABLE + word if _BARE_VARIABLE.match(word) else word for word in words))
    _refuse_slips(words)
    pairs = [word.partition("=")[::2] for word in words if "=" in word]
    settings = Side(
        factors=typed_factors({key.removeprefix(_FACTOR): value for key, value in pairs if key.startswith(_FACTOR)}),
        variables=variables_of({key: value.strip('"') for key, value in pairs}),
        modes=modes_of(dict(pairs)),
    )
    pins = [("torch" if key == "pytorch" else key, value) for key, value in pairs if not _is_setting(f"{key}=")]
    names = [word for word in words if "=" not in word] + [value for key, value in pins if key == "environment"]
    pins = [pin for pin in pins if pin[0] != "environment"]
    if not words or len(names) > 1 or len(dict(pins)) < len(pins) or not all(value.strip("=") for _, value in pins):
        raise BadInput(
            f"'{typed}' is not a SPEC.", "Give pins such as torch=1.13.1,numpy=1.24, or one environment's name."
        )
    files = [(name, _pins_in(name)) for name in names if _is_file_of_pins(name)]
    base = _named(names[0], question) if names and not files else None
    header = script_header(question.source()) if question.script.is_file() else None
    if not pins and not files and (base or not header):
        unused = (f"The script's header is not used: {names[0]} is run as it is.",) if header else ()
        return replace(settings, name=_side_name(names[0]) if names else HOST, spec=base or HOST_SPEC, notes=unused)
    stated = base.model_dump(mode="json", exclude_defaults=True) if base else {}
    stated |= {key: value.lstrip("=") for key, value in pins if key in _KEYS}
    if isinstance(stated.get("companions"), str):
        stated["companions"] = stated["companions"].split("+")
    for package, version in (pin for pin in pins if pin[0] not in _KEYS):
        exact = version.lstrip("=")
        _check_pin(package, exact, stated, question)
        from_conda = exact == version and _conda_has(package, exact, stated, question)
        stated = with_pin(stated, "conda" if from_conda else "pip", package, exact)
    notes = []
    is_dated = "as_of" in stated and not stated.keys() & {"torch", "pip", "packages", "companions"}
    if (is_dated or question.takes_imports) and not (
        files or base or header or stated.keys() & {"interpreter", "image"}
    ):
        found = [name for name in imported_packages(question) if question.offline or _exists(name, stated)]
        files.append(("the program's imports", Pins([Pin(name) for name in found])))
        notes += [f"From the program's imports, it gets {', '.join(found)}."] if found else []
    for origin, file in [*files, *([("the script's header", header)] if header else [])]:
        stated, said = with_stated_pins(stated, file, origin, question.offline)
        notes += said
    name = as_name("-".join([*names, *(f"{key}-{value.lstrip('=')}" for key, value in pins)]) or "header")
    spec = checked(stated or ({"python": "latest"} if header else {}), typed)
    lost = files[0][1].lost if files and names else None
    return replace(settings, name=name, spec=spec, named=False, notes=tuple(notes), lost=lost)


def _side_name(typed: str) -> str:
    return typed if re.fullmatch(NAME_PATTERN, typed) else as_name(typed[-50:])


def _is_file_of_pins(name: str) -> bool:
    return name.endswith(SUFFIXES)


def _pins_in(name: str) -> Pins:
    """A file, or git's REV:PATH. The path is taken from the current folder, or else from the repository's top."""
    revision, colon, path = name.removeprefix("git:").partition(":")
    if not colon or os.path.exists(name):
        return load_pins(name)
    if (repository := Repository.around(Path.cwd())) is None:
        raise BadInput(f"'{name}' is a file of a commit, and this folder is in no git repository.")
    commit, here = repository.commit(revision), Repository(Path.cwd())

    def text_of(file: str) -> str:
        for place in (f"{commit}:./{file}", f"{commit}:{file}"):
            if (size := here.answer("cat-file", "-s", place)) and int(size) <= LARGEST_LOCK:
                return decode(here.git("cat-file", "blob", place), f"{revision}:{file}")
        raise BadInput(f"{revision} has no file {file}.")

    return load_pins(path, text_of)


def _python_in(name: str) -> Path | None:
    """That of a venv or a conda prefix."""
    python = Path(os.path.abspath(os.path.expanduser(name)), "bin/python")
    return python if os.path.lexists(python) else None


def names_environment(typed: str, question: Question) -> bool:
    """Whether this end of a bisection is an environment, and so no release or commit."""
    name = typed.partition(",")[0]
    if "=" in typed or _is_file_of_pins(name) or _python_in(name):
        return True
    with suppress(BadInput):
        repository = Repository.around(Path.cwd()) if question.program else None
        return name in _known(question) and not (repository and repository.find_commit(name))
    return False


def _is_setting(word: str) -> bool:
    return word.startswith((_FACTOR, VARIABLE, MODE, *_BARE_MODES)) or _BARE_VARIABLE.match(word) is not None


def has_pins(typed: str) -> bool:
    """Whether a SPEC says anything of its environment."""
    return any(word and not _is_setting(word) for word in _BETWEEN.split(typed.strip()))


def _refuse_slips(words: list[str]) -> None:
    seen: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if ranged := re.fullmatch(r"([\w.-]+)(?:[<>]=?|[~!]=)(.*)", word):
            remedy = f"Name one release, such as {ranged[1]}={ranged[2]}. `repro bisect` searches a range."
            raise BadInput(f"'{word}' is a range of versions, and a side needs one.", remedy)
        if colon := re.fullmatch(r"([\w.-]+)(?::\s*|\s+|@)(\d[\w.+]*)", word):
            raise BadInput(f"'{word}' is not a pin.", f"Did you mean {colon[1]}={colon[2]}?")
        if key.startswith(VARIABLE) and (is_factor(key) or not equals):
            raise BadInput(f"'{word}' sets no variable.", f"Write it like {VARIABLE}OMP_NUM_THREADS=4, in capitals.")
        if key.startswith(MODE) and (is_factor(key) or not equals):
            raise BadInput(f"'{word}' sets no mode.", "Write it like compile=off or device=cpu.")
        if value.startswith("[") or (seen and not equals and re.fullmatch(r"\d[\d.]*|true|false", word)):
            raise BadInput(f"{key if equals else [*seen][-1]} takes one value here, not a list.", ONE_VALUE)
        if equals and seen.setdefault(key, value) != value:
            raise BadInput(f"{key} is given two values on one side: {seen[key]} and {value}.", ONE_VALUE)


def _check_pin(package: str, version: str, stated: dict[str, Any], question: Question) -> None:
    """Any word that is no key is taken for a package, so a slip would cost a resolve and end as `not_run`."""
    head, dot, rest = package.partition(".")
    factor = rest if dot and get_close_matches(head, ["param"]) else package
    as_factor = f"For a value that the script reads, write {_FACTOR}{factor}={version}."
    if factor != package or not re.fullmatch(r"v?\d[\w.!+*]*(=\S+)?", version):
        close = get_close_matches(package, _KEYS, n=1, cutoff=0.75)
        remedy = f"Did you mean {close[0]}={version}?" if close else as_factor
        raise BadInput(f"'{package}={version}' is read as a package, and {version} is no version of it.", remedy)
    source = question.source() if question.program or question.script.is_file() else ""
    name = re.escape(package)
    if re.search(rf"(?m)^\s*(from|import)\b.*\b{name}\b", source):
        return
    if "REPRO_PARAMS" in source and re.search(rf"(\[|get\()\s*['\"]{name}['\"]", source):
        raise BadInput(f"'{package}={version}' is read as a package, but the script reads {package} itself.", as_factor)
    if not question.offline and not _exists(package, stated):
        close = get_close_matches(package, [*_KEYS, *re.findall(r"(?m)^\s*(?:from|import) (\w+)", source)], n=1)
        raise BadInput(
            f"There is no package '{package}'.", f"Did you mean {close[0]}={version}?" if close else as_factor
        )


def _exists(package: str, stated: dict[str, Any]) -> bool:
    """True also where the registries cannot be asked: the run then says so."""
    try:
        places = [indexes.PYPI, *filter(None, [stated.get("index")])]
        listed = any(indexes.files(place, package) for place in places)
        return listed or bool(Channels(stated.get("channels", [])).records(package))
    except Unavailable:
        return True


def with_pin(stated: dict[str, Any], kind: str, package: str, version: str) -> dict[str, Any]:
    if kind in ("torch", "python"):
        return stated | {kind: version}
    others = {
        key: [text for text in stated.get(key, []) if _name(package_name(text)) != _name(package)]
        for key in ("packages", "pip")
    }
    others["packages" if kind == "conda" else "pip"].append(f"{package}{'=' if kind == 'conda' else '=='}{version}")
    return stated | others


def checked(stated: dict[str, Any], typed: str) -> EnvironmentSpec:
    try:
        return EnvironmentSpec.model_validate(stated)
    except ValidationError as error:
        problem = error.errors()[0]
        said = f"{problem['input']} is no {problem['loc'][0]} version" if problem["loc"] else problem["msg"]
        if problem["loc"] == ("torch_from",):
            said = "torch_from is pypi or conda"
        elif problem["loc"][:1] == ("companions",):
            said = f"'{problem['input']}' is not a package's name. Write it like companions=torchvision+timm"
        raise BadInput(f"'{typed}': {said.removeprefix('Value error, ')}.") from error


def _name(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


def _known(question: Question) -> dict[str, EnvironmentSpec]:
    return load_matrix(question.matrix).matrix.environments if question.matrix.exists() else {}


def _named(name: str, question: Question) -> EnvironmentSpec:
    known = _known(question) if name != HOST else {}
    if name != HOST and name not in known:
        if python := _python_in(name):
            return EnvironmentSpec(interpreter=str(python))
        if os.path.isdir(name):
            raise BadInput(f"{name} is a folder without bin/python.", "Name a venv, a conda prefix or a file of pins.")
        remedy = f"{nearest(name, [*known, HOST])} A pin is written like torch=1.13.1."
        raise BadInput(f"'{name}' is no pin, and no environment of {question.matrix}.", remedy)
    return known.get(name, HOST_SPEC)


def _conda_has(package: str, version: str, stated: dict[str, Any], question: Question) -> bool:
    """Beside conda-forge's torch, its own build of a package is the one that links against it."""
    if "torch" not in stated or "index" in stated or stated.get("torch_from") == "pypi":
        return False
    if question.offline:
        return True
    try:
        found = releases(package, EnvironmentSpec(packages=[package], channels=stated.get("channels", [])))[1]
    except Unavailable:
        return False
    return any(f"{release}.".startswith(f"{version}.") for release in found)
