"""Each form in which a report may come."""

import io
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from repro.intake.bug_reports.sources import api_of, load_source

TITLE, BODY = "Crash from torch 2.0.0 to 2.1.0", "```python\r\nimport torch\r\nprint(1)\r\n```"


def understood(repro, source):
    found = repro("verify", source, "--dry-run")
    return found["good"], found["bad"], found["symptom"], found["script"]


WANTED = ("2.0.0", "2.1.0", "failure", "import torch\nprint(1)\n")
NOTEBOOK = {
    "cells": [
        {"cell_type": "markdown", "source": ["# From torch 2.0.0 to 2.1.0"]},
        {
            "cell_type": "code",
            "source": ["import torch\n", "print(1)"],
            "outputs": [{"output_type": "error", "ename": "KeyError", "evalue": "1", "traceback": []}],
        },
    ]
}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("issue.json", json.dumps({"title": TITLE, "body": BODY, "comments": []})),
        ("issue.json", json.dumps({"title": TITLE, "body": "See below.", "comments": [{"body": BODY}]})),
        ("issue.txt", f"title:\t{TITLE}\nstate:\tOPEN\n--\n{BODY}"),
        ("bug.ipynb", json.dumps(NOTEBOOK)),
    ],
)
def test_a_saved_issue_or_notebook_is_read(repro, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert understood(repro, tmp_path / name) == WANTED


def test_standard_input_is_read(repro, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{TITLE}\n{BODY}".encode())))
    assert understood(repro, "-") == WANTED


@pytest.mark.parametrize(("text", "problem"), [("{", "not valid JSON"), ("[1]", "neither"), ('{"body": ""}', "empty")])
def test_other_json_is_refused(repro, tmp_path, text, problem):
    (tmp_path / "issue.json").write_text(text)
    assert problem in repro("verify", tmp_path / "issue.json", "--dry-run", code=2)["error"]


@pytest.fixture
def github(monkeypatch):
    """A server with one issue. It keeps the Authorization header of each request."""
    mock = SimpleNamespace(tokens=[], headers={}, private=False)
    mock.pages = {
        "a/b/issues/7": {"title": TITLE, "body": "See below.", "comments": 1},
        "a/b/issues/7/comments": [{"body": BODY}],
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            token = self.headers["Authorization"]
            mock.tokens.append(token)
            path = self.path.removeprefix("/api/v3/repos/").removesuffix("?per_page=100")
            page, headers = mock.pages.get(path) if token or not mock.private else None, mock.headers.get(path, {})
            status = 301 if "Location" in headers else 200 if page else 404
            self.send_response(401 if token == "Bearer expired" else status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(page).encode())

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("GH_TOKEN", "made-up")
    monkeypatch.delenv("GITHUB_SERVER_URL", raising=False)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        mock.site = f"http://127.0.0.1:{server.server_port}"
        mock.repos, mock.issue = f"{mock.site}/api/v3/repos", f"{mock.site}/a/b/issues/7"
        monkeypatch.setenv("GITHUB_API_URL", f"{mock.site}/api/v3")
        yield mock
        server.shutdown()


@pytest.fixture
def netrc(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password made-up-too\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))


def test_an_issue_is_fetched_with_the_token(repro, github, netrc):
    assert understood(repro, github.issue) == WANTED
    assert set(github.tokens) == {"Bearer made-up"}


def test_another_host_is_given_no_token_and_no_password(repro, github, netrc, monkeypatch):
    monkeypatch.delenv("GITHUB_API_URL")
    assert understood(repro, github.issue) == WANTED
    assert set(github.tokens) == {None}


@pytest.mark.parametrize(
    ("named", "site", "api", "has_token"),
    [
        ("", "https://www.github.com", "https://api.github.com", True),
        ("", "https://firm.ghe.com", "https://api.firm.ghe.com", False),
        ("https://api.firm.ghe.com", "https://firm.ghe.com", "https://api.firm.ghe.com", True),
        ("https://git.example/api/v3", "https://git.example", "https://git.example/api/v3", True),
        ("https://git.example/api/v3", "https://github.com", "https://api.github.com", False),
        ("https://proxy.example", "https://github.com", "https://proxy.example", True),
    ],
)
def test_each_site_has_its_own_api_and_one_has_the_token(monkeypatch, named, site, api, has_token):
    monkeypatch.setenv("GH_TOKEN", "made-up")
    monkeypatch.setenv("GITHUB_API_URL", named)
    monkeypatch.delenv("GITHUB_SERVER_URL", raising=False)
    assert api_of(site) == (api, "made-up" if has_token else None)


def test_the_comments_of_a_moved_issue_are_at_its_new_address(repro, github, netrc):
    github.headers["old/b/issues/1"] = {"Location": f"{github.repos}/a/b/issues/7"}
    github.pages["a/b/issues/7"]["comments_url"] = f"{github.repos}/a/b/issues/7/comments"
    assert understood(repro, f"{github.site}/old/b/issues/1") == WANTED
    assert set(github.tokens) == {"Bearer made-up"}


def test_an_expired_token_does_not_hide_a_public_issue_and_is_named_for_a_private_one(repro, github, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "expired")
    assert understood(repro, github.issue) == WANTED
    github.private = True
    assert "refused the token" in repro("verify", github.issue, code=2)["error"]


def test_every_page_of_comments_is_read(github):
    github.headers["a/b/issues/7/comments"] = {"Link": f'<{github.repos}/more>; rel="next"'}
    github.pages["more"] = [{"body": "The last."}]
    assert load_source(github.issue).comments.endswith("```\n\nThe last.")


def test_an_answer_cannot_lead_to_another_server(repro, github):
    github.pages["a/b/issues/7"]["comments_url"] = github.repos.replace("127.0.0.1", "localhost")
    assert "another server" in repro("verify", github.issue, code=2)["error"]
    assert len(github.tokens) == 1


@pytest.mark.parametrize(
    ("end", "place"),
    [
        ("/files", "issues/7"),
        ("#issuecomment-5", "issues/comments/5"),
        ("#discussion_r5", "pulls/comments/5"),
        ("/files/a1b2#r5", "pulls/comments/5"),
        ("?w=1#pullrequestreview-5", "pulls/7/reviews/5"),
    ],
)
def test_an_address_may_name_a_tab_or_a_comment(github, end, place):
    github.pages.setdefault(f"a/b/{place}", {})["body"] = "This one."
    assert load_source(f"{github.site}/a/b/pull/7{end}").text.endswith("This one.")


def test_a_missing_issue_and_another_address_are_refused(repro, github):
    assert "no such issue" in repro("verify", f"{github.site}/a/b/issues/8", code=2)["error"]
    assert "not the address of a GitHub issue" in repro("verify", f"{github.site}/a/b/wiki", code=2)["error"]
