"""The environment that comes nearest to a set-up, and each way in which it falls short."""

import re
from collections.abc import Iterator
from typing import Any

from repro.intake.bug_reports.setup.setups import system_of
from repro.intake.bug_reports.setup.stack import pin_at, wheel_index
from repro.intake.bug_reports.vocabulary import FRAMEWORKS, package_name
from repro.model.cuda_builds import cuda_builds, nearest_cuda
from repro.model.environment import EnvironmentSpec
from repro.model.intake import BugReport, Offer, ReportedSetup
from repro.model.versions import (
    numbers,
    release_of,
    series,
    unreleased,
)

OLDEST_PYTHON = (3, 6)

_BUILT_AGAINST_TORCH = {"torchaudio", "torchvision"}
# Without these flags apex builds no kernels. Older commits read the arguments, and newer ones the variables.
_APEX_BUILD = {
    "args": ["--global-option=--cpp_ext", "--global-option=--cuda_ext"],
    "env": {"APEX_CPP_EXT": "1", "APEX_CUDA_EXT": "1"},
}


def offer(setup: ReportedSetup, report: BugReport) -> Offer:
    gaps = list(_platform_gaps(setup))
    if setup.image and (setup.torch is None or unreleased(setup.torch)):
        return _offer("ngc-" + setup.image.rpartition(":")[2], {"image": setup.image}, gaps)
    pins: dict[str, Any] = {}
    _pin_python(setup, pins, gaps)
    _pin_torch(setup, pins, gaps)
    _pin_packages(setup, report, pins, gaps)
    _pin_sources(setup, report, pins, gaps)
    device = f"cu{pins['cuda']}" if "cuda" in pins else "cpu"
    return _offer(f"torch-{pins['torch']}-{device}", pins, gaps)


def _offer(name: str, pins: dict[str, Any], gaps: list[str]) -> Offer:
    spec = EnvironmentSpec.model_validate(pins | {"stand_in": " ".join(gaps) or None})
    return Offer(name=f"{name}-stand-in" if gaps else name, spec=spec, gaps=gaps)


def _platform_gaps(setup: ReportedSetup) -> Iterator[str]:
    system = system_of(setup.os or "")
    if system != "Linux":
        yield f"{system} is unavailable; this is Linux on x86-64."
    elif setup.processor and setup.processor.lower() not in ("x86_64", "x86-64", "amd64"):
        yield f"{setup.processor} is unavailable; this is x86-64."


def python_of(version: str) -> tuple[int, int]:
    major, minor = numbers(version)[:2]
    return major, minor


def _pin_python(setup: ReportedSetup, pins: dict[str, Any], gaps: list[str]) -> None:
    if setup.python is None:
        return
    if python_of(setup.python) < OLDEST_PYTHON:
        pins["python"] = "{}.{}".format(*OLDEST_PYTHON)
        gaps.append(f"Python {setup.python} is too old to run trials; this is {pins['python']}.")
        return
    pins["python"] = release_of(setup.python)
    if unreleased(setup.python):
        gaps.append(f"Python {setup.python} is no release; this is {pins['python']}.")


def _pin_torch(setup: ReportedSetup, pins: dict[str, Any], gaps: list[str]) -> None:
    if setup.torch is None:
        pins["torch"] = "latest"
        gaps.append("The report gives no version of torch; this is the newest, on the CPU.")
        return
    release = pins["torch"] = release_of(setup.torch)
    kind = unreleased(setup.torch)
    kind = kind or {"source": "a source build", "nightly": "a nightly"}.get(setup.installer or "")
    if kind:
        gaps.append(f"torch {setup.torch} is {kind}, which is on no registry; this is release {release}.")
    if setup.cuda:
        cuda = series(setup.cuda)
        pins["cuda"] = nearest_cuda(release, cuda) if kind else cuda
        if setup.cuda_inferred:
            gaps.append(f"The report gives CUDA {cuda} without saying that it is torch's; this is the build for it.")
        if pins["cuda"] != cuda:
            gaps.append(f"That release has no build for CUDA {cuda}; this is for {pins['cuda']}.")
        pins |= _home_of_build(setup, release, pins["cuda"])
    elif setup.build in ("rocm", "xpu"):
        gaps.append(f"A build for {'ROCm' if setup.build == 'rocm' else 'XPU'} is unavailable; this is a CPU build.")
    elif setup.build is None:
        gaps.append("The report does not say which CUDA torch was built with, if any; this is a CPU build.")


