"""An explanation of a run's folder, as a record."""

from pathlib import Path
from typing import TypeVar

from repro.api.records import ExplainResult, RunResult
from repro.environments.store.cache import releasing_holds
from repro.errors import BadInput
from repro.files import write_whole
from repro.model.explanation import Explanation
from repro.model.reasons import reason
from repro.model.run import Run
from repro.progress import Progress
from repro.report.explanation import render_comment
from repro.runs.execute import Options
from repro.runs.explain.folder import (
    COMMENT,
    MINIMAL,
    PAGE,
    SUBFOLDER,
    Subject,
    explain_subject,
    subject_of_results,
    write_explanation,
)
from repro.runs.folder import RunFolder

Result = TypeVar("Result", bound=RunResult)


def with_explanation(result: Result, options: Options, progress: Progress) -> Result:
    """For `--explain`: the run has just been made with these options. Its summary gains the explanation."""
    folder = RunFolder(result.folder)
    with releasing_holds(), folder.held():
        run = folder.read()
        subject = subject_of_results(run, result, None)
        try:
            explanation = explained(folder, run, subject, options, folder.path / SUBFOLDER, progress)
        except BadInput as refusal:  # The verdict stands without an explanation.
            progress.note(refusal.reason)
            return result
        if subject:
            summary = folder.path / "summary.md"
            write_whole(summary, f"{summary.read_text(encoding='utf-8').rstrip()}\n\n{render_comment(explanation)}")
    return result.model_copy(update={"explanation": explanation})


def explained(
    folder: RunFolder, run: Run, subject: Subject | None, options: Options, out: Path, progress: Progress
) -> ExplainResult:
    out = out.absolute()
    if subject is None:
        explanation = Explanation(run=run.plan.run, no_place=reason("not_reproduced"), no_script=reason("no_place"))
        write_explanation(explanation, out, None, [])
    else:
        explanation, scenario = explain_subject(folder, run, subject, options, progress), subject.scenario
        write_explanation(explanation, out, folder.scripts(scenario.name), list(scenario.program.files))
    minimal = out / MINIMAL if explanation.script else None
    return ExplainResult(**dict(explanation), folder=out, report=out / PAGE, comment=out / COMMENT, minimal=minimal)
