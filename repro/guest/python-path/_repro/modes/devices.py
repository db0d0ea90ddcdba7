"""`device=cpu`, and its counterpart `device=cuda`, which draws the same random numbers."""

import contextlib
import functools
import sys
import time
from typing import Any, Callable, Iterator, Tuple

from _repro.modes import is_own, met
from _repro.notes import attempt

DRAWS = ("rand", "randn", "randint", "randperm", "normal", "rand_like", "randn_like", "randint_like")
_FILLS = ("uniform_", "normal_", "random_", "bernoulli_", "exponential_", "log_normal_", "cauchy_", "geometric_")
_CONSTANTS = {
    "synchronize set_device empty_cache init reset_peak_memory_stats reset_max_memory_allocated": None,
    "current_device memory_allocated max_memory_allocated memory_reserved max_memory_reserved": 0,
    "get_device_name": "cpu",
}


def replace(owner: Any, name: str, call: Callable[..., Any]) -> None:
    """`call` gets the original before its own arguments."""
    original = getattr(owner, name, None)
    if owner is None or original is None:
        return

    @functools.wraps(original)
    def replaced(*arguments: Any, **keywords: Any) -> Any:
        return call(original, *arguments, **keywords)

    setattr(owner, name, replaced)
    torch = sys.modules["torch"]
    if owner is torch:  # TorchScript knows its operators by identity.
        attempt(lambda: torch.jit._builtins._register_builtin(replaced, "aten::" + name))


def _is_cuda(device: Any) -> bool:
    return type(device) is int or str(device).partition(":")[0] == "cuda"


def _moved(device: Any) -> Any:
    if not isinstance(device, (int, str, sys.modules["torch"].device)) or not _is_cuda(device):
        return device
    met("device")
    return "cpu"


def _by_keyword(original: Any, *arguments: Any, **keywords: Any) -> Any:
    keywords.pop("pin_memory", None)
    for key in ("device", "device_type", "map_location"):
        if key in keywords:
            keywords[key] = _moved(keywords[key])
    return original(*arguments, **keywords)


def _by_second(original: Any, *arguments: Any, **keywords: Any) -> Any:
    return _by_keyword(original, *arguments[:1], *map(_moved, arguments[1:2]), *arguments[2:], **keywords)


def _taking_devices(torch: Any) -> Iterator[Tuple[Any, str]]:
    for owner in (torch, torch.Tensor, getattr(torch, "fft", None)):
        for name in dir(owner):
            function = vars(owner).get(name) if owner is torch else getattr(owner, name, None)
            is_native = type(function).__name__ in ("builtin_function_or_method", "method_descriptor")
            if is_native and ("device=None" in (function.__doc__ or "") or name in DRAWS) and name != "cuda":
                yield owner, name


def keep_default_devices_working() -> None:
    """torch notes its factories by identity, when it first needs them."""
    with contextlib.suppress(ImportError):
        from torch.utils import _device  # type: ignore[import-not-found,unused-ignore]

        _device._device_constructors()


def use_the_cpu(torch: Any) -> None:
    keep_default_devices_working()
    for owner, name in list(_taking_devices(torch)):
        replace(owner, name, _by_keyword)
    contexts = getattr(sys.modules.get("torch.utils._device"), "DeviceContext", None)
    for owner, name in ((torch.Tensor, "to"), (torch, "load"), (contexts, "__init__")):
        replace(owner, name, _by_second)
    while_compiling = getattr(sys.modules.get("torch._subclasses.functional_tensor"), "FunctionalTensor", None)
    for owner in (torch.Tensor, while_compiling):
        replace(owner, "cuda", lambda original, tensor, *more, **named: tensor.to(_moved("cuda")))
    replace(torch.Tensor, "pin_memory", lambda original, tensor, *more: tensor)
    replace(torch, "set_default_tensor_type", lambda original, kind: original(_type_name(kind)))
    replace(
        torch.Tensor,
        "type",
        lambda original, tensor, *kinds, **named: original(tensor, *map(_type_name, kinds), **named),
    )
    if hasattr(torch, "autocast"):
        replace(torch.autocast, "__init__", _autocast)
    for name in [name for name in vars(torch.cuda) if name.endswith("Tensor") and name in vars(torch)]:
        setattr(torch.cuda, name, getattr(torch, name))
    _replace_generator(torch)
    _replace_cuda_module(torch.cuda)


