"""Whether one trial shows what a report says. The report's words propose symptoms, and the trial picks among them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from repro.analysis.accuracy import fails_own_check
from repro.analysis.comparisons import Comparator
from repro.analysis.comparisons.memory import MIB, steady_growth
from repro.analysis.failures import class_name, innermost, is_spelled_out, is_the_bug, layers, matches, pattern_of
from repro.analysis.investigations.verification import own_checks
from repro.analysis.investigations.verification.setup_faults import lacks
from repro.analysis.observations import NoValue, Observation, unfinished
from repro.analysis.swallowed import is_programs_own
from repro.analysis.verdicts import Watch
from repro.model.plan import Verification
from repro.model.run import Failure, Trial
from repro.model.verification import Against, Origin, Sign, Understood

SMALLEST_LEAK = 32 * MIB
MOST_QUOTED = 6
SHORTEST_TELLING = 8
"""A value such as "0" or "True" is part of too many other lines."""
FEWEST_WORDS = 4
"""A shorter message may stand in a report by chance."""
_OF_IMPORTS = ("ImportError", "ModuleNotFoundError")
_SCRIPT_DOES_NOT_FIT = (*_OF_IMPORTS, "AttributeError", "SyntaxError", "SystemExit")
MISFITS = (*_SCRIPT_DOES_NOT_FIT, "TypeError")
"""In another release than the reporter's, a name or an argument may be gone, or not there yet."""


def watch_for(plan: Verification, comparator: Comparator) -> Watch:
    lines = enumerate(plan.understood.script.split("\n"), 1)
    imports = [at for at, line in lines if line.startswith(("import ", "from "))]
    return Watch(partial(_shows, plan, comparator), plan.understood.intermittent, imports)


def _shows(plan: Verification, comparator: Comparator, trial: Trial) -> Observation:
    report, stopped = plan.understood, unfinished(trial)
    if sign_of(plan, comparator, trial):
        return 1.0
    if report.symptom in ("failure", "warning"):
        seen = comparator.value(trial)
        return (stopped or 0.0) if seen == 1 else seen
    if report.symptom == "output" and not stopped and _prints_it_right(report, _lines(trial)):
        return 0.0
    return stopped or NoValue("stated", {"code": "output_not_as_shown" if report.shown else "nothing_to_compare"})


def sign_of(plan: Verification, comparator: Comparator, trial: Trial) -> Sign | None:
    """The plainest one. `comparator` is that of the report's likeliest symptom."""
    report = plan.understood
    if trial.skipped is not None or lacks(trial.failure, report.fails_with):
        return None
    readers: list[Callable[[], Iterator[Sign]]] = [
        partial(_failure, plan, trial, comparator),
        partial(_caught, report, trial),
        partial(_warning, report, trial, comparator),
        partial(_output, report, trial),
        partial(_ending, report, trial),
    ]
    return next((sign for read in readers for sign in read()), None)


def _failure(plan: Verification, trial: Trial, comparator: Comparator) -> Iterator[Sign]:
    report, failure = plan.understood, trial.failure
    if failure is None:
        return
    if report.fails_with:
        is_it = is_the_bug(trial, report.fails_with)
    else:
        is_meant = report.symptom in ("failure", None) and not _is_misfit(plan, trial, failure)
        is_it = is_meant and is_the_bug(trial, comparator.claim.fails_with)
    is_quoted = _is_quoted(failure, report) and is_the_bug(trial, None)
    if not (report.fails_with or is_quoted) and own_checks.is_said_to_pass(report.script, own_line(failure)):
        return
    if fails_own_check(trial) and (is_it or is_quoted or (report.means("output") and not report.fails_with)):
        yield _about(failure, Sign(code="check_fails", symptom="failure" if is_it else "output", against="script"))
    elif is_it or is_quoted:
        yield _about(
            failure, Sign(code="fails", symptom="failure", against="shown" if report.fails_with or is_quoted else None)
        )


def _is_misfit(plan: Verification, trial: Trial, failure: Failure) -> bool:
    """Whether a failure that the report does not quote may as well come of this set-up, or be another bug."""
    report, name, frames = plan.understood, class_name(failure), failure.frames
    if failure.kind == "timeout" or (name in MISFITS and (plan.other_version or not report.symptom)):
        return True
    if report.origins.get("symptom", Origin()).flag:
        return False
    if name in _OF_IMPORTS and not (frames and frames[-1].own):  # A library lacks what it can do without.
        return True
    reached = next((frame.line for frame in frames if frame.own), None)
    if reached and reached < own_checks.first_call_of(report.script, report.title):
        return True
    # The reporter's script got as far as what they show of its output.
    printed = [_without_decimals(_squeezed(line)) for line in _lines(trial)]
    ends_early = any(
        _without_decimals(_squeezed(line)) not in "".join(printed) for line in (*report.shown, *report.wanted)
    )
    return bool(ends_early or (plan.other_version and report.logs)) and not fails_own_check(trial)


