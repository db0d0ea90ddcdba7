"""Get the text of a report: a file, standard input, what `gh issue view` saves, a notebook, or a GitHub address."""

import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlencode, urlsplit

from repro.errors import BadInput, MachineFailure, ReproError
from repro.escapes import without_escapes
from repro.files import read_text

if TYPE_CHECKING:
    import requests

LARGEST_REPORT = 2**20
"""Sixteen times the longest text that GitHub takes in an issue."""
LARGEST_NOTEBOOK = 32 * 2**20
"""Most of a large notebook is its pictures."""
MOST_PAGES = 100
_ISSUE = re.compile(
    r"(?P<site>https?://[\w.:-]+)/(?P<repository>[\w.-]+/[\w.-]+)/(?:issues|pull)/(?P<number>\d+)(?:/[\w./-]*)?"
    r"(?:\?[^#]*)?(?:#(?:(?P<kind>issuecomment-|discussion_r|r|pullrequestreview-)(?P<comment>\d+)|.*))?"
)
_REPOSITORY = re.compile(
    r"(?P<site>https?://[\w.:-]+)/(?P<repository>[\w.-]+/[\w.-]+)(?:/issues|/labels/(?P<label>[^/?#]+))?/?"
)
_REPORT_FILES = (".md", ".markdown", ".txt", ".rst", ".json", ".ipynb", ".py", "")
_COMMENTS = {
    "issuecomment-": "issues/comments",
    "discussion_r": "pulls/comments",
    "r": "pulls/comments",
    "pullrequestreview-": "pulls/{number}/reviews",
}
_GITHUB = "https://github.com"
_SAVE_IT = "Save it with `gh issue view ADDRESS --json title,body,url,comments,createdAt > a.json`, and give that."


@dataclass(frozen=True)
class Source:
    text: str
    """In Markdown. Line numbers count in this text."""
    url: str | None = None
    comments: str = ""
    written: date | None = None
    script: "Source | None" = None
    """One that an agent wrote for it. It is a stranger's, as the report is."""

    @property
    def repository(self) -> str | None:
        issue = _ISSUE.fullmatch(self.url or "")
        return issue["repository"] if issue else None


Listed = tuple[str, Callable[[], Source]]
"""One report of several: its name, and what reads it. So one that cannot be read stops no other."""


def load_source(report: str, offline: bool = False) -> Source:
    address = _address(report, offline)
    return _checked(_fetch(address), report) if address else load_file(report)


def _address(report: str, offline: bool) -> str | None:
    if not re.match(r"https?://|(?:www\.)?github\.com/", report) or Path(report).exists():
        return None
    if offline:
        raise BadInput(f"Fetching {report} needs the network.", _SAVE_IT)
    return report if "://" in report else f"https://{report}"


def load_reports(typed: str, labels: Sequence[str] = (), offline: bool = False) -> Source | list[Listed]:
    """One report; or those of a folder, of a JSON list, or of a repository's open issues that have all the labels."""
    address, path = _address(typed, offline), Path(os.path.expanduser(typed))
    if address and (repository := _REPOSITORY.fullmatch(address)):
        return _issues_of(repository, labels)
    if labels:
        raise BadInput(f"--label needs a repository, and {typed} is none.", "Give https://github.com/OWNER/NAME.")
    if address:
        return load_source(typed)
    if path.is_dir():
        files = (one for one in path.iterdir() if one.suffix.lower() in _REPORT_FILES and one.name[0] != ".")
        return list_reports([os.path.join(typed, one.name) for one in sorted(files) if one.is_file()])
    text = read_text(os.path.expanduser(typed), LARGEST_NOTEBOOK)
    with suppress(ValueError, RecursionError):
        if re.match(r"\s*\[\s*[{\]]", text):
            return _issues_in(json.loads(text), typed)
    return _checked(_from_text(text, typed), typed)


def list_reports(names: Sequence[str], labels: Sequence[str] = (), offline: bool = False) -> list[Listed]:
    listed: list[Listed] = []
    for name in names:
        try:
            found: Source | ReproError | list[Listed] = load_reports(name, labels, offline)
        except ReproError as error:
            found = error
        listed += found if isinstance(found, list) else [(name, partial(_or_raise, found))]
    return listed


def _or_raise(found: Source | ReproError) -> Source:
    if isinstance(found, ReproError):
        raise found
    return found


