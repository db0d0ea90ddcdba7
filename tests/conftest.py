"""What every test shares: no real cloud, and a service that is missing skips a test anywhere but in CI."""

import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter

import pytest

from repro.cli.main import main

pytest.register_assert_rewrite("tests.support")


@functools.cache
def _engine_answers():
    import docker

    try:
        return docker.from_env().ping()
    except docker.errors.DockerException:
        return False


@functools.cache
def _may_mount():
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(["sh", "-c", 'mount -t tmpfs test "$0" && umount "$0"', folder]).returncode == 0


NEEDS = {
    "docker": _engine_answers,
    "apptainer": lambda: shutil.which("apptainer"),
    "image_registry": lambda: shutil.which("docker-registry"),
    "browser": lambda: shutil.which("chromium") or shutil.which("chromium-browser"),
    "s3": lambda: shutil.which("weed"),
    "actionlint": lambda: shutil.which("actionlint"),
    "ssh": lambda: shutil.which("sshd"),
    "mount": _may_mount,
    "slurm": lambda: all(map(shutil.which, ("slurmctld", "slurmd", "munged", "sbatch"))),
}
NOT_QUICK = {*NEEDS, "registry", "aws", "slow"}


def pytest_configure():
    os.environ["REPRO_TORCH_INDEX"] = "/no/index"  # PyTorch's own is never asked.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull
    )


def pytest_ignore_collect(collection_path, config):
    """A quick run does not even import a module that is marked as a whole: moto alone takes seconds."""
    if config.getoption("markexpr") == "quick" and collection_path.match("test_*.py"):
        marks = re.search(r"(?m)^pytestmark = (\[[^]]*|.*)", collection_path.read_text())
        if marks and NOT_QUICK & set(re.findall(r"mark\.(\w+)", marks[1])):
            return True
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # The longest test starts first, or the run would end with one core idle.
    items.sort(key=lambda item: item.path.name != "test_installed.py")
    for item in items:
        if {marker.name for marker in item.iter_markers()}.isdisjoint(NOT_QUICK):
            item.add_marker("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for marker, present in NEEDS.items():
        if item.get_closest_marker(marker) and not present():
            reason = next(line for line in item.config.getini("markers") if line.startswith(f"{marker}:"))
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def pytest_terminal_summary(terminalreporter):
    skipped = Counter(
        report.longrepr[2].removeprefix("Skipped: ") for report in terminalreporter.stats.get("skipped", [])
    )
    if skipped:
        terminalreporter.section("not tested on this machine")
        for reason, count in skipped.most_common():
            terminalreporter.line(f"{count:4} skipped, {reason}")
        terminalreporter.line("As root on Debian, .ci/run installs all of these.")


@pytest.fixture
def repro(capsys):
    """Run a command with --json, check its exit code, and give its document."""

    def run(*arguments, code=0):
        capsys.readouterr()
        returned = main([*map(str, arguments), "--json"])
        out, err = capsys.readouterr()
        assert returned == code, out + err
        return json.loads(out)

    return run
