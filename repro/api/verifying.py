"""From a report as it was pasted to a verdict."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args, overload

from repro.api.arguments import PathLike, ShowProgress, as_typed, command_line, optional_path, progress_for
from repro.errors import BadInput, nearest
from repro.intake.bug_reports.sources import load_script, load_source
from repro.intake.bug_reports.understanding import Overrules, understand, whole_text
from repro.intake.pin_files import load_pins
from repro.model.verification import Symptom, Understood
from repro.report.understood import understood_lines

if TYPE_CHECKING:
    from repro.api.verified import VerifyResult

BUILDS = ("pypi", "conda")


class DryRun(Understood):
    """What was understood. Nothing was run."""

    def document(self) -> dict[str, object]:
        return {"verdict": None, "also_seen": []} | self.model_dump(mode="json")

    def __str__(self) -> str:
        script = ["", "The script to run:", *(f"  {line}".rstrip() for line in self.script.splitlines())]
        return "\n".join([*understood_lines(self), *script])


@overload
def verify(report: PathLike, *, dry_run: Literal[True], **flags: Any) -> DryRun: ...
@overload
def verify(report: PathLike, **flags: Any) -> "VerifyResult": ...
def verify(  # type: ignore[misc]
    report: PathLike,
    *,
    good: str | None = None,
    bad: str | None = None,
    package: str | None = None,
    symptom: Symptom | None = None,
    script: PathLike | None = None,
    build: Literal["pypi", "conda"] | None = None,
    pins: PathLike | None = None,
    bisect: bool = False,
    explain: bool = False,
    dry_run: bool = False,
    trust: bool = False,
    margin: str | float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    env: Mapping[str, object] | None = None,
    hf: str | Sequence[str] | None = None,
    rounds: int | None = None,
    timeout: str | float | None = None,
    backend: str = "auto",
    out: PathLike | None = None,
    resume: bool = False,
    offline: bool = False,
    progress: ShowProgress = False,
) -> "VerifyResult | DryRun":
    """Read a bug report, and find out whether it is right. The first seven keywords only overrule what it says."""
    read: dict[str, object] = {"good": good, "bad": bad, "package": package, "symptom": symptom}
    read |= {"script": script, "build": build, "pins": pins}
    flags = _overrules({name: as_typed(value) for name, value in read.items() if value is not None})
    source = load_source(os.fspath(report), offline)
    understood = understand(source, flags)
    if dry_run:
        return DryRun(**dict(understood))

    # These take long to import, which a dry run need not wait for.
    from repro.api.verified import Request, run_verification

    terms = {"margin": margin, "rtol": rtol, "atol": atol, "env": env, "hf": hf, "rounds": rounds, "timeout": timeout}
    terms |= {"offline": offline}
    command = command_line("verify", report, **read, bisect=bisect, trust=trust, backend=backend, **terms)
    request = Request(
        command, terms, optional_path(script), bisect, trust, backend, optional_path(out), resume, explain
    )
    return run_verification(understood, whole_text(source), request, progress_for(progress))


def _overrules(typed: dict[str, Any]) -> Overrules:
    for name, valid in (("symptom", get_args(Symptom)), ("build", BUILDS)):
        if name in typed and typed[name] not in valid:
            raise BadInput(f"--{name} cannot be '{typed[name]}'.", nearest(typed[name], valid))
    files: dict[str, Any] = {
        name: load(typed[name]) for name, load in (("script", load_script), ("pins", load_pins)) if name in typed
    }
    return Overrules(**typed | files)
