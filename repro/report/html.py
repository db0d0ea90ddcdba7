"""Jinja, set up once for every page, and the links that a page may have. Values are escaped."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from repro.model.units import show_bytes
from repro.report import figures, words

_WEB_ADDRESS = re.compile(r"https?://[^\s/\\<>\"][^\s\\<>\"]*", re.IGNORECASE)


def web_address(text: str | None) -> str | None:
    """`text`, if it is an http(s) address. Nothing else from a user may become a link."""
    return text if text and text.isprintable() and _WEB_ADDRESS.fullmatch(text) else None


def prose(text: str) -> Markup:
    """Escaped, with what stands in backticks set as code."""
    pieces = re.split(f"({words.CODE})", text)
    return Markup().join(
        Markup("<code>{}</code>").format(piece[1:-1]) if index % 2 else piece for index, piece in enumerate(pieces)
    )


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("repro.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        number=figures.number,
        quantity=figures.quantity,
        percent=figures.percent,
        counted=figures.count,
        bytes=show_bytes,
        clip=words.clip,
        prose=prose,
        web_address=web_address,
    )
    environment.globals.update(figures=figures, words=words)
    return environment


def render(template: str, /, **context: Any) -> str:
    """A file of templates/, filled in."""
    return _environment().get_template(template).render(context)


Link = Callable[[str], str | None]
"""From a path relative to the run, to its address; None if the file is absent."""

_RUNS_IN_A_BROWSER = {
    *(".html", ".htm", ".shtml", ".shtm", ".ehtml", ".xhtml", ".xhtm", ".xht", ".mht", ".mhtml", ".eml"),
    *(".svg", ".svgz", ".xml", ".xsl", ".xslt", ".xbl", ".rss", ".atom", ".rdf"),
}


def relative(path: str) -> str:
    """For a page that lies in the run's folder."""
    return quote(path, errors="replace")


@dataclass(frozen=True)
class LinkedFile:
    path: str
    name: str
    address: str | None
    """None if the file is there but must not be linked."""


def run_file(link: Link, path: str | None) -> LinkedFile | None:
    """None if the file is absent.

    From a page on disk, browsers ignore `download` and open the file. So one that would run as a page is linked
    only at a web address, where the publisher has stored it as an attachment.
    """
    address = link(path) if path else None
    if path is None or address is None:
        return None
    name = PurePosixPath(path).name
    runs = "." + name.lower().rstrip(". ").rpartition(".")[2] in _RUNS_IN_A_BROWSER
    return LinkedFile(path, name, None if runs and not web_address(address) else address)
