"""Read a commit or a working tree into memory. Nothing is written to the user's repository."""

import hashlib
import json
import os
import re
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from repro.environments.projects import git
from repro.environments.store.children import log_end
from repro.errors import BadInput, Unavailable, nearest
from repro.model.base import digest
from repro.model.history import HISTORY_LOCK
from repro.model.sides import Mode
from repro.model.versions import parse

MAX_BYTES = 512 * 2**20
MAX_FILES = 50_000
_MODES: dict[str, Mode] = {"100755": "program", "120000": "link"}
_CREDENTIALS = re.compile(r"(?<=//).*@|[?#].*")
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize (\d{1,20})\n")
_CACHES = {"__pycache__", ".pytest_cache", ".benchmarks"}
_BESIDE_RUNS = ("latest", "index.html", "history.json", HISTORY_LOCK)


@dataclass(frozen=True)
class Blob:
    content: bytes = field(repr=False)
    mode: Mode = "file"
    untracked: bool = field(default=False, compare=False)
    """It lies in a working tree, and git does not track it."""

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def text(self) -> str:
        return self.content.decode("utf-8-sig", errors="replace")


Files = dict[str, Blob]


def tree_hash(files: Files) -> str:
    return digest({path: [blob.mode, blob.sha256] for path, blob in files.items()})


def below(files: Files, folder: str) -> Files:
    prefix = "" if folder == "." else f"{folder}/"
    return {path.removeprefix(prefix): blob for path, blob in files.items() if path.startswith(prefix)}


def read_blob(path: Path, *, untracked: bool = False) -> Blob:
    if path.is_symlink():
        return Blob(os.fsencode(os.readlink(path)), "link", untracked)
    return Blob(path.read_bytes(), "program" if path.stat().st_mode & 0o100 else "file", untracked)


class Limit:
    """Counts files before they are read, and stops at the first that is too much."""

    def __init__(self, what: str, remedy: str, files: float = MAX_FILES) -> None:
        self._what, self._remedy, self._most_files = what, remedy, files
        self._files, self._bytes, self._largest = 0, 0, (0, "")

    def count(self, path: str, size: int) -> None:
        self._files, self._bytes, self._largest = self._files + 1, self._bytes + size, max(self._largest, (size, path))
        if self._files > self._most_files:
            raise BadInput(f"{self._what} is past the limit of {MAX_FILES:,} files, at {path}.", self._remedy)
        if self._bytes > MAX_BYTES:
            largest = f"Its largest file is {self._largest[1]}."
            raise BadInput(f"{self._what} is past the limit of {MAX_BYTES >> 20} MiB. {largest}", self._remedy)


class _Entry(NamedTuple):
    path: str
    size: int
    repository: "Repository"
    key: tuple[str, str]
    """Its mode and its object's name."""


