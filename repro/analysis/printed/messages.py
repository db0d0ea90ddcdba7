"""Tells the warnings in a trial's two streams from its other messages."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from repro.analysis.printed.lines import visible_lines
from repro.escapes import without_escapes
from repro.model.observed import Warned
from repro.model.run import Trial

WarningKind = Literal["python", "logged"]
"""Of `warnings.warn` or torch; or a line that calls itself a warning, which may be the program's own log."""

_PRINTED_WARNING = re.compile(r"(?i)\W*(?:\[\w+ ?\d*\]\W*)?warn(?:ing)?\s*[:!\]]+\s*(?P<message>.*[a-z].*)")
_PYTHON_WARNING = re.compile(r"\S+:\d+: \w*Warning: ")
_LOG_PREFIX = re.compile(r"^[DIWEF]\d{4} [\d:.]+ +\d+ \S+:\d+\]|\b[\w.-]+\.(?:py|cc|cpp|cu|h):\d+")


@lru_cache(maxsize=1024)
def _printed_warnings(text: str) -> tuple[str, ...]:
    found = (_PRINTED_WARNING.match(line[:2000]) for line in visible_lines(text))
    return tuple(dict.fromkeys(match["message"] for match in found if match))


def warnings_of(trial: Trial) -> list[Warned]:
    """Those that were noted as they were given, and lines such as `print("Warning: using the slow path")`."""
    noted = [one.model_copy(update={"message": without_escapes(one.message)}) for one in trial.warned]
    streams = (trial.printed.text, trial.printed.errors) if trial.printed else ()
    starts = [start for one in noted if (start := one.message.strip().partition("\n")[0])]
    printed = [message for text in streams for message in _printed_warnings(text) if "Interquartile" not in message]
    others = [message for message in printed if not any(start in message for start in starts)]
    return [*noted, *(Warned(source="logging", category="", message=message) for message in others)]


def warning_kinds(lines: Sequence[str], messages: Sequence[str]) -> list[WarningKind | None]:
    """For each line, whether it is part of a warning. `messages` are those of the warnings that were noted."""
    parts = {part.strip() for message in messages for part in message.split("\n")} - {""}
    kinds: list[WarningKind | None] = []
    for line in lines:
        if _PYTHON_WARNING.match(line) or "Interquartile" in line or any(part in line for part in parts):
            kinds.append("python")
        elif _PRINTED_WARNING.match(line[:2000]):
            kinds.append("logged")
        else:  # Python prints the line of source, indented, below its warning.
            kinds.append("python" if kinds[-1:] == ["python"] and line.startswith("  ") else None)
    return kinds


@lru_cache(maxsize=1024)
def _without_warnings(text: str, messages: tuple[str, ...]) -> str:
    lines = visible_lines(text)
    kinds = warning_kinds(lines, messages)
    return "\n".join(_LOG_PREFIX.sub("", line) for line, kind in zip(lines, kinds, strict=True) if not kind)


def logged(trial: Trial) -> str:
    """Standard error without its warnings, which are a symptom of their own, and without places in the source."""
    if not trial.printed or not trial.printed.errors:
        return ""
    return _without_warnings(trial.printed.errors, tuple(without_escapes(one.message) for one in trial.warned))
