"""Time and peak memory of the whole command, at one size and at ten times that."""

import os
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.common import REPRO, timed, write_project
from bench.worlds import noisy
from repro.matrix.load import load_matrix
from repro.model.run import RanOn, Trial
from repro.planning.matrices import plan_matrix
from repro.runs.folder import RunFolder

ROUNDS = 50


def _cost(*arguments: str) -> tuple[float, float]:
    began = time.perf_counter()
    process = subprocess.Popen([*REPRO, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"repro {' '.join(arguments)} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def _planning(folder: Path, cells: int) -> tuple[float, float]:
    write_project(folder, "", {"across": {"cell": list(range(cells // 2))}})
    return _cost("plan", "-f", str(folder / "matrix.yaml"))


def _reporting(folder: Path, trials: int) -> tuple[float, float]:
    write_project(folder, "", {"across": {"cell": list(range(trials // ROUNDS // 2))}}, rounds=ROUNDS)
    planned, run, rng = plan_matrix(load_matrix(folder / "matrix.yaml")), RunFolder(folder / "run"), random.Random(0)
    run.create(planned.plan, planned.scripts)
    cells = [cell for claim in planned.plan.scenarios[0].claims for cell in (claim.baseline, claim.candidate)]
    ran_on = RanOn(backend="local", pinned=True, python="3.9.13", torch="1.12.1", cpu="simulated")
    with (run.path / "trials.jsonl").open("w") as lines:
        for number in range(1, ROUNDS + 1):
            for cell in cells:
                metrics = {"seconds": noisy(rng, 1), "wall_seconds": 1, "peak_rss_bytes": 2**20, "failed": 0}
                place = {"scenario": "bench", "round": number, "seed": number, "started": planned.plan.created}
                trial = Trial.model_validate(
                    place | {"cell": cell, "start": "fork", "metrics": metrics, "ran_on": ran_on}
                )
                print(trial.model_dump_json(exclude_defaults=True), file=lines)
    return _cost("report", str(run.path))


def _opening(page: Path) -> dict[str, object] | str:
    """Chromium's time from its own start to a picture of the page."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        return "not opened: Chromium is not installed"
    picture = page.with_name("page.png")
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={page.parent}/browser"]
    seconds, text = timed([chromium, *flags, f"--screenshot={picture}", "--dump-dom", page.as_uri()])
    if not picture.is_file() or "Does it happen?" not in text:
        raise SystemExit(f"Chromium did not show {page}")
    return {"bytes": page.stat().st_size, "seconds to open": seconds}


def _growth(cost: Callable[[Path, int], tuple[float, float]], size: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as name:
        small, large = (cost(Path(name, str(count)), count) for count in (size, 10 * size))
        pages = [_opening(page) for page in sorted(Path(name).glob("*/run/index.html"))]
    growth = [after / before for before, after in zip(small, large, strict=True)]
    return {"seconds": [small[0], large[0]], "MiB": [small[1], large[1]], "growth": growth, "pages": pages}


def measure() -> dict[str, object]:
    return {
        "plan 1,000 and 10,000 cells": _growth(_planning, 1_000),
        "report 10,000 and 100,000 trials": _growth(_reporting, 10_000),
    }
