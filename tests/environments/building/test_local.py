import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from repro.environments.building import prefix
from repro.environments.building.local import find_interpreter, local_stack
from repro.environments.store import eviction
from repro.errors import MachineFailure, Unavailable
from repro.model.environment import EnvironmentSpec, Facts
from repro.progress import SILENT
from tests.support.environments import TINY, conda_package, fake_torch, says, tiny_lock

BUILD = """
import os, sys
from repro.environments.building import local
from repro.environments.building import prefix
from repro.model.lock import Lock
from repro.progress import SILENT
lock, install = Lock.model_validate_json(sys.argv[1]), prefix.install
def announced(*arguments, **options):
    print("installing", flush=True)
    install(*arguments, **options)
    if "die" in sys.argv:
        (arguments[2] / "half").touch()
        os.kill(os.getpid(), 9)
prefix.install = announced
with local.local_stack(lock.spec, lock, SILENT) as stack:
    print(stack.facts.torch)
"""


def build(lock, **options):
    with local_stack(lock.spec, lock, SILENT, **options) as stack:
        return stack


def build_elsewhere(lock, *arguments):
    command = [sys.executable, "-c", BUILD, lock.model_dump_json(), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.registry
def test_a_real_python_is_installed():
    with local_stack(TINY, tiny_lock(), SILENT) as stack:
        assert says(stack, "import platform, ssl, sqlite3; print(platform.python_version())") == stack.facts.python
    assert stack.facts.python.startswith("3.11.")


@pytest.mark.slow
def test_facts_come_from_the_imported_torch(lock_of):
    assert build(lock_of(torch="1.12.1", cuda="11.3")).facts == Facts(
        python="3.9.20", torch="1.12.1", cuda="11.3", architectures=["sm_70", "sm_86", "compute_86"]
    )


@pytest.mark.slow
def test_a_cpu_build_under_a_cuda_name_is_caught(channel, lock_of):
    fake_torch(channel, "2.0.0", "cuda118py39h0_0", "3.9", cuda=None)
    with pytest.raises(Unavailable, match=r"a torch for the CPU, not for CUDA 11\.8"):
        build(lock_of(torch="2.0.0", cuda="11.8"))


@pytest.mark.slow
def test_activation_runs_hooks_quietly_and_installing_runs_no_link_script(channel, lock_of, tmp_path):
    hook = "echo noise; set -- clobbered; export HOOKED=yes"
    files = {"etc/conda/activate.d/a.sh": hook, "bin/.hooked-post-link.sh": f"touch {tmp_path}/ran"}
    conda_package(channel, "hooked", "1", files=files)
    assert says(build(lock_of(python="3.9", packages=["hooked"])), "import os; print(os.environ['HOOKED'])") == "yes"
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_built_environment_needs_no_registry(channel, lock_of):
    lock = lock_of(torch="2.4.0")
    first = build(lock)
    shutil.rmtree(channel)
    assert build(lock, offline=True) == first


@pytest.mark.slow
def test_two_runs_build_an_environment_once(lock_of):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(build_elsewhere, [lock_of(torch="2.4.0")] * 2))
    assert sorted(run.stdout for run in runs) == ["2.4.0\n", "installing\n2.4.0\n"]


@pytest.mark.slow
def test_a_killed_build_is_not_taken_for_whole(lock_of, own_cache):
    lock = lock_of(torch="2.4.0")
    assert build_elsewhere(lock, "die").returncode == -signal.SIGKILL
    assert list(own_cache.glob("environments/*/half"))
    assert build(lock).facts.torch == "2.4.0"
    assert not list(own_cache.glob("environments/*/half"))
    assert not list(own_cache.glob("leases/*"))


