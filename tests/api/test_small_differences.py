"""A report about the last decimal places is not contradicted by the default tolerances."""

from pathlib import Path

import pytest

from repro.analysis.investigations.verification.verdict import judge_symptom
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.intake.bug_reports.sources import Source
from repro.intake.bug_reports.understand import Overrules, understand
from repro.model.plan import Verification
from repro.planning.question import Question
from repro.planning.verifying import _fine_enough
from repro.progress import Progress
from tests.support.symptoms import judged_run


def report_with(shown):
    text = f"The result differs from numpy 1.26.0 to 2.0.0.\n```\nimport numpy\nprint(1)\n```\n```\n{shown}\n```"
    return understand(Source(text), Overrules())


@pytest.mark.parametrize(
    ("shown", "given", "tolerances"),
    [
        ("0.500000005\nExpected: 0.500000000", None, (1e-9, 0)),
        ("0.500000005\nExpected: 0.500000000", 0.01, (0.01, None)),
        ("0.6\nExpected: 0.5", None, (None, None)),
    ],
)
def test_the_tolerance_is_finer_than_the_difference_shown(shown, given, tolerances):
    question = _fine_enough(
        Question(Path("script.py"), {"rtol": given} if given else {}), report_with(shown), Progress()
    )
    assert (question.measure().rtol, question.measure().atol) == tolerances


@pytest.mark.parametrize(
    ("last", "terms", "verdict"),
    [("9", {}, "inconclusive"), ("1", {}, "not_reproduced"), ("9", {"rtol": 1e-3}, "not_reproduced")],
)
def test_a_steady_difference_within_the_default_tolerances_leaves_it_open(last, terms, verdict):
    run, _ = judged_run("output", lambda side, rng, seed: f"0.12345678{last if side else 1}\n", **terms)
    scenario = run.plan.scenarios[0]
    claim = scenario.claims[0].model_copy(update={"name": "output"})
    plan = Verification(understood=report_with(""), good="1.26.0", bad="2.0.0", rounds_alone=10)
    found = judge_symptom(Judge(scenario, Evidence(run.trials), []), claim, plan)
    assert found.verdict == verdict
    assert verdict != "inconclusive" or found.comparison.because.code == "within_tolerances"


@pytest.mark.parametrize(
    ("printed", "read", "good", "verdict"),
    [
        ("0.5 7", {"good_assumed": True, "shown": ["0.5 7"]}, "1.26.0", "reproduced"),
        ("0.5 7", {"good_assumed": True}, "1.26.0", "inconclusive"),
        ("0.5 7", {"output_guessed": True}, "1.26.0", "inconclusive"),
        ("0.25 nan", {"shown": ["0.75 nan"], "script": "print(rand())"}, None, "reproduced"),
        ("0.25 0.5", {"shown": ["0.75 nan"], "script": "print(rand())"}, None, "inconclusive"),
        ("0.25 nan", {"shown": ["0.75 nan"]}, None, "inconclusive"),
    ],
)
def test_a_guess_in_the_reading_does_not_contradict_the_report(printed, read, good, verdict):
    run, _ = judged_run("output", lambda side, rng, seed: f"{printed}\n")
    scenario = run.plan.scenarios[0]
    claim = scenario.claims[0].model_copy(update={"name": "output"})
    plan = Verification(understood=report_with("").model_copy(update=read), good=good, bad="2.0.0", rounds_alone=3)
    assert judge_symptom(Judge(scenario, Evidence(run.trials), []), claim, plan).verdict == verdict
