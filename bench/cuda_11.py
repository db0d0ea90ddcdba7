"""The CUDA 11 route: build an extension of 2022's kind with Debian's nvcc 11.8, through `sources:` and `build.image`.

    python -m bench.cuda_11 [--mounted]

It needs Docker, mmdebstrap, about 25 GiB of disk and no GPU. It exits 1 unless the extension imports in the final image
and holds code for exactly the stated cards. `bench/extension_on_card.py` runs the same source on a card.
"""

import argparse
import json
import re
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from subprocess import run

from bench.cuda_image import committed_copy
from repro.backends.docker_runner import DockerRunner
from repro.bundled import bundled
from repro.environments.building.images import image_stack
from repro.environments.building.mounted import mounted_stack
from repro.environments.building.stack import Stack
from repro.environments.locking.locks import obtain_lock
from repro.environments.store import engine
from repro.model.environment import Build, EnvironmentSpec, Source
from repro.terminal import Terminal

EXTENSION = Path(__file__).resolve().parents[1] / "tests/fixtures/extension_2022"
IMAGE = "debian-nvcc:11.8"
BUILD = Build(
    image=IMAGE,
    nvcc="11.8",
    args=["--global-option=--cpp_ext", "--global-option=--cuda_ext"],
    architectures=["7.0", "8.6+PTX"],
)
CODE = ["sm_70.cubin", "sm_86.cubin", "sm_86.ptx"]
EXPORT = """
import base64, json, shutil, torch, fused_step_C, fused_step_host
assert fused_step_host.blocks_for(1000, 256) == 4
module = base64.b64encode(open(fused_step_C.__file__, "rb").read()).decode()
print(json.dumps({"torch": torch.__version__, "nvcc_in_final_image": shutil.which("nvcc"), "module": module}))
"""
LIST = "base64 -d > /tmp/module.so; cuobjdump --list-elf --list-ptx /tmp/module.so"


def inspect(stack: Stack) -> dict[str, object]:
    sandbox = ["docker", "run", "--rm", "-i", "--network=none", "--read-only", "--tmpfs=/tmp", "--entrypoint="]
    mounts = [f"--volume={folder}:{place}:ro" for place, folder in stack.mounts.items()]
    said = run([*sandbox, *mounts, str(stack.image), *stack.python, "-c", EXPORT], capture_output=True, check=True)
    found: dict[str, object] = json.loads(said.stdout)
    listing = run([*sandbox, IMAGE, "sh", "-c", LIST], input=str(found.pop("module")), capture_output=True, text=True)
    return found | {"image": stack.image, "code": sorted(set(re.findall(r"sm_\d+\.(?:cubin|ptx)", listing.stdout)))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mounted", action="store_true", help="mount the environment, and make no complete image")
    mounted = parser.parse_args().mounted
    client, progress = engine.connect(), Terminal()
    if not engine.inspect_image(client, IMAGE):
        run([bundled("images/debian-nvcc.sh"), IMAGE], check=True)
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as held:
        repository = committed_copy(EXTENSION, Path(folder))
        source = Source(git=repository, commit="HEAD", build=BUILD, modules=["fused_step_C", "fused_step_host"])
        spec = EnvironmentSpec(python="3.9", torch="1.13.1", cuda="11.7", sources={"fused_step": source})
        lock = obtain_lock("cuda-11", spec, None, progress)
        if mounted:
            runner = DockerRunner(client, engine.owner_label(), progress, offline=False)
            stack = held.enter_context(mounted_stack(runner, spec, lock, progress))
        else:
            stack = image_stack(client, lock, progress)
        found = {"seconds": round(time.monotonic() - began)} | inspect(stack)
    print(json.dumps(found, indent=2))
    sys.exit(0 if found["code"] == CODE else 1)


if __name__ == "__main__":
    main()
