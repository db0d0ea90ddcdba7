"""The float64 reference: each call into torch is made a second time, on float64 copies of its tensors.

The program only ever gets its own results, so it runs as usual. A tensor that comes from no other, such as a random
input, is copied as it is, and so both computations start from the same values.
"""

import weakref
from typing import Any, Callable, Dict, List, Optional, Tuple

import torch  # type: ignore[import-not-found,unused-ignore]

from _repro.modes.devices import replace

_CASTS = ("half", "bfloat16", "float")
_WIDER = {torch.float16: torch.float64, torch.bfloat16: torch.float64, torch.float32: torch.float64}
_WIDER[torch.complex64] = torch.complex128


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(mapped(item, change) for item in value)
    return {key: mapped(item, change) for key, item in value.items()} if type(value) is dict else change(value)


def _tensors(value: Any) -> List[Any]:
    if isinstance(value, (list, tuple, dict)):
        return [one for item in (value.values() if isinstance(value, dict) else value) for one in _tensors(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def _wide(tensor: Any, copy: bool = False) -> Any:
    return tensor.to(_WIDER.get(tensor.dtype, tensor.dtype), copy=copy)


def _random_state() -> List[Any]:
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else [])]


def _set_random_state(state: List[Any]) -> None:
    for restore, one in zip((torch.set_rng_state, torch.cuda.set_rng_state), state):
        restore(one)


def _show_indexing_to_modes() -> None:
    """Up to torch 2.1, a mode is not asked about `x[i]`."""

    def indexed(original: Any, tensor: Any, *arguments: Any) -> Any:
        if torch.overrides.has_torch_function((tensor,)):
            return torch.overrides.handle_torch_function(original, (tensor,), tensor, *arguments)
        return original(tensor, *arguments)

    if torch.__version__ < "2.2":  # It compares as a version.
        for name in ("__getitem__", "__setitem__"):
            replace(torch.Tensor, name, indexed)


class Shadows(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        _show_indexing_to_modes()
        self._of: Dict[int, Tuple[Any, Any, Any]] = {}
        self.paused = False
        self.keeps_casts = True
        """Whether a cast to a narrow type rounds the copy too. A compiler may leave such a cast out."""
        self._sound = self._has_gradients = True

    def reference(self, tensor: Any) -> Optional[Any]:
        """None once a step could not be made in float64."""
        return self._shadow(tensor) if self._sound else None

    def _keep(self, tensor: Any, shadow: Any) -> None:
        key = id(tensor)
        self._of[key] = (weakref.ref(tensor, lambda gone: self._of.pop(key, None)), shadow, tensor.dtype)

    def _shadow(self, tensor: Any) -> Any:
        known = self._of.get(id(tensor))
        if known is None or (known[1].shape, known[1].device, known[2]) != (tensor.shape, tensor.device, tensor.dtype):
            self._keep(tensor, _wide(tensor.detach(), copy=True).requires_grad_(tensor.requires_grad))
        shadow = self._of[id(tensor)][1]
        if tensor.grad_fn is not None and shadow.grad_fn is None:  # As after a Function of the program's own.
            self._has_gradients = False
        return shadow

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        if self.paused or not _tensors((arguments, keywords)):
            return function(*arguments, **keywords)
        name = getattr(function, "__name__", "")
        rounds = self.keeps_casts and name in (*_CASTS, "to", "type")

        def widened(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return self._shadow(value)
            return _WIDER.get(value, value) if isinstance(value, torch.dtype) and not rounds else value

        try:
            copies = mapped((arguments, keywords), widened)
        except Exception:  # A tensor of a kind that cannot be copied, such as a lazy parameter.
            return function(*arguments, **keywords)
        if name == "backward":
            self._link_gradients()
        before = _random_state()
        result = function(*arguments, **keywords)
        if result is None or _tensors(result):
            again = torch.Tensor.double if name in _CASTS and not rounds else function
            self._follow(again, copies, result, before)
        if name == "backward":
            self._link_gradients()
        if name in ("backward", "grad") and not self._has_gradients:
            self._sound = False
        return result

    def _link_gradients(self) -> None:
        """In older releases, a mode does not see `.grad` being read or set."""
        for tensor, shadow in [(known(), shadow) for known, shadow, _ in list(self._of.values())]:
            if tensor is not None and tensor.is_leaf and shadow.is_leaf:
                if tensor.grad is None:
                    shadow.grad = None
                elif shadow.grad is not None:
                    self._keep(tensor.grad, shadow.grad)

    def _follow(self, function: Any, copies: Any, result: Any, before: List[Any]) -> None:
        after, (arguments, keywords) = _random_state(), copies
        is_random = keywords.get("generator") is not None or not all(map(torch.equal, before, after))
        name = getattr(function, "__name__", "")
        is_draw = name.endswith(("_", "_like", "normal"))
        try:
            if is_random:
                _set_random_state(before)
            shadows = _tensors(
                function(*arguments, **(dict(keywords, generator=None) if "generator" in keywords else keywords))
            )
        except Exception:
            is_lost = any(one.dtype in _WIDER for one in _tensors(result)) or name == "backward"
            self._sound = self._sound and not is_lost
            return
        finally:
            if is_random:
                _set_random_state(after)
        for tensor, shadow in zip(_tensors(result), shadows):
            if shadow.shape != tensor.shape:
                continue
            shadow = _wide(shadow)
            # Dropout drops the same elements in any precision. Other draws differ, and are inputs.
            if is_random and (is_draw or not torch.isclose(tensor.to(shadow.dtype), shadow, 0.05, 0.01).all()):
                shadow.data.copy_(tensor.data)
            self._keep(tensor, shadow)
