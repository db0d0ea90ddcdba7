"""Planning sides from a real repository, and a few whole runs."""

import importlib
import json
import os

import pytest

import repro
from repro.backends.base import PYTHON_PATH
from repro.environments.locking.sources import NOT_BUILT
from repro.errors import BadInput, UnexpectedVerdict
from repro.model.sides import INDEX, Index
from repro.planning.comparing import plan_comparison
from repro.planning.question import Question
from repro.progress import SILENT
from repro.remote.staging import stage
from repro.runs.folder import RunFolder
from repro.runs.history import write_index
from repro.runs.start import open_run
from tests.support import forked
from tests.support.trees import BACKEND, HERE, PYPROJECT, Repo

ADD = "def add(a, b):\n    return a + b\n"
BROKEN = ADD.replace("+", "-")


@pytest.fixture
def repo(tmp_path, monkeypatch):
    made = Repo(tmp_path / "calc", {"calc/__init__.py": ADD, "tests/test_old.py": "", ".gitignore": "*.log"})
    monkeypatch.chdir(made.folder)
    return made


def planned(tmp_path, baseline="git:main", candidate=".", program=("pytest",)):
    (tmp_path / "scratch").mkdir()
    question = Question(tmp_path / "pytest.command", program=program, offline=True)
    return plan_comparison(question, baseline, candidate, SILENT, scratch=tmp_path / "scratch")


def trial_files(plan):
    folder, [scenario] = plan.scripts["pytest"], plan.plan.scenarios
    index = Index.model_validate_json((folder / INDEX).read_text())
    trees = (index.files_of(checkout.files) for checkout in scenario.program.checkouts.values())
    return [{path: (folder / place).read_text() for path, (_, place) in tree.items()} for tree in trees]


def test_the_working_tree_is_taken_as_it_is_and_left_as_it_is(repo, tmp_path):
    repo.write({"calc/__init__.py": "stashed"})
    repo.git("stash")
    repo.write({"calc/__init__.py": "staged"})
    repo.git("add", ".")
    repo.write(
        {
            "calc/__init__.py": BROKEN,
            "calc/new.py": "",
            "tests/test_old.py": None,
            "tests/test_new.py": "open('data/a.csv')",
            "cache/b.json": "",
            "data/a.csv": "",
        }
    )
    repo.write({"a.log": "", "out/plan.json": "", "out/trials.jsonl": "", "env/pyvenv.cfg": "", "env/lib/a.py": ""})
    repo.write({"reports/no-trials/plan.json": "", "reports/no-trials/.busy": ""})
    write_index(repo.folder / "reports")
    state = repo.state()
    before, after, as_it_is, with_old_tests = trial_files(planned(tmp_path))
    old = {".gitignore": "*.log", "calc/__init__.py": ADD}
    new = old | {"calc/__init__.py": BROKEN, "calc/new.py": "", "data/a.csv": "", "cache/b.json": ""}
    tests = {"tests/test_new.py": "open('data/a.csv')"}
    assert (before, after) == (old | tests | {"data/a.csv": ""}, new | tests)
    assert (as_it_is, with_old_tests) == (old | {"tests/test_old.py": ""}, new | {"tests/test_old.py": ""})
    assert repo.state() == state


def test_reports_that_were_committed_are_in_no_side(repo, tmp_path):
    (repo.folder / "reports").mkdir()
    write_index(repo.folder / "reports")
    repo.commit({"reports/run/plan.json": "", "reports/run/index.html": "", "reports/own.csv": ""})
    for files in trial_files(planned(tmp_path)):
        assert [path for path in files if path.startswith("reports/")] == ["reports/own.csv"]


def test_a_module_that_is_only_named_like_a_test_stays_with_its_side(repo, tmp_path):
    tests = {"calc/add_test.py": "def test_add(): ...", "calc/tests.py": "class A(TestCase): ...", "Tests/aid.py": ""}
    repo.commit({"calc/t_test.py": ADD, "calc/test_functions.py": ADD})
    repo.write({"calc/t_test.py": BROKEN, "calc/test_functions.py": BROKEN, **tests})
    before, *_ = trial_files(planned(tmp_path))
    assert before.items() >= {"calc/t_test.py": ADD, "calc/test_functions.py": ADD, **tests}.items()


