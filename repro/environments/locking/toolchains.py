"""Lock what is needed beyond an environment's pins: compilers, system libraries, and Python's build tools."""

from packaging.utils import canonicalize_name

from repro.environments.locking.availability import WITHOUT_NVIDIA_IMAGES
from repro.environments.locking.packages import solve_tools
from repro.environments.locking.requirements import Request, provided_by, requirement, resolve_requirements
from repro.environments.registries.channels import Channels, Unsolvable
from repro.errors import Unavailable
from repro.model.cuda_builds import newest_gcc
from repro.model.lock import CondaPackage, Lock, LockedSource, PipPackage
from repro.model.supplies import NVCC, Supply
from repro.model.versions import allows, applies, parse, series

FIRST_CONDA_NVCC = 12
CUDA_HEADERS = ["cuda-cudart-dev", "libcublas-dev", "libcusolver-dev", "libcusparse-dev", "libcurand-dev"]
"""What torch's own headers include."""
CUDA_FOR_CMAKE = ["cuda-libraries-dev", "cuda-nvml-dev", "cuda-cupti-dev", "cuda-nvtx-dev"]
NEWEST_GCC = 13
"""For trials. It compiles the headers of every release of torch, which later ones are too strict for."""


def solve_supply(supply: Supply, lock: Lock) -> list[CondaPackage]:
    """The packages to add, so that nothing which is installed changes."""
    have = {package.name: f"{package.name} =={package.version} {package.build}" for package in lock.installed}
    specs, gcc = list(supply.packages), NEWEST_GCC
    if cuda := lock.spec.cuda or _cuda_of_wheels(lock):
        gcc = min(gcc, newest_gcc(cuda) or gcc)
    if supply is NVCC:
        if not cuda or int(cuda.split(".")[0]) < FIRST_CONDA_NVCC:
            reason = f"conda-forge has an nvcc only for a torch that is built for CUDA {FIRST_CONDA_NVCC} or later."
            raise Unavailable(reason, "Name an image that has one under `base`.")
        specs += [*([] if "cuda-version" in have else [f"cuda-version {cuda}.*"]), "cuda-nvcc", *CUDA_HEADERS]
    limits = [*have.values(), *([] if "gcc_impl_linux-64" in have else [f"gcc_impl_linux-64 <{gcc + 1}"])]
    solved = solve_tools([spec for spec in specs if spec not in have], Channels(lock.spec.channels), limits)
    return [package for package in solved if package.name not in have]


def _cuda_of_wheels(lock: Lock) -> str | None:
    runtimes = (package.version for package in lock.pip if package.name.startswith("nvidia-cuda-runtime"))
    return next(map(series, runtimes), None)


def toolchain_specs(lock: Lock) -> list[str]:
    """The conda packages that the sources need. Pure Python needs none, nor does a source with `build.image`."""
    sources = [source for source in lock.sources if source.compiled and not source.source.build.image]
    if not sources:
        return []
    cmake = any(source.cmake for source in sources)
    specs = ["gcc", "gxx", "ninja", "make", *(["cmake"] if cmake else [])]
    source = next((source for source in sources if source.cuda), None)
    if not (source and (cuda := source.source.build.nvcc or lock.spec.cuda)):
        return specs
    if int(cuda.split(".")[0]) >= FIRST_CONDA_NVCC:
        specs += [f"cuda-version {cuda}.*", f"cuda-nvcc {cuda}.*", "cuda-profiler-api", *CUDA_HEADERS]
        return specs + (CUDA_FOR_CMAKE if cmake else [])
    if lock.spec.channels and Channels(lock.spec.channels).records(f"cuda-nvcc {cuda}.*"):
        # NVIDIA's own packages do not say which gcc they accept.
        return [*specs, f"gxx <{(newest_gcc(cuda) or 0) + 1}", f"cuda-nvcc {cuda}.*", f"cuda-libraries-dev {cuda}.*"]
    raise Unavailable(
        f"{source.name} must be compiled by the nvcc of CUDA {cuda}, and conda-forge's start at {FIRST_CONDA_NVCC}.0.",
        f"Name an image that has it, such as one of nvidia/cuda:{cuda}*-devel, under `build: {{image: ...}}`. "
        + WITHOUT_NVIDIA_IMAGES,
    )


def solve_toolchain(specs: list[str], lock: Lock) -> list[CondaPackage]:
    """What g++ compiles must load with the environment's own C++ runtime, so g++ may be no newer than that."""
    runtimes = [package.version for package in lock.conda if package.name in ("libstdcxx", "libstdcxx-ng")]
    limits = [f"gxx <{int(version.split('.')[0]) + 1}" for version in runtimes]
    try:
        return solve_tools(specs, Channels(lock.spec.channels), limits)
    except Unsolvable as error:
        raise Unavailable(
            f"No compilers suit this environment. {error.reason}", "Name an image that has them under `build.image`."
        ) from error


def build_requirements(source: LockedSource, lock: Lock) -> list[str]:
    """What the source asks for, with a pip that knows its arguments and a setuptools that its torch can use."""
    wanted = ["pip", *source.build_requires]
    if any(argument.startswith(("--global-option", "--build-option")) for argument in source.source.build.args):
        wanted += ["pip<23.1; python_version < '3.12'", "pip<25.3"]
    # Before 2.2, torch.utils.cpp_extension imports a part of pkg_resources that setuptools 70 removed.
    torch = parse(_provided(lock).get("torch", ""))
    stated = [needed for needed in map(requirement, wanted) if needed.name == "setuptools"]
    if torch and torch.release < (2, 2) and stated and all(needed.specifier.contains("69.5.1") for needed in stated):
        wanted.append("setuptools<70")
    # setuptools takes the environment's `packaging` before its own copy, and fails with an old one.
    if "packaging" in _provided(lock) and not lock.spec.as_of and not allows(">=24.2", _provided(lock)["packaging"]):
        wanted.append("packaging>=24.2; python_version >= '3.8'")
    return wanted


def _provided(lock: Lock) -> dict[str, str]:
    programs = {package.name: package.version for package in lock.conda if package.name in ("cmake", "ninja")}
    return programs | provided_by(lock.conda) | {package.name: package.version for package in lock.pip}


def build_wheels(requirements: list[str], lock: Lock) -> list[PipPackage]:
    """The build requirements that the environment lacks, or has in another version.

    torch is never among them, whatever a pyproject.toml asks: the build is against the environment's own.
    """
    spec, provided = lock.spec, _provided(lock)
    built = {"torch", *(canonicalize_name(name) for name in spec.sources)}
    python = next(package.version for package in lock.conda if package.name == "python")
    wanted = []
    for needed in map(requirement, requirements):
        name = canonicalize_name(needed.name)
        if name not in built and applies(needed, python):
            wanted.append(str(needed))
            if name in provided and not needed.specifier.contains(provided[name], prereleases=True):
                del provided[name]
    fixed = {name: [version] for name, version in ({"torch": "99"} | provided).items()}
    return resolve_requirements(Request(wanted, python, fixed, spec.index, spec.as_of)).wheels
