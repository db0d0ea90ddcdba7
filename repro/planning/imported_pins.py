"""The packages that a program imports, for a side that names none."""

import ast
import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from repro.intake.bug_reports.script.needs import imported, is_own_module
from repro.intake.bug_reports.vocabulary import package_name
from repro.planning.question import Question
from repro.planning.source import parse

MOST_FILES = 500


def imported_packages(question: Question) -> list[str]:
    """By their names on PyPI. The program's own modules are followed, and what it can do without is left out."""
    scripts = [Path(word) for word in question.program or [str(question.script)] if word.endswith(".py")]
    folders = [*dict.fromkeys(script.parent for script in scripts), Path(), Path("src")]
    modules = [word for flag, word in pairwise(question.program) if flag == "-m"]
    files = [*scripts, *(file for module in modules for file in _files_of(module, folders))]
    found = dict.fromkeys(module.partition(".")[0] for module in modules)
    for file in files:
        if len(files) <= MOST_FILES and file.is_file() and (tree := parse(file.read_bytes())):
            found |= {module: None for module, line in imported(tree).items() if line}
            near = (one for name in _maybe_modules(tree) for one in _files_of(name, [file.parent, *folders]))
            files += [one for one in dict.fromkeys(near) if one not in files]
    places = {*folders, *(file.parent for file in files)}
    own = {module for module in found for place in places if _is_in(module, place)}
    return sorted({package_name(module) for module in found if module not in own and not is_own_module(module)})


def _maybe_modules(tree: ast.Module) -> Iterator[str]:
    """What `from` takes of a package may be a module too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (f"{getattr(node, 'module', None) or ''}.{alias.name}" for alias in node.names)


def _is_in(module: str, folder: Path) -> bool:
    """A folder without code, such as the `wandb` that its runs leave, is no module."""
    return (folder / f"{module}.py").is_file() or any((folder / module).glob("*.py"))


def _files_of(module: str, folders: list[Path]) -> Iterator[Path]:
    parts = [part for part in module.split(".") if part]
    for folder in folders:
        for stem in (folder.joinpath(*parts[: count + 1]) for count in range(len(parts))):
            candidates = (stem.with_name(f"{stem.name}.py"), stem / "__init__.py", stem / "__main__.py")
            yield from (Path(os.path.normpath(path)) for path in candidates if path.is_file())
