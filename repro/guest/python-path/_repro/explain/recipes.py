"""Describes one call so that a script can make it again: its arguments, and the calls that made its objects."""

import collections
import json
import os
import sys
import types
from typing import Any, Dict

from _repro.explain.names import PLAIN, attempt, is_a, is_array, is_module, is_scalar, is_tensor, public_name
from _repro.explain.observer import BACKWARD, Call, Observer
from _repro.explain.sketches import flat

MOST_OBJECTS, MOST_VALUES, MOST_ITEMS = 2000, 256, 32


class Capture(Observer):
    follows_backward = False

    def __init__(self, recorder: Any) -> None:
        super().__init__(recorder)
        self._made: Any = collections.OrderedDict()
        self._key = self.request["key"].replace(BACKWARD, "")
        self._done = recorder.process != self.request["process"]

    def before(self, call: Call) -> None:
        if self._done or (call.key, call.number) != (self._key, self.request["number"]):
            return
        self._done = True
        recipe = {"call": self._call(call), "settings": _settings()}
        with open(self.recorder.path("recipe"), "w") as stream:  # Now, since the call may crash.
            json.dump(recipe, stream)
        if self.recorder.process == "main":
            os._exit(0)  # The rest of the program is not needed, and may hang.

    def after(self, call: Call) -> None:
        result = call.result
        if self._done or isinstance(result, (*PLAIN, tuple, list)) or is_array(result) or is_scalar(result):
            return
        if result is call.owner and call.name.endswith((".train", ".eval")):
            return
        if call.name.endswith(".parameters") and id(call.owner) not in self._made:
            made = {"kind": "list", "items": [self._value(one) for one in list(call.owner.parameters())[:2]]}
        else:
            made = self._call(call)
        self._made[id(result)] = result, dict(made, id=id(result))
        if len(self._made) > MOST_OBJECTS:
            self._made.popitem(last=False)

    def _call(self, call: Call) -> Dict[str, Any]:
        is_made = id(call.function) in self._made  # A function that a call returned has no name to import it by.
        owner = call.function if is_made else call.owner
        return {
            "kind": "call",
            "text": call.name if owner is None else "" if owner is call.function else call.function.__name__,
            "owner": None if owner is None else self._value(owner),
            "items": [self._value(one) for one in call.arguments],
            "named": {name: self._value(one) for name, one in call.keywords.items()},
        }

    def _value(self, value: Any) -> Dict[str, Any]:
        if is_array(value):
            return attempt(lambda: _array(value)) or {"kind": "unknown", "text": "a tensor of a special kind"}
        if is_scalar(value):
            kind = "numpy.bool_" if value.dtype.kind == "b" else "numpy.{}".format(value.dtype)
            return {"kind": "call", "text": kind, "items": [self._value(value.item())]}
        if isinstance(value, PLAIN) or value is Ellipsis or is_a(value, "torch", "dtype"):
            odd = isinstance(value, float) and value - value != 0
            return {"kind": "literal", "text": 'float("{}")'.format(value) if odd else repr(value)}
        if is_a(value, "torch", "device"):
            return {"kind": "literal", "text": repr(str(value))}
        if id(value) in self._made:
            made = self._made[id(value)][1]
            return dict(made, training=value.training) if is_module(value) else dict(made)
        if isinstance(value, slice):
            return {"kind": "slice", "items": [self._value(one) for one in (value.start, value.stop, value.step)]}
        if isinstance(value, (list, tuple)) and len(value) <= MOST_ITEMS:
            return {"kind": "list" if isinstance(value, list) else "tuple", "items": [self._value(v) for v in value]}
        if type(value) is dict and len(value) <= MOST_ITEMS and all(isinstance(name, str) for name in value):
            return {"kind": "dict", "named": {name: self._value(one) for name, one in value.items()}}
        if hasattr(value, "__name__") and not public_name(value).startswith("__main__"):
            return {"kind": "name", "text": public_name(value)}
        if isinstance(value, types.FunctionType):
            return {"kind": "unknown", "text": "the program's own function " + value.__name__}
        return {"kind": "unknown", "text": "an object of the class " + type(value).__name__}


def _array(array: Any) -> Dict[str, Any]:
    values = flat(array)
    sample = [float(one) for one in values[:: max(1, len(values) // 4096)].tolist()]
    finite = [one for one in sample if one - one == 0]
    odd = [one for one in sample if one - one != 0]
    found = {
        "kind": "array",
        "id": hash((id(array), tuple(array.shape))),
        "library": "torch" if is_tensor(array) else "numpy",
        "dtype": str(array.dtype).replace("torch.", ""),
        "shape": list(array.shape),
        "low": min(finite, default=0),
        "high": max(finite, default=0),
        "odd": str(odd[0]) if odd else None,
        "odd_share": len(odd) / max(1, len(sample)),
        "values": values.tolist() if len(values) <= MOST_VALUES else None,
    }
    if is_tensor(array):
        found.update(strides=list(array.stride()), device=array.device.type, grad=array.requires_grad)
    return found


def _settings() -> Dict[str, Any]:
    torch = sys.modules.get("torch")
    if torch is None:
        return {}
    contexts = []
    if attempt(lambda: torch.is_inference_mode_enabled()):
        contexts.append("torch.inference_mode()")
    elif not torch.is_grad_enabled():
        contexts.append("torch.no_grad()")
    if attempt(lambda: torch.is_autocast_cpu_enabled()):
        contexts.append('torch.autocast("cpu", dtype={})'.format(torch.get_autocast_cpu_dtype()))
    if torch.is_autocast_enabled():
        contexts.append('torch.autocast("cuda", dtype={})'.format(torch.get_autocast_gpu_dtype()))
    lines = ["torch.set_num_threads({})".format(torch.get_num_threads())]
    if torch.get_default_dtype() != torch.float32:
        lines.append("torch.set_default_dtype({})".format(torch.get_default_dtype()))
    if torch.are_deterministic_algorithms_enabled():
        lines.append("torch.use_deterministic_algorithms(True)")
    if torch.backends.cudnn.benchmark:
        lines.append("torch.backends.cudnn.benchmark = True")
    if attempt(lambda: torch.backends.cuda.matmul.allow_tf32):
        lines.append("torch.backends.cuda.matmul.allow_tf32 = True")
    return {"contexts": contexts, "lines": lines}
