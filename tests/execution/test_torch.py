"""Forked trials against `python script.py`, on a real torch."""

import shutil

import pytest

from tests.support.project import ROOT, Project

pytestmark = pytest.mark.registry
SHIPPED = {"python": "3.9.13", "torch": "1.12.1", "packages": ["numpy=1.21.5"]}
TRAINING = """
import json, os, numpy, torch
print(json.dumps({"unseeded": torch.rand(1).item(), "numpy": numpy.random.rand(), "threads": torch.get_num_threads()}))
print(json.dumps({"dtype": torch.get_default_dtype() == torch.float32}))
torch.manual_seed(int(os.environ["REPRO_SEED"]))
model, data = torch.nn.Linear(256, 256), torch.randn(512, 256)
optimizer = torch.optim.Adam(model.parameters())
for _ in range(5):
    loss = model(data).square().mean()
    loss.backward()
    optimizer.step()
print(json.dumps({"value": loss.item()}))
torch.set_default_dtype(torch.float64)
torch.set_num_threads(7)
"""


def ran(folder, script, **scenario):
    project = Project(folder, script, prelude="", environment=SHIPPED, **scenario)
    (folder / "images").mkdir()
    shutil.copy(ROOT / "images/cpu-1.12.1.lock.json", folder / "images/here.lock.json")
    project.run("--backend", "local")
    return project.trials()


def test_forked_and_cold_trials_agree(tmp_path):
    forked, cold = (ran(tmp_path / start, TRAINING, start=start) for start in ("auto", "cold"))
    assert [{trial.start for trial in trials} for trials in (forked, cold)] == [{"fork"}, {"cold"}]
    for one, other in zip(forked, cold, strict=True):
        assert [one.metrics[name] for name in ("value", "threads", "dtype")] == [
            other.metrics[name] for name in ("value", "threads", "dtype")
        ]
        assert one.ran_on == other.ran_on
        assert max(one.metrics["peak_rss_bytes"], other.metrics["peak_rss_bytes"]) < 80 * 2**20
    for name in ("unseeded", "numpy"):
        assert len({t.metrics[name] for t in forked}) == len({t.metrics[name] for t in cold})
    assert (forked[0].ran_on.torch, forked[0].ran_on.packages["numpy"]) == ("1.12.1", "1.21.5")


def test_a_variable_set_before_the_import_counts(tmp_path):
    script = "import os\nos.environ['OMP_NUM_THREADS'] = '1'\nimport torch\n"
    script += "print('{\"value\": %d}' % torch.get_num_threads())"
    assert {(trial.start, trial.metrics["value"]) for trial in ran(tmp_path, script)} == {("cold", 1)}


SAVES = """
import json, os, torch
json.loads(os.environ["REPRO_PARAMS"])
class Net(torch.nn.Linear): pass
net = Net(2, 1)
torch.nn.init.constant_(net.weight, 3)
torch.save(net, "model.pt")
big = torch.ones(300, 300, dtype=torch.bfloat16).t()
big[7, 8] = 5
state = {"big": big, "epoch": 2, "name": "a", "z": [torch.tensor([1 + 2j])]}
torch.save(state, "old.pt", _use_new_zipfile_serialization=False)
"""


def test_what_torch_saved_is_read_as_arrays(tmp_path):
    saved = ran(tmp_path, SAVES, claim={"metric": "output"}, rounds=3)[0].saved
    assert saved["model.pt"].arrays["weight"].values == [3, 3]
    arrays, others = saved["old.pt"].arrays, saved["old.pt"].others
    assert (arrays["big"].dtype, arrays["big"].shape, sum(arrays["big"].sums)) == ("bfloat16", [300, 300], 90_004)
    assert (arrays["epoch"].values, arrays["z.0"].values, others) == ([2], [1, 2], {"name": "a"})


ON_A_CARD = """
import json, torch
assert torch.cuda.is_available()
layer = torch.nn.Linear(2, 2, device="cuda").cuda().to(torch.device("cuda:0"))
x = torch.ones(2, device=0) + torch.cuda.FloatTensor([1, 2]) + layer.weight.new_zeros(2, device="cuda")
torch.cuda.synchronize()
print(json.dumps({"value": x.sum().item(), "device": layer(x).device.type}))
"""


def test_a_program_for_cuda_runs_on_the_cpu(tmp_path):
    trials = ran(tmp_path, ON_A_CARD, params={"environment": "here", "mode.device": "cpu"})
    assert {(t.metrics["value"], t.metrics["device"], *t.seen.modes) for t in trials} == {(5, '"cpu"', "device")}
