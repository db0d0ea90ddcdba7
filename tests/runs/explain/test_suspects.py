"""Calls that look like the place and are not, from small traces of a made-up library."""

import os
import signal
import subprocess
import textwrap
from types import SimpleNamespace

import pytest

from repro.analysis.places.calls import sites_for, why_gone
from repro.analysis.places.costs import larger_calls, slower_calls
from repro.analysis.places.origins import origins
from repro.analysis.places.scripts import Draft, write_script
from repro.execution.recording import read_traces
from repro.model.run import Failure
from repro.model.traces import Cost, Event, Recorded, Site, Trace
from repro.report.explanation import sentence
from repro.runs.explain.events import FailureSearch
from tests.runs.explain.test_recorder import recorded
from tests.support.runs import trial

LIBRARY = """
class Box:
    def __init__(self, value): self.value = value
    def grow(self): self.value += 1 + NEW
    def read(self): return self.value
def apply(function): return function()
def add(x): return x + type(x)(NEW)
def fill(x): x.append(__import__('numpy').ones(3)); x.reverse() if NEW else x.pop()
def twice(function): return lambda x: function(function(x))
def one(): return 1.0
def two(): return 2.0
kept = []
def leak(): kept.append(tuple(tuple(map(float, range(40))) for _ in range(200 * NEW)))
"""
MIB = 2**20


def side(folder, program, mode, *, new, **request):
    (own := folder / f"{mode}-{new}").mkdir()
    (folder / "library.py").write_text(f"NEW = {new}\n{LIBRARY}")
    head = f"import sys; sys.dont_write_bytecode = True; sys.path.append({str(folder)!r}); import library\n"
    recorded(own, head + textwrap.dedent(program).strip(), mode, room=1000, **request)
    return Recorded(trial("s", {}), read_traces({path.name: path.read_bytes() for path in own.glob("explain-*")}))


def both(folder, program, mode="values"):
    return side(folder, program, mode, new=False), side(folder, program, mode, new=True)


def made(costs, **fields):
    sites = {key: Site(id=n, name=key.partition("|")[2], count=2) for n, key in enumerate(costs)}
    return Recorded(trial("s", {}), {"main": Trace(sites=sites, costs=costs, **fields)})


@pytest.mark.parametrize(
    "program",
    [
        "library.Box(library.two() if library.NEW else library.one()).read()",
        "library.apply(lambda: library.two() if library.NEW else library.one())",
        "library.apply(lambda: 2.0 if library.NEW else library.one())",
    ],
)
def test_a_call_that_hands_on_the_programs_own_difference_is_no_origin(tmp_path, program):
    assert origins(*both(tmp_path, program)) == []


@pytest.mark.slow
def test_the_earlier_calls_of_a_closed_object_are_named(tmp_path):
    (found,) = origins(*both(tmp_path, "box = library.Box(1)\nbox.grow()\nbox.read()"))
    said = sentence(found.place.evidence[0])
    assert found.place.line == 4 and "library.Box at program.py:2, library.Box.grow at program.py:3" in said


@pytest.mark.slow
def test_a_leak_of_small_python_objects_is_placed(tmp_path):
    found = larger_calls(*both(tmp_path, "for _ in range(40):\n    library.one()\n    library.leak()", "memory"))
    assert [one.place.call for one in found] == ["library.leak"]


def test_a_call_that_needs_more_below_the_peak_is_not_its_place():
    def peaks(early, late):
        costs = {"p.py:1:1|early": Cost(largest=early, top=early), "p.py:2:2|late": Cost(largest=late, top=late)}
        return made(costs, total=late)

    found = larger_calls(peaks(10 * MIB, 500 * MIB), peaks(400 * MIB, 600 * MIB))
    assert [one.place.call for one in found] == ["late"]


def test_a_second_compile_is_named_before_the_first():
    key = "p.py:1:1|step"
    pair = made({key: Cost(total=0.1)}, total=0.1), made({key: Cost(total=2, compiled=[0, 1])}, total=2)
    (found,) = slower_calls([pair], by_own_clock=False)
    assert [(one.code, one.data["call"]) for one in found.place.evidence] == [("compiles_again", 2), ("compiles", 1)]


