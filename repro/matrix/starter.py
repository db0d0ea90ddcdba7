"""The bundled cases, copied out to start a project from."""

import json
from pathlib import Path

from repro.bundled import bundled
from repro.errors import BadInput
from repro.files import write_whole
from repro.matrix.schema import matrix_schema


def write_starter(folder: Path) -> list[Path]:
    """Writes all of it or none of it. Returns the files that were new."""
    root = bundled("matrix.yaml").parent
    originals = [root / "matrix.yaml", *sorted(root.glob("scenarios/*.py")), *sorted(root.glob("images/*.lock.json"))]
    copies = {folder / original.relative_to(root): original.read_bytes() for original in originals}
    # Where the matrix's first line tells editors to look.
    copies[folder / "docs/matrix.schema.json"] = json.dumps(matrix_schema(), indent=2).encode() + b"\n"
    for path, content in copies.items():
        if path.exists() and (not path.is_file() or path.read_bytes() != content):
            raise BadInput(f"{path} exists, and is not the bundled one.", "Nothing was written. Use an empty folder.")
    new = [path for path in copies if not path.exists()]
    for path in new:
        write_whole(path, copies[path])
    return new
