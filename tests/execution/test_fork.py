"""A verdict does not depend on whether trials were forked."""

import random
from functools import partial
from types import SimpleNamespace

import pytest

from bench.simulate import claim_on
from repro.execution import fork_check
from repro.model.plan import PlannedScenario, Program
from tests.support.trials import one_trial

MIB = 2**20
SIDES = {"baseline": {"environment": "light"}, "candidate": {"environment": "heavy"}}


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", "cold"])
def test_the_wall_clock_and_the_total_memory_include_imports(tmp_path, start):
    (tmp_path / "heavy.py").write_text(f"import time\ntime.sleep(0.5)\nweight = b'x' * {100 * MIB}")
    script = "import time, heavy\ntime.sleep(0.2)"
    trial = one_trial(tmp_path / "project", script, start, preload=["heavy"], env={"PYTHONPATH": str(tmp_path)})
    assert trial.imports.seconds >= 0.5
    assert trial.metrics["wall_seconds"] >= trial.imports.seconds + 0.2
    assert trial.metrics["peak_rss_bytes"] < 10 * MIB < 100 * MIB < trial.metrics["total_rss_bytes"] < 140 * MIB


@pytest.mark.slow
def test_a_verdict_on_memory_says_what_imports_took(with_torch):
    imports = {"light": "", "heavy": f"weight = b'x' * {100 * MIB}"}
    claim = {"metric": "peak_rss_bytes"} | SIDES
    found = with_torch(f"x = b'x' * {80 * MIB}", imports, claim=claim, rounds=8).run()
    (remark,) = (remark["data"] for remark in found["remarks"] if remark["code"] == "imports_left_out")
    assert (found["verdict"], remark["candidate"] - remark["baseline"]) == ("not_reproduced", pytest.approx(100, abs=5))


@pytest.mark.slow
@pytest.mark.parametrize(("baseline", "candidate", "loads"), [("heavy", "light", True), ("light", "heavy", False)])
def test_memory_that_only_moves_into_or_out_of_the_import_gets_no_verdict(with_torch, baseline, candidate, loads):
    imports = {"light": "", "heavy": f"weight = b'x' * {100 * MIB}"}
    claim = {"metric": "peak_rss_bytes", "margin": 8 * MIB}
    claim |= {"baseline": {"environment": baseline}, "candidate": {"environment": candidate}}
    script = f"x = b'x' * {100 * MIB} if os.environ['ON_IMPORT'] == 'import light' else 0" if loads else ""
    found = with_torch(script, imports, claim=claim, rounds=8).run()
    assert (found["verdict"], found["because"]["code"]) == ("inconclusive", "imports_decide")


def test_a_small_cold_trial_is_not_given_its_workers_memory(tmp_path):
    assert one_trial(tmp_path, "pass", "cold").metrics["peak_rss_bytes"] < MIB


@pytest.mark.slow
def test_a_full_collection_walks_what_the_import_made(tmp_path):
    (tmp_path / "many.py").write_text("objects = [[] for _ in range(100_000)]")
    script = "import gc, many\ngc.collect()\nprint('{\"walked\": %d}' % len(gc.get_objects()))"
    trial = one_trial(tmp_path / "project", script, preload=["many"], env={"PYTHONPATH": str(tmp_path)})
    assert trial.metrics["walked"] > 100_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("on_import", "script", "start"),
    [
        ("", "say(value=1)", "fork"),
        ("import os\nPID = os.getpid()", "say(value=1 + (sys.modules['heavy'].PID == os.getpid()))", "cold"),
        ("import os\nclass Crash:\n def __del__(self, abort=os.abort): abort()\nc = Crash()", "say(value=1)", "cold"),
    ],
    ids=["alike", "a metric differs", "a crash in the teardown"],
)
def test_the_run_turns_cold_where_a_cold_trial_disagrees(with_torch, on_import, script, start):
    project = with_torch(script, {"heavy": on_import}, params={"environment": "heavy"})
    project.run()
    assert {trial.start for trial in project.trials()} == {start}


def test_noise_seldom_turns_a_run_of_many_cells_cold(monkeypatch):
    monkeypatch.setattr(fork_check, "SHARE_OF_TIME", 2)
    noise, cells = random.Random(0), [{"size": size} for size in range(30)]
    scenario = PlannedScenario(
        name="noisy",
        program=Program(preload=["torch"]),
        claims=[claim_on({}, {}, metric="seconds")],
        family=1,
        rounds=8,
    )

    def trial(cold, slower=1):
        seconds = noise.lognormvariate(0, 2) * (slower if cold else 1)
        fields = dict.fromkeys(["failure", "skipped", "printed"]) | {"saved": {}, "warned": []}
        return SimpleNamespace(fields=fields | {"metrics": {"seconds": seconds}}, artifacts={})

    def turns_cold(run):
        check = fork_check.ForkCheck(scenario)
        return any(check.disagreement(cell, run(False), run) for cell in cells)

    assert sum(turns_cold(trial) for _ in range(100)) <= 10
    assert turns_cold(partial(trial, slower=1e9))
