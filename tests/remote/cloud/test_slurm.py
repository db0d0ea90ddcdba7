import json
import os
import shutil
from collections import Counter
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from repro.environments.registries import channels, indexes
from repro.environments.store import downloads
from repro.files import write_whole
from repro.model.jobs import Conclusion
from repro.progress import SILENT
from repro.remote.cloud import control
from repro.remote.cloud.run_storage import RunStorage
from repro.remote.cloud.slurm import commands
from repro.remote.cloud.storage import SharedFolder
from repro.runs.folder import RunFolder
from tests.support import s3
from tests.support.demo import BROKEN, QUESTIONS, ask, publish_demo
from tests.support.environments import tiny_lock
from tests.support.sharing import fetch
from tests.support.slurm import cluster, until
from tests.support.webhook import webhook

pytestmark = pytest.mark.slurm


@pytest.fixture(scope="module")
def running():
    with cluster() as slurm:
        yield slurm


@pytest.fixture
def slurm(running, tmp_path, monkeypatch):
    running.shared = tmp_path / "shared 100%j"
    for name, value in (running.variables | {"REPRO_TO": f"slurm:{running.shared}"}).items():
        monkeypatch.setenv(name, value)
    yield running
    running.empty()
    running.run("scontrol", "update", "PartitionName=other", "MaxTime=UNLIMITED")
    running.run("scontrol", "update", f"NodeName={running.node}", "State=RESUME")
    running.wait_until_idle()


def stalled(repro, run):
    """The job that has stored two rounds and waits at the gate, once all others are done."""
    *others, last = repro("status", run)["jobs"]
    return last["trials"] >= 4 and all(job["state"] == "done" for job in others) and last


def claims_of(slurm, run):
    return json.loads((slurm.shared / "reports" / run / "results.json").read_text())["claims"]


def test_an_array_with_gpus_is_requeued_and_gathered_into_one_run(slurm, project, repro):
    project.write(one=project.scenario({"dearer": project.claim(across={"stall": [False, True]})}))
    run = repro("submit", "--gpus", "1", "--gpu-partition", "main:a100", "--timeout", "10m", "--poll", "1s")["run"]
    job = until(lambda: stalled(repro, run))
    shown = slurm.run("scontrol", "show", "job", job["id"])
    assert "ArrayTaskId=1" in shown
    assert "gpu:a100:1" in shown
    assert "TimeLimit=00:10:00" in shown

    slurm.run("scontrol", "requeue", job["id"])
    until(lambda: repro("status", run)["jobs"][1]["attempts"] == 2)
    project.gate.touch()
    status = repro("status", "latest", "--wait")

    report = slurm.shared / "reports" / run
    assert (status["state"], status["url"]) == ("finished", (report / "index.html").as_uri())
    assert [(job["state"], job["attempts"]) for job in status["jobs"]] == [("done", 1), ("done", 2)]
    assert list(status["verdicts"].values()) == ["reproduced", "reproduced"]
    assert [claim["verdict"] for claim in claims_of(slurm, run)] == ["reproduced", "reproduced"]
    folder = RunFolder(slurm.shared / "reports" / "latest")
    trials = [trial for trial in folder.read().trials if trial.part == job["job"]]
    per_round = Counter(trial.round for trial in trials)
    assert claims_of(slurm, run)[1]["rounds"] == list(per_round.values()).count(2)
    assert "resumes after" in (slurm.shared / "work" / run / "logs" / f"{job['id']}.log").read_text()
    assert repro("status")["runs"] == [run]
    until(lambda: not slurm.run("squeue", "--noheader"))


@pytest.mark.registry
@pytest.mark.parametrize("backend", ["local", pytest.param("apptainer", marks=pytest.mark.apptainer)])
def test_a_pinned_environment_is_installed_from_the_shared_folder(slurm, project, repro, tmp_path, backend):
    lock = tiny_lock()
    needed = downloads.locked_files(lock, image=backend == "apptainer")
    downloads.fetch(needed, SILENT)
    # Only the login node's cache has these packages now: nothing is at the addresses that the lock gives.
    moved = {
        group: [one.model_copy(update={"url": f"file:///gone/{one.url.rpartition('/')[2]}"}) for one in packages]
        for group, packages in (("conda", lock.conda), ("system", lock.system))
    }
    write_whole(project.folder / "images/tiny.lock.json", lock.model_copy(update=moved).model_dump_json())
    project.write({"tiny": {"python": lock.spec.python}}, one=project.scenario(params={"environment": "tiny"}))
    node = f"--sbatch=--export=ALL,REPRO_CACHE={tmp_path / 'node'}"
    run = repro("submit", node, "--backend", backend, "--poll", "1s", "--wait")["run"]
    assert claims_of(slurm, run)[0]["verdict"] == "reproduced", claims_of(slurm, run)[0]["reason"]
    assert {trial.ran_on.backend for trial in RunFolder(slurm.shared / "reports" / run).read().trials} == {backend}
    assert len(list((tmp_path / "node/downloads").iterdir())) == len(needed)


