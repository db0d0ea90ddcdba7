import pytest

from repro.analysis.failures import LOST_WORKER, innermost, is_the_bug
from repro.model.matrix import FailsWith
from repro.model.run import Failure, RanOn
from tests.support import runs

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
