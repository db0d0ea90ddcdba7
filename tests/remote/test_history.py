import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest

from repro.cli.main import main
from repro.model.history import History
from repro.model.manifest import Manifest
from repro.remote import catalog
from repro.remote.publish import publish
from repro.remote.store import Store
from tests.support import s3
from tests.support.sharing import entry, fetch, finished_run, links_in, outcome

pytestmark = pytest.mark.s3


def listed(address):
    return re.findall(r'<tr id="run-([^"]+)"', Store(address).get("index.html").decode())


def test_runs_from_several_cards_merge_and_each_opens(tmp_path, address, capsys):
    publish(finished_run(tmp_path, gpu="GTX 1650"), address)
    publish(finished_run(tmp_path, "run-2", day=1, gpu="RTX 2080", ratio=0.5), address)

    assert main(["history", address, "--json"]) == 0

    document = json.loads(capsys.readouterr().out)
    verdicts = {point["machine"]: point["verdict"] for point in document["claims"][0]["points"]}
    assert verdicts == {"GTX 1650": "reproduced", "RTX 2080": "not_reproduced"}
    pages = {fetch(link).text for link in links_in(fetch(document["url"]).text)}
    assert sorted("GTX 1650" in page for page in pages) == [False, True]


def test_a_publisher_that_writes_a_stale_index_last_loses_no_run(tmp_path, address, monkeypatch):
    slow, quick = finished_run(tmp_path), finished_run(tmp_path, "run-2", day=1)
    stalled, overtaken = threading.Event(), threading.Event()

    def stall_the_first_index(method, path):
        if method == "PUT" and path.endswith(f"{address.rpartition('/')[2]}/index.html") and not stalled.is_set():
            stalled.set()
            overtaken.wait(50)

    with s3.proxy(monkeypatch, stall_the_first_index), ThreadPoolExecutor(1) as pool:
        first = pool.submit(publish, slow, address)
        assert stalled.wait(50)
        publish(quick, address)
        overtaken.set()
        first.result()

    assert listed(address) == ["run-2", "run-1"]


def test_one_run_published_twice_at_once_has_one_manifest(tmp_path, address):
    folder = finished_run(tmp_path)
    catalog.together(lambda _: publish(folder, address), range(2))
    assert list(Store(address).list("manifests/")) == ["manifests/run-1/0001.json"]


def test_two_thousand_runs_are_listed_and_only_new_manifests_are_read(tmp_path, address):
    store = Store(address)
    entries = {catalog.manifest_key(f"run-{day:04d}", 1): entry(day, outcome()) for day in range(2000)}
    saved = dict(list(entries.items())[:-20])
    store.put("history.json", History(entries=saved).model_dump_json().encode())

    def put(key):
        """Those that history.json knows are left empty: reading one would give a warning."""
        manifest = Manifest(run=entries[key].run, files={}, entry=entries[key])
        store.put(key, b"" if key in saved else manifest.model_dump_json().encode())

    catalog.together(put, entries)

    assert publish(finished_run(tmp_path, "newest", day=2000), address).warnings == []
    assert listed(address) == ["newest", *(f"run-{day:04d}" for day in reversed(range(2000)))]


def test_a_damaged_or_newer_manifest_is_named_and_a_deleted_run_leaves(tmp_path, address):
    store = Store(address)
    publish(finished_run(tmp_path, "deleted"), address)
    boto3.client("s3").delete_object(Bucket=store.bucket, Key=store.full("manifests/deleted/0001.json"))
    store.put("manifests/damaged/0001.json", b"{")
    store.put("manifests/newer/0001.json", b'{"format": 99}')

    damaged, newer = publish(finished_run(tmp_path), address).warnings

    assert "manifests/damaged/0001.json: damaged" in damaged
    assert "format 99" in newer
    assert listed(address) == ["run-1"]


def test_a_sites_own_index_page_is_left_alone(tmp_path, address):
    Store(address).put("index.html", b"<h1>Our lab</h1>")

    [warning] = publish(finished_run(tmp_path), address).warnings

    assert "index.html is not repro's" in warning
    assert Store(address).get("index.html") == b"<h1>Our lab</h1>"
