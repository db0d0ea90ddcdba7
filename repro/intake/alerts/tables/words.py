"""What the words, units and marks of a table mean, and what the name of a column says that it holds."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from repro.model.matrix import Better
from repro.model.units import BYTES, SECONDS

Sense = Literal[-1, 0, 1]
"""1 says "worse", -1 says "better", and 0 says neither."""


class Unit(NamedTuple):
    name: str
    dimension: Literal["time", "size", "rate", "count", "percent", "ratio"]
    scale: float = 1.0

    @property
    def better(self) -> Better | None:
        return "higher" if self.dimension == "rate" else "lower" if self.dimension in ("time", "size") else None


PERCENT, RATIO = Unit("%", "percent"), Unit("x", "ratio")
_PREFIXES = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
_RATE = re.compile(r"([kmgt]?)(?:[fqrtisw]ps|flops?|ops|hz|bps)")
_PER = re.compile(r"([\wµμ ]*?) ?(?:/|\bper\b) ?([\wµμ]+)")

_WORSE = re.compile(r"slower|slow ?-?down|worse|regress|degrad|[🔴🟥❌🚨🐢🐌👎⚠]", re.I)
_BETTER = re.compile(r"faster|speed ?-?up|better|improv|\bgain|[🟢🟩🚀👍]", re.I)
RISE = r"(?:up|higher|more|increased?|larger)"
FALL = r"(?:down|lower|less|fewer|decreased?|smaller|drop(?:ped)?|reduction|reduced|saved|savings?)"
MARKS = re.compile(r" ?[🔴🟥❌🚨🐢🐌👎⚠🟢🟩🚀👍✅\ufe0f]+ ?")
_DENIED = re.compile(r"\b(?:no|not|non)\b", re.I)
STATED = re.compile(
    r"\b(?:(higher|larger|bigger|more)|lower|smaller|less) (?:is|=|means) (?:(better|faster)|worse|slower)"
)
_HIGHER = re.compile(
    r"\b(?:throughput|thpt|tput|bandwidth|speed(?! ?-?up)|accuracy|acc|top ?-?[15]|score|f1|auc|bleu|mfu|reward"
    r"|[fqrtisw]ps|[gt]?flops)\b|↑"
)
_LOWER = re.compile(
    r"\b(?:latency|(?:run|wall)?times?|timings?|duration|elapsed|memory|mem|rss|loss|perplexity|ppl|wer)\b|↓"
)


def spaced(name: str) -> str:
    """`beforeTime_ms` as `before time ms`."""
    return re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|_", " ", name).lower()


def unit_named(name: str) -> Unit | None:
    """The unit that is spelled exactly so, as after a number."""
    word = name.lower().strip(" .")
    if word in ("%", "pct", "percent", "per cent"):
        return PERCENT
    if word in ("x", "×", "times"):
        return RATIO
    if word in SECONDS or name == "m":
        return Unit(name, "time", SECONDS.get(word, 60.0))
    if word in BYTES:
        return Unit(name, "size", BYTES[word])
    if word in _PREFIXES:
        return Unit(name, "count", _PREFIXES[word])
    if rate := _RATE.fullmatch(word):
        return Unit(name, "rate", _PREFIXES.get(rate[1], 1.0))
    return _unit_per(name, *per.groups()) if (per := _PER.fullmatch(word)) else None


def _unit_per(name: str, above: str, below: str) -> Unit | None:
    """`ms/step` is a time, and `steps/s` is a rate."""
    if above in SECONDS:
        return Unit(name, "time", SECONDS[above])
    if below not in SECONDS:
        return None
    prefix = re.match(r"([kmgt])(?:$| |tok|op|it|img|sample|flop)", above)
    scale = BYTES.get(above) or (_PREFIXES[prefix[1]] if prefix else 1.0)
    return Unit(name, "rate", scale / SECONDS[below])


def unit_in(header: str) -> Unit | None:
    """The unit of `before (ms)`, `after_s`, `Δ%` or `time in microseconds`."""
    if "%" in header:
        return PERCENT
    words = spaced(header)
    bracketed = re.findall(r"[(\[]([^()\[\]]+)[)\]]", words)
    pers = re.findall(r"[\wµμ]+ ?(?:/| per ) ?\w+", words)
    pers += [f"{what}/s" for what in re.findall(r"\b((?!tim|res|lat)[a-z]+[^\Ws]s|tok|img|it) s(?:ec)?\b", words)]
    # A lone letter, or `min`, is a unit only in brackets: elsewhere it is a size or a statistic.
    bare = [word for word in re.findall(r"\w+", words)[::-1] if word != "min" and (len(word) > 1 or word == "s")]
    bare = [word for word in bare if word != "times" and (word != "s" or words != "s")]
    return next(filter(None, map(unit_named, [*bracketed, *pers, *bare])), None)


def sense_of(text: str) -> Sense:
    worse, better = bool(_WORSE.search(text)), bool(_BETTER.search(text))
    if worse == better or _DENIED.search(text) or STATED.search(text.lower()):
        return 0
    return 1 if worse else -1


def says_fall(text: str) -> bool:
    """As `5% less`, `▼ 5%` or the header `time saved` do."""
    return bool(re.search(rf"[↓▼▽⬇🔻📉↘]|(?<![a-z-])(?<!slow ){FALL}\b", STATED.sub("", spaced(text))))


def better_stated(text: str) -> Better | None:
    """From a remark such as "higher is better"."""
    if stated := STATED.search(spaced(text)):
        return "higher" if bool(stated[1]) == bool(stated[2]) else "lower"
    return None


def better_named(text: str) -> set[Better]:
    """From the names of metrics, such as throughput or latency."""
    known: dict[Better, re.Pattern[str]] = {"higher": _HIGHER, "lower": _LOWER}
    return {better for better, names in known.items() if names.search(spaced(text))}


def names_a_speed(text: str) -> bool:
    return bool(re.search(r"\b(?:throughput|thpt|tput|bandwidth|speed)\b", spaced(text)))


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