def _home_of_build(setup: ReportedSetup, release: str, cuda: str) -> dict[str, Any]:
    """Where to look, for a build that is on neither PyPI nor conda-forge."""
    published = cuda_builds(release)
    if setup.installer == "pytorch":
        return {"channels": ["pytorch", "nvidia", "conda-forge"]}
    is_wheel = cuda in published or (not published and "+cu" in (setup.torch or ""))
    if is_wheel and setup.installer != "conda-forge" and published[:1] != [cuda]:
        return {"index": wheel_index(cuda)}
    return {}


def imported_packages(report: BugReport) -> set[str]:
    return {package_name(module) for block in report.code_blocks for module in block.imports}


def _pin_packages(setup: ReportedSetup, report: BugReport, pins: dict[str, Any], gaps: list[str]) -> None:
    """numpy, the frameworks, and what the report's code imports. The rest of a long list is seldom needed."""
    # PyPI's apex is another project.
    wanted = ({"numpy"} | FRAMEWORKS | imported_packages(report)) - {"apex"} - _commits(report).keys()
    for name in sorted(wanted & setup.packages.keys()):
        version = setup.packages[name]
        release = ".".join(map(str, numbers(version))) if unreleased(version) else version
        if unreleased(version):
            gaps.append(f"{name} {version} is no release; this is {release}.")
        pin, from_conda = pin_at(name, release), name in {"numpy", *_BUILT_AGAINST_TORCH} and "index" not in pins
        pins.setdefault("packages" if from_conda else "pip", []).append(pin.for_conda if from_conda else str(pin))
    _pin_files(report, pins, gaps)


def _pin_files(report: BugReport, pins: dict[str, Any], gaps: list[str]) -> None:
    """A file of requirements or an install line was written to be installed, so all of it is kept."""
    taken = {_name_in(text) for key in ("pip", "packages") for text in pins.get(key, [])} | _commits(report).keys()
    for key, entries in (("packages", report.conda), ("pip", report.pip)):
        for entry in entries:
            name = _name_in(entry)
            if name == "torch" and pins["torch"] == "latest" and entry != name:
                gaps.append(f"The range `{entry}` is not kept: name a release in `torch:`.")
            elif name == "apex" and name not in taken:
                gaps.append(f"`{entry}` is left out, since PyPI's apex is another project.")
            elif name in _BUILT_AGAINST_TORCH - taken and "index" not in pins:
                pins.setdefault("packages", []).append(entry.partition("+")[0])
            elif name not in taken and name != "torch":
                pins.setdefault(key, []).append(entry)


def _name_in(requirement: str) -> str:
    return package_name(re.split(r"[^\w.-]", requirement)[0])


def _commits(report: BugReport) -> dict[str, list[tuple[str, str]]]:
    found: dict[str, list[tuple[str, str]]] = {}
    for commit in report.commits:
        if commit.package and commit.git:
            found.setdefault(commit.package, []).append((commit.git, commit.commit))
    return found


def _pin_sources(setup: ReportedSetup, report: BugReport, pins: dict[str, Any], gaps: list[str]) -> None:
    commits = _commits(report)
    for name, ((git, commit), *others) in commits.items():
        if name == "torch":
            if setup.torch is None or not unreleased(setup.torch):
                gaps.append(f"The report names torch commit {commit[:12]}, which is not built here.")
        elif not all(other.startswith(commit) or commit.startswith(other) for _, other in others):
            gaps.append(f"The report names several commits of {name}, so it is left out.")
        else:
            build = {"build": _APEX_BUILD, "modules": ["amp_C"]} if name == "apex" and "cuda" in pins else {}
            pins.setdefault("sources", {})[name] = {"git": git, "commit": commit, **build}
    if "apex" in imported_packages(report) and "apex" not in commits:
        gaps.append("The report gives no commit of apex, which is on no registry, so it is left out.")
