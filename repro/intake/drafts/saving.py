"""Write a draft, and never over something that the user has."""

import codecs
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from repro.errors import BadInput
from repro.files import encoding_of, write_whole
from repro.intake.drafts.draft import Draft
from repro.intake.drafts.matrix_text import add_to_matrix, new_matrix
from repro.matrix.load import load_matrix

Files = Mapping[Path, str]


def open_draft(name: str, joins: Path | None) -> Draft:
    """An empty draft, for a new matrix or for the one at `joins`."""
    return Draft(name, known=load_matrix(joins).matrix.environments if joins else {})


def numbered(folder: Path) -> Iterator[Path]:
    yield folder
    for number in itertools.count(2):
        yield folder.with_name(f"{folder.name}-{number}")


def first_free(folders: Iterable[Path], files: Callable[[Path], Files]) -> Path:
    """The first folder where `files` replace nothing."""
    return next(folder for folder in folders if not _clashes(files(folder)))


def _clashes(files: Files) -> list[Path]:
    """Writing a file again as it already is replaces nothing."""
    return [path for path, text in files.items() if _exists(path) and not _holds(path, text.encode())]


def _exists(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def write_new(files: Files, remedy: str) -> None:
    """Write all of them, or none."""
    if clashes := _clashes(files):
        raise BadInput(f"{clashes[0]} exists, and is left as it is.", remedy)
    if blocked := [folder for path in files for folder in path.parents if _exists(folder) and not folder.is_dir()]:
        raise BadInput(f"{blocked[0]} is not a folder.", "Choose another place with --out.")
    for path, text in files.items():
        if not path.exists():
            write_whole(path, text)


def draft_files(draft: Draft, matrix: Path) -> dict[Path, str]:
    return {matrix.parent / draft.script_path: draft.script, matrix: new_matrix(draft)}


def add_draft(draft: Draft, matrix: Path, beside: Files) -> None:
    """Add to an existing matrix, in its own encoding and with its own permissions, and write `beside` too."""
    raw = matrix.read_bytes()
    mark, encoding = (
        (codecs.BOM_UTF16_BE, "utf-16-be") if raw.startswith(codecs.BOM_UTF16_BE) else (b"", encoding_of(raw))
    )
    text = add_to_matrix(raw[len(mark) :].decode(encoding), draft, matrix, unicode=encoding != "cp1252")
    write_new({**beside, matrix.parent / draft.script_path: draft.script}, "Choose another name with --name.")
    target = matrix.resolve()
    mode = target.stat().st_mode
    write_whole(target, mark + text.encode(encoding))
    target.chmod(mode)
