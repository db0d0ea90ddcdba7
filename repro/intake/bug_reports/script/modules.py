"""A report may bring a second file, which its script imports."""

import ast
import sys
from collections.abc import Iterator, Sequence

from repro.intake.bug_reports.text.snippets import Snippet
from repro.intake.bug_reports.text.syntax import defined, dotted
from repro.intake.bug_reports.vocabulary import LIBRARIES, package_name


def own_modules(blocks: Sequence[Snippet]) -> dict[str, Snippet]:
    """Each unknown module that a block imports, with another block that defines all that is used of it."""
    tops = [(block, _top_names(block.tree)) for block in blocks if block.tree]
    found = {}
    for importer, _ in tops:
        for module in importer.modules:
            if (
                not module.isidentifier()
                or module in sys.stdlib_module_names
                or package_name(module) in {"torch", *LIBRARIES}
            ):
                continue
            used = set(_used(importer.tree, module)) if importer.tree else set()
            fitting = (block for block, names in tops if used and used <= names and module not in block.modules)
            if block := next(fitting, None):
                found[module] = block
    return found


def written(module: str, block: Snippet) -> str:
    """A statement that saves the block beside the script."""
    return f"__import__('pathlib').Path({module + '.py'!r}).write_text({block.text + chr(10)!r}, 'utf-8')"


def _top_names(tree: ast.Module) -> set[str]:
    named = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    return {name for node in tree.body for name in ([node.name] if isinstance(node, named) else defined(node))}


def _used(tree: ast.Module, module: str) -> Iterator[str]:
    nodes = list(ast.walk(tree))
    aliases = (alias for node in nodes if isinstance(node, ast.Import) for alias in node.names)
    spellings = {alias.asname or module for alias in aliases if alias.name == module}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module == module:
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Attribute) and dotted(node.value) in spellings:
            yield node.attr
