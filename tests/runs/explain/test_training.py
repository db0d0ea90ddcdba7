"""What parts first in two training runs, and the places of failures in commits and tests."""

import shutil
import textwrap

import pytest
import yaml

import repro
from tests.support.explaining import codes, marked, write
from tests.support.project import ROOT
from tests.support.trees import HERE, Repo

LIBRARY = """
import torch
FAULT = os.environ["FAULT"].split() if NEW else []
class Leak(torch.autograd.Function):
    @staticmethod
    def forward(context, x): return x.relu()
    @staticmethod
    def backward(context, gradient): return gradient * (0.5 if "backward" in FAULT else 1)
class Block(torch.nn.Module):
    def __init__(self, is_last):
        super().__init__()
        self.linear, self.is_last, self.calls = torch.nn.Linear(8, 8), is_last, 0
    def forward(self, x):
        self.calls += 1
        x = self.linear(x)
        x = x / 3 * 3 if NEW else x
        is_wrong = "forward" in FAULT and self.is_last and self.calls > 2
        x = torch.nn.functional.softmax(x, dim=0 if is_wrong else 1)
        return Leak.apply(torch.nn.functional.dropout(x, 0.1)) if self.is_last else x
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.Sequential(Block(False), Block(True))
    def forward(self, x): return self.blocks(x).sum(1)
def batch():
    if "draw" in FAULT: torch.rand(3)
    x = torch.randn(16, 8)
    return x.abs() if "batch" in FAULT else x
def optimizer(model): return torch.optim.SGD(model.parameters(), lr=0.2 if "update" in FAULT else 0.1)
"""
TRAINING = """
import torch, torch._dynamo
import library
torch.manual_seed(0)
model = library.Model()
optimizer = library.optimizer(model)
for step in range(5):
    x = library.batch()
    loss = (model(x) - x[:, 0]).square().mean()  # here
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("step", step, "loss", loss.item())
"""


def explained(folder, fault, training=TRAINING):
    script, env = write(folder, LIBRARY, training)
    lock = yaml.safe_load((ROOT / "images/cpu-2.1.2.lock.json").read_text())
    (folder / "matrix.yaml").write_text(yaml.safe_dump({"version": 2, "environments": {"torch2": lock["spec"]}}))
    (folder / "images").mkdir()
    shutil.copy(ROOT / "images/cpu-2.1.2.lock.json", folder / "images/torch2.lock.json")
    sides = {role: ["torch2", f"param.side={side}"] for role, side in (("baseline", "old"), ("candidate", "new"))}
    where = {"backend": "local", "out": folder / "out", "file": folder / "matrix.yaml"}
    return repro.explain(script, **sides, metric="loss", env=env | {"FAULT": fault}, **where)


def described(place):
    return place.parts, place.step, place.module, place.call, place.backward


@pytest.mark.registry
def test_other_random_numbers_do_not_hide_a_computation_inside_a_librarys_model(tmp_path):
    luck, fault = explained(tmp_path, "draw forward").places
    assert (luck.parts, luck.step) == ("random_state", 0)
    assert described(fault) == ("computation", 2, "blocks.1 (Block)", "torch.nn.functional.softmax", False)
    assert fault.line == marked(tmp_path) and "inside_library" in codes(fault)


@pytest.mark.registry
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("batch", ("batches", 0, None, "torch.Tensor.abs", False)),
        ("backward", ("computation", 0, "blocks.1 (Block)", "torch.Tensor.relu", True)),
        ("update", ("computation", 0, None, "SGD.step", False)),
    ],
)
def test_what_parts_first_is_named(tmp_path, fault, expected):
    assert list(map(described, explained(tmp_path, fault).places)) == [expected]


@pytest.mark.registry
def test_an_update_with_no_optimizer_is_not_taken_for_the_next_forward_pass(tmp_path):
    by_hand = "for p in model.parameters(): p.data -= (0.2 if library.FAULT else 0.1) * p.grad"
    training = TRAINING.replace("optimizer = library.optimizer(model)", "").replace("optimizer.step()", by_hand)
    (place,) = explained(tmp_path, "update", training.replace("optimizer.", "model.")).places
    assert described(place) == ("computation", 0, None, "the program's own update, before this line", False)


CALC = "def mean(values):\n    total = sum(values)\n    return total / len(values)\n"
TESTS = """
    import calc
    def test_broken_all_along(): assert False
    def test_mean():
        values = [1.0, 2.0, 6.0]
        found = calc.mean(values)  # here
        assert found == 3
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "place"),
    [("total / len(values)[0]", ("calc.py", 4, None)), ("total / 2", ("test_calc.py", 6, "calc.mean"))],
)
def test_a_test_that_the_working_tree_breaks_is_placed(tmp_path, monkeypatch, edit, place):
    repo = Repo(tmp_path / "project", {"calc.py": CALC, "test_calc.py": textwrap.dedent(TESTS)})
    repo.write({"calc.py": "# Lines move.\n" + CALC.replace("total / len(values)", edit)})
    monkeypatch.chdir(repo.folder)
    sides = {"baseline": f"git:main,{HERE}", "candidate": f".,{HERE}"}
    result = repro.explain(command=["pytest"], **sides, backend="local", out=tmp_path / "out")
    assert (result.places[0].file, result.places[0].line, result.places[0].call) == place
    assert "calc.mean" in result.report.read_text()
