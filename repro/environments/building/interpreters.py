"""What a container needs of this machine to run one of its Pythons."""

import json
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from repro.environments.building.stack import FACTS_SECONDS
from repro.environments.store.children import run_tied
from repro.errors import Unavailable

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
SYSTEM_SETTINGS = ("ld.so.cache", "ld.so.conf", "ld.so.conf.d", "alternatives", "python3*", "fonts", "os-release")
PATH_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONPYCACHEPREFIX", "CUDA_HOME")
"""They name folders without which the interpreter would not be the same one."""
_DESCRIBE = """
import sys
sys.path[:] = filter(None, sys.path)
import json, os, site
variables = {name: os.environ[name] for name in sys.argv[1:] if os.environ.get(name)}
if getattr(site, "USER_SITE", None) in sys.path:
    variables["PYTHONUSERBASE"] = site.USER_BASE
if os.path.isdir(sys.base_prefix + "/conda-meta"):  # conda's torch looks for its headers there.
    variables["CONDA_PREFIX"] = sys.base_prefix
folders = [sys.prefix, sys.base_prefix, sys.exec_prefix, sys.base_exec_prefix]
print("\\n" + json.dumps({"program": sys.executable, "folders": folders + sys.path, "variables": variables}))
"""


@dataclass(frozen=True)
class Interpreter:
    program: str
    mounts: dict[str, Path]
    """Each keeps the path that it has on this machine."""
    links: dict[str, str]
    env: dict[str, str]


def system_layout() -> tuple[dict[str, Path], dict[str, str]]:
    """This machine's programs and libraries: what to mount, and the folders that are links, such as /lib."""
    folders = [Path(folder) for folder in SYSTEM_FOLDERS if os.path.exists(folder)]
    settings = [path for name in SYSTEM_SETTINGS for path in Path("/etc").glob(name) if path.exists()]
    mounts = {str(path): path.resolve() for path in [*(path for path in folders if not path.is_symlink()), *settings]}
    return mounts, {path.name: os.readlink(path) for path in folders if path.is_symlink()}


def describe_interpreter(program: str) -> Interpreter:
    try:
        done = run_tied([program, "-c", _DESCRIBE, "PATH", *PATH_VARIABLES], timeout=FACTS_SECONDS)
        said = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.TimeoutExpired, IndexError, ValueError) as error:
        raise Unavailable(f"{program} does not start.", "Check that it is a working Python.") from error
    variables = {name: _absolute(value) for name, value in said["variables"].items()}
    folders = [Path(folder) for folder in said["folders"]]
    wanted = [
        *folders,
        *_editable_projects(folders),
        *_link_chain(Path(said["program"])),
        *(path for name in PATH_VARIABLES for path in variables.get(name, [])),
        *_library_folders(),
    ]
    system, links = system_layout()
    linked = [Path("/", name) for name in links]
    wanted += [path.resolve() for path in wanted]
    paths = _outermost([*map(Path, system), *linked, *filter(_may_mount, wanted)])
    programs = [*variables.get("PATH", []), *map(Path, ("/usr/bin", "/bin", "/usr/sbin", "/sbin"))]
    variables["PATH"] = [folder for folder in dict.fromkeys(programs) if any(map(folder.is_relative_to, paths))]
    return Interpreter(
        program=said["program"],
        mounts={str(path): path.resolve() for path in paths if path not in linked},
        links=links,
        env={name: os.pathsep.join(map(str, value)) for name, value in variables.items() if value},
    )


def _absolute(search_path: str) -> list[Path]:
    return [Path(os.path.abspath(entry)) for entry in search_path.split(os.pathsep) if entry]


def _may_mount(path: Path) -> bool:
    """Never the home folder as a whole, nor a folder that the container has one of its own for."""
    own = (Path.home().resolve(), Path("/tmp"), Path("/etc"), Path("/run"), Path("/var/tmp"))
    holds_own = any(folder.is_relative_to(path.resolve()) for folder in own)
    return path.is_absolute() and os.path.exists(path) and not holds_own


def _outermost(paths: Iterable[Path]) -> list[Path]:
    unique = set(paths)
    return sorted(path for path in unique if unique.isdisjoint(path.parents))


def _link_chain(program: Path) -> Iterator[Path]:
    """A virtualenv's python is a link, and may lead through others."""
    yield program
    while program.is_symlink():
        program = Path(os.path.normpath(program.parent.resolve() / os.readlink(program)))
        yield program


def _editable_projects(folders: Iterable[Path]) -> Iterator[Path]:
    """An editable install may be found by an import hook, with its folder on no path (PEP 610)."""
    for record in (record for folder in folders for record in folder.glob("*.dist-info/direct_url.json")):
        with suppress(OSError, ValueError, KeyError):
            origin = json.loads(record.read_bytes())
            if origin["dir_info"]["editable"]:
                yield Path(unquote(urlsplit(origin["url"]).path))


def _library_folders() -> set[Path]:
    try:
        listed = run_tied(["/sbin/ldconfig", "-p"]).stdout
    except OSError:
        return set()
    return {Path(os.fsdecode(library)).parent for library in re.findall(rb" => (/.*)", listed)}
