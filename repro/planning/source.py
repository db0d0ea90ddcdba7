"""What a program's source shows: whether it may be forked, what limits its figures, and which factors it reads."""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from repro.model.plan import Trait

_RECENT = 256
# Importing these before or after torch makes no difference.
_HARMLESS_IMPORTS = {*sys.stdlib_module_names, "numpy", "repro_helper"}
_HARMLESS_CALLS = {"json.loads", "os.environ.get", "os.getenv", "int", "float", "str", "bool", "dict", "list"}
_SEES_IMPORT = re.compile(
    r"ru_maxrss|getrusage|psutil|/proc/self|VmHWM|VmRSS|sys\.modules|os\.times|importlib|gc\.get_objects"
)
_SETS_SEED = {"seed", "manual_seed", "manual_seed_all", "seed_everything", "set_seed", "set_random_seed"}
_MAKES_GENERATOR = {"Random", "RandomState", "default_rng", "PRNGKey"}
_FILLS_TIME = {"autorange", "blocked_autorange", "adaptive_autorange", "do_bench"}
_CLOCKS = {"time", "perf_counter", "monotonic", "process_time", "time_ns", "perf_counter_ns", "default_timer"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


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


def traits_of(tree: ast.AST) -> list[Trait]:
    found: dict[Trait, bool] = {
        "fixes_seed": fixes_seed(tree),
        "fixed_time": _runs_for_fixed_time(tree),
        "only_defines": _only_defines(tree),
    }
    return [trait for trait, holds in found.items() if holds]


def _called(tree: ast.AST) -> set[str]:
    calls = (node.func for node in nodes_of(tree) if isinstance(node, ast.Call))
    return {getattr(function, "attr", None) or getattr(function, "id", "") for function in calls}


def fixes_seed(tree: ast.AST) -> bool:
    """It matters only where all rounds gave the same values, so a seed that is set at all is then a fixed one."""
    return bool(_called(tree) & (_SETS_SEED | _MAKES_GENERATOR))


def _runs_for_fixed_time(tree: ast.AST) -> bool:
    loops = (node for node in nodes_of(tree) if isinstance(node, ast.While | ast.For))
    return bool(_called(tree) & _FILLS_TIME) or any(map(_ends_by_clock, loops))


def _ends_by_clock(loop: ast.While | ast.For) -> bool:
    exits = [
        node.test
        for node in ast.walk(loop)
        if isinstance(node, ast.If) and any(isinstance(statement, ast.Break) for statement in node.body)
    ]
    return any(_called(test) & _CLOCKS for test in ([loop.test, *exits] if isinstance(loop, ast.While) else exits))


def _only_defines(tree: ast.AST) -> bool:
    """A file of tests, or a notebook's JSON. A script of imports alone does run something: the imports."""
    body: list[ast.stmt] = getattr(tree, "body", [])
    imports = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
    defines = [node for node in body if isinstance(node, _DEFINITIONS) and not _is_compiled(node)]
    constants = [node for node in body if isinstance(node, ast.Expr | ast.Assign) and _is_data(node.value)]
    return len(imports) + len(defines) + len(constants) == len(body) and bool(defines or (constants and not imports))


def _is_compiled(definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
    """`torch.jit.script` does its work when the function is defined."""
    return any("script" in ast.unparse(decorator) for decorator in definition.decorator_list)


def _is_data(value: ast.expr) -> bool:
    plain = (ast.Constant, ast.Dict, ast.List, ast.Tuple, ast.Set, ast.UnaryOp, ast.unaryop, ast.expr_context)
    return all(isinstance(node, plain) for node in ast.walk(value))