def _issues_in(issues: list[Any], file: str) -> list[Listed]:
    if issues and not any(isinstance(issue, dict) and "body" in issue for issue in issues):
        raise BadInput(f"{file}: no issue has a body.", "Save them with `gh issue list --json number,title,body,url`.")
    return [_listed(issue, file, place) for place, issue in enumerate(issues, 1)]


def _listed(issue: Any, file: str, place: int) -> Listed:
    number = issue.get("number") if isinstance(issue, dict) else None
    name = f"{file}#{number}" if number else f"{file}[{place}]"
    return name, lambda: _checked(_from_json(issue, name), name)


def _issues_of(repository: re.Match[str], labels: Sequence[str]) -> list[Listed]:
    github = _GitHub(repository[0], *api_of(repository["site"]))
    labels = [*labels, *filter(None, [unquote(repository["label"] or "")])]
    query = urlencode({"state": "open", "per_page": 100} | ({"labels": ",".join(labels)} if labels else {}))
    issues = github.all_pages(f"{github.api}/repos/{repository['repository']}/issues?{query}")

    def load(issue: dict[str, Any], name: str) -> Source:
        first = issue.get("comments") and issue.get("comments_url")
        comments = github.all_pages(f"{first}?per_page=100") if first else []
        return _checked(_from_json(issue | {"comments": comments}, name), name)

    # GitHub lists pull requests among the issues.
    kept = (one for one in issues if isinstance(one, dict) and "pull_request" not in one)
    return [(name := f"{repository['repository']}#{one.get('number')}", partial(load, one, name)) for one in kept]


def load_file(file: str) -> Source:
    return _checked(_from_text(read_text(os.path.expanduser(file), LARGEST_NOTEBOOK), file), file)


def _checked(source: Source, report: str) -> Source:
    if not source.text.strip():
        raise BadInput(f"{report}: empty.", "Save the text of the report in it.")
    if len(source.text) + len(source.comments) > LARGEST_REPORT:
        raise BadInput(f"{report}: its text is longer than the limit of {LARGEST_REPORT // 2**20} MiB.")
    return replace(source, text=_clean(source.text), comments=_clean(source.comments))


def load_script(file: str) -> Source:
    """A Python file or a notebook, as a report that has nothing else."""
    text = read_text(os.path.expanduser(file), LARGEST_NOTEBOOK)
    return Source(_clean(_from_text(text, file).text if file.endswith(".ipynb") else fenced(text, "python")))


def _clean(text: str) -> str:
    return without_escapes(re.sub(r"\r\n?", "\n", text)).encode(errors="replace").decode().replace("\0", "")


def _from_text(text: str, name: str) -> Source:
    if name.endswith((".json", ".ipynb")) or re.match(r'\s*\{\s*"', text):
        try:
            return _from_json(json.loads(text), name)
        except (ValueError, RecursionError) as error:
            if name.endswith((".json", ".ipynb")):
                raise BadInput(f"{name}: not valid JSON: {error}.") from error
    if header := re.match(r"title:\t(.*)\n(?:[\w-]+:\t.*\n)+--\n", text):
        return Source(f"# {header[1]}" + "\n" * header[0].count("\n") + text[header.end() :])
    return Source(fenced(text, "python") if name.endswith(".py") else text)


def _from_json(document: Any, name: str) -> Source:
    try:
        if "cells" in document:
            return Source("\n\n".join(part for cell in document["cells"] for part in _cell(cell)))
        comments = document.get("comments")
        said = [comment["body"] or "" for comment in comments] if isinstance(comments, list) else []
        title = f"# {document['title']}\n\n" if document.get("title") else ""
        url = document.get("html_url") or document.get("url")
        created = document.get("createdAt") or document.get("created_at")
        written = date.fromisoformat(created[:10]) if created else None
        return Source(title + (document["body"] or ""), str(url) if url else None, "\n\n".join(said), written)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise BadInput(f"{name}: this JSON is neither an issue with a body nor a notebook.", _SAVE_IT) from error


def _cell(cell: dict[str, Any]) -> list[str]:
    source = "".join(cell["source"])
    if cell["cell_type"] != "code":
        return [source]
    outputs = [
        "\n".join(["Traceback (most recent call last):", f"{output['ename']}: {output['evalue']}"])
        if output["output_type"] == "error"
        else "".join(output.get("text") or output.get("data", {}).get("text/plain", ""))
        for output in cell.get("outputs", [])
    ]
    return [fenced(source, "ipython"), *(fenced(output, "output") for output in outputs if output)]


def fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{1,18}", code))])
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"


