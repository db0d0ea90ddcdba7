"""Take from a built environment, by hard links: the packages that a new one shares with it, or only their bytecode."""

import csv
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from repro.cancellation import check_cancelled
from repro.environments.building import prefix
from repro.environments.store import cache
from repro.model.lock import CondaPackage, PipPackage, hashes

EntryOf = Callable[[list[str]], str]
"""The cache's entry for the environment with these packages, by their hashes."""


@dataclass(frozen=True)
class Copy:
    kept: Collection[str] = ()
    """The hashes of the packages that are in place."""
    facts: dict[str, Any] | None = None
    """Those of the original, if it has the same torch."""


@contextmanager
def _nearest(
    conda: Sequence[CondaPackage],
    pip: Sequence[PipPackage],
    entry_of: EntryOf,
    suits: Callable[[cache.Marker], bool] = bool,
) -> Iterator[tuple[Path, cache.Marker] | None]:
    """An entry that has the name that its packages would give it was built for the same place and the same owner."""
    wanted, found = hashes(conda, pip), {}
    python = next((package.sha256 for package in conda if package.name == "python"), "")
    for path in cache.path_of("environments").glob("*.json"):
        entry = f"environments/{path.stem}"
        held = _hashes_in(known := cache.read_marker(entry) or {})
        if python in held and entry_of(held) == entry and suits(known):
            found[entry] = held
    if not found:
        yield None
        return
    entry = min(found, key=lambda entry: len(set(found[entry]) ^ set(wanted)))
    packages = [f"packages/{sha256}" for sha256 in found[entry]]
    with cache.lease([entry, *packages]):
        marker = cache.read_marker(entry)
        yield (cache.path_of(entry), marker) if marker and all(map(cache.is_whole, [entry, *packages])) else None


def _hashes_in(marker: cache.Marker) -> list[str]:
    return [entry.removeprefix("packages/") for entry in marker.get("needs", [])]


def _installed_files(sha256: str, environment: Path, site_packages: str) -> set[str]:
    """As the installer recorded them, with the record itself."""
    unpacked = cache.path_of(f"packages/{sha256}")
    if (index := unpacked / "info/index.json").exists() and not any(unpacked.glob("*.dist-info")):
        record = "conda-meta/{name}-{version}-{build}.json".format_map(json.loads(index.read_bytes()))
        return {record, *json.loads((environment / record).read_bytes())["files"]}
    listing = environment / site_packages / next(unpacked.glob("*.dist-info")).name / "RECORD"
    rows = csv.reader(listing.read_text(encoding="utf-8").splitlines())
    return {os.path.normpath(f"{site_packages}/{row[0]}") for row in rows if row}


def _naming_their_folder(environment: Path) -> set[str]:
    """The files in which the installers wrote the environment's own path."""
    records = (json.loads(path.read_bytes()) for path in environment.glob("conda-meta/*.json"))
    paths = (path for record in records for path in record["paths_data"]["paths"])
    scripts = (path for path in environment.glob("bin/*") if path.lstat().st_size < 2**16)
    return {path["_path"] for path in paths if path.get("prefix_placeholder")} | {f"bin/{one.name}" for one in scripts}


def _source_of(path: str) -> str:
    folder, is_bytecode, name = path.rpartition("/__pycache__/")
    return f"{folder}/{name.partition('.')[0]}.py" if is_bytecode else path


def _link_tree(original: Path, folder: Path, without: Collection[str], rewritten: Collection[str]) -> None:
    """A folder that loses all its files is left out, since Python would take it for a package."""
    for parent, folders, files in os.walk(original):
        check_cancelled()
        inside = os.path.relpath(parent, original)
        entries = [*files, *(name for name in folders if os.path.islink(f"{parent}/{name}"))]
        paths = [name if inside == "." else f"{inside}/{name}" for name in entries]
        kept = [path for path in paths if _source_of(path) not in without]
        if kept or not (entries or folders):
            os.makedirs(f"{folder}/{inside}", exist_ok=True)
        for path in kept:
            source, target = f"{original}/{path}", f"{folder}/{path}"
            if os.path.islink(source):
                os.symlink(os.readlink(source), target)
            elif path in rewritten or inside == "conda-meta":  # The two paths are equally long, as a binary needs.
                Path(target).write_bytes(Path(source).read_bytes().replace(bytes(original), bytes(folder)))
                shutil.copymode(source, target)
            else:
                os.link(source, target)


def copy_nearest(
    conda: Sequence[CondaPackage], pip: Sequence[PipPackage], folder: Path, entry_of: EntryOf, *, in_place: bool
) -> Copy:
    """Fill `folder` with what a built environment has of these packages. `in_place` is whether it runs at its own path.

    It stays empty where none has this Python, or where a package that goes shares files with one that stays.
    """
    wanted, site_packages = hashes(conda, pip), prefix.site_packages_of(conda)
    with _nearest(conda, pip, entry_of) as nearest:
        if nearest is None:
            return Copy()
        original, marker = nearest
        try:
            files = {sha256: _installed_files(sha256, original, site_packages) for sha256 in _hashes_in(marker)}
            gone = {path for sha256 in files.keys() - wanted for path in files[sha256]}
            kept = files.keys() & wanted
            if any(not gone.isdisjoint(files[sha256]) for sha256 in kept):
                return Copy()
            _link_tree(original, folder, gone, _naming_their_folder(original) if in_place else ())
        except OSError:  # Some file systems have no hard links.
            cache.remove_tree(folder)
            folder.mkdir()
            return Copy()
    torch = [one.sha256 for part in (conda, pip) for one in part if one.name in ("torch", "pytorch")]
    same_torch = kept.issuperset(torch) and bool(torch) == bool(marker.get("facts", {}).get("torch"))
    return Copy(kept, marker.get("facts") if same_torch else None)


def publishers(conda: Sequence[CondaPackage], pip: Sequence[PipPackage]) -> list[str]:
    """Each package's name with its channel or its host. Two releases that agree in these have the same authors."""
    of_conda = [f"{package.url.rsplit('/', 2)[0]} {package.name}" for package in conda]
    return of_conda + [f"{urlsplit(package.url).netloc} {package.name}" for package in pip]


def borrow_bytecode(conda: Sequence[CondaPackage], pip: Sequence[PipPackage], folder: Path, entry_of: EntryOf) -> None:
    """Give the installed `folder` the bytecode that a built environment has for the very same files.

    Any package of that one may have written it. So it lends only if it has no package that this one lacks.
    """
    ours = {*publishers(conda, pip), *hashes(conda, pip)}

    def suits(marker: cache.Marker) -> bool:
        return ours.issuperset(marker.get("publishers") or _hashes_in(marker))

    with _nearest(conda, pip, entry_of, suits) as nearest:
        if nearest:
            link_bytecode(nearest[0], folder)


def link_bytecode(original: Path, folder: Path) -> None:
    for parent, _, names in os.walk(folder / "lib"):
        check_cancelled()
        theirs, compiled = original / os.path.relpath(parent, folder), Path(parent, "__pycache__")
        if compiled.is_symlink() or not any(name.endswith(".py") for name in names):
            continue
        for path in theirs.glob("__pycache__/*.pyc"):
            source = f"{path.name.partition('.')[0]}.py"
            with suppress(OSError):  # It is then compiled.
                if not path.is_symlink() and os.path.samefile(theirs / source, f"{parent}/{source}"):
                    compiled.mkdir(exist_ok=True)
                    (compiled / path.name).unlink(missing_ok=True)
                    os.link(path, compiled / path.name)
