"""Plan `repro verify`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from repro.analysis.modes import compiles
from repro.backends.machine import describe_machine
from repro.environments.building.models import hub_names
from repro.environments.registries.channels import package_name
from repro.errors import BadInput, Unavailable
from repro.intake.bug_reports.claim.exhibits import largest_difference
from repro.model.environment import EnvironmentSpec
from repro.model.matrix import Measure, Requires
from repro.model.plan import Plan, Planned, Release, Verification, Version
from repro.model.symptoms import ANY, SYMPTOMS
from repro.model.units import Margin
from repro.model.verification import Need, Understood
from repro.model.versions import numbers, passed_over, unreleased
from repro.planning.claims import each_symptom
from repro.planning.planner import Side
from repro.planning.question import Question, as_name
from repro.planning.report_environments import ON_CPU, ReportEnvironments
from repro.planning.source import choose_start
from repro.progress import Progress

AS_REPORTED = "a report's script is run as its reporter ran it"
HANG_TIMEOUT = "40s"
ROUNDS_TO_WATCH = 12
PLAINLY = Margin(amount=0.5, relative=True)
"""How much a time or a size that the report does not speak of must differ to be worth a word."""
FINE = 2e-4
"""The default tolerance would hide, or nearly hide, a relative difference below this."""
ROUNDS_ALONE = 10
ROUNDS_ON_A_STAND_IN = 3
"""More would clear nothing."""
FEW_STAND_INS = 3
ROUNDS_IF_INTERMITTENT = 150
"""A failure that comes in one run of thirty is then missed less than once in a hundred times."""
_DOES = {
    "failure": "fails",
    "time": "is slower",
    "memory": "needs more memory",
    "output": "gives another output",
    "warning": "gives a warning",
}
Environments = dict[str, EnvironmentSpec]


def plan_verification(
    report: Understood,
    question: Question,
    progress: Progress,
    *,
    search: bool = False,
    newest: bool = False,
    find_fix: bool = False,
    elsewhere: bool = False,
    given: Side | None = None,
    earlier: Plan | None = None,
    text: str = "",
    beside: Sequence[Path] = (),
    vouched_for: Sequence[str] = (),
) -> Planned:
    """`earlier` is the plan of the run that is being resumed: a release made since then does not change it.

    `text` is the report's own, which the run keeps. `beside` are the files that go with the script.
    `given` is the environment to try, in place of the reporter's. `find_fix` goes with `newest`.
    `elsewhere` says that it will run on another machine.
    """
    question = question.with_defaults(title=report.title or None, report=report.url, reported=report.reported)
    # A reporter stops a leak by hand, as they do a hang.
    if (report.fails_with and report.fails_with.kind == "timeout") or (report.leaks and not report.good):
        question = question.with_defaults(timeout=HANG_TIMEOUT)
    if compiles(report.script) and report.symptom in ("failure", "output", None) and not report.intermittent:
        # A time, a size or a warning may need the compile itself, and so may a rare failure.
        question = question.with_defaults(cache="fresh" if report.good and not report.symptom else "shared")
    on_cpu = not elsewhere and _cpu_stands_in(report)
    measures = _measures(_fine_enough(question, report, progress), report)
    needs = {"found": list(map(str, beside)), "capture": True, "cold": None if _forks(report) else AS_REPORTED}
    subject = question.subject(measures, Side("good"), Side("bad"), **needs)
    before = earlier.scenarios[0].verification if earlier else None
    asked = search, newest or search, given is not None
    if earlier and before and _as_read(before.understood) == _as_read(report) and _asked(before) == asked:
        plan, environments = before, earlier.environments
    else:
        with progress.task("Choosing the environments"):
            plan, environments = _choose(report, question, search, newest, given, on_cpu, find_fix)
    for note in plan.understood.notes[len(report.notes) :]:
        progress.note(note)
    modes = {"device": "cpu"} if on_cpu else {}
    sides = {name: Side(name, spec, modes=modes) for name, spec in environments.items()}
    bad = (
        replace(given, spec=environments[given.name], modes={**given.modes, **modes})
        if given
        else sides[_name(report, plan.bad)]
    )
    title = f"With {plan.label}, the script"
    return question.plan(
        subject,
        {symptom: one.model_copy(update={"title": f"{title} {_DOES[symptom]}"}) for symptom, one in measures.items()},
        sides[_name(report, plan.good)] if plan.good else None,
        bad,
        others=list(sides.values()),
        verification=plan.model_copy(update={"vouched_for": list(vouched_for)}),
        files={"report.md": text},
    )


def _forks(report: Understood) -> bool:
    """On one version, one cold trial is enough. A crash, a hang or a rare failure may depend on a fresh heap."""
    shown = report.fails_with
    is_plain = report.symptom == "failure" and shown and shown.kind == "exception" and not report.intermittent
    return bool(report.good and is_plain) and not any(choose_start(code.encode(), []).cold for code in report.scripts)


def _cpu_stands_in(report: Understood) -> bool:
    """Only for torch's devices, and for a symptom that can be told from the report. A remote engine may have a GPU."""
    is_remote = not os.environ.get("DOCKER_HOST", "unix:").startswith("unix:")
    may_answer = "torch" in (report.package, *report.packages) and report.symptom not in ("time", "memory")
    can_tell = report.symptom == "failure" or report.warns_with or report.shown or compiles(report.script)
    return report.needs_gpu and may_answer and bool(can_tell) and not is_remote and not describe_machine().gpus


