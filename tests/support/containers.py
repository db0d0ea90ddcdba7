"""Projects that run in a container, and an ordinary user for tests that run as root."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from repro.environments.locking.locks import lock_text
from repro.environments.store import downloads
from repro.files import write_whole
from repro.progress import SILENT
from tests.support.environments import TINY, tiny_lock
from tests.support.project import ROOT, Project

SANDBOXES = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("docker", "apptainer")]
USER = 4321


def contained(folder, script, **scenario):
    project = Project(folder, script, environment=TINY.pins(), **scenario)
    write_whole(folder / "images/here.lock.json", lock_text(tiny_lock()))
    return project


@contextlib.contextmanager
def as_ordinary_user():
    """A folder, and a function that makes a project in it run as a user who has no rights and a cache of their own."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        packages = [*tiny_lock().conda, *tiny_lock().system]
        downloads.fetch(packages, SILENT, offline=False)
        (folder / "cache/downloads").mkdir(parents=True)
        for package in packages:
            shutil.copy(downloads.download_path(package.sha256), folder / "cache/downloads")

        def prepare(project):
            subprocess.run(["chown", "-R", f"{USER}:{USER}", folder], check=True)
            project.env |= {"REPRO_CACHE": str(folder / "cache"), "HOME": str(folder), "USER": "ordinary"}
            become = f'exec setpriv --reuid={USER} --regid={USER} --clear-groups "$@"'
            project.launcher = ["unshare", "--mount", "sh", "-ec", "\n".join([*_own_view(folder), become]), "sh"]

        yield folder, prepare


def _own_view(folder):
    """Commands for a private mount namespace: the user has an entry, and can reach a checkout that is under /root."""
    write_whole(folder / "passwd", f"ordinary:x:{USER}:{USER}::{folder}:/bin/sh\n")
    write_whole(folder / "group", f"ordinary:x:{USER}:\n")
    yield from (shlex.join(["mount", "--bind", str(folder / name), f"/etc/{name}"]) for name in ("passwd", "group"))
    needed = [ROOT, sys.prefix, sys.base_prefix, os.path.realpath(shutil.which("apptainer"))]
    closed = {path for place in needed for path in (Path(place), *Path(place).parents) if not path.stat().st_mode & 1}
    for path in sorted(closed):
        top = tempfile.mkdtemp(dir=folder)
        os.chmod(top, 0o755)
        yield shlex.join(["mount", "-t", "overlay", "open", "-o", f"lowerdir={top}:{path}", str(path)])
