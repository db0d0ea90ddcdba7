"""A grid of 12 cells beside nox with uv, on the same project and versions, with every download already cached."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from bench.common import REPRO, timed
from repro.environments.building.local import local_stack
from repro.environments.locking.locks import obtain_lock
from repro.model.environment import EnvironmentSpec
from repro.progress import SILENT

PYTHONS, NUMPYS = ["3.10", "3.11", "3.12"], ["1.26.4", "2.0.2", "2.1.3", "2.2.6"]
FILES = {
    "pyproject.toml": """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "smoothing"
version = "1.0"
dependencies = ["numpy>=1.26"]
[tool.setuptools]
py-modules = ["smoothing"]
""",
    "smoothing.py": """
import numpy as np
def smooth(values, width):
    return np.convolve(values, np.ones(width) / width, "valid")
def as_matrix(values):
    return np.reshape(values, shape=(2, -1))
""",
    "tests/test_smoothing.py": """
import numpy as np, pytest, smoothing
@pytest.mark.parametrize("width", range(2, 202))
def test_smoothing_lowers_the_spread(width):
    values = np.random.default_rng(width).normal(size=100_000)
    assert smoothing.smooth(values, width).std() < values.std()
def test_matrix():
    assert smoothing.as_matrix(range(4)).shape == (2, 2)
""",
    "noxfile.py": f"""
import nox
@nox.session(python={PYTHONS}, venv_backend="uv")
@nox.parametrize("numpy", {NUMPYS})
def tests(session, numpy):
    session.install(".", f"numpy=={{numpy}}", "pytest")
    session.run("pytest")
""",
    ".gitignore": ".nox\nbuild\nreports\n*.egg-info\n",
}


def _ours(folder: Path, *flags: str) -> tuple[float, int]:
    axes = ["--across", f"numpy={','.join(NUMPYS)}", "--across", f"python={','.join(PYTHONS)}"]
    command = [*REPRO, "grid", *axes, "--backend", "docker", "--json", "--", "pytest", *flags]
    seconds, printed = timed(command, cwd=folder)
    return seconds, sum(cell["state"] == "passes" for cell in json.loads(printed)["cells"])


def _theirs(folder: Path, path: str, *flags: str) -> tuple[float, int]:
    command = [sys.executable, "-m", "nox", "--report", ".nox/report.json", *flags]
    seconds, _ = timed(command, check=False, cwd=folder, env=os.environ | {"PATH": path})
    sessions = json.loads((folder / ".nox/report.json").read_text())["sessions"]
    return seconds, sum(session["result"] == "success" for session in sessions)


def _path_with_pythons() -> str:
    """nox gets the same Pythons as repro, and uv from this environment."""
    folders = [str(Path(sys.executable).parent)]
    for spec in (EnvironmentSpec(python=python) for python in PYTHONS):
        with local_stack(spec, obtain_lock("python", spec, None, SILENT), SILENT) as stack:
            folders.append(str(Path(stack.python[-1]).parent))
    return os.pathsep.join([*folders, os.environ["PATH"]])


def measure() -> dict[str, Any]:
    """Each side fills its caches first, which is not counted. Six of the cells pass."""
    with tempfile.TemporaryDirectory() as name:
        folder, path = Path(name), _path_with_pythons()
        for file, text in FILES.items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text(text)
        _ours(folder, "--collect-only")
        _theirs(folder, path, "--install-only")
        ways = {
            "repro_in_containers": _ours(folder),
            "nox": _theirs(folder, path),
            "nox_reusing_its_environments": _theirs(folder, path, "-r"),
        }
    ours = ways["repro_in_containers"][0]
    return {
        "seconds": {way: seconds for way, (seconds, _) in ways.items()},
        "cells_that_pass": {way: passed for way, (_, passed) in ways.items()},
        "times_as_fast_as": {way: seconds / ours for way, (seconds, _) in ways.items() if way.startswith("nox")},
    }
