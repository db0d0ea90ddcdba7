"""A trial's own folders. Each trial gets the same paths, emptied."""

import ast
import binascii
import contextlib
import os
import shutil
import stat
from typing import Any, Dict, List, Optional, Tuple

from _repro import notes, probe, side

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
_STAND_IN = """#!/bin/sh
[ "$1" = -Wl,-t ] || echo "{'called': '${0##*/}'}" >> "${0%/*}/../probes/notes"
echo "${0##*/}: not found" >&2
exit 127
"""
"""ctypes.util.find_library passes -Wl,-t, and does without a compiler."""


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
        self.scripts = scripts
        self.hidden: List[str] = []
        """Those of the scenario's files that trials do not get."""
        self.programs = os.path.join(root, "programs")
        self.stand_ins: List[str] = []
        """The programs that can be added to the environment. Where one is missing, a call of it is noted."""
        self.side: Optional[side.Side] = None
        self._also_empty = also_empty
        self._disks = [shared_cache, root] if shared_cache else [root]
        cache = shared_cache or os.path.join(root, "cache")
        self._caches = {variable: os.path.join(cache, name) for variable, name in _CACHES.items()}
        self._made: Dict[str, int] = {}
        """The mode of each folder that every trial has. To empty one is quicker than to make it anew."""

    def variables(self) -> Dict[str, str]:
        return {
            "REPRO_ARTIFACTS": self.artifacts,
            "TMPDIR": self._tmp,
            probe.FOLDER: self._probes,
            probe.WORK: self.work,
            **self._caches,
        }

    def reset(self) -> None:
        for folder in filter(os.path.isdir, [*self._also_empty, self.root]):
            self._empty(folder)
        for folder in (self.artifacts, self._probes, self._tmp, self.home, *self._caches.values()):
            os.makedirs(folder, exist_ok=True)
            for made in (folder, os.path.dirname(folder)):
                self._made.setdefault(made, os.lstat(made).st_mode)
        if self.stand_ins:
            self._place_stand_ins()
        if os.path.isdir(self.scripts):
            shutil.copytree(self.scripts, self.work, copy_function=copy_earlier, ignore=self._not_copied)
            if self.side:
                self.side.lay_out()
            for name in self.hidden:
                remove(os.path.join(self.work, name))
        else:
            os.mkdir(self.work)

    def _empty(self, folder: str) -> None:
        for path in (os.path.join(folder, name) for name in os.listdir(folder)):
            if path in self._made and os.lstat(path).st_mode == self._made[path]:
                self._empty(path)
            else:
                remove(path)

    def _place_stand_ins(self) -> None:
        first, *others = (os.path.join(self.programs, name) for name in self.stand_ins)
        os.mkdir(self.programs)
        with open(first, "w") as script:
            script.write(_STAND_IN)
        os.chmod(first, 0o755)
        for path in others:
            os.symlink(first, path)

    def _not_copied(self, folder: str, names: List[str]) -> List[str]:
        return [side.FOLDER] if folder == self.scripts else []

    def full_disk(self) -> Optional[str]:
        """The folder that a trial could not have written to, if there is one."""
        for folder in self._disks:
            with contextlib.suppress(OSError):
                usage = shutil.disk_usage(folder)
                if usage.total and usage.free < FULL_BELOW_BYTES:
                    return folder
        return None

    def probes(self) -> Dict[str, Any]:
        """What each Python process said of itself, by its id."""
        names = sorted(filter(str.isdigit, os.listdir(self._probes))) if os.path.isdir(self._probes) else []
        return {name: facts for name in names[:1000] for facts in self._records(name)}

    def bytes_of_probes(self) -> int:
        return sum(size for size, _ in self.files(self._probes).values())

    def notes(self) -> List[Dict[str, Any]]:
        return self._records(notes.NOTES)

    def stacks(self) -> bytes:
        return self.probe_file(notes.STACKS)

    def _records(self, name: str) -> List[Dict[str, Any]]:
        records = []
        for line in list(dict.fromkeys(self.probe_file(name).splitlines()))[:1000]:
            with contextlib.suppress(ValueError, SyntaxError):
                records.append(dict(ast.literal_eval(line.decode())))
        return records

    def probe_file(self, name: str) -> bytes:
        try:
            return read_plain(os.path.join(self._probes, name), 16 << 20)
        except OSError:
            return b""

    def written(self, before: Dict[str, Tuple[int, int]], said: str) -> List[str]:
        """The files that may hold results. Libraries write temporary ones too, so only those count that it named."""
        tops = {path: os.path.relpath(path, self._tmp).split("/")[0] for path in self.files(self._tmp)}
        named = [path for path, top in tops.items() if os.path.join(self._tmp, top) in said]
        own = [path for path, status in self.files(self.work).items() if before.get(path) != status]
        return sorted(own) + sorted(self.files(self.artifacts)) + sorted(named)

    @staticmethod
    def files(top: str) -> Dict[str, Tuple[int, int]]:
        """The size and time of each plain file in a folder."""
        found = {}
        for folder, folders, names in os.walk(top):
            folders[:] = set(folders) - {"__pycache__"}
            for path in (os.path.join(folder, name) for name in names):
                with contextlib.suppress(OSError):
                    status = os.lstat(path)
                    if stat.S_ISREG(status.st_mode):
                        found[path] = (status.st_size, status.st_mtime_ns)
        return found

    def collect_artifacts(self) -> Tuple[Dict[str, str], List[str]]:
        kept: Dict[str, str] = {}
        left_out, room = [], MAX_ARTIFACT_BYTES
        for folder, _, names in sorted(os.walk(self.artifacts)):
            for path in (os.path.join(folder, name) for name in sorted(names)):
                name = os.fsencode(os.path.relpath(path, self.artifacts)).decode("utf-8", "replace")
                try:
                    content = read_plain(path, room if len(kept) < MAX_ARTIFACTS else -1)
                except OSError:
                    left_out.append(name)
                    continue
                kept[name], room = encoded(content), room - len(content)
        limit = "Only {} plain files and {} MiB of artifacts are kept".format(MAX_ARTIFACTS, MAX_ARTIFACT_BYTES >> 20)
        return kept, ["{}; left out: {}.".format(limit, ", ".join(left_out[:5]))] if left_out else []


def copy_earlier(source: str, target: str) -> None:
    """With an earlier time, so that a file which the trial rewrites at once is seen to have changed."""
    shutil.copy(source, target)
    written = os.stat(target).st_mtime - 1
    os.utime(target, (written, written))


def encoded(content: bytes) -> str:
    return binascii.b2a_base64(content, newline=False).decode()


def read_plain(path: str, most: int) -> bytes:
    status = os.lstat(path)
    if not stat.S_ISREG(status.st_mode) or status.st_size > most:
        raise OSError(path)
    with open(path, "rb") as stream:
        return stream.read()
