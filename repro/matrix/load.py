"""Read matrix.yaml, and refuse a wrong one by file, line and key."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from repro.errors import BadInput
from repro.files import read_text
from repro.matrix.document import Location, Node, read_document
from repro.matrix.hints import describe_problem, empty_key_problem
from repro.model.base import NewerFormat
from repro.model.environment import HOST
from repro.model.matrix import MATRIX_VERSION, Matrix, is_factor

MAX_BYTES = 4 * 2**20
MAX_PROBLEMS = 10

_NULL = ("", "~", "null", "Null", "NULL")
_INTEGER = re.compile(r"[-+]?(0|[1-9](_?\d){0,30})")
_FLOAT = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d{1,2})?")
_SEVERAL_NUMBERS = re.compile(r"[-+]?[\d.][\d.e-]*([ ;]+[-+]?[\d.][\d.e-]*)+")
_ADDED_STEP = re.compile(r"\[key\]|float|(literal|list)\[.*\]")


@dataclass(frozen=True)
class MatrixFile:
    matrix: Matrix
    path: Path
    text: str
    root: Node

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent

    def refusal(self, location: Location, problem: str) -> BadInput:
        return BadInput(_placed(self.path, self.root, location, problem))


def load_matrix(path: Path) -> MatrixFile:
    if str(path) != "-" and not path.exists():
        raise BadInput(f"{path} does not exist.", "Name a matrix with -f, or start one with `repro init`.")
    return parse_matrix(read_text(path, MAX_BYTES), path)


def parse_matrix(text: str, path: Path) -> MatrixFile:
    root = read_document(text, str(path))
    stated = _plain(root, (), path, root)
    if isinstance(stated, dict) and "version" in stated:
        stated["version"] = _version(stated["version"], path, root)
        _anchor_paths(stated.get("environments"), path.absolute().parent)
    try:
        return MatrixFile(Matrix.model_validate(stated), path, text, root)
    except ValidationError as error:
        raise BadInput(_explain(error, path, root)) from error


def _version(typed: Any, path: Path, root: Node) -> int:
    if not re.fullmatch(r"[1-9]\d{0,8}", str(typed)):
        raise BadInput(_placed(path, root, ("version",), f"this is the file's format. Write {MATRIX_VERSION}."))
    if int(typed) > MATRIX_VERSION:
        problem = f"version {typed} is for a newer repro; this release reads up to version {MATRIX_VERSION}."
        raise NewerFormat(_placed(path, root, ("version",), problem), "Upgrade repro, or correct the line.")
    return int(typed)


def factor_value(typed: str) -> Any:
    """What a script receives for an unquoted value. Raises ValueError where YAML 1.1 and 1.2 disagree."""
    if typed in _NULL:
        return None
    if typed.lower() in ("true", "false"):
        return typed.lower() == "true"
    if typed.lower() in ("yes", "no", "on", "off"):
        switch = "true" if typed.lower() in ("yes", "on") else "false"
        raise ValueError(f"{typed} could be a switch or a word. Write {switch}, or '{typed}' in quotes.")
    if _INTEGER.fullmatch(typed):
        return int(typed)
    # A run of hex digits such as 1234e56 is a commit, not a number.
    if _FLOAT.fullmatch(typed) and not re.fullmatch(r"[0-9e]{7,40}", typed) and math.isfinite(float(typed)):
        return float(typed)
    return typed


def _is_factor(location: Location) -> bool:
    match location:
        case ("scenarios", _, "params", factor, *_):
            return is_factor(str(factor))
        case ("scenarios", _, "claims", _, "baseline" | "candidate" | "params" | "across", factor, *_):
            return is_factor(str(factor))
        case ("scenarios", _, "claims", _, "expect", _, "when", factor, *_):
            return is_factor(str(factor))
    return False


def _plain(node: Node, location: tuple[str | int, ...], path: Path, root: Node) -> Any:
    """Only factors' values are given types here. All else stays text until its own field reads it."""
    if isinstance(node.value, list):
        return [_plain(item, (*location, index), path, root) for index, item in enumerate(node.value)]
    if isinstance(node.value, dict):
        return {key: _plain(item, (*location, key), path, root) for key, item in node.value.items()}
    if not node.plain:
        return node.value
    try:
        if node.value.startswith(("\u201c", "\u2018")):
            raise ValueError("curly quotes. YAML takes straight ones.")
        if not node.value and location and (problem := empty_key_problem(location, root)):
            raise ValueError(problem)
        if _is_factor(location):
            if isinstance(location[-1], int) and _SEVERAL_NUMBERS.fullmatch(node.value):
                raise ValueError("a list's values are separated by commas. For one text, use quotes.")
            return factor_value(node.value)
    except ValueError as error:
        raise BadInput(_placed(path, root, location, str(error))) from error
    return None if node.value in _NULL else node.value


def _anchor_paths(environments: Any, folder: Path) -> None:
    """Make each local path in an environment absolute, so that it means the same from any folder."""

    def anchored(place: Any, *, bare: bool) -> Any:
        """With `bare`, a name that does not start like a path is one all the same."""
        if not isinstance(place, str) or ":" in place or place == HOST:
            return place
        is_path = place.startswith((".", "/", "~")) or bare
        return str(folder / os.path.expanduser(place)) if is_path else place

    for spec in environments.values() if isinstance(environments, dict) else ():
        if not isinstance(spec, dict):
            continue
        if "interpreter" in spec:
            spec["interpreter"] = anchored(spec["interpreter"], bare="/" in str(spec["interpreter"]))
        if "index" in spec:
            spec["index"] = anchored(spec["index"], bare=True)
        if isinstance(spec.get("channels"), list):
            spec["channels"] = [anchored(channel, bare=False) for channel in spec["channels"]]
        for source in spec["sources"].values() if isinstance(spec.get("sources"), dict) else ():
            if isinstance(source, dict) and "git" in source:
                source["git"] = anchored(source["git"], bare=True)


def _placed(path: Path, root: Node, location: Location, problem: str) -> str:
    key = ".".join(map(str, location))
    return f"{path}:{root.line_of(location)}: {f'{key}: ' if key else ''}{problem}"


def problems_of(error: ValidationError) -> dict[Location, str]:
    """What is wrong with a matrix, by the key that it is wrong at."""
    details = error.errors(include_url=False)
    misspelt_in = {detail["loc"][:-1] for detail in details if detail["type"] == "extra_forbidden"}
    problems: dict[Location, str] = {}
    for detail in details:
        if detail["type"] == "missing" and detail["loc"][:-1] in misspelt_in:
            continue
        # pydantic adds steps of its own for a mapping's key and for each member of a union.
        location = tuple(step for step in detail["loc"] if not _ADDED_STEP.fullmatch(str(step)))
        if detail["type"] == "extra_forbidden" and location[-1:] != detail["loc"][-1:]:
            location += detail["loc"][-1:]
        if isinstance(detail["input"], list) and detail["type"] == "literal_error":
            continue
        problems.setdefault(location, describe_problem(detail, location))
    return problems or {details[0]["loc"]: details[0]["msg"]}


def _explain(error: ValidationError, path: Path, root: Node) -> str:
    problems = problems_of(error)
    ordered = sorted(problems, key=root.line_of)
    lines = [_placed(path, root, at, problems[at]) for at in ordered[:MAX_PROBLEMS]]
    more = [f"... and {len(ordered) - MAX_PROBLEMS} more."] if len(ordered) > MAX_PROBLEMS else []
    return "\n".join(lines + more)
