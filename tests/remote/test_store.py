from collections import Counter
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import boto3
import pytest
from botocore.awsrequest import AWSResponse

from repro.errors import BadInput, MachineFailure
from repro.remote.catalog import together
from repro.remote.links import choose_links, parse_lifetime
from repro.remote.store import Store, parse_address
from tests.support import s3
from tests.support.sharing import fetch


def first_only(method, fault):
    faults = iter([fault])
    return lambda seen, path: next(faults, None) if seen == method else None


@pytest.mark.parametrize(
    ("typed", "parts"),
    [("s3://lab", ("lab", "")), ("s3://lab/", ("lab", "")), (" S3://lab//a b/é/ ", ("lab", "a b/é"))],
)
def test_addresses(typed, parts):
    assert parse_address(typed) == parts


@pytest.mark.parametrize("typed", ["lab/runs", "s3://", "s3:///runs", "https://lab/runs", "s3://lab/../x", "s3://a b"])
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(BadInput, match="s3://BUCKET/PREFIX"):
        parse_address(typed)


@pytest.mark.parametrize(("typed", "seconds"), [("90", 90), ("12h", 43_200), ("1.5 d", 129_600), ("7days", 604_800)])
def test_lifetimes(typed, seconds):
    assert parse_lifetime(typed) == seconds


@pytest.mark.parametrize("typed", ["", "d", "-1d", "soon", "1w"])
def test_what_is_no_lifetime_is_refused(typed):
    with pytest.raises(BadInput, match="--expires"):
        parse_lifetime(typed)


@pytest.mark.s3
class TestOnAServer:
    def test_objects_come_back_as_they_were_put(self, address, tmp_path):
        store, key = Store(f"{address}/a b"), "é/x+y #1%.txt"
        store.put(key, b"one", Metadata={"until": "then"})

        assert (store.get(key), store.get("absent")) == (b"one", None)
        assert (store.metadata(key), store.metadata("é/x")) == ({"until": "then"}, None)
        assert store.list() == {key: 3}
        assert fetch(store.presign(key, 600)).content == b"one"
        assert (store.download(key, tmp_path / "copy"), store.download("absent", tmp_path / "none")) == (True, False)
        assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"copy": b"one"}
        assert Store(f"{address}/a").list() == {}

    def test_of_many_conditional_writes_one_wins(self, address):
        store = Store(address)
        won = together(lambda number: store.put_if_absent("key", bytes([number])), range(8))

        assert Counter(won) == {True: 1, False: 7}
        assert store.get("key") == bytes([won.index(True)])

    @pytest.mark.parametrize(
        "fault", [(503, "SlowDown"), (500, "InternalError"), (409, "ConditionalRequestConflict"), "drop", "lose"]
    )
    def test_a_write_is_retried(self, address, monkeypatch, tmp_path, fault):
        (tmp_path / "file").write_bytes(b"content")
        with s3.proxy(monkeypatch, first_only("PUT", fault)):
            Store(address).put_if_absent("key", tmp_path / "file")
        assert Store(address).get("key") == b"content"

    def test_a_read_that_breaks_off_is_retried(self, address, monkeypatch):
        Store(address).put("key", b"x" * 100_000)
        with s3.proxy(monkeypatch, first_only("GET", "cut")) as seen:
            assert Store(address).get("key") == b"x" * 100_000
        assert len(seen) == 2

    def test_throttling_that_lasts_is_named(self, address, monkeypatch):
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        with s3.proxy(monkeypatch, lambda *_: (503, "SlowDown")), pytest.raises(MachineFailure, match="throttling"):
            Store(address).put("key", b"")

    def test_a_denial_stands_for_a_missing_key_only_if_the_key_is_missing(self, address, monkeypatch):
        Store(address).put("there", b"x")
        with s3.proxy(monkeypatch, lambda method, path: None if "list-type" in path else (403, "AccessDenied")):
            assert Store(address).get("absent") is None
            with pytest.raises(MachineFailure, match="access is denied"):
                Store(address).get("there")

    @pytest.mark.parametrize(
        ("name", "says"),
        [("AWS_SECRET_ACCESS_KEY", "secret key is wrong"), ("AWS_ACCESS_KEY_ID", "does not know the access key")],
    )
    def test_wrong_keys_are_named(self, address, monkeypatch, name, says):
        monkeypatch.setenv(name, "mistaken")
        with pytest.raises(MachineFailure, match=says):
            Store(address).list()


@pytest.fixture
def nowhere(monkeypatch):
    """Keys, and an endpoint on which nothing listens."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{s3.free_ports(1)[0]}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3.SECRET)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.delenv("REPRO_PUBLIC_BASE", raising=False)
    return "s3://lab/runs"


def test_a_store_that_does_not_answer_is_named(nowhere):
    with pytest.raises(MachineFailure, match=r"127\.0\.0\.1:\d+ does not answer"):
        Store(nowhere).list()


@pytest.mark.slow
def test_missing_credentials_are_named(nowhere, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(MachineFailure, match="no credentials were found"):
        Store(nowhere).credentials()


@pytest.mark.slow
def test_a_link_ends_with_temporary_credentials(nowhere, monkeypatch):
    end = (datetime.now(UTC) + timedelta(hours=1)).replace(microsecond=0)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "for-this-test")
    unknown = choose_links(Store(nowhere), None, None)
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", end.isoformat())
    known, short = choose_links(Store(nowhere), 86_400, None), choose_links(Store(nowhere), 60, None)

    assert "or sooner" in unknown.notice
    assert "temporary" in unknown.warnings[0]
    assert known.expires == end
    assert f"{end:%H:%M} UTC" in known.warnings[0]
    assert short.warnings == []


@pytest.mark.parametrize(
    "base", ["reports.example.org", "javascript:alert(1)", "https://a:b@example.org", "https://x/?y"]
)
def test_a_public_base_is_a_plain_web_address(nowhere, base):
    with pytest.raises(BadInput, match="public base"):
        choose_links(Store(nowhere), None, base)


def test_on_aws_a_link_is_signed_for_the_buckets_own_region():
    """Nothing is sent: the hook answers in AWS's place, as it does to a key that may not list the bucket."""

    class Empty:
        def stream(self):
            return iter(())

    session = boto3.Session(s3.KEY, s3.SECRET, region_name="us-east-1")
    headers = {"x-amz-bucket-region": "eu-south-1"}
    session.events.register("before-send", lambda request, **_: AWSResponse(request.url, 403, headers, Empty()))

    link = urlsplit(Store("s3://lab/runs", session).presign("page", 60))

    assert (link.hostname, link.path) == ("lab.s3.eu-south-1.amazonaws.com", "/runs/page")
    assert "%2Feu-south-1%2Fs3%2Faws4_request" in link.query
