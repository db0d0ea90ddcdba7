"""`compile=` as a side, on a stand-in for torch whose inductor adds one to every result."""

import abc
import json
from importlib import import_module

import pytest

from repro.backends.base import PYTHON_PATH
from repro.errors import BadInput
from repro.planning.comparing import plan_comparison
from repro.planning.question import Question
from repro.progress import SILENT
from tests.support.project import Project

TORCH = """
import collections, sys, types
__version__ = "1.0"
counters = collections.defaultdict(collections.Counter)
sys.modules["torch._dynamo.utils"] = types.SimpleNamespace(counters=counters)
sys.modules["torch._dynamo"] = types.SimpleNamespace(list_backends=lambda exclude_tags: ["eager", "inductor"])
def compile(model=None, *, backend="inductor", mode=None):
    assert backend == "inductor" or mode is None
    if model is None:
        return lambda model: compile(model, backend=backend, mode=mode)
    def compiled(x):
        counters["stats"]["unique_graphs"] += 1
        return model(x) + (backend == "inductor")
    return compiled
"""
CALLS = "from torch import compile\nprint('result', compile(abs, mode='max-autotune')(-3))"
IN_A_CHILD = f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {CALLS!r}], check=True)"


def compared(tmp_path, script, baseline, candidate):
    (tmp_path / "torch.py").write_text(TORCH)
    project = Project(tmp_path / "project", script, prelude="")
    sides = ("--baseline", baseline, "--candidate", candidate, "--env", f"PYTHONPATH={tmp_path}")
    done = project.repro("compare", "script.py", *sides, "--metric", "output", "--backend", "local", "--json")
    return json.loads(done.stdout)["claims"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "candidate", "verdict", "code"),
    [
        (CALLS, "host", "reproduced", None),
        (IN_A_CHILD, "compile=inductor", "reproduced", None),
        (CALLS, "compile=eager", "not_reproduced", None),
        ("import torch\ntorch.compile(abs)\nprint('result', 3)", "host", "inconclusive", "nothing_compiled"),
        (CALLS, "compile=my_backend", "not_run", "side_skipped"),
    ],
)
def test_compile_is_a_side(tmp_path, script, candidate, verdict, code):
    claim = compared(tmp_path, script, "compile=off", candidate)
    assert (claim["verdict"], claim["because"] and claim["because"]["code"]) == (verdict, code)


def planned(tmp_path, baseline, candidate, **stated):
    (tmp_path / "script.py").write_text("import torch")
    question = Question(tmp_path / "script.py", stated, offline=True)
    return plan_comparison(question, baseline, candidate, SILENT).plan.scenarios[0].claims[0]


def test_a_card_whose_output_is_compared_with_the_cpus_gets_the_same_random_inputs(tmp_path):
    assert planned(tmp_path, "device=cpu", "host", metric="output").candidate["mode.device"] == "cuda"
    assert "mode.device" not in planned(tmp_path, "device=cpu", "host", metric="time").candidate


@pytest.mark.parametrize("slip", ["compile=inducter", "compile=true", "compile=", "device=mps", "mode.observe=values"])
def test_a_mode_that_does_not_exist_is_refused(tmp_path, slip):
    with pytest.raises(BadInput, match=r"compile|device"):
        planned(tmp_path, "host", slip)


def test_the_stand_in_for_a_cuda_event_passes_the_check_that_dynamo_makes_on_import(monkeypatch):
    monkeypatch.syspath_prepend(PYTHON_PATH)
    base = abc.ABCMeta("_EventBase", (), {"__module__": "torch._streambase", "query": abc.abstractmethod(lambda _: 0)})
    event = import_module("_repro.modes.devices")._queue_like(type("Event", (dict, base), {}))()
    event.record()
    assert (isinstance(event, base), isinstance(event, dict), event.elapsed_time(event)) == (True, False, 0)


VEC_ISA = """
import types
config, checked = types.SimpleNamespace(cpp=types.SimpleNamespace(cxx="g++")), []
class VecISA:
    def __str__(self):
        return "avx2"
    def {name}(self, code="good"):
        checked.append(code)
        return code == "good"
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "name", "cache", "metric", "checks"),
    [
        ("cpu_vec_isa", "check_build", "shared", "value", 1),
        ("codecache", "__bool__", "shared", "value", 1),
        ("cpu_vec_isa", "check_build", "fresh", "value", 2),
        ("cpu_vec_isa", "check_build", "shared", "seconds", 2),
    ],
)
def test_the_compilers_set_up_is_kept_only_in_a_shared_cache_that_nothing_times(
    tmp_path, module, name, cache, metric, checks
):
    (folder := tmp_path / "site/torch/_inductor").mkdir(parents=True)
    (folder.parent / "__init__.py").write_text(TORCH)
    (folder / f"{module}.py").write_text(VEC_ISA.format(name=name))
    script = f"""
    from torch._inductor import {module} as found
    assert found.VecISA().{name}() and not found.VecISA().{name}("bad")
    say(value=1 + P["side"], seconds=1 + P["side"], checks=len(found.checked))
    """
    terms = {"cache": cache, "claim": {"metric": metric}, "env": {"PYTHONPATH": str(tmp_path / "site")}}
    project = Project(tmp_path / "project", script, start="cold", **terms)
    assert project.run()["verdict"] == "reproduced"
    assert project.trials()[-1].metrics["checks"] == checks