@pytest.mark.s3
def test_what_a_node_with_no_network_owes_is_sent_from_the_login_node(slurm, project, repro, monkeypatch):
    project.write(one=project.scenario())
    # The compute node's keys are refused, and the webhook refuses it too.
    arguments = ["--publish", s3.fresh_prefix(monkeypatch), "--sbatch=--export=ALL,AWS_SECRET_ACCESS_KEY=wrong"]
    storage = SharedFolder(slurm.shared)
    storage.put("schedules/nightly/told/2000.json", b'{"verdicts": {"one/dearer": "not_reproduced"}}')
    with webhook() as hook:
        hook.status = 403
        run = repro("submit", *arguments, "--schedule", "nightly", "--notify", hook.url, "--poll", "1s")["run"]
        assert until(lambda: RunStorage.of_run(storage, run).read(Conclusion)).url.startswith("file:")
        assert claims_of(slurm, run)[0]["verdict"] == "reproduced"
        hook.status = 200
        status = repro("status", run)
    assert (status["state"], status["warnings"]) == ("finished", [])
    assert run in fetch(status["url"]).text
    (message,) = hook.messages
    assert "not_reproduced -> reproduced\n" + s3.server().endpoint in message


def test_cancel_stops_the_jobs_and_reports_what_was_done_whatever_filters_the_shell_sets(
    slurm, project, repro, monkeypatch
):
    project.write(one=project.scenario({"dearer": project.claim(across={"stall": [False, True]})}))
    run = repro("submit", "--poll", "1s")["run"]
    for name in ("SQUEUE_PARTITION", "SCANCEL_PARTITION", "SINFO_PARTITION"):
        monkeypatch.setenv(name, "other")
    assert until(lambda: stalled(repro, run))["state"] == "running"
    assert repro("cancel", run)["state"] == "cancelled"
    done, stopped = claims_of(slurm, run)
    assert (done["verdict"], stopped["verdict"]) == ("reproduced", "not_run")
    assert "was cancelled" in stopped["reason"]
    monkeypatch.delenv("SQUEUE_PARTITION")
    monkeypatch.delenv("SCANCEL_PARTITION")
    until(lambda: not slurm.run("squeue", "--noheader"))
    assert repro("cancel", run)["state"] == "cancelled"


def test_partitions_stand_side_by_side_and_a_lost_job_is_told(slurm, project, repro):
    project.write(one=project.scenario())
    with webhook() as hook:
        arguments = ["--cpu-partition", "other,closed", "--schedule", "nightly", "--notify", hook.url, "--poll", "1s"]
        run = repro("submit", *arguments)["run"]
        slurm.run("scancel", repro("status", run)["jobs"][1]["id"])
        url = repro("status", run, "--wait")["url"]
    assert [(claim["across"], claim["verdict"]) for claim in claims_of(slurm, run)] == [
        ({"hardware": "other"}, "reproduced"),
        ({"hardware": "closed"}, "not_run"),
    ]
    (message,) = hook.messages
    assert message.startswith(f"repro {run}: 1 failure\n")
    assert message.endswith(url)
    assert not [path for path in (slurm.shared / "reports" / run).rglob("*.*") if b"s3cr3t" in path.read_bytes()]


def test_at_the_deadline_a_job_that_still_waits_is_given_up(slurm, project, repro):
    project.write(one=project.scenario())
    run = repro("submit", "--cpu-partition", "main,closed", "--deadline", "5h")["run"]
    until(lambda: repro("status", run)["jobs"][0]["state"] == "done")
    alarm, start = slurm.run("squeue", "--noheader", "--format=%j %i %S").partition("-alarm")[2].split()[:2]
    run_storage = RunStorage.of_run(SharedFolder(slurm.shared), run)
    assert (
        timedelta(seconds=-1)
        < datetime.fromisoformat(start).astimezone() - run_storage.submission().due
        < timedelta(minutes=5)
    )

    run_storage.write(run_storage.submission().model_copy(update={"due": datetime.now(UTC)}))
    slurm.run("scontrol", "update", f"JobId={alarm}", "StartTime=now")
    until(lambda: not slurm.run("squeue", "--noheader"))
    done, late = claims_of(slurm, run)
    assert (done["verdict"], late["verdict"]) == ("reproduced", "not_run")
    assert "passed its deadline" in late["reason"]