def _measures(question: Question, report: Understood) -> dict[str, Measure]:
    """The report's symptom comes first. Where there is a good version, the others are watched for a few rounds."""
    gpus = None if report.prefers_gpu else int(report.needs_gpu)
    lead, terms = report.symptom, {"causes": False, "requires": Requires(gpus=gpus)}
    terms |= {"fails_with": report.fails_with} if lead == "failure" else {}
    terms |= {"warns_with": report.warns_with} if lead == "warning" else {}
    if not report.good:
        lead = lead or "failure"
        return {lead: question.measure(metric=SYMPTOMS[lead], **terms)}
    measures = each_symptom(question.measure(metric=ANY, **terms), lead)
    for symptom in measures.keys() - {lead} if lead else ():
        watched = {"rounds": ROUNDS_TO_WATCH, "fails_with": None, "warns_with": None}
        margin = {"margin": PLAINLY} if symptom in ("time", "memory") else {}
        measures[symptom] = measures[symptom].model_copy(update=watched | margin)
    return measures


def _fine_enough(question: Question, report: Understood, progress: Progress) -> Question:
    """A report about the ninth decimal place must not be answered with the default tolerance."""
    gap = largest_difference([*report.shown, *report.wanted]) if report.symptom == "output" else None
    if gap is None or not gap < FINE or question.stated.keys() & {"rtol", "atol"}:
        return question
    rtol = float(f"{gap / 10:.0e}")
    progress.note(f"The outputs in the report differ by only {gap:.1e} of their size, so rtol is {rtol:g} and atol 0.")
    return question.with_defaults(rtol=rtol, atol=0.0)


def _as_read(report: Understood) -> Understood:
    return report.model_copy(update={"notes": []})


def _name(report: Understood, version: str) -> str:
    return as_name(f"{report.package}-{version}")


def _asked(plan: Verification) -> tuple[bool, bool, bool]:
    return bool(plan.versions), bool(plan.newest or plan.versions), plan.given


def _blocking(report: Understood, question: Question) -> list[Need]:
    fetched = {model.partition("@")[0] for model in question.stated.get("models", ())}
    own_script = "script" in report.origins and report.origins["script"].flag
    # With --script, what the script only seems to lack is left for the trials to show.
    doubtful = ("gpu", "file", "name", "download", "module") if own_script else ("gpu",)
    return [need for need in report.needs if need.kind not in doubtful and fetched.isdisjoint(hub_names(need.name))]


def _choose(
    report: Understood, question: Question, search: bool, newest: bool, given: Side | None, on_cpu: bool, find_fix: bool
) -> tuple[Verification, Environments]:
    blocking = _blocking(report, question)
    must_list = (report.good or "").startswith("<") or not report.bad
    chooser = ReportEnvironments(report, offline=question.offline or (bool(blocking) and not must_list), on_cpu=on_cpu)
    try:
        good = report.good and chooser.release_for(report.good, is_bad=False)
    except Unavailable as error:
        raise BadInput(error.reason, error.remedy) from error
    environments: Environments = {}
    if given:
        stand_in = f"This is the environment {given.name}, which need not be the reporter's." + f" {ON_CPU}" * on_cpu
        environments[given.name] = _with_imports(given, report).model_copy(update={"stand_in": stand_in})
        tried = [Release(label=given.name, environment=given.name, stand_in=stand_in, is_other=True)]
        environments |= {_name(report, good): chooser.fresh().alone(good)} if good else {}
    else:
        tried = _releases(chooser, good, environments)
        good = good if good and _name(report, good) in environments and good != tried[0].label else None
    first, versions = tried[0], []
    if search and not blocking:
        versions = _versions(chooser, [one.label for one in tried], good, environments)
    last = chooser.newest() if newest and not search and not blocking else None
    if newest and not (last or search or blocking):
        raise BadInput(f"--newest: the releases of {report.package} cannot be listed.", "Check the network.")
    if last:
        environments.setdefault(_name(report, last), chooser.fresh().alone(last))
    each = ROUNDS_ON_A_STAND_IN if good or not _one_trial_will_do(report, len(tried)) else 1
    clears_nothing = on_cpu or (first.is_other and not given)
    rounds = ROUNDS_IF_INTERMITTENT if report.intermittent else each if clears_nothing else ROUNDS_ALONE
    plan = Verification(
        understood=report.model_copy(update={"notes": [*report.notes, *chooser.notes]}),
        good=good,
        bad=first.label,
        given=given is not None,
        other_version=first.is_other,
        stand_ins=tried[1:],
        newest=Release(label=last, environment=_name(report, last)) if last else None,
        guessed_build=chooser.guessed_build,
        blocking_needs=blocking,
        rounds_alone=question.stated.get("rounds") or rounds,
        versions=versions,
        later=_later(chooser, tried, last, environments) if last and find_fix and not given else [],
    )
    return plan, environments


