"""`import` and `triage`, from the user's file to the files that they write."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from repro.errors import BadInput
from repro.intake.drafts.draft import (
    Draft,
    Files,
    add_draft,
    choose_name,
    draft_files,
    first_free,
    numbered,
    open_draft,
    write_new,
)
from repro.intake.drafts.draft_triage import draft_triage
from repro.model.intake import BugReport, Offer, Written
from repro.model.triage import Alert, Triage

MATRIX = "matrix.yaml"


@dataclass(frozen=True)
class Destination:
    """Where the user asked for the files to go."""

    name: str | None = None
    out: Path | None = None
    matrix: Path | None = None
    add: bool = False
    dry_run: bool = False

    @property
    def joins(self) -> Path | None:
        return (self.matrix or Path(MATRIX)) if self.add else None


def import_report(file: str, to: Destination, url: str | None = None) -> tuple[BugReport, list[Offer], Written | None]:
    # The reader of reports is slow to import, and `triage` has no use for it.
    from repro.intake.bug_reports.sources import load_file
    from repro.intake.bug_reports.understand import read_report
    from repro.intake.drafts.draft_import import draft_import

    if to.out and (to.matrix or to.add):
        raise BadInput("--out makes a new matrix in a folder, so it cannot go with -f or --add.")
    read = read_report(load_file(file))
    draft = open_draft(choose_name(to.name, file, "report"), to.joins)
    report, offers = draft_import(read, draft, url)
    if to.dry_run:
        return report, offers, None
    folders = itertools.chain([Path()], numbered(Path("imported", draft.name)))
    folder = to.out or first_free(folders, lambda folder: draft_files(draft, folder / MATRIX))
    return report, offers, _save(draft, to, folder, {})


def save_triage(file: str, alert: Alert, result: Triage, to: Destination, pages: dict[str, str]) -> Written | None:
    """`pages` holds the text of the report's files, by name."""
    draft = open_draft(choose_name(to.name, file, "alert"), to.joins)
    if to.dry_run:
        return None
    if result.findings:
        draft_triage(alert, result, draft)

    def files(folder: Path) -> dict[Path, str]:
        own = draft_files(draft, folder / MATRIX) if result.findings and not (to.add or to.matrix) else {}
        return {folder / name: text for name, text in pages.items()} | own

    folder = to.out or first_free(numbered(Path("reports", f"triage-{draft.name}")), files)
    written = _save(draft, to, folder, {folder / name: text for name, text in pages.items()})
    return written.model_copy(update={"page": str(folder / "index.html")})


def _save(draft: Draft, to: Destination, folder: Path, beside: Files) -> Written:
    matrix = to.joins or to.matrix or folder / MATRIX
    if not draft.scenarios:
        write_new(beside, "Choose another folder with --out.")
        return Written()
    if to.add:
        add_draft(draft, matrix, beside)
    else:
        remedy = "Choose another place or --name, or add to an existing matrix with --add."
        write_new({**beside, **draft_files(draft, matrix)}, remedy)
    return Written(matrix=str(matrix), script=str(matrix.parent / draft.script_path), scenarios=list(draft.scenarios))
