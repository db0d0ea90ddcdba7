"""Choose the torch that a project's requirements mean: its release, and a place that has it with its family."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from repro.environments.locking import companions
from repro.environments.locking.packages import resolve_packages
from repro.environments.locking.requirements import Request, exact_version, resolve_requirements
from repro.environments.registries import indexes
from repro.environments.registries.channels import Channels, Unsolvable
from repro.environments.registries.torch_builds import (
    TorchBuild,
    for_stated_cuda,
    known_builds,
    matching_builds,
    releases_among,
)
from repro.environments.store.cache import remembered
from repro.errors import BadInput, Unavailable
from repro.model.cuda_builds import pytorch_folder, pytorch_index
from repro.model.environment import TORCH_NAMES, EnvironmentSpec
from repro.model.versions import (
    LATEST,
    PYTHONS,
    TORCH_FAMILY,
    allows,
    applies,
    build_of,
    is_series,
    meets,
    parse,
    series,
)

Stated = dict[str, Any]
"""Keys of an environment."""
CONDA = "conda"
_REMEDY = "Correct the requirement, or pin a release that takes its place, as in torch=2.5.1."
_OFFLINE = "This run is offline, so no registry was asked."
_PLACE = ("cuda", "channels", "index", "torch_from")


def with_wheels(
    stated: Stated,
    needed: Sequence[Requirement],
    pythons: Sequence[str] = PYTHONS,
    torch: str | None = None,
    build: str | None = None,
    *,
    offline: bool = False,
) -> Stated:
    """`stated` with these requirements. Beside a torch that is stated, its family is of that release's time.

    `torch` is another side's pin, taken if the requirements allow it. `build` is CONDA, or the folder of PyTorch's
    index that the project names, such as cu118.
    """
    named = [(canonicalize_name(one.name), one) for one in needed if applies(one)]
    family = [(name, one) for name, one in named if name in TORCH_FAMILY and "triton" not in name]
    if others := sorted({str(one) for name, one in named if (name, one) not in family}):
        stated = stated | {"pip": [*stated.get("pip", []), *others]}
    if not family:
        return stated
    if "torch" not in stated and stated.get("sources", {}).keys().isdisjoint(TORCH_NAMES):
        suits = (
            allows(str(one.specifier), torch or "") if name == "torch" else not one.specifier for name, one in family
        )
        if torch in (None, LATEST) or not all(suits):
            return _with_torch(stated, [one for _, one in family], pythons, build, offline)
        stated = stated | {"torch": torch}
    return stated | {"companions": [*stated.get("companions", []), *sorted({name for name, _ in family} - {"torch"})]}


def of_one_build(specs: Mapping[str, EnvironmentSpec], *, offline: bool) -> dict[str, EnvironmentSpec]:
    """Where conda-forge lacks one side's torch, every side gets a wheel, so that only the releases differ."""
    found = {name: _where_it_exists(spec, offline) for name, spec in specs.items()}
    lead = next((spec for spec in found.values() if spec.torch and (spec.index or spec.torch_from == "pypi")), None)
    for name, spec in found.items():
        if lead and _follows(spec, lead):
            suffix = "+cpu" if lead.index and spec.torch != LATEST else ""
            torch = str(spec.torch).partition("+")[0] + suffix
            found[name] = spec.model_copy(update={"torch": torch, "index": lead.index, "torch_from": lead.torch_from})
    return found


def _follows(spec: EnvironmentSpec, lead: EnvironmentSpec) -> bool:
    """Not where the sides ask for different builds, since those are then what is compared."""
    release, _, suffix = str(spec.torch).partition("+")
    asks_alike = lead.cpu_build if lead.index else not suffix or lead.stand_in is not None
    is_other = release == LATEST or not meets(str(lead.torch), release)
    return _is_left_to_conda(spec) and asks_alike and is_other and not (spec.cuda or lead.cuda)


def _is_left_to_conda(spec: EnvironmentSpec) -> bool:
    return bool(spec.torch) and not (spec.index or spec.torch_from or spec.channels or spec.builds_torch)


def _where_it_exists(spec: EnvironmentSpec, offline: bool) -> EnvironmentSpec:
    release, _, suffix = (spec.torch or "").partition("+")

    def conda_has_it() -> bool:
        if offline:
            raise Unavailable(_OFFLINE, _REMEDY)
        with suppress(Unsolvable):
            return suffix in ("", "cpu") and bool(matching_builds(spec, Channels()))
        return False

    if _is_left_to_conda(spec) and parse(release) and not spec.cuda:
        with suppress(BadInput, Unavailable):
            question = ["conda has", spec.torch, spec.python, str(spec.as_of), str(Channels())]
            if not remembered(bool, question, conda_has_it):
                stated = spec.model_dump(mode="json", exclude_defaults=True, exclude={"torch"})
                pin = Requirement(f"torch=={release}{'.*' * is_series(release)}")
                return EnvironmentSpec(**_with_torch(stated, [pin], PYTHONS, suffix or None, offline))
    return spec


