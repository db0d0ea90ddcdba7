"""Made-up trials whose tensors were observed."""

import hashlib
import math

from repro.model.observed import Numbers, Printed, Seen, SeenTensor
from repro.model.run import RanOn, Trial


def _numbers(values):
    odd = {str(value): (1, at) for at, value in enumerate(values) if not math.isfinite(value)}
    return Numbers(count=len(values), values=[v if math.isfinite(v) else 0 for v in values], not_finite=odd)


def seen_tensor(values, exact=None, *, kind="returned", dtype="float32"):
    place = {"kind": kind, "file": "script.py", "line": 3, "number": 1, "dtype": dtype, "shape": [len(values)]}
    return SeenTensor(**place, value=_numbers(values), reference=exact and _numbers(exact))


def trial_with(tensors, text="", *, tf32=False, gpus=(), modes=(), graphs=0, **fields):
    stated = {"scenario": "made-up", "round": 1, "seed": 1, "cell": {}, "started": "", "start": "cold"} | fields
    return Trial(
        **stated,
        printed=Printed(text=text, sha256=hashlib.sha256(text.encode()).hexdigest()),
        seen=Seen(environment=str(stated["cell"]), read_params=True, tensors=tensors, modes=modes, graphs=graphs),
        ran_on=RanOn(backend="local", pinned=False, torch="2.6.0", tf32={"matmul": tf32}, gpus=gpus),
    )
