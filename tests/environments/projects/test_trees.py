"""Reading commits and working trees: their limits, and what a shallow clone lacks."""

import os

import pytest

from repro.environments.projects import trees
from repro.environments.projects.trees import Repository
from repro.errors import BadInput
from tests.support.trees import Repo

LOCAL = ("-c", "protocol.file.allow=always")


def test_nested_repositories_count_towards_the_limit_before_anything_is_read(tmp_path, monkeypatch):
    outer = Repo(tmp_path, {"a.py": ""})
    for name in "xy":
        Repo(tmp_path / name).write({"weights.bin": ""})
        os.truncate(tmp_path / name / "weights.bin", 300 * 2**20)
    monkeypatch.delattr(trees, "read_blob")
    with pytest.raises(BadInput, match=r"512 MiB.*weights\.bin"):
        Repository(outer.folder).working_tree()


def test_what_git_does_not_track_is_marked(tmp_path):
    outer = Repo(tmp_path, {"a.py": ""})
    outer.write({"a.py": "edited", "b.py": ""})
    Repo(tmp_path / "inner", {"c.py": ""})
    found = Repository(outer.folder).working_tree()
    assert {path: blob.untracked for path, blob in found.items()} == {"a.py": False, "b.py": True, "inner/c.py": True}


def test_many_commits_cannot_hold_more_than_the_limit_together(tmp_path, monkeypatch):
    repo = Repo(tmp_path)
    first, second = (repo.commit({"data": letter * 60}) for letter in "ab")
    monkeypatch.setattr(trees, "MAX_BYTES", 100)
    repository = Repository(tmp_path)
    assert repository.at(first) == repository.at(first)
    with pytest.raises(BadInput, match="together"):
        repository.at(second)


@pytest.mark.slow
def test_a_shallow_clone_gets_its_submodules_and_its_version_from_the_origin(tmp_path, monkeypatch):
    inner, outer = Repo(tmp_path / "inner", {"v": "1" * 60}), Repo(tmp_path / "outer", {"a.py": "a" * 60})
    outer.git("tag", "v1.4")
    for name in ("moved", "removed"):
        outer.git(*LOCAL, "submodule", "add", f"file://{inner.folder}", name)
    outer.commit({})
    for number in "234":
        inner.commit({"v": number})
    outer.git(*LOCAL, "submodule", "update", "--remote", "moved")
    outer.git("rm", "removed")
    outer.commit({})
    shallow = ("--depth=2", "--no-tags", "--recurse-submodules", "--shallow-submodules")
    outer.git(*LOCAL, "clone", *shallow, f"file://{outer.folder}", str(tmp_path / "clone"))
    clone = Repository(tmp_path / "clone")
    before = clone.at(clone.commit("HEAD^1"))
    assert before["moved/v"].text == before["removed/v"].text == "1" * 60
    assert clone.version(None) == clone.version(clone.commit("HEAD^1")) == "1.4"
    monkeypatch.setattr(trees, "MAX_BYTES", sum(len(blob.content) for blob in before.values()) - 1)
    with pytest.raises(BadInput, match="past the limit"):
        clone.at(clone.commit("HEAD^1"))


def test_a_commit_gives_a_git_lfs_file_as_the_working_tree_has_it(tmp_path):
    def pointer(name):
        return f"version https://git-lfs.github.com/spec/v1\noid sha256:{name}\nsize 7\n"

    repo = Repo(tmp_path)
    commit = repo.commit({"fetched.pt": pointer("ab" * 32), "elsewhere.pt": pointer("cd" * 32)})
    repo.write({f".git/lfs/objects/ab/ab/{'ab' * 32}": "weights"})
    files = Repository(tmp_path).at(commit)
    assert (files["fetched.pt"].text, files["elsewhere.pt"].text) == ("weights", pointer("cd" * 32))
