"""The `repro` command: parse, run one handler, and turn errors into exit codes."""

import argparse
import gc
import io
import json
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from importlib import import_module
from itertools import takewhile
from typing import NoReturn

from repro import __version__
from repro.cancellation import Interrupted, interruptible, take_signals
from repro.cli.parser import Parser, UsageError
from repro.errors import MachineFailure, ReproError
from repro.escapes import filtered_output, printable_json


def build_parser(command: str | None = None) -> argparse.ArgumentParser:
    """The commands that come after `command` are left out, which saves time."""
    parser = Parser(
        prog="repro",
        description="Find out whether a reported PyTorch regression happens, why, since when, and on which line.",
        epilog="Start with `verify` for a bug report, or `compare` for your own script. "
        "Exit codes: 0 it ran; 1 --check or --fail-on failed; 2 bad input; 3 the machine or a service failed.",
    )
    parser.add_argument("--version", action="version", version=f"repro {__version__}")
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    # Imported here, where an interrupt is handled. Each imports the rest in its handlers, to keep `--help` quick.
    for module in (
        "verify",
        "running",
        "investigate",
        "grid",
        "project",
        "environments",
        "intake",
        "sharing",
        "cloud",
        "agents",
    ):
        if command not in commands.choices:
            import_module(f"repro.cli.{module}").register(commands)
    return parser


@filtered_output()
def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    as_json = "--json" in takewhile(lambda word: word != "--", argv)
    try:
        with interruptible():
            args = build_parser(*argv[:1]).parse_args(argv)
        args.argv, as_json = argv, args.json
        with _one_document() if as_json else nullcontext(), interruptible():
            return int(args.handler(args))
    except ReproError as error:
        return _fail(error, as_json)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(MachineFailure(f"{place}{error.strerror or error}.", _notes(error) or None), as_json)
    except KeyboardInterrupt as stop:
        with suppress(OSError):
            print(f"repro: stopped. {_notes(stop)}".rstrip(), file=sys.stderr)
            _print_error(ReproError("Stopped.", _notes(stop) or None), as_json)
        return 128 + (stop.number if isinstance(stop, Interrupted) else signal.SIGINT)
    except SystemExit as leaving:
        if isinstance(leaving.__cause__, UsageError):
            _print_error(leaving.__cause__, as_json)
        raise
    except Exception as error:
        _print_error(ReproError(f"An internal error: {error!r}", "Please report it, with the traceback."), as_json)
        raise


@contextmanager
def _one_document() -> Iterator[None]:
    """Holds the output back until the command has ended, since an error or an interrupt takes its place."""
    with redirect_stdout(io.StringIO()) as held:
        yield
    print(printable_json(held.getvalue()), end="", flush=True)


def _notes(error: BaseException) -> str:
    return " ".join(getattr(error, "__notes__", []))


def _fail(error: ReproError, as_json: bool) -> int:
    print(f"repro: {error}\n{_notes(error)}".rstrip(), file=sys.stderr)
    _print_error(error, as_json)
    return error.exit_code


def _print_error(error: ReproError, as_json: bool) -> None:
    if as_json:
        print(printable_json(json.dumps({"error": error.reason, "remedy": error.remedy}, indent=2)))


def entry() -> NoReturn:
    gc.set_threshold(50_000)  # By default the collector runs hundreds of times while the modules load.
    take_signals()
    sys.excepthook = filtered_output()(sys.excepthook)
    code = main()
    gc.freeze()  # Or the interpreter would search all that the command made for garbage, several times, as it ends.
    sys.exit(code)
