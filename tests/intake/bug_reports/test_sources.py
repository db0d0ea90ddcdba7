"""Each form in which a report may come."""

import io
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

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
    """A server with one issue, and the Authorization header of each request to it."""
    tokens = []
    pages = {"7": {"title": TITLE, "body": "See below.", "comments": 1}, "7/comments": [{"body": BODY}]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            tokens.append(self.headers["Authorization"])
            page = pages.get(self.path.partition("?")[0].removeprefix("/api/v3").removeprefix("/repos/a/b/issues/"))
            self.send_response(200 if page else 404)
            self.end_headers()
            self.wfile.write(json.dumps(page).encode())

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("GH_TOKEN", "made-up")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("GITHUB_API_URL", address)
        yield address, tokens
        server.shutdown()


def test_an_issue_is_fetched_with_the_token(repro, github):
    assert understood(repro, "https://github.com/a/b/issues/7") == WANTED
    assert set(github[1]) == {"Bearer made-up"}


def test_another_host_is_not_given_the_token(repro, github):
    address, tokens = github
    assert understood(repro, f"{address}/a/b/issues/7") == WANTED
    assert set(tokens) == {None}


def test_a_missing_issue_and_another_address_are_refused(repro, github):
    assert "no such issue" in repro("verify", f"{github[0]}/a/b/issues/8", code=2)["error"]
    assert "not the address of a GitHub issue" in repro("verify", f"{github[0]}/a/b", code=2)["error"]
