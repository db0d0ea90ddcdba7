"""What the timing benchmarks share: the shipped CPU environment, and a timed `repro run` in it."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from repro.bundled import bundled
from repro.environments.locking.locks import read_lock
from repro.model.run import Trial
from repro.runs.folder import RunFolder

LOCK_FILE = bundled("images") / "cpu-1.12.1.lock.json"
LOCK = read_lock(LOCK_FILE)
REPRO = [sys.executable, "-m", "repro"]


def timed(command: list[str], check: bool = True, **options: Any) -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=check, **options)
    return time.perf_counter() - began, done.stdout


def write_project(folder: Path, script: str, claim: dict[str, Any], **scenario: Any) -> None:
    (folder / "images").mkdir(parents=True)
    shutil.copy(LOCK_FILE, folder / "images/cpu.lock.json")
    (folder / "script.py").write_text(script)
    claim = {"metric": "seconds", "baseline": {"side": "a"}, "candidate": {"side": "b"}} | claim
    scenario |= {"script": "script.py", "params": {"environment": "cpu"}, "claims": {"slower": claim}}
    matrix = {"version": 1, "environments": {"cpu": LOCK.spec.pins()}, "scenarios": {"bench": scenario}}
    (folder / "matrix.yaml").write_text(json.dumps(matrix))


def run_project(folder: Path, backend: str) -> tuple[float, list[dict[str, Any]], list[Trial]]:
    """The whole command's seconds, with its environment already built."""
    timed([*REPRO, "build", "--backend", backend], cwd=folder)
    seconds, printed = timed([*REPRO, "run", "--backend", backend, "--out", backend, "--json"], cwd=folder)
    return seconds, json.loads(printed)["claims"], RunFolder(folder / backend).read().trials
