"""Putting a run on S3: its files, then its manifest, then the page that leads to them."""

import functools
import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from markupsafe import Markup

from repro.errors import BadInput
from repro.files import write_whole
from repro.model.base import digest, parse_stored
from repro.model.manifest import ARCHIVE, Manifest
from repro.model.results import Results
from repro.model.run import Trial
from repro.model.sides import project_path, stored_tree_files
from repro.privacy.ownership import private_names, some_of
from repro.progress import SILENT, Progress
from repro.remote import archive, catalog
from repro.remote.history import NotOurs, refresh_prefix
from repro.remote.links import Links, choose_links
from repro.remote.staging import EXPLANATION, PRIVATE, plan_including, stage
from repro.remote.store import Store
from repro.report.page import render_page
from repro.report.replay import SIDE_BY_SIDE
from repro.runs.folder import RunFolder
from repro.scratch import scratch_folder

_PICTURES = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg"}


@dataclass(frozen=True)
class Published:
    url: str
    expires: datetime | None
    """None if the link is permanent."""
    warnings: list[str] = field(default_factory=list)
    run: str = ""
    tree_files: list[str] = field(default_factory=list)
    """The published files that come from a commit, a working tree or a patch."""

    def document(self) -> dict[str, object]:
        expires = self.expires and f"{self.expires:%Y-%m-%dT%H:%M:%SZ}"
        return {
            "url": self.url,
            "expires": expires,
            "run": self.run,
            "warnings": self.warnings,
            **({"tree_files": self.tree_files} if self.tree_files else {}),
        }

    @property
    def lifetime(self) -> str:
        return (
            f"The link expires on {self.expires:%Y-%m-%d at %H:%M} UTC." if self.expires else "The link is permanent."
        )

    def __str__(self) -> str:
        return self.url

    def _repr_html_(self) -> str:
        warnings = Markup().join(Markup("<p>Warning: {}</p>").format(warning) for warning in self.warnings)
        return Markup('<p><a href="{}">The report of run {}</a>. {}</p>{}').format(
            self.url, self.run, self.lifetime, warnings
        )


def publish(
    folder: RunFolder,
    address: str,
    *,
    expires: float | None = None,
    public_base: str | None = None,
    include: Sequence[str] = (),
    progress: Progress = SILENT,
) -> Published:
    """Publish a run, or finish publishing it. The folder is only read.

    `expires` is in seconds. `public_base` is the address at which the bucket's root is served.
    """
    store, run = Store(address), folder.read_plan().run
    choose_links(store, expires, public_base)
    stored = store.list(f"runs/{run}/files/")
    with scratch_folder() as scratch:
        copy = RunFolder(scratch)
        manifest = stage(folder, copy.path, store.credentials().secrets, progress, include)
        _next_revision(store, manifest)
        _upload(store, copy.path, manifest, stored, progress)
        while (revision := _next_revision(store, manifest)) is not None:
            content = manifest.model_dump_json().encode()
            if store.put_if_absent(catalog.manifest_key(run, revision), content, **catalog.JSON):
                break
        # Chosen anew: temporary credentials may have been replaced during the upload.
        links = choose_links(store, expires, public_base)
        url = put_page(links, manifest, copy, lambda path: None)
    return _announce(links, manifest, url, progress, _private(folder, include))


