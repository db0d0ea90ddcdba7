"""Explaining a run, whose code may run where, and what is written."""

import json
import sys

import pytest

import repro as api
from repro.errors import BadInput
from repro.execution.recording import read_traces
from repro.model.explanation import Explanation, MinimalScript, Place
from repro.runs.explain.folder import write_explanation
from tests.support.browser import chromium
from tests.support.explaining import write

LIBRARY = "def load(name):\n    if NEW: raise KeyError(name)"
PROGRAM = "import library, os\nos.environ['REPRO_PARAMS']\nlibrary.load('weights')\n"
SIDES = {"baseline": "param.side=old", "candidate": "param.side=new"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    script, env = write(folder, LIBRARY, PROGRAM)
    return api.compare(script, **SIDES, env=env, backend="local", out=folder / "run").folder


@pytest.mark.slow
def test_a_run_is_explained_and_keeps_its_trials(run, repro):
    trials = (run / "trials.jsonl").read_bytes()
    document = repro("explain", run)
    assert document["symptom"] == "failure"
    assert document["places"][0].items() >= {"file": "program.py", "line": 3, "call": "library.load"}.items()
    assert document["minimal"] == str(run / "explain/minimal.py")
    assert "library.load('weights')" in (run / "explain/comment.md").read_text()
    assert (run / "trials.jsonl").read_bytes() == trials


@pytest.mark.slow
def test_a_strangers_run_needs_a_container_or_trust(run, tmp_path):
    replay = api.replay(run, trust=True, backend="local", out=tmp_path / "replay")
    with pytest.raises(BadInput) as refusal:
        api.explain(replay, backend="local")
    assert "--trust" in refusal.value.remedy and not (replay.folder / "explain").exists()
    assert api.explain(replay, backend="local", trust=True).places[0].line == 3


@pytest.mark.docker
def test_the_recorder_runs_in_a_container(tmp_path):
    (tmp_path / "program.py").write_text(
        "import os, json\njson.loads('{' if 'new' in os.environ['REPRO_PARAMS'] else '1')\n"
    )
    matrix = {"version": 2, "environments": {"here": {"interpreter": sys.executable, "sandbox": True}}}
    (tmp_path / "matrix.yaml").write_text(json.dumps(matrix))
    sides = {side: f"here,{spec}" for side, spec in SIDES.items()}
    where = {"file": tmp_path / "matrix.yaml", "backend": "docker", "out": tmp_path / "out"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("repro.runs.explain.minimal.SECONDS_TO_REDUCE", 0)
        result = api.explain(tmp_path / "program.py", **sides, **where)
    assert [(place.line, place.call) for place in result.places] == [(2, "json.loads")]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["{run}", "--baseline", "torch=2.0.0"], "--baseline is for a script"),
        (["{run}", "--metric", "time"], "no claim on 'time'"),
        (["{run}", "--out", "{run}/scripts"], "not empty"),
        (["{run}/scripts/program/program.py"], "needs --baseline and --candidate"),
        (["{run}/nothing"], "neither a script nor a run"),
        (["{run}/scripts"], "no plan.json"),
    ],
)
def test_bad_input_is_refused(run, repro, arguments, said):
    assert said in json.dumps(repro("explain", *(word.format(run=run) for word in arguments), code=2))


def test_a_damaged_trace_is_left_out():
    traces = {
        "explain-main.json": b'{"calls": 3}',
        "explain-a.json": b'{"sites": {"no site": 1}}',
        "explain-b.json": b"[1",
    }
    assert {name: trace.calls for name, trace in read_traces(traces).items() if trace.calls} == {"main": 3}


@pytest.mark.browser
def test_the_page_marks_the_line_and_copies_the_script(tmp_path):
    (tmp_path / "program.py").write_text("first()\nsecond('<script>alert(1)</script>')\n")
    (tmp_path / "private.txt").write_text("not the scenario's")
    script = MinimalScript(source="import torch\nprint(1 < 2)\n", route="call", baseline="1", candidate="<b>2</b>")
    places = [Place(file="program.py", line=2, call="second"), Place(file="private.txt", line=1)]
    explanation = Explanation(run="r", baseline="a", candidate="b", symptom="output", places=places, script=script)
    write_explanation(explanation, tmp_path, tmp_path, {"program.py": "program.py"})
    with chromium() as browser:
        page = browser.new_context(permissions=["clipboard-read", "clipboard-write"]).new_page()
        page.goto((tmp_path / "index.html").as_uri())
        assert set(page.locator("mark").all_inner_texts()) == {"second('<script>alert(1)</script>')"}
        assert "not the scenario's" not in page.inner_text("body")
        page.click("#copy")
        page.get_by_text("Copied").wait_for()
        assert page.evaluate("navigator.clipboard.readText()") == script.source
