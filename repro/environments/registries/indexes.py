"""List the files that a Python package index holds, and its wheels for Linux x86-64."""

import re
from dataclasses import dataclass
from datetime import date
from html.parser import HTMLParser
from typing import TYPE_CHECKING, Any
from urllib.parse import urldefrag, urljoin, urlsplit

from packaging import tags
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from repro.environments.store.downloads import CHECK_NETWORK, as_url, file_name, local_path
from repro.errors import Unavailable

if TYPE_CHECKING:
    import requests

PYPI = "https://pypi.org/simple"
_ALIASES = {17: "manylinux2014_x86_64", 12: "manylinux2010_x86_64", 5: "manylinux1_x86_64"}
PLATFORMS = [
    *(name for minor in range(28, 4, -1) for name in (f"manylinux_2_{minor}_x86_64", _ALIASES.get(minor)) if name),
    "linux_x86_64",
]
TORCH_FAMILY = (
    *("torch", "torchvision", "torchaudio", "torchtext", "torchdata", "torchcodec", "torchao", "torchrec"),
    *("torch-tensorrt", "fbgemm-gpu", "xformers", "triton", "pytorch-triton", "torchtriton"),
)
"""What is built anew for each CUDA. The rest of PyTorch's index is old copies of PyPI's packages."""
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

    @property
    def version(self) -> Version | None:
        """None for what is neither a wheel nor a source distribution."""
        try:
            return (parse_wheel_filename if self.is_wheel else parse_sdist_filename)(self.name)[1]
        except ValueError:
            return None


@dataclass(frozen=True)
class Wheel:
    version: Version
    tags: frozenset[tags.Tag]
    uploaded: date | None = None
    yanked: bool = False

    @property
    def pythons(self) -> set[str]:
        """The series that it was compiled for."""
        found = (re.fullmatch(r"cp3(\d+)m?", tag.abi if tag.abi != "none" else tag.interpreter) for tag in self.tags)
        return {f"3.{match[1]}" for match in found if match}


def supported_tags(series: str) -> list[tags.Tag]:
    """What a locked Python can install, best first."""
    major, minor = map(int, series.split("."))
    name = f"cp{major}{minor}"
    abi = name + ("m" if (major, minor) < (3, 8) else "")
    return [
        *tags.cpython_tags((major, minor), [abi], PLATFORMS),
        *tags.compatible_tags((major, minor), name, PLATFORMS),
    ]


def is_pytorchs(index: str) -> bool:
    """Whether it is one of PyTorch's indexes or a mirror of one, which are named for the CUDA of their builds."""
    address = urlsplit(as_url(index))
    return address.hostname == "download.pytorch.org" or _PYTORCH_FOLDER.search(address.path) is not None


def serves(index: str, package: str) -> bool:
    return canonicalize_name(package) in TORCH_FAMILY or not is_pytorchs(index)


def wheels(index: str, package: str, *, yanked: bool = False) -> list[Wheel]:
    """Empty where the index has no such package. Yanked files are left out unless asked for."""
    found = []
    for file in files(index, package):
        try:
            _, version, _, wheel_tags = parse_wheel_filename(file.name)
        except (InvalidWheelFilename, InvalidVersion):
            continue
        if (yanked or not file.yanked) and any(tag.platform in ("any", *PLATFORMS) for tag in wheel_tags):
            found.append(Wheel(version, wheel_tags, file.uploaded, file.yanked))
    return found


def files(index: str, package: str) -> list[File]:
    """A page of the simple repository API."""
    page = f"{as_url(index).rstrip('/')}/{canonicalize_name(package)}/"
    if folder := local_path(page):
        if not folder.parent.is_dir():
            raise Unavailable(f"The index {folder.parent} is not a folder.", "Correct `index:`.")
        text = (folder / "index.html").read_text() if (folder / "index.html").exists() else ""
    else:
        response = _get(page)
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


def _get(page: str) -> "requests.Response":
    import requests
    from requests.adapters import HTTPAdapter, Retry

    accept = "application/vnd.pypi.simple.v1+json, text/html;q=0.5"
    try:
        with requests.Session() as session:
            session.mount(page, HTTPAdapter(max_retries=Retry(2, backoff_factor=0.5)))
            response = session.get(page, headers={"Accept": accept}, timeout=(15, 60))
        # An index that is served from S3, as PyTorch's is, answers 403 for a package that it lacks.
        if response.status_code not in (403, 404):
            response.raise_for_status()
    except requests.RequestException as error:
        raise Unavailable(f"The index page {page} cannot be read ({type(error).__name__}).", CHECK_NETWORK) from error
    return response
