"""Plan `repro verify`."""

from collections.abc import Sequence
from pathlib import Path

from repro.environments.building.models import hub_names
from repro.errors import BadInput, Unavailable
from repro.intake.bug_reports.claim.exhibits import largest_difference
from repro.model.environment import EnvironmentSpec
from repro.model.matrix import Measure, Requires
from repro.model.plan import Plan, Planned, Verification, Version
from repro.model.symptoms import ANY, SYMPTOMS
from repro.model.units import Margin
from repro.model.verification import Understood
from repro.model.versions import numbers, unreleased
from repro.planning.claims import each_symptom
from repro.planning.planner import Side
from repro.planning.question import Question, as_name
from repro.planning.report_environments import ReportEnvironments
from repro.progress import Progress

HANG_TIMEOUT = "40s"
ROUNDS_TO_WATCH = 12
PLAINLY = Margin(amount=0.5, relative=True)
"""How much a time or a size that the report does not speak of must differ to be worth a word."""
FINE = 2e-4
"""The default tolerance would hide, or nearly hide, a relative difference below this."""
ROUNDS_ALONE = 10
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
    earlier: Plan | None = None,
    text: str = "",
    beside: Sequence[Path] = (),
    vouched_for: Sequence[str] = (),
) -> Planned:
    """`earlier` is the plan of the run that is being resumed: a release made since then does not change it.

    `text` is the report's own, which the run keeps. `beside` are the files that go with the script.
    """
    question = question.with_defaults(title=report.title or None, report=report.url, reported=report.reported)
    if report.fails_with and report.fails_with.kind == "timeout":
        question = question.with_defaults(timeout=HANG_TIMEOUT)
    measures = _measures(_fine_enough(question, report, progress), report)
    subject = question.subject(measures, Side("good"), Side("bad"), found=list(map(str, beside)), as_reported=True)
    before = earlier.scenarios[0].verification if earlier else None
    if earlier and before and _as_read(before.understood) == _as_read(report) and bool(before.versions) == search:
        plan, environments = before, earlier.environments
    else:
        with progress.task("Choosing the environments"):
            plan, environments = _choose(report, question, search)
    for note in plan.understood.notes[len(report.notes) :]:
        progress.note(note)
    sides = {name: Side(name, spec) for name, spec in environments.items()}
    title = f"With {report.package} {plan.bad}, the script"
    return question.plan(
        subject,
        {symptom: one.model_copy(update={"title": f"{title} {_DOES[symptom]}"}) for symptom, one in measures.items()},
        sides[_name(report, plan.good)] if plan.good else None,
        sides[_name(report, plan.bad)],
        others=list(sides.values()),
        verification=plan.model_copy(update={"vouched_for": list(vouched_for)}),
        files={"report.md": text},
    )


def _measures(question: Question, report: Understood) -> dict[str, Measure]:
    """The report's symptom comes first. Where there is a good version, the others are watched for a few rounds."""
    gpus = None if report.prefers_gpu else int(any(need.kind == "gpu" for need in report.needs))
    lead, terms = report.symptom, {"causes": False, "requires": Requires(gpus=gpus)}
    terms |= {"fails_with": report.fails_with, "warns_with": report.warns_with}
    if lead and not report.good:
        return {lead: question.measure(metric=SYMPTOMS[lead], **terms)}
    measures = each_symptom(question.measure(metric=ANY, **terms), lead)
    for symptom in measures.keys() - {lead} if lead else ():
        watched = {"rounds": ROUNDS_TO_WATCH, "fails_with": None, "warns_with": None}
        margin = {"margin": PLAINLY} if symptom in ("time", "memory") else {}
        measures[symptom] = measures[symptom].model_copy(update=watched | margin)
    return measures


def _fine_enough(question: Question, report: Understood, progress: Progress) -> Question:
    """A report about the ninth decimal place must not be answered with the default tolerance."""
    gap = largest_difference([*report.shown, *report.wanted])
    if gap is None or not gap < FINE or question.stated.keys() & {"rtol", "atol"}:
        return question
    rtol = float(f"{gap / 10:.0e}")
    progress.note(f"The outputs in the report differ by only {gap:.1e} of their size, so rtol is {rtol:g} and atol 0.")
    return question.with_defaults(rtol=rtol, atol=0.0)


def _as_read(report: Understood) -> Understood:
    return report.model_copy(update={"notes": []})


def _name(report: Understood, version: str) -> str:
    return as_name(f"{report.package}-{version}")


def _choose(report: Understood, question: Question, search: bool) -> tuple[Verification, Environments]:
    fetched = {model.partition("@")[0] for model in question.stated.get("models", ())}
    own_script = "script" in report.origins and report.origins["script"].flag
    # With --script, what the script only seems to lack is left for the trials to show.
    doubtful = ("gpu", "file", "name", "download", "module") if own_script else ("gpu",)
    blocking = [need for need in report.needs if need.kind not in doubtful and fetched.isdisjoint(hub_names(need.name))]
    chooser = ReportEnvironments(
        report, offline=question.offline or (bool(blocking) and not (report.good or "").startswith("<"))
    )
    bad = chooser.release_for(report.bad, is_bad=True)
    try:
        good = report.good and chooser.release_for(report.good, is_bad=False)
    except Unavailable as error:
        raise BadInput(error.reason, error.remedy) from error
    if other_version := bool(unreleased(report.bad)) and bad != report.bad:
        chooser.gaps.append(f"{report.package} {report.bad} is on no registry; this is release {bad}.")
    if good == bad:
        raise BadInput(
            f"The good version, {report.good}, and the bad one both stand for release {bad}.", "Give --good and --bad."
        )
    compared = [good, bad] if good else [bad]
    chooser.choose_build(compared)
    environments = {
        _name(report, version): spec for version, spec in zip(compared, chooser.specs(compared), strict=True)
    }
    versions = _versions(chooser, compared, environments) if search and not blocking else []
    plan = Verification(
        understood=report.model_copy(update={"notes": [*report.notes, *chooser.notes]}),
        good=good,
        bad=bad,
        other_version=other_version,
        guessed_build=chooser.guessed_build,
        blocking_needs=blocking,
        rounds_alone=question.stated.get("rounds") or (ROUNDS_IF_INTERMITTENT if report.intermittent else ROUNDS_ALONE),
        versions=versions,
    )
    return plan, environments


def _versions(chooser: ReportEnvironments, compared: list[str], environments: Environments) -> list[Version]:
    """The releases to search. Their environments are added, and each is built only if the search comes to it."""
    report = chooser.report
    if chooser.offline:
        raise BadInput(f"Listing the releases of {report.package} needs the network.", "Run without --offline.")
    labels = sorted({*chooser.releases(), *compared}, key=numbers)
    if labels.index(compared[0]) > labels.index(compared[-1]):
        raise BadInput(
            f"--bisect: the good version, {compared[0]}, comes after the bad one.", "Give an earlier --good."
        )
    labels = labels[labels.index(compared[0]) :] if len(compared) > 1 else labels
    python = environments[_name(report, compared[-1])].python
    for label in labels:
        suited = python if python and chooser.suits(label, python) else None
        environments.setdefault(_name(report, label), chooser.spec(label, suited, pinned=False))
    return [Version(label=label, environment=_name(report, label)) for label in labels]