def test_a_disk_that_fills_is_the_machines_failure(lock_of, own_cache, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(prefix, "_link", full)
    with pytest.raises(MachineFailure, match="disk filled"):
        build(lock_of(python="3.9"))
    assert not list(own_cache.glob("environments/*"))


def test_the_disk_is_checked_before_a_build(lock_of, own_cache, monkeypatch):
    monkeypatch.setattr(eviction, "_free", lambda: 1024)
    with pytest.raises(MachineFailure, match=r"has 1\.0 KiB"):
        build(lock_of(python="3.9"))
    assert not (own_cache / "downloads").exists()


def test_another_platform_cannot_install(lock_of, monkeypatch):
    lock = lock_of(python="3.9")
    monkeypatch.setattr(prefix.platform, "machine", lambda: "arm64")
    with pytest.raises(Unavailable, match="Linux x86-64"):
        build(lock)


@pytest.mark.parametrize("way", ["dots", "absolute", "link", "chain"])
def test_a_package_cannot_write_outside_its_prefix(channel, lock_of, tmp_path, way):
    outside = tmp_path / "outside"
    outside.mkdir()
    links = {"link": {"door": str(outside)}, "chain": {"a/up": "..", "door": "a/up/../../../outside"}}
    conda_package(channel, "first", "1", links=links.get(way))
    path = {"dots": "../../../outside/file", "absolute": f"{outside}/file"}.get(way, "door/file")
    conda_package(channel, "second", "1", files={"door/file": "x"}, paths=[path], depends=["first"])
    with pytest.raises(Unavailable, match="leaves its folder"):
        build(lock_of(python="3.9", packages=["second"]))
    assert not list(outside.iterdir())


def test_a_lock_cannot_misname_a_package(lock_of):
    lock = lock_of(torch="2.4.0")
    conda = [
        package.model_copy(update={"version": "9"}) if package.name == "numpy" else package for package in lock.conda
    ]
    with pytest.raises(Unavailable, match="the lock says numpy 9"):
        build(lock.model_copy(update={"conda": conda}))


def test_host_is_never_the_python_of_nox(tmp_path, monkeypatch):
    for folder in (".nox/repro/bin", "mine", "original"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "python3").symlink_to(sys.executable)
    monkeypatch.delenv("REPRO_HOST_PATH", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}/.nox/repro/bin:{tmp_path}/mine")
    assert find_interpreter("host") == f"{tmp_path}/mine/python3"
    monkeypatch.setenv("REPRO_HOST_PATH", f"{tmp_path}/original")
    assert find_interpreter("host") == f"{tmp_path}/original/python3"


def test_an_interpreter_is_described_without_importing_torch(tmp_path, monkeypatch):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("raise SystemExit(1)")
    (tmp_path / "torch/version.py").write_text("__version__ = '1.2.0'\ncuda = '10.0.130'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with local_stack(EnvironmentSpec(interpreter=sys.executable), None, SILENT) as stack:
        assert (stack.python, stack.facts.torch, stack.facts.cuda) == ([sys.executable], "1.2.0", "10.0")


@pytest.mark.parametrize(
    ("spec", "words"),
    [({"interpreter": "/no/such/python"}, "is not on this machine"), ({"image": "a:1"}, "--backend docker")],
)
def test_what_cannot_run_locally_says_so(spec, words):
    with pytest.raises(Unavailable, match=words), local_stack(EnvironmentSpec(**spec), None, SILENT):
        pass


@pytest.mark.slow
def test_host_needs_no_resolver_and_no_docker():
    code = """
import sys
sys.modules.update(dict.fromkeys(["rattler", "uv", "installer", "docker", "boto3", "requests"]))
from repro.environments.store import engine
from repro.environments.building import local
from repro.environments.locking import locks
from repro.environments.locking import releases
from repro.model.environment import HOST_SPEC
from repro.progress import SILENT
with local.local_stack(HOST_SPEC, locks.obtain_lock("host", HOST_SPEC, None, SILENT), SILENT) as stack:
    print(stack.python[0], engine.engine_answers())
"""
    said = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert (Path(said[0]).name, said[1]) == ("python3", "False")
