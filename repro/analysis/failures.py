"""What a failure is: its innermost cause, whether it is the one claimed, and whether the environment is at fault."""

import re
from collections import Counter
from collections.abc import Sequence

from repro.model.matrix import FailsWith
from repro.model.run import Failure, Trial
from repro.model.supplies import UNLOADABLE, supplies_for

LOST_WORKER = "the worker was lost during the trial"
"""Stored runs hold such a trial as a crash."""
NO_NETWORK = r"name resolution|Name or service not known|Network is unreachable|couldn't connect to|offline mode"
_QUOTED_ERROR = re.compile(
    r"(?:\braised:\s+|Traceback \(most recent call last\):\n(?:[ \t][^\n]*\n|\n)*)"
    r"(?P<type>(?:\w+\.)*[A-Z]\w*)(?:: |:?\n|:?$)"
    r"|\A(?P<bare>(?:\w+\.)*[A-Z]\w*(?:Error|Exception|Compiler))(?:: |:?\n|:?$)"
)
"""How torch's compilers, a DataLoader and a pool of processes quote the error that they wrap."""
_DENIED = re.compile(r"\[Errno 30\] Read-only file system|\[Errno 13\] Permission denied: '/(?!tmp/)")
_VARIES = re.compile(
    r"\[?(?:\.\.\.|…)\]?|0x[0-9a-f]+|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|(?:[A-Z]:|[.~]+)?[/\\][\w./\\-]+|\{[^{}]*\}"
)


def layers(failure: Failure) -> list[Failure]:
    """The failure, and then each error that it wraps."""
    found = [failure]
    while failure.kind == "exception" and (quoted := _QUOTED_ERROR.search(found[-1].message)):
        inner = {"type": quoted["type"] or quoted["bare"], "message": found[-1].message[quoted.end() :]}
        found.append(failure.model_copy(update=inner))
    # A quoted error has been raised from its original, so both ways lead to it.
    return found + layers(failure.cause) if failure.cause and len(found) == 1 else found


def innermost(failure: Failure) -> Failure:
    return layers(failure)[-1]


def class_name(failure: Failure | FailsWith) -> str:
    return (failure.type or "").rpartition(".")[2]


def _fits(failure: Failure, claimed: FailsWith) -> bool:
    return (
        claimed.kind in (None, failure.kind)
        and (claimed.type is None or class_name(claimed) == class_name(failure))
        and (claimed.message is None or re.search(claimed.message, failure.message) is not None)
    )


def matches(failure: Failure, claimed: FailsWith) -> bool:
    """One release wraps an error that another lets through."""
    return any(_fits(layer, claimed) for layer in layers(failure))


def pattern_of(message: str) -> str:
    """The first words of a message, but for the numbers and paths that differ from run to run."""
    line = message.strip().partition("\n")[0]
    first = re.split(r"(?<=[a-z_'\")][.!?])\s|\[\.\.\.\]|\s#", line[:160])[0]
    parts = [words for part in _VARIES.split(first) if (words := re.findall(r"[^\W\d]+", part))]
    if len(line) > 160 and parts:
        parts[-1] = parts[-1][:-1]
    return ".*".join(r"\W+".join(words) for words in parts[:3] if words)


def signature(failures: Sequence[Failure]) -> FailsWith:
    """What these failures have in common. One corrupted heap gives several signals, so all count as one."""
    kind = Counter(failure.kind for failure in failures).most_common(1)[0][0]
    if kind != "exception":
        return FailsWith(kind=kind)
    causes = [innermost(failure) for failure in failures if failure.kind == kind]
    named = Counter(cause.type for cause in causes).most_common(1)[0][0]
    messages = (cause.message.strip() for cause in causes if cause.type == named)
    patterns = dict.fromkeys(pattern_of(message) if message else r"^\s*$" for message in messages)
    return FailsWith(kind=kind, type=named, message=None if "" in patterns else "(?s)" + "|".join(patterns))


def same_failure(failure: Failure, other: Failure) -> bool:
    return matches(failure, signature([other]))


def is_spelled_out(failure: Failure, claimed: FailsWith | None) -> bool:
    """Whether the claim quotes this very error, and not only its class or its wrapper."""
    inner = innermost(failure)
    return bool(claimed and claimed.message and matches(failure, claimed) and re.search(claimed.message, inner.message))


def is_fault(failure: Failure, trial: Trial) -> bool:
    """Whether it comes of wanting what repro's environment should have given the trial."""
    message = "\n".join(layer.message for layer in layers(failure))
    is_denied = trial.ran_on.sandboxed and _DENIED.search(message)
    return bool(message == LOST_WORKER or UNLOADABLE in message or supplies_for(message) or is_denied)


def environment_fault(trial: Trial) -> bool:
    return trial.failure is not None and is_fault(trial.failure, trial)


def lacks_dependency(failure: Failure) -> bool:
    """A whole package or program. A module that is gone from a package that is there may well be the bug."""
    return failure.type == "ProgramNotFound" or (failure.type == "ModuleNotFoundError" and "." not in failure.message)


def is_the_bug(trial: Trial, claimed: FailsWith | None) -> bool:
    """A fault of the environment never is, unless the claim quotes it. With no failure named, any other counts."""
    failure = trial.failure
    if failure is None or (environment_fault(trial) and not is_spelled_out(failure, claimed)):
        return False
    return matches(failure, claimed) if claimed else not lacks_dependency(failure)
