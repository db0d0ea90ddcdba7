"""When a scheduled run begins: an ordinary cron line, and the six fields that EventBridge Scheduler reads."""

import re
from dataclasses import dataclass
from itertools import groupby

from repro.errors import BadInput


@dataclass(frozen=True)
class Schedule:
    name: str
    cron: str
    timezone: str
    enabled: bool = True


_EXAMPLE = "A cron line is minute, hour, day of the month, month and day of the week, such as '30 2 * * 1-5'."
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "sunday monday tuesday wednesday thursday friday saturday"
_LONGEST_MONTH = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class _Field:
    title: str
    low: int
    high: int
    names: tuple[str, ...] = ()

    def number(self, word: str) -> int:
        for offset, name in enumerate(self.names):
            if word in (name, name[:3]):
                return self.low + offset
        if not re.fullmatch(r"[0-9]{1,4}", word) or not self.low <= int(word) <= self.high:
            raise BadInput(f"'{word}' is no {self.title}: give {self.low} to {self.high}.", _EXAMPLE)
        return int(word)

    def values(self, text: str) -> set[int]:
        return {value for item in text.split(",") for value in self._item(item)}

    def _item(self, item: str) -> range:
        span, slash, step = item.partition("/")
        if slash and not re.fullmatch(r"0*[1-9][0-9]{0,3}", step):
            raise BadInput(f"The step in '{item}' must be a whole number above 0.", _EXAMPLE)
        if int(step or 1) > self.high:
            raise BadInput(f"The step in '{item}' is longer than the {self.title} field, which ends at {self.high}.")
        first, dash, last = span.partition("-")
        if span == "*":
            start, end = self.low, self.high
        else:
            start = self.number(first)
            end = self.number(last) if dash else self.high if slash else start
        if self is _WEEKDAY and start > end == 0:
            end = 7
        if start > end:
            raise BadInput(f"The range '{span}' runs backwards.", "Write it as two ranges, such as 22-23,0-2.")
        return range(start, end + 1, int(step or 1))


_MINUTE = _Field("minute", 0, 59)
_HOUR = _Field("hour", 0, 23)
_DAY = _Field("day of the month", 1, 31)
_MONTH = _Field("month", 1, 12, tuple(_MONTHS.split()))
_WEEKDAY = _Field("day of the week", 0, 7, tuple(_WEEKDAYS.split()))


def five_fields(line: str) -> list[str]:
    words = _NICKNAMES.get(line.strip().lower(), line.lower()).split()
    if len(words) != 5:
        raise BadInput(f"'{line}' has {len(words)} fields, not five.", _EXAMPLE)
    return words


def to_scheduler(line: str) -> list[str]:
    """The expressions that together fire when cron would.

    Given both a day of the month and a day of the week, cron fires on either. Scheduler takes only one of the two,
    so such a line becomes two expressions.
    """
    words = five_fields(line)
    fields = (_MINUTE, _HOUR, _DAY, _MONTH, _WEEKDAY)
    minutes, hours, days, months, weekdays = (field.values(word) for field, word in zip(fields, words, strict=True))
    weekdays = {weekday % 7 for weekday in weekdays}
    every_day, every_weekday = len(days) == 31, len(weekdays) == 7
    by_day, by_weekday = (_spell(days, _DAY), "?"), ("?", _spell_weekdays(weekdays))
    day_exists = any(min(days) <= _LONGEST_MONTH[month - 1] for month in months)

    if not words[2].startswith("*") and not words[4].startswith("*"):
        choices = [("*", "?")] if every_day or every_weekday else [by_day, by_weekday] if day_exists else [by_weekday]
    elif every_weekday:
        choices = [by_day] if day_exists else []
    elif every_day:
        choices = [by_weekday]
    else:
        raise BadInput(
            f"cron reads '{line}' as days that match both '{words[2]}' and '{words[4]}', which Scheduler cannot say.",
            "Put * in one of the two day fields.",
        )
    if not choices:
        raise BadInput(f"'{line}' never fires: those months have no such day.")
    time = f"{_spell(minutes, _MINUTE)} {_spell(hours, _HOUR)}"
    return [f"cron({time} {day} {_spell(months, _MONTH)} {weekday} *)" for day, weekday in choices]


def _runs(values: set[int]) -> list[list[int]]:
    by_offset = groupby(enumerate(sorted(values)), lambda pair: pair[1] - pair[0])
    return [[value for _, value in run] for _, run in by_offset]


def _spell(values: set[int], field: _Field) -> str:
    if len(values) == field.high - field.low + 1:
        return "*"
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in _runs(values))


def _spell_weekdays(values: set[int]) -> str:
    """By name, since Scheduler counts Sunday as 1 and cron as 0."""
    names = [name[:3].upper() for name in _WEEKDAY.names]
    return ",".join("-".join(dict.fromkeys((names[run[0]], names[run[-1]]))) for run in _runs(values))
