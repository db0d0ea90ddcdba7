import shutil

import pytest

from repro.environments.projects.git import check_out, mirror, resolve_commit
from repro.errors import Unavailable
from tests.support.environments import commit, git

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.mark.slow
def test_revisions_resolve_to_full_commits(tmp_path):
    origin = tmp_path / "a repository"
    first = commit(origin, {"a": "1"})
    git(origin, "tag", "-am", "One", "v1")
    assert [resolve_commit(str(origin), name) for name in (first[:7], "v1", "main", "HEAD")] == [first] * 4
    second = commit(origin, {"a": "2"})
    assert [resolve_commit(str(origin), name) for name in ("main", "HEAD", "HEAD~1")] == [second, second, first]
    assert git(mirror(str(origin)), "rev-list", "HEAD").split() == [second, first]


def test_a_mirrored_commit_needs_no_origin(tmp_path):
    origin = tmp_path / "origin"
    first = commit(origin, {"a": "1"})
    mirror(str(origin))
    shutil.rmtree(origin)
    check_out(str(origin), first, tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a"]
    with pytest.raises(Unavailable, match="cannot be fetched"):
        resolve_commit(str(origin), "main")


@pytest.mark.parametrize("revision", ["1234e56", "--all", "f" * 40])
def test_an_unknown_revision_is_refused(tmp_path, revision):
    commit(tmp_path / "origin", {"a": "1"})
    with pytest.raises(Unavailable, match="has no commit"):
        resolve_commit(str(tmp_path / "origin"), revision)


@pytest.mark.parametrize("address", ["ext::touch {}", "--upload-pack=touch {}"])
def test_an_address_runs_no_command(tmp_path, address):
    with pytest.raises(Unavailable, match="cannot be fetched"):
        mirror(address.format(tmp_path / "ran"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_submodules_are_checked_out_at_their_own_commits(tmp_path):
    commit(tmp_path / "inner", {"a": "pinned"})
    commit(tmp_path / "outer", {"b": "1"})
    git(tmp_path / "outer", "submodule", "add", "-q", "../inner", "third party/inner")
    head = commit(tmp_path / "outer", {})
    commit(tmp_path / "inner", {"a": "later"})
    check_out(str(tmp_path / "outer"), head, tmp_path / "out")
    assert (tmp_path / "out/third party/inner/a").read_text() == "pinned"
