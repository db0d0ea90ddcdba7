"""What every record shares: strict keys, a digest, and a format version."""

import hashlib
import json
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from repro.errors import BadInput
from repro.model.migrations import current_version, migrate

_NEWER = "newer_format"


class NewerFormat(BadInput):
    """A file is whole, but a newer repro wrote it."""


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Versioned(Record):
    """A record that is stored. Wherever it is read, alone or inside another, an older version is migrated first."""

    format_name: ClassVar[str]
    """Its key in `migrations.STEPS`."""
    format: int = 0
    """Always the current version. It differs from this default, so that it is written even where defaults are not."""

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, document: Any, info: ValidationInfo) -> Any:
        if not isinstance(document, dict):
            return document
        current = current_version(cls.format_name)
        # Lines of version 1 state no version. Nor does code that makes a new record.
        version = document.get("format", 1 if info.mode == "json" else current)
        if type(version) is not int or version < 1:
            raise ValueError(f"its format, {version!r}, is not a version number")
        if version > current:
            raise PydanticCustomError(_NEWER, "format {version} comes from a newer repro", {"version": version})
        if version < current:
            try:
                document = migrate(cls.format_name, document, version)
            except (LookupError, TypeError, AttributeError) as error:
                raise ValueError(f"it is not of format {version}, as it says ({error!r})") from error
        return document | {"format": current}


def _inside(path: str) -> str:
    if not path or "\0" in path or PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError(f"the path '{path}' leaves its folder")
    return path


# Names become file names, and stored runs come from strangers: neither may point outside the run's folder.
NAME_PATTERN = r"^\w[\w.+=@-]*$"
LONGEST_NAME = 120
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN, max_length=LONGEST_NAME)]
InsidePath = Annotated[str, AfterValidator(_inside)]

R = TypeVar("R", bound=Record)
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(_canonical(value).encode()).hexdigest()


def _newer_version(problem: ErrorDetails) -> int | None:
    if problem["type"] == _NEWER:
        return int(problem["ctx"]["version"])
    # A record that has only ever had one version may state it as a literal.
    stated = problem["input"] if problem["loc"] == ("format",) else None
    return stated if type(stated) is int and stated > 1 else None


def parse_stored(kind: type[R], content: str | bytes, origin: str | Path) -> R:
    """Open a stored record of any known version, refusing by name one that is damaged or comes from a newer repro."""
    try:
        return kind.model_validate_json(content)
    except ValidationError as error:
        problems = error.errors(include_url=False)
        for problem in problems:
            if version := _newer_version(problem):
                reason = f"{origin} comes from a newer repro: format {version} is not one that this release reads."
                raise NewerFormat(reason, "Upgrade repro.") from error
        where = ".".join(map(str, problems[0]["loc"]))
        raise BadInput(f"{origin}: damaged{f' at {where}' if where else ''}: {problems[0]['msg']}.") from error
