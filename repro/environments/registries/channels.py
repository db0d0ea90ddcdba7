"""Ask conda channels what they hold, and solve against them."""

from __future__ import annotations

import re
from collections.abc import Coroutine, Sequence
from datetime import UTC, date, datetime, time
from functools import lru_cache
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from repro.cancellation import run_coroutine
from repro.environments.store import cache
from repro.environments.store.downloads import CHECK_NETWORK, as_url, measure
from repro.errors import Unavailable
from repro.model.lock import CondaPackage

if TYPE_CHECKING:
    import rattler

DEFAULT_CHANNEL = "conda-forge"
GLIBC = "2.28"
PLATFORMS: list[Literal["linux-64", "noarch"]] = ["linux-64", "noarch"]
MOST_LINES = 25
FRESH_SECONDS = 300
T = TypeVar("T")


class Unsolvable(Unavailable):
    """The registry answered, and holds nothing that fits. Other pins might."""


def end_of(day: date) -> datetime:
    return datetime.combine(day, time(23, 59, 59), UTC)


def shorten(message: str) -> str:
    lines = [line[:200] for line in message.strip().splitlines()]
    return "\n".join([*lines[:MOST_LINES], "..."] if len(lines) > MOST_LINES else lines)


def match_spec(text: str) -> rattler.MatchSpec:
    from rattler import MatchSpec, exceptions

    try:
        return MatchSpec(text)
    except (exceptions.InvalidMatchSpecError, exceptions.PackageNameMatcherParseError) as error:
        raise Unavailable(f"'{text}' is not a conda package: {error}.", "Write it like numpy=1.21.5.") from error


def package_name(text: str) -> str:
    return str(match_spec(text).name.normalized)


@lru_cache(maxsize=1)
def _gateway(folder: Path, period: float) -> rattler.Gateway:
    """It keeps the listings that it has read, which takes far longer than a solve. A folder's may change at once."""
    import rattler

    return rattler.Gateway(cache_dir=folder)


class Channels:
    """Channels in order of priority, for Linux x86-64 whatever this machine is."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = list(names) or [DEFAULT_CHANNEL]
        self._sources = [as_url(name) for name in self.names]
        is_published = all(re.match(r"https://|[\w-]+$", source) for source in self._sources)
        make = _gateway if is_published else _gateway.__wrapped__
        self._gateway = make(cache.tool_cache("rattler"), monotonic() // FRESH_SECONDS)

    def __str__(self) -> str:
        return ", ".join(self.names)

    def _await(self, request: Coroutine[Any, Any, T]) -> T:
        from rattler import exceptions

        try:
            with cache.disk_faults():
                return run_coroutine(request)
        except (exceptions.GatewayError, exceptions.FetchRepoDataError, exceptions.InvalidChannelError) as error:
            raise Unavailable(f"The conda channel {self} cannot be read: {error}", CHECK_NETWORK) from error

    def records(self, *specs: str) -> list[rattler.RepoDataRecord]:
        if not specs:
            return []
        query = self._gateway.query(self._sources, PLATFORMS, [match_spec(spec) for spec in specs], recursive=False)
        return [record for found in self._await(query) for record in found]

    def solve(
        self,
        specs: Sequence[str],
        *,
        constraints: Sequence[str] = (),
        cuda: str | None = None,
        as_of: date | None = None,
        keep: Sequence[CondaPackage] = (),
    ) -> list[rattler.RepoDataRecord]:
        """The records that satisfy `specs`, with each of `keep` wherever it can stay."""
        import rattler

        virtual = {"__unix": "0", "__linux": "4.18", "__glibc": GLIBC} | ({"__cuda": cuda} if cuda else {})
        kept = {package.url for package in keep}
        request = rattler.solve(
            self._sources,
            [match_spec(spec) for spec in specs],
            gateway=self._gateway,
            platforms=PLATFORMS,
            locked_packages=[r for r in self.records(*(f"{p.name} =={p.version}" for p in keep)) if r.url in kept],
            additional_packages=self._pinned_after(specs, as_of) if as_of else None,
            virtual_packages=[
                rattler.GenericVirtualPackage(
                    rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
                )
                for name, version in virtual.items()
            ],
            constraints=[match_spec(spec) for spec in constraints],
            exclude_newer=end_of(as_of) if as_of else None,
            timestamp_policy="allow-missing",
        )
        try:
            return self._await(request)
        except rattler.exceptions.SolverError as error:
            when = f" as of {as_of}" if as_of else ""
            raise Unsolvable(
                f"The pins cannot all be met from {self}{when}:\n{shorten(str(error))}",
                "Loosen a pin, or name a channel that has it under `channels:`.",
            ) from error

    def _pinned_after(self, specs: Sequence[str], as_of: date) -> list[rattler.RepoDataRecord]:
        """`as_of` is for what is not pinned: a pinned release that was only packaged later loses its date."""
        late = []
        for spec in specs:
            records = self.records(spec)
            pinned = len({str(record.version) for record in records}) == 1 and "=" in spec
            if pinned and all(record.timestamp and record.timestamp > end_of(as_of) for record in records):
                late += records
        for record in late:
            record.timestamp = None
        return late


def locked(records: Sequence[rattler.RepoDataRecord]) -> list[CondaPackage]:
    packages = []
    for record in sorted(records, key=lambda record: record.name.normalized):
        sha256, size = (record.sha256.hex(), record.size) if record.sha256 and record.size else measure(record.url)
        name, version, build = record.name.normalized, str(record.version), str(record.build)
        packages.append(CondaPackage(name=name, version=version, build=build, url=record.url, sha256=sha256, size=size))
    return packages
