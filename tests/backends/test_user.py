"""A container can read what its user can, on each kind of engine."""

import os
from pathlib import Path

import pytest

from repro.backends.apptainer import ApptainerRunner
from repro.backends.base import Launch
from repro.backends.containers import ReadableData, User
from repro.backends.docker_runner import for_engine
from repro.environments.building.containers import Container
from repro.model.matrix import Limits
from repro.progress import SILENT
from tests.support.containers import SANDBOXES, contained


@pytest.mark.parametrize(
    ("uid", "security", "user", "groups", "labelled"),
    [
        (1500, ["name=seccomp,profile=default"], "1500:100", [100, 2000], True),
        (0, [], "1000:1000", [], True),
        (1234567, ["name=rootless", "name=selinux"], "0:0", [], False),
        (1234567, ["name=userns"], "1000:1000", [], True),
    ],
)
def test_the_user_suits_the_engine(monkeypatch, uid, security, user, groups, labelled):
    for name, value in {"getuid": uid, "getgid": 100, "getgroups": [2000]}.items():
        monkeypatch.setattr(os, name, lambda value=value: value)
    found = for_engine({"host_config": {}}, security)
    options = found["host_config"]["security_opt"]
    assert (found["user"], found["host_config"]["group_add"]) == (user, groups)
    assert "no-new-privileges" in options and ("label=disable" not in options) == labelled


def test_data_is_copied_only_for_a_user_who_cannot_read_it(tmp_path, monkeypatch):
    monkeypatch.setenv("REPRO_CACHE", str(tmp_path / "cache"))
    (data := tmp_path / "data").mkdir(0o750)
    (data / "rows").write_text("1")
    (data / "rows").chmod(0o640)
    (data / "loop").symlink_to(".")
    launch = Launch(None, True, tmp_path, Limits(), data={"set": data})
    for user in (User(is_this_user=True), User(groups=(data.stat().st_gid,))):
        assert ReadableData(user, SILENT).given(launch) == launch
    readable = ReadableData(User(), SILENT)
    copy = readable.given(launch).data["set"]
    assert [path.stat().st_mode & 0o777 for path in (copy.parent, copy, copy / "rows")] == [0o700, 0o755, 0o644]
    readable.close()
    assert not copy.exists() and (data / "rows").stat().st_mode & 0o777 == 0o640


@pytest.mark.registry
@pytest.mark.parametrize("backend", SANDBOXES)
def test_a_trial_reads_closed_and_linked_data(tmp_path, backend):
    (data := tmp_path / "data").mkdir(0o700)
    (tmp_path / "elsewhere").write_text("7")
    (data / "rows").symlink_to(tmp_path / "elsewhere")
    project = contained(tmp_path, "say(value=int(open(P['set'] + '/rows').read()))", data={"set": "data"})
    assert project.run("--backend", backend)["baseline"] == 7


def test_apptainer_is_told_which_cards_to_bring():
    runner = ApptainerRunner("apptainer", SILENT, offline=True)
    container = Container(runner.image_of_root(Path("/root-folder")), ["python"], env={"CUDA_VISIBLE_DEVICES": "GPU-1"})
    for gpus, visible in ((True, "GPU-1"), (False, None)):
        with runner.invocation(container, [], gpus=gpus) as start:
            assert start.variables.get("NVIDIA_VISIBLE_DEVICES") == visible
