"""A pytest plugin that runs the tests which a trial is asked for, and writes down each outcome as it happens.

PYTEST_DONT_REWRITE
"""

import ast
import contextlib
import inspect
import json
import os
import re
import sys
import textwrap
import traceback
import zlib
from typing import Any, Dict, Iterator, List, Optional

import pytest
from _repro.suite import CHOSEN, EVENTS, FOLDER

XFAIL = "it failed, as it is marked to"

_folder = os.environ[FOLDER]
with open(os.path.join(_folder, CHOSEN)) as _stream:
    _asked = json.load(_stream)
_chosen: Optional[List[str]] = _asked["tests"]
_chosen_files = {os.path.basename(test.partition("::")[0]) for test in _chosen or ()}
_config: Any = None
_facts: Dict[str, Dict[str, Any]] = {}
_NO_SUCH_CALL = re.compile(r"\(\) (got (an unexpected|multiple|some positional)|missing \d+ required|takes )")
_BUILT_IN = re.compile(r"'(NoneType|bool|int|float|str|bytes|list|tuple|dict|set)' object")
_writes = "PYTEST_XDIST_WORKER" not in os.environ
_THIS_MACHINE = (None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0")
_LITERALS = ("Constant", "Num", "Str", "Bytes", "NameConstant")
_needs: Dict[str, str] = {}
"""What the running test asked of the machine."""


def _write(kind: str, test: str = "", **details: Any) -> None:
    if _writes:
        with _open(_events, "a") as stream:
            stream.write(_dumps(dict(details, kind=kind, test=test)) + "\n")


# A test may replace any of these.
_open, _dumps, _events = open, json.dumps, os.path.join(_folder, EVENTS)


def import_each(names: Dict[str, Any], statements: List[str]) -> None:
    """Stands in for an import statement of another side's test file."""
    for statement in statements:
        with contextlib.suppress(ImportError):
            exec(statement, names)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    global _config, _writes
    _config, _writes = config, not hasattr(config, "workerinput")
    if _writes:  # If a test under xdist started repro, pytest-benchmark would take this process for a worker.
        os.environ.pop("PYTEST_XDIST_WORKER", None)
    # One failure must not hide the outcome of the other tests.
    config.option.maxfail = 0
    config.option.continue_on_collection_errors = True
    if _chosen is not None:  # The whole suite runs as the project has it, and there pytest-benchmark may time nothing.
        vars(config.option).update(dist="no", numprocesses=0, tx=[], benchmark_enable=True)


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef: Any) -> None:
    """pytest-benchmark aborts at another fixture or parameter of its name. The project did not ask for the plugin."""
    is_other = fixturedef.argname == "benchmark" and not fixturedef.func.__module__.startswith("pytest_benchmark")
    if is_other and "pytest-benchmark" in _asked["added"]:
        for plugin in _config.pluginmanager.get_plugins():
            if getattr(plugin, "__name__", "") == "pytest_benchmark.plugin":
                _config.pluginmanager.unregister(plugin)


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


def _note_need(event: str, arguments: Any) -> None:
    if event in ("socket.getaddrinfo", "socket.gethostbyname") and arguments[0] not in _THIS_MACHINE:
        _needs["test"] = "the network"


def pytest_collection() -> None:
    if _chosen is None and hasattr(sys, "addaudithook"):  # Later runs time the benchmarks.
        sys.addaudithook(_note_need)


def _outside(error: Optional[BaseException]) -> Optional[str]:
    """A trial has no files outside the project. In a container it has no network and few variables."""
    seen: List[BaseException] = []
    while error and error not in seen:
        seen.append(error)
        error = error.__cause__ or error.__context__
    for one in seen:
        if isinstance(one, (FileNotFoundError, PermissionError)) and one.filename:
            return "the file {}".format(one.filename)
        if isinstance(one, KeyError) and _is_in_environ(one):
            return "the variable {}".format(one)
    return _needs.get("test")


def _is_in_environ(error: BaseException) -> bool:
    return any(frame.f_globals is vars(os) for frame, _ in traceback.walk_tb(error.__traceback__))


def _outline(node: Any) -> Iterator[str]:
    if type(node).__name__ in _LITERALS:
        yield repr(ast.literal_eval(node))
    elif isinstance(node, (ast.cmpop, ast.Assert, ast.With)):
        yield type(node).__name__
    if not (isinstance(node, ast.Expr) and type(node.value).__name__ in _LITERALS):  # A docstring.
        for child in ast.iter_child_nodes(node):
            yield from _outline(child)


