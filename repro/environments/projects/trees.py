"""Read a commit or a working tree into memory. Nothing is written to the user's repository."""

import hashlib
import os
import subprocess
from collections.abc import Collection, Container
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from repro.environments.building.checks import log_end
from repro.environments.versions import parse
from repro.errors import BadInput, nearest
from repro.model.base import digest
from repro.model.history import HISTORY_LOCK
from repro.model.sides import Mode

MAX_BYTES = 512 * 2**20
MAX_FILES = 50_000
_MODES: dict[str, Mode] = {"100755": "program", "120000": "link"}
_LEFTOVERS = {"__pycache__", ".pytest_cache", ".benchmarks"}
_BESIDE_RUNS = ("latest", "index.html", "history.json", HISTORY_LOCK)
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


@dataclass(frozen=True)
class Blob:
    content: bytes = field(repr=False)
    mode: Mode = "file"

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


def read_blob(path: Path) -> Blob:
    if path.is_symlink():
        return Blob(os.fsencode(os.readlink(path)), "link")
    return Blob(path.read_bytes(), "program" if path.stat().st_mode & 0o100 else "file")


def check_size(sizes: dict[str, int], what: str, remedy: str) -> None:
    if len(sizes) > MAX_FILES or sum(sizes.values()) > MAX_BYTES:
        limit = f"{MAX_FILES:,} files and {MAX_BYTES >> 20} MiB"
        raise BadInput(
            f"{what} is past the limit of {limit}. Its largest file is {max(sizes, key=sizes.__getitem__)}.", remedy
        )


class Repository:
    def __init__(self, top: Path, *options: str) -> None:
        self.top, self._options = top, options
        self._blobs: dict[tuple[str, str], Blob] = {}

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        top = cls(folder).answer("rev-parse", "--show-toplevel")
        return cls(Path(top)) if top else None

    @classmethod
    def standing_in_for(cls, folder: Path, scratch: Path) -> "Repository":
        """For a folder that is in no repository, so that its .gitignore files still count."""
        cls(scratch).git("init", "--quiet", "--bare", "empty.git")
        return cls(folder, f"--git-dir={scratch / 'empty.git'}", f"--work-tree={folder}")

    def git(self, *arguments: str, given: bytes = b"") -> bytes:
        variables = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
        command = ["git", "--no-optional-locks", *self._options, *arguments]
        done = subprocess.run(command, cwd=self.top, env=variables, input=given, capture_output=True, check=False)
        if done.returncode:
            raise BadInput(f"git cannot read {self.top}: {log_end(done.stderr.decode(errors='replace'))}")
        return done.stdout

    def answer(self, *arguments: str) -> str | None:
        try:
            return os.fsdecode(self.git(*arguments)).rstrip("\n")
        except BadInput:
            return None

    def find_commit(self, revision: str) -> str | None:
        return self.answer("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def commit(self, revision: str) -> str:
        if found := self.find_commit(revision):
            return found
        names = (self.answer("for-each-ref", "--format=%(refname:short)") or "").split()
        shallow = self.answer("rev-parse", "--is-shallow-repository") == "true"
        remedy = "The clone is shallow: fetch that commit first." if shallow else nearest(revision, names)
        raise BadInput(f"{self.top} has no commit, branch or tag '{revision}'.", remedy)

    def version(self, commit: str | None) -> str:
        """The last release that was tagged, for a build that would ask git."""
        release = parse(self.answer("describe", "--tags", "--abbrev=0", commit or "HEAD") or "")
        return release.public if release else "0"

    def at(self, commit: str) -> Files:
        rows = [
            row.split("\t", 1)
            for row in os.fsdecode(self.git("ls-tree", "-rzl", "--full-tree", commit)).split("\0")
            if row
        ]
        entries = {path: about.split() for about, path in rows}
        entries = {path: entries[path] for path in _without_history(entries)}
        blobs = {path: (mode, name) for path, (mode, kind, name, _) in entries.items() if kind == "blob"}
        check_size(
            {path: int(entries[path][3]) for path in blobs}, f"The commit {commit[:10]}", "Use a script instead."
        )
        self._read(sorted(set(blobs.values()) - self._blobs.keys()))
        files = {path: self._blobs[key] for path, key in blobs.items()}
        for path in sorted(entries.keys() - blobs.keys()):
            files |= self._submodule(path, entries[path][2])
        return files

    def _read(self, wanted: list[tuple[str, str]]) -> None:
        names = "".join(f"{name}\n" for _, name in wanted).encode()
        printed, start = self.git("cat-file", "--batch", given=names) if wanted else b"", 0
        for mode, name in wanted:
            body = printed.index(b"\n", start) + 1
            end = body + int(printed[start:body].split()[2])
            self._blobs[mode, name], start = Blob(printed[body:end], _MODES.get(mode, "file")), end + 1

    def _submodule(self, path: str, commit: str) -> Files:
        """One that is not checked out is empty, as it is in the working tree."""
        if not (self.top / path / ".git").exists():
            return {}
        inner = Repository(self.top / path)
        return {f"{path}/{name}": blob for name, blob in inner.at(inner.commit(commit)).items()}

    def working_tree(self) -> Files:
        tracked, untracked = (
            list(filter(None, os.fsdecode(self.git("ls-files", "-z", *flags)).split("\0")))
            for flags in (["--cached"], ["--others", "--exclude-standard"])
        )
        names = _without_history([*tracked, *_without_leftovers(untracked)])
        paths = {name.rstrip("/"): self.top / name for name in names}
        plain = {name: path for name, path in paths.items() if path.is_symlink() or path.is_file()}
        sizes = {name: path.lstat().st_size for name, path in plain.items()}
        check_size(sizes, f"The working tree {self.top}", "List what the program does not need in .gitignore.")
        files = {name: read_blob(path) for name, path in plain.items()}
        for name in sorted(paths.keys() - plain.keys()):
            if (paths[name] / ".git").exists():
                files |= {f"{name}/{path}": blob for path, blob in Repository(paths[name]).working_tree().items()}
        return files


def _without_history(names: Collection[str]) -> list[str]:
    """`git add --all` commits repro's own reports too, and setuptools would take their folder for a package."""
    folders = [name.removesuffix(HISTORY_LOCK) for name in names if f"/{name}".endswith(f"/{HISTORY_LOCK}")]
    beside = {folder + name for folder in folders for name in _BESIDE_RUNS}
    plans = (PurePosixPath(name) for name in names if name.endswith("/plan.json"))
    runs = tuple(f"{plan.parent}/" for plan in plans if f"{plan.parent.parent}/" in folders)
    return [name for name in names if name not in beside and not name.startswith(runs)]


def _without_leftovers(untracked: list[str]) -> list[str]:
    """Earlier runs of repro, virtual environments and caches are no part of a project, even if nothing ignores them."""
    paths = {name: PurePosixPath(name) for name in untracked}
    folders = {path.parent for path in paths.values() if path.name == "pyvenv.cfg" or _is_plan_of_run(path, paths)}
    folders.discard(PurePosixPath())
    marks = [path for path in paths.values() if path.name == HISTORY_LOCK or path.match("reports/latest")]
    beside = {mark.with_name(name) for mark in marks for name in _BESIDE_RUNS}
    return [
        name
        for name, path in paths.items()
        if path not in beside and folders.isdisjoint(path.parents) and _LEFTOVERS.isdisjoint(path.parts)
    ]


def _is_plan_of_run(path: PurePosixPath, untracked: Container[str]) -> bool:
    return path.name == "plan.json" and any(
        str(path.with_name(name)) in untracked for name in ("trials.jsonl", ".busy")
    )
