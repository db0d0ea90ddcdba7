"""A package index in a folder, which uv asks first. For a name that it holds, uv looks nowhere else."""

import html
import zipfile
from collections.abc import Sequence
from pathlib import Path

from repro.environments.registries.indexes import File
from repro.environments.versions import parse


def stub_wheel(folder: Path, name: str, version: str, requires: Sequence[str] = ()) -> Path:
    """A wheel with no files, which stands for a package that is installed in another way."""
    stem = f"{name.replace('-', '_')}-{parse(version)}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata + "".join(f"Requires-Dist: {r}\n" for r in requires))
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "".join(f"{entry},,\n" for entry in wheel.namelist()))
    return path


class LocalIndex:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._links: dict[str, dict[str, str]] = {}
        self._stubs = 0
        folder.mkdir()

    def link(self, name: str, files: Sequence[File]) -> None:
        """Offer files of another index."""
        self._add(name, {file.name: _anchor(file) for file in files})

    def stub(self, name: str, version: str, requires: Sequence[str] = ()) -> None:
        self._stubs += 1  # A new address each time, since uv remembers what it read at an old one.
        path = stub_wheel(self.folder / "_stubs" / str(self._stubs), name, version, requires)
        self._add(name, {path.name: _anchor(File(path.as_uri()))})

    def _add(self, name: str, links: dict[str, str]) -> None:
        if links:
            self._links.setdefault(name, {}).update(links)
            (self.folder / name).mkdir(exist_ok=True)
            (self.folder / name / "index.html").write_text("\n".join(self._links[name].values()))


def _anchor(file: File) -> str:
    attributes = {
        "href": file.url + (f"#sha256={file.sha256}" if file.sha256 else ""),
        "data-requires-python": file.requires_python,
        "data-core-metadata": "true" if file.has_metadata else None,
        "data-yanked": "yanked" if file.yanked else None,
    }
    stated = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {stated}>{html.escape(file.name)}</a>"
