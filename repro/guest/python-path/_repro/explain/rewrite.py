"""Sends each call, operator, subscript and loop of a file through the recorder. Line numbers stay as they are.

A site is "file:line:number". The number counts through the file, so a site is the same on both sides.
"""

import ast
import copy
from typing import Any, List, Optional

OPERATORS = {
    "Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv", "Mod": "mod", "Pow": "pow",
    "MatMult": "matmul", "BitAnd": "and", "BitOr": "or", "BitXor": "xor", "LShift": "lshift", "RShift": "rshift",
    "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Eq": "eq", "NotEq": "ne", "USub": "neg", "Invert": "invert",
}  # fmt: skip
_NOT_RUN = ("annotation", "returns", "pattern", "type_params")


def rewritten(source: bytes, path: str, name: str, only: Optional[List[str]]) -> Any:
    """With `only`, all other sites are left as they were written."""
    return ast.fix_missing_locations(_Rewriter(name, only).visit(ast.parse(source, path)))


def _call(function: Any, *arguments: Any) -> Any:
    return ast.Call(func=function, args=list(arguments), keywords=[])


def _name(name: str) -> Any:
    return ast.Name(id=name, ctx=ast.Load())


class _Undeclare(ast.NodeTransformer):
    """A function's second body must not repeat the declarations of its first."""

    def visit(self, node: Any) -> Any:
        if isinstance(node, (ast.Global, ast.Nonlocal)):
            return ast.copy_location(ast.Pass(), node)
        is_scope = isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef))
        return node if is_scope else self.generic_visit(node)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, name: str, only: Optional[List[str]]) -> None:
        self._name, self._only, self._count = name, only, 0

    def generic_visit(self, node: Any) -> Any:
        kept = {field: getattr(node, field) for field in _NOT_RUN if hasattr(node, field)}
        for field in kept:
            setattr(node, field, None)
        super().generic_visit(node)
        for field, value in kept.items():
            setattr(node, field, value)
        return node

    def _through(self, method: str, node: Any, *arguments: Any, line: Optional[int] = None) -> Any:
        self._count += 1
        site = "{}:{}:{}".format(self._name, line or node.lineno, self._count)
        if self._only is not None and site not in self._only:
            return None
        function = ast.Attribute(value=_name("_repro_"), attr=method, ctx=ast.Load())
        return ast.copy_location(_call(function, ast.Constant(value=site), *arguments), node)

    def _operator(self, node: Any, operator: Any, *operands: Any, prefix: str = "") -> Any:
        name = OPERATORS.get(type(operator).__name__)
        return name and self._through("operate", node, ast.Constant(value="__" + prefix + name + "__"), *operands)

    def visit_Call(self, node: Any) -> Any:
        line = getattr(node.func, "end_lineno", None)
        self.generic_visit(node)
        function = node.func
        if isinstance(function, ast.Attribute) and not function.attr.startswith("__"):  # Python renames private ones.
            wrapped = self._through("method", node, function.value, ast.Constant(value=function.attr), line=line)
        else:
            wrapped = self._through("wrap", node, function, line=line)
        node.func = wrapped or function
        return node

    def visit_BinOp(self, node: Any) -> Any:
        self.generic_visit(node)
        return self._operator(node, node.op, node.left, node.right) or node

    def visit_UnaryOp(self, node: Any) -> Any:
        self.generic_visit(node)
        return self._operator(node, node.op, node.operand) or node

    def visit_Compare(self, node: Any) -> Any:
        self.generic_visit(node)
        return (len(node.ops) == 1 and self._operator(node, node.ops[0], node.left, node.comparators[0])) or node

    def visit_AugAssign(self, node: Any) -> Any:
        self.generic_visit(node)
        owner = node.target
        while isinstance(owner, ast.Attribute):
            owner = owner.value
        if not isinstance(owner, ast.Name):
            return node  # Reading such a target twice could have an effect.
        read = copy.deepcopy(node.target)
        read.ctx = ast.Load()
        value = self._operator(node, node.op, read, node.value, prefix="i")
        return ast.copy_location(ast.Assign(targets=[node.target], value=value), node) if value else node

    def visit_Subscript(self, node: Any) -> Any:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Del):
            node.value = self._through("index", node, node.value) or node.value
        return node

    def visit_For(self, node: Any) -> Any:
        self.generic_visit(node)
        if not getattr(node, "is_async", False):
            node.iter = self._through("iterate", node.iter, node.iter) or node.iter
        return node

    visit_comprehension = visit_For

    def visit_FunctionDef(self, node: Any) -> Any:
        start = 0 if ast.get_docstring(node) is None else 1
        original = copy.deepcopy(node.body[start:])
        self.generic_visit(node)
        if original:
            recorded = [_Undeclare().visit(statement) for statement in node.body[start:]]
            choice = ast.If(test=_call(_name("_repro_plain_")), body=original, orelse=recorded)
            node.body[start:] = [ast.copy_location(choice, original[0])]
        return node

    def visit_Lambda(self, node: Any) -> Any:
        original = copy.deepcopy(node.body)
        self.generic_visit(node)
        node.body = ast.IfExp(test=_call(_name("_repro_plain_")), body=original, orelse=node.body)
        return node
