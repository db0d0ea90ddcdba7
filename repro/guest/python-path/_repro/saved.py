"""Describes the files that a trial wrote, so that the host can compare them without torch, numpy or pickle."""

import hashlib
import importlib
import itertools
import json
import os
import pickle
import types
import zipfile
from functools import partial
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

from _repro import unpacking
from _repro.capture import MOST_KEPT, MOST_READ, condensed
from _repro.metrics import as_value

MAX_FILES, MAX_ALL_TEXT = 1000, 1 << 20
MAX_ENTRIES = 2000
MAX_VALUES, MAX_ALL_VALUES = 4096, 32768
_CHUNK = 1 << 22
_LEGACY_TORCH = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"
_SAFETENSORS = {"F": "float", "I": "int", "U": "uint"}


def describe_files(paths: List[str], folder: str) -> Tuple[Dict[str, Any], Optional[str]]:
    """Each of the first files, and one digest of the content of all the others."""
    described, others, text_room = {}, hashlib.sha256(), MAX_ALL_TEXT
    for number, path in enumerate(paths):
        digest = hashlib.sha256() if number < MAX_FILES else others
        try:
            with open(path, "rb") as stream:
                head = stream.read(MOST_READ + 1)
                digest.update(head)
                for chunk in iter(lambda: stream.read(_CHUNK), b""):
                    digest.update(chunk)
                entry: Dict[str, Any] = {"size": stream.tell(), "sha256": digest.hexdigest()}
        except OSError:
            continue
        if number < MAX_FILES:
            text = _as_text(head) if len(head) <= MOST_READ else None
            if text is not None and len(text) <= min(MOST_KEPT, text_room):
                entry["text"] = text
            else:
                room = MAX_ALL_VALUES // len(paths)
                entry.update(
                    _contents(partial(_load, path, head), room)
                    or (_long_text(text, text_room) if text else _unpacked(path, head, folder, room, text_room))
                )
            text_room -= len(entry.get("text", ""))
            described[os.path.relpath(path, folder)] = entry
    return described, others.hexdigest() if len(paths) > MAX_FILES else None


def _long_text(text: Optional[str], room: int) -> Dict[str, Any]:
    shorter = condensed(text) if text and room > 0 else None
    return {"text": shorter[0], "tallies": shorter[1]} if shorter else {}


def _unpacked(path: str, head: bytes, folder: str, room: int, text_room: int) -> Dict[str, Any]:
    try:
        content = unpacking.decompressed(path, head)
        if content.startswith(b"\x80"):
            found = _contents(partial(unpacking.unpickled, content, folder), room)
        else:
            text = "\n".join(unpacking.as_lines(path, content))
            if "\0" in text or len(text) > MOST_READ:
                return {}
            found = {"text": text} if len(text) <= min(MOST_KEPT, text_room) else _long_text(text, text_room)
    except Exception:
        return {}
    return found and dict(found, unpacked=True)


def _as_text(content: bytes) -> Optional[str]:
    try:
        return None if b"\0" in content else content.decode()
    except UnicodeDecodeError:
        return None


