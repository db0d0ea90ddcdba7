"""`verify` on many reports, and on a script that an agent wrote."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

import repro as package
from repro.environments.registries import channels
from repro.errors import BadInput
from repro.progress import Progress
from repro.runs.folder import RunFolder
from tests.support.demo import BROKEN, MENDED, PROSE, publish_demo
from tests.support.webhook import serving

pytestmark = pytest.mark.slow
CONDA_FORGE = channels.DEFAULT_CHANNEL
HERE = {"backend": "local", "trust": True, "rounds": 3}


@pytest.fixture(autouse=True)
def issues(tmp_path, tmp_path_factory, monkeypatch):
    publish_demo(tmp_path_factory.getbasetemp() / "demo", monkeypatch)
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "issues").mkdir()
    for name, text in {"1.md": MENDED, "2.md": PROSE, "3.md": BROKEN, "4.json": "{", "shot.png": "\0"}.items():
        (folder / name).write_text(text)
    return folder


class StopAtSecond(Progress):
    def note(self, message):
        if message.startswith("[2/2] issues/3.md"):
            raise KeyboardInterrupt


def test_a_folder_is_interrupted_resumed_and_ends_as_one_table(repro, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        package.verify("issues", progress=StopAtSecond(), **HERE)
    (first,) = tmp_path.glob("reports/*/runs/*")
    trials = RunFolder(first).read().trials

    document = repro("verify", "issues", "--backend=local", "--trust", "--rounds=3", "--resume")

    rows = document["reports"]
    assert [(row["source"], row["verdict"], row["status"], row["fixed_in"]) for row in rows] == [
        ("issues/1.md", "reproduced", "fixed", "1.3.0"),
        ("issues/2.md", "not_run", "not_run", None),
        ("issues/3.md", "reproduced", "still_happens", None),
        ("issues/4.json", "not_run", "not_run", None),
    ]
    assert rows[2]["newest"] == {"version": "1.4.0", "state": "bad"}
    assert "no Python code" in rows[1]["reason"]
    assert RunFolder(first).read().trials == trials
    folder = first.parent.parent
    page, table = (folder / "index.html").read_text(), (folder / "summary.md").read_text()
    assert "<b>" not in page + table
    assert "Since demo 1.3.0" in table
    for link in (row[key] for row in rows[::2] for key in ("report", "comment")):
        assert (folder / link).is_file()
        assert f'href="{link}"' in page
        assert f"]({link})" in table
    with pytest.raises(BadInput, match="already holds a backlog"):
        package.verify("issues", out=folder, **HERE)


def test_the_list_of_gh_is_a_backlog_even_with_one_sound_issue(repro, tmp_path):
    listed = [{"number": 7, "title": "Odd", "body": MENDED}, {"number": 8, "body": None}, 9]
    (tmp_path / "list.json").write_text(json.dumps(listed), encoding="utf-16")
    rows = repro("verify", "list.json", "--dry-run")["reports"]
    assert [(row["source"], row["verdict"], row["bad"]) for row in rows] == [
        ("list.json#7", None, "1.0.0"),
        ("list.json#8", "not_run", None),
        ("list.json[3]", "not_run", None),
    ]
    assert repro("verify", "issues/1.md", "gone.md", "--dry-run")["reports"][1]["verdict"] == "not_run"


def test_a_repositorys_issues_are_listed_by_label_and_only_read(repro, monkeypatch):
    asked = []

    class GitHub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            pages = {
                "/api/v3/repos/o/demo/issues": [{"number": 1, "body": MENDED}, {"number": 2, "pull_request": {}}],
                "/more": [{"number": 3, "body": "See below.", "comments": 1, "comments_url": f"{site}/comments"}],
                "/comments": [{"body": BROKEN}],
            }
            self.send_response(200)
            if "labels" in self.path:
                self.send_header("Link", f'<{site}/more>; rel="next"')
            self.end_headers()
            self.wfile.write(json.dumps(pages[urlsplit(self.path).path]).encode())

    with serving(ThreadingHTTPServer(("127.0.0.1", 0), GitHub)) as server:
        site = f"http://127.0.0.1:{server.server_port}"
        rows = repro("verify", f"{site}/o/demo", "--label", "module: nn", "--label", "bug", "--dry-run")["reports"]
    assert [(row["source"], row["bad"]) for row in rows] == [("o/demo#1", "1.0.0"), ("o/demo#3", "1.0.0")]
    assert parse_qs(urlsplit(asked[0]).query)["labels"] == ["module: nn,bug"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [({"backend": "local"}, "no sandbox"), ({"bad": "1.0"}, "one report"), ({"label": "x"}, "--label")],
)
def test_what_holds_for_every_report_is_refused_once(tmp_path, flags, said):
    with pytest.raises(BadInput, match=said):
        package.verify("issues", **flags)
    assert not (tmp_path / "reports").exists()


def test_an_agents_script_is_labelled_and_allows_nothing(tmp_path):
    (tmp_path / "draft.py").write_text(
        "import os, demo\nos.path.exists('notes.txt') and open('notes.txt')\ndemo.mended()\n"
    )
    (tmp_path / "notes.txt").write_text("mine")
    result = package.verify("issues/2.md", agent_script="draft.py", **HERE)
    assert (result.verdict, result.document()["script_by"]) == ("reproduced", "agent")
    for file in (result.report, result.comment):
        assert "an agent wrote it" in file.read_text()
    (scenario,) = RunFolder(result.folder).read_plan().scenarios
    assert (scenario.verification.vouched_for, list(scenario.program.files)) == ([], ["reported.py"])


@pytest.mark.docker
@pytest.mark.registry
def test_reports_in_containers_run_side_by_side_unless_they_are_timed(issues, monkeypatch):
    monkeypatch.setattr("repro.api.backlog._at_once", lambda machine: 2)
    monkeypatch.setattr(channels, "DEFAULT_CHANNEL", CONDA_FORGE)
    monkeypatch.setenv("REPRO_CACHE", str(issues.parent / "cache"))  # The shared one has locks of the fake channel.
    (issues / "0.md").write_text(MENDED.replace("It fails", "It works with demo 1.3.0. It fails"))
    started, both = [], threading.Barrier(2, timeout=60)

    class Meeting(Progress):
        def note(self, message):
            if message.startswith("["):
                started.append(message.split()[-1])
            if message.startswith(("[1/", "[2/")):
                both.wait()

    rows = package.verify("issues", backend="docker", rounds=3, progress=Meeting()).reports
    assert (sorted(started[:2]), started[2:]) == (["issues/1.md", "issues/3.md"], ["issues/0.md"])
    assert [(row.status, row.fixed_in) for row in rows[1:4:2]] == [("fixed", "1.3.0"), ("still_happens", None)]


def test_a_report_with_no_version_is_followed_from_its_stand_in_to_the_fix(issues, monkeypatch):
    monkeypatch.setattr("repro.planning.report_environments.YEARS_BACK", (0.3,))
    (issues / "1.md").write_text(MENDED.replace(" with demo 1.0.0", ""))
    (row,) = package.verify([issues / "1.md"], **HERE).reports
    assert (row.bad, row.status, row.fixed_in) == ("1.0.0", "fixed", "1.3.0")
