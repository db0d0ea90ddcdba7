"""A branch against main as it is, in real runs of pytest. `bench/invariant.py` tries many more."""

import pytest

import repro
from tests.support.branches import FEATURE, HIDDEN, LIB, TEST_MEAN, TESTS, generated, judged
from tests.support.trees import HERE, Repo

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_workflow_is_red_where_plain_pytest_is_and_otherwise_finds_nothing(tmp_path, seed):
    names, edits = generated(seed)
    by_hand, workflow, answer = judged(tmp_path, edits)
    assert workflow == by_hand == (seed > 0), names
    assert by_hand or answer["suite"]["verdict"] == "not_reproduced"


def test_a_loosened_test_is_found_beside_a_new_feature_and_a_renamed_function(tmp_path):
    by_hand, workflow, answer = judged(tmp_path, HIDDEN["test_loosened"])
    [claim] = answer["claims"]
    assert (by_hand, workflow, claim["across"]["test"]) == (False, True, "tests/test_lib.py::test_mean")
    assert claim["remarks"][0]["code"] == "test_loosened"
    assert answer["suite"]["adapted"] == ["tests/test_lib.py::test_scale"]


def test_the_baseline_is_not_lent_what_the_working_tree_has_made(tmp_path, monkeypatch):
    program = "import os\nassert os.path.exists('ignored.csv') and not os.path.exists('cache/made.json')"
    Repo(tmp_path, {"main.py": program, ".gitignore": "*.csv"}).write({"ignored.csv": "", "cache/made.json": ""})
    monkeypatch.chdir(tmp_path)
    sides = {"baseline": f"git:main,{HERE}", "candidate": f".,{HERE}"}
    [claim] = repro.compare(command=["python", "main.py"], **sides, rounds=3).claims
    assert (claim.baseline, claim.candidate) == (0, 1)


def test_a_removed_function_is_no_rename_of_an_unrelated_new_one(tmp_path):
    removed = [(LIB, "def mean", "def _unused"), (TESTS, "    mean,\n", ""), (TESTS, TEST_MEAN, "")]
    _, workflow, answer = judged(tmp_path, [*removed, *FEATURE])
    [claim] = answer["claims"]
    assert (workflow, claim["remarks"][0]["code"], answer["suite"]["adapted"]) == (True, "test_deleted", [])


def test_tests_that_fail_on_both_sides_for_want_of_what_a_machine_has_are_not_run(tmp_path, monkeypatch):
    tests = """\
import os, subprocess
def test_passes(): ...
def test_wrong(): assert 1 == 2
def test_variable(): os.environ["MADE_UP"]
def test_file(): open("../made-up")
def test_folder(): assert os.path.isdir(".git")
def test_git(): assert subprocess.run(["git", "rev-parse", "HEAD"]).returncode == 0
"""
    Repo(tmp_path, {"test_it.py": tests})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    [claim] = repro.compare(command=["pytest"], baseline=f"git:main,{HERE}", candidate=f".,{HERE}").claims
    assert (claim.verdict, claim.because.code, claim.because.data["count"]) == ("not_run", "tests_need_more", 4)