def export(folder: RunFolder, out: Path, include: Sequence[str] = (), progress: Progress = SILENT) -> Published:
    """Write what `publish` would send into a folder, with a page whose links are relative."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} is not an empty folder.", "Give --out a new or empty folder.")
    with scratch_folder() as scratch:
        manifest = stage(folder, scratch, (), progress, include)
        page = render_public(manifest, RunFolder(scratch), quote, lambda path: None, None)
        write_whole(scratch / "index.html", page)
        shutil.copytree(scratch, out, dirs_exist_ok=True)
    url = (out.absolute() / "index.html").as_uri()
    return Published(
        url, None, _left_out(manifest, _private(folder, include)), manifest.run, stored_tree_files(manifest.files)
    )


def renew(
    run: str, address: str, *, expires: float | None = None, public_base: str | None = None, progress: Progress = SILENT
) -> Published:
    """A new link to a published run, from what is stored alone."""
    store = Store(address)
    links = choose_links(store, expires, public_base)
    manifest = catalog.newest_manifest(store, run)
    with scratch_folder() as scratch:
        copy = RunFolder(scratch)

        def fetch(path: str) -> None:
            write_whole(copy.path / path, catalog.read_file(store, manifest, path))

        catalog.together(fetch, (path for path in manifest.files if path.endswith((".json", ".jsonl")) and _ours(path)))
        url = put_page(links, manifest, copy, fetch)
    return _announce(links, manifest, url, progress)


def _ours(path: str) -> bool:
    return not path.startswith((*archive.OUTPUT, "scripts/"))


def _next_revision(store: Store, manifest: Manifest) -> int | None:
    """None if the newest manifest is already this one."""
    revision = catalog.revisions(store, manifest.run).get(manifest.run)
    if revision is None:
        return 1
    newest = catalog.read_manifest(store, manifest.run, revision)
    if newest.entry.created != manifest.entry.created:
        raise BadInput(f"Another run named {manifest.run} is published at {store.address}.", "Use another prefix.")
    if newest.entry.trials > manifest.entry.trials:
        raise BadInput(
            f"{manifest.run} is published with {newest.entry.trials} trials; this copy has {manifest.entry.trials}.",
            f"For a new link to it: repro publish --renew {manifest.run} {store.address}",
        )
    return None if newest == manifest else revision + 1


def _upload(store: Store, copy: Path, manifest: Manifest, stored: dict[str, int], progress: Progress) -> None:
    missing = [path for path in manifest.files if catalog.file_key(manifest, path) not in stored]
    with progress.task("Uploading", sum(manifest.files[path].size for path in missing), "bytes") as advance:

        def send(path: str) -> None:
            store.put_if_absent(catalog.file_key(manifest, path), copy / path, **_headers(path))
            advance(manifest.files[path].size)

        catalog.together(send, missing)


def _headers(path: str) -> dict[str, str]:
    """Stored with the object, so that they hold under a public address too. What a script made never runs."""
    name = PurePosixPath(path)
    if path == SIDE_BY_SIDE:
        return catalog.HTML
    if path == ARCHIVE or path.startswith(("artifacts/", "scripts/")):
        return {
            "ContentType": _PICTURES.get(name.suffix.lower(), "application/octet-stream"),
            "ContentDisposition": f"attachment; filename*=UTF-8''{quote(name.name, safe='')}",
        }
    return catalog.JSON if _ours(path) and name.suffix == ".json" else {"ContentType": "text/plain; charset=utf-8"}


def _announce(links: Links, manifest: Manifest, url: str, progress: Progress, private: Sequence[str] = ()) -> Published:
    try:
        warnings = [*links.warnings, *refresh_prefix(links, progress).warnings]
    except NotOurs as refusal:
        warnings = [*links.warnings, refusal.reason]
    return Published(
        url, links.expires, [*warnings, *_left_out(manifest, private)], manifest.run, stored_tree_files(manifest.files)
    )


def _private(folder: RunFolder, include: Sequence[str]) -> list[str]:
    return private_names(scenario.program for scenario in plan_including(folder, include).scenarios)


def _left_out(manifest: Manifest, private: Sequence[str]) -> list[str]:
    """`private` are the true names of the private files, which a manifest may hide."""
    warnings = []
    for reason in dict.fromkeys(manifest.withheld.values()):
        paths = [path for path, why in manifest.withheld.items() if why == reason]
        names = sorted({project_path(path.split("/", 2)[2]) if path.startswith("scripts/") else path for path in paths})
        if reason == PRIVATE:
            names = list(private) or names
            warnings.append(
                f"Left out, because you neither committed nor named them: {some_of(names, 50)}. Without them the run"
                f" cannot be replayed. To publish one, add --include {shlex.quote(names[0])}."
            )
        else:
            more = f" So were {len(names) - 1} more like it." if len(names) > 1 else ""
            warnings.append(f"{names[0]} was left out: it {reason}.{more}")
    packed = sum(
        file.size for path, file in manifest.files.items() if path != ARCHIVE and not path.startswith(archive.OUTPUT)
    )
    if packed > archive.LARGEST:
        warnings.append(f"The archive passes the {archive.LARGEST >> 20} MiB that `repro replay` accepts.")
    return warnings


PERMANENT = "99991231T235959Z"


def put_page(links: Links, manifest: Manifest, copy: RunFolder, fetch: Callable[[str], None]) -> str:
    """Store the page, and return its link. `copy` is the public copy; `fetch` brings a log into it."""
    page = render_public(manifest, copy, lambda path: links.to(catalog.file_key(manifest, path)), fetch, links.notice)
    key = catalog.page_key(manifest.run)
    stamp = {
        "manifest": digest(manifest.model_dump(mode="json")),
        "until": f"{links.expires:%Y%m%dT%H%M%SZ}" if links.expires else PERMANENT,
    }
    there = links.store.metadata(key) or {}
    # Those who hold a link that lasts longer must keep the page whose links last as long.
    until = there.get("until", "")
    if until > stamp["until"] and (until == PERMANENT or there.get("manifest") == stamp["manifest"]):
        key = key.replace("/index.html", f"/until-{stamp['until']}.html")
    links.store.put(key, page.encode(), Metadata=stamp, **catalog.HTML)
    return links.to(key)


def render_public(
    manifest: Manifest,
    copy: RunFolder,
    address_of: Callable[[str], str],
    fetch: Callable[[str], None],
    notice: str | None,
) -> str:
    @functools.cache
    def link(path: str) -> str | None:
        return address_of(path) if path in manifest.files else None

    def log_tail(trial: Trial) -> str | None:
        if trial.log is not None and trial.log in manifest.files:
            fetch(trial.log)
        return copy.log_tail(trial)

    # The hash rides in the fragment, which is neither sent nor signed. `repro replay` finds the archive by it.
    downloads = [(f"{ARCHIVE}, for repro replay", f"{link(ARCHIVE)}#sha256={manifest.files[ARCHIVE].sha256}")]
    if address := link(SIDE_BY_SIDE):
        downloads.append(("Side by side with the original run", address))
    if address := link(EXPLANATION):
        downloads.append(("The line, the call and the minimal script", address))
    left_out = f"Files left out as private: {len(manifest.withheld):,}." if manifest.withheld else None
    banner = " ".join(filter(None, (notice, left_out, "To run it again: repro replay 'THE LINK TO THIS PAGE'")))
    results = parse_stored(Results, (copy.path / "results.json").read_bytes(), "results.json")
    return render_page(copy.read(), results, log_tail=log_tail, link=link, banner=banner, downloads=downloads)
