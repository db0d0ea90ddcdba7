"""A containerized reproducibility matrix for PyTorch. `__all__` is the Python API; docs/python.md describes it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from repro import errors

if TYPE_CHECKING:
    from repro.api.backlog import BacklogResult
    from repro.api.bisecting import bisect
    from repro.api.cloud import cancel, status, submit
    from repro.api.comparing import compare
    from repro.api.explaining import explain
    from repro.api.grids import grid
    from repro.api.records import ExplainResult, ReplayResult, RunResult, VerifyResult
    from repro.api.running import open_run, run
    from repro.api.sharing import publish, replay
    from repro.api.triaging import TriageResult, triage
    from repro.api.verifying import DryRun, verify
    from repro.model.results import ClaimResult
    from repro.progress import Progress
    from repro.remote.publish import Published

__version__ = "0.3.0"
__all__ = [
    "BacklogResult",
    "ClaimResult",
    "DryRun",
    "ExplainResult",
    "Progress",
    "Published",
    "ReplayResult",
    "RunResult",
    "TriageResult",
    "VerifyResult",
    "bisect",
    "cancel",
    "compare",
    "errors",
    "explain",
    "grid",
    "open_run",
    "publish",
    "replay",
    "run",
    "status",
    "submit",
    "triage",
    "verify",
]

# Each is imported on first use, which keeps `import repro` and `repro --help` quick.
_MODULES = {
    "BacklogResult": "api.backlog",
    "ClaimResult": "model.results",
    "DryRun": "api.verifying",
    "ExplainResult": "api.records",
    "Progress": "progress",
    "Published": "remote.publish",
    "ReplayResult": "api.records",
    "RunResult": "api.records",
    "TriageResult": "api.triaging",
    "VerifyResult": "api.records",
    "verify": "api.verifying",
    "bisect": "api.bisecting",
    "cancel": "api.cloud",
    "compare": "api.comparing",
    "explain": "api.explaining",
    "grid": "api.grids",
    "open_run": "api.running",
    "publish": "api.sharing",
    "replay": "api.sharing",
    "run": "api.running",
    "triage": "api.triaging",
    "status": "api.cloud",
    "submit": "api.cloud",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'repro' has no attribute '{name}'")
        return getattr(import_module(f"repro.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
