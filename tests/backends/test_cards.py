"""Finding cards, and asking an engine for them."""

import json
import socket
from contextlib import closing

import pytest

from repro.backends import docker_runner
from repro.backends.base import Launch
from repro.backends.choose import open_backend
from repro.backends.docker import describe_engine
from repro.backends.docker_runner import DockerRunner
from repro.backends.machine import describe_machine, visible_cards
from repro.environments.store import engine
from repro.errors import MachineFailure, Unavailable
from repro.files import write_whole
from repro.model.machine import Gpu
from repro.model.matrix import Limits
from repro.progress import SILENT
from tests.support.environments import TINY, tiny_lock
from tests.support.project import Project

SLOW, FAST = (Gpu(uuid=f"GPU-{n}aaa", name=name, driver="550.54") for n, name in enumerate(["T400", "A100"]))


@pytest.mark.parametrize(
    ("chosen", "order", "expected"),
    [("0", [FAST.uuid, SLOW.uuid], [FAST]), ("1,0", [FAST.uuid, SLOW.uuid], [SLOW, FAST]), ("0", [], [SLOW])],
)
def test_numbers_name_cards_in_cudas_own_order(monkeypatch, chosen, order, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert visible_cards([SLOW, FAST], lambda: order) == expected


def test_an_engine_with_only_cdi_is_asked_through_it(tmp_path):
    write_whole(tmp_path / "nvidia.yaml", "")
    assert docker_runner.has_nvidia_runtime({"Runtimes": {"runc": {}}, "CDISpecDirs": [str(tmp_path)]})

    def served(names):
        def problem_with(request):
            (asked,) = request.host_config["device_requests"]
            return None if asked["Driver"] == "cdi" and set(asked["DeviceIDs"]) <= names else "refused"

        request = docker_runner.first_that_works(docker_runner.requests_for([FAST.uuid]), problem_with)
        return request.host_config["device_requests"][0]["DeviceIDs"]

    assert served({"nvidia.com/gpu=all", f"nvidia.com/gpu={FAST.uuid}"}) == [f"nvidia.com/gpu={FAST.uuid}"]
    assert served({"nvidia.com/gpu=all"}) == ["nvidia.com/gpu=all"]  # As on WSL 2.


@pytest.mark.docker
@pytest.mark.registry
def test_a_card_that_is_refused_or_does_not_arrive_is_named(tmp_path, monkeypatch):
    ignored = docker_runner.GpuRequest("an ignored request", {})
    requests = [*docker_runner.requests_for([FAST.uuid])[:2], ignored]
    monkeypatch.setattr("repro.backends.docker.requests_for", lambda cards, has_driver: requests)
    with (
        closing(open_backend("docker", SILENT)) as backend,
        backend.build(TINY, tiny_lock()) as stack,
        pytest.raises(Unavailable, match=r"(?s)NVIDIA runtime: .*CDI .*ignored request: no card arrived") as refusal,
    ):
        backend.launch(Launch(stack, True, tmp_path, Limits(), gpus=[FAST]))
    assert "Container Toolkit" in refusal.value.remedy


@pytest.mark.docker
@pytest.mark.registry
def test_an_engine_is_asked_about_its_own_machine(monkeypatch):
    with closing(open_backend("docker", SILENT)) as backend, backend.build(TINY, tiny_lock()) as stack:
        client = engine.connect()
        runner = DockerRunner(client, engine.owner_label(), SILENT, offline=True)
        attempt, row = runner.attempt, f"{FAST.uuid}, A100, 1024, 550.54, 8.0"
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(runner, "attempt", lambda *asked: (0, row) if asked[2] else attempt(*asked))
        machine = describe_engine(runner, stack.image, client.info() | {"NCPU": 96})
    assert (machine.cpu, machine.cores) == (describe_machine().cpu, 96)
    assert [(gpu.uuid, gpu.capability) for gpu in machine.gpus] == [(FAST.uuid, "8.0")]


@pytest.mark.docker
def test_a_missing_credential_helper_stops_neither_a_build_nor_a_look_up(tmp_path, monkeypatch):
    write_whole(tmp_path / "config.json", json.dumps({"credsStore": "uninstalled"}))
    write_whole(tmp_path / "context/Dockerfile", f"FROM scratch\nLABEL test={tmp_path.name}\n")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    client = engine.connect()
    built, _ = client.images.build(path=str(tmp_path / "context"), nocache=True, forcerm=True)
    client.images.remove(built.id)
    with socket.socket() as closed, pytest.raises(Unavailable, match="cannot be pulled"):
        closed.bind(("127.0.0.1", 0))
        engine.pin_image(f"127.0.0.1:{closed.getsockname()[1]}/absent:1")


@pytest.mark.apptainer
def test_apptainer_gives_a_trial_the_driver_and_only_its_own_card(tmp_path):
    script = """
        say(
            value=os.environ["CUDA_VISIBLE_DEVICES"] == "GPU-1aaa",
            driver="/.singularity.d/libs" in os.environ["LD_LIBRARY_PATH"],
        )
    """
    project = Project(tmp_path, script)
    rows = "".join(f"GPU-{number}aaa, A100, 1024, 550.54, 8.0\\n" for number in range(2))
    write_whole(tmp_path / "bin/nvidia-smi", f"#!/bin/sh\ncase $1 in --query-gpu*) printf '{rows}';; esac\n")
    (tmp_path / "bin/nvidia-smi").chmod(0o755)
    project.env |= {"PATH": f"{tmp_path}/bin:{project.env['PATH']}", "CUDA_VISIBLE_DEVICES": "1"}
    project.run("--backend", "apptainer")
    assert {(trial.ran_on.backend, trial.metrics["value"], trial.metrics["driver"]) for trial in project.trials()} == {
        ("apptainer", 1, 1)
    }


@pytest.mark.apptainer
def test_without_docker_doctor_suggests_apptainer(tmp_path):
    project = Project(tmp_path)
    project.env["DOCKER_HOST"] = f"unix://{tmp_path}/none"
    assert "Apptainer works here: add --backend apptainer." in project.repro("doctor").stdout


def test_a_backend_that_is_not_installed_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MachineFailure, match="no apptainer on the PATH"):
        open_backend("apptainer", SILENT)
