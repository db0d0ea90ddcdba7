"""Which factors a program's source reads, where it reads each by its name."""

import ast
from collections.abc import Iterable, Iterator

from repro.matrix.syntax import nodes_of

_VARIABLE, _HELPER = "REPRO_PARAMS", "repro_helper"
_BY_KEY = ("get", "pop", "setdefault")


class _Untraceable(Exception):
    """The factors are used in a way that could read any of them."""


def factors_read(trees: Iterable[ast.Module]) -> list[str] | None:
    """The keys that these modules look up. None if they use the factors in any other way, as in `Model(**params)`."""
    try:
        return sorted(set(_Flow([node for tree in trees for node in nodes_of(tree)]).keys()))
    except _Untraceable:
        return None


def _name(node: ast.AST | None) -> str | None:
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _text(node: ast.AST) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    raise _Untraceable


class _Flow:
    """A name that holds the factors anywhere is taken to hold them everywhere, which can only find too many keys."""

    def __init__(self, nodes: list[ast.AST]) -> None:
        self._nodes = nodes
        self._parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self._followed: set[str] = set()

    def keys(self) -> Iterator[str]:
        uses_helper = any(isinstance(n, ast.Import | ast.ImportFrom) and _HELPER in ast.unparse(n) for n in self._nodes)
        for node in self._nodes:
            if isinstance(node, ast.Constant) and any(word in str(node.value) for word in (_VARIABLE, _HELPER)):
                yield from () if isinstance(self._parents[node], ast.Expr) else self._of(self._decoded(node))
        for node in self._uses("params") if uses_helper else ():
            if isinstance(call := self._parents[node], ast.Call) and call.func is node:
                yield from self._of(call)
            elif _name(getattr(node, "value", None)) == _HELPER:
                raise _Untraceable

    def _decoded(self, variable: ast.Constant) -> ast.AST:
        """The call of `json.loads` around `os.environ[variable]`."""
        node: ast.AST = variable
        while variable.value == _VARIABLE and isinstance(node := self._parents[node], ast.expr):
            if isinstance(node, ast.Call) and _name(node.func) == "loads" and not node.keywords:
                return node
        raise _Untraceable

    def _uses(self, name: str) -> Iterator[ast.AST]:
        for node in self._nodes:
            if isinstance(node, ast.alias) and node.name == name and node.asname:
                raise _Untraceable
            if isinstance(node, ast.Name | ast.Attribute) and _name(node) == name and isinstance(node.ctx, ast.Load):
                yield node

    def _of(self, factors: ast.AST) -> Iterator[str]:
        """The keys that are read from this expression."""
        match parent := self._parents[factors]:
            case ast.Subscript(value=value, slice=key) if value is factors:
                yield _text(key)
            case ast.Compare(left=key, ops=[ast.In() | ast.NotIn()], comparators=[value]) if value is factors:
                yield _text(key)
            case ast.Attribute(attr=method) if method in _BY_KEY:
                arguments = getattr(self._parents[parent], "args", None)
                yield _text(arguments[0] if isinstance(arguments, list) and arguments else parent)
            case _:
                for name in self._holders(factors, parent) - self._followed:
                    self._followed.add(name)
                    for use in self._uses(name):
                        is_called = getattr(self._parents[use], "func", None) is use  # The helper's `params`.
                        yield from () if is_called else self._of(use)

    def _holders(self, factors: ast.AST, parent: ast.AST) -> set[str]:
        """The names that the expression is assigned or passed to."""
        names: list[str | None] = []
        match parent, self._parents.get(parent):
            case ast.Assign(targets=targets), _:
                names = list(map(_name, targets))
            case ast.Tuple(elts=values), ast.Assign(targets=[ast.Tuple(elts=targets)]) if len(values) == len(targets):
                names = [_name(target) for target, value in zip(targets, values, strict=True) if value is factors]
            case ast.Call(func=ast.Name(id=called), args=values), _:
                for function in self._nodes:
                    if isinstance(function, ast.FunctionDef) and function.name == called:
                        takes = [argument.arg for argument in (*function.args.posonlyargs, *function.args.args)]
                        names += [dict(zip(values, takes, strict=False)).get(factors)]  # type: ignore[call-overload]
        if not names or None in names:
            raise _Untraceable
        return set(filter(None, names))
