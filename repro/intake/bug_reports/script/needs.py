"""What a script needs besides Python: packages, a GPU, files, models."""

import ast
import re
import sys
from collections.abc import Collection, Iterator

from repro.intake.bug_reports.script.assembly import Script
from repro.intake.bug_reports.text.blocks import WIDEST
from repro.intake.bug_reports.text.syntax import dotted, imports, parse, with_timed_code
from repro.intake.bug_reports.vocabulary import LIBRARIES, package_name
from repro.model.verification import Need

_OWN_MODULES = re.compile(
    r"(?:my|your|custom|local)_?\w*|models?|modules?|nets?|networks?|utils?|helpers?|config|common|data|dataset|src|lib"
    r"|train|main|tests?|core|layers|loss(?:es)?|foo|bar|app|apex|\w+_(?:utils?|model)"
)
_READS = re.compile(
    r"(?:.*\.)?(?:open|load|loadtxt|genfromtxt|fromfile|imread|read_\w+|load_file|loadmat|ImageFolder|load_from_disk"
    r"|from_file|load_model|load_checkpoint)"
)
_FROM_HUB = re.compile(
    r".*\.from_pretrained|(?:.*\.)?(?:SentenceTransformer|pipeline|hf_hub_download|snapshot_download)"
)
_BUILT_ON_TORCH = {"transformers", "diffusers", "peft", "accelerate", "timm", "lightning", "pytorch-lightning"}
_BUILT_ON_TORCH |= {"torchvision", "torchaudio", "torchmetrics", "sentence-transformers", "kornia", "torch-geometric"}
_ASKS_FOR_GPU = re.compile(r"cuda\.is_available|cuda\.device_count|accelerator\.is_available|device_map")


def imported(tree: ast.Module) -> dict[str, int | None]:
    """Each module from outside the standard library, with its line. That is None if the script can do without it."""
    tried = {id(inner) for node in ast.walk(tree) if _catches_imports(node) for inner in ast.walk(node)}
    found: dict[str, int | None] = {}
    for module, node in imports(tree):
        if module not in sys.stdlib_module_names and module not in ("repro_helper", "distutils", "imp"):
            found[module] = found.get(module) or (None if id(node) in tried else node.lineno)
    return found


def _absent(script: Script) -> dict[str, int | None]:
    """The script's own imports, and those of the modules that it brings."""
    trees = [script.tree, *(block.tree for block in script.modules.values() if block.tree)]
    found = {module: line for tree in reversed(trees) for module, line in imported(tree).items()}
    return {module: line for module, line in found.items() if module not in script.modules}


def _catches_imports(node: ast.AST) -> bool:
    handlers = node.handlers if isinstance(node, ast.Try) else []
    return any(handler.type and re.search("Import|ModuleNotFound", ast.unparse(handler.type)) for handler in handlers)


def is_own_module(module: str) -> bool:
    """PyPI has a `utils` and a `model`, and neither is the reporter's."""
    return module.startswith((".", "_")) or not module.isascii() or bool(_OWN_MODULES.fullmatch(module))


def packages_of(script: Script) -> list[str]:
    """An import that the script can do without counts only if it is of a well-known library."""
    modules = {module: not line for module, line in _absent(script).items() if not is_own_module(module)}
    modules = {"torch" if module in ("functorch", "torchgen") else module: value for module, value in modules.items()}
    return [name for module, optional in modules.items() if (name := package_name(module)) in LIBRARIES or not optional]


def uses_torch(script: Script) -> bool:
    """Also through another library. A tokenizer or a configuration of transformers works without torch."""
    packages = set(packages_of(script))
    if "torch" in packages or packages & (_BUILT_ON_TORCH - {"transformers"}):
        return True
    return "transformers" in packages and bool(
        re.search(r"Model|For[A-Z]|pipeline|Trainer|Cache|['\"]pt['\"]", script.text)
    )


def asks_for_gpu(script: Script) -> bool:
    return bool(_ASKS_FOR_GPU.search(script.text))


def needs_of(script: Script, listed: Collection[str]) -> list[Need]:
    """`listed` are the packages that the report names."""
    own = imported(script.tree)
    modules = [
        Need(kind="module", name=module, line=script.origin_of(line) if module in own else None)
        for module, line in _absent(script).items()
        if line and is_own_module(module) and (package_name(module) not in listed or module == "apex")
    ]
    return [*script.needs, *modules, *_devices(script), *_inputs(script)]


