"""The worker's side of the pytest plugin: tell it which tests to run, and read what it wrote."""

import ast
import codecs
import contextlib
import json
import os
from typing import Any, Dict, List, Optional

FOLDER, CHOSEN, EVENTS = "REPRO_SUITE", "chosen-tests.json", "test-events.jsonl"


def choose(folder: str, tests: Optional[List[str]], work: str, checkout: Dict[str, Any]) -> None:
    os.environ[FOLDER] = folder
    borrowed = [os.path.join(work, path) for path in checkout.get("borrowed", [])]
    for path in borrowed:
        _make_imports_optional(path)
    with open(os.path.join(folder, CHOSEN), "w") as stream:
        json.dump({"tests": tests, "work": work, "borrowed": borrowed, "added": checkout.get("added", [])}, stream)


def _make_imports_optional(path: str) -> None:
    """Another side's test file may import a name that this side lacks. Only the tests that use it should fail."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, AttributeError):  # Before 3.8, nodes have no ends.
        with open(path, "rb") as stream:
            source = stream.read()
        lines = source.replace(codecs.BOM_UTF8, b"", source.startswith(codecs.BOM_UTF8)).splitlines(True)
        for node in reversed(ast.parse(source).body):
            if isinstance(node, (ast.Import, ast.ImportFrom)) and getattr(node, "module", "") != "__future__":
                origin = (
                    "" if isinstance(node, ast.Import) else "from {}{} ".format("." * node.level, node.module or "")
                )
                each = [origin + "import " + " as ".join(filter(None, (one.name, one.asname))) for one in node.names]
                first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
                call = "__import__('repro_pytest').import_each(globals(), {!a}{})".format(each, "\n" * (last - first))
                line = lines[first][: node.col_offset] + call.encode() + lines[last][node.end_col_offset :]
                lines[first : last + 1] = line.splitlines(True)
        with open(path, "wb") as stream:
            stream.writelines(lines)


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
    passed = {test: event for test, event in events["ended"].items() if test not in failed and test not in skipped}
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
        "seconds": {test: event["seconds"] for test, event in passed.items() if event.get("seconds")},
        "untimed": [test for test, event in passed.items() if event.get("untimed")],
        "random": [test for test, event in passed.items() if event.get("random")],
        "duration": sum(event["duration"] for event in events["ended"].values()),
    }
