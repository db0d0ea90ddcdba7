"""The files of the user's project that a run does not store: a trial reads them in place, and never writes to them.

Folders are made anew, so that a program can write beside its data. A small file is a copy. A large one is a link to
a read-only mount, and becomes a copy only if the trial has to write to it.
"""

import collections
import contextlib
import os
import shutil
import sys
from typing import Any, Dict, Iterable, List, Optional

from _repro.scratch import copy_earlier

MOST_ENTRIES = 1000
SMALL_BYTES, MOST_SMALL_BYTES = 256 << 10, 8 << 20
MOST_UNPROTECTED_BYTES = 2 << 30
_LONG_AGO = 86400 * 365
_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 1, 32, 1 << 12, 1 << 14, 1 << 19
_LOCKED_FLAGS = {2: 2, 4: 4, 8: 8, 1024: 1024, 2048: 2048, 4096: 1 << 21}
"""From statvfs's flags to mount's. A user namespace may not drop these."""


def _is_read_only(path: str) -> bool:
    return bool(os.statvfs(path).f_flag & os.ST_RDONLY)


def _mount_read_only(paths: List[str]) -> None:
    """For this process and its children alone."""
    import ctypes

    system = ctypes.CDLL(None, use_errno=True)

    def mount(path: str, flags: int) -> None:
        if system.mount(os.fsencode(path), os.fsencode(path), None, ctypes.c_ulong(flags), None):
            raise OSError(ctypes.get_errno(), path)

    user, group = os.geteuid(), os.getegid()
    if system.unshare(_NEW_MOUNTS):
        if system.unshare(_NEW_MOUNTS | _NEW_USER):
            raise OSError(ctypes.get_errno(), "unshare")
        maps = ("setgroups", "deny"), ("uid_map", "{0} {0} 1".format(user)), ("gid_map", "{0} {0} 1".format(group))
        for name, text in maps:
            with open("/proc/self/" + name, "w") as stream:
                stream.write(text)
    mount("/", _RECURSIVE | _SLAVE)
    for path in paths:
        locked = sum(flag for bit, flag in _LOCKED_FLAGS.items() if os.statvfs(path).f_flag & bit)
        mount(path, _BIND | _RECURSIVE)
        mount(path, _REMOUNT | _BIND | _READ_ONLY | locked)


def _protect(paths: List[str]) -> None:
    """A child tries first, since a system may allow the namespace and then nothing in it."""
    if not paths or sys.platform != "linux":
        return
    pid = os.fork()
    if pid == 0:
        try:
            _mount_read_only(paths)
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(pid, 0)[1] == 0:
        _mount_read_only(paths)


class History:
    """The `.git` of a trial: a repository of its own at its side's commit, which reads the user's objects in place."""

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


class Project:
    """Make it before any library starts a thread."""

    def __init__(self, stated: Dict[str, Any], work: str) -> None:
        self._work, self._small = work, stated["small"]
        self._sources: Dict[str, str] = stated["sources"]
        self._spare = stated["spare"]
        self._lent: List[str] = []
        git, folder = stated["git"], os.path.join(os.path.dirname(work), "git")
        self._git = git and (History(git["template"], git["objects"], git["commit"], folder), git["link"])
        places = [*self._sources.values(), *stated["named"]]
        _protect([place for place in places if os.path.exists(place) and not _is_read_only(place)])

    def lay_out(self, own: Iterable[str] = (), hidden: Iterable[str] = ()) -> None:
        """`own` are those that a trial has tried to write to. What the trial's folder already holds stays."""
        self._own, self._lent = set(own), []
        self._entries, self._small_bytes, self._unprotected = MOST_ENTRIES, MOST_SMALL_BYTES, MOST_UNPROTECTED_BYTES
        for folder, _, names in os.walk(self._small) if self._small else ():
            for place in (os.path.join(folder, name) for name in names):
                self._give(os.path.relpath(place, self._small), place, copy_earlier, hidden)
        if self._git:
            self._git[0].lay_out(os.path.join(self._work, self._git[1]))
        waiting = collections.deque(self._sources.items())
        while waiting:
            path, place = waiting.popleft()
            with contextlib.suppress(OSError):  # It is gone, or closed to this user.
                if not os.path.isdir(place):
                    self._give_file(path, place, hidden)
                elif path not in hidden:
                    waiting += ((path + "/" + name, place + "/" + name) for name in self._give_folder(path, place))

    def _give_folder(self, path: str, place: str) -> List[str]:
        """Returns the names that are left to give."""
        names, target = sorted(os.listdir(place)), os.path.join(self._work, path)
        is_too_large = len(names) > self._entries and path not in self._own
        if is_too_large and _is_read_only(place) and not os.path.isdir(target):
            self._give(path, place, os.symlink, ())
            return []
        self._entries -= len(names)
        if os.path.islink(target) or not self._stays_inside(target):
            return []
        os.makedirs(target, exist_ok=True)
        return names

    def _give_file(self, path: str, place: str, hidden: Iterable[str]) -> None:
        size = os.path.getsize(place)
        if not os.path.isfile(place):
            return
        if size <= min(SMALL_BYTES, self._small_bytes):
            self._small_bytes -= size
        elif _is_read_only(place):
            if path not in self._own:
                return self._give(path, place, os.symlink, hidden)
        elif size <= self._unprotected:
            self._unprotected -= size
        else:
            return
        self._give(path, place, copy_earlier, hidden)

    def _stays_inside(self, target: str) -> bool:
        """A commit may have a link where the working tree has a folder."""
        return (os.path.realpath(target) + "/").startswith(os.path.realpath(self._work) + "/")

    def _give(self, path: str, place: str, make: Any, hidden: Iterable[str]) -> None:
        target = os.path.join(self._work, path)
        is_hidden = any((path + "/").startswith(name + "/") for name in hidden)
        if not is_hidden and not os.path.lexists(target) and self._stays_inside(target):
            with contextlib.suppress(FileExistsError, NotADirectoryError):
                os.makedirs(os.path.dirname(target), exist_ok=True)
                make(place, target)
                self._lent.append(path)

    def watch(self) -> None:
        """Reading a file, or following a link, renews an old access time, whichever program does it."""
        self._control = os.path.join(os.path.dirname(self._work), "control")
        os.symlink(".", self._control)
        for path in (self._control, *(os.path.join(self._work, name) for name in self._lent + self._spare)):
            with contextlib.suppress(OSError):
                os.utime(path, ns=(_LONG_AGO * 10**9, os.lstat(path).st_mtime_ns), follow_symlinks=False)

    def used(self) -> Dict[str, List[str]]:
        """What the trial has read, in that order, and which of those are links."""
        keeps_times = os.path.exists(self._control) and os.lstat(self._control).st_atime > _LONG_AGO
        times = {}
        for name in self._lent + self._spare:
            with contextlib.suppress(OSError):
                times[name] = os.lstat(os.path.join(self._work, name)).st_atime
        read = sorted((name for name in times if times[name] > _LONG_AGO or not keeps_times), key=times.__getitem__)
        return {"read": read, "links": [name for name in read if os.path.islink(os.path.join(self._work, name))]}