def _devices(script: Script) -> Iterator[Need]:
    tree = with_timed_code(parse.__wrapped__(script.text) or ast.Module([], []))
    for node in ast.walk(tree):
        # As in `if device == "cuda":`, which is about a device that is chosen elsewhere.
        if isinstance(node, ast.If) and re.search(r"== 'cuda'|'cuda' in |\.is_cuda", ast.unparse(node.test)):
            node.test, node.body = ast.Constant(False), [ast.Pass()]
    code = ast.unparse(tree)
    for device in ("mps", "xpu", "npu", "hpu", "xla"):
        use = rf"['\"]{device}(?::\d)?['\"]|\.{device}\(\)|torch_{device}"
        if re.search(use, code) and not re.search(rf"{device}\.is_available", code):
            yield Need(kind="device", name=device, line=script.line_of(use))
            return
    use = r"\.cuda\(|['\"]cuda(?::(?:\d|\{.{0,80}\}))?['\"]"
    use += r"|torch\.cuda\.(?:[A-Z]\w*Tensor|Stream|Event|synchronize|set_device)"
    use += r"|['\"]nccl['\"]|\bcupy\b|@triton\.jit|accelerator=['\"]gpu|\.to\(\d\)|\bdevice[=(]\d\b"
    if re.search(use, code) and not asks_for_gpu(script):
        yield Need(kind="gpu", name="cuda", line=script.line_of(use))


def _inputs(script: Script) -> Iterator[Need]:
    tree = script.tree
    constants = {
        target.id: node.value.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
        for target in node.targets
        if isinstance(target, ast.Name)
    }

    def text_of(node: ast.expr) -> str | None:
        value = node.value if isinstance(node, ast.Constant) else constants.get(getattr(node, "id", ""))
        return value if isinstance(value, str) else None

    calls = [(dotted(node.func), node) for node in ast.walk(tree) if isinstance(node, ast.Call)]
    reads = {call for name, call in calls if _reads(name, call) or _FROM_HUB.fullmatch(name)}
    written = {path.removeprefix("./") for node in _given(tree, reads) if (path := text_of(node))}
    for name, call in calls:
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        line = script.origin_of(call.lineno)
        first = keywords.get("model") if name.endswith("pipeline") else next(iter(call.args), None)
        what = text_of(first) if first else None
        fetches = any(getattr(keywords.get(flag), "value", None) is True for flag in ("download", "pretrained"))
        if fetches or (call in reads and "://" in (what or "")):
            yield Need(kind="download", name=what or name.lstrip("."), line=line)
        elif call in reads and what and not _is_made(what, written):
            is_model = _FROM_HUB.fullmatch(name) and re.fullmatch(r"\w[\w.-]*(?:/[\w.-]+)?", what)
            yield Need(kind="model" if is_model else "file", name=what, line=line)


def _reads(name: str, call: ast.Call) -> bool:
    modes = [*call.args[1:2], *(keyword.value for keyword in call.keywords if keyword.arg == "mode")]
    writes = name.endswith("open") and any(re.search("[wax]", str(getattr(mode, "value", "w"))) for mode in modes)
    return bool(_READS.fullmatch(name)) and not writes


def _given(node: ast.AST, reads: set[ast.Call], *, inside: bool = False) -> Iterator[ast.expr]:
    """The arguments of each call that is not among `reads`, and the constants inside it."""
    is_other = isinstance(node, ast.Call) and node not in reads
    if isinstance(node, ast.Constant) and inside:
        yield node
    if isinstance(node, ast.Call) and is_other:
        yield from node.args
    for child in ast.iter_child_nodes(node):
        if not (node in reads and isinstance(child, ast.Constant)):
            yield from _given(child, reads, inside=inside or is_other)


def _is_made(path: str, written: set[str]) -> bool:
    """`np.save("a")` writes a.npy, and a folder that is written holds files."""
    if path.startswith(("/proc/", "/dev/", "/sys/")) or path in ("r", "rb", "w", "wb"):
        return True
    path = path.removeprefix("./")
    return any(path[: end.start()] in written for end in re.finditer(r"[./]|$", path[:WIDEST]))
