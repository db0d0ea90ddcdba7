"""What each call was given and what it returned."""

import functools
import itertools
import sys
import weakref
from typing import Any, Dict, List, Tuple

from _repro.explain.names import attempt, is_array, is_closed, is_tensor, leaves
from _repro.explain.observer import Call, Observer
from _repro.explain.sketches import sketch

MOST_BUCKETS, ALWAYS_KEPT, MOST_NODES = 64, 2, 500
_UNINITIALISED = ("empty", "empty_like", "new_empty", "empty_strided")


class Objects:
    def __init__(self) -> None:
        self._known: Dict[int, Tuple[Any, int]] = {}
        self._numbers = itertools.count()

    def among(self, values: Any) -> List[int]:
        numbers = (self._number(one) for one in values if is_closed(one))
        return [number for number in numbers if number is not None]

    def _number(self, value: Any) -> Any:
        """None for an object that allows no weak reference. A strong one would change when it is freed."""
        key = id(value)
        if key not in self._known:
            reference = attempt(lambda: weakref.ref(value, lambda _: self._known.pop(key, None)))
            if reference is None:
                return None
            self._known[key] = reference, next(self._numbers)
        return self._known[key][1]


def random_state() -> Any:
    torch = sys.modules.get("torch")
    return torch and torch.get_rng_state()


class Values(Observer):
    """Calls are kept in detail from the request's `start`, until there is no more room.

    After that each site keeps sums over ranges of its calls. They show the host where another run must start.
    """

    def __init__(self, recorder: Any) -> None:
        super().__init__(recorder)
        self._start = self.request.get("start", {}).get(recorder.process, 0)
        self._room = self.request.get("room", 0)
        self._calls: List[Dict[str, Any]] = []
        self._buckets: Dict[str, Dict[str, Any]] = {}
        self._objects = Objects()

    def wants(self, call: Call) -> bool:
        return call.number < ALWAYS_KEPT or (call.position >= self._start and self._room > 0)

    def before(self, call: Call) -> None:
        if call.forward is not None:
            call.forward.notes["gradients"] = {}
        if not self.wants(call) or (call.forward and "inputs" not in call.forward.notes):
            return
        given = leaves(call.given)
        inputs = [sketch(one) for one in given]
        if call.forward is not None:
            call.notes["inputs"] = inputs + call.forward.notes["inputs"]
            return
        call.described()
        needing = [one for one in given if is_tensor(one) and one.requires_grad]
        sources = [one if one.grad_fn is None else (one.grad_fn, one.output_nr) for one in needing]
        call.notes.update(inputs=inputs, random=random_state(), sources=sources)

    def outputs(self, call: Call) -> List[Any]:
        """Its result, and what it may have changed in place."""
        if call.forward is not None:
            gradients = call.forward.notes.pop("gradients", {})
            return [gradients[slot] for slot in sorted(gradients)]
        found = [] if call.result is None else leaves(call.result)
        in_place = call.name.endswith("_") and not call.name.endswith("__")
        if call.result is None or (in_place and not any(call.result is one for one in call.given)):
            changed = [one for one in leaves(call.given) if is_array(one) or isinstance(one, float)]
            found += changed + [one.grad for one in changed if in_place and is_tensor(one) and one.is_leaf]
        return found

    def after(self, call: Call) -> None:
        if call.name.rpartition(".")[2] in _UNINITIALISED and is_array(call.result):
            (call.result.data if is_tensor(call.result) else call.result)[...] = 0
        random, sources = call.notes.pop("random", None), call.notes.pop("sources", None)
        if "inputs" not in call.notes:
            self.skipped(call)
            return
        outputs = self.outputs(call)
        call.notes["drew"] = random is not None and not random.equal(random_state())
        if call.notes["drew"]:
            call.notes["inputs"].append(_state_sketch(random))
        self.observed(call, outputs)
        if sources and not call.has_inner:
            self._watch_gradients(call, sources)

    def skipped(self, call: Call) -> None:
        if call.position >= self._start:
            self._add_to_bucket(call, [sketch(one) for one in self.outputs(call)])

    def observed(self, call: Call, outputs: List[Any]) -> None:
        sketches = [sketch(one) for one in outputs] + ([_state_sketch(random_state())] if call.notes["drew"] else [])
        inputs = [one[:3] for one in call.notes["inputs"]]
        self._room -= 1 + len(inputs) + len(sketches)
        entry = {"key": call.key, "number": call.number, "position": call.position, "arguments": call.described()}
        given, touched = self._objects.among(call.given), self._objects.among([call.owner, call.result])
        self._calls.append(dict(entry, inputs=inputs, outputs=sketches, given=given, touched=touched))

    def _add_to_bucket(self, call: Call, sketches: List[Any]) -> None:
        site = self._buckets.setdefault(call.key, {"width": 1, "sums": {}})
        if len(site["sums"]) >= MOST_BUCKETS:
            wider: Dict[int, List[float]] = {}
            for index, (position, total, size) in sorted(site["sums"].items()):
                merged = wider.setdefault(index // 2, [position, 0.0, 0.0])
                merged[1:] = merged[1] + total, merged[2] + size
            site.update(width=site["width"] * 2, sums=wider)
        bucket = site["sums"].setdefault(call.number // site["width"], [call.position, 0.0, 0.0])
        bucket[1] += sum(one[2][0] for one in sketches if one[2])
        bucket[2] += sum(one[1] for one in sketches)

    def _watch_gradients(self, call: Call, sources: List[Any]) -> None:
        """Releases build one call from different nodes, so only the gradients that leave the call are compared."""
        nodes = [one.grad_fn for one in leaves(call.result) if is_tensor(one) and one.grad_fn is not None]
        earlier = [source[0] for source in sources if isinstance(source, tuple)]
        seen = {id(node): node for node in earlier}
        while nodes and len(seen) < MOST_NODES:
            node = nodes.pop()
            if node is None or id(node) in seen or hasattr(node, "variable"):
                continue
            seen[id(node)] = node
            slots = [_slot(sources, *edge) for edge in node.next_functions]
            if any(slot is not None for slot in slots):
                node.register_hook(functools.partial(self._gradients_leave, call, slots))
            nodes += [following for following, _ in node.next_functions]

    def _gradients_leave(self, call: Call, slots: List[Any], gradients: Any, given: Any) -> Any:
        return self.recorder.tell(self.gradients, call, slots, gradients) if "gradients" in call.notes else None

    def gradients(self, call: Call, slots: List[Any], gradients: Any) -> Any:
        sums = call.notes["gradients"]
        for slot, gradient in zip(slots, gradients):
            if slot is not None and gradient is not None:
                sums[slot] = sums[slot] + gradient.detach() if slot in sums else gradient.detach().clone()

    def findings(self) -> Dict[str, Any]:
        return {"values": self._calls, "buckets": self._buckets}


def _state_sketch(state: Any) -> List[Any]:
    return ["random state", *sketch(state)[1:3], []]


def _slot(sources: List[Any], node: Any, number: int) -> Any:
    for slot, source in enumerate(sources):
        is_edge = isinstance(source, tuple) and source[0] is node and source[1] == number
        if is_edge or getattr(node, "variable", None) is source:
            return slot
    return None
