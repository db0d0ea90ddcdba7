"""Run a matrix, and open a run's folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from repro.analysis.results import analyse
from repro.api.arguments import PathLike, ShowProgress, command_line, optional_path, progress_for
from repro.api.planning import locks_beside, plan_file
from repro.api.records import RunResult
from repro.runs.execute import Options
from repro.runs.finish import finish
from repro.runs.folder import RunFolder
from repro.runs.lifecycle import run_plan


def run(
    scenarios: str | Sequence[str] = (),
    *,
    file: PathLike = "matrix.yaml",
    seed: int | None = None,
    only: Mapping[str, object] | None = None,
    swap: Mapping[str, str] | None = None,
    backend: str = "auto",
    out: PathLike | None = None,
    resume: bool = False,
    offline: bool = False,
    check: bool = False,
    progress: ShowProgress = False,
) -> RunResult:
    """Run a matrix's scenarios (`SCENARIO` or `SCENARIO/CLAIM`; by default all) until their claims are decided."""
    names = [scenarios] if isinstance(scenarios, str) else scenarios
    command = command_line(
        "run", *names, file=file, seed=seed, only=only, swap=swap, backend=backend, offline=offline, check=check
    )
    planned = plan_file(names, file, seed, only, swap, command, offline=offline)
    options = Options(backend=backend, locks=locks_beside(file), offline=offline)
    result = RunResult.of(*run_plan(planned, options, progress_for(progress), out=optional_path(out), resume=resume))
    return result.check() if check else result


def open_run(folder: PathLike | RunResult = "reports/latest", *, check: bool = False) -> RunResult:
    """The verdicts of a stored run, worked out again from its trials. The folder is only read."""
    stored = RunFolder(folder.folder if isinstance(folder, RunResult) else Path(folder).expanduser())
    result = RunResult.of(stored, analyse(stored.read()))
    return result.check() if check else result


def write_report(folder: PathLike = "reports/latest", *, check: bool = False) -> RunResult:
    """As `open_run`, and the folder's results and report are written again."""
    stored = RunFolder(Path(folder).expanduser())
    result = RunResult.of(stored, finish(stored))
    return result.check() if check else result
