"""The API in a real Jupyter kernel, whose thread already runs an event loop, and which an interrupt must not end."""

import sys

import pytest
from jupyter_client.manager import start_new_kernel

from tests.execution.test_stopped_builds import HELD, source
from tests.support.project import Project, alive, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    manager, client = start_new_kernel(startup_timeout=240, cwd=tmp_path)
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def value_of(client, code):
    shown = []
    reply = client.execute_interactive(code, timeout=240, output_hook=shown.append)["content"]
    assert reply["status"] == "ok", reply
    return next(message["content"]["data"] for message in shown if message["msg_type"] == "execute_result")


def interrupted(kernel, code, once):
    manager, client = kernel
    client.execute(code, stop_on_error=False)  # Or the kernel drops a request that comes soon after the interrupt.
    wait_until(once)
    manager.interrupt_kernel()
    return client.get_shell_msg(timeout=120)["content"]["ename"]


def test_an_interrupt_stops_builds_and_workers_and_the_run_resumes(tmp_path, kernel):
    hold, trials = tmp_path / "hold", tmp_path / "trials"
    hold.mkdir()
    trials.mkdir()
    script = f"import library\n{HELD.format(hold=str(trials))}\nsay(bytes=ord(library.NAME))"
    sides = {"baseline": {"environment": "a"}, "candidate": {"environment": "b"}, "metric": "bytes", "margin": 0.5}
    project = Project(tmp_path, script, claim=sides, params={}, rounds=20)
    project.matrix["environments"] = {
        name: {
            "interpreter": sys.executable,
            "sources": {"library": source(tmp_path / name, HELD.format(hold=str(hold)))},
        }
        for name in "ab"
    }
    project.save()
    client, run = kernel[1], "repro.run(out='out', resume=True)"
    setup = (
        "import os, repro, threading; os.environ['REPRO_CACHE'] = os.path.abspath('cache'); threading.active_count()"
    )
    threads = value_of(client, setup)

    for folder, count in ((hold, 2), (trials, 1)):
        started = lambda: len(list(folder.iterdir())) == count  # noqa: B023, E731
        assert interrupted(kernel, run, started) == "KeyboardInterrupt"
        wait_until(lambda: not any(alive(pid.name) for pid in folder.iterdir()), 60)  # noqa: B023
        assert value_of(client, "threading.active_count()") == threads
        assert not list(tmp_path.glob("cache/leases/*"))
        folder.rename(tmp_path / f"released-{folder.name}")

    shown = value_of(client, run)
    assert "<strong>Reproduced:</strong>" in shown["text/html"]
    assert "Reproduced: bytes 97 B → 98 B" in shown["text/plain"]


@pytest.mark.registry
def test_packages_resolve_inside_the_kernels_event_loop(kernel):
    code = "from repro.environments.registries.channels import Channels; len(Channels([]).records('six')) > 0"
    assert value_of(kernel[1], code)["text/plain"] == "True"
