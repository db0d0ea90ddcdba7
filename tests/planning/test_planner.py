"""What a side and a claim may be, whoever states them."""

import pytest

import repro
from repro.errors import BadInput
from repro.matrix.load import parse_matrix
from repro.planning.comparing import plan_comparison
from repro.planning.matrices import plan_matrix
from repro.planning.pins import read_spec
from repro.planning.planner import Side
from repro.planning.question import Question
from repro.progress import SILENT
from repro.runs.execute import Options
from repro.runs.folder import RunFolder
from repro.runs.lifecycle import run_plan
from tests.support.project import Project


@pytest.fixture
def question(tmp_path):
    (tmp_path / "script.py").write_text("import os, torch\nos.environ['A']")
    return Question(tmp_path / "script.py", offline=True)


@pytest.mark.parametrize(
    ("typed", "variables"),
    [
        ("env.A=1.10", {"A": "1.10"}),
        ("OMP_NUM_THREADS=4, env.B=", {"OMP_NUM_THREADS": "4", "B": ""}),
        ('env.CONF="a:1, b=2",param.n=1,torch=2.5.1', {"CONF": "a:1, b=2"}),
        ("env.FLAGS=--x=1", {"FLAGS": "--x=1"}),
    ],
)
def test_a_variable_keeps_its_text(question, typed, variables):
    assert read_spec(typed, question).variables == variables


def test_sides_with_variables_share_an_environment_and_start_cold(question):
    plan = plan_comparison(question, "host", "env.A=1", SILENT).plan
    [scenario] = plan.scenarios
    assert (list(plan.environments), scenario.claims[0].changes) == (["host"], {"env.A"})
    assert scenario.program.cold and not scenario.program.preload
    with pytest.raises(BadInput, match="are the same"):
        plan_comparison(question, "env.A=1", "env.A=1", SILENT)


def test_a_matrix_sets_variables_and_other_dotted_names_stay_factors(tmp_path):
    (tmp_path / "script.py").touch()
    text = "version: 2\nscenarios: {s: {script: script.py, claims: {c: {metric: failed, baseline: {}, candidate: %s}}}}"
    plan = plan_matrix(parse_matrix(text % "{env.A: 1.10, env.size: 1.10}", tmp_path / "matrix.yaml")).plan
    assert plan.scenarios[0].claims[0].candidate == {"environment": "host", "env.A": "1.10", "env.size": 1.1}
    with pytest.raises(BadInput, match=r"candidate\.env\.A: must be one text"):
        plan_matrix(parse_matrix(text % "{env.A: [1, 2]}", tmp_path / "matrix.yaml"))


@pytest.mark.parametrize(
    "terms", [{"metric": "any", "margin": "5%", "rtol": 0.1}, {"better": "lower", "timeout": "2m"}]
)
def test_the_matrix_that_a_run_keeps_has_the_same_plan(question, tmp_path, terms):
    asked = Question(question.script, terms | {"params": {"n": "1"}}, offline=True)
    planned = plan_comparison(asked, "torch=2.4.1", "torch=2.5.1,env.A=1", SILENT)
    (copy := tmp_path / "run/scripts/script/script.py").parent.mkdir(parents=True)
    copy.write_text(question.source())
    again = plan_matrix(parse_matrix(planned.matrix_text, tmp_path / "run/matrix.yaml")).plan
    assert (again.scenarios, again.environments) == (planned.plan.scenarios, planned.plan.environments)


@pytest.mark.slow
def test_a_claim_on_one_side_runs_and_is_reported(question, tmp_path):
    question.script.write_text("raise KeyError")
    measures = question.measures()
    planned = question.plan(question.subject(measures, Side("other"), Side()), measures, None, Side())
    folder, results = run_plan(planned, Options(backend="local"), SILENT, out=tmp_path / "out")
    assert (results.claims[0].verdict, len(folder.read().trials)) == ("reproduced", 1)
    assert (folder.path / "index.html").is_file()


@pytest.mark.slow
def test_each_side_gets_its_variables_and_the_one_that_matters_is_the_cause(tmp_path):
    sides = {"baseline": {}, "candidate": {"env.SIZE": "2", "env.IDLE": "1"}, "metric": "bytes"}
    script = "import os\nprint('{\"bytes\": %s}' % os.environ['SIZE'])"
    found = Project(tmp_path, script, claim=sides, prelude="", env={"SIZE": "1"}, rounds=12).run()
    assert (found["verdict"], found["causes"], found["cleared"]) == ("reproduced", [["env.SIZE"]], ["env.IDLE"])


@pytest.mark.slow
def test_a_variable_that_changes_nothing_is_not_taken_for_an_unread_factor(tmp_path):
    (tmp_path / "script.py").write_text("print('{\"bytes\": 1}')")
    sides = {"baseline": "host", "candidate": {"env.CONF": "a,b", "env.PYTHONPATH": "/opt/more"}}
    result = repro.compare(tmp_path / "script.py", **sides, metric="bytes", backend="local", out=tmp_path / "out")
    assert all(trial.seen for trial in RunFolder(result.folder).read().trials)
    assert (result.claims[0].verdict, result.claims[0].candidate_cell["env.CONF"]) == ("not_reproduced", "a,b")
