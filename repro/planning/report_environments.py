"""The environment of each version that `verify` runs: the reporter's build, Python and packages, or the nearest."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property
from typing import Any

from repro.analysis.modes import compiles
from repro.environments.locking.packages import resolve_packages
from repro.environments.locking.releases import common_python
from repro.environments.registries import indexes
from repro.environments.registries.channels import Channels
from repro.environments.registries.torch_builds import known_builds
from repro.errors import BadInput, Unavailable
from repro.intake.pin_files import Pin
from repro.model.cuda_builds import pins_of_build, pytorch_index
from repro.model.environment import EnvironmentSpec
from repro.model.verification import Understood
from repro.model.versions import (
    PYTHONS,
    TORCH_FAMILY,
    by_preference,
    can_compile,
    finals,
    numbers,
    pythons_for,
    release_of,
    same_release,
    unreleased,
)
from repro.planning.pins import checked

NIGHTLY, NIGHTLY_CUDA = "nightly", "nightly for CUDA"
ON_CPU = "The script wants a GPU, and this machine has none: its CUDA devices were made the CPU."
YEARS_BACK = (*range(1, 8), 1.5, 2.5, 0.5, 3.5)
"""From the newest release, where a report has neither a version nor a date."""
MOST_STAND_INS = 8
_NAME_ONE = "Name one with --bad, or an environment with --with."
_NAMES = {
    "pypi": "PyPI's wheel",
    "conda": "conda-forge's CPU build",
    "cpu": "PyTorch's CPU wheel",
    "cuda": "PyTorch's CUDA wheel",
}


@dataclass
class ReportEnvironments:
    """With `offline`, no registry is asked, and each version is taken as the report has it."""

    report: Understood
    offline: bool = False
    on_cpu: bool = False
    """The CPU stands in for the GPU that the script needs."""
    notes: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """Each way in which this is not the reporter's set-up."""
    build: str | None = None
    guessed_build: str | None = None
    _listings: dict[str | None, dict[str, set[str]]] = field(default_factory=dict)

    @cached_property
    def needs_gpu(self) -> bool:
        return not self.on_cpu and self.report.needs_gpu

    @cached_property
    def _uses_compiler(self) -> bool:
        return self.report.package == "torch" and compiles(self.report.script)

    def fresh(self) -> "ReportEnvironments":
        """For another release, which may be in another build. No registry is asked twice."""
        return ReportEnvironments(self.report, self.offline, self.on_cpu, _listings=self._listings)

    def alone(self, version: str) -> EnvironmentSpec:
        self.choose_build([version])
        return self.specs([version])[0]

    def releases(self) -> list[str]:
        """Those of the package that can be installed in the chosen build, oldest first."""
        return finals(self._listing(self.build))

    def other_releases(self) -> list[str]:
        """Those that the chosen build lacks."""
        return [one for one in finals(self._listing(None)) if one not in self._listing(self.build)]

    def _listing(self, build: str | None) -> dict[str, set[str]]:
        """Each version of the package, with the Pythons that it suits."""
        if self.report.package == "torch":
            return self._torch_listing(build or "pypi")
        if None not in self._listings:
            self._listings[None] = {} if self.offline else _on_pypi(self.report.package)
        return self._listings[None]

    def _torch_listing(self, build: str) -> dict[str, set[str]]:
        if build not in self._listings:
            found = self._listings[build] = {}
            spec = EnvironmentSpec.model_validate({"torch": "latest"} | self._source(build))
            with suppress(Unavailable):
                for one in [] if self.offline else known_builds(spec, Channels([])):
                    if build == "pypi" or one.cuda == spec.cuda:
                        found.setdefault(one.version, set()).add(one.python)
        return self._listings[build]

    def _source(self, build: str) -> dict[str, Any]:
        if build in (NIGHTLY, NIGHTLY_CUDA):
            cuda = self.report.cuda if build == NIGHTLY_CUDA else None
            top, _, folder = pytorch_index(cuda).rpartition("/")
            return {"index": f"{top}/nightly/{folder}", "cuda": cuda}
        return pins_of_build(build, self.report.cuda)

    def stand_ins(self) -> list[str]:
        """The releases to try where the reporter's version is none, likeliest first."""
        report, known = self.report, finals(self._listing(None))
        leads_to = report.bad and self.release_for(report.bad, is_bad=True)
        if leads_to and self.lacks(leads_to):
            leads_to = next((one for one in known if numbers(one) > numbers(leads_to)), None)
        if report.bad and leads_to:
            is_after = numbers(leads_to) >= numbers(report.bad)[:3]
            before = [one for one in known if is_after and numbers(one) < numbers(leads_to)][-1:]
            # Most bugs are older than the last release, and many are fixed by the next. A regression is not.
            return [leads_to, *before] if report.good else [*before, leads_to]
        if not known:
            raise BadInput(f"The report names no release of {report.package}, and none can be listed.", _NAME_ONE)
        days = {one: day for one, day in _days(report.package).items() if one in known}

        def of_day(day: date) -> list[str]:
            return [one for one in known if days.get(one, date.max) <= day][-1:]

        if report.written:
            # What broke on a branch is first in the next series.
            then = of_day(report.written)
            after = [one for one in known if then and numbers(one)[:2] > numbers(then[0])[:2]][:1]
            return list(dict.fromkeys([*then, *after, known[-1]]))
        last = days.get(known[-1]) if _is_recognisable(report) else None
        earlier = [one for years in YEARS_BACK if last for one in of_day(last - timedelta(days=365 * years))]
        return list(dict.fromkeys([known[-1], *filter(self._fits, earlier)]))[:MOST_STAND_INS]

    def reserves(self, stand_ins: list[str]) -> list[str]:
        """Where a report has neither a version nor a date: one release of each series between its stand-ins."""
        if self.report.bad or self.report.written:
            return []
        tried = {numbers(one)[:2] for one in stand_ins}
        firsts = {numbers(one)[:2]: one for one in reversed(finals(self._listing(None)))}
        return [one for key, one in firsts.items() if key > min(tried) and key not in tried and self._fits(one)]

    def _fits(self, version: str) -> bool:
        report = self.report
        is_too_early = self._uses_compiler and numbers(version) < (2,)
        return not is_too_early and (not report.python or self.suits(version, report.python))

    def lacks(self, version: str) -> bool:
        """Whether a version from the report's text is on no registry. It may be too old, or be something else's."""
        origin, builds = self.report.origins.get("bad"), (None, "conda")
        known = [one for build in builds for one in self._listing(build)]
        return bool(known and origin and not origin.flag) and not any(same_release(one, version) for one in known)

    def newest(self) -> str | None:
        return next(reversed(finals(self._listing(None))), None)

    def nightly(self) -> EnvironmentSpec | None:
        """The reporter's own nightly of torch, while PyTorch's index has it."""
        report = self.report
        if self.offline or report.package != "torch" or ".dev" not in (report.bad or ""):
            return None
        on_gpu = self.needs_gpu or report.prefers_gpu
        self.build = NIGHTLY_CUDA if report.cuda and on_gpu else NIGHTLY
        if not (pythons := by_preference(self._listing(self.build).get(str(report.bad), ()))):
            return None
        if report.cuda and not on_gpu:
            self.gaps.append("This is the reporter's nightly in its build for the CPU.")
        return self.spec(str(report.bad), report.python if report.python in pythons else pythons[0], pinned=True)

    def release_for(self, stated: str, *, is_bad: bool) -> str:
        """A bad series means its first release, since a later one may have the fix. A good one means its last."""
        listing = self._listing(None)
        known = finals(listing)
        if stated.startswith("<"):
            earlier = [release for release in known if numbers(release) < numbers(stated[1:])]
            if not earlier:
                raise Unavailable(f"No release of {self.report.package} before {stated[1:]} is known.", "Give --good.")
            return earlier[-1]
        if stated in listing:
            return stated
        wanted = release_of(stated) if self.report.package == "torch" else ".".join(map(str, numbers(stated)))
        if fitting := [release for release in known if same_release(release, wanted)]:
            return fitting[0 if is_bad else -1]
        if unreleased(stated):
            return known[-1] if known and numbers(known[-1]) < numbers(wanted) else wanted
        return stated

    def choose_build(self, versions: list[str]) -> None:
        """The reporter's, if it has every one of these versions. Where the report shows none, the smallest."""
        report = self.report
        if report.platform:
            self.gaps.append(f"The reporter uses {report.platform}; this is Linux on x86-64.")
        if self.on_cpu:
            self.gaps.append(ON_CPU)
        if report.package != "torch":
            versions = [torch] if (torch := self._pinned_torch()) else []
        if not versions:
            return
        on_gpu = self.needs_gpu or report.prefers_gpu
        is_asked = "build" in report.origins and report.origins["build"].flag
        # No build for Linux is the reporter's where they use another system, and no release where they use a nightly.
        is_other = (
            self.on_cpu
            or report.platform
            or (report.bad and unreleased(report.bad))
            or (on_gpu and report.build == "conda")
        )
        own = [report.build] if report.build in _NAMES and (is_asked or not is_other) else []
        others = ["pypi"] if on_gpu else ["pypi", "conda"] if report.cuda and not is_other else ["conda", "pypi"]
        options = [*own, *others]
        self.build = next((one for one in options if self.offline or self._has(one, versions)), options[-1])
        if report.build is None:
            self.guessed_build = f"The report does not show its build of torch; this is {_NAMES[self.build]}."
            self.notes.append(
                self.guessed_build + (" For PyPI's wheel, give --build pypi." if self.build != "pypi" else "")
            )
        elif report.build_overruled:
            self.gaps.append(f"This is {_NAMES[self.build]} of torch, and the report shows another build.")
        elif self.build not in own and not self.on_cpu:
            theirs = _NAMES.get(report.build, "build")
            self.gaps.append(f"The reporter's torch ({theirs}) is unavailable here; this is {_NAMES[self.build]}.")

    def _has(self, build: str, versions: list[str]) -> bool:
        listing = self._torch_listing(build)
        return all(any(same_release(known, version) for known in listing) for version in versions)

    def _pinned_torch(self) -> str | None:
        versions = "" if self.report.package in TORCH_FAMILY else self.report.packages.get("torch", "")
        return versions[2:].removesuffix(".*").partition("+")[0] if versions.startswith("==") else None

    def specs(self, versions: list[str]) -> list[EnvironmentSpec]:
        """The versions that are compared share a Python and the report's pins, if they can."""
        stated = self.report.python
        python = stated if stated and all(self.suits(version, stated) for version in versions) else None
        if python is None and not self.offline:
            with suppress(Unavailable):
                specs = [self.spec(version, None, pinned=False) for version in versions]
                # torch's own builds say which Pythons suit it, which spares a resolve for each.
                python = common_python(
                    [one.model_copy(update={"companions": []}) if one.torch else one for one in specs]
                )
            if python and not all(self.suits(version, python) for version in versions):
                python = next((one for one in PYTHONS if all(self.suits(version, one) for version in versions)), python)
            if stated:
                self.notes.append(f"Python {stated} does not suit every version; this is {python or 'one for each'}.")
        return [self._pinned_if_possible(version, python) for version in versions]

    def _pinned_if_possible(self, version: str, python: str | None) -> EnvironmentSpec:
        pinned, loose = (self.spec(version, python, pinned=flag) for flag in (True, False))
        try:
            if pinned != loose and not self.offline:
                resolve_packages(pinned)
        except Unavailable as error:
            why = error.reason.partition("\n")[0][:200]
            self.notes.append(f"With {self.report.package} {version}, the other packages are of its own time. {why}")
            return loose
        return pinned

    def suits(self, version: str, python: str) -> bool:
        """On the reporter's own release and Python, that the compiler does not work may be the complaint."""
        report = self.report
        is_theirs = python == report.python and report.bad and same_release(version, report.bad)
        if self._uses_compiler and not (is_theirs or can_compile(version, python)):
            return False
        return python in self._listing(self.build).get(version, {python})

    def spec(self, version: str, python: str | None, *, pinned: bool) -> EnvironmentSpec:
        report = self.report
        stated: dict[str, Any] = {"python": python, "pip": [], "packages": [], "companions": []}
        torch = version if report.package == "torch" else self._pinned_torch()
        if torch:
            stated |= {"torch": torch} | self._source(self.build or "conda")
        if report.package != "torch":
            stated["pip"].append(
                f"{report.package}=={version}{'' if version in self._listing(None) or version.count('.') > 1 else '.*'}"
            )
        for key, requirement in self._others(torch, pinned):
            stated[key].append(requirement)
        if report.package != "torch" and not stated["companions"]:
            # With a companion, what the package depends on is of its own time too. An old pandas cannot use NumPy 2.
            stated["companions"].append(report.package)
        stated["stand_in"] = " ".join(self.gaps) or None
        return checked({key: value for key, value in stated.items() if value}, f"{report.package} {version}")

    def _others(self, torch: str | None, pinned: bool) -> Iterator[tuple[str, str]]:
        report = self.report
        for name, versions in report.packages.items():
            is_tied = name in TORCH_FAMILY and (report.package in TORCH_FAMILY or self.build == "conda")
            # A torch from before NumPy 2 cannot use it.
            too_new = name == "numpy" and versions.startswith("==2") and torch and numbers(torch) < (2, 3)
            if name == "torch" and torch:
                continue
            if name in report.from_conda and not is_tied:
                yield "packages", Pin(name, versions).for_conda if pinned else name
            elif pinned and versions and not is_tied and not too_new:
                yield "pip", name + versions
            else:
                yield "companions", name


