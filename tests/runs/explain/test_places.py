"""Whole explanations in real workers, on this machine's Python with numpy."""

import os
import subprocess
import sys

import pytest

from repro.runs.explain import minimal
from tests.support.explaining import codes, explained, marked

pytestmark = pytest.mark.slow
WRONG = """
import numpy
def scale(x): return x * (1 + 1e-7 * NEW)
def unused(x): return x + NEW
def pick(x, axis=0): return x.min(axis) if NEW else x.max(axis)
"""


@pytest.fixture
def no_reducer(monkeypatch):
    monkeypatch.setattr(minimal, "SECONDS_TO_REDUCE", 0)


def test_the_place_of_an_output_is_the_call_that_matters(tmp_path):
    program = """
        import numpy, library
        x = library.scale(numpy.arange(600.0).reshape(20, 30))
        ignored = library.unused(x)
        best = library.pick(x, axis=0)  # here
        print("total", (best * 2).sum())
    """
    result = explained(tmp_path, WRONG, program)
    (place,) = result.places
    assert (result.symptom, place.line, place.call) == ("output", marked(tmp_path), "library.pick")
    assert "570" in place.baseline and "570" not in place.candidate
    assert "randn(2, 2)" in result.script.source and "axis" not in result.script.source
    for side, printed in (("old", result.script.baseline), ("new", result.script.candidate)):
        env = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "REPRO_PARAMS": f'{{"side": "{side}"}}'}
        assert subprocess.check_output([sys.executable, result.minimal], env=env, text=True).strip() == printed
    assert result.script.baseline != result.script.candidate


def test_a_call_that_differs_but_is_not_the_cause_is_only_a_lead(tmp_path):
    program = """
        import numpy, library
        ignored = library.unused(numpy.ones(3))
        if library.NEW:
            numpy.zeros(2)  # here
        print("answer", 5 + library.NEW)
    """
    result = explained(tmp_path, WRONG, program)
    assert (result.places, result.minimal, result.no_place.code) == ([], None, "parted")
    assert [lead.call for lead in result.leads] == ["library.unused"]
    assert (result.parting.baseline, result.parting.candidate.line) == (None, marked(tmp_path))
    assert result.document()["minimal_reason"]


def test_two_faults_are_both_named(tmp_path, no_reducer):
    program = """
        import numpy, library
        x = numpy.arange(6.0)
        print(library.unused(x).sum() + library.pick(x))
    """
    result = explained(tmp_path, WRONG, program, metric="output")
    assert [(place.call, codes(place)[-1]) for place in result.places] == [
        ("library.unused", "cured_together"),
        ("library.pick", "cured_together"),
    ]


def test_a_late_difference_is_found_beyond_the_calls_that_a_trace_holds(tmp_path, monkeypatch):
    monkeypatch.setattr("repro.execution.recording.MOST_SKETCHES", 600)
    library = "def step(n): return float(n % 7) + 1000 * (NEW and n == 2500)"
    program = """
        import library
        total = 0
        for n in range(2600):
            total += library.step(n)  # here
        print(total)
    """
    result = explained(tmp_path, library, program, metric="output")
    assert (result.places[0].line, result.places[0].evidence[0].data) == (marked(tmp_path), {"call": 2501})
    assert "library.step(2500)" in result.script.source


def test_a_failed_check_is_traced_to_the_wrong_value(tmp_path, no_reducer):
    program = """
        import numpy, library
        best = library.pick(numpy.arange(5.0))  # here
        assert best == 4
    """
    result = explained(tmp_path, WRONG, program)
    assert (result.symptom, [place.line for place in result.places]) == ("failure", [marked(tmp_path), 4])
    assert (result.script.baseline, result.script.candidate.split(":")[0]) == ("ok", "AssertionError")


def test_a_crash_in_an_imported_file_has_its_call_and_arguments(tmp_path):
    library = "def touch(x):\n    if NEW and x.ndim == 2: os.abort()"
    helper = "import library\ndef use(x):\n    library.touch(x)  # here\n"
    program = "import numpy, helper\nhelper.use(numpy.ones(3))\nhelper.use(numpy.ones((5, 9), 'int16'))"
    result = explained(tmp_path, library, program, files={"helper.py": helper})
    (place,) = result.places
    assert (place.file, place.line, place.arguments) == ("helper.py", 3, ["array int16[5, 9]"])
    assert (result.script.baseline, result.script.candidate) == ("ok", "signal SIGABRT")


def test_the_reducer_takes_over_where_the_call_alone_shows_nothing(tmp_path):
    library = """
        state = []
        def arm(): state.append(1)
        def fire():
            if NEW and state: raise KeyError("armed")
    """
    result = explained(tmp_path, library, "import library\nother = 1 + 2\nlibrary.arm()\nlibrary.fire()")
    assert result.script.route == "reducer"
    assert result.script.source == "import library\nlibrary.arm()\nlibrary.fire()\n"


def test_a_new_warning_is_told_from_an_old_one(tmp_path):
    library = """
        import warnings
        def old(): warnings.warn("this was always said")
        def new(flag):
            if NEW: warnings.warn("flag will go away", DeprecationWarning, stacklevel=2)
    """
    result = explained(tmp_path, library, "import library\nlibrary.old()\nlibrary.new(True)  # here", metric="warnings")
    assert [(place.line, place.arguments) for place in result.places] == [(3, ["True"])]
    assert "flag will go away" in result.script.candidate


def test_a_slow_first_call_is_told_from_a_slow_steady_state(tmp_path):
    library = """
        import time
        seen = set()
        def steady(): time.sleep(0.1)
        def plan(size):
            time.sleep(0.6 if NEW and size not in seen else 0.001)
            seen.add(size)
    """
    program = """
        import time, library
        start = time.perf_counter()
        library.steady()
        library.plan(8)  # here
        print(f"took {time.perf_counter() - start:.4f} s")
    """
    result = explained(tmp_path, library, program, metric="time")
    place = result.places[0]
    assert (place.line, codes(place)) == (marked(tmp_path), ["slow_first_call", "repeated", "timed_alone"])
    assert place.share > 0.5 and "library.plan(8)" in result.script.source


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("return numpy.ones(20_000_000 if NEW else 10).sum()", "needs_memory"),
        ("kept.append(numpy.ones(3_000_000 if NEW else 10))", "keeps_memory"),
    ],
)
def test_the_place_of_memory(tmp_path, body, code):
    program = """
        import numpy, library
        for _ in range(6):
            numpy.ones(1_000_000).sum()
            library.work()  # here
    """
    result = explained(tmp_path, f"import numpy\nkept = []\ndef work(): {body}", program, metric="memory")
    assert [(place.line, codes(place)) for place in result.places] == [(marked(tmp_path), [code])]
    assert "library.work()" in result.script.source


def test_sides_that_agree_have_no_symptom(tmp_path):
    result = explained(tmp_path, WRONG, "import library, random\nprint(3, random.random())", metric="output")
    assert (result.symptom, result.places, result.no_place.code) == (None, [], "no_symptom")
