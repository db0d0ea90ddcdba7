"""A cell as a number: `739±3ms`, `2,184`, `2.4% faster`, `+15.9% 🔴`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from statistics import median
from typing import NamedTuple

from repro.intake.alerts import tags
from repro.intake.alerts.tables.words import FALL, RISE, Sense, Unit, says_fall, sense_of, unit_named

_DIGITS = r"(?:\d+(?:[.,']\d+| \d{3}(?!\d))*\.?|[.,]\d+)(?:[eE][-+]?\d{1,3})?"
_UNIT = r"%|×|[kMG] [^\W\d_]+/\w+|[^\W\d_]+(?: ?/ ?[^\W\d_]+| per \w+)?"
REMARK = rf"(?:(?:slower|faster|worse|better|slow-?down|speed-?up|regress\w*|improve\w*|ok|{RISE}|{FALL})\b)"
_CELL = re.compile(
    rf"(?P<lead>(?:[^\w(.,+<>$€£#-]|{REMARK}(?: by)?)*)(?P<sign>[-+]?) ?(?P<times>[x×])?(?P<digits>{_DIGITS})"
    rf"(?: ?(?!{REMARK})(?P<unit>{_UNIT}))?"
    rf"(?: ?(?:±|\+/?-) ?{_DIGITS}(?: ?(?!{REMARK})(?P<spread_unit>{_UNIT}))?)?"
    rf"(?P<tail>(?:[^\w(\[]|{REMARK}|[(\[][^()\[\]]*[)\]])*)",
    re.I,
)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)|(?:(\d+) ?h ?)?(\d+) ?m(?:in)? ?(\d+(?:\.\d+)?) ?s")
_SHORTCODES = {":red_circle:": "🔴", ":x:": "❌", ":warning:": "⚠", ":green_circle:": "🟢", ":rocket:": "🚀"}
_THREE_AFTER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


class Spelled(NamedTuple):
    """The parts of a cell, before its digits are read."""

    sign: str
    digits: str
    unit: Unit | None
    remark: str


@dataclass(frozen=True)
class Quantity:
    value: float
    rounding: float
    """Half a step of its last digit."""
    unit: Unit | None
    signed: bool
    says: Sense
    """By a word, as in `2.4% faster`."""
    marked: Sense
    """By a word or by a mark, such as a red dot."""


@lru_cache(maxsize=2**16)
def spelled(cell: str) -> Spelled | None:
    if len(cell) > 100:
        return None
    cell = re.sub(r":[a-z_]+:", lambda code: _SHORTCODES.get(code[0], ""), cell).strip(" _")
    # pyperf adds the change to the later value: `15 ms: 1.25x slower`.
    cell = re.sub(r": (\S+x (?:slower|faster))$", r" (\1)", cell)
    if clock := _CLOCK.fullmatch(cell):
        hours, minutes, seconds = (
            float(part or 0) for part in (clock.groups()[:3] if clock[2] else clock.groups()[3:])
        )
        return Spelled("", f"{3600 * hours + 60 * minutes + seconds:.4f}", unit_named("s"), "")
    match = _CELL.fullmatch(tags.with_leading_minus(cell))
    if not match:
        return None
    # In `739±3%` the per cent belongs to the spread alone.
    name = match["times"] or match["unit"] or (match["spread_unit"] or "").strip("%")
    unit = unit_named(name) if name else None
    if name and not unit:
        return None
    remark = f"{match['lead']} {match['tail']}"
    return Spelled(
        match["sign"] or ("-" if says_fall(re.sub(r"\(.*", "", remark)) else ""), match["digits"], unit, remark
    )


def is_number(cell: str) -> bool:
    return spelled(cell) is not None


class Numbers:
    """Reads the cells of columns that belong together. What `1,234` means is learnt from all of them."""

    def __init__(self, cells: Iterable[str], *, may_be_large: bool = True) -> None:
        digits = [parts.digits for parts in map(spelled, cells) if parts]
        unclear = [number for number in digits if _THREE_AFTER.fullmatch(number)]
        clear = [number for number in digits if not _THREE_AFTER.fullmatch(number)]
        points = sum(bool(re.search(r"^[^.]*\.\d+(?:[eE].*)?$|,\d{3},", number)) for number in clear)
        commas = sum(bool(re.search(r"^[^,]*,\d+(?:[eE].*)?$|\.\d{3}\.", number)) for number in clear)
        self._thousands = "," if points > commas else "." if commas > points else _thousands_by_size(unclear, clear)
        # A writer who leaves 2184 without a separator does not put one into 1,234.
        self._trusted = may_be_large and not any(re.match(r"\d{4}", number) for number in clear)

    def read(self, cell: str) -> Quantity:
        parts = spelled(cell)
        if parts is None:
            raise ValueError(f"'{cell[:40]}' is not a number" if cell else "a number is missing")
        digits = parts.digits
        if (unclear := _THREE_AFTER.fullmatch(digits)) and unclear[1] == self._thousands:
            if not self._trusted:
                raise ValueError(f"'{cell}' is ambiguous: write it as the other numbers are written")
            digits = digits.replace(unclear[1], "")
        value = tags.read_number(parts.sign + digits)
        last = re.search(r"(?:[.,](\d+))?(?:[eE]([-+]?\d+))?$", digits)
        places = len(last[1] or "") - int(last[2] or 0) if last and not re.search(r"([.,]).*\1", digits) else 0
        says = sense_of(re.sub(r"[^A-Za-z -]", "", parts.remark))
        rounding = 0.5 * 10.0 ** -max(places, -100)
        return Quantity(value, rounding, parts.unit, bool(parts.sign), says, sense_of(parts.remark))


def _thousands_by_size(unclear: list[str], clear: list[str]) -> str | None:
    """Beside 945 and 875, `1,064` is about a thousand. Beside 2 and 3, it is about one."""
    whole = [float(number) for number in clear if number.isdigit()]
    separators = {number[-4] for number in unclear}
    if len(separators) == 2:
        return max(",.", key=lambda mark: -sum(number[-4] == mark for number in unclear))
    if whole and unclear and median(whole) > 30 * min(float(number[:-4]) for number in unclear):
        return separators.pop()
    return None
