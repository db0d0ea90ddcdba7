"""Plan `repro compare`."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from repro.environments.locking.locks import current_lock, obtain_lock, resolve_like
from repro.environments.locking.releases import common_python
from repro.environments.locking.torch_choice import of_one_build
from repro.errors import BadInput, Unavailable
from repro.model.environment import HOST, EnvironmentSpec
from repro.model.lock import Lock
from repro.model.matrix import FAILED
from repro.model.plan import Planned, Program
from repro.planning.checkouts import COMMIT, WORKING_TREE, Checkouts, Tree
from repro.planning.pins import has_pins, read_spec
from repro.planning.planner import Side
from repro.planning.program import Subject
from repro.planning.question import Measures, Question, as_name
from repro.planning.tree_files import names_tests
from repro.progress import Progress
from repro.report.words import listed

_FILES = re.compile(r"(?:^|,)\s*(\./?|git:[^,:]*?|patch\s*=[^,]*?)\s*(?=,|$)")
_NAMES_A_BUILD = re.compile(r"\b(torch_from|index)\s*=")
_NOT_TAKEN = "which repro does not take from a file of pins."
_AS_THEY_ARE = "To compare that too, give the folders of the two venvs or conda prefixes."
_LEFT_TO_THE_PROJECT = EnvironmentSpec(packages=["python"])


@dataclass(frozen=True)
class Compared:
    subject: Subject
    sides: list[Side]
    locks: dict[str, Lock]
    """Those that are saved beside the matrix."""
    attach: Callable[[Program, Path], tuple[Program, Path]] | None
    """Where the sides have files of their own."""


def plan_comparison(
    question: Question,
    baseline: str,
    candidate: str,
    progress: Progress,
    fix: str | None = None,
    scratch: Path | None = None,
) -> Planned:
    """`fix` is a third side, or the candidate itself. Sides with files of their own keep those in `scratch`."""
    typed, measures = [baseline, candidate, *([fix] if fix and fix != candidate else [])], question.measures()
    read = read_comparison(question, typed, measures, progress, scratch, has_fix=bool(fix))
    sides, specs = read.sides, {side.name: side.spec for side in read.sides}
    return question.plan(
        read.subject,
        measures,
        sides[0],
        sides[1],
        fix=_with_shared_settings(sides[: len(typed)]) if fix else None,
        others=sides,
        attach=read.attach,
        locks=_locked_alike(specs, read.locks, progress, offline=question.offline) if read.attach else read.locks,
    )


def read_comparison(
    question: Question,
    typed: list[str],
    measures: Measures,
    progress: Progress,
    scratch: Path | None,
    *,
    has_fix: bool = False,
) -> Compared:
    """The program and each SPEC. The sides get one Python and one build of torch, where they leave that open."""
    question.source()
    sides = _read_sides(question, typed)
    for note in dict.fromkeys(note for side in sides for note in side.notes):
        progress.note(note)
    subject = question.subject(measures, sides[0], sides[1])
    checkouts = Checkouts(question, scratch or Path(), progress)
    has_trees = question.is_pytest or any(side.tree for side in sides)
    has_files = has_trees or any(side.patch for side in sides)
    sides = _of_trees(question, checkouts, sides, has_fix=has_fix) if has_trees else sides
    specs = {side.name: side.spec for side in sides}
    if not any(_NAMES_A_BUILD.search(text) for text in typed):
        specs |= of_one_build(
            {side.name: specs[side.name] for side in sides if not side.named}, offline=question.offline
        )
    for side in sides:
        if side.patch:
            checkouts.add_patch(side.name, side.patch)
    open_to_choice = [side.name for side in sides if not side.named and _leaves_python_open(side.spec)]
    # The sides of a project are locked alike, which keeps the Python too wherever one release of torch allows.
    must_choose = not question.offline and (not has_files or len({spec.torch for spec in specs.values()}) > 1)
    if open_to_choice and must_choose and (python := _python_for(list(specs.values()), progress)):
        specs |= {name: specs[name].model_copy(update={"python": python}) for name in open_to_choice}
    if question.metric == FAILED and not question.is_pytest:
        progress.note("Comparing how often the script fails. For time, memory, output or warnings, give --metric.")
    folder = question.matrix.absolute().parent / "images"
    locks = {name: lock for name, spec in specs.items() if (lock := current_lock(name, spec, folder))}
    if lost := _lost_between(*sides[:2]):
        spec, label = specs[sides[1].name], f"The files also differ in {lost}, {_NOT_TAKEN}"
        label = " ".join(filter(None, (spec.stand_in, label, _AS_THEY_ARE)))
        specs[sides[1].name] = spec.model_copy(update={"stand_in": label})
    sides = [replace(side, spec=specs[side.name]) for side in sides]
    return Compared(subject, sides, locks, checkouts.attach if has_files else None)


def _read_sides(question: Question, specs: list[str]) -> list[Side]:
    sides: list[Side] = []
    tree, pins = None, ""
    for role, typed in zip(("baseline", "candidate", "fix"), specs, strict=False):
        own_tree, patch, own_pins = _files_apart(typed)
        if own_tree or own_pins or not patch:  # A patch alone applies to the side before it.
            tree, pins = own_tree, own_pins
        side = _side(question, tree, patch, pins)
        for earlier in sides:
            same_environment = (earlier.spec, earlier.tree, earlier.patch) == (side.spec, tree, patch)
            same_settings = replace(earlier, name=side.name).cell == side.cell
            if same_environment and same_settings and not (tree or role == "fix"):
                if lost := _lost_between(earlier, side):
                    raise BadInput(f"The files differ only in {lost}, {_NOT_TAKEN}", _AS_THEY_ARE)
                raise BadInput("The baseline and the candidate are the same.")
            if earlier.name == side.name and (same_settings or not same_environment):
                side = replace(side, name=f"{side.name}-{role}")
        sides.append(side)
    return sides


def _lost_between(one: Side, other: Side) -> str:
    """The packages in which two files of pins differ, and their environments do not."""
    if one.lost is None or other.lost is None:
        return ""
    return listed(sorted({name for _, name in one.lost.items() ^ other.lost.items()}), limit=5)


def _files_apart(typed: str) -> tuple[str | None, Path | None, str]:
    """A SPEC's tree, its patch, and the rest of it."""
    words = [WORKING_TREE if word == "./" else word for word in _FILES.findall(typed)]
    trees = [word for word in words if word == WORKING_TREE or word.startswith(COMMIT)]
    patches = [word.partition("=")[2].strip() for word in words if word not in trees]
    if len(trees) > 1 or len(patches) > 1 or COMMIT in trees or "" in patches:
        raise BadInput(f"'{typed}' is not a SPEC.", "A side has at most one of git:REV and `.`, and one patch=FILE.")
    patch = Path(patches[0]).expanduser() if patches else None
    return trees[0] if trees else None, patch, _FILES.sub("", typed).strip(", ") if words else typed


