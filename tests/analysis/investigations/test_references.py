"""Reports whose baseline is eager mode or the CPU, through the real round loop on made-up trials."""

import pytest

from bench.simulate import SimulatedRunner, claim_on
from repro.analysis.results import analyse
from repro.execution.rounds import run_rounds
from repro.model.matrix import FailsWith
from repro.model.plan import Plan, PlannedScenario, Program, Verification
from repro.model.reach import TRACE, Reach
from repro.model.run import Failure, Run, Swallowed
from repro.model.symptoms import SYMPTOMS
from repro.model.verification import Need, Origin, Understood
from tests.support.tensors import seen_tensor, trial_with

COMPILES = "import torch\nprint(torch.compile(f)(x))"
BUG = Failure(kind="exception", type="RuntimeError", message="the strides do not fit")
SHOWN = FailsWith(kind="exception", type="RuntimeError", message="strides")


class World(SimulatedRunner):
    """`reported` and `reference` are a result, or a failure."""

    def __init__(self, reported, reference, graphs=1, gpus=()):
        super().__init__(lambda *anything: 0)
        self.outcomes, self.graphs, self.gpus = (reported, reference), graphs, gpus

    def run_trial(self, cell, number, seed):
        is_off, on_cpu = cell.get("mode.compile") == "off", cell.get("mode.device") == "cpu"
        outcome = self.outcomes[on_cpu if self.gpus else is_off]
        fields = {"round": number, "seed": seed, "cell": cell, "modes": ["compile"] * is_off}
        fields |= {"graphs": 0 if is_off else self.graphs, "gpus": () if on_cpu else self.gpus}
        if isinstance(outcome, Failure):
            self.trials.append(trial_with([], failure=outcome, **fields))
        else:
            exact = [1.0] if cell.get("mode.observe") == "float64" else None
            tensors = [seen_tensor([outcome], exact, dtype="bfloat16")] * ("mode.observe" in cell)
            self.trials.append(trial_with(tensors, "done", **fields))
        return self.trials[-1]


def verified(world, symptom, script=COMPILES, modes=None, traced=False, **read):
    origins = {"symptom": Origin(), "bad": Origin()}
    report = Understood(package="torch", bad="2.6.0", symptom=symptom, script=script, origins=origins, **read)
    name, cell = symptom or "failure", {"side": 0} | (modes or {})
    claim = claim_on(cell, cell, metric=SYMPTOMS[name], fails_with=report.fails_with).model_copy(update={"name": name})
    plan = Verification(understood=report, good=None, bad="2.6.0", rounds_alone=10)
    scenario = PlannedScenario(
        name="made-up", program=Program(traced=traced), claims=[claim], verification=plan, family=1, rounds=50
    )
    run = Run(Plan(run="made-up", created="", tool="", command="", environments={}, scenarios=[scenario]))
    run_rounds(run, scenario, world)
    run.trials = world.trials
    answer = analyse(run).verification
    return answer.verdict, answer.against, answer.accuracy


@pytest.mark.parametrize(
    ("compiled", "symptom", "read", "answer"),
    [
        (2.0, "output", {}, ("reproduced", "eager", "wrong")),
        (2.0, None, {}, ("reproduced", "eager", "wrong")),
        (0.998, "output", {}, ("reproduced", "eager", "rounding")),
        (0.998, "output", {"shown": ["tensor([nan])"]}, ("inconclusive", None, None)),
        (1.004, "output", {}, ("not_reproduced", "eager", None)),
    ],
)
def test_a_script_that_runs_only_the_compiled_form_is_held_against_eager(compiled, symptom, read, answer):
    assert verified(World(compiled, 1.004), symptom, **read) == answer


def test_a_wrong_result_takes_four_trials():
    verified(world := World(2.0, 1.004), "output")
    assert len(world.trials) == 4


def test_nothing_is_cleared_where_nothing_was_compiled():
    assert verified(World(1.0, 1.0, graphs=0), "output")[0] == "inconclusive"


@pytest.mark.parametrize(("eager", "against"), [(1.0, "eager"), (BUG, "shown")])
def test_a_failure_is_the_compilers_only_if_eager_passes(eager, against):
    assert verified(world := World(BUG, eager), "failure", fails_with=SHOWN) == ("reproduced", against, None)
    assert len(world.trials) == 2


