"""A program must do under the recorder what it does without it, and its trace must stay small."""

import ast
import json
import os
import subprocess
import sys

import pytest

from repro.backends.base import PYTHON_PATH

PROGRAM = '''
"""A docstring."""
from __future__ import annotations
import asyncio, collections, dataclasses, enum, functools, pickle, sys, typing
import numpy

count = 0
Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "red")

@dataclasses.dataclass
class Base:
    size: list[int] | None = None
    def name(self): return "base"

class Child(Base):
    __private = 2
    def name(self):
        """Its own."""
        self.__private += 1
        return super().name() + str(self.__private) + str(sorted(locals()))

def counter():
    global count
    total = 0
    def add(n=1 + 1):
        nonlocal total
        total += n
        return total
    count += add() + add()
    yield from (add(n) for n in range(2))

async def later(x): return -x

x = numpy.arange(12.0).reshape(3, 4)
alias = x
x += 1
x[1:, ::2] *= 2
x[0] = [*map(abs, (-1, 2, 3, 4))]
match x.shape:
    case (3, -1 | 4): print("matched", f"{x[1, 0] + 1:.1f}", 1 < x[0, 1] < 3, (~(x > 3)).sum())
try:
    x @ x
except ValueError:
    print("refused")
print(alias.tolist(), list(counter()), count, Child().name(), Child.name.__doc__, __doc__, Base.__annotations__)
print(pickle.loads(pickle.dumps([Point(1, 2), Colour.red, Base([1])])), asyncio.run(later(x[0, 0])), eval("count"))
print(functools.reduce(lambda a, b: a + b, x), sys._getframe().f_lineno, typing.cast(int, 3), __name__)
'''


def recorded(folder, program, mode, **request):
    (folder / "program.py").write_text(program)
    (folder / "input").write_text(json.dumps({"mode": mode, "script": "program.py", "root": ".", **request}))
    env = {"PYTHONPATH": str(PYTHON_PATH), "REPRO_INPUT": "input", "REPRO_ARTIFACTS": str(folder)}
    command = [sys.executable, "-c", "from _repro.explain.launch import main; main()"]
    return subprocess.check_output(command, cwd=folder, env=os.environ | env, text=True)


@pytest.mark.parametrize("mode", ["values", "time", "memory", "events"])
@pytest.mark.slow
def test_a_program_prints_the_same_under_the_recorder(tmp_path, mode):
    printed = recorded(tmp_path, PROGRAM, mode, room=1000)
    assert printed == subprocess.check_output([sys.executable, "program.py"], cwd=tmp_path, text=True)
    trace = json.loads((tmp_path / "explain-main.json").read_text())
    names = {site["name"] for site in trace["sites"].values()}
    assert {"numpy.arange", "numpy.ndarray.reshape", "numpy.ndarray.__iadd__", "numpy.ndarray.__setitem__"} <= names
    assert trace["faults"] == []


def test_what_runs_in_a_trial_is_written_for_python_3_6():
    for path in (PYTHON_PATH / "_repro").rglob("*.py"):
        assert ast.parse(path.read_text(), feature_version=(3, 6)).body


@pytest.mark.slow
def test_a_trace_does_not_grow_with_the_calls(tmp_path):
    sizes = []
    for calls in (2_000, 16_000):
        recorded(tmp_path, f"import zlib\nfor n in range({calls}): zlib.crc32(b'', n)", "values", room=1000)
        trace = json.loads((tmp_path / "explain-main.json").read_text())
        assert trace["calls"] == calls
        sizes.append(len(json.dumps(trace | {"order": None})))
    assert sizes[1] < 1.1 * sizes[0]
