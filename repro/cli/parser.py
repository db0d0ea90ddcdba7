"""An argument parser whose errors say what was probably meant."""

import argparse
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

from repro.errors import BadInput, nearest


class UsageError(BadInput):
    """The command line itself is wrong."""


class Parser(argparse.ArgumentParser):
    _typed: Sequence[str] = ()

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self._typed = sys.argv[1:] if args is None else args
        command = None
        if "command" in self._defaults and "--" in self._typed:  # All that follows is a command to run.
            at = self._typed.index("--")
            args, command = self._typed[:at], list(self._typed[at + 1 :])
        found, unknown = super().parse_known_args(args, namespace)
        if command and len(command) == 1 and command[0].endswith(".py") and found.script is None:
            found.script = Path(command[0])
        elif command:
            found.command = command
        for action in (one for one in self._get_positional_actions() if one.nargs == "?" and one.type is None):
            # Before Python 3.12, an optional operand that follows a flag is not recognised.
            if unknown and not unknown[0].startswith("-") and getattr(found, action.dest) is None:
                setattr(found, action.dest, unknown.pop(0))
        if unknown:  # Said here, by the command's own parser, which knows its flags.
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return found, unknown

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            raise argparse.ArgumentError(action, f"invalid choice: '{value}'. {nearest(str(value), action.choices)}")

    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        print(f"{self.prog}: error: {message}", *self._hints(), sep="\n", file=sys.stderr)
        raise SystemExit(UsageError.exit_code) from UsageError(message, " ".join(self._hints()) or None)

    def _hints(self) -> list[str]:
        flags = [flag for action in self._actions for flag in action.option_strings]
        hints = []
        for word in self._typed:
            if word == "--":
                break
            # Word processors and chat programs turn two hyphens into a dash.
            name = word.partition("=")[0]
            if name.startswith(("-", "–", "—")) and not any(flag.startswith(name) for flag in flags):
                meant = get_close_matches("--" + name.lstrip("-–—").replace("_", "-"), flags, n=1, cutoff=0.75)
                hints += [f"For {name}, did you mean {flag}?" for flag in meant]
        return hints
