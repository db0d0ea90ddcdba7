"""List the files that a Python package index holds, and its wheels for Linux x86-64."""

import html
import io
import os
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from email import message_from_bytes
from functools import cached_property
from html.parser import HTMLParser
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urldefrag, urljoin, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from repro.environments.store.cache import remembered
from repro.environments.store.downloads import CHECK_NETWORK, as_url, file_name, local_path
from repro.errors import Unavailable
from repro.model.base import digest
from repro.model.versions import TORCH_FAMILY, parse

if TYPE_CHECKING:
    import requests

PYPI = "https://pypi.org/simple"
_ALIASES = {17: "manylinux2014_x86_64", 12: "manylinux2010_x86_64", 5: "manylinux1_x86_64"}
PLATFORMS = [
    *(name for minor in range(28, 4, -1) for name in (f"manylinux_2_{minor}_x86_64", _ALIASES.get(minor)) if name),
    "linux_x86_64",
]
NO_HASH = "0" * 24
"""Starts the hash that uv is given where an index has none, or it would download each Python's wheel to make one."""
_PYTORCH_FOLDER = re.compile(r"[/_-](cpu|cu\d{2,3})(/simple)?/?$")


@dataclass(frozen=True)
class File:
    url: str
    sha256: str | None = None
    size: int | None = None
    uploaded: date | None = None
    yanked: bool = False
    requires_python: str | None = None
    has_metadata: bool = False

    @property
    def name(self) -> str:
        return file_name(self.url)

    @property
    def is_wheel(self) -> bool:
        return self.name.endswith(".whl")

    @cached_property
    def version(self) -> Version | None:
        """None for what is neither a wheel nor a source distribution."""
        try:
            return (parse_wheel_filename if self.is_wheel else parse_sdist_filename)(self.name)[1]
        except ValueError:
            return None

    @property
    def tags(self) -> frozenset[Tag]:
        return parse_wheel_filename(self.name)[3] if self.is_wheel and self.version else frozenset()

    @property
    def pythons(self) -> set[str]:
        """The series that it was compiled for."""
        found = (re.fullmatch(r"cp3(\d+)m?", tag.abi if tag.abi != "none" else tag.interpreter) for tag in self.tags)
        return {f"3.{match[1]}" for match in found if match}


def supported_tags(series: str) -> list[Tag]:
    """What a locked Python can install, best first."""
    major, minor = map(int, series.split("."))
    name = f"cp{major}{minor}"
    abi = name + ("m" if (major, minor) < (3, 8) else "")
    return [
        *cpython_tags((major, minor), [abi], PLATFORMS),
        *compatible_tags((major, minor), name, PLATFORMS),
    ]


def is_pytorchs(index: str) -> bool:
    """Whether it is one of PyTorch's indexes or a mirror of one, which are named for the CUDA of their builds."""
    address = urlsplit(as_url(index))
    return address.hostname == "download.pytorch.org" or _PYTORCH_FOLDER.search(address.path) is not None


def serves(index: str, package: str) -> bool:
    """Beyond torch's family, PyTorch's index holds only old copies of PyPI's packages."""
    return canonicalize_name(package) in TORCH_FAMILY or not is_pytorchs(index)


def wheels(index: str, package: str, *, yanked: bool = False) -> list[File]:
    """Empty where the index has no such package. Yanked files are left out unless asked for."""
    found = (file for file in files(index, package) if yanked or not file.yanked)
    return [file for file in found if any(tag.platform in ("any", *PLATFORMS) for tag in file.tags)]


def files(index: str, package: str) -> list[File]:
    """The times on PyTorch's index are those of the last copy of a file, not of its release, and so are dropped."""
    found = _page(index, package)
    return [replace(file, uploaded=None) for file in found] if is_pytorchs(index) else found


