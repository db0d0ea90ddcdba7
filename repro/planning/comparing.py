"""Plan `repro compare`."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from repro.environments.locking.locks import current_lock, obtain_lock
from repro.environments.locking.releases import common_python
from repro.environments.locking.resolve import resolve_like
from repro.errors import BadInput, Unavailable
from repro.matrix.plan import Planned
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock
from repro.model.matrix import ENVIRONMENT, FAILED, Cell
from repro.planning.checkouts import COMMIT, WORKING_TREE, Checkouts
from repro.planning.pins import Side, read_spec
from repro.planning.question import Question, as_name, plan_question
from repro.progress import Progress

_FILES = re.compile(r"(?:^|,)\s*(\./?|git:[^,]*?|patch\s*=[^,]*?)\s*(?=,|$)")


@dataclass(frozen=True)
class _Typed:
    """A SPEC, with what names files set apart from the pins."""

    tree: str | None
    patch: Path | None
    pins: str

    @classmethod
    def read(cls, typed: str) -> "_Typed":
        words = [WORKING_TREE if word == "./" else word for word in _FILES.findall(typed)]
        trees = [word for word in words if word == WORKING_TREE or word.startswith(COMMIT)]
        patches = [word.partition("=")[2].strip() for word in words if word not in trees]
        if len(trees) > 1 or len(patches) > 1 or COMMIT in trees or "" in patches:
            remedy = "A side has at most one of git:REV and `.`, and one patch=FILE."
            raise BadInput(f"'{typed}' is not a SPEC.", remedy)
        patch = Path(patches[0]).expanduser() if patches else None
        return cls(trees[0] if trees else None, patch, _FILES.sub("", typed).strip(", ") if words else typed)


def plan_comparison(
    question: Question,
    baseline: str,
    candidate: str,
    progress: Progress,
    fix: str | None = None,
    scratch: Path | None = None,
) -> Planned:
    """`fix` is a third side, or the candidate itself. Sides with files of their own keep those in `scratch`."""
    question.source()
    typed = [_Typed.read(one) for one in (baseline, candidate, *([fix] if fix not in (None, candidate) else []))]
    for number, one in enumerate(typed):
        if number and one.patch and not (one.tree or one.pins):  # A patch alone applies to the side before it.
            typed[number] = replace(typed[number - 1], patch=one.patch)
    checkouts = Checkouts(question, scratch or Path(), progress)
    has_trees = question.is_pytest or any(side.tree for side in typed)
    sides = _sides(question, typed, progress)
    cells: list[Cell] = [{ENVIRONMENT: side.name, **side.factors} for side in sides]
    plan_question(question, {side.name: side.spec for side in sides}, *cells[:2])  # Before any registry is asked.
    specs = _with_trees(checkouts, typed, sides) if has_trees else {side.name: side.spec for side in sides}
    for side, one in zip(sides, typed, strict=True):
        if one.patch:
            checkouts.add_patch(side.name, one.patch)
    open_to_choice = [side.name for side in sides if not side.named and _leaves_python_open(side.spec)]
    # The sides of a project are locked alike, which keeps the Python too wherever one release of torch allows.
    has_files = has_trees or any(one.patch for one in typed)
    must_choose = not has_files or len({spec.torch for spec in specs.values()}) > 1
    if (
        open_to_choice
        and must_choose
        and not question.offline
        and (python := _python_for(list(specs.values()), progress))
    ):
        specs |= {name: specs[name].model_copy(update={"python": python}) for name in open_to_choice}
    if question.metric == FAILED and not question.is_pytest:
        progress.note("Comparing how often the script fails. For time, memory, output or warnings, give --metric.")
    folder = question.matrix.absolute().parent / "images"
    locks = {name: lock for name, spec in specs.items() if (lock := current_lock(name, spec, folder))}
    planned = plan_question(question, specs, *cells[:2])
    planned = checkouts.attach(_with_fix(planned, specs, cells[-1]) if fix else planned)
    if has_files:
        locks = _locked_alike(specs, locks, progress, offline=question.offline)
    return replace(planned, locks=locks)


def _sides(question: Question, typed: list[_Typed], progress: Progress) -> list[Side]:
    sides: list[Side] = []
    for role, one in zip(("baseline", "candidate", "fix"), typed, strict=False):
        side = read_spec(one.pins, question) if one.pins or not (one.tree or one.patch) else None
        if one.tree and (side is None or not _names_an_environment(one.pins)):
            side = Side("", EnvironmentSpec(packages=["python"]), side.factors if side else {}, named=False)
        side = side or read_spec("host", question)
        tree = "working-tree" if one.tree == WORKING_TREE else (one.tree or "").removeprefix(COMMIT)
        tree = tree[:12] if re.fullmatch(r"[0-9a-f]{40,}", tree) else tree
        if one.tree or one.patch:
            side = replace(
                side, name=as_name("-".join(filter(None, (tree, side.name, "patched" if one.patch else ""))))
            )
        for earlier, other in zip(sides, typed, strict=False):
            same_environment = (earlier.spec, other.tree, other.patch) == (side.spec, one.tree, one.patch)
            if same_environment and earlier.factors == side.factors and not (one.tree or role == "fix"):
                raise BadInput("The baseline and the candidate are the same.")
            if earlier.name == side.name and not (same_environment and earlier.factors != side.factors):
                side = replace(side, name=f"{side.name}-{role}")
        sides.append(side)
    for note in dict.fromkeys(note for side in sides for note in side.notes):
        progress.note(note)
    return sides


def _names_an_environment(pins: str) -> bool:
    return any(not word.strip().startswith("param.") for word in pins.split(","))


def _with_trees(checkouts: Checkouts, typed: list[_Typed], sides: list[Side]) -> dict[str, EnvironmentSpec]:
    """The tests are those of the last side that is a tree."""
    trees = [checkouts.tree(one.tree) if one.tree else None for one in typed]
    checkouts.take_tests_from(next(filter(None, reversed(trees)), None) or checkouts.tree(WORKING_TREE))
    torch = next((side.spec.torch for side in sides if side.spec.torch), None)
    specs = {}
    for side, tree in zip(sides, trees, strict=True):
        stated = side.spec.model_dump(mode="json", exclude_defaults=True)
        specs[side.name] = checkouts.add(side.name, tree, {} if stated == {"packages": ["python"]} else stated, torch)
    return specs


def _with_fix(planned: Planned, specs: dict[str, EnvironmentSpec], fix: Cell) -> Planned:
    [scenario] = planned.plan.scenarios
    claim = scenario.claims[0]
    shared = {name: value for name, value in claim.candidate.items() if claim.baseline.get(name) == value}
    scenario = scenario.model_copy(update={"fix": shared | fix})
    environments = planned.plan.environments | {str(fix[ENVIRONMENT]): specs[str(fix[ENVIRONMENT])]}
    plan = planned.plan.model_copy(update={"scenarios": [scenario], "environments": environments})
    return replace(planned, plan=plan, matrix_text="")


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
