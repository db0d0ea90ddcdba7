"""Whether one trial shows the symptom that a report shows."""

import re
from functools import partial

from repro.analysis.comparisons import Comparator
from repro.analysis.comparisons.memory import MIB, steady_growth
from repro.analysis.investigations.verification.setup_faults import lacks
from repro.analysis.observations import NoValue, Observation, unfinished
from repro.analysis.verdicts import Watch
from repro.model.run import Trial
from repro.model.verification import Understood

SMALLEST_LEAK = 32 * MIB
_SCRIPT_DOES_NOT_FIT = ("AttributeError", "ImportError", "ModuleNotFoundError", "SyntaxError", "SystemExit")


def can_be_seen_alone(report: Understood) -> bool:
    """A time, a size, and an output that the report does not show mean something only beside another version."""
    return report.symptom in ("failure", "warning") or (report.symptom == "output" and bool(_telling(report)[0]))


def watch_for(report: Understood, comparator: Comparator) -> Watch:
    imports = [at for at, line in enumerate(report.script.split("\n"), 1) if line.startswith(("import ", "from "))]
    return Watch(partial(_shows, report, comparator), report.intermittent, imports)


def _shows(report: Understood, comparator: Comparator, trial: Trial) -> Observation:
    stopped = unfinished(trial)
    if stopped and lacks(trial, report.fails_with):
        return stopped
    if report.symptom == "output":
        return 1.0 if fails_own_check(trial) else _prints(trial, report, stopped)
    if prints_the_failure(trial, report):
        return 1.0
    if report.symptom == "memory" and (steady_growth(trial) > SMALLEST_LEAK and report.leaks):
        return 1.0
    if report.symptom in ("time", "memory"):
        return stopped or NoValue("stated", {"code": "nothing_to_compare"})
    if trial.failure and trial.failure.kind == "timeout" and not report.fails_with:
        return stopped or 0.0
    return comparator.value(trial)


def fails_own_check(trial: Trial) -> bool:
    """A script that shows a wrong result may assert the right one."""
    if not trial.failure or trial.failure.type != "AssertionError":
        return False
    return bool(trial.failure.frames) and (trial.failure.frames[-1].own or "/testing/" in trial.failure.frames[-1].file)


def prints_the_failure(trial: Trial, report: Understood) -> bool:
    """A script may catch the exception, and print it."""
    message = report.fails_with and report.fails_with.message
    if not message or not trial.printed or "except" not in report.script or re.search(message, report.script):
        return False
    return re.search(message, trial.printed.text) is not None


def ends_cleanly(trial: Trial, report: Understood) -> bool:
    """Where the bug is a crash or a hang, an ordinary exception is how a version without the bug may end."""
    shown, failure = report.fails_with, trial.failure
    if not shown or not failure or shown.kind not in ("signal", "timeout") or failure.kind != "exception":
        return False
    return failure.type not in _SCRIPT_DOES_NOT_FIT and not lacks(trial, shown)


def _squeezed(text: str) -> str:
    """Releases differ in spaces, and in what they print of a tensor beside its values."""
    return re.sub(r"\s+|,\s*grad_fn=<[^>]*>", "", text)


def _telling(report: Understood) -> tuple[set[str], set[str]]:
    """The lines that only the wrong output has, and those that only the right one has."""
    shown, wanted = set(map(_squeezed, report.shown)), set(map(_squeezed, report.wanted))
    return shown - wanted, wanted - shown


def _has_same_form(wrong: set[str], right: set[str], lines: list[str], script: str) -> bool:
    """Random inputs give other decimals than the reporter's, but a NaN or a False stays where it is."""

    def form(line: str) -> str:
        return re.sub(r"-?\d+\.\d+(?:e[-+]\d+)?", "#", line)

    telling = set(map(form, wrong)) - set(map(form, right))
    is_random = re.search(r"\brand|\bnn\.[A-Z]", script)
    stands_out = any(re.search(r"nan\b|inf\b|False$|True$", line) for line in telling)
    return bool(is_random and stands_out) and telling <= set(map(form, lines))


def _prints(trial: Trial, report: Understood, stopped: NoValue | None) -> Observation:
    lines = [_squeezed(line) for line in (trial.printed.text if trial.printed else "").splitlines()]

    def is_printed(line: str) -> bool:
        # "0" or "True" is part of too many other lines.
        return line in lines or (
            len(line) > 8 and bool(re.search(rf"(?<![\d.-]){re.escape(line)}(?![\d.])", "".join(lines)))
        )

    wrong, right = _telling(report)
    all_right = bool(right) and all(map(is_printed, right))
    if wrong and all(map(is_printed, wrong)):
        return 1.0
    if _has_same_form(wrong, right, lines, report.script):
        return 1.0
    if all_right and not any(map(is_printed, wrong)) and not stopped:
        return 0.0
    return stopped or NoValue("stated", {"code": "output_not_as_shown" if wrong else "nothing_to_compare"})
