import pytest

from repro.analysis.failures import LOST_WORKER, innermost, is_the_bug, same_failure
from repro.intake.bug_reports.claim.failures import shown_failure
from repro.intake.bug_reports.text.blocks import ReportLine
from repro.model.matrix import FailsWith
from repro.model.run import Failure, RanOn
from tests.support import runs
from tests.support.trials import one_trial

NO_COMPILER = (
    "backend='inductor' raised:\nInvalidCxxCompiler: No working C++ compiler found in ('g++',)\n\nSet TORCH_LOGS"
)
IN_WORKER = (
    "Caught KeyError in DataLoader worker process 0.\nOriginal Traceback (most recent call last):\n"
    "  File \"a.py\", line 3, in __getitem__\n    return self.rows[name]\nKeyError: 'label'\n"
)


def raised(kind, message):
    return Failure(kind="exception", type=kind, message=message)


def failed(failure, backend="docker"):
    return runs.trial("case", {"environment": "a"}, failure=failure).model_copy(
        update={"ran_on": RanOn(backend=backend, pinned=True)}
    )


@pytest.mark.parametrize(
    ("failure", "kind", "start"),
    [
        (raised("BackendCompilerFailed", NO_COMPILER), "InvalidCxxCompiler", "No working"),
        (raised("InductorError", "LoweringException: AssertionError: rank 3\n  target: x"), "AssertionError", "rank"),
        (raised("KeyError", IN_WORKER), "KeyError", "'label'"),
        (raised("ValueError", "Expected: 3, got: 4"), "ValueError", "Expected"),
    ],
)
def test_the_innermost_error(failure, kind, start):
    assert innermost(failure).type == kind
    assert innermost(failure).message.startswith(start)


@pytest.mark.parametrize(
    "failure",
    [
        raised("BackendCompilerFailed", NO_COMPILER),
        raised("RuntimeError", "Failed to find C compiler. Please specify via CC environment variable."),
        raised("ImportError", "libGL.so.1: cannot open shared object file: No such file or directory"),
        raised("OSError", "[Errno 30] Read-only file system: '/workspace'"),
        raised("PermissionError", "[Errno 13] Permission denied: '/data/images/a.png'"),
        Failure(kind="signal", type="SIGKILL", message=LOST_WORKER),
    ],
    ids=str,
)
def test_a_fault_of_the_environment_is_not_the_bug(failure):
    claims = [None, FailsWith(kind=failure.kind), FailsWith(type=failure.type), FailsWith(message="inductor' raised")]
    assert not any(is_the_bug(failed(failure), claimed) for claimed in claims)


def test_unless_the_claim_quotes_it_or_the_machine_is_the_users_own():
    lacks = raised("ImportError", "libcudnn.so.9: cannot open shared object file")
    assert is_the_bug(failed(lacks), FailsWith(message="libcudnn"))
    assert is_the_bug(failed(raised("PermissionError", "[Errno 13] Permission denied: '/etc/a'"), "local"), None)


def shown(text):
    return shown_failure([ReportLine(number, line) for number, line in enumerate(text.split("\n"))])[0]


@pytest.mark.parametrize("prefix", ["", "[rank0]: ", "E       "])
def test_a_report_is_matched_by_the_error_inside_its_wrapper(prefix):
    inner = "LoweringException: AssertionError: expected rank 3, got 2"
    lines = ["torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:", inner, "  target: aten.add"]
    claimed = shown("\n".join(prefix + line for line in lines))
    assert is_the_bug(failed(raised("InductorError", inner.replace("2", "4"))), claimed)
    assert not is_the_bug(failed(raised("BackendCompilerFailed", NO_COMPILER)), claimed)
    other = "backend='inductor' raised:\nLoweringException: AssertionError: strides differ"
    assert not is_the_bug(failed(raised("BackendCompilerFailed", other)), claimed)


@pytest.mark.parametrize("prefix", ["", "[rank0]: ", "E       ", "    "])
def test_a_report_of_a_data_loader_is_matched_by_its_workers_error(prefix):
    text = f"KeyError: {IN_WORKER}\nTraceback (most recent call last):\n  File 'b.py'\nOSError: later"
    claimed = shown("\n".join(prefix + line for line in text.split("\n")))
    assert shown(f"{prefix}AssertionError") == FailsWith(kind="exception", type="AssertionError")
    assert is_the_bug(failed(raised("KeyError", "'label'")), claimed)
    assert not is_the_bug(failed(raised("KeyError", IN_WORKER.replace("label", "image"))), claimed)


@pytest.mark.slow
def test_a_failure_is_that_of_its_cause(tmp_path):
    script = "try: {}\nexcept Exception as error: raise RuntimeError('training failed') from error"
    one, other = (one_trial(tmp_path, script.format(code)) for code in ("{}['größe']", "1 / 0"))
    assert same_failure(one.failure, one.failure)
    assert not same_failure(one.failure, other.failure)
    assert [is_the_bug(failed(trial.failure), shown(one.log)) for trial in (one, other)] == [True, False]
    assert is_the_bug(failed(one.failure), FailsWith(type="RuntimeError"))
