"""Failures that leave the exit status at 0."""

import json
import os

import pytest

from tests.support import forked
from tests.support.trees import HERE, Repo
from tests.support.trials import one_trial

pytestmark = pytest.mark.slow

IMPORTS = """\
import asyncio, concurrent.futures as futures, logging, multiprocessing, os, subprocess, sys, threading, time, traceback
def fail(): 1 / 0
def run(kind, target):
    started = kind(target=target); started.start(); started.join()
"""
ZERO = "ZeroDivisionError"
SEEN = {
    "try: fail()\nexcept Exception: logging.exception('run failed')": ("logged", ZERO),
    "try: fail()\nexcept Exception: print(traceback.format_exc())": ("logged", ZERO),
    "run(threading.Thread, fail)": ("thread", ZERO),
    "with futures.ThreadPoolExecutor() as pool: pool.submit(fail)": ("thread", ZERO),
    "run(multiprocessing.Process, fail)": ("child", ZERO),
    "run(multiprocessing.Process, lambda: os.kill(os.getpid(), 9))": ("child", "SIGKILL"),
    "subprocess.run([sys.executable, 'child.py'])": ("child", "KeyError"),
    "subprocess.run(['sh', '-c', 'kill -ABRT $$'])": ("child", "SIGABRT"),
    "os.system('false')": ("child", "SystemExit"),
    "async def task(): fail()\nasync def main(): asyncio.ensure_future(task()); await asyncio.sleep(0)\n"
    "asyncio.run(main())": ("logged", ZERO),
}
HARMLESS = """
child = subprocess.Popen(["sleep", "60"]); child.kill(); child.wait()
child = multiprocessing.Process(target=time.sleep, args=(60,)); child.start(); child.kill(); child.join()
run(threading.Thread, sys.exit)
logging.basicConfig(level=logging.DEBUG)
library = "try: 1 / 0\\nexcept Exception: logging.debug('no cache', exc_info=True); subprocess.run('false')"
exec(compile(library, "/site-packages/library.py", "exec"))
"""


@pytest.mark.parametrize(("script", "seen"), SEEN.items(), ids=range(len(SEEN)))
def test_what_a_trial_lived_through(tmp_path, script, seen):
    trial = one_trial(tmp_path, IMPORTS + script, files={"child.py": "{}['a']"})
    assert trial.failure is None
    assert (trial.swallowed[0].how, trial.swallowed[0].type) == seen


@pytest.mark.parametrize("start", ["fork", "command"])
def test_ordinary_work_is_no_failure(tmp_path, start):
    trial = one_trial(tmp_path, IMPORTS + HARMLESS, start)
    assert (trial.failure, trial.swallowed) == (None, [])
    assert ZERO in trial.log


WORKS, BROKEN = "def work(): return 1 / 2", "def work(): return 1 / SCALE"
PLAIN = "import model\nmodel.work()"


def guarded(clause, body="pass"):
    return f"import logging, model\ntry: model.work()\nexcept {clause}: {body}"


def compare(tmp_path, *versions, metric="failed"):
    """The first version is the baseline, the second the candidate, and a third the fix."""
    repo = Repo(tmp_path / "project")
    sides = [f"git:{repo.commit({'main.py': main, 'model.py': model})},{HERE}" for main, model in versions]
    flags = [word for pair in zip(("--baseline", "--candidate", "--fix"), sides, strict=False) for word in pair]
    terms = ["--metric", metric, *(["--margin", "50%"] if metric == "failed" else [])]
    arguments = ["compare", *flags, *terms, "--out", tmp_path / "run", "--json", "--", "python", "main.py"]
    done = forked.run(arguments, repo.folder, dict(os.environ))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["claims"][0]


@pytest.mark.parametrize(
    "main", [guarded("Exception", "logging.exception('run failed')"), guarded("NameError")], ids=["logged", "silent"]
)
def test_a_failure_that_only_the_candidate_catches(tmp_path, main):
    found = compare(tmp_path, (main, WORKS), (main, BROKEN))
    assert found["verdict"] == "reproduced"
    assert [one["code"] for one in found["remarks"]] == ["swallowed"]


def test_it_also_forbids_the_same_output(tmp_path):
    main = guarded("Exception") + "\nprint('done')"
    found = compare(tmp_path, (main, WORKS), (main, BROKEN), metric="output")
    assert (found["verdict"], found["because"]["code"]) == ("inconclusive", "swallows_failure")


@pytest.mark.parametrize(
    "versions",
    [
        [(guarded("Exception"), BROKEN), (guarded("Exception", "logging.exception('as ever')"), "\n" + BROKEN)],
        [(PLAIN, WORKS), (PLAIN, "def work():\n    try: return {}['a']\n    except KeyError: return 1 / 2")],
        [(guarded("Exception"), BROKEN), (guarded("Exception"), WORKS)],
    ],
    ids=["both catch it", "a new clause for its own error", "only the baseline catches it"],
)
def test_exceptions_of_ordinary_work(tmp_path, versions):
    assert compare(tmp_path, *versions)["verdict"] == "not_reproduced"


@pytest.mark.parametrize(
    ("fix", "state"),
    [
        ((guarded("NameError"), BROKEN), "not_fixed"),
        ((guarded("Exception", "logging.exception('oh')"), BROKEN), "not_fixed"),
        ((guarded("NameError"), "SCALE = 2\n" + BROKEN), "fixed"),
    ],
)
def test_a_fix_that_only_catches_the_error_is_none(tmp_path, fix, state):
    assert compare(tmp_path, (PLAIN, WORKS), (PLAIN, BROKEN), fix)["fix"]["state"] == state
