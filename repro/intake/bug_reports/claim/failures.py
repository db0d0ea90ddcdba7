"""The failure or the warning that a report shows."""

import re
from collections.abc import Sequence

from repro.analysis.failures import class_name, innermost, pattern_of, signature
from repro.intake.bug_reports.text.blocks import ReportLine
from repro.intake.bug_reports.text.cues import follows
from repro.model.matrix import FailsWith
from repro.model.run import Failure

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
    r"(?:\b(?:no|not|without|never|nor|instead of|rather than|should|expect\w*)\b|n't\b)(?: [\w']+){0,3} ?$", re.I
)
_EXCEPTION = re.compile(
    r"(?:^|[\s`'\"(:])(?:[\w.]+\.)?(?P<type>(?:[A-Z]\w*)?(?:Error|Exception)|Unsupported|BackendCompilerFailed|StopIteration)"
    r"(?::\s+(?P<message>\S.*)|:?\s*$)"
)
_WARNING = re.compile(r"\b(?P<type>[A-Z]\w*Warning)\b(?::\s+(?P<message>\S.*))?")
_NAMED_EXCEPTION = re.compile(r"\b(?!Error\b)[A-Z]\w+Error\b")
_GUTTER = re.compile(r"^\s*(?:\[rank\d+\]:|E(?= {2}|$))")
"""What torchrun and pytest put before each line of an error."""
_WRAPS = re.compile(r"raised:|Original Traceback|following error:")
_NEXT_TRACEBACK = re.compile(r"(?<!error:)\nTraceback \(most")
MOST_WRAPPED_LINES = 300
_INTERMITTENT = (
    r"\b(?:sometimes|occasional\w*|intermittent\w*|flaky|sporadic\w*|randomly|at random|rare(?:ly)?|now and then"
    r"|some runs|non-?deterministic\w*|not always|race|sooner or later"
    r"|random (?:\w+ )?(?:seg\w+|crash\w*|fail\w+|hangs?)"
    r"|(?:\d+|one|once) (?:out of|in) (?:every )?\d+ (?:runs|tri\w+|times)"
    r"|(?:a few|several|multiple|many) (?:times|runs)(?! (?:as|slower|more|longer|faster)))\b"
)


def shown_failure(output: Sequence[ReportLine]) -> tuple[FailsWith, ReportLine] | None:
    """A crash, or else the innermost cause of the first traceback's last exception."""
    for line in output:
        if re.search(SIGNALS, line.text[:300], re.I) and not re.search(r"SIG_DFL|signal\.|Error:", line.text):
            return FailsWith(kind="signal"), line
    texts = [_GUTTER.sub("", line.text[:1000].rstrip()) for line in output]
    found = None
    for index, (line, text) in enumerate(zip(output, map(str.strip, texts), strict=True)):
        if "During handling of the above" in text:
            found = None
        if found or re.match(r"(?:-*> ?)?\d+ |(?:raise|except|class|from|import|with|:|File)\b", text):
            continue
        if (raised := _EXCEPTION.search(text)) and (raised["message"] or raised.start() == 0):
            indent = texts[index].removesuffix(text)
            following = [one.removeprefix(indent) for one in texts[index + 1 : index + MOST_WRAPPED_LINES]]
            found = _claimed(_exception(raised, following)), line
    return found


def _exception(raised: re.Match[str], following: Sequence[str]) -> Failure:
    lines = [raised["message"] or "", *following]
    message = _NEXT_TRACEBACK.split("\n".join(lines))[0] if _WRAPS.search("\n".join(lines[:4])) else lines[0]
    return innermost(Failure(kind="exception", type=raised["type"], message=message))


def _claimed(shown: Failure) -> FailsWith:
    """A report may leave out the message, or name no class."""
    named, first = class_name(shown), shown.message.strip().partition("\n")[0]
    if named.endswith("MemoryError") or re.search(r"out of memory|can't allocate memory", first):
        return FailsWith(kind="out_of_memory")
    message = signature([shown]).message if first else None
    return FailsWith(kind="exception", type=None if named in ("Error", "Exception") else named, message=message)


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
            if not follows(NEGATED, named):
                return FailsWith(kind="exception", type=named[0]), line
    return None


def _first(words: str, lines: Sequence[ReportLine]) -> ReportLine | None:
    found = ((line, word) for line in lines for word in re.finditer(words, line.text, re.I))
    return next((line for line, word in found if not follows(NEGATED, word)), None)


def stated_warning(prose: Sequence[ReportLine], output: Sequence[ReportLine]) -> tuple[str, ReportLine] | None:
    """A pattern for `Category: message`."""
    for line in (*output, *prose):
        if (warned := _WARNING.search(line.text)) and "Failed to initialize NumPy" not in line.text:
            message = pattern_of(warned["message"] or "")
            return f"(?s){warned['type']}" + (f".*{message}" if message else ""), line
    return None


def is_intermittent(prose: Sequence[ReportLine]) -> bool:
    return _first(_INTERMITTENT, prose) is not None
