"""GPU decisions, with a stand-in for nvidia-smi. bench/gpu.py checks a real card."""

import json
import os
from pathlib import Path

import docker
import pytest

from repro.analysis.requirements import check_build, check_cuda, code_for
from repro.backends.base import Launch
from repro.backends.docker_runner import container_arguments
from repro.environments.building.stack import Stack
from repro.errors import Unavailable
from repro.model.environment import Facts
from repro.model.machine import Gpu
from repro.model.matrix import Limits
from tests.support.project import ROOT, Project


def card(name="NVIDIA A100", capability="8.0", driver="535.104.05"):
    return Gpu(uuid="GPU-0", name=name, capability=capability, driver=driver)


def install_cards(project, *cards, busy=False):
    rows = "".join(f"GPU-{n}aaa, {c.name}, 24576, {c.driver}, {c.capability}\\n" for n, c in enumerate(cards))
    tool = project.folder / "bin/nvidia-smi"
    tool.parent.mkdir(exist_ok=True)
    apps = "GPU-0aaa, 4242\\n" if busy else ""
    tool.write_text(f"#!/bin/sh\ncase $1 in --query-gpu*) printf '{rows}';; *) printf '{apps}';; esac\n")
    tool.chmod(0o755)
    project.env["PATH"] = f"{tool.parent}{os.pathsep}{project.env['PATH']}"
    project.env.pop("CUDA_VISIBLE_DEVICES", None)


@pytest.mark.parametrize(
    ("capability", "flags", "way"),
    [
        ("8.9", ["sm_86"], "binary"),
        ("8.0", ["sm_86"], None),
        ("9.0", ["sm_86"], None),
        ("9.0", ["sm_86", "compute_86"], "ptx"),
        ("9.0", ["compute_86", "sm_90"], "binary"),
        ("7.5", ["compute_80"], None),
        ("9.0", ["sm_90a"], "binary"),
        ("10.0", ["compute_90a"], None),
        ("12.0", ["sm_100", "sm_120"], "binary"),
    ],
)
def test_which_code_runs_on_a_card(capability, flags, way):
    assert code_for(capability, flags) == way


@pytest.mark.parametrize(
    ("name", "capability", "has"),
    [
        ("GeForce GTX 1650", "7.5", False),
        ("GTX 1660 Ti", "7.5", False),
        ("RTX 2080", "7.5", True),
        ("Tesla T4", "7.5", True),
        ("GTX 1080", "6.1", False),
    ],
)
def test_tensor_cores(name, capability, has):
    assert card(name, capability).tensor_cores is has


def test_the_driver_and_the_build_must_suit_the_card():
    check_cuda("e", "11.8", card(driver="470.57.02"))
    with pytest.raises(Unavailable, match=r"needs driver 525\.60\.13"):
        check_cuda("e", "12.6", card(driver="515.65.01"))
    with pytest.raises(Unavailable, match="no code for"):
        check_cuda("e", "13.0", card("V100", "7.0", "580.65.06"))
    with pytest.raises(Unavailable, match="CPU build"):
        check_build("e", Facts(python="3.9", torch="1.12.1"), card())
    with pytest.raises(Unavailable, match="built for sm_70"):
        check_build("e", Facts(python="3.9", torch="1.12.1", cuda="10.2", architectures=["sm_70"]), card())


def test_a_container_asks_for_its_own_cards_and_otherwise_for_none():
    def arguments(gpus):
        launch = Launch(Stack(["python"], Facts(python="3"), image="i"), True, Path("/s"), Limits(), gpus=gpus)
        found = container_arguments(launch, Path("/g"), 2**30)
        return found["environment"]["NVIDIA_VISIBLE_DEVICES"], docker.types.HostConfig("1.41", **found["host_config"])

    visible, config = arguments([card()])
    (request,) = config["DeviceRequests"]
    assert (visible, request["DeviceIDs"], request["Capabilities"]) == (
        "GPU-0",
        ["GPU-0"],
        [["gpu", "compute", "utility"]],
    )
    visible, config = arguments([])
    assert (visible, config.get("DeviceRequests") or []) == ("void", [])


@pytest.mark.parametrize(
    ("cards", "requires", "said"),
    [
        ([], {}, "has none"),
        ([card(driver="470.57.02")], {}, "needs driver"),
        ([card()], {"gpus": 2}, "needs 2 NVIDIA GPUs"),
        ([card()], {"capability": "9.0"}, "compute capability 9.0"),
        ([card()], {"tensor_cores": False}, "without tensor cores"),
        ([card()], {"gpu_memory": "40GiB"}, "40.0 GiB"),
    ],
)
@pytest.mark.slow
def test_what_the_machine_lacks_is_decided_before_resolving(tmp_path, cards, requires, said):
    project = Project(tmp_path, environment={"torch": "2.5.1", "cuda": "12.6"}, requires=requires)
    install_cards(project, *cards)
    claim = project.run("--offline", "--backend", "local")
    assert (claim["verdict"], said in claim["reason"], bool(claim["remedy"])) == ("not_run", True, True)


