import pytest

from tests.support import s3


@pytest.fixture
def address(monkeypatch):
    return s3.fresh_prefix(monkeypatch)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
