"""The calls into torch between two events of a training run, and which of them gave each other's arguments."""

import collections
import os
import re
import sys
import zlib
from typing import Any, Callable, Dict, List, Optional

from _repro.explain import compiling
from _repro.explain.names import attempt, describe_arguments, is_tensor, leaves, public_name
from _repro.explain.sketches import sketch

MOST_CALLS = 5000
_DRAWS = re.compile(r"rand|dropout|normal|uniform|bernoulli|multinomial|poisson|exponential|attention|gumbel|rrelu")
_GUEST = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


def sites() -> Dict[str, Any]:
    """The innermost line of the program's own, and that of a library which it called, other than torch."""
    found: Dict[str, Any] = {}
    frame: Any = sys._getframe(1)
    work = os.environ["REPRO_WORK"] + "/"
    while frame and "own" not in found:
        path = frame.f_code.co_filename
        if not path.startswith(("<", _GUEST)) and not path.endswith("_repro_explain.py"):
            path, module = os.path.abspath(path), str(frame.f_globals.get("__name__"))
            if path.startswith(work):
                found["own"] = [path[len(work) :], frame.f_lineno]
            elif module.partition(".")[0] not in ("torch", "contextlib", "runpy"):
                name = "/".join(path.split("/")[-1 - module.count(".") - path.endswith("__init__.py") :])
                found.setdefault("library", [name, frame.f_lineno])
        frame = frame.f_back
    return found


def _name_of(function: Any) -> str:
    if "Tensor" in getattr(function, "__qualname__", ""):
        return "torch.Tensor." + str(function.__name__)
    return str(attempt(lambda: public_name(function), "a call"))


class Window:
    def __init__(self, follower: Any) -> None:
        self._follower = follower
        self._calls: List[Dict[str, Any]] = []
        self._gradients: List[Dict[str, Any]] = []
        self._made_by: Dict[int, int] = {}
        self._gradient_of: Dict[int, int] = {}
        self._went_into: Dict[int, List[int]] = {}
        self._held: List[Any] = []
        """So that no other tensor gets the same id."""

    def add(self, function: Any, arguments: Any, keywords: Dict[str, Any], result: Any, *, backward: bool) -> None:
        given = list(filter(is_tensor, leaves([arguments, keywords])))
        is_assignment = getattr(function, "__name__", "") == "__setitem__"
        made = given[:1] if is_assignment else list(filter(is_tensor, leaves(result)))[:4]
        if not made or max(len(self._calls), len(self._went_into)) >= MOST_CALLS:
            return
        call = dict(sites(), name=_name_of(function), arguments=describe_arguments(None, arguments, keywords))
        call["module"] = self._follower.modules[-1] if self._follower.modules else None
        self._held += given + made
        if backward:
            for tensor in (tensor for tensor in given if tensor.requires_grad):
                self._follow_gradient(tensor, call, made)
        elif "empty" not in call["name"] and "__get__" not in call["name"]:
            call["given"] = [
                sketch(tensor)
                for tensor in given[:4]
                if id(tensor) not in self._made_by and not any(tensor is one for one in made)
            ]
            self._calls.append(dict(call, values=list(map(sketch, made)), sources=_places(self._made_by, given)))
            self._made_by.update(dict.fromkeys(map(id, made), len(self._calls) - 1))

    def _follow_gradient(self, tensor: Any, call: Dict[str, Any], made: List[Any]) -> None:
        """A tensor's gradient is made by the backward pass of the calls that were given it."""
        key = id(tensor)

        def arrived(gradient: Any) -> None:
            with self._follower.aside():
                if self._follower.detail():
                    sources = [self._gradient_of[one] for one in self._went_into[key] if one in self._gradient_of]
                    self._gradients.append(dict(call, values=[sketch(gradient)], sources=sources, leaf=is_leaf))
                    self._gradient_of[key] = len(self._gradients) - 1

        if key not in self._went_into:
            is_leaf = tensor.is_leaf
            tensor.register_hook(arrived)
        self._went_into.setdefault(key, []).extend(map(id, made))

    def described(self, tensors: List[Any], *, gradients: bool) -> Dict[str, Any]:
        """With the calls that gave an event's tensors."""
        if gradients:
            return {"calls": self._gradients, "sources": [at for at, one in enumerate(self._gradients) if one["leaf"]]}
        return {"calls": self._calls, "sources": _places(self._made_by, tensors)}


def _places(made_by: Dict[int, int], tensors: List[Any]) -> List[int]:
    return [made_by[id(tensor)] for tensor in tensors if id(tensor) in made_by]


def watch_calls(torch: Any, follower: Any, aligns: bool, rank: Callable[[], Optional[int]]) -> None:
    """From torch 1.13 on. It turns some fast paths off, so it is used only once a difference is known."""
    counts: Dict[str, int] = collections.Counter()

    def align(function: Any, arguments: Any) -> None:
        sizes = [getattr(one, "shape", one) for one in leaves(arguments) if is_tensor(one) or isinstance(one, int)]
        key = "{} {} {}".format(function.__name__, sizes, rank())
        counts[key] += 1
        seed = 2**32 + zlib.crc32("{} {}".format(key, counts[key]).encode())
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)

    class Calls(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            kwargs = kwargs or {}
            if compiling.plain() or follower.busy:
                return function(*args, **kwargs)
            if aligns and _DRAWS.search(getattr(function, "__name__", "")):
                with follower.aside():
                    align(function, args)
            result, detail = function(*args, **kwargs), follower.detail()
            if detail:
                with follower.aside():
                    follower.window.add(function, args, kwargs, result, backward=detail == "gradient")
            return result

    Calls().__enter__()
