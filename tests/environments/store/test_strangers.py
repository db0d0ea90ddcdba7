"""A stranger's run has its own builds, and none of the user's credentials."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from repro.environments.building import tree_builds, wheels
from repro.environments.projects import git
from repro.environments.store import downloads, strangers
from repro.errors import Unavailable
from repro.model.lock import LockedSource
from repro.model.plan import Plan, PlannedScenario, Program
from repro.model.run import Run


def run_of(script):
    scenario = PlannedScenario(name="s", program=Program(files={"a.py": script * 64}), family=1, rounds=1)
    return Run(Plan(run="theirs", created="", tool="", command="", environments={}, scenarios=[scenario]))


def test_a_build_serves_only_the_same_strangers_files():
    def keys():
        source = LockedSource.model_construct(commit="c", build_wheels=[])
        return tree_builds.cache_entry("c"), wheels.build_inputs(source)[0]

    found = [keys()]
    for script in "aab":
        with strangers.kept_apart(run_of(script)):
            found.append(keys())
    assert found[1] == found[2] and len({key for pair in found for key in pair}) == 6
    assert keys() == found[0]


def test_git_gets_no_credentials_and_no_local_repository(monkeypatch):
    monkeypatch.setenv("GIT_ASKPASS", "mine")
    with strangers.kept_apart(run_of("a")):
        given = git.variables()
    assert (given["GIT_ASKPASS"], given["HOME"], given["GIT_ALLOW_PROTOCOL"]) == ("", "/dev/null", "http:https")


class Index(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"a wheel")

    def log_message(self, *arguments):
        pass


@pytest.mark.slow
def test_a_download_that_takes_credentials_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("REPRO_CACHE", str(tmp_path))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    sha256 = hashlib.sha256(b"a wheel").hexdigest()
    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.whl"
        assert b"".join(downloads.read_url(url)) and not strangers.is_private(sha256)
        (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password made-up")
        with strangers.kept_apart(run_of("a")), pytest.raises(Unavailable):
            list(downloads.read_url(url))
        assert b"".join(downloads.read_url(url)) and strangers.is_private(sha256)
        server.shutdown()
