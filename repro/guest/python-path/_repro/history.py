"""The `.git` of a trial: a repository of its own at its side's commit, which reads the user's objects in place."""

import contextlib
import os
import shutil
from typing import Optional


class History:
    def __init__(self, template: str, objects: str, commit: Optional[str], folder: str) -> None:
        """`folder` lies outside the trial's files, so that what git writes there is no result."""
        self._template, self._objects, self._commit, self._folder = template, objects, commit, folder
        self._index: Optional[bytes] = None

    def lay_out(self, link: str) -> None:
        if os.path.lexists(link) or not os.path.isdir(os.path.dirname(link)):
            return
        shutil.copytree(self._template, self._folder)
        os.makedirs(os.path.join(self._folder, "refs", "heads"))
        os.makedirs(os.path.join(self._folder, "objects", "info"))
        self._write("objects/info/alternates", os.fsencode(self._objects) + b"\n")
        if self._commit:
            self._write("HEAD", self._commit.encode() + b"\n")
        if self._index is None:
            self._index = self._read_tree()
        elif self._index:
            self._write("index", self._index)
        os.symlink(self._folder, link)

    def _write(self, name: str, content: bytes) -> None:
        with open(os.path.join(self._folder, name), "wb") as stream:
            stream.write(content)

    def _read_tree(self) -> bytes:
        """Without git, nothing needs an index."""
        git = shutil.which("git")
        if git:
            os.spawnve(os.P_WAIT, git, ["git", "read-tree", "--quiet", "HEAD"], {"GIT_DIR": self._folder})
        with contextlib.suppress(OSError), open(os.path.join(self._folder, "index"), "rb") as stream:
            return stream.read()
        return b""
