"""One trial in a real worker, with no run around it."""

import sys
import textwrap
from contextlib import closing
from types import SimpleNamespace

from repro.backends.base import Launch
from repro.backends.local import Process
from repro.backends.worker import Worker
from repro.environments.building.stack import Stack
from repro.execution.outcome import read_outcome
from repro.model.environment import Facts
from repro.model.plan import PlannedScenario, Program
from repro.model.run import RanOn


def one_trial(
    folder, script, start="fork", *, files=None, capture=False, preload=(), python=None, cell=None, trace=None, **terms
):
    """Its fields, with its log and artifacts. `start` may also be "command"."""
    folder.mkdir(exist_ok=True)
    for name, text in ({"script.py": textwrap.dedent(script)} | (files or {})).items():
        (folder / name).write_text(text)
    how = {"command": ["python", "script.py"]} if start == "command" else {"script": "script.py"}
    program = Program(**how, capture=capture, preload=list(preload))
    scenario = PlannedScenario.model_construct(name="case", program=program, family=1, rounds=1, **terms)
    stack = Stack(python or [sys.executable], Facts(python="3"))
    with closing(Process(Launch(stack, False, folder, scenario.limits, scenario.env))) as channel:
        worker = Worker(channel, scenario, cold=start != "fork", needs_gpu=False, watch_memory=True)
        unsafe = worker.ready()
        outcome = read_outcome(
            worker.run(cell or {}, 1, trace=trace), RanOn(backend="local", pinned=False), scenario.timeout
        )
    return SimpleNamespace(**outcome.fields, log=outcome.log.decode(), artifacts=outcome.artifacts, unsafe=unsafe)
