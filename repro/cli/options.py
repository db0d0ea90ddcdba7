"""Arguments and output that several commands share."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from repro.errors import UnexpectedVerdict
from repro.model.backends import AUTO, BACKEND_CHOICES

if TYPE_CHECKING:
    from repro.api.records import RunResult

    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = argparse._SubParsersAction

Handler = Callable[[argparse.Namespace], int]
_NOT_FLAGS = ("handler", "subcommand", "json", "argv")


def add_command(commands: Commands, name: str, handler: Handler, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    parser.add_argument("--json", action="store_true", help="print one JSON document, and nothing else")
    parser.set_defaults(handler=handler)
    return parser


def add_matrix(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f", "--file", type=Path, default=Path("matrix.yaml"), help="the matrix (default: matrix.yaml)"
    )


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        choices=BACKEND_CHOICES,
        default=AUTO,
        help="where trials run (default: docker if an engine answers, else local)",
    )


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="the run's folder (default: reports/<run>)")


def add_resume(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--resume", action="store_true", help="continue the run in --out (default: reports/latest)")
    parser.add_argument("--offline", action="store_true", help="download nothing; a claim that needs to is not_run")


def pair(typed: str) -> tuple[str, str]:
    name, equals, value = typed.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"'{typed}' is not like NAME=VALUE")
    return name, value


class Pairs(argparse.Action):
    """Gathers each NAME=VALUE of a flag into a dict. Use it with `type=pair`."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        given = dict(getattr(args, self.dest) or {})
        if given.setdefault(*value) != value[1]:
            raise argparse.ArgumentError(self, f"{value[0]} is given two values; it takes one")
        setattr(args, self.dest, given)


class Once(argparse.Action):
    """For a flag with no default, whose first value must not be dropped in silence for a second."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        if (earlier := getattr(args, self.dest)) not in (None, value):
            raise argparse.ArgumentError(self, f"it is given as {earlier} and as {value}; it takes one value")
        setattr(args, self.dest, value)


def add_include(parser: argparse.ArgumentParser) -> None:
    which = "also send this file, folder or pattern, which is neither committed nor named; may be repeated"
    parser.add_argument("--include", action="append", default=[], metavar="PATH", help=which)


def keywords(args: argparse.Namespace) -> dict[str, Any]:
    """A command's arguments, which are the keywords of its function in `repro.api`."""
    return {name: value for name, value in vars(args).items() if name not in _NOT_FLAGS}


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def show(args: argparse.Namespace, record: Any) -> None:
    """Print a record of `repro.api`: its `document()` under --json, and else its text."""
    if args.json:
        print_json(record.document())
    else:
        print(record)


def show_run(args: argparse.Namespace, function: Callable[..., "RunResult"], **more: Any) -> int:
    """Call a function that gives verdicts, and print them. Returns the exit code."""
    try:
        result, failure = function(**keywords(args), **more), None
    except UnexpectedVerdict as error:
        result, failure = error.result, error
    show(args, result)
    if args.json:
        print(f"\nReport: {result.report}", file=sys.stderr)
    for line in failure.reason.splitlines() if failure else ():
        print(f"check: {line}", file=sys.stderr)
    return failure.exit_code if failure else 0