def test_a_test_that_was_removed_does_not_come_back_from_a_build(repo, tmp_path, monkeypatch):
    kept = {"pyproject.toml": PYPROJECT, "calc/__init__.py": ADD, "tests/__init__.py": ""}
    repo.commit(kept | {"calc/tests/test_gone.py": "", "tests/test_old.py": None})
    repo.write({"calc/tests/test_gone.py": None})
    plan = planned(tmp_path)
    installed = [
        "calc/__init__.py",
        "calc/made.py",
        "calc/tests/test_gone.py",
        "tests/__init__.py",
        "tests/test_old.py",
    ]
    Repo(tmp_path / "build").write(dict.fromkeys(installed, ""))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "build"))
    monkeypatch.syspath_prepend(PYTHON_PATH)
    guest, work = importlib.import_module("_repro.side"), tmp_path / "work"
    baseline = plan.plan.scenarios[0].program.checkouts["main"].model_dump()
    guest.Side(str(plan.scripts["pytest"]), baseline, str(tmp_path), str(work)).lay_out()
    assert {str(path.relative_to(work)) for path in work.rglob("*.*")} == {*kept, ".gitignore", "calc/made.py"}
    assert guest.NOT_BUILT == NOT_BUILT


def test_pins_combine_with_what_each_tree_declares(repo, tmp_path):
    repo.commit({"pyproject.toml": PYPROJECT + 'dependencies = ["six"]'})
    repo.write({"pyproject.toml": PYPROJECT + 'dependencies = ["six", "torch"]\n[dependency-groups]\ntest = ["mock"]'})
    before, after, as_it_is, _ = planned(tmp_path, "git:main, torch=2.5.1").plan.environments.values()
    assert as_it_is.pip == ["pytest", "six"]
    assert (before.torch, before.pip) == (after.torch, after.pip) == ("2.5.1", ["mock", "pytest", "six"])


def test_each_side_keeps_its_own_pins_of_what_the_tests_need(repo, tmp_path):
    repo.commit({"requirements-test.txt": "mock==4.0.3"})
    repo.write({"requirements-test.txt": "mock==5.1.0"})
    before, after = planned(tmp_path).plan.environments.values()
    assert (before.pip, after.pip) == (["mock==4.0.3", "pytest"], ["mock==5.1.0", "pytest"])


def test_a_program_on_the_baseline_gets_only_the_new_files_that_the_command_names(repo, tmp_path):
    repo.commit({"main.py": "try: import fast\nexcept ImportError: open('cache/features.json')"})
    repo.write({"cache/features.json": "", "fast.py": "", "tests/test_new.py": "", "in/a.csv": "", "new.toml": ""})
    before, after = trial_files(planned(tmp_path, program=["python", "main.py", "in", "--config=new.toml"]))
    assert after.keys() - before.keys() == {"cache/features.json", "fast.py", "tests/test_new.py"}


def test_no_argument_leads_to_the_checkout(repo, tmp_path):
    (tmp_path / "far.py").write_text("")
    plan = planned(tmp_path, program=["python", "../far.py", f"--in={repo.folder}/calc", "{x}"])
    assert plan.plan.scenarios[0].program.command == [
        "python",
        "./outside-the-repository/far.py",
        "--in=./calc",
        "{{x}}",
    ]


@pytest.mark.parametrize(
    ("side", "said"),
    [
        ("git:mian", "Did you mean 'main'"),
        ("git:main,.", "at most one"),
        ("patch=absent.diff", "absent.diff"),
        ("patch=.gitignore", "changes no file"),
    ],
)
def test_a_wrong_side_is_refused_by_name(repo, tmp_path, side, said):
    with pytest.raises(BadInput, match=said):
        planned(tmp_path, candidate=side)


def test_publishing_lists_the_files_of_a_tree_and_refuses_a_secret_among_them(repo, tmp_path):
    class Notes(type(SILENT)):
        said = ""

        def note(self, text):
            self.said += text

    repo.commit({"notes.txt": "key = correct-horse-battery"})
    with open_run(planned(tmp_path), tmp_path / "out") as folder:
        stage(folder, tmp_path / "public", [], notes := Notes())
        assert "\n  notes.txt\n" in notes.said
        assert not list(folder.path.rglob("*.py")), "pytest, run by hand, would collect these"
        with pytest.raises(BadInput, match=r"notes\.txt\.stored holds a credential"):
            stage(folder, tmp_path / "other", ["correct-horse-battery"], SILENT)


def test_fail_on_takes_only_verdicts():
    with pytest.raises(BadInput, match="Did you mean 'reproduced'"):
        repro.compare(command=["true"], baseline=".", candidate=".", fail_on="reproduce")


