"""Comparing a branch: what it costs beside one plain run of the tests, and whether it is right on two real projects."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bench.common import REPRO, timed
from repro.environments.building.local import local_stack
from repro.environments.locking import sources
from repro.environments.registries import indexes
from repro.environments.store import downloads
from repro.model.lock import PipPackage
from repro.progress import SILENT
from repro.runs.folder import RunFolder

PYPROJECT = """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "sums"
version = "1.0"
"""
MODULE = "def total(count):\n    return sum(range(count))\n"
TEST = "def test_{0}():\n    assert sums.total({1}) == {1} * ({1} - 1) // 2\n"
UNCHANGED_RUNS = 10
TERMS_FOR_10_MS = 600_000


def commit(folder: Path, subject: str) -> str:
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    for arguments in (["init", "-qb", "main"], ["add", "--all"], ["commit", "--allow-empty", "-qm", subject]):
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)
    return timed(["git", "rev-parse", "HEAD"], cwd=folder)[1].strip()


def ask(folder: Path, *arguments: str) -> tuple[float, dict[str, Any]]:
    seconds, printed = timed([*REPRO, arguments[0], "--json", *arguments[1:]], check=False, cwd=folder)
    if "error" in (document := json.loads(printed)):
        sys.exit(document["error"])
    return seconds, document


def speed(backend: str = "local") -> dict[str, Any]:
    """500 tests of about 10 ms each, and 500 that do nothing. Quick tests of edited code are repeated."""
    comment, code = MODULE + "# An edit.\n", MODULE.replace("range(count)", "range(0, count)")
    return {
        "10_ms_tests": _speed(TERMS_FOR_10_MS, code, backend),
        "empty_tests": _speed(1, code, backend),
        "empty_tests_after_a_comment": _speed(1, comment, backend),
    }


def _speed(terms: int, edited: str, backend: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "sums.py").write_text(MODULE)
        (folder / "pyproject.toml").write_text(PYPROJECT)
        (folder / "tests").mkdir()
        for part in range(10):
            tests = (TEST.format(number, terms) for number in range(50))
            (folder / f"tests/test_{part}.py").write_text("\n".join(["import sums", *tests]))
        commit(folder, "Start")
        compare = partial(
            ask, folder, "compare", "--baseline=git:main", "--candidate=.", f"--backend={backend}", "--", "pytest"
        )
        compare()
        lock = RunFolder(folder / "reports/latest").read().locks["main"]
        with local_stack(
            lock.spec.model_copy(update={"sources": {}}), lock.model_copy(update={"sources": []}), SILENT
        ) as stack:
            plain = median(timed([*stack.python, "-m", "pytest"], cwd=folder)[0] for _ in range(3))
        (folder / "sums.py").write_text(edited)
        began = time.time()
        seconds, document = compare()
        assert document["suite"]["passed"] == 500
        first = datetime.fromisoformat(RunFolder(folder / "reports/latest").read().trials[0].started).timestamp()
        return {
            "plain_seconds": plain,
            "seconds": seconds,
            "plain_runs": seconds / plain,
            "seconds_to_first_trial": first - began,
        }


@dataclass(frozen=True)
class Project:
    name: str
    version: str
    pins: str
    command: list[str]
    file: str
    failure: tuple[str, str]
    slowdown: tuple[str, str]
    """Each is a text in `file`, and what replaces it."""


PROJECTS = [
    Project(
        "lazy-object-proxy",
        "1.10.0",
        "python=3.11",
        [
            "pytest",
            "tests/test_lazy_object_proxy.py",
            "-k",
            "test_len or test_neg or (test_perf and simple)",
            "--benchmark-max-time=0.05",
        ],
        "src/lazy_object_proxy/simple.py",
        ("make_proxy_method(operator.neg)", "make_proxy_method(operator.pos)"),
        ("__str__ = make_proxy_method(str)", "__str__ = make_proxy_method(lambda x: str(x) * bool(sum(range(300))))"),
    ),
    Project(
        "entmax",
        "1.0",
        "torch=2.4.1",
        ["pytest", "entmax/test_mask.py"],
        "entmax/activations.py",
        ("output = torch.clamp(X - tau, min=0)\n", "output = torch.clamp(X - tau, min=0) + X.numel()\n"),
        ("import torch\n", "import torch\n\nsum(sum(range(10**6)) for _ in range(200))\n"),
    ),
]


def _history(project: Project, folder: Path) -> dict[str, str]:
    """The release, and five commits: the second plants the slowdown, and the fourth the failure."""
    file = next(f for f in indexes.files(indexes.PYPI, project.name) if f.name.endswith(f"-{project.version}.tar.gz"))
    sha256 = file.sha256 or downloads.measure(file.url)[0]
    sources.unpack(PipPackage(name=project.name, version=project.version, url=file.url, sha256=sha256), folder, SILENT)
    commits, path = {"release": commit(folder, "The release")}, folder / project.file
    edits = {"one": None, "time": project.slowdown, "three": None, "failed": project.failure, "last": None}
    for name, edit in edits.items():
        text = path.read_text()
        assert edit is None or edit[0] in text
        path.write_text(text.replace(*edit, 1) if edit else f"{text}# {name}\n")
        commits[name] = commit(folder, name)
    return commits


def _on_project(project: Project, steps: Collection[str], backend: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        commits = _history(project, folder := Path(name) / project.name)

        def compare(baseline: str, candidate: str, *flags: str) -> dict[str, Any]:
            sides = [f"--baseline=git:{commits[baseline]},{project.pins}", f"--candidate={candidate},{project.pins}"]
            document = ask(folder, "compare", *sides, *flags, f"--backend={backend}", "--", *project.command)[1]
            verdicts = {claim["across"].get("test", claim["metric"]): claim["verdict"] for claim in document["claims"]}
            return {"tests": document["suite"]["tests"], "verdict": document["suite"]["verdict"], "claims": verdicts}

        def bisect(metric: str) -> bool:
            # A suite that fails has no time of its own, so the slowdown is searched before the failure came.
            ends = [f"--good={commits['release']}", f"--bad={commits['last' if metric == 'failed' else 'three']}"]
            document = ask(
                folder,
                "bisect",
                *ends,
                f"--backend={backend}",
                f"--with={project.pins}",
                f"--metric={metric}",
                "--",
                *project.command,
            )[1]
            return [step["to"] for step in document["transitions"]] == [commits[metric]]

        every: dict[str, Callable[[], object]] = {
            "failure": partial(compare, "three", "."),
            "failure_bisected": partial(bisect, "failed"),
            "slowdown": partial(compare, "one", f"git:{commits['time']}", "--metric=time"),
            "slowdown_bisected": partial(bisect, "time"),
            "unchanged": lambda: compare("last", ".")["verdict"],
        }
        found: dict[str, list[object]] = {}
        for step in steps or [*every, *["unchanged"] * (UNCHANGED_RUNS - 1)]:
            found.setdefault(step, []).append(every[step]())
            print(project.name, step, found[step], file=sys.stderr, flush=True)
        return found


def real_projects(names: Collection[str] = (), steps: Collection[str] = (), backend: str = "local") -> dict[str, Any]:
    return {p.name: _on_project(p, steps, backend) for p in PROJECTS if not names or p.name in names}
