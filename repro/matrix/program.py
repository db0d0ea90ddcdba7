"""A scenario's program: the files that go with it, and how its trials start."""

import ast
import glob
import itertools
import os
import shlex
from pathlib import Path

from repro.errors import nearest
from repro.files import sha256_of
from repro.matrix.factors import factors_read
from repro.matrix.load import MatrixFile
from repro.matrix.start import Start, choose_start
from repro.matrix.syntax import imported_names, nodes_of, parse
from repro.matrix.traits import fixes_seed, optional_files, traits_of
from repro.model.matrix import Scenario
from repro.model.plan import Data, Model, Program, Trait
from repro.privacy.ownership import known_to_git

MAX_BYTES = 64 * 2**20
MAX_FILES = 5_000
_HELPER = "repro_helper.py"
_IMPORTS_BY_NAME = ("import_module", "__import__", "run_module")


def plan_program(file: MatrixFile, name: str, scenario: Scenario) -> tuple[Program, Path]:
    """The program, and the folder that its files are relative to."""
    here = ("scenarios", name)
    if (scenario.script is None) == (scenario.command is None):
        raise file.refusal(here, "give either 'script' or 'command'.")
    data = {key: Data(path=str(_resolve(file, path))) for key, path in scenario.data.items()}
    command = script = None
    if scenario.script:
        script = _script(file, here, scenario.script)
        # Python looks for modules beside the file that a link points to.
        script = Path(os.path.realpath(script)) if script.is_symlink() else script
        workdir, named = script.parent, {script: script.parent}
    else:
        command = _split(file, here, scenario)
        workdir = file.folder
        named = {path: path.parent for word in command if _is_beside(path := _resolve(file, word), word)}
        for module in (word for flag, word in itertools.pairwise(command) if flag == "-m"):
            named |= dict.fromkeys(_module_files(workdir, module), workdir)
    paths = {path for entry, folder in named.items() for path in _with_siblings(entry, folder)}
    start = _start(scenario, script, paths)
    paths |= _listed(file, here, scenario.files)
    # What is named as data is never copied, even if `files` or the command names it too.
    paths = {path for path in paths if path == script or not any(path.is_relative_to(d.path) for d in data.values())}
    if len(paths) > MAX_FILES or sum(path.stat().st_size for path in paths) > MAX_BYTES:
        limit = f"{MAX_FILES:,} files and {MAX_BYTES // 2**20} MiB"
        raise file.refusal((*here, "files"), f"past the limit of {limit}. Name large inputs under 'data'.")
    root = Path(os.path.commonpath([workdir, *(path.parent for path in paths)]))
    trees = {path: parse(path.read_bytes()) for path in paths if path == script or path.suffix == ".py"}
    modules = [tree for path, tree in trees.items() if tree and path.name != _HELPER]
    program = Program(
        files={path.relative_to(root).as_posix(): sha256_of(path) for path in sorted(paths)},
        private=sorted(path.relative_to(root).as_posix() for path in _private(file, scenario, command or [], paths)),
        workdir=workdir.relative_to(root).as_posix(),
        script=script.name if script else None,
        command=command,
        data=data,
        models=[Model.stated(text) for text in dict.fromkeys(scenario.models)],
        cold=start.cold,
        traits=_traits(trees.get(script) if script else None, modules),
        reads=factors_read(modules) if script and _is_all_python(paths, trees) else None,
        left_out=_left_out(workdir, modules, paths | {Path(one.path) for one in data.values()}),
        must_fork=scenario.start == "fork",
        preload=[] if start.cold else list(dict.fromkeys([*start.preload, *scenario.preload])),
    )
    return program, root


