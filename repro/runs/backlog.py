"""A backlog's folder: its table, and under runs/ an ordinary run for each report."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from repro.errors import BadInput
from repro.files import write_whole
from repro.model.backlog import Row
from repro.report.backlog import render_backlog, render_markdown
from repro.runs.folder import BUSY, RunFolder
from repro.runs.start import REPORTS

TABLE = "backlog.json"


@contextmanager
def open_backlog(run: str, out: Path | None, resume: bool) -> Iterator[Path]:
    """With no `out`, a new backlog goes in reports/, and a resumed one is the last there."""
    last = max(REPORTS.glob(f"*-backlog/{TABLE}"), key=lambda table: table.stat().st_mtime, default=None)
    folder = RunFolder(out or (last.parent if resume and last else REPORTS / f"{run}-backlog"))
    with folder.held():
        if not (folder.path / TABLE).is_file():
            if any(entry.name != BUSY for entry in folder.path.iterdir()):
                raise BadInput(f"{folder.path} is not empty.", "Give --out a new or empty folder.")
        elif not resume:
            raise BadInput(f"{folder.path} already holds a backlog.", "Add --resume, or give another --out.")
        yield folder.path


def backlog_document(rows: Sequence[Row]) -> dict[str, object]:
    return {"reports": [row.model_dump(mode="json") | {"status": row.status} for row in rows]}


def write_backlog(folder: Path, rows: Sequence[Row]) -> None:
    write_whole(folder / TABLE, json.dumps(backlog_document(rows), indent=1) + "\n")
    write_whole(folder / "summary.md", render_markdown(rows))
    write_whole(folder / "index.html", render_backlog(rows))


def read_rows(table: bytes) -> list[Row]:
    rows = json.loads(table)["reports"]
    return [Row.model_validate({key: value for key, value in row.items() if key != "status"}) for row in rows]
