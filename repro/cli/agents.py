"""`repro mcp` and `repro skill`, for coding agents."""

import argparse

from repro.cli.options import Commands, add_command, calls, print_json
from repro.model.backends import AUTO, BACKENDS


def register(commands: Commands) -> None:
    summary = "serve verify, compare and bisect to a coding agent, over the standard streams"
    parser = commands.add_parser("mcp", help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.set_defaults(handler=calls("agents.serve"), json=False)
    sandboxes = [AUTO, *(kind.name for kind in BACKENDS.values() if kind.sandbox)]
    parser.add_argument("--backend", choices=sandboxes, default=AUTO, help="the sandbox of trials (default: docker)")
    parser.add_argument("--out", default="reports/agents", metavar="DIR", help="where jobs go (default: %(default)s)")
    add_command(commands, "skill", _skill, "print the SKILL.md that teaches a coding agent to use repro")


def _skill(args: argparse.Namespace) -> int:
    from repro.api.agents import skill

    if args.json:
        print_json({"skill": skill()})
    else:
        print(skill().rstrip())
    return 0
