"""Plan `repro verify`."""

from dataclasses import replace

from repro.errors import BadInput, Unavailable
from repro.intake.bug_reports.claim.mentions import numbers
from repro.intake.bug_reports.claim.shown_output import largest_difference
from repro.intake.bug_reports.setup import releases
from repro.matrix.plan import Planned
from repro.model.environment import EnvironmentSpec
from repro.model.matrix import ENVIRONMENT, Cell, Requires
from repro.model.plan import Plan, PlannedClaim, Verification, Version
from repro.model.symptoms import ANY, SYMPTOMS
from repro.model.units import Margin
from repro.model.verification import Understood
from repro.planning.question import Question, as_name, plan_question
from repro.planning.sides import Sides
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
Environments = dict[str, EnvironmentSpec]


def plan_verification(
    report: Understood, question: Question, progress: Progress, *, search: bool = False, earlier: Plan | None = None
) -> Planned:
    """`earlier` is the plan of the run that is being resumed: a release made since then does not change it."""
    hangs = report.fails_with is not None and report.fails_with.kind == "timeout"
    question = replace(
        question,
        metric=ANY if report.good or report.symptom is None else SYMPTOMS[report.symptom],
        lead=report.symptom,
        fails_with=report.fails_with,
        warns_with=report.warns_with,
        timeout=question.timeout or (HANG_TIMEOUT if hangs else None),
    )
    question = _fine_enough(question, report, progress)
    plan_question(question, {}, {"end": "good"}, {"end": "bad"})  # Bad input is refused before any registry is asked.
    before = earlier.scenarios[0].verification if earlier else None
    if earlier and before and _as_read(before.understood) == _as_read(report) and bool(before.versions) == search:
        plan, environments = before, earlier.environments
    else:
        with progress.task("Choosing the environments"):
            plan, environments = _choose(report, question, search)
    for note in plan.understood.notes[len(report.notes) :]:
        progress.note(note)
    bad: Cell = {ENVIRONMENT: _name(report, plan.bad)}
    good: Cell = {ENVIRONMENT: _name(report, plan.good)} if plan.good else bad | {"end": "good"}
    ends = {str(cell[ENVIRONMENT]): environments[str(cell[ENVIRONMENT])] for cell in (good, bad)}
    planned = plan_question(question, ends, good, bad)
    scenario = planned.plan.scenarios[0]
    # Each round has new workers, so forking would save little, and a failure may depend on a fresh heap.
    cold = {"cold": "a report's script is run as its reporter ran it", "preload": []}
    changes = {
        "title": report.title or None,
        "report": report.url,
        "reported": report.reported,
        "verification": plan,
        "claims": [_claim(claim, plan) for claim in scenario.claims],
        "program": scenario.program.model_copy(update=cold | {"capture": True}),
    }
    whole = planned.plan.model_copy(
        update={"environments": environments, "scenarios": [scenario.model_copy(update=changes)]}
    )
    return replace(planned, plan=whole, matrix_text=planned.matrix_text if plan.good else "")


def _fine_enough(question: Question, report: Understood, progress: Progress) -> Question:
    """A report about the ninth decimal place must not be answered with the default tolerance."""
    gap = largest_difference([*report.shown, *report.wanted])
    if gap is None or not gap < FINE or question.rtol is not None or question.atol is not None:
        return question
    rtol = float(f"{gap / 10:.0e}")
    progress.note(f"The outputs in the report differ by only {gap:.1e} of their size, so rtol is {rtol:g} and atol 0.")
    return replace(question, rtol=rtol, atol=0.0)


def _as_read(report: Understood) -> Understood:
    return report.model_copy(update={"notes": []})


def _name(report: Understood, version: str) -> str:
    return as_name(f"{report.package}-{version}")


def _claim(claim: PlannedClaim, plan: Verification) -> PlannedClaim:
    report = plan.understood
    needs_gpu = any(need.kind == "gpu" for need in report.needs)
    symptom = claim.name if plan.good else report.symptom
    what = {"failure": "fails", "time": "is slower", "memory": "needs more memory", "warning": "gives a warning"}
    title = f"With {report.package} {plan.bad}, the script {what.get(symptom or '', 'gives another output')}"
    changes = {
        "name": symptom,
        "title": title,
        "causes": False,
        "baseline": claim.baseline if plan.good else claim.candidate,
    }
    watched: dict[str, object] = {}
    if report.symptom not in (None, symptom):
        watched = {"rounds": ROUNDS_TO_WATCH} | ({"margin": PLAINLY} if symptom in ("time", "memory") else {})
    requires = Requires(gpus=None if report.prefers_gpu else int(needs_gpu))
    return claim.model_copy(update=changes | watched | {"requires": requires})


def _choose(report: Understood, question: Question, search: bool) -> tuple[Verification, Environments]:
    fetched = {model.partition("@")[0] for model in question.models}
    own_script = "script" in report.origins and report.origins["script"].flag
    # With --script, what the script only seems to lack is left for the trials to show.
    doubtful = ("gpu", "file", "name", "download", "module") if own_script else ("gpu",)
    blocking = [need for need in report.needs if need.kind not in doubtful and need.name not in fetched]
    sides = Sides(report, offline=question.offline or (bool(blocking) and not (report.good or "").startswith("<")))
    bad = sides.release_for(report.bad, is_bad=True)
    try:
        good = report.good and sides.release_for(report.good, is_bad=False)
    except Unavailable as error:
        raise BadInput(error.reason, error.remedy) from error
    if other_version := bool(releases.unreleased(report.bad)) and bad != report.bad:
        sides.gaps.append(f"{report.package} {report.bad} is on no registry; this is release {bad}.")
    if good == bad:
        raise BadInput(
            f"The good version, {report.good}, and the bad one both stand for release {bad}.", "Give --good and --bad."
        )
    compared = [good, bad] if good else [bad]
    sides.choose_build(compared)
    environments = {_name(report, version): spec for version, spec in zip(compared, sides.specs(compared), strict=True)}
    versions = _versions(sides, compared, environments) if search and not blocking else []
    plan = Verification(
        understood=report.model_copy(update={"notes": [*report.notes, *sides.notes]}),
        good=good,
        bad=bad,
        other_version=other_version,
        guessed_build=sides.guessed_build,
        blocking_needs=blocking,
        rounds_alone=question.rounds or (ROUNDS_IF_INTERMITTENT if report.intermittent else ROUNDS_ALONE),
        versions=versions,
    )
    return plan, environments


def _versions(sides: Sides, compared: list[str], environments: Environments) -> list[Version]:
    """The releases to search. Their environments are added, and each is built only if the search comes to it."""
    report = sides.report
    if sides.offline:
        raise BadInput(f"Listing the releases of {report.package} needs the network.", "Run without --offline.")
    labels = sorted({*sides.releases(), *compared}, key=numbers)
    if labels.index(compared[0]) > labels.index(compared[-1]):
        raise BadInput(
            f"--bisect: the good version, {compared[0]}, comes after the bad one.", "Give an earlier --good."
        )
    labels = labels[labels.index(compared[0]) :] if len(compared) > 1 else labels
    python = environments[_name(report, compared[-1])].python
    for label in labels:
        suited = python if python and sides.suits(label, python) else None
        environments.setdefault(_name(report, label), sides.spec(label, suited, pinned=False))
    return [Version(label=label, environment=_name(report, label)) for label in labels]
