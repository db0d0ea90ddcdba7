"""Jobs, gathering and the coordinator, with real trials. The engine is the test itself."""

import functools
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from repro.errors import BadInput, MachineFailure
from repro.files import write_whole
from repro.model.jobs import Dispatch, JobImage, Owner
from repro.progress import SILENT
from repro.remote.cloud import control
from repro.remote.cloud.coordinator import coordinate
from repro.remote.cloud.job import run_job
from repro.remote.cloud.job_environments import runnable, supply
from repro.remote.cloud.run_storage import RunStorage, store_submission
from repro.remote.cloud.site import CurrentJob, SchedulerState
from repro.remote.cloud.storage import SharedFolder
from repro.runs.folder import RunFolder
from tests.support.webhook import serving, webhook


class Interrupting(SharedFolder):
    """Storage whose machine is lost after it has stored some trials."""

    def __init__(self, path, trials, error=KeyboardInterrupt):
        super().__init__(path)
        self.left, self.error = trials, error

    def put(self, key, content):
        self.left -= "/trials/" in key
        if self.left < 0 and "/trials/" in key:
            raise self.error
        super().put(key, content)


class Bench:
    """A site whose jobs the test runs by hand."""

    def __init__(self, folder):
        self.folder, self.storage = folder, SharedFolder(folder)
        self.reported, self.stopped, self.me = {}, [], CurrentJob("first")

    def submit(self, submission, inputs, progress):
        self.submission, self.run = submission, submission.plan.run
        self.run_storage = RunStorage.of_run(self.storage, self.run)
        self.run_storage.keep_scripts(submission.plan, inputs.scripts)
        supply(self.run_storage, submission, inputs.locks, progress)
        store_submission(self.storage, submission)
        self.jobs = [job.name for job in submission.jobs if runnable(submission, job, self.run_storage.missing())]
        self.run_storage.write(Dispatch(ids={name: name for name in self.jobs}))

    def current_job(self):
        return self.me

    def look(self, submission, ids):
        return {job: self.reported.get(job, SchedulerState("ended", "it was lost")) for job in ids}

    def stop(self, ids, reason, submission):
        self.stopped += ids

    def release(self, submission):
        pass

    def where_logs(self, submission):
        return "the test's output"

    def reports(self):
        return self.folder / "reports"

    def start(self, project, submission=None, **schedule):
        control.submit(
            self,
            submission or project.submission(),
            project.inputs,
            SILENT,
            **{"schedule": None, "notify": []} | schedule,
        )

    def attempt(self, index, storage=None):
        run_job(storage or self.storage, self.run, self.jobs[index], SILENT)

    def interrupted(self, index, trials):
        with pytest.raises(KeyboardInterrupt):
            self.attempt(index, Interrupting(self.folder, trials))

    def gathered(self):
        coordinate(self, self.run, SILENT)
        self.result = RunFolder(self.reports() / self.run)
        return json.loads((self.result.path / "results.json").read_text())["claims"]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path / "shared")


@pytest.fixture
def two_jobs(project):
    return project.write(one=project.scenario({"dearer": project.claim(across={"size": [1, 2]})}))


