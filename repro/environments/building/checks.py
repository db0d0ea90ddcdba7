"""Ask a built environment what it is, and hold the answer against its pins."""

from pydantic import ValidationError

from repro.bundled import GUEST
from repro.environments.versions import meets
from repro.errors import Unavailable
from repro.model.environment import EnvironmentSpec, Facts

FACTS_SECONDS = 600
LOG_LINES = 40
LACKS_LIBRARIES = 78
"""The exit status of guest/facts.py."""


def log_end(log: str) -> str:
    return "\n".join(line[:400] for line in log.strip().splitlines()[-LOG_LINES:])


def required_modules(spec: EnvironmentSpec) -> list[str]:
    return [module for source in spec.sources.values() for module in source.modules]


def facts_arguments(*arguments: str) -> list[str]:
    """Arguments for Python. The program goes as text, so that an image need not hold it."""
    return ["-c", (GUEST / "facts.py").read_text(), *arguments]


def read_facts(status: int, output: str, modules: list[str]) -> Facts:
    if status == 0:
        for line in reversed(output.splitlines()):
            try:
                return Facts.model_validate_json(line)
            except ValidationError:
                continue
    if status == LACKS_LIBRARIES:
        raise Unavailable(
            f"What was built needs libraries that the environment lacks:\n{log_end(output)}",
            "Add a library under `packages:`. For a later glibc, resolve again with `repro lock --refresh`, "
            "or name the build image under `base:` as well.",
        )
    if modules:
        raise Unavailable(
            f"The environment was built, but it must import {', '.join(modules)} and does not:\n{log_end(output)}",
            "A compiled module may need an option under `build:`, and a dependency goes under `pip:` or `packages:`.",
        )
    raise Unavailable(
        f"The environment's Python or torch does not start (status {status}):\n{log_end(output)}",
        "Correct the package that the error names.",
    )


def check_pins(spec: EnvironmentSpec, facts: Facts) -> Facts:
    """A registry's labels are not proof: only the imported torch says what it was built for."""
    wrong = None
    if not meets(facts.python, spec.python):
        wrong = f"Python {facts.python}, not {spec.python}"
    elif (spec.torch or spec.cuda) and facts.torch is None:
        wrong = "no torch"
    elif not spec.builds_torch and not meets(facts.torch or "", spec.torch):
        wrong = f"torch {facts.torch}, not {spec.torch}"
    elif (spec.cuda or (spec.torch and spec.torch_from != "pypi")) and facts.cuda != spec.cuda:
        have, want = (f"CUDA {cuda}" if cuda else "the CPU" for cuda in (facts.cuda, spec.cuda))
        wrong = f"a torch for {have}, not for {want}"
    if wrong:
        raise Unavailable(
            f"The built environment has {wrong}.",
            "Resolve again with `repro lock --refresh`, or name a channel or an index that has the pinned build.",
        )
    return facts
