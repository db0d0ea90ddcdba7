"""Build the shipped CUDA image, compile a CUDA extension into an image on top of it, and import it there.

    python bench/cuda_image.py

It needs Docker, about 25 GiB of disk and no GPU. Stages that the engine already holds are not built again.
"""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from repro.bundled import bundled
from repro.environments.building.images import image_stack
from repro.environments.locking.locks import hold_still, read_lock
from repro.environments.store import engine
from repro.model.environment import Build, Source
from repro.terminal import Terminal

EXTENSION = Path(__file__).resolve().parents[1] / "tests/fixtures/cuda_extension"
BUILD = Build(args=["--config-settings=--build-option=--cuda_ext"], architectures=["8.6", "9.0+PTX"])
INSPECT = """
import json, os, re, subprocess, torch, demanding_C
listing = subprocess.check_output(["cuobjdump", "--list-elf", "--list-ptx", demanding_C.__file__], text=True)
print(json.dumps({
    "torch": torch.__version__,
    "cuda": torch.version.cuda,
    "module": demanding_C.__file__,
    "code": sorted(set(re.findall(r"sm_\\d+\\.(?:cubin|ptx)", listing))),
    "toolchain_in_image": os.path.exists("/opt/toolchain"),
}))
"""


def committed_copy(source: Path, folder: Path) -> str:
    shutil.copytree(source, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    git = ["git", "-C", str(folder), "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add the extension"]):
        subprocess.run([*git, *arguments], check=True)
    return str(folder)


def make_repository(folder: Path) -> Source:
    return Source(git=committed_copy(EXTENSION, folder), commit="HEAD", build=BUILD, modules=["demanding_C"])


def main() -> None:
    client, progress = engine.connect(), Terminal()
    shipped = read_lock(next(bundled("images").glob("cuda-*.lock.json")))
    started = time.monotonic()
    image_stack(client, shipped, progress)
    image_built = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        spec = shipped.spec.model_copy(update={"sources": {"demanding": make_repository(Path(folder))}})
        stack = image_stack(client, hold_still(spec, shipped, progress), progress)
    seconds = {
        "image_seconds": round(image_built - started),
        "extension_seconds": round(time.monotonic() - image_built),
    }
    said = client.containers.run(
        stack.image,
        entrypoint=[*stack.python, "-c", INSPECT],
        network_mode="none",
        read_only=True,
        tmpfs={"/tmp": ""},
        remove=True,
    )
    size = {"image_bytes": client.api.inspect_image(stack.image)["Size"]}
    print(json.dumps(seconds | size | json.loads(said), indent=2))


if __name__ == "__main__":
    main()
