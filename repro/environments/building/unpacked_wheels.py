"""Unpack a wheel once, and install it by hard links. Environments then share their gigabytes of CUDA libraries."""

import csv
import os
import stat
import zipfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.records import RecordEntry
from installer.sources import WheelContentElement, WheelSource
from installer.utils import Scheme

from repro.cancellation import check_cancelled
from repro.environments.building.containment import refusal
from repro.environments.store.downloads import file_name
from repro.model.lock import PipPackage


def unpack(package: PipPackage, archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as wheel:
        for member in wheel.infolist():
            check_cancelled()
            path = PurePosixPath(member.filename)
            if path.is_absolute() or ".." in path.parts:
                raise refusal(package.name, member.filename)
            if not member.is_dir() and "__pycache__" not in path.parts:
                os.chmod(wheel.extract(member, folder), 0o755 if member.external_attr >> 16 & 0o111 else 0o644)


def link(package: PipPackage, unpacked: Path, folder: Path, site_packages: str, python: str) -> None:
    """As with pip, its files replace those of earlier packages. One that would write outside `folder` is refused."""
    places = {"purelib": site_packages, "platlib": site_packages, "scripts": "bin", "data": ".", "headers": "include"}
    source = _Unpacked(package, unpacked)
    destination = _Linking({kind: str(folder / place) for kind, place in places.items()}, python, "posix")
    destination.source, destination.root = source, folder.resolve()
    installer.install(source, destination, {"INSTALLER": b"repro"})


class _Unpacked(WheelSource):
    def __init__(self, package: PipPackage, folder: Path) -> None:
        super().__init__(*file_name(package.url).split("-")[:2])
        self.package, self.folder = package, folder

    @cached_property
    def dist_info_dir(self) -> str:
        found = [path.name for path in self.folder.glob("*.dist-info")]
        if len(found) != 1:
            raise ValueError(f"it has {len(found)} .dist-info folders")
        return found[0]

    @property
    def data_dir(self) -> str:
        return self.dist_info_dir.removesuffix("dist-info") + "data"

    @property
    def dist_info_filenames(self) -> list[str]:
        return os.listdir(self.folder / self.dist_info_dir)

    def read_dist_info(self, filename: str) -> str:
        return (self.folder / self.dist_info_dir / filename).read_text(encoding="utf-8")

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {row[0]: row[1] for row in csv.reader(self.read_dist_info("RECORD").splitlines()) if len(row) > 1}

    def get_contents(self) -> Iterator[WheelContentElement]:
        for parent, _, names in os.walk(self.folder):
            for name in names:
                with open(f"{parent}/{name}", "rb") as file:
                    executable = bool(os.fstat(file.fileno()).st_mode & stat.S_IXUSR)
                    yield (self.inside(file.name), "", ""), file, executable

    def inside(self, path: str) -> str:
        return path.removeprefix(f"{self.folder}/")


class _Linking(SchemeDictionaryDestination):
    source: _Unpacked
    root: Path

    def write_to_fs(self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool) -> RecordEntry:
        target, package = Path(self.scheme_dict[scheme], path), self.source.package
        if not Path(os.path.realpath(target)).is_relative_to(self.root):
            raise refusal(package.name, path)
        target.unlink(missing_ok=True)  # Writing into it would change the cache, to which it is linked.
        if origin := getattr(stream, "name", None):  # A script that was written or changed is only in memory.
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(origin, target)
            except OSError:
                pass  # Some file systems have no hard links.
            else:
                recorded = self.source.hashes.get(self.source.inside(origin), "")
                return RecordEntry.from_elements(path, recorded, str(target.stat().st_size))
        return super().write_to_fs(scheme, path, stream, is_executable)
