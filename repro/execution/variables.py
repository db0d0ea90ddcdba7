"""The user's variables, which an interpreter inherits and a pinned environment does not."""

import os
import re
from collections.abc import Callable

from repro.analysis.investigations import investigation_of
from repro.model.environment import EnvironmentSpec
from repro.model.plan import PlannedScenario
from repro.model.symptoms import OUTPUT
from repro.progress import Progress

_FINDS_FILES = re.compile(
    r"PATH|HOME|USER|LD_LIBRARY_PATH|PYTHON(PATH|HOME|USERBASE|NOUSERSITE)|VIRTUAL_ENV|CONDA_\w+|PYENV_\w+|CUDA_(HOME|PATH)"
)
_STEERS_LIBRARIES = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|ONEDNN|DNNL|ATEN|TORCH\w*|PYTORCH|TRITON|NCCL|CUBLAS|CUDNN|MALLOC)_\w+"
    r"|CUDA_LAUNCH_BLOCKING|NVIDIA_TF32_OVERRIDE|LD_PRELOAD|PYTHON(HASHSEED|WARNINGS|OPTIMIZE)"
)


def withheld_variables(
    scenario: PlannedScenario, spec_of: Callable[[str], EnvironmentSpec], progress: Progress
) -> list[str]:
    """Where an interpreter is compared with a pinned environment, it keeps only those by which it finds its files."""
    scopes = investigation_of(scenario).claims()
    if not any(len({spec_of(name).pinned for name in scope.environments}) > 1 for scope in scopes):
        return []
    withheld = sorted(name for name in os.environ if not _FINDS_FILES.fullmatch(name))
    if notable := [name for name in withheld if _STEERS_LIBRARIES.fullmatch(name) and name not in scenario.env]:
        progress.note(
            f"{scenario.name}: neither side gets your {', '.join(notable)}. Use --env or 'env' to give it to both."
        )
    return withheld


def hash_seed(scenario: PlannedScenario) -> dict[str, str]:
    """A worker that serves every round would give each side an order of its own for a set of strings."""
    metrics = {claim.metric for claim in scenario.all_claims}
    return {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or "1"} if metrics == {OUTPUT} else {}
