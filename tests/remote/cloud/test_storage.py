from concurrent.futures import ThreadPoolExecutor

from repro.remote.cloud.storage import SharedFolder


def test_one_of_many_writers_is_first(tmp_path):
    storage = SharedFolder(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda number: storage.put_if_absent("a/owner", b"%d" % number), range(8)))
    assert won.count(True) == 1
    assert storage.get("a/owner") == b"%d" % won.index(True)
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["owner"]


def test_keys_are_listed_as_a_bucket_lists_them(tmp_path):
    storage = SharedFolder(tmp_path)
    for key in ("a/b/2", "a/b/1", "a/bc", "a/c"):
        storage.put(key, b"xy")
    (tmp_path / "a/b/.cut-off.part").touch()
    assert list(storage.list("a/b").items()) == [("a/b/1", 2), ("a/b/2", 2), ("a/bc", 2)]
    assert storage.list("none/") == {}
    assert storage.get("none") is None
    assert not storage.download("none", tmp_path / "copy")
    assert storage.download("a/c", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"xy"
