"""What of a stranger's run may happen on this machine."""

import ipaddress
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from repro.analysis.investigations import investigation_of
from repro.environments.store import strangers
from repro.environments.store.downloads import locked_files
from repro.errors import BadInput, nearest
from repro.execution.data import project_fingerprint
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock
from repro.model.matrix import ENVIRONMENT, Limits
from repro.model.plan import PROJECT, Data, Plan, PlannedScenario, Program
from repro.model.run import Obstacle, Run, data_read
from repro.privacy.ownership import some_of
from repro.privacy.scrub import MARK, mark

TRUST = "Read its scripts and locks, then add --trust."


@dataclass(frozen=True)
class Terms:
    """What the user allows."""

    backend: str = "auto"
    trust: bool = False
    data: Mapping[str, Path] = field(default_factory=dict)
    """By NAME, or SCENARIO/NAME."""
    offline: bool = False


@dataclass
class Admitted:
    plan: Plan
    """The whole plan, with this machine's data paths and limits."""
    locks: dict[str, Lock] = field(default_factory=dict)
    """Those that may be built."""
    held_back: dict[str, Lock] = field(default_factory=dict)
    obstacles: list[Obstacle] = field(default_factory=list)
    """Each names an environment or a scenario that must not run."""
    notes: list[str] = field(default_factory=list)

    def runnable(self) -> list[PlannedScenario]:
        """The scenarios and claims that meet no obstacle. A bisection skips a version that it cannot have."""
        return [free for s in self.plan.scenarios if (free := investigation_of(s).unobstructed(self.obstacles))]


def parse_data(typed: Iterable[str]) -> dict[str, Path]:
    found = {}
    for item in typed:
        name, _, path = item.partition("=")
        if not name or not path:
            raise BadInput(f"--data: '{item}' is not like NAME=PATH.")
        found[name] = Path(os.path.abspath(os.path.expanduser(path)))
        if not found[name].exists():
            raise BadInput(f"--data {name}: nothing is at {found[name]}.")
    return found


def admit(run: Run, terms: Terms) -> Admitted:
    _check_whole(run)
    _check_data_names(run, terms)
    admitted = Admitted(run.plan)
    for name in run.plan.environments | run.locks:
        _admit_environment(name, run, terms, admitted)
    scenarios = []
    for scenario in run.plan.scenarios:
        program = _with_project(_with_data(scenario, terms, admitted), scenario.name, run, terms, admitted)
        changes = {"env": _variables(scenario, admitted), "program": program}
        limits = {} if terms.trust else {"limits": _within_defaults(scenario, admitted)}
        scenarios.append(scenario.model_copy(update=changes | limits))
        if not investigation_of(scenario).builds_ahead and not terms.trust:
            _bar_what_needs_no_network(scenario, run, admitted)
    admitted.plan = run.plan.model_copy(update={"scenarios": scenarios})
    admitted.notes = list(dict.fromkeys(admitted.notes))
    return admitted


def _environments(scenario: PlannedScenario) -> set[str]:
    cells = (cell for claim in scenario.all_claims for cell in (claim.baseline, claim.candidate))
    if not all(ENVIRONMENT in cell for cell in cells):
        raise BadInput(f"The plan is damaged: a cell of '{scenario.name}' has no environment.")
    return set(investigation_of(scenario).environments())


def _check_whole(run: Run) -> None:
    for scenario in run.plan.scenarios:
        if unknown := _environments(scenario) - run.plan.environments.keys():
            raise BadInput(f"The plan is damaged: it uses the environment {min(unknown)!r}, and does not state it.")
    for name, spec in run.plan.environments.items():
        if name in run.locks and run.locks[name].spec.key != spec.key:
            raise BadInput(f"The lock of {name} was not resolved from the plan's environment.")


def _admit_environment(name: str, run: Run, terms: Terms, admitted: Admitted) -> None:
    """A bisection also stores locks that its plan does not name."""
    lock = run.locks.get(name)
    spec = lock.spec if lock else run.plan.environments[name]
    why = None if terms.trust else _needs_trust(spec, lock)
    if lock:
        (admitted.held_back if why else admitted.locks)[name] = lock
    if why:
        admitted.obstacles.append(Obstacle(environment=name, reason=f"The environment {name} {why}.", remedy=TRUST))
    elif not spec.pinned:
        admitted.notes.append(f"The environment {name} is unpinned: each run used a Python of its own machine.")
    elif lock is None and all(investigation_of(scenario).builds_ahead for scenario in run.plan.scenarios):
        admitted.notes.append(f"The original kept no lock of {name}, so a replay resolves it anew.")


def _bar_what_needs_no_network(scenario: PlannedScenario, run: Run, admitted: Admitted) -> None:
    """An untrusted bisection runs offline, which stops resolving, but not an interpreter or a local image."""
    for name in sorted(_environments(scenario) - admitted.locks.keys()):
        spec = run.plan.environments[name]
        if not spec.pinned or spec.image:
            reason = f"The environment {name} {_needs_trust(spec, run.locks.get(name))}."
            admitted.obstacles.append(Obstacle(scenario=scenario.name, reason=reason, remedy=TRUST))
            return


