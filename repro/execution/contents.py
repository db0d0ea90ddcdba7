"""What an environment is named for, and whether a trial's program met it."""

import re
from dataclasses import dataclass, field
from typing import Any

from repro.model.base import digest
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock
from repro.model.observed import NamedPackage, Seen
from repro.model.sides import Checkout

_NAME = re.compile(r"(?:.*::)?([\w.-]*)")


@dataclass(frozen=True)
class Contents:
    key: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    """The locked version of each package that the environment's own lines name."""
    commits: str = ""
    """Those of its sources, whose names need not be those of the packages that they build."""


def _normal(name: str) -> str:
    name = re.sub(r"[-_.]+", "-", name).lower()
    return "torch" if name in ("pytorch", "pytorch-cpu", "pytorch-gpu") else name


def contents_of(spec: EnvironmentSpec, lock: Lock | None, checkout: Checkout | None = None) -> Contents:
    key = digest([spec.interpreter, lock and lock.key, *([checkout.model_dump()] if checkout else [])])[:16]
    if lock is None:
        return Contents(key)
    stated = [*(["torch"] if spec.torch else []), *spec.packages, *spec.pip, *spec.companions]
    names = {_normal(found[1]) for found in map(_NAME.match, stated) if found}
    locked = {_normal(name): version for name, version in lock.versions().items()}
    commits = " ".join(source.commit[:12] for source in lock.sources if not source.archive)
    if checkout and checkout.tree and commits:
        commits = checkout.tree[:12]
    return Contents(key, {name: locked[name] for name in sorted(names & locked.keys())}, commits)


def read_seen(reply: dict[str, Any], contents: Contents) -> Seen | None:
    """None unless the program is Python, and ran to where it could say what it had imported."""
    probes = reply["probes"].values()
    of_modes: dict[str, Any] = {
        "modes": sorted({mode for probe in probes for mode in probe.get("modes", ())}),
        "tensors": max((probe.get("tensors", []) for probe in probes), key=len, default=[]),
        "graphs": sum(probe.get("graphs", 0) for probe in probes),
    }
    if "ended" not in reply["probes"].get(reply["pid"], {}):
        # Of a shell script, only what its Python children compiled is known.
        return Seen(environment=contents.key, **of_modes) if any(of_modes.values()) else None
    origins = [item for probe in reply["probes"].values() for item in probe.get("origins", {}).items()]
    packages = {name: NamedPackage(version=version) for name, version in contents.packages.items()}
    for name, folders in reply["provided"].items():
        imported = [(module, path) for module, path in origins if module in folders]
        strangers = [path for module, path in imported if path and not path.startswith(folders[module] + "/")]
        # A package may list a module as common as `tests`. One of its own is proof enough.
        instead = strangers[0] if strangers and len(strangers) == len(imported) else None
        packages[name] = NamedPackage(
            version=contents.packages.get(name, contents.commits),
            imported=bool(imported) if folders else None,
            instead=instead and instead.removeprefix(reply["work"] + "/"),
        )
    return Seen(environment=contents.key, packages=packages, **of_modes)
