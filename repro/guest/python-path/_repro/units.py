"""Numbers as programs print them: with a unit that changes with their size."""

import re
from typing import Optional, Tuple

_SECONDS = {
    1e-9: "ns nsec nsecs nanosec nanosecs nanosecond nanoseconds",
    1e-6: "us \u00b5s \u03bcs \u00b5sec \u03bcsec usec usecs microsec microsecs microsecond microseconds",
    1e-3: "ms msec msecs millis millisec millisecs millisecond milliseconds",
    1: "s sec secs second seconds \u79d2",
    60: "min mins minute minutes",
    3600: "h hr hrs hour hours",
}
_BYTES = {1: "b byte bytes", 1e3: "kb", 1e6: "mb", 1e9: "gb", 1e12: "tb"}
_BYTES.update({2**10: "kib", 2**20: "mib", 2**30: "gib", 2**40: "tib"})
_UNITS = {
    name: (kind, size)
    for kind, sizes in (("time", _SECONDS), ("memory", _BYTES))
    for size, names in sizes.items()
    for name in names.split()
}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(r"\s*({})(?:[ \t]?(it/s|s/it|[^\W\d_]+)(?![^\W\d]|\s*[=:]))?".format(_NUMBER))
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_THEN_SECONDS = re.compile(r" ?[\d.]+ ?s\b")
_NAMES_A_SIZE = re.compile(r"mem|rss|bytes|(^|_)[kmg]i?b$", re.IGNORECASE)
_NAMES_A_TIME = re.compile("time|sec|latency|duration", re.IGNORECASE)


def _unit(word: Optional[str]) -> Tuple[Optional[str], float]:
    # A lone small b is more often a letter than bytes, and a capital S or H is no time.
    if not word or word in ("b", "S", "H"):
        return None, 1
    return _UNITS.get(word.lower(), (None, 1))


def read_quantity(text: str, name: str, pattern: str = "") -> Optional[Tuple[float, int]]:
    """The number that `text` begins with, and where it ends.

    It is given in the unit that the metric's `name` ends in, or else in seconds or bytes. A unit that the user's
    `pattern` spells out cannot change, so that number stays as it was printed.
    """
    found = _QUANTITY.match(text)
    if not found:
        return None
    number, word = float(found.group(1)), found.group(2)
    if word and re.search(r"\)(?:\\s[*+?]?|\\? [*+?]?)*" + re.escape(word) + r"(?![\w|?])", pattern):
        return number, found.end()
    if word in ("it/s", "s/it"):
        upside_down = (word == "it/s") == bool(_NAMES_A_TIME.search(name))
        return 1 / number if upside_down and number else number, found.end()
    kind, size = _unit("min" if word == "m" and _THEN_SECONDS.match(text, found.end()) else word)
    if word in _MULTIPLES and found.start(2) == found.end(1):
        if not _NAMES_A_SIZE.search(name):
            return number * _MULTIPLES[word], found.end()
        kind, size = _unit(word + "ib")
    if kind is None:
        return number, found.end(1)
    total, end = number * size, found.end()
    while kind == "time" and size >= 60:  # As in "1min 3s".
        found = _QUANTITY.match(text, end)
        next_kind, next_size = _unit(found and {"m": "min"}.get(found.group(2), found.group(2)))
        if not found or next_kind != kind or next_size >= size:
            break
        total, end, size = total + float(found.group(1)) * next_size, found.end(), next_size
    named_kind, named_size = _unit(re.split(r"[_.]", name)[-1].lower())
    return float("{:.15g}".format(total / (named_size if named_kind == kind else 1))), end