def _private(file: MatrixFile, scenario: Scenario, command: list[str], paths: set[Path]) -> set[Path]:
    """Naming a folder, or importing a module, names no file. A pattern names its matches, but not ignored ones."""
    patterns = scenario.files if file.text else []  # Otherwise they were found for a command, and nobody wrote them.
    words = [scenario.script or "", *patterns, *(word.rpartition("=")[2] for word in command), *command]
    words += [f"{word.replace('.', '/')}.py" for flag, word in itertools.pairwise(command) if flag == "-m"]
    named = {_resolve(file, word) for word in words}
    found = paths - named - {Path(os.path.realpath(_resolve(file, scenario.script or "")))}
    matches = {
        _resolve(file, one) for text in patterns for one in glob.glob(text, root_dir=file.folder, recursive=True)
    }
    return found - known_to_git(found - matches) - known_to_git(found & matches, untracked=True)


def _traits(script: ast.Module | None, modules: list[ast.Module]) -> list[Trait]:
    traits = traits_of(script) if script else []
    return [*traits, "fixes_seed"] if "fixes_seed" not in traits and any(map(fixes_seed, modules)) else traits


def _is_all_python(paths: set[Path], trees: dict[Path, ast.Module | None]) -> bool:
    """Whether all that may read the factors could be parsed."""
    return not any(b"REPRO_PARAMS" in path.read_bytes() for path in paths if not trees.get(path))


def _left_out(workdir: Path, modules: list[ast.Module], given: set[Path]) -> list[str]:
    named = {Path(os.path.normpath(workdir / name)) for tree in modules for name in optional_files(tree)}
    beside = (path for path in named if path.is_relative_to(workdir) and os.path.isfile(path))
    return sorted(path.relative_to(workdir).as_posix() for path in beside if not any(map(path.is_relative_to, given)))


def _resolve(file: MatrixFile, typed: str) -> Path:
    return Path(os.path.normpath(file.folder / os.path.expanduser(typed)))


def _is_beside(path: Path, word: str) -> bool:
    return not word.startswith(("/", "~")) and os.path.isfile(path)


def _script(file: MatrixFile, here: tuple[str, str], typed: str) -> Path:
    path = _resolve(file, typed)
    if not path.is_file():
        others = [entry.name for entry in path.parent.glob("*.py")]
        raise file.refusal((*here, "script"), f"no file at {path}. {nearest(path.name, others) if others else ''}")
    return path


def _split(file: MatrixFile, here: tuple[str, str], scenario: Scenario) -> list[str]:
    try:
        command = shlex.split(scenario.command or "")
    except ValueError as error:
        raise file.refusal((*here, "command"), f"cannot be split into arguments: {error}.") from error
    if not command:
        raise file.refusal((*here, "command"), "must not be empty.")
    if scenario.start == "fork":
        raise file.refusal((*here, "start"), "a command always starts cold.")
    if operators := sorted({"|", "&&", ">"} & set(command) & set((scenario.command or "").split())):
        raise file.refusal((*here, "command"), f"no shell reads '{operators[0]}'. Put the line in a shell script.")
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


def _listed(file: MatrixFile, here: tuple[str, str], patterns: list[str]) -> set[Path]:
    paths = set()
    for index, pattern in enumerate(patterns):
        exact = _resolve(file, pattern)
        matches = [str(exact)] if exact.exists() else glob.glob(pattern, root_dir=file.folder, recursive=True)
        if not matches:
            raise file.refusal((*here, "files", index), f"nothing matches '{pattern}' in {file.folder}.")
        for path in (_resolve(file, match) for match in matches):
            inside = (p for p in path.rglob("*") if not {".git", "__pycache__"} & set(p.relative_to(path).parts))
            paths |= set(filter(Path.is_file, inside if path.is_dir() else [path]))
    return paths


def _start(scenario: Scenario, script: Path | None, modules: set[Path]) -> Start:
    if script is None:
        return Start(cold="a command always starts cold")
    if scenario.start == "cold":
        return Start(cold="the scenario says so")
    if not all(map(os.path.isabs, scenario.env.get("PYTHONPATH", "/").split(":"))):
        return Start(cold="its PYTHONPATH is relative")
    source = script.read_bytes()
    start = choose_start(source, [path.read_bytes() for path in modules - {script} if path.suffix == ".py"])
    if scenario.start == "fork" and start.cold:
        return Start(preload=("torch",) if b"torch" in source else ())
    return start
