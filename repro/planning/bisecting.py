"""Plan `repro bisect`: the versions to search, each with its environment."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from repro.environments.locking.releases import common_python, only_as_wheels, release_days, releases
from repro.environments.locking.torch_choice import of_one_build
from repro.environments.projects.git import Commit, commits_between
from repro.environments.projects.trees import Repository
from repro.errors import BadInput, Unavailable, nearest
from repro.intake.pin_files import script_header
from repro.model.environment import EnvironmentSpec
from repro.model.plan import Plan, Planned, Version
from repro.model.symptoms import ANY
from repro.model.versions import in_order, parse, passed_over
from repro.planning.checkouts import COMMIT, WORKING_TREE, Checkouts
from repro.planning.pins import checked, read_spec, with_pin
from repro.planning.planner import History, Side
from repro.planning.question import Question, as_name
from repro.planning.stated_pins import with_stated_pins
from repro.progress import Progress

BISECTION_ROUNDS = 120
"""One undecided version can turn an answer into a range, so a bisection may go on for longer than a claim."""
MOST_COMMITS = 3_000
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


@dataclass(frozen=True)
class _Versions:
    history: History
    specs: dict[str, EnvironmentSpec]
    checkouts: Checkouts | None = None
    """Where the versions have files of their own."""


def bisection_question(question: Question) -> Question:
    if question.metric == ANY:
        remedy = "Find which one it is with `repro compare --metric any`, and name that."
        raise BadInput("--metric: a bisection follows one symptom, not any.", remedy)
    return question.with_defaults(rounds=BISECTION_ROUNDS)


def plan_bisection(
    question: Question, over: Range, progress: Progress, scratch: Path, earlier: Plan | None = None
) -> Planned:
    """`earlier` is the plan of the run that is being resumed: a release made since then does not change it."""
    question = bisection_question(question)
    if question.program and not (over.git or over.package):
        over = replace(over, git=WORKING_TREE)
    if bool(over.git) == bool(over.package):
        raise BadInput("Give one of --package and --git.", "Or make --good and --bad two files of pins, or two venvs.")
    if over.git and over.versions:
        raise BadInput("--versions goes with --package, not --git.")
    measures, shared = question.measures(FAILURE_MARGIN), read_spec(over.rest, question) if over.rest else Side()
    subject = question.subject(measures, replace(shared, name="good"), replace(shared, name="bad"))
    rest, notes = shared.spec.model_dump(mode="json", exclude_defaults=True) if over.rest else {}, list(shared.notes)
    if not over.rest and question.script.is_file() and (header := script_header(question.source())):
        rest, notes = with_stated_pins(rest, header, "the script's header", question.offline)
    for note in notes:
        progress.note(note)
    try:
        found = _versions(question, over, rest, progress, scratch)
    except Unavailable as error:
        raise BadInput(error.reason, error.remedy) from error
    history = replace(found.history, versions=_as_before(found.history.versions, earlier), every=over.every)
    progress.note(f"Searching {len(history.versions)} versions of {history.package}.")
    sides = {v.label: replace(shared, name=v.environment, spec=found.specs[v.environment]) for v in history.versions}
    return question.plan(
        subject,
        measures,
        sides[history.good],
        sides[history.bad],
        others=list(sides.values()),
        history=history,
        attach=found.checkouts.attach if found.checkouts else None,
    )


def _versions(question: Question, over: Range, rest: dict[str, Any], progress: Progress, scratch: Path) -> _Versions:
    if over.git and question.program:
        return _trees(question, over, rest, progress, scratch)
    found = _commits(question, over, rest, progress) if over.git else _releases(question, over, rest, progress)
    if not question.is_pytest:
        return found
    checkouts = Checkouts(question, scratch, progress)
    checkouts.take_tests_from(checkouts.tree(WORKING_TREE))
    stated = {name: spec.model_dump(mode="json", exclude_defaults=True) for name, spec in found.specs.items()}
    return _Versions(found.history, {name: checkouts.add(name, None, pins) for name, pins in stated.items()}, checkouts)


def _as_before(versions: list[Version], earlier: Plan | None) -> list[Version]:
    before = earlier and earlier.scenarios[0].bisection
    known = [version.label for version in before.versions] if before else []
    return before.versions if before and [version.label for version in versions[: len(known)]] == known else versions


def _with_torch(question: Question, rest: dict[str, Any], package: str, progress: Progress) -> dict[str, Any]:
    """A script that imports torch needs one, and the same one throughout."""
    chosen = package in ("torch", "pytorch") or {"torch", "interpreter", "image"} & rest.keys()
    if chosen or not re.search(r"(?m)^\s*(from torch\b|import (.*, *)?torch\b)", question.source()):
        return rest
    newest = releases("torch", _ANY.model_copy(update={"cuda": rest.get("cuda")}))[1][-1]
    progress.note(f"The script imports torch, so every version has torch {newest}. Choose another with --with.")
    return rest | {"torch": newest}


def _releases(question: Question, over: Range, rest: dict[str, Any], progress: Progress) -> _Versions:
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
    is_listed = not (question.offline or (over.versions and package == "torch"))
    days = release_days(package, kind, checked(rest, over.rest or "") if rest else _ANY) if is_listed else {}
    lacking = only_as_wheels(checked(rest, "") if rest else _ANY) if kind == "torch" and not over.versions else []
    versions = [
        Version(
            label=label,
            environment=as_name(f"{package}-{label}"),
            date=days.get(parsed) if (parsed := parse(label)) else None,
            passed_over=passed_over(label, labels, lacking),
        )
        for label in labels
    ]
    specs = {v.environment: checked(with_pin(rest, kind, package, v.label), v.label) for v in versions}
    if (
        kind == "torch"
        and "python" not in rest
        and not question.offline
        and (python := common_python(list(specs.values())))
    ):
        progress.note(f"Picked Python {python}, which suits every version.")
        specs = {name: spec.model_copy(update={"python": python}) for name, spec in specs.items()}
    return _Versions(History(package, versions, good, bad), specs)


def _in_order(labels: list[str]) -> list[str]:
    if wrong := next((label for label in labels if not parse(label)), None):
        raise BadInput(f"--versions: '{wrong}' is not a version.")
    return in_order(reversed(labels))


def _release(package: str, typed: str, found: list[str]) -> str:
    for label in found:
        if len(_in_order([label, typed])) == 1:
            return label
    raise BadInput(f"{package} has no release {typed} that can be installed here.", nearest(typed, found))


def _commits(question: Question, over: Range, rest: dict[str, Any], progress: Progress) -> _Versions:
    assert over.git
    git = str(Path(over.git).resolve()) if Path(over.git).exists() else over.git
    sources = rest.get("sources", {})
    # A source of the --with environment that has this address lends its name and its build options.
    package = next((name for name, source in sources.items() if source["git"] == git), None)
    package = package or as_name(git.rstrip("/").rpartition("/")[2].removesuffix(".git"))
    rest = _with_torch(question, rest, package, progress)
    with progress.task(f"Reading the history of {package}"):
        commits, bad = commits_between(git, over.good, over.bad)
    history = history_of(package, commits, bad)
    specs = {}
    for version in history.versions:
        source = sources.get(package, {}) | {"git": git, "commit": version.label, "branch": None}
        specs[version.environment] = checked(rest | {"sources": sources | {package: source}}, over.git)
    return _Versions(history, specs)


def _trees(question: Question, over: Range, rest: dict[str, Any], progress: Progress, scratch: Path) -> _Versions:
    """The tests are the working tree's where the user stands in the repository, and otherwise the bad end's."""
    assert over.git
    git = over.git
    local = Repository.around(Path(git).resolve()) if Path(git).is_dir() else None
    if git == WORKING_TREE and local is None:
        raise BadInput("This folder is in no git repository.", "Give --git or --package.")
    good, bad = (end.removeprefix(COMMIT) for end in (over.good, over.bad))
    if local:
        git, good, bad = str(local.top), local.commit(good), local.commit(bad)
    elif Path(git).exists():
        git = str(Path(git).resolve())
    with progress.task("Reading the history"):
        commits, bad = commits_between(git, good, bad, MOST_COMMITS)
        checkouts = Checkouts(question, scratch, progress, local or Repository.mirroring(git, bad))
        tests = checkouts.tree(WORKING_TREE if checkouts.stands_inside else COMMIT + bad)
        checkouts.take_tests_from(tests)
        history = history_of(checkouts.project_name(tests), commits, bad)
        specs = {
            version.environment: checkouts.add(version.environment, checkouts.tree(COMMIT + version.label), rest)
            for version in history.versions
        }
    return _Versions(history, of_one_build(specs, offline=question.offline), checkouts)


def history_of(package: str, commits: list[Commit], bad: str) -> History:
    versions = [
        Version(
            label=one.hash,
            environment=f"{package}-{one.hash[:12]}",
            title=one.subject,
            author=one.author,
            date=one.date,
            parents=one.parents,
        )
        for one in commits
    ]
    return History(package, versions, versions[0].label, bad)
