"""Scripts that compile a part of a recorded graph, and compare it with eager mode."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from repro.model.traces import Step

_SAME_DRAWS = "import torch._inductor.config\ntorch._inductor.config.fallback_random = True"


@dataclass(frozen=True)
class Settings:
    """How a program sets torch and its compiler up. A fault often needs that."""

    lines: Sequence[str] = ()
    options: Sequence[str] = ()
    """The keywords of its torch.compile."""


def settings_of(program: str, backend: str) -> Settings:
    try:
        tree = ast.parse(program)
    except SyntaxError:
        return Settings()
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    bound = {
        (alias.asname or alias.name).partition(".")[0]
        for node in imports
        for alias in node.names
        if re.match(r"torch\b|os$", getattr(node, "module", None) or alias.name)
    }
    kept = [node for node in tree.body if _is_a_setting(node) and _names(node) <= bound]
    needed = set[str]().union(*map(_names, kept))
    kept += [node for node in imports if any((a.asname or a.name).partition(".")[0] in needed for a in node.names)]
    lines = [ast.unparse(node) for node in sorted(kept, key=lambda node: node.lineno)]
    keys = {"fullgraph", "dynamic", *(("mode", "options") if backend == "inductor" else ())}
    calls = (n for n in ast.walk(tree) if isinstance(n, ast.Call) and ast.unparse(n.func).endswith("compile"))
    options = {k.arg: ast.unparse(k) for call in calls for k in call.keywords if k.arg in keys and not _names(k)}
    return Settings(lines, list(options.values()))


def _names(node: ast.AST) -> set[str]:
    return {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}


def _is_a_setting(node: ast.stmt) -> bool:
    if isinstance(node, ast.Assign):
        return not isinstance(node.targets[0], ast.Name | ast.Tuple)
    return isinstance(node, ast.Expr) and bool(re.search(r"\btorch\.(set_(?!print)|use_)", ast.unparse(node)))


@dataclass(frozen=True)
class Excerpt:
    """Some calls of a graph. The values that they take from its other steps become inputs."""

    graph: Sequence[Step]
    calls: Sequence[Step]
    backend: str = "inductor"
    settings: Settings = Settings()
    backward: bool = False
    tolerance: float | None = None

    @property
    def inputs(self) -> list[Step]:
        needed = {name for call in self.calls for name in call.uses} - {call.name for call in self.calls}
        return [step for step in self.graph if step.name in needed]

    @property
    def leaves(self) -> list[str]:
        """What has a gradient. Before torch 2.5, a layer is one call, and its parameters are no inputs."""
        layers = [f"*{call.name}_layer.parameters()" for call in self.calls if ").to(" in (call.setup or "")]
        return [step.name for step in self.inputs if (step.value or "").endswith(".requires_grad_()")] + layers

    def source(self) -> str | None:
        """None if one of its inputs cannot be written down."""
        inputs, used = self.inputs, {name for call in self.calls for name in call.uses}
        results = [call.name for call in self.calls if call.is_tensor and (call.is_output or call.name not in used)]
        if not results or any(step.value is None for step in inputs):
            return None
        names = ", ".join(step.name for step in inputs)
        options = [f'backend="{self.backend}"'] * (self.backend != "inductor")
        is_dynamic = any(not step.is_tensor for step in inputs) and "dynamic" not in str(self.settings.options)
        options += [*self.settings.options, *["dynamic=True"] * is_dynamic]
        tolerances = f", rtol={self.tolerance:g}, atol={self.tolerance:g}" if self.tolerance else ""
        loss = "    loss = sum(one.sum() for one in results if one.requires_grad)"
        gradients = f"torch.autograd.grad(loss, [{', '.join(self.leaves)}], allow_unused=True)"
        body = "\n".join(f"    {call.name} = {call.call}" for call in self.calls)
        lines = [
            *(["import operator"] if "operator." in body else []),
            *self.settings.lines,
            *(["import torch"] if "import torch" not in self.settings.lines else []),
            *([_SAME_DRAWS] if re.search("rand|dropout|bernoulli", body) else []),
            *filter(None, (call.setup for call in self.calls)),
            f"\ndef function({names}):\n{body}\n    return [{', '.join(results)}]",
            "\ndef run(function):\n    torch.manual_seed(0)",
            *(f"    {step.name} = {step.value}" for step in inputs),
            f"    results = function({names})",
            *([loss, f"    return results, {gradients}"] if self.backward else ["    return results"]),
            f"\ncompiled = torch.compile({', '.join(['function', *options])})",
            "expected = run(function)",
            f"torch.testing.assert_close(run(compiled), expected, equal_nan=True{tolerances})",
        ]
        return _with_short_names("\n".join(lines) + "\n", inputs)


def _with_short_names(source: str, inputs: Sequence[Step]) -> str:
    """Dynamo names an input after the way to it, as in `l_self_modules_fc_parameters_weight_`."""
    for step in inputs:
        short = step.name.lower().removeprefix("l_").strip("_").rpartition("_")[2]
        if step.name.lower().startswith("l_") and short.isidentifier() and not re.search(rf"\b{short}\b", source):
            source = re.sub(rf"\b{re.escape(step.name)}\b", short, source)
    return source


def whole(graph: Sequence[Step], backend: str, tolerance: float | None, program: str = "") -> list[Excerpt]:
    """The ways in which a graph may show a fault, the plainest first."""
    forward = Excerpt(graph, [step for step in graph if step.call], backend, settings_of(program, backend))
    passes = [forward, *([replace(forward, backward=True)] if forward.leaves else [])]
    return [replace(one, tolerance=each) for each in dict.fromkeys([tolerance, None]) for one in passes]


def first_true(low: int, high: int, holds: Callable[[int], bool]) -> int:
    """By halving. It is known not to hold at `low`, and to hold at `high`."""
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def shrunk(excerpt: Excerpt, shows: Callable[[Excerpt], bool]) -> Excerpt:
    """Up to the first call with which the fault shows, and from as late a call as will do."""
    calls = excerpt.calls
    ends = [end for end, call in enumerate(calls, 1) if call.is_tensor or end == len(calls)]
    calls = calls[: ends[first_true(-1, len(ends) - 1, lambda n: shows(replace(excerpt, calls=calls[: ends[n]])))]]
    needed, ancestors = {calls[-1].name}, list[Step]()
    for call in reversed(calls):
        if call.name in needed:
            ancestors.insert(0, call)
            needed.update(call.uses)
    counts = [count for count in (1, 2, 3, 5, 8, 12) if count < len(ancestors)]
    parts = (replace(excerpt, calls=ancestors[-count:]) for count in (*counts, len(ancestors)))
    return next(filter(shows, parts), replace(excerpt, calls=calls))
