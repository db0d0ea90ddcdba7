"""What a bisection can choose from: a package's releases, and a Python that suits several environments."""

from collections.abc import Sequence
from typing import Literal

from packaging.utils import canonicalize_name
from packaging.version import Version

from repro.environments.locking.packages import choices, resolve_packages
from repro.environments.locking.requirements import requirement
from repro.environments.registries import indexes
from repro.environments.registries.channels import Channels, Unsolvable, package_name
from repro.environments.registries.torch_builds import for_stated_cuda, known_builds, releases_among
from repro.errors import MachineFailure, Unavailable
from repro.model.environment import TORCH_NAMES, EnvironmentSpec
from repro.model.versions import by_preference

Kind = Literal["torch", "python", "conda", "pip"]


def releases(package: str, spec: EnvironmentSpec) -> tuple[Kind, list[str]]:
    """The key of `spec` that pins `package`, and its releases there, oldest first.

    Yanked ones are among them: a release is often yanked for the very bug that is being looked for.
    """
    name = canonicalize_name(package)
    channels = Channels(spec.channels)
    kinds: list[Kind] = ["pip", "conda"]
    if name in TORCH_NAMES:
        kinds = ["torch"]
    elif name == "python":
        kinds = ["python"]
    elif name in (canonicalize_name(package_name(text)) for text in spec.packages):
        kinds = ["conda"]
    elif name in (canonicalize_name(requirement(text).name) for text in spec.pip):
        kinds = ["pip"]
    for kind in kinds:
        if found := releases_among(_versions(kind, package, spec, channels)):
            return kind, found
    wanted = f"{package} for CUDA {spec.cuda}" if spec.cuda and kinds == ["torch"] else package
    raise Unavailable(
        f"No release of {wanted} was found in {spec.index or 'PyPI'} or {channels}.",
        "Check its name, or name a channel or an index that has it.",
    )


def only_as_wheels(spec: EnvironmentSpec) -> list[str]:
    """The releases of torch that `releases` leaves out, because `spec` takes conda-forge's builds and it has none."""
    if spec.index or spec.torch_from or spec.channels or spec.cuda:
        return []
    try:
        built = set(releases("torch", spec)[1])
        return [one for one in releases("torch", spec.model_copy(update={"torch_from": "pypi"}))[1] if one not in built]
    except Unavailable:
        return []


def release_days(package: str, kind: str, spec: EnvironmentSpec) -> dict[Version, str]:
    """The day on which each release reached its index. Empty where the index does not say."""
    if kind not in ("pip", "torch"):
        return {}
    try:
        files = indexes.files(spec.index if spec.index and kind == "pip" else indexes.PYPI, package)
    except (Unavailable, MachineFailure):
        return {}
    days = sorted(((file.uploaded, file.version) for file in files if file.uploaded and file.version), reverse=True)
    return {version: day.isoformat() for day, version in days}


def _versions(kind: Kind, package: str, spec: EnvironmentSpec, channels: Channels) -> list[str]:
    if kind == "torch":
        return [build.version for build in for_stated_cuda(known_builds(spec, channels), spec)]
    if kind == "pip":
        own = spec.index and indexes.serves(spec.index, package) and indexes.wheels(spec.index, package, yanked=True)
        return [w.version.public for w in own or indexes.wheels(indexes.PYPI, package, yanked=True) if w.version]
    return [str(record.version) for record in channels.records("python >=3.6" if kind == "python" else package)]


def common_python(specs: Sequence[EnvironmentSpec]) -> str | None:
    """One Python series that every spec resolves with, or None. One that all have an MKL build for comes first."""
    ranks: list[dict[str, int]] = []
    channels = {names: Channels(names) for names in {tuple(spec.channels) for spec in specs}}
    try:
        for spec in specs:
            found = choices(spec, channels[tuple(spec.channels)])[::-1]
            ranks.append({choice.python: choice.builds[0].rank if choice.builds else 0 for choice in found})
    except Unsolvable:
        return None
    shared = by_preference(set.intersection(*map(set, ranks))) if ranks else []
    # torch's builds say which Pythons they suit. Other pins have to be tried.
    tried = [spec for spec in specs if spec.packages or spec.pip or spec.companions or spec.as_of]
    for series in sorted(shared, key=lambda series: sum(rank[series] for rank in ranks)):
        if all(_resolves(spec.model_copy(update={"python": spec.python or series})) for spec in tried):
            return series
    return None


def _resolves(spec: EnvironmentSpec) -> bool:
    try:
        resolve_packages(spec)
    except Unsolvable:
        return False
    return True
