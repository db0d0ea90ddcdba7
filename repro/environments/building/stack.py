"""A built environment: what a backend needs of it, and the check that it is what its pins say."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from repro.bundled import GUEST
from repro.environments.store.children import log_end
from repro.errors import Unavailable
from repro.model.environment import EnvironmentSpec, Facts
from repro.model.versions import meets

FACTS_SECONDS = 600
LACKS_LIBRARIES = 78
"""The exit status of guest/facts.py."""
_LIBRARY_FRAME = re.compile(
    r'^( +)File ".*/(?:setuptools|distutils|pip|wheel|torch/utils)/.*\n(?:\1 .*\n)*', re.MULTILINE
)
_PIP_SUMS_UP = re.compile(
    r"^\W*(?:error: subprocess-exited-with-error|ERROR: Command errored out|Building wheel for .* status 'error')",
    re.MULTILINE,
)
_ERROR = re.compile(r"^.*\berror(?: #?\w+)?: .*", re.MULTILINE)


@dataclass(frozen=True)
class Stack:
    python: list[str]
    """The command that starts the environment's Python, activated. Arguments for Python follow it."""
    facts: Facts
    env: dict[str, str] = field(default_factory=dict)
    """Variables that the command needs, over the backend's own."""
    image: str | None = None
    """The image's name, if the command runs in a container."""
    mounts: dict[str, Path] = field(default_factory=dict)
    """What the image lacks of the environment: each place in the container, and what is mounted there, read-only."""


class BuildFailure(Unavailable):
    """The reason shows the cause, and `log` is all that the build printed."""

    def __init__(self, what: str, log: str, remedy: str) -> None:
        # setuptools buries a compiler's complaint under a traceback of its own, and pip both under its summary.
        own = _LIBRARY_FRAME.sub("", _PIP_SUMS_UP.split(log, maxsplit=1)[0].rstrip() or log)
        end = log_end(own)
        earlier = [line[:400] for line in _ERROR.findall(own)[:3] if line[:400].strip() not in end]
        super().__init__("\n".join([f"{what}:", *earlier, *(["..."] if earlier else []), end]), remedy)
        self.log = log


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
    elif (spec.built_for or (spec.torch and spec.torch_from != "pypi")) and facts.cuda != spec.built_for:
        have, want = (f"CUDA {cuda}" if cuda else "the CPU" for cuda in (facts.cuda, spec.built_for))
        wrong = f"a torch for {have}, not for {want}"
    if wrong:
        raise Unavailable(
            f"The built environment has {wrong}.",
            "Resolve again with `repro lock --refresh`, or name a channel or an index that has the pinned build.",
        )
    return facts