@pytest.mark.slow
def test_the_founding_environments_are_refused_by_architecture_or_planned(tmp_path):
    project = Project(tmp_path)

    def reasons(*cards):
        install_cards(project, *cards)
        scenarios = json.loads(project.repro("plan", "-f", ROOT / "matrix.yaml", "--json", "--offline").stdout)[
            "scenarios"
        ]
        return [c["reason"] for s in scenarios for c in s["claims"] if not c["stand_in"]]

    assert all("has none" in reason for reason in reasons())
    assert reasons(card("RTX 3090", "8.6"))[0] is None
    assert reasons(card("V100", "7.0"), card("V100", "7.0"))[1:3] == [None, None]
    assert "built for 7.0, 7.5, 8.0, 8.6" in reasons(card("H100", "9.0"))[0]


@pytest.mark.slow
def test_scenarios_run_side_by_side_each_on_its_own_card(tmp_path):
    script = """
        card = os.environ["CUDA_VISIBLE_DEVICES"]
        open(os.path.join(P["meeting"], card + ".seen"), "w").close()
        while sum(name.endswith(".seen") for name in os.listdir(P["meeting"])) < 2:
            time.sleep(0.01)
        say(value=1, card=int(card[4]), cards=len(card.split(",")))
    """
    project = Project(tmp_path, script, requires={"gpus": 1}, timeout=60)
    project.case["params"]["meeting"] = str(tmp_path)
    project.matrix["scenarios"]["other"] = project.case
    project.save()
    install_cards(project, card(), card())
    assert project.run()["verdict"] == "not_reproduced"
    assert {(t.scenario, t.metrics["card"], t.metrics["cards"]) for t in project.trials()} == {
        ("case", 0, 1),
        ("other", 1, 1),
    }


FAKE_CUDA = """
import os, types
_initialized, queued, fraction = False, [], 1.0
_lazy_call = queued.append
is_available = lambda: os.environ["CUDA_VISIBLE_DEVICES"] != "" and "BROKEN" not in os.environ
device_count = lambda: 1
max_memory_allocated = lambda index=0: 4096
get_device_name = lambda index: "NVIDIA H100"
get_device_capability = lambda index: (9, 0)
get_device_properties = lambda index: types.SimpleNamespace(total_memory=2**33)
get_arch_list = lambda: ["sm_86", "compute_86"]
def set_per_process_memory_fraction(value, index):
    global fraction
    fraction = value
def init():
    global _initialized
    _initialized = is_available()
    for call in queued:
        call()
"""


def on_fake_torch(tmp_path, env=(), **scenario):
    script = "import json, torch\ntorch.cuda.init()\nprint(json.dumps({'value': torch.cuda.fraction}))"
    project = Project(
        tmp_path,
        script,
        prelude="",
        requires={"gpus": 1},
        env={"PYTHONPATH": str(tmp_path / "site"), **dict(env)},
        **scenario,
    )
    package = tmp_path / "site/torch"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("from . import cuda, version\n__version__ = '2.1.0'")
    (package / "version.py").write_text("cuda = '11.8'")
    (package / "cuda.py").write_text(FAKE_CUDA)
    install_cards(project, card("NVIDIA H100", "9.0"), busy=True)
    return project


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", "cold"])
def test_a_trial_records_its_card_and_its_company_and_keeps_to_its_cap(tmp_path, start):
    project = on_fake_torch(tmp_path, start=start, limits={"gpu_memory": "2GiB"})
    claim = project.run()
    assert (claim["machine"], claim["baseline"]) == ("NVIDIA H100", 0.25)
    trial = project.trials()[0]
    assert (trial.ran_on.driver, trial.ran_on.cuda, trial.ran_on.ptx) == ("535.104.05", "11.8", True)
    assert trial.metrics["peak_gpu_bytes"] == 4096
    assert "Another process was on the GPU" in trial.warnings[0]


@pytest.mark.slow
def test_a_gpu_claim_never_falls_back_to_the_processor(tmp_path):
    claim = on_fake_torch(tmp_path, env={"BROKEN": "1"}).run()
    assert claim["verdict"] == "not_run"
    assert "could not open one" in claim["reason"]


@pytest.mark.slow
def test_doctor(tmp_path):
    project = Project(tmp_path, requires={"tensor_cores": True})
    install_cards(project, card("NVIDIA GeForce GTX 1650", "7.5"))
    project.env["DOCKER_HOST"] = f"unix://{tmp_path}/none"
    said = project.repro("doctor").stdout
    for words in ("GTX 1650, 24.0 GiB, capability 7.5, no tensor cores", "0 of 1 claims can run", "No Docker engine"):
        assert words in said


@pytest.mark.slow
def test_a_claim_that_cannot_run_here_borrows_no_verdict_from_one_with_its_cells(tmp_path):
    project = Project(tmp_path, "say(value=1 + P['side'])", rounds=6)
    claims = project.case["claims"]
    claims["on-a-gpu"] = claims["worse"] | {"requires": {"gpus": 1}}
    project.save()
    install_cards(project)
    found = json.loads(project.repro("run", "--json").stdout)["claims"]
    assert [(one["claim"], one["verdict"]) for one in found] == [("worse", "reproduced"), ("on-a-gpu", "not_run")]
