"""Which modules the packages that an environment is named for provide, and which of the user's files would hide one."""

import contextlib
import os
import re
import sys
from typing import Dict, Iterator, List, Tuple


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _modules_of(metadata: str) -> List[str]:
    for name in ("top_level.txt", "RECORD"):
        with contextlib.suppress(OSError), open(os.path.join(metadata, name), encoding="utf-8") as listing:
            tops = {re.split(r"[/.,\n]", line)[0] for line in listing if "-info/" not in line}
            return sorted(top for top in tops if top.isidentifier() and top != "__pycache__")
    return []


def _installed() -> Iterator[Tuple[str, str, str]]:
    """The name, version and metadata folder of each distribution, in the order of Python's path."""
    for folder in filter(os.path.isdir, sys.path):
        for entry in os.listdir(folder):
            if entry.endswith((".dist-info", ".egg-info")):
                name, _, version = entry.rpartition(".")[0].partition("-")
                yield _normal(name), version, os.path.join(folder, entry)


def provided_modules(packages: Dict[str, str], has_sources: bool) -> Dict[str, Dict[str, str]]:
    """For each of these that is a Python package, and each built source: its top-level modules, with their folder."""
    wanted = {_normal(name): name for name in packages}
    overlays = os.environ.get("PYTHONPATH", "").split(os.pathsep) if has_sources else []
    found: Dict[str, str] = {}
    exact: Dict[str, str] = {}
    for name, version, metadata in _installed() if wanted or overlays else ():
        if os.path.dirname(metadata) in overlays and metadata.endswith(".dist-info"):
            exact.setdefault(wanted.get(name, name), metadata)
        elif name in wanted:
            found.setdefault(wanted[name], metadata)
            if re.split("[ +]", packages[wanted[name]])[0] == re.split(r"[-+]|\.post", version)[0]:
                exact.setdefault(wanted[name], metadata)
    found.update(exact)
    return {name: dict.fromkeys(_modules_of(metadata), os.path.dirname(metadata)) for name, metadata in found.items()}


def modules_in(folder: str) -> Dict[str, str]:
    """The entries of a folder that an import would find before an installed module, by module."""
    found = {}
    for entry in os.listdir(folder) if os.path.isdir(folder) else ():
        if entry.endswith(".py"):
            found[entry[:-3]] = entry
        elif os.path.isfile(os.path.join(folder, entry, "__init__.py")):
            found[entry] = entry
    return found
