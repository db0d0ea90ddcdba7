"""Sides are not called the same where the trials passed over the difference."""

import ast
import importlib
import json

import pytest

from bench.simulate import claim_on
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.analysis.statistics.intervals import Sampling
from repro.backends.base import PYTHON_PATH
from repro.matrix.load import parse_matrix
from repro.model.observed import Printed
from repro.model.plan import PlannedScenario, Program
from repro.model.run import RanOn, Trial
from repro.planning.matrices import plan_matrix
from repro.planning.source import factors_read
from tests.support.project import Project
from tests.support.trials import one_trial

LOAD = "json.loads(os.environ['REPRO_PARAMS'])"


@pytest.fixture
def judged(monkeypatch):
    """The comparison of a program that prints the objects `prints(side, round)`."""
    monkeypatch.syspath_prepend(PYTHON_PATH)

    def judged(prints, metric, gpus=(), **program):
        claim, trials = claim_on({"side": 0}, {"side": 1}, metric=metric), []
        for number in range(1, 21):
            for cell in (claim.baseline, claim.candidate):
                metrics = importlib.import_module("_repro.metrics").Metrics([])
                metrics.read("\n".join(map(json.dumps, prints(cell["side"], number))).encode(), True)
                place = {"scenario": "s", "round": number, "seed": number, "cell": cell, "started": "", "start": "fork"}
                ran_on = RanOn(backend="local", pinned=False, cpu="simulated", gpus=list(gpus))
                trials.append(Trial(**place, **metrics.close(), ran_on=ran_on))
        scenario = PlannedScenario(name="s", claims=[claim], program=Program(**program), rounds=20, family=1)
        judge = Judge(scenario, Evidence(trials), [])
        found = judge.compare(claim, claim.baseline, claim.candidate, Sampling(1, 20)).comparison
        return found.verdict, [reason.code for reason in (found.because, *found.remarks) if reason]

    return judged


def steady(side, number):
    return [{"seconds": 1 + number / 1000}]


@pytest.mark.parametrize(
    ("metric", "step", "first", "expected"),
    [
        ("seconds", {}, 3, ("inconclusive", ["earlier_value_worse"])),
        ("loss", {"step": 7}, 3, ("inconclusive", ["earlier_value_worse"])),
        ("seconds", {}, 1.05, ("not_reproduced", [])),
        ("loss", {}, 3, ("not_reproduced", ["earlier_value_worse"])),
    ],
)
def test_a_row_that_a_later_one_replaces_still_counts(judged, metric, step, first, expected):
    def prints(side, number):
        return [step | {metric: first if side else 1}, step | {metric: 8 + number / 1000}]

    assert judged(prints, metric) == expected


def test_steps_that_start_again_are_compared_in_the_last_epoch(judged):
    def prints(side, number):
        second = [{"step": step, "loss": 1 + side + number / 1000} for step in range(4 if side else 6)]
        return [{"step": step, "loss": 5} for step in range(10)] + second

    assert judged(prints, "loss") == ("reproduced", ["common_step"])


def test_a_timing_that_is_rounded_to_zero_shows_nothing(judged):
    assert judged(lambda side, number: [{"seconds": 0}], "seconds")[1][0] == "zero_timing"


@pytest.mark.parametrize(
    ("change", "jitter", "verdict"), [(0.5, 1e-8, "inconclusive"), (-0.3, 0, "inconclusive"), (0.5, 1e-3, "reproduced")]
)
def test_a_fixed_seed_is_one_draw_despite_rounding(judged, change, jitter, verdict):
    found = judged(lambda side, number: [{"loss": 1 + side * change + number * jitter}], "loss", traits=["fixes_seed"])
    assert found[0] == verdict


@pytest.mark.parametrize(
    ("program", "codes"),
    [
        ({"reads": ["variant"]}, ["other_factors_read"]),
        ({"reads": []}, ["factors_unread"]),
        ({"reads": ["side", "variant"]}, []),
        ({"traits": ["leaves_without_gpu"]}, ["left_without_gpu"]),
        ({"traits": ["leaves_without_gpu"], "gpus": ["A card"]}, []),
        ({"left_out": ["config.json"]}, ["files_left_out"]),
        ({"left_out": ["config.json"], "files": {"config.json": "0" * 64}}, []),
    ],
)
def test_what_the_source_shows_withholds_the_verdict(judged, program, codes):
    assert judged(steady, "seconds", **program) == ("inconclusive" if codes else "not_reproduced", codes)


