"""Write a recorded call as a standalone script."""

import builtins
import keyword
import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy

from repro.model.traces import Part, Recipe

_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@",
    "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
    "eq": "==", "ne": "!=",
}  # fmt: skip
LONGEST_INLINE = 40


class CannotWrite(Exception):
    """Its text names the argument that no script can make."""


@dataclass(frozen=True)
class Draft:
    recipe: Recipe
    symptom: str
    backward: bool = False
    repeats: int = 1
    values: str = "random"
    """`random`, `range` for random values in the recorded range, or `exact`."""
    strided: bool = False
    summary: bool = False
    """Print sums of the result too, since its printed part does not differ."""
    gpu: bool = False


def write_script(draft: Draft) -> str:
    writer = _Writer(draft)
    call = writer.call(draft.recipe.call, top=True)
    body = _in_contexts(_measured(draft, call, writer), draft.recipe.settings.contexts)
    text = "\n".join([*writer.lines, *body])
    modules = sorted(writer.modules | set(re.findall(r"\b(torch|numpy|time|resource)\.", text)))
    settings = draft.recipe.settings.lines if "torch" in modules else []
    seeds = [
        f"{name}.{seed}(0)" for name, seed in (("torch", "manual_seed"), ("numpy", "random.seed")) if name in modules
    ]
    return "\n".join([*(f"import {name}" for name in modules), "", *seeds, *settings, text]) + "\n"


def with_listed_result(source: str) -> str:
    return source.replace("print(result)", "print(result.tolist())")


def with_assertion(source: str, listed: str) -> str | None:
    """A script that prints its result, changed to fail unless the result is `listed`."""
    if len(listed) > LONGEST_LITERAL or not re.fullmatch(r"(?:[-+\d.e\[\], ]|nan|inf|True|False)+", listed):
        return None
    expected = rounded(listed)
    check = f"numpy.testing.assert_allclose(result, {expected}, rtol=1e-5)"
    if "import torch" in source:
        check = f"torch.testing.assert_close(result, result.new_tensor({expected}), equal_nan=True)"
    changed, count = re.subn(r"(?m)^( *)print\(result\)$", lambda at: f'{at[1]}{check}\n{at[1]}print("ok")', source)
    return changed if count else None


def _in_contexts(lines: list[str], contexts: list[str]) -> list[str]:
    return [f"with {', '.join(contexts)}:", *(f"    {line}" for line in lines)] if contexts else lines


def _measured(draft: Draft, call: str, writer: "_Writer") -> list[str]:
    is_statement = draft.recipe.call.text.endswith("__setitem__")
    work = [call, f"result = {call.partition('[')[0]}"] if is_statement else [f"result = {call}"]
    if draft.backward:
        work += [
            "output = result[0] if isinstance(result, tuple) else result",
            "output.backward(torch.rand_like(output))",
        ]
    loop = [f"for _ in range({draft.repeats}):", *(f"    {line}" for line in work)] if draft.repeats > 1 else work
    if draft.symptom == "time":
        wait = ["torch.cuda.synchronize()"] if draft.gpu else []
        warm_up = [f"{work[0]}  # The first call is not timed."] if draft.repeats > 1 else []
        report = 'print(f"took {(time.perf_counter() - start) * 1000:.1f} ms")'
        return [*warm_up, *wait, "start = time.perf_counter()", *loop, *wait, report]
    if draft.symptom == "memory":
        peak = (
            "torch.cuda.max_memory_allocated() / 2**20"
            if draft.gpu
            else "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024"
        )
        return [f"before = {peak}", *loop, f"after = {peak}", 'print(f"the peak rose by {after - before:.0f} MiB")']
    if draft.symptom != "output":
        return [*work, 'print("ok")']
    shown = writer.gradients if draft.backward else ["result"]
    if draft.summary:
        shown = [
            f"{name}.double().abs().sum().item()" if "torch" in writer.libraries else f"abs({name}).sum()"
            for name in shown
        ]
    return [*work, *(f"print({name})" for name in shown)]


class _Writer:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._names = draft, dict[int, str]()
        self._uses = Counter(part.id for part in draft.recipe.call.parts())
        self.lines: list[str] = []
        self.modules: set[str] = set()
        self.libraries: set[str] = set()
        self.gradients: list[str] = []

    def call(self, part: Part, *, top: bool = False) -> str:
        owner = None if part.owner is None else self._value(part.owner, named=top)
        items = [self._value(item, named=top) for item in part.items]
        named = [f"{name}={self._value(item, name, named=top)}" for name, item in part.named.items()]
        if owner is None and (operation := _operation(part.text.rpartition(".")[2], items)):
            return operation
        if owner is None:
            self._import(part.text)
        function = part.text if owner is None else f"{owner}.{part.text}" if part.text else owner
        return f"{function}({', '.join([*items, *named])})"

    def _import(self, name: str) -> None:
        if "." in name:
            self.modules.add(
                "torch"
                if name.startswith("torch.")
                else "numpy"
                if name.startswith("numpy.")
                else name.rpartition(".")[0]
            )

    def _value(self, part: Part, hint: str | None = None, *, named: bool = False) -> str:
        if part.id in self._names:
            return self._names[part.id]
        if part.kind == "unknown":
            raise CannotWrite(part.text)
        if part.kind == "array":
            self.libraries.add(part.library)
            name = self._assign(part, hint or "x", array_like(part, self._draft.values, strided=self._draft.strided))
            self.gradients += [f"{name}.grad"] if part.grad else []
            return name
        if part.kind == "call":
            text = self.call(part) + (".eval()" if part.training is False else "")
            if part.training is not None:
                self.libraries.add("torch")
            if not named and len(text) < LONGEST_INLINE and (part.text == "parameters" or self._uses[part.id] == 1):
                return text
            name = self._assign(part, "module" if part.training is not None else part.text.rpartition(".")[2], text)
            self.gradients += [f"[p.grad for p in {name}.parameters()]"] if part.training is not None and named else []
            return name
        if part.kind == "name":
            self._import(part.text)
        items = [self._value(item) for item in part.items]
        pairs = [f"{name!r}: {self._value(item)}" for name, item in part.named.items()]
        joined = ", ".join([*items, *pairs])
        forms = {
            "list": "[{}]",
            "dict": "{{{}}}",
            "slice": "slice({})",
            "tuple": "({},)" if len(items) == 1 else "({})",
        }
        return forms[part.kind].format(joined) if part.kind in forms else part.text

    def _assign(self, part: Part, hint: str, text: str) -> str:
        hint = hint.lower() if hint.isidentifier() and not keyword.iskeyword(hint.lower()) else "value"
        names = [*("xyz" if hint == "x" else [hint]), *(f"{hint}{n}" for n in range(2, len(self.lines) + 3))]
        taken = {line.partition(" ")[0] for line in self.lines} | {"result", "output", "start", "time", "before"}
        taken |= vars(builtins).keys() - {"input"}
        name = next(name for name in names if name not in taken)
        self.lines.append(f"{name} = {text}")
        if part.id is not None:
            self._names[part.id] = name
        return name


