import importlib
import inspect
import json
import shlex
import typing

import pytest

import repro
from repro.api.arguments import command_line
from repro.cli.main import build_parser
from repro.cli.options import keywords
from repro.errors import BadInput, UnexpectedVerdict
from tests.support.project import Project

SIDES = {"baseline": "here,param.side=0", "candidate": ["here", "param.side=1"]}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, "say(bytes=1 + P['side'] * P.get('more', 1))", claim={"metric": "bytes"}, rounds=12)


def test_all_that_is_offered_is_there():
    assert all(getattr(repro, name) for name in repro.__all__)
    assert not hasattr(repro, "no_such_name")


def accepted(function):
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            yield from typing.get_type_hints(typing.get_args(parameter.annotation)[0])
        else:
            yield parameter.name


@pytest.mark.parametrize(
    "typed",
    [
        "run",
        "report",
        "lock",
        "build",
        "verify r.md",
        "compare s.py --baseline a --candidate b",
        "bisect s.py --good 1 --bad 2 --package p",
        "explain s.py",
        "grid s.py --bounds",
        "replay folder",
        "submit",
        "cancel latest",
        "schedule add n --cron c",
        "schedule list",
        "schedule remove n",
        "schedule check n",
        "cloud job s r j",
        "cloud coordinate s r",
        "cloud fire s n v t",
        "cloud lost s r",
    ],
)
def test_every_flag_is_a_keyword(typed):
    args = build_parser().parse_args(typed.split())
    bound = inspect.getclosurevars(args.handler).nonlocals
    module, name = bound["function"].split(".")
    function = getattr(importlib.import_module(f"repro.api.{module}"), name)
    assert {*keywords(args), *bound["fixed"]} - {"operands"} <= set(accepted(function))


def test_the_recorded_command_asks_the_same():
    flags = {"with_": "torch=2.0.0", "all": True, "param": {"n": 3, "name": "a b"}, "margin": "-1", "rounds": None}
    typed = command_line("bisect", "my script.py", good="1", bad="2", package="p", backend="auto", **flags)
    args = build_parser().parse_args(shlex.split(typed)[1:])
    assert (args.with_, args.all, args.param, args.margin) == (["torch=2.0.0"], True, {"n": "3", "name": "a b"}, "-1")
    assert "--backend" not in typed


@pytest.mark.slow
def test_compare_is_silent_and_gives_the_json_document_as_records(project, capfd):
    result = repro.compare("script.py", **SIDES, metric="bytes", param={"more": 2}, margin=0.5, timeout=60)
    assert capfd.readouterr() == ("", "")
    assert (result.claims[0].verdict, result.claims[0].candidate) == ("reproduced", 3)
    assert result.report.is_file()
    assert repro.open_run(result.folder) == result
    assert json.loads(project.repro("report", result.folder, "--json").stdout) == result.document()


@pytest.mark.slow
def test_check_raises_with_the_result_and_a_replay_agrees(project):
    project.case["claims"]["worse"] |= {"expect": "not_reproduced", "title": "<script>alert(1)</script>"}
    project.save()
    with pytest.raises(UnexpectedVerdict, match="is reproduced; expected not_reproduced") as raised:
        repro.run("case", check=True)
    replayed = repro.replay(raised.value.result, trust=True)
    assert [pair.agrees for pair in replayed.side_by_side] == [True]
    assert "<table>" in replayed._repr_html_()
    assert "&lt;script&gt;" in replayed._repr_html_()
    assert "<script>" not in replayed._repr_html_()


@pytest.mark.parametrize(
    ("flags", "error", "said"),
    [
        ({"metrc": "bytes"}, TypeError, "Did you mean 'metric'"),
        ({"better": "up"}, BadInput, "--better: 'up' is not valid"),
        ({"rounds": 1}, BadInput, "--rounds"),
        ({"rtol": 0.1}, BadInput, "--rtol: this goes with"),
        ({"backend": "dokcer"}, BadInput, "Did you mean 'docker'"),
    ],
)
def test_a_wrong_keyword_is_named_before_anything_runs(project, flags, error, said):
    with pytest.raises(error, match=said):
        repro.compare("script.py", **SIDES, **flags)
    assert not (project.folder / "reports").exists()


@pytest.mark.slow
def test_a_side_may_be_a_dict_and_a_result_opens_again(project):
    sides = {name: {"environment": "here", "param.side": side} for side, name in enumerate(SIDES)}
    result = repro.compare("script.py", **sides, metric="bytes", rounds=3)
    claim = repro.open_run(result).claims[0]
    assert (claim.baseline, claim.candidate) == (1, 2)


@pytest.mark.parametrize(
    ("script", "terms", "said"),
    [
        ("script.py", {"env": ["A=1"]}, "as a dict"),
        ("script.py", {"param": "n=3"}, "as a dict"),
        (lambda: None, {}, "A function cannot be passed"),
    ],
)
def test_an_argument_of_another_type_is_bad_input(project, script, terms, said):
    with pytest.raises(BadInput, match=said):
        repro.compare(script, **SIDES, **terms)
