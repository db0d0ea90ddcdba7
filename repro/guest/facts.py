"""Print what this Python is, as one line of JSON. It needs no GPU.

    facts.py [--quick] [--built=FOLDER]... [MODULE...]

Each MODULE must import. With --quick, torch's version file is read and torch itself is not imported.
The shared libraries in each FOLDER must find all that they need, also those that no MODULE loads.
"""

# ruff: noqa: E402
import sys

# With -c, Python looks in the working folder first, where the user's platform.py would hide the real one.
sys.path[:] = [folder for folder in sys.path if folder]

import importlib
import importlib.util
import json
import os
import platform
import re
import runpy
import shutil
import subprocess
from typing import Any, Dict, List

LACKS_LIBRARIES = 78
DRIVER = ("libcuda.so.1", "libnvidia-ml.so.1")
"""These come with the card."""


def torch_facts(quick: bool) -> Dict[str, Any]:
    found = importlib.util.find_spec("torch")
    if found is None or not found.origin or not os.path.isfile(found.origin):
        return {}
    version_file = os.path.join(os.path.dirname(found.origin), "version.py")
    if quick and os.path.isfile(version_file):
        stated = runpy.run_path(version_file)
        return {"torch": stated.get("__version__"), "cuda": major_minor(stated.get("cuda"))}
    torch = importlib.import_module("torch")
    cuda = major_minor(getattr(getattr(torch, "version", None), "cuda", None))
    # torch.cuda.get_arch_list() is empty without a GPU.
    flags = getattr(getattr(torch, "_C", None), "_cuda_getArchFlags", None)
    architectures = (flags() or "").split() if cuda and flags else []
    return {"torch": str(torch.__version__), "cuda": cuda, "architectures": architectures}


def installed() -> Dict[str, Any]:
    """Of two distributions with one name, Python imports the first on its path."""
    packages: Dict[str, str] = {}
    own_builds = []
    for folder in (folder for folder in sys.path if os.path.isdir(folder) and os.access(folder, os.R_OK)):
        for entry in sorted(os.listdir(folder)):
            found = re.fullmatch(r"(.+?)-(\d[^-]*)(-py.*)?\.(dist|egg)-info", entry)
            name = re.sub(r"[-_.]+", "-", found.group(1)).lower() if found else ""
            if found and name not in packages:
                packages[name] = found.group(2)
                own_builds += [name] if is_own_build(os.path.join(folder, entry)) else []
    return {"packages": packages, "own_builds": own_builds}


def is_own_build(metadata: str) -> bool:
    """conda's packages record the folder that they were built in, too."""
    try:
        with open(os.path.join(metadata, "INSTALLER"), "rb") as installer:
            return b"conda" not in installer.read() and os.path.exists(os.path.join(metadata, "direct_url.json"))
    except OSError:
        return False


def major_minor(version: Any) -> Any:
    return ".".join(version.split(".")[:2]) if version else None


def shared_libraries(folders: List[str]) -> List[str]:
    walked = (entry for folder in folders for entry in os.walk(folder))
    return [
        os.path.join(parent, name) for parent, _, names in walked for name in names if re.search(r"\.so(\.|$)", name)
    ]


def unmet_needs(folders: List[str]) -> List[str]:
    """A library that the environment holds anywhere counts as found, since torch loads many by their paths."""
    built = shared_libraries(folders)
    if not built or not shutil.which("ldd"):
        return []
    present = {os.path.basename(path) for path in shared_libraries([sys.prefix, *filter(os.path.isdir, sys.path)])}
    problems = []
    for path in built:
        said = subprocess.run(["ldd", path], stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout.decode()
        needs = set(re.findall(r"(\S+) => not found", said)).difference(present, DRIVER)
        needs.update(re.findall(r"version `(GLIBC_[\d.]+)' not found", said))
        if needs:
            problems.append("{} needs {}".format(os.path.basename(path), ", ".join(sorted(needs))))
    return problems


def main(arguments: List[str]) -> None:
    problems = unmet_needs([word.partition("=")[2] for word in arguments if word.startswith("--built=")])
    if problems:
        print("\n".join(problems))
        sys.exit(LACKS_LIBRARIES)
    facts = {"python": platform.python_version()}
    facts.update(torch_facts("--quick" in arguments))
    facts.update(installed())
    for module in arguments:
        if not module.startswith("--"):
            importlib.import_module(module)
    print("\n" + json.dumps(facts))


if __name__ == "__main__":
    # Neither this folder nor the working one may stand in for an installed package.
    sys.path[:] = [folder for folder in sys.path if folder not in ("", os.path.dirname(os.path.abspath(sys.argv[0])))]
    main(sys.argv[1:])
