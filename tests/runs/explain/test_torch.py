"""The oldest torch that explain supports: backward passes and DataLoader workers."""

import pytest

from repro.runs.explain import minimal
from tests.support.explaining import explained, marked

pytestmark = pytest.mark.registry
LIBRARY = """
import torch
class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x): return x * 2
    @staticmethod
    def backward(context, gradient):
        if NEW and gradient.dim() == 3: raise RuntimeError("no backward for 3 axes")
        return gradient * (3 if NEW else 2)
def double(x): return Double.apply(x)
def decode(x): return x.flip(0) if NEW else x.clone()
"""
TRAINING = """
import torch, library
torch.manual_seed(0)
first, second = torch.nn.Linear(6, 6), torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(6, 1))
optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.1)
for _ in range(3):
    hidden = library.double(first(torch.randn({})))  # here
    loss = second(hidden).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
"""


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    monkeypatch.setattr(minimal, "SECONDS_TO_SHRINK", 0)
    monkeypatch.setattr(minimal, "SECONDS_TO_REDUCE", 0)


@pytest.mark.parametrize(("shape", "symptom"), [("4, 6", "output"), ("2, 4, 6", "failure")])
def test_a_fault_in_a_backward_pass_is_placed_at_its_forward_call(tmp_path, shape, symptom):
    result = explained(tmp_path, LIBRARY, TRAINING.format(shape), torch=True)
    place = result.places[0]
    assert (result.symptom, place.line, place.call, place.backward) == (
        symptom,
        marked(tmp_path),
        "library.double",
        True,
    )
    assert symptom == "failure" or "from element 0" in place.candidate
    assert ".backward(" in result.script.source and result.remarks == []


def test_a_fault_in_a_data_loaders_worker(tmp_path):
    program = """
        import torch, library
        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 4
            def __getitem__(self, index):
                return library.decode(torch.arange(5.0) + index)  # here
        for batch in torch.utils.data.DataLoader(Rows(), batch_size=2, num_workers=2):
            print(batch[:, 0].sum().item())
    """
    result = explained(tmp_path, LIBRARY, program, torch=True)
    assert [(place.line, place.worker) for place in result.places] == [(marked(tmp_path), True)]
    assert "library.decode(x)" in result.script.source
