"""Give a plan its folder: a new one, or the one that it is resuming."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from repro.environments.locking.locks import current_lock
from repro.errors import BadInput
from repro.model.base import digest
from repro.model.plan import Plan, Planned, PlannedScenario
from repro.progress import SILENT, Progress
from repro.runs.folder import RunFolder, point_latest

REPORTS = Path("reports")
_ANEW = "Put it back as it was, or start a new run without --resume."


@contextmanager
def open_run(
    planned: Planned, out: Path | None, resume: bool = False, locks: Path | None = None, progress: Progress = SILENT
) -> Iterator[RunFolder]:
    """With no `out`, a new run goes in reports/, and a resumed one is reports/latest. `locks` is the images folder."""
    if out is None and resume and not (REPORTS / "latest").exists():
        raise BadInput(f"There is no {REPORTS / 'latest'} to resume.", "Name the run's folder with --out.")
    path = out or ((REPORTS / "latest").resolve() if resume else REPORTS / planned.plan.run)
    folder = RunFolder(path)
    with folder.held():
        if resume and folder.started:
            _check_unchanged(folder, planned, locks)
        else:
            matrix = {"matrix.yaml": planned.matrix_text} if planned.matrix_text else {}
            folder.create(planned.plan, planned.scripts, planned.locks, {**matrix, **planned.files})
            if resume:
                progress.note(f"{folder.path} holds no run to resume, so a new run starts there.")
        if out is None:
            point_latest(folder)
        yield folder


def resumed_plan(out: Path | None) -> Plan | None:
    folder = RunFolder(out or REPORTS / "latest")
    return folder.read_plan() if folder.started else None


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
    program = set_at_start | dict.fromkeys(("traits", "reads", "left_out", "private"), True)
    return digest(scenario.model_dump(mode="json", exclude=left_out | {"program": program}))
