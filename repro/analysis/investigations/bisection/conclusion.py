"""A bisection's answer, in sentences."""

from collections.abc import Iterator

from repro.analysis.verdicts import Decision
from repro.model.plan import Bisection
from repro.model.results import BisectionResult

_VERBS = {"broke": ("broke", "got worse again"), "fixed": ("was fixed", "got better again")}


def conclusion(plan: Bisection, found: BisectionResult, ends: Decision, *, finished: bool) -> str:
    sentences = [*_ends(plan, ends), *_steps(found), *_newest(plan, found)]
    return " ".join(sentences if finished else [*sentences, "The search is not finished: run it again with --resume."])


def _short(label: str) -> str:
    return label[:10] if len(label) >= 40 else label


def _ends(plan: Bisection, ends: Decision) -> Iterator[str]:
    good, bad, claim, found = _short(plan.good), _short(plan.bad), plan.claim, ends.comparison
    if found.reading in ("better", "lower"):
        ratio = f", {found.effect:.3g} times as much" if found.scale == "ratio" and found.effect else ""
        levels = f"{claim.metric} is {found.baseline:.4g} in {good} and {found.candidate:.4g} in {bad}{ratio}"
        yield f"The bad end is {found.reading} than the good one: {levels}."
        yield f"If that is the regression, give --better {'higher' if claim.better == 'lower' else 'lower'}."
    elif ends.verdict == "not_reproduced":
        yield f"The ends do not differ: {bad} is not worse than {good} by more than {claim.margin}."
    elif ends.final and ends.verdict != "reproduced":
        yield f"{good} and {bad} could not be told apart. {found.reason} {found.remedy}"


def _steps(found: BisectionResult) -> Iterator[str]:
    for number, transition in enumerate(found.transitions):
        again = number > 0 and found.transitions[number - 1].change == transition.change
        verb, before, to = _VERBS[transition.change][again], _short(transition.before), _short(transition.to)
        if transition.between:
            unjudged = ", ".join(map(_short, transition.between))
            yield f"It {verb} after {before}, in {to} at the latest; {unjudged} could not be judged."
        else:
            yield f"It {verb} in {to}, after {before}."
    for span in found.gradual:
        yield (
            f"From {_short(span.first)} to {_short(span.last)} it got {'worse' if span.change == 'broke' else 'better'}"
            ", but no single step was confirmed: the change may be gradual."
        )


def _newest(plan: Bisection, found: BisectionResult) -> Iterator[str]:
    newest, name = found.newest, _short(found.newest.version)
    if newest.state == "bad" and found.transitions and found.transitions[-1].change == "fixed":
        yield f"The newest, {name}, is still worse than {_short(plan.good)}, so the fix is partial."
    elif newest.state in ("good", "bad"):
        yield f"The newest, {name}, is {newest.state}."
    elif newest.state == "skipped":
        yield f"The newest, {name}, could not be judged."