def _is_quoted(failure: Failure, report: Understood) -> bool:
    """People quote an error in a sentence, without its class, or under another wrapper.

    They also quote that of their real program, whose classes have other names than the script's.
    """
    own = set(re.findall(r"(?m)^[ \t]*class (\w+)", report.script))
    pattern = pattern_of(re.sub(r"\w+", lambda word: "..." if word[0] in own else word[0], innermost(failure).message))
    is_telling = pattern.count("\\W+") + pattern.count(".*") >= FEWEST_WORDS - 1
    return is_telling and not report.silent and any(re.search(pattern, line) for line in report.said)


def _caught(report: Understood, trial: Trial) -> Iterator[Sign]:
    """A script may catch the exception, and print it. So may a library, in its log."""
    shown, streams = report.fails_with, (trial.printed.text, trial.printed.errors) if trial.printed else ()
    # A script about two results that disagree may catch the error that one of them is right to raise.
    # An agent is told to let the bug's exception escape.
    is_any = not shown and report.symptom == "failure" and not report.disagree and report.script_by != "agent"
    for one in trial.swallowed:
        is_its_own = is_programs_own(one, trial) and one.how != "logged"
        if (shown and matches(one, shown) and (is_its_own or is_spelled_out(one, shown))) or (is_any and is_its_own):
            yield _about(one, Sign(code="catches", symptom="failure", against="shown" if shown else "script"))
    if shown and shown.message and not trial.failure and not re.search(shown.message, report.script):
        lines = (line for text in streams for line in text.splitlines() if re.search(shown.message, line))
        yield from (Sign(code="catches", symptom="failure", against="shown", quotes=[line[-500:]]) for line in lines)
    if report.logs and not (shown and shown.message) and streams:
        entries = [line.partition(f"[__{report.logs}]")[2].strip() for line in streams[1].splitlines()]
        if entries := [entry for entry in entries if entry]:
            yield Sign(code="logs", symptom="warning", quotes=entries[:2])


def _warning(report: Understood, trial: Trial, comparator: Comparator) -> Iterator[Sign]:
    said = [f"{one.category}: {one.message}" for one in trial.warned]
    found = [text for text in said if report.warns_with and re.search(report.warns_with, text)]
    if found or (report.symptom == "warning" and comparator.value(trial) == 1):
        against: Against | None = "shown" if report.warns_with else None
        yield Sign(code="warns", symptom="warning", against=against, quotes=[text[:500] for text in found or said][:1])


def _output(report: Understood, trial: Trial) -> Iterator[Sign]:
    if not report.means("output") or (trial.failure and report.symptom != "output"):
        return
    lines = _lines(trial)
    if quotes := _prints_it_wrong(report, lines):
        yield Sign(code="prints", symptom="output", against="shown", quotes=quotes[-MOST_QUOTED:])
    if report.symptom not in ("output", None):
        return
    # The complaint may be that two things are equal, which is then what the report shows or says.
    right = set(
        map(_squeezed, [*report.wanted, *(line.replace("True", "False") for line in report.shown if "True" in line)])
    )
    is_about_sameness = not report.disagree and any(word in report.title.lower() for word in ("same", "identical"))
    for line, text, held in own_checks.comparisons(report.script, lines):
        if not held and _squeezed(text) not in right and not is_about_sameness:
            before = [one for one in lines[: lines.index(text)] if own_checks.NUMBER.search(one)][-2:]
            yield Sign(code="check_fails", symptom="output", against="script", quotes=[*before, text], line=line)
    if report.disagree and not report.shown and (pair := own_checks.two_results(report.script, lines)):
        yield Sign(code="results_differ", symptom="output", against="script", quotes=pair[1], line=pair[0])


def _ending(report: Understood, trial: Trial) -> Iterator[Sign]:
    if report.leaks and report.symptom == "memory" and steady_growth(trial) > SMALLEST_LEAK:
        yield Sign(code="leaks", symptom="memory")
    is_quiet = not (trial.failure or trial.warned or own_checks.catches(report.script))
    if report.silent and is_quiet:
        yield Sign(code="silent", symptom="output", against="script", quotes=_lines(trial)[-2:])


def course_of(trial: Trial) -> tuple[int | str, int | None]:
    """The way that the script went: how many errors it printed, or else all but the values, and where it failed.

    A compiler adds lines of its own to an error's message.
    """
    messages, lines = {one.message.strip().partition("\n")[0] for one in trial.swallowed} - {""}, _lines(trial)
    errors = sum(any(message in line for message in messages) for line in lines)
    printed = errors or _squeezed(own_checks.NUMBER.sub("#", "\n".join(lines)))
    return printed, own_line(trial.failure) if trial.failure else None


