import ast

import pytest

from repro.analysis.places.graphs import shrunk, whole
from repro.model.traces import Step


def chain(*operators):
    steps = [Step(name="l_x_", value="torch.ones(2).requires_grad_()")]
    for name in operators:
        before = steps[-1].name
        steps.append(Step(name=name, uses=[before], call=f"torch.{name}({before})", value=f"value_of_{name}"))
    return steps


@pytest.mark.parametrize("guilty", [["sin"], ["exp"], ["tanh"], ["cos", "exp"]])
def test_a_graph_shrinks_to_the_calls_that_show_the_fault(guilty):
    first = whole(chain("sin", "abs", "cos", "exp", "log", "tanh"), "inductor", None)[0]
    smallest = shrunk(first, lambda excerpt: set(guilty) <= {call.name for call in excerpt.calls})
    assert [call.name for call in smallest.calls] == guilty


def test_the_script_takes_the_cut_value_as_its_input():
    first = whole(chain("sin", "cos"), "aot_eager", None)[0]
    source = shrunk(first, lambda excerpt: excerpt.calls[-1].name == "cos").source()
    assert "sin = value_of_sin" in source
    assert 'torch.compile(function, backend="aot_eager")' in source
    assert "torch.sin" not in source


def test_gradients_are_compared_only_after_the_forward_pass_was():
    forward, backward = (one.source() for one in whole(chain("sin"), "inductor", None))
    assert ("grad(loss" in forward, "grad(loss, [x]" in backward, "l_x_" in backward) == (False, True, False)
    ast.parse(backward)


def test_the_script_keeps_the_programs_settings_and_nothing_else():
    program = """
import json, torch
from torch._inductor import config
config.max_fusion_size = 1
torch.set_float32_matmul_precision("high")
model = build()
model.training = False
torch.compile(model, mode="max-autotune", dynamic=flag)
"""
    source = whole(chain("sin"), "inductor", None, program)[0].source()
    assert "import config\nconfig.max_fusion_size = 1\ntorch.set_float32_matmul_precision('high')" in source
    assert "torch.compile(function, mode='max-autotune')" in source
    assert "model" not in source
