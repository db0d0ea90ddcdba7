"""A Python file's statements: which differ from another version, which ran, and where a script left its work out."""

import ast
import copy
import difflib
from typing import Any, Iterator, List, Optional, Set, Tuple

_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DECLARATIONS = (*_FUNCTIONS, ast.ClassDef, ast.Import, ast.ImportFrom)
_LEAVE = {"exit", "quit", "_exit", "SystemExit"}
_SHOW = {"print", "write", "warn", "debug", "info", "warning", "error", "report"}
_NO_WORK = _LEAVE | _SHOW | {"flush", "dumps", "format", "str", "repr", "int", "len", "round", "time", "perf_counter"}
_NO_WORK |= {"exists", "isfile", "isdir", "glob", "listdir", "Path", "join", "which", "find_spec", "import_module"}
_NO_WORK |= {"get", "getenv", "hasattr", "getattr", "device_count", "split", "startswith", "tuple", "list", "sorted"}
_NO_WORK |= {"device", "lower", "parse", "Version", "version", "map", "machine", "cpu_count"}
"""Calls that show something, or ask what the machine has."""


class Statement:
    """One statement, without the statements inside it."""

    def __init__(self, node: Any, parent: "Optional[Statement]", block: str) -> None:
        self.node, self.parent, self.block = node, parent, block
        self.header = copy.copy(node)
        for name in _BLOCKS:
            if hasattr(node, name):
                setattr(self.header, name, [])
        lines = [part.lineno for part in ast.walk(self.header) if hasattr(part, "lineno")]
        self.lines = range(min(lines), max(lines) + 1)
        self.above: List[Statement] = [*parent.above, parent] if parent else []
        named = [one for one in self.above if isinstance(one.node, (*_FUNCTIONS, ast.ClassDef))]
        self.scope = tuple(one.node.name for one in named)
        self.function = next((one for one in reversed(named) if isinstance(one.node, _FUNCTIONS)), None)
        self.order: Optional[int] = None
        """When it first ran, among the lines of its file."""

    def key(self) -> Tuple[Any, ...]:
        """Equal for two statements that do the same in the same place."""
        for part in ast.walk(self.header):
            for name in ("annotation", "returns"):
                if hasattr(part, name):
                    setattr(part, name, None)
        return self.scope, len(self.above), self.block, ast.dump(self.header)

    def names(self, context: Any = ast.Load) -> Set[str]:
        parts = ast.walk(self.header)
        return {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, context)}

    def calls(self) -> Set[str]:
        called = (part.func for part in ast.walk(self.header) if isinstance(part, ast.Call))
        return {getattr(function, "attr", None) or getattr(function, "id", "") for function in called}

    def is_within(self, other: "Statement") -> bool:
        return other in self.above


def statements_of(source: bytes) -> Optional[List[Statement]]:
    """In the order of the file, without those that have no code of their own. None if it is not valid Python."""

    def walk(node: Any, parent: Optional[Statement]) -> Iterator[Statement]:
        for block in _BLOCKS:
            for child in getattr(node, block, ()):
                is_text = isinstance(child, ast.Expr) and type(child.value).__name__ in ("Constant", "Str", "Ellipsis")
                if not is_text and not isinstance(child, (ast.Pass, ast.Global, ast.Nonlocal)):
                    statement = Statement(child, parent, block)
                    yield statement
                    yield from walk(child, statement)

    try:
        return list(walk(ast.parse(source), None))
    except (SyntaxError, ValueError, RecursionError):
        return None


def mark_what_ran(statements: List[Statement], lines: List[int], wholly: Set[int]) -> None:
    """`lines` are in the order in which they first ran. `wholly` has first lines of functions, and 0 for the module."""
    order = {line: index for index, line in enumerate(lines)}
    for one in statements:
        is_whole = (one.function.lines[0] if one.function else 0) in wholly
        ran = [order[line] for line in one.lines if line in order]
        one.order = min(ran, default=len(lines) if is_whole else None)


