"""DOCKER_HOST=ssh://, against an sshd of the test's own that leads to this machine's engine."""

import getpass
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.containers import contained
from tests.support.slurm import daemon, free_port, until

pytestmark = [pytest.mark.ssh, pytest.mark.docker]


@pytest.fixture
def remote(tmp_path):
    """The variables of a user whose ssh configuration has the alias `gpu-box`."""
    port, log = free_port(), tmp_path / "sshd.log"
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
        f"PasswordAuthentication no\nStrictModes no\nPidFile none\nSetEnv PATH={os.environ['PATH']}\n"
    )
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "config").write_text(
        f"Host gpu-box\nHostName 127.0.0.1\nPort {port}\nIdentityFile {tmp_path}/user\nIdentitiesOnly yes\n"
        f"UserKnownHostsFile {tmp_path}/known\n"
    )
    # ssh finds ~/.ssh/config by the password file, so the test's own is given by a flag.
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {tmp_path}/config "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    with daemon([shutil.which("sshd"), "-D", "-e", "-f", tmp_path / "sshd_config"], log) as sshd:
        until(lambda: "listening" in log.read_text() or sshd.poll() is not None)
        yield {"PATH": f"{tmp_path}:{os.environ['PATH']}", "DOCKER_HOST": f"ssh://{getpass.getuser()}@gpu-box"}


@pytest.fixture
def project(tmp_path, remote):
    (folder := tmp_path / "project").mkdir()
    made = contained(folder, "say(bytes=1 + P['side'])", claim={"metric": "bytes"}, rounds=12)
    made.env |= remote
    return made


@pytest.mark.registry
def test_trials_run_on_the_engine_behind_ssh(project, tmp_path):
    assert project.run()["verdict"] == "reproduced"
    assert {one.ran_on.backend for one in project.trials()} == {"docker"}
    assert "Accepted publickey" in (tmp_path / "sshd.log").read_text()


def test_a_refused_login_is_told_and_nothing_runs_here_instead(project, tmp_path):
    (tmp_path / "user.pub").write_text("")
    assert "Permission denied" in project.repro("run", code=3).stderr
