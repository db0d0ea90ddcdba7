import pytest

from repro.environments.locking.locks import obtain_lock
from repro.environments.registries import indexes
from repro.model.environment import EnvironmentSpec
from repro.progress import SILENT
from tests.support.environments import fake_channel


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    folder = tmp_path / "the caché"
    monkeypatch.setenv("REPRO_CACHE", str(folder))
    monkeypatch.delenv("REPRO_CACHE_LIMIT", raising=False)
    return folder


@pytest.fixture
def channel(tmp_path, own_cache):
    return fake_channel(tmp_path / "a channel")


@pytest.fixture
def spec_of(channel):
    return lambda **pins: EnvironmentSpec(channels=[str(channel)], **pins)


@pytest.fixture
def lock_of(spec_of):
    return lambda **pins: obtain_lock("test", spec_of(**pins), None, SILENT, refresh=True)


@pytest.fixture
def pypi(tmp_path, monkeypatch):
    """An index in a folder, in PyPI's place."""
    folder = tmp_path / "pypi"
    folder.mkdir()
    monkeypatch.setattr(indexes, "PYPI", str(folder))
    return folder
