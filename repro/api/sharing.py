"""Publish a run, replay someone's, and write the history of many."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from repro.api.arguments import PathLike, ShowProgress, as_typed, optional_path, progress_for, typed_pairs
from repro.api.records import ReplayResult, RunResult
from repro.errors import BadInput
from repro.model.history import History
from repro.remote import publish as publishing
from repro.remote import replay as replaying
from repro.remote.catalog import run_named
from repro.remote.history import refresh_prefix
from repro.remote.links import choose_links, parse_lifetime
from repro.remote.publish import Published
from repro.remote.sandbox import Terms, parse_data
from repro.remote.store import Store
from repro.report.history import history_document, history_lines
from repro.runs.folder import RunFolder
from repro.runs.history import write_index


def publish(
    run: PathLike | RunResult,
    address: str | None = None,
    *,
    out: PathLike | None = None,
    include: str | Sequence[str] = (),
    renew: bool = False,
    expires: str | None = None,
    public_base: str | None = None,
    progress: ShowProgress = False,
) -> Published:
    """Put a run on S3, at `s3://BUCKET/PREFIX`. With `renew`, make a new link from its id or its old link.

    With `out` in place of an address, the same files go into that folder. `include` names private files to publish too.
    """
    if (address is None) == (out is None) or (renew and (out or include)):
        raise BadInput("Give either s3://BUCKET/PREFIX or --out DIR. --renew takes neither --out nor --include.")
    patterns = [include] if isinstance(include, str) else include
    lifetime, shown = parse_lifetime(expires), progress_for(progress)
    if renew and address:
        name = run.run if isinstance(run, RunResult) else run_named(as_typed(run))
        return publishing.renew(name, address, expires=lifetime, public_base=public_base, progress=shown)
    folder = run.folder if isinstance(run, RunResult) else Path(run).expanduser()
    if not os.path.exists(folder):
        raise BadInput(f"{run}: no such folder.", "For a new link to a run that is published, add --renew.")
    if address is None:
        return publishing.export(RunFolder(folder), Path(out or ".").expanduser(), patterns, shown)
    return publishing.publish(
        RunFolder(folder), address, expires=lifetime, public_base=public_base, include=patterns, progress=shown
    )


def replay(
    source: PathLike | RunResult | Published,
    *,
    trust: bool = False,
    data: Mapping[str, PathLike] | None = None,
    backend: str = "auto",
    out: PathLike | None = None,
    resume: bool = False,
    offline: bool = False,
    progress: ShowProgress = False,
) -> ReplayResult:
    """Run a run again from its folder, its link or its replay.zip, and set the two side by side."""
    if isinstance(source, RunResult | Published):
        source = source.folder if isinstance(source, RunResult) else source.url
    paths = parse_data(f"{name}={path}" for name, path in typed_pairs(data).items())
    terms = Terms(backend=backend, trust=trust, data=paths, offline=offline)
    folder, original, results = replaying.replay(
        as_typed(source), terms, optional_path(out), progress_for(progress), resume=resume
    )
    return ReplayResult.of(folder, results, original=original.results, notes=original.notes)


@dataclass(frozen=True)
class HistoryResult:
    url: str
    """The page's path or link."""
    history: History
    damaged: list[str]
    warnings: list[str]

    def document(self) -> dict[str, object]:
        return {"url": self.url, **history_document(self.history), "damaged": self.damaged}

    def __str__(self) -> str:
        return "\n".join([*history_lines(self.history), self.url])


def history(
    place: PathLike = "reports",
    *,
    expires: str | None = None,
    public_base: str | None = None,
    progress: ShowProgress = False,
) -> HistoryResult:
    """Write the page of each claim's verdicts over time, for a folder of runs or an S3 prefix."""
    if "://" in as_typed(place):
        links = choose_links(Store(as_typed(place)), parse_lifetime(expires), public_base)
        indexed, warnings = refresh_prefix(links, progress_for(progress)), links.warnings
    else:
        indexed, warnings = write_index(Path(place)), []
    return HistoryResult(indexed.page, indexed.history, indexed.damaged, [*warnings, *indexed.warnings])
