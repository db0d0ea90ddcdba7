import hashlib
import json
import shutil
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from repro.cli.main import main
from repro.errors import BadInput, MachineFailure
from repro.model.run import Failure
from repro.remote import catalog
from repro.remote.archive import describe
from repro.remote.publish import publish, renew
from repro.remote.store import Store
from tests.support import s3
from tests.support.browser import chromium, visit
from tests.support.sharing import add_rounds, fetch, finished_run, links_in, start_run

pytestmark = pytest.mark.s3

ARTIFACTS = {
    "plot.svg": b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>',
    "view é #1.html": b"<script>alert(2)</script>",
}


@pytest.fixture
def folder(tmp_path):
    return finished_run(tmp_path, artifacts=ARTIFACTS)


def writes(requests_seen, part):
    return [path for method, path in requests_seen if method == "PUT" and part in path]


def test_the_link_and_all_that_it_points_to_open_with_no_account(folder, address):
    published = publish(folder, address)

    assert parse_qs(urlsplit(published.url).query)["X-Amz-Algorithm"] == ["AWS4-HMAC-SHA256"]
    assert abs(published.expires - datetime.now(UTC) - timedelta(days=7)) < timedelta(minutes=10)
    assert published.warnings == []
    page = fetch(published.url).text
    assert f"expire on {published.expires:%Y-%m-%d at %H:%M} UTC" in page
    opened = {urlsplit(link).path.rpartition("/")[2]: fetch(link) for link in links_in(page)}
    assert {"replay.zip", "results.json", "trials.jsonl", "env.json", "plot.svg"} <= opened.keys()
    assert b"all is well\n" in [response.content for name, response in opened.items() if name.endswith(".log")]
    assert requests.get(published.url.partition("?")[0], timeout=60).status_code == 403


@pytest.mark.browser
def test_in_a_browser_a_log_opens_and_a_scripts_html_or_svg_downloads(folder, address):
    url = publish(folder, address).url
    links = links_in(fetch(url).text)

    with chromium() as browser, visit(browser, url) as seen:
        assert "Reproduced" in seen.text
        assert "The links on this page expire" in seen.text
        assert seen.requests == [url]
        for name, content in ARTIFACTS.items():
            link = next(link for link in links if urlsplit(link).path.endswith(name[-4:]))
            with seen.page.expect_download() as download:
                seen.page.evaluate("address => { location.href = address }", link)
            assert (download.value.suggested_filename, download.value.path().read_bytes()) == (name, content)
        assert seen.errors == []
        seen.page.goto(next(link for link in links if urlsplit(link).path.endswith(".log")))
        assert seen.text.strip() == "all is well"


def test_the_manifest_is_written_after_every_file_and_has_their_hashes(folder, address, monkeypatch):
    with s3.proxy(monkeypatch) as seen:
        publish(folder, address)

    order = writes(seen, "/")
    assert max(map(order.index, writes(seen, "/files/"))) < order.index(*writes(seen, "/manifests/"))
    store = Store(address)
    manifest = catalog.newest_manifest(store, "run-1")
    stored = sorted(hashlib.sha256(store.get(key)).hexdigest() for key in store.list("runs/run-1/files/"))
    assert stored == sorted(file.sha256 for file in manifest.files.values())
    assert "index.html" not in manifest.files


