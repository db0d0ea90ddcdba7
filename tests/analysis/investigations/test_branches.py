"""A branch against main as it is, in real runs of pytest. `bench/invariant.py` tries many more."""

import pytest

import repro
from tests.support.branches import BREAK, FEATURE, HARMLESS, HIDDEN, LIB, MAIN, TEST_MEAN, TESTS, generated, judged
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
import os
def test_passes(): ...
def test_wrong(): assert 1 == 2
def test_variable(): os.environ["MADE_UP"]
def test_file(): open("../made-up")
"""
    Repo(tmp_path, {"test_it.py": tests})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    [claim] = repro.compare(command=["pytest"], baseline=f"git:main,{HERE}", candidate=f".,{HERE}").claims
    assert (claim.verdict, claim.because.code, claim.because.data["count"]) == ("not_run", "tests_need_more", 2)


def test_the_workflow_is_red_if_a_test_fails_on_both_sides_for_any_cause(tmp_path):
    """By hand it passes on main."""
    only_here = "def test_mean(): assert 'REPRO_SEED' not in __import__('os').environ and mean([1, 3]) == 2\n"
    main = MAIN | {TESTS: MAIN[TESTS].replace(TEST_MEAN, only_here)}
    by_hand, workflow, answer = judged(tmp_path, [BREAK, (LIB, "x / max(xs)", "x * (1 / max(xs))")], main)
    assert (by_hand, workflow, answer["suite"]["failing"]) == (True, True, ["tests/test_lib.py::test_mean"])


SURVIVES = """\
import logging, threading
def half(x): return 2 // x
def in_thread(x):
    (thread := threading.Thread(target=half, args=[x])).start(), thread.join()
def logged(x):
    try: half(x)
    except Exception: logging.exception("no half")
def run(): in_thread(1), logged(1)
"""
PROVOKES = "def test_new(): lib.in_thread(0), lib.logged(0), lib.new()\n"


@pytest.mark.parametrize(
    ("old", "new", "test", "answer"),
    [
        ("in_thread(1)", "in_thread(0)", "", ("reproduced", "swallowed")),
        ("logged(1)", "logged(0)", "", ("inconclusive", "swallows_failure")),
        ("def run", "def new(): ...\ndef run", PROVOKES, None),
    ],
)
def test_a_failure_that_a_passing_test_lives_through_counts(tmp_path, monkeypatch, old, new, test, answer):
    tests = "import lib\ndef test_run(): lib.run()\n"
    repo = Repo(tmp_path, {"lib.py": SURVIVES, "test_it.py": tests})
    repo.write({"lib.py": SURVIVES.replace(old, new), "test_it.py": tests + test})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    claims = repro.compare(command=["pytest"], baseline=f"git:main,{HERE}", candidate=f".,{HERE}").claims
    assert [(one.verdict, (one.because or one.remarks[0]).code) for one in claims] == ([answer] if answer else [])


def test_each_side_has_a_git_of_its_own_without_credentials(tmp_path, monkeypatch):
    program = """\
import subprocess
git = lambda *words: subprocess.check_output(["git", *words], text=True).strip()
assert git("show", "HEAD:side") == open("side").read() and not git("status", "--porcelain", "-uno")
assert git("remote", "get-url", "origin") == "https://example.invalid/a.git" and "made-up" not in git("config", "-l")
print("built from", git("describe", "--tags", "--long"), git("ls-files"))
git("commit", "--allow-empty", "-m", "a trial's"), git("tag", "of-a-trial")
"""
    repo = Repo(tmp_path / "project", {"main.py": program, "side": "old"})
    repo.git("tag", "v1")
    repo.git("remote", "add", "origin", "https://me:made-up@example.invalid/a.git")
    repo.git("config", "http.extraheader", "Authorization: made-up")
    repo.commit({"side": "new"})
    before = {path: path.read_bytes() for path in (repo.folder / ".git").rglob("*") if path.is_file()}
    monkeypatch.chdir(repo.folder)
    sides = {"baseline": f"git:v1,{HERE}", "candidate": f".,{HERE}", "out": tmp_path / "run"}
    [claim] = repro.compare(command=["python", "main.py"], metric="output", **sides).claims
    assert claim.verdict == "not_reproduced", claim.reason
    assert before == {path: path.read_bytes() for path in (repo.folder / ".git").rglob("*") if path.is_file()}
    assert not [*(tmp_path / "run").rglob("packed-refs")]


def test_a_test_that_the_order_of_a_set_has_made_flaky_is_found(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    by_chance = (LIB, "    return sum(", "    return (next(iter({'a', 'b'})) == 'a') * sum(")
    _, _, answer = judged(tmp_path, [by_chance])
    assert [claim["across"]["test"] for claim in answer["claims"]] == ["tests/test_lib.py::test_mean"]


@pytest.mark.parametrize(("edit", "repeats"), [((LIB, "", "# A remark.\n"), 0), (*HARMLESS["refactor"], 11)])
def test_tests_are_repeated_only_where_code_differs(tmp_path, edit, repeats):
    suite = judged(tmp_path, [edit])[2]["suite"]
    assert (suite["verdict"], suite["repeated"]) == ("not_reproduced", repeats)
