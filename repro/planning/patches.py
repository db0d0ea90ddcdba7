"""Read the diff of a `patch=FILE` side."""

from pathlib import Path, PurePosixPath

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchedFile as DiffFile
from unidiff.patch import PatchSet

from repro.environments.locking.sources import COMPILED_SUFFIXES
from repro.errors import BadInput
from repro.files import read_text
from repro.model.sides import Hunk, PatchedFile
from repro.progress import Progress

LARGEST_PATCH = 16 * 2**20
_NEEDS_A_BUILD = (*COMPILED_SUFFIXES, ".h", ".hpp", ".cuh", ".pxd", ".rs", ".mm")
_NOT_INSTALLED = ("test", "tests", "doc", "docs", "benchmarks", "examples", ".github")
_NO_FILE = "/dev/null"


def read_patch(path: Path, progress: Progress) -> list[PatchedFile]:
    try:
        diffs = PatchSet(read_text(path, LARGEST_PATCH).replace("\r\n", "\n"))
    except UnidiffParseError as error:
        raise BadInput(f"The patch {path} cannot be read: {error}".strip(), "Make it with `git diff`.") from error
    changes, unused = [], []
    for diff in diffs:
        name = PurePosixPath(_name(diff))
        if name.parts[0] in _NOT_INSTALLED or name.suffix in (".md", ".rst"):
            unused.append(str(name))
        else:
            changes.append(_change(path, diff, name))
    if not any(change.hunks for change in changes):
        raise BadInput(f"The patch {path} changes no file of a package.", "Give a unified diff, as `git diff` makes.")
    if unused:
        progress.note(f"{path.name}: tests and documents are not installed, so it leaves out {', '.join(unused)}.")
    return changes


def _name(diff: DiffFile) -> str:
    name = diff.source_file if diff.target_file == _NO_FILE else diff.target_file
    return name[2:] if name.startswith(("a/", "b/")) else name.lstrip("/")


def _change(path: Path, diff: DiffFile, name: PurePosixPath) -> PatchedFile:
    if name.suffix in _NEEDS_A_BUILD or diff.is_binary_file:
        reason = f"The patch {path} does not apply: {name} is no Python code, and a patched package is not built again."
        raise BadInput(reason, "Apply it to a checkout, and compare that as `.`.")
    is_rename = diff.patch_info and any(line.startswith("rename from") for line in diff.patch_info)
    if is_rename or ".." in name.parts:
        raise BadInput(f"The patch {path} does not apply: it moves {name}.", "Make it with `git diff --no-renames`.")
    hunks = [
        Hunk(
            line=hunk.source_start - (1 if hunk.source_length else 0),
            before=[line.value.removesuffix("\n") for line in hunk.source_lines()],
            after=[line.value.removesuffix("\n") for line in hunk.target_lines()],
        )
        for hunk in diff
    ]
    if diff.source_file == _NO_FILE:
        return PatchedFile(path=str(name), change="add", hunks=hunks)
    return PatchedFile(path=str(name), change="remove" if diff.target_file == _NO_FILE else "edit", hunks=hunks)
