"""What a version is, in a report's text and in a pin such as 3.9, 1.12.1+cu113 or `latest`."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

LATEST = "latest"
VERSION = (
    r"\d{1,4}(?:\.\d{1,9}){1,4}(?:[._]?(?:a|b|rc)\d{1,3})?(?:[._]?(?:dev|post)\d{0,14}){0,2}"
    r"(?:\+\w{1,50}(?:\.\w{1,40}){0,6})?"
)
"""Finds one in running text. Every part is bounded, so a search takes linear time."""
PYTHONS = ("3.11", "3.9", "3.10", "3.12", "3.13", "3.14", "3.8", "3.7", "3.6", *(f"3.{n}" for n in range(15, 30)))
"""Best first. The order is the same for every release, so that neighbouring releases share a Python."""
TORCH_FAMILY = (
    *("torch", "torchvision", "torchaudio", "torchtext", "torchdata", "torchcodec", "torchao", "torchrec"),
    *("torch-tensorrt", "fbgemm-gpu", "xformers", "triton", "pytorch-triton", "torchtriton"),
)
"""What is built anew for each release of torch and each CUDA."""
_NEVER_RELEASED = {"0.5": "1.0.0", "1.14": "2.0.0"}


@lru_cache(4096)
def parse(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


@lru_cache(4096)
def numbers(version: str) -> tuple[int, ...]:
    """The release's numbers, also where what follows them is no part of a Python version, as in 2.1.0-custom."""
    found = re.match(r"v?(\d{1,30}(?:\.\d{1,30})*)", version)
    return Version(found[1]).release if found else ()


def padded(version: str) -> tuple[int, ...]:
    """2.1 is 2.1.0."""
    return (*numbers(version), 0, 0)[: max(3, len(numbers(version)))]


def series(version: str) -> str:
    return ".".join(map(str, numbers(version)[:2]))


def same_release(one: str, other: str) -> bool:
    """2.1 may be 2.1.2+cpu."""
    short, long = sorted((numbers(one), numbers(other)), key=len)
    return short == long[: len(short)]


def is_series(pin: str) -> bool:
    return pin != LATEST and pin.partition("+")[0].count(".") < 2


def meets(version: str, pin: str | None) -> bool:
    """Three parts are exact, and fewer name a series. A packager's `.post104` or `+cpu` makes no other release."""
    if pin is None or pin == LATEST:
        return True
    have, want = parse(version), parse(pin)
    if have is None or want is None:
        return version == pin
    if is_series(pin):
        return have.release[: len(want.release)] == want.release
    return (Version(have.base_version), have.pre, have.dev) == (Version(want.base_version), want.pre, want.dev)


def allows(specifier: str, version: str) -> bool:
    """Whether a range as pip writes it, such as >=2,<2.3, holds the version. One that cannot be read holds none."""
    try:
        return SpecifierSet(specifier).contains(version, prereleases=True)
    except InvalidSpecifier:
        return False


def applies(needed: Requirement, python: str | None = None, extra: str = "") -> bool:
    """Whether its marker holds on Linux x86-64, with this Python, or with some Python."""
    linux = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "platform_machine": "x86_64"}
    return needed.marker is None or any(
        needed.marker.evaluate(linux | {"python_version": series(one), "python_full_version": one, "extra": extra})
        for one in ([python] if python else PYTHONS)
    )


def in_order(versions: Iterable[str]) -> list[str]:
    """Oldest first, each once, without what is no version."""
    parsed = {version: text for text in versions if (version := parse(text))}
    return [parsed[version] for version in sorted(parsed)]


def finals(versions: Iterable[str]) -> list[str]:
    """The final releases among `versions`, oldest first."""
    return [version for version in in_order(versions) if not Version(version).is_prerelease]


def by_preference(pythons: Iterable[str]) -> list[str]:
    found = set(pythons)
    return [python for python in PYTHONS if python in found]


_FIRST_TO_COMPILE = {"3.11": (2, 1), "3.12": (2, 4), "3.13": (2, 6), "3.14": (2, 10)}


def can_compile(torch: str, python: str) -> bool:
    """torch has wheels for a new Python before `torch.compile` works on it."""
    return numbers(torch) >= _FIRST_TO_COMPILE.get(python, ())


@lru_cache(256)
def pythons_for(specifier: str | None) -> Sequence[str]:
    """The series of which some release meets a `requires-python`, best first."""
    named = re.findall(r"3\.\d+\.\d+", specifier or "")
    return by_preference(
        series(release)
        for release in (*named, *(f"{python}.{patch}" for python in PYTHONS for patch in (0, 99)))
        if allows(specifier or "", release)
    )


def release_of(torch: str) -> str:
    """The release that a version of torch is, or that it leads up to."""
    return _NEVER_RELEASED.get(series(torch), ".".join(map(str, numbers(torch))))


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


def passed_over(label: str, line: Sequence[str], lacking: Iterable[str]) -> list[str]:
    """Those of `lacking` that came out between `label` and the version before it in `line`."""
    before = line[max(line.index(label) - 1, 0)]
    return [one for one in lacking if padded(before) < padded(one) < padded(label)]
