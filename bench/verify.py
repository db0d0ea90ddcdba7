"""`repro verify` on the reports of scenarios/pasted, with no flag but the backend. It installs eight torches."""

import json
import os
import statistics
import tempfile
from pathlib import Path
from typing import Any

from bench.common import REPRO, timed

REPORTS = Path(__file__).parent.parent / "scenarios" / "pasted"
EXPECTED = json.loads((REPORTS / "expected.json").read_text())


def is_right(found: dict[str, Any], expected: dict[str, Any]) -> bool:
    if any(found[key] != expected[key] for key in expected.keys() & {"package", "good", "bad", "symptom"}):
        return False
    if expected["verdict"] != "measured":
        return bool(found["verdict"] == expected["verdict"])
    # Its size depends on the processor, so any verdict is right that rests on the script's own timing.
    return found["verdict"] != "not_run" and found["claims"][0]["measured"] not in (None, "wall clock")


def verify(name: str, out: Path, backend: str) -> dict[str, Any]:
    flags = ["--backend", backend, *(["--trust"] if backend == "local" else []), "--out", str(out), "--json"]
    seconds, printed = timed([*REPRO, "verify", str(REPORTS / f"{name}.md"), *flags])
    found = json.loads(printed)
    shown = {key: found[key] for key in ("verdict", "stand_in", "also_seen")}
    return {"right": is_right(found, EXPECTED[name]), **shown, "seconds": round(seconds)}


def measure() -> dict[str, object]:
    """Run it twice: the first time includes the downloads. REPRO_BENCH_BACKEND chooses another backend than Docker."""
    backend = os.environ.get("REPRO_BENCH_BACKEND", "docker")
    with tempfile.TemporaryDirectory() as folder:
        found = {name: verify(name, Path(folder, name), backend) for name in EXPECTED}
    right, median = (
        sum(one["right"] for one in found.values()),
        statistics.median(one["seconds"] for one in found.values()),
    )
    return {"right": right, "median seconds": median, "reports": found}