def changes(mine: List[Statement], theirs: List[Statement]) -> Iterator[Tuple[Statement, str, bool]]:
    """Each of `mine` that the other version lacks, with its kind, and whether it ran.

    An `edit` is to code that both versions have. What is `new` lies in a function that only this one has. A
    `declaration` binds a name, and does nothing until something uses it.
    """
    matcher = difflib.SequenceMatcher(None, [one.key() for one in mine], [one.key() for one in theirs], autojunk=False)
    same = {index for start, _, size in matcher.get_matching_blocks() for index in range(start, start + size)}
    scopes = {(*one.scope, one.node.name) for one in theirs if isinstance(one.node, (*_FUNCTIONS, ast.ClassDef))}
    bound = {name for one in theirs for name in one.names(ast.Store) if not name.startswith("__")}
    for one in (one for index, one in enumerate(mine) if index not in same and not isinstance(one.node, ast.Try)):
        kind, ran = "edit" if theirs and (not one.scope or one.scope in scopes) else "new", one.order is not None
        if isinstance(one.node, (*_FUNCTIONS, ast.ClassDef)) and (*one.scope, one.node.name) in scopes:
            inside = [other.order is not None for other in mine if other.function is one]
            ran = any(inside) if inside else ran  # A default or a decorator matters when the function is called.
        elif isinstance(one.node, _DECLARATIONS):
            kind = "declaration"
        elif not one.function and isinstance(one.node, (ast.Assign, ast.AnnAssign)):
            kind = "declaration" if one.names(ast.Store) - bound else kind
        yield one, kind, ran


def _is_work(call: str) -> bool:
    return call not in _NO_WORK and not call.startswith(("is_", "has_", "get_device"))


class Script:
    """The statements of the program's main file, with what ran marked."""

    def __init__(self, statements: List[Statement]) -> None:
        self._all = statements
        self._functions = {one.node.name: one for one in statements if isinstance(one.node, _FUNCTIONS)}
        self._ran = sorted((one for one in statements if one.order is not None), key=lambda one: one.order or 0)
        self._worked = [one for one in self._ran if self._works(one)]
        self._results: Set[str] = set()
        """The names that hold what its work gave."""
        for one in self._ran * 2:
            if self._computes(one):
                self._results |= one.names(ast.Store) | ({one.function.node.name} if one.function else set())

    @property
    def only_imports(self) -> bool:
        return not self._worked

    def _works(self, one: Statement) -> bool:
        """The script's own functions are judged by their statements."""
        is_plain = not isinstance(one.node, _DECLARATIONS)
        return is_plain and any(map(_is_work, one.calls() - set(self._functions)))

    def _computes(self, one: Statement) -> bool:
        return self._works(one) or bool(one.names() & self._results)

    def skipped_at(self) -> Optional[int]:
        """The line at which it found that the machine lacks something, and so did none of its work."""
        return next((one.lines[0] for one in self._ran if self._skips(one)), None)

    def _skips(self, choice: Statement) -> bool:
        if isinstance(choice.node, ast.ExceptHandler):
            guard, taken = choice.parent, [one for one in self._ran if one is choice or one.is_within(choice)]
        elif isinstance(choice.node, ast.If) and not self._computes(choice):
            guard, taken = choice, [one for one in self._ran if one.is_within(choice)]
        else:
            return False
        assert guard
        if any((one.order or 0) > (choice.order or 0) for one in self._worked):
            return False
        leaves = any(isinstance(one.node, ast.Return) or (one.calls() | one.names()) & _LEAVE for one in taken)
        passed_by = [
            one
            for one in self._all
            if one.order is None
            and one.function is guard.function
            and (one.is_within(guard) or (leaves and one.lines[0] > guard.lines[0]))
        ]
        left_out = sum(self._amount(one) for one in passed_by if not self._handles_failure(one, guard))
        done = sum(not one.is_within(guard) for one in self._worked)
        shown = (one for one in self._ran if isinstance(one.node, ast.Assert) or one.calls() & _SHOW)
        if any(map(self._computes, shown)):  # It gave a result, so what it left out may be an extra.
            return leaves and left_out > done
        return left_out > 0 and (leaves or not done or (bool(taken) and left_out > done))

    def _amount(self, one: Statement) -> int:
        """The statements that do work, in it and in the script's own functions that it calls."""
        called = [self._functions[name] for name in one.calls() if name in self._functions]
        return self._works(one) + sum(self._works(other) for other in self._all if other.function in called)

    def _handles_failure(self, one: Statement, guard: Statement) -> bool:
        """Whether its block is a handler, or ends the program with an error."""
        in_handler = any(isinstance(above.node, ast.ExceptHandler) for above in one.above if above not in guard.above)
        last = [other for other in self._all if (other.parent, other.block) == (one.parent, one.block)][-1]
        return in_handler or isinstance(last.node, ast.Raise)
