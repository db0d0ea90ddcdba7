"""Plan `repro bisect`: the versions to search, each with its environment."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging import version as pep440

from repro.environments.locking.releases import common_python, releases
from repro.environments.projects.git import commits_between
from repro.errors import BadInput, Unavailable, nearest
from repro.intake.pin_files import script_header
from repro.matrix.plan import BISECTION_ROUNDS, Planned
from repro.model.environment import EnvironmentSpec
from repro.model.matrix import ENVIRONMENT, FAILED
from repro.model.plan import Bisection, Plan, PlannedClaim, Version
from repro.model.symptoms import ANY
from repro.model.units import Margin
from repro.planning.checkouts import WORKING_TREE, Checkouts
from repro.planning.commit_line import Line, commit_line
from repro.planning.pins import checked, read_spec, with_pin
from repro.planning.question import Question, as_name, plan_question
from repro.planning.stated_pins import with_stated_pins
from repro.progress import Progress

FAILURE_MARGIN = "0.25"
"""Showing a failure rate to be under 0.1 takes 50 rounds for each good version; under this, 20."""
_ANY = EnvironmentSpec(python="3")


@dataclass(frozen=True)
class Range:
    good: str
    bad: str
    package: str | None = None
    git: str | None = None
    versions: str | None = None
    rest: str | None = None
    every: bool = False


def plan_bisection(
    question: Question, over: Range, progress: Progress, earlier: Plan | None = None, scratch: Path | None = None
) -> Planned:
    """`earlier` is the plan of the run that is being resumed: a release made since then does not change it."""
    if question.metric == ANY:
        remedy = "Find which one it is with `repro compare --metric any`, and name that."
        raise BadInput("--metric: a bisection follows one symptom, not any.", remedy)
    if question.program and not (over.git or over.package):
        over = replace(over, git=WORKING_TREE)
    if question.metric == FAILED and question.margin is None and not question.is_pytest:
        question = replace(question, margin=FAILURE_MARGIN)
    if question.rounds is None:
        question = replace(question, rounds=BISECTION_ROUNDS)
    if bool(over.git) == bool(over.package):
        raise BadInput("Give one of --package and --git.")
    if over.git and over.versions:
        raise BadInput("--versions goes with --package, not --git.")
    plan_question(question, {}, {"end": "good"}, {"end": "bad"})  # Bad input is refused before any registry is asked.
    side = read_spec(over.rest, question) if over.rest else None
    rest = side.spec.model_dump(mode="json", exclude_defaults=True) if side else {}
    notes = list(side.notes) if side else []
    if not side and question.script.is_file() and (header := script_header(question.source())):
        rest, notes = with_stated_pins(rest, header, "the script's header", question.offline)
    for note in notes:
        progress.note(note)
    try:
        line, checkouts = _line(question, over, rest, progress, scratch or Path())
    except Unavailable as error:
        raise BadInput(error.reason, error.remedy) from error
    line = _as_before(line, earlier)
    names = {version.label: version.environment for version in line.versions}
    ends = [{ENVIRONMENT: names[label], **(side.factors if side else {})} for label in (line.good, line.bad)]
    planned = plan_question(
        question, {names[end]: line.environments[names[end]] for end in (line.good, line.bad)}, *ends
    )
    scenario = planned.plan.scenarios[0]
    bisection = Bisection(
        package=line.package,
        versions=line.versions,
        good=line.good,
        bad=line.bad,
        every=over.every,
        claim=_for_search(scenario.claims[0]) if question.is_pytest else scenario.claims[0],
        otherwise=scenario.claims[1:],
    )
    scenario = scenario.model_copy(update={"claims": [], "bisection": bisection})
    progress.note(f"Searching {len(line.versions)} versions of {line.package}.")
    plan = planned.plan.model_copy(update={"environments": line.environments, "scenarios": [scenario]})
    return checkouts.attach(replace(planned, plan=plan))


def _for_search(claim: PlannedClaim) -> PlannedClaim:
    margin = Margin(amount=float(FAILURE_MARGIN), relative=False)
    return claim.model_copy(update={"margin": margin}) if claim.metric == FAILED else claim


def _line(
    question: Question, over: Range, rest: dict[str, Any], progress: Progress, scratch: Path
) -> tuple[Line, Checkouts]:
    if over.git and question.program:
        return commit_line(question, over.git, (over.good, over.bad), rest, progress, scratch)
    checkouts = Checkouts(question, scratch, progress)
    line = _commits(question, over, rest, progress) if over.git else _releases(question, over, rest, progress)
    if question.is_pytest:
        checkouts.take_tests_from(checkouts.tree(WORKING_TREE))
        stated = {name: spec.model_dump(mode="json", exclude_defaults=True) for name, spec in line.environments.items()}
        line = replace(line, environments={name: checkouts.add(name, None, pins) for name, pins in stated.items()})
    return line, checkouts


def _as_before(line: Line, earlier: Plan | None) -> Line:
    before = earlier and earlier.scenarios[0].bisection
    if not earlier or not before or line.versions[: len(before.versions)] != before.versions:
        return line
    environments = {version.environment: line.environments[version.environment] for version in before.versions}
    return replace(line, versions=before.versions, environments=environments)


def _with_torch(question: Question, rest: dict[str, Any], package: str, progress: Progress) -> dict[str, Any]:
    """A script that imports torch needs one, and the same one throughout."""
    chosen = package in ("torch", "pytorch") or {"torch", "interpreter", "image"} & rest.keys()
    if chosen or not re.search(r"(?m)^\s*(from torch\b|import (.*, *)?torch\b)", question.source()):
        return rest
    newest = releases("torch", _ANY.model_copy(update={"cuda": rest.get("cuda")}))[1][-1]
    progress.note(f"The script imports torch, so every version has torch {newest}. Choose another with --with.")
    return rest | {"torch": newest}


def _releases(question: Question, over: Range, rest: dict[str, Any], progress: Progress) -> Line:
    assert over.package
    package = "torch" if over.package == "pytorch" else over.package
    rest = _with_torch(question, rest, package, progress)
    if package == "numpy" and "torch" in rest and "index" not in rest:
        rest = with_pin(rest, "conda", package, "*")  # conda-forge's torch brings conda-forge's numpy.
    if over.versions and package in ("torch", "python"):
        kind, found = package, list[str]()
    elif question.offline:
        raise BadInput(f"Listing the releases of {package} needs the network.", "Run without --offline.")
    else:
        kind, found = releases(package, checked(rest, over.rest or "") if rest else _ANY)
    if over.versions:
        found = _in_order([*filter(None, re.split(r"[,\s]+", over.versions)), over.good, over.bad])
    good, bad = (_release(package, typed, found) for typed in (over.good, over.bad))
    if found.index(good) >= found.index(bad):
        raise BadInput(f"--good {good} must come before --bad {bad}.", "To find a fix, give the range that broke it.")
    labels = found if over.versions and over.every else found[found.index(good) :]
    versions = [Version(label=label, environment=as_name(f"{package}-{label}")) for label in labels]
    specs = {v.environment: checked(with_pin(rest, kind, package, v.label), v.label) for v in versions}
    if (
        kind == "torch"
        and "python" not in rest
        and not question.offline
        and (python := common_python(list(specs.values())))
    ):
        progress.note(f"Picked Python {python}, which suits every version.")
        specs = {name: spec.model_copy(update={"python": python}) for name, spec in specs.items()}
    return Line(package, versions, specs, good, bad)


def _in_order(labels: list[str]) -> list[str]:
    try:
        return [label for _, label in sorted({pep440.Version(label): label for label in reversed(labels)}.items())]
    except pep440.InvalidVersion as error:
        raise BadInput(f"--versions: {error}.") from error


def _release(package: str, typed: str, found: list[str]) -> str:
    for label in found:
        if len(_in_order([label, typed])) == 1:
            return label
    raise BadInput(f"{package} has no release {typed} that can be installed here.", nearest(typed, found))


def _commits(question: Question, over: Range, rest: dict[str, Any], progress: Progress) -> Line:
    assert over.git
    git = str(Path(over.git).resolve()) if Path(over.git).exists() else over.git
    sources = rest.get("sources", {})
    # A source of the --with environment that has this address lends its name and its build options.
    package = next((name for name, source in sources.items() if source["git"] == git), None)
    package = package or as_name(git.rstrip("/").rpartition("/")[2].removesuffix(".git"))
    rest = _with_torch(question, rest, package, progress)
    with progress.task(f"Reading the history of {package}"):
        commits, bad = commits_between(git, over.good, over.bad)
    versions = [
        Version(
            label=commit.hash, environment=f"{package}-{commit.hash[:12]}", title=commit.subject, parents=commit.parents
        )
        for commit in commits
    ]
    specs = {}
    for version in versions:
        source = sources.get(package, {}) | {"git": git, "commit": version.label, "branch": None}
        specs[version.environment] = checked(rest | {"sources": sources | {package: source}}, over.git)
    return Line(package, versions, specs, versions[0].label, bad)
