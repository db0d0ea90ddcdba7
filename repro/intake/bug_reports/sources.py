"""Get the text of a report: a file, standard input, what `gh issue view` saves, a notebook, or a GitHub address."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repro.errors import BadInput, MachineFailure
from repro.escapes import without_escapes
from repro.files import read_text
from repro.intake.bug_reports.bug_report import LARGEST_REPORT

LARGEST_NOTEBOOK = 32 * 2**20
"""Most of a large notebook is its pictures."""
_ISSUE = re.compile(
    r"(?P<site>https?://[\w.:-]+)/(?P<repository>[\w.-]+/[\w.-]+)/(?:issues|pull)/(?P<number>\d+)/?(?:\?[^#]*)?"
    r"(?:#issuecomment-(?P<comment>\d+)|#.*)?"
)
_SAVE_IT = "Save the report with `gh issue view ADDRESS --json title,body,url,comments > report.json`, and give that."


@dataclass(frozen=True)
class Source:
    text: str
    """In Markdown. Line numbers count in this text."""
    url: str | None = None
    comments: str = ""

    @property
    def repository(self) -> str | None:
        issue = _ISSUE.fullmatch(self.url or "")
        return issue["repository"] if issue else None


def load_source(report: str, offline: bool = False) -> Source:
    if re.match(r"https?://|(?:www\.)?github\.com/", report) and not Path(report).exists():
        if offline:
            raise BadInput(f"Fetching {report} needs the network.", _SAVE_IT)
        source = _fetch(report if "://" in report else f"https://{report}")
    else:
        source = _from_text(read_text(os.path.expanduser(report), LARGEST_NOTEBOOK), report)
    if not source.text.strip():
        raise BadInput(f"{report}: empty.", "Save the text of the report in it.")
    if len(source.text) + len(source.comments) > LARGEST_REPORT:
        raise BadInput(f"{report}: its text is longer than the limit of {LARGEST_REPORT // 2**20} MiB.")
    return Source(_clean(source.text), source.url, _clean(source.comments))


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
        said = [comment["body"] for comment in comments] if isinstance(comments, list) else []
        title = f"# {document['title']}\n\n" if document.get("title") else ""
        url = document.get("html_url") or document.get("url")
        return Source(title + (document["body"] or ""), str(url) if url else None, "\n\n".join(said))
    except (LookupError, TypeError, AttributeError) as error:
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


def _fetch(address: str) -> Source:
    if not (issue := _ISSUE.fullmatch(address)):
        raise BadInput(f"{address} is not the address of a GitHub issue.", "Save the report in a file, and give that.")
    # The token is for github.com, or for the server that GITHUB_API_URL names. Any other host gets none.
    known = os.environ.get("GITHUB_API_URL", "https://api.github.com").rstrip("/")
    is_known = issue["site"] in ("https://github.com", "https://www.github.com", os.environ.get("GITHUB_SERVER_URL"))
    token = (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN")) if is_known else None
    issues = f"{known if is_known else issue['site'] + '/api/v3'}/repos/{issue['repository']}/issues"
    found = _get(f"{issues}/{issue['number']}", token, address)
    if isinstance(found, dict):
        if issue["comment"]:
            comment = _get(f"{issues}/comments/{issue['comment']}", token, address)
            found |= {"body": _from_json(comment, address).text, "comments": [{"body": found.get("body") or ""}]}
        elif found.get("comments"):
            found["comments"] = _get(f"{issues}/{issue['number']}/comments?per_page=100", token, address)
        found["html_url"] = address
    return _from_json(found, address)


def _get(url: str, token: str | None, address: str) -> Any:
    import requests

    headers = {"Accept": "application/vnd.github+json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    try:
        response = requests.get(url, headers=headers, timeout=(15, 60))
        if response.status_code in (401, 404, 410):
            reason = f"{address}: there is no such issue, or it is private (HTTP {response.status_code})."
            raise BadInput(reason, "Check the address. For a private repository, set GH_TOKEN.")
        if response.status_code in (403, 429):
            raise MachineFailure(
                f"{address}: GitHub refused the request, or limits its rate.", "Set GH_TOKEN, or wait."
            )
        response.raise_for_status()
        return response.json()
    except requests.RequestException as error:
        raise MachineFailure(f"{address} cannot be fetched ({type(error).__name__}).", _SAVE_IT) from error
