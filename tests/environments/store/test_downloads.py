import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from repro.environments.store import downloads
from repro.errors import Unavailable
from repro.files import write_whole
from repro.model.lock import PipPackage
from repro.progress import SILENT

BODY = bytes(range(256)) * 100


@pytest.fixture
def served(own_cache, monkeypatch):
    """A package, and the list of answers that its server will give, in order; after those, the right one."""
    monkeypatch.setattr(downloads, "FIRST_PAUSE_SECONDS", 0)
    answers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answers.pop(0) if answers else (200, BODY)
            self.send_response(status)
            self.send_header("Content-Length", str(max(len(BODY), len(body))))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.whl"
        yield (
            PipPackage(name="a", version="1", url=url, sha256=hashlib.sha256(BODY).hexdigest(), size=len(BODY)),
            answers,
        )
        server.shutdown()


def test_a_cut_a_wrong_and_a_busy_answer_are_tried_again(served):
    package, answers = served
    answers += [(200, BODY[:1000]), (200, BODY[::-1]), (503, b"")]
    assert downloads.fetch([package], SILENT)[0].read_bytes() == BODY
    assert not answers


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((200, BODY[:1000]), "could not be fetched whole"),
        ((200, BODY[::-1]), "and the lock says"),
        ((200, BODY * 2), "is larger than"),
        ((404, b""), "answered 404"),
    ],
    ids=["cut", "wrong", "endless", "gone"],
)
def test_a_download_that_keeps_failing_leaves_nothing(served, own_cache, answer, words):
    package, answers = served
    answers += [answer] * downloads.ATTEMPTS
    with pytest.raises(Unavailable, match=words):
        downloads.fetch([package], SILENT)
    assert not list(own_cache.rglob(package.sha256))


def test_offline_takes_a_file_that_was_put_in_the_cache_only_if_it_is_right(served):
    package, _ = served
    path = downloads.download_path(package.sha256)
    write_whole(path, BODY)
    assert downloads.fetch([package], SILENT, offline=True) == [path]
    write_whole(path, BODY[:-1])
    with pytest.raises(Unavailable, match="offline"):
        downloads.fetch([package], SILENT, offline=True)
    assert downloads.fetch([package], SILENT)[0].read_bytes() == BODY
