"""python -m bench [NAME...]: print each benchmark's figures. docs/benchmarks.md has the targets."""

import json
import sys
from collections.abc import Callable

from bench import (
    branches,
    compiled,
    explain,
    grids,
    ordinary,
    overhead,
    peers,
    reading,
    regressions,
    scale,
    simulate,
    triage,
    upgrades,
    verify,
)
from repro.errors import nearest

BENCHMARKS: dict[str, Callable[[], object]] = {
    "start": overhead.start_up,
    "trials": overhead.trials,
    "first": overhead.first_verdict,
    "asv": peers.ten_claims,
    "busy": peers.busy_machine,
    "branches": branches.speed,
    "projects": branches.real_projects,
    "grid": grids.measure,
    "scale": scale.measure,
    "reading": reading.measure,
    "triage": triage.triage_seconds,
    "simulations": simulate.measure,
    "ordinary": ordinary.measure,
    "regressions": regressions.measure,
    "upgrades": upgrades.measure,
    "verify": verify.measure,
    "explain": explain.measure,
    "compiled": compiled.measure,
}
ON_REQUEST = {"compiled", "explain", "projects", "verify", "regressions"}

for unknown in set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"No benchmark is named '{unknown}'. {nearest(unknown, BENCHMARKS)}")
for name in sys.argv[1:] or [name for name in BENCHMARKS if name not in ON_REQUEST]:
    rounded = json.loads(json.dumps(BENCHMARKS[name]()), parse_float=lambda text: float(f"{float(text):.4g}"))
    print(name, json.dumps(rounded, indent=2), flush=True)