@pytest.mark.parametrize(
    ("title", "answer"),
    [("Not as on the CPU", ("reproduced", "device", "wrong")), ("Not as in numpy", ("inconclusive", None, None))],
)
def test_the_cpu_is_the_baseline_of_a_report_that_speaks_of_it(title, answer):
    assert verified(World(2.0, 1.004, gpus=["A card"]), "output", "x.cuda()", title=title) == answer


@pytest.mark.parametrize(
    ("outcome", "verdict"),
    [(BUG, "reproduced"), (1.0, "not_run"), (BUG.model_copy(update={"message": "no"}), "not_run")],
)
def test_the_cpu_stands_in_only_for_the_reports_own_failure(outcome, verdict):
    read = {"fails_with": SHOWN, "needs": [Need(kind="gpu", name="cuda")]}
    assert verified(World(outcome, outcome), "failure", "x.cuda()", {"mode.device": "cpu"}, **read)[0] == verdict


TRIES_BOTH = "for f in (f, torch.compile(f)):\n  try:\n    print(f(x))\n  except Exception as e:\n    print(e)"
CAUGHT = Swallowed(**dict(BUG), how="caught")
WRAPPED = CAUGHT.model_copy(update={"type": "TorchRuntimeError", "message": f"Failed running view: {BUG.message}"})


class TriesBoth(SimulatedRunner):
    """Each side is what it prints, and what it catches."""

    def __init__(self, compiled, eager):
        super().__init__(lambda *anything: 0)
        self.sides = compiled, eager

    def run_trial(self, cell, number, seed):
        is_off = cell.get("mode.compile") == "off"
        text, caught = self.sides[is_off]
        fields = {"round": number, "seed": seed, "cell": cell, "modes": ["compile"] * is_off, "graphs": 1 - is_off}
        fields |= {"swallowed": caught, "reach": Reach()} if TRACE in cell else {}
        self.trials.append(trial_with([], text, **fields))
        return self.trials[-1]


LONGER = CAUGHT.model_copy(update={"message": f"{BUG.message}\n\nWhile executing %view"})
TWICE = (f"{BUG.message}\n{BUG.message}", [CAUGHT])


@pytest.mark.parametrize(
    ("compiled", "eager", "said", "verdict"),
    [
        ((f"{BUG.message}\ntensor([1.5])", [CAUGHT]), TWICE, [], "reproduced"),
        (TWICE, TWICE, [], "inconclusive"),
        ((f"{BUG.message}\n{LONGER.message}", [CAUGHT, LONGER]), TWICE, [], "inconclusive"),
        ((f"sum 0.25\n{TWICE[0]}", [CAUGHT]), (f"sum -1.5\n{TWICE[0]}", [CAUGHT]), [], "inconclusive"),
        ((f"{BUG.message}\n{WRAPPED.message}", [CAUGHT, WRAPPED]), TWICE, [], "inconclusive"),
        ((f"{BUG.message}\n{WRAPPED.message}", [CAUGHT, WRAPPED]), TWICE, [WRAPPED.message], "reproduced"),
        (("ok\nok", [CAUGHT]), ("ok\nok", [CAUGHT]), [], "inconclusive"),
        (("ok\nfailed", [CAUGHT]), ("ok\nok", []), [], "reproduced"),
    ],
)
def test_an_error_that_eager_mode_catches_too_is_a_bug_only_if_compiling_changes_the_course(
    compiled, eager, said, verdict
):
    found = verified(TriesBoth(compiled, eager), "failure", TRIES_BOTH, traced=True, fails_with=SHOWN, said=said)
    assert found[:2] == (verdict, "eager")


@pytest.mark.parametrize(
    ("compiled", "verdict"),
    [
        ((f"{BUG.message}\n{LONGER.message}", [CAUGHT]), "inconclusive"),
        ((f"{BUG.message}\nsucceed on inductor", [CAUGHT]), "reproduced"),
    ],
)
def test_the_words_of_an_error_that_both_modes_catch_are_no_other_output(compiled, verdict):
    assert verified(TriesBoth(compiled, TWICE), "output", TRIES_BOTH, traced=True)[0] == verdict
