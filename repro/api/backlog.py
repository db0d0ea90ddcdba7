"""Many reports as one table."""

import re
import shlex
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from repro.api.arguments import optional_path
from repro.api.questions import Planner, run_question
from repro.backends.choose import choose_backend, open_backend
from repro.cancellation import map_in_threads
from repro.errors import BadInput, MachineFailure, ReproError, Unavailable
from repro.escapes import printable
from repro.execution.width import MOST_UNASKED
from repro.intake.bug_reports.sources import Listed, Source
from repro.intake.bug_reports.understand import whole_text
from repro.model.backends import AUTO, BACKENDS
from repro.model.backlog import Row
from repro.model.base import Record, digest
from repro.model.jobs import SentReport
from repro.model.machine import Machine
from repro.model.plan import Planned
from repro.model.terms import ReportTerms
from repro.model.verification import Understood
from repro.planning.backlog import as_one_plan
from repro.planning.planner import new_run_id
from repro.progress import SILENT, Named, Progress
from repro.report import backlog, words
from repro.runs.backlog import TABLE, backlog_document, open_backlog, read_rows, write_backlog
from repro.scratch import scratch_folder

MEMORY_PER_REPORT = 8 * 2**30


class BacklogResult(Record):
    """A row for each report, in the order in which they were given. A dry run has no folder."""

    reports: list[Row]
    folder: Path | None = None
    url: str | None = None
    """Set by `to`."""
    problem: str | None = None
    """That this machine or a service failed for some reports."""

    @property
    def report(self) -> Path | None:
        return self.folder and self.folder / "index.html"

    def document(self) -> dict[str, object]:
        return self.model_dump(mode="json") | backlog_document(self.reports)

    def __str__(self) -> str:
        places = [f"Table: {self.report}", f"In Markdown: {self.folder / 'summary.md'}"] if self.folder else []
        ending = filter(None, (self.problem, self.url and f"Link: {self.url}"))
        return printable("\n".join([*backlog.backlog_lines(self.reports), *places, *ending]))


@dataclass(frozen=True)
class Report:
    row: Row
    plan: Planner | None = None
    """None if it cannot be read."""
    machine_failed: bool = False
    understood: Understood | None = None


def read_backlog(
    listed: Sequence[Listed], read: Callable[[str, Source], tuple[Understood, Planner]], progress: Progress
) -> list[Report]:
    reports: dict[str, Report] = {}
    with progress.task("Reading the reports", len(listed)) as advance:
        for name, load in listed:
            report = Report(Row(source=name, name=_folder_name(name, "")))
            try:
                source = load()
                # A report that was edited since is another report, and gets a new run.
                folder, title = _folder_name(name, whole_text(source)), _title(source)
                report = Report(Row(source=name, name=folder, title=title, url=source.url))
                understood, plan = read(name, source)
                known = {"title": understood.title, "package": understood.package, "bad": understood.bad}
                report = Report(report.row.model_copy(update=known), plan, understood=understood)
            except Exception as error:
                report = not_run(report, error)
            reports[report.row.name] = report
            advance(1)
    return list(reports.values())


def _title(source: Source) -> str:
    return source.text.lstrip().partition("\n")[0].lstrip("# ")[:200]


def _folder_name(name: str, text: str) -> str:
    last = re.sub(r"\.\w+$", "", name.rstrip("/").rpartition("/")[2])
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', last)[-40:].strip('-') or 'report'}-{digest([name, text])[:8]}"


def not_run(report: Report, error: Exception) -> Report:
    """Whatever one report causes, the others go on."""
    if not isinstance(error, ReproError):
        internal = ReproError(f"An internal error: {error!r}", "Verify this report alone, and send us the traceback.")
        error = MachineFailure(f"{error}.") if isinstance(error, OSError) else internal
    row = report.row.model_copy(update={"verdict": "not_run", "reason": error.reason, "remedy": error.remedy})
    return Report(row, machine_failed=not isinstance(error, BadInput | Unavailable))