@pytest.mark.parametrize(
    "arguments", [["--cpu-partition", "main,absent"], ["--gpus", "9"], ["--memory", "9GiB"], ["--sbatch=--no-such"]]
)
def test_what_slurm_refuses_starts_nothing(slurm, project, repro, arguments):
    project.write(one=project.scenario())
    assert "sbatch failed" in repro("submit", *arguments, code=2)["error"]
    assert slurm.run("squeue", "--noheader") == ""
    assert repro("status")["runs"] == []


def test_a_schedule_is_left_to_scrontab(slurm, repro):
    assert "scrontab -e" in repro("schedule", "list", code=2)["remedy"]


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Put a shell script in front of one of Slurm's commands, which it finds as $real."""
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setattr(commands, "FIRST_PAUSE_SECONDS", 0)

    def write(program, script):
        write_whole(tmp_path / "bin" / program, f"#!/bin/bash\nreal={shutil.which(program)}\n{script}\n")
        (tmp_path / "bin" / program).chmod(0o755)

    return write


def drain(slurm):
    slurm.run("scontrol", "update", f"NodeName={slurm.node}", "State=DRAIN", "Reason=test")


def queued(slurm, fields):
    return slurm.run("squeue", "--noheader", f"--format={fields}").splitlines()


def test_a_run_outlasts_drained_nodes_a_short_partition_and_a_busy_controller(slurm, project, repro, stand_in):
    project.write(one=project.scenario())
    slurm.run("scontrol", "update", "PartitionName=other", "MaxTime=10")
    drain(slurm)
    timeout = "echo 'error: Socket timed out on send/recv operation' >&2; exit 1"
    # The first real sbatch is accepted, and its answer lost. The gathering job's first squeue fails.
    stand_in("sbatch", f'if [ $1 = --parsable ] && mkdir "$0.once"; then $real "$@"; {timeout}; fi; exec $real "$@"')
    stand_in("squeue", f'if [ -n "$SLURM_JOB_ID" ] && mkdir "$0.once"; then {timeout}; fi; exec $real "$@"')
    assert "--timeout 10m" in repro("submit", "--cpu-partition", "other", code=2)["remedy"]
    assert "sbatch failed" in repro("submit", "--gpus", "9", code=2)["error"]
    run = repro("submit", "--cpu-partition", "other", "--timeout", "10m", "--poll", "1s")["run"]
    assert sorted(queued(slurm, "%l")) == ["10:00", "10:00", "5:00"]
    assert repro("status", run)["state"] == "waiting"
    slurm.run("scontrol", "update", f"NodeName={slurm.node}", "State=RESUME")
    assert repro("status", run, "--wait")["state"] == "finished"
    assert claims_of(slurm, run)[0]["verdict"] == "reproduced"
    assert os.path.exists(shutil.which("squeue") + ".once")


def test_status_says_why_the_gathering_job_waits(slurm, project, repro):
    project.write(one=project.scenario())
    run = repro("submit", "--cpu-partition", "closed")["run"]
    slurm.run("scancel", repro("status", run)["jobs"][0]["id"])
    until(lambda: repro("status", run)["warnings"] == ["Its coordinator waits: PartitionDown."])


def test_runs_of_one_schedule_in_the_same_second_leave_each_other_alone(slurm, project, repro, monkeypatch, tmp_path):
    now = datetime.now(UTC)
    monkeypatch.setattr(control, "datetime", SimpleNamespace(now=lambda zone: now))
    project.write(one=project.scenario())
    drain(slurm)
    elsewhere = ["--to", f"slurm:{tmp_path / 'elsewhere'}"]
    first, second, third = (repro("submit", "--schedule", "nightly", *to)["run"] for to in ([], [], elsewhere))
    assert first == third != second
    assert len(set(queued(slurm, "%j"))) == 12
    repro("cancel", third, *elsewhere)
    assert len(queued(slurm, "%j")) == 8


def test_a_gathering_job_that_is_killed_is_told(slurm, project, repro):
    project.write(one=project.scenario())
    with webhook() as hook:
        run = repro("submit", "--schedule", "nightly", "--notify", hook.url, "--sbatch=--hold")["run"]
        ids = {line.split()[1].rpartition("-")[2]: line.split()[0] for line in queued(slurm, "%i %j")}
        slurm.run("scancel", ids["gather"])
        slurm.run("scontrol", "release", ids["lost"])
        until(lambda: hook.messages)
        assert f"{run}: The run has no report" in repro("schedule", "check", "nightly", code=3)["problems"][0]
    (message,) = hook.messages
    assert "Its coordinator is gone: it was cancelled" in message


