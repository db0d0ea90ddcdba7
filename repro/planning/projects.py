"""The project that a command is typed in. Its tracked files go with the run, and trials are lent all the others."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from repro.environments.projects.trees import Repository
from repro.files import sha256_of
from repro.model.plan import Program, Project
from repro.planning.commands import named_path
from repro.privacy.secrets import names_credentials

LARGEST_FILE, MOST_BYTES, MOST_FILES = 2**20, 16 * 2**20, 1000
"""Of those that are stored only because they are tracked. The rest are lent."""
_MARKS = ("pyproject.toml", "setup.py", "requirements*.txt", "environment.y*ml", "*.lock", ".gitignore")
_TEST = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py")
"""A run's folder often lies in the checkout, where pytest would collect copies of these."""


def project_around(folder: Path) -> Path | None:
    """Its git repository, or else the folder itself if that states requirements. A home folder is no project."""
    repository = (
        Repository.around(folder) if any((one / ".git").exists() for one in (folder, *folder.parents)) else None
    )
    tops = [repository.top] if repository else []
    tops += [folder] if any(any(folder.glob(mark)) for mark in _MARKS) else []
    return next((top for top in tops if not Path.home().resolve().is_relative_to(top)), None)


def in_project(program: Program, root: Path, top: Path) -> tuple[Program, Path]:
    """The program among the files of the project at `top`, and the folder that holds them all."""
    root = root.resolve()
    if not (workdir := root / program.workdir).is_relative_to(top):
        return program, root
    wider = Path(os.path.commonpath([root, top]))

    def name_of(path: Path) -> str:
        return path.relative_to(wider).as_posix()

    files = {name_of(root / name): sha256 for name, sha256 in program.files.items()}
    data = [Path(one.path).resolve() for one in program.data.values()]
    spare = {name_of(path): sha256_of(path) for path in _tracked(top, workdir, data) if name_of(path) not in files}
    changes = {
        "files": dict(sorted((files | spare).items())),
        "private": [name_of(root / name) for name in program.private or []],
        "workdir": name_of(workdir),
        "command": program.command and [program.command[0], *(_relative(w, top, workdir) for w in program.command[1:])],
        "project": Project(path=str(top), folder=name_of(top), spare=sorted(spare)),
    }
    return program.model_copy(update=changes), wider


def with_trees(program: Program, top: Path) -> Program:
    """Sides that are trees of this project are lent what git does not track."""
    repository, sides = Repository(top), program.checkouts.values()
    is_this = any(side.label == "." or (side.commit and repository.find_commit(side.commit)) for side in sides)
    return program.model_copy(update={"project": Project(path=str(top))}) if is_this else program


def _tracked(top: Path, workdir: Path, data: list[Path]) -> Iterator[Path]:
    """Within the limits, and those nearest to the working folder first."""
    paths = [top / name for name in Repository(top).tracked()] if (top / ".git").exists() else []
    paths.sort(key=lambda path: (not path.is_relative_to(workdir), len(path.parts)))
    files, room = MOST_FILES, MOST_BYTES
    for path in paths:
        if not files or _TEST.fullmatch(path.name) or names_credentials(path.relative_to(top).as_posix()):
            continue
        is_plain = path.is_file() and path.resolve() == path and os.access(path, os.R_OK)
        fits = is_plain and path.stat().st_size <= min(LARGEST_FILE, room)
        if fits and not any(map(path.is_relative_to, data)):
            files, room = files - 1, room - path.stat().st_size
            yield path


def _relative(word: str, top: Path, workdir: Path) -> str:
    """An absolute path would lead a trial into the user's own checkout."""
    typed = named_path(word)
    is_inside = os.path.isabs(typed) and Path(os.path.normpath(typed)).is_relative_to(top)
    return word.replace(typed, os.path.join(".", os.path.relpath(typed, workdir)), 1) if is_inside else word
