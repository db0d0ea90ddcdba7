"""What `plan` and `doctor` know before a build."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from repro.environments.locking.availability import check_availability
from repro.matrix.load import load_matrix
from repro.model.backends import DOCKER, LOCAL
from repro.model.environment import EnvironmentSpec
from repro.model.machine import Gpu, Machine
from repro.planning.matrices import plan_matrix
from repro.runs.preview import foresee
from tests.support.environments import wheel

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def outlook(tmp_path):
    def of(environment, capability, *, kind=DOCKER, offline=True, **scenario):
        (tmp_path / "script.py").touch()
        claim = {"metric": "failed", "baseline": {"side": "a"}, "candidate": {"side": "b"}}
        scenario |= {"script": "script.py", "params": {"environment": "e"}, "claims": {"c": claim}}
        matrix = {"version": 2, "environments": {"e": environment}, "scenarios": {"s": scenario}}
        (tmp_path / "matrix.yaml").write_text(yaml.dump(matrix))
        plan = plan_matrix(load_matrix(tmp_path / "matrix.yaml")).plan
        cards = [Gpu(uuid="GPU-0", name="card", capability=capability, driver="580.65.06")] if capability else []
        machine = Machine(os="Linux", cpu="any", cores=1, memory=2**34, gpus=cards)
        return foresee(plan, tmp_path, machine, lambda spec: True, lambda spec: kind, offline=offline)[0]

    return of


def extension(*architectures):
    source = {"git": "https://example.invalid/x", "commit": "v1", "build": {"architectures": list(architectures)}}
    return {"torch": "1.12.1", "cuda": "11.3", "sources": {"x": source}}


@pytest.mark.parametrize(
    ("environment", "capability", "words"),
    [
        ({"torch": "1.12.1", "cuda": "11.3", "index": "/whl/cu113"}, "9.0", "Run it on an A100"),
        ({"torch": "1.2.0", "cuda": "10.0"}, "8.0", "Run it on a V100"),
        ({"torch": "2.5.1", "cuda": "12.4", "torch_from": "pypi"}, "12.0", "Run it on an H100"),
        (extension("8.0"), "9.0", "cannot compile for 9.0. Add 8.6+PTX"),
        (extension("8.0", "9.0"), "8.0", "State 8.6+PTX"),
        (extension("9.0"), None, "State 8.6+PTX"),
        (extension("7.0"), "8.6", "Add 8.6 to"),
    ],
)
def test_a_card_that_is_too_new_gets_a_remedy_that_works(outlook, environment, capability, words):
    (obstacle,) = outlook(environment, capability, requires={"gpus": 1 if capability else 0}).obstacles
    assert words in obstacle.remedy


@pytest.mark.parametrize(
    ("environment", "capability", "words"),
    [
        ({"torch": "1.2.0", "cuda": "10.0"}, "7.0", "each trial holds the rest of the card"),
        (extension("8.6+PTX"), "9.0", "only if its build holds PTX"),
        ({"torch": "2.5.1", "cuda": "12.6"}, "12.0", "torch.compile fails there"),
        ({"torch": "1.12.1", "cuda": "11.3", "index": "/whl/cu113"}, "8.9", None),
        ({"torch": "2.5.1", "torch_from": "pypi"}, None, None),
    ],
)
def test_what_can_run_has_its_notes(outlook, environment, capability, words):
    found = outlook(environment, capability, limits={"gpu_memory": "8GiB"})
    assert found.obstacles == []
    assert words in " ".join(found.notes["e"]) if words else found.notes["e"] == []


def test_a_torch_that_does_not_exist_is_known(outlook, channel, pypi):
    wheel(pypi, "torch", "2.1.2", tag="cp39-cp39-linux_x86_64")
    missing = {"torch": "2.4.1", "cuda": "12.9", "channels": [str(channel)]}
    assert "has no torch 2.4.1 for CUDA 12.9" in outlook(missing, "8.0", offline=False).obstacles[0].reason
    unreadable = missing | {"channels": [str(channel / "gone")]}
    assert "could not be looked up" in outlook(unreadable, "8.0", offline=False).notes["e"][0]


def test_the_local_backend_runs_no_image(outlook):
    assert "needs the image mine:1" in outlook({"image": "mine:1"}, None, kind=LOCAL).obstacles[0].reason


class EmptyRegistry(BaseHTTPRequestHandler):
    def do_GET(self):
        there = self.path == "/v2/"
        body = b"{}" if there else b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}'
        self.send_response(200 if there else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.mark.docker
def test_an_image_that_is_gone_differs_from_a_registry_that_does_not_answer():
    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyRegistry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        spec = EnvironmentSpec(python="3.9", base=f"127.0.0.1:{server.server_port}/nvidia/cuda:10.0-devel")
        gone = check_availability(spec, None)
        server.shutdown()
    assert "debian-nvcc.sh" in gone.missing.remedy
    silent = check_availability(spec, None)
    assert silent.missing is None and "could not be looked up" in silent.unchecked[0]