class Repository:
    def __init__(self, top: Path, *options: str, address: str | None = None) -> None:
        """`address` is given for a mirror, which has no working tree."""
        self.top, self._options, self._address = top, options, address
        self._blobs: dict[tuple[str, str], Blob] = {}
        self._held = Limit("What the commits hold together", "Narrow the range.", files=float("inf"))
        self._lfs_room = MAX_BYTES * 3 // 4

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        top = cls(folder).answer("rev-parse", "--show-toplevel")
        return cls(Path(top)) if top else None

    @classmethod
    def standing_in_for(cls, folder: Path, scratch: Path) -> "Repository":
        """For a folder that is in no repository, so that its .gitignore files still count."""
        cls(scratch).git("init", "--quiet", "--bare", "empty.git")
        return cls(folder, f"--git-dir={scratch / 'empty.git'}", f"--work-tree={folder}")

    @classmethod
    def mirroring(cls, address: str, commit: str = "HEAD") -> "Repository":
        git.resolve_commit(address, commit)
        return cls(git.cached(address), "--git-dir=.", address=address)

    def git(self, *arguments: str, given: bytes = b"") -> bytes:
        command = ["git", "--no-optional-locks", *self._options, *arguments]
        done = subprocess.run(command, cwd=self.top, env=git.variables(), input=given, capture_output=True, check=False)
        if done.returncode:
            raise BadInput(f"git cannot read {self.top}: {log_end(done.stderr.decode(errors='replace'))}")
        return done.stdout

    def answer(self, *arguments: str) -> str | None:
        try:
            return os.fsdecode(self.git(*arguments)).rstrip("\n")
        except BadInput:
            return None

    def _rows(self, *arguments: str) -> list[str]:
        return list(filter(None, os.fsdecode(self.git(*arguments)).split("\0")))

    @cached_property
    def _is_shallow(self) -> bool:
        return self.answer("rev-parse", "--is-shallow-repository") == "true"

    @cached_property
    def _origin(self) -> str:
        return self._address or self.answer("remote", "get-url", "origin") or str(self.top)

    def find_commit(self, revision: str) -> str | None:
        return self.answer("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def commit(self, revision: str) -> str:
        if found := self.find_commit(revision):
            return found
        names = (self.answer("for-each-ref", "--format=%(refname:short)") or "").split()
        remedy = "The clone is shallow: fetch that commit first." if self._is_shallow else nearest(revision, names)
        raise BadInput(f"{self.top} has no commit, branch or tag '{revision}'.", remedy)

    def version(self, commit: str | None) -> str:
        """The last release that was tagged, for a build that would ask git. A shallow clone's origin has its tags."""
        tag = self.answer("describe", "--tags", "--abbrev=0", commit or "HEAD")
        if tag is None and self._is_shallow and (whole := self._whole_history):
            ancestors = (self.answer("rev-list", "--first-parent", commit or "HEAD") or "").split()
            if pushed := next(filter(whole.find_commit, ancestors), None):
                tag = whole.answer("describe", "--tags", "--abbrev=0", pushed)
        release = parse(tag or "")
        return release.public if release else "0"

    @cached_property
    def _whole_history(self) -> "Repository | None":
        with suppress(Unavailable):
            return Repository.mirroring(self._origin)
        return None

    def bare_files(self) -> dict[str, str]:
        """Those of a `.git` with these branches and tags, and with none of the settings, which may hold credentials."""
        branch, commit = self.answer("symbolic-ref", "--quiet", "HEAD"), self.find_commit("HEAD") or ""
        config = "[core]\nbare = false\n[user]\nname = repro\nemail = repro@localhost\n"
        if len(commit) == 64:
            config += "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
        if origin := self.answer("config", "--get", "remote.origin.url"):
            config += f'[remote "origin"]\nurl = {json.dumps(_CREDENTIALS.sub("", origin), ensure_ascii=False)}\n'
        kinds = ("refs/heads", "refs/tags", "refs/remotes")
        refs = self.answer("for-each-ref", "--format=%(objectname) %(refname)", *kinds)
        files = {"HEAD": f"ref: {branch}\n" if branch else f"{commit}\n", "config": config}
        if self._is_shallow:
            files["shallow"] = (self._shared / "shallow").read_text()
        return files | ({"packed-refs": f"{refs}\n"} if refs else {})

    def at(self, commit: str) -> Files:
        limit, entries = Limit(f"The commit {commit[:10]}", "Use a script instead."), []
        for entry in self._entries(commit, ""):
            limit.count(entry.path, entry.size)
            entries.append(entry)
        unread = {entry.key: entry for entry in entries if entry.key not in self._blobs}
        for entry in unread.values():
            self._held.count(entry.path, entry.size)
        for repository in {entry.repository for entry in unread.values()}:
            self._blobs |= repository._read([key for key, entry in unread.items() if entry.repository is repository])
        return {entry.path: self._blobs[entry.key] for entry in entries}

    def _entries(self, commit: str, prefix: str, depth: int = 0) -> Iterator[_Entry]:
        rows = (row.split("\t", 1) for row in self._rows("ls-tree", "-rzl", "--full-tree", commit))
        listed = {path: about.split() for about, path in rows}
        for path in _without_leftovers(listed, ()):
            mode, kind, name, size = listed[path]
            if kind == "blob":
                yield _Entry(prefix + path, int(size), self, (mode, name))
            elif depth < git.DEEPEST_SUBMODULE and (inner := self._submodule(commit, path, name)):
                yield from inner._entries(name, f"{prefix}{path}/", depth + 1)

    def _read(self, wanted: list[tuple[str, str]]) -> Iterator[tuple[tuple[str, str], Blob]]:
        printed, start = self.git("cat-file", "--batch", given="".join(f"{name}\n" for _, name in wanted).encode()), 0
        for mode, name in wanted:
            body = printed.index(b"\n", start) + 1
            end = body + int(printed[start:body].split()[2])
            yield (mode, name), Blob(self._checked_out(printed[body:end]), _MODES.get(mode, "file"))
            start = end + 1

    def _checked_out(self, content: bytes) -> bytes:
        """For a pointer of Git LFS, the file that a working tree has, if it has been fetched and a run can keep it."""
        if (pointer := _LFS_POINTER.fullmatch(content)) and int(pointer[2]) <= self._lfs_room:
            name = pointer[1].decode()
            with suppress(OSError):
                content = (self._shared / "lfs/objects" / name[:2] / name[2:4] / name).read_bytes()
                self._lfs_room -= len(content)
        return content

    @cached_property
    def _shared(self) -> Path:
        """The `.git` folder that all its working trees have in common."""
        return self.top / (self.answer("rev-parse", "--git-common-dir") or ".git")

    def _submodule(self, commit: str, path: str, pinned: str) -> "Repository | None":
        """Where `pinned` can be read. A submodule that the user has and does not check out is empty in every commit."""
        inner = Repository(self.top / path) if not self._address and (self.top / path / ".git").exists() else None
        if inner and inner.find_commit(pinned):
            return inner
        if not (inner or self._address) and self.answer("rev-parse", "--verify", "--quiet", f":0:{path}"):
            return None
        listing = self.answer(*git.LIST_SETTINGS, f"{commit}:.gitmodules") or ""
        address = inner._origin if inner else git.submodule_addresses(self._origin, listing).get(path)
        if address is None or not (inner or git.may_refer(self._origin, address)):
            return None
        try:
            return Repository.mirroring(address, pinned)
        except Unavailable as error:
            reason = f"The submodule {path} of {commit[:10]} is at {pinned[:10]}, which is not here. {error.reason}"
            raise BadInput(reason, "Fetch the submodule's whole history.") from error

    def tracked(self) -> list[str]:
        """Where git refuses to read the repository, nothing is known to be tracked."""
        listed = self.answer("ls-files", "-z", "--cached", "--recurse-submodules") or ""
        return _without_leftovers(list(filter(None, listed.split("\0"))), ())

    def untracked(self) -> set[str]:
        """Without those that git ignores."""
        return set(self._rows("ls-files", "-z", "--others", "--exclude-standard"))

    def working_tree(self) -> Files:
        limit = Limit(f"The working tree {self.top}", "List what the program does not need in .gitignore.")
        found = {}
        for name, is_untracked in self._working_files("", tracked=True):
            limit.count(name, (self.top / name).lstat().st_size)
            found[name] = is_untracked
        return {name: read_blob(self.top / name, untracked=is_untracked) for name, is_untracked in found.items()}

    def _working_files(self, prefix: str, *, tracked: bool) -> Iterator[tuple[str, bool]]:
        """Each path, and whether it is untracked. So is all of a repository that merely lies in this one."""
        untracked = self.untracked()
        for name in _without_leftovers(sorted({*self._rows("ls-files", "-z", "--cached"), *untracked}), untracked):
            path, is_tracked = self.top / name, tracked and name not in untracked
            if path.is_symlink() or path.is_file():
                yield prefix + name, not is_tracked
            elif (path / ".git").exists():
                yield from Repository(path)._working_files(f"{prefix}{name.rstrip('/')}/", tracked=is_tracked)


def _without_leftovers(names: Collection[str], untracked: Collection[str]) -> list[str]:
    """Runs of repro, virtual environments and caches are no part of a project, even if nothing ignores them.

    `git add --all` commits repro's reports too, and setuptools would take their folder for a package.
    """
    marks = [PurePosixPath(name) for name in names if name.endswith((HISTORY_LOCK, "latest", "plan.json", ".cfg"))]
    loose = [path for path in marks if str(path) in untracked]
    reports = {path.parent for path in marks if path.name == HISTORY_LOCK}
    reports |= {path.parent for path in loose if path.match("reports/latest")}
    folders = {path.parent for path in marks if path.name == "plan.json" and path.parent.parent in reports}
    for path in loose:
        has_trials = any(str(path.with_name(name)) in untracked for name in ("trials.jsonl", ".busy"))
        if path.name == "pyvenv.cfg" or (path.name == "plan.json" and has_trials):
            folders.add(path.parent)
    inside = tuple(f"{folder}/" for folder in folders)
    beside = {str(folder / name) for folder in reports for name in _BESIDE_RUNS}
    return [
        name
        for name in names
        if not (name in beside or name.startswith(inside) or (name in untracked and _CACHES & set(name.split("/"))))
    ]
