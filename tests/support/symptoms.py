"""The real round loop on made-up trials of an unedited program."""

import hashlib
import random

from bench.simulate import SimulatedRunner, claim_on
from repro.analysis.results import analyse
from repro.execution.rounds import run_rounds
from repro.model.observed import Printed
from repro.model.plan import Plan, PlannedScenario, Program
from repro.model.run import RanOn, Run, Trial

MIB = 2**20


class Runner(SimulatedRunner):
    def __init__(self, program, seed):
        super().__init__(lambda *anything: 0)
        self.program, self.rng = program, random.Random(seed)

    def run_trial(self, cell, number, seed):
        fields = self.program(cell["side"], self.rng, seed)
        fields = {"printed": fields} if isinstance(fields, str) else fields
        text = fields.pop("printed", "")
        metrics = {"wall_seconds": 1.0, "peak_rss_bytes": 100.0 * MIB} | fields.pop("metrics", {})
        ran_on = RanOn(backend="local", pinned=False, python="3.11.7", torch=("2.5.1", "2.6.0+cpu")[cell["side"]])
        streams = {"text": text, "cut": fields.pop("cut", False), "errors": fields.pop("errors", "")}
        streams["surroundings"] = fields.pop("surroundings", None)
        printed = Printed(
            **streams, other_files=fields.pop("other_files", None), sha256=hashlib.sha256(text.encode()).hexdigest()
        )
        place = {"scenario": "made-up", "round": number, "seed": seed, "cell": cell, "started": "", "start": "fork"}
        self.trials.append(Trial(**place, **fields, metrics=metrics, printed=printed, ran_on=ran_on))
        return self.trials[-1]


def judged_run(metric, program, *, seed=0, traits=(), fields=None, **terms):
    """`program(side, rng, seed)` gives what a trial prints, or the trial's fields. `fields` are the `Program`'s."""
    claim = claim_on({"side": 0}, {"side": 1}, metric=metric, **terms)
    planned = Program(traits=traits, **fields or {})
    scenario = PlannedScenario(name="made-up", program=planned, claims=[claim], family=1, rounds=50)
    run = Run(Plan(run="made-up", created="", tool="", command="", environments={}, scenarios=[scenario]))
    runner = Runner(program, seed)
    run_rounds(run, scenario, runner)
    run.trials = runner.trials
    return run, analyse(run)


def judged(metric, program, **terms):
    return judged_run(metric, program, **terms)[1].claims[0]


def either(before, after):
    return lambda side, rng, seed: dict(found) if isinstance(found := (before, after)[side], dict) else found
