"""A mistake in the command exits 2 before anything runs, with what was probably meant."""

import json
import shlex
import signal

import pytest

from repro.cli.main import main
from repro.planning.pins import read_spec
from repro.planning.question import Question
from tests.support.project import Project, as_in_a_terminal

COMPARE = "compare script.py --offline --baseline host --candidate"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, "import numpy\nsay(bytes=1 + P['side'] + P.get('batch', 0))", claim={"metric": "bytes"})


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        (f"{COMPARE} side=new", "write param.side=new"),
        (f"{COMPARE} batch=32", "write param.batch=32"),
        (f"{COMPARE} params.batch=32", "write param.batch=32"),
        (f"{COMPARE} pyhton=new", "Did you mean python=new"),
        (f"{COMPARE} 'numpy>=2'", "such as numpy=2"),
        (f"{COMPARE} 'torch=2.5.1, numpy < 2'", "such as numpy=2"),
        (f"{COMPARE} numpy~=1.26", "is a range"),
        (f"{COMPARE} torch:2.5.1", "Did you mean torch=2.5.1"),
        (f"{COMPARE} 'torch 2.5.1'", "Did you mean torch=2.5.1"),
        (f"{COMPARE} torch=2.4.1,2.5.1", "torch takes one value here"),
        (f"{COMPARE} 'param.n=[1, 2]'", "param.n takes one value here"),
        (f"{COMPARE} param.n=1,2", "param.n takes one value here"),
        (f"{COMPARE} torch=2.4.1 --candidate torch=2.5.1", "torch is given two values"),
        (f"{COMPARE} param.side=1 --param n=[1,2]", "not a list"),
        (f"{COMPARE} param.side=1 --param n=1 --param n=2", "n is given two values"),
        (f"{COMPARE} param.side=1 --param n", "is not like NAME=VALUE"),
        (f"{COMPARE} param.side=1 --metric time --metric memory", "it takes one value"),
        (f"{COMPARE} param.side=1 --metrik time", "did you mean --metric?"),
        (f"{COMPARE} param.side=1 –metric time", "did you mean --metric?"),
        (f"{COMPARE} param.side=1 --fails_with KeyError", "did you mean --fails-with?"),
        (f"{COMPARE} param.side=1 --backend dokcer", "Did you mean 'docker'"),
        (f"{COMPARE} param.side=1 --metric time --fails-with KeyError", "--fails-with: this goes with"),
        (f"{COMPARE} param.side=1 --metric warning", "Did you mean 'warnings'"),
        (f"{COMPARE} param.side=1 --metric Time", "Did you mean 'time'"),
        (f"{COMPARE} param.side=1 --metric failure", "Did you mean 'failed'"),
        (f"{COMPARE} param.side=1 --metric time --better higher", "--better: less time or memory is"),
        (f"{COMPARE} env.lang=1", "in capitals"),
        (f"{COMPARE} env.LANG", "sets no variable"),
        ("comapre script.py", "Did you mean 'compare'"),
        ("compare script.py --baseline host", "Give --candidate"),
        ("bisect script.py --package six --good 1 --bad 2 --metric any", "follows one symptom"),
        ("run --seed -1", "--seed"),
    ],
)
def test_a_slip_gives_one_json_document_with_a_hint(project, capsys, typed, said):
    try:
        code = main([*shlex.split(typed), "--json"])
    except SystemExit as leaving:
        code = leaving.code
    out, errors = capsys.readouterr()
    assert code == 2
    assert said in " ".join(filter(None, json.loads(out).values()))
    assert said in errors
    assert not (project.folder / "reports").exists()


@pytest.mark.registry
def test_a_package_that_does_not_exist_is_a_slip(project, repro):
    document = repro("compare", "script.py", "--baseline", "host", "--candidate", "my_learning_rate_x=0.001", code=2)
    assert "write param.my_learning_rate_x=0.001" in document["remedy"]


def test_all_the_parts_of_a_side_apply(project):
    side = read_spec("torch=2.4.1,param.side=1,torch=2.4.1", Question(project.script, offline=True))
    assert (side.spec.torch, side.factors) == ("2.4.1", {"side": 1})


@pytest.mark.slow
def test_resume_says_when_it_starts_anew(project):
    project.script.write_text("print('{\"bytes\": 1}')")
    assert "holds no run to resume" in project.repro("run", "--resume", "--out", "new").stderr
    assert "holds no run to resume" not in project.repro("run", "--resume", "--out", "new").stderr


@pytest.mark.slow
def test_ctrl_c_gives_one_json_document(tmp_path):
    project = Project(tmp_path, "time.sleep(600 * (SEED > 1))\nsay(value=P['side'])")
    process = project.start("run", "--out", project.out, "--json", preexec_fn=as_in_a_terminal)
    project.wait_for_trials(1)
    process.send_signal(signal.SIGINT)
    document = json.loads(process.communicate()[0])
    assert (process.returncode, document["error"]) == (130, "Stopped.")
    assert "--resume" in document["remedy"]
