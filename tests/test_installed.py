"""The main job, as a user has it: installed, in an empty folder outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.project import ROOT

pytestmark = pytest.mark.registry


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


def installed_and_run(tmp_path, requirement, *arguments):
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", tmp_path / "venv", requirement)
    folder = tmp_path / "empty"
    folder.mkdir()
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"CUDA_VISIBLE_DEVICES": ""}
    for command in (["init"], ["run", "--json", *arguments]):
        done = subprocess.run(
            [tmp_path / "venv/bin/repro", *command], cwd=folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
    assert f"Report: {(folder / 'reports/latest/index.html').resolve()}" in done.stderr
    assert {path.name: path.read_bytes() for path in folder.glob("images/*")} == {
        path.name: path.read_bytes() for path in ROOT.glob("images/*.lock.json")
    }, "the committed locks are current, and nothing else was resolved"
    trials = [json.loads(line) for line in (folder / "reports/latest/trials.jsonl").read_text().splitlines()]
    return json.loads(done.stdout)["claims"], trials


@pytest.mark.docker
def test_from_a_wheel_the_four_cases_are_decided_in_containers(tmp_path):
    uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    claims, trials = installed_and_run(tmp_path, next(tmp_path.glob("*.whl")))
    assert {(t["ran_on"]["backend"], t["start"], t["metrics"]["failed"]) for t in trials} == {("docker", "fork", 0)}
    assert all(claim["verdict"] == "not_run" and "GPU" in claim["reason"] for claim in claims if not claim["stand_in"])
    ran = [claim for claim in claims if claim["verdict"] != "not_run"]
    found = {claim["claim"]: (claim["verdict"], claim["causes"], claim["cleared"]) for claim in ran}
    the_copy = ("reproduced", [["grad_copy"]], ["buffers", "epsilon", "scale_window"])
    no = ("not_reproduced", [], [])
    # Whether autocast pays depends on the processor, but it is decided.
    assert found.pop("autocast-slower")[0] in ("reproduced", "not_reproduced")
    assert found == {
        "learns-worse": ("reproduced", [["zero_grad"]], ["optimizer"]),
        "more-memory": the_copy,
        "accuracy-four-replicas": the_copy,
        "accuracy-one-replica": no,
        "accuracy-reducing-masters": no,
        "pass-through-slower": no,
        "second-step-slow": ("reproduced", [["momentum", "pt2"]], []),
        "slow-after-warm-up": no,
    }
    compiling = [t for t in trials if t["scenario"] == "sgd-momentum-pt2" and t.get("warnings")]
    assert {(t["cell"]["momentum"], t["cell"]["pt2"], t["cell"]["warmup"]) for t in compiling} == {(0.9, True, 1)}


def test_from_a_git_address_a_case_is_decided_locally(tmp_path):
    repository = tmp_path / "repository"
    for name in ("repro", "images", "scenarios", "docs"):
        shutil.copytree(ROOT / name, repository / name)
    for name in ("pyproject.toml", "README.md", "matrix.yaml", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy the checkout"]):
        subprocess.run([*git, *arguments], check=True)
    claims, _ = installed_and_run(tmp_path, f"git+{repository.as_uri()}", "fusedadam-zero-grad", "--backend", "local")
    assert [(c["causes"], c["cleared"]) for c in claims if c["verdict"] != "not_run"] == [
        ([["zero_grad"]], ["optimizer"])
    ]
