"""Workers that start ahead of their round change nothing that a trial can see."""

import os
import signal

import pytest

from repro.backends.machine import free_memory
from repro.execution.prestarted import rounds_ahead
from repro.matrix.load import load_matrix
from repro.planning.matrices import plan_matrix
from tests.support.project import PRELUDE, Project, alive, as_in_a_terminal, wait_until

GIB = 2**30
two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core starts no worker ahead")

# What a worker preloads: it takes a while, and notes who imported it and when.
SLOW_TORCH = """
import os, time
began = time.time()
time.sleep(0.3)
with open(os.environ["IMPORTS"], "a") as imports:
    print(os.getpid(), began, time.time(), file=imports)
"""


def importing(tmp_path, script, **scenario):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/torch.py").write_text(SLOW_TORCH)
    env = {"PYTHONPATH": str(tmp_path / "site"), "IMPORTS": str(tmp_path / "imports")}
    return Project(tmp_path, script, prelude="import torch\n" + PRELUDE, env=env, **scenario)


def imports(tmp_path):
    rows = map(str.split, (tmp_path / "imports").read_text().splitlines())
    return {int(pid): (float(began), float(ended)) for pid, began, ended in rows}


@pytest.mark.slow
@two_cores
def test_each_round_has_its_own_worker_and_no_import_runs_beside_a_trial(tmp_path):
    project = importing(tmp_path, "say(value=1, worker=os.getppid(), at=time.time())", rounds=5)
    project.run()
    trials, spans = project.trials(), imports(tmp_path)
    workers = {trial.round: int(trial.metrics["worker"]) for trial in trials}
    assert len({(trial.round, trial.metrics["worker"]) for trial in trials}) == len(set(workers.values())) == 5
    assert spans[workers[2]][1] < trials[0].metrics["at"], "the second round's worker was ready before the first round"
    assert not any(began < trial.metrics["at"] < ended for began, ended in spans.values() for trial in trials)
    assert not any(map(alive, spans)), "the spare that no round needed is gone"


@pytest.mark.slow
@two_cores
def test_a_worker_that_dies_while_it_waits_is_no_trials_failure(tmp_path):
    script = """
        open(os.environ["IMPORTS"] + ".first", "a").write("%d " % os.getppid())
        while not os.path.exists(os.environ["IMPORTS"] + ".go"):
            time.sleep(0.02)
        say(value=1)
    """
    project, first = importing(tmp_path, script), tmp_path / "imports.first"
    process = project.start("run", "--out", project.out)
    wait_until(lambda: first.exists() and first.read_text())
    waiting = imports(tmp_path).keys() - {int(first.read_text())}
    assert waiting
    for pid in waiting:
        os.kill(pid, signal.SIGKILL)
    (tmp_path / "imports.go").touch()
    assert process.wait() == 0, process.communicate()
    assert [trial.failure for trial in project.trials()] == [None] * 6


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_an_import_that_hangs(tmp_path):
    project = importing(tmp_path, "say(value=1)")
    (tmp_path / "site/torch.py").write_text(SLOW_TORCH + "time.sleep(3600)")
    process = project.start("run", "--out", project.out, preexec_fn=as_in_a_terminal)
    wait_until((tmp_path / "imports").exists)
    process.send_signal(signal.SIGINT)
    assert process.wait(240) == 130
    assert not any(map(alive, imports(tmp_path)))


@pytest.mark.slow
def test_a_worker_that_is_importing_does_not_outlive_a_killed_run(tmp_path):
    project = importing(tmp_path, "say(value=1)")
    (tmp_path / "site/torch.py").write_text(SLOW_TORCH + "time.sleep(3600)")
    process = project.start("run", "--out", project.out)
    wait_until((tmp_path / "imports").exists)
    process.kill()
    process.communicate()
    wait_until(lambda: not any(map(alive, imports(tmp_path))), 60)


@pytest.mark.slow
def test_a_forked_trial_collects_garbage_as_usual(tmp_path):
    project = importing(tmp_path, "import gc\nsay(value=1, usual=gc.isenabled() and gc.get_threshold()[0] >= 700)")
    project.run()
    assert {(trial.start, trial.metrics["usual"]) for trial in project.trials()} == {("fork", 1)}


@pytest.mark.parametrize(
    ("claim", "environments", "cores", "memory", "ahead"),
    [
        ({}, 1, 1, 64, 0),
        ({}, 1, 2, 64, 1),
        ({}, 2, 2, 64, 0),
        ({}, 3, 2, 64, 0),
        ({}, 2, 64, 64, 3),
        ({}, 2, 64, 5, 1),
        ({}, 1, 64, 1, 0),
        ({"metric": "failed", "fails_with": {"kind": "out_of_memory"}}, 1, 64, 64, 0),
    ],
)
def test_spares_take_only_idle_cores_and_plentiful_memory(tmp_path, claim, environments, cores, memory, ahead):
    Project(tmp_path, claim=claim)
    scenario = plan_matrix(load_matrix(tmp_path / "matrix.yaml")).plan.scenarios[0]
    assert rounds_ahead(scenario, environments, cores, memory * GIB) == ahead


@pytest.mark.parametrize(
    ("group", "limits", "free"),
    [
        ("0::/", {"memory.max": "max"}, 8),
        ("0::/", {"memory.max": GIB}, 1),
        ("0::/job/step", {"job/memory.max": 3 * GIB, "job/step/memory.max": "max"}, 3),
        ("5:cpu:/other\n4:memory:/job", {"memory/job/memory.limit_in_bytes": 2 * GIB}, 2),
    ],
)
def test_free_memory_keeps_to_a_containers_or_a_jobs_limit(tmp_path, group, limits, free):
    files = {"proc/meminfo": f"MemFree: 1 kB\nMemAvailable:   {8 * 2**20} kB", "proc/self/cgroup": group}
    for name, content in (files | {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert free_memory(tmp_path) == free * GIB
    assert free_memory(tmp_path / "no proc") == 0
