"""What the rewritten program calls. It names and counts each call into a library, and tells an observer of it."""

import functools
import json
import math
import multiprocessing.util
import operator
import os
import sys
import threading
import types
from typing import Any, Callable, Dict, Iterator, List, Optional

from _repro.explain import compiling
from _repro.explain.names import (
    PLAIN,
    Method,
    attempt,
    class_name,
    is_a,
    is_module,
    is_tensor,
    leaves,
    owner_of,
    public_name,
)
from _repro.explain.observer import BACKWARD, Call

MOST_IN_ORDER = 50000
_BUILT_IN = frozenset([*PLAIN, list, tuple, dict, set, frozenset, range, type, types.GeneratorType, enumerate, zip])
# These read their caller's frame, or cost less than recording them would.
_LEFT_ALONE = frozenset(["builtins", "sys", "inspect", "typing", "collections", "enum", "warnings", "logging", "math"])
_READ_VALUES = (float, int, bool, str, repr, sum, min, max, abs, list, sorted, next, iter)
_NEVER_RECORDED = frozenset(map(id, (len, ord, chr, range, isinstance, zip, enumerate, round, *vars(math).values())))
_CLOCKS = frozenset(["time", "perf_counter", "monotonic", "process_time", "time_ns", "perf_counter_ns", "monotonic_ns"])
# Python shows a DeprecationWarning only if the caller is in __main__.
_invoke = eval("lambda function, arguments, keywords: function(*arguments, **keywords)", {"__name__": "__main__"})


class Indexed:
    def __init__(self, recorder: Any, site: str, value: Any) -> None:
        self._operate = functools.partial(recorder.operate, site)
        self._value = value

    def __getitem__(self, key: Any) -> Any:
        return self._operate("__getitem__", self._value, key)

    def __setitem__(self, key: Any, item: Any) -> None:
        self._operate("__setitem__", self._value, key, item)


class Compiled:
    """A compiled function. If a library calls it, as a timer does, the call counts for the line that compiled it."""

    def __init__(self, recorder: Any, site: str, compiled: Any) -> None:
        functools.update_wrapper(self, compiled)
        self._recorder, self._site, self.compiled = recorder, site, compiled

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._recorder.wrap(self._site, self.compiled)(*arguments, **keywords)

    def __get__(self, instance: Any, kind: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)


