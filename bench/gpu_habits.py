"""On a real card, with this machine's python3 and torch: scripts that do not wait for the GPU, or reset its peak.

python -m bench.gpu_habits [CLAIM...]

Each candidate is worse, and the command fails unless repro says so.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from repro.matrix.load import parse_matrix
from repro.planning.matrices import plan_matrix
from repro.runs.execute import Options
from repro.runs.lifecycle import run_plan
from repro.terminal import Terminal

SCRIPT = """
import json, os, time
from time import perf_counter
import torch
params = json.loads(os.environ["REPRO_PARAMS"])
habit, bad = params["habit"], params["bad"]
if habit == "no wait":  # Four times the work.
    size = 16384 if bad else 8192
    a, b = torch.randn(size, 8192, device="cuda"), torch.randn(8192, size, device="cuda")
    (a[:64] @ b).sum().item()
    began = time.time()
    for _ in range(20):
        c = a @ b
    print(json.dumps({"seconds": time.time() - began}))
elif habit == "late wait":  # It waits only after it has stopped its clock.
    n = 4096 if bad else 1024
    a = torch.randn(4096, 4096, device="cuda")
    (a @ a).sum().item()
    began = perf_counter()
    for _ in range(10):
        b = torch.addmm(a, a[:, :n], a[:n])
    print(f"took {perf_counter() - began:.6f} s")
    print(b.sum().item() > 0)
elif habit == "graph":  # A clock that is read during a capture must not wait.
    a = torch.ones(2**26 if bad else 2**24, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        time.time()
        a += 1
    began = time.time()
    for _ in range(100):
        graph.replay()
    print(json.dumps({"seconds": time.time() - began}))
    a[0].item()
elif habit == "late assert":
    x = torch.zeros(4, device="cuda")[torch.tensor([9 if bad else 1], device="cuda")]
elif habit == "reset":
    x = torch.empty((2 if bad else 1) * 2**30, dtype=torch.uint8, device="cuda")
    del x
    torch.cuda.reset_peak_memory_stats()
    x = torch.ones(1000, device="cuda")
elif habit == "save":
    x = torch.ones(1000, 1000, device="cuda", dtype=torch.bfloat16)
    x[500, 1] = 64 if bad else 1
    torch.save({"x": x}, "result.pt")
"""
CLAIMS = {
    "own-clock": ("no wait", "seconds"),
    "late-wait": ("late wait", "time"),
    "graph": ("graph", "seconds"),
    "wall-clock": ("no wait", "wall_seconds"),
    "assert": ("late assert", "failed"),
    "peak": ("reset", "peak_gpu_bytes"),
    "saved": ("save", "output"),
}


def measure(names: list[str]) -> dict[str, Any]:
    sides = {"baseline": {"bad": False}, "candidate": {"bad": True}}
    claims = {name: {"metric": CLAIMS[name][1], "params": {"habit": CLAIMS[name][0]}, **sides} for name in names}
    scenario = {"script": "habits.py", "requires": {"gpus": 1}, "claims": claims}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "habits.py").write_text(SCRIPT)
        matrix = json.dumps({"version": 2, "scenarios": {"habits": scenario}})
        planned = plan_matrix(parse_matrix(matrix, folder / "matrix.yaml"))
        run, results = run_plan(planned, Options(backend="local"), Terminal(), out=folder / "run")
        if not (trials := run.read().trials):
            raise SystemExit(f"Not run: {results.claims[0].reason}")
    shown = {"verdict", "baseline", "candidate", "rounds", "reason"}
    return {
        "claims": {claim.claim: claim.model_dump(include=shown) for claim in results.claims},
        "ran on": trials[-1].ran_on.model_dump(include={"gpus", "torch"}),
        "starts": sorted({trial.start for trial in trials}),
        "failures": sorted({str(trial.failure).partition("\n")[0] for trial in trials if trial.failure}),
    }


if __name__ == "__main__":
    found = measure(sys.argv[1:] or list(CLAIMS))
    print(json.dumps(found, indent=2))
    sys.exit(any(claim["verdict"] != "reproduced" for claim in found["claims"].values()))
