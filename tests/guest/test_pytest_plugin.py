"""What the pytest plugin writes down, in a real pytest."""

import json
import os
import subprocess
import sys

import pytest

from repro.backends.base import PYTHON_PATH
from repro.model.suite import Suite
from tests.support.trees import Repo

TESTS = """\
import os, pytest
@pytest.fixture
def spoilt():
    yield
    raise KeyError("late")
def test_passes(): ...
def test_fails(): assert 1 == 2
def test_teardown(spoilt): ...
def test_skips(): pytest.skip("no GPU")
@pytest.mark.xfail
def test_known(): assert False
def test_leaves(): os._exit(0)
def test_after(): ...
"""
DRIVER = """\
import json, os, subprocess, sys
from _repro import suite
chosen = json.loads(sys.argv[1])
suite.choose(os.getcwd(), chosen, os.getcwd(), json.loads(os.environ.get("CHECKOUT", "{}")))
subprocess.run([sys.executable, "-m", "pytest", "-p", "repro_pytest", *sys.argv[2:]], stdout=sys.stderr)
print(json.dumps(suite.read(".", chosen)))
"""


def suite_of(folder, chosen, *flags):
    (folder / "test-events.jsonl").unlink(missing_ok=True)
    Repo(folder).write({"test_a.py": TESTS, "test_b.py": "from os import nothing"})
    # The folder's sitecustomize does nothing outside a trial.
    variables = os.environ | {"PYTHONPATH": str(PYTHON_PATH), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-c", DRIVER, json.dumps(chosen), *flags]
    return Suite.model_validate_json(subprocess.check_output(command, cwd=folder, env=variables))


@pytest.mark.slow
def test_every_kind_of_outcome(tmp_path):
    suite = suite_of(tmp_path, None, "-x")
    assert (suite.passed, suite.unreached) == (["test_a.py::test_passes"], ["test_a.py::test_after"])
    failed = {name.partition("test_a.py::test_")[2]: failure.type for name, failure in suite.failed.items()}
    assert failed == {"fails": "AssertionError", "teardown": "KeyError", "leaves": None}
    assert list(suite.skipped) == ["test_a.py::test_skips", "test_a.py::test_known"]
    assert suite.broken["test_b.py"].type == "ImportError"


@pytest.mark.slow
def test_only_the_chosen_tests_run(tmp_path):
    suite = suite_of(tmp_path, ["test_a.py::test_fails", "test_a.py::test_after"], "-p", "xdist.plugin", "-n", "1")
    assert not suite.broken, "a file without a chosen test is not imported"
    assert (suite.passed, list(suite.failed), suite.unreached) == (
        ["test_a.py::test_after"],
        ["test_a.py::test_fails"],
        [],
    )


BENCHMARK = ("-p", "pytest_benchmark.plugin", "--benchmark-max-time=0.01")


@pytest.mark.slow
def test_a_benchmark_is_timed_alone_even_where_the_plugin_is_off(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_WORKER", "gw1")
    Repo(tmp_path).write({"test_c.py": "import random\ndef test_it(benchmark): benchmark(random.random)"})
    flags, test = ("test_c.py", *BENCHMARK, "-p", "xdist.plugin", "-n1", "--benchmark-disable"), "test_c.py::test_it"
    whole = suite_of(tmp_path, None, *flags)
    assert (whole.untimed, whole.random, whole.seconds) == ([test], [test], {})
    assert suite_of(tmp_path, [test], *flags).seconds[test] > 0


@pytest.mark.slow
def test_a_project_may_have_its_own_argument_named_benchmark(tmp_path, monkeypatch):
    Repo(tmp_path).write(
        {"test_c.py": "import pytest\n@pytest.mark.parametrize('benchmark', [1])\ndef test_it(benchmark): ..."}
    )
    monkeypatch.setenv("CHECKOUT", json.dumps({"added": ["pytest-benchmark"]}))
    assert suite_of(tmp_path, None, "test_c.py", *BENCHMARK).passed == ["test_c.py::test_it[1]"]
