"""From what the user names (a folder, an archive, a link or a run on S3) to a run's folder that has been checked."""

import html
import re
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import requests
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from repro.errors import BadInput, MachineFailure
from repro.files import sha256_of
from repro.model.manifest import ARCHIVE, MANIFEST
from repro.progress import Progress
from repro.remote import archive
from repro.runs.folder import RunFolder, ScriptChanged

ATTEMPTS = 4
FIRST_PAUSE_SECONDS = 0.5
_ARCHIVE_LINK = re.compile(rb'href="([^"#]{1,8000})#sha256=([0-9a-f]{64})"')


class _WorthRetrying(Exception):
    """A failure that another try may not meet."""


def open_source(source: str, scratch: Path, progress: Progress) -> RunFolder:
    """`scratch` is an empty folder, in which an archive is unpacked."""
    source, packed = source.strip(), scratch / ARCHIVE
    origin = re.split(r"[?#]", source)[0] if "://" in source else source
    if re.match(r"(?i)https?://", source):
        _from_link(source, packed, origin, progress)
    elif re.match(r"(?i)s3://", source):
        _from_store(source, packed)
    elif Path(source).is_dir():
        if (Path(source) / MANIFEST).is_file():
            archive.check_manifest(Path(source), origin)
        return _checked(RunFolder(Path(source)))
    elif Path(source).is_file():
        packed = Path(source)
    else:
        raise BadInput(f"{origin} is not a run's folder, an archive or a link.")
    archive.unpack(packed, scratch / "run", origin)
    return _checked(RunFolder(scratch / "run"))


def _checked(folder: RunFolder) -> RunFolder:
    folder.check_links()
    try:
        folder.check_scripts(folder.read_plan())
    except ScriptChanged as error:
        remedy = "Its SHA-256 differs from the plan's. Get the run again from its author."
        raise BadInput(error.reason, remedy) from error
    return folder


def _from_store(source: str, packed: Path) -> None:
    from repro.remote import catalog
    from repro.remote.store import Store

    place = re.fullmatch(r"(.+)/runs/([^/]+)(/|/index\.html)?", source)
    if place is None:
        raise BadInput(f"'{source}' is not like s3://BUCKET/PREFIX/runs/RUN.")
    store = Store(place[1])
    manifest = catalog.newest_manifest(store, place[2])
    if ARCHIVE in manifest.files and manifest.files[ARCHIVE].size > archive.LARGEST:
        raise archive.too_large(source)
    packed.write_bytes(catalog.read_file(store, manifest, ARCHIVE))


def _from_link(link: str, packed: Path, origin: str, progress: Progress) -> None:
    """The link is to a run's page, or to the archive itself."""
    reached = _download(link, packed, origin, progress)
    wanted = link.partition("#sha256=")[2]
    with packed.open("rb") as stream:
        page = None if stream.read(2) == b"PK" else stream.read()
    if page is not None:
        found = _ARCHIVE_LINK.search(page)
        if found is None:
            raise BadInput(f"{origin} is not the page of a published run: it links no {ARCHIVE}.")
        address, wanted = urljoin(reached, html.unescape(found[1].decode(errors="replace"))), found[2].decode()
        if urlsplit(address)[:2] != urlsplit(reached)[:2]:
            raise BadInput(f"{origin} links an archive on another host.", "Download it yourself, and name the file.")
        _download(address, packed, f"The archive of {origin}", progress)
    if wanted and sha256_of(packed) != wanted:
        raise BadInput(f"The archive of {origin} does not have the SHA-256 that its link gives.", archive.AGAIN)


def _download(address: str, path: Path, name: str, progress: Progress) -> str:
    """Returns the address that redirects led to. Errors give `name`, since the link itself is a credential."""
    retrying = Retrying(
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(multiplier=FIRST_PAUSE_SECONDS),
        retry=retry_if_exception_type(_WorthRetrying),
        reraise=True,
    )
    try:
        return retrying(_download_once, address, path, name, progress)
    except _WorthRetrying as trouble:
        reason = f"{name} could not be fetched in {ATTEMPTS} tries: {trouble}."
        raise MachineFailure(reason, "Check the network.") from None


def _download_once(address: str, path: Path, name: str, progress: Progress) -> str:
    try:
        with requests.get(address, stream=True, timeout=(15, 60)) as response:
            if response.status_code >= 500 or response.status_code in (408, 429):
                raise _WorthRetrying(f"it answered {response.status_code}")
            _save(response, path, name, progress)
            return response.url
    except ValueError as error:
        raise BadInput(f"{name} is not a valid link.") from error
    except requests.exceptions.SSLError as error:
        raise MachineFailure(f"{name}: its certificate is not trusted.", "See REQUESTS_CA_BUNDLE.") from error
    except requests.RequestException as error:
        raise _WorthRetrying("the connection failed or was dropped") from error


def _save(response: requests.Response, path: Path, name: str, progress: Progress) -> None:
    if not response.ok:
        raise _refusal(response, name)
    length = response.headers.get("Content-Length", "")
    size = int(length) if length.isdigit() else None
    if (size or 0) > archive.LARGEST:
        raise archive.too_large(name)
    with path.open("wb") as stream, progress.task("Downloading", size, "bytes") as advance:
        for chunk in response.iter_content(2**16):
            advance(stream.write(chunk))
            if stream.tell() > archive.LARGEST:
                raise archive.too_large(name)


def _refusal(response: requests.Response, name: str) -> BadInput:
    if b"expired" in next(response.iter_content(4096), b"").lower():
        return BadInput(f"{name}: the link has expired.", "Ask its author for a new one: repro publish --renew.")
    if response.status_code == 404:
        return BadInput(f"{name} is not there (404).", "The run may have been deleted.")
    if not urlsplit(response.url).query:
        # The link is not a signed one. CloudFront and public buckets answer 403 for an object that is missing.
        reason = f"{name} is not there, or is not public ({response.status_code})."
        return BadInput(reason, "The run may have been deleted. Ask its author for a new link.")
    return BadInput(
        f"{name} was refused ({response.status_code}).",
        "Give the whole link, in quotes: a shell cuts it at the first '&'. If it is whole, ask for a new one.",
    )
