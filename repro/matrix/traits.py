"""What a script's source shows that limits the meaning of its figures."""

import ast

from repro.matrix.syntax import nodes_of
from repro.model.plan import Trait

_SETS_SEED = {"seed", "manual_seed", "manual_seed_all", "seed_everything", "set_seed", "set_random_seed"}
_MAKES_GENERATOR = {"Random", "RandomState", "default_rng", "PRNGKey"}
_FILLS_TIME = {"autorange", "blocked_autorange", "adaptive_autorange", "do_bench"}
_CLOCKS = {"time", "perf_counter", "monotonic", "process_time", "time_ns", "perf_counter_ns", "default_timer"}
_LOOKS_FOR_FILE = {"exists", "isfile", "is_file", "ConfigParser"}
_NO_FILE = {"FileNotFoundError", "OSError", "IOError"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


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
