import codecs

import pytest

from repro.bundled import bundled
from repro.environments.locking.locks import current_lock, lock_text, obtain_lock, read_lock
from repro.errors import BadInput, Unavailable
from repro.matrix.load import load_matrix
from repro.progress import SILENT
from tests.support.environments import fake_python, fake_torch


@pytest.mark.parametrize("in_cache", [False, True])
def test_a_current_lock_is_used_until_it_is_refreshed(channel, spec_of, tmp_path, in_cache):
    folder = None if in_cache else tmp_path / "images"
    first = obtain_lock("a", spec_of(python="3.9"), folder, SILENT)
    fake_python(channel, "3.9.21")
    assert obtain_lock("a", spec_of(python="3.9"), folder, SILENT, offline=True) == first
    assert obtain_lock("a", spec_of(python="3.9"), folder, SILENT, refresh=True).versions()["python"] == "3.9.21 0"


def test_changed_pins_make_a_lock_stale_and_a_label_does_not(spec_of, tmp_path):
    obtain_lock("a", spec_of(python="3.9"), tmp_path, SILENT)
    assert current_lock("a", spec_of(python="3.11"), tmp_path) is None
    assert current_lock("a", spec_of(python="3.9", stand_in="no GPU"), tmp_path).spec.stand_in == "no GPU"


def test_a_floating_environment_is_resolved_each_time_and_never_saved(channel, spec_of, tmp_path):
    folder = tmp_path / "images"
    assert obtain_lock("a", spec_of(torch="latest"), folder, SILENT).versions()["pytorch"].startswith("2.10.0")
    fake_torch(channel, "2.11.0", "cpu_mkl_py312_h0_1", "3.12")
    assert obtain_lock("a", spec_of(torch="latest"), folder, SILENT).versions()["pytorch"].startswith("2.11.0")
    assert not folder.exists()


def test_offline_without_a_lock_is_unavailable(spec_of, tmp_path):
    with pytest.raises(Unavailable, match="offline"):
        obtain_lock("a", spec_of(python="3.9"), tmp_path, SILENT, offline=True)


def test_a_lock_has_one_package_a_line_and_survives_windows(lock_of, tmp_path):
    lock = lock_of(torch="1.12.1")
    text = lock_text(lock)
    assert sum('"sha256"' in line for line in text.splitlines()) == len(lock.conda) + len(lock.system)
    (tmp_path / "a").write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    assert read_lock(tmp_path / "a") == lock


def test_a_damaged_lock_is_refused_and_can_be_refreshed(spec_of, tmp_path):
    (tmp_path / "a.lock.json").write_text("<<<<<<< HEAD")
    with pytest.raises(BadInput, match="repro lock a --refresh"):
        obtain_lock("a", spec_of(python="3.9"), tmp_path, SILENT)
    assert obtain_lock("a", spec_of(python="3.9"), tmp_path, SILENT, refresh=True) == read_lock(
        tmp_path / "a.lock.json"
    )


def test_the_committed_locks_are_current():
    specs = load_matrix(bundled("matrix.yaml")).matrix.environments
    names = [path.name.removesuffix(".lock.json") for path in bundled("images").glob("*.lock.json")]
    assert names
    assert [name for name in names if current_lock(name, specs[name], bundled("images")) is None] == []
