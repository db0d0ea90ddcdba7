"""A few numbers for each array, from which the distance between two arrays can be estimated; and arrays as bytes.

The numbers are fixed random projections. Their difference is about the Euclidean distance, so one wrong element shows
in a large array, and so do elements in another order.
"""

import base64
import ctypes
import functools
import math
import random
import sys
import zlib
from typing import Any, Dict, List

from _repro.explain.names import is_array, is_tensor, type_of

PROJECTIONS, BLOCK, SMALL, CHUNK = 3, 1024, 16, 1 << 20
_draw = random.Random(0)
_WEIGHTS = [[_draw.uniform(-1.7, 1.7) for _ in range(PROJECTIONS)] for _ in range(BLOCK)]


@functools.lru_cache(maxsize=None)
def _weights(for_torch: bool) -> Any:
    if for_torch:
        return sys.modules["torch"].tensor(_WEIGHTS, dtype=sys.modules["torch"].float64, device="cpu")
    return sys.modules["numpy"].array(_WEIGHTS)


def flat(array: Any) -> Any:
    if not is_tensor(array):
        array = sys.modules["numpy"].asarray(array).ravel()
        return array.view(array.real.dtype) if array.dtype.kind == "c" else array
    torch, array = sys.modules["torch"], array.detach()
    if getattr(array, "is_nested", False):
        array = torch.cat([part.reshape(-1) for part in array.unbind()])
    if array.layout != torch.strided:
        array = array.to_dense()
    if array.is_quantized:
        array = array.dequantize()
    return (torch.view_as_real(array.resolve_conj()) if array.is_complex() else array).reshape(-1)


def sketch(value: Any) -> List[Any]:
    """[type, size, projections, first values]. Values of two types are never close."""
    if isinstance(value, (float, int)) and abs(value) < 2**53:
        return ["number", abs(float(value)), [float(value) * weight for weight in _WEIGHTS[0]], [value]]
    if isinstance(value, float):
        return _of_numbers("number", [value])
    if not is_array(value):
        text = repr(value)
        return ["{} #{:x}".format(text[:80], zlib.crc32(text.encode(errors="replace"))), 0.0, [], []]
    try:
        values = flat(value)
        if not is_tensor(value) and values.dtype.kind not in "biuf":
            return sketch(repr(values[:1000].tolist()))
        return _of_numbers(type_of(value), values.tolist()) if len(values) <= SMALL else _of_array(value, values)
    except Exception:  # It has no values to read: a meta tensor, or one inside vmap.
        return [type_of(value), 0.0, [], []]


def _of_numbers(kind: str, values: List[Any]) -> List[Any]:
    finite = [float(one) if math.isfinite(one) else 0.0 for one in values]
    odd = [str(one) for one in values if not math.isfinite(one)]
    sums = [sum(one * row[n] for one, row in zip(finite, _WEIGHTS)) for n in range(PROJECTIONS)]
    kind = _with_odd(kind, odd.count("nan"), len(odd))
    return [kind, math.sqrt(sum(one * one for one in finite)), sums, values[:6]]


def _with_odd(kind: str, nans: int, odd: int) -> str:
    return kind + (" with {} NaN and {} infinite".format(nans, odd - nans) if odd else "")


def _of_array(array: Any, values: Any) -> List[Any]:
    for_torch = is_tensor(array)
    library, weights = sys.modules["torch" if for_torch else "numpy"], _weights(for_torch)
    sums, squares, nans, odd = [0.0] * PROJECTIONS, 0.0, 0, 0
    for index, start in enumerate(range(0, len(values), CHUNK)):
        part = values[start : start + CHUNK]
        part = part.to("cpu", library.float64) if for_torch else part.astype("float64")
        square = float(part @ part)
        if not math.isfinite(square):
            finite = library.isfinite(part)
            nans, odd = nans + int((part != part).sum()), odd + int((~finite).sum())
            part = library.where(finite, part, library.zeros_like(part))
            square = float(part @ part)
        rows, rest = divmod(len(part), BLOCK)
        projected = part[rows * BLOCK :] @ weights[:rest]
        if rows:
            projected = projected + ((part[: rows * BLOCK].reshape(rows, BLOCK) @ weights) * weights[:rows]).sum(0)
        sums = [old + new * math.cos(index) for old, new in zip(sums, projected.tolist())]
        squares += square
    return [_with_odd(type_of(array), nans, odd), math.sqrt(squares), sums, values[:6].tolist()]


def gap(first: List[Any], second: List[Any]) -> float:
    """The distance between two sketches, relative to the larger."""
    if first[0] != second[0]:
        return math.inf
    return float(max((abs(x - y) for x, y in zip(first[2], second[2])), default=0) / max(first[1], second[1], 1e-300))


def agree(first: List[Any], second: List[Any], tolerance: float) -> bool:
    """Whether two lists of sketches are close."""
    return len(first) == len(second) and all(gap(a, b) <= tolerance for a, b in zip(first, second))


def to_bytes(array: Any) -> Dict[str, Any]:
    if is_tensor(array):
        copy = array.detach().cpu().resolve_conj().contiguous()
        data = ctypes.string_at(copy.data_ptr(), copy.numel() * copy.element_size())
    elif array.dtype.hasobject:
        raise TypeError("an array of objects has no bytes")
    else:
        data = array.tobytes()
    return {"dtype": str(array.dtype), "shape": list(array.shape), "data": base64.b64encode(data).decode()}


def from_bytes(stored: Dict[str, Any]) -> Any:
    data = base64.b64decode(stored["data"])
    if not stored["dtype"].startswith("torch."):
        return sys.modules["numpy"].frombuffer(data, stored["dtype"]).reshape(stored["shape"]).copy()
    torch = sys.modules["torch"]
    tensor = torch.empty(stored["shape"], dtype=getattr(torch, stored["dtype"][6:]), device="cpu")
    ctypes.memmove(tensor.data_ptr(), data, min(len(data), tensor.numel() * tensor.element_size()))
    return tensor