def test_a_call_is_tested_with_the_sites_that_the_recorder_changes():
    traced = made({"p.py:1:1|torch.empty": Cost(), "p.py:2:2|torch.add": Cost(), "p.py:3:3/1|torch.nn.Tanh": Cost()})
    assert sites_for(["p.py:3:3/1|torch.nn.Tanh"], traced) == ["p.py:1:1", "p.py:3:3"]
    assert sites_for(["p.py:2:2|torch.add|backward"], traced) is None


@pytest.mark.parametrize(("last_active", "lines"), [(1, [7]), (59.9, [])])
def test_a_program_that_is_still_busy_has_not_hung_in_its_last_call(last_active, lines):
    hang = Failure(kind="timeout")
    trace = Trace(current=Event(key="p.py:7:1|wait", name="library.wait"), last_active=last_active)
    run = Recorded(trial("s", {}, failure=hang), {"main": trace})
    sides = SimpleNamespace(claim=SimpleNamespace(baseline=1, candidate=1), timeout=60, run=lambda *_: run)
    located = FailureSearch(sides, SimpleNamespace(failure=lambda: hang)).locate()
    assert [one.place.line for one in located.found] == lines
    assert len(located.leads) == 1 - len(lines)


def test_a_script_gets_its_time_limit(tmp_path):
    program = "import os, signal\nif signal.alarm(0): os.kill(os.getpid(), signal.SIGALRM)"
    with pytest.raises(subprocess.CalledProcessError) as ended:
        recorded(tmp_path, program, "plain", limit=30)
    assert ended.value.returncode == -signal.SIGALRM


def test_a_captured_call_ends_the_program(tmp_path):
    request = {"key": "program.py:2:1|abort", "number": 0, "process": "main"}
    recorded(tmp_path, "import os\nos.abort()", "capture", **request)
    assert "explain-main.recipe" in os.listdir(tmp_path)


@pytest.mark.slow
def test_a_numpy_scalar_is_exchanged_and_arrays_that_do_not_match_are_not(tmp_path):
    program = """
        import numpy
        assert library.add(numpy.uint8(3)) == 3
        arrays = [numpy.zeros(3)]
        library.fill(arrays)
        assert arrays[0].sum() == 3 * library.NEW
    """
    sites = side(tmp_path, program, "events", new=False).main.sites
    keys = [key for key in sites if key.endswith(("|add", "|fill"))]
    kept = side(tmp_path, program, "keep", new=False, keys=keys).main.kept
    changed = side(tmp_path, program, "substitute", new=True, keys=keys, kept=kept[keys[0]] | kept[keys[1]]).main
    assert (changed.replaced, changed.faults) == ({keys[0]: 1}, [])


@pytest.mark.slow
def test_a_call_that_cannot_be_made_twice_is_no_fault_of_the_recorder(tmp_path):
    program = "library.apply(iter([1]).__next__)"
    (key,) = side(tmp_path, program, "events", new=False).main.sites
    trace = side(tmp_path, program, "time", new=False, again=[key]).main
    assert (trace.costs[key].again, trace.faults) == (None, [])


def test_a_function_that_a_call_returned_is_made_by_that_call(tmp_path):
    program = "library.twice(abs)(-1)"
    key = [*side(tmp_path, program, "events", new=False).main.sites][-1]
    recipe = side(tmp_path, program, "capture", new=False, key=key, number=0, process="main").main.recipe
    assert "twice = library.twice(abs)\nresult = twice(-1)" in write_script(Draft(recipe, "output"))


def test_a_program_that_the_recorder_slows_past_its_limit_is_told_so():
    late = Recorded(trial("s", {}, failure=Failure(kind="timeout")), {})
    assert "--timeout" in sentence(why_gone(made({}), late)) and "--timeout" not in sentence(why_gone(made({})))
