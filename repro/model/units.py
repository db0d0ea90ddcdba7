"""Margins, sizes and durations, as people type them."""

import math
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from repro.model.base import Record

_QUANTITY = re.compile(r"\+?((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?)\s*([A-Za-z%]*)")
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_SECONDS = {"": 1, "ms": 0.001} | {
    name: seconds
    for seconds, names in (
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
    )
    for name in names.split()
}


def _quantity(typed: Any, units: dict[str, Any], example: str) -> tuple[float, str]:
    text = str(typed).strip()
    match = _QUANTITY.fullmatch(text)
    if not match or match[2].lower() not in units:
        raise ValueError(f"'{text}' is not like {example}")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", match[1]):
        raise ValueError(f"'{text}' is ambiguous: write it with a decimal point, or without the comma")
    number = float(match[1].replace(",", "."))
    if not math.isfinite(number * units[match[2].lower()]):
        raise ValueError(f"'{text}' is too large")
    return number, match[2].lower()


def parse_bytes(typed: Any) -> int:
    number, unit = _quantity(typed, _BYTES, "512MiB or 8GiB")
    return int(number * _BYTES[unit])


def parse_seconds(typed: Any) -> float:
    """The one grammar of durations, for matrix files and flags alike. A bare number is seconds."""
    number, unit = _quantity(typed, _SECONDS, "90s, 10m, 2h or 3d")
    return number * _SECONDS[unit]


def show_bytes(size: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if abs(size) >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


class Margin(Record):
    """How much worse is worse: a share of the baseline (`10%`), or an amount of the metric (`0.001`)."""

    amount: float = Field(ge=0)
    relative: bool

    @model_validator(mode="before")
    @classmethod
    def _read(cls, typed: Any) -> Any:
        if isinstance(typed, dict | Margin):
            return typed
        number, unit = _quantity(typed, {"": 1, "%": 1}, "10% (relative) or 0.001 (absolute)")
        return {"amount": number / 100 if unit else number, "relative": bool(unit)}

    def above(self, level: float) -> float:
        """`level`, raised by this margin."""
        return level * (1 + self.amount) if self.relative else level + self.amount

    def __str__(self) -> str:
        return f"{self.amount * 100:g}%" if self.relative else f"{self.amount:g}"


TYPED_QUANTITY = WithJsonSchema({"type": ["string", "number"]})
Bytes = Annotated[int, Field(gt=0), BeforeValidator(parse_bytes), TYPED_QUANTITY]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(parse_seconds), TYPED_QUANTITY]
