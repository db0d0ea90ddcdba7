"""Find the line and the call of a symptom, and write a minimal script."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Unpack

from repro.analysis.results import analyse
from repro.api.arguments import (
    PathLike,
    ShowProgress,
    check_keywords,
    command_line,
    optional_path,
    progress_for,
    typed_pairs,
)
from repro.api.questions import Spec, joined, options_of, question_of
from repro.api.records import ExplainResult, RunResult
from repro.backends.choose import sandbox_backend
from repro.environments.store import strangers
from repro.environments.store.cache import releasing_holds
from repro.errors import BadInput
from repro.execution.recording import files_of
from repro.files import write_whole
from repro.model.backends import AUTO
from repro.model.explanation import Explanation
from repro.model.manifest import MANIFEST, ORIGINAL
from repro.model.reasons import reason
from repro.model.run import Run
from repro.model.symptoms import ANY
from repro.model.terms import RunTerms, SiteTerms, Terms, flag_of
from repro.planning.comparing import plan_comparison
from repro.progress import Progress
from repro.remote import sandbox
from repro.remote.fetch import open_source
from repro.report.explanation import render_comment
from repro.runs.execute import Options
from repro.runs.explain.folder import (
    COMMENT,
    MINIMAL,
    PAGE,
    SUBFOLDER,
    Subject,
    check_free,
    explain_subject,
    subject_of_question,
    subject_of_results,
    write_explanation,
)
from repro.runs.folder import RunFolder
from repro.runs.seal import made_here
from repro.runs.start import open_run
from repro.scratch import scratch_folder

_FOR_A_RUN = {"metric", "data", "file", *RunTerms.__annotations__}
_FROM_A_STRANGER = (MANIFEST, ORIGINAL, "report.md")
"""A run that was downloaded, replayed, or made from a bug report holds a stranger's code, whoever made its folder."""


def explain(
    target: PathLike | RunResult | None = None,
    *,
    baseline: Spec | None = None,
    candidate: Spec | None = None,
    trust: bool = False,
    command: Sequence[str] | None = None,
    progress: ShowProgress = False,
    **terms: Unpack[Terms],
) -> ExplainResult:
    """Explain a run, or a script or a command with its two sides. For those, `Terms` lists the other keywords."""
    if (target is None) == (not command):
        raise BadInput("Give a run's folder, a script, or a command after `--`.")
    path, shown = target.folder if isinstance(target, RunResult) else optional_path(target), progress_for(progress)
    check_keywords(terms, Terms)
    for name in terms.keys() & SiteTerms.__annotations__:
        raise BadInput(f"`explain` runs on this machine, and takes no {flag_of(name)}.")
    options, out = options_of(terms), optional_path(terms.get("out"))
    if path and path.is_dir():
        stated = {"baseline": baseline, "candidate": candidate, **terms}
        for name in (name for name in stated if stated[name] is not None and name not in _FOR_A_RUN):
            raise BadInput(f"{flag_of(name)} is for a script. A run has its own sides and terms.")
        paths = sandbox.parse_data(f"{name}={value}" for name, value in typed_pairs(terms.get("data")).items())
        allowed = sandbox.Terms(options.backend, trust, paths, options.offline)
        metric = terms.get("metric")
        return _explain_run(path, None if metric == ANY else metric, allowed, out, shown)
    if "://" in str(target) or (path and path.suffix == ".zip"):
        raise BadInput(
            "A published run must be here first.", "Run `repro replay` on it, and explain the replay's folder."
        )
    if path and not path.exists():
        raise BadInput(f"{path} is neither a script nor a run's folder: nothing is there.")
    if baseline is None or candidate is None:
        raise BadInput(f"A {'script' if path else 'command'} needs --baseline and --candidate.")
    again = command_line("explain", path, baseline=baseline, candidate=candidate, **terms)
    question = question_of(path, command, again, terms | {"metric": terms.get("metric") or ANY})
    with releasing_holds(), scratch_folder() as scratch:
        planned = plan_comparison(question, joined(baseline), joined(candidate), shown, scratch=scratch)
        with open_run(planned, out, terms.get("resume", False), None, shown) as folder:
            run = folder.read()
            return _explained(folder, run, subject_of_question(run), options, folder.path, shown)


def _explain_run(
    path: Path, metric: str | None, terms: sandbox.Terms, out: Path | None, progress: Progress
) -> ExplainResult:
    folder = open_source(str(path), path, progress)
    check_free(out or path / SUBFOLDER, follow=out is not None)
    with releasing_holds(), folder.held():
        run = folder.read()
        results, backend = analyse(run), terms.backend
        if metric and metric not in (metrics := sorted({claim.metric for claim in results.all_claims})):
            raise BadInput(f"The run has no claim on '{metric}'.", f"Its metrics are: {', '.join(metrics)}.")
        subject = subject_of_results(run, results, metric)
        from_stranger = not made_here(folder.path) or any((path / name).exists() for name in _FROM_A_STRANGER)
        if subject and from_stranger:
            backend = backend if terms.trust else sandbox_backend(backend, sandbox.TRUST)
            run = _admitted(run, subject, terms)
            subject = subject_of_results(run, results, metric)
        elif backend == AUTO and len(used := {trial.ran_on.backend for trial in run.trials}) == 1:
            backend = used.pop()
        options = Options(backend=backend, offline=terms.offline)
        with strangers.kept_apart(run) if from_stranger and not terms.trust else nullcontext():
            return _explained(folder, run, subject, options, out or folder.path / SUBFOLDER, progress)


def _admitted(run: Run, subject: Subject, terms: sandbox.Terms) -> Run:
    admitted = sandbox.admit(run, terms)
    for obstacle in admitted.obstacles:
        if obstacle.environment in subject.claim.environments or obstacle.scenario == subject.scenario.name:
            raise BadInput(obstacle.reason, obstacle.remedy)
    return Run(admitted.plan, run.trials, admitted.locks)


def with_explanation(result: RunResult, options: Options, progress: Progress) -> RunResult:
    """For `--explain`: the run has just been made with these options. Its summary gains the explanation."""
    folder = RunFolder(result.folder)
    with releasing_holds(), folder.held():
        run = folder.read()
        subject = subject_of_results(run, result, None)
        try:
            explanation = _explained(folder, run, subject, options, folder.path / SUBFOLDER, progress)
        except BadInput as refusal:  # The verdict stands without an explanation.
            progress.note(refusal.reason)
            return result
        if subject:
            summary = folder.path / "summary.md"
            write_whole(summary, f"{summary.read_text(encoding='utf-8').rstrip()}\n\n{render_comment(explanation)}")
    return result.model_copy(update={"explanation": explanation})


def _explained(
    folder: RunFolder, run: Run, subject: Subject | None, options: Options, out: Path, progress: Progress
) -> ExplainResult:
    out = out.absolute()
    if subject is None:
        explanation = Explanation(run=run.plan.run, no_place=reason("not_reproduced"), no_script=reason("no_place"))
        write_explanation(explanation, out, None, {})
    else:
        explanation, scenario = explain_subject(folder, run, subject, options, progress), subject.scenario
        scripts = folder.scripts(scenario.name)
        write_explanation(explanation, out, scripts, files_of(scenario.program, scripts, subject.claim.candidate))
    minimal = out / MINIMAL if explanation.script else None
    return ExplainResult(**dict(explanation), folder=out, report=out / PAGE, comment=out / COMMENT, minimal=minimal)
