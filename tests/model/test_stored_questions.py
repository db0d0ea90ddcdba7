"""A stored run of each kind of question opens whole, and gives the answer that it gave. See docs/formats.md."""

import json
import shutil

import pytest

from repro.model.base import parse_stored
from repro.model.explanation import Explanation
from repro.report.explanation import explanation_document
from tests.support.project import ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize(
        "stored", sorted(ROOT.glob("tests/fixtures/formats/format-*/questions")), ids=lambda path: path.parent.name
    ),
]


@pytest.fixture
def answers(stored, tmp_path, repro):
    """The results that a run was stored with, and those that its trials give today."""

    def both(name):
        folder = shutil.copytree(stored / name, tmp_path / name)
        then = json.loads((folder / "results.json").read_text())
        now = repro("report", folder)
        assert (folder / "trials.jsonl").read_bytes() == (stored / name / "trials.jsonl").read_bytes()
        assert (folder / "index.html").is_file()
        return then, now

    return both


@pytest.mark.parametrize(("name", "good"), [("verify", "21.3"), ("verify-one", None)])
def test_a_verified_report(answers, name, good):
    for results in answers(name):
        wanted = {"verdict": "reproduced", "symptom": "failure", "package": "packaging", "good": good, "bad": "22.0"}
        assert results.items() >= wanted.items()


def test_a_pytest_comparison(answers):
    for results in answers("pytest"):
        assert [(claim["across"]["test"], claim["verdict"]) for claim in results["claims"]] == [
            ("tests/test_calc.py::test_half", "reproduced")
        ]
        assert results["suite"].items() >= {"verdict": "reproduced", "tests": 2, "passed": 1}.items()


def test_a_fix(answers):
    assert [results["fix"]["state"] for results in answers("fix")] == ["fixed", "fixed"]


def test_a_bisection_of_commits(answers):
    then, now = answers("commits")
    [step] = now["bisection"]["transitions"]
    assert (step["change"], step["title"]) == ("broke", "Step 3")
    assert step["to"] == then["bisection"]["transitions"][0]["to"]
    assert now["newest"] == then["newest"]


def test_an_explanation(stored):
    """The file is the record with its sentences, which are made again here."""
    then = json.loads((stored / "explanation/explain.json").read_text())
    record = {key: value for key, value in then.items() if key in Explanation.model_fields}
    record["places"] = [{key: value for key, value in place.items() if key != "notes"} for place in then["places"]]
    explanation = parse_stored(Explanation, json.dumps(record), "explain.json")
    assert [(place.line, place.call) for place in explanation.places] == [(2, "packaging.version.parse")]
    assert explanation.script.source == (stored / "explanation/minimal.py").read_text()
    now = explanation_document(explanation, "minimal.py")
    assert then["places"][0].items() <= now["places"][0].items()
    assert all(now[key] == value for key, value in then.items() if key not in ("format", "places"))
