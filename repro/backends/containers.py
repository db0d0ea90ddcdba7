"""What a worker's container holds, whichever program runs it."""

import shutil
import tempfile
from pathlib import Path

from repro.backends.base import PYTHON_PATH, PYTHON_SETTINGS, WORKER, Launch, Places
from repro.environments.building.containers import Container
from repro.environments.store import cache
from repro.files import cache_folder, sha256_of
from repro.model.base import digest

DEFAULT_MEMORY_SHARE = 0.8
BASE_VARIABLES = {"USER": "repro", "HOME": "/tmp", "LANG": "C.UTF-8"}
_GUEST, _SCRIPTS, _CACHE = "/repro/guest", "/repro/scripts", "/repro/cache"
WORKER_ARGUMENTS = [f"{_GUEST}/{WORKER}"]


def places_for(launch: Launch) -> Places:
    return Places(
        scratch="/tmp/trial",
        scripts=_SCRIPTS,
        # A file keeps its name, since programs go by its ending.
        data={
            name: f"/data/{name}" + (f"/{path.name}" if path.is_file() else "") for name, path in launch.data.items()
        },
        shared_cache=_CACHE if launch.shared_cache else None,
        also_empty=("/tmp", "/dev/shm"),
    )


def worker_container(launch: Launch, guest: Path) -> Container:
    stack, places = launch.stack, places_for(launch)
    assert stack.image, "a container backend builds stacks that have an image"
    data = {places.data[name]: path for name, path in launch.data.items()}
    # WSL 2 and Apptainer give a container every card, whichever were asked for.
    cards = {"CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in launch.gpus)}
    return Container(
        image=stack.image,
        python=stack.python,
        mounts=stack.mounts | {_GUEST: guest, _SCRIPTS: launch.scripts} | data,
        writable={_CACHE: launch.shared_cache} if launch.shared_cache else {},
        env=cards | PYTHON_SETTINGS | stack.env | launch.env,
    )


def memory_limit(launch: Launch, machine_memory: int) -> int:
    most = int(machine_memory * DEFAULT_MEMORY_SHARE)
    return min(launch.limits.memory or most, most)


def readable_guest() -> Path:
    """A copy of the worker that any user can read, whatever umask the package was installed with."""
    files = sorted(PYTHON_PATH.rglob("*.py"))
    folder = cache_folder() / "guest" / digest([sha256_of(path) for path in files])[:16]
    if not folder.is_dir():
        cache.writable("guest")
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        for path in files:
            copy = draft / path.relative_to(PYTHON_PATH)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.parent.chmod(0o755)
            Path(shutil.copyfile(path, copy)).chmod(0o644)
        try:
            draft.rename(folder)
        except OSError:  # Another run was first.
            shutil.rmtree(draft)
    return folder