def _check_data_names(run: Run, terms: Terms) -> None:
    scenarios = run.plan.scenarios
    known = {typed for s in scenarios for name in s.program.data for typed in (name, f"{s.name}/{name}")}
    known |= {PROJECT for scenario in scenarios if scenario.program.project}
    for name in terms.data.keys() - known:
        raise BadInput(f"--data: the run has no data named '{name}'. {nearest(name, known)}")


def _needs_trust(spec: EnvironmentSpec, lock: Lock | None) -> str | None:
    if not spec.pinned:
        return "is a Python of this machine, so its trials would run outside a container"
    if lock is None:
        return "has no stored lock, and resolving one can run its packages' code outside a container"
    if not all(_is_web(package.url) for package in locked_files(lock, image=True)):
        return "is locked to files of this machine"
    if any(strangers.is_private(package.sha256) for package in locked_files(lock, image=True)):
        return "is locked to files that were downloaded with your credentials"
    if not all(locked.source.tree or _is_remote(locked.source.git) for locked in lock.sources):
        return "is built from a git address that is not on the public web"
    # A tag would choose among this machine's own images.
    if not all(re.search(r"(^|@)sha256:[0-9a-f]{64}$", lock.images.get(name, "")) for name in _images(lock)):
        return "names an image that its lock does not pin by digest"
    return None


def _images(lock: Lock) -> set[str]:
    builders = (locked.source.build.image for locked in lock.sources)
    return {*lock.spec.named_images(), *filter(None, builders), *lock.images}


def _is_web(address: str) -> bool:
    return bool(re.fullmatch(r"https?://[\w\[][^\s\\]*", address))


def _is_remote(address: str) -> bool:
    try:
        host = (urlsplit(address).hostname or "").rstrip(".") if _is_web(address) else ""
        # A name ends in letters; anything else is some spelling of an address.
        named = re.search(r"\.[a-z]{2,}$", host) and not host.endswith((".localhost", ".local", ".internal"))
        return bool(named) or ipaddress.ip_address(host).is_global
    except ValueError:
        return False


def _with_data(scenario: PlannedScenario, terms: Terms, admitted: Admitted) -> Program:
    """The plan's own paths are never used, trusted or not. Its fingerprints stay, so other data is not taken for it."""
    data, missing = {}, []
    for name, planned in scenario.program.data.items():
        path = terms.data.get(f"{scenario.name}/{name}") or terms.data.get(name)
        data[name] = Data(path=str(path or mark(name)), fingerprint=planned.fingerprint)
        missing += [] if path else [name]
    cells = [(claim.baseline, claim.candidate) for claim in scenario.all_claims]
    if withheld := scenario.program.withheld:
        reason = f"It ran with private files that were not published: {some_of(withheld)}."
        remedy = "Ask its author to publish it with --include, or to run it again from a fresh clone."
        admitted.obstacles.append(Obstacle(scenario=scenario.name, reason=reason, remedy=remedy, code="withheld"))
    elif missing:
        reason = f"It reads data that is not published with a run: {', '.join(missing)}."
        remedy = f"Get the same files, and add {' '.join(f'--data {name}=PATH' for name in missing)}."
        admitted.obstacles.append(Obstacle(scenario=scenario.name, reason=reason, remedy=remedy))
    elif MARK in f"{cells} {scenario.program.command}":
        reason = "A private value in its factors or command was hidden when it was published."
        remedy = "Write the value into the run's matrix.yaml, and use `repro run`."
        admitted.obstacles.append(Obstacle(scenario=scenario.name, reason=reason, remedy=remedy))
    return scenario.program.model_copy(update={"data": data})


def _with_project(program: Program, scenario: str, run: Run, terms: Terms, admitted: Admitted) -> Program:
    """It is lent only what the original read, from a folder that the user names, and only if that is the same."""
    if program.project is None:
        return program
    read, top = data_read(run.trials, scenario), terms.data.get(PROJECT)

    def is_there(path: str) -> bool:
        return top is not None and (top / path).exists() and project_fingerprint((top / path).resolve()) == read[path]

    if lacking := sorted(path for path in read if not is_there(path)):
        reason = f"It reads files of its project that are not stored with a run: {some_of(lacking)}."
        remedy = f"Add --data {PROJECT}=FOLDER, a folder that holds the same files at those paths."
        admitted.obstacles.append(Obstacle(scenario=scenario, reason=reason, remedy=remedy))
    project = program.project.model_copy(update={"path": top and str(top.resolve()), "only": sorted(read)})
    return program.model_copy(update={"project": project})


def _variables(scenario: PlannedScenario, admitted: Admitted) -> dict[str, str]:
    hidden = [name for name, value in scenario.env.items() if MARK in value]
    if hidden:
        admitted.notes.append(f"{scenario.name} runs without variables that were not published: {', '.join(hidden)}.")
    return {name: value for name, value in scenario.env.items() if name not in hidden}


def _within_defaults(scenario: PlannedScenario, admitted: Admitted) -> Limits:
    """A plan may tighten the container's limits, but not lift them. The backend itself caps memory."""
    most = Limits.model_fields["processes"].default
    if scenario.limits.processes > most:
        admitted.notes.append(f"{scenario.name} was held to {most} processes, though it asks for more.")
    return scenario.limits.model_copy(update={"processes": min(scenario.limits.processes, most)})
