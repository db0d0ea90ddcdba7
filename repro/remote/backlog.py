"""A backlog on S3: each report's run is published as any run is, and the table links to them."""

from collections.abc import Callable, Sequence
from pathlib import Path

from repro.model.backlog import Row
from repro.progress import Progress
from repro.remote import catalog
from repro.remote.links import choose_links
from repro.remote.publish import Published, publish, renew
from repro.remote.store import Store
from repro.report.backlog import render_backlog
from repro.runs.backlog import TABLE, read_rows
from repro.runs.folder import RunFolder


def publish_backlog(folder: Path, run: str, address: str, public_base: str | None, progress: Progress) -> Published:
    def link(row: Row) -> Published:
        return publish(RunFolder(folder / "runs" / row.name), address, public_base=public_base, progress=progress)

    Store(address).put(f"backlogs/{run}/{TABLE}", table := (folder / TABLE).read_bytes(), **catalog.JSON)
    return _put_table(read_rows(table), run, address, public_base, link)


def renew_backlog(run: str, address: str) -> Published:
    rows = read_rows(Store(address).get(f"backlogs/{run}/{TABLE}") or b"")
    return _put_table(rows, run, address, None, lambda row: renew(f"{run}-{row.name}", address))


def _put_table(
    rows: Sequence[Row], run: str, address: str, public_base: str | None, link: Callable[[Row], Published]
) -> Published:
    store = Store(address)
    links = choose_links(store, None, public_base)

    def linked(row: Row) -> Row:
        published = link(row)
        manifest = catalog.newest_manifest(store, published.run)
        comment = links.to(catalog.file_key(manifest, "summary.md")) if "summary.md" in manifest.files else None
        return row.model_copy(update={"report": published.url, "comment": comment})

    page = render_backlog([linked(row) if row.report else row for row in rows])
    store.put(key := f"backlogs/{run}/index.html", page.encode(), **catalog.HTML)
    return Published(links.to(key), links.expires, links.warnings, run)
