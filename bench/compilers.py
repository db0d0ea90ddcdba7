"""On a real card: a Triton kernel, torch.compile and `load_inline` extensions, each compiled and run in a container.

python -m bench.compilers                              PyPI's torch, pinned with no compiler, in Docker
python -m bench.compilers --host --backend apptainer   this machine's own python3, torch and compilers; no network
python -m bench.compilers triton inline-cuda           only these kernels

It exits 1 unless every trial of every kernel gives the right numbers in a container.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from repro.matrix.load import parse_matrix
from repro.model.backends import BACKENDS, DOCKER
from repro.model.environment import HOST_SPEC
from repro.model.run import Trial
from repro.planning.matrices import plan_matrix
from repro.runs.execute import Options
from repro.runs.lifecycle import run_plan
from repro.terminal import Terminal

TRITON = """
import triton, triton.language as tl

@triton.jit
def kernel(source, target, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, 2 * tl.load(source + at, mask=at < size) + 1, mask=at < size)

def function(x):
    y = torch.empty_like(x)
    kernel[(triton.cdiv(x.numel(), 256),)](x, y, x.numel(), BLOCK=256)
    return y
"""
INLINE_CPP = """
from torch.utils.cpp_extension import load_inline
source = "torch::Tensor function(torch::Tensor x) { return 2 * x + 1; }"
function = load_inline("inline_cpp", source, functions=["function"]).function
"""
INLINE_CUDA = '''
from torch.utils.cpp_extension import load_inline
source = """
__global__ void kernel(const float* x, float* y, int size) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < size) y[at] = 2 * x[at] + 1;
}
torch::Tensor function(torch::Tensor x) {
    auto y = torch::empty_like(x);
    kernel<<<(x.numel() + 255) / 256, 256>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
    return y;
}
"""
declaration = "torch::Tensor function(torch::Tensor x);"
function = load_inline("inline_cuda", declaration, source, functions=["function"]).function
'''
KERNELS = {
    "triton": TRITON,
    "compile": "function = torch.compile(lambda x: 2 * x + 1)",
    "inline-cpp": INLINE_CPP,
    "inline-cuda": INLINE_CUDA,
}
SCRIPT = """import json, os, torch
{kernel}
x = torch.rand(json.loads(os.environ["REPRO_PARAMS"])["size"], device="{device}")
print(json.dumps({{"error": (function(x) - (2 * x + 1)).abs().max().item()}}))
"""
CLAIM = {"metric": "error", "margin": 1e-4, "baseline": {"size": 1000}, "candidate": {"size": 100_001}}
PINNED = {"python": "3.11", "torch": "2.6.0", "torch_from": "pypi"}


def outcome(trials: list[Trial], *, gpus: int) -> dict[str, object]:
    errors = [error for trial in trials if isinstance(error := trial.metrics.get("error"), float | int)]
    in_place = all(trial.ran_on.sandboxed and len(trial.ran_on.gpus) == gpus for trial in trials)
    return {
        "right": bool(trials) and len(errors) == len(trials) and max(errors) < 1e-5 and in_place,
        "trials": len(trials),
        "largest error": max(errors, default=None),
        "failure": next((str(trial.failure)[-1500:] for trial in trials if trial.failure), None),
        "ran on": trials and trials[0].ran_on.model_dump(include={"backend", "gpus", "torch", "cuda"}),
    }


def measure(kernels: list[str], *, host: bool, backend: str, device: str) -> dict[str, dict[str, object]]:
    gpus = int(device == "cuda")
    terms = {"params": {"environment": "torch"}, "requires": {"gpus": gpus}, "cache": "shared", "rounds": 3}
    terms |= {"timeout": 900, "claims": {"wrong": CLAIM}}
    matrix = {
        "version": 2,
        "environments": {"torch": HOST_SPEC.pins() | {"sandbox": True} if host else PINNED},
        "scenarios": {name: terms | {"script": f"run_{name}.py"} for name in kernels},
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for kernel in kernels:
            (folder / f"run_{kernel}.py").write_text(SCRIPT.format(kernel=KERNELS[kernel], device=device))
        planned = plan_matrix(parse_matrix(json.dumps(matrix), folder / "matrix.yaml"))
        run = run_plan(planned, Options(backend=backend), Terminal(), out=folder / "run")[0].read()
    for obstacle in run.obstacles:
        print(obstacle.reason, obstacle.remedy, file=sys.stderr)
    return {name: outcome([trial for trial in run.trials if trial.scenario == name], gpus=gpus) for name in kernels}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kernels", nargs="*", default=list(KERNELS), help=", ".join(KERNELS))
    parser.add_argument("--host", action="store_true")
    parser.add_argument("--backend", choices=[name for name in BACKENDS if BACKENDS[name].sandbox], default=DOCKER.name)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    found = measure(**vars(parser.parse_args()))
    print(json.dumps(found, indent=2))
    sys.exit(0 if all(one["right"] for one in found.values()) else 1)


if __name__ == "__main__":
    main()