def _with_torch(
    stated: Stated, family: list[Requirement], pythons: Sequence[str], build: str | None, offline: bool
) -> Stated:
    """The choice is remembered like a lock. Requirements that differ only in other packages share it where they can."""
    pythons = [series(stated["python"])] if series(stated.get("python") or "").count(".") else pythons
    search = _Search(stated, family, pythons, build)
    asked = [sorted(map(str, family)), build, {key: stated.get(key) for key in (*_PLACE, "as_of")}]
    asked += [indexes.PYPI, search.pytorch_index, str(search.channels)]

    @cache
    def best(prefer: str | None) -> Stated:
        if offline:
            raise Unavailable(_OFFLINE, _REMEDY)
        return search.first_that_resolves(prefer)

    def steady() -> Stated:
        release = remembered(str, ["release of torch", asked], lambda: best(None)["torch"])
        return best(None) if best(None)["torch"] == release else best(release)

    question = ["torch", asked, pythons, [stated.get(key) for key in ("pip", "packages", "constraints")]]
    try:
        chosen = remembered(dict[str, Any], question, steady)
        if "stand_in" in chosen and not offline and search.pytorch_index_answers():
            chosen = remembered(dict[str, Any], question, steady, refresh=True)
    except Unavailable as error:
        chosen = search.unresolved(error, offline)
    label = " ".join(filter(None, (stated.get("stand_in"), chosen.get("stand_in"))))
    return stated | chosen | ({"stand_in": label} if label else {})


