import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from repro.cancellation import map_in_threads
from repro.environments.store import downloads
from repro.errors import Unavailable
from repro.files import write_whole
from repro.model.lock import PipPackage
from repro.progress import SILENT, Progress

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


def test_a_large_download_is_announced_and_does_not_outlast_a_cancellation(own_cache):
    notes = []

    class Noting(Progress):
        note = notes.append

    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/a.whl"
        package = PipPackage(name="large", version="1", url=url, sha256="0" * 64, size=3 * 2**30)
        connections = []

        def stop():
            connections.append(silent.accept()[0])
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            map_in_threads(lambda work: work(), [lambda: downloads.fetch([package], Noting()), stop], 2)
        with connections[0] as waiting:
            assert waiting.recv(4096).startswith(b"GET")
            waiting.setblocking(False)
            with pytest.raises(BlockingIOError):  # The request has neither ended nor timed out.
                waiting.recv(1)
    assert len(notes) == 1
    assert "large 1 (3" in notes[0]


def test_a_file_that_is_measured_is_not_fetched_again(served):
    package, _ = served
    assert downloads.measure(package.url) == (package.sha256, package.size)
    assert downloads.fetch([package], SILENT, offline=True)[0].read_bytes() == BODY
