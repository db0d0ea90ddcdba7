"""Scripts that compile a part of a recorded graph, and compare it with eager mode."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from repro.model.traces import Step


@dataclass(frozen=True)
class Excerpt:
    """Some calls of a graph. The values that they take from its other steps become inputs."""

    graph: Sequence[Step]
    calls: Sequence[Step]
    backend: str = "inductor"
    backward: bool = False
    tolerance: float | None = None

    @property
    def inputs(self) -> list[Step]:
        needed = {name for call in self.calls for name in call.uses} - {call.name for call in self.calls}
        return [step for step in self.graph if step.name in needed]

    @property
    def has_gradients(self) -> bool:
        return any(_needs_gradient(step) for step in self.inputs)

    def source(self) -> str | None:
        """None if one of its inputs cannot be written down."""
        inputs, used = self.inputs, {name for call in self.calls for name in call.uses}
        results = [call.name for call in self.calls if call.is_tensor and (call.is_output or call.name not in used)]
        if not results or any(step.value is None for step in inputs):
            return None
        names = ", ".join(step.name for step in inputs)
        options = [f'backend="{self.backend}"'] * (self.backend != "inductor")
        options += ["dynamic=True"] * any(not step.is_tensor for step in inputs)
        tolerances = f", rtol={self.tolerance:g}, atol={self.tolerance:g}" if self.tolerance else ""
        gradients = "".join(f", {step.name}.grad" for step in inputs if _needs_gradient(step))
        backward = "    sum(one.sum() for one in results if one.requires_grad).backward()"
        body = "\n".join(f"    {call.name} = {call.call}" for call in self.calls)
        lines = [
            *(["import operator"] if "operator." in body else []),
            "import torch",
            *(["torch._inductor.config.fallback_random = True"] if re.search("rand|dropout|bernoulli", body) else []),
            *filter(None, (call.setup for call in self.calls)),
            f"\ndef function({names}):\n{body}\n    return [{', '.join(results)}]",
            "\ndef run(function):\n    torch.manual_seed(0)",
            *(f"    {step.name} = {step.value}" for step in inputs),
            f"    results = function({names})",
            *([backward, f"    return [*results{gradients}]"] if self.backward else ["    return results"]),
            f"\ncompiled = torch.compile({', '.join(['function', *options])})",
            "expected = run(function)",
            f"torch.testing.assert_close(run(compiled), expected, equal_nan=True{tolerances})",
        ]
        return _with_short_names("\n".join(lines) + "\n", inputs)


def _needs_gradient(step: Step) -> bool:
    return (step.value or "").endswith(".requires_grad_()")


def _with_short_names(source: str, inputs: Sequence[Step]) -> str:
    """Dynamo names an input after the way to it, as in `l_self_modules_fc_parameters_weight_`."""
    for step in inputs:
        short = step.name.lower().removeprefix("l_").strip("_").rpartition("_")[2]
        if step.name.lower().startswith("l_") and short.isidentifier() and not re.search(rf"\b{short}\b", source):
            source = re.sub(rf"\b{re.escape(step.name)}\b", short, source)
    return source


def whole(graph: Sequence[Step], backend: str, tolerance: float | None) -> list[Excerpt]:
    """The ways in which a graph may show a fault, the plainest first."""
    forward = Excerpt(graph, [step for step in graph if step.call], backend)
    passes = [forward, *([replace(forward, backward=True)] if forward.has_gradients else [])]
    return [replace(one, tolerance=each) for each in dict.fromkeys([tolerance, None]) for one in passes]


def first_true(low: int, high: int, holds: Callable[[int], bool]) -> int:
    """By halving. It is known not to hold at `low`, and to hold at `high`."""
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def shrunk(excerpt: Excerpt, shows: Callable[[Excerpt], bool]) -> Excerpt:
    """Up to the first call with which the fault shows, and from as late a call as will do."""
    calls = excerpt.calls
    ends = [end for end, call in enumerate(calls, 1) if call.is_tensor or end == len(calls)]
    calls = calls[: ends[first_true(-1, len(ends) - 1, lambda n: shows(replace(excerpt, calls=calls[: ends[n]])))]]
    needed, ancestors = {calls[-1].name}, list[Step]()
    for call in reversed(calls):
        if call.name in needed:
            ancestors.insert(0, call)
            needed.update(call.uses)
    counts = [count for count in (1, 2, 3, 5, 8, 12) if count < len(ancestors)]
    parts = (replace(excerpt, calls=ancestors[-count:]) for count in (*counts, len(ancestors)))
    return next(filter(shows, parts), replace(excerpt, calls=calls))