def run_backlog(reports: Sequence[Report], terms: ReportTerms, progress: Progress, *, explain: bool) -> BacklogResult:
    """The table is written again after each report, so it can be read while the rest are tried."""
    done, table, started = list(reports), threading.Lock(), count(1)
    runnable = [index for index, report in enumerate(reports) if report.plan]
    with open_backlog(new_run_id(), optional_path(terms.get("out")), terms.get("resume", False)) as folder:
        again = f"Go on with the same command and --resume --out {shlex.quote(str(folder))}"

        def run(index: int) -> None:
            report, name = reports[index], words.one_line(reports[index].row.source)
            progress.note(f"[{next(started)}/{len(runnable)}] {name}")
            out = folder / "runs" / report.row.name
            try:
                assert report.plan
                own = terms | {"out": out, "resume": out.exists()}
                result = run_question(report.plan, own, Named(name, progress), explain=explain)
                done[index] = replace(report, row=backlog.answered(report.row, result))
            except Exception as error:
                done[index] = not_run(report, error)
            with table:
                write_backlog(folder, [one.row for one in done])

        write_backlog(folder, [one.row for one in done])
        machine = _shared_machine(terms)
        together = [index for index in runnable if machine and _can_share(reports[index], machine)]
        try:
            if machine:
                map_in_threads(run, together, _at_once(machine))
            for index in sorted(set(runnable).difference(together)):
                run(index)
        except KeyboardInterrupt as stop:
            stop.__notes__ = [f"Every finished trial is saved. {again}"]
            raise
    failed = sum(one.machine_failed for one in done)
    problem = f"{failed} of the reports met a failure that is not theirs. {again}" if failed else None
    return BacklogResult(reports=[one.row for one in done], folder=folder, problem=problem)


def _shared_machine(terms: ReportTerms) -> Machine | None:
    """None unless each report's trials are in containers of their own, and so cannot meet in a file or a port."""
    name = choose_backend(terms.get("backend", AUTO))
    if not BACKENDS[name].sandbox:
        return None
    with closing(open_backend(name, SILENT)) as backend:
        return backend.machine()


def _at_once(machine: Machine) -> int:
    return max(1, min(machine.cores, machine.memory // MEMORY_PER_REPORT, MOST_UNASKED))


def _can_share(report: Report, machine: Machine) -> bool:
    """Whether no neighbour could cause or hide its symptom. Against a good version, time and memory are watched."""
    read = report.understood
    if read is None or read.good or read.intermittent or {"time", "memory"} & {read.symptom, *read.other_symptoms}:
        return False
    is_of_room = read.fails_with and read.fails_with.kind in ("timeout", "out_of_memory")
    return not is_of_room and not ((read.prefers_gpu or read.needs_gpu) and machine.gpus)


def plan_backlog(
    reports: Sequence[Report], check: Callable[[Planned], object], scratch: Path
) -> tuple[Planned, list[SentReport]]:
    """Each report is a job. One that cannot be planned, or that `check` refuses, is a row all the same."""
    sent, plans = [], {}
    for report in reports:
        (own := scratch / report.row.name).mkdir()
        try:
            if planned := report.plan and report.plan(own, None):
                check(planned)
                plans[report.row.name] = planned
                files = {name: str(text) for name, text in planned.files.items()}
                sent.append(SentReport(row=report.row, command=planned.plan.command, files=files))
                continue
        except Exception as error:
            report = not_run(report, error)
        sent.append(SentReport(row=report.row))
    if not plans:
        raise BadInput(f"No report can be sent. {sent[0].row.source}: {sent[0].row.reason}", sent[0].row.remedy)
    return as_one_plan(plans, "repro verify"), sent


def send_backlog(reports: Sequence[Report], terms: ReportTerms, progress: Progress, *, explain: bool) -> BacklogResult:
    from repro.api.cloud import submission_of
    from repro.api.sending import check_site_terms, job_arguments, send

    check_site_terms(terms, explain=explain)
    jobs = job_arguments(terms)
    with scratch_folder() as scratch:
        planned, sent = plan_backlog(reports, lambda one: submission_of(one, terms.get("to"), jobs), scratch)
        folder, _, url = send(planned, terms, progress, sent)
    return BacklogResult(reports=read_rows((folder.path / TABLE).read_bytes()), folder=folder.path, url=url)