def _page(index: str, package: str) -> list[File]:
    """A page of the simple repository API."""
    page = f"{as_url(index).rstrip('/')}/{canonicalize_name(package)}/"
    if folder := local_path(page):
        if not folder.parent.is_dir():
            raise Unavailable(f"The index {folder.parent} is not a folder.", "Correct `index:`.")
        text = (folder / "index.html").read_text() if (folder / "index.html").exists() else ""
    else:
        response = _get(page, {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.5"})
        page = response.url
        if response.ok and "json" in response.headers.get("Content-Type", ""):
            return [_from_json(page, file) for file in response.json()["files"]]
        text = response.text if response.ok else ""
    return [_from_link(page, link) for link in _Links(text).found]


def _day(time: str | None) -> date | None:
    return date.fromisoformat(time[:10]) if time else None


def _from_json(page: str, file: dict[str, Any]) -> File:
    return File(
        urldefrag(urljoin(page, file["url"])).url,
        file.get("hashes", {}).get("sha256"),
        file.get("size"),
        _day(file.get("upload-time")),
        bool(file.get("yanked")),
        file.get("requires-python"),
        bool(file.get("core-metadata")),
    )


def _from_link(page: str, link: dict[str, str | None]) -> File:
    url, fragment = urldefrag(urljoin(page, link["href"]))
    return File(
        url,
        fragment.removeprefix("sha256=") if fragment.startswith("sha256=") else None,
        uploaded=_day(link.get("data-upload-time")),
        yanked="data-yanked" in link,
        requires_python=link.get("data-requires-python"),
        has_metadata=bool(link.get("data-core-metadata") or link.get("data-dist-info-metadata")),
    )


class _Links(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.found: list[dict[str, str | None]] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and dict(attrs).get("href"):
            self.found.append(dict(attrs))


def _get(url: str, headers: dict[str, str], *, stream: bool = False) -> "requests.Response":
    import requests
    from requests.adapters import HTTPAdapter, Retry

    try:
        with requests.Session() as session:
            session.mount(url, HTTPAdapter(max_retries=Retry(2, connect=1, backoff_factor=0.5)))
            response = session.get(url, headers=headers, timeout=(10, 60), stream=stream)
        # An index that is served from S3, as PyTorch's is, answers 403 for a package that it lacks.
        if response.status_code not in (403, 404):
            response.raise_for_status()
    except requests.RequestException as error:
        raise Unavailable(f"The index page {url} cannot be read ({type(error).__name__}).", CHECK_NETWORK) from error
    return response


def size_of(url: str) -> int | None:
    """For a file that its index lists without a size. Nothing of it is downloaded."""
    if path := local_path(url):
        return path.stat().st_size
    with _get(url, {"Accept-Encoding": "identity"}, stream=True) as response:
        return int(response.headers.get("Content-Length", 0)) or None if response.ok else None


def requires(wheel: File) -> list[Requirement]:
    """What a wheel's metadata requires, read without downloading the wheel."""
    stated = remembered(list[str], ["requires", wheel.url, wheel.sha256], lambda: _requires_dist(wheel))
    found = []
    for text in stated:
        with suppress(InvalidRequirement):
            found.append(Requirement(text))
    return found


def _requires_dist(wheel: File) -> list[str]:
    path = local_path(wheel.url)
    if wheel.has_metadata and not path and (response := _get(f"{wheel.url}.metadata", {})).ok:
        metadata = response.content
    else:
        try:
            with zipfile.ZipFile(path or io.BufferedReader(_Ranges(wheel), 2**17)) as archive:
                names = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
                metadata = archive.read(names[0])
        except (zipfile.BadZipFile, OSError, IndexError) as error:
            raise Unavailable(f"The metadata of {wheel.url} cannot be read: {error}.", CHECK_NETWORK) from error
    return list(map(str, message_from_bytes(metadata).get_all("Requires-Dist", [])))


class _Ranges(io.RawIOBase):
    """A file on a server, of which only the parts that are read are fetched."""

    def __init__(self, file: File) -> None:
        self._url, self._size, self._at = file.url, file.size or size_of(file.url) or 0, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        if (end := min(self._at + len(buffer), self._size)) <= self._at:
            return 0
        with _get(self._url, {"Range": f"bytes={self._at}-{end - 1}"}, stream=True) as response:
            if response.status_code != 206 and end - self._at < self._size:
                raise OSError("its server does not send parts of a file")
            count = len(content := response.content)
        buffer[:count], self._at = content, self._at + count
        return count


def stub_wheel(folder: Path, name: str, version: str, requires: Sequence[str] = ()) -> Path:
    """A wheel with no files, which stands for a package that is installed in another way."""
    stem = f"{name.replace('-', '_')}-{parse(version)}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata + "".join(f"Requires-Dist: {r}\n" for r in requires))
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "".join(f"{entry},,\n" for entry in wheel.namelist()))
    return path


class LocalIndex:
    """An index in a folder, which uv asks first. For a name that it holds, uv looks nowhere else."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._links: dict[str, dict[str, str]] = {}
        self._stubs = 0
        folder.mkdir()

    def link(self, name: str, files: Sequence[File]) -> None:
        """Offer files of another index."""
        self._add(name, {file.name: _anchor(file) for file in files})

    def stub(self, name: str, version: str, requires: Sequence[str] = ()) -> None:
        self._stubs += 1  # A new address each time, since uv remembers what it read at an old one.
        path = stub_wheel(self.folder / "_stubs" / str(self._stubs), name, version, requires)
        self._add(name, {path.name: _anchor(File(path.as_uri()))})

    def _add(self, name: str, links: dict[str, str]) -> None:
        if links:
            self._links.setdefault(name, {}).update(links)
            (self.folder / name).mkdir(exist_ok=True)
            (self.folder / name / "index.html").write_text("\n".join(self._links[name].values()))


def _anchor(file: File) -> str:
    attributes = {
        "href": f"{file.url}#sha256={file.sha256 or NO_HASH + digest(file.url)[:40]}",
        "data-requires-python": file.requires_python,
        "data-core-metadata": "true" if file.has_metadata else None,
        "data-yanked": "yanked" if file.yanked else None,
    }
    stated = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {stated}>{html.escape(file.name)}</a>"
