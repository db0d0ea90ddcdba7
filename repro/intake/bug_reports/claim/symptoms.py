"""Weigh the title, the pasted output, the script and the words of a report for what goes wrong."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from repro.intake.bug_reports.claim.failures import HANGS, NEGATED, SIGNALS, shown_failure, stated_warning
from repro.intake.bug_reports.text.blocks import ReportLine
from repro.intake.bug_reports.text.cues import follows
from repro.model.verification import Symptom

Evidence = tuple[Symptom, float, ReportLine | None]

TITLE = 3
"""How much more a word counts in the title."""
CLEAR = 4.5
"""With fewer points, the symptom rests on a word or two such as "behaviour"."""
_WORDS: list[tuple[Symptom, float, str]] = [
    ("failure", 3, rf"{SIGNALS}|{HANGS}|\b(?:internal assert|(?-i:[A-Z]\w+Error))\b"),
    (
        "failure",
        1.7,
        r"\b(?:crash\w*|fail(?:s|ed|ure|ing)?(?! to\b)|rais(?:es|ed|ing)|throws?|thrown|exceptions?|traceback|rejects?"
        r"|(?<!numerical )(?<!rounding )(?<!relative )(?<!absolute )(?<!large )(?<!squared )"
        r"(?<!max )(?<!maximum )errors?(?! (?:is|of|=|was) (?:about |around |~)?\d))\b",
    ),
    (
        "failure",
        1,
        r"\b(?:(?<!\bI )(?:cannot|can't)|(?:unable|fail\w*) to|blows? up|no longer (?:accepts?|loads?|supports?))\b",
    ),
    (
        "time",
        3,
        r"\b(?:slow\w*|speed\w*|latency|throughput|crawls?|(?:times|x) (?:as long|longer)|longer to|quadratic"
        r"|(?:takes?|took|taking) (?:\S+ ){0,3}(?:longer|more time|minutes|seconds|ages))\b",
    ),
    ("time", 2, r"\b(?:faster|performance|perf|overhead|expensive|run ?time|wall[ -]?(?:clock|time))\b"),
    (
        "memory",
        3.3,
        r"\b(?:(?-i:RAM|RSS|OOM)|resident|footprint|[mg](?:ega|iga)bytes"
        r"|(?:mem)?leak(?:s|ed|ing|age)?"
        r"|(?:out of|more|much|peak|the|of|x) memory(?! [a-z]+t\b)"
        r"|memory (?:us\w+|consum\w+|increase\w*|grow\w*|footprint|regression|blow\w*|spike\w*|keeps))\b",
    ),
    ("memory", 2.5, r"\d ?(?-i:[MG]i?B)\b(?! of RAM| RAM)"),
    ("time", 2.5, r"\d ?(?:[mµμun]s|s|secs?|seconds|minutes|it/s)\b"),
    (
        "memory",
        1.5,
        r"\b(?<!shared )(?<!in-)memory(?![ _-](?:format|layout|access|corruption|address|location|overlap|order))\b",
    ),
    (
        "output",
        2,
        r"\b(?:wrong\w*|incorrect\w*|inconsisten\w+|differ(?:s|ent|ently|ence)?|mismatch\w*|discrepanc\w+|nans?|inf"
        r"|precision|inaccura\w+|is off|(?:not|\w+n.t|no longer) (?:match|agree|(?:get |give )?the same)"
        r"|reproducib\w+(?! (?:ex|code|scr))"
        r"|silently|garbage|corrupt(?:s|ed)"
        r"|not (?:preserved?|respect\w*|(?:\w+ ){0,2}correct))\b",
    ),
    (
        "output",
        1,
        r"\b(?:return(?:s|ed|ing)?|results?|outputs?|values?|change[sd]?|ignore[sd]|behaviou?r|behaves?|instead of"
        r"|rather than|drops?|loses?|dtype|order|mutates?|modifies)\b",
    ),
    ("output", 1, r"\b(?:tensor|array)\(\[?[-\d]|\b(?-i:None)\b|\b(?:zeros|prints?|gives?)\b"),
    ("warning", 3.2, r"\b(?:\w*warnings?|warns?|deprecation (?:message|notice)s?)\b"),
]
_PROBES: dict[Symptom, str] = {
    "time": r"timeit|perf_counter|time\.time\(|benchmark\.Timer",
    "memory": r"memory_(?:full_)?info|tracemalloc|ru_maxrss|memory_allocated|VmRSS|memory_profiler",
    "warning": r"catch_warnings|(?:simplefilter|filterwarnings)\(.(?:error|always)",
}
_FIGURES: dict[Symptom, str] = {
    "memory": r"\d ?[KMG]i?B\b|\([KMG]i?B\)",
    "time": r"per loop|\d ?(?:[mµμun]s|s|secs?|seconds)\b|\b(?:time|elapsed|took)\b\D{0,10}\d",
}
_LOGGED = {
    "graph_breaks": re.compile(r"(?i)graph[ -]?break|fall\w* ?back to eager"),
    "recompiles": re.compile(r"(?i)re-?compil|cache.size.limit"),
}


class ChosenSymptom(NamedTuple):
    symptom: Symptom
    line: ReportLine
    others: list[Symptom]
    """Those that the report may mean as well."""
    is_vague: bool = False
    """It rests on words such as "returns", which fit any report."""


def choose_symptom(
    title: ReportLine | None,
    prose: Sequence[ReportLine],
    output: Sequence[ReportLine],
    script: str,
    differing: Sequence[ReportLine],
) -> ChosenSymptom | None:
    """`differing` is output that is shown beside another version's, or for the same code, and is not the same."""
    evidence: list[Evidence] = [
        *((symptom, TITLE * points, title) for symptom, points in (_said(title.text) if title else {}).items()),
        *_in_output(output, differing),
        *_in_words([line for line in prose if line != title and not line.text.startswith("#")]),
        *((symptom, 2, None) for symptom, probe in _PROBES.items() if re.search(probe, script)),
    ]
    scores: dict[Symptom, float] = defaultdict(float)
    for symptom, points, _ in evidence:
        scores[symptom] += points
    # What the script measures only supports a symptom that the report speaks of or shows.
    placed = [(symptom, line) for symptom, _, line in evidence if line]
    if not placed:
        return None
    best, line = max(placed, key=lambda one: scores[one[0]])
    others = [symptom for symptom, _ in placed if scores[symptom] > scores[best] / 2]
    others += [symptom for symptom, points, at in evidence if at and at == title and points >= 2 * TITLE]
    if is_unclear := scores[best] < CLEAR and best in ("failure", "output"):
        others += ["failure", "output"]
    is_vague = is_unclear and not any(_is_plain_complaint(one.text) for one in prose)
    return ChosenSymptom(best, line, [symptom for symptom in dict.fromkeys(others) if symptom != best], is_vague)


