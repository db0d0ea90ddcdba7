"""Score `verify` on whole, unedited reports.

    python -m bench.reports FOLDER [--part tuning|held_out] [--run OUT]

FOLDER holds one text for each row of report_labels.csv, as NAME.md: the title as a heading, and then the body. The
labels are model-labelled. `dlc-N` is issue N in sssssh1228/DLC_fBug's raw_issue_data.json, and `gt-N` is row N, from
0, of GT_torch_data.csv in mayman150/A-Comparative-Study-between-TensorFlow-and-PyTorch.

`code` says whether a report has a whole script for a `cpu`, one for a `gpu`, one that `needs` more, or `none`. Only
the reader is scored, unless --run names a folder: the reports for a CPU then run to the end, in containers.
A report whose line is in that folder is not run again. REPRO_BENCH_BACKEND chooses another backend than Docker.
"""

import argparse
import csv
import json
import os
import random
import shutil
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.common import REPRO
from repro.errors import BadInput
from repro.intake.bug_reports.sources import load_file
from repro.intake.bug_reports.understand import Overrules, understand
from repro.model.versions import same_release

LABELS = Path(__file__).with_name("report_labels.csv")
LEAST_FREE = 12 * 2**30
Label = dict[str, str]


def _is_version(read: str | None, label: str) -> bool:
    return same_release(read, label) if read and label else not read and not label


def read(text: Path, label: Label) -> dict[str, bool]:
    """For each thing that the label states, whether the reader agrees."""
    try:
        found = understand(load_file(str(text)), Overrules())
    except BadInput:
        return {"runs" if label["code"] == "cpu" else "stops": label["code"] not in ("cpu", "gpu")}
    lacks = {need.kind for need in found.needs}
    if label["code"] in ("none", "needs"):
        return {"stops": bool(lacks)}
    is_log = label["symptom"] == "log"
    return {
        "runs": lacks <= ({"gpu"} if label["code"] == "gpu" else set()),
        "package": found.package == "torch",
        "bad": _is_version(found.bad, label["bad"]),
        "good": _is_version(None if found.good_assumed else found.good, label["good"]),
        "symptom": bool(found.logs) if is_log else label["symptom"] in (found.symptom, *found.other_symptoms),
        **({"failure": found.fails_with is not None} if label["failure"] else {}),
    }


def score_reader(folder: Path, labels: list[Label]) -> dict[str, object]:
    marks = {label["report"]: read(folder / f"{label['report']}.md", label) for label in labels}
    asked = Counter(thing for one in marks.values() for thing in one)
    missed = {thing: [name for name, one in marks.items() if one.get(thing) is False] for thing in asked}
    cpu = [marks[label["report"]] for label in labels if label["code"] == "cpu"]
    return {
        "for a CPU": len(cpu),
        "of those, run": sum(one["runs"] for one in cpu),
        "of those, read wholly right": sum(all(one.values()) for one in cpu),
        "right": {thing: f"{count - len(missed[thing])} of {count}" for thing, count in asked.items()},
        "missed": {thing: " ".join(names) for thing, names in missed.items() if names},
    }


def run(text: Path, label: Label, out: Path) -> dict[str, Any]:
    """Its line is printed at once, since all of them take hours."""
    kept = out / f"{label['report']}.json"
    if kept.exists():
        return dict(json.loads(kept.read_text()))
    if shutil.disk_usage(out).free < LEAST_FREE:
        return {"report": label["report"], "outcome": "left out, for want of disk"}
    began = time.monotonic()
    flags = ["--backend", os.environ.get("REPRO_BENCH_BACKEND", "docker"), "--out", str(out / label["report"])]
    shutil.rmtree(out / label["report"], ignore_errors=True)
    command = [*REPRO, "verify", str(text), *flags, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    found = json.loads(done.stdout or "{}") if done.returncode == 0 else {"reason": done.stderr.strip()[-300:]}
    verdict = found.get("verdict")
    is_confident = verdict in ("reproduced", "not_reproduced")
    outcome = "right" if verdict == label["verdict"] else "wrong" if is_confident else verdict or "refused"
    row = {"report": label["report"], "outcome": outcome, "seconds": round(time.monotonic() - began)}
    row |= {key: found.get(key) for key in ("bad", "against", "reason")}
    kept.write_text(json.dumps(row))
    print(json.dumps(row), flush=True)
    return row


def score_runs(folder: Path, labels: list[Label], out: Path) -> dict[str, int]:
    """In a random order, so that a run that is cut short is still a fair sample."""
    chosen = [label for label in labels if label["code"] == "cpu"]
    random.Random(0).shuffle(chosen)
    out.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        rows = pool.map(lambda label: run(folder / f"{label['report']}.md", label, out), chosen)
        return Counter(row["outcome"] for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--labels", type=Path, default=LABELS)
    parser.add_argument("--part", choices=("tuning", "held_out"), default="tuning")
    parser.add_argument("--run", type=Path, metavar="OUT")
    given = parser.parse_args()
    labels = [row for row in csv.DictReader(given.labels.read_text().splitlines()) if row["part"] == given.part]
    print(json.dumps(score_reader(given.folder, labels), indent=2), flush=True)
    if given.run:
        print(json.dumps(score_runs(given.folder, labels, given.run), indent=2))


if __name__ == "__main__":
    main()
