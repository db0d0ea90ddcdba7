"""Whether reading a report takes linear time: four times the text must take about four times the CPU."""

import contextlib
import time
from collections.abc import Callable

from repro.errors import BadInput
from repro.intake.bug_reports.sources import Source
from repro.intake.bug_reports.understand import Overrules, understand

TARGET_GROWTH = 6.0
"""Quadratic time would give 16."""
HEAD = "# Fails\n\nAfter upgrading from numpy 1.21.3 to 1.22.0 it fails.\n\n```python\nimport numpy\nprint(1)\n```\n\n"


def _each(part: str, count: int, around: str = "{}") -> Callable[[int], str]:
    return lambda scale: HEAD + around.format("".join(part.replace("@", str(n)) for n in range(count * scale)))


_CODE, _PLAIN = "```python\n{}\n```", "```\n{}\n```"
SHAPES = {
    "blocks": _each("```python\n" + "".join(f"x@_{n} = {n}\nprint(x@_{n} + 1)\n" for n in range(10)) + "```\n", 45),
    "blocks with versions": _each("With numpy 1.22.@:\n```\n>>> f = @  # it is @\n>>> print(f)\n@\n```\n", 45),
    "pins": _each("pkg@==1.@\n", 2000, _PLAIN),
    "install lines": _each("pip install pkg@==1.@\n", 500, _PLAIN),
    "versions": _each("It works with numpy 1.20.@.\n\n", 120),
    "versions under headings": _each("## Try @\n\nnumpy: 1.23.@\n\nNothing else.\n", 120),
    "packages": _each("`import lib@`\n\nI have lib@ 1.@.0 here.\n\n", 45),
    "imports": _each("import lib@, my_@\n", 500, _CODE),
    "undefined names": _each("print(name@)\n", 500, _CODE),
    "files": _each("numpy.save('a@', 1); open('b@')\n", 300, _CODE),
    "cells": _each("%%time\nx = @\n", 500, _CODE),
    "one statement at a prompt": _each("@,\n", 2000, "```\n>>> x = [\n{}]\n```"),
    "quoted values": _each("### Case @\nIt prints `@`.\n", 500),
    "one line of sentences": _each("It does not fail, and it is not slow on step @. ", 1000),
    "one line of code": _each("x@ = @; ", 1000, _CODE),
    "one line of output": _each("@.5 ", 8000, _PLAIN),
    "one word": _each("a", 20000, "It fails since {}! 1.2.3"),
    "one name": _each("a_", 20000, "It is slow in {}."),
    "spaces": _each(" ", 20000, "```python\nprint a{}b\n```"),
    "brackets": _each("f(1", 8000, "See `{}"),
    "accents": _each("\u0301\u0316", 10000, "a{}"),
}


def seconds(text: str) -> float:
    start = time.process_time()
    with contextlib.suppress(BadInput):
        understand(Source(text), Overrules())
    return time.process_time() - start


def measure() -> dict[str, object]:
    """For each shape, the seconds for the larger report, and how many times those for a quarter of it that is."""
    seconds(HEAD)
    times = {name: (seconds(shape(1)), seconds(shape(4))) for name, shape in SHAPES.items()}
    growth = {name: large / small for name, (small, large) in times.items()}
    return {
        "shapes": {name: f"{times[name][1]:.2f} s, {growth[name]:.1f}x" for name in SHAPES},
        "largest_growth": max(growth.values()),
        "target": TARGET_GROWTH,
    }
