"""A trial's own folders. Each trial gets the same paths, emptied."""

import base64
import contextlib
import json
import os
import shutil
import stat
from typing import Any, Dict, List, Optional, Tuple

import repro_probe

MAX_ARTIFACT_BYTES = 64 << 20
MAX_ARTIFACTS = 200
FULL_BELOW_BYTES = 1 << 20
_CACHES = {
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "TRITON_CACHE_DIR": "triton",
    "TORCH_EXTENSIONS_DIR": "extensions",
    "CUDA_CACHE_PATH": "cuda",
    "PYTORCH_KERNEL_CACHE_PATH": "kernels",
}


def remove(path: str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        with contextlib.suppress(OSError):
            os.unlink(path)
        return
    shutil.rmtree(path, ignore_errors=True)
    if os.path.exists(path):
        with contextlib.suppress(OSError):
            os.chmod(path, 0o700)
            for name in os.listdir(path):
                remove(os.path.join(path, name))
            os.rmdir(path)


class Scratch:
    def __init__(self, root: str, scripts: str, shared_cache: Optional[str], also_empty: List[str]) -> None:
        self.root = root
        self.work, self.artifacts, self._probes, self._tmp, self.home = (
            os.path.join(root, name) for name in ("work", "artifacts", "probes", "tmp", "home")
        )
        self._scripts = scripts
        self._also_empty = also_empty
        self._disks = [shared_cache, root] if shared_cache else [root]
        cache = shared_cache or os.path.join(root, "cache")
        self._caches = {variable: os.path.join(cache, name) for variable, name in _CACHES.items()}

    def variables(self) -> Dict[str, str]:
        return {
            "REPRO_ARTIFACTS": self.artifacts,
            "TMPDIR": self._tmp,
            repro_probe.FOLDER: self._probes,
            **self._caches,
        }

    def reset(self) -> None:
        for folder in filter(os.path.isdir, [*self._also_empty, self.root]):
            for name in os.listdir(folder):
                remove(os.path.join(folder, name))
        for folder in (self.artifacts, self._probes, self._tmp, self.home, *self._caches.values()):
            os.makedirs(folder, exist_ok=True)
        if os.path.isdir(self._scripts):
            shutil.copytree(self._scripts, self.work, copy_function=shutil.copy)
        else:
            os.mkdir(self.work)

    def full_disk(self) -> Optional[str]:
        """The folder that a trial could not have written to, if there is one."""
        for folder in self._disks:
            with contextlib.suppress(OSError):
                usage = shutil.disk_usage(folder)
                if usage.total and usage.free < FULL_BELOW_BYTES:
                    return folder
        return None

    def probes(self) -> Dict[str, Any]:
        found = {}
        for name in sorted(os.listdir(self._probes))[:1000] if os.path.isdir(self._probes) else []:
            with contextlib.suppress(OSError, ValueError):
                found[name] = json.loads(_read_plain(os.path.join(self._probes, name), 1 << 20).decode())
        return found

    def collect_artifacts(self) -> Tuple[Dict[str, str], List[str]]:
        kept: Dict[str, str] = {}
        left_out, room = [], MAX_ARTIFACT_BYTES
        for folder, _, names in sorted(os.walk(self.artifacts)):
            for path in (os.path.join(folder, name) for name in sorted(names)):
                name = os.fsencode(os.path.relpath(path, self.artifacts)).decode("utf-8", "replace")
                try:
                    content = _read_plain(path, room if len(kept) < MAX_ARTIFACTS else -1)
                except OSError:
                    left_out.append(name)
                    continue
                kept[name], room = base64.b64encode(content).decode(), room - len(content)
        limit = "Only {} plain files and {} MiB of artifacts are kept".format(MAX_ARTIFACTS, MAX_ARTIFACT_BYTES >> 20)
        return kept, ["{}; left out: {}.".format(limit, ", ".join(left_out[:5]))] if left_out else []


def _read_plain(path: str, most: int) -> bytes:
    status = os.lstat(path)
    if not stat.S_ISREG(status.st_mode) or status.st_size > most:
        raise OSError(path)
    with open(path, "rb") as stream:
        return stream.read()
