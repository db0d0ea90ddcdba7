"""Python as it is pasted: whether it compiles, the names that it lacks, and their imports. It is never run."""

import ast
import builtins
import codeop
import re
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache

LONGEST_BLOCK = 200_000
DEEPEST = 200
"""A deeper tree cannot be turned back into text."""

STATEMENT = re.compile(
    r"(?:import \w|from [\w.]+ import |(?:async )?def \w+\(|class \w+.*:|(?:if|for|while|with) .*:|try:|@\w|>>> "
    r"|[\w.]+(?:\[[^\]]*\])?(?:, ?[\w.]+)* ?[-+*/]?=(?!=)|[\w.]+\()"
)
CONTINUES = re.compile(r"[)\]}#]|(?:else|elif|except|finally)\b.*:|(?:assert|del|raise|return) |\.\.\.")


@lru_cache(maxsize=8)
def parse(code: str, python: tuple[int, int] | None = None) -> ast.Module | None:
    """None unless `code` compiles, as far as can be told, under that version of Python. The tree is shared."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code, feature_version=python)
            compile(tree, "<report>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    level: list[ast.AST] = [tree]
    for _ in range(DEEPEST):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree
    return None


def can_begin(code: str) -> bool:
    """Whether a program can start like this."""
    try:
        with warnings.catch_warnings(action="ignore"):
            codeop.compile_command(code, symbol="exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def dotted(node: ast.AST) -> str:
    """`a.b.c` for that name, and `.c` for `a.b().c`."""
    return f"{dotted(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def is_python(code: str) -> bool:
    """Logs and lists of settings often parse too. Code imports, defines or calls something."""
    tree = parse(code)
    telling = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Call)
    is_output = bool(re.match(r"(?:tensor|array|torch\.Size)\(|[^\n=]{0,80}(?:: | \()", code))
    statements = tree is not None and all(isinstance(node, ast.Expr | ast.AnnAssign) for node in tree.body)
    return tree is not None and not (statements and is_output) and any(isinstance(n, telling) for n in ast.walk(tree))


def margin(line: str) -> int:
    return len(line) - len(line.lstrip())


def imports(tree: ast.AST) -> Iterator[tuple[str, ast.stmt]]:
    """Each top-level module that is imported, with its statement. A relative one keeps its dots."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name.partition(".")[0], node) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or "").partition(".")[0], node


def after_future_imports(lines: Iterable[str]) -> int:
    """The first index at which a statement may be inserted."""
    return max((index + 1 for index, text in enumerate(lines) if "from __future__" in text), default=0)


def without_text(line: str) -> str:
    """Without its comment and its strings."""
    return re.sub(r"#.*|\"[^\"]*\"|'[^']*'", "", line)


