"""Find the line and the call of a symptom, and write a minimal script."""

from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

from repro.analysis.results import analyse
from repro.api.arguments import PathLike, ShowProgress, command_line, optional_path, progress_for, typed_pairs
from repro.api.explained import explained
from repro.api.investigating import Spec, Terms, joined, question_of
from repro.api.records import ExplainResult as ExplainResult
from repro.api.records import RunResult
from repro.backends.choose import sandbox_backend
from repro.environments.store.cache import releasing_holds
from repro.errors import BadInput
from repro.model.backends import AUTO
from repro.model.manifest import MANIFEST, ORIGINAL
from repro.model.run import Run
from repro.model.symptoms import ANY
from repro.planning.comparing import plan_comparison
from repro.progress import Progress
from repro.remote import sandbox
from repro.remote.fetch import open_source
from repro.runs.execute import Options
from repro.runs.explain.folder import (
    SUBFOLDER,
    Subject,
    subject_of_question,
    subject_of_results,
)
from repro.runs.start import open_run
from repro.scratch import scratch_folder

_FROM_A_STRANGER = (MANIFEST, ORIGINAL, "report.md")
"""A run that was downloaded, replayed, or made from a bug report."""


def explain(
    target: PathLike | RunResult,
    *,
    baseline: Spec | None = None,
    candidate: Spec | None = None,
    trust: bool = False,
    data: Mapping[str, PathLike] | None = None,
    backend: str = AUTO,
    out: PathLike | None = None,
    resume: bool = False,
    progress: ShowProgress = False,
    **terms: Unpack[Terms],
) -> ExplainResult:
    """Explain a run, or a script with its two sides. For a script, `Terms` lists the other keywords."""
    path, shown = target.folder if isinstance(target, RunResult) else Path(target).expanduser(), progress_for(progress)
    options = Options(backend=backend, offline=terms.get("offline", False))
    if path.is_dir():
        stated = {"baseline": baseline, "candidate": candidate, **terms}
        for name in (name for name in stated if stated[name] is not None and name not in ("metric", "offline", "file")):
            raise BadInput(f"--{name.replace('_', '-')} is for a script. A run has its own sides and terms.")
        paths = sandbox.parse_data(f"{name}={value}" for name, value in typed_pairs(data).items())
        allowed = sandbox.Terms(backend, trust, paths, options.offline)
        metric = terms.get("metric")
        return _explain_run(path, None if metric == ANY else metric, allowed, optional_path(out), shown)
    if "://" in str(target) or path.suffix == ".zip":
        raise BadInput(
            "A published run must be here first.", "Run `repro replay` on it, and explain the replay's folder."
        )
    if not path.exists():
        raise BadInput(f"{path} is neither a script nor a run's folder: nothing is there.")
    if baseline is None or candidate is None or data:
        raise BadInput("--data is for a run." if data else "A script needs --baseline and --candidate.")
    command = command_line("explain", path, baseline=baseline, candidate=candidate, backend=backend, **terms)
    question = question_of(path, command, terms | {"metric": terms.get("metric") or ANY})
    with releasing_holds(), scratch_folder() as scratch:
        planned = plan_comparison(question, joined(baseline), joined(candidate), shown, scratch=scratch)
        with open_run(planned, optional_path(out), resume, None, shown) as folder:
            run = folder.read()
            return explained(folder, run, subject_of_question(run), options, folder.path, shown)


def _explain_run(
    path: Path, metric: str | None, terms: sandbox.Terms, out: Path | None, progress: Progress
) -> ExplainResult:
    folder = open_source(str(path), path, progress)
    if out and out.exists() and not (out / "explain.json").is_file() and (out.is_file() or any(out.iterdir())):
        raise BadInput(f"{out} is not empty.", "Give --out a new or empty folder.")
    if out is None and (path / SUBFOLDER).is_symlink():
        raise BadInput(f"{path / SUBFOLDER} is a link.", "Give --out a new or empty folder.")
    with releasing_holds(), folder.held():
        run = folder.read()
        results, backend = analyse(run), terms.backend
        if metric and metric not in (metrics := sorted({claim.metric for claim in results.all_claims})):
            raise BadInput(f"The run has no claim on '{metric}'.", f"Its metrics are: {', '.join(metrics)}.")
        subject = subject_of_results(run, results, metric)
        from_stranger = any((path / name).exists() for name in _FROM_A_STRANGER)
        if subject and from_stranger:
            backend = backend if terms.trust else sandbox_backend(backend, sandbox.TRUST)
            run = _admitted(run, subject, terms)
            subject = subject_of_results(run, results, metric)
        elif backend == AUTO and len(used := {trial.ran_on.backend for trial in run.trials}) == 1:
            backend = used.pop()
        options = Options(backend=backend, offline=terms.offline, anonymous=from_stranger and not terms.trust)
        return explained(folder, run, subject, options, out or folder.path / SUBFOLDER, progress)


def _admitted(run: Run, subject: Subject, terms: sandbox.Terms) -> Run:
    admitted = sandbox.admit(run, terms)
    for obstacle in admitted.obstacles:
        if obstacle.environment in subject.claim.environments or obstacle.scenario == subject.scenario.name:
            raise BadInput(obstacle.reason, obstacle.remedy)
    return Run(admitted.plan, run.trials, admitted.locks)