def test_an_output_that_differs_in_too_few_rounds_is_not_said_to_be_absent():
    claim, ran_on = claim_on({"side": 0}, {"side": 1}, metric="output"), RanOn(backend="local", pinned=False, cpu="any")
    place = {"scenario": "s", "seed": 0, "started": "", "start": "fork", "ran_on": ran_on}
    trials = [
        Trial(**place, round=number, cell=cell, printed=Printed(text=text, sha256=text))
        for number in (1, 2, 3)
        for cell, text in ((claim.baseline, "41\n"), (claim.candidate, "42\n"))
    ]
    judge = Judge(
        PlannedScenario(name="s", claims=[claim], program=Program(), rounds=3, family=1), Evidence(trials), []
    )
    found = judge.compare(claim, claim.baseline, claim.candidate, Sampling(1, 3)).comparison
    assert (found.verdict, found.because.code) == ("inconclusive", "output_sometimes_differs")


def test_the_plan_holds_what_the_source_shows(tmp_path):
    project = Project(tmp_path, "import tools\nP['batch']", files=["given.json"])
    (tmp_path / "tools.py").write_text("import os, random\nrandom.seed(1)\nos.path.exists('given.json' and 'my.json')")
    for name in ("given.json", "my.json", "unnamed.json"):
        (tmp_path / name).write_text("{}")
    path = project.folder / "matrix.yaml"
    program = plan_matrix(parse_matrix(path.read_text(), path)).plan.scenarios[0].program
    assert (program.reads, program.left_out, program.traits) == (["batch", "side"], ["my.json"], ["fixes_seed"])


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        ("'''Reads no REPRO_PARAMS.'''\nrun(env=dict(os.environ))", []),
        (f"{LOAD}['a']", ["a"]),
        (f"p, seed = {LOAD}, 1\nq = p\nq.get('a', 1), 'b' in p", ["a", "b"]),
        (f"def main(n, given): given['a']\nmain(1, {LOAD})", ["a"]),
        ("import repro_helper\nparams = repro_helper.params(a=1, b=2)\nparams['a']", ["a"]),
        ("from repro_helper import params\nparams()['a']", ["a"]),
        ("from repro_helper import params as given\ngiven()['a']", None),
        ("import repro_helper\ngiven = repro_helper.params\ngiven()['a']", None),
        (f"Model(**{LOAD})", None),
        (f"p = {LOAD}\nlibrary.train(p)", None),
        (f"p = {LOAD}\np[name]", None),
        (f"p = {LOAD}\nlist(map(p.get, ['a']))", None),
        (f"p = {LOAD}\nfor key in p: pass", None),
        (f"def given(): return {LOAD}", None),
        ("'new' in os.environ['REPRO_PARAMS']", None),
        ("os.system('echo $REPRO_PARAMS')", None),
    ],
)
def test_the_factors_that_a_source_reads(source, keys):
    assert factors_read([ast.parse(source)]) == keys


@pytest.mark.parametrize(
    ("metric", "worse", "jitter", "verdict"),
    [
        ("per_call", 3, 1e-3, "reproduced"),
        ("per_call", 1.01, 1e-4, "not_reproduced"),
        ("per_call", 3, 0, "reproduced"),
        ("error", 3, 1e-3, "reproduced"),
    ],
)
def test_a_tiny_value_counts_like_any_other(judged, metric, worse, jitter, verdict):
    assert judged(lambda side, number: [{metric: 2e-7 * worse**side * (1 + number * jitter)}], metric)[0] == verdict


@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("flash_attn is missing, skipping", True),
        ("SKIP: needs two cards", True),
        ("triton is not installed", True),
        ("No data. Exiting.", True),
        ("WARNING:root:flash_attn is not installed; skipping test", True),
        ('{"status": "skipped", "reason": "no gpu"}', True),
        ("This test requires CUDA", True),
        ("no CUDA error", False),
        ("WARNING:torch._inductor:skipping cudagraphs", False),
        ('{"status": "skipped the warm-up", "loss": 1}', False),
        ("CUDA is not available, using the CPU", False),
        ("3 passed, 2 skipped", False),
        ("OK (skipped=1)", False),
        ("skip connection: fine", False),
        ("a.py:1: UserWarning: NumPy is not available", False),
        ("skipping the warm-up\ndone", False),
    ],
)
def test_a_last_line_may_say_that_the_work_was_skipped(tmp_path, line, left):
    seen = one_trial(tmp_path, f"print({line!r})").seen
    assert seen.left_saying == (line if left else None)


@pytest.mark.slow
def test_a_script_that_says_that_it_skips_is_never_the_same(tmp_path):
    claim = Project(tmp_path, "print('No flash_attn: skipping')", claim={"metric": "failed"}, rounds=30).run()
    assert (claim["verdict"], claim["because"]["code"]) == ("inconclusive", "said_it_skips")