def _in_output(output: Sequence[ReportLine], differing: Sequence[ReportLine]) -> Iterator[Evidence]:
    if shown := shown_failure(output):
        yield "memory" if shown[0].kind == "out_of_memory" else "failure", 11, shown[1]
        return
    if warned := stated_warning([], output):
        yield "warning", 5 if warned[1] in differing else 3, warned[1]
    for symptom, figure in _FIGURES.items():
        if line := next((line for line in differing or output if re.search(figure, line.text)), None):
            yield symptom, 5 if differing else 2, line
            return
    if differing:
        yield "output", 4 if warned else 6, differing[0]


def _in_words(lines: Sequence[ReportLine]) -> Iterator[Evidence]:
    """Each further line about a symptom counts for less."""
    counts = Counter[Symptom]()
    for line in lines:
        for symptom, points in _said(line.text).items():
            counts[symptom] += 1
            yield symptom, 0.7 * points / counts[symptom], line


def _said(text: str) -> dict[Symptom, float]:
    found: dict[Symptom, float] = {}
    for symptom, points, words in _WORDS:
        if any(not follows(NEGATED, word) for word in re.finditer(words, text, re.I)):
            found[symptom] = max(found.get(symptom, 0), points)
    return found


def _is_plain_complaint(text: str) -> bool:
    """Of a wrong result, a time or a size."""
    return any(points >= 2 for symptom, points in _said(text).items() if symptom in ("output", "time", "memory"))


def names_symptom(title: str) -> bool:
    return bool(_said(title))


def complained_log(title: str, text: str, prose: Sequence[ReportLine] = ()) -> str | None:
    """torch.compile breaks a graph and compiles again in silence: only its log shows that.

    A title that also names a wrong result, a time or a size gives that as the cause of something else.
    """
    if _is_plain_complaint(title):
        return None
    for log, words in _LOGGED.items():
        said = (word for line in (title, *(line.text for line in prose)) for word in words.finditer(line))
        if f"[__{log}]" in text or any(not follows(NEGATED, word) for word in said):
            return log
    return None


def says_error_is_missing(title: str) -> bool:
    gone = (
        r"(?:no longer|stopped|not|n't) (?:rais|warn|throw|emit|error)"
        r"|only (?:rais|throw|issu|giv|report)\w* (?:\w+ )?(?:error|exception)"
        r"|(?:warning|error|exception) (?:(?:is|was) )?(?:removed|missing|no longer (?:raised|emitted|shown))"
    )
    return bool(re.search(rf"(?<!should )(?<!must )(?<!should)(?:{gone})", title, re.I))


def is_about_silence(title: str) -> bool:
    """Whether the complaint may be that no warning or error comes. "Should raise" may also ask for a better one."""
    return says_error_is_missing(title) or bool(
        re.search(r"(?i)(?:should|please) (?:rais|warn|throw|emit|error)", title)
    )


def calls_error_right(text: str) -> bool:
    raises = r"(?:rais|throw|error|fail)\w*"
    words = (
        rf"\b(?:(?:correctly|rightly) {raises}|{raises}(?: an? \w+)?,? (?:as expected|as it should|which is correct))"
    )
    return any(not follows(NEGATED, word) for word in re.finditer(words, text, re.I))


def marks_missing_error(comment: str) -> bool:
    """Whether a comment of the script says that its line ought to raise."""
    return bool(re.search(r"(?i)\b(?:should|must|ought to) (?:have )?(?:rais|throw|error|fail)", comment))


def is_about_disagreement(title: str) -> bool:
    return bool(
        re.search(r"differ|inconsisten|mismatch|disagree|discrepan|diverge|(?:not|n't) (?:match|agree)", title, re.I)
    )
