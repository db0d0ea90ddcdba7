"""Give each trial its own side's files, and make imports find the project there, as after `pip install -e`."""

import collections
import json
import os
import shutil
import sys
from typing import Any, Dict, List, Optional, Tuple

from _repro import patch

FOLDER = "repro-sides"
NOT_BUILT = ("test/", "tests/", "doc/", "docs/", "examples/")
"""Trees that differ only here share a build, so what it holds of these folders may be another tree's."""


class Side:
    def __init__(self, scripts: str, checkout: Dict[str, Any], root: str, work: str) -> None:
        self._scripts, self._work = scripts, work
        with open(os.path.join(scripts, FOLDER, "index.json"), encoding="utf-8") as stream:
            index = json.load(stream)
        self._files = files_of(index["trees"], checkout["files"])
        self._own = files_of(index["trees"], checkout["tree"])
        """The tree that was built, before it was given another side's tests."""
        self.has_own_code = checkout["code"] != "installed"
        self._built: List[Tuple[str, str]] = []
        self._modules: Dict[str, str] = {}
        """The folder of each top-level module that the build installs from the tree."""
        project = "" if checkout["project"] == "." else checkout["project"] + "/"
        if checkout["code"] == "built":
            self._find_modules(os.environ["PYTHONPATH"].split(os.pathsep)[0], project)
        self._roots = sorted(set(self._modules.values()))
        if checkout["code"] == "plain":
            has_src = any(path.startswith(project + "src/") for path in self._files)
            self._roots = [self._inside(project + name) for name in (["src", ""] if has_src else [""])]
        changes = index["patches"].get(checkout["patch"], [])
        self._patch = patch.Patch(checkout["patch"], changes, self._roots, os.path.join(root, "patched"))

    def _inside(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._work, path))

    def _find_modules(self, overlay: str, project: str) -> None:
        """A module's place in the tree is the folder that holds most of its installed files."""
        by_name = collections.defaultdict(list)
        for path in self._files:
            by_name[os.path.basename(path)].append(path)
        for top in os.listdir(overlay):
            module, installed = top.partition(".")[0], _walk(overlay, top)
            votes = collections.Counter(
                path[: -len(name)]
                for name in installed
                for path in by_name[os.path.basename(name)]
                if name.endswith(".py") and path.startswith(project) and ("/" + path).endswith("/" + name)
            )
            if votes and module.isidentifier():
                usual = (project, project + "src/")
                root = max(votes, key=lambda root: (root in usual, votes[root], -len(root)))
                self._modules[module] = self._inside(root)
                added = [name for name in installed if self._is_generated(root + name, project)]
                self._built += [(os.path.join(overlay, name), self._inside(root + name)) for name in added]

    def _is_generated(self, path: str, project: str) -> bool:
        """A build may install the tests too. One that this side no longer has must not come back."""
        return path.endswith(".so") or not (path in self._own or path[len(project) :].startswith(NOT_BUILT))

    def lay_out(self) -> None:
        links = []
        for path, (mode, stored) in self._files.items():
            source, target = os.path.join(self._scripts, stored), self._inside(path)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            if mode == "link":
                links.append((source, target))
            else:
                shutil.copyfile(source, target)
                os.chmod(target, 0o755 if mode == "program" else 0o644)
        for source, target in links:
            with open(source, "rb") as stream:
                os.symlink(os.fsdecode(stream.read()), target)
        for source, target in self._built:
            if source.endswith(".so") or not os.path.lexists(target):
                os.makedirs(os.path.dirname(target), exist_ok=True)
                shutil.copy(source, target)
        self._patch.apply()

    def put_on_path(self, provided: Dict[str, Dict[str, str]]) -> None:
        """`provided` says where each package's modules must come from, and is corrected."""
        folders = [*self._roots, *self._patch.mirrors.values()]
        guest, _, rest = os.environ["PYTHONPATH"].partition(os.pathsep)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [guest, *folders, rest]))
        sys.path[1:1] = folders
        for modules in provided.values():
            for module, folder in modules.items():
                modules[module] = self._modules.get(module) or self._patch.mirrors.get(folder, folder)


def files_of(trees: Dict[str, Any], name: Optional[str]) -> Dict[str, List[str]]:
    files: Dict[str, Any] = {}
    trees = dict(trees)
    while name in trees:
        layer = trees.pop(name)
        files, name = {**layer["files"], **files}, layer["parent"]
    return {path: entry for path, entry in files.items() if entry}


def _walk(folder: str, top: str) -> List[str]:
    paths = [os.path.join(place, name) for place, _, names in os.walk(os.path.join(folder, top)) for name in names]
    return [os.path.relpath(path, folder) for path in paths if not path.endswith(".pyc")] if paths else [top]
