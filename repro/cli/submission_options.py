"""The options that say where a run is sent and what its jobs may use."""

import argparse
import os
from typing import TYPE_CHECKING, cast

from repro.cli.options import add_include, add_matrix
from repro.model.backends import JOB_BACKENDS

if TYPE_CHECKING:
    from repro.api.job_arguments import JobArguments


def add_site(parser: argparse.ArgumentParser) -> None:
    where = "aws:STACK, or slurm:FOLDER on a shared file system (default: $REPRO_TO)"
    parser.add_argument("--to", default=os.environ.get("REPRO_TO"), metavar="SITE", help=where)


def add_submission(parser: argparse.ArgumentParser) -> None:
    add_matrix(parser)
    add_site(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="show the jobs and their maximum GPU-hours; submit nothing"
    )
    add_jobs(parser)


def add_jobs(parser: argparse.ArgumentParser) -> None:
    add_include(parser)
    add = parser.add_argument
    add(
        "--notify",
        action="append",
        default=[],
        metavar="ADDRESS",
        help="a webhook or an SNS topic's ARN, for a schedule's messages",
    )
    add("--public-base", metavar="URL", help="the address at which the reports' bucket is served")
    add = parser.add_argument_group("jobs").add_argument
    for kind, claims in (("gpu", "need a GPU"), ("cpu", "need no GPU")):
        where = f"for claims that {claims}; with several, each claim runs on each"
        add(f"--{kind}-queue", f"--{kind}-partition", action="append", default=[], metavar="NAME,...", help=where)
    add("--gpus", type=_count, metavar="N", help="give every job at least this many GPUs")
    add("--cpus", type=_count, metavar="N", help="CPUs for each job (default: 4 on AWS)")
    add("--memory", metavar="SIZE", help="memory for each job (default: 14GiB on AWS)")
    add("--timeout", metavar="TIME", help="the time limit of one attempt of a job (default: 1h)")
    add("--attempts", type=_count, metavar="N", help="the most attempts of a job that is interrupted (default: 3)")
    add("--deadline", metavar="TIME", help="make the report after this time, even if jobs remain (default: 12h)")
    add("--poll", metavar="TIME", help="the time between checks of the jobs (default: 30s)")


def add_slurm(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("Slurm").add_argument
    add(
        "--sbatch",
        action="append",
        default=[],
        metavar="OPTION",
        help="an option for sbatch, as in --sbatch=--account=lab",
    )
    add("--publish", metavar="s3://BUCKET/PREFIX", help="also publish the report")
    add("--backend", choices=JOB_BACKENDS, help="where a job runs its trials (default: local)")


def _count(typed: str) -> int:
    if not typed.isdecimal() or int(typed) < 1:
        raise argparse.ArgumentTypeError(f"'{typed}' is not a whole number above 0")
    return int(typed)


def job_arguments(args: argparse.Namespace) -> "JobArguments":
    """The flags that were given, as keywords for `repro.api.cloud`."""
    from repro.api.job_arguments import JobArguments

    given = {name: value for name in JobArguments.__annotations__ if (value := getattr(args, name, None)) is not None}
    return cast(JobArguments, given)
