"""Plan a matrix. It is apart from running one, so that `repro plan` loads neither the statistics nor the report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from repro.api.arguments import PathLike, typed_pairs
from repro.errors import BadInput
from repro.matrix.load import load_matrix
from repro.model.plan import Planned
from repro.planning.matrices import plan_matrix
from repro.runs.preview import preview

SEEDS = range(2**31)


def plan(
    scenarios: str | Sequence[str] = (),
    *,
    file: PathLike = "matrix.yaml",
    seed: int | None = None,
    only: Mapping[str, object] | None = None,
    swap: Mapping[str, str] | None = None,
    backend: str = "auto",
    offline: bool = False,
) -> dict[str, Any]:
    """What `run` would do on this machine. Nothing is locked, built or run."""
    names = [scenarios] if isinstance(scenarios, str) else scenarios
    return preview(
        plan_file(names, file, seed, only, swap, offline=offline).plan, locks_beside(file), backend, offline=offline
    )


def locks_beside(file: PathLike) -> Path:
    return Path(file).absolute().parent / "images"


def plan_file(
    names: Sequence[str],
    file: PathLike,
    seed: int | None,
    only: Mapping[str, object] | None,
    swap: Mapping[str, str] | None,
    command: str = "",
    *,
    offline: bool = False,
) -> Planned:
    if seed is not None and (not isinstance(seed, int) or seed not in SEEDS):
        raise BadInput(f"--seed: '{seed}' is not a whole number from 0 to {SEEDS[-1]}.")
    return plan_matrix(
        load_matrix(Path(file)), names, command=command, seed=seed, only=typed_pairs(only), swap=swap, offline=offline
    )