@pytest.mark.slow
def test_a_resumed_job_keeps_its_trials_and_never_finishes_another_machine_s_round(bench, project):
    bench.start(project.write(one=project.scenario()))
    bench.interrupted(0, trials=3)
    bench.attempt(0)
    (claim,) = bench.gathered()
    trials = bench.result.read().trials
    rounds = [trial.round for trial in trials]
    assert rounds[0] == rounds[1] < rounds[2] < rounds[3] == rounds[4]
    assert (claim["verdict"], claim["rounds"]) == ("reproduced", (len(trials) - 1) // 2)
    assert (bench.result.path / trials[0].artifacts[0]).read_bytes() == bytes([255, trials[0].seed])
    assert "devices:" in bench.result.log_tail(trials[0])


@pytest.mark.slow
def test_a_machine_given_up_for_lost_cannot_join_a_later_attempt_s_round(bench, project):
    bench.start(project.write(one=project.scenario()))
    bench.attempt(0)
    stored = sorted((bench.folder / bench.run_storage.prefix / "jobs" / bench.jobs[0] / "trials").iterdir())
    late = json.loads(stored[-1].read_text())
    late["trial"]["metrics"]["cost"] = 1e9
    stored[-1].with_name("000" + stored[-1].name[3:]).write_text(json.dumps(late))
    bench.gathered()
    costs = [trial.metrics["cost"] for trial in bench.result.read().trials]
    assert len(costs) == len(stored)
    assert max(costs) < 3


@pytest.mark.slow
def test_what_a_job_stored_outranks_what_the_engine_says(bench, two_jobs):
    bench.start(two_jobs)
    bench.attempt(0)
    bench.interrupted(1, trials=2)
    bench.reported = {bench.jobs[0]: SchedulerState("running"), bench.jobs[1]: SchedulerState("ended", "it succeeded")}
    done, lost = bench.gathered()
    assert (done["verdict"], lost["verdict"]) == ("reproduced", "not_run")
    assert "ended unfinished: it succeeded" in lost["reason"]
    assert bench.stopped == []


@pytest.mark.slow
def test_a_job_s_own_error_is_its_reason(bench, two_jobs):
    bench.start(two_jobs)
    with pytest.raises(MachineFailure):
        bench.attempt(0, Interrupting(bench.folder, 0, MachineFailure("The disk is full.")))
    assert "The job failed: The disk is full." in bench.gathered()[0]["reason"]


@pytest.mark.slow
def test_the_deadline_stops_what_is_left_and_keeps_the_rest(bench, two_jobs):
    bench.start(two_jobs)
    bench.attempt(0)
    bench.reported[bench.jobs[1]] = SchedulerState("waiting", "Resources")
    bench.run_storage.write(bench.submission.model_copy(update={"due": datetime.now(UTC)}))
    done, late = bench.gathered()
    assert (done["verdict"], late["verdict"]) == ("reproduced", "not_run")
    assert "passed its deadline" in late["reason"]
    assert "It was waiting (Resources)" in late["reason"]
    assert bench.stopped == [bench.jobs[1]]
    bench.attempt(1)
    assert not bench.storage.list(f"{bench.run_storage.prefix}jobs/{bench.jobs[1]}/")


@pytest.mark.slow
def test_attempts_are_limited_whatever_the_engine_does(bench, project):
    bench.start(project, project.write(one=project.scenario()).submission(attempts=1))
    bench.interrupted(0, trials=1)
    with pytest.raises(BadInput):
        bench.attempt(0)
    assert "interrupted in each of its attempts (1)" in bench.gathered()[0]["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", [lambda text: text[:-9], lambda text: text.replace('"scenario":"one"', '"scenario":"x"')]
)
def test_a_damaged_trial_is_never_just_left_out(bench, two_jobs, damage):
    bench.start(two_jobs)
    bench.attempt(0)
    bench.attempt(1)
    path = max((bench.folder / bench.run_storage.prefix / "jobs" / bench.jobs[0] / "trials").iterdir())
    path.write_text(damage(path.read_text()))
    damaged, whole = bench.gathered()
    assert (damaged["verdict"], damaged["rounds"], whole["verdict"]) == ("not_run", 0, "reproduced")
    assert "cannot be trusted" in damaged["reason"]


@pytest.mark.slow
def test_an_obstacle_on_one_machine_says_nothing_of_the_others(bench, project):
    python = project.folder / "python"
    claim = project.claim(across={"size": [1, 2]})
    environments = {"mine": {"interpreter": str(python)}}
    bench.start(project.write(environments, one=project.scenario({"a": claim}, params={"environment": "mine"})))
    bench.attempt(0)
    python.symlink_to(sys.executable)
    bench.attempt(1)
    assert [claim["verdict"] for claim in bench.gathered()] == ["not_run", "reproduced"]


@pytest.mark.slow
def test_an_environment_that_is_unavailable_costs_no_job(bench, project):
    environments = {"gone": {"python": "3.11", "channels": [str(project.folder / "no-channel")]}}
    mixed = {"here": project.claim(), "there": project.claim(params={"environment": "gone"})}
    project.write(environments, one=project.scenario(mixed), two=project.scenario(params={"environment": "gone"}))
    bench.start(project)
    assert len(bench.jobs) == 1
    bench.attempt(0)
    assert [claim["verdict"] for claim in bench.gathered()] == ["reproduced", "not_run", "not_run"]
    assert [job.state for job in control.run_status(bench, bench.run).jobs] == ["done", "not_run"]


@pytest.mark.registry
def test_a_job_inside_a_build_image_builds_the_branch_that_was_locked(bench, project, tmp_path):
    """This machine plays the image."""
    origin = tmp_path / "origin"
    write_whole(origin / "setup.py", "import setuptools\nsetuptools.setup(name='ext', py_modules=['ext'])\n")
    git = ["git", "-C", origin, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]

    def commit(cost):
        write_whole(origin / "ext.py", f"COST = {cost}\n")
        for arguments in (
            ["init", "-b", "main"],
            ["add", "."],
            ["commit", "-m", "Set the cost"],
            ["update-server-info"],
        ):
            subprocess.run([*git, *arguments], check=True, capture_output=True)

    commit(7)
    (project.folder / "cost.py").write_text("import ext\nprint('{\"cost\": %d}' % ext.COST)\n")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=origin)
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), handler)) as server:
        source = {"git": f"http://127.0.0.1:{server.server_port}/.git", "branch": "main", "build": {"image": "nvcc:11"}}
        environments = {"tip": {"python": "3.11", "sources": {"ext": source}}}
        submission = project.write(environments, one=project.scenario(params={"environment": "tip"})).submission(
            containers=True
        )
        image = JobImage(address="pushed", digest="nvcc@sha256:" + "a" * 64)
        bench.start(project, submission.model_copy(update={"images": {"nvcc:11": image}}))
        commit(8)
        bench.attempt(0)
    assert bench.gathered()[0]["candidate"] == pytest.approx(7)
    run = bench.result.read()
    assert run.locks["tip"].images == {"nvcc:11": image.digest}
    assert {trial.ran_on.image for trial in run.trials} == {image.digest}


