"""A disk that really fills stops the run, is blamed on no trial, and costs no finished one."""

import subprocess

import pytest

from repro.environments.locking.locks import lock_text
from repro.files import write_whole
from tests.support.environments import TINY, conda_package, fake_channel, tiny_lock
from tests.support.project import Project

pytestmark = pytest.mark.mount

# From the third round on, the candidate saves more than a small disk holds.
SAVES = """
    import tempfile
    if P["side"] and SEED >= 3:
        {how}
    say(value=1)
"""
WAYS = {
    "tidies up": "with tempfile.TemporaryFile() as file: file.write(bytes(8 << 20))",
    "says nothing": "sys.exit(os.system('head -c 8M /dev/zero >big 2>/dev/null') != 0)",
    "goes on": "os.system('head -c 8M /dev/zero >big')",
}
FAILED = {"metric": "failed", "margin": 0.3}


class Disk:
    def __init__(self, path):
        self.path = path

    def resize(self, size):
        subprocess.run(["mount", "-o", f"remount,size={size}", self.path], check=True)


@pytest.fixture
def disk(tmp_path):
    path = tmp_path / "disk"
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "test", path], check=True)
    yield Disk(path)
    subprocess.run(["umount", "--lazy", path], check=True)


def stops_and_resumes(project, disk, *arguments):
    """What it said, and the trials that it had by then."""
    said = project.repro("run", "--out", project.out, *arguments, code=3).stderr
    assert "--resume" in said
    before = project.trials()
    disk.resize("256m")
    assert project.run("--resume", *arguments)["verdict"] == "not_reproduced"
    assert project.trials()[: len(before)] == before
    assert not any(trial.failure for trial in project.trials())
    return said, before


def test_under_the_runs_folder(tmp_path, disk):
    project = Project(tmp_path, "print('.' * 400_000)\nsay(value=1)", rounds=8)
    project.out = disk.path / "out"
    said, before = stops_and_resumes(project, disk)
    assert "No space left on device" in said
    assert str(project.out) in said.partition("No space")[0].splitlines()[-1]
    assert 4 < len(before) < 16
    assert not list(project.out.rglob("*.part"))


@pytest.mark.parametrize("way", WAYS)
def test_under_a_trial(tmp_path, disk, way):
    project = Project(tmp_path, SAVES.format(how=WAYS[way]), claim=FAILED, rounds=30)
    project.env["TMPDIR"] = str(disk.path)
    said, before = stops_and_resumes(project, disk)
    assert "The disk filled during a trial of 'case'" in said
    assert len(before) >= 4


def test_unless_that_is_the_claim(tmp_path, disk):
    claim = FAILED | {"fails_with": {"message": "No space left"}}
    project = Project(tmp_path, SAVES.format(how=WAYS["tidies up"]), claim=claim, rounds=30)
    project.env["TMPDIR"] = str(disk.path)
    assert project.run()["verdict"] == "reproduced"


@pytest.mark.docker
@pytest.mark.registry
def test_under_a_containers_shared_cache(tmp_path, disk):
    how = "open(os.environ['TRITON_CACHE_DIR'] + '/big', 'wb').write(bytes(8 << 20))"
    project = Project(tmp_path, SAVES.format(how=how), environment=TINY.pins(), cache="shared", rounds=5)
    write_whole(tmp_path / "images/here.lock.json", lock_text(tiny_lock()))
    project.env["TMPDIR"] = str(disk.path)
    assert f"The disk that holds {disk.path}" in stops_and_resumes(project, disk, "--backend", "docker")[0]


def test_under_a_build(tmp_path, disk):
    """The package is 300 times its download, so the check before the build lets it by."""
    channel = fake_channel(tmp_path / "channel")
    conda_package(channel, "large", "1", files={"share/large": "0" * (24 << 20)})
    environment = {"python": "3.11", "packages": ["large"], "channels": [str(channel)]}
    project = Project(tmp_path, "say(value=1)", environment=environment, rounds=5)
    project.env["REPRO_CACHE"] = str(tmp_path / "cache")
    for folder in (tmp_path / "cache", disk.path / "packages"):
        folder.mkdir()
    (tmp_path / "cache/packages").symlink_to(disk.path / "packages")
    assert "The disk filled while" in stops_and_resumes(project, disk, "--backend", "local")[0]
