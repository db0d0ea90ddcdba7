import os
import platform
import tempfile

import pytest

from repro.scratch import scratch_folder


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def abandoned(folder, machine):
    (folder / "files").mkdir(parents=True)
    if machine is not None:
        (folder / "machine").write_text(machine)
    return folder


def test_it_is_empty_private_and_removed(tmp_path):
    with scratch_folder() as outer:
        assert list(outer.iterdir()) == []
        assert outer.parent.stat().st_mode & 0o077 == 0
        with scratch_folder() as inner:
            assert inner != outer
            assert outer.is_dir()
    assert list(tmp_path.iterdir()) == []


def test_only_what_this_machine_abandoned_is_swept(tmp_path):
    abandoned(tmp_path / "repro-scratch-dead", platform.node())
    kept = [
        abandoned(tmp_path / "repro-scratch-elsewhere", "another-node"),
        abandoned(tmp_path / "repro-scratch-starting", None),
        abandoned(tmp_path / "results", platform.node()),
    ]
    (link := tmp_path / "repro-scratch-link").symlink_to(kept[-1])
    with scratch_folder():
        pass
    assert set(tmp_path.iterdir()) == {*kept, link}
    assert all((folder / "files").is_dir() and not (folder / "alive").exists() for folder in kept)


def test_another_users_is_left(tmp_path, monkeypatch):
    theirs = abandoned(tmp_path / "repro-scratch-dead", platform.node())
    monkeypatch.setattr(os, "getuid", lambda: theirs.stat().st_uid + 1)
    with scratch_folder():
        pass
    assert (theirs / "files").is_dir()
