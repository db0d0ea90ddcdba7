"""Give a plan its folder: a new one, or the one that it is resuming."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from repro.environments.locking.locks import current_lock
from repro.errors import BadInput
from repro.model.base import digest
from repro.model.lock import Lock
from repro.model.plan import Plan, Planned, PlannedScenario
from repro.progress import SILENT, Progress
from repro.runs.folder import RunFolder, may_point_latest, point_latest
from repro.runs.seal import made_here

REPORTS = Path("reports")
_ANEW = "Put it back as it was, or start a new run without --resume."


@contextmanager
def open_run(
    planned: Planned, out: Path | None, resume: bool = False, locks: Path | None = None, progress: Progress = SILENT
) -> Iterator[RunFolder]:
    """With no `out`, a new run goes in reports/, and a resumed one is reports/latest. `locks` is the images folder."""
    if out is None and resume and not (REPORTS / "latest").exists():
        raise BadInput(f"There is no {REPORTS / 'latest'} to resume.", "Name the run's folder with --out.")
    if out is None and not resume and not may_point_latest(REPORTS):
        raise BadInput(f"{REPORTS / 'latest'} is not repro's, and would be replaced.", "Move it away, or give --out.")
    path = out or ((REPORTS / "latest").resolve() if resume else REPORTS / planned.plan.run)
    folder = RunFolder(path)
    if received := resume and folder.started and not made_here(folder.path):
        folder.check_links()
    with folder.held():
        if resume and folder.started:
            _check_unchanged(folder, planned, locks)
            if received:
                _take_over(folder, planned, locks)
        else:
            matrix = {"matrix.yaml": planned.matrix_text} if planned.matrix_text else {}
            folder.create(planned.plan, planned.scripts, planned.locks, {**matrix, **planned.files})
            folder.adopt()
            if resume:
                progress.note(f"{folder.path} holds no run to resume, so a new run starts there.")
        if out is None:
            point_latest(folder)
        yield folder


def resumed_plan(out: Path | None) -> Plan | None:
    folder = RunFolder(out or REPORTS / "latest")
    return folder.read_plan() if made_here(folder.path) else None


def _take_over(folder: RunFolder, planned: Planned, locks: Path | None) -> None:
    """A folder that was not made here gives its trials. What runs must be what this command would run anyway."""
    stored, remedy = folder.read(), "Start a new run without --resume, or use `repro replay`."
    for scenario in planned.plan.scenarios:
        top = folder.scripts(scenario.name)
        for path in filter(Path.is_file, top.rglob("*")):
            if path.relative_to(top).as_posix() not in scenario.program.files:
                raise BadInput(f"{folder.path} was not made here, and {path} is not among your files.", remedy)
    for name, lock in stored.locks.items():
        spec = planned.plan.environments.get(name)
        own = planned.locks.get(name) or (current_lock(name, spec, locks) if spec else None)
        own = Lock(spec=spec) if spec and not spec.pinned and not spec.sources else own  # It only lists packages.
        if own is None or own.key != lock.key:
            raise BadInput(f"{folder.path} was not made here, and its lock of '{name}' is not one of yours.", remedy)
        folder.write_lock(name, own)
    folder.write_plan(stored.plan.model_copy(update={"environments": planned.plan.environments}))
    folder.adopt()


def _check_unchanged(folder: RunFolder, planned: Planned, locks: Path | None) -> None:
    """Trials from before and after a change would be pooled into one verdict."""
    stored, plan = folder.read(), planned.plan
    before = {scenario.name: scenario for scenario in stored.plan.scenarios}
    if list(before) != [scenario.name for scenario in plan.scenarios]:
        raise BadInput(f"{folder.path} is a run of other scenarios: {', '.join(before)}.", "Name those to resume it.")
    for scenario in plan.scenarios:
        old, new = before[scenario.name].program.files, scenario.program.files
        if changed := sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name)):
            raise BadInput(f"The script {changed[0]} of '{scenario.name}' has changed since the run began.", _ANEW)
        if _terms(before[scenario.name]) != _terms(scenario):
            raise BadInput(f"The scenario '{scenario.name}' has changed since the run began.", _ANEW)
    if plan.seed != stored.plan.seed:
        raise BadInput(f"The run began with seed {stored.plan.seed}, not {plan.seed}.", _ANEW)
    for name, lock in planned.locks.items():
        if stored.locks.get(name, lock).key != lock.key:
            raise BadInput(f"The lock of '{name}' has changed since the run began.", _ANEW)
    for name, spec in plan.environments.items():
        if spec.key != stored.plan.environments[name].key:
            raise BadInput(f"The environment '{name}' has changed since the run began, and so would its lock.", _ANEW)
        committed = current_lock(name, spec, locks) if locks and name in stored.locks else None
        if committed and committed.key != stored.locks[name].key:
            raise BadInput(f"The lock of '{name}' has changed since the run began.", _ANEW)


def _terms(scenario: PlannedScenario) -> str:
    set_at_start = {"data": {"__all__": {"fingerprint"}}, "models": {"__all__": {"commit"}}}
    # A plan of format 1 lacks these, and they change no trial. The stored plan's own are used.
    claim = {"better_stated": True}
    left_out: dict[str, Any] = {"method": True, "claims": {"__all__": claim}, "bisection": {"claim": claim}}
    program = set_at_start | dict.fromkeys(("traits", "reads", "left_out", "traced", "private", "varies_seeds"), True)
    return digest(scenario.model_dump(mode="json", exclude=left_out | {"program": program}))
