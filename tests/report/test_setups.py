import pytest

from repro.model.environment import Source
from repro.model.lock import LockedSource
from repro.model.matrix import Reported
from repro.report.grouping import by_scenario
from repro.report.setups import agrees, cautions, lock_pairs, setups_of
from tests.support.runs import CPU, gpu, lock, result, stated, trial

COMMIT = "1d7711100bb58dc761a2fad89f30d41239450f58"
CELL = {"environment": "cpu"}


@pytest.mark.parametrize(
    ("name", "reported", "actual", "same"),
    [
        ("torch", "1.12.1", "1.12.1.post200", True),
        ("torch", "1.2", "1.2.0+cu100", True),
        ("torch", "1.12.1+cu113", "1.12.1", True),
        ("torch", "1.12.1+cu113", "1.12.1+cu102", False),
        ("torch", "1.1", "1.12.1", False),
        ("torch", "2.1.0", "2.1.0.dev20230512", False),
        ("torch", "2.1.0", "2.1.0a0+git174d01b", False),
        ("torch", "174d01bc", "2.1.0a0+git174d01b", True),
        ("apex", "1d77111", f"0.1 ({COMMIT})", True),
        ("apex", "4a8c4ac", COMMIT, False),
        ("apex", "4a8c4ac against 1d77111", COMMIT, True),
        ("CUDA", "11.3.1", "11.3", True),
        ("CUDA", "11.3", "none (a CPU build)", False),
        ("GPU", "RTX 3090", "NVIDIA GeForce RTX 3090", True),
        ("GPU", "RTX 3090", "NVIDIA GeForce RTX 3090 Ti", False),
        ("GPU", "2 × Tesla V100", "Tesla V100", False),
        ("OS", "Ubuntu 22.04.1 LTS (x86_64)", "Ubuntu 22.04.1 LTS", True),
    ],
)
def test_what_counts_as_the_same(name, reported, actual, same):
    assert agrees(name, reported, actual) is same


def scenario_with(*trials, **terms):
    return by_scenario(*stated(result(), trials=trials, **terms))[0]


def test_what_no_trial_imported_is_looked_up_in_the_lock():
    reported = Reported(packages={"NumPy": "1.21.5", "mkl": "2022.1", "apex": "1d77111", "onmt": "1.0"})
    source = LockedSource(name="apex", commit=COMMIT, source=Source(git="x", commit="1d77111"))
    locks = {"cpu": lock(mkl="2022.1").model_copy(update={"sources": [source]})}
    scenario = scenario_with(trial("s", CELL), reported=reported)
    [setup] = setups_of(scenario, locks)
    assert (setup.facts["mkl"], setup.facts["onmt"], setup.differs) == ("2022.1 (as locked)", "not installed", ["onmt"])
    assert setups_of(scenario, {})[0].facts["onmt"] == "not recorded"


def test_a_locked_package_is_not_missing_where_only_another_side_imported_it():
    seen = CPU.model_copy(update={"packages": {"pluggy": "1.6"}})
    scenario = scenario_with(trial("s", CELL), trial("s", {"environment": "other"}, ran_on=seen))
    assert [setup.facts["pluggy"] for setup in setups_of(scenario, {"cpu": lock(pluggy="1.6")})] == ["1.6"] * 2


def test_each_card_has_its_own_column_with_every_setting_seen():
    jit = gpu("H100").model_copy(update={"ptx": True, "tf32": {"matmul": True}})
    first, second = setups_of(scenario_with(*(trial("s", CELL, ran_on=on) for on in (gpu("H100"), jit, gpu("T4")))), {})
    assert (first.trials, first.facts["TF32"]) == (2, "matmul off or on, cudnn on")
    assert "PTX" in first.facts["GPU code"]
    assert (second.facts["GPU"], second.facts["cuDNN"], "GPU code" in second.facts) == ("T4", "8.3.2", False)


def test_unpinned_and_unsandboxed_trials_are_said_to_be_so():
    loose = trial("s", {"environment": "host"}, ran_on=CPU.model_copy(update={"backend": "local", "pinned": False}))
    assert cautions([trial("s", CELL)]) == []
    unpinned, local = cautions([trial("s", CELL), loose])
    assert unpinned.startswith("Unpinned: host ")
    assert local == "No sandbox: 1 of 2 trials ran as local processes."


def test_locks_are_compared_with_torch_first():
    claim = result(baseline_cell={"environment": "a"}, candidate_cell={"environment": "b"})
    locks = {"a": lock(added="1", mkl="1", pytorch="1", zlib="1"), "b": lock(mkl="2", pytorch="2", zlib="1")}
    [pair] = lock_pairs(by_scenario(*stated(claim))[0], locks, 5).shown
    assert [difference.package for difference in pair.differences.shown] == ["pytorch", "mkl", "added"]