def own_line(failure: Failure) -> int | None:
    frames = [frame for layer in reversed(layers(failure)) for frame in layer.frames if frame.own]
    return frames[-1].line if frames else None


def _about(failure: Failure, sign: Sign) -> Sign:
    said = [line.strip() for line in str(innermost(failure)).splitlines() if line.strip()]
    return sign.model_copy(update={"quotes": [line[:500] for line in said[:3]], "line": own_line(failure)})


def ends_cleanly(trial: Trial, report: Understood, sign: Sign | None = None) -> bool:
    """Whether a trial without the `sign` that the bad version gave is thereby good, though it shows nothing right.

    It is if it passes the script's own check; or if it raises an ordinary exception where the bug is a crash or a hang.
    """
    if sign and sign.against == "script" and not unfinished(trial):
        return True
    shown, failure = report.fails_with, trial.failure
    if not shown or not failure or shown.kind not in ("signal", "timeout") or failure.kind != "exception":
        return False
    return failure.type not in _SCRIPT_DOES_NOT_FIT and not lacks(trial.failure, shown)


def _lines(trial: Trial) -> list[str]:
    return [line.strip() for line in (trial.printed.text if trial.printed else "").splitlines() if line.strip()]


def _squeezed(text: str) -> str:
    """Releases differ in spaces, and in what they print of a tensor beside its values."""
    return re.sub(r"\s+|,\s*grad_fn=<[^>]*>", "", text)


def _telling(report: Understood) -> tuple[set[str], set[str]]:
    """The lines that only the wrong output has, and those that only the right one has."""
    shown, wanted = set(map(_squeezed, report.shown)), set(map(_squeezed, report.wanted))
    return shown - wanted, wanted - shown


def _is_among(line: str, printed: list[str]) -> bool:
    return line in printed or (
        len(line) > SHORTEST_TELLING and bool(re.search(rf"(?<![\d.-]){re.escape(line)}(?![\d.])", "".join(printed)))
    )


def _prints_it_wrong(report: Understood, lines: list[str]) -> list[str]:
    """The lines that are as the report shows them, if the output is the report's."""
    wrong, _ = _telling(report)
    printed = list(map(_squeezed, lines))
    missing = {line for line in wrong if not _is_among(line, printed)}
    found = [line for line, plain in zip(lines, printed, strict=True) if any(one in plain for one in wrong - missing)]
    values = [line for line in printed if own_checks.NUMBER.search(line) or line.endswith(("True", "False"))]
    if len(values) == len(report.shown) > 1 and max(map(len, report.shown)) <= SHORTEST_TELLING and not report.wanted:
        # Such values say something only by their place.
        pairs = zip(values, map(_squeezed, report.shown), strict=True)
        return lines if all(re.search(rf"(?<![\d.-]){re.escape(one)}$", line) for line, one in pairs) else []
    is_all_shown = not Counter(values) - Counter(map(_squeezed, [*report.shown, *report.wanted]))
    if wrong and not missing and (is_all_shown or report.symptom == "output"):
        return found or lines
    if report.symptom != "output":
        return []
    # What else the report shows may be a variant's output. It is not, if it could stand in the place of a line here.
    is_whole = is_all_shown and own_checks.reached_every_print(report.script, lines)
    if found and is_whole and set(map(_form, missing)).isdisjoint(map(_form, values)):
        return found
    # Random inputs give other decimals than the reporter's. A NaN, a False, or a form that is not the right one stays.
    forms = [{_without_decimals(_squeezed(line)) for line in side} for side in (report.shown, report.wanted)]
    telling, only_right = forms[0] - forms[1], forms[1] - forms[0]
    is_other_form = only_right and only_right.isdisjoint(map(_without_decimals, printed))
    marks = {line for line in telling if is_other_form or re.search(r"nan\b|inf\b|False$|True$", line)}
    if re.search(r"\brand|\bnn\.[A-Z]", report.script) and marks and telling <= set(map(_without_decimals, printed)):
        return [line for line, plain in zip(lines, printed, strict=True) if _without_decimals(plain) in marks]
    return []


def _prints_it_right(report: Understood, lines: list[str]) -> bool:
    wrong, right = _telling(report)
    printed = list(map(_squeezed, lines))
    if any(_is_among(line, printed) for line in wrong):
        return False
    if right:
        return all(_is_among(line, printed) for line in right)
    held = [held for _, _, held in own_checks.comparisons(report.script, lines)]
    return report.disagree and bool(held) and all(held)


def _form(line: str) -> str:
    return own_checks.NUMBER.sub("#", line).replace("True", "#").replace("False", "#")


def _without_decimals(line: str) -> str:
    return re.sub(r"-?\d+\.\d+(?:e[-+]\d+)?", "#", line)