def _is_recognisable(report: Understood) -> bool:
    """Whether its symptom can be told from the other ways in which a script fails on a release of another time."""
    shown = report.fails_with
    is_quoted = bool(shown and (shown.message or shown.kind != "exception")) or report.warns_with or report.shown
    is_checked = report.silent or (report.symptom == "output" and "assert" in report.script)
    return bool(is_quoted) or is_checked or compiles(report.script)


def _days(package: str) -> dict[str, date]:
    """The first upload of each version."""
    files = sorted(
        (file.uploaded, file.version.public)
        for file in indexes.files(indexes.PYPI, package)
        if file.uploaded and file.version
    )
    return {version: day for day, version in reversed(files)}


def _on_pypi(package: str) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    with suppress(Unavailable):
        for file in indexes.files(indexes.PYPI, package):
            tag = file.name.split("-")[-3] if file.is_wheel else "py3"
            if file.version and (tag.startswith("py") or "linux" in file.name):
                compiled = tag.startswith("cp3") and "abi3" not in file.name
                pythons = {f"3.{tag[3:]}"} if compiled else set(pythons_for(file.requires_python))
                found.setdefault(file.version.public, set()).update(pythons if file.is_wheel else ())
    return {version: pythons or set(PYTHONS) for version, pythons in found.items()}
