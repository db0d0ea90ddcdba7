"""End the loops that a reporter stops by hand, as they do to show a leak."""

import ast
import re
from collections.abc import Iterator

from repro.intake.bug_reports.script import names
from repro.intake.bug_reports.text.blocks import Line

LOOP_SECONDS = 5
_START = f"from time import monotonic as _now; _stop = _now() + {LOOP_SECONDS}"
_END_CHILDREN = "import multiprocessing; [child.terminate() for child in multiprocessing.active_children()]"
_WAY_OUT = re.compile(r"\b(?:break|exit|raise|assert|return|yield)\b")


def end_endless_loops(lines: list[Line], tree: ast.Module) -> list[str]:
    """Changes `lines`, and returns the edits."""
    loops = list(_endless(tree.body, names.called(tree)))
    for loop in reversed(loops):
        number, text = lines[loop.lineno - 1]
        bounded = re.sub(r"while[^:]*:", "while _now() < _stop:", text, count=1)
        lines[loop.lineno - 1 : loop.lineno] = [Line(0, text[: loop.col_offset] + _START), Line(number, bounded)]
    edits = [f"ended `while True` after {LOOP_SECONDS} s"] if loops else []
    if loops and any(re.search(r"\b(?:mp|multiprocessing)\.Process\(", line.text) for line in lines):
        lines.append(Line(0, _END_CHILDREN))
        edits.append("ended the child processes after the loop")
    return edits


def _endless(body: list[ast.stmt], called: set[str]) -> Iterator[ast.While]:
    """A function that the script only hands to a thread or a process serves the main loop, and must outlast it."""
    for node in body:
        if isinstance(node, ast.While):
            if ast.unparse(node.test) in ("True", "1") and not _WAY_OUT.search(ast.unparse(node)):
                yield node
        elif isinstance(node, ast.If | ast.With) or (isinstance(node, ast.FunctionDef) and node.name in called):
            yield from _endless(node.body, called)
