"""What a call is named, and what it is given."""

import functools
import itertools
import sys
import types
from typing import Any, Callable, Dict, Iterator, List

PLAIN = (bool, int, float, complex, str, bytes, type(None))
MOST_LEAVES = 256
_PUBLIC = (
    "torch", "torch.nn.functional", "torch.nn", "torch.linalg", "torch.fft", "torch.special", "torch.sparse",
    "torch.nn.init", "torch.nn.utils", "torch.optim", "torch.utils.data", "torch.autograd", "numpy", "numpy.random",
    "numpy.linalg", "pickle",
)  # fmt: skip


def is_a(value: Any, module: str, name: str) -> bool:
    """Imports nothing: a library that is not loaded has made no values."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def is_tensor(value: Any) -> bool:
    return is_a(value, "torch", "Tensor")


def is_module(value: Any) -> bool:
    return is_a(value, "torch.nn", "Module")


def is_array(value: Any) -> bool:
    return is_tensor(value) or is_a(value, "numpy", "ndarray")


def is_scalar(value: Any) -> bool:
    """One of numpy's own numbers."""
    return is_a(value, "numpy", "generic") and value.dtype.kind in "biuf"


def attempt(read: Callable[[], Any], otherwise: Any = None) -> Any:
    try:
        return read()
    except Exception:
        return otherwise


@functools.lru_cache(maxsize=4096)
def public_name(thing: Any) -> str:
    """The shortest name by which a function or a class can be imported."""
    name = getattr(thing, "__name__", type(thing).__name__)
    parts = str(getattr(thing, "__module__", None) or "builtins").split(".")
    homes = [*_PUBLIC, parts[0].lstrip("_"), *(".".join(parts[:end]) for end in range(1, len(parts) + 1))]
    for short in (name, name.partition("_")[2]):  # torch.linalg.norm calls itself linalg_norm.
        for home in homes:
            if getattr(sys.modules.get(home), "__dict__", {}).get(short) is thing:
                return short if home == "builtins" else home + "." + short
    return ".".join([*parts, name])


class Method:
    """A method under the name by which it was called."""

    def __init__(self, owner: Any, name: str, function: Any) -> None:
        self.__self__, self.__name__, self._function = owner, name, function

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)


def owner_of(function: Any) -> Any:
    """The object that a method is bound to, or None."""
    owner = getattr(function, "__self__", None)
    is_shared = isinstance(owner, (types.ModuleType, type)) or type(owner).__name__ in ("PyCapsule", "RandomState")
    return None if is_shared else owner


def class_name(value: Any, is_own: Callable[[Any], bool]) -> str:
    """Of its nearest class that a library defines."""
    if is_tensor(value):
        return "torch.Tensor"
    return public_name(next(kind for kind in type(value).__mro__ if not is_own(kind)))


def leaves(value: Any) -> List[Any]:
    """The arrays and plain values in a value. For a module or an optimizer, those that its calls read."""
    return list(itertools.islice(_leaves(value, 0), MOST_LEAVES))


def _leaves(value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, PLAIN) or is_array(value):
        yield value
    elif depth < 6:
        parts = _parts(value)
        for part in () if parts is None else parts:
            yield from _leaves(part, depth + 1)


def is_closed(value: Any) -> bool:
    """Whether it is an object in which `leaves` cannot look. Functions and classes hold no state."""
    is_leaf = isinstance(value, (*PLAIN, type, types.FunctionType, types.BuiltinFunctionType)) or is_array(value)
    return not is_leaf and _parts(value) is None


def _parts(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return value
    if isinstance(value, dict) or is_a(value, "collections", "UserDict"):
        return value.values()
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    if is_module(value):
        return itertools.chain(value.parameters(), value.buffers())
    if is_a(value, "torch.optim", "Optimizer"):
        return ([group.get("lr"), [(p, p.grad) for p in group["params"]]] for group in value.param_groups)
    if "lr_scheduler" in type(value).__module__:
        return [group["lr"] for group in value.optimizer.param_groups]
    if is_a(value, "numpy", "generic"):
        return [value.item()]
    if is_a(value, "torch", "dtype"):
        return [str(value)]
    for method in ("to_numpy", "toarray"):
        if hasattr(type(value), method):
            return [getattr(value, method)()]
    return None


def type_of(array: Any) -> str:
    shape = attempt(lambda: list(array.shape), "[nested]")
    return "{}{}".format(str(array.dtype).replace("torch.", ""), shape)


def describe(value: Any, depth: int = 0) -> str:
    if is_tensor(value):
        words = [type_of(value), "on", str(value.device)]
        if not attempt(value.is_contiguous, True):
            words.append("with strides {}".format(attempt(value.stride)))
        return " ".join(words) + (", requires grad" if value.requires_grad else "")
    if is_array(value):
        return "array " + type_of(value)
    if is_scalar(value):
        return "{} {}".format(value.dtype, value)
    if isinstance(value, (list, tuple)) and depth < 2:
        return "[{}{}]".format("; ".join(describe(one, depth + 1) for one in value[:4]), "; ..." if value[4:] else "")
    if is_module(value):
        return "{}({}) in {} mode".format(
            type(value).__name__, value.extra_repr()[:200], "training" if value.training else "eval"
        )
    simple = isinstance(value, (*PLAIN, slice)) or is_a(value, "torch", "dtype") or is_a(value, "torch", "device")
    return repr(value)[:80] if simple else type(value).__name__


def describe_arguments(owner: Any, arguments: Any, keywords: Dict[str, Any]) -> List[str]:
    own = [] if owner is None else ["self: " + describe(owner)]
    named = ["{}: {}".format(name, describe(value)) for name, value in keywords.items()]
    return [*own, *map(describe, arguments[:12]), *named[:12]]