def test_a_publish_that_is_cut_off_is_no_run_and_is_finished_without_sending_twice(folder, address, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    before = describe(folder.path)
    with (
        s3.proxy(monkeypatch, lambda method, path: "drop" if path.endswith("trials.jsonl") else None) as first,
        pytest.raises(MachineFailure, match=r"connection .* was dropped"),
    ):
        publish(folder, address)
    assert writes(first, "/files/")
    assert catalog.revisions(Store(address)) == {}
    with pytest.raises(BadInput, match="No run 'run-1'"):
        renew("run-1", address)

    with s3.proxy(monkeypatch) as second:
        publish(folder, address)
    with s3.proxy(monkeypatch) as third:
        publish(folder, address)

    files = catalog.newest_manifest(Store(address), "run-1").files
    assert len(writes(first + second, "/files/")) == len(set(writes(first + second, "/files/"))) == len(files)
    assert writes(third, "/files/") == writes(third, "/manifests/") == []
    assert describe(folder.path) == before


def test_a_resumed_run_is_published_again_and_no_stored_object_changes(tmp_path, address):
    folder = add_rounds(start_run(tmp_path), 2)
    older = shutil.copytree(folder.path, tmp_path / "older")
    publish(folder, address)
    store = Store(address)
    first = {key: store.get(key) for key in store.list("runs/run-1/files/") | store.list("manifests/")}

    url = publish(add_rounds(folder, 6), address).url

    assert {key: store.get(key) for key in first} == first
    assert catalog.revisions(store) == {"run-1": 2}
    results = fetch(next(link for link in links_in(fetch(url).text) if "results.json" in link)).json()
    assert results["claims"][0]["verdict"] == "reproduced"
    with pytest.raises(BadInput, match="published with 16 trials; this copy has 4"):
        publish(type(folder)(older), address)


def test_another_run_cannot_take_a_published_name(tmp_path, folder, address):
    publish(folder, address)
    with pytest.raises(BadInput, match="Another run named run-1"):
        publish(finished_run(tmp_path / "other", day=1), address)


def test_an_expired_link_is_renewed_without_the_folder(tmp_path, address, capsys):
    failure = Failure(kind="exception", type="ValueError", message="no")
    folder = finished_run(tmp_path, log=b"the last words\n", failure=failure)
    expired = publish(folder, address, expires=1).url
    shutil.rmtree(folder.path)
    deadline = time.monotonic() + 30
    while requests.get(expired, timeout=60).status_code != 403:
        assert time.monotonic() < deadline
        time.sleep(0.2)

    assert main(["publish", "--renew", expired, address, "--json"]) == 0

    page = fetch(json.loads(capsys.readouterr().out)["url"]).text
    assert "the last words" in page
    assert [fetch(link) for link in links_in(page)]


def test_a_short_link_does_not_cut_short_one_that_was_given_out(folder, address):
    long = publish(folder, address)
    short = renew("run-1", address, expires=600)

    for published in (long, short):
        assert f"expire on {published.expires:%Y-%m-%d at %H:%M}" in fetch(published.url).text


def test_renewing_refuses_a_stored_file_that_was_changed(folder, address):
    publish(folder, address)
    store = Store(address)
    store.put(catalog.file_key(catalog.newest_manifest(store, "run-1"), "results.json"), b"{}")
    with pytest.raises(MachineFailure, match="SHA-256"):
        renew("run-1", address)


def test_links_under_a_public_base_are_permanent(folder, address):
    published = publish(folder, address, public_base="https://reports.example.org/")

    store = Store(address)
    base = f"https://reports.example.org/{store.prefix}/"
    assert (published.url, published.expires) == (f"{base}runs/run-1/index.html", None)
    page = store.get("runs/run-1/index.html").decode()
    assert "expire" not in page
    keys = {requests.utils.unquote(link.partition("#")[0]).removeprefix(base) for link in links_in(page)}
    assert keys
    assert keys <= store.list().keys()


def test_the_command_prints_one_link(folder, address, capsys):
    assert main(["publish", str(folder.path), address, "--expires", "30d"]) == 0

    out, err = capsys.readouterr()
    assert "7 days at most" in err
    [link] = out.splitlines()
    assert int(parse_qs(urlsplit(link).query)["X-Amz-Expires"][0]) <= 7 * 86400
    assert "Reproduced" in fetch(link).text


@pytest.mark.parametrize(
    ("variables", "bucket", "says"),
    [
        ({}, "no-such-bucket", "the bucket 'no-such-bucket' does not exist"),
        (
            {"AWS_ACCESS_KEY_ID": s3.READER_KEY, "AWS_SECRET_ACCESS_KEY": s3.READER_SECRET},
            s3.BUCKET,
            "access is denied",
        ),
    ],
)
def test_a_failing_store_exits_3_and_leaves_the_run_whole(
    folder, address, monkeypatch, capsys, variables, bucket, says
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    before = describe(folder.path)

    assert main(["publish", str(folder.path), address.replace(s3.BUCKET, bucket), "--json"]) == 3

    assert says in json.loads(capsys.readouterr().out)["error"]
    assert describe(folder.path) == before
