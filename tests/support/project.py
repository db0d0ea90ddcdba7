"""A user's folder with a matrix and a script, and the real command run in it."""

import itertools
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
import yaml

from repro.runs.folder import RunFolder
from tests.support import forked

ROOT = Path(__file__).resolve().parents[2]
PRELUDE = """\
import json, os, sys, time
P, SEED = json.loads(os.environ["REPRO_PARAMS"]), int(os.environ["REPRO_SEED"]); P.get("side")
def say(**metrics): print(json.dumps(metrics))
"""
STOPS = [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGKILL, -9)]
two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core runs one trial at a time")


def as_in_a_terminal():
    """The tests may have been started in the background, or under nohup, where these signals are ignored."""
    for sign in (signal.SIGINT, signal.SIGHUP):
        signal.signal(sign, signal.SIG_DFL)


class Project:
    """One scenario, `case`, with one claim, `worse`: side 1 against side 0, on `value`, in three rounds."""

    def __init__(self, folder, script="", *, claim=None, environment=None, prelude=PRELUDE, **scenario):
        self.folder, self.out = folder, folder / "out"
        folder.mkdir(parents=True, exist_ok=True)
        self.script = folder / "script.py"
        self.script.write_text(prelude + textwrap.dedent(script))
        stated = {"metric": "value", "baseline": {"side": 0}, "candidate": {"side": 1}} | (claim or {})
        program = {} if "command" in scenario else {"script": "script.py"}
        self.case = program | {"params": {"environment": "here"}, "rounds": 3, "claims": {"worse": stated}} | scenario
        here = environment or {"interpreter": sys.executable}
        self.matrix = {"version": 1, "environments": {"here": here}, "scenarios": {"case": self.case}}
        self.env = dict(os.environ)
        self.launcher = []
        self.save()

    def save(self):
        (self.folder / "matrix.yaml").write_text(yaml.safe_dump(self.matrix, sort_keys=False))

    def start(self, *arguments, **options):
        command = [*self.launcher, sys.executable, "-m", "repro", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.env, **pipes, **options)

    def repro(self, *arguments, code=0, **options):
        """With `options` for Popen or a `launcher`, the command has an interpreter of its own. Else it is forked."""
        if options or self.launcher:
            process = self.start(*arguments, **options)
            output = process.communicate()
            done = subprocess.CompletedProcess(arguments, process.returncode, *output)
        else:
            done = forked.run(arguments, self.folder, self.env)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def run(self, *arguments):
        """The first claim's result."""
        return json.loads(self.repro("run", "--out", self.out, "--json", *arguments).stdout)["claims"][0]

    def trials(self, **factors):
        found = [trial for trial in RunFolder(self.out).read().trials if not trial.reach]
        return [trial for trial in found if all(trial.cell.get(name) == value for name, value in factors.items())]

    def log(self, trial):
        return (self.out / trial.log).read_text(errors="replace")

    def wait_for_trials(self, count):
        lines = self.out / "trials.jsonl"
        wait_until(lambda: lines.exists() and lines.read_bytes().count(b"\n") >= count)


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def overlap(trials):
    spans = sorted((trial.metrics["began"], trial.metrics["ended"]) for trial in trials)
    return any(second[0] < first[1] for first, second in itertools.pairwise(spans))


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
