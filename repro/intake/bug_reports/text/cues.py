"""Whether some words say that all is well, or that something is wrong."""

import re
from typing import Literal

Role = Literal["good", "bad"]

_GOOD = re.compile(
    r"\b(?:work(?:s|ed|ing)?|fine|ok(?:ay)?|pass(?:es|ed|ing)?|correct(?:ly)?|expect(?:ed)?|succe\w+|quiet|fast(?:er)?"
    r"|good|used to|resolve[sd]?|fix(?:es|ed)?|solve[sd]?|(?:goes|went) away|disappear\w*|should (?:get|see)"
    r"|normal(?:ly)?|properly|unaffected|gone|previous(?:ly)?|old(?:er)?|helps?|helped|avoids?|restores?|clean(?:ly)?"
    r"|flat|green|(?:is|was|are|were) (?:right|silent)|instant\w*|happ(?:y|ily)|baseline|work[ -]?around)\b|✅|✔",
    re.I,
)
BAD = re.compile(
    r"\b(?:fail\w*|crash\w*|seg\w*fault\w*|segmentation|slow\w*|wrong\w*|incorrect\w*|broke\w*|breaks?|regress\w*"
    r"|rais\w+|throw[sn]?|hang(?:s|ing)?|leak\w*|happen\w*|occur\w*|repro(?:duc\w+)?|affect(?:s|ed)|stuck|unexpected\w*"
    r"|is off|bad|buggy|appears?|persists?|warns?|die[sd]|aborts?|deadlocks?|freezes|blows? up|garbage|red)\b|❌",
    re.I,
)
_TROUBLE = re.compile(
    r"\b(?:\w*errors?|\w*exceptions?|\w*warnings?|bugs?|issues?|problems?|nans?|the case|present|exists?|see[ns]?|now"
    r"|observe[ds]?|notice[ds]?|encounter\w*|new(?:er)?|latest|current|actual|complaints?|trouble)\b",
    re.I,
)
CURES = re.compile(r"\b(?:fix(?:es|ed)|(?:re)?solve[sd]|avoids|(?:goes|went) away|disappear\w*|gone|absent)\b", re.I)
_NEGATION = re.compile(
    r"(?:\b(?:not|no|never|without|cannot|stop(?:s|ped)|unable|neither|none|(?:do|does|did|is|was|ca|wo)nt)\b|n't\b)"
    r"(?: [\w'.-]+){0,3} ?$",
    re.I,
)
VERBS: list[tuple[Role, re.Pattern[str]]] = [("bad", BAD), ("good", _GOOD)]
_CUES: list[tuple[Role, re.Pattern[str]]] = [*VERBS, ("bad", _TROUBLE)]


def follows(words: re.Pattern[str], found: re.Match[str]) -> bool:
    """Whether `words` stand shortly before what was found."""
    return bool(words.search(found.string, max(0, found.start() - 100), found.start()))


def negated(clause: str) -> Role | None:
    for role, kind in _CUES:
        if any(follows(_NEGATION, cue) for cue in kind.finditer(clause)):
            return "good" if role == "bad" else "bad"
    return None


def sentiment(clause: str) -> Role | None:
    """Whether these words say that all is well. "Does not fail" and "fixes the error" both do."""
    cured: Role | None = "good" if CURES.search(clause) else None
    return negated(clause) or cured or next((role for role, kind in _CUES if kind.search(clause)), None)
