"""`repro verify --explain` on the reports of scenarios/compiled, and its cost against one plain run of the script.

python -m bench.compiled [NAME...]    REPRO_BENCH_BACKEND chooses another backend than Docker. Run it twice: the first
                                      time includes the downloads.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.common import REPRO
from repro.runs.explain.compiler import STAGE_FOUND
from repro.runs.folder import RunFolder

REPORTS = Path(__file__).parent.parent / "scenarios" / "compiled"
EXPECTED = json.loads((REPORTS / "expected.json").read_text())
MOST_PLAIN_RUNS = 6


def verify(name: str, out: Path, backend: str) -> dict[str, object]:
    """The plain run is the first trial: the script as it is, in a new process and with an empty compile cache."""
    flags = ["--explain", "--backend", backend, *(["--trust"] if backend == "local" else []), "--out", str(out)]
    began, command = time.monotonic(), [*REPRO, "verify", str(REPORTS / f"{name}.md"), *flags, "--json"]
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, text=True) as process:
            to_stage = [time.monotonic() - began for line in process.stderr or () if line.startswith(STAGE_FOUND)]
        seconds = time.monotonic() - began
        output.seek(0)
        printed = output.read()
    found, trials = json.loads(printed), RunFolder(out).read().trials
    expected = {key: value for key, value in EXPECTED[name].items() if key != "why"}
    fault, plain = found["explanation"]["compiler"] or {}, float(trials[0].metrics["wall_seconds"])
    return {
        "right": all(found[key] == value for key, value in expected.items()),
        **{key: found[key] for key in ("verdict", "against", "accuracy", "stage")},
        **{key: fault.get(key) for key in ("subsystem", "operator")},
        "minimal script": bool(found["minimal"]),
        "trials": len(trials) + found["explanation"]["trials"],
        "seconds": round(seconds),
        "plain runs": round(seconds / plain, 1),
        "plain runs to the stage": round(to_stage[0] / plain, 1) if to_stage else None,
    }


def measure(names: list[str] | None = None) -> dict[str, object]:
    backend = os.environ.get("REPRO_BENCH_BACKEND", "docker")
    with tempfile.TemporaryDirectory() as folder:
        found = {name: verify(name, Path(folder, name), backend) for name in names or EXPECTED}
    right = sum(bool(one["right"]) for one in found.values())
    return {"right": f"{right} of {len(found)}", "target in plain runs": MOST_PLAIN_RUNS, "reports": found}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:]), indent=2))
