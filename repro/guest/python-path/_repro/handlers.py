"""Runs inside a traced trial, and notes the exceptions that the program's own `except` clauses catch."""

import ast
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from _repro import errors

_PROBES = (ImportError, AttributeError)
"""A program catches these to learn what a release of a library has."""
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_TELLS = {"print", "write", "warn", "debug", "info", "warning", "error", "exception", "print_exc", "format", "str"}
_TELLS |= {"repr", "type", "float", "exit"}


class Handler(NamedTuple):
    function: str
    lines: range
    """Those that it guards."""
    classes: List[Any]
    """The expressions that name what it catches. None for a bare `except`."""
    name: Optional[str]
    body: List[Any]

    @property
    def key(self) -> Tuple[str, ...]:
        return (self.function, *map(ast.dump, self.classes))

    @property
    def raises(self) -> bool:
        return bool(self.body) and isinstance(self.body[-1], ast.Raise)

    @property
    def recovers(self) -> bool:
        """Whether it does the work in another way, and does not only tell of the error or give up."""
        parts = [part for statement in self.body for part in ast.walk(statement)]
        calls = {_called(part) for part in parts if isinstance(part, ast.Call)}
        return bool(calls - _TELLS) or any(isinstance(part, (ast.Import, ast.ImportFrom)) for part in parts)


def _called(call: Any) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _handlers(node: Any, function: str = "") -> Iterator[Handler]:
    """The innermost come first. `contextlib.suppress` is one too."""
    for child in ast.iter_child_nodes(node):
        yield from _handlers(child, child.name if isinstance(child, _FUNCTIONS) else function)
    if hasattr(node, "handlers") or isinstance(node, ast.With):
        numbers = [getattr(part, "lineno", node.body[0].lineno) for one in node.body for part in ast.walk(one)]
        lines = range(min(numbers), max(numbers) + 1)
        for one in getattr(node, "handlers", ()):
            yield Handler(function, lines, [one.type] if one.type else [], one.name, one.body)
        for manager in (item.context_expr for item in getattr(node, "items", ())):
            if isinstance(manager, ast.Call) and _called(manager) == "suppress":
                yield Handler(function, lines, manager.args, None, [])


def _classes(handler: Handler, frame: Any) -> Tuple[Any, ...]:
    """Without running any of the program's functions."""
    found: List[Any] = []
    for node in handler.classes:
        if not any(isinstance(part, (ast.Call, ast.Starred)) for part in ast.walk(node)):
            value = eval(compile(ast.Expression(node), "<handler>", "eval"), frame.f_globals, dict(frame.f_locals))
            found += value if isinstance(value, tuple) else [value]
    return tuple(found) or (BaseException,)


class Catches:
    def __init__(self, theirs: Dict[str, Optional[bytes]]) -> None:
        """`theirs` is the other side's version of each Python file that differs."""
        self._theirs = theirs
        self._files: Dict[str, Tuple[List[Handler], Set[Any]]] = {}
        self._seen: Set[Any] = set()

    def raised(self, path: str, frame: Any, error: BaseException, link: Any) -> None:
        """`error` has reached `frame`, whose code is in the program's file `path`."""
        place = frame.f_code, frame.f_lineno, type(error)
        if place in self._seen:
            return
        self._seen.add(place)
        handlers, old = self._read(path)
        function = "" if frame.f_code.co_name == "<module>" else frame.f_code.co_name
        for handler in handlers:
            if handler.function == function and frame.f_lineno in handler.lines:
                classes = _classes(handler, frame)
                if isinstance(error, classes) and not handler.raises:
                    how = _how(handler, classes, error, handler.key not in old)
                    return errors.note_swallowed(how, error, link) if how else None

    def _read(self, path: str) -> Tuple[List[Handler], Set[Any]]:
        """Its handlers, and the keys of those that the other side has."""
        if path not in self._files:
            with open(path, "rb") as stream:
                mine = list(_handlers(ast.parse(stream.read())))
            theirs = _handlers(ast.parse(self._theirs[path] or b"")) if path in self._theirs else mine
            self._files[path] = mine, {handler.key for handler in theirs}
        return self._files[path]


def _how(handler: Handler, classes: Tuple[Any, ...], error: BaseException, is_new: bool) -> Optional[str]:
    """A handler that was written for this very error is part of the program's work. One for any error is not."""
    is_probe = isinstance(error, _PROBES) and not handler.name
    if Exception in classes or BaseException in classes:
        return None if is_probe and handler.recovers else "caught"
    if is_new or is_probe:
        return None if handler.recovers else "expected"
    return "caught"
