"""Failures that say that the script lacks something here. They are never the bug, unless the report shows them."""

import re

from repro.analysis.failures import NO_NETWORK, is_spelled_out
from repro.model.matrix import FailsWith
from repro.model.run import Failure
from repro.model.verification import Need

_NO_GPU = r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|CUDA driver version|libcuda\.so|on a CUDA device but"
_NO_COMPILER = r"not yet supported for torch\.compile|(?:Dynamo|torch\.compile) is not supported on Python"


def lacks(failure: Failure | None, shown: FailsWith | None) -> Need | None:
    if failure is None or is_spelled_out(failure, shown):
        return None
    kind, message = (failure.type or "").rpartition(".")[2], failure.message
    quoted = next(iter(re.findall(r"'([^']+)'", message)), message.partition("\n")[0])[:200]
    if re.search(_NO_GPU, message):
        return Need(kind="gpu", name="cuda")
    if re.search(NO_NETWORK, message) or kind in ("URLError", "ConnectionError", "LocalEntryNotFoundError"):
        return Need(kind="download", name="something")
    if re.search(_NO_COMPILER, message):
        return Need(kind="compiler", name=quoted)
    if shown and shown.type == kind:
        return None
    if kind == "FileNotFoundError":
        return Need(kind="file", name=quoted)
    if kind == "ModuleNotFoundError" and "." not in quoted:
        return Need(kind="module", name=quoted)
    return Need(kind="name", name=quoted) if kind == "NameError" else None
