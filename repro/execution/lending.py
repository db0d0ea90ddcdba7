"""What trials are lent of the user's project, beyond the files that the run stores, and what they read of it."""

import base64
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from repro.environments.projects.trees import Repository
from repro.errors import BadInput
from repro.execution.data import project_fingerprint
from repro.files import cache_folder
from repro.model.history import HISTORY_LOCK
from repro.model.plan import LENT, LENT_SMALL, Program
from repro.model.run import Trial
from repro.model.sides import GIT_OBJECTS, GIT_TEMPLATE
from repro.privacy.ownership import watched_files
from repro.privacy.secrets import holds_credentials
from repro.progress import Progress

SMALL_BYTES = 2**20
MOST_APART = 200
"""A folder with more to lend than this is mounted as a whole, with its tracked files."""
_NOT_THE_PROJECTS = re.compile(
    r"\.(git|hg|svn|tox|nox|idea|vscode|\w+_cache|ipynb_checkpoints)|__pycache__|node_modules"
)
_OF_A_BUILD = re.compile(r"build|.*\.(py[cdx]?|so|dylib|egg-info|dist-info)")
_MARKS = ({"pyvenv.cfg"}, {"conda-meta"}, {"plan.json", "trials.jsonl"}, {"latest-run"})
"""Of an environment, of a run, and of W&B's earlier runs."""
_BESIDE_RUNS = {"latest", "index.html", "history.json", HISTORY_LOCK}
_REFUSED_WRITE = re.compile(
    r"(?im)^.*(read-?only (file ?system|database)|File \S+ cannot be opened|rmtree on a symbolic link).*$"
)


class _Found(NamedTuple):
    sources: dict[str, Path]
    is_safe: bool = True
    """It holds nothing that a trial must not get."""
    is_apart: bool = True
    """It holds nothing that a trial gets in another way."""


class _Search:
    """Finds the fewest files and folders that hold all there is to lend, and nothing else."""

    def __init__(self, given: set[str], only: list[str] | None, *, with_code: bool) -> None:
        self._only = only
        self._given, self._with_code = given, with_code
        self._repros = {cache_folder().resolve(), Path(tempfile.gettempdir()).resolve()}
        self.credentials: list[str] = []

    def inside(self, path: str, above: tuple[Path, ...]) -> _Found:
        try:
            entries = sorted(os.scandir(above[-1]), key=lambda entry: entry.name)
        except OSError:
            return _Found({}, False)
        names = {entry.name for entry in entries}
        if path and any(mark <= names for mark in _MARKS):
            return _Found({}, False)
        skipped = _BESIDE_RUNS if HISTORY_LOCK in names else ()
        parts = [self._entry(f"{path}/{e.name}".lstrip("/"), e, above) for e in entries if e.name not in skipped]
        sources = {name: place for part in parts for name, place in part.sources.items()}
        is_safe, is_apart = not skipped and all(p.is_safe for p in parts), all(p.is_apart for p in parts)
        is_whole = (
            path and is_safe and (is_apart or len(sources) > MOST_APART if self._only is None else path in self._only)
        )
        return _Found({path: above[-1]} if is_whole else sources, is_safe, is_apart)

    def _entry(self, path: str, entry: os.DirEntry[str], above: tuple[Path, ...]) -> _Found:
        if path in self._given:
            return _Found({}, is_apart=False)
        if _NOT_THE_PROJECTS.fullmatch(entry.name) or (not self._with_code and _OF_A_BUILD.fullmatch(entry.name)):
            return _Found({}, is_safe=entry.name == "__pycache__", is_apart=False)
        place = Path(os.path.realpath(entry)) if entry.is_symlink() else Path(entry)
        if holds_credentials(path, place):
            self.credentials.append(path)
            return _Found({}, False)
        if not os.path.isdir(entry):
            return _Found({path: place} if os.path.isfile(entry) else {})
        if place in self._repros or any(folder.is_relative_to(place) for folder in (*above, Path.home())):
            return _Found({}, False)
        found = self.inside(path, (*above, place))
        return found._replace(is_apart=False) if entry.is_symlink() else found


