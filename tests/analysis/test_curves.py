"""A loss that is only logged, from a program that fixes its seed."""

import json
import os
import random
import sys

import pytest

from repro.analysis.comparisons.curves import parts_at
from tests.support import forked
from tests.support.trials import one_trial

SEEDED = """
import os, random
random.seed(1337)
if os.environ.get("SIDE") == "luck": random.random()
level = random.uniform(0.99, 1.01)
for step in range(0, 30, 5):
    worse = 1.5 if os.environ.get("SIDE") == "worse" and step >= 10 else 1
    print(f"Step {step} | Val Loss: {level * worse * (1 + 9 / (1 + step)):.4f}")
"""


def rounds(start, count=8, noise=0.03, factor=1.3):
    draw = random.Random(1)

    def curve(worse):
        return [(s, draw.gauss(1, noise) * (factor if worse and s >= start else 1)) for s in range(0, 400, 4)]

    return [(curve(False), curve(True)) for _ in range(count)]


@pytest.mark.parametrize("start", [0, 40, 396])
def test_curves_part_where_the_candidate_becomes_worse(start):
    assert parts_at(rounds(start), "lower") == parts_at(rounds(start, factor=0.7), "higher") == start


def test_curves_that_meet_again_or_are_better_do_not_part():
    bump = [([(s, 1.0) for s in range(9)], [(s, 2.0 if s < 3 else 1.0) for s in range(9)])] * 5
    assert parts_at(bump, "lower") is parts_at(rounds(40), "higher") is None


@pytest.mark.slow
@pytest.mark.parametrize(("side", "verdict", "step"), [("worse", "reproduced", 10), ("luck", "not_reproduced", None)])
def test_learning_worse_is_told_from_other_random_numbers(tmp_path, side, verdict, step):
    (tmp_path / "train.py").write_text(SEEDED)
    here = f"interpreter={sys.executable}"
    sides = ["--baseline", here, "--candidate", f"{here},env.SIDE={side}"]
    done = forked.run(["compare", "train.py", *sides, "--metric", "val_loss", "--json"], tmp_path, dict(os.environ))
    (claim,) = json.loads(done.stdout)["claims"]
    assert (claim["verdict"], claim["parts_at"]) == (verdict, step)
    remarks = {remark["code"]: remark["data"] for remark in claim["remarks"]}
    assert remarks["seeds_varied"] == {"places": "train.py:3"} and "one_draw" not in remarks


@pytest.mark.slow
def test_equal_seeds_stay_equal_and_other_rounds_get_others(tmp_path):
    script = """
        import os, pickle, random
        import numpy as np
        def draws():
            random.seed(7), np.random.seed(7)
            own = pickle.loads(pickle.dumps(np.random.RandomState(7)))
            assert isinstance(own, np.random.RandomState)
            new = np.random.default_rng(seed=7)
            return random.random(), random.Random(7).random(), np.random.rand(), own.rand(), new.random()
        first, again = draws(), draws()
        os.environ["REPRO_SEED"] = "2"
        assert first == again and all(map(float.__ne__, first, draws()))
    """
    assert one_trial(tmp_path, script, "command", env={"REPRO_VARY_SEEDS": "1"}).failure is None