_ALIASES = {
    "np": "numpy",
    "pd": "pandas",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "dist": "torch.distributed",
    "mp": "multiprocessing",
    "plt": "matplotlib.pyplot",
    "jnp": "jax.numpy",
    "pl": "pytorch_lightning",
    "pa": "pyarrow",
    "xr": "xarray",
    "nx": "networkx",
    "th": "torch",
}
_MEMBERS = {
    name: module
    for module, names in {
        "torch": "Tensor tensor autograd",
        "torch.autograd": "Variable gradcheck",
        "torch.export": "Dim",
        "torch.nn": "Parameter Module",
        "torch.optim": "Adam AdamW SGD",
        "torch.utils.data": "DataLoader Dataset TensorDataset IterableDataset",
        "torchvision": "transforms",
        "typing": "Any Callable Dict List NamedTuple Optional Sequence Tuple Union",
        "collections": "OrderedDict defaultdict namedtuple",
        "contextlib": "contextmanager",
        "copy": "deepcopy",
        "datetime": "timedelta",
        "dataclasses": "dataclass",
        "functools": "partial",
        "io": "BytesIO StringIO",
        "pathlib": "Path",
        "time": "perf_counter",
        "PIL": "Image",
        "tqdm": "tqdm",
        "transformers": "AutoConfig AutoModel AutoModelForCausalLM AutoTokenizer",
    }.items()
    for name in names.split()
}
_LAYERS = re.compile(
    r"(?:Conv(?:Transpose)?|(?:Adaptive)?(?:Max|Avg)Pool|(?:Batch|Instance)Norm)[123]d|(?:Layer|Group)Norm|Linear"
    r"|Sequential"
    r"|ModuleList|ModuleDict|Embedding|Dropout|ReLU|GELU|Softmax|LSTM|GRU|MultiheadAttention|MSELoss|CrossEntropyLoss"
)
_COMMON_MODULES = "collections contextlib copy datetime functools gc io itertools json logging math multiprocessing"
_COMMON_MODULES += " operator os pickle random re resource sys tempfile threading time timeit tracemalloc warnings"
_COMMON_MODULES += " abc argparse dataclasses enum inspect pathlib traceback typing unittest weakref"
_COMMON_MODULES += " torch numpy scipy pandas torchvision torchaudio transformers sklearn jax pytest"
_SUBPACKAGES = {
    "scipy": "cluster constants fft fftpack integrate interpolate io linalg ndimage optimize signal sparse"
    " sparse.csgraph sparse.linalg spatial special stats",
    "sklearn": "cluster datasets decomposition ensemble linear_model metrics model_selection neighbors pipeline"
    " preprocessing svm tree",
}
"""These do not come with `import scipy` in older releases, but the reporter's session had often loaded them."""
_ALWAYS = {*dir(builtins), "__file__", "__class__", "_timeit"}


def module_of(name: str) -> str:
    return _ALIASES.get(name, name)


def defined(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(name := getattr(node, "name", None), str):
            names.add(name)
    return names


def with_timed_code(tree: ast.Module) -> ast.Module:
    """With the statements that `%timeit` has turned into text, each at the line of its call."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and dotted(node.func) == "_timeit"]
    texts = [(str(arg.value), call.lineno) for call in calls for arg in call.args if isinstance(arg, ast.Constant)]
    inner = [ast.increment_lineno(found, line - 1) for text, line in texts if (found := parse.__wrapped__(text))]
    return ast.Module([*tree.body, *(statement for found in inner for statement in found.body)], [])


def undefined(tree: ast.Module) -> dict[str, int]:
    """Each with the line of its first use, in that order. A name counts as defined wherever that happens."""
    tree = with_timed_code(tree)
    known = defined(tree) | _ALWAYS
    used = sorted((node.lineno, node.col_offset, node.id) for node in ast.walk(tree) if isinstance(node, ast.Name))
    found: dict[str, int] = {}
    for line, _, name in used:
        if name not in known:
            found.setdefault(name, line)
    return found


def import_for(name: str, *, is_called: bool = False) -> str | None:
    if name in _ALIASES:
        return f"import {_ALIASES[name]} as {name}"
    if name in _MEMBERS:
        return f"from {_MEMBERS[name]} import {name}"
    if _LAYERS.fullmatch(name):
        return f"from torch.nn import {name}"
    if name in _COMMON_MODULES.split():
        return f"from {name} import {name}" if is_called else f"import {name}"
    return "from builtins import print as display" if name == "display" else None


def called(tree: ast.Module) -> set[str]:
    return {dotted(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}


def subpackage_imports(tree: ast.Module) -> list[str]:
    nodes = list(ast.walk(with_timed_code(tree)))
    used = {dotted(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    imported = {node.name for node in nodes if isinstance(node, ast.alias)}
    known = (f"{package}.{part}" for package, parts in _SUBPACKAGES.items() for part in parts.split())
    return [f"import {name}" for name in known if name in used - imported]


def unknown(tree: ast.Module) -> list[str]:
    """The undefined names that no import is known for. After `import *`, nothing can be said."""
    return [] if "*" in defined(tree) else [name for name in undefined(tree) if not import_for(name)]