@pytest.mark.slow
def test_a_run_can_be_fetched_while_it_runs(bench, two_jobs, tmp_path):
    bench.start(two_jobs)
    bench.attempt(0)
    bench.reported[bench.jobs[1]] = SchedulerState("running")
    early = control.fetch(bench, bench.run, RunFolder(tmp_path / "early"))
    assert [claim.verdict for claim in early.claims] == ["reproduced", "not_run"]
    assert control.run_status(bench, bench.run).state == "running"
    bench.attempt(1)
    assert [claim["verdict"] for claim in bench.gathered()] == ["reproduced", "reproduced"]


@pytest.mark.slow
def test_a_coordinator_that_fails_says_so_and_cancel_finishes_its_work(bench, two_jobs):
    with webhook() as hook:
        bench.start(two_jobs, schedule="nightly", notify=[hook.url])
        bench.attempt(0)
        bench.reports().write_text("in the way")
        bench.me = CurrentJob("first", last_attempt=False)
        with pytest.raises(FileExistsError):
            coordinate(bench, bench.run, SILENT)
        assert (control.run_status(bench, bench.run).state, hook.messages) == ("stalled", [])

        bench.me = CurrentJob("second")
        coordinate(bench, bench.run, SILENT)
        assert hook.messages == []

        bench.me = CurrentJob("first")
        with pytest.raises(FileExistsError):
            coordinate(bench, bench.run, SILENT)
        assert control.run_status(bench, bench.run).state == "failed"
        assert "The run has no report" in hook.messages[0]

        bench.reports().unlink()
        assert control.cancel(bench, bench.run, SILENT).url == (bench.reports() / bench.run / "index.html").as_uri()


@pytest.mark.slow
def test_a_scheduler_that_never_answers_does_not_cost_a_finished_run_its_report(bench, project):
    def silent(*arguments):
        raise MachineFailure("squeue gave no answer.")

    bench.start(project.write(one=project.scenario()))
    bench.attempt(0)
    bench.look = bench.release = silent
    assert bench.gathered()[0]["verdict"] == "reproduced"


def test_claims_that_did_not_run_are_told_from_the_first_night(bench, project):
    environments = {"mine": {"interpreter": str(project.folder / "no-python")}}
    project.write(environments, one=project.scenario(params={"environment": "mine"}))
    with webhook() as hook:
        bench.start(project, schedule="nightly", notify=[hook.url])
        bench.attempt(0)
        bench.gathered()
    assert "1 failure" in hook.messages[0]
    assert "no-python" in hook.messages[0]


def test_the_next_run_tells_of_one_whose_coordinator_never_started(bench, two_jobs):
    with webhook() as hook:
        bench.start(two_jobs, schedule="nightly", notify=[hook.url])
        late = bench.run
        bench.run_storage.write(Owner(id="gatherer"))
        bench.run_storage.write(bench.submission.model_copy(update={"due": datetime.now(UTC) - timedelta(hours=2)}))
        bench.reported["gatherer"] = SchedulerState("waiting", "Nodes are drained")
        bench.start(two_jobs, schedule="nightly")
        bench.start(two_jobs, schedule="nightly")
    (message,) = hook.messages
    assert message.startswith(f"repro {late}: 1 failure\nThe run is past its deadline")
    assert "Nodes are drained" in message


def test_a_cancelled_run_is_told_and_changes_no_verdict(bench, project):
    bench.storage.put("schedules/nightly/told/2000.json", b'{"verdicts": {"one/dearer": "reproduced"}}')
    with webhook() as hook:
        bench.start(project.write(one=project.scenario()), schedule="nightly", notify=[hook.url])
        bench.reported[bench.jobs[0]] = SchedulerState("waiting")
        url = control.cancel(bench, bench.run, SILENT).url
    assert hook.messages == [f"repro {bench.run}: 1 failure\nThe run was cancelled.\n{url}"]
