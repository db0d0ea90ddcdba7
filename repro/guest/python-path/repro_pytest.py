"""A pytest plugin that runs the tests which a trial is asked for, and writes down each outcome as it happens.

PYTEST_DONT_REWRITE
"""

import json
import os
import re
from typing import Any, Dict, List, Optional

import pytest
from _repro.suite import CHOSEN, EVENTS, FOLDER

_folder = os.environ[FOLDER]
with open(os.path.join(_folder, CHOSEN)) as _stream:
    _chosen: Optional[List[str]] = json.load(_stream)
_chosen_files = {os.path.basename(test.partition("::")[0]) for test in _chosen or ()}
_config: Any = None
_writes = "PYTEST_XDIST_WORKER" not in os.environ


def _write(kind: str, test: str = "", **details: Any) -> None:
    if _writes:
        with _open(_events, "a") as stream:
            stream.write(_dumps(dict(details, kind=kind, test=test)) + "\n")


# A test may replace any of these.
_open, _dumps, _events = open, json.dumps, os.path.join(_folder, EVENTS)


def pytest_configure(config: Any) -> None:
    global _config, _writes
    _config, _writes = config, not hasattr(config, "workerinput")
    # One failure must not hide the outcome of the other tests.
    config.option.maxfail = 0
    config.option.continue_on_collection_errors = True


def _holds_no_chosen_test(path: Any) -> Optional[bool]:
    """Importing the other test files may take longer than the chosen tests do."""
    name, all_are_named = os.path.basename(str(path)), all(file.endswith(".py") for file in _chosen_files)
    is_other = name.endswith(".py") and name != "__init__.py" and name not in _chosen_files
    return True if _chosen and all_are_named and is_other else None


if int(pytest.__version__.split(".")[0]) >= 7:

    def pytest_ignore_collect(collection_path: Any) -> Optional[bool]:
        return _holds_no_chosen_test(collection_path)

else:

    def pytest_ignore_collect(path: Any) -> Optional[bool]:  # type: ignore[misc]
        return _holds_no_chosen_test(path)


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        _write("broken", report.nodeid, **_failure(report))
    elif report.skipped:
        _write("skipped", report.nodeid, why=_why(report))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: Any, items: List[Any]) -> None:
    if _chosen is not None:
        wanted = set(_chosen)
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in wanted])
        items[:] = [item for item in items if item.nodeid in wanted]


def pytest_collection_finish(session: Any) -> None:
    _write("collected", tests=[item.nodeid for item in session.items])


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(ids: List[str]) -> None:
    _write("collected", tests=list(ids))


def pytest_runtest_logstart(nodeid: str) -> None:
    _write("started", nodeid)


def pytest_runtest_logreport(report: Any) -> None:
    if report.failed:
        _write("failed", report.nodeid, **_failure(report))
    elif report.skipped and not hasattr(report, "context"):  # A subtest has a context.
        _write("skipped", report.nodeid, why=_why(report))
    elif report.when == "teardown":
        _write("ended", report.nodeid, seconds=_seconds(report.nodeid))


def _seconds(test: str) -> Optional[float]:
    for benchmark in getattr(getattr(_config, "_benchmarksession", None), "benchmarks", [])[-1:]:
        if benchmark.fullname == test and benchmark.stats.data:
            return float(benchmark.stats.median)
    return None


def _why(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return "it failed, as it is marked to"
    return str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr)[:300]


def _failure(report: Any) -> Dict[str, Any]:
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = str(report.longrepr).strip().splitlines() or [""]
    marked = [line[1:].strip() for line in lines if re.match(r"E\s+[\w.]+(: |$)", line)]
    message = crash.message if crash else (marked or lines)[-1]
    named = re.match(r"([\w.]+)(?:: |$)", message)
    kind = named.group(1) if named else "AssertionError" if message.startswith("assert") else None
    return {"type": kind, "message": message[named.end() if named else 0 :][:500]}
