"""The failure or the warning that a report shows."""

import re
from collections.abc import Sequence

from repro.intake.bug_reports.text.blocks import ReportLine
from repro.intake.bug_reports.text.cues import follows
from repro.model.matrix import FailsWith

SIGNALS = (
    r"seg(?:mentation )?[ -]?fault\w*|SIG(?:SEGV|ABRT|FPE|BUS|ILL)|core dump\w*|floating point exception|bus error"
    r"|illegal instruction|double free|free\(\): invalid|malloc\(\): |terminate called|\baborted\b|exit code 13[49]"
    r"|kernel (?:die[sd]|crash\w*|restart\w*)|(?:interpreter|python|process) (?:to )?crash\w*"
    r"|crash\w* (?:the )?(?:interpreter|python)"
)
HANGS = (
    r"\bhang(?:s|ing)?\b|\bhung\b|dead-?lock\w*|\bstuck\b|\bfreez(?:es|ing)\b(?! (?:the|a|all)\b)|\bstalls\b|\bctrl.c\b"
    r"|never (?:returns|finishes|ends|terminates|completes|exits|comes back|gets (?:past|to))"
    r"|(?:not|n't) (?:terminate|finish|exit)\b"
    r"|(?:infinite|endless) loop|(?:blocks?|runs?|waits?) (?:forever|indefinitely)"
)
NEGATED = re.compile(
    r"(?:\b(?:no|not|without|never|nor|instead of|rather than|should)\b|n't\b)(?: [\w']+){0,3} ?$", re.I
)
_EXCEPTION = re.compile(
    r"(?:^|[\s`'\"(:])(?:[\w.]+\.)?(?P<type>(?:[A-Z]\w*)?(?:Error|Exception)|Unsupported|BackendCompilerFailed|StopIteration)"
    r"(?::\s+(?P<message>\S.*)|:?\s*$)"
)
_WARNING = re.compile(r"\b(?P<type>[A-Z]\w*Warning)\b(?::\s+(?P<message>\S.*))?")
_NAMED_EXCEPTION = re.compile(r"\b(?!Error\b)[A-Z]\w+Error\b")
_VARIES = re.compile(
    r"\[?(?:\.\.\.|…)\]?|0x[0-9a-f]+|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|(?:[A-Z]:|[.~]+)?[/\\][\w./\\-]+|\{[^{}]*\}"
)
_INTERMITTENT = (
    r"\b(?:sometimes|occasional\w*|intermittent\w*|flaky|sporadic\w*|randomly|at random|rare(?:ly)?|now and then"
    r"|some runs|non-?deterministic\w*|not always|race|sooner or later"
    r"|random (?:\w+ )?(?:seg\w+|crash\w*|fail\w+|hangs?)"
    r"|(?:\d+|one|once) (?:out of|in) (?:every )?\d+ (?:runs|tri\w+|times)"
    r"|(?:a few|several|multiple|many) (?:times|runs)(?! (?:as|slower|more|longer|faster)))\b"
)
_WANTED = re.compile(r"\b(?:expect\w*|should|correct|desired|want)\b", re.I)


def shown_failure(output: Sequence[ReportLine]) -> tuple[FailsWith, ReportLine] | None:
    """A crash, or else the last exception of the first traceback."""
    for line in output:
        if re.search(SIGNALS, line.text[:300], re.I) and not re.search(r"SIG_DFL|signal\.|Error:", line.text):
            return FailsWith(kind="signal"), line
    found: tuple[FailsWith, ReportLine] | None = None
    for line in output:
        text = re.sub(
            r"^(?:\[rank\d+\]:|E  |Error(?: message)?:(?= [\w.]+(?:Error|Exception)\b))\s*",
            "",
            line.text[:1000].strip(),
        )
        if re.search(r"During handling of the above|The above exception was|raised:$|^Original Traceback", text):
            found = found if "Original" in text or "raised:" in text else None
        if found and line.number == found[1].number + 1 and (raised := _EXCEPTION.match(text)):
            found = _either(found[0], _exception(raised), found[1], line)
        if found or re.match(r"(?:-*> ?)?\d+ |(?:raise|except|class|from|import|with|:|File)\b", text):
            continue
        if (raised := _EXCEPTION.search(text)) and (raised["message"] or raised.start() == 0):
            found = _exception(raised), line
    return found


def _either(one: FailsWith, other: FailsWith, first: ReportLine, second: ReportLine) -> tuple[FailsWith, ReportLine]:
    """Where errors of one type are listed, the script stops at whichever comes first in it."""
    if not (one.type == other.type and one.message and other.message):
        return one, first
    return one.model_copy(update={"message": f"{one.message}|{other.message.removeprefix('(?s)')}"}), second


def _exception(raised: re.Match[str]) -> FailsWith:
    message = raised["message"] or ""
    if raised["type"].endswith("MemoryError") or re.search(r"out of memory|can't allocate memory", message):
        return FailsWith(kind="out_of_memory")
    named = None if raised["type"] in ("Error", "Exception") else raised["type"]
    return FailsWith(kind="exception", type=named, message=pattern_of(message))


def pattern_of(message: str) -> str | None:
    """The first words of a message, but for the numbers, paths and quotations that may differ here."""
    first = re.split(r"(?<=[a-z_'\")][.!?])\s|\[\.\.\.\]|\s#", message.strip()[:160])[0]
    parts = [words for part in _VARIES.split(first) if (words := re.findall(r"[A-Za-z_]+", part))]
    if len(message.strip()) > 160 and parts:
        parts[-1] = parts[-1][:-1]
    return "(?s)" + ".*".join(r"\W+".join(words) for words in parts[:3] if words) if any(parts) else None


def stated_failure(prose: Sequence[ReportLine], output: Sequence[ReportLine]) -> tuple[FailsWith, ReportLine] | None:
    """What the output shows, or else what the sentences say."""
    hang = _first(HANGS, prose)
    interrupted = any("KeyboardInterrupt" in line.text for line in output)
    shown, crash = shown_failure(output), _first(SIGNALS, prose)
    # An error that a sentence quotes may be the one that the reporter would like in place of the crash.
    if shown and not (hang and interrupted) and not (shown[1] in prose and prose[0] in (crash, hang)):
        return shown
    if crash:
        return FailsWith(kind="signal"), crash
    if hang:
        return FailsWith(kind="timeout"), hang
    for line in prose:
        for named in _NAMED_EXCEPTION.finditer(line.text):
            if not follows(NEGATED, named) and not follows(_WANTED, named):
                return FailsWith(kind="exception", type=named[0]), line
    return None


def _first(words: str, lines: Sequence[ReportLine]) -> ReportLine | None:
    found = ((line, word) for line in lines for word in re.finditer(words, line.text, re.I))
    return next((line for line, word in found if not follows(NEGATED, word)), None)


def stated_warning(prose: Sequence[ReportLine], output: Sequence[ReportLine]) -> tuple[str, ReportLine] | None:
    """A pattern for `Category: message`."""
    for line in (*output, *prose):
        if (warned := _WARNING.search(line.text)) and "Failed to initialize NumPy" not in line.text:
            message = (pattern_of(warned["message"] or "") or "").removeprefix("(?s)")
            return f"(?s){warned['type']}" + (f".*{message}" if message else ""), line
    return None


def is_intermittent(prose: Sequence[ReportLine]) -> bool:
    return _first(_INTERMITTENT, prose) is not None
