"""A benchmark's name as tags, and a change as a number."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from repro.errors import BadInput

MOST_ROWS = 100_000
MOST_TAGS = 64
LONGEST_ROW = 2000

MODE = "#mode"
ABSENT = "not "
_MODES = {"pt2", "eager", "jit", "inductor", "compile", "compiled", "dynamo", "torchscript"}
_BRACKETS = re.compile(r"[(\[{]([^()\[\]{}]*)[)\]}]")
_NUMBER = re.compile(r"([-+]?) ?(\d[\d.,' ]{0,40}?|[.,]\d{1,40})([eE][-+]?\d{1,3})? ?%?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([.,' ])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")

Tagged = dict[str, str]
"""A row's tags, each with its column."""


def refuse_too_many(rows: int, origin: str) -> None:
    if rows > MOST_ROWS:
        raise BadInput(f"{origin}: more than the limit of {MOST_ROWS:,} rows.", "Split it, by device or by suite.")


def with_leading_minus(typed: str) -> str:
    """Spreadsheets also write -12.5 as (12.5) and as 12.5-."""
    return re.sub(r"^\((\d[\d.,' %]*)\)$|^(\d[\d.,' %]*)-$", r"-\1\2", typed)


def read_number(typed: str) -> float:
    match = _NUMBER.fullmatch(with_leading_minus(typed.strip()))
    digits = match[2] if match else ""
    if not re.fullmatch(r"\d*[.,]?\d*", digits) and (grouped := _GROUPED.fullmatch(digits)):
        digits = digits.replace(grouped[1], "")
    if not match or not re.fullmatch(r"\d*[.,]?\d*", digits):
        raise ValueError(f"'{typed[:40]}' is not a number" if typed.strip() else "it has no change")
    number = float(match[1] + digits.replace(",", ".") + (match[3] or ""))
    if not math.isfinite(number) or abs(number) > 1e100:
        raise ValueError(f"'{typed}' is too large")
    return number


def fields_of(name: str) -> list[str]:
    """Split `model, SGD, (pt2) foreach` or `test_eval[model-cuda-eager]`. A field in brackets keeps them."""
    if test := re.fullmatch(r"([\w.:/-]+)\[([^\[\]]*)\]", name):
        return [test[1], *filter(None, map(str.strip, re.split(r"[-,]", test[2])))]
    if call := re.fullmatch(r"(\w+(?:\.\w+)+)\((.*)\)", name):
        values = (value.strip(" '\"") for value in re.findall(r"(?:\([^()]*\)|[^,])+", call[2]))
        return [*call[1].split("."), *(re.sub(r", ?", "x", value).strip("()") for value in values if value)]
    if re.fullmatch(r"[(\[{][^()\[\]{}]*[)\]}]", name):
        name = name[1:-1]
    name = re.sub(r" ?= ?", "=", name)
    if not re.search(r"[,;|]", name):
        name = re.sub(r"[ /]", ",", name)
    # A comma between digits, after '=', is a decimal comma.
    name = re.sub(r"(=\d+),(\d+)(?=$|, |[;|])", r"\1.\2", name)
    # Brackets that start a field, as in "(pt2) foreach", are a field of their own.
    name = re.sub(r"(^|[,;| ])(\([^(),;|]*\))", r"\1,\2,", name)
    return [field for part in re.split(r"[,;|]", name) if (field := part.strip(" '\"`"))]


def tag_fields(rows: Sequence[list[str]]) -> list[Tagged]:
    """Give columns to unnamed fields.

    The fields that every row has before its last are a column each, and the rest are one column of options. The mode
    of execution is a column wherever it stands, and a row that states none is tagged with the lack of it.
    """
    modes = [[field.strip("()") for field in fields if _is_mode(field)] for fields in rows]
    plain = [[field for field in fields if not _is_mode(field)] for fields in rows]
    fixed = max(min(map(len, plain), default=0) - 1, 0)
    stated = {mode for row in modes for mode in row if mode}
    lacking = [ABSENT + next(iter(stated))] if len(stated) == 1 else []
    return [
        {field: f"#{min(place, fixed)}" for place, field in enumerate(fields)}
        | dict.fromkeys(list(filter(None, own)) or lacking, MODE)
        for fields, own in zip(plain, modes, strict=True)
    ]


def _is_mode(field: str) -> bool:
    return field.lower() in _MODES or (field.startswith("(") and bool(_BRACKETS.fullmatch(field)))


def spelling_key(tag: str) -> str:
    return " ".join(tag.casefold().split()).removesuffix(".")


def one_spelling(rows: list[Tagged]) -> list[Tagged]:
    """Tags that differ only in case, or by a full stop, take the commonest spelling."""
    spellings: dict[str, str] = {}
    for tag, _ in Counter(tag for row in rows for tag in row).most_common():
        spellings.setdefault(spelling_key(tag), tag)
    return [{spellings[spelling_key(tag)]: column for tag, column in row.items()} for row in rows]


def check_tags(fields: Sequence[str]) -> None:
    if not fields:
        raise ValueError("it has no tags")
    if len(fields) > MOST_TAGS:
        raise ValueError(f"it has more than {MOST_TAGS} tags")
