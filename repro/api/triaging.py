"""Find the tags that explain an alert's slow rows."""

from typing import Any, get_args

from markupsafe import Markup

from repro.api.arguments import PathLike, as_typed, optional_path
from repro.errors import BadInput, nearest
from repro.intake.alerts.alert import load_alert
from repro.intake.drafts.commands import Destination, save_triage
from repro.model.intake import Written
from repro.model.matrix import Better
from repro.model.triage import ChangeUnit, Triage
from repro.report.triage import render_triage_summary, triage_pages


class TriageResult(Triage):
    written: Written | None
    """None after a dry run."""

    def document(self) -> dict[str, object]:
        return self.model_dump()

    def __str__(self) -> str:
        return render_triage_summary(self).rstrip()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return Markup('<pre style="white-space: pre-wrap">{}</pre>').format(str(self))


def triage(
    source: PathLike,
    later: PathLike | None = None,
    *,
    column: str | None = None,
    before: str | None = None,
    after: str | None = None,
    unit: ChangeUnit | None = None,
    better: Better | None = None,
    name: str | None = None,
    out: PathLike | None = None,
    add: bool = False,
    file: PathLike | None = None,
    dry_run: bool = False,
) -> TriageResult:
    """Read an alert or a table of results, or one file for each side, and write a page and claims for its findings."""
    for keyword, value, valid in (("unit", unit, get_args(ChangeUnit)), ("better", better, get_args(Better))):
        if value is not None and value not in valid:
            raise BadInput(f"{keyword} cannot be '{value}'.", nearest(str(value), valid))
    first, second = as_typed(source), None if later is None else as_typed(later)
    alert = load_alert(first, second, column=column, better=better, before=before, after=after, unit=unit)

    # scipy is slow to import, which a refusal need not wait for.
    from repro.analysis.triage import triage as search

    result = search(alert)
    destination = Destination(name, optional_path(out), optional_path(file), add, dry_run)
    written = save_triage(second or first, alert, result, destination, triage_pages(alert, result))
    return TriageResult(**dict(result), written=written)
