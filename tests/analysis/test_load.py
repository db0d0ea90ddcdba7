"""A machine that other programs keep busy."""

import os
import subprocess
import sys

import pytest

from repro.model.run import Load
from repro.report import words
from tests.support.symptoms import judged
from tests.support.trials import one_trial


@pytest.mark.parametrize(
    ("slower", "queued", "verdict", "code"),
    [
        (1, (0.1, 0.85), "inconclusive", "load_decides"),
        (2, (0.6, 0.1), "inconclusive", "load_decides"),
        (8, (0.96, 0.96), "inconclusive", "load_decides"),
        (3, (0.1, 0.6), "reproduced", "load_moves_ratio"),
        (2, (0.5, 0.5), "reproduced", "busy_machine"),
        (1, (0.5, 0.5), "not_reproduced", "busy_machine"),
        (2, (0.02, 0.02), "reproduced", None),
    ],
)
def test_a_ratio_that_the_load_may_have_made_is_not_the_programs(slower, queued, verdict, code):
    def program(side, rng, seed):
        seconds = slower**side / (1 - queued[side]) * rng.lognormvariate(0, 0.02)
        return {"metrics": {"seconds": seconds}, "load": Load(cores=2, others=1.8, queued=queued[side])}

    found = judged("seconds", program)
    assert (found.verdict, next((one.code for one in (found.because, *found.remarks) if one), None)) == (verdict, code)
    assert ("1.8 of its 2 cores" in " ".join([found.reason or "", *words.caveats(found)])) == bool(code)


@pytest.mark.slow
def test_a_trial_that_shares_its_core_records_that(tmp_path):
    pin = f"import os, time\nos.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])\n"
    with subprocess.Popen([sys.executable, "-c", pin + "while True: pass"]) as other:
        try:
            load = one_trial(tmp_path, pin + "while time.process_time() < 0.3: pass", "fork").load
        finally:
            other.kill()
    assert load.queued > 0.2 and load.others > 0.2
