"""Follows a training run from event to event: first weights, batches, outputs, gradients and updates.

It watches torch itself, so it sees inside a library's model, and in each rank. The request may ask for more:
`perturb` adds noise of the size of rounding, `align` gives each random call the same numbers whatever was drawn before
it, and `detail` names a range of events in which every module and call is recorded.
"""

import collections
import contextlib
import functools
import json
import math
import os
import random
import sys
import zlib
from typing import Any, Callable, Dict, Iterator, List, Optional, Set

from _repro.explain import compiling
from _repro.explain.names import attempt, is_module, is_tensor, leaves
from _repro.explain.sketches import sketch
from _repro.explain.windows import Window, sites, watch_calls

MOST_EVENTS, MOST_TENSORS = 20000, 16


def _rank() -> Optional[int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return int(os.environ["RANK"]) if os.environ.get("RANK", "").isdigit() else None


def _tensors(value: Any) -> List[Any]:
    return [] if is_module(value) else list(filter(is_tensor, leaves(value)))[:MOST_TENSORS]


def _main(value: Any) -> List[Any]:
    """What flows through a model. Releases pass masks and caches in other forms, to the same effect."""
    return sorted(_tensors(value), key=lambda tensor: not tensor.is_floating_point())[:1]


def _together(tensors: List[Any]) -> List[Any]:
    """One sketch of them all."""
    parts = [sketch(tensor) for tensor in tensors]
    kind = "all, with some not finite" if any(" with " in part[0] for part in parts) else "all"
    columns = zip(*([value * math.cos(at) for value in part[2]] for at, part in enumerate(parts) if part[2]))
    return [[kind, math.sqrt(sum(part[1] ** 2 for part in parts)), [sum(column) for column in columns], []]]


def _seed_others(number: int) -> None:
    """With seeds of a kind that is not varied from round to round."""
    for name, seed in (("random", 2**32 + number), ("numpy.random", [number])):
        if name in sys.modules:
            sys.modules[name].seed(seed)


class Follower:
    def __init__(self, torch: Any, request: Dict[str, Any]) -> None:
        self._torch, self._request = torch, request
        self._step = self._events = self._depth = 0
        self._counts: Dict[Any, int] = collections.Counter()
        self._paths: Dict[int, str] = {}
        self._roots: List[Any] = []
        self._parameters: Dict[int, Any] = {}
        self._optimizers: Set[type] = set()
        self._updating = False
        self._at_backward: Any = None
        """Where the program has no optimizer: a sketch of the weights at the last backward pass."""
        self._sees_calls = tuple(map(int, torch.__version__.split(".")[:2])) >= (1, 13)
        self._noise = torch.Generator().manual_seed(2**32 + request["perturb"])
        self.modules: List[str] = []
        self.busy, self.window = False, Window(self)

    def install(self) -> None:
        torch = self._torch
        loader = getattr(torch.utils.data.dataloader, "_BaseDataLoaderIter", None)
        self._around(torch.nn.Module, "__call__", self._forward)
        self._around(torch.autograd, "backward", self._backward)
        self._around(torch.optim.Optimizer, "__init__", self._new_optimizer)
        if loader:
            self._around(loader, "__next__", self._batch)
        if (self._request["align"] or self._request["detail"]) and self._sees_calls:
            watch_calls(torch, self, self._request["align"], _rank)

    def _around(self, owner: Any, name: str, instead: Callable[..., Any]) -> None:
        original, loading = getattr(owner, name), self._torch.utils.data.get_worker_info

        @functools.wraps(original)
        def followed(*arguments: Any, **keywords: Any) -> Any:
            if compiling.plain() or self.busy or self._events >= MOST_EVENTS or loading():
                return original(*arguments, **keywords)
            return instead(lambda: original(*arguments, **keywords), arguments, keywords)

        setattr(owner, name, followed)

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """For repro's own work, which must neither be recorded nor end the program."""
        before, self.busy = self.busy, True
        try:
            with contextlib.suppress(Exception):
                yield
        finally:
            self.busy = before

    @contextlib.contextmanager
    def _inside(self, module: Optional[str]) -> Iterator[None]:
        self._depth += 1
        self.modules += [module] if module else []
        try:
            yield
        finally:
            self._depth -= 1
            del self.modules[len(self.modules) - bool(module) :]

    def detail(self) -> Optional[str]:
        """The kind of the event that is being looked into, while its range lasts."""
        wanted = self._request["detail"].get(self._process())
        return wanted["kind"] if wanted and wanted["from"] <= self._events <= wanted["to"] else None

    def _process(self) -> str:
        return "main" if _rank() is None else "rank-{}".format(_rank())

    def _random_state(self) -> List[int]:
        """Of torch, Python and numpy."""
        copy = self._torch.Generator().set_state(self._torch.get_rng_state())
        drawn = self._torch.randint(2**31, (1,), generator=copy, device="cpu").item()
        of_numpy = attempt(lambda: sys.modules["numpy.random"].get_state())
        states = random.getstate()[1], of_numpy and (int(of_numpy[1][0]), of_numpy[2])
        return [
            drawn,
            *(zlib.crc32(repr((state[0], state[1], state[-1])).encode()) if state else 0 for state in states),
        ]

    def _event(self, kind: str, name: str, tensors: List[Any], *, fine: bool = False, **more: Any) -> None:
        with self.aside():
            self._counts[kind, name] += 1
            event = dict(sites(), step=self._step, kind=kind, name=name, number=self._counts[kind, name])
            event.update(
                sees_calls=self._sees_calls,
                index=self._events,
                fine=fine,
                module=self.modules[-1] if self.modules else None,
            )
            event["values"] = (
                _together(tensors) if kind in ("gradient", "clipped", "update") else list(map(sketch, tensors))
            )
            wanted = self._request["detail"].get(self._process(), {})
            if fine or wanted.get("to") == self._events:
                event.update(self.window.described(tensors, gradients=kind == "gradient"))
            if fine or (self.detail() == "output" and kind != "weights"):
                self.window = Window(self)
            self._events += not fine
            with open("{}/explain-{}.steps".format(os.environ["REPRO_ARTIFACTS"], self._process()), "a") as stream:
                stream.write(json.dumps(dict(event, random=[] if fine else self._random_state(), **more)) + "\n")

    def _perturbed(self, tensor: Any) -> Any:
        """Half precision rounds once, at the end of a sum. Single precision rounds all along it."""
        torch = self._torch
        steps = torch.randint(-1, 2, tensor.shape, generator=self._noise, device="cpu").to(tensor.device, tensor.dtype)
        return tensor * (1 + steps * torch.finfo(tensor.dtype).eps * (1 if tensor.element_size() < 4 else 4))

    def _perturb_weights(self, weights: Any) -> None:
        for weight in weights if self._request["perturb"] else ():
            with self.aside():
                if weight.element_size() >= 4:
                    weight.data.copy_(self._perturbed(weight.data))

    def _meet(self, root: Any) -> None:
        """Modules are known by their place in the model, since a release may rename a class."""
        self._roots.append(root)
        for path, module in root.named_modules():
            self._paths.setdefault(id(module), "{}:{}".format(len(self._roots), path))
        new = [(name, weight) for name, weight in root.named_parameters() if id(weight) not in self._parameters]
        for name, weight in new:
            self._parameters[id(weight)] = weight
            self._event("weights", "{}:{}".format(len(self._roots), name), [weight])
        self._perturb_weights(weight for _, weight in new)

    def _forward(self, run: Callable[[], Any], arguments: Any, keywords: Dict[str, Any]) -> Any:
        module, is_top = arguments[0], not self._depth
        if is_top:
            self._note_own_update()
        if is_top and id(module) not in self._paths:
            self._meet(module)
        path = self._paths.get(id(module))
        is_fine = not is_top and path is not None and self.detail() == "output"
        if is_fine:
            self._event("input", str(path), _main([*arguments[1:], *keywords.values()]), fine=True)
        elif is_top:
            given = _tensors([*arguments[1:], *(keywords[name] for name in sorted(keywords))])
            is_computed = any(tensor.requires_grad for tensor in given) or next(module.parameters(), None) is None
            self._event("input" if is_computed else "batch", str(path), given)
        with self._inside("{} ({})".format((path or "").partition(":")[2], type(module).__name__).strip()):
            result = run()
            if self._request["perturb"] and is_tensor(result) and result.is_floating_point() and not module._modules:
                with self.aside():
                    result = self._perturbed(result)
            if is_top or is_fine:
                self._event("output", str(path), (_main if is_fine else _tensors)(result), fine=is_fine)
        return result

    def _batch(self, run: Callable[[], Any], arguments: Any, keywords: Dict[str, Any]) -> Any:
        self._note_own_update()
        with self._inside(None):
            batch = run()
        self._event("batch", "DataLoader", _tensors(batch))
        return batch

    def _with_gradients(self) -> List[Any]:
        return [weight for weight in self._parameters.values() if weight.grad is not None]

    def _backward(self, run: Callable[[], Any], arguments: Any, keywords: Dict[str, Any]) -> Any:
        if self._depth:
            return run()
        self._event("loss", "", _tensors(arguments[:1]))
        with self._inside(None):
            result = run()
        self._event("gradient", "", [weight.grad for weight in self._with_gradients()])
        with self.aside():
            self._at_backward = None if self._optimizers else _together(list(self._parameters.values()))
        return result

    def _note_own_update(self) -> None:
        before, self._at_backward, weights = self._at_backward, None, list(self._parameters.values())
        with self.aside():
            before = before if before and before != _together(weights) else None
        if before:
            self._end_step(weights, call="the program's own update, before this line")

    def _new_optimizer(self, run: Callable[[], Any], arguments: Any, keywords: Dict[str, Any]) -> None:
        run()
        kind = type(arguments[0])
        if kind not in self._optimizers:
            self._optimizers.add(kind)
            self._around(kind, "step", self._update)

    def _update(self, run: Callable[[], Any], arguments: Any, keywords: Dict[str, Any]) -> Any:
        optimizer = arguments[0]
        if self._updating:
            return run()
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        if len(arguments) == 1 and not keywords.get("closure"):
            self._event("clipped", "", [weight.grad for weight in self._with_gradients()])
        self._updating = True
        try:
            result = run()
        finally:
            self._updating = False
        self._parameters.update((id(weight), weight) for weight in weights if not self._roots)
        settings = {
            name + ("" if at == 0 else " of group {}".format(at)): repr(value)[:60]
            for at, group in enumerate(optimizer.param_groups[:8])
            for name, value in group.items()
            if name != "params"
        }
        self._end_step(weights, call=type(optimizer).__name__ + ".step", settings=settings)
        return result

    def _end_step(self, weights: List[Any], **more: Any) -> None:
        self._event("update", "", weights, **more)
        self._perturb_weights(weights)
        self._step += 1
        self._counts.clear()
        if self._request["align"]:
            _seed_others(self._step * 4096 + (_rank() or 0))


def start(stated: str) -> Dict[str, Callable[[Any], None]]:
    """What to do with each of these modules once it is loaded. A seed of the program's own comes later, and wins."""

    def of_torch(torch: Any) -> None:
        torch.manual_seed(2**32 + (_rank() or 0))
        compiling.follow(torch)
        Follower(torch, json.loads(stated)).install()

    return {
        "random": lambda module: module.seed(2**32 + (_rank() or 0)),
        "numpy.random": lambda module: module.seed([_rank() or 0]),
        "torch": of_torch,
    }
