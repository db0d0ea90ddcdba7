"""Wrong or only rounded, on made-up trials."""

import pytest

from bench.simulate import SimulatedRunner, claim_on
from repro.analysis.accuracy import ruling_from
from repro.analysis.results import analyse
from repro.execution.rounds import run_rounds
from repro.model.plan import Plan, PlannedScenario, Program
from repro.model.run import Run
from tests.support.tensors import seen_tensor, trial_with

EXACT = [1.0, -2.0, 3.0]


def off_by(error, values=EXACT):
    return [value * (1 + error) for value in values]


def ruled(before, after, exact=EXACT, again=None, **fields):
    trials = [trial_with([seen_tensor(values, **fields)]) for values in (before, after)]
    return ruling_from([*trials, trial_with([seen_tensor(again or before, exact, **fields)])])


@pytest.mark.parametrize(
    ("before", "after", "dtype", "accuracy"),
    [
        (off_by(4e-3), off_by(-2e-3), "bfloat16", "rounding"),
        (off_by(4e-3), off_by(11e-3), "bfloat16", "rounding"),
        (off_by(4e-3), off_by(13e-3), "bfloat16", "wrong"),
        (off_by(1e-7), off_by(2e-5), "float32", "rounding"),
        (off_by(1e-7), off_by(1e-3), "float32", "wrong"),
        (off_by(1e-7), [1.0, -2.0, float("-inf")], "float32", "wrong"),
        (off_by(1.0), off_by(1e-7), "float32", "wrong"),  # It is the baseline that is.
        (off_by(1.0), off_by(1.5), "float32", None),  # The reference is near neither.
        (EXACT, off_by(1e-7), "float64", None),
        (EXACT, [1.0, -2.0, 4.0], "int64", "wrong"),
        (EXACT, [1.0, -2.0], "float32", "wrong"),
    ],
)
def test_the_rule(before, after, dtype, accuracy):
    assert ruled(before, after, dtype=dtype).accuracy == accuracy


def test_small_results_are_not_right_for_being_small():
    tiny = [1e-8, 2e-8]
    assert ruled(tiny, off_by(1.0, tiny), tiny).accuracy == "wrong"


def test_what_varies_by_itself_is_no_dispute():
    assert not ruled(EXACT, off_by(0.5), again=off_by(-0.5)).disputes


def test_other_random_inputs_allow_no_ruling():
    def trial(drawn, result):
        return trial_with([seen_tensor(drawn, kind="drawn"), seen_tensor(result, EXACT)])

    assert not ruling_from([trial([0.1], EXACT), trial([0.7], off_by(1.0)), trial([0.1], EXACT)]).disputes


def test_the_scripts_own_difference_is_not_held_against_the_candidate():
    def trial(result, gap):
        return trial_with([seen_tensor(result, EXACT, dtype="bfloat16"), seen_tensor([gap], [0.0], kind="shown")])

    eager = trial(off_by(4e-3), 0.0)
    assert ruling_from([eager, trial(off_by(1e-3), 0.01), eager]).accuracy == "rounding"


def test_rounding_does_not_account_for_other_words():
    before = trial_with([seen_tensor(off_by(1e-7), EXACT)], "label cat")
    assert ruling_from([before, trial_with([seen_tensor(off_by(2e-7))], "label dog"), before]).accuracy is None


class Card(SimulatedRunner):
    """The candidate is off by `error`, and by `without_tf32` once that is turned off."""

    def __init__(self, error, without_tf32, data=None):
        super().__init__(lambda *anything: 0)
        self.errors, self.data = (error, without_tf32), data or {}

    def run_trial(self, cell, number, seed):
        values = off_by(self.errors["env.NVIDIA_TF32_OVERRIDE" in cell] if cell["side"] else 1e-7)
        tensors = [seen_tensor(values, EXACT if cell.get("mode.observe") == "float64" else None, kind="shown")]
        place = {"scenario": "made-up", "round": number, "seed": seed, "cell": cell, "data": self.data}
        self.trials.append(trial_with(tensors, f"result {values}", tf32=bool(cell["side"]), **place))
        return self.trials[-1]


@pytest.mark.parametrize(("without_tf32", "accuracy"), [(2e-7, "rounding"), (1e-3, "wrong")])
def test_an_error_that_ends_with_tf32_is_rounding(without_tf32, accuracy):
    claim = claim_on({"side": 0}, {"side": 1}, metric="output")
    scenario = PlannedScenario(name="made-up", program=Program(), claims=[claim], family=1, rounds=50)
    run = Run(Plan(run="made-up", created="", tool="", command="", environments={}, scenarios=[scenario]))
    run_rounds(run, scenario, card := Card(1e-3, without_tf32))
    run.trials = card.trials
    (found,) = analyse(run).claims
    assert (found.verdict, found.accuracy, found.float64.nearer) == ("reproduced", accuracy, "baseline")
    assert found.float64.tf32 == (accuracy == "rounding")


@pytest.mark.parametrize(
    ("program", "lent"), [(Program(private=["patients.csv"]), {}), (Program(), {"data/train.bin": "fingerprint"})]
)
def test_no_tensor_is_recorded_from_private_data(program, lent):
    claim = claim_on({"side": 0}, {"side": 1}, metric="output")
    scenario = PlannedScenario(name="made-up", program=program, claims=[claim], family=1, rounds=50)
    run = Run(Plan(run="made-up", created="", tool="", command="", environments={}, scenarios=[scenario]))
    run_rounds(run, scenario, card := Card(1e-3, 1e-3, lent))
    assert card.trials
    assert not [trial for trial in card.trials if "mode.observe" in trial.cell]
