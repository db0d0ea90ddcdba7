"""Read the diff of a `patch=FILE` side."""

import codecs
import os
import re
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
_HEADERS = re.compile(r"(?m)^(diff --git .*|(new|deleted) file mode .*|--- .*\n\+\+\+ .*(?=\n@@))$")
_DATE = re.compile(r"(?m) (?=(\d{4}-\d\d-\d\d|\w{3} \w{3} +\d+) \d\d:\d\d|\((revision|working copy)\b)")


def read_patch(path: Path, progress: Progress) -> list[PatchedFile]:
    try:
        diffs = PatchSet(_HEADERS.sub(_tidied, read_text(path, LARGEST_PATCH).removesuffix("\n") + "\n"))
        names = [_name(diff) for diff in diffs]
    except (UnidiffParseError, UnicodeError) as error:
        raise BadInput(f"The patch {path} cannot be read: {error}".strip(), "Make it with `git diff`.") from error
    changes, unused = [], []
    for diff, name in zip(diffs, names, strict=True):
        if not name.name:
            raise BadInput(f"The patch {path} has a change that names no file.", "Make it with `git diff`.")
        if name.parts[0] in _NOT_INSTALLED or name.suffix in (".md", ".rst"):
            unused.append(str(name))
        else:
            changes.append(_change(path, diff, name))
    if not any(change.hunks or change.change != "edit" for change in changes):
        raise BadInput(f"The patch {path} changes no file of a package.", "Give a unified diff, as `git diff` makes.")
    if unused:
        progress.note(f"{path.name}: tests and documents are not installed, so it leaves out {', '.join(unused)}.")
    return changes


def _tidied(header: re.Match[str]) -> str:
    """Pasting adds spaces at a line's end, and turns the tab before a date into spaces."""
    lines = ("\t".join(part.rstrip() for part in _DATE.split(line, 1)[::3]) for line in header[0].split("\n"))
    return "\n".join(line if " " in line else f"{line} " for line in lines)


def _paths(diff: DiffFile) -> tuple[str | None, ...]:
    """The old and the new one; None where there is no file. `diff -N` dates a missing file at the epoch."""

    def path(name: str, date: str | None) -> str | None:
        if name.startswith('"'):  # git quotes a name that is not ASCII.
            name = os.fsdecode(codecs.decode(name.strip('"'), "unicode_escape").encode("latin-1"))
        is_missing = (date or "").startswith(("1970-01-01", "1969-12-31")) and (
            diff.is_added_file or diff.is_removed_file
        )
        return None if name == _NO_FILE or is_missing else name

    return path(diff.source_file, diff.source_timestamp), path(diff.target_file, diff.target_timestamp)


def _name(diff: DiffFile) -> PurePosixPath:
    """Without the folder that tells the two versions apart, and without the suffix of a copy, as in x.py.orig."""
    names = [name for name in _paths(diff) if name is not None] or [""]
    tops, rests = zip(*(name.partition("/")[::2] for name in names), strict=True)
    if re.fullmatch(r"[abciow12]/.*", names[-1]) or (len(set(tops)) == 2 and len(set(rests)) == 1 and rests[0]):
        names = list(rests)
    return PurePosixPath((names[0] if names[-1].startswith(f"{names[0]}.") else names[-1]).lstrip("/"))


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
    before, after = _paths(diff)
    return PatchedFile(path=str(name), change="edit" if before and after else "add" if after else "remove", hunks=hunks)
