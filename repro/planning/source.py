"""What a program's source shows: whether it may be forked, what limits its figures, and which factors it reads."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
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
_LOOKS_FOR_FILE = {"exists", "isfile", "is_file", "ConfigParser"}
_NO_FILE = {"FileNotFoundError", "OSError", "IOError"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_VARIABLE, _HELPER = "REPRO_PARAMS", "repro_helper"
_BY_KEY = ("get", "pop", "setdefault")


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
        "leaves_without_gpu": _leaves_without_gpu(tree),
    }
    return [trait for trait, holds in found.items() if holds]


def _called(tree: ast.AST) -> set[str]:
    calls = (node.func for node in nodes_of(tree) if isinstance(node, ast.Call))
    return {getattr(function, "attr", None) or getattr(function, "id", "") for function in calls}


def fixes_seed(tree: ast.AST) -> bool:
    """It matters only where all rounds gave the same values, so a seed that is set at all is then a fixed one."""
    return bool(_called(tree) & (_SETS_SEED | _MAKES_GENERATOR))


def optional_files(tree: ast.AST) -> set[str]:
    """Each text that may name a file, in a module that goes on where a file is missing."""
    names = {node.id for node in nodes_of(tree) if isinstance(node, ast.Name)}
    if not (_called(tree) & _LOOKS_FOR_FILE or names & _NO_FILE):
        return set()
    texts = (node.value for node in nodes_of(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return {text for text in texts if "." in text and len(text) < 200 and text.isprintable()}


def _leaves_without_gpu(tree: ast.AST) -> bool:
    """Whether it checks for CUDA, and with none ends as if all were well."""
    mains = [node for node in nodes_of(tree) if isinstance(node, ast.FunctionDef) and node.name == "main"]
    guards = [node for node in nodes_of(tree) if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)]
    for block in (getattr(node, "body", []) for node in (tree, *mains, *guards)):
        for check in (node for node in block if isinstance(node, ast.If)):
            test = ast.unparse(check.test)
            if not test.removeprefix("not ").endswith("cuda.is_available()"):
                continue
            without = check.body if test.startswith("not ") else check.orelse
            only_prints = check is block[-1] and all(_called(node) == {"print"} for node in without)
            if without and (only_prints or _leaves(without[-1])):
                return True
    return False


def _leaves(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Return) or bool(_called(statement) & {"exit", "quit", "SystemExit"})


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
