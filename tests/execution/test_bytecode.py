"""A program's own modules are compiled once, as by hand: the same added seconds on both sides would shrink a ratio."""

import json
import os

import pytest

from repro.runs.folder import RunFolder
from tests.support import forked
from tests.support.project import Project
from tests.support.trees import HERE, Repo

pytestmark = pytest.mark.slow

COUNTS_COMPILES = """
compiled = []
sys.addaudithook(lambda event, args: event == "compile" and "aid.py" in str(args[1]) and compiled.append(1))
"""


def project_with(tmp_path, script, aid, metric="seconds", **scenario):
    project = Project(tmp_path, COUNTS_COMPILES + script, claim={"metric": metric}, **scenario)
    (tmp_path / "aid.py").write_text(aid)
    project.env.pop("PYTHONDONTWRITEBYTECODE", None)
    project.run()
    return project


@pytest.mark.parametrize(
    ("metric", "start", "compiles"),
    [("seconds", "fork", 0), ("seconds", "cold", 0), ("peak_bytes", "fork", 0), ("loss", "fork", 1)],
)
def test_no_stored_trial_compiles_where_time_or_memory_is_claimed(tmp_path, metric, start, compiles):
    script = f"import aid\nsay({metric}=1, compiles=len(compiled))"
    trials = project_with(tmp_path, script, "A = 1", metric, start=start).trials()
    assert [trial.metrics["compiles"] for trial in trials] == [compiles] * 6


def test_a_module_that_a_trial_rewrites_at_once_with_the_same_size_is_compiled_again(tmp_path):
    script = "if P['side']: open('aid.py', 'w').write('A = 2')\nimport aid\nsay(seconds=aid.A)"
    trials = project_with(tmp_path, script, "A = 1").trials()
    assert {(trial.cell["side"], trial.metrics["seconds"]) for trial in trials} == {(0, 1), (1, 2)}


@pytest.mark.parametrize("importing", [(0, 1), (0,), (1,)])
def test_a_module_that_warns_is_compiled_once_and_warns_wherever_it_is_imported(tmp_path, importing):
    script = f"if P['side'] in {importing}: import aid\nsay(seconds=1, compiles=len(compiled))"
    trials = project_with(tmp_path, script, "A = len('') is 1").trials()
    seen = [(t.cell["side"], t.metrics["compiles"], *(one.category for one in t.warned)) for t in trials]
    assert sorted(seen) == [
        (side, 0, "SyntaxWarning") if side in importing else (side, 0) for side in (0, 0, 0, 1, 1, 1)
    ]


TEST = """
import glob, inspect, json, calc
def test_source():
    assert "def test_source" in inspect.getsource(test_source)
    assert test_source.__code__.co_filename == __file__
    print(json.dumps({"side": calc.SIDE, "kept": KEPT}))
"""


def test_each_tree_keeps_its_own_bytecode_and_that_of_its_tests(tmp_path):
    conftest = "import builtins, glob\nbuiltins.KEPT = len(glob.glob('*/__pycache__/[_t]*.pyc'))"
    repo = Repo(tmp_path, {"calc/__init__.py": "SIDE = 1", "tests/test_a.py": TEST, "conftest.py": conftest})
    repo.write({"calc/__init__.py": "SIDE = 2"})
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    sides = ["--baseline", f"git:main,{HERE}", "--candidate", f".,{HERE}", "--env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
    done = forked.run(
        ["compare", *sides, "--metric=time", "--rounds=3", "--json", "--", "pytest", "-s"], tmp_path, variables
    )
    assert json.loads(done.stdout)["suite"]["passed"] == 1, done.stderr
    trials = RunFolder(tmp_path / "reports/latest").read().trials
    assert len(trials) >= 6
    seen = {(t.cell["environment"].startswith("main"), t.metrics["side"], t.metrics["kept"]) for t in trials}
    assert seen == {(True, 1, 2), (False, 2, 2)}
