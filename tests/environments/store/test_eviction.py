import hashlib
import json
import os

import pytest

from repro.environments.building.local import local_stack
from repro.environments.locking.requirements import Request, resolve_requirements
from repro.environments.store import cache, eviction
from repro.environments.store.eviction import clean
from repro.errors import BadInput, MachineFailure
from repro.progress import SILENT
from tests.support.environments import says

pytestmark = pytest.mark.usefixtures("own_cache")


def add(entry, used, **details):
    cache.ensure(entry, lambda folder: (folder / "file").write_bytes(bytes(100)) and details)
    os.utime(cache.marker_of(entry), (used, used))


def left():
    return {entry.name for entry in eviction.entries()}


def test_the_least_recently_used_go_first():
    for used, name in enumerate("abc", 1):
        add(f"wheels/{name}", used)
    cache.ensure("wheels/a", pytest.fail)
    eviction.shrink(200)
    assert left() == {"wheels/a", "wheels/c"}


def test_a_package_outlives_the_environments_that_link_to_it():
    add("packages/old", 1)
    add("wheels/newer", 2)
    add("environments/newest", 3, needs=["packages/old"])
    eviction.shrink(200)
    assert left() == {"packages/old", "environments/newest"}


def test_remains_go_even_when_there_is_room():
    add("wheels/whole", 1)
    cache.mark_unfinished("wheels/half")
    cache.path_of("wheels/half").mkdir()
    eviction.shrink(10**9)
    assert not cache.path_of("wheels/half").exists()
    assert left() == {"wheels/whole"}


@pytest.mark.slow
def test_what_is_in_use_survives_the_limit_and_clean(lock_of, monkeypatch):
    monkeypatch.setenv("REPRO_CACHE_LIMIT", "1")
    first, second = lock_of(torch="2.4.0"), lock_of(torch="1.12.1")
    with local_stack(first.spec, first, SILENT) as stack:
        with local_stack(second.spec, second, SILENT):
            pass
        assert clean().removed
        assert sum(name.startswith("environments/") for name in left()) == 1
        assert says(stack, "import torch; print(torch.__version__)") == "2.4.0"
    assert clean().kept == 0


def test_a_build_keeps_the_cache_under_its_limit(lock_of, monkeypatch):
    add("wheels/old", 1)
    monkeypatch.setenv("REPRO_CACHE_LIMIT", "1")
    lock = lock_of(python="3.9")
    with local_stack(lock.spec, lock, SILENT):
        assert {name.partition("/")[0] for name in left()} == {"environments", "packages"}


def test_a_bad_limit_is_named(monkeypatch):
    monkeypatch.setenv("REPRO_CACHE_LIMIT", "lots")
    with pytest.raises(BadInput, match="REPRO_CACHE_LIMIT"):
        eviction.cache_limit()


USERS_FILES = [
    "downloads/model.pt",
    f"downloads/{'a' * 64}",
    f"downloads/{'a' * 64}.json",
    f"downloads/{'b' * 64}/part",
    f"downloads/{'c' * 64}",
    "environments/mine/notes.txt",
    "environments/mine.json",
    "environments/0123456789abcdef/notes.txt",
    "packages/mine.tar",
    "wheels/mine-1.0-py3-none-any.whl",
    "git/project/.git/HEAD",
    "images/cat.png",
    "images/labels.json",
    "leases/flat/entries",
    "leases/0123456789ab/contract.pdf",
    "leases/notes.txt",
    "locks/mine.lock.json",
    "repodata/repomd.xml",
    "uv/CACHEDIR.TAG",
]


def test_the_users_own_files_survive_eviction_and_clean(own_cache, lock_of, monkeypatch):
    text = '{"format": 1, "size": 5}'
    for name in USERS_FILES:
        (own_cache / name).parent.mkdir(parents=True, exist_ok=True)
        (own_cache / name).write_text(text)
    monkeypatch.setenv("REPRO_CACHE_LIMIT", "1")
    lock = lock_of(python="3.9")
    with local_stack(lock.spec, lock, SILENT):
        pass
    assert clean().removed
    files = [path for path in own_cache.rglob("*") if path.is_file() and path.parent.name != "guards"]
    assert {str(path.relative_to(own_cache)): path.read_text() for path in files} == dict.fromkeys(USERS_FILES, text)


def test_a_cache_with_unsigned_markers_is_used_and_cleaned(own_cache):
    entry, download = "wheels/0123456789abcdef", own_cache / "downloads" / hashlib.sha256(b"wheel").hexdigest()
    cache.path_of(entry).mkdir(parents=True)
    cache.marker_of(entry).write_text(json.dumps({"format": 1, "size": 7}))
    download.parent.mkdir()
    download.write_bytes(b"wheel")
    assert cache.ensure(entry, pytest.fail)["size"] == 7
    assert clean().freed_bytes == 12
    assert not cache.path_of(entry).exists() and not download.exists()


def test_a_cache_that_cannot_be_written_is_named(tmp_path, lock_of, monkeypatch):
    lock = lock_of(python="3.9")
    (tmp_path / "file").touch()
    monkeypatch.setenv("REPRO_CACHE", str(tmp_path / "file/cache"))
    for action in (
        lambda: lock_of(python="3.9"),
        lambda: resolve_requirements(Request(["six"], "3.9.13", {})),
        local_stack(lock.spec, lock, SILENT).__enter__,
        clean,
    ):
        with pytest.raises(MachineFailure, match=r"The cache .*file/cache cannot be written") as failure:
            action()
        assert "network" not in str(failure.value)