def _type_name(kind: Any) -> Any:
    return kind.replace(".cuda.", ".") if isinstance(kind, str) else kind


def _autocast(original: Any, self: Any, device_type: str, dtype: Any = None, *more: Any, **named: Any) -> None:
    """The CPU's default would be bfloat16."""
    if _is_cuda(device_type) and dtype is None:
        dtype = sys.modules["torch"].float16
    original(self, _moved(device_type), dtype, *more, **named)


def _replace_generator(torch: Any) -> None:
    usual = torch.Generator

    class Kind(type):
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, usual)

        def __call__(cls, device: Any = "cpu") -> Any:
            return usual(_moved(device))

    torch.Generator = Kind("Generator", (), {"__module__": "torch._C"})


class _Queue:
    """A stream or an event. The CPU has done its work by the time that a call returns."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._at = 0.0

    def record(self, *arguments: Any, **keywords: Any) -> None:
        self._at = time.perf_counter()

    def elapsed_time(self, end: "_Queue") -> float:
        return 1000 * (end._at - self._at)

    def synchronize(self, *arguments: Any) -> None:
        pass

    wait = wait_stream = wait_event = __enter__ = __exit__ = synchronize


def _replace_cuda_module(cuda: Any) -> None:
    """The program is told that it has a card. Libraries are not, or they would try to open it."""

    def for_the_program(answer: Callable[[], Any]) -> Callable[..., Any]:
        def call(original: Any, *arguments: Any, **keywords: Any) -> Any:
            if not is_own(sys._getframe(2)):
                return original(*arguments, **keywords)
            met("device")
            return answer()

        return call

    answers = dict(_CONSTANTS, is_available=True, is_bf16_supported=True, device_count=1)
    for names, value in answers.items():
        for name in names.split():
            replace(cuda, name, for_the_program(functools.partial(lambda value: value, value)))
    for name in ("stream", "current_stream", "default_stream"):
        replace(cuda, name, for_the_program(_Queue))
    for name in ("Event", "Stream"):
        setattr(cuda, name, _queue_like(getattr(cuda, name)))


def _queue_like(usual: Any) -> Any:
    """Dynamo checks that the class has torch's own bases. Those that are written in C would open the card."""
    bases = [base for base in usual.__bases__ if base.__module__ == "torch._streambase"]
    made: Any = type(usual.__name__, (_Queue, *bases), {})
    made.__abstractmethods__ = frozenset()
    return made


def draw_on_the_cpu(torch: Any) -> None:
    """A card's generator gives other numbers for the same seed, and the two sides would have different inputs."""

    def is_plain(keywords: Any) -> bool:
        compiling = attempt(lambda: torch._guards.TracingContext.try_get())
        return not compiling and keywords.get("generator") is None and keywords.get("out") is None

    def draw(original: Any, *arguments: Any, **keywords: Any) -> Any:
        given = [one.device for one in arguments if isinstance(one, torch.Tensor)]
        device = keywords.get("device")
        device = (given or [torch.empty(0).device])[0] if device is None else device
        if not _is_cuda(device) or not is_plain(keywords) or (given and original.__name__ == "normal"):
            return original(*arguments, **keywords)
        drawn = original(*arguments, **dict(keywords, device="cpu", requires_grad=False)).to(device)
        return drawn.requires_grad_(keywords.get("requires_grad", False))

    def fill(original: Any, tensor: Any, *arguments: Any, **keywords: Any) -> Any:
        if not tensor.is_cuda or not is_plain(keywords) or any(isinstance(one, torch.Tensor) for one in arguments):
            return original(tensor, *arguments, **keywords)
        return tensor.copy_(original(torch.empty_like(tensor, device="cpu"), *arguments, **keywords))

    keep_default_devices_working()
    for name in DRAWS:
        replace(torch, name, draw)
    for name in _FILLS:
        replace(torch.Tensor, name, fill)
