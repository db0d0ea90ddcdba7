"""What scripts often leave out on a GPU, with a stand-in for torch. bench/gpu_habits.py checks a real card."""

import shutil

import pytest

from tests.support.project import ROOT, Project
from tests.support.trials import one_trial

starts = pytest.mark.parametrize("start", ["fork", "cold"])


@pytest.fixture
def on_card(tmp_path):
    shutil.copy(ROOT / "tests/support/fake_torch.py", tmp_path / "torch.py")
    options = {"preload": ["torch"], "env": {"PYTHONPATH": str(tmp_path)}}
    return lambda script, start: one_trial(tmp_path / "project", "import torch\n" + script, start, **options)


@starts
@pytest.mark.slow
def test_the_card_is_waited_for_and_a_reset_hides_no_peak(on_card, start):
    trial = on_card("torch.launch(0.6, size=2**31)\ntorch.cuda.reset_peak_memory_stats()\ntorch.launch(size=9)", start)
    assert trial.metrics["wall_seconds"] - trial.imports.seconds >= 0.6
    assert (trial.metrics["peak_gpu_bytes"], trial.failure, trial.ran_on.gpus) == (2**31, None, ["Fake card"])


@starts
def test_an_error_that_the_script_did_not_wait_for_is_a_failure(on_card, start):
    failure = on_card("torch.launch(error='CUDA error: device-side assert triggered')", start).failure
    assert str(failure) == "RuntimeError: CUDA error: device-side assert triggered"


def test_the_peaks_of_processes_add_up_while_they_run_together(on_card):
    script = """
import multiprocessing
def hold(barrier): torch.launch(size=100); barrier.wait()
for count in (2, 1):
    barrier = multiprocessing.Barrier(count)
    jobs = [multiprocessing.Process(target=hold, args=(barrier,)) for _ in range(count)]
    [job.start() for job in jobs], [job.join() for job in jobs]
"""
    assert on_card(script, "fork").metrics["peak_gpu_bytes"] == 200


@pytest.mark.slow
@pytest.mark.parametrize("later", ["", "torch.cuda.synchronize()"])
def test_a_clock_that_stops_before_the_card_is_made_to_wait(with_torch, later):
    script = "began = time.time()\ntorch.launch(0.2 if P['side'] else 0.05)\nsay(seconds=time.time() - began)\n"
    project = with_torch(script + later, claim={"metric": "seconds"})
    project.run()
    for side, least in enumerate((0.05, 0.2)):
        assert min(trial.metrics["seconds"] for trial in project.trials(side=side)) >= least
    assert "made to wait" in project.trials()[-1].warnings[0]


@pytest.mark.slow
def test_so_is_a_clock_that_was_imported_before_torch(tmp_path):
    shutil.copy(ROOT / "tests/support/fake_torch.py", tmp_path / "torch.py")
    script = """
        from time import perf_counter as clock
        import torch
        began = clock()
        torch.launch(0.1 + 0.1 * P["side"])
        say(seconds=clock() - began)
        torch.cuda.synchronize()
    """
    options = {"start": "cold", "rounds": 3, "env": {"PYTHONPATH": str(tmp_path)}}
    project = Project(tmp_path / "project", script, claim={"metric": "seconds"}, **options)
    project.run()
    assert min(trial.metrics["seconds"] for trial in project.trials()) >= 0.1
