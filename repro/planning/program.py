"""A scenario's program: the files that go with it, and how its trials start."""

import ast
import glob
import itertools
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from repro.errors import BadInput, nearest
from repro.files import sha256_of
from repro.matrix.document import Location
from repro.model.matrix import Setup
from repro.model.placeholders import placeholders
from repro.model.plan import Data, Model, Program, Trait
from repro.planning.source import (
    Start,
    choose_start,
    fixes_seed,
    imported_names,
    nodes_of,
    parse,
    traits_of,
)
from repro.privacy.ownership import known_to_git

MAX_BYTES = 64 * 2**20
MAX_FILES = 5_000
_HELPER = "repro_helper.py"
_IMPORTS_BY_NAME = ("import_module", "__import__", "run_module")
_CLOCK = r"\b(?:time|perf_counter|monotonic|process_time|default_timer|now)(?:_ns)?\("
_MEASURES = re.compile(rf"\b(?:timeit|elapsed_time)\(|(?:\breturn |\blambda: ?|\.append\()[\w.]*{_CLOCK}")
_READS_SEED = re.compile(r"REPRO_SEED|repro_helper|\{seed\}")
Refuse = Callable[[Location, str], BadInput]
"""Words a problem for the user, who wrote either a matrix or flags. The location is inside a scenario."""


@dataclass(frozen=True)
class Subject:
    """The program that claims are about. Its text is read only where some question needs it."""

    name: str
    setup: Setup
    program: Program
    root: Path
    """The folder that its files are relative to."""
    refuse: Refuse

    def _read(self, *suffixes: str) -> str:
        files = [self.root / name for name in self.program.files if name.endswith(suffixes)]
        return "\n".join([*(self.program.command or []), *(path.read_text(errors="replace") for path in files)])

    @cached_property
    def _text(self) -> str:
        return self._read("")

    @cached_property
    def _code(self) -> str:
        return self._read(".py", ".sh")

    @property
    def reads_clock(self) -> bool:
        """A single reading is a date or an id, and measures nothing."""
        return len(re.findall(_CLOCK, self._code)) > 1 or _MEASURES.search(self._code) is not None

    @property
    def reads_seed(self) -> bool:
        return _READS_SEED.search(self._code) is not None

    @property
    def reads_factors(self) -> bool:
        return "REPRO_PARAMS" in self._text or "repro_helper" in self._text

    @property
    def is_whole(self) -> bool:
        """Whether the program is among the files. A command may start one that is installed."""
        return self.program.script is not None or any(name.endswith(".py") for name in self.program.files)

    def imports(self, module: str) -> bool:
        return re.search(rf"(?m)^\s*(from |import (.*, *)?){re.escape(module)}\b", self._text) is not None

    def may_read(self, factor: str) -> bool:
        if factor in placeholders(self.program.command or []):
            return True
        name = re.escape(factor)
        named = rf"""["']{name}["']|\.{name}\b(?![.(])|\b{name}\s*[=:]"""
        return self.reads_factors and re.search(named, self._text) is not None

    def may_print(self, metric: str) -> bool:
        name = re.escape(metric)
        named = rf"""(?m)["']{name}\\?["']|[(,]\s*{name}=|(?:^\s*|\.){name}\s*[:=]"""
        return bool(self.setup.patterns) or not self.is_whole or re.search(named, self._text) is not None


def read_subject(
    name: str,
    setup: Setup,
    folder: Path,
    refuse: Refuse,
    *,
    found: Sequence[str] = (),
    pytest: bool = False,
    capture: bool = False,
    cold: str | None = None,
) -> Subject:
    """The paths of `setup` are relative to `folder`. `found` are more files, which the user did not name.

    `cold` is why its trials must not be forked.
    """
    for index, pattern in enumerate(setup.patterns):
        if not re.compile(pattern).groupindex.keys() - {"step"}:
            raise refuse(["patterns", index], "needs a named group, as in (?P<loss>\\S+).")
    if (setup.script is None) == (setup.command is None):
        raise refuse([], "give either 'script' or 'command'.")
    data = {key: Data(path=str(_resolve(folder, path))) for key, path in setup.data.items()}
    command = script = None
    if setup.script:
        script = _script(folder, refuse, setup.script)
        # Python looks for modules beside the file that a link points to.
        script = Path(os.path.realpath(script)) if script.is_symlink() else script
        workdir, named = script.parent, {script: script.parent}
    else:
        command = _split(refuse, setup)
        workdir = folder
        named = {path: path.parent for word in command if _is_beside(path := _resolve(folder, word), word)}
        for module in (word for flag, word in itertools.pairwise(command) if flag == "-m"):
            named |= dict.fromkeys(_module_files(workdir, module), workdir)
    paths = {path for entry, beside in named.items() for path in _with_siblings(entry, beside)}
    start = Start(cold) if cold else _start(setup, script, paths)
    paths |= _listed(folder, refuse, [*setup.files, *found])
    # What is named as data is never copied, even if `files` or the command names it too.
    paths = {path for path in paths if path == script or not any(path.is_relative_to(d.path) for d in data.values())}
    if len(paths) > MAX_FILES or sum(path.stat().st_size for path in paths) > MAX_BYTES:
        limit = f"{MAX_FILES:,} files and {MAX_BYTES // 2**20} MiB"
        raise refuse(["files"], f"past the limit of {limit}. Name large inputs under 'data'.")
    root = Path(os.path.commonpath([workdir, *(path.parent for path in paths)]))
    trees = {path: parse(path.read_bytes()) for path in paths if path == script or path.suffix == ".py"}
    modules = [tree for path, tree in trees.items() if tree and path.name != _HELPER]
    program = Program(
        files={path.relative_to(root).as_posix(): sha256_of(path) for path in sorted(paths)},
        private=sorted(path.relative_to(root).as_posix() for path in _private(folder, setup, command or [], paths)),
        workdir=workdir.relative_to(root).as_posix(),
        script=script.name if script else None,
        command=command,
        data=data,
        models=[Model.stated(text) for text in dict.fromkeys(setup.models)],
        cold=start.cold,
        traits=_traits(trees.get(script) if script else None, modules),
        traced=True,
        must_fork=setup.start == "fork",
        preload=[] if start.cold else list(dict.fromkeys([*start.preload, *setup.preload])),
        capture=capture,
        pytest=pytest,
    )
    return Subject(name, setup, program, root, refuse)