class Lending:
    def __init__(self, name: str, program: Program, folder: Path, progress: Progress) -> None:
        """`folder` lasts as long as the run."""
        self._name, self._program, self._small, self._progress = name, program, folder / "project", progress
        self._fingerprint = cache(project_fingerprint)
        self._guard = threading.Lock()
        self.own: list[str] = []
        """What trials write to, and so get a copy of."""

    @cached_property
    def _sources(self) -> dict[str, Path]:
        """By their paths in the project."""
        program, project = self._program, self._program.project
        if project is None or project.path is None or not (top := Path(project.path)).is_dir():
            return {}
        has_trees = any(checkout.files for checkout in program.checkouts.values())
        given = {os.path.relpath(name, project.folder) for name in program.files}
        if has_trees and (repository := Repository.around(top)):
            given = set(repository.tracked())
            if any(side.label == "." and side.tree for side in program.checkouts.values()):
                given |= repository.untracked()  # They are the working tree's, and may be what its code has made.
        search = _Search(given, project.only, with_code=not has_trees)
        sources = search.inside("", (top,)).sources
        if search.credentials and project.only is None:
            names = ", ".join(search.credentials[:5])
            self._progress.note(f"{self._name}: trials do not get {names}, which may hold credentials. Use --files.")
        return {path: place for path, place in sources.items() if project.only is None or path in project.only}

    def paths(self) -> list[str]:
        """What there is to lend, by its path in the project."""
        return sorted(self._sources)

    def _among_files(self, path: str) -> str:
        assert self._program.project
        return os.path.normpath(f"{self._program.project.folder}/{path}")

    @cached_property
    def _inputs(self) -> dict[str, Path]:
        return dict(self._mounts()) | self._history()

    def _history(self) -> dict[str, Path]:
        """A replay is someone else's code, and gets none."""
        project, template = self._program.project, self._small.with_name("git")
        if not (project and project.path and project.only is None and Path(project.path, ".git").exists()):
            return {}
        repository = Repository(Path(project.path))
        if not (objects := repository.answer("rev-parse", "--git-path", "objects")):
            return {}
        template.mkdir(parents=True, exist_ok=True)
        template.chmod(0o755)
        for name, text in repository.bare_files().items():
            (template / name).write_bytes(os.fsencode(text))
            (template / name).chmod(0o644)
        return {GIT_TEMPLATE: template, GIT_OBJECTS: (repository.top / objects).resolve()}

    def inputs(self) -> dict[str, Path]:
        """What a worker is given, by name. Small files lie all over a project, so they are gathered in one folder."""
        with self._guard:
            return self._inputs

    def _mounts(self) -> Iterator[tuple[str, Path]]:
        for path, place in self._sources.items():
            if place.is_dir() or place.stat().st_size > SMALL_BYTES:
                yield LENT + self._among_files(path), place
            elif os.access(place, os.R_OK):
                (copy := self._small / self._among_files(path)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(place, copy)
                copy.chmod(0o755 if os.access(place, os.X_OK) else 0o644)
        if self._small.exists():
            for folder, _, _ in os.walk(self._small):
                os.chmod(folder, 0o755)
            yield LENT_SMALL, self._small

    def must_repeat(self, reply: dict[str, Any]) -> bool:
        """Whether the trial was refused a write to something that later trials now get a copy of."""
        links = [path for path in (reply["project"] or {}).get("links", ()) if path not in self.own]
        log = base64.b64decode(reply["log"]).decode(errors="replace") if links else ""
        if not (refusals := " ".join(found[0] for found in _REFUSED_WRITE.finditer(log))):
            return False
        named = [path for path in links if PurePosixPath(path).name in refusals]
        self.own += named or (links[-1:] if reply["status"] else [])
        return bool(named or reply["status"])

    def fields(self, reply: dict[str, Any]) -> dict[str, Any]:
        """Those of `Trial` that say what it read."""
        if not reply["project"] or (project := self._program.project) is None:
            return {}
        read, spare = reply["project"]["read"], set(watched_files(self._program))
        paths = (PurePosixPath(os.path.relpath(name, project.folder)) for name in read if name not in spare)
        sources = {str(one) for path in paths for one in (path, *path.parents)} & self._sources.keys()
        return {
            "opened": sorted(spare.intersection(read)),
            "data": {path: self._fingerprint(self._sources[path]) for path in sorted(sources)},
        }

    def resume_after(self, earlier: Sequence[Trial]) -> None:
        for path, before in {item for trial in earlier for item in trial.data.items()}:
            if path not in self._sources or self._fingerprint(self._sources[path]) != before:
                raise BadInput(f"{path} is not what this run was made with.", "Restore it, or start a new run.")
