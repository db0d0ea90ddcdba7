"""A backend that compiles nothing. It writes down each graph as statements, with the values that went through it."""

import functools
import math
from typing import Any, Dict, List

import torch  # type: ignore[import-not-found,unused-ignore]

from _repro.notes import attempt

MOST_GRAPHS, MOST_NODES, MOST_ELEMENTS = 8, 2000, 64
graphs: List[List[Dict[str, Any]]] = []
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@"}
_SIGNS.update(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=", and_="&", or_="|", xor="^")


def record(module: Any, inputs: Any) -> Any:
    steps: List[Dict[str, Any]] = []

    class Recorder(torch.fx.Interpreter):  # type: ignore[misc]
        def run_node(self, node: Any) -> Any:
            result = super().run_node(node)
            if node.op != "output":
                steps.append(_step(module, node, result))
            return result

    def run(*arguments: Any) -> Any:
        if steps or len(graphs) >= MOST_GRAPHS or len(module.graph.nodes) > MOST_NODES:
            return module(*arguments)
        graphs.append(steps)
        return Recorder(module).run(*arguments)

    return run


def _step(module: Any, node: Any, result: Any) -> Dict[str, Any]:
    is_input = node.op in ("placeholder", "get_attr")
    step = {
        "name": node.name,
        "uses": [one.name for one in node.all_input_nodes],
        "is_tensor": isinstance(result, torch.Tensor),
        "value": attempt(lambda: _value(result)),
        "is_output": any(user.op == "output" for user in node.users),
    }
    return step if is_input else dict(step, **(attempt(lambda: _call(module, node)) or {"call": "?"}))


def _text(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        items = ", ".join(map(_text, value))
        return "[{}]".format(items) if isinstance(value, list) else "({}{})".format(items, "," * (len(value) == 1))
    if isinstance(value, float) and not math.isfinite(value):
        return 'float("{}")'.format(value)
    return repr(str(value) if isinstance(value, torch.device) else value)


def _function(function: Any) -> str:
    name = function.__name__
    if type(function).__module__ == "torch._ops":
        return "torch.ops.{}".format(function)
    for prefix, tail in (
        ("torch.nn.functional", name),
        ("torch", name),
        ("torch." + name.partition("_")[0], name.partition("_")[2]),
    ):
        owner = attempt(functools.partial(functools.reduce, getattr, prefix.split(".")[1:], torch))
        if getattr(owner, tail, None) is function:
            return "{}.{}".format(prefix, tail)
    return "{}.{}".format({"_operator": "operator"}.get(function.__module__, function.__module__), name)


def _call(module: Any, node: Any) -> Dict[str, Any]:
    texts = [*map(_text, node.args), *("{}={}".format(key, _text(value)) for key, value in node.kwargs.items())]
    if node.op == "call_method":
        return {
            "operator": "Tensor." + node.target,
            "call": "{}.{}({})".format(texts[0], node.target, ", ".join(texts[1:])),
        }
    if node.op == "call_module":
        layer, name = module.get_submodule(node.target), node.name + "_layer"
        like = next(layer.parameters(), None)
        moved = "" if like is None else ".to({!r}, {})".format(str(like.device), like.dtype)
        made = "{} = torch.nn.{!r}{}{}".format(name, layer, moved, "" if layer.training else ".eval()")
        return {
            "operator": "torch.nn." + type(layer).__name__,
            "call": "{}({})".format(name, ", ".join(texts)),
            "setup": made,
        }
    name = _function(node.target)
    sign = _SIGNS.get(name[len("operator.") :]) if name.startswith("operator.") else None
    call = "{} {} {}".format(texts[0], sign, texts[1]) if sign else "{}({})".format(name, ", ".join(texts))
    return {"operator": name, "call": call}


def _value(value: Any) -> Any:
    """An expression for it: the very numbers if they are few, and else others from the same range."""
    if not isinstance(value, torch.Tensor):
        return _text(value) if isinstance(value, (bool, int, float)) else None
    plain, shape = value.detach(), list(value.shape)
    options = "dtype={}".format(value.dtype) + (
        ', device="{}"'.format(value.device.type) if value.device.type != "cpu" else ""
    )
    if value.numel() <= MOST_ELEMENTS:
        text = "torch.tensor({}, {})".format(_text(plain.tolist()), options)
    elif value.is_floating_point():
        finite = plain[torch.isfinite(plain)].double()
        text = "torch.empty({}, {}).uniform_({:.4g}, {:.4g})".format(
            shape, options, float(finite.min()), float(finite.max())
        )
    elif value.is_complex():
        text = "torch.randn({}, {})".format(shape, options)
    else:
        text = "torch.randint({}, {}, {}, {})".format(int(plain.min()), int(plain.max()) + 1, shape, options)
    if not value.is_contiguous() and 0 not in value.stride():
        text = "torch.empty_strided({}, {}, {}).copy_({})".format(shape, list(value.stride()), options, text)
    return text + ".requires_grad_()" * (value.requires_grad and torch.is_grad_enabled())