def _side(question: Question, tree: str | None, patch: Path | None, pins: str) -> Side:
    if not (tree or patch):
        return read_spec(pins, question)
    side = read_spec(pins or HOST, question)
    if tree and not has_pins(pins):
        side = replace(side, name="", spec=_LEFT_TO_THE_PROJECT, named=False, notes=())
    label = "working-tree" if tree == WORKING_TREE else (tree or "").removeprefix(COMMIT)
    parts = label[:12] if re.fullmatch(r"[0-9a-f]{40,}", label) else label, side.name, "patched" if patch else ""
    return replace(side, name=as_name("-".join(filter(None, parts))), tree=tree, patch=patch)


def _of_trees(question: Question, checkouts: Checkouts, sides: list[Side], *, has_fix: bool) -> list[Side]:
    """The sides, with the tests of the last that is a tree; and then the first two with the baseline's own tests."""
    trees = [checkouts.tree(side.tree) if side.tree else None for side in sides]
    tests = next(filter(None, reversed(trees)), None) or checkouts.tree(WORKING_TREE)
    torch = next((side.spec.torch for side in sides if side.spec.torch), None)
    # Failures of a whole command can be judged only as they are: a lent test that fails would hide every other.
    as_they_are = question.metric == FAILED and not (question.is_pytest or has_fix or names_tests(question.program))

    def planned(side: Side, tree: Tree | None, tests: Tree, suffix: str = "") -> Side:
        stated = {} if side.spec == _LEFT_TO_THE_PROJECT else side.spec.model_dump(mode="json", exclude_defaults=True)
        checkouts.take_tests_from(tests)
        return replace(side, name=side.name + suffix, spec=checkouts.add(side.name + suffix, tree, stated, torch))

    checkouts.take_tests_from(tests)  # Metadata that cannot be read is refused here, and elsewhere left to the build.
    found = [planned(s, tree, tree if tree and as_they_are else tests) for s, tree in zip(sides, trees, strict=True)]
    before, after = trees[:2]
    if not (question.is_pytest and question.metric == FAILED and len(sides) == 2 and before and after):
        return found
    if sides[0].name == sides[1].name or not checkouts.differs_in_tests(sides[0].name, before, after):
        return found
    for side, tree, suffix in zip(sides, (before, after), ("-as-it-is", "-baseline-tests"), strict=True):
        found.append(planned(side, tree, before, suffix))
        checkouts.pair(side.name, side.name + suffix, tree)
    return found


def _with_shared_settings(sides: list[Side]) -> Side:
    """The fix, which is the last side, has what the baseline and the candidate both set."""
    baseline, candidate, fix = sides[0].cell, sides[1].cell, sides[-1]
    shared = {key: value for key, value in candidate.items() if baseline.get(key) == value}
    return Side.of(shared | fix.cell, {fix.name: fix.spec})


def _locked_alike(
    specs: dict[str, EnvironmentSpec], known: dict[str, Lock], progress: Progress, *, offline: bool
) -> dict[str, Lock]:
    """Each side keeps every package of the first that it can. One that cannot be locked is reported by the run."""
    locks = dict(known)
    for name in sorted(specs, key=lambda name: -sum("==" in text for text in specs[name].pip)):
        like = next(iter(locks.values()), None)
        if name not in locks and specs[name].pinned and not specs[name].image:
            with suppress(Unavailable):
                if like is None:
                    locks[name] = obtain_lock(name, specs[name], None, progress, offline=offline)
                else:
                    locks[name] = resolve_like(specs[name], like, offline=offline)
    return locks


def _leaves_python_open(spec: EnvironmentSpec) -> bool:
    return spec.python is None and spec.pinned and spec.image is None


def _python_for(specs: list[EnvironmentSpec], progress: Progress) -> str | None:
    stated = [spec.python for spec in specs if spec.python]
    python = None
    # A side that is unavailable is reported by the run, with its remedy.
    with suppress(Unavailable), progress.task("Choosing a Python"):
        python = common_python([spec for spec in specs if spec.pinned and not spec.image])
    if python is None:
        progress.note("No one Python suits both sides, so each has its own; the report shows the difference.")
        return None
    python = stated[0] if stated else python
    progress.note(f"Picked Python {python}, which suits both sides.")
    return python