def _contents(load: Callable[[], Any], room: int) -> Dict[str, Any]:
    """Nothing for a file that is of no known kind, or is damaged: its digest stands for it."""
    try:
        leaves = list(_leaves("", load(), 0))
        arrays = {name: leaf for name, leaf in leaves if not isinstance(leaf, str)}
        if len(leaves) > MAX_ENTRIES:
            return {}
        each = max(16, min(MAX_VALUES, room // max(1, len(arrays))))
        others = {name: leaf for name, leaf in leaves if isinstance(leaf, str)}
        return {"arrays": {name: _describe(array, each) for name, array in arrays.items()}, "others": others}
    except Exception:
        return {}


def _load(path: str, head: bytes) -> Any:
    members = zipfile.ZipFile(path).namelist() if head.startswith(b"PK") else []
    if _LEGACY_TORCH in head[:32] or any(name.endswith("/data.pkl") for name in members):
        return _load_torch(path)
    if head.startswith(b"\x93NUMPY") or (members and all(name.endswith(".npy") for name in members)):
        import numpy

        loaded = numpy.load(path, allow_pickle=False)
        return dict(loaded) if members else loaded
    if head[8:10] == b'{"' and b"\0" in head[:8]:
        return _load_safetensors(path, int.from_bytes(head[:8], "little"))
    if len(head) <= MOST_READ and head.lstrip()[:1] in (b"{", b"["):
        return json.loads(head.decode())
    raise ValueError(path)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """The script's own classes are gone with it. A bare class keeps their attributes."""
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            return type(name, (), {})


def _load_torch(path: str) -> Any:
    torch = importlib.import_module("torch")
    lenient = types.SimpleNamespace(__name__="pickle", Unpickler=_Unpickler, load=pickle.load)
    trusted = {"weights_only": False} if "weights_only" in torch.load.__code__.co_varnames else {}
    return torch.load(path, map_location="cpu", pickle_module=lenient, **trusted)


class _Widened:
    """An array of a type that numpy lacks."""

    def __init__(self, array: Any, dtype: str) -> None:
        self.array, self.dtype, self.shape = array, dtype, array.shape


def _load_safetensors(path: str, header_bytes: int) -> Dict[str, Any]:
    import numpy

    content = numpy.memmap(path, mode="r")
    header = json.loads(bytes(content[8 : 8 + header_bytes]).decode())
    arrays = {"__metadata__": header.pop("__metadata__", {})}
    for name, entry in header.items():
        kind, (start, end) = entry["dtype"], entry["data_offsets"]
        raw = content[8 + header_bytes + start : 8 + header_bytes + end]
        if kind == "BF16":
            widened = (raw.view("uint16").astype("uint32") << 16).view("float32")
            arrays[name] = _Widened(widened.reshape(entry["shape"]), "bfloat16")
        else:
            arrays[name] = raw.view("bool" if kind == "BOOL" else _SAFETENSORS[kind[0]] + kind[1:]).reshape(
                entry["shape"]
            )
    return arrays


def _leaves(name: str, item: Any, depth: int) -> Iterator[Tuple[str, Any]]:
    """Arrays, numbers and strings, by dotted name."""
    if hasattr(item, "dtype") and hasattr(item, "shape") and not isinstance(item, type):
        is_numeric = getattr(item.dtype, "kind", "f") in "biufc"
        yield name, item if is_numeric else _shortened(repr(item.tolist()))
    elif isinstance(item, (int, float)) or (isinstance(item, (list, tuple)) and item and _all_numbers(item)):
        yield name, item
    elif isinstance(item, (str, bytes, type(None))):
        yield name, _shortened(item if isinstance(item, str) else repr(item))
    else:
        inner = _parts(item) if depth < 20 else None
        if inner is None:
            shown = repr(sorted(map(repr, item)) if isinstance(item, (set, frozenset)) else item)
            yield name, type(item).__name__ if " at 0x" in shown else _shortened(shown)
        for key, part in inner or ():
            hidden = key in ("_modules", "_parameters", "_buffers")  # So that a model is named as its state_dict is.
            yield from _leaves(name if hidden else "{}.{}".format(name, key).lstrip("."), part, depth + 1)


def _all_numbers(items: Any) -> bool:
    return all(isinstance(item, (int, float)) for item in items)


def _shortened(text: str) -> str:
    return text if len(text) <= 200 else text[:120] + "... " + hashlib.sha256(ascii(text).encode()).hexdigest()


def _parts(item: Any) -> Optional[List[Tuple[Any, Any]]]:
    if isinstance(item, dict):
        return list(item.items())
    if isinstance(item, (list, tuple)):
        return list(enumerate(item))
    attributes = {} if isinstance(item, type) else getattr(item, "__dict__", {})
    if "_modules" in attributes:  # A model's other attributes come and go with torch's releases.
        return [(key, attributes.get(key, {})) for key in ("_parameters", "_buffers", "_modules")]
    return list(attributes.items()) or None


def _describe(array: Any, most: int) -> Dict[str, Any]:
    if not hasattr(array, "dtype"):
        numbers, shape = (array, [len(array)]) if isinstance(array, (list, tuple)) else ([array], [])
        return {"dtype": type(numbers[0]).__name__, "shape": shape, **_summary(numbers, len(numbers), most)}
    described = {"dtype": str(array.dtype).replace("torch.", ""), "shape": list(array.shape)}
    flat = _flat(array)
    return {**described, **_summary(flat, len(flat), most)}


def _flat(array: Any) -> Any:
    """Real numbers in row-major order, as a numpy array or a tensor."""
    if not hasattr(array, "detach"):
        flat = getattr(array, "array", array).ravel()
        return flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat
    torch = importlib.import_module("torch")
    tensor = array.detach()
    tensor = tensor.dequantize() if getattr(tensor, "is_quantized", False) else tensor
    tensor = tensor if tensor.layout == torch.strided else tensor.to_dense()
    return (torch.view_as_real(tensor) if "complex" in str(tensor.dtype) else tensor).reshape(-1)


def _summary(flat: Any, count: int, most: int) -> Dict[str, Any]:
    stride = -(-count // most) | 1  # Odd, so that it does not keep to a few columns.
    sample = flat[::stride]
    values = [as_value(value) for value in (sample if isinstance(flat, (list, tuple)) else sample.tolist())]
    if stride == 1:
        return {"values": values, "not_finite": sum(isinstance(value, str) for value in values)}
    block = -(-count // max(8, most // 8))
    totals = [_totals(flat[start : start + block]) for start in range(0, count, block)]
    return {
        "stride": stride,
        "values": values,
        "block": block,
        "sums": [as_value(total[0]) for total in totals],
        "absolute_sums": [as_value(total[1]) for total in totals],
        "not_finite": sum(total[2] for total in totals),
        "moments": [as_value(total[3]) for total in totals],
    }


def _totals(block: Any) -> Tuple[float, float, int, float]:
    if isinstance(block, (list, tuple)):
        kept = [number for number in block if abs(number) < float("inf")]
        return sum(kept), sum(map(abs, kept)), len(block) - len(kept), sum(itertools.accumulate(kept))
    wide = block.double() if hasattr(block, "double") else block.astype("float64")
    finite = wide[abs(wide) < float("inf")]
    return float(finite.sum()), float(abs(finite).sum()), len(wide) - len(finite), float(finite.cumsum(0).sum())