class Recorder:
    def __init__(self, observer: Any, request: Dict[str, Any], root: str) -> None:
        self.request, self.root, self._make_observer = request, root, observer
        self._begin("main")
        multiprocessing.util.register_after_fork(self, Recorder._begin_in_child)

    def _begin(self, process: str) -> None:
        self.process, self._thread, self._busy = process, threading.get_ident(), False
        self.stack: List[Call] = []
        self.total = 0
        self._sites: Dict[str, Dict[str, Any]] = {}
        self._order: List[int] = []
        self._faults: List[str] = []
        self.observer = self._make_observer(self)

    def _begin_in_child(self) -> None:
        self._begin("worker-" + "-".join(map(str, multiprocessing.current_process()._identity)))
        multiprocessing.util.Finalize(None, self.save, exitpriority=100)

    def path(self, suffix: str) -> str:
        return os.path.join(os.environ["REPRO_ARTIFACTS"], "explain-{}.{}".format(self.process, suffix))

    def save(self) -> None:
        found = {"sites": self._sites, "order": self._order, "calls": self.total, "faults": self._faults}
        found.update(self.observer.findings())
        with open(self.path("json"), "w") as stream:
            json.dump(found, stream)

    def is_own(self, path: Any) -> bool:
        """A file that differs between the sides counts as a library's: calls into it are compared, not its lines."""
        is_inside = isinstance(path, str) and path.startswith(self.root + os.sep)
        return is_inside and path[len(self.root) + 1 :] not in self.request.get("changed", ())

    def _defines(self, thing: Any) -> bool:
        code = getattr(thing, "__code__", None)
        home = sys.modules.get(getattr(thing, "__module__", None) or "")
        return self.is_own(code.co_filename if code else getattr(home, "__file__", None))

    def wrap(self, site: str, function: Any) -> Any:
        if id(function) in _NEVER_RECORDED:
            return function
        function = function.compiled if isinstance(function, Compiled) else function
        name = attempt(lambda: self._name(site, function))
        if name is None:
            return function
        return lambda *arguments, **keywords: self.run(site, name, function, arguments, keywords)

    def method(self, site: str, owner: Any, attribute: str) -> Any:
        """A library's decorators change from release to release, and the name that the program uses does not."""
        function = getattr(owner, attribute)
        if type(owner) in _BUILT_IN and type(owner) is not type:
            return function
        if isinstance(function, (types.FunctionType, types.MethodType)) and not self._defines(function):
            is_renamed = function.__name__ != attribute and not compiling.is_compiled(function)
            is_unbound = isinstance(function, types.FunctionType) and attribute in getattr(owner, "__dict__", ())
            if (is_renamed or is_unbound) and hasattr(type(owner), attribute) and not isinstance(owner, type):
                function = Method(owner, attribute, function)
        return self.wrap(site, function)

    def _name(self, site: str, function: Any) -> Optional[str]:
        """None for what is not recorded. The program's own functions are recorded from within."""
        if compiling.is_compiled(function):
            return "torch.compile({})".format(getattr(function, "__name__", "module"))
        if is_module(function):
            return None if self._defines(function.forward) else class_name(function, self._defines)
        if self._defines(function) or not callable(function) or getattr(function, "__name__", "") == "__init__":
            return None
        owner = owner_of(function)
        if owner is not None:
            name = class_name(owner, self._defines) + "." + function.__name__
            return name if name.count(".") > 1 and name.partition(".")[0] not in _LEFT_ALONE else None
        if not hasattr(function, "__name__"):
            return class_name(function, self._defines)
        name = public_name(function)
        if name.startswith("time.") and name[5:] in _CLOCKS:
            self.observer.clock_read(site)
            return None
        if "." not in name:
            return name if function in _READ_VALUES else None
        is_left = name.partition(".")[0] in _LEFT_ALONE and not isinstance(function, types.BuiltinFunctionType)
        return None if is_left or name.startswith(("sys.", "math.", "_warnings.")) else name

    def operate(self, site: str, name: str, *operands: Any) -> Any:
        function = getattr(operator, name)
        for operand in operands:
            if type(operand) not in _BUILT_IN and self._is_foreign(operand):
                return self.run(site, class_name(operand, self._defines) + "." + name, function, operands, {})
        return function(*operands)

    def _is_foreign(self, value: Any) -> bool:
        kind = type(value)
        if kind in _BUILT_IN or isinstance(value, (type, tuple)) or kind.__module__ in _LEFT_ALONE:
            return False
        return not self._defines(kind) and not is_module(value)

    def index(self, site: str, value: Any) -> Any:
        return Indexed(self, site, value) if type(value) not in _BUILT_IN and self._is_foreign(value) else value

    def iterate(self, site: str, value: Any) -> Any:
        return self._items(site, value) if is_a(value, "torch.utils.data", "DataLoader") else value

    def _items(self, site: str, loader: Any) -> Iterator[Any]:
        items, end = self.run(site, "torch.utils.data.DataLoader.__iter__", iter, (loader,), {}), object()
        yield from _until(end, lambda: self.run(site, "torch.utils.data.DataLoader.__next__", next, (items, end), {}))

    def run(self, site: str, name: str, function: Any, arguments: Any, keywords: Dict[str, Any]) -> Any:
        is_trivial = "." not in name and (not arguments or not self._is_foreign(arguments[0]))
        if is_trivial or self._busy or threading.get_ident() != self._thread or _is_capturing():
            return _invoke(function, arguments, keywords)
        if function is next and "DataLoader" in type(arguments[0]).__name__:
            name = "torch.utils.data.DataLoader.__next__"
        if _is_plain_sequence(function) and len(arguments) == 1 and not keywords:
            return self._run_layers(site, function, arguments[0])
        call = Call(site + "|" + name.rpartition(".")[2], name, function, arguments, keywords)
        self._enter(call)
        was_paused, compiling.paused = compiling.paused, compiling.paused or name.startswith("torch.compile(")
        try:
            result = _invoke(function, arguments, keywords)
        except BaseException as error:
            self.tell(self.observer.failed, self.stack[-1], error)
            self._leave(call, None)
            raise
        finally:
            compiling.paused = was_paused
        result = self._leave(call, result)
        if not call.has_inner and self.observer.follows_backward:
            self.tell(self._follow_backward, call, result)
        is_compiled = name == "torch.compile" and isinstance(result, types.FunctionType) and arguments
        return Compiled(self, site, result) if is_compiled else result

    def _run_layers(self, site: str, layers: Any, value: Any) -> Any:
        for position, layer in enumerate(layers):
            value = self.wrap("{}/{}".format(site, position), layer)(value)
        return value

    def tell(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """A fault of the recorder is reported, and never reaches the program."""
        was_busy, self._busy = self._busy, True
        try:
            return method(*arguments)
        except Exception as error:
            self._faults[4:] = ["{}: {}".format(type(error).__name__, error)[:200]]
            return None
        finally:
            self._busy = was_busy

    def _enter(self, call: Call) -> None:
        site = self._sites.setdefault(call.key, {"name": call.name, "count": 0, "id": len(self._sites)})
        call.number, call.position = site["count"] if call.forward is None else call.forward.number, self.total
        site["count"] += 1
        self.total += 1
        if len(self._order) < MOST_IN_ORDER:
            self._order.append(site["id"])
        if self.stack:
            self.stack[-1].has_inner = True
        self.stack.append(call)
        self.tell(self.observer.before, call)

    def _leave(self, call: Call, result: Any) -> Any:
        while self.stack and self.stack[-1] is not call:
            self._leave(self.stack[-1], None)
        call.result = result
        self.tell(self.observer.after, call)
        del self.stack[-1:]
        result, call.result, call.function, call.arguments, call.keywords = call.result, None, None, (), {}
        return result

    def _follow_backward(self, call: Call, result: Any) -> None:
        """Autograd runs the nodes of one call together, so its backward lasts until that of another begins."""
        for tensor in [one for one in leaves(result) if is_tensor(one) and one.grad_fn is not None][:8]:
            hook = functools.partial(self._backward_begins, call)
            if hasattr(tensor.grad_fn, "register_prehook"):
                tensor.grad_fn.register_prehook(hook)
            else:
                tensor.register_hook(sys.modules["torch"].utils.hooks.unserializable_hook(hook))

    def _backward_begins(self, forward: Call, gradients: Any) -> None:
        if not self.stack or self.stack[-1].forward is forward:
            return
        if self.stack[-1].forward is not None:
            self._leave(self.stack[-1], None)
        given = tuple(gradients) if isinstance(gradients, tuple) else (gradients,)
        call = Call(forward.key + BACKWARD, forward.name, None, given, {}, forward)
        self._enter(call)
        call.arguments = ()


def _until(end: Any, produce: Callable[[], Any]) -> Iterator[Any]:
    """Like `iter(produce, end)`, which would compare each tensor with `end`."""
    while True:
        item = [produce()]
        if item[0] is end:
            return
        yield item.pop()


def _is_capturing() -> bool:
    """What an observer did now would become part of a traced program or of a CUDA graph."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    on_gpu = torch.cuda._initialized and getattr(torch.cuda, "is_current_stream_capturing", bool)()
    return bool(on_gpu or torch._C._get_tracing_state())


def _is_plain_sequence(function: Any) -> bool:
    if type(function) is not getattr(sys.modules.get("torch.nn"), "Sequential", None):
        return False
    changed = (value for name, value in vars(function).items() if name.endswith(("_hooks", "forward", "call_impl")))
    return not any(changed)
