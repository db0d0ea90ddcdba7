"""Arguments and output that several commands share."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from repro.errors import UnexpectedVerdict
from repro.model.terms import FLAGS, flag_of

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = argparse._SubParsersAction

Handler = Callable[[argparse.Namespace], int]
SPEC = "pins such as torch=1.13.1,numpy=1.24, a lock or requirements file, a venv, or an environment's name"
EXPLAIN = "then find the line and the call, and write a minimal script"
_NOT_FLAGS = ("handler", "subcommand", "action", "json", "argv")


def add_command(commands: Commands, name: str, handler: Handler, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    parser.add_argument("--json", action="store_true", help="print one JSON document, and nothing else")
    parser.set_defaults(handler=handler)
    return parser


def add_terms(parser: argparse._ActionsContainer, names: Iterable[str], **helps: str) -> None:
    """The flags of these fields of `Terms`. `helps` are for those that mean something else to this command."""
    forms: dict[str, dict[str, Any]] = {
        "text": {},
        "once": {"action": Once},
        "integer": {"type": int},
        "number": {"type": float},
        "path": {"type": Path},
        "list": {"action": "append"},
        "pairs": {"type": pair, "action": Pairs},
        "switch": {"action": "store_true"},
    }
    for name in names:
        flag = FLAGS[name]
        more = {key: getattr(flag, key) for key in ("metavar", "choices", "default") if getattr(flag, key)}
        spellings = filter(None, (flag.short, flag_of(name)))
        parser.add_argument(*spellings, help=helps.get(name, flag.help), **forms[flag.form], **more)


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


def calls(function: str, exit_code: Callable[[Any], int] = lambda record: 0, **fixed: Any) -> Handler:
    """A handler that calls this function of `repro.api`, and prints its record. Only then is its module imported."""

    def handler(args: argparse.Namespace) -> int:
        module, _, name = function.partition(".")
        call, given = getattr(import_module(f"repro.api.{module}"), name), keywords(args) | fixed
        try:
            record, failure = call(*given.pop("operands", ()), **given), None
        except UnexpectedVerdict as error:
            record, failure = error.result, error
        if record is not None:
            show(args, record)
        if args.json and isinstance(getattr(record, "report", None), Path):
            print(f"\nReport: {record.report}", file=sys.stderr)
        for line in failure.reason.splitlines() if failure else ():
            print(f"check: {line}", file=sys.stderr)
        return failure.exit_code if failure else exit_code(record)

    return handler
