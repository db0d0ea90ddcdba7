"""What the name of a column says that it holds."""

import re
from collections.abc import Sequence

from repro.intake.alerts.tables.words import STATED, spaced, unit_named

CHANGE = re.compile(
    r"change|\bdelta|\bdiff(?:erence)?s?\b|δ|∆|slow ?-?down|regression|speed ?-?up|improvement|\bgain\b|\bratio\b"
)
RELATIVE = re.compile(r"\bratio\b|\bfactor\b|\brel(?:ative)?\b|\bnormali[sz]ed\b|% of\b|\bvs\b")
DIFFERENCE = re.compile(r"\bdelta|\bdiff(?:erence)?s?\b|δ|∆")
SPREAD = re.compile(
    r"\b(?:std|stdev|stddev|sd|sem|stderr|err|iqr|ci|mad|cv|variance|noise|p ?-?val(?:ue)?|outliers)\b|^p$|±|\+/-"
)
BOOKKEEPING = re.compile(r"#|no\.?|id|index|unnamed: 0|rank|rounds|iterations|runs|repeats|date|timestamp|url|link")
VERDICT = re.compile(
    r"(?:is )?(?:status|verdict|result|outcome|conclusion|trend|direction|significan\w+"
    r"|regress\w+|slower|faster|improve\w+"
    r"|flag|flagged|alert|severity|change|winner|notes?|comments?|remarks?|pass(?:ed)?|ok)\??"
)
STATISTIC = re.compile(r"\b(?:median|mean|avg|average|min|max|p\d\d|value|result|total)\b")
METRIC = re.compile(r"(?:metric|measure|measurement|quantity|units?)(?: name)?")
LABEL = re.compile(
    r"(?:model|name|test|benchmark|bench|op|operator|case|config|tags?|shape|size|workload|kernel)s?(?: name)?"
)

# From the earliest to the latest: `main` is the earlier beside `pr`, and the later beside `stable`.
_SIDES = (
    "before base baseline control old previous prev reference ref original orig good pre without unpatched",
    "stable release",
    "main master trunk upstream nightly",
    "current curr cur head latest",
    "after affected candidate treatment new now bad post pr patch patched branch contender experiment with this ours",
)
_ORDER = {word: place for place, words in enumerate(_SIDES) for word in words.split()}
_VERSION = re.compile(r"(?<![\d.])\d+(?:\.\d+)+|\b\d{4}-\d\d-\d\d|(?<=\bv)\d+\b|^\d{4}(?= )")


def side_order(name: str) -> int | None:
    """The place of a word such as `before` or `after` in time. `before this PR` is before."""
    return next((_ORDER[word] for word in re.findall(r"[a-z]+", spaced(name)) if word in _ORDER), None)


def version_in(name: str) -> tuple[int, ...]:
    """A version, a date or the number of a saved run."""
    found = _VERSION.search(spaced(name))
    return tuple(map(int, re.findall(r"\d{1,20}", found[0]))) if found else ()


def stem(name: str) -> str:
    """What is measured, without the side, the version and the unit: `time` for `old_time (ms)`."""
    words = re.sub(r"\[[^\]]*\]|<[^>]*>|\w+ ?/ ?\w+", " ", _VERSION.sub(" ", STATED.sub(" ", spaced(name))))
    kept = [
        word
        for word in re.findall(r"[^\W\d]\w*", words)
        if word not in _ORDER and word not in ("v", "torch", "pytorch")
    ]
    return " ".join(word for word in kept if word == "min" or not unit_named(word))


def in_order(names: Sequence[str]) -> tuple[str, str] | None:
    """Two names as (before, after), if they say which is which."""
    if len(names) != 2:
        return None
    first, second = names
    one, other = side_order(first), side_order(second)
    if one is not None and other is not None and one != other:
        return (first, second) if one < other else (second, first)
    if version_in(first) and version_in(second) and version_in(first) != version_in(second):
        return (first, second) if version_in(first) < version_in(second) else (second, first)
    return None


def is_heading(cell: str) -> bool:
    """Whether a cell is more likely the name of a column than a tag."""
    name = spaced(cell)
    is_side = side_order(name) in (0, len(_SIDES) - 1) and (not stem(name) or len(name.split()) > 1) and "," not in name
    return bool(is_side or LABEL.fullmatch(name) or (CHANGE.search(name) and len(name) < 30))
