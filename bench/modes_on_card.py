"""On a real card, with this machine's own torch and no network: the modes, the float64 rule and `--explain`.

python -m bench.modes_on_card [--python PYTHON] [CHECK...]

PYTHON has torch, by default this one. It exits 1 unless every check gives the expected answer.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from bench.common import REPRO, timed
from repro.backends.machine import describe_machine

PLANTED = """import torch._inductor.config
torch._inductor.config.triton.inject_relu_bug_TESTING_ONLY = "{fault}"
torch.manual_seed(0)
x = torch.randn(8, 16, device="cuda")
print(torch.compile(lambda x: torch.relu(x * 2).cos())(x).sum(0))
"""
SOUND = """import torch
torch.manual_seed(0)
x = torch.randn(4, device="cuda")
print(torch.compile(lambda x: torch.relu(x) * 2)(x))
"""
TF32 = """import torch
torch.backends.cuda.matmul.allow_tf32 = True
torch.manual_seed(0)
a, b = torch.randn(2, 512, 512, device="cuda")
print((a @ b)[0, :4].tolist())
"""
TF32_CHECK = """import torch
torch.backends.cuda.matmul.allow_tf32 = True
a, b = torch.randn(2, 512, 512)
torch.testing.assert_close((a.cuda() @ b.cuda()).cpu(), a @ b, rtol=1e-3, atol=1e-3)
"""
EAGER, CPU = (
    ["--baseline", "card,compile=off", "--candidate", "card"],
    ["--baseline", "card,device=cpu", "--candidate", "card"],
)
WRONG = {"verdict": "reproduced", "accuracy": "wrong"}
ROUNDED = {"verdict": "reproduced", "accuracy": "rounding"}
RELU = {"against": "eager", "stage": "inductor", "has_script": True, "names_relu": True}
CHECKS: dict[str, tuple[str, str | list[str], dict[str, Any]]] = {
    # A script; the sides for `compare`, or a report's title for `verify --explain`; and the answer.
    "compile-same": (SOUND, EAGER, {"verdict": "not_reproduced"}),
    "compile-wrong": (PLANTED.format(fault="accuracy"), EAGER, WRONG),
    "device-tf32": (TF32, CPU, ROUNDED),
    "verify-device": (
        TF32_CHECK,
        "matmul gives wrong results on CUDA, unlike the CPU",
        ROUNDED | {"against": "device"},
    ),
    "explain-wrong": (PLANTED.format(fault="accuracy"), "torch.compile gives wrong results", WRONG | RELU),
    "explain-failure": (
        PLANTED.format(fault="compile_error"),
        "torch.compile crashes",
        {"verdict": "reproduced"} | RELU,
    ),
}


def check(name: str, folder: Path, python: str) -> dict[str, Any]:
    script, question, expected = CHECKS[name]
    (folder / "matrix.yaml").write_text(json.dumps({"version": 2, "environments": {"card": {"interpreter": python}}}))
    if isinstance(question, str):
        (folder / "report.md").write_text(f"# {question}\n\n```python\n{script}```\n")
        command = ["verify", "report.md", "--with", "card", "--trust", "--explain"]
    else:
        (folder / "script.py").write_text(script)
        command = ["compare", "script.py", *question, "--metric", "output"]
    flags = ["--backend", "local", "--offline", "--out", name, "--json"]
    seconds, printed = timed([*REPRO, *command, *flags], check=False, cwd=folder)
    document = json.loads(printed or "{}")
    claim, fault = (document.get("claims") or [{}])[0], document.get("explanation", {}).get("compiler") or {}
    found = (
        claim
        | document
        | {"has_script": bool(document.get("minimal")), "names_relu": "relu" in str(fault.get("operator"))}
    )
    answer = {key: found.get(key) for key in expected}
    said = {key: found.get(key) for key in ("reason", "notes", "error")} | {"subsystem": fault.get("subsystem")}
    return {"right": answer == expected, **answer, **said, "seconds": round(seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", default=list(CHECKS), help=", ".join(CHECKS))
    parser.add_argument("--python", default=sys.executable)
    arguments, wrong = parser.parse_args(), 0
    if not describe_machine().gpus:
        sys.exit("Not run: it needs an NVIDIA GPU, and this machine has none.")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.checks:
            found = check(name, Path(folder), arguments.python)
            wrong += not found["right"]
            print(name, json.dumps(found, indent=2), flush=True)
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
