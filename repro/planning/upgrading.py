"""Plan `repro bisect` between two environments: their locks, and the changes that lead from one to the other."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from repro.backends.choose import Backends
from repro.cancellation import map_in_threads
from repro.environments.locking.locks import obtain_lock
from repro.environments.locking.moves import groups_between
from repro.environments.registries import indexes
from repro.environments.registries.channels import Channels
from repro.errors import BadInput, Unavailable
from repro.intake.pin_files import installed_pins
from repro.model.environment import EnvironmentSpec, Facts
from repro.model.lock import Lock
from repro.model.plan import Plan, Planned
from repro.model.upgrades import Group, Upgrade
from repro.model.versions import TORCH_FAMILY, parse, series
from repro.planning.bisecting import FAILURE_MARGIN, Range, bisection_question
from repro.planning.comparing import read_comparison
from repro.planning.pins import checked, names_environment
from repro.planning.planner import Side
from repro.planning.question import Question
from repro.planning.stated_pins import with_stated_pins
from repro.progress import Progress

MOST_GROUPS = 256
"""A mixed environment's name has a bit for each."""
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def is_between_environments(question: Question, over: Range) -> bool:
    ends = (over.good, over.bad)
    if over.package or over.git:
        return False
    return all(map(_DAY.fullmatch, ends)) or any(names_environment(end, question) for end in ends)


def plan_upgrade(
    question: Question, over: Range, backend: str, progress: Progress, scratch: Path, earlier: Plan | None = None
) -> Planned:
    """`earlier` is the plan of the run that is being resumed."""
    if over.versions or over.every:
        raise BadInput("--versions and --all go with --package.", "Between two environments, leave them out.")
    question = replace(bisection_question(question), takes_imports=True)
    typed = [",".join(filter(None, (_as_spec(end), over.rest))) for end in (over.good, over.bad)]
    measures = dict([next(iter(question.measures(FAILURE_MARGIN).items()))])
    read = read_comparison(question, typed, measures, progress, scratch)
    good, bad = read.sides
    if replace(good, name=bad.name).cell != bad.cell or good.tree or bad.tree or good.patch or bad.patch:
        raise BadInput(
            "The ends differ in more than their packages.",
            "Give what both ends share with --with. `repro compare` finds which of several settings is the cause.",
        )
    try:
        with closing(Backends(backend, progress, offline=question.offline)) as backends:
            locked = [_lockable(side, backends, question, progress) for side in read.sides]
        locks = {
            side.name: read.locks.get(side.name)
            or obtain_lock(side.name, side.spec, None, progress, offline=question.offline)
            for side in locked
        }
        groups = _groups(locks[locked[0].name], locks[locked[1].name], progress, earlier)
    except Unavailable as error:
        raise BadInput(error.reason, error.remedy) from error
    upgrade = Upgrade(good=over.good, bad=over.bad, locked=(locked[0].name, locked[1].name), groups=groups)
    progress.note(f"{len(upgrade.moves)} packages differ, in {len(groups)} groups that can move apart.")
    return question.plan(
        read.subject, measures, good, bad, others=locked, upgrade=upgrade, locks=locks, attach=read.attach
    )


def _as_spec(end: str) -> str:
    return f"as_of={end}" if _DAY.fullmatch(end) else end


def _groups(good: Lock, bad: Lock, progress: Progress, earlier: Plan | None) -> list[Group]:
    """A resumed run keeps its own, whatever was released since. A lock that has changed is refused when it opens."""
    if earlier and (before := earlier.scenarios[0].upgrade):
        return before.groups
    with progress.task("Reading what the packages require"):
        groups = groups_between(good, bad)
    if len(groups) > MOST_GROUPS:
        raise BadInput(f"The ends differ in more than {MOST_GROUPS} ways.", "Leave out what the program does not need.")
    return groups


def _lockable(side: Side, backends: Backends, question: Question, progress: Progress) -> Side:
    """An interpreter or an image cannot be changed, so the search runs in a copy that has the same releases."""
    spec = side.spec
    if not (spec.interpreter or spec.image):
        return side
    if question.offline:
        raise Unavailable(f"Copying the packages of {side.name} needs the network.", "Run without --offline.")
    lock = obtain_lock(side.name, spec, None, progress) if spec.image else None
    with progress.task(f"Listing the packages of {side.name}"), backends.open_for(spec).build(spec, lock) as stack:
        facts = stack.facts
    copy, notes = _copy_of(facts, side.name, _on_pypi(facts, list(facts.packages)))
    for note in notes:
        progress.note(note)
    return replace(side, name=f"{side.name}-copy", spec=copy)


def _on_pypi(facts: Facts, names: Sequence[str]) -> list[str]:
    """The name of a package that came from a folder or an address is not sent anywhere."""

    def is_listed(name: str) -> bool:
        release = parse(facts.packages[name])
        return name in TORCH_FAMILY or any(file.version == release for file in indexes.files(indexes.PYPI, name))

    asked = [name for name in names if name not in facts.own_builds]
    return [name for name, listed in zip(asked, map_in_threads(is_listed, asked, 8), strict=True) if listed]


def _copy_of(facts: Facts, origin: str, available: Sequence[str]) -> tuple[EnvironmentSpec, list[str]]:
    python = facts.python if Channels().records(f"python =={facts.python}") else series(facts.python)
    pins = installed_pins({name: facts.packages[name] for name in available})
    for name in sorted(facts.packages.keys() - set(available)):
        pins.skip(f"{name} {facts.packages[name]}", "is not from PyPI")
    stated, notes = with_stated_pins({"python": python}, pins, origin, offline=False)
    return checked(stated, origin), notes
