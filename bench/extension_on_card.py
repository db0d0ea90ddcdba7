"""Compile the test extension with this machine's own torch and nvcc, as repro builds a source, and run it on the card.
Then cap the card's memory in the way that a torch before 1.8 needs.

    python3 bench/extension_on_card.py

It needs only the standard library and torch. It exits 1 if a check fails.
"""

import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

torch = importlib.import_module("torch")
ROOT = Path(__file__).resolve().parents[1]
CAP = 2**30


def kernel_error(folder: Path) -> float:
    shutil.copytree(ROOT / "tests/fixtures/extension_2022", folder / "source")
    card = "{}.{}".format(*torch.cuda.get_device_capability())
    flags = ["--arg=--config-settings=--build-option=--cpp_ext --cuda_ext"]
    builder = [sys.executable, str(ROOT / "repro/guest/build_wheel.py"), str(folder), f"--architecture={card}"]
    with (folder / "log").open("w+") as log:
        if subprocess.call([*builder, *flags, "--module=fused_step_C"], stdout=log, stderr=log):
            sys.exit((folder / "log").read_text()[-4000:])
    sys.path.insert(0, str(folder / "overlay"))
    return float(importlib.import_module("fused_step").kernel_error())


def fits(size: int) -> bool:
    torch.cuda.empty_cache()
    try:
        torch.empty(size, dtype=torch.uint8, device="cuda")
    except RuntimeError as error:
        if "out of memory" not in str(error):
            raise
        return False
    return True


def capped() -> dict[str, bool]:
    sys.path.insert(0, str(ROOT / "repro/guest/python-path"))
    from _repro.gpu_cap import hold_all_but

    before = fits(2 * CAP)
    torch.cuda.empty_cache()
    hold_all_but(CAP, 0)
    return {"large_fits_before": before, "under_fits": fits(CAP * 9 // 10), "over_fails": not fits(CAP * 11 // 10)}


def main() -> None:
    os.environ["PATH"] += ":/usr/local/cuda/bin"
    began = time.monotonic()
    print(json.dumps({"card": torch.cuda.get_device_name(), "torch": torch.__version__, "nvcc": shutil.which("nvcc")}))
    with tempfile.TemporaryDirectory() as folder:
        try:
            error = kernel_error(Path(folder))
            print(json.dumps({"kernel_error": error, "seconds": round(time.monotonic() - began)}))
        finally:
            cap = capped()
            print(json.dumps(cap))
    sys.exit(0 if error < 1e-5 and all(cap.values()) else 1)


if __name__ == "__main__":
    main()