TESTS = """\
import importlib.metadata, os, pathlib, pytest, calc.generated

@pytest.mark.parametrize("b", [0, 2])
def test_add(one, b):
    assert calc.add(one, b) == one + b

def test_installed():
    assert importlib.metadata.version("calc") == pathlib.Path("tests/version.txt").read_text()
    assert os.path.exists(".git")
"""


@pytest.mark.slow
def test_a_branch_against_main_from_the_command_line(repo, tmp_path):
    repo.commit({"pyproject.toml": PYPROJECT, "backend.py": BACKEND})
    fixture = "import pytest\n@pytest.fixture\ndef one(): return 1"
    repo.write({"calc/__init__.py": None, "src/calc/__init__.py": BROKEN, "tests/test_new.py": TESTS})
    repo.write({"tests/conftest.py": fixture, "tests/version.txt": "1.0"})
    sides = ["--baseline", f"git:main,{HERE}", "--candidate", f".,{HERE}", "--env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
    done = forked.run(
        ["compare", *sides, "--fail-on", "reproduced", "--json", "--", "pytest", "-x"], repo.folder, dict(os.environ)
    )
    assert done.returncode == 1, done.stderr
    found = json.loads(done.stdout)
    [claim] = found["claims"]
    assert (claim["across"], claim["metric"], claim["verdict"]) == (
        {"test": "tests/test_new.py::test_add[2]"},
        "failed",
        "reproduced",
    )
    assert found["suite"]["passed"] == 2
    assert [
        len(t.suite.passed) + len(t.suite.failed) for t in RunFolder(repo.folder / "reports/latest").read().trials[4:5]
    ] == [1]


@pytest.mark.slow
def test_a_command_is_bisected(repo, tmp_path):
    commits = [repo.commit({"calc/__init__.py": f"{code}# {number}"}) for number, code in enumerate([ADD, ADD, BROKEN])]
    command = ["python", "-c", "import calc; three = calc.add(1, 2); assert f'{three}' == '3'"]
    with pytest.raises(UnexpectedVerdict) as raised:
        repro.bisect(
            command=command,
            good="HEAD~2",
            bad="HEAD",
            with_=HERE,
            margin=0.5,
            fail_on="reproduced",
            out=tmp_path / "out",
        )
    assert [step.to for step in raised.value.result.bisection.transitions] == [commits[2]]


@pytest.mark.slow
def test_an_unchanged_tree_is_replayed_without_its_repository(repo, tmp_path, monkeypatch):
    repo.commit({"tests/test_old.py": "import calc\ndef test_add(): assert calc.add(1, 2) == 3"})
    sides = {"baseline": f"git:main,{HERE}", "candidate": f".,{HERE}", "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}}
    result = repro.compare(command=["pytest"], **sides, fail_on="reproduced,inconclusive,not_run")
    monkeypatch.chdir(tmp_path)
    gone = repo.folder.rename(tmp_path / "gone")
    replayed = repro.replay(gone / "reports" / result.run, trust=True)
    assert (replayed.suite, replayed.suite.passed, replayed.claims) == (result.suite, 1, [])
    assert "No regression" in str(result) and str(replayed)


PATCH = """\
--- a/src/lib/sums.py
+++ b/src/lib/sums.py
@@ -1,2 +1,2 @@
 def add(a, b):
-    return a - b
+    return a + b
--- a/tests/test_sums.py
+++ b/tests/test_sums.py
@@ -1 +1 @@
-a
+b
"""


@pytest.mark.slow
def test_a_patch_is_tried_on_an_installed_package_and_leaves_it_alone(tmp_path, monkeypatch):
    site = Repo(tmp_path / "site", {"lib/__init__.py": "", "lib/sums.py": "\n\n" + BROKEN}).folder
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(site))
    (tmp_path / "bug.py").write_text("from lib.sums import add\nassert add(1, 2) == 3")
    (tmp_path / "fix.diff").write_text(PATCH)
    result = repro.compare("bug.py", baseline=HERE, fix="patch=fix.diff", fail_on="not_fixed")
    assert (result.fix.state, result.claims[0].reading) == ("fixed", "better")
    assert (site / "lib/sums.py").read_text().endswith(BROKEN)
    (site / "lib/sums.py").write_text(ADD)
    with pytest.raises(BadInput, match=r"fix\.diff does not apply: src/lib/sums\.py lacks.*applied already"):
        repro.compare("bug.py", baseline=HERE, candidate="patch=fix.diff")
