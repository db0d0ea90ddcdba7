"""Whether the symptom that a report shows happens on one version, with no other version to compare it with."""

import re
from dataclasses import dataclass

from repro.analysis import wording
from repro.analysis.comparisons.memory import MIB, steady_growth
from repro.analysis.investigations.verification.setup_faults import lacks
from repro.analysis.judge import Judge
from repro.analysis.observations import NoValue, Observation, commonest, unfinished
from repro.analysis.statistics.intervals import ERROR_RATE, rate_above
from repro.analysis.verdicts import ROUNDS_TO_GIVE_UP, without_figures
from repro.model.matrix import Cell, Verdict
from repro.model.plan import PlannedClaim
from repro.model.reasons import Reason, reason
from repro.model.results import Comparison
from repro.model.run import Trial
from repro.model.verification import Understood

HANGS = 2
"""One trial that runs out of time may have met a busy machine."""
SMALLEST_LEAK = 32 * MIB
_SCRIPT_DOES_NOT_FIT = ("AttributeError", "ImportError", "ModuleNotFoundError", "SyntaxError", "SystemExit")


@dataclass(frozen=True)
class Occurrence:
    comparison: Comparison
    final: bool
    count: int = 0
    """In how many trials the symptom showed."""

    @property
    def verdict(self) -> Verdict | None:
        return self.comparison.verdict if self.final else None


def can_be_seen_alone(report: Understood) -> bool:
    """A time, a size, and an output that the report does not show mean something only beside another version."""
    return report.symptom in ("failure", "warning") or (report.symptom == "output" and bool(_telling(report)[0]))


def occurrence(judge: Judge, claim: PlannedClaim, cell: Cell, report: Understood, budget: int) -> Occurrence:
    """While it is open, it asks `judge` for another trial."""
    trials = list(judge.evidence.trials(cell).values())[:budget]
    seen = [_shows(judge, claim, trial, report) for trial in trials]
    count, gaps = seen.count(1.0), [one for one in seen if isinstance(one, NoValue)]
    data = {"count": count, "rounds": len(seen)}

    def decided(verdict: Verdict, because: Reason, final: bool = True) -> Occurrence:
        found = without_figures(claim, verdict, because, len(seen))
        if verdict in ("reproduced", "not_reproduced"):
            found = found.model_copy(update=wording.stated(None) | wording.noted([because]))
        return Occurrence(found, final, count)

    hung = [
        trial
        for trial, one in zip(trials, seen, strict=True)
        if one == 1 and trial.failure and trial.failure.kind == "timeout"
    ]
    if hung and count >= HANGS:
        lines = set(map(_last_own_line, hung))
        is_stuck = len(lines) == 1 and not _is_import(report.script, next(iter(lines)))
        code = "seen_alone" if lines == {None} else "hangs_alone" if is_stuck else "slow_or_hung"
        return decided(
            "reproduced" if is_stuck else "inconclusive", reason(code, seconds=judge.scenario.timeout, **data)
        )
    if count and not hung:
        return decided("reproduced", reason("seen_alone", **data))
    if gaps and len(gaps) == len(seen) >= min(ROUNDS_TO_GIVE_UP, budget):
        gap = commonest(gaps)
        if gap.problem == "stated":
            return decided("inconclusive", reason(str(gap.data["code"]), **data))
        return decided("not_run", gap.reason("never_a_value", side="candidate", rounds=len(seen)))
    if len(seen) >= budget:
        if count or gaps or report.intermittent:
            bound = rate_above(count, len(seen), ERROR_RATE)
            return decided("inconclusive", reason("too_rare", percent=100 * bound, **data))
        return decided("not_reproduced", reason("never_seen", **data))
    if obstacle := judge.obstacle(claim, cell):
        return decided("not_run", obstacle.because)
    judge.want(claim, cell)
    stopped = reason("stopped", rounds=len(seen), budget=budget)
    return decided("inconclusive", stopped, False) if seen else decided("not_run", reason("not_tried"), False)


def _is_import(script: str, line: int | None) -> bool:
    """On a busy machine, importing torch alone can take longer than a trial may."""
    return any(text.startswith(("import ", "from ")) for text in script.split("\n")[line - 1 : line]) if line else False


def _last_own_line(trial: Trial) -> int | None:
    return next((frame.line for frame in reversed(trial.failure.frames if trial.failure else []) if frame.own), None)


def _shows(judge: Judge, claim: PlannedClaim, trial: Trial, report: Understood) -> Observation:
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
    return judge.comparator(claim).value(trial)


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