def api_of(site: str) -> tuple[str, str | None]:
    """The API that serves a site's issues, and the token for it.

    The token belongs to one server: that of GITHUB_API_URL, or else github.com. No other is given it.
    """
    named = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
    own = named.removesuffix("/api/v3") if named.endswith("/api/v3") else named.replace("://api.", "://", 1)
    own = os.environ.get("GITHUB_SERVER_URL") or (_GITHUB if own == named else own)
    site = re.sub(r"^https?://(?:www\.)?github\.com$", _GITHUB, site.lower())
    if site == own.rstrip("/").lower():
        return named, os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN")
    return site.replace("://", "://api.") if site == _GITHUB or site.endswith(".ghe.com") else f"{site}/api/v3", None


def _fetch(address: str) -> Source:
    if not (issue := _ISSUE.fullmatch(address)):
        raise BadInput(f"{address} is not the address of a GitHub issue.", "Save the report in a file, and give that.")
    github = _GitHub(address, *api_of(issue["site"]))
    repository = f"{github.api}/repos/{issue['repository']}"
    found, _ = github.get(f"{repository}/issues/{issue['number']}")
    if isinstance(found, dict):
        # Only a moved issue is redirected, and not its comments. The answer says where those are.
        if issue["comment"]:
            place = _COMMENTS[issue["kind"]].format(number=issue["number"])
            comment, _ = github.get(f"{found.get('repository_url') or repository}/{place}/{issue['comment']}")
            found |= {"body": _from_json(comment, address).text, "comments": [{"body": found.get("body")}]}
        elif found.get("comments"):
            first = found.get("comments_url") or f"{repository}/issues/{issue['number']}/comments"
            found["comments"] = github.all_pages(f"{first}?per_page=100")
        found["html_url"] = address
    return _from_json(found, address)


@dataclass
class _GitHub:
    address: str
    """The issue's, as the user gave it."""
    api: str
    token: str | None
    token_refused: bool = False

    def all_pages(self, url: str | None) -> list[Any]:
        found: list[Any] = []
        for _ in range(MOST_PAGES + 1):
            if url is None:
                return found
            page, url = self.get(url)
            found += page if isinstance(page, list) else [None]
        raise BadInput(f"{self.address}: more than {MOST_PAGES} pages.", "Save the report in a file.")

    def get(self, url: str) -> tuple[Any, str | None]:
        """The document, and the address of its next page."""
        import requests

        if urlsplit(url)[:2] != urlsplit(self.api)[:2]:
            raise BadInput(f"{self.address}: the answer of {self.api} leads to another server.", _SAVE_IT)
        try:
            response = self._ask(url)
            if response.status_code == 401 and self.token:
                # GitHub refuses an expired token even for a public issue.
                self.token, self.token_refused = None, True
                response = self._ask(url)
            self._check(response.status_code)
            response.raise_for_status()
            return response.json(), response.links.get("next", {}).get("url")
        except requests.RequestException as error:
            raise MachineFailure(f"{self.address} cannot be fetched ({type(error).__name__}).", _SAVE_IT) from error

    def _ask(self, url: str) -> "requests.Response":
        import requests

        headers = {"Accept": "application/vnd.github+json"}
        with requests.Session() as session:
            # The proxies and certificates of the environment are used. Its ~/.netrc would replace the token.
            settings = session.merge_environment_settings(url, {}, None, None, None)
            session.trust_env = False
            headers |= {"Authorization": f"Bearer {self.token}"} if self.token else {}
            return session.get(url, headers=headers, timeout=(15, 60), **settings)

    def _check(self, status: int) -> None:
        if status not in (401, 403, 404, 410, 429):
            return
        if self.token_refused:
            raise BadInput(
                f"{self.address}: GitHub refused the token (HTTP 401), and does not show the issue without one.",
                "The token in GH_TOKEN or GITHUB_TOKEN is wrong or has expired. Renew it.",
            )
        is_public = self.api == "https://api.github.com" and "GITHUB_API_URL" not in os.environ
        sign_in = "set GH_TOKEN" if is_public else f"set GH_TOKEN, with GITHUB_API_URL={self.api}"
        if status in (403, 429):
            raise MachineFailure(
                f"{self.address}: GitHub refused the request, or limits its rate.", f"Wait, or {sign_in}."
            )
        problem = "this server needs a token" if status == 401 else "there is no such issue, or it is private"
        raise BadInput(f"{self.address}: {problem} (HTTP {status}).", f"Check the address, or {sign_in}.")
