"""What a torch version says of its build."""

import re

from repro.model.cuda_builds import CUDA_BUILDS

_NEVER_RELEASED = {"0.5": "1.0.0", "1.14": "2.0.0"}


def series(version: str) -> str:
    return ".".join(re.findall(r"\d+", version)[:2])


def cuda_builds(torch: str) -> list[str]:
    """Empty for a release newer than this table."""
    return CUDA_BUILDS.get(series(torch), "").split()


def release_of(version: str) -> str:
    """The release that a version is, or that it leads up to."""
    numbers = re.sub(r"(?<=\d)(?!\d|\.\d).*", "", version)
    return _NEVER_RELEASED.get(series(numbers), numbers)


def unreleased(version: str) -> str | None:
    """What kind of build this is, if it is on no registry."""
    public, _, local = version.partition("+")
    if "dev" in public:
        return "a nightly"
    if "rc" in public:
        return "a release candidate"
    if "nv" in local:
        return "NVIDIA's own build"
    if re.search(r"\d[._]?[ab]\d", public) or not re.fullmatch(r"(?:(?:cu\d|cpu|rocm|xpu)[\w.]*)?", local):
        return "a source build"
    return None


def build_of(tag: str) -> tuple[str | None, str | None]:
    """What a wheel's local version or a conda build string says: the kind of build, and its CUDA."""
    if cuda := re.search(r"(?<![a-z])cu(?:da)?_?(?:(\d{1,2}\.\d)|(\d{1,2})(\d)(?![\d.]))", tag):
        return "cuda", cuda[1] or f"{cuda[2]}.{cuda[3]}"
    return next((kind for kind in ("cpu", "rocm", "xpu") if kind in tag), None), None


def nearest_cuda(torch: str, cuda: str) -> str:
    """Among the release's builds, the nearest to `cuda`."""

    def place(version: str) -> int:
        major, minor = version.split(".")
        return 100 * int(major) + int(minor)

    return min(cuda_builds(torch) or [cuda], key=lambda build: abs(place(build) - place(cuda)))
