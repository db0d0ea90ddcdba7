"""The units of time and size; and margins, sizes and durations as people type them."""

import math
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from repro.model.base import Record

_QUANTITY = re.compile(r"\+?((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?)\s*([A-Za-z%]*)")
SECONDS = {
    name: seconds
    for seconds, names in {
        1e-9: "ns nsec nsecs nanosec nanosecs nanosecond nanoseconds",
        1e-6: "µs μs us µsec μsec usec usecs microsec microsecs microsecond microseconds",
        1e-3: "ms msec msecs millis millisec millisecs millisecond milliseconds",
        1.0: "s sec secs second seconds 秒",
        60.0: "min mins minute minutes",
        3600.0: "h hr hrs hour hours",
    }.items()
    for name in names.split()
}
BYTES = dict.fromkeys(("b", "byte", "bytes"), 1) | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000), ("ib", 1024))
}
"""Both are in lower case. `guest/` cannot import them, so a test holds its own table against these."""

# Where a size or a duration is asked for, shorter names are clear too.
_TYPED_BYTES = BYTES | {"": 1} | {prefix + suffix: BYTES[f"{prefix}ib"] for prefix in "kmgt" for suffix in ("", "i")}
_TYPED_SECONDS = SECONDS | {"": 1.0, "m": 60.0} | dict.fromkeys(("d", "day", "days"), 86400.0)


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
    number, unit = _quantity(typed, _TYPED_BYTES, "512MiB or 8GiB")
    return int(number * _TYPED_BYTES[unit])


def parse_seconds(typed: Any) -> float:
    """The one grammar of durations, for matrix files and flags alike. A bare number is seconds."""
    number, unit = _quantity(typed, _TYPED_SECONDS, "90s, 10m, 2h or 3d")
    return number * _TYPED_SECONDS[unit]


def show_bytes(size: float) -> str:
    for unit in ("GiB", "MiB", "KiB"):
        if abs(size) >= (scale := BYTES[unit.lower()]):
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
