"""The environment that comes nearest to a set-up, and each way in which it falls short."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from repro.intake.bug_reports.setup.setups import system_of
from repro.intake.bug_reports.setup.stack import pin_at
from repro.intake.bug_reports.vocabulary import FRAMEWORKS, package_name
from repro.intake.pin_files import Pins, pins_for
from repro.model.cuda_builds import cuda_builds, nearest_cuda, pins_of_build, whose_build
from repro.model.environment import EnvironmentSpec
from repro.model.intake import BugReport, Offer, ReportedSetup
from repro.model.versions import TORCH_FAMILY, numbers, release_of, series, unreleased

OLDEST_PYTHON = (3, 6)

# Without these flags apex builds no kernels. Older commits read the arguments, and newer ones the variables.
_APEX_BUILD = {
    "args": ["--global-option=--cpp_ext", "--global-option=--cuda_ext"],
    "env": {"APEX_CPP_EXT": "1", "APEX_CUDA_EXT": "1"},
}


def offer(setup: ReportedSetup, report: BugReport, asked: Pins) -> Offer:
    """`asked` is what the report's files and install lines ask for."""
    pins: dict[str, Any] = {}
    gaps = []
    if (system := system_of(setup.os or "")) != "Linux":
        gaps.append(f"{system} is unavailable; this is Linux on x86-64.")
    elif setup.processor and setup.processor.lower() not in ("x86_64", "x86-64", "amd64"):
        gaps.append(f"{setup.processor} is unavailable; this is x86-64.")
    if setup.image and (setup.torch is None or unreleased(setup.torch)):
        name, pins["image"] = "ngc-" + setup.image.rpartition(":")[2], setup.image
    else:
        _pin_python(setup, pins, gaps)
        _pin_torch(setup, pins, gaps)
        _pin_packages(setup, report, asked, pins, gaps)
        _pin_sources(setup, report, pins, gaps)
        name = f"torch-{pins['torch']}-" + (f"cu{pins['cuda']}" if "cuda" in pins else "cpu")
    spec = EnvironmentSpec.model_validate(pins | {"stand_in": " ".join(gaps) or None})
    return Offer(name=f"{name}-stand-in" if gaps else name, spec=spec, gaps=gaps)


def _pin_python(setup: ReportedSetup, pins: dict[str, Any], gaps: list[str]) -> None:
    if setup.python is None:
        return
    if numbers(setup.python) < OLDEST_PYTHON:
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
    """As `verify` chooses it. A CUDA for which PyTorch published no wheel is left to the conda channels."""
    if setup.installer == "pytorch":
        return {"channels": ["pytorch", "nvidia", "conda-forge"]}
    published = cuda_builds(release)
    build = whose_build(release, "cuda", cuda, setup.installer if setup.installer == "conda-forge" else None)
    is_wheel = cuda in published or (not published and "+cu" in (setup.torch or ""))
    return pins_of_build(build, cuda) if build and (is_wheel or build != "cuda") else {}


def imported_packages(report: BugReport) -> set[str]:
    return {package_name(module) for block in report.code_blocks for module in block.imports}


def _pin_packages(setup: ReportedSetup, report: BugReport, asked: Pins, pins: dict[str, Any], gaps: list[str]) -> None:
    """All that is asked for; and of a list of what is installed, numpy, the frameworks and what the code imports."""
    chosen, is_conda = pins_for(asked, pins.get("python")), "index" not in pins and pins.get("torch_from") != "pypi"
    for name in sorted(({"numpy"} | FRAMEWORKS | imported_packages(report)) & setup.packages.keys() - {"apex"}):
        version = setup.packages[name]
        if unreleased(version):
            version = ".".join(map(str, numbers(version)))
            gaps.append(f"{name} {setup.packages[name]} is no release; this is {version}.")
        chosen[name] = replace(pin_at(name, version), conda=name == "numpy" and is_conda)
    built = {commit.package for commit in report.commits if commit.git}
    for name, pin in chosen.items():
        if name == "torch" and pins["torch"] == "latest" and pin.versions:
            gaps.append(f"The range `{pin}` is not kept: name a release in `torch:`.")
        elif name == "torch" or name in built:
            continue
        elif name == "apex":
            gaps.append(f"`{pin}` is left out, since PyPI's apex is another project.")
        elif pin.conda or (name in TORCH_FAMILY and is_conda):
            pins.setdefault("packages", []).append(pin.for_conda.partition("+")[0])
        else:
            pins.setdefault("pip", []).append(str(pin))


def _pin_sources(setup: ReportedSetup, report: BugReport, pins: dict[str, Any], gaps: list[str]) -> None:
    commits = defaultdict(list)
    for named in report.commits:
        if named.package and named.git:
            commits[named.package].append((named.git, named.commit))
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