def _checksums(item: Any) -> List[int]:
    with contextlib.suppress(Exception):
        tree = ast.parse(textwrap.dedent(inspect.getsource(item.function)))
        return [zlib.crc32(ascii(part).encode()) & 0xFFFF for part in _outline(tree)][:200]
    return []


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report() -> Any:
    report = (yield).get_result()
    raised = getattr(getattr(report, "call", None), "excinfo", None)
    report.repro_outside = _outside(raised and raised.value) if report.failed else None


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        failure = _failure(report)
        is_unfit = failure["type"] in ("ImportError", "ModuleNotFoundError", "NameError", "AttributeError")
        _write("broken", report.nodeid, unfit=is_unfit, outside=getattr(report, "repro_outside", None), **failure)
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


def _random_states() -> List[Any]:
    """Of the generators that are loaded. A test may have replaced any of them."""
    states = []
    for name in ("random", "numpy.random", "torch.random"):
        module: Any = sys.modules.get(name)
        with contextlib.suppress(Exception):
            if name == "random":
                states.append(module.getstate())
            elif name == "numpy.random":
                states.append([getattr(part, "tobytes", part.__repr__)() for part in module.get_state()])
            else:
                states.append(module.get_rng_state()[:32].tolist())
    return states


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: Any) -> Iterator[None]:
    item.repro_states = _random_states()
    _needs.pop("test", None)
    yield
    del item.repro_states


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Any:
    """What only the process that runs the test can know. xdist passes it on with the report."""
    report = (yield).get_result()
    facts = report.repro_facts = {}
    if report.failed and call.excinfo:
        is_unfit = _is_unfit(item, call.excinfo)
        outline = _checksums(item) if is_unfit else []
        facts["failure"] = {"unfit": is_unfit, "outline": outline, "outside": _outside(call.excinfo.value)}
        facts["failure"]["place"] = _place(call.excinfo)
    if call.when == "call":
        facts["random"] = getattr(item, "repro_states", None) != _random_states()
        benchmark: Any = getattr(item, "funcargs", {}).get("benchmark")
        if type(benchmark).__module__.startswith("pytest_benchmark"):
            facts["untimed"] = benchmark.disabled
            if benchmark.stats and benchmark.stats.stats.data:
                facts["seconds"] = float(benchmark.stats.stats.median)


def _place(raised: Any) -> Optional[str]:
    """The last line of the project's own in the traceback."""
    top = os.path.realpath(_asked["work"]) + os.sep
    lines = [(os.path.realpath(str(entry.path)), entry.lineno + 1) for entry in raised.traceback]
    own = [(path, line) for path, line in lines if path.startswith(top) and os.path.isfile(path)]
    return "{}:{}".format(own[-1][0][len(top) :], own[-1][1]) if own else None


def _is_unfit(item: Any, raised: Any) -> bool:
    """Whether the test itself asked for a name or a signature that is not there, and so checked nothing."""
    files = [os.path.realpath(str(entry.path)) for entry in raised.traceback]
    last = [path for path in files if path.startswith(os.path.realpath(_asked["work"]) + os.sep)][-1:]
    if last and last[0] not in map(
        os.path.realpath, [*_asked["borrowed"], str(getattr(item, "path", None) or item.fspath)]
    ):
        return False
    if raised.errisinstance(TypeError):
        return bool(_NO_SUCH_CALL.search(str(raised.value)))
    is_lookup = (
        raised.errisinstance((ImportError, NameError, AttributeError)) or raised.typename == "FixtureLookupError"
    )
    return is_lookup and not _BUILT_IN.match(str(raised.value))


def pytest_runtest_logreport(report: Any) -> None:
    facts = _facts.setdefault(report.nodeid, {"duration": 0.0})
    facts.update(getattr(report, "repro_facts", {}), duration=facts["duration"] + getattr(report, "duration", 0))
    if report.failed:
        _write("failed", report.nodeid, **facts.get("failure", {}), **_failure(report))
    elif report.skipped and not hasattr(report, "context"):  # A subtest has a context.
        _write("skipped", report.nodeid, why=_why(report))
    elif report.when == "teardown":
        _write("ended", report.nodeid, **_facts.pop(report.nodeid))


def _why(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return XFAIL
    return str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr)[:300]


def _failure(report: Any) -> Dict[str, Any]:
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = str(report.longrepr).strip().splitlines() or [""]
    marked = [line[1:].strip() for line in lines if re.match(r"E\s+[\w.]+(: |$)", line)]
    message = crash.message if crash else (marked or lines)[-1]
    named = re.match(r"([\w.]+)(?:: |$)", message)
    kind = named.group(1) if named else "AssertionError" if message.startswith("assert") else None
    return {"type": kind, "message": message[named.end() if named else 0 :][:500]}
