"""repro submit, status, cancel, schedule and cloud."""

import argparse
import os
from pathlib import Path
from typing import Any

from repro.cli.options import Commands, Pairs, add_command, add_include, add_terms, calls, pair, print_json
from repro.errors import MachineFailure
from repro.model.backends import JOB_BACKENDS


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "submit",
        calls("cloud.submit", _exit_code, progress=True),
        "run the matrix as jobs on AWS Batch or Slurm",
    )
    parser.add_argument("operands", nargs="*", metavar="SCENARIO", help="SCENARIO or SCENARIO/CLAIM (default: all)")
    add_submission(parser)
    parser.add_argument(
        "--only", type=pair, action=Pairs, metavar="FACTOR=VALUE", help="keep the claims that have this value"
    )
    parser.add_argument("--wait", action="store_true", help="wait for the report")
    parser.add_argument("--schedule", metavar="NAME", help="count this as a run of a schedule, as from scrontab")
    add_slurm(parser)

    parser = add_command(commands, "status", _status, "show a submitted run's jobs and its link, or list the runs")
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run's id, or `latest`")
    parser.add_argument("--wait", action="store_true", help="wait until the run has ended")
    parser.add_argument("--out", type=Path, metavar="DIR", help="gather what is stored so far into this folder")
    add_site(parser)

    parser = add_command(
        commands,
        "cancel",
        calls("cloud.cancel", _exit_code, progress=True),
        "stop a submitted run, and report on what it has stored",
    )
    parser.add_argument("run", metavar="RUN", help="a run's id, or `latest`")
    add_site(parser)

    _register_schedule(_group(commands, "schedule", "add, list and remove schedules on AWS; check one on AWS or Slurm"))
    _register_cloud(_group(commands, "cloud", "print the CloudFormation template; internal job commands"))


def _register_schedule(actions: Commands) -> None:
    add = calls("cloud.add_schedule", progress=True)
    parser = add_command(actions, "add", add, "add a schedule, or replace the one of that name")
    parser.add_argument("name", metavar="NAME", help="the schedule's name")
    parser.add_argument("--cron", required=True, metavar="LINE", help="five fields, as in '30 2 * * 1-5'")
    parser.add_argument("--timezone", default="UTC", metavar="ZONE", help="as in Europe/Paris (default: UTC)")
    which = "SCENARIO or SCENARIO/CLAIM; may be repeated (default: all)"
    parser.add_argument("--scenario", action="append", default=[], metavar="SCENARIO", help=which)
    backlog = "in place of the matrix, a backlog: files, a folder or a JSON list; may be repeated"
    parser.add_argument("--reports", action="append", default=[], metavar="PATH", help=backlog)
    parser.add_argument("--trust", action="store_true", help="let the reports' code run in a job, which is no sandbox")
    add_submission(parser)
    add_site(add_command(actions, "list", calls("cloud.list_schedules"), "list the schedules"))
    parser = add_command(actions, "remove", calls("cloud.remove_schedule"), "remove a schedule, and keep its runs")
    parser.add_argument("name", metavar="NAME", help="the schedule's name")
    add_site(parser)
    summary = "send a schedule's undelivered messages, and report a run that is lost, late or missing"
    parser = add_command(actions, "check", calls("cloud.check_schedule", _exit_code, progress=True), summary)
    parser.add_argument("name", metavar="NAME", help="the schedule's name")
    parser.add_argument("--within", metavar="TIME", help="a run must have begun this recently, as in 26h")
    add_site(parser)


def add_site_check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("operands", nargs="*", metavar="SCENARIO", help="with --to: the scenarios (default: all)")
    parser.add_argument(
        "--to", metavar="SITE", help="check aws:STACK or slurm:FOLDER for a `submit` with these options"
    )
    add_jobs(parser)
    add_slurm(parser)


def _register_cloud(actions: Commands) -> None:
    add_command(actions, "template", _template, "print the CloudFormation template that sets up an account")
    for name, summary, arguments in (
        ("job", "run or resume one job", ("storage", "run", "name")),
        ("coordinate", "follow a run's jobs, and make its report", ("to", "run")),
        ("fire", "start and coordinate a scheduled run", ("to", "name", "version", "time")),
        ("lost", "send the message that a run's coordinator failed", ("to", "run")),
    ):
        parser = add_command(actions, name, calls(f"cloud_jobs.{name}"), f"internal: {summary}")
        for argument in arguments:
            parser.add_argument(argument)


def _group(commands: Commands, name: str, summary: str) -> Commands:
    parser = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    return parser.add_subparsers(dest="action", metavar="ACTION", required=True)


def add_site(parser: argparse.ArgumentParser) -> None:
    where = "aws:STACK, or slurm:FOLDER on a shared file system (default: $REPRO_TO)"
    parser.add_argument("--to", default=os.environ.get("REPRO_TO"), metavar="SITE", help=where)


def add_submission(parser: argparse.ArgumentParser) -> None:
    add_terms(parser, ["file"])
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


def _status(args: argparse.Namespace) -> int:
    if args.run or args.wait or args.out:
        return calls("cloud.status", _exit_code, run=args.run or "latest", progress=True)(args)
    return calls("cloud.submitted_runs")(argparse.Namespace(to=args.to, json=args.json))


def _exit_code(record: Any) -> int:
    return MachineFailure.exit_code if getattr(record, "problem", None) or getattr(record, "problems", None) else 0


def _template(args: argparse.Namespace) -> int:
    from repro.api import cloud_jobs

    if args.json:
        print_json({"template": cloud_jobs.template()})
    else:
        print(cloud_jobs.template().rstrip())
    return 0