@pytest.mark.parametrize("named_by", ["--sbatch=--clusters=far", "--sbatch=-Mfar", "SLURM_CLUSTERS"])
def test_every_command_goes_to_the_cluster_that_was_named(slurm, project, repro, stand_in, monkeypatch, named_by):
    """A second cluster needs an accounting database. So each command must name `far`, and then runs on this one."""
    project.write(one=project.scenario())
    drain(slurm)
    strip = 'for a; do shift; case $a in --clusters=far|-Mfar) named=1;; *) set -- "$@" "$a";; esac; done'
    with monkeypatch.context() as patch:
        for program, command in (
            ("sbatch", 'answer=$($real "$@") && echo "$answer;far"'),
            *((name, 'echo "CLUSTER: far"; exec $real "$@"') for name in ("squeue", "sinfo", "scancel")),
        ):
            stand_in(program, f'{strip}\n[ "$named" ] || exit 1\n{command}')
        if named_by == "SLURM_CLUSTERS":
            patch.setenv(named_by, "far")
        run = repro("submit", *([named_by] if named_by.startswith("-") else []))["run"]
    assert repro("cancel", run)["state"] == "cancelled"
    shutil.rmtree(os.environ["PATH"].partition(":")[0])
    assert queued(slurm, "%i") == []


def test_doctor_says_what_a_partition_will_not_run_and_changes_nothing(slurm, project, repro):
    def found(*arguments):
        findings = repro("doctor", *arguments)["findings"]
        return [(one["severity"], one["code"]) for one in findings if one["code"] != "not_shared"]

    assert found("--gpu-partition", "main:t4") == []
    assert found("--gpu-partition", "main:v100") == [("error", "size")]
    project.write(one=project.scenario())
    slurm.run("scontrol", "update", "PartitionName=other", "MaxTime=10")
    assert found("--cpu-partition", "main,absent,other,closed") == [
        ("error", "refused"),
        ("error", "time_limit"),
        ("warning", "unavailable"),
    ]
    drain(slurm)
    assert found("--notify", "https://hooks.example.org/x") == [("warning", "address"), ("warning", "unavailable")]
    assert (queued(slurm, "%i"), slurm.shared.exists()) == ([], False)


def test_models_are_fetched_once_on_the_login_node_and_pinned_for_every_job(slurm, project, repro, monkeypatch):
    commits = iter("ab")

    def fetch_models(models, progress):
        return [model.model_copy(update={"commit": next(commits) * 40}) for model in models]

    monkeypatch.setattr("repro.remote.cloud.job_environments.fetch_models", fetch_models)
    project.write(one=project.scenario({"dearer": project.claim(across={"size": [1, 2]})}, models=["lab/tiny"]))
    drain(slurm)
    stored = RunStorage.of_run(SharedFolder(slurm.shared), repro("submit")["run"]).submission()
    assert [part.program.models[0].commit for part in stored.plan.scenarios] == ["a" * 40] * 2


@pytest.fixture
def demo(tmp_path, monkeypatch):
    """The jobs' own processes find it too."""
    publish_demo(tmp_path / "demo", monkeypatch)
    (tmp_path / "demo/sitecustomize.py").write_text(
        "import sys\n"
        "if 'job' in sys.orig_argv:\n"
        "    from repro.environments.registries import channels, indexes\n"
        f"    indexes.PYPI, channels.DEFAULT_CHANNEL = {indexes.PYPI!r}, {channels.DEFAULT_CHANNEL!r}\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "demo"), prepend=os.pathsep)


@pytest.mark.parametrize("command", QUESTIONS)
def test_each_question_is_answered_there_and_a_grid_is_an_array(slurm, demo, project, repro, command):
    done = ask(repro, project.folder, command, "--to", os.environ["REPRO_TO"], "--job", "poll=1s")
    status = repro("status", "latest")
    assert done["url"] == status["url"] == (slurm.shared / "reports" / done["run"] / "index.html").as_uri()
    places = [job["id"].partition("_")[2] for job in status["jobs"] if job["id"]]
    assert places == (["0", "1"] if command == "grid" else ["0"])


def test_a_backlogs_reports_are_an_array_and_end_as_one_table(slurm, demo, project, repro):
    for name, text in {"a.md": BROKEN, "b.md": BROKEN + "Again.", "c.md": "Nothing to run."}.items():
        (project.folder / name).write_text(text)
    done = repro("verify", "a.md", "b.md", "c.md", "--trust", "--to", os.environ["REPRO_TO"], "--job", "poll=1s")
    assert [row["status"] for row in done["reports"]] == ["still_happens", "still_happens", "not_run"]
    status = repro("status", "latest")
    assert [job["id"].partition("_")[2] for job in status["jobs"]] == ["0", "1"]
    assert done["url"] == status["url"] == (slurm.shared / "reports" / status["run"] / "index.html").as_uri()
    assert (slurm.shared / "reports" / status["run"] / done["reports"][0]["comment"]).is_file()
