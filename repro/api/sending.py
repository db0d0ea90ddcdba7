"""`--to`: a question's plan is run on AWS Batch or Slurm, and its run is brought back."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from repro.api import cloud
from repro.api.arguments import as_typed, optional_path, typed_pairs
from repro.errors import BadInput, MachineFailure
from repro.execution.lending import Lending
from repro.model.backends import AUTO, BACKENDS, LOCAL
from repro.model.jobs import SentReport
from repro.model.plan import Planned
from repro.model.results import Results
from repro.model.terms import ReportTerms, flag_of
from repro.privacy.ownership import some_of
from repro.progress import SILENT, Progress
from repro.remote.cloud import control
from repro.remote.cloud.site import Inputs, parse_site
from repro.runs.folder import RunFolder
from repro.runs.start import REPORTS

_LEND = "lend"
_NOT_THERE = {
    "resume": "Jobs resume by themselves. `repro status RUN --wait --out DIR` brings a run back.",
    "offline": "Its packages are fetched for the jobs.",
    "explain": "Run `repro explain` on the folder that comes back.",
}


def check_site_terms(terms: Mapping[str, Any], *, explain: bool = False) -> None:
    """Before anything is planned."""
    if not terms.get("to"):
        for name in filter(terms.get, ("job", "include", "schedule", "notify")):
            raise BadInput(f"{flag_of(name)} goes with --to.")
        return
    parse_site(terms["to"])
    for name in filter({**terms, "explain": explain}.get, _NOT_THERE):
        raise BadInput(f"{flag_of(name)} does not go with --to.", _NOT_THERE[name])
    if (out := optional_path(terms.get("out"))) and out.exists() and (out.is_file() or os.listdir(out)):
        raise BadInput(f"{out} is not an empty folder.", "Give --out a new or empty folder.")


def require_sandbox(terms: ReportTerms) -> None:
    """For a stranger's code."""
    read = "read the script (--dry-run shows it) and add --trust."
    if parse_site(terms.get("to") or "")[0] == "aws":
        reason = "A Batch job is no sandbox: someone else's code would have the network, and the job's role."
        raise BadInput(reason, f"Use Slurm with Apptainer, or DOCKER_HOST, or {read}")
    if not BACKENDS.get(terms.get("backend", AUTO), LOCAL).sandbox:
        reason = "A Slurm job is no sandbox, so someone else's code would run with your own rights."
        raise BadInput(reason, f"Add --backend apptainer, or {read}")


def job_arguments(terms: ReportTerms) -> cloud.JobArguments:
    given: dict[str, Any] = {name.replace("-", "_"): value for name, value in typed_pairs(terms.get("job")).items()}
    given = {name.replace("_partition", "_queue"): value for name, value in given.items() if name != _LEND}
    given |= {name: int(given[name]) for name in ("gpus", "cpus", "attempts") if given.get(name, "").isdecimal()}
    if "backend" in given:
        raise BadInput("--job takes no backend.", "Give --backend.")
    include = terms.get("include") or []
    given |= {"include": list(map(as_typed, [include] if isinstance(include, str | os.PathLike) else include))}
    given |= {"sbatch": shlex.split(given.get("sbatch", ""))}
    return cast(
        cloud.JobArguments, given | ({} if terms.get("backend", AUTO) == AUTO else {"backend": terms["backend"]})
    )


def _refuse_lent_files(planned: Planned) -> None:
    """A program that finds its data missing may do something else in silence, and that would be judged."""
    for scenario in planned.plan.scenarios:
        if lent := Lending(scenario.name, scenario.program, Path(), SILENT).paths():
            raise BadInput(
                f"A trial here could read {some_of(lent)}, which a Batch job would not have. Nothing was sent.",
                f"Name what the program needs with --files. If it needs none of the rest, add --job {_LEND}=false.",
            )


def send(
    planned: Planned, terms: ReportTerms, progress: Progress, reports: Sequence[SentReport] = ()
) -> tuple[RunFolder, Results, str]:
    """Returns the folder that came back, its results and its link. `reports` are those of a backlog."""
    to, notify = terms.get("to") or "", terms.get("notify") or []
    files = {name: text for name, text in planned.files.items() if isinstance(text, str)}
    submission = cloud.submission_of(planned, to, job_arguments(terms))
    if parse_site(to)[0] == "aws" and typed_pairs(terms.get("job")).get(_LEND) != "false":
        _refuse_lent_files(planned)
    submission = submission.model_copy(update={"files": files, "reports": list(reports)})
    site, inputs = control.open_site(to), Inputs(planned.scripts, None, planned.locks)
    watchers = [notify] if isinstance(notify, str) else notify
    run = control.submit(site, submission, inputs, progress, schedule=terms.get("schedule"), notify=watchers)
    progress.note(cloud.how_to_follow(run, site.address))
    status = cloud.waited_for(run, to, progress)
    for warning in status.warnings:
        progress.note(warning)
    if not status.url:
        raise MachineFailure(f"The run {run} has no report.", status.problem)
    folder = RunFolder(optional_path(terms.get("out")) or REPORTS / run)
    return folder, control.fetch(site, run, folder), status.url
