"""Words for a mistake in a matrix, with what was probably meant."""

import re
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from repro.errors import nearest
from repro.matrix.document import Location, Node, spaced
from repro.model.base import NAME_PATTERN
from repro.model.environment import EnvironmentSpec
from repro.model.matrix import MATRIX_VERSION, Claim, Matrix, Scenario

_SIDES = ("baseline", "candidate")
_EXAMPLES = {"python": "3.9.13", "torch": "1.12.1", "cuda": "11.3", "capability": "8.0", "architectures": "8.6"}
_HOMES: dict[str, type[BaseModel]] = {
    "in a claim": Claim,
    "in a scenario": Scenario,
    "in an environment": EnvironmentSpec,
    "at the top of the file": Matrix,
}


def empty_key_problem(location: Location, root: Node) -> str | None:
    """YAML reads `{side:old}` as one key with no value, and `{rate: 0,5}` as two keys."""
    key = str(location[-1])
    if meant := spaced(key.replace("\u00a0", "")):
        missing = "a space is missing after the colon" if ":" in key else "a key needs a colon and a space"
        return f"{missing}. Write `{meant}`."
    if isinstance(location[-1], str) and re.match(r"[-+.]?\d", key):
        return "a comma ends a value here. Write a number like 0.5 or 1000, and a list like [1, 2]."
    if " " in key:
        return f"a colon is missing. Write `{key.replace(' ', ': ', 1)}`."
    match location:
        case ("scenarios", _, "claims", _, "baseline" | "candidate", _):
            sides = [root.at((*location[:4], side, key)) for side in _SIDES]
            if not any(side and side.value for side in sides):
                return f"this factor has no value. Write `{key}: true`, `environment: {key}` or `some_factor: {key}`."
    return None


def describe_problem(detail: ErrorDetails, location: Location) -> str:
    kind, given = detail["type"], detail["input"]
    if kind == "extra_forbidden":
        return f"unknown key '{location[-1]}'. {_key_meant(location, given)}"
    if kind == "missing":
        return "this key is required." + (f" Write `version: {MATRIX_VERSION}`." if location == ("version",) else "")
    if given is None:
        return "this key has no value."
    if kind in ("dict_type", "model_type"):
        return f"must be a mapping of keys to values.{_mapping_meant(location, given)}"
    if kind == "list_type":
        return f"must be a list, such as [{given if _is_short(given) else 'a, b'}]."
    if kind == "too_short":
        return "must not be empty."
    if isinstance(given, list):
        return f"takes one value, not a list.{_several_meant(location)}"
    if kind in ("int_type", "int_parsing", "int_from_float"):
        return "must be a whole number."
    if kind == "literal_error":
        choices = re.findall(r"'(\w+)'", detail["msg"])
        return f"'{given}' is not valid. {nearest(str(given).lower(), choices)}"
    if kind == "string_pattern_mismatch":
        if detail["ctx"]["pattern"] == NAME_PATTERN:
            return f"'{given}' is not a valid name: use letters, digits and . _ + -"
        example = next((_EXAMPLES[str(step)] for step in reversed(location) if step in _EXAMPLES), "1.2")
        return f"'{given}' is not a version like {example}."
    return ("must be text" if kind == "string_type" else detail["msg"].removeprefix("Value error, ")) + "."


def _is_short(given: Any) -> bool:
    return isinstance(given, str) and len(given) < 80 and "\n" not in given


def _key_meant(location: Location, given: Any) -> str:
    key, model = str(location[-1]), _record_at(location[:-1])
    if model is Claim and key == "environment":
        return "It is a factor: put it under 'params', 'baseline', 'candidate' or 'across'."
    if model is Scenario and key == "environment":
        return "It is a factor: put it under 'params'."
    if not get_close_matches(key, model.model_fields, cutoff=0.75):
        if home := next((home for home, other in _HOMES.items() if key in other.model_fields), None):
            return f"It belongs {home}; check its indentation."
        if model is EnvironmentSpec and _is_short(given) and given[:1].isdigit():
            return f"To pin a package, write `pip: [{key}=={given}]`."
    return nearest(key.lower(), model.model_fields)


def _mapping_meant(location: Location, given: Any) -> str:
    if isinstance(given, list):
        return " Write `name: value` for each entry, with no dash and no square brackets."
    if not _is_short(given):
        return ""
    pairs = [spaced(part.strip()) for part in given.split(",")]
    if all(pairs):
        return f" Write `{{{', '.join(map(str, pairs))}}}`."
    return f" For an environment, write `{{environment: {given}}}`." if location and location[-1] in _SIDES else ""


def _several_meant(location: Location) -> str:
    match location:
        case ("environments", _, _):
            return " State an environment for each, and list those under a claim's 'across'."
        case ("scenarios", _, "claims", _, _):
            return " Write a claim for each."
        case ("scenarios", _, "command"):
            return " Write the command as one line."
    return ""


def _record_at(location: Location) -> type[BaseModel]:
    model: type[BaseModel] = Matrix
    steps = list(location)
    while steps:
        annotation = model.model_fields[str(steps.pop(0))].annotation
        model, depth = _record_in(annotation, 0) or (model, 0)
        del steps[:depth]
    return model


def _record_in(annotation: Any, depth: int) -> tuple[type[BaseModel], int] | None:
    """The record that a field holds, and under how many names or indices."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation, depth
    depth += getattr(annotation, "__origin__", None) in (dict, list)
    return next(filter(None, (_record_in(inner, depth) for inner in get_args(annotation))), None)
