import json
import os

import pytest

from repro.matrix.load import load_matrix
from repro.model.jobs import JobOptions
from repro.planning.matrices import plan_matrix
from repro.remote.cloud.site import Inputs
from repro.remote.cloud.split import split

# With `stall`, the third round waits for the file that GATE names: a known moment at which to interrupt a job.
SCRIPT = """\
import json, os, random, time

params, seed = json.loads(os.environ["REPRO_PARAMS"]), int(os.environ["REPRO_SEED"])
if params.get("stall") and seed >= 3 and params["level"] > 1:
    while not os.path.exists(os.environ.get("GATE", "")):
        time.sleep(0.1)
with open(os.path.join(os.environ["REPRO_ARTIFACTS"], "note.bin"), "wb") as note:
    note.write(bytes([255, seed % 256]))
print("devices:", os.environ.get("CUDA_VISIBLE_DEVICES"))
print(json.dumps({"cost": params["level"] * (1 + random.Random(seed * 7 + params["level"]).random() / 100)}))
"""


class Project:
    def __init__(self, folder):
        self.folder, self.matrix, self.gate = folder, folder / "matrix.yaml", folder / "gate"
        folder.mkdir()
        (folder / "cost.py").write_text(SCRIPT)

    @staticmethod
    def claim(**keys):
        return {"metric": "cost", "baseline": {"level": 1}, "candidate": {"level": 2}} | keys

    def scenario(self, claims=None, **keys):
        return {
            "script": "cost.py",
            "env": {"GATE": str(self.gate)},
            "claims": claims or {"dearer": self.claim()},
        } | keys

    def write(self, environments=None, **scenarios):
        document = {"version": 1, "environments": environments or {}, "scenarios": scenarios}
        self.matrix.write_text(json.dumps(document, indent=1, ensure_ascii=False))
        return self

    def submission(self, *, containers=False, **options):
        planned = plan_matrix(load_matrix(self.matrix))
        self.inputs = Inputs(planned.scripts, self.folder / "images")
        return split(planned.plan, JobOptions(**{"poll": 0.05} | options), containers=containers)


@pytest.fixture(autouse=True)
def no_real_site(monkeypatch):
    """Left without a configuration, Slurm's commands would look for this network's own cluster."""
    monkeypatch.setenv("SLURM_CONF", os.devnull)
    monkeypatch.delenv("REPRO_TO", raising=False)


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path / "my projét")
    monkeypatch.chdir(made.folder)
    return made
