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
suite.choose(os.getcwd(), chosen)
subprocess.run([sys.executable, "-m", "pytest", "-p", "repro_pytest", *sys.argv[2:]], stdout=sys.stderr)
print(json.dumps(suite.read(".", chosen)))
"""


def suite_of(folder, chosen, *flags):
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
def test_only_the_chosen_tests_run_also_under_xdist(tmp_path):
    suite = suite_of(tmp_path, ["test_a.py::test_fails", "test_a.py::test_after"], "-p", "xdist.plugin", "-n", "1")
    assert not suite.broken, "a file without a chosen test is not imported"
    assert (suite.passed, list(suite.failed), suite.unreached) == (
        ["test_a.py::test_after"],
        ["test_a.py::test_fails"],
        [],
    )
