"""The keywords that say what a run's jobs may use, and the submission that they make."""

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypedDict

from repro.api.arguments import PathLike
from repro.errors import BadInput, nearest
from repro.matrix.load import load_matrix
from repro.model.backends import JOB_BACKENDS, LOCAL
from repro.model.jobs import JobOptions, Submission
from repro.model.units import parse_bytes, parse_seconds
from repro.planning.matrices import plan_matrix
from repro.privacy.ownership import check_sendable, including
from repro.remote.cloud.site import ADDRESSES, Inputs, parse_site
from repro.remote.cloud.split import split

Names = str | Sequence[str]


class JobArguments(TypedDict, total=False):
    """The flags of `repro submit`. A size is like "30GiB" or in bytes, and a time like "20m" or in seconds."""

    gpu_queue: Names
    cpu_queue: Names
    gpus: int
    cpus: int | None
    memory: str | int | None
    timeout: str | float
    attempts: int
    deadline: str | float
    poll: str | float
    sbatch: Names
    publish: str | None
    public_base: str | None
    backend: str
    include: Names


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def address_of(to: str | None) -> str:
    if address := to or os.environ.get("REPRO_TO"):
        return address
    raise BadInput("No site is named.", ADDRESSES)


def job_options(given: JobArguments) -> JobOptions:
    if unknown := given.keys() - JobArguments.__annotations__.keys():
        raise BadInput(f"There is no option '{min(unknown)}'. {nearest(min(unknown), JobArguments.__annotations__)}")
    values: dict[str, object] = {
        name: value for name, value in given.items() if value is not None and name != "include"
    }
    for name in values.keys() & {"memory", "timeout", "deadline", "poll"}:
        values[name] = _amount(name, values[name], parse_bytes if name == "memory" else parse_seconds)
    for name, least in (("gpus", 0), ("cpus", 1), ("attempts", 1)):
        if type(count := values.get(name, least)) is not int or count < least:
            raise BadInput(f"--{name} must be a whole number of at least {least}.")
    if (backend := str(values.get("backend", LOCAL.name))) not in JOB_BACKENDS:
        raise BadInput(f"A job cannot use the backend '{backend}'. {nearest(backend, JOB_BACKENDS)}")
    for kind, queues in (("gpu", given.get("gpu_queue")), ("cpu", given.get("cpu_queue"))):
        values.pop(f"{kind}_queue", None)
        values[f"{kind}_hardware"] = [name.strip() for names in listed(queues or []) for name in names.split(",")]
    return JobOptions.model_validate(values | {"sbatch": listed(given.get("sbatch") or [])})


def plan_submission(
    file: PathLike, scenarios: Sequence[str], to: str | None, jobs: JobArguments, command: str
) -> tuple[Submission, Inputs]:
    options = job_options(jobs)
    matrix = load_matrix(Path(file).expanduser())
    planned = plan_matrix(matrix, scenarios, command=command)
    to = to or os.environ.get("REPRO_TO")
    plan = including(planned.plan, planned.scripts, listed(jobs.get("include") or []))
    on_aws = not to or parse_site(to)[0] == "aws"
    check_sendable(plan, planned.scripts, published=on_aws or bool(options.publish))
    submission = split(plan, options, containers=on_aws)
    return submission, Inputs(planned.scripts, Path(matrix.path).parent / "images")


def _amount(name: str, typed: object, parse: Callable[[object], float]) -> int:
    try:
        number = math.ceil(parse(typed))
    except ValueError as error:
        raise BadInput(f"--{name}: {error}.") from None
    if number < 1:
        raise BadInput(f"--{name} must be above 0.")
    return number
