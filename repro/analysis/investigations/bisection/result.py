"""Which version broke it, and which fixed it: worked out afresh from the trials, asking for what is missing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from repro.analysis.investigations.bisection.comparer import NotSure, Pending, VersionComparer
from repro.analysis.investigations.bisection.first_method import MarginSearch
from repro.analysis.investigations.bisection.isolation import held_name
from repro.analysis.investigations.bisection.steps import StepSearch
from repro.analysis.judge import Judge
from repro.analysis.verdicts import Decision
from repro.model.lock import Lock
from repro.model.plan import Bisection
from repro.model.results import BisectionResult, ClaimResult, Newest, Skipped, Span, Transition, VersionResult

_VERBS = {"broke": ("broke", "got worse again"), "fixed": ("was fixed", "got better again")}


def bisect(judge: Judge, plan: Bisection, locks: Mapping[str, Lock]) -> BisectionResult:
    try:
        return _searched(judge, plan, locks, may_presume=judge.scenario.method > 1 and not plan.every)
    except NotSure:
        return _searched(judge, plan, locks, may_presume=False)


def _searched(judge: Judge, plan: Bisection, locks: Mapping[str, Lock], *, may_presume: bool) -> BisectionResult:
    comparer = VersionComparer(judge, plan, may_presume=may_presume)
    search = (MarginSearch if judge.scenario.method == 1 else StepSearch)(comparer, plan, locks)
    finished = False
    with suppress(Pending):
        search.run()
        finished = True
    ends = comparer.ends_so_far(comparer.comparator) if comparer.presumes and not search.found else comparer.ends
    held = {
        held_name(search.environment(found.step.to), search.environment(search.lineage.index[found.step.before]))
        for found in search.found
        if found.step.before in search.lineage.index
    }
    return concluded(
        plan.package,
        judge.result(plan.claim, ends.comparison),
        [search.version(number) for number in range(len(plan.versions))],
        search.transitions(),
        good=plan.good,
        opening=_ends(plan, comparer.ends),
        finished=finished,
        gradual=search.gradual,
        environments=sum(map(comparer.tried, {version.environment for version in plan.versions} | held)),
    )


def concluded(
    package: str,
    ends: ClaimResult,
    versions: list[VersionResult],
    transitions: list[Transition],
    *,
    good: str,
    opening: Iterable[str],
    finished: bool,
    environments: int,
    gradual: Sequence[Span] = (),
) -> BisectionResult:
    """What any search over versions found, with its answer in sentences."""
    sentences = [*opening, *_steps(transitions, gradual), *_newest(good, versions[-1], transitions)]
    sentences += [] if finished else ["The search is not finished: run it again with --resume."]
    return BisectionResult(
        package=package,
        metric=ends.metric,
        ends=ends,
        conclusion=" ".join(sentences),
        transitions=transitions,
        gradual=list(gradual),
        newest=Newest(version=versions[-1].version, state=versions[-1].state),
        skipped=[Skipped(version=v.version, reason=v.reason or "") for v in versions if v.state == "skipped"],
        versions=versions,
        environments=environments,
    )


def beside_steps(bisection: BisectionResult) -> str:
    """The conclusion without its transitions, for a report that tells those in full."""
    told = " ".join(_steps(bisection.transitions, ()))
    return " ".join(bisection.conclusion.replace(told, "").split())


def _short(label: str) -> str:
    return label[:10] if len(label) >= 40 else label


def _ends(plan: Bisection, ends: Decision) -> Iterator[str]:
    good, bad, claim, found = _short(plan.good), _short(plan.bad), plan.claim, ends.comparison
    reading = "lower" if found.because and found.because.code == "direction_unknown" else found.reading
    if reading in ("better", "lower"):
        ratio = f", {found.effect:.3g} times as much" if found.scale == "ratio" and found.effect else ""
        levels = f"{claim.metric} is {found.baseline:.4g} in {good} and {found.candidate:.4g} in {bad}{ratio}"
        yield f"The bad end is {reading} than the good one: {levels}."
        yield f"If that is the regression, give --better {'higher' if claim.better == 'lower' else 'lower'}."
    elif ends.verdict == "not_reproduced":
        yield f"The ends do not differ: {bad} is not worse than {good} by more than {claim.margin}."
    elif ends.final and ends.verdict != "reproduced":
        yield f"{good} and {bad} could not be told apart. {found.reason} {found.remedy}"


def _steps(transitions: list[Transition], gradual: Sequence[Span]) -> Iterator[str]:
    for number, transition in enumerate(transitions):
        again = number > 0 and transitions[number - 1].change == transition.change
        verb, before, to = _VERBS[transition.change][again], _short(transition.before), _short(transition.to)
        if transition.between:
            unjudged = ", ".join(map(_short, transition.between))
            yield f"It {verb} after {before}, in {to} at the latest; {unjudged} could not be judged."
        else:
            yield f"It {verb} in {to}, after {before}."
    for span in gradual:
        yield (
            f"From {_short(span.first)} to {_short(span.last)} it got {'worse' if span.change == 'broke' else 'better'}"
            ", but no single step was confirmed: the change may be gradual."
        )


def _newest(good: str, newest: VersionResult, transitions: list[Transition]) -> Iterator[str]:
    name = _short(newest.version)
    if newest.state == "bad" and transitions and transitions[-1].change == "fixed":
        yield f"The newest, {name}, is still worse than {_short(good)}, so the fix is partial."
    elif newest.state in ("good", "bad"):
        yield f"The newest, {name}, is {newest.state}."
    elif newest.state == "skipped":
        yield f"The newest, {name}, could not be judged."
