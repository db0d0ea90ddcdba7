"""From a report as it was pasted to a verdict."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack, get_args, overload

from repro.api.arguments import (
    PathLike,
    ShowProgress,
    as_typed,
    check_keywords,
    command_line,
    optional_path,
    progress_for,
)
from repro.errors import BadInput, nearest
from repro.intake.bug_reports.sources import Listed, Source, list_reports, load_reports, load_script
from repro.intake.bug_reports.understand import Overrules, understand, whole_text
from repro.intake.pin_files import load_pins
from repro.model.backends import AUTO
from repro.model.terms import ReportTerms, SiteTerms, flag_of
from repro.model.verification import AGENT_SCRIPT, REPORTED_SCRIPT, Symptom, Understood, script_name
from repro.progress import Named, Progress
from repro.report.understood import understood_lines

if TYPE_CHECKING:
    from repro.api.backlog import BacklogResult
    from repro.api.questions import Planner, Spec
    from repro.api.records import VerifyResult
    from repro.model.plan import Plan, Planned

BUILDS = ("pypi", "conda")
_OF_ONE_REPORT = ("good", "bad", "symptom", "script", "agent_script")
_TRUST = "Use a container, or read the script (--dry-run shows it) and add --trust."


class DryRun(Understood):
    """What was understood. Nothing was run."""

    @property
    def verdict(self) -> None:
        return None

    def document(self) -> dict[str, object]:
        return {"verdict": None, "also_seen": []} | self.model_dump(mode="json")

    def __str__(self) -> str:
        script = ["", "The script to run:", *(f"  {line}".rstrip() for line in self.script.splitlines())]
        return "\n".join([*understood_lines(self), *script])


@overload
def verify(report: list[PathLike] | list[str] | list[Path], **flags: Any) -> "BacklogResult": ...
@overload
def verify(report: PathLike, *, dry_run: Literal[True], **flags: Any) -> DryRun: ...
@overload
def verify(report: PathLike, **flags: Any) -> "VerifyResult": ...
def verify(  # type: ignore[misc]
    report: PathLike | Sequence[PathLike],
    *,
    good: str | None = None,
    bad: str | None = None,
    package: str | None = None,
    symptom: Symptom | None = None,
    script: PathLike | None = None,
    build: Literal["pypi", "conda"] | None = None,
    pins: PathLike | None = None,
    agent_script: PathLike | None = None,
    label: str | Sequence[str] | None = None,
    newest: bool = False,
    with_: "Spec | None" = None,
    bisect: bool = False,
    explain: bool = False,
    dry_run: bool = False,
    trust: bool = False,
    progress: ShowProgress = False,
    **terms: Unpack[ReportTerms],
) -> "VerifyResult | DryRun | BacklogResult":
    """Read a bug report, and find out whether it is right. The first seven keywords only overrule what it says.

    A list, a folder, a JSON list or a repository is a backlog, which gives a `BacklogResult`.
    """
    check_keywords(terms, ReportTerms)
    read: dict[str, object] = {"good": good, "bad": bad, "package": package, "symptom": symptom}
    read |= {"script": script, "build": build, "pins": pins}
    flags = _overrules({name: as_typed(value) for name, value in read.items() if value is not None})
    read["agent_script"] = agent_script
    if with_ is not None and bisect:
        raise BadInput("--with tries one environment, and --bisect searches releases.", "Give one of them.")
    if script and agent_script:
        raise BadInput(f"Give either --script or {AGENT_SCRIPT}.")
    found = _load(report, [label] if isinstance(label, str) else label or [], terms.get("offline", False), read)
    is_backlog, shown = isinstance(found, list), progress_for(progress)
    reading = Reading(terms, shown, is_backlog, trust, flags, read, with_, newest, bisect)
    if dry_run and isinstance(found, Source):
        return DryRun(**dict(reading.understood(found)))

    # These take long to import, which a dry run need not wait for.
    from repro.api.questions import run_question
    from repro.api.records import VerifyResult
    from repro.backends.choose import sandbox_backend

    def admitted() -> ReportTerms:
        if not trust and terms.get("to"):
            from repro.api.sending import require_sandbox

            require_sandbox(terms)
        elif not trust:
            return terms | {"backend": sandbox_backend(terms.get("backend", AUTO), _TRUST)}
        return terms

    if isinstance(found, list):
        from repro.api.backlog import BacklogResult, read_backlog, run_backlog, send_backlog

        allowed, reports = terms if dry_run else admitted(), read_backlog(found, reading.planner, shown)
        if dry_run:
            return BacklogResult(reports=[one.row for one in reports])
        is_sent = any(map(terms.get, SiteTerms.__optional_keys__))
        return (send_backlog if is_sent else run_backlog)(reports, allowed, shown, explain=explain)
    understood, plan = reading.planner(as_typed(report), found)
    for line in understood_lines(understood):
        shown.note(line)
    return VerifyResult(**dict(run_question(plan, admitted(), shown, explain=explain)))


@dataclass(frozen=True)
class Reading:
    """What is asked of each report."""

    terms: ReportTerms
    progress: Progress
    is_backlog: bool
    trust: bool
    flags: Overrules = field(default_factory=Overrules)
    typed: Mapping[str, Any] = field(default_factory=dict)
    """The keywords that overrule the report, as they were given."""
    with_: "Spec | None" = None
    newest: bool = False
    bisect: bool = False

    def understood(self, source: Source) -> Understood:
        agents = self.typed.get("agent_script")
        understood = understand(replace(source, script=load_script(as_typed(agents)) if agents else None), self.flags)
        alone = self.with_ is not None and not self.typed.get("good")
        return understood.model_copy(update={"good": None, "good_assumed": False}) if alone else understood

    def planner(self, name: PathLike, source: Source) -> "tuple[Understood, Planner]":
        from repro.api.questions import joined, question_of
        from repro.planning.pins import read_spec
        from repro.planning.verifying import plan_verification

        spec, newest = None if self.with_ is None else joined(self.with_), self.newest or self.is_backlog
        understood, name = self.understood(source), (self.is_backlog and source.url) or name
        asked = {"newest": newest, "with_": spec, "bisect": self.bisect, "trust": self.trust}
        again = command_line("verify", name, **self.typed, **asked, **self.terms)

        def plan(scratch: Path, earlier: "Plan | None") -> "Planned":
            scripts = {scratch / script_name(index): code for index, code in enumerate(understood.scripts)}
            for path, code in scripts.items():
                path.write_text(code, encoding="utf-8")
            whole, beside = _with_files_beside(understood, optional_path(self.typed.get("script")), scratch)
            question = question_of(scratch / REPORTED_SCRIPT, None, again, self.terms)
            given = None if spec is None else read_spec(spec, question)
            if given and not (given.spec.pinned or self.trust):  # Or this machine's Python runs outside the container.
                given = replace(given, spec=given.spec.model_copy(update={"sandbox": True}))
            return plan_verification(
                whole,
                question,
                Named(os.fspath(name), self.progress) if self.is_backlog else self.progress,
                search=self.bisect,
                newest=newest,
                find_fix=self.is_backlog,
                elsewhere=bool(self.terms.get("to")),
                given=given,
                earlier=earlier,
                text=whole_text(source),
                beside=[*beside, *list(scripts)[1:]],
                vouched_for=self.flags.vouched_for(),
            )

        return understood, plan


def _load(
    report: PathLike | Sequence[PathLike], labels: Sequence[str], offline: bool, read: Mapping[str, object]
) -> Source | list[Listed]:
    if isinstance(report, str | os.PathLike):
        found = load_reports(os.fspath(report), labels, offline)
    else:
        found = list_reports(list(map(as_typed, report)), labels, offline)
    if found == []:
        raise BadInput("There is no report to verify.", "Check the folder, the list or the labels.")
    for name in _OF_ONE_REPORT if isinstance(found, list) else ():
        if read[name] is not None:
            raise BadInput(f"{flag_of(name)} is about one report, and this is a backlog.", "Verify that report alone.")
    return found


def _overrules(typed: dict[str, Any]) -> Overrules:
    for name, valid in (("symptom", get_args(Symptom)), ("build", BUILDS)):
        if name in typed and typed[name] not in valid:
            raise BadInput(f"--{name} cannot be '{typed[name]}'.", nearest(typed[name], valid))
    files: dict[str, Any] = {
        name: load(typed[name]) for name, load in (("script", load_script), ("pins", load_pins)) if name in typed
    }
    return Overrules(**typed | files)


def _with_files_beside(report: Understood, own_script: Path | None, folder: Path) -> tuple[Understood, list[Path]]:
    """A script that the user gives brings the files and modules that it names, where they lie directly beside it.

    A script from the report brings none: its text must not choose among this machine's files.
    """
    copies, unmet = [], []
    for need in report.needs:
        name = {"file": need.name.removeprefix("./"), "module": f"{need.name}.py"}.get(need.kind, "")
        if (
            own_script
            and re.fullmatch(r"\w[\w .+-]*", name)
            and name != REPORTED_SCRIPT
            and (own_script.parent / name).is_file()
        ):
            (folder / name).write_bytes((own_script.parent / name).read_bytes())
            copies.append(folder / name)
        else:
            unmet.append(need)
    return report.model_copy(update={"needs": unmet}), copies
