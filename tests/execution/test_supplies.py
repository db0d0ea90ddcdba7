"""What a program turns out to need of a machine is added, and the lack of it is never the bug."""

import pytest

from repro.runs.folder import RunFolder
from tests.support.containers import SANDBOXES, contained
from tests.support.environments import commit, conda_package, fake_channel, wheel
from tests.support.project import Project

pytestmark = pytest.mark.slow

COMPILER = "x86_64-conda-linux-gnu-c++"
FALLS_BACK = f"say(value=1 + (os.system('{COMPILER} --version') == 0) * P['side'])"
FAILED = {"metric": "failed", "margin": 0.7}


@pytest.fixture
def channel(tmp_path):
    channel = fake_channel(tmp_path / "channel")
    conda_package(channel, "gxx", "13", files={f"bin/{COMPILER}": "#!/bin/sh\n"})
    for name in ("gcc", "ninja", "make", "libstdcxx-ng", "libgcc-ng", "libzlib", "libexpat", "libgl", "libglib"):
        conda_package(channel, name, "1")
    for name in ("x11", "xext", "xrender", "ice", "sm"):
        conda_package(channel, f"xorg-lib{name}", "1")
    return channel


def pinned(tmp_path, channel, script, pins=None, **terms):
    pins = {"python": "3.11", "channels": [str(channel)]} | (pins or {})
    project = Project(tmp_path / "project", script, environment=pins, **terms)
    project.env["REPRO_CACHE"] = str(tmp_path / "cache")
    return project


def supplied(project):
    return {package.name for package in RunFolder(project.out).read().locks["here"].supplied}


def test_a_compiler_is_added_though_the_program_would_do_without(tmp_path, channel):
    project = pinned(tmp_path, channel, FALLS_BACK, rounds=8)
    assert project.run("--backend", "local")["verdict"] == "reproduced"
    assert {trial.metrics["value"] for trial in project.trials(side=1)} == {2}
    assert supplied(project) == {"gcc", "gxx", "ninja", "make"}
    assert project.run("--backend", "local", "--resume")["verdict"] == "reproduced"


def test_a_compiler_that_cannot_be_added_is_an_obstacle(tmp_path, channel):
    project = pinned(tmp_path, channel, FALLS_BACK)
    project.repro("build", "--backend", "local")
    found = project.run("--backend", "local", "--offline")
    assert (found["verdict"], project.trials()) == ("not_run", [])
    assert "needs a C and C++ compiler" in found["reason"]


def test_a_library_is_added_though_the_failed_import_is_caught(tmp_path, channel):
    script = "try: import viewer\nexcept ImportError: pass\nsay(value=1)"
    project = pinned(tmp_path, channel, script)
    lacks = "raise ImportError('libGL.so.1: cannot open shared object file: No such file or directory')"
    (project.folder / "viewer.py").write_text(lacks)
    project.run("--backend", "local")
    assert {"libgl", "libglib"} <= supplied(project)
    assert "gxx" not in supplied(project)


@pytest.mark.registry
def test_a_compiled_wheel_is_locked_with_the_system_libraries(tmp_path, channel):
    wheel(tmp_path / "index", "viewer", "1.0", tag="cp311-cp311-manylinux_2_28_x86_64")
    pins = {"pip": ["viewer"], "index": str(tmp_path / "index")}
    project = pinned(tmp_path, channel, "say(value=1)", pins)
    project.run("--backend", "local")
    assert {"libgl", "libglib", "xorg-libsm"} <= supplied(project)


def test_an_interpreter_that_lacks_a_library_is_not_run(tmp_path):
    project = Project(tmp_path, "import ctypes\nP['side'] and ctypes.CDLL('libabsent.so.3')", claim=FAILED, rounds=8)
    found = project.run()
    assert (found["verdict"], found["because"]["data"]["problem"]) == ("not_run", "environment_fault")


@pytest.mark.parametrize("backend", SANDBOXES)
def test_a_container_compiles_and_loads_cpp(tmp_path, backend):
    script = """
        import ctypes
        open("a.cpp", "w").write('#include <string>\\nextern "C" int size() { return std::string("abc").size(); }')
        say(value=0 if os.system("c++ -shared -fPIC -fopenmp a.cpp -o a.so") else ctypes.CDLL("./a.so").size())
    """
    project = contained(tmp_path, script)
    project.run("--backend", backend)
    assert {trial.metrics["value"] for trial in project.trials()} == {3}


def test_a_failed_build_shows_its_cause_and_keeps_its_log(tmp_path):
    setup = "print('the first line')\nprint('a.c:3: error: the cause')\nprint('noise\\n' * 99)\nraise SystemExit(1)"
    commit(tmp_path / "broken", {"setup.py": setup})
    project = Project(tmp_path / "project")
    project.matrix["environments"]["here"]["sources"] = {"broken": {"git": str(tmp_path / "broken"), "commit": "HEAD"}}
    project.save()
    found = project.run()
    assert found["verdict"] == "not_run"
    assert "error: the cause" in found["reason"]
    assert "logs/build-here.log" in found["remedy"]
    assert "the first line" in (project.out / "logs/build-here.log").read_text()
