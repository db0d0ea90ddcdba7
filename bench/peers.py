"""repro beside asv, on the same operations in the same torch, both as local processes with nothing left to build."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from bench.common import LOCK, run_project, timed, write_project
from repro.environments.building.local import local_stack
from repro.progress import SILENT

TURNS = 7
FORKSERVER = ("--launch-method", "forkserver")
OPERATIONS = """
import torch
torch.set_num_threads(1)
x = torch.rand(96, 96)
KINDS = [
    lambda: x @ x, lambda: x.softmax(1), lambda: x.exp(), lambda: x.sum(0), lambda: x.sort(1),
    lambda: x.t().contiguous(), lambda: x.cumsum(1), lambda: x.tanh(), lambda: x.var(1), lambda: torch.cat([x, x]),
]
def operation(number, slower):
    kind, times = KINDS[number % 10], 3 if slower else 2
    def call():
        for _ in range(times):
            kind()
    return call
"""
# One sample as asv defines it: the mean time of as many calls as fill 10 ms. Finding that number is the warm-up.
OUR_SCRIPT = """
import json, os, timeit
p = json.loads(os.environ["REPRO_PARAMS"])
timer, calls = timeit.Timer(operation(p["number"], p["side"] == "b" and p["number"] < {changed})), 1
while (took := timer.timeit(calls)) < 0.01:
    calls = max(calls + 1, int(calls * min(10, max(1.1, 0.01 / took))))
print(json.dumps({{"seconds": timer.timeit(calls) / calls}}))
"""
THEIR_SUITE = """
import os, side
{operations}
def benchmark(number):
    call = operation(number, side.NAME == "b" and number < {changed})
    call.__name__ = call.__qualname__ = "time_%d" % number
    if os.environ.get("SHORT_WARMUP"):
        call.warmup_time = 0
    return call
globals().update(("time_%d" % number, benchmark(number)) for number in range({count}))
"""
# The cheapest install there is, and torch from repro's own environment.
THEIR_INSTALL = """
import shutil, site, sys
shutil.copy("side.py", site.getsitepackages()[0])
open(site.getsitepackages()[0] + "/torch.pth", "w").write(sys.base_prefix + "/lib/python3.9/site-packages")
"""


def _ours(folder: Path, count: int, changed: int) -> dict[str, object]:
    write_project(folder, OPERATIONS + OUR_SCRIPT.format(changed=changed), {"across": {"number": list(range(count))}})
    seconds, claims, trials = run_project(folder, "local")
    wrong = {True: "not_reproduced", False: "reproduced"}
    return {
        "seconds": seconds,
        "trials": len(trials),
        "rounds": trials[-1].round,
        "wrong": sum(claim["verdict"] == wrong[claim["across"]["number"] < changed] for claim in claims),
        **Counter(claim["verdict"] for claim in claims),
    }


class _Asv:
    def __init__(self, folder: Path, count: int, changed: int) -> None:
        self._folder, self._changed = folder, changed
        (folder / "benchmarks").mkdir(parents=True)
        (folder / "benchmarks/__init__.py").touch()
        suite = THEIR_SUITE.format(operations=OPERATIONS, count=count, changed=changed)
        (folder / "benchmarks/suite.py").write_text(suite)
        (folder / "install.py").write_text(THEIR_INSTALL)
        settings = {"version": 1, "project": "side", "repo": ".", "branches": ["main"], "pythons": ["3.9"]}
        settings |= {"environment_type": "virtualenv", "build_command": [], "uninstall_command": []}
        (folder / "asv.conf.json").write_text(
            json.dumps(settings | {"install_command": ["in-dir={build_dir} python install.py"]})
        )
        git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
        timed([*git, "init", "-b", "main"], cwd=folder)
        for side in "ab":
            (folder / "side.py").write_text(f"NAME = {side!r}  # {'.' * ord(side)}")
            timed([*git, "add", "."], cwd=folder)
            timed([*git, "commit", "-m", side], cwd=folder)
        with local_stack(LOCK.spec, LOCK, SILENT) as stack:
            path = os.pathsep.join([str(Path(stack.python[-1]).parent), os.environ["PATH"]])
        self._env = os.environ | {"PATH": path, "HOME": str(folder)}
        self._asv("machine", "--yes")
        self._asv("setup", check=False)  # It exits 1 even when it succeeds.

    def _asv(self, *arguments: str, check: bool = True, **variables: str) -> tuple[float, str]:
        return timed(
            [sys.executable, "-m", "asv", *arguments], cwd=self._folder, env=self._env | variables, check=check
        )

    def continuous(self, *flags: str, short_warmup: bool = False) -> dict[str, object]:
        """By default asv warms each benchmark up for 0.1 s. `short_warmup` gives it only what repro's script has."""
        seconds, said = self._asv(
            "continuous", *flags, "main~1", "main", check=False, SHORT_WARMUP="1" if short_warmup else ""
        )
        if "SIGNIFICANTLY" not in said or "failed" in said:
            raise SystemExit(f"asv did not finish:\n{said[-3000:]}")
        marks = {int(number): mark for mark, number in re.findall(r"(?m)^\|\s*([-+]).*suite\.time_(\d+)", said)}
        slower = {number for number, mark in marks.items() if mark == "+"}
        wrong = slower ^ set(range(self._changed))
        return {"seconds": seconds, "wrong": len(wrong), "slower": len(slower), "faster": len(marks) - len(slower)}


def ten_claims(turns: int = TURNS) -> dict[str, object]:
    """Five operations are 1.5 times slower on side b, and five are unchanged. The commands take turns."""
    runs: dict[str, list[dict[str, Any]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        asv = _Asv(Path(name, "asv"), 10, 5)
        for turn in range(turns):
            runs["repro"].append(_ours(Path(name, f"repro-{turn}"), 10, 5))
            runs["asv"].append(asv.continuous())
            runs["asv, forkserver"].append(asv.continuous(*FORKSERVER))
            runs["asv, forkserver, short warm-up"].append(asv.continuous(*FORKSERVER, short_warmup=True))
    medians = {tool: statistics.median(run["seconds"] for run in made) for tool, made in runs.items()}
    return {f"times as fast as {tool}": medians[tool] / medians["repro"] for tool in runs if tool != "repro"} | {
        tool: {
            "median seconds": medians[tool],
            "seconds": [run["seconds"] for run in made],
            **{key: sum(run.get(key, 0) for run in made) for key in ("wrong", "inconclusive")},
            **{key: [run[key] for run in made] for key in ("trials", "rounds") if key in made[0]},
        }
        for tool, made in runs.items()
    }


def busy_machine() -> dict[str, object]:
    """100 unchanged operations, while another process keeps a core busy."""
    with tempfile.TemporaryDirectory() as name:
        asv = _Asv(Path(name, "asv"), 100, 0)
        with subprocess.Popen([sys.executable, "-c", "while True: sorted(range(300_000), key=str)"]) as busy:
            try:
                ours = _ours(Path(name, "repro"), 100, 0)
                return {"repro": ours, "asv, forkserver": asv.continuous(*FORKSERVER)}
            finally:
                busy.kill()
