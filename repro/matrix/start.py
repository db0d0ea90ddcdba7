"""Whether a script may be forked from a worker that has already imported torch, read from its source."""

import ast
import re
import sys
from dataclasses import dataclass

from repro.matrix.syntax import imported_names, parse

# Importing these before or after torch makes no difference.
_HARMLESS_IMPORTS = {*sys.stdlib_module_names, "numpy", "repro_helper"}
_HARMLESS_CALLS = {"json.loads", "os.environ.get", "os.getenv", "int", "float", "str", "bool", "dict", "list"}
_SEES_IMPORT = re.compile(
    r"ru_maxrss|getrusage|psutil|/proc/self|VmHWM|VmRSS|sys\.modules|os\.times|importlib|gc\.get_objects"
)


@dataclass(frozen=True)
class Start:
    cold: str | None = None
    """Why a forked trial might not give the answer that `python script.py` gives."""
    preload: tuple[str, ...] = ()


def choose_start(source: bytes, siblings: list[bytes]) -> Start:
    """`siblings` are the modules beside the script that it imports."""
    tree = parse(source)
    if tree is None:
        return Start(cold="this Python cannot parse the script")
    for text in (source, *siblings):
        if seen := _SEES_IMPORT.search(text.decode(errors="replace")):
            return Start(cold=f"the script looks at its own process ({seen[0]}), where imports count")
    if not any(map(_is_torch, imported_names(tree))):
        return Start()
    if all(map(_imports, tree.body)):
        return Start(cold="the script only imports")
    for index, statement in enumerate(tree.body):
        if _imports(statement) and any(map(_is_torch, names := list(imported_names(statement)))):
            earlier = names[: [_is_torch(name) for name in names].index(True)]
            if all(map(_is_harmless_import, earlier)):
                return Start(preload=_leading_torch_imports(tree.body[index:]))
        if not _is_harmless(statement):
            return Start(cold=f"line {statement.lineno} runs before torch is imported")
    # torch is imported inside a function only, so the trial imports it for itself.
    return Start()


def _imports(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _is_torch(name: str) -> bool:
    return name.partition(".")[0] == "torch"


def _is_harmless_import(name: str) -> bool:
    return name.partition(".")[0] in _HARMLESS_IMPORTS


def _leading_torch_imports(statements: list[ast.stmt]) -> tuple[str, ...]:
    names: list[str] = []
    for statement in statements:
        if not _imports(statement):
            break
        names += filter(_is_torch, imported_names(statement))
    return tuple(dict.fromkeys(["torch", *names]))


def _is_harmless(statement: ast.stmt) -> bool:
    if _imports(statement):
        return all(map(_is_harmless_import, imported_names(statement)))
    if isinstance(statement, ast.FunctionDef):
        return not statement.decorator_list and not any(isinstance(n, ast.Call) for n in ast.walk(statement.args))
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant)
    if isinstance(statement, ast.Assign):
        calls = (ast.unparse(node.func) for node in ast.walk(statement.value) if isinstance(node, ast.Call))
        return all(isinstance(target, ast.Name) for target in statement.targets) and set(calls) <= _HARMLESS_CALLS
    return False
