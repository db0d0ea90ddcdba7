"""How a source's build chooses its compilers and its jobs, and how what it built is checked."""

import os
import runpy
import subprocess
import sys

import pytest

from repro.bundled import GUEST
from repro.environments.building.stack import facts_arguments, read_facts
from repro.environments.locking.locks import obtain_lock
from repro.environments.locking.toolchains import toolchain_specs
from repro.errors import Unavailable
from repro.model.environment import EnvironmentSpec, Source
from repro.model.lock import Lock, LockedSource
from repro.progress import SILENT
from tests.support.environments import commit, conda_package, git, python_package, wheel

BUILDER = runpy.run_path(str(GUEST / "build_wheel.py"))
GIB = 2**30


@pytest.mark.parametrize(
    ("limits", "jobs"),
    [
        ({"memory.max": "max", "cpu.max": "max 100000"}, 16),
        ({"memory.max": 9 * GIB}, 2),
        ({"memory.max": GIB}, 1),
        ({"cpu.max": "250000 100000"}, 3),
        ({"memory/memory.limit_in_bytes": 20 * GIB, "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 5),
    ],
)
def test_jobs_fit_the_memory_and_the_containers_limits(tmp_path, monkeypatch, limits, jobs):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(32))
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": 1, "SC_PHYS_PAGES": 64 * GIB}.get)
    for name, value in limits.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert BUILDER["parallel_jobs"](4 * GIB, str(tmp_path)) == jobs


def test_the_images_compilers_come_before_the_environments(tmp_path, monkeypatch):
    programs = {"env": "gcc g++ nvcc", "usr": "gcc g++ gcc-11 g++-11 gcc-12 g++-12", "cuda": "nvcc"}
    for folder, names in programs.items():
        (tmp_path / folder / "bin").mkdir(parents=True)
        for name in names.split():
            (tmp_path / folder / "bin" / name).write_text(f"#!/bin/sh\necho {folder} {name}\n")
            (tmp_path / folder / "bin" / name).chmod(0o755)
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "env"))
    variables = {"PATH": f"{tmp_path}/env/bin:{tmp_path}/usr/bin", "CUDA_HOME": f"{tmp_path}/cuda"}
    variables["CC"] = "x86_64-conda-linux-gnu-cc"
    BUILDER["use_image_compilers"](variables, str(tmp_path / "compilers"), 11)
    said = subprocess.check_output("$CC; $CXX; $CUDAHOSTCXX; c++; nvcc", shell=True, env=variables, text=True)
    assert said.splitlines() == ["usr gcc-11", *["usr g++-11"] * 3, "cuda nvcc"]


@pytest.mark.slow
def test_a_built_library_must_find_what_it_needs(tmp_path):
    (tmp_path / "built").mkdir()
    (tmp_path / "empty.c").touch()
    compile_library = ["gcc", "-shared", "empty.c", "-L.", "-Wl,--no-as-needed", "-o"]
    for arguments in (["libcupti.so"], ["built/lazy.so", "-lcupti"]):
        subprocess.run([*compile_library, *arguments], cwd=tmp_path, check=True)
    command = [sys.executable, "-I", *facts_arguments("--quick", f"--built={tmp_path}/built")]
    done = subprocess.run(command, capture_output=True, text=True)
    with pytest.raises(Unavailable, match=r"lazy\.so needs libcupti\.so"):
        read_facts(done.returncode, done.stdout, [])


def test_an_nvcc_before_12_comes_from_a_channel_that_has_it(channel):
    source = LockedSource(name="x", commit="0" * 40, source=Source(git="x", commit="1"), compiled=True, cuda=True)
    lock = Lock(spec=EnvironmentSpec(cuda="11.3", channels=[str(channel)]), sources=[source])
    with pytest.raises(Unavailable, match=r"debian-nvcc\.sh"):
        toolchain_specs(lock)
    conda_package(channel, "cuda-nvcc", "11.3.122")
    assert {"cuda-nvcc 11.3.*", "gxx <11"} <= set(toolchain_specs(lock))


@pytest.mark.parametrize(("name", "moves"), [("HEAD", True), ("main", True), ("v1", False)])
@pytest.mark.slow
def test_a_moving_name_is_resolved_again(tmp_path, pypi, spec_of, name, moves):
    for tool in ("pip", "setuptools", "wheel"):
        wheel(pypi, tool, "1.0")
    repository = tmp_path / "lib"
    first = commit(repository, python_package("lib", "OK = False"))
    git(repository, "tag", "v1")
    spec = spec_of(python="3.9", sources={"lib": {"git": str(repository), "commit": name}})
    assert obtain_lock("e", spec, tmp_path, SILENT).sources[0].commit == first
    second = commit(repository, python_package("lib", "OK = True"))
    git(repository, "tag", "-f", "v1")
    assert obtain_lock("e", spec, tmp_path, SILENT).sources[0].commit == (second if moves else first)
