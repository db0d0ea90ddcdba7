"""The trials of a round start on one core, and may use all."""

import importlib
import os

import pytest

from repro.backends.base import PYTHON_PATH
from tests.support.trials import one_trial


@pytest.mark.parametrize(("number", "core"), [(0, 2), (1, 5), (5, 9)])
def test_a_number_chooses_among_the_allowed_cores(monkeypatch, number, core):
    monkeypatch.syspath_prepend(PYTHON_PATH)
    asked = []
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {9, 2, 5})
    monkeypatch.setattr(os, "sched_setaffinity", lambda pid, cores: asked.append(cores))
    processes = importlib.import_module("_repro.processes")
    monkeypatch.setattr(processes, "_SIBLINGS", "/absent/{}")
    cores = processes.Cores()
    cores.keep_to(number)
    cores.release()
    assert asked == [{core}, {2, 5, 9}]


def test_two_threads_of_one_core_count_as_one(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(PYTHON_PATH)
    processes = importlib.import_module("_repro.processes")
    for number, siblings in enumerate(["0-1", "0-1", "2-3", "2-3"]):
        (tmp_path / str(number)).write_text(siblings)
    monkeypatch.setattr(processes, "_SIBLINGS", f"{tmp_path}/{{}}")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 3, 7})
    assert processes.Cores().separate == [0, 3, 7]


@pytest.mark.parametrize("start", ["fork", "cold"])
def test_a_trial_may_use_every_core(tmp_path, start):
    trial = one_trial(
        tmp_path, "import json, os\nprint(json.dumps({'value': len(os.sched_getaffinity(0))}))", start=start
    )
    assert trial.metrics["value"] == len(os.sched_getaffinity(0))


@pytest.mark.slow
def test_a_forked_trial_keeps_the_cores_that_an_import_chose(with_torch):
    pins = {"pinning": "import os; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})"}
    project = with_torch(
        "say(value=len(os.sched_getaffinity(0)))", pins, params={"environment": "pinning"}, start="fork"
    )
    project.run()
    assert {trial.metrics["value"] for trial in project.trials()} == {1}
