"""The terms of a question. Each field is a Python keyword, a flag, and where it has one, a key of matrix.yaml.

The command line reads this as it starts, so it imports nothing that is slow.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple, TypedDict

from repro.model.backends import AUTO, BACKEND_CHOICES

PathLike = str | os.PathLike[str]
MATRIX = "matrix.yaml"


class Flag(NamedTuple):
    metavar: str | None
    help: str
    form: Literal["text", "once", "integer", "number", "path", "list", "pairs", "switch"] = "text"
    """`once` refuses a second value. `list` and `pairs` may be repeated."""
    key: str | None = None
    """Its name in a scenario or a claim, where that is another."""
    choices: Sequence[str] | None = None
    default: str | None = None
    short: str | None = None


_BACKEND = "where trials run (default: docker if an engine answers, else local)"
_MARGIN = "how much worse counts: a percentage, or an absolute amount (default: 10%%; 0.25 to bisect a failure)"
_METRIC = "failed (the default), time, memory, output, warnings, any (compare only), or a logged metric's name"
_PARAM = "a setting for both sides, which the script reads in REPRO_PARAMS"
_DATA = "a large input, which is never copied; the program finds it in REPRO_PARAMS, or as {NAME} in the command"
_PATTERN = "a regular expression whose named groups are metrics"
_HF = "a Hugging Face model that the script loads"
_JOB = "with --to: an option of `repro submit`, such as gpu-queue=a10g, memory=30GiB or timeout=2h"
_INCLUDE = "with --to: also send this file, which is neither committed nor named"
_ENV = "an environment variable for every trial"


class RunTerms(TypedDict, total=False):
    """Where and how any plan is run."""

    backend: Annotated[str, Flag(None, _BACKEND, choices=BACKEND_CHOICES, default=AUTO)]
    out: Annotated[PathLike | None, Flag("DIR", "the run's folder (default: reports/<run>)", "path")]
    resume: Annotated[bool, Flag(None, "continue the run in --out (default: reports/latest)", "switch")]
    offline: Annotated[bool, Flag(None, "download nothing; a claim that needs to is not_run", "switch")]


class SiteTerms(TypedDict, total=False):
    """For a question that is sent to other machines."""

    to: Annotated[str | None, Flag("SITE", "run it as jobs on aws:STACK or slurm:FOLDER, and wait for the link")]
    job: Annotated[Mapping[str, object] | None, Flag("NAME=VALUE", _JOB, "pairs")]
    include: Annotated[PathLike | Sequence[PathLike] | None, Flag("PATH", _INCLUDE, "list")]
    schedule: Annotated[str | None, Flag("NAME", "with --to: count this as a run of a schedule, as from cron")]
    notify: Annotated[str | Sequence[str] | None, Flag("ADDRESS", "with --schedule: a webhook or an SNS topic", "list")]


class ReportTerms(RunTerms, SiteTerms, total=False):
    """Those that `verify` takes too. A report says the rest itself."""

    margin: Annotated[str | float | None, Flag("X", _MARGIN)]
    rtol: Annotated[float | None, Flag("X", "for output: the relative tolerance (default: 1e-4)", "number")]
    atol: Annotated[float | None, Flag("X", "for output: the absolute tolerance (default: rounding)", "number")]
    env: Annotated[Mapping[str, object] | None, Flag("NAME=VALUE", _ENV, "pairs")]
    hf: Annotated[str | Sequence[str] | None, Flag("MODEL", _HF, "list", key="models")]
    rounds: Annotated[int | None, Flag("N", "the most rounds for one comparison", "integer")]
    timeout: Annotated[str | float | None, Flag("TIME", "the time limit of one trial (default: 10m)")]


class Terms(ReportTerms, total=False):
    """What is measured, and how. Each is optional."""

    metric: Annotated[str | None, Flag("M", _METRIC, "once")]
    better: Annotated[str | None, Flag(None, "which way is better (default: by its name)", choices=("lower", "higher"))]
    fails_with: Annotated[str | None, Flag("TYPE", "the exception or signal that is the bug")]
    warns_with: Annotated[str | None, Flag("PATTERN", "the warning that is the bug, as a regular expression")]
    param: Annotated[Mapping[str, object] | None, Flag("NAME=VALUE", _PARAM, "pairs", key="params")]
    data: Annotated[Mapping[str, PathLike] | None, Flag("NAME=PATH", _DATA, "pairs")]
    files: Annotated[PathLike | Sequence[PathLike] | None, Flag("GLOB", "more files that the program needs", "list")]
    pattern: Annotated[str | Sequence[str] | None, Flag("REGEX", _PATTERN, "list", key="patterns")]
    file: Annotated[PathLike, Flag("FILE", f"the matrix (default: {MATRIX})", "path", default=MATRIX, short="-f")]


_RECORDS = (SiteTerms, RunTerms, ReportTerms)
FLAGS: dict[str, Flag] = {
    name: Terms.__annotations__[name].__metadata__[0]
    for name in sorted(Terms.__annotations__, key=lambda name: [name in one.__annotations__ for one in _RECORDS])
}
"""In the order of `--help`: what is measured comes before where it runs."""


def flag_of(keyword: str) -> str:
    return "--" + keyword.rstrip("_").replace("_", "-")
