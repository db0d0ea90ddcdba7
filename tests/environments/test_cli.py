import json
from types import SimpleNamespace

import pytest

from repro.bundled import bundled
from repro.cli.main import main


@pytest.fixture
def repro(channel, tmp_path, capsys, monkeypatch):
    """Run a command on a small matrix, with no GPU. Gives the exit code and each environment's state."""
    monkeypatch.setattr("repro.backends.machine.describe_machine", lambda: SimpleNamespace(gpus=[]))
    (tmp_path / "matrix.yaml").write_text(
        "version: 1\nenvironments:\n"
        "  cpu: {torch: 2.4.0, channels: [./a channel]}\n"
        "  gpu: {torch: 1.12.1, cuda: 11.3, channels: [./a channel]}\n"
    )

    def run(*arguments):
        code = main([*arguments, "-f", str(tmp_path / "matrix.yaml"), "--json"])
        return code, {row["name"]: row["state"] for row in json.loads(capsys.readouterr().out).get("environments", [])}

    return run


@pytest.mark.slow
def test_lock_skips_a_gpu_environment_unless_it_is_named(repro, tmp_path):
    assert repro("lock", "--check") == (1, {"cpu": "missing", "gpu": "skipped"})
    assert repro("lock") == (0, {"cpu": "locked", "gpu": "skipped"})
    assert repro("lock", "gpu") == (0, {"gpu": "locked"})
    assert repro("lock", "--check") == (0, {"cpu": "current", "gpu": "current"})
    assert sorted(path.name for path in (tmp_path / "images").iterdir()) == ["cpu.lock.json", "gpu.lock.json"]


def test_changed_pins_are_stale_and_one_failure_stops_no_other(repro, tmp_path):
    repro("lock", "cpu", "gpu")
    matrix = tmp_path / "matrix.yaml"
    matrix.write_text(matrix.read_text().replace("2.4.0", "2.4.9").replace("11.3", "11.2"))
    assert repro("lock", "--check") == (1, {"cpu": "stale", "gpu": "stale"})
    assert repro("lock", "cpu", "gpu") == (3, {"cpu": "unavailable", "gpu": "locked"})


def test_an_unknown_name_is_bad_input(repro):
    assert repro("lock", "cpus") == (2, {})


@pytest.mark.slow
def test_build_installs_and_clean_removes(repro, own_cache, capsys):
    assert repro("build", "--backend", "local") == (0, {"cpu": "built", "gpu": "skipped"})
    assert list(own_cache.glob("environments/*"))
    assert main(["clean", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["freed_bytes"] > 0
    assert not list(own_cache.glob("environments/*"))


@pytest.mark.slow
def test_every_shipped_environment_has_a_dockerfile_without_any_download(own_cache, capsys):
    assert main(["build", "--dockerfile", "--json", "-f", str(bundled("matrix.yaml"))]) == 0
    texts = [row["dockerfile"] for row in json.loads(capsys.readouterr().out)["environments"]]
    assert any("apex" in text and "AS wheel-1" in text for text in texts)
    assert not own_cache.exists()
