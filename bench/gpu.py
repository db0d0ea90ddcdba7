"""On a real card: build a CUDA extension from git in a container, run its kernel in trials, and time a forked trial.

python -m bench.gpu                       the shipped CUDA environment, mounted and as a complete image, in Docker
python -m bench.gpu --host                this machine's own python3, torch and nvcc, mounted into the container
python -m bench.gpu --backend apptainer   either of them in Apptainer
"""

import argparse
import json
import tempfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.cuda_image import make_repository
from bench.overhead import trial_to_trial
from repro.backends.base import Launch
from repro.backends.choose import open_backend
from repro.bundled import bundled
from repro.environments.locking.locks import read_lock
from repro.matrix.load import parse_matrix
from repro.model.backends import BACKENDS, DOCKER
from repro.model.environment import HOST_SPEC
from repro.model.matrix import Limits
from repro.planning.matrices import plan_matrix
from repro.runs.execute import Options
from repro.runs.lifecycle import run_plan
from repro.terminal import Terminal

SCRIPT = """
import json, os, torch
if json.loads(os.environ["REPRO_PARAMS"])["kernel"] == "extension":
    import demanding
    error = demanding.kernel_error()
else:
    error = (torch.ones(8, device="cuda").sum() - 8).abs().item()
print(json.dumps({"error": error}))
"""
ONLY_CARD = """
import torch
print(*(f"GPU-{torch.cuda.get_device_properties(index).uuid}" for index in range(torch.cuda.device_count())))
"""
CUDA_LOCK = next(bundled("images").glob("cuda-*.lock.json"))
CLAIM = {"metric": "error", "margin": 1e-4, "baseline": {"kernel": "torch"}, "candidate": {"kernel": "extension"}}


def measure(*, host: bool, backend: str) -> dict[str, object]:
    spec = HOST_SPEC if host else read_lock(CUDA_LOCK).spec
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel.py").write_text(SCRIPT)
        spec = spec.model_copy(update={"sources": {"demanding": make_repository(folder / "extension")}})
        scenario = {"script": "kernel.py", "params": {"environment": "gpu"}, "requires": {"gpus": 1}}
        matrix = {"version": 1, "environments": {"gpu": spec.pins() | {"sandbox": host and BACKENDS[backend].sandbox}}}
        matrix["scenarios"] = {"kernel": scenario | {"claims": {"wrong": CLAIM}}}
        planned = plan_matrix(parse_matrix(json.dumps(matrix), folder / "matrix.yaml"))
        run, results = run_plan(planned, Options(backend=backend), Terminal(), out=folder / "run")
        trials = run.read().trials
    (claim,) = results.claims
    if claim.verdict != "not_reproduced" or not all(trial.ran_on.gpus for trial in trials):
        raise SystemExit(f"The kernel did not run right on a GPU: {claim.verdict}. {claim.reason} {claim.remedy}")
    # The baseline does one tiny operation, so all of its time is overhead.
    overhead = trial_to_trial(trials, lambda trial: trial.cell["kernel"] == "torch" and trial.start == "fork")
    ran_on = trials[0].ran_on.model_dump(include={"backend", "mounted", "gpus", "driver", "torch", "cuda"})
    return ran_on | {"kernel error": claim.candidate, "seconds for a forked trial": overhead}


def complete_image(backend_name: str) -> dict[str, object]:
    """The image that `repro build` makes, which no run on a local engine uses. Each card must be the only one in it."""
    lock = read_lock(CUDA_LOCK)
    with (
        closing(open_backend(backend_name, Terminal())) as backend,
        backend.build(lock.spec, lock, complete=True) as stack,
        tempfile.TemporaryDirectory() as scripts,
    ):
        cards = backend.machine().gpus
        for card in cards:
            asking = replace(stack, python=[*stack.python, "-c", ONLY_CARD])
            with closing(backend.launch(Launch(asking, True, Path(scripts), Limits(), gpus=[card]))) as channel:
                said = b"".join(iter(partial(channel.receive, 300), b"")).decode().strip()
                if said != card.uuid:
                    raise SystemExit(f"{stack.image} was given {card.uuid}, and has [{said}]. {channel.stderr_tail()}")
    return {"image": stack.image, "cards": [card.name for card in cards]}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--host", action="store_true")
    parser.add_argument("--backend", choices=BACKENDS, default=DOCKER.name)
    options = parser.parse_args()
    print(json.dumps(measure(host=options.host, backend=options.backend), indent=2), flush=True)
    if not options.host:
        print(json.dumps(complete_image(options.backend), indent=2))


if __name__ == "__main__":
    main()
