"""What the functions of this package share: their keywords are the command line's flags."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from repro.errors import BadInput, nearest
from repro.model.terms import FLAGS, flag_of
from repro.model.terms import PathLike as PathLike
from repro.progress import SILENT, Progress

T = TypeVar("T")
_NOT_RECORDED = ("out", "resume", "notify")
"""The command goes into the report, and a webhook's address is a secret."""
ShowProgress = bool | Progress
"""True for progress bars on standard error, or an object of your own that is told of the progress."""


def progress_for(progress: ShowProgress) -> Progress:
    if progress is True:
        from repro.terminal import Terminal

        return Terminal()
    return progress or SILENT


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def as_typed(value: object) -> str:
    """A value from Python, as it would be typed after a flag."""
    try:
        return os.fspath(value) if isinstance(value, str | os.PathLike) else json.dumps(value)
    except TypeError as error:
        remedy = "Give a number, a text or a path. Code runs from a file, which `%%writefile script.py` saves."
        raise BadInput(f"A {type(value).__name__} cannot be passed to a trial's process.", remedy) from error


def typed_pairs(pairs: Mapping[str, object] | None) -> dict[str, str]:
    return {name: as_typed(value) for name, value in as_mapping(pairs).items()}


def as_mapping(pairs: Mapping[str, T] | None) -> Mapping[str, T]:
    if pairs and not isinstance(pairs, Mapping):
        raise BadInput("Names and values are given as a dict.", 'For NAME=VALUE, write {"NAME": VALUE}.')
    return pairs or {}


def check_keywords(terms: Mapping[str, object], kind: type) -> None:
    for name in terms.keys() - kind.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{name}'. {nearest(name, kind.__annotations__)}")


def command_line(command: str, *operands: object, **flags: object) -> str:
    """The command that runs it again, without what ties it to one folder."""
    words = [as_typed(operand) for operand in operands if operand is not None]
    for name, value in flags.items():
        typed = os.fspath(value) if isinstance(value, os.PathLike) else value
        if name not in _NOT_RECORDED and not (name in FLAGS and FLAGS[name].default == typed):
            words += _flag(flag_of(name), value)
    return shlex.join(["repro", command, *words])


def _flag(flag: str, value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = [f"{name}={typed}" for name, typed in typed_pairs(value).items()]
    if value is True:
        yield flag
    elif value is not None and value is not False:
        for item in map(as_typed, value if isinstance(value, Sequence) and not isinstance(value, str) else [value]):
            yield from [f"{flag}={item}"] if item.startswith("-") else [flag, item]
