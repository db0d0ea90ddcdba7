"""Which of a program's files are private: those that the user neither committed nor named."""

import os
import shlex
import subprocess
from collections.abc import Collection, Container, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path, PurePosixPath

from repro.errors import BadInput, nearest
from repro.model.base import parse_stored
from repro.model.plan import Plan, Program
from repro.model.sides import INDEX, Index, project_path
from repro.privacy.secrets import secrets_of_file


def known_to_git(paths: Collection[Path], project: Path, *, untracked: bool = False) -> set[Path]:
    """Those that git tracks, or with `untracked` does not ignore. A link counts as the file that it leads to."""
    flags = ["--cached", *(["--others", "--exclude-standard"] if untracked else [])]
    listed, project = cache(partial(_listed, flags=flags)), project.resolve()

    @cache
    def top_of(folder: Path) -> Path | None:
        return next((top for top in (folder, *folder.parents) if (top / ".git").exists()), None)

    def is_known(path: Path) -> bool:
        if (top := top_of(path.parent)) is None:
            return untracked
        # A repository inside the project is a part of it only as a submodule.
        return path.relative_to(top).as_posix() in listed(top) and (project not in top.parents or is_known(top))

    return {path for path in paths if is_known(path.resolve())}


def _listed(top: Path, flags: list[str]) -> set[str]:
    """Where git is missing or fails, nothing is known, and so everything is private."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_DIR", "GIT_INDEX"))}
    try:
        done = subprocess.run(["git", "ls-files", "-z", *flags], cwd=top, env=variables, capture_output=True)
    except OSError:
        return set()
    return set(os.fsdecode(done.stdout).split("\0"))


def private_in_trees(program: Program, index: Index, public: Container[str] = ()) -> list[str]:
    """The stored files of the sides whose content is in no commit, and at no path that is `public`."""
    commits = {side.tree for side in program.checkouts.values() if side.tree and side.label != "."}
    committed = {entry[1] for tree in commits for entry in index.files_of(tree).values()}
    entries = {(path, entry[1]) for layer in index.trees.values() for path, entry in layer.files.items() if entry}
    known = {path for path, place in entries if place in committed} if program.private is None else set()
    shared = committed | {place for path, place in entries if path in public or path in known}
    return sorted({place for _, place in entries} - shared)


def private_files(program: Program, scripts: Path) -> list[str]:
    """A plan of format 1 or 2 does not say which they are. There, only what it shows to be public is."""
    if program.private is not None:
        return program.private
    words = [program.script or "", *(program.command or [])]
    named = {os.path.normpath(f"{program.workdir}/{word}") for word in words}
    if INDEX not in program.files:
        return sorted(program.files.keys() - named)
    index = parse_stored(Index, (scripts / INDEX).read_bytes(), scripts / INDEX)
    own = (name for name in program.files if project_path(name) == name and name not in (*named, INDEX))
    return sorted([*own, *private_in_trees(program, index, named)])


def including(plan: Plan, roots: dict[str, Path], patterns: Sequence[str]) -> Plan:
    """The plan, in which the files that `--include` names are no longer private. `roots` hold the scenarios' files."""
    scenarios, unused = [], dict.fromkeys(patterns)
    for scenario in plan.scenarios:
        program, named = scenario.program, set()
        for pattern in patterns:
            if found := {name for name in program.files if _matches(name, pattern, program.workdir)}:
                named |= found
                unused.pop(pattern, None)
        private = [name for name in private_files(program, roots[scenario.name]) if name not in named]
        scenarios.append(scenario.model_copy(update={"program": program.model_copy(update={"private": private})}))
    for pattern in unused:
        names = private_names(scenario.program for scenario in scenarios)
        raise BadInput(f"--include: the run has no file like '{pattern}'. {nearest(pattern, names) if names else ''}")
    return plan.model_copy(update={"scenarios": scenarios})


def check_sendable(plan: Plan, roots: dict[str, Path], *, published: bool) -> None:
    """A job needs every file, and a script with a credential would cost the run its report only at the end."""
    if names := private_names(scenario.program for scenario in plan.scenarios):
        raise BadInput(
            f"The run needs files that you neither committed nor named: {some_of(names)}. Nothing was sent.",
            f"Commit them, list them under `files:`, or add --include {shlex.quote(names[0])} for each.",
        )
    for path in (roots[one.name] / name for one in plan.scenarios for name in one.program.files if published):
        for line, _ in secrets_of_file(path.name, path.read_bytes()):
            raise BadInput(f"{path} holds a credential on line {line}. Nothing was sent.", "Pass it through `env:`.")


def _matches(name: str, pattern: str, workdir: str) -> bool:
    """By the path in the project or from the working folder. A folder stands for all that it holds."""
    path = PurePosixPath(project_path(name))
    spellings = {os.path.normpath(pattern), os.path.normpath(f"{workdir}/{pattern}")}
    places = map(str, (path, *path.parents))
    return any(place == spelling or fnmatchcase(place, spelling) for place in places for spelling in spellings)


def watched_files(program: Program) -> list[str]:
    """Those of which a trial says whether it opened them. A replay can do without any that none did."""
    of_trees = (project_path(name) for name in program.private or () if project_path(name) != name)
    return [*program.project.spare, *of_trees] if program.project else []


def private_names(programs: Iterable[Program]) -> list[str]:
    return sorted({project_path(name) for program in programs for name in program.private or []})


def some_of(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
