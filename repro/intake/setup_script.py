"""The arguments of `setup()` in a setup.py, read without running it."""

import ast
from collections.abc import Callable
from contextlib import suppress
from typing import Any


class Unreadable(Exception):
    """Only running the script would give this value."""


class SetupScript:
    """`read_list` gives the requirements in a file of the project, or None if there is no such file."""

    def __init__(self, source: str, read_list: Callable[[str], list[str] | None]) -> None:
        self._read_list = read_list
        self._values: dict[str, Any] = {}
        self._origins: dict[str, list[ast.AST]] = {}
        self._arguments: dict[str, ast.expr] = {}
        self._spread: dict[str, Any] = {}
        with suppress(SyntaxError, ValueError):
            self._follow(ast.parse(source).body)

    def argument(self, name: str) -> Any:
        """None if it is not given."""
        if name in self._arguments:
            return self._value(self._arguments[name])
        if isinstance(found := self._spread.get(name), Unreadable):
            raise found
        return found

    def _follow(self, statements: list[ast.stmt]) -> None:
        """Conditions are not decided: only the block that calls `setup` is entered, and `with` blocks."""
        for node in statements:
            calls = [call for call in ast.walk(node) if _is_setup(call)]
            if isinstance(node, ast.FunctionDef):
                self._origins[node.name] = [node]
            if isinstance(node, ast.With):
                for item in node.items:
                    if isinstance(item.optional_vars, ast.Name):
                        self._origins[item.optional_vars.id] = [item.context_expr]
            if isinstance(node, ast.With | ast.Try) or (calls and isinstance(node, ast.If | ast.FunctionDef)):
                self._follow([*node.body, *getattr(node, "orelse", [])])
            elif calls:
                self._take(calls[0])
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
                self._assign(node.targets[0] if isinstance(node, ast.Assign) else node.target, node.value, node)

    def _take(self, call: Any) -> None:
        for keyword in call.keywords:
            if keyword.arg:
                self._arguments[keyword.arg] = keyword.value
            elif isinstance(spread := self._attempt(keyword.value), dict):
                self._spread |= spread

    def _assign(self, target: ast.expr, expression: ast.expr, node: ast.stmt) -> None:
        value = self._attempt(ast.BinOp(target, node.op, expression) if isinstance(node, ast.AugAssign) else expression)
        match target:
            case ast.Name(name):
                self._values[name], self._origins[name] = value, [expression]
            case ast.Subscript(ast.Name(name), ast.Constant(key)) if isinstance(self._values.get(name), dict):
                self._values[name][key] = value

    def _attempt(self, node: ast.expr) -> Any:
        try:
            return self._value(node)
        except Unreadable as error:
            return error

    def _value(self, node: ast.expr) -> Any:
        with suppress(Unreadable, TypeError, LookupError):
            if not isinstance(value := self._plain(node), Unreadable):
                return value
        # Whatever the code does with a requirements file that it names, it is after that file's lines.
        for name in self._texts(node, set()):
            if name.endswith((".txt", ".in", ".pip")) and (lines := self._read_list(name)) is not None:
                return lines
        raise Unreadable

    def _plain(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._values[name]
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                parts = (self._value(i.value) if isinstance(i, ast.Starred) else [self._value(i)] for i in items)
                return [value for part in parts for value in part]
            case ast.Dict(keys, values):
                return {self._value(key): self._attempt(value) for key, value in zip(keys, values, strict=True) if key}
            case ast.Call(ast.Name("dict"), [], keywords):
                return {keyword.arg: self._attempt(keyword.value) for keyword in keywords}
            case ast.BinOp(left, ast.Add(), right):
                return self._value(left) + self._value(right)
            case ast.Subscript(whole, key):
                return self._value(whole)[self._value(key)]
        raise Unreadable

    def _texts(self, node: ast.AST, seen: set[str]) -> list[str]:
        """The strings in an expression, and then those in the definitions of the names that it uses."""
        parts = list(ast.walk(node))
        texts = [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]
        for name in [part.id for part in parts if isinstance(part, ast.Name) and part.id not in seen]:
            seen.add(name)
            texts += [text for origin in self._origins.get(name, []) for text in self._texts(origin, seen)]
        return texts


def _is_setup(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and "setup" in (getattr(node.func, "id", None), getattr(node.func, "attr", None))
