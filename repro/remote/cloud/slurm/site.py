"""Job arrays on a shared folder, and one more job that gathers when they have all ended."""

import os
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from repro.errors import BadInput
from repro.files import is_closed
from repro.model.base import digest
from repro.model.jobs import Dispatch, Finding, Job, Owner, Submission
from repro.privacy.secrets import secrets_in
from repro.progress import Progress
from repro.remote.cloud.job_environments import arrays_to_start, supply, with_cached_models
from repro.remote.cloud.run_storage import RunStorage, store_submission
from repro.remote.cloud.site import CurrentJob, Inputs, SchedulerState, enforce
from repro.remote.cloud.slurm.checks import check_setup, check_submission
from repro.remote.cloud.slurm.commands import (
    GATHER_MINUTES,
    Cluster,
    array_options,
    cluster_of,
    service_options,
    with_cluster,
)
from repro.remote.cloud.storage import SharedFolder, Storage


class Slurm:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().absolute()
        self.address = f"slurm:{self.folder}"
        self.storage: Storage = SharedFolder(self.folder)
        if "\\" in str(self.folder):
            raise BadInput(f"Slurm cannot write logs under {self.folder}, which has a backslash in its name.")

    def examine(self, submission: Submission, inputs: Inputs, watchers: Sequence[str]) -> Iterator[Finding]:
        yield from check_setup(submission, self.folder, watchers)
        yield from check_submission(with_cluster(submission), self.folder)

    def submit(self, submission: Submission, inputs: Inputs, progress: Progress) -> None:
        """Locks and downloads here, since compute nodes often have no way out to the registries."""
        submission = with_cluster(submission)
        enforce(check_submission(submission, self.folder), progress)
        run_storage = RunStorage.of_run(self.storage, submission.plan.run)
        files = (inputs.scripts[one.name] / name for one in submission.plan.scenarios for name in one.program.files)
        if any(map(is_closed, files)) or any(secrets_in(submission.plan.model_dump(mode="json"))):
            # The folder is shared with other users too.
            (self.folder / run_storage.prefix).mkdir(parents=True, exist_ok=True)
            (self.folder / run_storage.prefix).chmod(0o700)
        run_storage.keep_scripts(submission.plan, inputs.scripts)
        for name, lock in inputs.chosen.items():
            run_storage.keep_lock(name, lock)
        supply(run_storage, submission, inputs.locks, progress)
        submission = store_submission(self.storage, with_cached_models(submission, progress))
        try:
            self.dispatch(submission, progress)
            started = {job.partition("_")[0] for job in (run_storage.read(Dispatch) or Dispatch()).ids.values()}
            run_storage.write(Owner(id=self._start_gatherer(submission, sorted(started))))
        except BaseException:
            self.release(submission)
            self.stop(self._unended(submission, "", "-gather"), "The run could not be submitted whole.", submission)
            raise

    def current_job(self) -> CurrentJob:
        return CurrentJob(os.environ.get("SLURM_JOB_ID"))

    def dispatch(self, submission: Submission, progress: Progress) -> None:
        run_storage = RunStorage.of_run(self.storage, submission.plan.run)
        ids: dict[str, str] = {}
        started: list[str] = []
        self._logs(submission).mkdir(exist_ok=True)
        for jobs in arrays_to_start(run_storage, submission):
            started.append(self._start_array(submission, jobs, started))
            ids |= {job.name: f"{started[-1]}_{index}" for index, job in enumerate(jobs)}
        run_storage.write(Dispatch(ids=ids))

    def look(self, submission: Submission, ids: Collection[str]) -> dict[str, SchedulerState]:
        # Release 0.1.0 named jobs by the run alone.
        starts = (self._name(submission), f"repro-{submission.plan.run}")
        listed = cluster_of(submission).jobs([start + role for start in starts for role in ("", "-gather")])
        return {job: listed.get(job) or SchedulerState("ended", self._reason_from_log(submission, job)) for job in ids}

    def stop(self, ids: Collection[str], reason: str, submission: Submission | None = None) -> None:
        (cluster_of(submission) if submission else Cluster()).cancel(ids)

    def unended(self, submission: Submission) -> Iterator[str]:
        return iter(self._unended(submission, ""))

    def release(self, submission: Submission) -> None:
        self.stop(self._unended(submission, "-alarm", "-lost"), "The run is over.", submission)

    def where_logs(self, submission: Submission) -> str:
        return f"the shared folder's work/{submission.plan.run}/logs"

    def reports(self) -> Path:
        return self.folder / "reports"

    def public_base(self, submission: Submission) -> str | None:
        return submission.options.public_base

    def _name(self, submission: Submission) -> str:
        """Runs in two folders can have one id, and Slurm is asked by name."""
        return f"repro-{submission.plan.run}-{digest(str(self.folder.resolve()))[:8]}"

    def _unended(self, submission: Submission, *roles: str) -> list[str]:
        listed = cluster_of(submission).jobs([self._name(submission) + role for role in roles])
        return [job for job, reported in listed.items() if reported.state != "ended"]

    def _start_array(self, submission: Submission, jobs: list[Job], started: list[str]) -> str:
        command = _repro("job", str(self.folder), submission.plan.run)
        script = f'set -- {shlex.join(job.name for job in jobs)}\nshift "$SLURM_ARRAY_TASK_ID"\nexec {command} "$1"'
        options = [*array_options(submission, jobs), *self._output(submission, "%A_%a")]
        return cluster_of(submission).submit(self._name(submission), options, script, started)

    def _start_gatherer(self, submission: Submission, started: list[str]) -> str:
        """It waits in the queue, holding no CPU, until the arrays have ended or an alarm frees it at the deadline."""
        cluster, run = cluster_of(submission), submission.plan.run
        nodes = cluster.nodes()

        def start(role: str, minutes: int, command: str, *when: str) -> str:
            options = [*service_options(submission, nodes, minutes), *self._output(submission, "%j"), *when]
            return cluster.submit(f"{self._name(submission)}-{role}", options, f"exec {command}")

        after = [f"--dependency=afterany:{':'.join(started)}"] if started else []
        gatherer = start("gather", GATHER_MINUTES, _repro("coordinate", self.address, run), *after)
        start("alarm", 5, f"scontrol update JobId={gatherer} Dependency=", f"--begin=now+{submission.options.deadline}")
        if submission.schedule:
            # A gathering job that is killed cannot tell the watchers itself.
            failed = [f"--dependency=afternotok:{gatherer}", "--kill-on-invalid-dep=yes"]
            start("lost", 5, _repro("lost", self.address, run), *failed)
        return gatherer

    def _logs(self, submission: Submission) -> Path:
        return self.folder / "work" / submission.plan.run / "logs"

    def _output(self, submission: Submission, name: str) -> list[str]:
        logs = str(self._logs(submission)).replace("%", "%%")
        return [f"--chdir={self.folder}", f"--output={logs}/{name}.log", "--open-mode=append"]

    def _reason_from_log(self, submission: Submission, job: str) -> str:
        """A finished job soon leaves squeue, and not every cluster has sacct; but Slurm logs why it stopped one."""
        log = self._logs(submission) / f"{job}.log"
        if not log.is_file():
            return "Slurm no longer lists it, and it never started"
        text = log.read_text(errors="replace").strip()
        stopped = re.findall(r"\*\*\* JOB \S+ ON \S+ CANCELLED AT \S+ ?(.*?) ?\*\*\*", text)
        if stopped:
            return f"Slurm stopped it {stopped[-1].lower() or 'on request'}"
        return f"Slurm no longer lists it, and its log ends '{text.splitlines()[-1][:200] if text else ''}'"


def _repro(*arguments: str) -> str:
    return shlex.join([sys.executable, "-P", "-m", "repro", "cloud", *arguments])
