"""A program's source as a tree. Planning asks many things of each, so it is parsed and walked once."""

import ast
from collections.abc import Iterator
from functools import lru_cache

_RECENT = 256


@lru_cache(_RECENT)
def parse(source: bytes) -> ast.Module | None:
    """The tree is shared: do not change it."""
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


@lru_cache(_RECENT)
def nodes_of(tree: ast.AST) -> tuple[ast.AST, ...]:
    return tuple(ast.walk(tree))


def imported_names(tree: ast.AST) -> Iterator[str]:
    for node in nodes_of(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