@dataclass
class _Search:
    stated: Stated
    family: Sequence[Requirement]
    pythons: Sequence[str]
    build: str | None
    nearest: Stated | None = None
    """The first choice that met the requirements of torch itself, whatever became of the others."""

    @cached_property
    def channels(self) -> Channels:
        return Channels(self.stated.get("channels", []))

    @cached_property
    def suffix(self) -> str | None:
        """The build that the project asks for, such as cpu. A stated `cuda` takes its place."""
        pinned = (part.version.partition("+")[2] for one in self.family if applies(one) for part in one.specifier)
        return None if "cuda" in self.stated or self.build == CONDA else next(filter(None, pinned), self.build)

    @property
    def pytorch_index(self) -> str:
        return pytorch_index(self.stated.get("cuda") or build_of(self.suffix or "")[1])

    def pytorch_index_answers(self) -> bool:
        with suppress(Unavailable):
            return bool(indexes.files(self.pytorch_index, "torch"))
        return False

    def _places(self) -> list[Stated]:
        """Best first. PyTorch's index has what pip would install, and for the CPU a tenth of the size of PyPI's."""
        if {"index", "torch_from", "channels"} & self.stated.keys():
            return [{}]
        index, pypi = {"index": self.pytorch_index}, {"torch_from": "pypi"}
        conda = {"torch_from": "conda"} if "cuda" in self.stated else {}
        if self.build == CONDA:
            return [conda, index, pypi]
        if "cuda" in self.stated:
            return [index, pypi, conda]
        return [index, pypi] if build_of(self.suffix or "")[0] == "cuda" else [index, conda, pypi]

    def first_that_resolves(self, prefer: str | None) -> Stated:
        failures = []
        for place in self._places():
            try:
                return self._from(place, prefer)
            except Unavailable as error:
                failures.append(error.reason)
        raise Unavailable("\n".join(failures), _REMEDY)

    def _from(self, place: Stated, prefer: str | None) -> Stated:
        where = {key: self.stated[key] for key in (*_PLACE, "as_of") if key in self.stated} | place
        is_suffixed = "index" in where and build_of(self.suffix or "")[0] == "cuda"
        spec = EnvironmentSpec(torch=f"0+{self.suffix}" if is_suffixed else LATEST, **where)
        known = known_builds(spec, self.channels)
        name = "PyPI" if spec.torch_from == "pypi" else spec.index or self.channels
        failures = []
        for python in self.pythons:
            wanted = [_for_any_build(one) for one in self.family if applies(one, python)]
            builds = for_stated_cuda(list(_allowed(known, wanted, python, spec)), spec)
            if not builds:
                continue
            is_tied = any(one.marker and "python" in str(one.marker) for one in self.family)
            fixed = place | ({"python": python} if is_tied and "python" not in self.stated else {})
            self.nearest = self.nearest or self._choice(fixed, builds[-1], wanted)
            try:
                if builds[0].wheel:
                    return self._choice(fixed, self._as_pip_would(spec, builds, wanted, prefer), wanted)
                return self._from_conda(fixed, builds, wanted, prefer)
            except Unsolvable as error:
                failures.append(error)
                if not builds[0].wheel:
                    break
        raise failures[0] if failures else Unsolvable(f"{name} has no such release for the project's Python.", _REMEDY)

    def _as_pip_would(
        self, spec: EnvironmentSpec, builds: list[TorchBuild], wanted: list[Requirement], prefer: str | None
    ) -> TorchBuild:
        oldest, newest = builds[0], builds[-1]
        torch = f"=={newest.wheel_version}" if oldest == newest else f">={oldest.version},<={newest.version}"
        others = [companions.new_enough(one, oldest.version) for one in wanted if one.name != "torch"]
        request = Request(
            [f"torch{torch}", *others, *self.stated.get("pip", [])],
            f"{newest.python}.99",
            {},
            spec.index,
            spec.as_of,
            {"torch": prefer} if prefer else {},
            self.stated.get("constraints", []),
            builds=True,
            hashes=False,
        )
        found = next(wheel.version for wheel in resolve_requirements(request).wheels if wheel.name == "torch")
        return next((build for build in builds if build.version == found.partition("+")[0]), newest)

    def _from_conda(
        self, place: Stated, builds: list[TorchBuild], wanted: list[Requirement], prefer: str | None
    ) -> Stated:
        """The newest release for which conda has the whole family, since their wheels do not load beside it."""
        others = [one for one in wanted if one.name != "torch"]
        oldest_first = {build.version: build for build in builds}.values()
        for build in sorted(oldest_first, key=lambda build: meets(build.version, prefer))[::-1]:
            bounded = [companions.new_enough(one, build.version) for one in others]
            linked = companions.linked_to_torch(bounded, self.channels, build.version)
            if len(linked) < len(others):
                break
            try:
                self.channels.solve([f"pytorch =={build.version}", *linked.values()], cuda=self.stated.get("cuda"))
            except Unsolvable:
                continue
            choice = self._choice(place, build, wanted)
            resolve_packages(EnvironmentSpec.model_validate(self.stated | choice | {"python": build.python}))
            return choice
        raise Unsolvable(f"{self.channels} has no torch that goes with {', '.join(map(str, others))}.", _REMEDY)

    def _choice(self, place: Stated, build: TorchBuild, wanted: list[Requirement]) -> Stated:
        choice = place | {"torch": build.wheel_version or build.version, "pip": self._pip(wanted)}
        if self.suffix and (build.conda_build or pytorch_folder(build.cuda) != self.suffix):
            choice["stand_in"] = (
                f"The project asks for PyTorch's {self.suffix} wheel of torch, which cannot be had here, "
                f"so this is another build of {build.version}."
            )
        return choice

    def _pip(self, wanted: list[Requirement]) -> list[str]:
        return [*self.stated.get("pip", []), *sorted({str(one) for one in wanted if one.name != "torch"})]

    def unresolved(self, error: Unavailable, offline: bool) -> Stated:
        """Where another requirement is at fault, or no registry was asked, locking says so and the run goes on."""
        wanted = [_for_any_build(one) for one in self.family if applies(one)]
        own = [one for one in wanted if one.name == "torch"]
        exact = next(filter(None, map(exact_version, own)), None)
        if self.nearest:
            return self.nearest
        if offline and (exact or not any(one.specifier for one in own)):
            return {"torch": exact or LATEST, "pip": self._pip(wanted)}
        reason = f"No torch was found that meets {', '.join(map(str, self.family))}.\n{error.reason}"
        raise BadInput(reason, _REMEDY) from error


def _for_any_build(needed: Requirement) -> Requirement:
    """The place decides the build, and the Python has decided the marker."""
    versions = ",".join(str(part).partition("+")[0] for part in needed.specifier)
    return Requirement(canonicalize_name(needed.name) + f"[{','.join(needed.extras)}]" + versions)


def _allowed(
    known: list[TorchBuild], wanted: list[Requirement], python: str, spec: EnvironmentSpec
) -> Iterator[TorchBuild]:
    """Oldest first. As with pip, only an exact pin gets a release that was yanked, or one from after `as_of`."""
    own = [one for one in wanted if one.name == "torch"]
    allowed, is_exact = SpecifierSet(",".join(str(one.specifier) for one in own)), any(map(exact_version, own))
    builds: dict[str, list[TorchBuild]] = {}
    for build in known:
        is_late = spec.as_of and build.released and build.released > spec.as_of
        if build.python == python and (is_exact or not (build.yanked or is_late)):
            builds.setdefault(build.version, []).append(build)
    for version in releases_among(version for version in builds if allowed.contains(version, prereleases=True)):
        yield from builds[version]
