"""The page of a published run. It holds links that expire, so it stands outside the manifest."""

import functools
from collections.abc import Callable

from repro.model.base import digest, parse_stored
from repro.model.manifest import ARCHIVE, Manifest
from repro.model.results import Results
from repro.model.run import Trial
from repro.remote import catalog
from repro.remote.links import Links
from repro.remote.staging import EXPLANATION
from repro.report.page import render_page
from repro.report.replay import SIDE_BY_SIDE
from repro.runs.folder import RunFolder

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
