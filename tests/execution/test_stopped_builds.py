"""A run that is stopped while it builds leaves at once, and leaves no build running."""

import json
import signal
import sys
import uuid

import docker
import pytest

from repro.environments.building.dockerfile import stages
from repro.environments.locking.locks import read_lock
from repro.environments.store import engine
from tests.support.environments import commit, python_package
from tests.support.project import STOPS, Project, alive, as_in_a_terminal, wait_until

# The build says which process it is, and waits for as long as the folder `hold` exists.
HELD = """
import os, time
if os.path.isdir({hold!r}):
    open(os.path.join({hold!r}, str(os.getpid())), "w").close()
    time.sleep(600)
"""


def source(folder, first):
    files = python_package("library", f"NAME = {folder.name!r}")
    return {"git": str(folder), "commit": commit(folder, files | {"setup.py": first + files["setup.py"]})}


@pytest.mark.slow
@pytest.mark.parametrize(("sign", "code"), [stop for stop in STOPS if stop[0] in (signal.SIGINT, signal.SIGKILL)])
def test_two_local_builds_end_with_the_run(tmp_path, sign, code):
    hold = tmp_path / "hold"
    hold.mkdir()
    sides = {"baseline": {"environment": "a"}, "candidate": {"environment": "b"}}
    project = Project(
        tmp_path, "import library\nsay(value=ord(library.NAME))", claim=sides | {"margin": 0.5}, params={}
    )
    project.matrix["environments"] = {
        name: {
            "interpreter": sys.executable,
            "sources": {"library": source(tmp_path / name, HELD.format(hold=str(hold)))},
        }
        for name in "ab"
    }
    project.case["rounds"] = 20
    project.save()
    project.env["REPRO_CACHE"] = str(tmp_path / "cache")
    process = project.start("run", "--out", project.out, preexec_fn=as_in_a_terminal)
    wait_until(lambda: len(list(hold.iterdir())) == 2 or process.poll())
    process.send_signal(sign)
    assert process.wait(120) == code, process.stderr.read()
    wait_until(lambda: not any(alive(pid.name) for pid in hold.iterdir()), 60)
    assert not any("size" in json.loads(marker.read_text()) for marker in tmp_path.glob("cache/wheels/*.json"))

    hold.rename(tmp_path / "released")
    assert project.run("--resume")["verdict"] == "reproduced"
    assert not list(tmp_path.glob("cache/leases/*"))


@pytest.mark.docker
@pytest.mark.registry
def test_an_images_build_ends_with_a_killed_command(tmp_path):
    mark, client = uuid.uuid4().hex, docker.from_env()
    library = source(tmp_path / "a", "import time\ntime.sleep(600)\n") | {"build": {"env": {"MARK": mark}}}
    project = Project(tmp_path, "say(value=1)", environment={"python": "3.11", "sources": {"library": library}})

    def building():
        return [found for found in client.api.containers(all=True) if mark in found["Command"]]

    process = project.start("build", "--backend", "docker")
    wait_until(lambda: any(found["State"] == "running" for found in building()) or process.poll())
    (step,) = building()
    process.kill()
    process.communicate()
    try:
        wait_until(lambda: not building(), 60)
        built = [
            engine.inspect_image(client, s.tag) is not None
            for s in stages(read_lock(tmp_path / "images/here.lock.json"))
        ]
        assert built == [True, False, False]
    finally:
        for found in building():
            client.api.remove_container(found["Id"], force=True)
        engine.remove_image(step["ImageID"])
