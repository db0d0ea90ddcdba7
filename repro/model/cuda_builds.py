"""Which CUDA builds PyTorch published, by release series, and what each CUDA release can compile."""

import os
from collections.abc import Mapping
from typing import TypeVar

from repro.model.verification import Build
from repro.model.versions import numbers, series

# For reading reports. The first of each is the wheel on PyPI, whose own metadata decides wherever it names a CUDA.
CUDA_BUILDS = {
    "0.4": "9.0 8.0 9.1 9.2",
    "1.0": "9.0 8.0 10.0",
    "1.1": "9.0 10.0",
    "1.2": "10.0 9.2",
    "1.3": "10.1 9.2 10.0",
    "1.4": "10.1 9.2 10.0",
    "1.5": "10.2 9.2 10.1",
    "1.6": "10.2 9.2 10.1",
    "1.7": "10.2 9.2 10.1 11.0",
    "1.8": "10.2 10.1 11.1",
    "1.9": "10.2 11.1",
    "1.10": "10.2 11.1 11.3",
    "1.11": "10.2 11.3 11.5",
    "1.12": "10.2 11.3 11.6",
    "1.13": "11.7 11.6",
    "2.0": "11.7 11.8",
    "2.1": "12.1 11.8",
    "2.2": "12.1 11.8",
    "2.3": "12.1 11.8",
    "2.4": "12.1 11.8 12.4",
    "2.5": "12.4 11.8 12.1",
    "2.6": "12.4 11.8 12.6",
    "2.7": "12.6 11.8 12.8",
    "2.8": "12.8 12.6 12.9",
    "2.9": "12.8 12.6 13.0",
}
PYPI_CUDA = (
    {torch: builds.split()[0] for torch, builds in CUDA_BUILDS.items()}
    | {"2.10": "12.8"}
    | dict.fromkeys(("2.11", "2.12", "2.13", "2.14"), "13.0")
)

# From NVIDIA's installation guides and nvcc's manuals. Each row holds until the next.
_NEWEST_GCC = {"8.0": 5, "9.0": 6, "9.2": 7, "10.1": 8, "11.0": 9, "11.1": 10, "11.4": 11, "12.0": 12, "12.4": 13}
_NEWEST_GCC |= {"12.8": 14, "13.0": 15}
_NEWEST_CAPABILITY = {"8.0": "6.2", "9.0": "7.0", "10.0": "7.5", "11.0": "8.0", "11.1": "8.6", "11.8": "9.0"}
_NEWEST_CAPABILITY |= {"12.8": "12.0", "12.9": "12.1"}
T = TypeVar("T")


def row_for(table: Mapping[str, T], cuda: str) -> T | None:
    """The value of the last release in `table` that is no later than `cuda`."""
    return next((table[release] for release in reversed(list(table)) if numbers(release) <= numbers(cuda)), None)


def pytorch_folder(cuda: str | None) -> str:
    """Also the suffix of the versions in it."""
    return "cu" + cuda.replace(".", "") if cuda else "cpu"


def pytorch_index(cuda: str | None) -> str:
    """PyTorch's index of the wheels for that CUDA, or for the CPU."""
    top = os.environ.get("REPRO_TORCH_INDEX") or "https://download.pytorch.org/whl"
    return f"{top.rstrip('/')}/{pytorch_folder(cuda)}"


def whose_build(torch: str, kind: str | None, cuda: str | None, installer: str | None) -> Build | None:
    """`kind` is what it was built for. A version with a suffix is a wheel's, whatever is said of the installer."""
    if installer and "+" not in torch:
        return "conda" if installer == "conda-forge" else "other"
    if kind == "cuda":
        return "pypi" if cuda == PYPI_CUDA.get(series(torch)) else "cuda"
    return "cpu" if kind == "cpu" else "other" if kind else None


def pins_of_build(build: str, cuda: str | None) -> dict[str, str | None]:
    """Those that make an environment take torch from there."""
    if build == "cuda":
        return {"index": pytorch_index(cuda), "cuda": cuda}
    return {"index": pytorch_index(None)} if build == "cpu" else {"torch_from": build}


def cuda_builds(torch: str) -> list[str]:
    """Empty for a release newer than this table."""
    return CUDA_BUILDS.get(series(torch), "").split()


def nearest_cuda(torch: str, cuda: str) -> str:
    """Among the release's builds, the nearest to `cuda`."""

    def place(version: str) -> int:
        major, minor = numbers(version)
        return 100 * major + minor

    return min(cuda_builds(torch) or [cuda], key=lambda build: abs(place(build) - place(cuda)))


def newest_gcc(cuda: str) -> int | None:
    """The newest major release of gcc that this nvcc accepts."""
    return row_for(_NEWEST_GCC, cuda)


def newest_capability(cuda: str) -> str | None:
    """The newest compute capability that this nvcc can compile for, or None if no known card is too new for it."""
    found = row_for(_NEWEST_CAPABILITY, cuda)
    return None if found == max(_NEWEST_CAPABILITY.values(), key=numbers) else found


def cards_for(capability: str) -> str:
    """Common cards that run binary code for this capability."""
    cards = {"6": "a P100 or a GTX 1080", "7": "a V100, a T4 or an RTX 2080", "8": "an A100, an A10G or an RTX 3090"}
    cards |= {"9": "an H100 or an A100", "10": "a B200 or an H100", "12": "an RTX 5090 or an H100"}
    return cards.get(capability.partition(".")[0], "a card that it is built for")
