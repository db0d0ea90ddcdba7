"""The worker's side of the pytest plugin: tell it which tests to run, and read what it wrote."""

import contextlib
import json
import os
from typing import Any, Dict, List, Optional

FOLDER, CHOSEN, EVENTS = "REPRO_SUITE", "chosen-tests.json", "test-events.jsonl"


def choose(folder: str, tests: Optional[List[str]]) -> None:
    os.environ[FOLDER] = folder
    with open(os.path.join(folder, CHOSEN), "w") as stream:
        json.dump(tests, stream)


def read(folder: str, chosen: Optional[List[str]]) -> Dict[str, Any]:
    """The fields of `repro.model.suite.Suite`."""
    events: Dict[str, Dict[str, Any]] = {
        kind: {} for kind in ("collected", "started", "ended", "failed", "skipped", "broken")
    }
    with contextlib.suppress(OSError, ValueError, KeyError), open(os.path.join(folder, EVENTS)) as stream:
        for event in map(json.loads, stream):
            events[event.pop("kind")].setdefault(event.pop("test"), event)
    failed = events["failed"]
    skipped = {test: event["why"] for test, event in events["skipped"].items() if test not in failed}
    for test in events["started"]:
        if not any(test in outcomes for outcomes in (events["ended"], failed, skipped)):
            failed[test] = {"type": None, "message": "the process crashed, hung or left during this test"}
    passed = {
        test: event["seconds"] for test, event in events["ended"].items() if test not in failed and test not in skipped
    }
    return {
        "chosen": chosen,
        "collected": bool(events["collected"]),
        "passed": list(passed),
        "failed": failed,
        "skipped": skipped,
        "unreached": [
            test for test in events["collected"].get("", {}).get("tests", []) if test not in events["started"]
        ],
        "broken": events["broken"],
        "seconds": {test: seconds for test, seconds in passed.items() if seconds is not None},
    }
