"""Install locked packages in a folder. Nothing from a package is executed, its link scripts included."""

import platform
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from repro.cancellation import check_cancelled, run_coroutine
from repro.environments.building.containment import check_contained
from repro.environments.store import cache, downloads
from repro.environments.store.children import run_tied
from repro.environments.store.eviction import make_room
from repro.errors import ReproError, Unavailable
from repro.model.lock import CondaPackage, Lock, PipPackage
from repro.progress import SILENT, Progress

UNPACKED_PER_BYTE = 4
WHEEL_UNPACKED_PER_BYTE = 2
"""About how much larger than its download an installed package is. Wheels are compressed less."""
LARGE_ARCHIVE = 4 * 2**20
EXTRACT = [sys.executable, "-Pc", "import sys, rattler.package_streaming as s; s.extract(*sys.argv[1:])"]
"""rattler holds the interpreter lock while it unpacks, which takes MKL half a minute. A process holds up nobody."""


def require_platform(lock: Lock) -> None:
    here = f"{sys.platform} {platform.machine()}"
    if (lock.platform, here) != ("linux-64", "linux x86_64"):
        raise Unavailable(
            f"Pinned environments run on Linux x86-64. This lock is for {lock.platform}, and this machine is {here}.",
            "Use an `interpreter:` environment here, or send the run to a Linux machine with `repro submit`.",
        )


def package_entries(packages: Sequence[downloads.Package]) -> list[str]:
    return [f"packages/{package.sha256}" for package in packages]


def unpacked(package: downloads.Package) -> Path:
    return cache.path_of(f"packages/{package.sha256}")


def installed_size(packages: Sequence[downloads.Package]) -> int:
    return sum(
        (WHEEL_UNPACKED_PER_BYTE if isinstance(package, PipPackage) else UNPACKED_PER_BYTE) * (package.size or 0)
        for package in packages
    )


def python_series(packages: Sequence[CondaPackage]) -> str:
    version = next((package.version for package in packages if package.name == "python"), "3")
    return ".".join(version.split(".")[:2])


def site_packages_of(packages: Sequence[CondaPackage]) -> str:
    return f"lib/python{python_series(packages)}/site-packages"


def install(
    conda: Sequence[CondaPackage],
    pip: Sequence[PipPackage],
    folder: Path,
    progress: Progress,
    *,
    offline: bool,
    runs_at: str | None = None,
    there: Collection[str] = (),
) -> None:
    """Fill `folder`, to be used where it is or at `runs_at`. `there` are the hashes of the packages that it has."""
    wanted: list[downloads.Package] = [*conda, *pip]
    site_packages, count = site_packages_of(conda), sum(package.sha256 not in there for package in wanted)
    with _in_cache(wanted, progress, offline) as scratch, progress.task(f"Installing {count} packages"):
        if not there or any(package.sha256 not in there for package in conda):
            with _unusable("The conda packages"):
                check_contained({package.name: unpacked(package) for package in conda}, site_packages)
                _link(conda, folder, scratch, runs_at)  # It leaves alone those that the folder has a record of.
        wheels = [wheel for wheel in pip if wheel.sha256 not in there]
        _link_wheels(wheels, folder, site_packages, f"{runs_at or folder}/bin/python")


@contextmanager
def _in_cache(packages: Sequence[downloads.Package], progress: Progress, offline: bool) -> Iterator[Path]:
    """Have each package unpacked in the cache until the block ends. Gives a scratch folder."""
    entries = package_entries(packages)
    with cache.lease([*entries, *(f"downloads/{package.sha256}" for package in packages)]) as scratch:
        missing = [package for package, entry in zip(packages, entries, strict=True) if not cache.is_whole(entry)]
        make_room(installed_size(missing) + sum(package.size or 0 for package in missing))
        downloads.fetch(missing, progress, offline=offline, then=lambda package: _unpack(package, scratch))
        for entry in entries:
            cache.touch(cache.marker_of(entry))
        yield scratch


@contextmanager
def _unusable(what: str) -> Iterator[None]:
    """rattler and installer raise many kinds of error for a malformed package, with no common base."""
    try:
        with cache.disk_faults():
            yield
    except ReproError:
        raise
    except Exception as error:
        raise Unavailable(f"{what} cannot be installed: {error}", downloads.LOCK_AGAIN) from error


def _unpack(package: downloads.Package, scratch: Path) -> None:
    from repro.environments.building import unpacked_wheels

    def make(folder: Path) -> cache.Marker:
        with _unusable(f"{package.name} {package.version}"):
            if isinstance(package, CondaPackage):
                _extract(package, folder, scratch)
            else:
                unpacked_wheels.unpack(package, downloads.download_path(package.sha256), folder)
        return {}

    cache.ensure(f"packages/{package.sha256}", make)


def _extract(package: CondaPackage, folder: Path, scratch: Path) -> None:
    from rattler.package_streaming import extract

    # rattler tells the two archive formats apart by the file's name.
    named = scratch / (package.sha256 + (".conda" if package.url.endswith(".conda") else ".tar.bz2"))
    named.symlink_to(downloads.download_path(package.sha256))
    if named.stat().st_size < LARGE_ARCHIVE:
        extract(named, folder)
    elif (done := run_tied([*EXTRACT, named, folder])).returncode:
        raise ValueError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])


def _link(packages: Sequence[CondaPackage], folder: Path, scratch: Path, runs_at: str | None) -> None:
    """Show rattler our unpacked packages under the names that its own cache would give them."""
    import rattler

    records = []
    view = scratch / "view"
    view.mkdir()
    for package in packages:
        record = rattler.PackageRecord.from_index_json(unpacked(package) / "info/index.json")
        stem = f"{record.name.normalized}-{record.version}-{record.build}"
        if (record.name.normalized, str(record.version)) != (package.name, package.version):
            raise ValueError(f"the lock says {package.name} {package.version}, and its file holds {stem}")
        (view / stem).symlink_to(unpacked(package))
        file = f"{stem}.conda"
        records.append(rattler.RepoDataRecord(record, file, (view / file).as_uri(), view.as_uri()))
    run_coroutine(
        rattler.install(
            records,
            folder,
            cache_dir=view,
            execute_link_scripts=False,
            show_progress=False,
            alternative_target_prefix=runs_at,
        )
    )


def install_wheels(
    wheels: Sequence[PipPackage],
    folder: Path,
    site_packages: str,
    python: str,
    progress: Progress = SILENT,
    *,
    offline: bool = False,
) -> None:
    """Install wheels by themselves."""
    with _in_cache(wheels, progress, offline):
        _link_wheels(wheels, folder, site_packages, python)


def _link_wheels(wheels: Sequence[PipPackage], folder: Path, site_packages: str, python: str) -> None:
    from repro.environments.building import unpacked_wheels

    for wheel in wheels:
        check_cancelled()
        with _unusable(f"{wheel.name} {wheel.version}"):
            unpacked_wheels.link(wheel, unpacked(wheel), folder, site_packages, python)
