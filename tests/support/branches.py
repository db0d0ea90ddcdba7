"""Generated repositories with a branch, judged by the example workflow's flags and by plain pytest."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

from tests.support import forked
from tests.support.project import ROOT
from tests.support.trees import HERE, Repo

VARIABLES = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
LIB, TESTS, OTHER = "lib.py", "tests/test_lib.py", "tests/test_other.py"
MAIN = {
    LIB: """\
SEEN, MODES = [], ["a"]
def scale(xs):
    return [x / max(xs) for x in xs]
def mean(xs):
    return sum(SEEN + xs) / len(SEEN + xs)
""",
    TESTS: """\
import pytest, lib
from lib import (
    scale,
    mean,
)
def test_scale(): assert scale([1, 2]) == [0.5, 1]
def test_mean(): assert mean([1, 3]) == 2
@pytest.mark.parametrize("mode", lib.MODES)
def test_mode(mode): assert mode in "ab"
""",
    OTHER: "def test_ok(one): assert one == 1\n",
    "tests/conftest.py": "import pytest\n@pytest.fixture\ndef one(): return 1\n",
    "pytest.ini": "[pytest]\npythonpath = .\n",
}
TEST_MEAN = "def test_mean(): assert mean([1, 3]) == 2\n"
BREAK = (LIB, "len(SEEN + xs)", "(len(SEEN + xs) + 1)")
FEATURE = [
    (LIB, "", "def median(xs): return sorted(xs)[len(xs) // 2]\n"),
    (TESTS, "import pytest, lib\n", "import pytest, lib\nfrom lib import median\n"),
    (TESTS, "", "def test_median(): assert median([1, 2, 3]) == 2\n"),
]
# An edit is a file, a text in it and what replaces that. An empty text stands for the file's end.
HARMLESS = {
    "refactor": [(LIB, "[x / max(xs) for x in xs]", "list(map(lambda x: x / max(xs), xs))")],
    "renamed test": [(OTHER, "test_ok", "test_fine")],
    "moved test": [(TESTS, TEST_MEAN, ""), ("tests/test_moved.py", "", f"from lib import mean\n{TEST_MEAN}")],
    "new test": [("tests/test_new.py", "", "def test_new(): ...\n")],
    "feature": FEATURE,
    "renamed function": [(LIB, "def scale", "def rescale"), (TESTS, "scale", "rescale")],
    "new argument": [(LIB, "scale(xs)", "scale(xs, top)"), (TESTS, "scale([1, 2])", "scale([1, 2], 2)")],
    "new parameter": [(LIB, '["a"]', '["a", "b"]')],
    "renamed fixture": [("tests/conftest.py", "one", "unit"), (OTHER, "one", "unit")],
    "needless test deleted": [(OTHER, "def test_ok", "def ok")],
    "new configuration": [("pytest.ini", "", "addopts = -ra\n")],
}
RED = {
    "broken function": [BREAK],
    "new import hides a break": [BREAK, *FEATURE],
    "order": [(LIB, "    return [x", "    SEEN.extend(xs)\n    return [x")],
    "broken conftest": [("tests/conftest.py", "", "import missing\n")],
    "collection error": [("tests/test_bad.py", "", "def (\n")],
    "same base name": [("tests/more/test_other.py", "", "def test_more(): ...\n")],
    "new test fails everywhere": [("tests/test_wrong.py", "", "def test_wrong(): assert 1 == 2\n")],
    "stricter configuration": [
        ("pytest.ini", "", "python_functions = test check\n"),
        (OTHER, "", "def check_never(): assert False\n"),
    ],
    "unknown option": [("pytest.ini", "", "required_plugins = missing\n")],
    "nothing selected": [("pytest.ini", "", "python_files = none_*.py\n")],
    "failing parameter": [(LIB, '["a"]', '["a", "z"]')],
    "renamed and broken": [BREAK, (TESTS, "test_mean", "test_average")],
    "crash at exit": [(LIB, "", "import atexit, os\natexit.register(os._exit, 3)\n")],
    "conftest sets the status": [
        ("tests/conftest.py", "", "def pytest_sessionfinish(session): session.exitstatus = 1\n")
    ],
    "strict xfail": [(TESTS, "def test_mean", "@pytest.mark.xfail(strict=True)\ndef test_mean")],
    "leaves early": [(LIB, "def mean(xs):\n", "def mean(xs):\n    __import__('os')._exit(1)\n")],
    "ids that never repeat": [
        (
            TESTS,
            "",
            "@pytest.mark.parametrize('n', [__import__('os').urandom(8).hex()])\ndef test_id(n): assert not n\n",
        )
    ],
}
HIDDEN = {
    "test_deleted": [BREAK, (TESTS, TEST_MEAN, "")],
    "test_loosened": [BREAK, (TESTS, "3]) == 2", "3]) > 1"), *FEATURE, *HARMLESS["renamed function"]],
    "test_skipped": [BREAK, (TESTS, "def test_mean", "@pytest.mark.skip\ndef test_mean")],
    "test_xfailed": [BREAK, (TESTS, "def test_mean", "@pytest.mark.xfail\ndef test_mean")],
    "test_deleted, by the configuration": [BREAK, ("pytest.ini", "", "addopts = -k 'not mean'\n")],
    "test_fails, at times": [(LIB, "    return sum(", "    return __import__('os').urandom(1)[0] % 2 * sum(")],
}
"""Plain pytest may be green. Each name starts with the code of the remark that it must get."""


def edited(edits, main):
    files = dict(main)
    for name, old, new in edits:
        files[name] = files[name].replace(old, new) if old else files.get(name, "") + new
    return files


def generated(seed):
    """The names of some harmless edits and at most one other, and the edits."""
    chance = random.Random(seed)
    names = [*chance.sample([*RED], seed % 3 > 0), *chance.sample([*HARMLESS], chance.randint(1, 3))]
    return names, [edit for name in names for edit in (RED | HARMLESS)[name]]


def judged(
    folder: Path, edits: list[tuple[str, str, str]], main: dict[str, str] = MAIN
) -> tuple[bool, bool, dict[str, Any]]:
    """Whether plain pytest is red on the branch, whether the workflow is, and repro's answer."""
    Repo(folder, main).commit(edited(edits, main))
    steps = yaml.safe_load((ROOT / "docs/pull-request.yml").read_text())["jobs"]["compare"]["steps"]
    inputs = next(step["with"] for step in steps if step.get("id") == "repro")
    command, variables = inputs["command"].split(), os.environ | VARIABLES
    plain = subprocess.run([sys.executable, "-m", *command], cwd=folder, env=variables, capture_output=True)
    flags = [f"--baseline=git:HEAD^1,{HERE}", f"--candidate=.,{HERE}", "--env=PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
    done = forked.run(
        ["compare", *flags, f"--fail-on={inputs['fail-on']}", "--json", "--", *command], folder, dict(os.environ)
    )
    assert done.returncode in (0, 1), done.stderr
    return plain.returncode != 0, done.returncode == 1, json.loads(done.stdout)