def _operation(method: str, items: list[str]) -> str | None:
    name = method.strip("_") if method.startswith("__") else ""
    if name in ("getitem", "setitem"):
        return f"{items[0]}[{items[1]}]" + (f" = {items[2]}" if name == "setitem" else "")
    if name in ("neg", "invert"):
        return ("-" if name == "neg" else "~") + items[0]
    if name in _OPERATORS:
        return f"{items[0]} {_OPERATORS[name]} {items[1]}"
    return f"{items[0]}.{method}({items[1]})" if name[1:] in _OPERATORS else None


LONGEST_LITERAL = 400


def _is_contiguous(part: Part) -> bool:
    expected = [math.prod(part.shape[n + 1 :]) for n in range(len(part.shape))]
    return all(size == 1 or a == b for size, a, b in zip(part.shape, part.strides or expected, expected, strict=True))


def array_like(part: Part, values: str, *, strided: bool) -> str:
    shape, view = part.shape, ""
    if strided and part.strides and not _is_contiguous(part):
        shape = [1 + sum((size - 1) * stride for size, stride in zip(part.shape, part.strides, strict=True))]
        view = f".as_strided({tuple(part.shape)}, {tuple(part.strides)})"
    text = _exact(part, shape, bool(view)) if values == "exact" else None
    text = text or _random(part, shape, in_range=values != "random")
    if part.library == "numpy":
        return text if part.dtype in ("float64", "int64", "bool") else f'{text}.astype("{part.dtype}")'
    usual = part.dtype in ("float32", "int64", "bool")
    text += ("" if usual else f".to(torch.{part.dtype})") + ("" if part.device == "cpu" else f'.to("{part.device}")')
    return text + view + (".requires_grad_()" if part.grad else "")


def _number(value: float) -> str:
    return repr(float(f"{value:.8g}")) if math.isfinite(value) else f'float("{value}")'


def _exact(part: Part, shape: list[int], strided: bool) -> str | None:
    if part.values is None or len(part.values) != math.prod(part.shape):
        return None
    values = numpy.array(part.values).reshape(part.shape)
    if strided:
        storage = numpy.zeros(shape, values.dtype)
        for index in numpy.ndindex(*part.shape):
            storage[numpy.dot(index, part.strides or [])] = values[index]
        values = storage
    text = rounded(str(values.tolist()))
    maker = "torch.tensor" if part.library == "torch" else "numpy.array"
    return f"{maker}({text})" if len(text) <= LONGEST_LITERAL else None


def _random(part: Part, shape: list[int], *, in_range: bool) -> str:
    library, size = part.library, tuple(shape)
    draw, sizes = "torch" if library == "torch" else "numpy.random", ", ".join(map(str, shape)) or "()"
    uniform = f"{draw}.rand({sizes})"
    if part.dtype == "bool":
        is_constant = part.low == part.high
        return f"{library}.full({size}, {bool(part.high)})" if is_constant else f"({uniform} < 0.3)"
    if "int" in part.dtype:
        return f"{draw}.randint({int(part.low)}, {int(part.high) + 1}, {size})"
    if part.odd_share == 1:
        return f'{library}.full({size}, float("{part.odd}"))'
    text = f"{draw}.randn({sizes}{', dtype=torch.complex64' if library == 'torch' and 'complex' in part.dtype else ''})"
    if in_range and part.low == part.high:
        text = f"{library}.full({size}, {_number(part.low)})"
    elif in_range and "complex" not in part.dtype:
        text = f"({uniform} * {part.high - part.low:.3g} {'-' if part.low < 0 else '+'} {abs(part.low):.3g})"
    if part.odd and in_range:
        odd = f'{library}.full({size}, float("{part.odd}"))'
        return f"{library}.where({uniform} < {max(part.odd_share, 0.2):.2g}, {odd}, {text})"
    return text


def rounded(listed: str) -> str:
    return re.sub(r"-?(?:\d+\.\d+(?:e[-+]\d+)?|inf|nan)", lambda found: _number(float(found[0])), listed)