def _one_trial_will_do(report: Understood, stand_ins: int) -> bool:
    """Where trials are slow or the releases many. A crash may not come every time, and a hang must come twice."""
    is_steady = not report.fails_with or report.fails_with.kind == "exception"
    return is_steady and (stand_ins > FEW_STAND_INS or compiles(report.script))


def _later(chooser: ReportEnvironments, tried: list[Release], newest: str, environments: Environments) -> list[Version]:
    """The releases in which a fix may have come, whichever shows the bug. Their environments are added."""
    labels, every = sorted((one.label for one in tried), key=numbers), dict(environments)
    if (bad := labels[0]) != tried[0].label:  # The first may be in a build that few of the others are in.
        (chooser := chooser.fresh()).choose_build([labels[len(labels) // 2]])
    versions = _versions(chooser, [bad, newest], None, every)
    later = [one for one in versions if numbers(bad) < numbers(one.label) <= numbers(newest)]
    environments |= {one.environment: every[one.environment] for one in later}
    return later


def _with_imports(given: Side, report: Understood) -> EnvironmentSpec:
    """Pins such as `torch=2.5.1` say nothing of the other packages that the script needs."""
    if given.named:
        return given.spec
    pinned = {"torch" if given.spec.torch else "", *map(package_name, (*given.spec.pip, *given.spec.packages))}
    lacking = [name for name in (report.package, *report.packages) if name not in pinned]
    return given.spec.model_copy(update={"companions": list(dict.fromkeys([*given.spec.companions, *lacking]))})


def _releases(chooser: ReportEnvironments, good: str | None, environments: Environments) -> list[Release]:
    """The reporter's version, or else those that stand in for it. Their environments and the good one's are added."""
    report, found = chooser.report, list[Release]()
    exact = chooser.release_for(report.bad, is_bad=True) if report.bad else None
    if is_other := exact is None or chooser.lacks(exact) or (bool(unreleased(str(report.bad))) and exact != report.bad):
        labels = chooser.stand_ins()
        labels = [label for label in labels if not good or numbers(label) > numbers(good)] or labels[:1]
    elif good == exact and not report.good_assumed:
        raise BadInput(
            f"The good version, {report.good}, and the bad one both stand for release {good}.", "Give --good and --bad."
        )
    else:
        labels = [str(exact)]
    reserves = chooser.reserves(labels) if is_other and not good else []
    for label in (*labels, *reserves):
        own = chooser.fresh() if found else chooser
        if is_other:
            theirs = f"{report.package} {report.bad} is on no registry" if report.bad else "The report names no release"
            own.gaps.append(f"{theirs}; this is release {label}.")
        compared = [good, label] if good and good != label and not found else [label]
        own.choose_build(compared)
        environments |= {_name(report, one): spec for one, spec in zip(compared, own.specs(compared), strict=True)}
        marks = {"stand_in": " ".join(own.gaps) or None, "is_other": is_other, "in_reserve": label in reserves}
        found.append(Release.model_validate({"label": label, "environment": _name(report, label)} | marks))
    if nightly := chooser.fresh().nightly():
        environments[name := _name(report, str(report.bad))] = nightly
        found.insert(0, Release(label=str(report.bad), environment=name, stand_in=nightly.stand_in))
    return found


def _versions(
    chooser: ReportEnvironments, tried: list[str], good: str | None, environments: Environments
) -> list[Version]:
    """The releases to search. Their environments are added, and each is built only if the search comes to it."""
    report = chooser.report
    if chooser.offline:
        raise BadInput(f"Listing the releases of {report.package} needs the network.", "Run without --offline.")
    compared = [good, tried[0]] if good else tried[:1]
    labels = sorted({*chooser.releases(), *compared, *tried}, key=lambda label: (numbers(label), not unreleased(label)))
    if labels.index(compared[0]) > labels.index(compared[-1]):
        raise BadInput(
            f"--bisect: the good version, {compared[0]}, comes after the bad one.", "Give an earlier --good."
        )
    labels = labels[labels.index(compared[0]) :] if len(compared) > 1 else labels
    python = environments[_name(report, compared[-1])].python
    for label in labels:
        suited = python if python and chooser.suits(label, python) else None
        environments.setdefault(_name(report, label), chooser.spec(label, suited, pinned=False))
    lacking = chooser.other_releases()
    return [
        Version(label=label, environment=_name(report, label), passed_over=passed_over(label, labels, lacking))
        for label in labels
    ]