def _private(folder: Path, setup: Setup, command: list[str], paths: set[Path]) -> set[Path]:
    """Naming a folder, or importing a module, names no file. A pattern names its matches, but not ignored ones."""
    words = [setup.script or "", *setup.files, *(word.rpartition("=")[2] for word in command), *command]
    words += [f"{word.replace('.', '/')}.py" for flag, word in itertools.pairwise(command) if flag == "-m"]
    named = {_resolve(folder, word) for word in words}
    found = paths - named - {Path(os.path.realpath(_resolve(folder, setup.script or "")))}
    matches = {
        _resolve(folder, one) for text in setup.files for one in glob.glob(text, root_dir=folder, recursive=True)
    }
    return found - known_to_git(found - matches, folder) - known_to_git(found & matches, folder, untracked=True)


def _traits(script: ast.Module | None, modules: list[ast.Module]) -> list[Trait]:
    traits = traits_of(script) if script else []
    return [*traits, "fixes_seed"] if "fixes_seed" not in traits and any(map(fixes_seed, modules)) else traits


def _resolve(folder: Path, typed: str) -> Path:
    return Path(os.path.normpath(folder / os.path.expanduser(typed)))


def _is_beside(path: Path, word: str) -> bool:
    return not word.startswith(("/", "~")) and os.path.isfile(path)


def _script(folder: Path, refuse: Refuse, typed: str) -> Path:
    path = _resolve(folder, typed)
    if not path.is_file():
        others = [entry.name for entry in path.parent.glob("*.py")]
        raise refuse(["script"], f"no file at {path}. {nearest(path.name, others) if others else ''}")
    return path


def _split(refuse: Refuse, setup: Setup) -> list[str]:
    try:
        command = shlex.split(setup.command or "")
    except ValueError as error:
        raise refuse(["command"], f"cannot be split into arguments: {error}.") from error
    if not command:
        raise refuse(["command"], "must not be empty.")
    if setup.start == "fork":
        raise refuse(["start"], "a command always starts cold.")
    if operators := sorted({"|", "&&", ">"} & set(command) & set((setup.command or "").split())):
        raise refuse(["command"], f"no shell reads '{operators[0]}'. Put the line in a shell script.")
    return command


def _with_siblings(entry: Path, folder: Path) -> set[Path]:
    """A file and, if it is Python, the modules and packages in `folder` that it imports, directly or not."""
    found, queue = {entry}, [entry]
    while queue:
        path = queue.pop()
        tree = parse(path.read_bytes()) if path.suffix == ".py" else None
        for name in _wanted_modules(tree) if tree else ():
            fresh = _module_files(folder, name) - found
            found |= fresh
            queue += fresh
    return found


def _wanted_modules(tree: ast.Module) -> set[str]:
    """With each name of a `from` import, which may be a module, and the literal names of dynamic imports."""
    names = set(imported_names(tree))
    for node in nodes_of(tree):
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
        elif (
            isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in _IMPORTS_BY_NAME
        ):
            names.update(str(first.value) for first in node.args[:1] if isinstance(first, ast.Constant))
    return names


def _module_files(folder: Path, name: str) -> set[Path]:
    """In the order that Python looks: a package, a module, and then a folder with no `__init__.py`."""
    top, _, rest = name.partition(".")
    path = folder / top
    if not top.isidentifier():
        return set()
    modules = {file for file in (folder / f"{top}.py", *folder.glob(f"{top}.*so")) if file.is_file()}
    inner = rest.partition(".")[0]
    is_namespace = not modules and inner and ((path / inner).is_dir() or (path / f"{inner}.py").is_file())
    if (path / "__init__.py").is_file() or is_namespace:
        return {file for ending in ("*.py", "*.so") for file in path.rglob(ending) if file.is_file()}
    return modules


def _listed(folder: Path, refuse: Refuse, patterns: list[str]) -> set[Path]:
    paths = set()
    for index, pattern in enumerate(patterns):
        exact = _resolve(folder, pattern)
        matches = [str(exact)] if exact.exists() else glob.glob(pattern, root_dir=folder, recursive=True)
        if not matches:
            raise refuse(["files", index], f"nothing matches '{pattern}' in {folder}.")
        for path in (_resolve(folder, match) for match in matches):
            inside = (p for p in path.rglob("*") if not {".git", "__pycache__"} & set(p.relative_to(path).parts))
            paths |= set(filter(Path.is_file, inside if path.is_dir() else [path]))
    return paths


def _start(setup: Setup, script: Path | None, modules: set[Path]) -> Start:
    if script is None:
        return Start(cold="a command always starts cold")
    if setup.start == "cold":
        return Start(cold="the scenario says so")
    if not all(map(os.path.isabs, setup.env.get("PYTHONPATH", "/").split(":"))):
        return Start(cold="its PYTHONPATH is relative")
    source = script.read_bytes()
    start = choose_start(source, [path.read_bytes() for path in modules - {script} if path.suffix == ".py"])
    if setup.start == "fork" and start.cold:
        return Start(preload=("torch",) if b"torch" in source else ())
    return start
