"""Records a program's results in full precision: what its compiled functions return, and the tensors that it reads.

Every trial that is observed draws the same random numbers as the others of its round.
"""

import collections
import contextlib
import functools
import os
import random
import sys
from typing import Any, Dict, Iterator, List, Optional, Tuple

import torch  # type: ignore[import-not-found,unused-ignore]

from _repro.modes import is_own
from _repro.modes.devices import DRAWS, keep_default_devices_working, replace
from _repro.notes import attempt

MOST_RECORDS = 2000
MOST_VALUES, FEW_VALUES, ROOM = 4096, 32, 40_000
"""A tensor keeps the first number of values, until the trial has kept the last number."""
_SHOWN = ("__repr__", "__format__", "__float__", "__array__", "item", "tolist", "numpy")
_COMPARED = ("allclose", "equal", "isclose")
records: List[Dict[str, Any]] = []
_counts: Dict[str, int] = collections.Counter()
_state: Dict[str, Any] = {"busy": False, "room": ROOM, "shadows": None}


def start(with_reference: bool) -> None:
    for module in (random, sys.modules.get("numpy") and attempt(lambda: sys.modules["numpy"].random)):
        attempt(lambda: module.seed(int(os.environ["REPRO_SEED"])))  # type: ignore[union-attr]  # noqa: B023
    torch.manual_seed(int(os.environ["REPRO_SEED"]))
    keep_default_devices_working()
    for name in _SHOWN:
        _watch(torch.Tensor, name, "shown")
    for name in _COMPARED:
        _watch(torch, name, "compared")
        _watch(torch.Tensor, name, "compared")
    for name in ("assert_close", "assert_allclose"):
        _watch(torch.testing, name, "compared")
    _watch(torch.Tensor, "__sub__", "compared")
    _watch(torch, "save", "shown")
    for name in DRAWS:
        _watch(torch, name, "drawn")
    if with_reference and hasattr(getattr(torch, "overrides", None), "TorchFunctionMode"):
        from _repro.modes.shadows import Shadows

        _state["shadows"] = Shadows().__enter__()


@contextlib.contextmanager
def _busy(flag: Optional[str] = None, value: bool = False) -> Iterator[None]:
    """What happens meanwhile is not the program reading a result. `flag` is one of the reference's."""
    shadows = _state["shadows"] if flag else None
    _state["busy"] = True
    if shadows:
        setattr(shadows, str(flag), value)
    try:
        yield
    finally:
        _state["busy"] = False
        if shadows:
            setattr(shadows, str(flag), not value)


def _watch(owner: Any, name: str, kind: str) -> None:
    def watched(original: Any, *arguments: Any, **keywords: Any) -> Any:
        if _state["busy"] or not (is_own(sys._getframe(2)) or name in ("allclose", "__array__")):
            return original(*arguments, **keywords)
        if kind != "drawn":
            _record(kind, (arguments or tuple(keywords.values()))[: 2 if kind == "compared" else 1])
        with _busy():
            result = original(*arguments, **keywords)
        if kind == "drawn":
            _record(kind, result)
        return result

    replace(owner, name, watched)


def watch_compiled(model: Any, compiled: Any) -> Any:
    """`compiled` may be the model itself, whose direct calls must not count."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        if _state["busy"]:
            return compiled(*arguments, **keywords)
        with _busy("keeps_casts", False):
            result = compiled(*arguments, **keywords)
        _record("returned", result)
        _record("given", (arguments, keywords))  # It may have changed them.
        return result

    if not isinstance(model, torch.nn.Module):
        return functools.wraps(model, updated=())(call)

    class Compiled(torch.nn.Module):  # type: ignore[misc]
        forward = staticmethod(call)

        def __getattr__(self, name: str) -> Any:
            return model if name == "_orig_mod" else getattr(model, name)

    wrapper = Compiled()
    wrapper._modules["_orig_mod"] = model
    return wrapper


def _leaves(value: Any, depth: int = 4) -> List[Any]:
    if isinstance(value, (torch.Tensor, bool, int, float)):
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    return [leaf for item in list(items)[:200] for leaf in _leaves(item, depth - 1)] if depth else []


def _place() -> Optional[Tuple[str, int]]:
    frame: Any = sys._getframe()
    while frame and not is_own(frame):
        frame = frame.f_back
    return frame and (os.path.basename(frame.f_code.co_filename), frame.f_lineno)


def _record(kind: str, value: Any) -> None:
    if len(records) >= MOST_RECORDS:
        return
    file, line = _place() or ("", 0)
    with _busy("paused", True), torch.no_grad():
        for leaf in _leaves(value):
            if isinstance(leaf, torch.Tensor) or kind == "returned":
                site = "{}:{}:{}".format(kind, file, line)
                _counts[site] += 1
                found = attempt(functools.partial(_described, leaf, kind))
                if found and len(records) < MOST_RECORDS:
                    records.append(dict(found, kind=kind, file=file, line=line, number=_counts[site]))


def _described(leaf: Any, kind: str) -> Dict[str, Any]:
    tensor = leaf if isinstance(leaf, torch.Tensor) else torch.tensor(leaf, dtype=torch.float64, device="cpu")
    size = MOST_VALUES if _state["room"] > 0 and kind not in ("drawn", "given") else FEW_VALUES
    _state["room"] -= min(size, tensor.numel())
    reference = _state["shadows"] and _state["shadows"].reference(tensor)
    found = {
        "dtype": str(tensor.dtype).rpartition(".")[2],
        "shape": list(tensor.shape),
        "value": _numbers(tensor, size),
    }
    return found if reference is None else dict(found, reference=_numbers(reference, size))


def _numbers(tensor: Any, size: int) -> Dict[str, Any]:
    """A larger tensor is summed with fixed random signs, which keeps distances (a count sketch)."""
    tensor = (tensor.to_dense() if tensor.is_sparse else tensor).detach().cpu()
    flat = (torch.stack([tensor.real, tensor.imag], -1) if tensor.is_complex() else tensor).double().reshape(-1)
    index = torch.arange(len(flat), device="cpu")
    masks = {"nan": flat != flat, "inf": flat == float("inf"), "-inf": flat == -float("inf")}
    odd = {name: [int(mask.sum()), int(index[mask].sum())] for name, mask in masks.items() if mask.any()}
    flat = flat.masked_fill(~torch.isfinite(flat), 0).clamp(-1e150, 1e150)
    count = len(flat)
    if count > size:
        mixed = index * 6364136223846793005 + 1442695040888963407
        signed = flat * (((mixed * (mixed >> 29) >> 40) & 1) * 2 - 1).double()
        flat = torch.cat([signed, signed.new_zeros(-count % size)]).view(-1, size).sum(0)
    return {"count": count, "values": flat.tolist(), "not_finite": odd}
